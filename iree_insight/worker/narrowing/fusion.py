"""Moves each widening that is left to IREE into the body of the op that reads it.

On its own, IREE makes a dispatch of a widening, and then runs that once and keeps the wide result.
"""

from collections.abc import Sequence

from iree.compiler import ir

from iree_insight.worker.builder import Text
from iree_insight.worker.linking.roles import Generic, dtype_of
from iree_insight.worker.narrowing.widening import MARK, new_generic
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.work import loops_of


def fuse_widenings(module: ir.Operation) -> None:
    for op in mlir.descendants(module, "linalg.generic"):
        if mlir.attribute(op, MARK) is None:
            continue
        for reader in dict.fromkeys(mlir.users(op.results[0])):
            if reader.name == "linalg.generic" and any(map(mlir.users, reader.results)):
                _fuse(Generic(op), Generic(reader))


def _fuse(widening: Generic, reader: Generic) -> None:
    position = reader.operands.index(widening.op.results[0])
    loops = loops_of(reader.maps[position])
    walks = [[loops[n] for n in loops_of(map)] for map in widening.maps[: widening.first_output]]
    parts = widening.operands[: widening.first_output]
    scales_later = _can_scale_the_sum(widening, reader, walks[-1])
    operands, maps = [*reader.operands], [*reader.maps]
    count = 1 if scales_later else len(parts)
    operands[position : position + 1] = parts[:count]
    maps[position : position + 1] = [
        ir.AffineMap.get(maps[0].n_dims, 0, [*map(ir.AffineDimExpr.get, walk)])
        for walk in walks[:count]
    ]
    if scales_later:
        operands[-1] = _zeros_like(operands[-1], reader.op)
    new = new_generic(reader.op, operands, maps, reader.summed)
    kinds = [getattr(one.type, "element_type", one.type) for one in operands]
    block = new.regions[0].blocks.append(*kinds, arg_locs=[reader.op.location] * len(kinds))
    arguments = [*block.arguments]
    values = dict(zip(widening.arguments, arguments[position : position + count], strict=False))
    body = widening.body[:-1] if scales_later else widening.body
    for copy in _copy(body, block, values):
        if copy.name == "linalg.index":
            loop = loops[copy.attributes["dim"].value]
            copy.attributes["dim"] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), loop)
    arguments[position : position + count] = [values[body[-1].results[0]]]
    _copy([*mlir.children(reader.op)], block, dict(zip(reader.arguments, arguments, strict=True)))
    results = [_scaled(new, reader, parts[-1], walks[-1])] if scales_later else new.results
    for old, result in zip(reader.op.results, results, strict=True):
        old.replace_all_uses_with(result)


def _can_scale_the_sum(widening: Generic, reader: Generic, walk: Sequence[int]) -> bool:
    """A channel's scale can be taken out of a plain sum of products.

    What is left has only a cast, so IREE still takes it for a matmul or a convolution.
    """
    names = [[op.name for op in one.body if op.name != "arith.extsi"] for one in (widening, reader)]
    if names != [["arith.sitofp", "arith.mulf"], ["arith.mulf", "arith.addf"]]:
        return False
    product, total = reader.body
    is_plain = {*product.operands} == {*reader.arguments[:2]} and len(reader.arguments) == 3
    is_plain &= {*total.operands} == {product.results[0], reader.arguments[-1]}
    is_plain &= reader.yielded == [*total.results]
    return is_plain and {*walk}.isdisjoint(reader.summed)


def _copy(
    ops: Sequence[ir.Operation], block: ir.Block, values: dict[ir.Value, ir.Value]
) -> list[ir.Operation]:
    """Appends them to the block. `values` gains the copy of each result."""
    copies = [op.clone(ip=ir.InsertionPoint(block)).operation for op in ops]
    for op, copy in zip(ops, copies, strict=True):
        for inner in (copy, *mlir.descendants(copy)):
            for position, operand in enumerate(inner.operands):
                inner.operands[position] = values.get(operand, operand)
        values.update(zip(op.results, copy.results, strict=True))
    return copies


def _zeros_like(value: ir.Value, before: ir.Operation) -> ir.Value:
    text = Text()
    empty = text.add(f"tensor.empty({', '.join(text.sizes(value))}) : {value.type}")
    zero = text.add("arith.constant 0.0 : f32")
    text.add(f"linalg.fill ins({zero} : f32) outs({empty} : {value.type}) -> {value.type}")
    return text.insert(before)[0]


def _scaled(sums: ir.Operation, reader: Generic, scales: ir.Value, walk: Sequence[int]) -> ir.Value:
    """The sums times their scales, added to what the reader began with."""
    text, start = Text(), reader.operands[-1]
    results = reader.maps[-1].results
    axes = [one.position if isinstance(one, ir.AffineDimExpr) else None for one in results]
    inputs: list[tuple[ir.Value, Sequence[int | None]]] = [(sums.results[0], axes), (scales, walk)]
    inputs += [] if _is_zero(start) else [(start, axes)]
    empty = text.add(f"tensor.empty({', '.join(text.sizes(start))}) : {start.type}")
    operands = [(text.given(value), str(value.type), own) for value, own in inputs]
    with text.generic(operands, (empty, str(start.type), axes)) as (total, scale, *rest):
        total = text.add(f"arith.mulf {total}, {scale} : f32")
        if rest[1:]:
            total = text.add(f"arith.addf {total}, {rest[0]} : f32")
        text.lines.append(f"linalg.yield {total} : {dtype_of(start)}")
    return text.insert(reader.op)[0]


def _is_zero(value: ir.Value) -> bool:
    fill = mlir.producer(value)
    number = mlir.producer(fill.operands[0]) if fill and fill.name == "linalg.fill" else None
    stored = mlir.stored_value(number) if number and number.name == "arith.constant" else None
    return isinstance(stored, ir.FloatAttr) and stored.value == 0
