"""How a kernel's tilings are ranked: by their time where they can be run, or else by their code."""

import functools
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from iree_insight.errors import InsightError
from iree_insight.experiment import harness
from iree_insight.experiment.noise import Times, compare
from iree_insight.experiment.runner import Module, Run, Runner
from iree_insight.experiment.workload import Workload
from iree_insight.frames.codegen import first_dispatches
from iree_insight.model.invocation import Invocation
from iree_insight.model.module import module_flags
from iree_insight.model.tiling import Tiling, with_tiling
from iree_insight.program.codegen import Executable
from iree_insight.toolchain import cache, process
from iree_insight.tuning import kernel_builder
from iree_insight.tuning.kernel_builder import BuiltKernel
from iree_insight.tuning.kernel_group import KernelGroup
from iree_insight.tuning.subjects import executions_of

_KERNEL_TIMING_S, _KERNEL_ROUNDS = 0.04, 7
_MOST_UNTIMED_TRIES = 24


class Scorer(ABC):
    """`is_timed` says whether its scores are seconds."""

    is_timed: bool

    def __init__(self, invocation: Invocation) -> None:
        self._flags = module_flags(invocation.model)
        self._compiler = invocation.model.recipe.source.compiler

    @abstractmethod
    def build(self, executable: Executable, tiling: Tiling) -> Callable[[], BuiltKernel]:
        """The compile as a task, which an executor can take."""

    @abstractmethod
    def score(self, group: KernelGroup, tilings: Sequence[Tiling]) -> Mapping[Tiling, float | str]:
        """For each tiling that was built, its score or its error."""

    @abstractmethod
    def is_done_with(self, group: KernelGroup) -> bool:
        """Asked once the group's default has been tried."""


class TimeScorer(Scorer):
    """A score is the seconds of one dispatch on its own. Timings are cached, like compiles."""

    is_timed = True

    def __init__(
        self, invocation: Invocation, calls: Sequence[Workload], runner: Runner, folder: Path
    ) -> None:
        super().__init__(invocation)
        self._executions = executions_of(invocation, calls)
        self._runner, self._folder = runner, folder
        self._devices = runner.devices_for(invocation, invocation.model.recipe.device)

    def build(self, executable: Executable, tiling: Tiling) -> Callable[[], BuiltKernel]:
        text = self._harness(executable, with_tiling(executable.text, tiling)).text
        flags = harness.compile_flags(self._flags)
        arguments = text, executable.symbols[0], flags, self._compiler
        return functools.partial(kernel_builder.build_to_run, *arguments)

    def score(self, group: KernelGroup, tilings: Sequence[Tiling]) -> Mapping[Tiling, float | str]:
        """The best so far takes turns with them, and their scores follow from its own.

        A neighbour on a shared core can slow it by half for a second at a time, so times that were
        taken one after another cannot be compared.
        """
        best = group.ranked[:1]
        found = dict(zip([*best, *tilings], self._times(group, [*best, *tilings]), strict=True))
        timed = {tiling: one for tiling, one in found.items() if isinstance(one, Times)}
        scores: dict[Tiling, float | str] = {t: str(found[t]) for t in tilings if t not in timed}
        for first, reference in itertools.islice(timed.items(), 1):
            seconds = group.scores.get(first, min(reference.rounds))
            scores |= {
                t: seconds * compare(timed[t], reference).ratio for t in tilings if t in timed
            }
        return scores

    def is_done_with(self, group: KernelGroup) -> bool:
        return group.default not in group.scores  # It cannot be run on its own.

    def _times(self, group: KernelGroup, tilings: Sequence[Tiling]) -> list[Times | str]:
        modules = [group.built[tiling].module for tiling in tilings]
        call = self._harness(group.members[0], group.members[0].text).call

        def make() -> tuple[bytes, tuple[str, ...]]:
            process.report(f"tuning {group.symbol}")
            runs = [Run(Module(self._file(module), self._devices), call) for module in modules]
            found = self._runner.time(runs, _KERNEL_TIMING_S, rounds=_KERNEL_ROUNDS)
            errors = [str(one) for one in found if isinstance(one, InsightError)]
            kept = [str(one) if isinstance(one, InsightError) else one for one in found]
            return cache.unless_transient(msgspec.msgpack.encode(kept), " ".join(errors))

        machine = self._runner.machine
        setting = self._devices, machine.hardware, sorted(machine.features)
        packed = cache.cached(cache.key("kernel times", modules, setting), make)
        return msgspec.msgpack.decode(packed, type=list[Times | str])

    def _file(self, module: bytes) -> Path:
        if not (path := self._folder / f"{cache.digest(module)}.vmfb").exists():
            path.write_bytes(module)
        return path

    def _harness(self, executable: Executable, text: str) -> harness.Harness:
        """At the sizes of the first call that runs it."""
        kernel = f"{executable.name}::{executable.symbols[0]}"
        sites = [(one, first_dispatches(one)[kernel]) for one in self._executions]
        runs = ((e, command) for e, command in sites if e.commands[command].executions.value != 0)
        return harness.harness(*next(runs, sites[0]), text)


class SpillScorer(Scorer):
    """The fewest spills win, and among equals, the tiles nearest to IREE's own.

    The code tells when a kernel fails or spills, and little else, so no other kernel is changed.
    """

    is_timed = False

    def build(self, executable: Executable, tiling: Tiling) -> Callable[[], BuiltKernel]:
        text = with_tiling(executable.text, tiling)
        arguments = text, executable.symbols[0], executable.backend, self._flags, self._compiler
        return functools.partial(kernel_builder.build_to_read, *arguments)

    def score(self, group: KernelGroup, tilings: Sequence[Tiling]) -> Mapping[Tiling, float | str]:
        return {
            one: (group.built[one].spills or 0) + 2 - 1 / (1 + _distance(one, group.default))
            for one in tilings
        }

    def is_done_with(self, group: KernelGroup) -> bool:
        spills_none = any(not group.built[best].spills for best in group.ranked[:1])
        return spills_none or len(group.tried) > _MOST_UNTIMED_TRIES


def _distance(one: Tiling, other: Tiling) -> float:
    shared = (name for name in one.levels if name in other.levels)
    pairs = (pair for name in shared for pair in zip(one.levels[name], other.levels[name]))  # noqa: B905
    return sum(abs(math.log(new / old)) for new, old in pairs if new and old)
