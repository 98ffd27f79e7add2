"""MLIR's element types and raw data as numpy's. Importing ml_dtypes is slow: import this late."""

import re
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from iree_insight.errors import InsightError
from iree_insight.program.types import TensorType, element_bits

Array = NDArray[Any]
_IRREGULAR = {
    "i1": "bool",
    "index": "int64",
    "bf16": "bfloat16",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}


def is_integer(dtype: str) -> bool:
    return dtype.startswith(("i", "ui"))


def numpy_dtype(dtype: str) -> "np.dtype[Any]":
    """An integer of an odd width, such as i7, gets the next type that numpy has."""
    name = _IRREGULAR.get(dtype, "")
    if not name and (number := re.fullmatch(r"(u?i|f)(\d+)(E\w+)?", dtype)):
        kind, bits, layout = number[1], int(number[2]), number[3]
        if kind == "f":
            name = f"float{bits}" + (f"_{layout.lower()}" if layout else "")
        else:
            name = f"{kind}nt{bits if bits in (2, 4) else max(8, 1 << (bits - 1).bit_length())}"
    found = getattr(np, name, None) or getattr(ml_dtypes, name, None)
    if found is None:
        raise InsightError(f"Neither numpy nor ml_dtypes has the element type {dtype}.")
    result: np.dtype[Any] = np.dtype(found)
    return result


def decode(data: bytes | memoryview, tensor: TensorType, *, splat: bool) -> Array:
    """The elements in one dimension; one element for a splat.

    MLIR gives each element whole bytes, but a resource may hold sub-byte ones packed.
    """
    target, bits = numpy_dtype(tensor.dtype), element_bits(tensor.dtype) or 8
    count = 1 if splat else tensor.elements or 0
    raw, width = np.frombuffer(data, np.uint8), -(-bits // 8)
    if len(raw) != count * width:
        if 8 % bits or len(raw) != -(-count * bits // 8):
            raise InsightError(f"A tensor<{tensor}> has {len(raw):,} bytes, which is not its size.")
        raw = (raw[:, None] >> np.arange(0, 8, bits, dtype=np.uint8)).ravel()[:count]
    if bits == 8 * target.itemsize:
        return raw.view(target)
    if bits == 1 or target.kind not in "iu":
        return (raw & np.uint8(2**bits - 1)).view(target)
    padded = np.zeros((count, target.itemsize), np.uint8)
    padded[:, :width] = raw.reshape(count, width)
    spare = 8 * target.itemsize - bits
    extended: Array = padded.view(target).ravel() << spare >> spare
    return extended


def stored_bytes(values: Array, dtype: str) -> Array:
    """The bytes as IREE holds them: 2- and 4-bit elements are packed, the first one lowest."""
    raw = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    bits = element_bits(dtype) or 0
    if bits not in (2, 4):
        return raw
    each = np.unpackbits(raw[:, None], axis=1, count=bits, bitorder="little")
    return np.packbits(each, bitorder="little")


def mlir_dtype(dtype: "np.dtype[Any]") -> str:
    """The element type that `numpy_dtype` gives this one for."""
    if irregular := [
        name for name, own in _IRREGULAR.items() if own == dtype.name and name != "index"
    ]:
        return irregular[0]
    name = re.sub(r"^(u?i|f)[a-z]*", r"\1", dtype.name)
    return re.sub(r"_(.*)", lambda form: form[1].upper(), name)
