"""The search over kernels' tiles. Candidates are compiled together, then timed in heats."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

from iree_insight.errors import InsightError
from iree_insight.experiment import harness
from iree_insight.frames.codegen import first_dispatches
from iree_insight.program.codegen import Executable
from iree_insight.toolchain import process
from iree_insight.toolchain.parallel import in_parallel, local_width, run_on
from iree_insight.tuning import alone
from iree_insight.tuning.bench import Profile, Variant
from iree_insight.tuning.candidates import (
    Contraction,
    RegisterTile,
    contraction_of,
    neighbours,
    register_tiles,
    tiled,
)
from iree_insight.tuning.clock import Clock
from iree_insight.tuning.record import Candidate, Outcome
from iree_insight.tuning.repair import configured, finishing_flags
from iree_insight.tuning.tilings import Tiling, tiling_of, with_tiling

_FIRST_SEEDS, _ALL_SEEDS, _HINTS = 5, 16, 3
_REMOTE_WIDTH = 16
# A kernel with less than this share of the time is left alone.
_LEAST_SHARE = 0.002
# A candidate that spills this much more than the best one is not worth timing.
_SPILLS_ALLOWED = 300
_CLOSE = 1.05


@dataclass(eq=False)
class Group:
    """Kernels of one shape. The first stands for them all, and `seconds` are its times alone."""

    members: list[Executable]
    default: Tiling
    contraction: Contraction | None
    in_model_s: float
    least_s: float | None
    seconds: dict[Tiling, float] = field(default_factory=dict)
    built: dict[Tiling, alone.Built] = field(default_factory=dict)
    tried: set[Tiling] = field(default_factory=set)
    tiles: dict[Tiling, RegisterTile] = field(default_factory=dict)
    since_gain: int = 0

    @property
    def symbol(self) -> str:
        return self.members[0].symbols[0]

    @property
    def ranked(self) -> list[Tiling]:
        return sorted(self.seconds, key=self.seconds.__getitem__)

    @property
    def worth(self) -> float:
        """What is left to win, less as tries go by with no gain."""
        now = self.in_model_s
        if self.default in self.seconds:
            now *= self.seconds[self.ranked[0]] / self.seconds[self.default]
        left = 0.4 * now if self.least_s is None else max(now - self.least_s, 0.15 * now)
        return left / (1 + self.since_gain / 3) ** 2


class KernelSearch:
    """Tunes the kernels of one variant. `least_s` has the time of some at the best known rate."""

    def __init__(
        self,
        variant: Variant,
        profile: Profile,
        least_s: Mapping[str, float],
        cores: int,
        executor: Executor | None,
    ) -> None:
        self._execution, self._cores, self._executor = variant.invocation.execution, cores, executor
        self._compiler = variant.invocation.model.recipe.source.compiler
        self._flags = harness.compile_flags(finishing_flags(variant.invocation.model))
        self.executables = {one.name: one for one in configured(variant.invocation.model)}
        self.groups = [*_groups([*self.executables.values()], profile, least_s)]
        self.rows: list[Candidate] = []
        self._open = [*self.groups]

    @property
    def is_done(self) -> bool:
        return not self._open

    def run(self, clock: Clock, until_s: float) -> None:
        width = _REMOTE_WIDTH if self._executor else 2 * local_width()
        while clock.elapsed_s < until_s and (batch := [*itertools.islice(self._next(), width)]):
            self._try(batch)

    def build(self, wanted: Sequence[tuple[Executable, Tiling]]) -> list[alone.Built]:
        def one(executable: Executable, tiling: Tiling) -> alone.Built:
            text = self._harness(executable, with_tiling(executable.text, tiling)).text
            arguments = text, executable.symbols[0], self._flags, self._compiler
            if self._executor is None:
                return alone.build(*arguments)
            return run_on(self._executor, alone.build, *arguments)

        tasks: dict[int, Callable[[], alone.Built]] = {
            position: functools.partial(one, *pair) for position, pair in enumerate(wanted)
        }
        width = _REMOTE_WIDTH if self._executor else local_width()
        found = in_parallel("compiling kernels", tasks, width).values()
        return [alone.Built(error=str(b)) if isinstance(b, InsightError) else b for b in found]

    def _harness(self, executable: Executable, text: str) -> harness.Harness:
        command = first_dispatches(self._execution)[f"{executable.name}::{executable.symbols[0]}"]
        return harness.harness(self._execution, command, text)

    def _next(self) -> Iterator[tuple[Group, Tiling]]:
        while self._open:
            group = max(self._open, key=lambda one: one.worth)
            tiling = next((one for one in self._candidates(group) if one not in group.tried), None)
            if tiling is None:
                if len(group.tried) > len(group.built):  # Its results may give it more to try.
                    return
                self._open.remove(group)
                continue
            group.tried.add(tiling)
            group.since_gain += 1
            yield group, tiling

    def _candidates(self, group: Group) -> Iterator[Tiling]:
        yield group.default
        root, product = group.members[0].root, group.contraction
        fitting = register_tiles(product) if product else []
        blocks = [*{(t.rows, t.vectors): None for t in fitting}]
        seeds = [next(t for t in fitting if (t.rows, t.vectors) == block) for block in blocks]

        def of_tiles(tiles: Sequence[RegisterTile]) -> Iterator[Tiling]:
            for tile in tiles:
                assert product is not None
                tiling = tiled(product, group.default, tile)
                group.tiles.setdefault(tiling, tile)
                yield tiling

        # What won for another kernel is tried first, if it is among the likely ones here.
        likely = blocks[: 2 * _FIRST_SEEDS]
        won = (g.tiles.get(tiling) for g in self.groups for tiling in g.ranked[:1])
        hints = [t for t in dict.fromkeys(won) if t in fitting and t and t[:2] in likely]
        yield from of_tiles([*hints[:_HINTS], *seeds[:_FIRST_SEEDS]])
        ranked = group.ranked or [group.default]
        if best := next((group.tiles[one] for one in ranked if one in group.tiles), None):
            yield from of_tiles([t for t in fitting if t[:2] == best[:2]])
        later = itertools.zip_longest(neighbours(ranked[0], root), of_tiles(seeds[:_ALL_SEEDS]))
        yield from filter(None, itertools.chain.from_iterable(later))
        for runner_up in ranked[1:2]:
            yield from neighbours(runner_up, root)

    def _try(self, batch: Sequence[tuple[Group, Tiling]]) -> None:
        runners: dict[Group, list[Tiling]] = defaultdict(list)
        built = self.build([(group.members[0], tiling) for group, tiling in batch])
        for (group, tiling), one in zip(batch, built, strict=True):
            group.built[tiling] = one
            if outcome := _ruled_out(group, tiling):
                self._note(group, tiling, outcome, one.error)
            else:
                runners[group].append(tiling)
        if runners:
            process.report(f"tuning {next(iter(runners)).symbol}")
            self._time(runners)
        for group, _ in batch:
            if group.default not in group.seconds and group in self._open:
                self._open.remove(group)  # It cannot be run on its own.

    def _time(self, runners: Mapping[Group, list[Tiling]]) -> None:
        """Each kernel's best so far runs too. After a crash or a hang, each is run by itself."""
        heats = [
            alone.Heat(
                [group.built[one].module for one in (*group.ranked[:1], *tilings)],
                self._harness(group.members[0], group.members[0].text).buffers,
            )
            for group, tilings in runners.items()
        ]
        try:
            times = alone.time_heats(heats, self._cores)
        except InsightError as error:
            pairs = [(group, tiling) for group, tilings in runners.items() for tiling in tilings]
            for group, tiling in pairs:
                if len(pairs) > 1:
                    self._time({group: [tiling]})
                else:
                    self._note(group, tiling, "fails", str(error))
            return
        for (group, tilings), seconds in zip(runners.items(), times, strict=True):
            best_s = min(group.seconds.values(), default=math.inf)
            if group.seconds:
                seconds = [one * best_s / seconds[0] for one in seconds[1:]]
            if _CLOSE * min(seconds) < best_s:
                group.since_gain = 0
            group.seconds.update(zip(tilings, seconds, strict=True))
            for tiling in tilings:
                self._note(group, tiling, "not kept")

    def _note(
        self, group: Group, tiling: Tiling, outcome: Outcome, error: str | None = None
    ) -> None:
        seconds, spills = group.seconds.get(tiling), group.built[tiling].spills
        self.rows.append(Candidate(str(tiling), group.symbol, outcome, seconds, spills, error))


def _ruled_out(group: Group, tiling: Tiling) -> Outcome | None:
    """What its generated code says against timing a candidate."""
    built = group.built[tiling]
    if built.error:
        return "fails"
    if not all(str(list(sizes)) in (built.tile_sizes or "") for sizes in tiling.levels.values()):
        return "ignored"
    allowed = (2 * (group.built[best].spills or 0) + _SPILLS_ALLOWED for best in group.ranked)
    return "pruned" if (built.spills or 0) > next(allowed, math.inf) else None


def _groups(
    executables: Sequence[Executable], profile: Profile, least_s: Mapping[str, float]
) -> Iterator[Group]:
    seconds = {symbol: times.seconds for symbol, times in profile.items()}
    alike: dict[tuple[object, Tiling], list[Executable]] = defaultdict(list)
    for one in executables:
        if len(one.symbols) == 1 and one.symbols[0] in seconds and (tiling := tiling_of(one.text)):
            alike[one.root or one.name, tiling].append(one)
    for (_, tiling), members in alike.items():
        members.sort(key=lambda one: seconds[one.symbols[0]], reverse=True)
        symbols = [one.symbols[0] for one in members]
        spent = sum(seconds[symbol] for symbol in symbols)
        least = sum(least_s.get(symbol, 0) for symbol in symbols) or None
        if spent >= _LEAST_SHARE * sum(seconds.values()):
            yield Group(members, tiling, contraction_of(members[0], tiling), spent, least)
