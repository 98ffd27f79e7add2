"""A layer as loops round the expression of its result, and the layout that it gives that result."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from iree_insight.derived import derived
from iree_insight.linked.expression import Buffer, Guards, Node, Rebuilder, find, walk
from iree_insight.linked.index import Index, Loop, Quotient, flattened, points


class Store(NamedTuple):
    buffer: Buffer
    offset: Index
    value: Node
    guards: Guards = ()

    def rebuilt(self, by: Rebuilder) -> "Store":
        guards = tuple(map(by.index, self.guards))
        return Store(self.buffer, by.index(self.offset), by(self.value), guards)


@dataclass(frozen=True)
class Nest:
    """The `stores` happen at each point of the `loops`, which are in the order of the result."""

    loops: tuple[Loop, ...]
    stores: tuple[Store, ...]

    @property
    def values(self) -> list[Node]:
        return [store.value for store in self.stores]

    @property
    @derived
    def reductions(self) -> list[Node]:
        return find("reduce", self.values)

    @property
    @derived
    def quotients(self) -> list[Quotient]:
        own = [index for store in self.stores for index in (store.offset, *store.guards)]
        return quotients_in(self.values, own)

    def rebuilt(self, by: Rebuilder, loops: Iterable[Loop] | None = None) -> "Nest":
        stores = tuple(store.rebuilt(by) for store in self.stores)
        return Nest(self.loops if loops is None else tuple(loops), stores)

    def merged(self) -> "Nest":
        """With one loop in the place of each two that every access walks as one."""
        for outer, inner in self._pairs():
            both = Loop(f"{outer.name}{inner.name}", outer.extent * inner.extent)
            loops = (both if loop == outer else loop for loop in self.loops if loop != inner)
            nest = self.rebuilt(Rebuilder(flattened((outer, inner), both.index)), loops)
            if not any(both in one.dividend.loops for one in nest.quotients):
                return nest.merged()
        return self

    def _pairs(self) -> Iterator[tuple[Loop, Loop]]:
        yield from itertools.pairwise(self.loops)
        binders = [{*one.bound} for one in self.reductions]
        for bound in dict.fromkeys(one.bound for one in self.reductions):
            for pair in itertools.permutations(bound, 2):
                if all(len(other.intersection(pair)) != 1 for other in binders):
                    yield pair


def quotients_in(values: Iterable[Node], others: Iterable[Index] = ()) -> list[Quotient]:
    indices = [*others, *(index for node in walk(values) for index in node.indices)]
    return sorted({one for index in indices for one in index.quotients}, key=lambda one: one.key)


def halves(loop: Loop, inner: Index | int) -> tuple[Loop, Loop]:
    """Two nested loops that cover this one. They overrun it unless `inner` divides its extent."""
    inner = Index.of(inner)
    outer = loop.extent.exactly_over(inner) or (loop.extent + inner - 1) // inner
    return Loop(f"{loop.name}a", outer), Loop(f"{loop.name}b", inner)


def next_split(value: Node) -> tuple[Loop, Index] | None:
    """A loop that a reshape divides, and the extent of its inner part."""
    for quotient in quotients_in([value]):
        for loop in sorted(quotient.dividend.loops, key=lambda one: one.key):
            step = quotient.dividend.stride(loop)
            inner = None if step is None else quotient.divisor.exactly_over(step)
            if inner is None or inner == 1 or not inner.is_not_negative:
                continue
            if loop.extent.exactly_over(inner) not in (None, 1):
                return loop, inner
    return None


def by_stride(loops: Sequence[Loop], access: Node | None) -> list[Loop]:
    """In the order in which a load walks its buffer. A loop that does not move it stays put."""
    if access is None:
        return list(loops)
    moving = [loop for loop in loops if loop in access.offset.loops]
    ordered = iter(sorted(moving, key=access.offset.nominal_stride, reverse=True))
    return [next(ordered) if loop in moving else loop for loop in loops]


def is_product(reduction: Node) -> bool:
    """Whether it sums the products of two operands, of which one is used more than once."""
    term = reduction.args[0]
    if not (str(reduction.detail).startswith("arith.add") and term.op.startswith("arith.mul")):
        return False
    left, right = (one.loops for one in term.args)
    return left != right and all(not one.isdisjoint(reduction.bound) for one in (left, right))


@dataclass(frozen=True)
class Layout:
    """How a tensor lies in a buffer. Each of its `axes` is split into loops, stored in `order`."""

    axes: tuple[tuple[Loop, ...], ...]
    order: tuple[Loop, ...]

    @staticmethod
    def row_major(shape: Sequence[Index]) -> "Layout":
        axes = [() if size == 1 else (Loop(f"i{n}", size),) for n, size in enumerate(shape)]
        return Layout(tuple(axes), tuple(loop for axis in axes for loop in axis))

    @property
    def count(self) -> Index:
        return points(self.order)

    def offset(self, index: Sequence[Index]) -> Index:
        values: dict[Loop, Index] = {}
        for axis, one in zip(self.axes, index, strict=True):
            values |= flattened(axis, one)
        offset = Index()
        for loop in self.order:
            offset = offset * loop.extent + values[loop]
        return offset

    def split(self, loop: Loop, parts: tuple[Loop, Loop]) -> "Layout":
        def within(loops: Sequence[Loop]) -> tuple[Loop, ...]:
            return tuple(part for one in loops for part in (parts if one == loop else (one,)))

        return Layout(tuple(map(within, self.axes)), within(self.order))
