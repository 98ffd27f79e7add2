"""The frame of storage formats: what each would save, and what its trial found."""

import pandas as pd

from iree_insight.cost import roofline
from iree_insight.cost.demand import demand_of
from iree_insight.cost.devices import device_for
from iree_insight.cost.storage import required_with
from iree_insight.findings.storage_trials import Tried, tried_formats
from iree_insight.frames.tables import frame
from iree_insight.interpret.process_memory import required
from iree_insight.model.invocation import Invocation
from iree_insight.model.storage import storage_options

_COLUMNS = {
    "required_bytes": int,
    "required_bytes_delta": int,
    "predicted_s": float,
    "time_ratio": float,
    "time_method": str,
    "tried": bool,
    "call_s": float,
    "time_ratio_low": float,
    "time_ratio_high": float,
    "output_error": float,
    "note": str,
}


def storage_frame(invocation: Invocation) -> pd.DataFrame:
    """A trial's figures take the place of the estimates. No time is given without one."""
    options, trials = storage_options(invocation.model), tried_formats(invocation)
    old_bytes, rows = required(invocation.execution).value, []
    old_s = _predicted_s(invocation) if trials else None
    for position, format in enumerate(options["format"]):
        tried = trials.get(format, Tried())
        if tried.total_bytes is not None:
            before = options["total_bytes"][position] + options["saved_bytes"][position]
            options.loc[position, "saved_bytes"] = before - tried.total_bytes
            options.loc[position, "total_bytes"] = tried.total_bytes
            options.loc[position, "total_mib"] = tried.total_bytes / 2**20
        new_bytes = tried.required_bytes or required_with(invocation, format)
        ratio, low, high = tried.time or (None, None, None)
        rows.append(
            (
                *(new_bytes, new_bytes - old_bytes if new_bytes and old_bytes else None),
                *(old_s and ratio and old_s * ratio, ratio, "measured" if ratio else None),
                *(format in trials, tried.call_s, low, high, tried.output_error, tried.note),
            )
        )
    return options.join(frame(_COLUMNS, rows))


def _predicted_s(invocation: Invocation) -> float | None:
    demand = demand_of(invocation.execution)
    if demand.unknown:
        return None
    each = roofline.times(demand, roofline.machine_of(device_for(invocation))).predicted
    return float((each * demand.cases.times).sum())
