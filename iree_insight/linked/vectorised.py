"""Any nest as vectorised loops: elementwise ops, norms, windows and matrix-vector products.

A *statistic* is a reduction that several points of the nest share, as the mean of a norm is. Its
loops go outside, so that each row is finished while it is in the cache.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from iree_insight.linked import operations
from iree_insight.linked.cpu import Cpu
from iree_insight.linked.expression import (
    Node,
    Rebuilder,
    apply,
    constant,
    evaluated_ahead,
    find,
    load,
    reduce,
    walk,
    widest_load,
)
from iree_insight.linked.index import Index, Loop, points, position
from iree_insight.linked.nest import Nest, Store, by_stride, halves, is_product
from iree_insight.linked.printer import Scope, Vector

_TIMES = "arith.mulf"
_ENOUGH_ITEMS, _MOST_UNROLLED = 32, 7
# Weights of this many elements come from memory in each call, however they are laid out.
_STREAMED = 1 << 16


class Style(NamedTuple):
    """Vectors of `lanes` run along the result, or else along each sum.

    `jam` neighbouring points are computed together, and share what they load.
    """

    lanes: int
    jam: int = 1
    along_sum: bool = False

    def __str__(self) -> str:
        along = " along the sum" if self.along_sum else ""
        return f"vectors of {self.lanes}{along}" + f", {self.jam} at once" * (self.jam > 1)


def shared_loops(nest: Nest) -> frozenset[Loop] | None:
    """The loops of its statistics, if it has any."""
    return next((one.loops for one in nest.reductions if one.loops != {*nest.loops}), None)


def styles(nest: Nest, cpu: Cpu) -> list[Style]:
    """The most promising first. The nest is merged."""
    native, sums = cpu.lanes, nest.reductions
    if not sums or shared_loops(nest) is not None:
        return [Style(n * native) for n in ((2, 4, 1) if sums else (2, 1, 4))]
    access = widest_load(sums)
    room = max(cpu.registers // 2 // len(sums), 1)
    is_window = not any(map(is_product, sums)) or not (access and access.buffer.is_constant)
    if access and nest.loops and access.offset.stride(nest.loops[-1]) == 1 and is_window:
        shapes = [(2, 4), (1, 8), (4, 2), (2, 2), (1, 4), (4, 1), (1, 1)]
        across = [_jammed(nest.loops[:-1], Style(n * native, jam), room // n) for n, jam in shapes]
        return [*dict.fromkeys(across)]
    across = [Style(min(n, _power_below(room), 64 // native) * native) for n in (8, 4, 2)]
    shapes = [(2, 4), (4, 1), (1, 8), (2, 2)]
    along = [_jammed(nest.loops, Style(n * native, jam, True), room // n) for n, jam in shapes]
    is_contiguous = access and any(access.offset.stride(one) == 1 for one in sums[0].bound)
    is_small = access and access.buffer.is_constant and points(access.loops).nominal < _STREAMED
    is_wide = nest.loops and nest.loops[-1].extent.nominal >= native
    prefers_sum = not is_wide or (is_contiguous and not is_small)
    return [*dict.fromkeys(along + across if prefers_sum else across + along[:1])]


def _power_below(number: int) -> int:
    return 1 << number.bit_length() - 1


def _jammed(loops: Sequence[Loop], style: Style, room: int) -> Style:
    extent = (loops[-1].extent.constant if loops else None) or 1
    most = max(min(style.jam, room), 1)
    return style._replace(jam=max(n for n in range(1, most + 1) if extent % n == 0))


def _vector(loop: Loop, lanes: int, cpu: Cpu) -> Vector:
    """No wider than the loop, and narrower where that leaves no part of a vector over."""
    if (extent := loop.extent.constant) is not None:
        while lanes > 1 and (lanes >= 2 * extent or (lanes > cpu.lanes and extent % lanes)):
            lanes //= 2
    return Vector(loop, lanes)


def emit_whole(scope: Scope, nest: Nest, lanes: int = 0) -> None:
    """All of a nest with no reduction. It may name the loops of the scopes round it."""
    *outer, last = nest.loops
    cpu = scope.code.cpu
    with _opened(scope, outer, _vector(last, lanes or 2 * cpu.lanes, cpu)) as body:
        for store in nest.stores:
            body.store(store)


def emit(scope: Scope, nest: Nest, style: Style, *, by_rows: bool = False) -> Index:
    """The items from `first` to `last` of a merged nest. Returns how many there are.

    `by_rows`, an item is one point of the loops of its statistics.
    """
    shared, vector, nest = shared_loops(nest), None, _with_scales_outside(nest)
    if nest.loops and not style.along_sum:
        vector = _vector(nest.loops[-1], style.lanes, scope.code.cpu)
        nest = _with_weights_by_lane(nest, vector)
    nest = _with_reciprocals(_with_jam(nest, style))
    if shared is not None and vector and vector.loop not in shared:
        alike = {
            one.bound[0]: vector.loop.index
            for one in nest.reductions
            if [loop.extent for loop in one.bound] == [vector.loop.extent]
        }
        nest = nest.rebuilt(Rebuilder(alike))
    divisible = [loop for loop in nest.loops if shared is None or loop in shared]
    flat: list[Loop] = []
    for loop in divisible:
        is_inner = (vector and loop == vector.loop) or (shared is None and loop == divisible[-1])
        if is_inner or (points(flat).nominal >= _ENOUGH_ITEMS and not by_rows):
            break
        flat.append(loop)
    nested = divisible[len(flat) :]
    chunks = -(-_ENOUGH_ITEMS // points(flat).nominal) if nested else 1
    chunk = Loop("chunk", Index.of(chunks))
    item = Loop("item", points([*flat, chunk]))
    with contextlib.ExitStack() as stack:
        body = stack.enter_context(scope.loop(item, "first", "last"))
        body.declare([*flat, chunk], item)

        def enter(loop: Loop) -> Scope:
            is_vector = vector is not None and loop == vector.loop
            ends: list[str] = []
            if chunks > 1 and loop == nested[0]:
                steps = body.index(vector.number.extent if vector and is_vector else loop.extent)
                ends = [f"{steps} * {end} / {chunks}" for end in ("chunk", "(chunk + 1)")]
            opened = body.vectors(vector, *ends) if vector and is_vector else body.loop(loop, *ends)
            return stack.enter_context(opened)

        for loop in nested:
            body = enter(loop)
        stores = _after_reductions(body, nest, style)
        for loop in (one for one in nest.loops if one not in divisible):
            body = enter(loop)
        for store in stores:
            body.store(store)
    return item.extent


def _with_scales_outside(nest: Nest) -> Nest:
    """A factor that is the same in every term, such as a row's scale, multiplies the sum once."""

    def factors(node: Node) -> list[Node]:
        if node.op == "arith.sitofp":
            source = node.args[0].args[0] if node.args[0].op == "arith.extsi" else node.args[0]
            if source.dtype == "i8":
                return [apply(operations.HIGH_BYTE, "f32", source), constant(2**-24, "f32")]
            is_shift = source.op == "arith.shrsi" and source.dtype == "i32"
            if is_shift and source.args[1].is_number(28):  # A mask is cheaper.
                top = apply("arith.andi", "i32", source.args[0], constant(-1 << 28, "i32"))
                return [apply(node.op, "f32", top), constant(2**-28, "f32")]
        return [one for arg in node.args for one in factors(arg)] if node.op == _TIMES else [node]

    times, scaled = functools.partial(apply, _TIMES, "f32"), {}
    for total in filter(is_product, nest.reductions):
        sides = [factors(side) for side in total.args[0].args]
        outside = [one for side in sides for one in side if one.loops.isdisjoint(total.bound)]
        if outside:
            inside = (
                functools.reduce(times, (f for f in side if f not in outside)) for side in sides
            )
            bare = reduce(str(total.detail), total.bound, times(*inside))
            scaled[total] = functools.reduce(times, outside, bare)
    return nest.rebuilt(Rebuilder(replaced=scaled)) if scaled else nest


def _with_weights_by_lane(nest: Nest, vector: Vector) -> Nest:
    """Weights under a sum are laid out ahead of time, in the order in which vectors read them."""
    number, lane = halves(vector.loop, vector.lanes)
    column = number.index * vector.lanes + lane.index
    inside = Rebuilder({vector.loop: column}, guards=(vector.loop.extent - 1 - column,))
    laid_out = {}
    for reduction in filter(is_product, nest.reductions):
        order = _in_order([reduction])
        for old in find("load", [reduction]):
            is_in_place = (
                old.offset.stride(vector.loop) == 1 and old.buffer.count.nominal < _STREAMED
            )
            if old.is_constant and vector.loop in old.loops and not (old.guards or is_in_place):
                outer = [loop for loop in nest.loops[:-1] if loop in old.loops]
                loops = [*outer, number, *(loop for loop in order if loop in old.loops), lane]
                own = {number: vector.loop.index // vector.lanes}
                own[lane] = vector.loop.index % vector.lanes
                buffer = evaluated_ahead(loops, inside(old))
                laid_out[old] = load(buffer, position(loops).substituted(own))
    return nest.rebuilt(Rebuilder(replaced=laid_out))


def _with_jam(nest: Nest, style: Style) -> Nest:
    """A window's last loop is unrolled too, since neighbouring windows overlap along it."""
    if style.jam == 1:
        return nest
    unrolled = {}
    for one in () if style.along_sum else nest.reductions:
        *outer, last = _in_order([one])
        if outer and (steps := last.extent.constant or 0) in range(1, _MOST_UNROLLED + 1):
            terms = (one.args[0].substituted({last: Index.of(step)}) for step in range(steps))
            unrolled[one] = reduce(str(one.detail), outer, *terms)
    nest = nest.rebuilt(Rebuilder(replaced=unrolled))
    loop = nest.loops[-1 if style.along_sum else -2]
    outer_half, _ = halves(loop, style.jam)
    copies = (Rebuilder({loop: outer_half.index * style.jam + n}) for n in range(style.jam))
    stores = tuple(store.rebuilt(copy) for copy in copies for store in nest.stores)
    return Nest(tuple(outer_half if one == loop else one for one in nest.loops), stores)


def _with_reciprocals(nest: Nest) -> Nest:
    """A whole row is multiplied by the reciprocal of its divisor, unless the result is rounded."""
    nodes = [*walk(nest.values)]
    if any(node.op in operations.ROUNDING for node in nodes):
        return nest
    for node in nodes:
        if node.op == "arith.divf" and node.args[1].loops < node.loops:
            inverse = apply("arith.divf", "f32", constant(1, "f32"), node.args[1])
            cheaper = apply("arith.mulf", "f32", node.args[0], inverse)
            return _with_reciprocals(nest.rebuilt(Rebuilder(replaced={node: cheaper})))
    return nest


def _in_order(reductions: Sequence[Node]) -> list[Loop]:
    return by_stride(reductions[0].bound, widest_load(reductions))


def _after_reductions(scope: Scope, nest: Nest, style: Style) -> tuple[Store, ...]:
    """Prints each reduction, and gives the stores in terms of their results."""
    while ready := [one for one in nest.reductions if not find("reduce", one.args)]:
        group = [one for one in ready if one.bound == ready[0].bound]
        totals = {
            one: scope.variable(scope.code.name("total"), one.dtype, one.loops) for one in group
        }
        nest = nest.rebuilt(Rebuilder(replaced=totals))
        kept = _worth_keeping(nest, group)
        stores = [nest.stores[0]._replace(value=one) for one in kept]
        ahead = [*_next_rows(nest, group, style.jam)] if style.along_sum else []
        _reduce(scope, totals, style.lanes, stores, ahead)
        result = nest.stores[0]
        nest = nest.rebuilt(
            Rebuilder(replaced={n: load(result.buffer, result.offset) for n in kept})
        )
    return nest.stores


def _worth_keeping(rest: Nest, group: Sequence[Node]) -> list[Node]:
    """The value that a pass over a row leaves in the result, for the next pass to read."""
    result = rest.stores[0].buffer
    if not rest.loops or group[0].bound != rest.loops[-1:] or result.dtype != "f32":
        return []
    terms = (term for one in group for term in one.args)
    known = {one for one in walk(terms) if rest.loops[-1] in one.loops}
    needed = [one for one in walk(rest.values, known.__contains__) if one in known]
    computed = [one for one in needed if one.args and one.dtype == "f32"]
    reads_the_last = any(
        one.detail is result for one in walk(rest.values, computed.__contains__) if one.op == "load"
    )
    return computed if len(computed) == 1 and not reads_the_last else []


def _next_rows(nest: Nest, group: Sequence[Node], jam: int) -> Iterator[Node]:
    """For each large matrix, a load that runs through the `jam` rows of the nest's next point.

    A CPU's own prefetcher loses track of short rows that are read side by side.
    """
    products = [one for one in group if is_product(one)]
    loads = [one for one in find("load", products) if one.buffer.count.nominal >= _STREAMED]
    for one in loads if nest.loops else ():
        loops, step = _in_order(products), one.offset.stride(nest.loops[-1])
        row = step.exactly_over(Index.of(jam)) if step is not None and step != 0 else None
        if step is None or row is None or one.offset.stride(loops[-1]) != 1:
            continue
        if not any(other.offset == one.offset - row for other in loads):
            start = one.offset.substituted(dict.fromkeys(loops, Index()))
            yield load(one.buffer, start + step + (one.offset - start) * jam)


def _reduce(
    scope: Scope,
    totals: dict[Node, Node],
    lanes: int,
    stores: Sequence[Store],
    ahead: Sequence[Node],
) -> None:
    """One pass for reductions over the same loops. Meanwhile it fetches the loads `ahead`."""
    loops = _in_order([*totals])
    vector = None if scope.vector else _vector(loops.pop(), lanes, scope.code.cpu)
    sums = {one: scope.code.name("sum") if vector else str(totals[one].detail) for one in totals}
    widths = {one: vector.lanes if vector else scope.width(one) for one in totals}

    def identity(one: Node) -> str:
        number = operations.literal(operations.IDENTITIES[str(one.detail)], one.dtype)
        return f"splat<{widths[one]}>(scalar({number}))"

    def combined(one: Node) -> "functools.partial[str]":
        return functools.partial(operations.call, str(one.detail), one.dtype, one.dtype)

    scope.add(*(f"auto {sums[one]} = {identity(one)};" for one in totals))
    with _opened(scope, loops, vector) as body:
        for one in ahead:
            body.prefetch(one)
        for terms in itertools.zip_longest(*(one.args for one in totals)):
            for one, term in zip(totals, terms, strict=True):
                if term is not None:
                    value = body.value(term, widths[one])
                    value = f"first_lanes(count, {value}, {identity(one)})" if vector else value
                    body.add(f"{sums[one]} = {combined(one)(sums[one], value)};")
        for store in stores:
            body.store(store)
    for one in totals if vector else ():
        step = f"[](auto a, auto b) INLINE {{ return {combined(one)('a', 'b')}; }}"
        scope.add(f"const auto {totals[one].detail} = across({sums[one]}, {step});")


@contextlib.contextmanager
def _opened(scope: Scope, loops: Sequence[Loop], vector: Vector | None) -> Iterator[Scope]:
    with (
        scope.loops(loops) as inner,
        inner.vectors(vector) if vector else contextlib.nullcontext(inner) as body,
    ):
        yield body
