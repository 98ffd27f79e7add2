"""Conversions at the boundary of a model whose floats a flag has demoted.

For ONNX and PyTorch, IREE leaves the arguments and results in their old type, and takes the bytes
of one type for those of the other.
"""

from collections.abc import Iterator

from iree.compiler import ir

from iree_insight.worker.builder import emit
from iree_insight.worker.readers import mlir


def convert_at_the_boundary(module: ir.Operation) -> Iterator[ir.Operation]:
    for op in mlir.descendants(module, "hal.tensor.import"):
        value, outside = op.results[0], op.attributes["target_encoding"].value
        if _is_demoted(value.type, outside):
            uses, inside = [(use.owner, use.operand_number) for use in value.uses], value.type
            value.set_type(outside)
            narrow = ir.Operation.create(
                "arith.truncf", [inside], [value], loc=op.location, ip=ir.InsertionPoint.after(op)
            )
            for user, position in uses:
                user.operands[position] = narrow.result
            yield op
    for op in mlir.descendants(module, "hal.tensor.export"):
        value, outside = op.operands[0], op.attributes["source_encoding"].value
        barrier = mlir.producer(value)
        if _is_demoted(value.type, outside) and barrier and barrier.name == "hal.tensor.barrier":
            position = [*barrier.results].index(value)
            body = f"%wide = arith.extf %in0 : {value.type} to {outside}"
            barrier.operands[position] = emit(barrier, body, barrier.operands[position])
            value.set_type(outside)
            yield op


def _is_demoted(inside: ir.Type, outside: ir.Type) -> bool:
    if not all(isinstance(kind, ir.RankedTensorType) for kind in (inside, outside)):
        return False
    narrow, wide = inside.element_type, outside.element_type
    are_floats = isinstance(narrow, ir.FloatType) and isinstance(wide, ir.FloatType)
    return bool(are_floats and inside.shape == outside.shape and narrow.width < wide.width)
