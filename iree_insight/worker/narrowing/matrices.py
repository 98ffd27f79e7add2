"""The weights that can be stored narrow: those that products multiply by, or lookups read."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from iree.compiler import ir

from iree_insight.program.arrays import Array, decode
from iree_insight.program.narrowing import Scheme, scheme_for
from iree_insight.program.types import TensorType
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.linking.roles import Generic, Roles
from iree_insight.worker.narrowing.views import Read, Untraceable, View, reads_of
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.initializers import globals_of
from iree_insight.worker.readers.weights import content
from iree_insight.worker.readers.work import loops_of

_FLOATS = ("f32", "f16", "bf16")
_CONSTANTS = ("arith.constant", "flow.tensor.constant")
# A smaller weight saves less than the padding and the code that its scales would add.
_FEWEST_ELEMENTS = 256


@dataclass(eq=False)
class Matrix:
    """A weight of any rank: a `parameter` by scope and key, or else with `data`, unless elided.

    `digests` are those of the source's weights that it stands for: itself, and any copy or
    transposed copy. `holders` are the globals and constants that store them.
    """

    name: str
    type: TensorType
    parameter: tuple[str, str] | None
    data: Array | None
    digests: list[str]
    holders: list[ir.Operation] = field(default_factory=list)
    values: list[tuple[ir.Value, View]] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    summed: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(size or 0 for size in self.type.shape)

    def scheme(self, format: str) -> Scheme | None:
        def is_whole(axis: int, read: Read) -> bool:
            extents = [piece.extent for piece in read.view.pieces if piece.axis == axis]
            return extents == [self.shape[axis]] and axis not in read.view.flipped | read.windows

        whole = (n for n in self.summed if all(is_whole(n, read) for read in self.reads))
        return scheme_for(format, self.type, self.summed, whole)


def matrices_of(compiler: Compiler) -> list[Matrix]:
    """Those of a module after input conversion."""
    if any(_is_passed_on(value) for _, _, values in _stored(compiler.module) for value in values):
        compiler.run_passes("inline")
    roles, found = Roles(compiler.module), []
    for op in mlir.descendants(compiler.module):  # In this order, no question goes deep.
        for result in op.results if op.name.startswith(("linalg.", "tensor.")) else ():
            roles.is_constant(result)
    for matrix in _tied(_distinct(compiler)):
        try:
            matrix.reads = [read for one in matrix.values for read in reads_of(*one)]
        except Untraceable:
            continue
        if any(_is_evaluated_ahead(read, matrix, roles) for read in matrix.reads):
            continue
        products_first = sorted(matrix.reads, key=lambda read: read.op.name == "tensor.extract")
        if summed := next(filter(None, map(_summed_axes, products_first)), None):
            matrix.summed = summed
            found.append(matrix)
    # Widening replaces the reader, so it can be done for only one of its operands.
    operands = Counter(read.op for matrix in found for read in matrix.reads)
    return [one for one in found if all(operands[read.op] == 1 for read in one.reads)]


def _is_passed_on(value: ir.Value) -> bool:
    return any(user.name.endswith(".call") for user in mlir.users(value))


def _stored(module: ir.Operation) -> Iterator[tuple[ir.Operation, ir.Type, list[ir.Value]]]:
    """Each op that holds a tensor which no call changes, with its type and its values."""
    loads: dict[str, list[ir.Value]] = {}
    for load in mlir.descendants(module, "util.global.load"):
        loads.setdefault(mlir.text(load, "global"), []).append(load.results[0])
    addressed = {mlir.text(op, "global") for op in mlir.descendants(module, "util.global.address")}
    for symbol, op in globals_of(module).items():
        if mlir.attribute(op, "is_mutable") is None and symbol not in addressed:
            yield op, op.attributes["type"].value, loads.get(symbol, [])
    for function in (op for op in mlir.children(module) if op.name in mlir.FUNCTIONS):
        for op in (op for name in _CONSTANTS for op in mlir.descendants(function, name)):
            if mlir.is_tensor(op.results[0].type):
                yield op, op.results[0].type, [op.results[0]]


def _distinct(compiler: Compiler) -> list[Matrix]:
    """Tensors of one shape and content, or with one key, are one weight."""
    found: dict[object, Matrix] = {}
    names = {weight.digest: weight.name for weight in reversed(compiler.weights)}
    for op, kind, values in _stored(compiler.module):
        value, tensor = mlir.stored_value(op), mlir.tensor_type(kind)
        if not tensor or tensor.dtype not in _FLOATS or (tensor.elements or 0) < _FEWEST_ELEMENTS:
            continue
        parameter, data = mlir.parameter_name(value), None
        if parameter:
            digest = own = f"parameter:{'::'.join(parameter)}"
        elif mlir.holds_elements(value) and not mlir.is_splat(value):
            digest = f"unknown:{len(found)}"
            if (raw := _data(compiler, value)) is not None:
                data = decode(raw, tensor, splat=False)
                digest = mlir.content_digest(memoryview(raw))
            own = digest if digest in names else content(compiler, value, tensor)[0] or digest
        else:
            continue
        if own not in names and not (own := _source_digest(compiler, op, tensor, values)):
            continue  # With no name, it could not be kept, and nothing would describe it.
        matrix = found.setdefault((digest, tensor), Matrix(names[own], tensor, parameter, data, []))
        matrix.digests.append(own)
        matrix.holders.append(op)
        matrix.values += [(one, View.whole(matrix.shape)) for one in values]
    keys = [one.parameter for one in found.values()]
    return [one for one in found.values() if not one.parameter or keys.count(one.parameter) == 1]


def _source_digest(
    compiler: Compiler, op: ir.Operation, tensor: TensorType, values: list[ir.Value]
) -> str:
    """That of a weight whose content input conversion changed, as it does in demoting f64."""
    located = (op, *(user for value in values for user in mlir.users(value)))
    places = [place for each in located for place in compiler.places.of(each.location)]
    symbol = mlir.text(op, "sym_name")
    index = compiler.identify_weight(mlir.stored_value(op), tensor, places, symbol)
    return "" if index is None else compiler.weights[index].digest or ""


def _data(compiler: Compiler, value: ir.Attribute) -> bytes | memoryview | None:
    if isinstance(value, ir.DenseElementsAttr):
        return mlir.raw_data(value)
    if compiler.onnx and value in compiler.onnx.contents:
        return compiler.onnx.contents[value]
    return mlir.resource_data(value)


def _tied(matrices: list[Matrix]) -> Iterator[Matrix]:
    """An exporter that folds constants stores a tied table both ways. The tall one is kept."""
    by_first_row: dict[bytes, Matrix] = {}
    for matrix in sorted(matrices, key=lambda one: one.shape[0] < one.shape[-1]):
        if matrix.data is not None and len(matrix.shape) == 2:
            data = matrix.data.reshape(matrix.shape)
            twin = by_first_row.get(data[:, 0].tobytes())
            other = None if twin is None or twin.data is None else twin.data.reshape(twin.shape)
            if twin and other is not None and np.array_equal(other, data.T):
                whole = View.whole(twin.shape)
                transposed = whole._replace(axes=whole.axes[::-1])
                twin.values += [(value, transposed) for value, _ in matrix.values]
                twin.digests += matrix.digests
                twin.holders += matrix.holders
                matrix.values = []
            by_first_row.setdefault(data[0].tobytes(), matrix)
    return (matrix for matrix in matrices if matrix.values)


def _is_evaluated_ahead(read: Read, matrix: Matrix, roles: Roles) -> bool:
    """IREE would store what such an op makes of the weight, at its full width.

    Some rows of a parameter, as those of a table of positions, are worth that.
    """
    op = read.op.parent if read.op.name == "tensor.extract" else read.op
    if not len(op.results) or not roles.is_constant(op.results[0]):
        return False
    made = mlir.tensor_type(op.results[0].type)
    is_small = bool(made and 2 * (made.elements or 0) <= (matrix.type.elements or 0))
    return not (matrix.parameter and op != read.op and is_small)


def _summed_axes(read: Read) -> tuple[int, ...]:
    """Those of the weight that a product sums over, or that a lookup takes whole."""
    if read.op.name == "tensor.extract":
        sources = map(mlir.producer, [*read.op.operands][1:])
        along = [one is not None and one.name == "linalg.index" for one in sources]
    else:
        generic = Generic(read.op)
        if not any(op.name == "arith.mulf" for op in generic.body) or generic.first_output < 2:
            return ()
        along = [
            isinstance(one, ir.AffineDimExpr) and one.position not in loops_of(generic.maps[-1])
            for one in generic.maps[read.position].results
        ]
    axes = zip(read.view.axes, along, strict=True)
    summed = {piece.axis for own, is_summed in axes if is_summed for piece in own}
    has_channels = any(piece.axis not in summed for piece in read.view.pieces)
    return tuple(sorted(summed)) if has_channels else ()
