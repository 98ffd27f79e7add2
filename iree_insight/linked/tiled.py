"""A product as calls of `templates/contraction.h`, which keeps a tile of sums in registers.

The left operand is read in place through a table of pointers, or else copied block by block. The
right one is packed into panels: ahead of time if it is a constant, and otherwise in the call.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from iree_insight.linked.cpu import Cpu
from iree_insight.linked.expression import (
    BYTES,
    Node,
    Rebuilder,
    constant,
    evaluated_ahead,
    find,
    reduce,
    variable,
    where,
)
from iree_insight.linked.index import Index, Loop, Size, flattened, points, position
from iree_insight.linked.integers import integer_form
from iree_insight.linked.nest import Nest, Store, halves
from iree_insight.linked.printer import Code, Scope, Vector
from iree_insight.linked.product import Product, product_of
from iree_insight.linked.vectorised import emit_whole

# The table of pointers lies on the stack, of which a worker has little.
_MOST_POINTERS, _MOST_TAPS = 2048, 128
_MOST_ROWS = 10  # Each takes a general register, of which x86 has no more to spare.
_BLOCK_BYTES, _FEWEST_BLOCK_ROWS = 160 << 10, 48
_ENOUGH_ITEMS = 16


class Tile(NamedTuple):
    """The sums that stay in registers: `rows` by `vectors` of `lanes`."""

    rows: int
    vectors: int
    lanes: int

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    def __str__(self) -> str:
        return f"tiles of {self.rows}×{self.width}"


class Style(NamedTuple):
    """Each panel of the right operand meets a `block` of rows before the next panel is read."""

    tile: Tile
    block: int
    copies_left: bool = False
    packs_in_the_call: bool = False

    def __str__(self) -> str:
        options = (
            ", rows copied" * self.copies_left + ", packed in the call" * self.packs_in_the_call
        )
        return f"{self.tile}, blocks of {self.block}{options}"


def tiles(rows: Index, columns: Index, cpu: Cpu) -> list[Tile]:
    """Those that fit the registers. The best waste the least, and load the least for each sum."""
    lanes = cpu.lanes
    while lanes > 4 and lanes >= 2 * columns.nominal:
        lanes //= 2

    def filled(extent: Index, step: int) -> float:
        size = extent.constant or 960  # Most tiles divide it.
        return size / (-(-size // step) * step)

    def worth(tile: Tile) -> float:
        sums = tile.rows * tile.vectors
        reuse = sums / (tile.rows + tile.vectors)
        rate = min(sums / 10, 1) * math.sqrt(min(reuse / 1.3, 1)) * (1 + reuse / 50)
        return rate * filled(rows, tile.rows) * filled(columns, tile.width)

    shapes = itertools.product(range(1, _MOST_ROWS + 1), (1, 2, 3, 4))
    fitting = [Tile(r, v, lanes) for r, v in shapes if (r + 1) * v + 1 <= cpu.registers]
    return sorted(fitting, key=worth, reverse=True)


def applies_to(product: Product, cpu: Cpu) -> bool:
    return product.total.dtype == "f32" or integer_form(product, cpu) is not None


def styles(product: Product, cpu: Cpu) -> list[Style]:
    """The most promising first."""
    rows = points(product.rows)
    ranked = tiles(rows, product.column.extent, cpu)
    row_bytes = 4 * points([*product.groups, product.sums[-1]]).nominal * min(len(product.sums), 2)
    wanted = max(_BLOCK_BYTES // row_bytes, _FEWEST_BLOCK_ROWS)
    depth = _depth(product)
    must_copy = depth is None
    if must_copy:
        wanted = max(_BLOCK_BYTES // 4 // points(product.sums).nominal, _FEWEST_BLOCK_ROWS)
    is_narrow = any(BYTES[one.dtype] < 4 for one in find("load", [product.right]))
    must_pack = not product.right.is_constant or (is_narrow and not integer_form(product, cpu))

    def style(tile: Tile, scale: float = 1, *, copies: bool = False, packs: bool = False) -> Style:
        copies, packs = copies or must_copy, packs or must_pack
        taps = 1 if copies else points(one for one in product.sums if one != depth).nominal
        most = min(scale * wanted * (4 if packs else 1), _MOST_POINTERS // taps)
        most = min(most, (rows.constant or _MOST_POINTERS) + tile.rows - 1)
        return Style(tile, max(int(most) // tile.rows, 1) * tile.rows, copies, packs)

    # Which width is best depends on how fast the CPU's second cache can feed a panel.
    counts = dict.fromkeys(tile.vectors for tile in ranked)
    best, *others = (next(tile for tile in ranked if tile.vectors == n) for n in counts)
    found = [style(best), style(others[0]), style(best, 3), style(best, 0.4), style(others[1])]
    found += [style(ranked[1]), style(ranked[2]), style(best, copies=True)]
    if rows.constant is None:
        found += [style(Tile(few, 4, best.lanes)) for few in (1, 2)]
    return [*dict.fromkeys(found)]


def _depth(product: Product) -> Loop | None:
    """The summed loop along which the left operand can be read in place, if there is one."""
    left = product.left
    if left.op != "load" or left.dtype != "f32" or left.operands:
        return None
    tested = frozenset[Loop]().union(*(guard.loops for guard in left.guards))
    if any(loop in tested or left.offset.stride(loop) is None for loop in product.groups):
        return None
    for loop in reversed(product.sums):
        step = None if loop in tested else left.offset.stride(loop)
        taps = points(one for one in product.sums if one != loop).constant
        # Padding is read from one row of zeros.
        if step is not None and (not left.guards or (step == 1 and loop.extent.constant)):
            return loop if taps and taps <= _MOST_TAPS else None
    return None


def by_phase(product: Product) -> Product:
    """The rows of a transposed convolution, ordered so that those of a tile use the same taps."""
    nest, phases = product.nest, list[Loop]()
    for loop in product.rows:
        divisors = {
            quotient.divisor.constant
            for guard in product.left.guards
            for quotient in guard.quotients
            if quotient.dividend.stride(loop) == 1
        }
        if len(divisors) != 1 or (step := divisors.pop()) is None:
            continue
        if loop.extent == step:
            phases.append(loop)
            continue
        outer, phase = halves(loop, step)
        value = outer.index * step + phase.index
        inside = (loop.extent - 1 - value,)
        loops = (part for one in nest.loops for part in ((outer, phase) if one == loop else (one,)))
        nest = nest.rebuilt(Rebuilder({loop: value}), loops)
        left = _same_product(nest).left
        nest = nest.rebuilt(Rebuilder(replaced={left: Rebuilder(guards=inside)(left)}))
        nest = Nest(nest.loops, tuple(s._replace(guards=(*s.guards, *inside)) for s in nest.stores))
        phases.append(phase)
    new = _same_product(nest)
    return replace(new, rows=(*phases, *(loop for loop in new.rows if loop not in phases)))


def _same_product(nest: Nest) -> Product:
    product = product_of(nest)
    assert product is not None
    return product


def emit(scope: Scope, product: Product, style: Style) -> Index:
    """The items from `first` to `last`, each some panels times a block. Returns their number."""
    tiled = Tiled(scope.code, by_phase(product), style)
    if not style.copies_left:
        strides = {
            one.dividend.loops: one.divisor for g in product.left.guards for one in g.quotients
        }
        scope.code.product_share = 1 / math.prod(one.nominal for one in strides.values())
    block = Loop("block", tiled.rows.ceil_over(style.block))
    outer = [*product.batch, block, *(product.groups if style.copies_left else ())]
    wanted = -(-_ENOUGH_ITEMS // (points(outer).constant or 2))
    if style.copies_left:  # Each chunk copies the rows again.
        wanted = -(-wanted // 4)
    chunk = Loop("chunk", Index.of(min(wanted, tiled.panels.nominal)))
    item = Loop("item", points([*outer, chunk]))
    with scope.loop(item, "first", "last") as body:
        body.declare([*outer, chunk], item)
        declare_rows(body, tiled.rows, block, style.tile.rows)
        panels, chunks = body.index(tiled.panels), body.index(chunk.extent)
        tiled.emit(body, f"{panels} * chunk / {chunks}", f"{panels} * (chunk + 1) / {chunks}")
    return item.extent


FIRST_ROW, ROW_COUNT = (Index.of(Size(name, is_local=True)) for name in ("first_row", "row_count"))


def declare_rows(scope: Scope, rows: Index, block: Loop, unit: int) -> None:
    """Declares `FIRST_ROW` and `ROW_COUNT`. The blocks are as even as whole tiles allow."""
    sizes = ", ".join(map(scope.index, (rows, block.extent)))
    scope.add(
        f"const long first_row = block_start({block.name}, {sizes}, {unit});",
        f"const long row_count = block_start({block.name} + 1, {sizes}, {unit}) - first_row;",
    )


class Tiled:
    """One product in one style. With `keeps_panels`, those packed in the call are packed once."""

    def __init__(
        self, code: Code, product: Product, style: Style, *, keeps_panels: bool = False
    ) -> None:
        self._product, self._style, self._keeps_panels = product, style, keeps_panels
        self._integers = integer_form(product, code.cpu)
        self._groups = () if style.copies_left else product.groups
        self._strip, self._lane = halves(product.column, style.tile.width)
        self._row = Loop("row", points(product.rows))
        self._panel = Loop("panel", points([*self._groups, self._strip]))
        self.rows, self.panels = self._row.extent, self._panel.extent
        left, right = (self._integers or product).left, (self._integers or product).right
        self._in_a_word = Loop("part", Index.of(4 // BYTES[left.dtype]))
        self._left, self._taps = left, list[Loop]()
        if style.copies_left:
            length = points(product.sums)
            self._depth = Loop("word", length.ceil_over(self._in_a_word.extent.nominal))
            self._row_length = self._depth.extent * self._in_a_word.extent
            self._copy = code.scratch(left.dtype, self._row_length * style.block)
            term = position([self._depth, self._in_a_word])
            right = _within(right, flattened(product.sums, term), length - 1 - term)
        else:
            self._depth = _depth(product) or product.column
            self._taps = [loop for loop in product.sums if loop != self._depth]
        column = position([self._strip, self._lane])
        self._right = _within(right, {product.column: column}, product.column.extent - 1 - column)
        self._in_a_panel = [*self._taps, self._depth, self._lane]
        self._in_a_panel += [self._in_a_word] if self._integers else []
        if style.packs_in_the_call:
            size = points(self._in_a_panel) * (self.panels if keeps_panels else 1)
            self._packed = code.scratch("f32", size)
        else:
            outer = [*product.batch, *product.groups, self._strip]
            self._packed = evaluated_ahead([*outer, *self._in_a_panel], self._right)

    def emit(
        self, scope: Scope, first_panel: str = "0", last_panel: str = "", is_stale: str = "true"
    ) -> None:
        """For the rows from `FIRST_ROW`. Kept panels are packed again where they `is_stale`."""
        style, depth = self._style, self._depth
        step = Index.of(1) if style.copies_left else self._left.offset.stride(depth)
        assert step is not None
        if style.copies_left:
            with self._each_row(scope) as body:
                offset = self._local_row * self._row_length + position(self._product.sums)
                emit_whole(
                    body, Nest((*self._product.sums,), (Store(self._copy, offset, self._left),))
                )
        is_padded = bool(self._left.guards) and not style.copies_left
        parameters = (
            self._integers.instruction if self._integers else "Floats",
            *style.tile,
            points(self._taps).constant,
            depth.extent.constant or 0,
            step.constant or 0,
            str(is_padded).lower(),
        )
        with scope.block() as inner:
            inner.add(f"using Shape = Tile<{', '.join(map(str, parameters))}>;")
            self._locate(inner)
            self._weights(inner, is_stale)
            self._finish(inner)
            panels = first_panel, last_panel or inner.index(self.panels)
            in_a_row = "0" if style.packs_in_the_call else inner.index(self.panels)
            sizes = ", ".join([*panels, in_a_row, inner.index(depth.extent), inner.index(step)])
            inner.add(
                f"contract<Shape, {style.block}>(",
                f"    first_row, row_count, {sizes}, locate, shift, weights, finish);",
            )

    @property
    def _local_row(self) -> Index:
        return self._row.index - FIRST_ROW

    @contextlib.contextmanager
    def _each_row(self, scope: Scope) -> Iterator[Scope]:
        with scope.loop(self._row, "first_row", "first_row + row_count") as body:
            body.declare(self._product.rows, self._row)
            yield body

    def _locate(self, scope: Scope) -> None:
        """Where each tap of a row starts, and how far each panel's group lies from there."""
        left, copies = self._left, self._style.copies_left
        start = left.offset.substituted(dict.fromkeys([*self._groups, self._depth], Index()))
        shift = Index() if copies else left.offset.substituted({self._depth: Index()}) - start
        with scope.block(
            "auto locate = [&](long row, const void **taps) INLINE", closing=";"
        ) as body:
            if copies:
                body.add(f"*taps = {body.pointer(self._copy, self._local_row * self._row_length)};")
            else:
                body.declare(self._product.rows, self._row)
                with body.loops(self._taps) as tap:
                    place = tap.index(position(self._taps) * self._style.tile.rows)
                    pointer = tap.pointer(left.buffer, start)
                    tap.add(f"taps[{place}] = {tap.condition(left.guards)} ? {pointer} : nullptr;")
        with scope.block("auto shift = [&](long panel) INLINE", closing=";") as body:
            body.declare([*self._groups, self._strip], self._panel)
            body.add(f"return {body.index(shift)};")

    def _weights(self, scope: Scope, is_stale: str) -> None:
        product, size = self._product, points(self._in_a_panel)
        with scope.block("auto weights = [&](long panel) INLINE", closing=";") as body:
            body.declare([*self._groups, self._strip], self._panel)
            start = position([*product.batch, *product.groups, self._strip]) * size
            if self._style.packs_in_the_call:
                start = self._panel.index * size if self._keeps_panels else Index()
                store = Store(self._packed, start + position(self._in_a_panel), self._right)
                with body.block(f"if ({is_stale})") as stale:
                    emit_whole(stale, Nest(tuple(self._in_a_panel), (store,)))
            body.add(f"return {body.pointer(self._packed, start)};")

    def _finish(self, scope: Scope) -> None:
        """The ops that were fused after the sum, and the store."""
        product, vectors = self._product, self._style.tile.vectors
        vector = Vector(product.column, self._style.tile.lanes)
        sums = variable("total", "i32" if self._integers else "f32", [self._row, product.column])
        total = self._integers.total(sums) if self._integers else sums
        nest = product.nest.rebuilt(Rebuilder(replaced={product.total: total}))
        nest = nest.rebuilt(Rebuilder(flattened(product.rows, self._row.index)))
        opening = (
            "auto finish = [&](long panel, long top, long bottom, const Shape::Sums *sums) INLINE"
        )
        with scope.block(opening, closing=";") as body:
            body.declare([*self._groups, self._strip], self._panel)
            first, count = f"{self._strip.name} * {vectors}", body.index(vector.number.extent)
            with (
                body.vectors(vector, first, f"least({first} + {vectors}, {count})") as column,
                column.loop(self._row, "top", "bottom") as row,
            ):
                row.add(f"const auto total = sums[row - top][{vector.number.name} - {first}];")
                for store in nest.stores:
                    row.store(store)


def _within(value: Node, values: dict[Loop, Index], guard: Index) -> Node:
    """The value at these points, and 0 at those that lie past the end."""
    if value.op == "reduce":
        return reduce(str(value.detail), value.bound, _within(value.args[0], values, guard))
    return where((guard,), Rebuilder(values, guards=(guard,))(value), constant(0, value.dtype))
