"""Element and tensor types in MLIR's spelling, and the room that IREE gives them."""

import math
import re

import msgspec

from iree_insight.errors import InsightError

MAX_WORKLOAD = 2**31 - 1
_TENSOR = re.compile(
    r"(?:tensor|vector)<((?:(?:\d{1,99}|\?|\*)x)*)(complex<\w+>|[a-z]\w*)(,.*)?>", re.S
)


def element_bits(dtype: str) -> int | None:
    """The width of a value; None for a type that is not a number."""
    if dtype.startswith("complex<"):
        part = element_bits(dtype[8:-1])
        return part and 2 * part
    if match := re.fullmatch(r"(?:[su]?i|bf|f)(\d{1,8})(?:E\w+)?", dtype):
        return int(match[1])
    return {"index": 64, "tf32": 32}.get(dtype)


def storage_bits(dtype: str) -> int | None:
    """IREE packs 2- and 4-bit elements, and widens all others to a power of two, i1 to a byte."""
    bits = element_bits(dtype)
    if bits is None or bits in (2, 4):
        return bits
    return max(8, 1 << (bits - 1).bit_length())


def integer_bits(dtype: str) -> int:
    """0 for a type that is not an integer."""
    return (element_bits(dtype) or 0) if re.fullmatch(r"[su]?i\d+", dtype) else 0


class TensorType(msgspec.Struct, frozen=True, array_like=True):
    """A dynamic dimension is None. A scalar has the shape ()."""

    dtype: str
    shape: tuple[int | None, ...]
    bit_packed: bool = False

    @property
    def elements(self) -> int | None:
        static = [size for size in self.shape if size is not None]
        return math.prod(static) if len(static) == len(self.shape) else None

    @property
    def bits(self) -> int | None:
        return element_bits(self.dtype) if self.bit_packed else storage_bits(self.dtype)

    @property
    def bytes(self) -> int | None:
        elements, bits = self.elements, self.bits
        return None if elements is None or bits is None else (elements * bits + 7) // 8

    def __str__(self) -> str:
        return "".join(f"{'?' if size is None else size}x" for size in self.shape) + self.dtype


def parse_type(text: str) -> TensorType | None:
    """A ranked tensor (builtin or torch) or a scalar; None for any other type."""
    if torch := re.fullmatch(r"!torch\.v?tensor<\[([\d?,]*)\],\s*(.+)>", text):
        text = f"tensor<{''.join(f'{size}x' for size in torch[1].split(',') if size)}{torch[2]}>"
    match = _TENSOR.fullmatch(text)
    if match is None:
        return TensorType(text, ()) if element_bits(text) else None
    if "*" in match[1]:
        return None
    shape = tuple(None if size == "?" else int(size) for size in match[1].split("x")[:-1])
    dtype = re.sub(r"^si(?=\d)", "i", match[2])
    return TensorType(dtype, shape, "packed_storage" in (match[3] or ""))


def workload(type: str) -> int | str:
    """Give the workload of a dispatch whose result has this type, which is its element count.

    Args:
        type: A tensor type in MLIR's spelling.

    Returns:
        The count. With dynamic dimensions it is a formula in `d0`, `d1`, … by position.

    Raises:
        InsightError: The type is unranked, or its static count is above 2**31 - 1.

    Example:
        assert ii.workload("tensor<4x8xf32>") == 32
        assert ii.workload("tensor<?x8xf32>") == "8*d0"
    """
    text = re.sub(r"\s", "", str(type))
    if text.startswith("tensor<*x"):
        raise InsightError(f"{text}: the workload of an unranked type is not supported.")
    # Only the shape counts, so any element type of a dialect, or a vector, will do.
    plain = re.sub(r"^(tensor<(?:(?:\d+|\?)x)*)(?:vector<|!).+>$", r"\1i8>", text)
    tensor = parse_type(plain) if "tensor<" in text else None
    if tensor is None or tensor.bits is None:
        raise InsightError(f"{text[:100]!r} is not a tensor type such as tensor<4x?xf32>.")
    static = math.prod(size for size in tensor.shape if size is not None)
    dynamic = [f"d{axis}" for axis, size in enumerate(tensor.shape) if size is None]
    if dynamic and static:
        return "*".join(dynamic if static == 1 else [str(static), *dynamic])
    if static > MAX_WORKLOAD:
        raise InsightError(f"{text[:100]}: total element count > 32bit integer capacity")
    return static
