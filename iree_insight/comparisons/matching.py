"""Which item of one sequence is which item of another, in near-linear time.

Numbers in names and lines shift between revisions, so no one key can be trusted. Passes go from
the strongest evidence to the weakest. Each works in the gaps between the pairs found so far, where
a weak key is still telling.
"""

import bisect
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence

from iree_insight.comparisons.side import Item

Key = Callable[[Item], Hashable]
Pairs = Iterator[tuple[int, int]]
Keyed = list[tuple[int, Hashable]]
Strategy = Callable[[Keyed, Keyed], Pairs]


def _unique(left: Keyed, right: Keyed) -> Pairs:
    """The keys that occur once on each side."""
    found: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, keyed in enumerate((left, right)):
        for index, key in keyed:
            found[key][side].append(index)
    for key, (a, b) in found.items():
        if key is not None and len(a) == len(b) == 1:
            yield a[0], b[0]


def _ends(left: Keyed, right: Keyed) -> Pairs:
    """The common prefix and suffix."""
    spare = min(len(left), len(right))
    for direction in (1, -1):
        for (a, key), (b, other) in zip(left[::direction], right[::direction], strict=False):
            if not spare or key is None or key != other:
                break
            spare -= 1
            yield a, b


def _in_order(left: Keyed, right: Keyed) -> Pairs:
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for index, key in right:
        waiting[key].append(index)
    for index, key in left:
        if key is not None and waiting[key]:
            yield index, waiting[key].popleft()


def _key(structure: str, place: str | None = None) -> Key:
    """An attribute of the item, with one of its place. An item that lacks the latter has no key."""

    def key(item: Item) -> Hashable:
        where = True if place is None else getattr(item.place, place)
        return (getattr(item, structure), where) if where else None

    return key


# A pass: how to pair, by what, and whether to look beyond the gap, as for what was rescheduled.
_PASSES: tuple[tuple[Strategy, Key, bool], ...] = (
    (_unique, _key("identity", "content"), True),
    (_unique, _key("kind", "content"), True),
    (_unique, _key("identity", "stem"), False),
    (_unique, _key("form", "stem"), False),
    (_ends, _key("identity", "exact"), False),
    (_unique, _key("kind", "stem"), False),
    (_ends, _key("identity"), False),
    (_in_order, _key("identity", "exact"), False),
    (_unique, _key("identity"), False),
    (_in_order, _key("identity"), False),
    (_in_order, _key("identity", "content"), True),
    (_in_order, _key("identity", "stem"), True),
    (_ends, _key("form", "exact"), False),
    (_in_order, _key("form", "exact"), False),
    (_ends, _key("form"), False),
    (_in_order, _key("kind", "exact"), True),
    (_in_order, _key("kind", "content"), True),
    (_in_order, _key("what", "exact"), False),
    (_in_order, _key("form"), False),
    (_in_order, _key("kind"), False),
    (_unique, _key("what", "exact"), True),
)
_FIRST_LOOSE_PASS = 12


def pair(a: Sequence[Item], b: Sequence[Item]) -> dict[int, int]:
    """For each position in `a` that has a counterpart, its position in `b`."""
    passes = list(_PASSES)
    if not _share_names(a, b):  # Then an equal item that has moved is known by nothing else.
        passes.insert(_FIRST_LOOSE_PASS, (_in_order, _key("identity"), True))
    pairs: dict[int, int] = {}
    gaps = [(list(range(len(a))), list(range(len(b))))]
    for strategy, key, anywhere in passes:
        scopes = gaps
        if anywhere:
            scopes = [([i for gap, _ in gaps for i in gap], [j for _, gap in gaps for j in gap])]
        before = len(pairs)
        for left, right in scopes:
            if left and right:
                pairs.update(
                    strategy([(i, key(a[i])) for i in left], [(j, key(b[j])) for j in right])
                )
        if len(pairs) > before:
            taken = set(pairs.values())
            gaps = [part for gap in gaps for part in _divided(gap, pairs, taken)]
    return pairs


def _share_names(a: Sequence[Item], b: Sequence[Item]) -> bool:
    left, right = ({item.place.stem for item in side} - {None} for side in (a, b))
    return 2 * len(left & right) > min(len(left), len(right))


def _divided(
    gap: tuple[list[int], list[int]], pairs: dict[int, int], taken: set[int]
) -> list[tuple[list[int], list[int]]]:
    """What is left of a gap, cut at the most new pairs that do not cross."""
    left, right = gap
    inside = set(right)
    anchors = _increasing([(i, pairs[i]) for i in left if pairs.get(i) in inside])
    cuts = [i for i, _ in anchors], [j for _, j in anchors]
    parts: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, (indices, done) in enumerate(((left, pairs), (right, taken))):
        for index in indices:
            if index not in done:
                parts[bisect.bisect(cuts[side], index)][side].append(index)
    return [parts[place] for place in sorted(parts)]


def _increasing(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The longest subsequence whose second members increase."""
    tails: list[int] = []
    lengths = []
    for _, value in pairs:
        length = bisect.bisect(tails, value)
        tails[length : length + 1] = [value]
        lengths.append(length)
    found: list[tuple[int, int]] = []
    for one, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(tails) - 1 - len(found):
            found.append(one)
    return found[::-1]
