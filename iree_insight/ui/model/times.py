"""The times that the header and the Time tab show: measured if they can be, and else estimated."""

from collections.abc import Sequence

import pandas as pd

from iree_insight.cost.estimate import best_estimate, rough_dispatches
from iree_insight.cost.generated import known_codes
from iree_insight.cost.settings import other_settings
from iree_insight.derived import last_derived
from iree_insight.model.measurement import Measurement
from iree_insight.ui.core.schema import TimeBasis
from iree_insight.ui.model.state import State
from iree_insight.verify.results import benchmark_of

LABELS: dict[TimeBasis, str] = {
    "measured": "Measured time",
    "code": "Estimated time",
    "rough": "Rough time",
}


def needs(state: State) -> object:
    invocation, device = state.invocation, state.editing.device
    runs = invocation.measurement, benchmark_of(invocation)
    return invocation, runs, device, known_codes(invocation, device) is not None


def estimate_of(state: State) -> pd.DataFrame:
    invocation, device = state.invocation, state.editing.device
    basis = device, known_codes(invocation, device) is not None
    return last_derived(invocation, "estimate", basis, lambda: best_estimate(invocation, device))


def total(seconds: Sequence[float | None]) -> float | None:
    """The sum, which is unknown if any part is."""
    return None if None in seconds else sum(one or 0 for one in seconds)


def _holds(state: State, taken: Measurement) -> bool:
    """A run's times give way to an estimate once the user has moved to other settings."""
    editing = state.editing
    is_unedited = editing.now == editing.baseline
    return is_unedited or not other_settings(state.invocation, taken, editing.device)


def call_measured(state: State) -> tuple[float, int | None] | None:
    """A call's seconds and its cores. The run beside the framework comes first, as it shows too."""
    invocation = state.invocation
    if beside := benchmark_of(invocation):
        flags = invocation.model.recipe.codegen_flags
        if _holds(state, Measurement(invocation.binding, (), flags, beside.cores, beside.machine)):
            return beside.call_s, beside.cores
    if (taken := invocation.measurement) and _holds(state, taken):
        return taken.call_s or sum(one.measured_s or 0 for one in taken.timings), taken.cores
    return None


def command_seconds(state: State) -> tuple[dict[int, float], TimeBasis]:
    """Each command's known time. Measured and estimated times are never mixed."""
    invocation = state.invocation
    if (taken := invocation.measurement) and _holds(state, taken):
        timings = taken.timings
        return {t.command_id: t.measured_s for t in timings if t.measured_s is not None}, "measured"
    known = estimate_of(state).dropna(subset="predicted_s")
    seconds = dict(zip(known["command_id"].tolist(), known["predicted_s"].tolist(), strict=True))
    return seconds, "rough" if rough_dispatches(known) else "code"
