"""What the jobs are asked, and what they answer."""

from msgspec import Struct

from iree_insight.program.narrowing import NarrowedParameter, Scheme
from iree_insight.program.types import TensorType
from iree_insight.toolchain.archives import Archive

INT4_GROUP = 32
FORMATS = {
    "f16": "rounded to nearest",
    "bf16": "rounded to nearest",
    "f8": "f8E4M3FN, with one f32 scale a tensor",
    "int4": f"−7 to 7, with one f16 scale for each {INT4_GROUP} elements",
    "int8": "−127 to 127, with one f32 scale a tensor",
}


def bytes_as(format: str, elements: int) -> int:
    """With the scales."""
    if format == "int4":
        return -(-elements // 2) + 2 * -(-elements // INT4_GROUP)
    return elements + 4 if format in ("f8", "int8") else 2 * elements


def narrowed_bytes(format: str, tensor: TensorType | None, size: int | None) -> int | None:
    """The new size of a tensor that is converted: one of floats, which would shrink."""
    if tensor is None or not tensor.elements or not tensor.dtype.startswith(("f", "bf")):
        return None
    return new if (new := bytes_as(format, tensor.elements)) < (size or 0) else None


class Wanted(Struct, frozen=True):
    """A tensor by the digest that the reader gave it, and the type to read it as."""

    digest: str
    type: TensorType


class WantedParameter(Struct, frozen=True):
    """With no `archives`, it is one that the source holds. It may be a part of a `narrowed` one."""

    key: str
    type: TensorType
    archives: tuple[Archive, ...]
    narrowed: NarrowedParameter | None = None


Contents = dict[str, Scheme | None]
"""The source's parameters that an archive is written from, with the schemes of narrowed ones."""


class ArchiveEntry(Struct, frozen=True):
    """`dtype` and `shape` are as the file states them, if it does. A quantized one is in blocks."""

    bytes: int | None
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    is_quantized: bool = False


class ArchiveListing(Struct, frozen=True):
    """The entries by key. IREE's runtime refuses a whole file for one type that it lacks."""

    entries: dict[str, ArchiveEntry]
    is_read_by_iree: bool = True


class Facts(Struct, frozen=True):
    """`content` is equal for exact duplicates. `errors` has the worst one in each of `FORMATS`."""

    content: str
    zeros: float
    narrowest: str
    least: float | None = None
    most: float | None = None
    non_finite: int = 0
    magnitude: float = 0.0
    errors: dict[str, float] = {}
