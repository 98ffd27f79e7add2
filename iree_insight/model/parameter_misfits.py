"""Whether an entry of a weight file is the tensor that a program loads under its key."""

import math
import re
from collections.abc import Sequence

from iree_insight.program.schema import Constant, Program
from iree_insight.program.types import TensorType, element_bits
from iree_insight.program.values import ArchiveEntry

# What safetensors, GGUF, numpy and torch call a type, where no rule gives MLIR's name.
_IRREGULAR = {
    "bool": "i1",
    "bfloat16": "bf16",
    "f8_e4m3": "f8e4m3fn",
    "f8_e8m0": "f8e8m0fnu",
    "f4": "f4e2m1fn",
    "f6_e2m3": "f6e2m3fn",
    "f6_e3m2": "f6e3m2fn",
    "c64": "complex<f32>",
    "complex64": "complex<f32>",
    "complex128": "complex<f64>",
}


def misfit(program: Program, constant: Constant, entry: ArchiveEntry) -> str | None:
    """What is wrong with the entry, as words that follow its key."""
    kind, size = constant.type, constant.bytes
    if entry.bytes is None:
        return f"is of {entry.dtype}, whose size is not known"
    # One with no type is known only by the ranges that are read, which may be a part of it.
    if size is not None and (entry.bytes != size if kind else entry.bytes < size):
        stated = f" ({_spelled(entry)})" if kind and not _is_of_type(entry, kind) else ""
        needed = f"{size:,} for {kind}" if kind else f"{size:,}"
        return f"has {entry.bytes:,} bytes{stated}, and needs {needed}"
    if kind is None:
        return None
    # IREE may have reshaped the tensor that the source declares.
    declared = kind if constant.weight is None else program.weights[constant.weight].type
    if _is_of_type(entry, kind) and (_has_shape(entry, kind) or _has_shape(entry, declared)):
        return None
    return f"is {_spelled(entry)}, and needs to be {declared}"


def _spelled(entry: ArchiveEntry) -> str:
    return "x".join([*map(str, entry.shape or ()), _dtype(entry) or entry.dtype or "?"])


def _dtype(entry: ArchiveEntry) -> str | None:
    """In MLIR's spelling but in lower case. It is None where no type that is known is stated."""
    name = (entry.dtype or "").lower().removeprefix("torch.")
    name = _IRREGULAR.get(name, name).replace("float", "f").replace("int", "i").replace("_", "")
    name = re.sub(r"^u(?=\d)", "ui", name)
    return name if not entry.is_quantized and element_bits(re.sub(r"e(?=\d)", "E", name)) else None


def _is_packed(entry: ArchiveEntry, kind: TensorType) -> bool:
    """Whether the entry is whole integers that hold the tensor's elements of less than a byte."""
    return (kind.bits or 8) < 8 and bool(re.fullmatch(r"u?i(8|16|32|64)", _dtype(entry) or ""))


def _is_of_type(entry: ArchiveEntry, kind: TensorType) -> bool:
    """IREE's integers have no sign, and it keeps a truth value in a byte."""
    if entry.is_quantized:
        return kind.dtype.startswith(("i", "ui"))
    if (stated := _dtype(entry)) is None or _is_packed(entry, kind):
        return True
    found, needed = (name.lower().removeprefix("u") for name in (stated, kind.dtype))
    return found == needed or {found, needed} == {"i1", "i8"}


def _has_shape(entry: ArchiveEntry, kind: TensorType) -> bool:
    """An axis of size 1 moves no element. Packing and blocks change the last axis alone."""
    if entry.shape is None or kind.elements is None:
        return True
    if entry.is_quantized or _is_packed(entry, kind):
        rows, declared = _without_ones(entry.shape[:-1]), _without_ones(kind.shape)
        # Blocks may also be declared as one run of bytes, or with a row for each block.
        is_a_run = len(declared) < 2 or (entry.is_quantized and _is_a_block(entry, kind))
        return is_a_run or declared[: len(rows)] == rows
    return _without_ones(entry.shape) == _without_ones(kind.shape)


def _is_a_block(entry: ArchiveEntry, kind: TensorType) -> bool:
    """Whether a row of the tensor is one block of the entry, in either size that blocks have."""
    rows = (kind.elements or 0) // (kind.shape[-1] or 1)
    return math.prod(entry.shape or ()) in (32 * rows, 256 * rows)


def _without_ones(shape: Sequence[int | None]) -> list[int | None]:
    return [size for size in shape if size != 1]
