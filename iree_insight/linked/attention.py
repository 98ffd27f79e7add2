"""A product, an operation on each row of its result, and a second product, block by block.

That is attention, however its softmax is spelled. The scores of a block never leave the cache.
"""

from typing import NamedTuple

from iree_insight.linked import tiled, vectorised
from iree_insight.linked.cpu import Cpu
from iree_insight.linked.expression import find
from iree_insight.linked.index import Index, Loop, points, position
from iree_insight.linked.nest import Nest
from iree_insight.linked.printer import Scope
from iree_insight.linked.product import Product, product_of
from iree_insight.linked.tiled import FIRST_ROW, Tile, Tiled, declare_rows

_BLOCK_BYTES, _MOST_ROWS = 64 << 10, 96


class Attention(NamedTuple):
    scores: Product
    softmax: Nest
    mixing: Product


class Style(NamedTuple):
    scores: Tile
    mixing: Tile
    block: int
    lanes: int

    def __str__(self) -> str:
        return f"{self.scores}, vectors of {self.lanes}, {self.mixing}, blocks of {self.block}"


def attention_of(first: Nest, middle: Nest, last: Nest) -> Attention | None:
    """If each reads the one before it row by row. The nests are merged."""
    scores, mixing, rows = product_of(first), product_of(last), vectorised.shared_loops(middle)
    if not (scores and mixing and rows) or scores.groups or mixing.groups:
        return None
    if scores.right.is_constant or mixing.right.is_constant:  # Weights need larger blocks.
        return None
    length, (*outer, _) = scores.column.extent, middle.loops
    same_rows = all(
        points(ours) == points(theirs)
        for ours, theirs in ((scores.batch, mixing.batch), (scores.rows, mixing.rows))
    )
    if not same_rows or rows != {*outer} or middle.loops[-1].extent != length:
        return None

    def reads_rows(nest: Nest, source: Nest, loops: list[Loop]) -> bool:
        own = [one for one in find("load", nest.values) if one.buffer is source.stores[0].buffer]
        columns = ((one.offset - position(loops) * length).atom for one in own)
        return all(isinstance(one, Loop) and one.extent == length for one in columns)

    fits = reads_rows(middle, first, outer) and reads_rows(
        last, middle, [*mixing.batch, *mixing.rows]
    )
    is_left = mixing.left.op == "load" and mixing.left.buffer is middle.stores[0].buffer
    return Attention(scores, middle, mixing) if fits and is_left else None


def styles(attention: Attention, cpu: Cpu) -> list[Style]:
    """Both products have tiles of the same rows, so that a block is whole tiles for each."""
    scores, _, mixing = attention
    rows = points(scores.rows)
    first, second = (tiled.tiles(rows, one.column.extent, cpu) for one in (scores, mixing))
    wanted = _BLOCK_BYTES // 4 // scores.column.extent.nominal

    def style(rank: int, scale: float, vectors: int) -> Style:
        height = [*dict.fromkeys(tile.rows for tile in second)][rank]
        ours, theirs = (next(t for t in one if t.rows == height) for one in (first, second))
        most = min(scale * max(wanted, 4 * height), _MOST_ROWS)
        return Style(ours, theirs, max(int(most) // height, 1) * height, vectors * cpu.lanes)

    found = [style(0, 1, 2), style(0, 1, 4), style(1, 1, 2), style(0, 2, 2), style(0, 0.5, 2)]
    return [*dict.fromkeys(found)]


def emit(scope: Scope, attention: Attention, style: Style) -> Index:
    """The items from `first` to `last`, each a block of one head. Returns their number."""
    scores, softmax, mixing = attention
    code, rows, length = scope.code, points(scores.rows), scores.column.extent
    head, block = Loop("head", points(scores.batch)), Loop("block", rows.ceil_over(style.block))
    item = Loop("item", points([head, block]))

    def multiply(body: Scope, product: Product, tile: Tile) -> None:
        own = tiled.styles(product, code.cpu)[0]._replace(tile=tile, block=style.block)
        with body.block() as stage:
            stage.declare(product.batch, head)
            steps = Tiled(code, product, own, keeps_panels=True)
            steps.emit(stage, is_stale="item == first || block == 0")

    with scope.loop(item, "first", "last") as body:
        body.declare([head, block], item)
        declare_rows(body, rows, block, style.scores.rows)
        top = head.index * rows + FIRST_ROW
        for result in (scores.nest.stores[0].buffer, softmax.stores[0].buffer):
            # Only this block of the tensor exists, at the place that its offsets lead to.
            own = code.scratch("f32", length * style.block)
            body.add(f"float *const {result.name} = {body.pointer(own, top * length * -1)};")
            code.local_names.add(result.name)
        multiply(body, scores, style.scores)
        with body.block() as stage:
            stage.add(f"const long first = {stage.index(top)}, last = first + row_count;")
            vectorised.emit(stage, softmax, vectorised.Style(style.lanes), by_rows=True)
        multiply(body, mixing, style.mixing)
    return item.extent
