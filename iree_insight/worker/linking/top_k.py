"""A sort of which only the first few results are used, as one layer."""

import functools

from iree.compiler import ir

from iree_insight.linked import rivals
from iree_insight.linked.index import Index
from iree_insight.linked.nest import Layout
from iree_insight.worker.linking.layers import Layer
from iree_insight.worker.linking.reading import Model, Reader, Unfusable
from iree_insight.worker.linking.roles import dtype_of
from iree_insight.worker.readers import mlir

SORT = "iree_linalg_ext.sort"
# By the predicate with which a value goes before another: `ogt`, `oge`, `olt` and `ole`.
_LARGEST_FIRST = {2: True, 3: True, 4: False, 5: False}


def top_k_of(sort: ir.Operation, model: Model) -> Layer | None:
    if [*map(dtype_of, sort.results)] not in (["f32", "i64"], ["f32", "i32"]):
        return None
    axis, shape = sort.attributes["dimension"].value, model.shapes.of(sort.results[0])
    cuts = [*map(mlir.users, sort.results)]
    slices = [op for users in cuts for op in users]
    sizes = {_kept(op, shape, axis, model) for op in slices}
    largest = _is_largest_first(sort)
    if len(sizes) != 1 or not (k := sizes.pop()) or largest is None or max(map(len, cuts)) > 1:
        return None
    layout = Layout.row_major(shape)
    if not layout.axes[axis] or not all(cuts):
        return None
    [column], places = layout.axes[axis], mlir.producer(sort.operands[1])
    try:
        value = Reader(model).element(sort.operands[0], layout)
        place = Reader(model, [places]).element(sort.operands[1], layout)
    except Unfusable:
        return None
    if place.op != "index" or place.offset != column.index:
        return None
    kept = Layout.row_major([Index.of(k) if n == axis else size for n, size in enumerate(shape)])
    kept = Layout(kept.axes, tuple(sorted(kept.order, key=lambda loop: loop in kept.axes[axis])))
    results = {op.results[0]: model.new_place(dtype_of(op.results[0]), kept) for op in slices}
    model.places.update(results)
    rows, buffers = (
        [one for one in layout.order if one != column],
        [p.buffer for p in results.values()],
    )
    own = functools.partial(rivals.of_top_k, rows, column, value, buffers, largest=largest)
    return Layer("top_k", [sort], sort, results, [], own)


def _kept(op: ir.Operation, shape: list[Index], axis: int, model: Model) -> int | None:
    """How many elements a slice keeps from the start of each row, if it keeps every row."""
    if op.name != "tensor.extract_slice" or op.results[0].type.rank != len(shape):
        return None
    starts, sizes, steps, _ = Reader(model).slice(op, len(shape))
    is_whole = all(size == shape[n] for n, size in enumerate(sizes) if n != axis)
    is_head = all(start == 0 for start in starts) and all(step == 1 for step in steps)
    return sizes[axis].constant if is_whole and is_head else None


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
