"""Whole modules timed against each other, and their outputs compared.

The modules take turns, so that a busy moment on the machine slows them all alike.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iree_insight.experiment.run import WARM_UPS, median_and_spread
from iree_insight.toolchain import process, runtime

# Another order of summation moves a result by less than this share of its largest value.
TOLERANCE = 0.01
# A smaller gain is not told from the effects of where the code and the data happen to lie.
LEAST_GAIN = 0.02
# A mask fills with -10,000 or less, which is this many times as large as any real value.
_MASKED, _MASK_GAP = -1e4, 100
_ROUND_S = 0.25
_MOST_CALLS = 200

Outputs = list[list[float]]


class Times(NamedTuple):
    """One module's median seconds a call in each round, which is a process of its own."""

    rounds: tuple[float, ...]

    @property
    def seconds(self) -> float:
        return median_and_spread(self.rounds)[0]

    @property
    def spread_s(self) -> float:
        return median_and_spread(self.rounds)[1]


def race(calls: Sequence[runtime.Call], rounds: int = 5, pace: float = 1) -> list[Times]:
    """`pace` scales the length of a round."""
    round_s = pace * _ROUND_S
    counts, found = [1] * len(calls), [list[float]() for _ in calls]
    for round in range(rounds + 1):
        for position, call in enumerate(calls):
            process.report_count("timing", round * len(calls) + position, (rounds + 1) * len(calls))
            warm_ups = WARM_UPS if counts[position] > 3 else 1
            seconds = runtime.wall_times(call, warm_ups + counts[position])[warm_ups:]
            median = median_and_spread(seconds)[0]
            if round:
                found[position].append(median)
            else:  # The first round only finds how many calls fill one.
                counts[position] = int(np.clip(round_s / max(median, 1e-9), 1, _MOST_CALLS))
    return [Times(tuple(one)) for one in found]


def beats(new: Times, old: Times) -> bool:
    """Whether `new` is faster by more than the noise: clearly so in three of four rounds."""
    ratios = np.array(new.rounds) / np.array(old.rounds)
    return bool(np.quantile(ratios, 0.75) < 1 - LEAST_GAIN)


def agree(outputs: Outputs, expected: Outputs) -> bool:
    """Whether each result is within `TOLERANCE` of the largest value of the expected one."""
    if [*map(len, outputs)] != [*map(len, expected)]:
        return False
    for ours, theirs in zip(map(np.array, outputs), map(np.array, expected), strict=True):
        for part in _parts(theirs):
            scale = np.abs(theirs[part & np.isfinite(theirs)]).max(initial=0)
            if not np.allclose(ours[part], theirs[part], 0, TOLERANCE * scale, equal_nan=True):
                return False
    return True


def _parts(values: np.ndarray) -> list[np.ndarray]:
    """Masked values are judged apart, since beside them any real value would pass."""
    masked, finite = values <= _MASKED, np.isfinite(values)
    real = np.abs(values[finite & ~masked]).max(initial=0)
    apart = 0 < _MASK_GAP * real <= np.abs(values[masked]).min(initial=np.inf)
    return [masked, ~masked] if apart else [np.ones(values.shape, bool)]
