"""Fitting the figures that price generated code to measured times."""

import math
from collections.abc import Sequence

import numpy as np

from iree_insight.cost.code import price
from iree_insight.cost.code.demand import CodeDemand, Dispatch, dispatches_of
from iree_insight.cost.fit import Timed, least_log_squares, rounded
from iree_insight.device.device import DeviceDesc, edited
from iree_insight.device.properties import PROPERTIES

# A few commands of one model must be able to move a figure further than many probes have to.
_PRIOR_WEIGHT, _PRIOR_WEIGHT_BY_TIME = 0.3, 0.05
_SMALLEST_CHANGE = 0.005


def fit_code(
    device: DeviceDesc, measured: Sequence[Timed], keys: Sequence[str], *, by_time: bool = False
) -> DeviceDesc:
    """The device with the figures of these `keys` that best predict the dispatches' timings."""
    dispatches: list[Dispatch] = []
    seconds: list[float] = []
    for one in measured:
        times = {timing.command_id: timing.measured_s or 0 for timing in one.timings}
        own = [d for d in dispatches_of(one.execution, one.codes)[0] if times.get(d.command)]
        dispatches += own
        seconds += [times[dispatch.command] for dispatch in own]
    if not dispatches:
        return device
    demand, cpu = CodeDemand.of(dispatches), price.cpu_of(device)
    counts = np.array([dispatch.times for dispatch in dispatches])
    # A cache holds no more than its size, and a search cannot leave a bound that it starts on.
    is_size = np.isin(keys, price.SIZE_KEYS)
    given = np.maximum([cpu.figures[key] for key in keys], 1e-6)
    start, most = given * np.where(is_size, 0.5, 1), given * np.where(is_size, 1, 1000)

    def predicted(changes: np.ndarray) -> np.ndarray:
        figures = {**cpu.figures, **dict(zip(keys, start * np.exp(changes), strict=True))}
        each = price.seconds_by_term(demand, cpu._replace(figures=figures)).sum(axis=1)
        return np.asarray(each * counts)

    room, prior = np.log(most / start), _PRIOR_WEIGHT_BY_TIME if by_time else _PRIOR_WEIGHT
    changes = least_log_squares(predicted, np.array(seconds), room, prior, by_time)
    fitted = {
        key: int(value) if PROPERTIES[key].kind == "int" else max(value, PROPERTIES[key].low)
        for key, value in zip(keys, map(rounded, start * np.exp(changes)), strict=True)
        if not math.isclose(value, cpu.figures[key], rel_tol=_SMALLEST_CHANGE)
    }
    return edited(device, fitted)
