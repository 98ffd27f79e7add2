"""How often a kernel comes back to a cache line, and how much it touches in between.

That distance decides which cache has the line, on any device. A loop comes back to the lines that
its iterations share, at the distance of all that one iteration touches.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from iree_insight.cost.code.control_flow import Loop
from iree_insight.cost.code.counts import Counts
from iree_insight.cost.code.footprints import LINE, PAGE, Footprint, footprint_of, union
from iree_insight.cost.code.trace import Trace

# Prefetchers follow what a stream did over about this many lines.
_HORIZON = 128
K = TypeVar("K")
Nest = tuple[Loop | None, ...]


class Tensor(NamedTuple):
    """One that a kernel is given. `touched` is the part of its `bytes` that is read or written."""

    binding: int
    address: int
    bytes: float
    touched: float
    written: bool


class Reuse(NamedTuple):
    """`lines` are touched again after `distance` bytes of others, which is 0 for a first touch.

    Of those lines, `jumps` begin a new run of addresses, and `pages` a new page. `tensor` is its
    position among the kernel's, and -1 for the stack.
    """

    tensor: int
    written: bool
    distance: float
    lines: float
    jumps: float
    pages: float


class PageReuse(NamedTuple):
    distance: float
    pages: float


class _Stream(NamedTuple):
    """Accesses that move together. They touch their `footprint` this many `times`."""

    tensor: int
    written: bool
    nest: Nest
    strides: tuple[int, ...]
    footprint: Footprint
    times: float
    jump_share: float = 0
    page_share: float = 0

    def over(self, depth: int, trips: int) -> "_Stream":
        """Over a whole run of the loop at this depth."""
        stride, lines = self.strides[depth], self.footprint.touches(LINE)
        whole = self.footprint.repeated(stride, trips)
        moved = *self[:4], whole, self.times / trips
        if lines >= _HORIZON and self.page_share:
            return _Stream(*moved, self.jump_share, self.page_share)
        steps = math.ceil(trips * _HORIZON / whole.touches(LINE))
        near = whole if steps >= trips else self.footprint.repeated(stride, steps)
        lines = near.touches(LINE)
        return _Stream(*moved, (near.runs - 1) / lines, near.touches(PAGE) / lines)


class Reuses:
    def __init__(self, trace: Trace, counts: Counts, tensors: list[Tensor]) -> None:
        self.lines: list[Reuse] = []
        self.pages: list[PageReuse] = []
        self._trips = {loop: round(run.trips) for loop, run in counts.longest.items()}
        self._tensors = tensors
        self._workgroups(list(_streams(trace, counts, tensors)))

    def _iteration(self, streams: list[_Stream], depth: int) -> list[_Stream]:
        """The streams over one iteration of the loop at this depth."""
        found = [one for one in streams if len(one.nest) == depth + 1]
        inner = _grouped([s for s in streams if s.nest[depth + 1 :]], lambda s: s.nest[depth + 1])
        for loop, own in inner.items():
            before = self._iteration(own, depth + 1)
            found += (after := [one.over(depth + 1, self._trips[loop]) for one in before])
            self._add(before, after)
        return found

    def _add(self, before: list[_Stream], after: list[_Stream]) -> None:
        """The reuse within a loop, from its streams over one iteration and over a whole run."""
        distances, pages = _distances(before)
        earlier = _grouped(before, lambda one: one.tensor)
        for tensor, own in _grouped(after, lambda one: one.tensor).items():
            lines = _touches(earlier[tensor], LINE) - _touches(own, LINE)
            self._record(own, distances[tensor], lines)
            again = _touches(earlier[tensor], PAGE) - _touches(own, PAGE)
            if again > 0:
                self.pages.append(PageReuse(pages, again))

    def _record(self, streams: list[_Stream], distance: float, lines: float) -> None:
        if lines > 0:
            most = max(streams, key=lambda one: one.times * one.footprint.touches(LINE))
            written = any(one.written for one in streams)
            shares = lines * most.jump_share, lines * most.page_share
            self.lines.append(Reuse(most.tensor, written, distance, lines, *shares))

    def _workgroups(self, streams: list[_Stream]) -> None:
        """Workgroups that are not neighbours are taken to share a line after all of its tensor."""
        one_each = self._iteration(streams, 0)
        distances, pages = _distances(one_each)
        by_tensor = _grouped(one_each, lambda one: one.tensor)
        for position, tensor in enumerate(self._tensors):
            if position not in by_tensor:  # The data decides where it is read.
                lines = tensor.touched / LINE
                self.lines.append(Reuse(position, tensor.written, 0, lines, 0, lines * LINE / PAGE))
        for position, own in by_tensor.items():
            near = distances[position]
            new_lines, new_pages = (self._new(own, position, unit) for unit in (LINE, PAGE))
            neighbours = [one.over(0, min(self._trips[None], 2)) for one in own]
            self._record(neighbours, near, _touches(own, LINE) - new_lines)
            self.pages.append(PageReuse(pages, max(_touches(own, PAGE) - new_pages, 0)))
            if position >= 0:
                size = self._tensors[position].bytes
                first = min(new_lines, max(size, self._tensors[position].touched) / LINE)
                self._record(neighbours, near + size, new_lines - first)
                self._record(neighbours, 0, first)
                self.pages.append(PageReuse(sum(t.bytes for t in self._tensors) / PAGE, new_pages))

    def _new(self, streams: list[_Stream], tensor: int, unit: int) -> float:
        """The lines or pages, over all workgroups, that the workgroup before did not touch."""
        one = union([stream.footprint for stream in streams]).touches(unit)
        two = union([s.footprint.repeated(s.strides[0], 2) for s in streams]).touches(unit)
        times = max(stream.times for stream in streams)
        # What the first two share still changes from one row of workgroups to the next.
        least = min(self._tensors[tensor].touched / unit, one * times) if tensor >= 0 else 0
        return max(one + (two - one) * (times - 1), least)


def _streams(trace: Trace, counts: Counts, tensors: list[Tensor]) -> Iterator[_Stream]:
    """Addresses count from their tensor's first line, so that they are the same at any offset."""
    order = sorted(range(len(tensors)), key=lambda position: tensors[position].address)
    starts = [tensors[position].address for position in order]
    places = [
        (-1, 0),
        *((at, start - start % LINE) for at, start in zip(order, starts, strict=True)),
    ]
    spans, times = defaultdict(list), defaultdict[Any, float](float)
    for block, seen in trace.addresses.items():
        if not (seen.first and (executions := counts.blocks.get(block))):
            continue
        nest, still = tuple(seen.iteration), [0] * len(seen.first)
        moves = zip(*(seen.strides.get(loop, still) for loop in nest), strict=True)
        for access, address, strides in zip(block.accesses, seen.first, moves, strict=True):
            if address is not None:
                tensor, origin = places[bisect.bisect(starts, address)]
                key = tensor, access.stores, nest, strides
                spans[key].append((address - origin, address - origin + access.bytes))
                times[key] = max(times[key], executions)
    for key, runs in spans.items():
        yield _Stream(*key, footprint_of(tuple(runs)), times[key])


def _grouped(streams: list[_Stream], key: Callable[[_Stream], K]) -> dict[K, list[_Stream]]:
    groups = defaultdict(list)
    for stream in streams:
        groups[key(stream)].append(stream)
    return groups


def _touches(streams: list[_Stream], unit: int) -> float:
    """The lines or pages of the streams' joint footprint, times how often it is touched."""
    return union([one.footprint for one in streams]).touches(unit) * max(s.times for s in streams)


def _distances(streams: list[_Stream]) -> tuple[Mapping[int, float], float]:
    """For each tensor, the size of cache that its lines need to last; and the pages of all."""
    groups = _grouped(streams, lambda one: one.tensor)
    footprints = {at: union([one.footprint for one in own]) for at, own in groups.items()}
    by_set = {tensor: footprint.lines_by_set() for tensor, footprint in footprints.items()}
    crowd = sum(by_set.values())
    distances = {tensor: float(own @ crowd / own.sum()) * PAGE for tensor, own in by_set.items()}
    return distances, sum(footprint.touches(PAGE) for footprint in footprints.values())
