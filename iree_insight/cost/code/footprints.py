"""Sets of addresses, as sorted runs of bytes."""

import functools
from collections.abc import Sequence

import numpy as np

from iree_insight.derived import derived

LINE, PAGE = 64, 4096
_SETS = PAGE // LINE
_MOST_RUNS = 20_000
# A kernel's inner loops touch the same sets at most sizes, so small results are kept.
_MOST_RUNS_KEPT, _RESULTS_KEPT = 1024, 4096


class Footprint:
    """Runs less than a line apart are one. A very large set keeps 1 in `scale` of its runs."""

    def __init__(self, starts: np.ndarray, ends: np.ndarray, scale: float = 1) -> None:
        """The runs are sorted, and apart."""
        self.starts, self.ends, self.scale = starts, ends, scale
        self.runs = len(starts) * scale
        if len(starts) == 1:
            start, last = int(starts[0]), int(ends[0]) - 1
            self._shortest = last + 1 - start
            self._touches = {n: (last // n - start // n + 1) * scale for n in (LINE, PAGE)}
        else:
            self._shortest, self._touches = int((ends - starts).min()), {}

    @classmethod
    def of(cls, starts: np.ndarray, ends: np.ndarray, scale: float = 1) -> "Footprint":
        if len(starts) == 1:
            return cls(starts, ends, scale)
        order = starts.argsort(kind="stable")
        starts, ends = starts[order], np.maximum.accumulate(ends[order])
        edges = np.ones(len(starts) + 1, bool)
        edges[1:-1] = starts[1:] - ends[:-1] >= LINE
        return cls(starts[edges[:-1]], ends[edges[1:]], scale)

    def repeated(self, stride: int, count: int) -> "Footprint":
        """With copies of itself, each `stride` bytes after the last."""
        if not stride or count <= 1:
            return self
        runs = len(self.starts) * (count if abs(stride) >= self._shortest + LINE else 1)
        return (_kept_repeated if runs <= _MOST_RUNS_KEPT else _repeated)(self, stride, count)

    def touches(self, unit: int) -> float:
        """The lines or the pages that it touches."""
        if unit not in self._touches:
            first, last = self.starts // unit, (self.ends - 1) // unit
            count = (
                len(first) + int((last - first).sum()) - np.count_nonzero(first[1:] == last[:-1])
            )
            self._touches[unit] = float(count * self.scale)
        return self._touches[unit]

    @derived
    def lines_by_set(self) -> np.ndarray:
        """Lines at the same offset in their pages compete for the same sets of a cache."""
        first = self.starts // LINE
        wraps, rest = np.divmod((self.ends - 1) // LINE - first + 1, _SETS)
        first %= _SETS
        opened, closed = (np.bincount(at, minlength=2 * _SETS) for at in (first, first + rest))
        partial = (opened - closed).cumsum()
        return np.asarray((wraps.sum() + partial[:_SETS] + partial[_SETS:]) * self.scale)


@functools.lru_cache(maxsize=_RESULTS_KEPT)
def footprint_of(runs: tuple[tuple[int, int], ...]) -> Footprint:
    """Each is a start and an end."""
    return Footprint.of(*np.array(runs).T)


def _repeated(one: Footprint, stride: int, count: int) -> Footprint:
    if abs(stride) < one._shortest + LINE:
        span = stride * (count - 1)
        return one.of(one.starts + min(span, 0), one.ends + max(span, 0), one.scale)
    kept = min(count, max(_MOST_RUNS // len(one.starts), 2))
    offsets = stride * np.arange(kept)[:, None]
    starts, ends = (offsets + one.starts).ravel(), (offsets + one.ends).ravel()
    return one.of(starts, ends, one.scale * count / kept)


def union(parts: Sequence[Footprint]) -> Footprint:
    if len(parts) == 1:
        return parts[0]
    is_small = sum(len(one.starts) for one in parts) <= _MOST_RUNS_KEPT
    return (_kept_union if is_small else _union)(tuple(parts))


def _union(parts: tuple[Footprint, ...]) -> Footprint:
    starts, ends = np.concatenate([one.starts for one in parts]), [one.ends for one in parts]
    return Footprint.of(starts, np.concatenate(ends), max(one.scale for one in parts))


_kept_repeated = functools.lru_cache(_RESULTS_KEPT)(_repeated)
_kept_union = functools.lru_cache(_RESULTS_KEPT)(_union)
