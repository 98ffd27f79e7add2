"""The model with our own kernels: the expected best at once, and then each layer's best rival.

A kernel alone finds other data in the cache than it does in the model, and a layer that IREE keeps
costs changes of layout. So the whole model has the last word on every choice.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path

from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.noise import Times, compare, weighted_sum
from iree_insight.experiment.record import Record
from iree_insight.program.linked import LEFT_TO_IREE
from iree_insight.program.references import node_key
from iree_insight.tuning import proposals
from iree_insight.tuning.attribution import with_kept
from iree_insight.tuning.budget import Budget
from iree_insight.tuning.layer_search import LayerSearch
from iree_insight.tuning.layer_trials import LayerTrials
from iree_insight.tuning.memory import Memory
from iree_insight.tuning.model_search import ModelSearch
from iree_insight.tuning.proposals import Steps
from iree_insight.tuning.report import Attempt, fault_of
from iree_insight.tuning.subjects import Layer, layers_of

# A layer with less than this share of the time keeps the kernel that it has.
_LEAST_SHARE = 0.003
# IREE's own code is tried again for layers where it gains this share of the whole time.
_LEAST_GAIN = 0.01


class Linking:
    """`first` is the first module with our kernels that was right, and `best` the one now kept."""

    def __init__(
        self,
        experiment: Experiment,
        models: ModelSearch,
        memory: Memory,
        budget: Budget,
        executor: Executor | None,
        folder: Path,
    ) -> None:
        self._experiment, self._models, self._memory = experiment, models, memory
        self._budget, self._executor, self._folder = budget, executor, folder
        self.first: Record | None = None
        self.best: Record | None = None
        self._search: LayerSearch | None = None
        self._recipe: Steps = ()
        self._tried: dict[str, list[str]] | None = None

    def attempts(self, *, is_kept: bool = False) -> list[Attempt]:
        """Of the layers' rivals. None is kept unless our best module `is_kept`."""
        if self._search is None or self.best is None:
            return []
        kept = {layer.key: layer.implementation for layer in self._layers(self.best) if is_kept}
        symbols = {one.layer.symbol: kept.get(one.layer.key, "") for one in self._search.contests}
        return [*with_kept(self._search.attempts, symbols)]

    @property
    def is_done(self) -> bool:
        return self.best is None or (self._search is not None and self._search.is_done)

    def start(self, record: Record | None, steps: Steps) -> None:
        """From the module that was expected to be best. If it is wrong, layers are given back."""
        self._recipe = tuple(step for step in steps if step.candidate.label)
        if record and record.invocation and fault_of(record):
            record = self._without_the_fault(record)
        if record and record in self._models.steps and self._layers(record):
            self.first = self.best = record

    def _without_the_fault(self, record: Record) -> Record | None:
        """Bisects for the layer at fault. Each module on the way that is right is a candidate."""
        suspects, found = [layer.key for layer in self._layers(record)], None
        while suspects and self._models.has_time_for_a_module():
            half = suspects[: (len(suspects) + 1) // 2]
            tried = self._try(record, dict.fromkeys(half, LEFT_TO_IREE))
            is_right = tried is not None and not fault_of(tried)
            found = tried if is_right else found
            if is_right and len(half) == 1:
                break
            suspects = half if is_right else suspects[len(half) :]
        return found

    @property
    def share(self) -> float:
        """Of the best module's time, the part that our kernels take."""
        if self.best is None or not self.best.profiled.seconds:
            return 0
        ours = sum(_times(self.best, layer).seconds for layer in self._layers(self.best))
        return ours / self.best.profiled.seconds

    def improve(self, until_s: float) -> None:
        """Searches the layers until then, and confirms what it found."""
        if (old := self.best) is None:
            return
        layers, total_s = self._layers(old), old.profiled.seconds
        seconds = {layer.key: _times(old, layer).seconds for layer in layers}
        layers = [one for one in layers if seconds[one.key] >= _LEAST_SHARE * total_s]
        trials = LayerTrials(
            old.analysed, layers, self._experiment.runner, self._executor, self._folder
        )
        known = {
            one.key: entry.tried for one in layers if (entry := self._memory.find(one.subject))
        }
        self._search = search = LayerSearch(layers, seconds, known, trials)
        search.run(self._budget, until_s)
        changes = {
            c.layer.key: c.best.name
            for c in search.contests
            if c.best.name != c.layer.implementation
        }
        self._confirm(changes)
        self._tried = {contest.layer.key: contest.tried for contest in search.contests}
        beaten = [key for key in self._beaten_by_iree() if LEFT_TO_IREE not in known.get(key, ())]
        if beaten and self._models.has_time_for_a_module():
            self._confirm(dict.fromkeys(beaten, LEFT_TO_IREE))
            for key in beaten:
                self._tried.setdefault(key, []).append(LEFT_TO_IREE)

    def _confirm(self, changes: Mapping[str, str], *, may_retry: bool = True) -> None:
        """A change that is slower in the model is taken back, if there is time for that."""
        old = self.best
        new = self._try(old, changes) if old and changes else None
        if old is None or new is None or new not in self._models.steps:
            return
        before = {layer.key: layer for layer in self._layers(old)}
        ratios = {
            layer.key: compare(_times(new, layer), _times(old, before[layer.key]))
            for layer in self._layers(new)
            if layer.key in before and layer.key in changes
        }
        gained = {key: changes[key] for key, ratio in ratios.items() if ratio.is_faster}
        lost = {key: before[key].implementation for key, ratio in ratios.items() if ratio.is_slower}
        whole = compare(new.profiled, old.profiled)
        if whole.is_faster or (gained and whole.ratio < 1):
            self.best = new
            self._models.prefer(new, over=old)
        if may_retry and gained and lost and self._models.has_time_for_a_module():
            self._confirm(lost if self.best is new else gained, may_retry=False)

    def _try(self, old: Record, changes: Mapping[str, str]) -> Record | None:
        """The old module with these kernels. Its tiles go, since its dispatches may change."""
        choices = dict(old.candidate.implementations) | dict(changes)
        steps = (*self._recipe, *proposals.implementations(choices))
        beside = old if old in self._models.steps else None
        return next(iter(self._models.try_all([steps], beside)), None)

    def _layers(self, record: Record) -> list[Layer]:
        return layers_of(record.analysed, self._experiment.calls)

    def _beaten_by_iree(self) -> Iterator[str]:
        """The layers whose nodes took less time in the untuned module."""
        from scipy.cluster.hierarchy import DisjointSet  # It is slow to import.

        assert self.best is not None
        sides, sets = (self._experiment.baseline, self.best), DisjointSet()
        for side, record in enumerate(sides):
            for command in record.analysed.program.commands:
                for node in (
                    map(node_key, command.nodes) if command.symbol in record.profile else ()
                ):
                    for one in (node, (side, command.symbol)):
                        sets.add(one)
                    sets.merge(node, (side, command.symbol))
        seconds: dict[object, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for side, record in enumerate(sides):
            for symbol in (one for one in record.profile if (side, one) in sets):
                seconds[sets[side, symbol]][side] += record.profile[symbol].seconds
        for layer in self._layers(self.best):
            theirs, ours = seconds[sets[1, layer.symbol]] if (1, layer.symbol) in sets else (0, 0)
            if theirs and ours - theirs > _LEAST_GAIN * self.best.profiled.seconds:
                yield layer.key

    def remember(self) -> None:
        """Notes each layer's choice. One that no search confirmed keeps only an earlier record."""
        if self.first is None or self.best is None:
            return
        now = {layer.key: layer for layer in self._layers(self.best)}
        for layer in ({one.key: one for one in self._layers(self.first)} | now).values():
            if self._tried is None and not self._memory.find(layer.subject):
                continue
            choice, seconds = LEFT_TO_IREE, None
            if layer.key in now:
                executions = sum(use.weight for use in layer.uses.values())
                choice, seconds = (
                    layer.implementation,
                    self.best.profile[layer.symbol].seconds / executions,
                )
            tried = (self._tried or {}).get(layer.key, ())
            self._memory.note(layer.symbol, layer.subject, choice, seconds, tried)
        self._memory.keep_layers(dict(self.best.candidate.implementations).keys() - now.keys())

    def unrecorded(self) -> Sequence[str]:
        """The symbols of the kept layers that the database has no record of."""
        layers = self._layers(self.best) if self.best else []
        return [one.symbol for one in layers if not self._memory.find(one.subject)]


def _times(record: Record, layer: Layer) -> Times:
    own = (record.profile.get(kernel.symbol) for kernel in layer.kernels)
    return weighted_sum((times, 1) for times in own if times)
