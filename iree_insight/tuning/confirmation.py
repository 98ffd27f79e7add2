"""The kernels' best tilings, tried inside the whole model.

A kernel on its own finds its operands in the cache, so it can rank its tilings but not choose.
"""

from collections.abc import Iterator, Mapping

from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.noise import compare
from iree_insight.experiment.record import Record
from iree_insight.model.candidate import Candidate
from iree_insight.model.tiling import Tiling
from iree_insight.tuning.budget import Budget
from iree_insight.tuning.kernel_search import KernelSearch
from iree_insight.tuning.repair import RepairingBuilder
from iree_insight.tuning.report import Attempt, fault_of

_RIVALS = 2
# Alone, a rival may be this much slower than the best and still win in the model.
_WITHIN = 1.1

Tilings = Mapping[str, Tiling]
"""By the executable's name."""


class TunedKernels:
    """One whole-model candidate as `untuned`, and as `best` with the `tilings` that were kept."""

    def __init__(self, untuned: Record, search: KernelSearch, builder: RepairingBuilder) -> None:
        self.untuned = self.best = untuned
        self.search, self._builder = search, builder
        self.tilings: Tilings = {}
        self._seen: set[tuple[str, Tiling]] = set()

    def confirm(self, experiment: Experiment, budget: Budget) -> None:
        """Keeps each rival that is faster in the model, if the outputs stay right."""
        rivals = [one for one in self._rivals() if one]
        built = dict(zip(self._builder.build([*map(self._with, rivals)]), rivals, strict=True))
        experiment.check(built)
        if all(record.error for record in built):
            return
        experiment.profile([self.best, *built], budget.timing_s)
        picks = self._picks({record: one for record, one in built.items() if not record.error})
        ready = (record for record, one in built.items() if one == picks and not fault_of(record))
        if (record := next(ready, None)) is None:
            self._try(picks, experiment, budget)
        else:
            self._keep_unless_slower(record, picks)

    def take_best_scores(self) -> None:
        """Where nothing can be run, there is nothing to confirm."""
        self.tilings = {
            group.members[0].name: best
            for group in self.search.groups
            for best in group.ranked[:1]
            if best != group.default
        }
        [self.best] = self._builder.analyse([self._with({})])

    def _rivals(self) -> list[dict[str, Tiling]]:
        """For each kernel, its best tilings that the model has not had yet and that compile."""
        found: list[list[tuple[str, Tiling]]] = [[] for _ in range(_RIVALS)]
        for group in self.search.groups:
            if group.default not in group.scores:
                continue
            limit = min(_WITHIN * group.scores[group.ranked[0]], group.scores[group.default])
            good = [tiling for tiling in group.ranked if group.scores[tiling] < limit]
            for name in (one.name for one in group.members):
                fresh = ((name, tiling) for tiling in good if (name, tiling) not in self._seen)
                for rival, pair in zip(found, fresh, strict=False):
                    rival.append(pair)
        pairs = [pair for rival in found for pair in rival]
        self._seen.update(pairs)
        built = self.search.build([(self.search.executables[n], tiling) for n, tiling in pairs])
        failed = {pair for pair, one in zip(pairs, built, strict=True) if one.error}
        return [dict(pair for pair in rival if pair not in failed) for rival in found]

    def _picks(self, rivals: Mapping[Record, Tilings]) -> dict[str, Tiling]:
        """The tilings that beat the present ones, the largest gain first."""

        def gains() -> Iterator[tuple[float, str, Tiling]]:
            for record, tilings in rivals.items():
                for name, tiling in tilings.items():
                    symbol = self.search.executables[name].symbols[0]
                    new, now = record.profile[symbol], self.best.profile[symbol]
                    if compare(new, now).is_faster:
                        yield now.seconds - new.seconds, name, tiling

        picks: dict[str, Tiling] = {}
        for _, name, tiling in sorted(gains(), reverse=True):
            picks.setdefault(name, tiling)
        return picks

    def _try(self, picks: Tilings, experiment: Experiment, budget: Budget) -> None:
        """If the picks fail or change the outputs, each half of them is tried on its own."""
        if not picks:
            return
        [record] = self._builder.build([self._with(picks)])
        experiment.check([record])
        if not fault_of(record):
            experiment.profile([self.best, record], budget.timing_s)
        if (fault := fault_of(record)) is None:
            self._keep_unless_slower(record, picks)
        elif len(pairs := [*picks.items()]) == 1:
            symbol = self.search.executables[pairs[0][0]].symbols[0]
            self.search.attempts.append(Attempt.of(record, str(pairs[0][1]), symbol, fault))
        else:
            for half in (pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]):
                if budget.left_s > 3 * self._builder.compile_s:
                    self._try(dict(half), experiment, budget)

    def _keep_unless_slower(self, record: Record, picks: Tilings) -> None:
        """Each pick is faster itself, which a whole call may be too noisy to show."""
        if not compare(record.profiled, self.best.profiled).is_slower:
            self.best, self.tilings = record, {**self.tilings, **picks}

    def _with(self, picks: Tilings) -> Candidate:
        texts = tuple((name, tiling.text) for name, tiling in {**self.tilings, **picks}.items())
        return self.untuned.candidate + Candidate(tilings=texts)
