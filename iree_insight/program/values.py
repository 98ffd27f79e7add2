"""What the jobs are asked, and what they answer."""

from msgspec import Struct

from iree_insight.program.narrowing import NarrowedParameter, Scheme
from iree_insight.program.types import TensorType
from iree_insight.toolchain.archives import Archive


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
    """`content` is equal for exact duplicates.

    Only some saved files have `magnitude` and `errors`, which `model/older_storage.py` reads.
    """

    content: str
    zeros: float
    narrowest: str
    least: float | None = None
    most: float | None = None
    non_finite: int = 0
    magnitude: float = 0.0
    errors: dict[str, float] = {}
