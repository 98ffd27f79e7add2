"""The search over each layer's rival kernels. The next tries go where the most time is."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from iree_insight.experiment.noise import Times, compare
from iree_insight.linked.trial import Rival
from iree_insight.tuning.budget import Budget
from iree_insight.tuning.layer_trials import LayerTrials
from iree_insight.tuning.report import Attempt
from iree_insight.tuning.subjects import Layer

_BATCH, _MOST_OF_ONE_LAYER = 20, 6


@dataclass(eq=False)
class Contest:
    """One layer, which takes so many `seconds` in the model with its `best` rival so far."""

    layer: Layer
    seconds: float
    best: Rival
    waiting: list[Rival]
    tried: list[str] = field(default_factory=list)

    def worth(self, more: int) -> float:
        """Of one more try, after so many. Its rivals come in the order of their promise."""
        return self.seconds / (1 + (len(self.tried) + more) / 2)


class LayerSearch:
    """`seconds` has each layer's time in the model, and `known` the rivals that need no try."""

    def __init__(
        self,
        layers: Sequence[Layer],
        seconds: Mapping[str, float],
        known: Mapping[str, Sequence[str]],
        trials: LayerTrials,
    ) -> None:
        self._trials, self.attempts = trials, list[Attempt]()
        self.contests = []
        for layer in layers:
            rivals = {one.name: one for one in trials.rivals[layer.key]}
            best, tried = rivals.pop(layer.implementation), [*known.get(layer.key, ())]
            waiting = [one for name, one in rivals.items() if name not in tried]
            self.contests.append(Contest(layer, seconds[layer.key], best, waiting, tried))

    @property
    def is_done(self) -> bool:
        return not any(contest.waiting for contest in self.contests)

    def run(self, budget: Budget, until_s: float) -> None:
        batch_s = 0.0
        while not self.is_done and (started := budget.elapsed_s) + batch_s < until_s:
            self._try(self._next())
            batch_s = budget.elapsed_s - started

    def _next(self) -> dict[Contest, list[Rival]]:
        batch: dict[Contest, list[Rival]] = {one: [] for one in self.contests}
        for _ in range(_BATCH):
            open = [one for one in batch if one.waiting and len(batch[one]) < _MOST_OF_ONE_LAYER]
            if contest := max(open, key=lambda one: one.worth(len(batch[one])), default=None):
                batch[contest].append(contest.waiting.pop(0))
        return {contest: rivals for contest, rivals in batch.items() if rivals}

    def _try(self, batch: Mapping[Contest, list[Rival]]) -> None:
        """The best so far runs with the others. The layers take turns, as they do in the model."""
        fields = {contest: [contest.best, *rivals] for contest, rivals in batch.items()}
        order = [*_in_turns(fields)]
        times = self._trials.time([(contest.layer, rival) for contest, rival in order])
        found = {
            (contest, rival.name): one for (contest, rival), one in zip(order, times, strict=True)
        }
        for contest, (old, *rivals) in fields.items():
            contest.tried += [one.name for one in (old, *rivals) if one.name not in contest.tried]
            reference, seconds = found[contest, old.name], contest.seconds
            for rival in rivals:
                self._judge(contest, rival, found[contest, rival.name], reference, seconds)

    def _judge(
        self, contest: Contest, rival: Rival, new: Times | str, old: Times | str, old_s: float
    ) -> None:
        symbol = contest.layer.symbol
        if isinstance(new, str) or isinstance(old, str):
            error = new if isinstance(new, str) else str(old)
            self.attempts.append(Attempt(rival.name, symbol, "fails", error=error))
            return
        ratio = compare(new, old)
        executions = sum(use.weight for use in contest.layer.uses.values())
        self.attempts.append(Attempt(rival.name, symbol, "not kept", new.seconds / executions))
        if ratio.is_faster and ratio.ratio * old_s < contest.seconds:
            contest.best, contest.seconds = rival, ratio.ratio * old_s


def _in_turns(fields: Mapping[Contest, list[Rival]]) -> Iterator[tuple[Contest, Rival]]:
    for turn in range(max(map(len, fields.values()))):
        yield from ((one, rivals[turn]) for one, rivals in fields.items() if turn < len(rivals))
