"""The difference of two sides: as frames, and in groups of similar changes for people."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from iree_insight.comparisons.changes import Change, changes
from iree_insight.comparisons.side import Side
from iree_insight.derived import derived
from iree_insight.frames import tables
from iree_insight.frames.metrics import METRICS
from iree_insight.interpret import work

# A kernel's traffic is no figure of the summary, and mostly orders the changes that move none.
_TRAFFIC_WEIGHT = 0.01
_COLUMNS = {
    "what": str,
    "change": str,
    "name": str,
    "a": str,
    "b": str,
    "layer": str,
    "source": str,
}


@dataclass(frozen=True)
class Group:
    """Changes that read the same. The first stands for them all."""

    changes: Sequence[Change]
    deltas: dict[str, int | None]


class Difference:
    """`changes` has those with the largest effect first."""

    def __init__(self, a: Side, b: Side) -> None:
        self.a, self.b = a, b
        self._pools: Counter[str] = Counter()
        for side in (a, b):
            for key, total in side.totals.items():
                self._pools[METRICS[key].measures] += total.least
            items = (item for group in side.groups.values() for item in group)
            self._pools["moved"] += sum(item.moved_bytes for item in items)
        self.changes = sorted(changes(a, b), key=lambda change: -self._effect(change))

    @property
    def devices_differ(self) -> bool:
        return self.a.device != self.b.device

    def delta(self, key: str) -> int | None:
        before, after = self.a.figures[key].value, self.b.figures[key].value
        return None if before is None or after is None else after - before

    def summary(self) -> pd.DataFrame:
        rows = [
            (t.value, self.b.totals[key].value, self.delta(key)) for key, t in self.a.totals.items()
        ]
        frame = tables.frame({"a": int, "b": int, "delta": int}, rows)
        return frame.set_axis(list(self.a.totals))

    def frame(self) -> pd.DataFrame:
        keys = list(self.a.totals)
        rows = (
            (
                *(one.subject.what, one.change, one.subject.name, *one.texts),
                *(one.subject.place.layer, one.subject.place.label),
                *(one.deltas.get(key, 0) for key in keys),
            )
            for one in self.changes
        )
        return tables.frame(_COLUMNS | dict.fromkeys(keys, int), rows)

    @property
    @derived
    def groups(self) -> list[Group]:
        """With the largest effect first."""
        return sorted(grouped(self.changes), key=lambda one: -sum(map(self._effect, one.changes)))

    def _effect(self, change: Change) -> float:
        """The change's share of the bytes held, of the bytes moved, and of the things counted.

        One more copy then counts as one more command, and not as infinitely more copies.
        """
        parts = [(METRICS[key].measures, delta or 0) for key, delta in change.deltas.items()]
        traffic = _TRAFFIC_WEIGHT * abs(change.moved_bytes) / (self._pools["moved"] or 1)
        return traffic + sum(abs(delta) / (self._pools[pool] or 1) for pool, delta in parts)


def grouped(found: Iterable[Change]) -> list[Group]:
    alike: dict[object, list[Change]] = {}
    for one in found:
        alike.setdefault((one.subject.what, one.change, *one.texts), []).append(one)
    return [Group(same, _sums(same)) for same in alike.values()]


def _sums(same: Sequence[Change]) -> dict[str, int | None]:
    keys = dict.fromkeys(key for change in same for key in change.deltas)
    sums = {key: work.total(change.deltas.get(key, 0) for change in same) for key in keys}
    return {key: delta for key, delta in sums.items() if delta != 0}
