"""What a candidate did to a compile, with the shapes that it was tried at."""

from collections.abc import Iterable, Iterator

from msgspec import Struct, field

from iree_insight.interpret.binding import Binding
from iree_insight.model.candidate import Candidate


class Remainder(Struct, frozen=True, omit_defaults=True):
    """A finding that still holds after a change."""

    what: str
    bytes: int | None = None


class Trial(Struct, frozen=True, omit_defaults=True):
    """`figures` has each metric before and after, and `left` the findings after, by their rule.

    `rounds` has the seconds of a call in each round, before and after. Without them, `untimed`
    says why. `outputs_agree` is None if they were not compared, and `unchecked` then says why. A
    candidate that is not `relevant` was never finished: the compiler lacks its flag, its rewrite
    matches nothing, or no finding depends on the flag left out. `cores` and `machine` ran it.

    A candidate that is meant to change the answers is checked against a `reference`, and `errors`
    are those of the outputs before and after. The first is None if the model did not run before.
    """

    binding: Binding
    candidate: Candidate = field(name="change")
    relevant: bool = True
    error: str | None = None
    figures: dict[str, tuple[int | None, int | None]] = {}
    left: dict[str, Remainder] = {}
    same_module: bool = False
    rounds: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    untimed: str = ""
    outputs_agree: bool | None = None
    unchecked: str = ""
    cores: int | None = None
    machine: str | None = None
    reference: str | None = None
    errors: tuple[float | None, float] | None = None

    def delta(self, key: str) -> int | None:
        before, after = self.figures.get(key, (None, None))
        return None if before is None or after is None else after - before


class TrialLog:
    """The latest trial of one compile for each binding and candidate."""

    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._trials = tuple(trials)

    def __iter__(self) -> Iterator[Trial]:
        return iter(self._trials)

    def add(self, trial: Trial) -> None:
        old = self.find(trial.binding, trial.candidate)
        self._trials = (*(one for one in self if one is not old), trial)

    def find(self, binding: Binding, candidate: Candidate) -> Trial | None:
        return next(
            (one for one in self if (one.binding, one.candidate) == (binding, candidate)), None
        )
