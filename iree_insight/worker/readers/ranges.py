"""The least and the greatest value that an integer, or a tensor of them, can hold."""

from collections.abc import Mapping, Sequence

import numpy as np
from iree.compiler import ir

from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.extents import Extents
from iree_insight.worker.readers.numbering import literal
from iree_insight.worker.readers.work import indexing_maps, loop_ranges

Range = tuple[int, int]
"""Both ends are read as signed, so a true `i1` is -1."""

_SAME_VALUES = (
    *("tensor.collapse_shape", "tensor.expand_shape", "tensor.cast", "tensor.extract_slice"),
    *("tensor.extract", "tensor.reshape", "flow.tensor.reshape", "iree_linalg_ext.gather"),
    *("linalg.transpose", "linalg.broadcast", "linalg.fill"),
    *("arith.extsi", "arith.trunci", "arith.index_cast"),
)
_SIGNED_LESS, _SIGNED_AT_LEAST = 2, 5


def integer_bits(value: ir.Value) -> int:
    """0 for what is not an integer or a tensor of them."""
    element = value.type.element_type if isinstance(value.type, ir.ShapedType) else value.type
    if isinstance(element, ir.IndexType):
        return 64
    return int(element.width) if isinstance(element, ir.IntegerType) else 0


def fits(values: Range, bits: int) -> bool:
    return -(1 << bits - 1) <= values[0] and values[1] < 1 << bits - 1


def sources_of(value: ir.Value) -> Sequence[ir.Value]:
    """What the value is computed from. For a value that is looked up, that is the table."""
    op = mlir.producer(value)
    if op is None:
        owner = value.owner.owner.operation
        is_input = owner.name == "linalg.generic" and value.arg_number < len(
            mlir.segments(owner)[0]
        )
        return [owner.operands[value.arg_number]] if is_input else []
    if op.name == "linalg.generic" and _writes_each_element_once(op, value.result_number):
        *_, terminator = mlir.children(op)
        return [terminator.operands[value.result_number]]
    return [op.operands[0]] if op.name in _SAME_VALUES else list(op.operands)


class Ranges:
    """`assumed` gives the range of some values, such as a function's arguments."""

    def __init__(self, assumed: Mapping[ir.Value, Range] | None = None) -> None:
        self._known: dict[ir.Value, Range] = dict(assumed or {})

    def of(self, value: ir.Value) -> Range:
        if value not in self._known:
            bits, found = integer_bits(value) or 64, self._derived(value)
            whole = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
            self._known[value] = found if found is not None and fits(found, bits) else whole
        return self._known[value]

    def _derived(self, value: ir.Value) -> Range | None:
        op = mlir.producer(value)
        if not integer_bits(value):
            return None
        if op is None or op.name in _SAME_VALUES or _is_elementwise(op, value):
            return next((self.of(one) for one in sources_of(value)), None)
        match op.name:
            case "arith.constant":
                return _of_constant(op)
            case "linalg.index":
                return _of_loop(op)
            case "arith.extui":
                low, high = self.of(op.operands[0])
                return (low, high) if low >= 0 else (0, 2 ** integer_bits(op.operands[0]) - 1)
            case "arith.select":
                condition, *arms = map(self.of, op.operands)
                taken = {(-1, -1): arms[:1], (0, 0): arms[1:]}.get(condition, arms)
                return min(low for low, _ in taken), max(high for _, high in taken)
        return self._of_two(op) if len(op.operands) == 2 else None

    def _of_two(self, op: ir.Operation) -> Range | None:
        if not op.name.startswith("arith."):
            return None
        (a, b), (c, d) = map(self.of, op.operands)
        match op.name:
            case "arith.addi":
                return a + c, b + d
            case "arith.subi":
                return a - d, b - c
            case "arith.muli":
                return min(corners := (a * c, a * d, b * c, b * d)), max(corners)
            case "arith.minsi":
                return min(a, c), min(b, d)
            case "arith.maxsi":
                return max(a, c), max(b, d)
            case "arith.remsi" | "arith.remui" if a >= 0 and c > 0:
                return 0, min(b, d - 1)
            case "arith.cmpi" if b < c or a >= d:
                is_less = -int(b < c)
                truth = {_SIGNED_LESS: is_less, _SIGNED_AT_LEAST: ~is_less}
                found = truth.get(op.attributes["predicate"].value)
                return None if found is None else (found, found)
        return None


def _is_elementwise(op: ir.Operation, result: ir.Value) -> bool:
    return op.name == "linalg.generic" and _writes_each_element_once(op, result.result_number)


def _writes_each_element_once(generic: ir.Operation, result: int) -> bool:
    """An element that is not written, such as one off a diagonal, keeps its initial value."""
    maps = (indexing_maps(generic) or [])[-len(generic.results) :]
    return bool(maps[result].is_permutation)


def _of_constant(op: ir.Operation) -> Range | None:
    if (number := literal(op)) is not None:
        return int(number), int(number)
    stored, bits = mlir.stored_value(op), integer_bits(op.results[0])
    if not isinstance(stored, ir.DenseElementsAttr) or bits not in (16, 32, 64):
        return None
    values = np.frombuffer(mlir.raw_data(stored), f"i{bits // 8}")
    return (int(values.min()), int(values.max())) if values.size else None


def _of_loop(index: ir.Operation) -> Range | None:
    generic = index.parent
    if not (maps := indexing_maps(generic)):
        return None
    count = loop_ranges(list(generic.operands), maps, Extents())[index.attributes["dim"].value]
    return (0, count.factor - 1) if count and not count.values else None
