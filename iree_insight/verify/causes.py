"""What kind of difference lies between two tensors of one shape."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from iree_insight.experiment.check import as_real, error_of, is_float, root_mean_square
from iree_insight.program.arrays import Array
from iree_insight.units import plural
from iree_insight.verify.results import Cause

_FEW = 0.1
_PLACES_SHOWN = 3
# An element that is off by this share of the worst one's difference is wrong too.
_WRONG = 0.02
_SLIGHT, _NOISE = 0.05, 1e-4


class Difference(NamedTuple):
    """`detail` is a full sentence. It is saved and shared, so it quotes no value."""

    cause: Cause
    detail: str


def difference_of(actual: Array, expected: Array) -> Difference:
    if actual.shape != expected.shape:
        shapes = f"{list(actual.shape)}, and the reference's is {list(expected.shape)}"
        return Difference("other values", f"Its shape is {shapes}.")
    if "c" in (actual.dtype.kind, expected.dtype.kind):
        actual, expected = actual.astype(np.complex128), expected.astype(np.complex128)
    ours, theirs = as_real(actual), as_real(expected)
    if found := _not_finite(ours, theirs, actual):
        return found
    finite = np.isfinite(theirs)
    ours, theirs = np.where(finite, ours, 0), np.where(finite, theirs, 0)
    differences, error = np.abs(ours - theirs), error_of(ours, theirs).typical
    if (
        error_of(np.sort(ours), np.sort(theirs)).typical
        <= _rounding(actual, expected)
        < error / 100
    ):
        return Difference("reordered", "It has the reference's values, in another order.")
    wrong = differences > _WRONG * differences.max(initial=0)
    rest = differences[~wrong].max(initial=0) / (root_mean_square(theirs) or 1)
    is_few = wrong.sum() <= max(_FEW * wrong.size, 1) < wrong.size
    if is_few and rest <= max(_rounding(actual, expected), _NOISE):
        return Difference("few wrong elements", f"{_where(wrong, actual, 'wrong')}.")
    off = f"It is off by {error:.2g} of the reference's values"
    if is_float(actual) and (error < _SLIGHT and _is_unbiased(ours, theirs)):
        return Difference("lost precision", f"{off}, evenly and in both directions.")
    return Difference("other values", f"{off}.")


def first_nan(values: Array, *, in_reference: bool | None) -> Difference:
    """For the tensor in which values first stop being finite."""
    cause: Cause = "NaN" if np.isnan(values).any() else "infinity"
    where = _where(~np.isfinite(as_real(values)), values, "not finite")
    whose = {
        True: " The reference has them too, so they come from the model or its inputs.",
        False: " The reference has none there.",
        None: "",
    }
    return Difference(cause, f"This is the first {cause}: {where}.{whose[in_reference]}")


def _not_finite(ours: Array, theirs: Array, actual: Array) -> Difference | None:
    only_ours = ~np.isfinite(ours) & np.isfinite(theirs)
    if (nans := only_ours & np.isnan(ours)).any():
        return Difference("NaN", f"{_where(nans, actual, 'NaN')}, and finite in the reference.")
    if only_ours.any():
        where = _where(only_ours, actual, "infinite")
        return Difference("overflow", f"{where}, and finite in the reference.")
    same = np.isfinite(theirs) | (ours == theirs) | np.isnan(ours) & np.isnan(theirs)
    if not same.all():
        cause: Cause = "NaN" if np.isnan(theirs[~same]).any() else "infinity"
        return Difference(cause, f"In the reference alone, {_where(~same, actual, cause)}.")
    return None


def _rounding(*tensors: Array) -> float:
    return 4 * max((float(ml_dtypes.finfo(t.dtype).eps) for t in tensors if is_float(t)), default=0)


def _is_unbiased(ours: Array, theirs: Array) -> bool:
    """Whether neither a factor nor an offset explains the difference."""
    differences = ours - theirs
    factor = np.dot(differences, theirs) / (np.dot(theirs, theirs) or 1)
    explained = max(abs(factor) * root_mean_square(theirs), abs(differences.mean()))
    return bool(explained < root_mean_square(differences) / 2)


def _where(marked: Array, values: Array, adjective: str) -> str:
    """`marked` has both parts of each complex number."""
    places = np.argwhere(marked.reshape(*values.shape, -1).any(axis=-1))
    count = len(places)
    if count == values.size:
        return (
            f"{plural(count, 'element')}, which is all, {'is' if count == 1 else 'are'} {adjective}"
        )
    said = f"{count:,} of {values.size:,} elements {'is' if count == 1 else 'are'} {adjective}"
    if count <= _PLACES_SHOWN:
        return f"{said}, at {', '.join(str(place.tolist()) for place in places)}"
    ends = zip(places.min(axis=0), places.max(axis=0), values.shape, strict=True)
    spans = (
        ":" if high - low + 1 == size else f"{low}" if low == high else f"{low}:{high + 1}"
        for low, high, size in ends
    )
    box = ", ".join(spans)
    return f"{said}, within [{box}]" if box.strip(":, ") else f"{said}, all over the tensor"
