"""Winograd's convolution, for small windows with a stride of 1, in one or two dimensions.

A block of patches is transformed into scratch memory, multiplied there by the transformed weights,
and transformed back. With a 3×3 window, patches of 4×4 take a quarter of the multiplications.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from iree_insight.linked import tiled
from iree_insight.linked.cpu import Cpu
from iree_insight.linked.expression import (
    Buffer,
    Node,
    Rebuilder,
    apply,
    constant,
    load,
    reduce,
)
from iree_insight.linked.index import Index, Loop, linear, points, position
from iree_insight.linked.nest import Nest, Store, halves
from iree_insight.linked.printer import Scope
from iree_insight.linked.product import Product
from iree_insight.linked.tiled import FIRST_ROW, ROW_COUNT, Tile, Tiled, declare_rows
from iree_insight.linked.vectorised import emit_whole

# Where the polynomials are evaluated, by the span of a patch's inputs. Infinity is one more point.
_POINTS = {4: (0, 1, -1), 6: (0, 0.625, -0.625, 1.5, -1.5), 8: (0, 1, -1, 0.5, -0.5, 2, -2)}
# By the rank of the window, the best first. Rounding errors grow with the span and with the rank.
_SPANS = {1: (8, 6, 4), 2: (6, 4)}
_FEWEST_CHANNELS, _FEWEST_PATCHES = 16, 36
_PLANE_GAP = 16  # Without it, the planes would compete for the same sets of the cache.

Grid = dict[tuple[int, ...], Node]


class Style(NamedTuple):
    """A patch has `size` results along each dimension, and a `block` of patches is done at once."""

    size: int
    tile: Tile
    block: int

    def __str__(self) -> str:
        return f"Winograd by {self.size}, {self.tile}, blocks of {self.block}"


class _Window(NamedTuple):
    """Its `tap` slides along the `row`, and takes `dilation` of that loop's steps at a time."""

    row: Loop
    tap: Loop
    dilation: int

    def loops(self, size: int) -> tuple[Loop, Loop]:
        """Those that count its patches: one along the row, and one between its taps."""
        along = halves(self.row, size * self.dilation)[0]
        return along, Loop(f"{self.row.name}b", Index.of(self.dilation))

    def result(self, size: int, step: int) -> Index:
        """The row's value at this step of the present patch."""
        along, between = self.loops(size)
        return (along.index * size + step) * self.dilation + between.index


def _windows(product: Product) -> list[_Window]:
    """Empty unless Winograd applies."""
    left, (*taps, channel) = product.left, product.sums
    is_plain = left.op == "load" and left.dtype == product.right.dtype == "f32"
    has_weights = product.right.op == "load" and product.right.is_constant
    is_deep = min(channel.extent.nominal, product.column.extent.nominal) >= _FEWEST_CHANNELS
    if not (is_plain and has_weights and is_deep) or product.batch or product.groups:
        return []
    if len(taps) not in _SPANS or len({tap.extent.constant for tap in taps}) != 1:
        return []
    found = []
    for row, tap in itertools.product(product.rows, taps):
        steps = [(index.stride(row), index.stride(tap)) for index in left.indices]
        known = [(ours, theirs) for ours, theirs in steps if ours and theirs]
        ratio = known[0][1].exactly_over(known[0][0]) if len(known) == len(steps) else None
        dilation = (ratio and row in left.offset.loops and ratio.constant) or 0
        is_shorter = dilation < row.extent.nominal
        if dilation > 0 and is_shorter and all(a * dilation == b for a, b in known):
            found.append(_Window(row, tap, dilation))
    is_paired = len({one.row for one in found}) == len({one.tap for one in found}) == len(taps)
    return found if is_paired and len(found) == len(taps) else []


def styles(product: Product, cpu: Cpu) -> tuple[list[Style], list[Style]]:
    """Those that are expected to beat the direct product, and those that might."""
    likely, possible = list[Style](), list[Style]()
    windows = _windows(product)
    channels = min(product.sums[-1].extent.nominal, product.column.extent.nominal)
    sizes = [span + 1 - windows[0].tap.extent.nominal for span in _SPANS.get(len(windows), ())]
    for size in [one for one in sizes if one >= 2][:2]:
        patches = points(_patch_loops(product, windows, size))
        tile = tiled.tiles(patches, product.column.extent, cpu)[0]
        is_likely = patches.nominal >= _FEWEST_PATCHES and channels * len(windows) >= 64
        for rows in (24, 54):
            block = min(rows, (patches.constant or rows) + tile.rows - 1) // tile.rows * tile.rows
            (likely if is_likely and not likely else possible).append(Style(size, tile, block))
    return likely, possible


def _patch_loops(product: Product, windows: Sequence[_Window], size: int) -> list[Loop]:
    own = {window.row: window.loops(size) for window in windows}
    return [loop for row in product.rows for loop in own.get(row, [row])]


@functools.cache
def _matrices(size: int, taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The transforms of the image, of the weights and of the result, by Toom and Cook's method."""
    span = size + taps - 1

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[span], terms, increasing=True), np.eye(terms)[-1]])

    image = np.linalg.inv(evaluation(span)).T
    # Each row of the image's transform is scaled to end in 1, and the weights make up for it.
    scales = np.array([row[np.abs(row) > 1e-9][-1] for row in image])[:, None]
    return (image / scales).round(12), evaluation(taps) * scales, evaluation(size).T


def _transformed(grid: Grid, matrix: np.ndarray) -> Grid:
    """The matrix applied along each dimension in turn."""
    for axis in range(len(next(iter(grid)))):
        terms: dict[tuple[int, ...], list[tuple[float, Node]]] = {}
        for (place, value), row in itertools.product(grid.items(), range(len(matrix))):
            if factor := float(matrix[row, place[axis]]):
                terms.setdefault((*place[:axis], row, *place[axis + 1 :]), []).append(
                    (factor, value)
                )
        grid = {place: _combination(terms[place]) for place in sorted(terms)}
    return grid


def _combination(terms: Sequence[tuple[float, Node]]) -> Node:
    scaled = (
        value if factor == 1 else apply("arith.mulf", "f32", value, constant(factor, "f32"))
        for factor, value in sorted(terms, key=lambda term: term[0] != 1)
    )
    return functools.reduce(functools.partial(apply, "arith.addf", "f32"), scaled)


def _grid(extent: int, rank: int, value: Callable[[tuple[int, ...]], Node]) -> Grid:
    return {place: value(place) for place in itertools.product(range(extent), repeat=rank)}


def emit(scope: Scope, product: Product, style: Style) -> Index:
    """The blocks from `first` to `last`. Returns their number."""
    windows, channel, column = _windows(product), product.sums[-1], product.column
    taps, width = [window.tap for window in windows], windows[0].tap.extent.nominal
    to_image, to_weights, to_result = _matrices(style.size, width)
    rank, span = len(windows), len(to_image)
    patch_loops = _patch_loops(product, windows, style.size)
    patch = Loop("patch", points(patch_loops))
    scope.code.product_share = (span / style.size / width) ** rank
    planes = [Loop(f"plane{axis}", Index.of(span)) for axis in range(rank)]

    def scratch(inner: Loop) -> tuple[Buffer, Callable[[Sequence[Index | int]], Index]]:
        stride = inner.extent * style.block + _PLANE_GAP
        within = (patch.index - FIRST_ROW) * inner.extent + inner.index
        buffer = scope.code.scratch("f32", stride * span**rank)
        sizes = [Index.of(span)] * rank
        return buffer, lambda place: linear([*map(Index.of, place)], sizes) * stride + within

    def at(place: Sequence[int]) -> dict[Loop, Index]:
        return {w.row: w.result(style.size, step) for w, step in zip(windows, place, strict=True)}

    def inside(place: Sequence[int], beyond: int) -> tuple[Index, ...]:
        """Patches at the end of a row overrun it, and its image by the width of the window."""
        return tuple(w.row.extent + w.dilation * beyond - 1 - at(place)[w.row] for w in windows)

    def pixel(place: Sequence[int]) -> Node:
        values = at(place) | dict.fromkeys(taps, Index())
        return Rebuilder(values, guards=inside(place, width - 1))(product.left)

    images, image_offset = scratch(channel)
    sums, sum_offset = scratch(column)
    spread = _transformed(_grid(span, rank, pixel), to_image)
    before = Nest((channel,), tuple(Store(images, image_offset(p), v) for p, v in spread.items()))

    table = Buffer(
        f"tensor0{style.size}{width}", "f32", Index.of(to_weights.size), True, (*to_weights.flat,)
    )
    weights = product.right
    for plane, tap in zip(planes, taps, strict=True):
        weights = apply("arith.mulf", "f32", weights, load(table, position([plane, tap])))
    weights = reduce("arith.addf", taps, weights)
    own = [plane.index for plane in planes]
    left = load(images, image_offset(own))
    total = reduce("arith.addf", [channel], apply("arith.mulf", "f32", left, weights))
    middle = Nest((patch, *planes, column), (Store(sums, sum_offset(own), total),))
    products = Product(middle, total, left, weights, (), (patch,), tuple(planes), column)

    results = _transformed(_grid(span, rank, lambda p: load(sums, sum_offset(p))), to_result)
    stores = [
        store.rebuilt(Rebuilder(at(place), {product.total: value}, inside(place, 0)))._replace(
            guards=inside(place, 0)
        )
        for place, value in results.items()
        for store in product.nest.stores
    ]

    block = Loop("block", patch.extent.ceil_over(style.block))

    def each_patch(body: Scope, nest: Nest) -> None:
        with body.loop(patch, "first_row", body.index(FIRST_ROW + ROW_COUNT)) as inner:
            inner.declare(patch_loops, patch)
            emit_whole(inner, nest, scope.code.cpu.lanes)

    with scope.loop(block, "first", "last") as body:
        declare_rows(body, patch.extent, block, style.tile.rows)
        each_patch(body, before)
        Tiled(scope.code, products, tiled.Style(style.tile, style.block)).emit(body)
        each_patch(body, Nest((column,), tuple(stores)))
    return block.extent
