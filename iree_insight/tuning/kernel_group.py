"""Kernels that are tuned as one, and what is known of each tiling that they were given."""

from dataclasses import dataclass, field

from iree_insight.model.tiling import Tiling
from iree_insight.program.codegen import Executable
from iree_insight.tuning.kernel_builder import BuiltKernel
from iree_insight.tuning.tiles import Contraction, RegisterTile


@dataclass(eq=False)
class KernelGroup:
    """The first of its `members` stands for them all. Of two `scores`, the lower is the better.

    `weight` is what the members cost in the model, and `least_weight` what they would at best.
    """

    members: list[Executable]
    default: Tiling
    contraction: Contraction | None
    weight: float
    least_weight: float | None
    scores: dict[Tiling, float] = field(default_factory=dict)
    built: dict[Tiling, BuiltKernel] = field(default_factory=dict)
    tried: set[Tiling] = field(default_factory=set)
    tiles: dict[Tiling, RegisterTile] = field(default_factory=dict)
    tries_since_gain: int = 0

    @property
    def symbol(self) -> str:
        return self.members[0].symbols[0]

    @property
    def ranked(self) -> list[Tiling]:
        return sorted(self.scores, key=self.scores.__getitem__)

    @property
    def worth(self) -> float:
        """What is left to win, less as tries go by with no gain."""
        now = self.weight
        if self.default in self.scores:
            now *= self.scores[self.ranked[0]] / self.scores[self.default]
        left = 0.4 * now if self.least_weight is None else max(now - self.least_weight, 0.15 * now)
        return left / (1 + self.tries_since_gain / 3) ** 2
