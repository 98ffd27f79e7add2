"""Integer matmuls in the narrowest types that give the same result.

ONNX's `MatMulInteger` subtracts its zero points in 32 bits, and is then lowered to a product of
32-bit operands that sums in 64. The operands are differences of bytes, so 16 bits hold them.
"""

from collections.abc import Iterator

from iree.compiler import ir

from iree_insight.worker.builder import emit
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.ranges import Ranges, fits, integer_bits
from iree_insight.worker.rewrites.rewrite import Rewrite

_MATMULS = ("linalg.matmul", "linalg.batch_matmul")


def _narrow_matmuls(compiler: Compiler) -> Iterator[ir.Operation]:
    known = Ranges()
    for op in mlir.descendants(compiler.module):
        is_wide = op.name in _MATMULS and all(integer_bits(value) > 16 for value in op.operands)
        if is_wide and _narrow(op, known):
            yield op


def _narrow(op: ir.Operation, known: Ranges) -> bool:
    left, right, initial = op.operands
    ranges = known.of(left), known.of(right)
    bits = next((n for n in (8, 16) if all(fits(one, n) for one in ranges)), None)
    if bits is None or known.of(initial) != (0, 0) or "unsigned" in str(mlir.attribute(op, "cast")):
        return False
    if mlir.attribute(op, "indexing_maps") is not None and "indexing_maps" in op.get_asm(
        use_local_scope=True
    ):
        return False
    depth, most = left.type.shape[-1], max(map(abs, ranges[0])) * max(map(abs, ranges[1]))
    if integer_bits(initial) > 32 and not 0 <= depth * most < 2**31:  # A dynamic depth is negative.
        return False

    def cast(name: str, value: ir.Value, width: int) -> ir.Value:
        if integer_bits(value) == width:
            return value
        kind = ir.RankedTensorType.get(
            value.type.shape, ir.IntegerType.get_signless(width), loc=op.location
        )
        return emit(op, f"%new = {name} %in0 : {value.type} to {kind}", value)

    left, right = cast("arith.trunci", left, bits), cast("arith.trunci", right, bits)
    kind = ir.RankedTensorType.get(
        initial.type.shape, ir.IntegerType.get_signless(32), loc=op.location
    )
    dynamic = [axis for axis in range(kind.rank) if kind.is_dynamic_dim(axis)]
    lines = [
        *(f"%axis{n} = arith.constant {n} : index" for n in dynamic),
        *(f"%size{n} = tensor.dim %in2, %axis{n} : {initial.type}" for n in dynamic),
        f"%empty = tensor.empty({', '.join(f'%size{n}' for n in dynamic)}) : {kind}",
        "%zero = arith.constant 0 : i32",
        f"%zeros = linalg.fill ins(%zero : i32) outs(%empty : {kind}) -> {kind}",
        f"%new = {op.name} ins(%in0, %in1 : {left.type}, {right.type})"
        f" outs(%zeros : {kind}) -> {kind}",
    ]
    product = emit(op, "\n".join(lines), left, right, initial)
    op.results[0].replace_all_uses_with(cast("arith.extsi", product, integer_bits(initial)))
    return True


REWRITE = Rewrite("narrow-integers", _narrow_matmuls)
