"""The layers of a model, in order. Each reads its inputs in the layouts that earlier ones chose."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import xxhash
from iree.compiler import ir

from iree_insight.derived import derived
from iree_insight.linked import rivals
from iree_insight.linked.attention import attention_of
from iree_insight.linked.expression import Node, find, widest_load
from iree_insight.linked.index import Index, position
from iree_insight.linked.nest import Layout, Nest, Store, is_product
from iree_insight.linked.product import product_of
from iree_insight.worker.linking.grouping import Group, is_worth_a_kernel
from iree_insight.worker.linking.reading import Model, Place, Reader, Unfusable
from iree_insight.worker.linking.roles import dtype_of
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.work import indexing_maps

_FEWEST_CHANNELS = 8


@dataclass(eq=False)
class Layer:
    """It does the work of its `ops`, `repeats` times, and is called just before its `anchor`.

    It gives the `results`. One with no ops is a change of layout, and replaces nothing.
    """

    kind: str
    ops: Sequence[ir.Operation]
    anchor: ir.Operation
    results: dict[ir.Value, Place]
    nests: Sequence[Nest]
    rivals: Callable[[], rivals.Rivals]
    repeats: Index = Index.of(1)  # noqa: RUF009

    @property
    @derived
    def key(self) -> str:
        """From its structure, types and shapes. No name, weight or layout has a part in it."""

        def structure(op: ir.Operation) -> Iterator[str]:
            yield from (op.name, *(mlir.spelling(one.type) for one in (*op.operands, *op.results)))
            yield from map(str, indexing_maps(op) or ())
            yield from (one.name for one in mlir.children(op) if one.name != "arith.constant")

        parts = [self.kind, *(mlir.spelling(one.type) for one in self.results)]
        parts += [part for op in self.ops for part in structure(op)]
        parts += sorted({one.dtype for nest in self.nests for one in find("load", nest.values)})
        return xxhash.xxh3_64_hexdigest(" ".join(parts).encode())


def nest_of(value: Node, place: Place) -> Nest:
    loops = place.layout.order
    return Nest(loops, (Store(place.buffer, position(loops), value),))


def layers_of(group: Group, model: Model, *, relays: bool = True) -> list[Layer]:
    """The group's own layer comes last. It has none if it is better left to IREE."""
    if not is_worth_a_kernel(group):
        return []
    try:
        value, layout = group.read(model)
        place = model.new_place(dtype_of(group.result), layout)
        nest = nest_of(value, place)
        if relays and (change := _channels_last(nest, group, model)):
            return [change, *layers_of(group, model, relays=False)]
    except Unfusable:
        return []
    model.places[group.result] = place
    kind = _kind(nest, group, model)
    return [_layer(kind, group.members[::-1], group.members[0], group.result, nest, model)]


def _layer(
    kind: str,
    ops: Sequence[ir.Operation],
    anchor: ir.Operation,
    result: ir.Value,
    nest: Nest,
    model: Model,
) -> Layer:
    results = {result: model.places[result]}
    return Layer(kind, ops, anchor, results, [nest], lambda: rivals.of_nest(nest, model.cpu))


def _kind(nest: Nest, group: Group, model: Model) -> str:
    if not (sums := nest.reductions):
        return "elementwise"
    if sums[0].loops != {*nest.loops}:
        return "softmax" if find("math.exp", sums) else "norm"
    generics = (model.roles.generic(op) for op in group.members if op.name == "linalg.generic")
    has_window = any(one.has_window for one in generics)
    if is_product(sums[0]) or (has_window and sums[0].args[0].op.startswith("arith.mul")):
        return "conv" if has_window else "matmul"
    return "pooling" if has_window else "reduction"


def _channels_last(nest: Nest, group: Group, model: Model) -> Layer | None:
    """A copy of an image that a window reads many times across its channels, with those last."""
    product = product_of(nest)
    image = widest_load([product.left] if product else nest.reductions)
    if image is None or image.buffer.is_constant or not image.guards:
        return None
    tested = frozenset().union(*(guard.loops for guard in image.guards))
    loops = product.total.bound if product else nest.loops[1:]
    steps = [image.offset.stride(loop) for loop in loops if loop not in tested]
    owners = (value for value, place in model.places.items() if place.buffer is image.buffer)
    value = model.values.get(image.buffer) or next(owners)
    old = model.place(value).layout
    channels = [loop for loop in old.order[:-1] if position(old.order).stride(loop) in steps]
    if 1 in steps or not channels or channels[-1].extent.nominal < _FEWEST_CHANNELS:
        return None
    axis = next(axis for axis in old.axes if channels[-1] in axis)
    layout = Layout(old.axes, tuple(sorted(old.order, key=lambda loop: loop in axis)))
    copied = Reader(model).element(value, layout)
    model.places[value] = place = model.new_place(image.dtype, layout)
    return _layer("transpose", [], group.members[0], value, nest_of(copied, place), model)


def with_attention(layers: Sequence[Layer], model: Model) -> list[Layer]:
    """With one layer in the place of each three that make an attention."""
    owners = {op: layer for layer in layers for op in layer.ops}

    def only_reader(layer: Layer | None) -> Layer | None:
        if layer is None or not layer.ops or len(layer.nests) != 1:
            return None
        readers = {owners.get(op) for value in layer.results for op in model.roles.readers(value)}
        return readers.pop() if len(readers) == 1 else None

    fused: dict[Layer, Layer | None] = {}
    for first in (one for one in layers if one.kind == "matmul"):
        middle = only_reader(first)
        last = only_reader(middle)
        if not (middle and last and last.kind == "matmul"):
            continue
        if not fused.keys().isdisjoint((first, middle, last)):  # Scores may sum two products.
            continue
        nests = [one.nests[0] for one in (first, middle, last)]
        if attention := attention_of(*(nest.merged() for nest in nests)):
            ops = [*first.ops, *middle.ops, *last.ops]
            own = functools.partial(rivals.of_attention, attention, model.cpu)
            whole = Layer("attention", ops, last.anchor, last.results, nests, own)
            fused |= {first: None, middle: None, last: whole}
    return [kept for layer in layers if (kept := fused.get(layer, layer))]
