"""A call's predicted time on a device, as a frame."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from iree_insight.cost import roofline, validation
from iree_insight.cost.code.price import TERMS
from iree_insight.cost.demand import KIND_NAMES, demand_of
from iree_insight.cost.generated import known_codes
from iree_insight.cost.terms import Terms, terms_of
from iree_insight.cost.validation import FROM_CODE, INTERVALS, ROUGH
from iree_insight.derived import derived
from iree_insight.device.choose import completed
from iree_insight.device.description import DeviceDesc
from iree_insight.device.properties import ELEMENT_TYPES
from iree_insight.frames.commands import command_frame
from iree_insight.interpret.execution import Execution
from iree_insight.model.invocation import Invocation
from iree_insight.program.codegen import KernelCode
from iree_insight.program.schema import Program

_SHARED = ["command_id", "command", "symbol", "executions", "total_flops", "total_bytes"]


def best_estimate(invocation: Invocation, device: DeviceDesc) -> pd.DataFrame:
    """From the generated code if it is at hand, and else rough. This never runs a compiler."""
    return estimate(invocation, device, known_codes(invocation, device))


def estimate(
    invocation: Invocation,
    device: DeviceDesc,
    codes: Sequence[KernelCode] | None = None,
    why_no_code: str | None = None,
) -> pd.DataFrame:
    """A row for each command of the call. `flops`, `bytes` and seconds cover all its executions.

    `kind` names its `EFFICIENCY_` property and `dtype` its `PEAK_GOPS_` one. `roof_s` is its time
    with no overhead and no loss. `attrs["assumed"]` lists the properties that came from a preset.
    """
    demand = demand_of(invocation.execution)
    cases, count = demand.cases, len(invocation.program.commands)
    terms = terms_of(invocation.execution, device, codes)
    if why_no_code:
        sites = enumerate(invocation.program.commands)
        reason = f"its code cannot be generated. {why_no_code}"
        doubts = {index: reason for index, site in sites if site.kernel is not None}
    else:
        doubts = {at: f"the code cannot be traced: {why}" for at, why in terms.untraced.items()}
    kinds, types = np.full((2, count), None, object)
    types[cases.command] = np.array([*map(str.lower, ELEMENT_TYPES)], object)[cases.element_type]
    kinds[cases.command] = np.array(KIND_NAMES, object)[cases.kind]

    called = np.union1d(cases.command, [*demand.unknown]).astype(int)
    seconds, from_code = terms.seconds[called], terms.from_code[called]
    predicted = seconds.sum(axis=1)
    unknown = np.isnan(predicted)
    bounds = np.where(unknown, "unknown", np.array(TERMS)[seconds.argmax(axis=1)])
    low, high = np.where(from_code[:, None], INTERVALS[FROM_CODE], INTERVALS[ROUGH]).T * predicted
    frame = command_frame(invocation.execution)[_SHARED].iloc[called].reset_index(drop=True)
    each = predicted / frame["executions"].to_numpy(float, na_value=np.nan)
    columns = {
        "kind": pd.array(kinds[called], "string"),
        "dtype": pd.array(types[called], "string"),
        "bound": pd.array(bounds, "string"),
        "predicted_s": _nullable(predicted),
        "roof_s": _nullable(np.minimum(terms.roof[called], predicted)),
        "low_s": _nullable(low),
        "high_s": _nullable(high),
        "method": pd.array(np.where(from_code, FROM_CODE, ROUGH), "string"),
        "unvalidated": pd.array(
            _unvalidated(invocation.execution, device, terms, doubts, called, each), "string"
        ),
    }
    if codes is not None:
        columns |= {f"{term.lower()}_s": _nullable(seconds[:, at]) for at, term in enumerate(TERMS)}
    frame = frame.rename(columns={"total_flops": "flops", "total_bytes": "bytes"})
    frame = pd.concat([frame, pd.DataFrame(columns)], axis=1)
    frame.attrs["assumed"] = sorted(completed(device)[1])
    unseen = invocation.execution.unseen("call").commands
    frame.attrs["unseen"] = unseen and unseen.reason
    return frame


def _unvalidated(
    execution: Execution,
    device: DeviceDesc,
    terms: Terms,
    why_rough: Mapping[int, str],
    commands: np.ndarray,
    seconds: np.ndarray,
) -> list[str | None]:
    """For each command, why its interval may not hold. `seconds` are those of one execution."""
    of_device = [validation.device_outside(device, method) for method in (ROUGH, FROM_CODE)]
    of_kernel = _kernels_outside(execution.program)

    def reason(command: int, each: float) -> str | None:
        if command in why_rough:
            return why_rough[command]
        if terms.from_code[command] and len(execution.commands[command].counts) > 1:
            return "its sizes change between its executions, and only the first was traced"
        return (
            of_device[int(terms.from_code[command])]
            or of_kernel[execution.program.commands[command].kernel]
            or validation.time_outside(each)
        )

    return list(map(reason, commands.tolist(), seconds.tolist()))


@derived
def _kernels_outside(program: Program) -> dict[int | None, str | None]:
    kernels = [(None, None), *enumerate(program.kernels)]
    return {position: validation.kernel_outside(kernel) for position, kernel in kernels}


def _nullable(values: np.ndarray) -> pd.arrays.FloatingArray:
    return pd.arrays.FloatingArray(values, np.isnan(values))


def total_s(frame: pd.DataFrame) -> float | None:
    """The whole call's seconds, which are unknown if those of any command are."""
    seconds = frame["predicted_s"]
    return None if seconds.isna().any() or frame.attrs.get("unseen") else float(seconds.sum())


def rough_dispatches(frame: pd.DataFrame) -> set[int]:
    """The dispatches that run and are not priced from their code. Nothing is ranked by their times.

    A copy or a fill has no code, so its formula is part of either estimate.
    """
    runs = frame["executions"].fillna(1) > 0
    rough = (frame["command"] == "dispatch") & (frame["method"] == ROUGH) & runs
    return set(frame.loc[rough, "command_id"].tolist())


def method_of(frame: pd.DataFrame) -> str:
    """That of the whole call, which is rough if any of its dispatches is."""
    return ROUGH if rough_dispatches(frame) else FROM_CODE


class Roofs(NamedTuple):
    """Of the whole device: operations a second by element type, and bytes a second by level."""

    peaks: dict[str, float]
    bandwidths: dict[str, float]


def roofs(device: DeviceDesc) -> Roofs:
    machine = roofline.machine_of(device)
    peaks = zip(ELEMENT_TYPES, machine.peaks * machine.cores, strict=True)
    rates = machine.bandwidths * [machine.cores, machine.cores, 1, 1]
    levels = zip(roofline.LEVELS, rates, [*machine.sizes, 1], strict=True)
    return Roofs(
        {name.lower(): float(peak) for name, peak in peaks},
        {level: float(rate) for level, rate, size in levels if size},
    )
