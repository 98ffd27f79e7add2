"""Weights that are stored in a narrower format than the model's own, and widened when read."""

import math
from collections.abc import Iterable
from urllib.parse import quote, unquote

from msgspec import Struct

from iree_insight.errors import InsightError
from iree_insight.program.types import TensorType

REWRITE = "narrow-weights"
BLOCK = 32
FORMATS = {
    "f16": "rounded to nearest",
    "bf16": "rounded to nearest",
    "f8": "f8E4M3FN, with one f32 scale for each output channel",
    "int4": f"−7 to 7, with one f16 scale for each block of {BLOCK} along the summed axis",
    "int8": "−127 to 127, with one f32 scale for each output channel",
}


def checked_format(format: object) -> str:
    if not isinstance(format, str) or format not in FORMATS:
        raise InsightError(
            f"{format!r:.80} is not a storage format. Choose from {', '.join(FORMATS)}."
        )
    return format


class Storage(Struct, frozen=True):
    """A format for a model's weights, except those whose names are in `keep`.

    A compile holds it among its rewrites, as in `narrow-weights=int8,keep=head.weight`.
    """

    format: str
    keep: tuple[str, ...] = ()

    @property
    def rewrite(self) -> str:
        kept = (f",keep={quote(name, safe='/:')}" for name in self.keep)
        return f"{REWRITE}={self.format}{''.join(kept)}"


def is_storage(rewrite: str) -> bool:
    return rewrite.startswith(f"{REWRITE}=")


def storage_of(rewrites: Iterable[str]) -> Storage | None:
    for name in filter(is_storage, rewrites):
        format, *keep = name.partition("=")[2].split(",keep=")
        return Storage(checked_format(format), tuple(map(unquote, keep)))
    return None


class Scheme(Struct, frozen=True, omit_defaults=True):
    """How one weight of this `type` is stored. Its values and its scales keep its order of axes.

    In f8 and int8, the elements along the `summed` axes share a scale. In int4 there is one such
    axis, which is cut into blocks. A block's first half is in the low nibbles of its bytes.
    """

    format: str
    type: TensorType
    summed: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(size or 0 for size in self.type.shape)

    @property
    def values(self) -> TensorType:
        if self.format == "int4":
            return TensorType("i8", self._divided(2))
        return TensorType("i8" if self.scales else self.format, self.shape)

    @property
    def scales(self) -> TensorType | None:
        if self.format == "int4":
            return TensorType("f16", self._divided(BLOCK))
        channels = tuple(size for axis, size in enumerate(self.shape) if axis not in self.summed)
        return TensorType("f32", channels) if self.format in ("f8", "int8") else None

    @property
    def bytes(self) -> int:
        return sum(one.bytes or 0 for one in (self.values, self.scales) if one)

    def parts(self, name: str) -> dict[str, TensorType]:
        """The stored tensors of the weight with this name, with the values first."""
        scales = {f"{name}.{self.format}.scales": self.scales} if self.scales else {}
        return {f"{name}.{self.format}": self.values, **scales}

    def _divided(self, divisor: int) -> tuple[int, ...]:
        sizes = enumerate(self.shape)
        return tuple(size // divisor if axis in self.summed else size for axis, size in sizes)


def scheme_for(
    format: str, type: TensorType, summed: tuple[int, ...], whole: Iterable[int]
) -> Scheme | None:
    """None if the weight would not shrink. Its readers take the `whole` axes in one piece.

    A weight with no summed axis that blocks divide is stored as int8, in place of int4.
    """
    scheme = Scheme(format, type, summed)
    if format == "int4":
        sizes = [(scheme.shape[axis], axis) for axis in whole if axis in summed]
        if fitting := [(size, axis) for size, axis in sizes if math.gcd(size, BLOCK) == BLOCK]:
            scheme = Scheme(format, type, (max(fitting)[1],))
        else:
            scheme = Scheme("int8", type, summed)
    return scheme if scheme.bytes < (type.bytes or 0) else None


class NarrowedParameter(Struct, frozen=True):
    """An external parameter of the source, in whose place the module loads the scheme's parts."""

    scope: str
    key: str
    scheme: Scheme


class Narrowable(Struct, frozen=True, omit_defaults=True):
    """A weight with its scheme in each format that would shrink it.

    `digests` are those of the source's weights that it stands for, as a tied table stands for two.
    Where its values are known, `errors` has each format's largest, and `magnitude` its own.
    """

    digests: tuple[str, ...]
    schemes: dict[str, Scheme]
    errors: dict[str, float] = {}
    magnitude: float = 0.0
