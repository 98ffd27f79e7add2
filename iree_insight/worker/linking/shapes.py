"""The shapes of a model's tensors as indices, and the way back from an index to IR."""

import functools
import operator
from collections.abc import Callable, Sequence

from iree.compiler import ir

from iree_insight.linked.index import Index, Quotient, Size, product
from iree_insight.worker.builder import Text
from iree_insight.worker.readers import mlir

_ARITHMETIC = {"arith.addi": operator.add, "arith.subi": operator.sub, "arith.muli": operator.mul}
_QUOTIENTS = ("arith.divsi", "arith.divui", "arith.floordivsi")
_EXTREMES = ("arith.maxsi", "arith.maxui", "arith.minsi", "arith.minui")
_AFFINE: dict[type, Callable[[Index, Index], Index]] = {
    ir.AffineAddExpr: operator.add,
    ir.AffineMulExpr: operator.mul,
    ir.AffineModExpr: operator.mod,
    ir.AffineFloorDivExpr: operator.floordiv,
    ir.AffineCeilDivExpr: lambda a, b: (a + b - 1) // b,
}


def affine(
    expression: ir.AffineExpr, dims: Sequence[Index], symbols: Sequence[Index] = ()
) -> Index:
    if isinstance(expression, ir.AffineDimExpr):
        return dims[int(expression.position)]
    if isinstance(expression, ir.AffineSymbolExpr):
        return symbols[int(expression.position)]
    if isinstance(expression, ir.AffineConstantExpr):
        return Index.of(int(expression.value))
    sides = (affine(side, dims, symbols) for side in (expression.lhs, expression.rhs))
    return _AFFINE[type(expression)](*sides)


def applied(op: ir.Operation, operands: Sequence[Index]) -> Index:
    """The result of an `affine.apply`."""
    map = op.attributes["map"].value
    return affine(map.results[0], operands[: map.n_dims], operands[map.n_dims :])


def groups_of(reshape: ir.Operation) -> list[list[int]]:
    return [[axis.value for axis in group] for group in reshape.attributes["reassociation"]]


class Shapes:
    """Sizes that the IR computes from the same values are equal here too."""

    def __init__(self) -> None:
        self._sizes: dict[ir.Value | tuple[ir.Value, int] | Index, Size] = {}
        self._meanings: dict[Size, ir.Value | tuple[ir.Value, int] | Index] = {}
        self.of = functools.cache(self._shape)
        self.exact = functools.cache(self._exact)

    def size(self, meaning: ir.Value | tuple[ir.Value, int] | Index) -> Size:
        """One name for a scalar, for an axis of a tensor, or for a sum of other sizes."""
        size = self._sizes.setdefault(meaning, Size(f"size{len(self._sizes)}"))
        self._meanings[size] = meaning
        return size

    def number(self, value: ir.Value) -> Index:
        """A scalar that the IR uses as a size or an offset."""
        return self.exact(value) or Index.of(self.size(value))

    def mixed(
        self,
        op: ir.Operation,
        attribute: str,
        values: Sequence[ir.Value],
        number: Callable[[ir.Value], Index] | None = None,
    ) -> list[Index]:
        """A list of which the attribute has the static entries, and `values` the others."""
        dynamic = map(number or self.number, values)
        return [
            next(dynamic) if n == mlir.DYNAMIC else Index.of(n) for n in op.attributes[attribute]
        ]

    def _exact(self, value: ir.Value) -> Index | None:
        """None for an integer that does not follow from sizes, and so may be negative."""
        if (op := mlir.producer(value)) is None:
            return None
        if op.name == "arith.constant":
            number = op.attributes["value"]
            return Index.of(int(number.value)) if isinstance(number, ir.IntegerAttr) else None
        if op.name == "hal.buffer_view.dim":
            return Index.of(self.size(value))
        if op.name == "tensor.dim":
            axis = self.number(op.operands[1]).constant
            return Index.of(self.size(value)) if axis is None else self.of(op.operands[0])[axis]
        if mlir.spelling(value.type) not in ("index", "i64"):
            return None
        known = [one for one in map(self.exact, op.operands) if one is not None]
        if len(known) < len(op.operands):
            return None
        if op.name in ("arith.index_cast", "affine.apply"):
            return applied(op, known) if op.name == "affine.apply" else known[0]
        if op.name in _ARITHMETIC:
            return _ARITHMETIC[op.name](*known)  # type: ignore[no-any-return]
        if not all(one.is_not_negative for one in known):
            return None
        if op.name in _EXTREMES:
            ordered = ((a, b) for a, b in (known, known[::-1]) if (b - a).is_not_negative)
            ends = next(ordered, None)
            return ends[op.name.startswith("arith.max")] if ends else Index.of(self.size(value))
        return known[0] // known[1] if op.name in _QUOTIENTS and known[1] != 0 else None

    def _shape(self, value: ir.Value) -> list[Index]:
        static = value.type.shape
        found = self._dynamic(value) if mlir.DYNAMIC in static else None
        return [
            Index.of(size if size != mlir.DYNAMIC else found[n] if found else self.size((value, n)))
            for n, size in enumerate(static)
        ]

    def _dynamic(self, value: ir.Value) -> list[Index] | None:
        if (op := mlir.producer(value)) is None:
            return None
        operands = [*op.operands]
        match op.name:
            case "tensor.empty" | "hal.tensor.import":
                dynamic = (one for one in operands if mlir.spelling(one.type) == "index")
                shape = value.type.shape
                return [self.number(next(dynamic)) if n < 0 else Index.of(n) for n in shape]
            case "linalg.generic" | "iree_linalg_ext.sort":
                return self.of(operands[value.result_number - len(op.results)])
            case "tensor.cast" if isinstance(operands[0].type, ir.RankedTensorType):
                return self.of(operands[0])
            case "tensor.insert_slice":
                return self.of(operands[1])
            case "tensor.collapse_shape":
                source = self.of(operands[0])
                return [product(source[axis] for axis in group) for group in groups_of(op)]
            case "tensor.expand_shape":
                return self.mixed(op, "static_output_shape", operands[1:])
            case "tensor.reshape":
                sizes = mlir.producer(operands[1])
                is_listed = sizes is not None and sizes.name == "tensor.from_elements"
                return [*map(self.number, sizes.operands)] if sizes and is_listed else None
            case "tensor.extract_slice" if value.type.rank == operands[0].type.rank:
                return self.mixed(op, "static_sizes", mlir.segments(op)[2])
            case "tensor.pad":
                _, low, high = mlir.segments(op)
                sides = self.mixed(op, "static_low", low), self.mixed(op, "static_high", high)
                return [a + b + c for a, b, c in zip(self.of(operands[0]), *sides, strict=True)]
            case "tensor.concat":
                axis, shape = op.attributes["dim"].value, [*self.of(operands[0])]
                shape[axis] = sum((self.of(one)[axis] for one in operands), Index())
                return shape
        return None

    def written(self, index: Index, text: Text) -> str:
        """Adds the ops that compute it."""

        def atom(one: object) -> str:
            assert isinstance(one, Size)
            meaning = self._meanings[one]
            if isinstance(meaning, Index):
                return self.written(meaning, text)
            if isinstance(meaning, tuple):
                return text.dimension(*meaning)
            name, kind = text.given(meaning), mlir.spelling(meaning.type)
            return (
                name if kind == "index" else text.add(f"arith.index_cast {name} : {kind} to index")
            )

        return written(index, text, atom)


def written(index: Index, text: Text, name_of: Callable[[object], str]) -> str:
    """Adds the ops that compute an index, given the name of each of its loops and sizes."""

    def atom(one: object) -> str:
        if not isinstance(one, Quotient):
            return name_of(one)
        op = "divui" if one.dividend.is_not_negative else "floordivsi"
        return combine(op, *(written(side, text, name_of) for side in (one.dividend, one.divisor)))

    def combine(op: str, left: str, right: str) -> str:
        return text.add(f"arith.{op} {left}, {right} : index")

    total = text.index(0)
    for atoms, coefficient in index.terms:
        term = text.index(coefficient)
        for one in atoms:
            term = combine("muli", term, atom(one))
        total = combine("addi", total, term)
    return total
