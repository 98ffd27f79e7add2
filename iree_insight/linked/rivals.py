"""The rival implementations of each kind of layer, by name, with the most promising first."""

from collections.abc import Callable, Sequence
from functools import partial

from iree_insight.linked import attention, tiled, vectorised, winograd
from iree_insight.linked.cpu import Cpu
from iree_insight.linked.expression import Buffer, Node
from iree_insight.linked.index import Index, Loop, Size, points
from iree_insight.linked.nest import Nest
from iree_insight.linked.printer import Scope
from iree_insight.linked.product import product_of

Implementation = Callable[[Scope], Index]
"""Prints the items from the C++ variables `first` to `last`, and returns how many there are."""
Rivals = dict[str, Implementation]

STEP = Size("step", is_local=True)
"""The variable of a recurrence's loop."""


def of_nest(nest: Nest, cpu: Cpu) -> Rivals:
    merged = nest.merged()
    product, unmerged = product_of(merged), product_of(nest)
    if not (product and unmerged and tiled.applies_to(product, cpu)):
        styles = vectorised.styles(merged, cpu)
        return {str(one): partial(vectorised.emit, nest=merged, style=one) for one in styles}
    likely, possible = (
        [(str(one), partial(winograd.emit, product=unmerged, style=one)) for one in part]
        for part in winograd.styles(unmerged, cpu)
    )
    first, *others = (
        (str(one), partial(tiled.emit, product=product, style=one))
        for one in tiled.styles(product, cpu)
    )
    return dict([*likely, first, *possible, *others])


def of_attention(layer: attention.Attention, cpu: Cpu) -> Rivals:
    styles = attention.styles(layer, cpu)
    return {str(one): partial(attention.emit, attention=layer, style=one) for one in styles}


def of_recurrence(
    steps: Index, before: Sequence[Nest], body: Sequence[Nest], temporaries: Sequence[Buffer]
) -> Rivals:
    """A whole loop in one workgroup, since each of its steps is too short to share out."""

    def whole(scope: Scope, nest: Nest) -> None:
        with scope.block() as stage:
            items = next(iter(of_nest(nest, scope.code.cpu).values()))(stage)
            stage.lines.insert(0, f"const long first = 0, last = {stage.index(items)};")

    def emit(scope: Scope) -> Index:
        for buffer in temporaries:
            scope.code.in_scratch(buffer)
        for nest in before:
            whole(scope, nest)
        with scope.loop(Loop(STEP.key, steps)) as step:
            for nest in body:
                whole(step, nest)
        return Index.of(1)

    return {"one loop": emit}


def of_top_k(
    rows: Sequence[Loop],
    column: Loop,
    value: Node,
    k: Index,
    results: Sequence[Buffer | None],
    *,
    largest: bool,
) -> Rivals:
    """`results` are the values and their places, `k` for each row. An unused one is None."""

    def emit(scope: Scope) -> Index:
        row = Loop("row", points(rows))
        with scope.loop(row, "first", "last") as body:
            body.declare(rows, row)
            opening = f"auto element = [&](long {column.name}) INLINE"
            with body.block(opening, [column], closing=";") as element:
                element.add(f"return {element.value(value)}[0];")
            sizes = [body.index(one) for one in (column.extent, k)]
            pointers = [
                body.pointer(one, row.index * k) if one else scope.code.scratch(dtype, k).name
                for one, dtype in zip(results, ("f32", "i32"), strict=True)
            ]
            arguments = ", ".join(["element", *sizes, *pointers])
            body.add(f"if ({sizes[1]}) top_k<{str(largest).lower()}>({arguments});")
        return row.extent

    return {"insertion": emit}
