"""A nest whose one sum is a matmul or a convolution, with each loop in its role."""

from collections.abc import Sequence
from dataclasses import dataclass

from iree_insight.linked.expression import Node, widest_load
from iree_insight.linked.index import Loop
from iree_insight.linked.nest import Nest, by_stride, is_product

# With fewer columns, vectors along the sum are fuller than vectors along the columns.
_FEWEST_COLUMNS = 4


@dataclass(frozen=True)
class Product:
    """`total` sums `left` times `right`. The right one is the weights, if either is.

    Only the left moves with the `rows`, and only the right with the `column`. The right also moves
    with the `batch`, which is stored outside the rows, and with the `groups`, stored inside them.
    """

    nest: Nest
    total: Node
    left: Node
    right: Node
    batch: tuple[Loop, ...]
    rows: tuple[Loop, ...]
    groups: tuple[Loop, ...]
    column: Loop

    @property
    def sums(self) -> list[Loop]:
        """The summed loops, in the order in which the left operand is stored."""
        return by_stride(self.total.bound, widest_load([self.left]))


def operands_of(total: Node, loops: Sequence[Loop]) -> tuple[Node, Node] | None:
    """The left and the right operand, if the sum has rows and enough columns to be tiled."""
    if not is_product(total):
        return None
    first, second = total.args[0].args
    pairs = [(first, second), (second, first)]
    pairs.sort(key=lambda pair: not pair[1].is_constant)
    for left, right in pairs:
        columns = [loop for loop in loops if loop not in left.loops and loop in right.loops]
        has_rows = any(loop not in right.loops for loop in loops)
        if has_rows and columns and columns[-1].extent.nominal >= _FEWEST_COLUMNS:
            return left, right
        if right.is_constant:
            break
    return None


def product_of(nest: Nest) -> Product | None:
    """The nest's loops must be in the order that `result_order` gives."""
    if len(nest.reductions) != 1 or not (pair := operands_of(nest.reductions[0], nest.loops)):
        return None
    left, right = pair
    *outer, column = nest.loops
    if column in left.loops or column not in right.loops:
        return None
    rows = tuple(loop for loop in outer if loop not in right.loops)
    batch = tuple(outer[: outer.index(rows[0])])
    groups = tuple(loop for loop in outer if loop not in (*batch, *rows))
    return Product(nest, nest.reductions[0], left, right, batch, rows, groups, column)


def result_order(left: Node, right: Node, axes: Sequence[Sequence[Loop]]) -> list[Loop]:
    """The columns go last, with the groups of their axis: a convolution has its channels last."""
    loops = [loop for axis in axes for loop in axis]
    columns = [loop for loop in loops if loop not in left.loops and loop in right.loops]
    last_axis = next(axis for axis in axes if columns[-1] in axis)
    inner = [one for one in loops if one in columns or (one in last_axis and one in right.loops)]
    inner.sort(key=lambda loop: loop in columns)
    batch = [loop for loop in loops if loop in right.loops and loop not in inner]
    rows = [loop for loop in loops if loop not in right.loops]
    return [*batch, *by_stride(rows, widest_load([left])), *inner]
