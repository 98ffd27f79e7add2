"""The profiler's events, joined to our commands.

The profiler names a dispatch by its kernel, which many call sites share. So a run of a queue
submission is matched by the sequence of its kernels, and alike submissions by their order. It
does not time copies and fills: they share, by size, what the dispatches leave of their submission.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from iree_insight.errors import InsightError
from iree_insight.experiment.profiler import Event
from iree_insight.interpret.execution import Execution, length

Signature = tuple[str | None, ...]
_SUBMISSIONS = ("execute", "copy", "fill", "update")


@dataclass
class _Run:
    """One execution of one submission."""

    dispatches: list[Event] = field(default_factory=list)
    whole_ns: int = 0

    def seconds(self) -> list[float]:
        """Of each dispatch, and then of the rest."""
        each = [event.duration_ns for event in self.dispatches]
        return [ns / 1e9 for ns in (*each, max(self.whole_ns - sum(each), 0))]


def commands_in_a_call(execution: Execution) -> list[int]:
    """Those that may run. With none, the profiler would write a file that its reader refuses."""
    return [
        index
        for index, site in enumerate(execution.program.commands)
        if execution.run_phase(site.function) == "call"
        and execution.commands[index].executions.value != 0
    ]


def seconds_by_command(
    execution: Execution, events: Sequence[Event], calls: int
) -> dict[int, np.ndarray]:
    """For each command whose time can be told, its seconds in each call, over all executions.

    The time of copies and fills can be told only where all commands ran in order, on one thread.
    """
    program, in_order = execution.program, all(event.is_in_order for event in events)
    found: dict[int, np.ndarray] = {}
    alike: dict[Signature, list[int]] = defaultdict(list)
    for index, site in enumerate(program.submissions):
        idle = execution.submissions[index].executions.value == 0
        if execution.run_phase(site.function) == "call" and not idle:
            symbols = (program.commands[i].symbol for i in _split(execution, index)[0])
            alike[tuple(symbols)].append(index)
    observed = _runs(events)
    for signature, sites in alike.items():
        runs = observed.get(signature, [])
        counts = [execution.submissions[site].executions.value for site in sites]
        if signature and None not in counts and len(runs) != calls * sum(filter(None, counts)):
            raise InsightError(
                f"IREE's profiler saw {len(runs):,} runs of the submission that starts with "
                f"{signature[0]}, where {calls} calls make {calls * sum(filter(None, counts)):,}."
            )
        times = np.array([run.seconds() for run in runs]).reshape(len(runs), len(signature) + 1)
        for index, seconds in _by_site(execution, sites, np.array_split(times, calls)):
            dispatches, others = _split(execution, index)
            found |= dict(zip(dispatches, seconds.T, strict=False))
            if in_order and runs:
                found |= _shared(execution, others, seconds[:, -1])
    return found


def _runs(events: Sequence[Event]) -> dict[Signature, list[_Run]]:
    runs: dict[int, _Run] = defaultdict(_Run)
    for event in events:
        if event.op == "dispatch":
            runs[event.submission_id].dispatches.append(event)
        elif event.op in _SUBMISSIONS:
            run = runs[event.submission_id]
            run.whole_ns = max(run.whole_ns, event.duration_ns)
    found = defaultdict(list)
    for run in runs.values():
        # Threads start independent dispatches in any order. With no threads, the indices are equal.
        run.dispatches.sort(key=lambda event: event.command_index)
        found[tuple(event.key for event in run.dispatches)].append(run)
    return found


def _split(execution: Execution, submission: int) -> tuple[list[int], list[int]]:
    """The submission's dispatches, and its other commands."""
    program = execution.program
    indices = range(program.submissions[submission].first, program.submissions[submission].end)
    dispatches = [i for i in indices if program.commands[i].command == "dispatch"]
    return dispatches, [i for i in indices if program.commands[i].command != "dispatch"]


def _by_site(
    execution: Execution, sites: list[int], calls: list[np.ndarray]
) -> Iterator[tuple[int, np.ndarray]]:
    """Each submission's seconds, with a row for each call. `calls` has a row for each run."""
    starts = {("command", execution.program.submissions[site].first): site for site in sites}
    order = np.array([starts[step] for step in execution.trace.call.steps if step in starts])
    counts = [execution.submissions[site].executions.value for site in sites]
    for site, count in zip(sites, counts, strict=True):
        if None not in counts and all(len(runs) == len(order) for runs in calls):
            yield site, np.array([runs[order == site].sum(axis=0) for runs in calls])
        elif len(sites) == 1 or None not in counts:
            # The trace skips the steps of a long loop, so alike submissions share by count.
            share = count / sum(filter(None, counts)) if count else 1
            yield site, np.array([runs.sum(axis=0) * share for runs in calls])


def _shared(execution: Execution, commands: list[int], rest: np.ndarray) -> dict[int, np.ndarray]:
    sizes = [max(execution.commands[index].total(length).least, 1) for index in commands]
    return {index: rest * size / sum(sizes) for index, size in zip(commands, sizes, strict=True)}
