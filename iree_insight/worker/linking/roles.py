"""What each op of a model is to a layer: a constant, a view to read through, or a computation."""

import functools
import math
from collections.abc import Iterator

from iree.compiler import ir

from iree_insight.derived import derived
from iree_insight.linked.expression import BYTES
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.initializers import globals_of
from iree_insight.worker.readers.work import indexing_maps, loops_of

RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape", "tensor.cast")
JOINS = ("tensor.concat", "tensor.insert_slice")
_MOST_PIECES = 16
_VIEWS = (*RESHAPES, "tensor.extract_slice", "tensor.pad", "tensor.empty")
_MOVING = ("linalg.index", "arith.addi", "arith.subi", "arith.muli", "affine.apply")
_PURE = ("linalg.", "tensor.", "arith.", "math.", "affine.", "cf.assert")
_CHEAP = (
    *("arith.ext", "arith.trunc", "arith.sitofp", "arith.uitofp", "arith.constant"),
    *("arith.sub", "arith.add", "arith.mul", "arith.sh", "arith.andi", "arith.select"),
    *("linalg.index", "arith.index_cast"),
)


class Generic:
    """The parts of a `linalg.generic`."""

    def __init__(self, op: ir.Operation) -> None:
        self.op, self.operands = op, [*op.operands]
        self.maps = indexing_maps(op) or []
        self.block = op.regions[0].blocks[0]
        self.arguments = [*self.block.arguments]
        *self.body, last = mlir.children(op)
        self.yielded = [*last.operands]
        self.first_output = len(self.operands) - len(self.yielded)
        kept = loops_of(self.maps[-1])
        self.summed = [loop for loop in range(self.maps[0].n_dims) if loop not in kept]

    @property
    def inputs(self) -> list[ir.Value]:
        """The operands whose elements it reads."""
        pairs = zip(self.operands, self.arguments, strict=True)
        return [operand for operand, argument in pairs if any(True for _ in argument.uses)]

    @property
    @derived
    def has_window(self) -> bool:
        results = (one for map in self.maps for one in map.results)
        return any(isinstance(one, ir.AffineBinaryExpr) for one in results)

    @property
    @derived
    def rereads(self) -> bool:
        """Whether its sum uses an element for several results, as a matmul or a window does."""
        walks = {frozenset(loops_of(map)) for map in self.maps[: self.first_output]}
        return self.has_window or sum(not walk.isdisjoint(self.summed) for walk in walks) > 1


def dtype_of(value: ir.Value) -> str:
    kind = value.type.element_type if isinstance(value.type, ir.ShapedType) else value.type
    return "i64" if (name := mlir.spelling(kind)) == "index" else name


def is_plain(value: ir.Value) -> bool:
    kind = value.type
    is_ranked = isinstance(kind, ir.RankedTensorType) and kind.encoding is None
    return is_ranked and mlir.spelling(kind.element_type) in BYTES


def nominal_count(value: ir.Value) -> int:
    shape = value.type.shape if isinstance(value.type, ir.RankedTensorType) else ()
    return math.prod(100 if size < 0 else size for size in shape)


class Roles:
    def __init__(self, module: ir.Operation) -> None:
        self._globals = globals_of(module)
        self.generic = functools.cache(Generic)
        self.is_constant = functools.cache(self._is_constant)
        self.is_view = functools.cache(self._is_view)
        self._widens = functools.cache(self._is_widening)

    def stored(self, op: ir.Operation) -> ir.Attribute | None:
        """The attribute that holds a constant op's value, or that of the global that it loads."""
        if op.name == "util.global.load":
            op = self._globals[mlir.text(op, "global")]
            return None if mlir.attribute(op, "is_mutable") else mlir.stored_value(op)
        return mlir.stored_value(op) if op.name.endswith(".constant") else None

    def _is_constant(self, value: ir.Value) -> bool:
        op = mlir.producer(value)
        if (
            op is None
            or op.name == "tensor.dim"
            or mlir.DYNAMIC in getattr(value.type, "shape", ())
        ):
            return False
        if self.stored(op) is not None:
            return True
        if not op.name.startswith(_PURE) or not all(map(self.is_constant, op.operands)):
            return False
        return all(map(self.is_constant, captured(op)))

    def _is_view(self, op: ir.Operation) -> bool:
        """A view costs less to repeat in each layer that reads it than to store."""
        if not all(map(is_plain, op.results)) or len(op.results) != 1:
            return False
        if op.name == "tensor.insert_slice":  # Into anything but a filling, it is done in place.
            return self._is_filling(op.operands[1])
        if op.name != "linalg.generic":
            return op.name in _VIEWS
        generic = self.generic(op)
        return not generic.summed and (_only_moves(generic) or self._widens(op))

    def is_computation(self, op: ir.Operation) -> bool:
        """Insertions are one where they piece a new tensor together, as reflected padding does."""
        if op.name != "tensor.insert_slice":
            return op.name in ("linalg.generic", *JOINS)
        for _ in range(_MOST_PIECES):
            earlier = mlir.producer(op.operands[1])
            if earlier is None or earlier.name != op.name:
                break
            op = earlier
        return self._is_filling(op.operands[1])

    def _is_filling(self, value: ir.Value) -> bool:
        if (op := mlir.producer(value)) is None:
            return False
        if op.name == "linalg.generic":
            generic = self.generic(op)
            return not generic.body and not any(mlir.is_tensor(one.type) for one in generic.inputs)
        stored = self.stored(op)
        return op.name == "tensor.empty" or (stored is not None and mlir.is_splat(stored))

    def _is_widening(self, op: ir.Operation) -> bool:
        """Whether it makes 32 bits of narrow values, with a scale or a zero point at most."""
        generic, count = self.generic(op), nominal_count(op.results[0])
        large = [one for one in generic.inputs if 8 * self._stored_count(one) > count]
        is_cheap = all(one.name.startswith(_CHEAP) for one in generic.body)
        return is_cheap and bool(large) and all(map(self._is_narrow, large))

    def _stored_count(self, value: ir.Value) -> int:
        op = mlir.producer(value)
        if op is not None and op.name == "linalg.generic" and not self.generic(op).body:
            return max(map(self._stored_count, self.generic(op).inputs), default=0)
        return nominal_count(value) if mlir.is_tensor(value.type) else 0

    def _is_narrow(self, value: ir.Value) -> bool:
        if dtype_of(value) != "i1" and BYTES.get(dtype_of(value), 4) < 4:
            return True
        op = mlir.producer(value)
        if op is not None and op.name in RESHAPES:
            return self._is_narrow(op.operands[0])
        return op is not None and op.name == "linalg.generic" and self._widens(op)

    def readers(self, value: ir.Value) -> Iterator[ir.Operation]:
        """The ops that read its elements, through any views."""
        for op in dict.fromkeys(mlir.users(value)):
            if op.name == "tensor.dim" or (
                op.name == "linalg.generic" and value not in self.generic(op).inputs
            ):
                continue
            if self.is_view(op):
                yield from self.readers(op.results[0])
            else:
                yield op


def _only_moves(generic: Generic) -> bool:
    """A flip, for one, fetches each element from a place that follows from its own."""
    return not generic.body or (
        not generic.inputs
        and generic.body[-1].name == "tensor.extract"
        and all(one.name in _MOVING for one in generic.body[:-1])
    )


def captured(op: ir.Operation) -> list[ir.Value]:
    """The values that its regions use from outside."""
    inner = mlir.descendants(op)
    own = {value for one in inner for value in one.results}
    own.update(a for o in (op, *inner) for r in o.regions for b in r.blocks for a in b.arguments)
    return [value for one in inner for value in one.operands if value not in own]
