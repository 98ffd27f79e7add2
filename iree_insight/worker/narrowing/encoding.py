"""A weight's values in a scheme, and back. `widening.py` writes the way back as IR."""

import numpy as np

from iree_insight.errors import InsightError
from iree_insight.program.arrays import Array, numpy_dtype
from iree_insight.program.narrowing import BLOCK, Scheme

_LARGEST = {"int4": 7, "int8": 127, "f8": 448}
_F8 = "f8E4M3FN"


def encode(name: str, weight: Array, scheme: Scheme) -> list[Array]:
    """The scheme's parts. Raises if they cannot hold the weight."""
    if (parts := encoded(weight, scheme)) is None:
        raise InsightError(
            f"The weight {name} has values that {scheme.format} cannot hold: they are too large, "
            f"infinite or NaN. Leave it as it is, with keep=[{name!r}]."
        )
    return parts


def encoded(weight: Array, scheme: Scheme) -> list[Array] | None:
    """None where the format overflows, or cannot hold an infinity or a NaN that is there."""
    with np.errstate(all="ignore"):
        weight = weight.astype(np.float32, copy=False).reshape(scheme.shape)
        if scheme.scales is None:
            values = weight.astype(numpy_dtype(scheme.format))
            return [values] if np.array_equal(np.isinf(values), np.isinf(weight)) else None
        groups, axes = _grouped(weight, scheme)
        largest = _LARGEST[scheme.format]
        magnitudes = np.maximum(groups.max(axes, keepdims=True), -groups.min(axes, keepdims=True))
        scales = (magnitudes / np.float32(largest)).astype(numpy_dtype(scheme.scales.dtype))
        if not np.isfinite(scales).all():
            return None
        steps = groups / np.where(scales == 0, 1, scales).astype(np.float32)
    np.clip(steps, -largest, largest, out=steps)
    if scheme.format == "f8":
        values = steps.astype(numpy_dtype(_F8)).view(np.int8)
    else:
        values = np.rint(steps, out=steps).astype(np.int8)
    if scheme.format == "int4":
        low, high = np.split(values, 2, axes[0])
        values = low & 15 | high << 4
    return [np.ascontiguousarray(values), np.ascontiguousarray(scales)]


def decode(parts: list[Array], scheme: Scheme) -> Array:
    """In f32, from what `encode` gave."""
    values, *scales = parts
    if scheme.format == "int4":
        values = np.concatenate([values << 4 >> 4, values >> 4], scheme.summed[0] + 1)
    elif scheme.format == "f8":
        values = values.view(numpy_dtype(_F8))
    wide = values.astype(np.float32)
    if scales:
        wide *= scales[0].astype(np.float32)
    return wide.reshape(scheme.shape)


def _grouped(weight: Array, scheme: Scheme) -> tuple[Array, tuple[int, ...]]:
    """The weight, and the axes along which its elements share a scale."""
    if scheme.format != "int4":
        return weight, scheme.summed
    [axis], shape = scheme.summed, scheme.shape
    return weight.reshape(*shape[:axis], -1, BLOCK, *shape[axis + 1 :]), (axis + 1,)
