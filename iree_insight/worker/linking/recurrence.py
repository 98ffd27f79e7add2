"""A loop of small layers, such as an LSTM, as one layer that runs all of its steps."""

import functools

from iree.compiler import ir

from iree_insight.linked import rivals
from iree_insight.linked.expression import find
from iree_insight.linked.index import Index, points, position
from iree_insight.linked.nest import Layout, Nest, Store
from iree_insight.worker.linking.grouping import groups_in
from iree_insight.worker.linking.layers import Layer, nest_of
from iree_insight.worker.linking.reading import Model, Place, Reader, Unfusable
from iree_insight.worker.linking.roles import dtype_of, is_plain
from iree_insight.worker.readers import mlir

LOOP = "scf.for"
# A step with more multiply-adds than this gains more from several cores than from one dispatch.
_MOST_WORK = 1 << 20
_MOST_INPUTS = 26


def recurrence_of(loop: ir.Operation, model: Model) -> Layer | None:
    places = dict(model.places)
    try:
        return _recurrence(loop, model)
    except Unfusable:
        model.places = places
        return None
    finally:
        model.scalars.clear()


def _recurrence(loop: ir.Operation, model: Model) -> Layer:
    block = loop.regions[0].blocks[0]
    (variable, *carried), (*body, last) = block.arguments, mlir.children(loop)
    start, end, step = map(model.shapes.number, loop.operands[:3])
    is_counted = start == 0 and step == 1 and end.is_not_negative
    if not (
        is_counted and carried and all(is_plain(one) and dtype_of(one) != "i1" for one in carried)
    ):
        raise Unfusable
    tensors = [one for op in body for one in op.results if mlir.is_tensor(one.type)]
    if any(
        not op.name.startswith(("linalg.", "tensor.", "arith.", "affine.")) for op in body
    ) or any(mlir.DYNAMIC in one.type.shape for one in tensors if one not in last.operands):
        raise Unfusable
    model.scalars[variable] = Index.of(rivals.STEP)
    before, steps, temporaries, results = list[Nest](), list[Nest](), [], {}
    for argument, initial, result in zip(carried, loop.operands[3:], loop.results, strict=True):
        place = model.new_place(dtype_of(result), Layout.row_major(model.shapes.of(initial)))
        before.append(nest_of(Reader(model).element(initial, place.layout), place))
        model.places[argument] = results[result] = place
    groups = groups_in(block, model)
    for group in groups:
        value, layout = group.read(model)
        model.places[group.result] = place = model.new_place(value.dtype, layout)
        steps.append(nest_of(value, place))
        temporaries.append(place.buffer)
    updates = [_update(*pair, model) for pair in zip(carried, last.operands, strict=True)]
    nests, states = [*before, *steps, *updates], [place.buffer for place in results.values()]
    inputs = {one.buffer for nest in nests for one in find("load", nest.values)}
    outside = [model.values[one] for one in inputs if one in model.values]
    is_unread = any(value in tensors for value in outside)
    reads_a_state = any(one.buffer in states for n in updates for one in find("load", n.values))
    work = sum(
        points([*one.loops, *one.bound]).nominal for nest in steps for one in nest.reductions
    )
    if is_unread or reads_a_state or not 0 < work <= _MOST_WORK or len(inputs) > _MOST_INPUTS:
        raise Unfusable
    model.places.update(results)
    ops = [op for group in groups for op in reversed(group.members)]
    own = functools.partial(rivals.of_recurrence, end, before, [*steps, *updates], temporaries)
    return Layer("recurrence", ops, loop, results, nests, own, end)


def _update(carried: ir.Value, new: ir.Value, model: Model) -> Nest:
    """What a step writes into a tensor that the loop carries: a slice of it, or else all."""
    place: Place = model.places[carried]
    reader, op = Reader(model), mlir.producer(new)
    if op is None or op.name != "tensor.insert_slice" or op.operands[1] != carried:
        return nest_of(reader.element(new, place.layout), place)
    layout = Layout.row_major(model.shapes.of(op.operands[0]))
    starts, _, steps, axes = reader.slice(op, len(layout.axes))
    at = dict(zip(axes, map(position, layout.axes), strict=True))
    point = [start + steps[n] * at.get(n, 0) for n, start in enumerate(starts)]
    value = reader.element(op.operands[0], layout)
    return Nest(layout.order, (Store(place.buffer, place.layout.offset(point), value),))
