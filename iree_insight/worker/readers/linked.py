"""The work and the traffic of one of our own kernels, from what it says of itself."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from iree.compiler import ir
from msgspec.structs import replace

from iree_insight.program.linked import ATTRIBUTE, LinkedLayer
from iree_insight.program.schema import Access, Count, TensorOp
from iree_insight.program.types import TensorType
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.extents import SUBSPAN, Extents


class Linked(NamedTuple):
    layer: LinkedLayer
    tensor_ops: tuple[TensorOp, ...]
    accesses: tuple[Access, ...]


def read_linked(
    body: Sequence[ir.Operation], bindings: Sequence[ir.Value], extents: Extents
) -> Linked | None:
    """None for any other kernel."""
    call = next((op for op in body if op.name == "func.call" and mlir.text(op, ATTRIBUTE)), None)
    if call is None:
        return None
    layer = msgspec.json.decode(mlir.text(call, ATTRIBUTE), type=LinkedLayer)

    def bound(count: Count | None) -> Count | None:
        values = (
            (extents.need(call.operands[position]) for position in count.values) if count else ()
        )
        return count and Count(count.factor, tuple(values))

    ops = (
        replace(op, parallel=(*map(bound, op.parallel),), reduction=(*map(bound, op.reduction),))
        for op in layer.tensor_ops
    )
    parts = (mlir.producer(one) for one in call.operands if isinstance(one.type, ir.MemRefType))
    subspans = [mlir.producer(one.operands[0]) for one in parts if one is not None]
    accesses = (
        Access(
            bindings.index(subspan.operands[0]),
            extents.need(subspan.operands[1]),
            buffer.write,
            TensorType(buffer.dtype, (None if buffer.extent.values else buffer.extent.factor,)),
            bound(buffer.extent),
            bound(buffer.touched),
        )
        for subspan, buffer in zip(subspans, layer.buffers, strict=False)
        if subspan is not None and subspan.name == SUBSPAN
    )
    return Linked(layer, tuple(ops), tuple(accesses))
