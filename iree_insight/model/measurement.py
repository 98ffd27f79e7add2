"""Measured times, with what they were taken with."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from iree_insight.interpret.binding import Binding


class Timing(NamedTuple):
    """A command's measured seconds in a call, over all its executions. None is not measured."""

    command_id: int
    measured_s: float | None
    spread_s: float | None


class Measurement(Struct, frozen=True, omit_defaults=True):
    """The times of one run. A setting is None where a file did not record it.

    `flags` are those that the device added for code generation, and `machine` names the CPU.
    `profile` is the file that the times came from, where they were taken elsewhere. `call_s` is a
    whole call with no profiler.
    """

    binding: Binding
    timings: tuple[Timing, ...]
    flags: tuple[str, ...] | None = None
    cores: int | None = None
    machine: str | None = None
    profile: str | None = None
    call_s: float | None = None

    @property
    def overhead_s(self) -> float | None:
        """What the commands leave of the call. It is negative if they overlap by more than that."""
        if self.call_s is None:
            return None
        return self.call_s - sum(one.measured_s or 0 for one in self.timings)


class MeasurementLog:
    """The latest measurement of one compile for each binding, the newest last."""

    def __init__(self, measurements: Iterable[Measurement] = ()) -> None:
        self._measurements = tuple(measurements)

    def __iter__(self) -> Iterator[Measurement]:
        return iter(self._measurements)

    def add(self, measurement: Measurement) -> None:
        others = (one for one in self if one.binding != measurement.binding)
        self._measurements = (*others, measurement)

    def find(self, binding: Binding) -> Measurement | None:
        return next((one for one in self if one.binding == binding), None)
