"""A call's time beside a reference's, whole and by layer."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np

from iree_insight.errors import InsightError
from iree_insight.experiment.join import commands_in_a_call
from iree_insight.experiment.measure import timings_of
from iree_insight.experiment.noise import Times
from iree_insight.experiment.profiler import Event
from iree_insight.experiment.runner import Rival, Run
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Measurement
from iree_insight.program.arrays import Array
from iree_insight.program.references import Setup, Timed
from iree_insight.toolchain import process
from iree_insight.toolchain.parallel import in_parallel, local_width
from iree_insight.verify.child import open_child
from iree_insight.verify.groups import commands_as_ops, layers_of
from iree_insight.verify.references import framework_setup, is_model, other_subject, title_of
from iree_insight.verify.results import Benchmark
from iree_insight.verify.subject import Subject

_PROFILE_S, _FEWEST_CALLS, _MOST_CALLS = 1.0, 5, 20


def benchmark(subject: Subject, against: object, folder: Path) -> Benchmark:
    """`against` is the user's reference, with an analysis as its invocation."""
    inputs, runner = subject.workload.inputs(), subject.runner
    with contextlib.ExitStack() as stack:
        if isinstance(against, Invocation):
            other = other_subject(subject, against, folder)
            title, (ours, theirs) = title_of(other, subject), time_both(subject, other)
            their_ops = [*_profile(other, theirs).values()]
        else:
            child = stack.enter_context(open_child(_setup(subject, against)))
            subject.build()
            child.give(inputs)
            child.time(1)  # It loads the model, which is no part of a call.
            title, (ours, theirs) = child.title, _in_turns(subject, inputs, child.time)
            process.report("profiling the reference")
            their_ops = child.profile(_calls(theirs))
    layers = layers_of(_profile(subject, ours), their_ops, ours.seconds, theirs.seconds)
    machine = runner.machine.hardware.name
    return Benchmark(title, ours.rounds, theirs.rounds, layers, machine, subject.devices.cores)


def time_both(subject: Subject, other: Subject) -> tuple[Times, Times]:
    """Two compiles' calls in turns, on the same inputs. Each has the cores of the first."""
    if other.devices.is_cpu and subject.devices.is_cpu:
        other.devices = subject.devices._replace(drivers=other.devices.drivers)
    tasks = {one: one.build for one in (subject, other)}
    for outcome in in_parallel("generating code", tasks, local_width()).values():
        if isinstance(outcome, InsightError):
            raise outcome
    inputs = subject.workload.inputs()
    return _in_turns(subject, inputs, Run(other.module, other.call(other.converted(inputs))))


def _setup(subject: Subject, against: object) -> Setup:
    if subject.runner.machine.url:
        raise InsightError(
            "A framework runs on this machine alone, so its time says nothing of another's. With "
            "on= or --on, compare with another analysis."
        )
    cores = subject.devices.cores or subject.runner.cores
    if against is None or is_model(against):
        return framework_setup(subject, against, cores)
    own = {"onnx": "onnxruntime", "pt2": "torch"}.get(subject.model.program.provenance.format)
    choices = [*filter(None, [own]), *(["openvino"] if own == "onnxruntime" else [])]
    if not isinstance(against, str) or (name := against.lower()) not in choices:
        named = "".join(f'"{one}", ' for one in choices)
        raise InsightError(
            f"{subject.model.title} cannot be timed against {against!r:.80}. The choices are "
            f"{named}another analysis, or an ONNX or PyTorch model."
        )
    setup = framework_setup(subject, None, cores)
    return msgspec.structs.replace(setup, framework="openvino") if name == "openvino" else setup


def _in_turns(subject: Subject, inputs: Sequence[Array], rival: Run | Rival) -> tuple[Times, Times]:
    ours, theirs = subject.runner.time([Run(subject.module, subject.call(inputs)), rival])
    if isinstance(ours, InsightError):
        raise ours
    if isinstance(theirs, InsightError):
        raise theirs
    return ours, theirs


def _calls(times: Times) -> int:
    return int(np.clip(_PROFILE_S / max(times.seconds, 1e-9), _FEWEST_CALLS, _MOST_CALLS))


def _profile(subject: Subject, times: Times) -> dict[int, Timed]:
    """By command. The times as the profiler gave them become the compile's latest measurement."""
    invocation = subject.workload.invocation
    execution = invocation.execution
    if not commands_in_a_call(execution):
        return {}
    process.report("profiling the model")
    run = Run(subject.module, subject.call(subject.workload.inputs()))
    turn = subject.runner.profile(run, _calls(times))
    measured, shared = (
        timings_of(execution, events, turn.calls, turn.warm_ups)
        for events in (turn.events, [*without_overlap(turn.events)])
    )
    flags, machine = subject.model.recipe.codegen_flags, subject.runner.machine.hardware.name
    measurement = Measurement(
        invocation.binding, measured, flags, subject.devices.cores, machine, call_s=times.seconds
    )
    subject.model.measurements.add(measurement)
    return commands_as_ops(invocation.program, shared)


def without_overlap(events: Sequence[Event]) -> Iterator[Event]:
    """Dispatches that run at the same moment share it evenly, so that they add up to the call."""
    spans = [
        (one.start_host_time_ns, one.start_host_time_ns + one.duration_ns)
        for one in events
        if one.op == "dispatch" and one.start_host_time_ns
    ]
    moments, places = np.unique([*itertools.chain(*spans)], return_inverse=True)
    changes = (
        np.bincount(places, np.tile([1, -1], len(spans)), len(moments)) if spans else np.ones(1)
    )
    shares = np.diff(moments) / np.maximum(np.cumsum(changes)[:-1], 1)
    elapsed = np.concatenate([[0], np.cumsum(shares)])
    durations = iter(elapsed[places[1::2]] - elapsed[places[::2]])
    for one in events:
        is_shared = one.op == "dispatch" and one.start_host_time_ns
        yield msgspec.structs.replace(one, duration_ns=int(next(durations))) if is_shared else one
