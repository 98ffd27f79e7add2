"""Fitting a description's rates and efficiencies to measured times."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from iree_insight.cost import roofline
from iree_insight.cost.demand import demand_of, together
from iree_insight.cost.roofline import Machine
from iree_insight.device.device import DeviceDesc, edited
from iree_insight.device.properties import PEAK_KEYS
from iree_insight.errors import InsightError
from iree_insight.interpret.execution import Execution
from iree_insight.model.measurement import Timing
from iree_insight.program.codegen import KernelCode

KEYS = (
    *roofline.BANDWIDTH_KEYS,
    *PEAK_KEYS,
    *roofline.EFFICIENCY_KEYS,
    roofline.OVERHEAD_KEY,
)
_UNITS = np.array([1 if "EFFICIENCY" in key else 1e9 for key in KEYS[:-1]] + [1e-9])
_PRIOR_WEIGHT = 0.05  # Enough to settle a figure that the measurements say little about.
_TYPICAL_ERROR = 0.15  # Beyond this share a miss counts for less, so one odd kernel bends nothing.
_SMALLEST_CHANGE = 0.005


class Timed(NamedTuple):
    """A call, and the measured times of its commands, with their code if that is at hand."""

    execution: Execution
    timings: Sequence[Timing]
    codes: Sequence[KernelCode] = ()


def fit(
    device: DeviceDesc,
    measured: Sequence[Timed],
    *,
    fixed: Sequence[str] = (),
    by_time: bool = False,
) -> DeviceDesc:
    """The device with the figures that best predict the `timings`, by least squares of logarithms.

    A figure that none of the commands depends on is left as it is, and so are those in `fixed`.
    With `by_time`, a command counts by its share of the time; without, all count alike.
    """
    demand = together([demand_of(one.execution) for one in measured])
    rows, seconds = _targets(measured)
    if not len(seconds):
        raise InsightError(
            "There is nothing to fit: no command has a measured time and known work."
        )
    machine = roofline.machine_of(device)
    start = np.log(np.maximum(_figures(machine), 1e-15))
    free = np.array([key not in fixed for key in KEYS])

    def predicted(changes: np.ndarray) -> np.ndarray:
        logs = start.copy()
        logs[free] += changes
        each = roofline.times(demand, _with_figures(machine, np.exp(logs))).predicted
        return np.bincount(rows, each * demand.cases.times)[1:]

    # An efficiency is at most 1, and nothing moves by more than a factor of a thousand.
    room = np.where(_UNITS == 1, -start + 1e-9, np.log(1000))[free]
    changes = least_log_squares(predicted, seconds, room, _PRIOR_WEIGHT, by_time)
    changed = {}
    for index, change in zip(np.flatnonzero(free), changes, strict=True):
        if abs(change) > _SMALLEST_CHANGE:
            key, value = KEYS[index], np.exp(start[index] + change) / _UNITS[index]
            value /= machine.narrowing if key in PEAK_KEYS else 1
            changed[key] = rounded(min(max(value, 1e-6), 1) if _UNITS[index] == 1 else value)
    return edited(device, changed)


def least_log_squares(
    predicted: Callable[[np.ndarray], np.ndarray],
    seconds: np.ndarray,
    room: np.ndarray,
    prior_weight: float,
    by_time: bool,
) -> np.ndarray:
    """The changes to the figures' logarithms that fit the `seconds` best, each up to its `room`."""
    from scipy.optimize import least_squares

    weights = np.sqrt(seconds / seconds.mean()) if by_time else 1

    def errors(changes: np.ndarray) -> np.ndarray:
        misses = np.log(np.maximum(predicted(changes), 1e-12) / seconds) * weights
        return np.concatenate([misses, prior_weight * changes])

    limits = np.full(len(room), -np.log(1000)), room
    found = least_squares(
        errors, room * 0, bounds=limits, loss="soft_l1", f_scale=_TYPICAL_ERROR, ftol=1e-4
    )
    return np.asarray(found.x)


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _targets(measured: Sequence[Timed]) -> tuple[np.ndarray, np.ndarray]:
    """The measured seconds, and each case's place among them, counted from 1. 0 is for none."""
    rows: list[int] = []
    seconds: list[float] = []
    for execution, timings, _ in measured:
        demand = demand_of(execution)
        commands = demand.cases.command.tolist()
        usable, places = set(commands) - demand.unknown, {}
        for command, time, _ in timings:
            if time and command in usable:
                seconds.append(time)
                places[command] = len(seconds)
        rows += [places.get(command, 0) for command in commands]
    return np.array(rows, int), np.array(seconds)


def _figures(machine: Machine) -> np.ndarray:
    parts = machine.bandwidths, machine.peaks, machine.efficiencies, [machine.overhead_s]
    return np.concatenate(parts)


def _with_figures(machine: Machine, figures: np.ndarray) -> Machine:
    edges = np.cumsum([len(machine.bandwidths), len(machine.peaks), len(machine.efficiencies)])
    bandwidths, peaks, efficiencies, [overhead] = np.split(figures, edges)
    return replace(
        machine, bandwidths=bandwidths, peaks=peaks, efficiencies=efficiencies, overhead_s=overhead
    )
