"""Verify and Measure, which run the model. Their results are attached to it."""

import threading
from collections.abc import Callable

from iree_insight.device.choose import completed
from iree_insight.errors import InsightError
from iree_insight.experiment.measure import measure as measured
from iree_insight.experiment.runner import open_runner
from iree_insight.experiment.workload import Workload
from iree_insight.toolchain import process
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.view import Task
from iree_insight.ui.device import tasks
from iree_insight.ui.model.state import State
from iree_insight.verify.benchmark import benchmark
from iree_insight.verify.results import keep
from iree_insight.verify.subject import Subject
from iree_insight.verify.verification import verify as verified


def has_framework(state: State) -> bool:
    return state.invocation.program.provenance.format != "mlir"


def obstacle(state: State) -> str:
    """Why the call cannot be run as the dashboard stands, or nothing."""
    if not state.invocation.function:
        return "The module has no public function to call."
    if state.unbound:
        return f"Set {' and '.join(state.unbound)} first."
    if tasks.is_for_another_target(state):
        return "The program has not been compiled for this device's target yet."
    return ""


def require_runnable(state: State) -> None:
    if reason := obstacle(state):
        raise InsightError(reason)


def verify(state: State, _edit: Json) -> Task[State]:
    require_runnable(state)
    invocation = state.on_screen

    def run(_cancelled: threading.Event) -> Callable[[State], State]:
        with open_runner() as runner, process.scratch() as folder:
            subject = Subject(runner, Workload.of(invocation), folder)
            keep(invocation, verified(subject, None, None, folder).result)
        return lambda now: now

    return Task(state, "verify", "Verifying", run, queued=True)


def measure(state: State, _edit: Json) -> Task[State]:
    """Times each command, and the call in turns with the model's framework, if it has one."""
    require_runnable(state)
    invocation, device = state.invocation, state.editing.device
    # The run has the cores of the estimate, also where the description names none.
    device = device.replace(NUM_CORES=completed(device)[0]["NUM_CORES"])

    def run(_cancelled: threading.Event) -> Callable[[State], State]:
        old, refusal = invocation.measurement, None
        with open_runner() as runner, process.scratch() as folder:
            try:
                if has_framework(state):  # That measures the commands too.
                    subject = Subject(runner, Workload.of(state.on_screen), folder)
                    keep(invocation, benchmark(subject, None, folder))
            except InsightError as error:
                refusal = error
            if invocation.measurement is old or tasks.outdated(state):
                invocation.model.measurements.add(measured(runner, Workload.of(invocation), device))
        if refusal:
            raise InsightError(f"IREE's side alone was measured. {refusal}", log=refusal.log)
        return lambda now: now

    return Task(state, "measure", "Measuring", run, ("accuracy", "largest"), queued=True)
