"""The search over kernels' tiles. The next try goes to the kernel with the most left to win."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor

from iree_insight.errors import InsightError
from iree_insight.model.tiling import Tiling, tiling_of
from iree_insight.program.codegen import Executable
from iree_insight.toolchain.parallel import in_parallel, local_width, run_on
from iree_insight.tuning import tiles
from iree_insight.tuning.budget import Budget
from iree_insight.tuning.kernel_builder import BuiltKernel, within
from iree_insight.tuning.kernel_group import KernelGroup
from iree_insight.tuning.kernel_scorers import Scorer
from iree_insight.tuning.report import Attempt, Outcome

_FIRST_SEEDS, _ALL_SEEDS, _HINTS = 5, 16, 3
_REMOTE_WIDTH = 16
# A kernel with less than this share of the time is left alone.
_LEAST_SHARE = 0.002
# A candidate that spills this much more than the best one is not worth timing.
_SPILLS_ALLOWED = 300
_REAL_GAIN = 1.05
_LEAST_LIMIT_S = 5


class KernelSearch:
    """`weights` has what each kernel costs in a call, and `least_weights` what some would at best.

    Both are by symbol, in seconds or, where nothing is timed, in operations.
    """

    def __init__(
        self,
        executables: Sequence[Executable],
        weights: Mapping[str, float],
        least_weights: Mapping[str, float],
        scorer: Scorer,
        executor: Executor | None,
    ) -> None:
        self._scorer, self._executor = scorer, executor
        self.executables = {one.name: one for one in executables}
        self.groups = [*self._groups(weights, least_weights)]
        self.attempts: list[Attempt] = []
        self._unfinished = [*self.groups]

    @property
    def is_done(self) -> bool:
        return not self._unfinished

    def run(self, budget: Budget, until_s: float) -> None:
        width = _REMOTE_WIDTH if self._executor else 2 * local_width()
        while budget.elapsed_s < until_s and (batch := [*itertools.islice(self._next(), width)]):
            # Some tiles take a minute to compile, and a batch is two compiles for each core.
            self._try(batch, max((until_s - budget.elapsed_s) // 2, _LEAST_LIMIT_S))

    def build(
        self, wanted: Sequence[tuple[Executable, Tiling]], limit_s: float = math.inf
    ) -> list[BuiltKernel]:
        tasks: dict[int, Callable[[], BuiltKernel]] = {}
        for position, pair in enumerate(wanted):
            task = functools.partial(within, limit_s, self._scorer.build(*pair))
            tasks[position] = (
                functools.partial(run_on, self._executor, task) if self._executor else task
            )
        width = _REMOTE_WIDTH if self._executor else local_width()
        found = in_parallel("compiling kernels", tasks, width).values()
        return [BuiltKernel(error=str(b)) if isinstance(b, InsightError) else b for b in found]

    def _groups(
        self, weights: Mapping[str, float], least_weights: Mapping[str, float]
    ) -> Iterator[KernelGroup]:
        """Kernels with the same loops and tiles run alike, though they may not spill alike."""
        is_timed = self._scorer.is_timed
        alike: dict[tuple[object, Tiling], list[Executable]] = defaultdict(list)
        for one in self.executables.values():
            if len(one.symbols) == 1 and one.symbols[0] in weights and (own := tiling_of(one.text)):
                alike[(is_timed and one.root) or one.name, own].append(one)
        for (_, tiling), members in alike.items():
            members.sort(key=lambda one: weights[one.symbols[0]], reverse=True)
            weight = sum(weights[one.symbols[0]] for one in members)
            least = sum(least_weights.get(one.symbols[0], 0) for one in members) or None
            if not is_timed or weight >= _LEAST_SHARE * sum(weights.values()):
                product = tiles.contraction_of(members[0], tiling)
                yield KernelGroup(members, tiling, product, weight, least)

    def _next(self) -> Iterator[tuple[KernelGroup, Tiling]]:
        """A group waits while what it should try next depends on a result that is due."""
        waiting: set[KernelGroup] = set()
        while ready := [group for group in self._unfinished if group not in waiting]:
            group = max(ready, key=lambda one: one.worth)
            tiling = next((one for one in self._proposals(group) if one not in group.tried), None)
            if tiling is None and len(group.tried) == len(group.built):
                self._unfinished.remove(group)
            if tiling is None or tiling == group.default:
                waiting.add(group)
            if tiling is not None:
                group.tried.add(tiling)
                group.tries_since_gain += 1
                yield group, tiling

    def _proposals(self, group: KernelGroup) -> Iterator[Tiling]:
        yield group.default
        if not group.scores:  # IREE's own tiles do not compile.
            yield from tiles.smaller(group.default)
        root, product = group.members[0].root, group.contraction
        fitting = tiles.register_tiles(product) if product else []
        blocks = [*{(t.rows, t.vectors): None for t in fitting}]
        seeds = [next(t for t in fitting if (t.rows, t.vectors) == block) for block in blocks]

        def of_tiles(chosen: Sequence[tiles.RegisterTile]) -> Iterator[Tiling]:
            for tile in chosen:
                assert product is not None
                tiling = tiles.tiled(product, group.default, tile)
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
        nearby = tiles.neighbours(ranked[0], root)
        later = itertools.zip_longest(nearby, of_tiles(seeds[:_ALL_SEEDS]))
        yield from filter(None, itertools.chain.from_iterable(later))
        for runner_up in ranked[1:2]:
            yield from tiles.neighbours(runner_up, root)

    def _try(self, batch: Sequence[tuple[KernelGroup, Tiling]], limit_s: float) -> None:
        contenders: dict[KernelGroup, list[Tiling]] = defaultdict(list)
        built = self.build([(group.members[0], tiling) for group, tiling in batch], limit_s)
        for (group, tiling), one in zip(batch, built, strict=True):
            group.built[tiling] = one
            if outcome := _ruled_out(group, tiling):
                self._note(group, tiling, outcome, one.error)
            else:
                contenders[group].append(tiling)
        for group, tilings in contenders.items():
            best = min(group.scores.values(), default=math.inf)
            for tiling, score in self._scorer.score(group, tilings).items():
                if isinstance(score, str):
                    self._note(group, tiling, "fails", score)
                    continue
                group.scores[tiling] = score
                if _REAL_GAIN * score < best:
                    group.tries_since_gain = 0
                self._note(group, tiling, "not kept")
        done = {group for group, _ in batch if self._scorer.is_done_with(group)}
        self._unfinished = [group for group in self._unfinished if group not in done]

    def _note(
        self, group: KernelGroup, tiling: Tiling, outcome: Outcome, error: str | None = None
    ) -> None:
        seconds = group.scores.get(tiling) if self._scorer.is_timed else None
        spills = group.built[tiling].spills
        self.attempts.append(Attempt(str(tiling), group.symbol, outcome, seconds, spills, error))


def _ruled_out(group: KernelGroup, tiling: Tiling) -> Outcome | None:
    """What its generated code says against a candidate."""
    built = group.built[tiling]
    if built.error:
        return "fails"
    if not all(str(list(sizes)) in (built.tile_sizes or "") for sizes in tiling.levels.values()):
        return "ignored"
    if not group.scores:
        return None
    first, best = (group.built[one] for one in (next(iter(group.scores)), group.ranked[0]))
    is_narrower = built.mma != first.mma or (built.vector_bits or 0) < (first.vector_bits or 0)
    spills_more = (built.spills or 0) > 2 * (best.spills or 0) + _SPILLS_ALLOWED
    return "pruned" if is_narrower or spills_more else None
