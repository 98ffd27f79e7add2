"""A program traced for one binding: for each site, how often it runs and at what size."""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from iree_insight.derived import derived
from iree_insight.interpret import work
from iree_insight.interpret.binding import Binding, arguments, broken_guard, find_entry
from iree_insight.interpret.interpreter import Trap, sample
from iree_insight.interpret.log import ExecutionLog, Sample, Site, Sizes
from iree_insight.interpret.stream_ops import Unseen
from iree_insight.interpret.trace import trace
from iree_insight.interpret.values import Unknown, Value, unknown_from
from iree_insight.interpret.work import Work
from iree_insight.program.schema import Program, RunPhase


class Amount(NamedTuple):
    """A figure that is exact unless it has an `unknown`; then `least` is a lower bound."""

    least: int = 0
    unknown: Unknown | None = None

    @property
    def value(self) -> int | None:
        return self.least if self.unknown is None else None


def combined(amounts: Iterable[Amount]) -> Amount:
    least, cause = 0, None
    for amount in amounts:
        least += amount.least
        if amount.unknown is not None:
            cause = amount.unknown if cause is None else cause.merged(amount.unknown)
    return Amount(least, cause)


class Runs(NamedTuple):
    """`counts` is what surely runs. `sizes` is every size seen, in conditional runs too."""

    counts: dict[Sizes, int]
    unknown: Unknown | None
    sizes: list[Sizes]
    origin: int

    @property
    def executions(self) -> Amount:
        return Amount(sum(self.counts.values()), self.unknown)

    def total(self, measure: Callable[[Sizes], Value]) -> Amount:
        """The measure summed over all executions."""
        parts = [Amount(0, self.unknown)]
        for sizes, count in self.counts.items():
            each = measure(sizes)
            if type(each) is int:
                parts.append(Amount(each * count))
            else:
                cause = unknown_from(each, *sizes)
                parts.append(
                    Amount(0, Unknown(cause.cause, cause.origin or self.origin, cause.names))
                )
        return combined(parts)

    def largest(self, measure: Callable[[Sizes], Value]) -> int | None:
        """The measure of one execution; of the largest, where they differ."""
        found = [measure(sizes) for sizes in self.sizes]
        return max(found) if found and all(type(each) is int for each in found) else None


def length(sizes: Sizes) -> Value:
    """The measure of a copy, a fill or an allocation."""
    return sizes[0] if sizes else None


class Execution:
    """With no binding, dynamic sizes are formulas: use that for display only."""

    def __init__(self, program: Program, function: str | None, binding: Binding | None) -> None:
        self.program = program
        self.binding = binding
        self.entry = find_entry(program, function)
        self.trace = trace(program, self.entry, arguments(self.entry, binding))
        if guard := broken_guard(self.entry, binding):
            self.trace = self.trace._replace(trap=Trap(f"it was exported only for {guard}.", 0))

    @property
    def symbolic(self) -> "Execution":
        """The same function with formulas for its dynamic sizes. A static one has none."""
        arguments = self.entry.arguments if self.entry else ()
        if all(
            one.is_tensor and one.type and one.type.shape and not any(one.dims) for one in arguments
        ):
            return self
        return symbolic_execution(self.program, self.entry.name if self.entry else None)

    def run_phase(self, function: int) -> RunPhase:
        return self.program.functions[function].phase

    def log(self, function: int) -> ExecutionLog:
        return self.trace.init if self.run_phase(function) == "init" else self.trace.call

    @property
    def unread(self) -> Unknown | None:
        """Why nothing at all is known, where another compiler's program could not be read."""
        reason = self.program.provenance.unread.get("program")
        return Unknown(f"depends on IR that was not read. {reason.rstrip('.')}") if reason else None

    def unseen(self, phase: RunPhase) -> Unseen:
        if self.unread:
            return Unseen(self.unread, self.unread, self.unread)
        return (self.trace.init if phase == "init" else self.trace.call).unseen

    def _runs(self, site: Site, function: int, origin: int, idle: Callable[[], Sizes]) -> Runs:
        log = self.log(function)
        counts = log.runs.get(site, {})
        if site in log.conditional:
            cause, sizes = log.conditional[site]
            return Runs(counts, cause, [*counts, sizes], origin)
        return Runs(counts, None, list(counts) or [idle()], origin)

    def _literals(self, function: int) -> list[Value]:
        return self.program.functions[function].literals  # type: ignore[return-value]

    @property
    @derived
    def commands(self) -> list[Runs]:
        return [
            self._runs(("command", i), c.function, c.origin, functools.partial(self._idle_sizes, i))
            for i, c in enumerate(self.program.commands)
        ]

    @property
    @derived
    def allocations(self) -> list[Runs]:
        return [
            self._runs(
                ("allocation", i), a.function, a.origin, functools.partial(self._idle_size, i)
            )
            for i, a in enumerate(self.program.allocations)
        ]

    @property
    @derived
    def syncs(self) -> list[Runs]:
        sites = enumerate(self.program.syncs)
        return [self._runs(("sync", i), s.function, s.origin, tuple) for i, s in sites]

    @property
    @derived
    def submissions(self) -> list[Runs]:
        sites = enumerate(self.program.submissions)
        return [self._runs(("submission", i), s.function, s.origin, tuple) for i, s in sites]

    def _idle_size(self, index: int) -> Sizes:
        allocation = self.program.allocations[index]
        return (self._literals(allocation.function)[allocation.size],)

    def _idle_sizes(self, index: int) -> Sizes:
        """What does not run still has whatever sizes are constants."""
        command, seen = self.program.commands[index], self.sample(index)
        if command.kernel is not None:
            return tuple(
                seen.operands[i] for i in self.program.kernels[command.kernel].shape_params
            )
        return () if command.command == "dispatch" or not seen.ranges else (seen.ranges[0][2],)

    def sample(self, index: int) -> Sample:
        function = self.program.commands[index].function
        seen = self.log(function).samples.get(index)
        return seen or sample(self.program, index, self._literals(function))

    def work(self, index: int, sizes: Sizes) -> Work:
        """Of one execution of a command."""
        command = self.program.commands[index]
        if command.kernel is not None:
            return self._kernel_work(command.kernel, sizes)
        moved = length(sizes) if type(length(sizes)) is int else None
        if command.command in ("copy", "fill"):
            return Work(None, 0, moved if command.command == "copy" else 0, moved)
        return Work()

    @derived
    def _kernel_work(self, kernel: int, sizes: Sizes) -> Work:
        return work.kernel_work(self.program.kernels[kernel], sizes)


@derived
def symbolic_execution(program: Program, function: str | None) -> Execution:
    return Execution(program, function, None)
