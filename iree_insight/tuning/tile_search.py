"""Rounds of search over the tiles of IREE's own kernels, each confirmed in the whole model."""

from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path

from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.record import Record
from iree_insight.tuning.budget import Budget
from iree_insight.tuning.confirmation import TunedKernels
from iree_insight.tuning.kernel_scorers import TimeScorer
from iree_insight.tuning.kernel_search import KernelSearch
from iree_insight.tuning.model_search import ModelSearch, product_flops
from iree_insight.tuning.repair import RepairingBuilder, configured

_MOST_ROUNDS = 3
# A candidate that trails the leader by less than this factor is tuned further.
_IN_REACH = 1.1
# With less than this share of the time in IREE's kernels, their tiles cannot repay a compile.
_LEAST_SHARE = 0.03


class TileSearch:
    """`tuned` has the kernels of each whole-model candidate that it has worked on."""

    def __init__(
        self,
        experiment: Experiment,
        models: ModelSearch,
        builder: RepairingBuilder,
        executor: Executor | None,
        folder: Path,
    ) -> None:
        self._experiment, self._models, self._builder = experiment, models, builder
        self._executor, self._folder = executor, folder
        self.tuned: dict[Record, TunedKernels] = {}
        self.is_done = False

    def best(self) -> tuple[Record, Record]:
        """The fastest module so far, after the whole-model candidate that it comes from."""
        pairs = [(self._models.fastest,) * 2, *((u, one.best) for u, one in self.tuned.items())]
        return min(pairs, key=lambda pair: (pair[1].profiled.seconds, pair[0] is pair[1]))

    def run(self, budget: Budget) -> None:
        models, experiment, untuned = self._models, self._experiment, self._models.promising
        self.is_done = sum(_irees_seconds(untuned)) < _LEAST_SHARE * untuned.profiled.seconds
        for rounds in () if self.is_done else range(_MOST_ROUNDS, 0, -1):
            compile_s = self._builder.compile_s
            confirm_s, spare_s = 2 * models.module_s, budget.left_s - models.finish_s
            if spare_s < confirm_s + (compile_s if rounds == _MOST_ROUNDS else 0.3 * confirm_s):
                return
            share = min(rounds, max(int(spare_s / (2.5 * confirm_s)), 1))
            until_s = budget.elapsed_s + spare_s / share - confirm_s
            kernels = self.tuned.get(untuned) or self._start(untuned)
            kernels.search.run(budget, until_s)
            kernels.confirm(experiment, budget)
            if models.fastest not in self.tuned:  # Profiles of other moments do not compare.
                bests = (one.best for one in self.tuned.values())
                experiment.profile([models.fastest, *bests], budget.timing_s)
            leader, best = self.best()
            budget.note_best(experiment.baseline, best)
            self.is_done = kernels.search.is_done and leader is untuned
            if self.is_done:
                return
            trails = kernels.best.profiled.seconds > _IN_REACH * best.profiled.seconds
            if kernels.search.is_done or trails:
                untuned = leader

    def _start(self, untuned: Record) -> TunedKernels:
        invocation, rate, experiment = untuned.analysed, self._models.best_rate, self._experiment
        seconds = {symbol: times.seconds for symbol, times in untuned.profile.items()}
        least_s = {s: n / rate for s, n in product_flops(invocation, tunable=False).items()}
        scorer = TimeScorer(invocation, experiment.calls, experiment.runner, self._folder)
        search = KernelSearch(
            configured(invocation.model), seconds, least_s, scorer, self._executor
        )
        self.tuned[untuned] = TunedKernels(untuned, search, self._builder)
        return self.tuned[untuned]


def _irees_seconds(record: Record) -> Iterator[float]:
    for kernel in record.analysed.program.kernels:
        if not kernel.layer_key and kernel.symbol in record.profile:
            yield record.profile[kernel.symbol].seconds
