"""The one rule for whether one time is shorter than another.

Rivals take turns, so each round gives a pair of times from the same moment. The rule is a t-test
on the logarithms of those ratios, trimmed so that a round which something else disturbed neither
makes a difference nor hides one.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

CONFIDENCE = 0.99
# A smaller difference is not told from the effects of where the code and the data happen to lie.
LEAST_DIFFERENCE = 0.02
_TRIMMED_SHARE = 0.15
_SHORTEST_S = 1e-12


class Times(NamedTuple):
    """One module's typical seconds a call in each round. Each round is a process of its own."""

    rounds: tuple[float, ...]

    @property
    def seconds(self) -> float:
        return median_and_spread(self.rounds)[0]

    @property
    def spread_s(self) -> float:
        return median_and_spread(self.rounds)[1]


class TimeRatio(NamedTuple):
    """The new time over the old. The true ratio lies from `low` to `high`, with `CONFIDENCE`."""

    ratio: float
    low: float
    high: float

    @property
    def verdict(self) -> Literal["faster", "slower", "within the noise"]:
        if self.high < 1 and self.ratio < 1 - LEAST_DIFFERENCE:
            return "faster"
        if self.low > 1 and self.ratio > 1 + LEAST_DIFFERENCE:
            return "slower"
        return "within the noise"

    @property
    def is_faster(self) -> bool:
        return self.verdict == "faster"

    @property
    def is_slower(self) -> bool:
        return self.verdict == "slower"

    @property
    def is_within_noise(self) -> bool:
        return self.verdict == "within the noise"

    def __str__(self) -> str:
        if self.is_faster:
            return f"{1 / self.ratio:.2f}× as fast"
        return f"{self.ratio:.2f}× as slow" if self.is_slower else self.verdict


def compare(new: Times, old: Times) -> TimeRatio:
    """Both must come from the same rounds. If one missed them, nothing can be told."""
    from scipy.special import stdtrit  # It is slow to import.

    ratio = max(new.seconds, _SHORTEST_S) / max(old.seconds, _SHORTEST_S)
    if (count := len(new.rounds)) < 2 or count != len(old.rounds):
        return TimeRatio(ratio, 0, math.inf)
    ours, theirs = (np.log(np.maximum(one.rounds, _SHORTEST_S)) for one in (new, old))
    logs = np.sort(ours - theirs)
    cut = int(_TRIMMED_SHARE * count)
    kept = logs[cut : count - cut]
    winsorized = np.clip(logs, kept[0], kept[-1])
    error = math.sqrt(count * winsorized.var() / (len(kept) * (len(kept) - 1)))
    reach = min(stdtrit(len(kept) - 1, (1 + CONFIDENCE) / 2) * error, 100)
    low, high = math.exp(kept.mean() - reach), math.exp(kept.mean() + reach)
    return TimeRatio(ratio, min(low, ratio), max(high, ratio))


def weighted_sum(parts: Iterable[tuple[Times, float]]) -> Times:
    """Of times from the same rounds, round by round."""
    rounds = zip(*([s * weight for s in times.rounds] for times, weight in parts), strict=True)
    return Times(tuple(map(sum, rounds)) or (0.0,))


def median_and_spread(seconds: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """The spread is the distance between the quartiles, which one slow call does not move."""
    low, median, high = np.quantile(seconds, [0.25, 0.5, 0.75])
    return float(median), float(high - low)
