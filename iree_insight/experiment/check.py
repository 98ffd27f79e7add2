"""The one rule for whether two sets of tensors agree.

Floats may differ by what the narrowest arithmetic of the model can explain. Integers and booleans
are exact, but for one step of a quantized value and for ties in an ordering.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import ml_dtypes
import numpy as np

from iree_insight.experiment.ties import differ_only_in_ties
from iree_insight.program.arrays import Array, numpy_dtype
from iree_insight.program.schema import Program
from iree_insight.program.types import element_bits

MOST_DRIFT = 0.25
"""Rounding that grows through a model does not explain a larger error in an output."""
# The worst element may be off by this many times the typical tolerance.
_WORST_OVER_TYPICAL = 10
# A value that rounds the other way moves by a whole step, and later layers pass that on.
_QUANTIZED_EPSILON = 2.0**-6
_STEPPED_SHARE = 0.25
# A sum that is added in order drifts by a few of f32's epsilons, times the root of its length.
_SUM_ERROR = 4 * 2.0**-23
# A mask fills with -10,000 or less, which is this many times as large as any real value.
_MASKED, _MASK_GAP = -1e4, 100


class Tensor(NamedTuple):
    name: str
    values: Array


class Precision(NamedTuple):
    """The `epsilon` of a model's narrowest floats, and whether it `quantizes` floats as it runs.

    A `tolerance` is the user's own typical error, in place of the one that follows from these.
    Where IREE gave the expected values, its `longest_sum` in f32 has an error of its own.
    """

    epsilon: float = 0
    quantizes: bool = False
    tolerance: float | None = None
    longest_sum: int = 0

    def tolerance_for(self, *tensors: Array) -> float:
        """Rounding errors add up over many steps, so about half of the digits are compared."""
        if self.tolerance is not None:
            return self.tolerance
        own = (float(ml_dtypes.finfo(one.dtype).eps) for one in tensors if is_float(one))
        half = math.sqrt(max(self.epsilon, self.quantizes * _QUANTIZED_EPSILON, *own)) / 3
        return max(half, _SUM_ERROR * math.sqrt(self.longest_sum))


class Error(NamedTuple):
    """How far a tensor is from the expected one, relative to that one's values.

    `typical` is the root mean square of the differences over that of the expected values. `worst`
    is the largest of each difference over its expected value plus that root mean square. Both are
    infinite where a NaN or an infinity stands on one side alone.
    """

    typical: float
    worst: float

    def is_within(self, tolerance: float) -> bool:
        return self.typical <= tolerance and self.worst <= _WORST_OVER_TYPICAL * tolerance


class Check(NamedTuple):
    """`reason` is a full sentence, unless the tensors agree."""

    verdict: Literal["agrees", "differs", "unchecked"]
    reason: str = ""


def precision_of(program: Program) -> Precision:
    results = [
        (op.result_dtype or op.dtype, kernel)
        for kernel in program.kernels
        for op in kernel.tensor_ops
    ]
    floats = {dtype for dtype, _ in results if dtype.startswith(("f", "bf"))}
    quantizes = any(
        dtype[:1] in ("i", "u")
        and 1 < (element_bits(dtype) or 0) <= 16
        and not {"arith.fptosi", "arith.fptoui"}.isdisjoint(kernel.scalar_ops)
        for dtype, kernel in results
    )
    epsilons = (float(ml_dtypes.finfo(numpy_dtype(dtype)).eps) for dtype in floats)
    return Precision(max(epsilons, default=0), quantizes)


def check(
    actual: Sequence[Tensor],
    expected: Sequence[Tensor],
    precision: Precision,
    inputs: Iterable[Array] = (),
) -> Check:
    """`inputs` are those of the call, among which the values behind an ordering may be."""
    if [one.name for one in actual] != [one.name for one in expected]:
        counts = f"{len(actual)} tensors, where {len(expected)} are expected"
        return Check("differs", f"It writes other tensors: {counts}.")
    scores = [one for one in (*(e.values for e in expected), *inputs) if is_float(one)]
    for ours, theirs in zip(actual, expected, strict=True):
        if fault := fault_of(ours.values, theirs.values, precision, scores):
            return Check("differs", f"{ours.name[0].upper()}{ours.name[1:]} {fault}.")
    reason = why_uninformative(expected)
    return Check("unchecked", reason) if reason else Check("agrees")


def why_uninformative(outputs: Sequence[Tensor]) -> str:
    """Why agreeing with these outputs would prove nothing. It is empty if it would."""
    for name, values in outputs:
        if is_all_nan(values):
            return f"Every value of {name} is NaN."
    if any(is_varied(one.values) for one in outputs):
        return ""
    if any(has_nan(one.values) for one in outputs):
        return "The outputs hold only NaN and one repeated value."
    return "No output has finite values that vary." if outputs else "The call has no outputs."


def rank_outputs(outputs: Sequence[Tensor]) -> tuple[int, str]:
    """How poor a basis for a check they are, with `why_uninformative`.

    The rank is 0 if they vary, 1 if they also hold a NaN, and 2 if they would prove nothing.
    """
    reason = why_uninformative(outputs)
    return 2 if reason else int(any(has_nan(one.values) for one in outputs)), reason


def is_varied(values: Array) -> bool:
    """A single number cannot vary, so it need only be finite and not zero."""
    finite = (real := as_real(values))[np.isfinite(real)]
    if values.size == 1:
        return bool(finite.any())
    return finite.size > 1 and bool(finite.min() != finite.max())


def fault_of(
    actual: Array, expected: Array, precision: Precision, scores: Sequence[Array] = ()
) -> str:
    """What is wrong with one tensor, as the rest of a sentence. It is empty if the two agree."""
    if actual.shape != expected.shape:
        return f"has the shape {actual.shape}, where {expected.shape} is expected"
    if is_float(actual) or is_float(expected):
        error, tolerance = error_of(actual, expected), precision.tolerance_for(actual, expected)
        if error.is_within(tolerance):
            return ""
        if math.isinf(error.typical):
            return "has a NaN or an infinity where the other side has none, or the reverse"
        return (
            f"is off by {error.typical:.2g} of its values, and by {error.worst:.2g} at worst, "
            f"where {tolerance:.2g} and {_WORST_OVER_TYPICAL * tolerance:.2g} are allowed"
        )
    steps = steps_between(actual, expected)
    if not (wrong := np.count_nonzero(steps)):
        return ""
    is_quantized = precision.quantizes and 1 < _bits(expected) <= 16
    if is_quantized and steps.max() == 1 and wrong <= max(_STEPPED_SHARE * steps.size, 1):
        return ""
    if _bits(expected) > 1 and any(
        differ_only_in_ties(actual, expected, one, precision.tolerance_for(one) * _size_of(one))
        for one in scores
    ):
        return ""
    return f"differs in {wrong:,} of its {steps.size:,} values"


def _size_of(values: Array) -> float:
    """The largest of the finite values that are no mask's fill."""
    finite = (real := as_real(values))[np.isfinite(real)]
    return float(np.abs(finite[_parts(finite)[-1]]).max(initial=0))


def error_of(actual: Array, expected: Array) -> Error:
    """The two must have one shape."""
    ours, theirs = as_real(actual), as_real(expected)
    if not (finite := np.isfinite(theirs)).all():
        if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
            return Error(math.inf, math.inf)
        ours, theirs = ours[finite], theirs[finite]
    if not np.isfinite(ours).all():
        return Error(math.inf, math.inf)
    parts = [_finite_error(ours[part], theirs[part]) for part in _parts(theirs)]
    return Error(*map(max, zip(*parts, strict=True)))


def _finite_error(ours: Array, theirs: Array) -> Error:
    if np.array_equal(ours, theirs):
        return Error(0, 0)
    largest = max(np.abs(theirs).max(), np.abs(ours).max())  # So that no square overflows.
    ours, theirs = ours / largest, theirs / largest
    differences = np.abs(ours - theirs)
    scale = root_mean_square(theirs) or root_mean_square(ours)
    worst = (differences / (np.abs(theirs) + scale)).max()
    return Error(root_mean_square(differences) / scale, float(worst))


def root_mean_square(values: Array) -> float:
    return math.sqrt(np.dot(values, values) / values.size)


def _parts(values: Array) -> list[Array | slice]:
    """Masked values are judged apart, since beside them any real value would pass."""
    if not (masked := values <= _MASKED).any():
        return [slice(None)]
    real = np.abs(values[~masked]).max(initial=0)
    return [masked, ~masked] if _MASK_GAP * real <= -values[masked].max() else [slice(None)]


def is_all_nan(values: Array) -> bool:
    return is_float(values) and bool(values.size and np.isnan(as_real(values)).all())


def has_nan(values: Array) -> bool:
    return is_float(values) and bool(np.isnan(values).any())


def is_float(values: Array) -> bool:
    """Complex numbers count, and so do the narrow floats that numpy itself lacks."""
    return values.dtype.kind in "fc" or "float" in values.dtype.name


def as_real(values: Array) -> Array:
    """In one dimension, as f64. A complex number is its two parts."""
    if values.dtype.kind == "c":
        return np.ascontiguousarray(values, np.complex128).reshape(-1).view(np.float64)
    with np.errstate(invalid="ignore"):  # A signalling NaN is a value like any other here.
        return values.astype(np.float64).reshape(-1)


def _bits(values: Array) -> int:
    return 1 if values.dtype.kind == "b" else int(ml_dtypes.iinfo(values.dtype).bits)


def steps_between(actual: Array, expected: Array) -> Array:
    """The distance between integers. IREE's have no sign, so it is taken round their range."""
    bits = _bits(actual) if _bits(actual) == _bits(expected) else 64
    mask = np.uint64(2**bits - 1)
    ours, theirs = (one.reshape(-1).astype(np.int64).view(np.uint64) for one in (actual, expected))
    steps: Array = np.minimum((ours - theirs) & mask, (theirs - ours) & mask)
    return steps
