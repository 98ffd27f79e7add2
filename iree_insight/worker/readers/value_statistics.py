"""The facts about one tensor's values. It is read in pieces, so that no copy of it is large."""

from collections.abc import Iterator

import numpy as np
import xxhash

from iree_insight.program.arrays import Array, is_integer, numpy_dtype
from iree_insight.program.types import TensorType, element_bits
from iree_insight.program.values import Facts

_PIECE = 1 << 16
_NARROWEST_FIRST = (
    *("i1", "i4", "ui4", "i8", "ui8", "f8E4M3FN", "f8E5M2"),
    *("i16", "ui16", "f16", "bf16", "i32", "ui32", "f32"),
)


def describe(values: Array, tensor: TensorType) -> Facts:
    """`values` are as `decode` gives them."""
    digest = xxhash.xxh3_128_hexdigest(values.view(np.uint8).data)
    content = f"{tensor.dtype}:{tensor.elements}:{digest}"
    if values.dtype.kind == "c":
        return Facts(content, float(np.mean(values == 0)), tensor.dtype)
    integers, bits = is_integer(tensor.dtype), element_bits(tensor.dtype) or 0
    exact = [
        dtype
        for dtype in _NARROWEST_FIRST
        if (element_bits(dtype) or 0) < bits and (is_integer(dtype) or not integers)
    ]
    zeros, non_finite, least, most = 0, 0, np.nan, np.nan
    with np.errstate(all="ignore"):
        for piece in _pieces(values):
            finite = np.isfinite(piece)
            zeros += int(np.count_nonzero(piece == 0))
            non_finite += len(piece) - int(np.count_nonzero(finite))
            least, most = (
                np.fmin(least, np.fmin.reduce(piece)),
                np.fmax(most, np.fmax.reduce(piece)),
            )
            exact = [dtype for dtype in exact if _holds(dtype, piece)]
    repeats = (tensor.elements or 1) // len(values)
    return Facts(
        content,
        zeros / len(values),
        exact[0] if exact else tensor.dtype,
        least=None if np.isnan(least) else float(least),
        most=None if np.isnan(most) else float(most),
        non_finite=non_finite * repeats,
    )


def _pieces(values: Array) -> Iterator[Array]:
    for start in range(0, len(values), _PIECE):
        yield values[start : start + _PIECE].astype(np.float64)


def _rounded(piece: Array, dtype: str) -> Array:
    return piece.astype(numpy_dtype(dtype)).astype(np.float64)


def _holds(dtype: str, piece: Array) -> bool:
    if not is_integer(dtype):
        return np.array_equal(_rounded(piece, dtype), piece, equal_nan=True)
    bits = element_bits(dtype) or 0
    low = 0 if dtype == "i1" or dtype.startswith("u") else -(2 ** (bits - 1))
    if not low <= piece.min() <= piece.max() < low + 2**bits:
        return False
    return bool(np.all(piece == np.rint(piece)) and not np.signbit(piece[piece == 0]).any())
