"""What a rule returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from iree_insight.experiment.catalogue import Suggestion
from iree_insight.program.schema import Command

Aim = Literal["memory", "speed", "executables", "size", "answers"]


@dataclass(frozen=True)
class Case:
    """One place where a rule holds. `origin` indexes `Program.origins`.

    `kernel` is the place where the model has no locations.
    """

    name: str
    origin: int = 0
    bytes: int | None = None
    kernel: str | None = None
    seconds: float | None = None

    @classmethod
    def at(
        cls, command: Command, name: str, size: int | None = None, seconds: float | None = None
    ) -> "Case":
        return cls(name, command.origin, size, command.symbol, seconds)


@dataclass(frozen=True)
class Finding:
    """All the cases of one rule. `what` is a sentence without its full stop, which gets a place.

    `advice` is what to change in the model, and `candidates` go from the cheapest to the dearest.
    `bytes` and `seconds` are those at stake. With neither, it is the estimate for `commands`.
    `aim` is the point of acting on it.
    """

    title: str
    what: str
    advice: str
    cases: Sequence[Case]
    bytes: int | None = None
    commands: Sequence[int] = ()
    candidates: Sequence[Suggestion] = ()
    aim: Aim = "memory"
    seconds: float | None = None
