"""Arithmetic in f32, for a model that stores its values in f16 or bf16.

Weights, arguments and results keep their type, and a matmul still multiplies narrow operands. Sums
are kept in f32, and so is each value on its way from one elementwise op or reduction to the next.
A square, as in a variance, then has the range that it needs.
"""

from collections.abc import Iterator

from iree.compiler import ir

from iree_insight.worker.builder import emit
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.readers import mlir
from iree_insight.worker.rewrites.boundaries import convert_at_the_boundary
from iree_insight.worker.rewrites.rewrite import Rewrite

_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.cast")
_OF_ONE_TYPE = ("linalg.transpose", "linalg.broadcast", "linalg.softmax", "linalg.elementwise")
_WITH_THEIR_OWN_BODY = ("linalg.generic", "linalg.reduce", "linalg.map")
_ARITHMETIC = ("math.", "arith.add", "arith.sub", "arith.mul", "arith.div", "arith.m", "arith.rem")
_CASTS = ("arith.extf", "arith.truncf")
_OF_ANY_WIDTH = ("arith.", "math.", "affine.", "index.", "linalg.", "tensor.extract", "tensor.dim")


def _to_wide_arithmetic(compiler: Compiler) -> Iterator[ir.Operation]:
    widener = _Widener()
    for op in mlir.descendants(compiler.module):
        if _can_widen(op) and widener.visit(op):
            yield op
    yield from convert_at_the_boundary(compiler.module)


def _can_widen(op: ir.Operation) -> bool:
    """An op such as a pack cannot change its type on the way, and nor can a call in a body."""
    kinds = [result.type for result in op.results]
    if not any(isinstance(kind, ir.RankedTensorType) and _is_narrow(kind) for kind in kinds):
        return False
    if op.name in (*_RESHAPES, *_OF_ONE_TYPE):
        return not any(isinstance(one.type, ir.UnrankedTensorType) for one in op.operands)
    if not op.name.startswith("linalg.") or op.name == "linalg.fill" or not len(op.regions):
        return False
    body = (inner.name for inner in mlir.children(op))
    return all(name.startswith(_OF_ANY_WIDTH) and name != "arith.bitcast" for name in body)


def _is_narrow(kind: ir.Type) -> bool:
    element = kind.element_type if isinstance(kind, ir.ShapedType) else kind
    return isinstance(element, ir.F16Type | ir.BF16Type)


def _wide(kind: ir.Type) -> ir.Type:
    if not _is_narrow(kind):
        return kind
    wide = ir.F32Type.get()
    if isinstance(kind, ir.ShapedType):
        return ir.RankedTensorType.get(kind.shape, wide, loc=ir.Location.unknown())
    return wide


def _cast(before: ir.Operation, name: str, value: ir.Value, kind: ir.Type) -> ir.Value:
    place = ir.InsertionPoint(before)
    return ir.Operation.create(name, [kind], [value], loc=before.location, ip=place).result


class _Widener:
    """Each widened result is narrowed again, and `_wide` maps that to its wide form.

    A narrowing that only widened ops would read is then dead, and is dropped.
    """

    def __init__(self) -> None:
        self._wide: dict[ir.Value, ir.Value] = {}

    def visit(self, op: ir.Operation) -> bool:
        """Returns whether it was an op with arithmetic, and now computes in f32."""
        body = [inner.name for inner in mlir.descendants(op)]
        computes = op.name == "linalg.softmax" or any(n.startswith(_ARITHMETIC) for n in body)
        follows = any(value in self._wide for value in op.operands)
        if not (computes or follows):
            return False
        new = op.clone(ip=ir.InsertionPoint(op)).operation
        first_output = len(op.operands) - len(op.results)
        for position, value in enumerate(op.operands):
            if op.name in (*_RESHAPES, *_OF_ONE_TYPE) or position >= first_output:
                new.operands[position] = self._widened(value, new)
            elif op.name in _WITH_THEIR_OWN_BODY and not _is_product(op):
                new.operands[position] = self._wide.get(value, value)
        if len(new.regions):
            _widen_body(new)
        for old, result in zip(op.results, new.results, strict=True):
            result.set_type(_wide(old.type))
            narrow = _cast(op, "arith.truncf", result, old.type) if _is_narrow(old.type) else result
            old.replace_all_uses_with(narrow)
            self._wide[narrow] = result
        return computes

    def _widened(self, value: ir.Value, before: ir.Operation) -> ir.Value:
        """A tensor that is only a place to write, or one repeated value, is made anew."""
        if value in self._wide or not _is_narrow(value.type):
            return self._wide.get(value, value)
        source = mlir.producer(value)
        if source is not None and source.name == "tensor.empty":
            empty = source.clone(ip=ir.InsertionPoint(before)).operation
            empty.results[0].set_type(_wide(value.type))
            return empty.results[0]
        if source is not None and source.name == "linalg.fill":
            number, place = (self._widened(one, before) for one in source.operands)
            fill = f"linalg.fill ins(%in0 : {number.type}) outs(%in1 : {place.type})"
            return emit(before, f"%new = {fill} -> {place.type}", number, place)
        return _cast(before, "arith.extf", value, _wide(value.type))


def _is_product(op: ir.Operation) -> bool:
    """Whether it is a matmul or a convolution that is written as a generic op."""
    reduces = "reduction" in str(mlir.attribute(op, "iterator_types"))
    body = [inner.name for inner in mlir.children(op) if inner.name not in _CASTS]
    return reduces and len(op.operands) == 3 and body[:2] == ["arith.mulf", "arith.addf"]


def _widen_body(op: ir.Operation) -> None:
    """Every narrow value in the body becomes f32. One that comes from outside is extended."""
    block = op.regions[0].blocks[0]
    for argument, operand in zip(block.arguments, op.operands, strict=False):
        argument.set_type(getattr(operand.type, "element_type", operand.type))
    for inner in [*mlir.children(op)]:
        for position, value in enumerate(inner.operands):
            if _is_narrow(value.type) and not mlir.is_tensor(value.type):
                inner.operands[position] = _cast(inner, "arith.extf", value, _wide(value.type))
        if inner.name in ("arith.constant", "tensor.extract"):
            continue
        for result in inner.results:
            result.set_type(_wide(result.type))
        if inner.name in _CASTS and inner.operands[0].type == inner.results[0].type:
            inner.results[0].replace_all_uses_with(inner.operands[0])
            inner.erase()


REWRITE = Rewrite("wide-arithmetic", _to_wide_arithmetic)
