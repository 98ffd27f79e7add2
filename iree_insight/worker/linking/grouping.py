"""Which ops become one layer: each joins the group that has all of its readers, if it can."""

import functools
from dataclasses import dataclass, field

from iree.compiler import ir

from iree_insight.linked.expression import Node, find, widest_load
from iree_insight.linked.index import points, position
from iree_insight.linked.nest import Layout, by_stride, halves, is_product, next_split
from iree_insight.linked.product import operands_of, result_order
from iree_insight.worker.linking.reading import Model, Reader, Unfusable
from iree_insight.worker.linking.roles import dtype_of, is_plain, nominal_count
from iree_insight.worker.readers import mlir

_MOST_MEMBERS, _MOST_INPUTS, _MOST_SUMS = 48, 20, 8
# A norm of fewer rows than this cannot be shared out, which matters once it is large.
_FEWEST_ROWS, _LARGE = 4, 1 << 16
# A result of 64 bits is mostly a shape or an index, but ONNX also sums its integer matmuls so.
_RESULT_TYPES = ("f32", "i8", "i32")


@dataclass(eq=False)
class Group:
    """The first of its `members` gives its `result`. Its `statistics` are among them."""

    result: ir.Value
    members: list[ir.Operation]
    statistics: list[ir.Operation] = field(default_factory=list)

    def read(self, model: Model) -> tuple[Node, Layout]:
        """An element of the result, and the layout that suits the tensors which it reads."""
        layout = Layout.row_major(model.shapes.of(self.result))
        value = Reader(model, self.members, self.statistics).element(self.result, layout)
        while split := next_split(value):
            parts = halves(*split)
            value = value.substituted({split[0]: position(parts)})
            layout = layout.split(split[0], parts)
        sums, loops = find("reduce", [value]), layout.order
        _require_one_kernel(value, layout)
        if len(sums) == 1 and (operands := operands_of(sums[0], loops)):
            return value, Layout(layout.axes, tuple(result_order(*operands, layout.axes)))
        access = widest_load([value])
        is_free = access is not None and not access.buffer.is_constant
        return value, Layout(layout.axes, tuple(by_stride(loops, access if is_free else None)))


def _require_one_kernel(value: Node, layout: Layout) -> None:
    sums, loops = find("reduce", [value]), frozenset(layout.order)
    statistics = [one for one in sums if one.loops != loops]
    is_tiled = any(operands_of(one, layout.order) for one in sums)
    inputs = {one.buffer for one in find("load", [value])}
    if len(sums) > (1 if is_tiled else _MOST_SUMS) or len(inputs) > _MOST_INPUTS:
        raise Unfusable
    if any(find("reduce", one.args) for one in sums if is_product(one)):
        raise Unfusable
    for one in statistics:
        is_alike = len(statistics) == len(sums) and one.loops == statistics[0].loops
        is_one_row = points(one.bound) == points(loops - one.loops)
        is_serial = points(one.loops).nominal < _FEWEST_ROWS and layout.count.nominal > _LARGE
        if not (is_alike and is_one_row) or is_serial:
            raise Unfusable


def groups_in(block: ir.Block, model: Model) -> list[Group]:
    """In the order of their results."""
    roles, found = model.roles, dict[ir.Operation, Group]()

    @functools.cache
    def is_statistic(op: ir.Operation | None) -> bool:
        """Whether it reduces a row, or follows from such reductions alone."""
        if op is None or not (op.name == "linalg.generic" or roles.is_view(op)):
            return False
        generic = roles.generic(op) if op.name == "linalg.generic" else None
        if generic and generic.summed:
            return not generic.rereads
        inputs = generic.inputs if generic else op.operands[:1]
        data = [one for one in inputs if mlir.is_tensor(one.type) and not roles.is_constant(one)]
        return bool(data) and all(is_statistic(mlir.producer(one)) for one in data)

    ops = [view.operation for view in block.operations]
    for op in ops:  # In this order, no question goes deep.
        for result in op.results:
            roles.is_constant(result)
        is_statistic(op)
    for op in reversed(ops):
        used = [one for one in op.results if any(True for _ in one.uses)]
        if not roles.is_computation(op) or len(used) != 1 or not is_plain(used[0]):
            continue
        if roles.is_view(op) or roles.is_constant(used[0]) or 0 in used[0].type.shape:
            continue
        readers = {found.get(reader) for reader in roles.readers(used[0])}
        own = [op] * is_statistic(op)
        if (group := readers.pop() if len(readers) == 1 else None) and _fits(
            Group(group.result, [*group.members, op], [*group.statistics, *own]), model
        ):
            group.members.append(op)
            group.statistics += own
            found[op] = group
        elif _can_end_a_layer(op, used[0], model) and _fits(alone := Group(used[0], [op]), model):
            found[op] = alone
    return [found[op] for op in ops if op in found and found[op].members[0] == op]


def _can_end_a_layer(op: ir.Operation, result: ir.Value, model: Model) -> bool:
    is_product = op.name == "linalg.generic" and model.roles.generic(op).rereads
    return dtype_of(result) in _RESULT_TYPES or (is_product and dtype_of(result) == "i64")


def _fits(group: Group, model: Model) -> bool:
    try:
        group.read(model)
    except Unfusable:
        return False
    return len(group.members) <= _MOST_MEMBERS


def is_worth_a_kernel(group: Group) -> bool:
    """Arithmetic on a few scalars stays with IREE, which folds it into its neighbours."""
    return any(nominal_count(one) >= 32 for op in group.members for one in op.operands)
