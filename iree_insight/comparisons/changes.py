"""From matched items to changes: added, removed, resized, changed, fused and split."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from iree_insight.comparisons.matching import pair
from iree_insight.comparisons.side import Item, Side
from iree_insight.derived import derived
from iree_insight.interpret import work
from iree_insight.units import format_bytes


@dataclass(eq=False)
class Change:
    """The items `a` became the items `b`. `deltas` leaves out the figures that stay the same.

    `partners` are the two that were matched. The rest are neighbours, perhaps in other layers.
    """

    change: str
    a: Sequence[Item]
    b: Sequence[Item]
    partners: tuple[Item, Item] | None = None
    deltas: dict[str, int | None] = field(init=False)

    def __post_init__(self) -> None:
        self.deltas = {}
        self.count(self.a, -1)
        self.count(self.b, 1)

    def count(self, items: Iterable[Item], sign: int) -> None:
        for key, amount in (effect for item in items for effect in item.effects.items()):
            self.deltas[key] = work.total([self.deltas.get(key, 0), amount and sign * amount])
            if self.deltas[key] == 0:
                del self.deltas[key]

    @property
    def subject(self) -> Item:
        """The item that names the change: the new one, or the one that was split or removed."""
        is_old = self.change in ("removed", "split")
        if self.partners:
            return self.partners[0 if is_old else 1]
        return self.a[0] if is_old else self.b[0]

    @property
    def moved_bytes(self) -> int:
        """The change in what the commands read and write."""
        return sum(item.moved_bytes for item in self.b) - sum(item.moved_bytes for item in self.a)

    @property
    @derived
    def item_texts(self) -> tuple[list[str], list[str]]:
        """A text for each item of each side. Where the sides read alike, it says what differs."""
        a, b = ([item.text for item in side if item.text] for side in (self.a, self.b))
        if a != b or not (self.a and self.b):
            return a, b
        old, new = self.a[0], self.b[0]
        if old.moved_bytes and new.moved_bytes and self.moved_bytes:
            a, b = ([f"{one.text}, on {format_bytes(one.moved_bytes)}"] for one in (old, new))
        elif b and old.code != new.code:
            b[-1] += f", with other {'values' if new.arithmetic is None else 'code'}"
        return a, b

    @property
    def texts(self) -> tuple[str | None, str | None]:
        """Each side as one text."""
        a, b = (" + ".join(side) or None for side in self.item_texts)
        return a, b


def changes(a: Side, b: Side) -> list[Change]:
    """In program order, group by group. For each figure that is known, they add up to its delta."""
    found = [change for name in {**a.groups, **b.groups} for change in _of_group(a, b, name)]
    found += _of_kernels(a, b, found)
    rest = {}
    for key in a.totals:
        before, after = a.totals[key].value, b.totals[key].value
        explained = work.total(change.deltas.get(key, 0) for change in found)
        if before is not None and after is not None and explained not in (None, after - before):
            rest[key] = after - before - (explained or 0)
    if rest:
        item = Item("remainder", "(unattributed)", "", rest)
        found.append(Change("changed", [], [item]))
    return found


def _of_group(a: Side, b: Side, name: str) -> Iterator[Change]:
    before, after = a.groups.get(name, ()), b.groups.get(name, ())
    pairs = {before[i]: after[j] for i, j in sorted(pair(before, after).items())}
    fused, removed = _absorbed(a, before, pairs)
    split, added = _absorbed(b, after, {new: old for old, new in pairs.items()})
    for old, new in pairs.items():
        olds, news = fused.get(old, [old]), split.get(new, [new])
        if len(olds) != len(news):
            yield Change("fused" if len(olds) > len(news) else "split", olds, news, (old, new))
        elif olds[1:] or old.identity != new.identity or old.effects != new.effects:
            yield Change("resized" if _is_resized(old, new) else "changed", olds, news, (old, new))
    yield from (Change("removed", [item], []) for item in removed)
    yield from (Change("added", [], [item]) for item in added)


def _is_resized(old: Item, new: Item) -> bool:
    return old.size != new.size and (old.form == new.form or new.what in ("constant", "parameter"))


def _absorbed(
    side: Side, items: Sequence[Item], partners: Mapping[Item, Item]
) -> tuple[dict[Item, list[Item]], list[Item]]:
    """The dispatches whose work one dispatch of the other side does, and the unmatched rest.

    IREE keeps only one location for most dispatches, so this goes by dataflow. A dispatch with no
    partner joins a neighbour whose partner has the arithmetic to account for it. Each group is
    under its member that has the partner.
    """
    spare = [item for item in items if item not in partners]
    missing = {
        own: other.arithmetic - own.arithmetic
        for own, other in partners.items()
        if own.arithmetic is not None and other.arithmetic is not None
        if own.code != other.code and not _is_resized(own, other)
    }
    hosts = {item: item for item in missing}
    # Forwards, then backwards, so that a chain joins its host from either end.
    for item in (*spare, *reversed(spare)) if missing else ():
        if item in hosts or item.arithmetic is None:
            continue
        near = [hosts[one] for one in side.neighbours().get(item, ()) if one in hosts]
        if item.arithmetic:
            near = sorted((one for one in near if missing[one] > 0), key=lambda one: -missing[one])
        if near:
            hosts[item] = near[0]
            missing[near[0]] -= item.arithmetic
    groups = defaultdict(list)
    for item in items:
        if item in hosts:
            groups[hosts[item]].append(item)
    return groups, [item for item in spare if item not in hosts]


def _of_kernels(a: Side, b: Side, found: Sequence[Change]) -> list[Change]:
    """A kernel that comes or goes is counted with its first dispatch, where that has changed."""
    kernels: dict[object, tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
    for side, own in enumerate((a.kernels, b.kernels)):
        for kernel in own:
            kernels[kernel.code][side].append(kernel)
    hosts: dict[tuple[object, int], Change] = {}
    for change in found:
        for sign, items in ((-1, change.a), (1, change.b)):
            for item in items:
                hosts.setdefault((item.code, sign), change)
    alone = []
    for code, (old, new) in kernels.items():
        for sign, extra in ((-1, old[len(new) :]), (1, new[len(old) :])):
            if (code, sign) in hosts:
                hosts[code, sign].count(extra, sign)
            elif sign < 0:
                alone += [Change("removed", [kernel], []) for kernel in extra]
            else:
                alone += [Change("added", [], [kernel]) for kernel in extra]
    return alone
