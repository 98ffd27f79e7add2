"""The table of tensors in a GGUF file. IREE's reader tells no shapes, and lacks newer types."""

import math
import mmap
import struct
from pathlib import Path
from typing import NamedTuple

from iree_insight.errors import InsightError

# By the number of a type: its name, and the elements and the bytes of one block.
_TYPES = {
    0: ("F32", 1, 4),
    1: ("F16", 1, 2),
    2: ("Q4_0", 32, 18),
    3: ("Q4_1", 32, 20),
    6: ("Q5_0", 32, 22),
    7: ("Q5_1", 32, 24),
    8: ("Q8_0", 32, 34),
    10: ("Q2_K", 256, 84),
    11: ("Q3_K", 256, 110),
    12: ("Q4_K", 256, 144),
    13: ("Q5_K", 256, 176),
    14: ("Q6_K", 256, 210),
    15: ("Q8_K", 256, 292),
    16: ("IQ2_XXS", 256, 66),
    17: ("IQ2_XS", 256, 74),
    18: ("IQ3_XXS", 256, 98),
    19: ("IQ1_S", 256, 50),
    20: ("IQ4_NL", 32, 18),
    21: ("IQ3_S", 256, 110),
    22: ("IQ2_S", 256, 82),
    23: ("IQ4_XS", 256, 136),
    24: ("I8", 1, 1),
    25: ("I16", 1, 2),
    26: ("I32", 1, 4),
    27: ("I64", 1, 8),
    28: ("F64", 1, 8),
    29: ("IQ1_M", 256, 56),
    30: ("BF16", 1, 2),
    34: ("TQ1_0", 256, 54),
    35: ("TQ2_0", 256, 66),
    39: ("MXFP4", 32, 17),
}
# IREE takes 16 to 18 for the integers that they once were, and refuses all that are higher.
_LAST_TYPE_THAT_IREE_READS = 15
# The format of each type of a metadata value that is a number.
_NUMBERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_DEFAULT_ALIGNMENT = 32


class Tensor(NamedTuple):
    """`shape` is outermost first. `data` is None for a type whose size is not known here."""

    dtype: str
    shape: tuple[int, ...]
    is_quantized: bool
    is_read_by_iree: bool
    data: memoryview | None


def read_tensors(path: str) -> dict[str, Tensor]:
    try:
        with Path(path).open("rb") as stream:
            return _Header(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)).tensors()
    except (struct.error, OverflowError):
        raise InsightError(f"Cannot read {path}: it is cut short.") from None
    except (ValueError, RecursionError) as error:
        raise InsightError(f"Cannot read {path}: {error}.") from None


class _Header:
    def __init__(self, data: mmap.mmap) -> None:
        self._data, self._at = memoryview(data), 0

    def tensors(self) -> dict[str, Tensor]:
        if bytes(self._bytes(4)) != b"GGUF" or self._number("I") not in (2, 3):
            raise ValueError("it is not a little-endian GGUF file of version 2 or 3")
        count, pairs = self._number("Q"), self._number("Q")
        metadata = {self._text(): self._value(self._number("I")) for _ in range(pairs)}
        alignment = metadata.get("general.alignment") or _DEFAULT_ALIGNMENT
        rows = [self._row() for _ in range(count)]
        start = self._at + -self._at % int(alignment)
        found: dict[str, Tensor] = {}
        for name, shape, number, offset in rows:
            dtype, block, width = _TYPES.get(number, (f"type {number}", 0, 0))
            self._at = start + offset
            data = self._bytes(math.prod(shape) // block * width) if block else None
            is_read = bool(block) and number <= _LAST_TYPE_THAT_IREE_READS
            found.setdefault(name, Tensor(dtype, shape, block != 1, is_read, data))
        return found

    def _row(self) -> tuple[str, tuple[int, ...], int, int]:
        name, sizes = self._text(), [self._number("Q") for _ in range(self._number("I"))]
        return name, tuple(reversed(sizes)), self._number("I"), self._number("Q")

    def _value(self, kind: int) -> int | None:
        """Only a number is kept."""
        if kind in _NUMBERS:
            return self._number(_NUMBERS[kind])
        if kind == _STRING:
            self._bytes(self._number("Q"))
        elif kind != _ARRAY:
            raise ValueError(f"its metadata has a value of the unknown type {kind}")
        elif (element := self._number("I")) in _NUMBERS:
            self._bytes(self._number("Q") * struct.calcsize(f"<{_NUMBERS[element]}"))
        else:
            for _ in range(self._number("Q")):
                self._value(element)
        return None

    def _text(self) -> str:
        return str(self._bytes(self._number("Q")), "utf-8", "replace")

    def _number(self, code: str) -> int:
        number: int = struct.unpack(f"<{code}", self._bytes(struct.calcsize(f"<{code}")))[0]
        return number

    def _bytes(self, count: int) -> memoryview:
        start, self._at = self._at, self._at + count
        if self._at > len(self._data):
            raise OverflowError
        return self._data[start : self._at]
