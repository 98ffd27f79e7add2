"""The verdict on a module's outputs and state, and the place where a difference arises."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from iree_insight.errors import InsightError
from iree_insight.experiment.check import (
    MOST_DRIFT,
    Precision,
    Tensor,
    check,
    precision_of,
    rank_outputs,
)
from iree_insight.experiment.drivers import NotRunnable
from iree_insight.experiment.made_up import STYLES
from iree_insight.experiment.runner import open_runner
from iree_insight.experiment.workload import Workload
from iree_insight.program.arrays import Array
from iree_insight.program.references import Result, argument_key
from iree_insight.toolchain import process
from iree_insight.toolchain.parallel import in_parallel, local_width
from iree_insight.verify.pairing import Pairing
from iree_insight.verify.references import Reference, open_reference
from iree_insight.verify.results import Compared, Verification
from iree_insight.verify.rows import Layers, Outcome, rows_of
from iree_insight.verify.subject import Subject
from iree_insight.verify.traces import Trace, trace

_F32_EPSILON = float(np.finfo(np.float32).eps)


class Verified(NamedTuple):
    """`diverging` is the first trace that does, on these `inputs`."""

    result: Verification
    inputs: Sequence[Array]
    diverging: Trace | None = None


def verify(subject: Subject, given: object, tolerance: float | None, folder: Path) -> Verified:
    """`given` is the user's reference, with an analysis as its invocation."""
    with open_reference(subject, given, folder) as reference:
        subjects = [subject, *filter(None, [reference.subject])]
        untraced = _build(subjects)
        precisions = [precision_of(one.model.program) for one in subjects]
        epsilon = max(one.epsilon for one in precisions)
        precision = Precision(epsilon, any(one.quantizes for one in precisions), tolerance)
        process.report("running the reference")
        inputs, expected = telling_inputs(subject.workload, reference)
        process.report("running the model")
        actual = subject.run(inputs, len(expected))
        traces, layers = list[Trace](), None
        if not untraced:
            traces, untraced = _traced(subject, inputs, actual[0], precision)
        if reference.walk and traces:
            with reference.walk(inputs) as child:

                def agrees(results: Sequence[Result]) -> bool:
                    return _agree(actual[0], results, precision, inputs)

                pairing = Pairing(traces, child, inputs, precision, agrees)
                run = pairing.find()
                errors, results = pairing.errors(run)
                layers = Layers(run, errors, pairing.steps)
            expected[0] += _missing_state(expected[0], results)
        title = reference.title()
    outcomes = outcomes_of_calls(subject.workload, inputs, actual, expected, reference, title)
    rows = rows_of(subject.workload, traces, layers, outcomes, precision, inputs)
    passed, reason = _verdict(outcomes, [row for row, _ in rows], layers, precision, inputs)
    allowed = precision.tolerance_for(*(one.actual for one in outcomes))
    result = Verification(title, passed, allowed, tuple(row for row, _ in rows), reason, untraced)
    diverging = next((one for row, one in rows if row.status == "diverges"), None)
    return Verified(result, inputs, diverging)


def telling_inputs(
    workload: Workload, reference: Reference
) -> tuple[list[Array], list[list[Result]]]:
    """The first style of made-up inputs on which the reference's outputs vary and hold no NaN.

    IREE has no say in it, or inputs that show its fault could be passed over. There is a
    second call if either side has state, since the other may have lost it.
    """
    has_state = workload.has_state or (reference.subject and reference.subject.workload.has_state)
    arguments = {*map(argument_key, range(len(workload.entry.arguments)))}
    found, failure, least_faults = None, None, 3
    for style in STYLES if workload.makes_up_inputs else STYLES[:1]:
        inputs = workload.inputs(style)
        try:
            results = reference.run(inputs, 2 if has_state else 1)
            written = {key for key, kind, _ in results[0] if kind == "state"}
            if not has_state and written - arguments:
                results = reference.run(inputs, 2)
        except InsightError as error:
            failure = failure or error
            continue
        faults, _ = rank_outputs([Tensor(name, values) for name, _, values in results[0]])
        if faults < least_faults:
            found, least_faults = (inputs, [[*call] for call in results]), faults
        if not faults:
            break
    if not found:
        assert failure is not None
        raise failure
    return found


def outcomes_of_calls(
    workload: Workload,
    inputs: Sequence[Array],
    actual: Sequence[Sequence[Result]],
    expected: Sequence[Sequence[Result]],
    reference: Reference,
    title: str,
) -> list[Outcome]:
    """An argument that one side alone writes is compared with what the other left in it."""
    arguments = {
        argument_key(n): pair
        for n, pair in enumerate(zip(workload.entry.arguments, inputs, strict=True))
    }

    def completed(side: Sequence[Result], other: Sequence[Result]) -> list[Result]:
        left: list[Result] = [
            (key, kind, arguments[key][1])
            for key, kind, _ in _missing_state(side, other)
            if reference.shows_state and key in arguments and not arguments[key][0].is_buffer
        ]
        return [*side, *left]

    ours, theirs = [*map(completed, actual, expected)], [*map(completed, expected, actual)]
    return _outcomes_of(ours, theirs, title, {key: one.name for key, (one, _) in arguments.items()})


def _outcomes_of(
    actual: Sequence[Sequence[Result]],
    expected: Sequence[Sequence[Result]],
    title: str,
    names: Mapping[str, str],
) -> list[Outcome]:
    """Outputs go by position, and state by key. `names` are those of the keys that have one."""
    found = []
    for call, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        own, other = ([one for one in side if one[1] == "output"] for side in (ours, theirs))
        if len(own) != len(other):
            counts = f"{len(own):,}, and from {title} {len(other):,}"
            raise InsightError(f"The number of outputs from the module is {counts}.")
        again = " of a second call" if call else ""
        for (name, _, values), (their_name, _, wanted) in zip(own, other, strict=True):
            found.append(Outcome((their_name or name) + again, "output", values, wanted, call))
        state = {name: values for name, kind, values in theirs if kind == "state"}
        for key, kind, values in ours:
            if kind == "state":
                name = names.get(key, key) + again
                found.append(Outcome(name, kind, values, state.get(key), call, key))
    return found


def _build(subjects: Sequence[Subject]) -> str:
    """Compiles all that is needed, side by side. Returns why there can be no tracing, if so."""
    untraced = ""
    if subjects[0].runner.machine.url:
        try:
            with open_runner() as here:
                for one in subjects:
                    here.devices_for(one.workload.invocation, None)
        except NotRunnable as error:
            untraced = f"The layers were not compared, since that is done here: {error.reason}."
    tasks = {(one, "ships"): one.build for one in subjects}
    if not untraced:
        tasks |= {(one, "probed"): one.prober(one is not subjects[0]) for one in subjects}
    tasks[subjects[0], "inputs"] = subjects[0].workload.inputs  # They may need the IR read again.
    for (_, which), made in in_parallel("generating code", tasks, local_width()).items():
        if isinstance(made, InsightError):
            if which != "probed":
                raise made
            untraced = f"The layers were not compared. {str(made).splitlines()[0]}"
    return untraced


def _traced(
    subject: Subject, inputs: Sequence[Array], shipped: list[Result], precision: Precision
) -> tuple[list[Trace], str]:
    """Adds the module's variables to `shipped`, since only a probe can read them."""
    process.report("tracing the model")
    try:
        traces, results = trace(subject, inputs)
    except InsightError as error:
        return [], f"The layers were not compared. {str(error).splitlines()[0]}"
    if not _agree(shipped, results, precision, inputs):
        return [], "The layers were not compared, since tracing changed the outputs."
    shipped += _missing_state(shipped, results)
    return traces, ""


def _missing_state(known: Sequence[Result], more: Sequence[Result]) -> list[Result]:
    names = {name for name, _, _ in known}
    return [one for one in more if one[1] == "state" and one[0] not in names]


def _agree(
    actual: Sequence[Result],
    expected: Sequence[Result],
    precision: Precision,
    inputs: Sequence[Array],
) -> bool:
    with contextlib.suppress(InsightError):
        return _check(_outcomes_of([actual], [expected], "", {}), precision, inputs)[0] != "differs"
    return False


def _check(
    outcomes: Sequence[Outcome], precision: Precision, inputs: Sequence[Array]
) -> tuple[str, str]:
    pairs = [(f"{one.kind} “{one.name}”", one) for one in outcomes]
    pairs = [(one.name if one.name.startswith("output ") else name, one) for name, one in pairs]
    actual = [Tensor(name, one.actual) for name, one in pairs if one.expected is not None]
    expected = [Tensor(name, one.expected) for name, one in pairs if one.expected is not None]
    return check(actual, expected, precision, inputs)


def _verdict(
    outcomes: Sequence[Outcome],
    rows: Sequence[Compared],
    layers: Layers | None,
    precision: Precision,
    inputs: Sequence[Array],
) -> tuple[bool, str]:
    """Narrow arithmetic may drift past the tolerance while every layer is right."""
    verdict, reason = _check(outcomes, precision, inputs)
    is_narrow = precision.quantizes or precision.epsilon > _F32_EPSILON
    results = [one for one in rows if one.kind != "intermediate" and one.status != "agrees"]
    if verdict == "differs" and layers and is_narrow and precision.tolerance is None:
        errors = [math.inf if one.error is None else one.error for one in results]
        if all(one.cause == "rounding" for one in results) and max(errors) <= MOST_DRIFT:
            return True, (
                f"Rounding grows to {max(errors):.2g} of the outputs' values on its way through "
                "the model. Each layer is right for the inputs that it gets."
            )
    return verdict == "agrees", reason
