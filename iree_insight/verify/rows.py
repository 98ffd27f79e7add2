"""A row for each tensor of a call: its status, its errors, and the kind of its difference."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from iree_insight.experiment.check import (
    Precision,
    as_real,
    error_of,
    fault_of,
    is_all_nan,
    is_float,
)
from iree_insight.experiment.workload import Workload
from iree_insight.interpret.execution import Execution
from iree_insight.program.arrays import Array, mlir_dtype
from iree_insight.program.references import Kind, Step
from iree_insight.verify.causes import Difference, difference_of, first_nan
from iree_insight.verify.hazards import LARGEST_F16, demotions, narrow_sums
from iree_insight.verify.layouts import count_nans, signed_like
from iree_insight.verify.pairing import Drift, Run
from iree_insight.verify.results import Compared
from iree_insight.verify.traces import Trace

_ROUNDING = Difference(
    "rounding", "No layer has an error of its own. The layers enlarge each other's rounding."
)
# The layers of a second call are not compared, so the first call must vouch for its rounding.
_GROWTH_IN_A_CALL = 10
Row = tuple[Compared, Trace | None]


class Outcome(NamedTuple):
    """An output or a piece of state after a call. The reference may lack the state's `key`."""

    name: str
    kind: Kind
    actual: Array
    expected: Array | None
    call: int = 0
    key: str = ""


class Layers(NamedTuple):
    """What the pairing of the traces with the reference's steps found."""

    run: Run
    drifts: Mapping[Trace, Drift]
    steps: Sequence[Step]


def rows_of(
    workload: Workload,
    traces: Sequence[Trace],
    layers: Layers | None,
    outcomes: Sequence[Outcome],
    precision: Precision,
    inputs: Sequence[Array],
) -> list[Row]:
    """In the order computed. A trace that is an output has one row, as that output."""
    between = {one: _intermediate(one, layers) for one in traces}
    has_fault = any(row.status == "diverges" for row in between.values())
    scores = [
        v for v in (*inputs, *(o.expected for o in outcomes)) if v is not None and is_float(v)
    ]
    rest: list[Row] = []
    results = [(row_of_outcome(one, precision, scores), _maker(one, traces)) for one in outcomes]
    spoiled = _downstream([one for row, one in results if one and row.status == "diverges"])
    first_errors = (
        row.error for one, (row, _) in zip(outcomes, results, strict=True) if not one.call
    )
    most_later = _GROWTH_IN_A_CALL * max(filter(None, first_errors), default=0)
    any_diverges = False
    for outcome, (row, made_by) in zip(outcomes, results, strict=True):
        own = between[made_by] if made_by else None
        follows_a_result = any_diverges if outcome.call else made_by in spoiled
        is_explained = _is_rechecked(outcome, made_by, layers) and (
            not outcome.call or (row.error or 0) <= most_later
        )
        if row.status == "diverges" and (has_fault or is_explained or follows_a_result):
            row.status = "inherited"
            row.cause, row.detail = (None, "") if has_fault or not is_explained else _ROUNDING
        any_diverges = any_diverges or row.status == "diverges"
        if own:
            row.command_id, row.own_error = own.command_id, own.own_error
        if made_by and own and own.kind == "intermediate":
            if own.status == "diverges":
                row.status, row.cause, row.detail = own.status, own.cause, own.detail
            between[made_by] = row
        else:
            rest.append((row, None))
    rows: list[Row] = [*((row, one) for one, row in between.items()), *rest]
    for row, one in rows:
        if row.status == "diverges":
            _explain(row, one, layers, workload.invocation.execution, inputs)
    _mark_first_nan(rows, layers, any(map(count_nans, inputs)))
    return rows


def _intermediate(trace: Trace, layers: Layers | None) -> Compared:
    probe, shape = trace.probe, trace.step.shape
    row = Compared(probe.name, "intermediate", trace.command_id, probe.dtype, shape, "unmatched")
    row.nans = trace.nans
    if layers is None or trace not in layers.run.pairs:
        return row
    pair, drift = layers.run.pairs[trace], layers.drifts.get(trace)
    if pair.partner.step >= 0:
        row.name = layers.steps[pair.partner.step].name
    row.error, row.own_error = drift and drift.error, pair.own_error
    if pair.difference:
        row.status, (row.cause, row.detail) = "diverges", pair.difference
    elif drift and not drift.is_allowed:
        row.status = "inherited"
    elif is_all_nan(trace.values):
        row.error = row.own_error = None
    else:
        row.status = "agrees"
    return row


def row_of_outcome(outcome: Outcome, precision: Precision, scores: Sequence[Array]) -> Compared:
    name, kind, actual, expected, *_ = outcome
    row = Compared(name, kind, None, mlir_dtype(actual.dtype), actual.shape, "unmatched")
    row.nans = count_nans(actual)
    if expected is None or (is_all_nan(actual) and is_all_nan(expected)):
        return row
    is_comparable = (actual.shape, actual.dtype.kind == "c") == (
        expected.shape,
        expected.dtype.kind == "c",
    )
    actual = signed_like(actual, expected)
    row.error = error_of(actual, expected).typical if is_comparable else math.inf
    if is_comparable and not fault_of(actual, expected, precision, scores):
        row.status = "agrees"
    else:
        row.status, (row.cause, row.detail) = "diverges", difference_of(actual, expected)
    return row


def _maker(outcome: Outcome, traces: Sequence[Trace]) -> Trace | None:
    """The last trace with these very values."""
    values = outcome.actual
    alike = (t for t in reversed(traces) if (t.size, t.dtype) == (values.size, values.dtype))
    data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    same = (t for t in alike if np.array_equal(t.values.reshape(-1).view(np.uint8), data))
    return None if outcome.call else next(same, None)


def _is_rechecked(outcome: Outcome, made_by: Trace | None, layers: Layers | None) -> bool:
    """Whether the reference gave it too, once each of its layers had IREE's inputs."""
    if not (layers and layers.run.gives_the_outputs):
        return False
    is_given = outcome.kind == "output" or any(key == outcome.key for key, *_ in layers.run.results)
    return is_given or bool(made_by and layers.run.clears(made_by))


def _downstream(traces: Sequence[Trace]) -> set[Trace]:
    found, waiting = set[Trace](), [*traces]
    for trace in waiting:
        waiting += [one for one in trace.consumers if one not in found]
        found.update(trace.consumers)
    return found


def _suspects(trace: Trace, layers: Layers | None) -> list[Trace]:
    """The trace, and those before it that had no partner, in which its error may have arisen."""
    found = {trace: None}
    for one in (waiting := [trace]):
        unpaired = (s for s in one.sources if not (layers and s in layers.run.pairs))
        waiting += [source for source in unpaired if source not in found]
        found |= dict.fromkeys(waiting)
    return [*found]


def _explain(
    row: Compared,
    trace: Trace | None,
    layers: Layers | None,
    call: Execution,
    inputs: Sequence[Array],
) -> None:
    """Adds what the kernels and their inputs tell of the cause."""
    if row.cause in ("reordered", "few wrong elements"):
        return
    suspects = _suspects(trace, layers) if trace else []
    if found := next(_causes(suspects, row, call, inputs), None):
        row.cause, row.detail = found.cause, f"{row.detail} {found.detail}"
    elif suspects[1:] and not (layers and trace in layers.run.pairs):
        row.detail += " It may arise in any dispatch before this one that has no partner."


def _causes(
    suspects: Sequence[Trace], row: Compared, call: Execution, inputs: Sequence[Array]
) -> Iterator[Difference]:
    """The most certain first."""
    sums = [
        (one, narrow_sums(call).get(-1 if one.command_id is None else one.command_id))
        for one in suspects
    ]
    for one, narrow in sums:
        read = [source.values for source in one.sources] or inputs
        if narrow and narrow.can_overflow and any(_squares_overflow(v, narrow.terms) for v in read):
            where = _command(one, row)
            yield Difference("overflow", f"{where} sums squares in f16, past {LARGEST_F16:,}.")
    for one in suspects[1:]:
        if one.nans and np.isinf(one.values).any() and not any(s.nans for s in one.sources):
            yield Difference("overflow", f"{_command(one, row)} overflows {one.probe.dtype}.")
    for demoted in demotions(call):
        yield Difference("lost precision", f"IREE demotes {demoted.dtype}: {demoted.danger}.")
    for one, narrow in sums if not row.nans else ():
        if narrow and narrow.terms and narrow.can_stall:
            said = f"{_command(one, row)} sums {narrow.terms:,} terms in {narrow.dtype}"
            yield Difference("lost precision", f"{said}, which has too few digits for that.")


def _command(trace: Trace, row: Compared) -> str:
    is_own = trace.command_id in (None, row.command_id)
    return "Its dispatch" if is_own else f"Command {trace.command_id}, which it reads,"


def _squares_overflow(values: Array, terms: int | None) -> bool:
    if not (terms and is_float(values) and values.size and values.size % terms == 0):
        return False
    with np.errstate(all="ignore"):
        return bool((np.square(as_real(values)).reshape(-1, terms).sum(axis=1) > LARGEST_F16).any())


def _mark_first_nan(rows: Sequence[Row], layers: Layers | None, in_the_inputs: bool) -> None:
    """Only one that reaches a result counts: a mask's infinities are meant, and go away."""
    results = [(row, trace) for row, trace in rows if row.kind != "intermediate" and row.nans]
    waiting = [trace for _, trace in results if trace]
    for trace in waiting:
        waiting += [one for one in trace.sources if one.nans and one not in waiting]
    # A NaN is looked for first, since the infinities before it may be a mask's.
    reached = [(row, trace) for row, trace in rows if trace in waiting and trace]
    with_nan = (one for one in reached if np.isnan(one[1].values).any())
    if (first := next(with_nan, None) or next(iter(reached), None)) is None:
        return
    row, trace = first
    if row.status != "diverges" and not any(r.status == "diverges" and r.nans for r, _ in reached):
        drift = layers and layers.drifts.get(trace)
        theirs = drift.has_nans if drift else None
        row.cause, row.detail = first_nan(trace.values, in_reference=theirs)
        row.detail += " The inputs have some already." if in_the_inputs else ""
