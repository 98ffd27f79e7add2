"""A sort of which only the first few results are used, as one layer."""

import functools

from iree.compiler import ir

from iree_insight.linked import rivals
from iree_insight.linked.index import Index
from iree_insight.linked.nest import Layout
from iree_insight.worker.linking.layers import Layer, nest_of
from iree_insight.worker.linking.reading import Model, Place, Reader, Unfusable
from iree_insight.worker.linking.roles import dtype_of
from iree_insight.worker.readers import mlir

SORT = "iree_linalg_ext.sort"
# By the predicate with which a value goes before another: `ogt`, `oge`, `olt` and `ole`.
_LARGEST_FIRST = {2: True, 3: True, 4: False, 5: False}


def top_k_of(sort: ir.Operation, model: Model) -> Layer | None:
    if [*map(dtype_of, sort.results)] not in (["f32"], ["f32", "i64"], ["f32", "i32"]):
        return None
    axis, shape = sort.attributes["dimension"].value, model.shapes.of(sort.results[0])
    cuts = [*map(mlir.users, sort.results)]
    slices = [op for users in cuts for op in users]
    sizes = {_kept(op, shape, axis, model) if op.block == sort.block else None for op in slices}
    largest, layout = _is_largest_first(sort), Layout.row_major(shape)
    if len(sizes) != 1 or (k := sizes.pop()) is None or largest is None or max(map(len, cuts)) > 1:
        return None
    if not layout.axes[axis]:
        return None
    [column], (values, *places) = layout.axes[axis], sort.operands[: len(cuts)]
    try:
        value = Reader(model).element(values, layout)
        numbers = [Reader(model, [mlir.producer(one)]).element(one, layout) for one in places]
    except Unfusable:
        return None
    if any(one.op != "index" or one.offset != column.index for one in numbers):
        return None
    kept = Layout.row_major([k if n == axis else size for n, size in enumerate(shape)])
    kept = Layout(kept.axes, tuple(sorted(kept.order, key=lambda loop: loop in kept.axes[axis])))
    results = {op.results[0]: model.new_place(dtype_of(op.results[0]), kept) for op in slices}
    model.places.update(results)
    rows = [one for one in layout.order if one != column]
    buffers = [results[users[0].results[0]].buffer if users else None for users in cuts]
    buffers += [None] * (not places)
    own = functools.partial(rivals.of_top_k, rows, column, value, k, buffers, largest=largest)
    reading = nest_of(value, Place(results[slices[0].results[0]].buffer, layout))
    # The sort itself may come before the ops that compute k.
    first = next(view.operation for view in sort.block.operations if view.operation in slices)
    return Layer("top_k", [sort], first, results, [reading], own)


def _kept(op: ir.Operation, shape: list[Index], axis: int, model: Model) -> Index | None:
    """How many elements a slice keeps from the start of each row, if it keeps every row."""
    if op.name != "tensor.extract_slice" or op.results[0].type.rank != len(shape):
        return None
    starts, sizes, steps, _ = Reader(model).slice(op, len(shape))
    is_whole = all(size == shape[n] for n, size in enumerate(sizes) if n != axis)
    is_head = all(start == 0 for start in starts) and all(step == 1 for step in steps)
    return sizes[axis] if is_whole and is_head and sizes[axis] != 0 else None


def _is_largest_first(sort: ir.Operation) -> bool | None:
    """None unless it orders by value, and leaves equal values in the order of their places."""
    left, right, *places = sort.regions[0].blocks[0].arguments
    body = [*mlir.children(sort)]
    names = [op.name.removeprefix("arith.") for op in body[:-1]]
    if names not in (["cmpf"], ["cmpf", "cmpf", "xori", "cmpi", "select"]):
        return None
    ties = [op for op in body if op.name == "arith.cmpi"]
    is_stable = all(
        [*op.operands] == places and op.attributes["predicate"].value == 2 for op in ties
    )
    is_in_order = [*body[0].operands] == [left, right]
    return (
        _LARGEST_FIRST.get(body[0].attributes["predicate"].value)
        if is_stable and is_in_order
        else None
    )
