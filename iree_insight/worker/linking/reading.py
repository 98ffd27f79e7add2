"""The expression of one element of a tensor, read through views and through a group of ops."""

import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from iree.compiler import ir

from iree_insight.linked import operations
from iree_insight.linked.cpu import Cpu
from iree_insight.linked.expression import (
    BYTES,
    Buffer,
    Guards,
    Node,
    apply,
    constant,
    load,
    reduce,
    undecided,
    where,
)
from iree_insight.linked.index import Index, Loop, digits, linear
from iree_insight.linked.nest import Layout
from iree_insight.worker.linking.roles import Generic, Roles, dtype_of, is_plain
from iree_insight.worker.linking.shapes import Shapes, affine, applied, groups_of
from iree_insight.worker.readers import mlir

_PREDICATES = {
    "arith.cmpf": (
        *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
        *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
    ),
    "arith.cmpi": ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"),
}
_ON_BOOLEANS = {"arith.maxui": "arith.ori", "arith.minui": "arith.andi"}
_ON_INDICES = {
    "arith.addi": Index.__add__,
    "arith.subi": Index.__sub__,
    "arith.muli": Index.__mul__,
}
_POWERS, _MOST_ZERO_POINTS = (1, 2, 3, 4), 1 << 16

Point = tuple[Index, ...]


class Unfusable(Exception):
    """These ops cannot be one kernel, or would do work twice as one."""


class Place(NamedTuple):
    """Where a tensor's elements are."""

    buffer: Buffer
    layout: Layout


class Model:
    """What is known of a module. A tensor has its own row-major place, unless it is given one."""

    def __init__(self, module: ir.Operation, cpu: Cpu) -> None:
        self.cpu, self.roles, self.shapes = cpu, Roles(module), Shapes()
        self.places: dict[ir.Value, Place] = {}
        self.values: dict[Buffer, ir.Value] = {}
        self.scalars: dict[ir.Value, Index] = {}
        """The variable of a loop that a kernel runs itself."""
        self.repeated = functools.cache(self._repeated)
        self._own: dict[ir.Value, Place] = {}
        self._buffer_count = 0

    def new_place(self, dtype: str, layout: Layout, *, is_constant: bool = False) -> Place:
        self._buffer_count += 1
        return Place(
            Buffer(f"tensor{self._buffer_count + 9}", dtype, layout.count, is_constant), layout
        )

    def place(self, value: ir.Value) -> Place:
        if value not in self.places and value not in self._own:
            layout, is_constant = (
                Layout.row_major(self.shapes.of(value)),
                self.roles.is_constant(value),
            )
            self._own[value] = self.new_place(dtype_of(value), layout, is_constant=is_constant)
            self.values[self._own[value].buffer] = value
        return self.places.get(value) or self._own[value]

    def _repeated(self, op: ir.Operation) -> Node | None:
        """The one value of a constant whose elements are all alike, as zero points often are."""
        stored, result = self.roles.stored(op), op.results[0]
        dtype = dtype_of(result)
        if isinstance(stored, ir.DenseElementsAttr) and stored.is_splat:
            stored = stored.get_splat_value()
        if isinstance(stored, ir.FloatAttr | ir.IntegerAttr | ir.BoolAttr):
            is_exact = dtype not in ("f16", "bf16") or not stored.value
            return constant(stored.value, dtype) if is_exact and dtype in BYTES else None
        if dtype != "i8" or result.type.rank > 1 or sum(result.type.shape) > _MOST_ZERO_POINTS:
            return None
        data = None
        if isinstance(stored, ir.DenseResourceElementsAttr):
            data = mlir.resource_data(stored)
        return (
            constant(int.from_bytes(data[:1], signed=True), dtype)
            if data and len({*data}) == 1
            else None
        )


class _Context(NamedTuple):
    """The `guards` on the way here, and the `loops` outside. If `is_sealed`, no member is read."""

    guards: Guards
    loops: frozenset[Loop]
    is_sealed: bool = False

    def inside(self, guards: Guards) -> "_Context | None":
        left = undecided(guards)
        return None if left is None else self._replace(guards=(*self.guards, *left))


class Reader:
    """It computes the `members`, of which only the `statistics` may be broadcast."""

    def __init__(
        self,
        model: Model,
        members: Collection[ir.Operation] = (),
        statistics: Collection[ir.Operation] = (),
    ) -> None:
        self._model, self._members, self._statistics = model, members, statistics
        self._known: dict[tuple[ir.Value, Point, Guards, bool], Node] = {}
        self._reduced_at: dict[ir.Operation, Point] = {}

    def element(self, value: ir.Value, layout: Layout) -> Node:
        """At the point that the layout's loops stand for."""
        point = tuple(
            linear([o.index for o in axis], [o.extent for o in axis]) for axis in layout.axes
        )
        return self._element(value, point, _Context((), frozenset(layout.order)))

    def number(self, value: ir.Value) -> Index:
        """A size or an offset, which may depend on the variable of the kernel's own loop."""
        if not self._model.scalars or self._model.shapes.exact(value):
            return self._model.shapes.number(value)
        node = self._scalar(value, None, (), _Context((), frozenset()))
        return _as_index(node) or Index.of(node)

    def _element(self, value: ir.Value, point: Point, context: _Context) -> Node:
        if not mlir.is_tensor(value.type):
            return self._scalar(value, None, (), context)
        key = value, point, context.guards, context.is_sealed
        if key not in self._known:
            self._known[key] = self._read(value, point, context)
        return self._known[key]

    def _read(self, value: ir.Value, point: Point, context: _Context) -> Node:
        model, op = self._model, mlir.producer(value)
        if not is_plain(value):
            raise Unfusable
        if op is not None and (repeated := model.repeated(op)):
            return repeated
        if op is not None and op in self._members:
            moving = frozenset[Loop]().union(*(one.loops for one in point))
            if context.is_sealed or not (moving >= context.loops or op in self._statistics):
                raise Unfusable
            context = context._replace(loops=moving)
        elif op is None or not model.roles.is_view(op):
            buffer, layout = model.place(value)
            return load(buffer, layout.offset(point), needed_where=context.guards)
        if op.name == "linalg.generic":
            return self._generic(model.roles.generic(op), value.result_number, point, context)
        return self._tensor_op(op, point, context)

    def _tensor_op(self, op: ir.Operation, point: Point, context: _Context) -> Node:
        shapes, zero = self._model.shapes, constant(0, dtype_of(op.results[0]))
        if op.name == "tensor.empty":
            return zero
        if not is_plain(source := op.operands[0]):
            raise Unfusable
        shape, theirs = shapes.of(op.results[0]), shapes.of(source)

        def part(value: ir.Value, at: Sequence[Index], guards: Guards, outside: Node) -> Node:
            inner = context.inside(guards)
            return where(guards, self._element(value, (*at,), inner), outside) if inner else outside

        def within(at: Sequence[Index], sizes: Sequence[Index], axes: Sequence[int]) -> Guards:
            return tuple(one for n in axes for one in (at[n], sizes[n] - 1 - at[n]))

        match op.name:
            case "tensor.collapse_shape":
                parts = (
                    digits(i, [theirs[n] for n in g])
                    for i, g in zip(point, groups_of(op), strict=True)
                )
                point = tuple(one for part in parts for one in part) or (Index(),) * len(theirs)
            case "tensor.expand_shape":
                point = tuple(
                    linear([point[n] for n in g], [shape[n] for n in g]) for g in groups_of(op)
                )
            case "tensor.reshape":
                point = tuple(digits(linear(point, shape), theirs))
            case "tensor.extract_slice":
                starts, _, steps, axes = self.slice(op, len(point))
                at = dict(zip(axes, point, strict=True))
                point = tuple(starts[n] + steps[n] * at.get(n, 0) for n in range(len(theirs)))
            case "tensor.insert_slice":
                starts, sizes, steps, axes = self.slice(op, len(theirs))
                offsets = [one - start for one, start in zip(point, starts, strict=True)]
                places = [one // step for one, step in zip(offsets, steps, strict=True)]
                cut = [n for n in range(len(point)) if sizes[n] != shape[n]]
                guards = within(places, sizes, cut) + tuple(offsets[n] % steps[n] * -1 for n in cut)
                outside = self._element(op.operands[1], point, context)
                return part(source, [places[n] for n in axes], guards, outside)
            case "tensor.pad":
                low = shapes.mixed(op, "static_low", mlir.segments(op)[1], self.number)
                if not all(one.is_not_negative for one in low):
                    raise Unfusable
                places = [one - start for one, start in zip(point, low, strict=True)]
                padded = [n for n in range(len(point)) if shape[n] != theirs[n]]
                outside = self._scalar([*mlir.children(op)][-1].operands[0], None, (), context)
                return part(source, places, within(places, theirs, padded), outside)
            case "tensor.concat":
                axis, node = op.attributes["dim"].value, zero
                start = sum((shapes.of(one)[axis] for one in op.operands), Index())
                for one in reversed([*op.operands]):
                    start -= (size := shapes.of(one)[axis])
                    places = [i - start if n == axis else i for n, i in enumerate(point)]
                    node = part(one, places, (places[axis], size - 1 - places[axis]), node)
                return node
        return self._element(source, point, context)

    def slice(self, op: ir.Operation, rank: int) -> tuple[Point, Point, Point, list[int]]:
        """Its starts, sizes and steps, and the axes that the slice keeps if it is of this rank."""
        starts, sizes, steps = (
            tuple(self._model.shapes.mixed(op, f"static_{name}", values, self.number))
            for name, values in zip(
                ("offsets", "sizes", "strides"), mlir.segments(op)[-3:], strict=True
            )
        )
        small = (op.results[0] if op.name == "tensor.extract_slice" else op.operands[0]).type.shape
        axes: list[int] = []
        for axis, size in enumerate(op.attributes["static_sizes"]):
            if len(axes) < rank and size == small[len(axes)]:
                axes.append(axis)
        return starts, sizes, steps, axes

    def _generic(self, generic: Generic, result: int, point: Point, context: _Context) -> Node:
        output = generic.first_output + result
        loops = [Index()] * generic.maps[0].n_dims
        for expression, index in zip(generic.maps[output].results, point, strict=True):
            if isinstance(expression, ir.AffineDimExpr):
                loops[expression.position] = index
            elif not isinstance(expression, ir.AffineConstantExpr):
                raise Unfusable
        if not generic.summed:
            return self._scalar(generic.yielded[result], generic, (*loops,), context)
        combiner, old = mlir.producer(generic.yielded[result]), generic.arguments[output]
        is_nested = any(loop.name.startswith("r") for one in point for loop in one.loops)
        if (
            combiner is None
            or (name := _name_of(combiner)) not in operations.IDENTITIES
            or is_nested
        ):
            raise Unfusable
        terms = [one for one in combiner.operands if one != old]
        if (
            len(terms) != 1
            or context.guards
            or self._reduced_at.setdefault(generic.op, point) != point
        ):
            raise Unfusable
        extents, bound = extents_of(generic, self._model.shapes), list[Loop]()
        for loop in (one for one in generic.summed if extents[one] != 1):
            bound.append(Loop(f"r{len(bound)}", extents[loop]))
            loops[loop] = bound[-1].index
        inner = _Context((), context.loops.union(bound), generic.has_window)
        total = self._scalar(terms[0], generic, (*loops,), inner)
        total = reduce(name, bound, total) if bound else total
        start = self._element(generic.operands[output], point, context)
        is_neutral = start.is_number(operations.IDENTITIES[name])
        return total if is_neutral else self._apply(name, total.dtype, total, start)

    def _scalar(
        self, value: ir.Value, generic: Generic | None, loops: Point, context: _Context
    ) -> Node:
        """A value in the body of the `generic`, or outside any."""
        key = value, loops, context.guards, context.is_sealed
        if key not in self._known:
            self._known[key] = self._computed(value, generic, loops, context)
        return self._known[key]

    def _computed(
        self, value: ir.Value, generic: Generic | None, loops: Point, context: _Context
    ) -> Node:
        model, op, dtype = self._model, mlir.producer(value), dtype_of(value)
        if generic and value in generic.arguments:
            position = generic.arguments.index(value)
            if generic.summed and position >= generic.first_output:
                raise Unfusable
            point = tuple(affine(one, loops) for one in generic.maps[position].results)
            return self._element(generic.operands[position], point, context)
        if op is not None and (
            repeated := model.repeated(op) if op.name == "arith.constant" else None
        ):
            return repeated
        if dtype == "i64" and (known := model.scalars.get(value) or model.shapes.exact(value)):
            return _index(known)
        if op is None or dtype not in BYTES or len(op.results) != 1:
            raise Unfusable
        if op.name == "linalg.index":
            return _index(loops[op.attributes["dim"].value])
        operands = [*op.operands]
        if op.name == "tensor.extract":
            places = (self._scalar(one, generic, loops, context) for one in operands[1:])
            point = tuple(map(_position, places, model.shapes.of(operands[0])))
            return self._element(operands[0], point, context._replace(is_sealed=True))
        if any(mlir.is_tensor(one.type) for one in operands) or not operands:
            raise Unfusable
        args = [self._scalar(one, generic, loops, context) for one in operands]
        indices = [index for one in args if (index := _as_index(one)) is not None]
        if len(indices) == len(args) and op.name in (*_ON_INDICES, "affine.apply"):
            return _index(
                _ON_INDICES[op.name](*indices) if op.name in _ON_INDICES else applied(op, indices)
            )
        return self._apply(_name_of(op), dtype, *args)

    def _apply(self, op: str, dtype: str, *args: Node) -> Node:
        first = args[0]
        if op == "arith.index_cast":
            op = "arith.extsi" if dtype == "i64" else "arith.trunci"
            if first.dtype == dtype:
                return first
        if op in ("math.powf", "math.fpowi") and args[1].op == "constant":
            factors = next(([first] * n for n in _POWERS if args[1].is_number(n)), None)
            if factors:
                return functools.reduce(
                    functools.partial(self._apply, "arith.mulf", dtype), factors
                )
        if op == "arith.sitofp" and first.op == "index":  # Few CPUs convert vectors of 64 bits.
            args = (Node("index", "i32", offset=first.offset),)
        is_missing = first.dtype == "f16" and not self._model.cpu.converts_f16
        if is_missing or operations.form_of(op, dtype, first.dtype) is None:
            raise Unfusable
        return apply(op, dtype, *args)


def _name_of(op: ir.Operation) -> str:
    """A comparison is named with its predicate."""
    name: str = op.name
    if predicates := _PREDICATES.get(name):
        return f"{name} {predicates[op.attributes['predicate'].value]}"
    return _ON_BOOLEANS.get(name, name) if dtype_of(op.results[0]) == "i1" else name


def _index(index: Index) -> Node:
    number = index.constant
    return Node("index", "i64", offset=index) if number is None else constant(number, "i64")


def _as_index(node: Node) -> Index | None:
    if node.dtype == "i64" and node.op == "constant":
        return Index.of(int(node.detail))  # type: ignore[arg-type]
    return node.offset if node.dtype == "i64" and node.op == "index" else None


def _position(node: Node, size: Index) -> Index:
    """One that comes from data is kept inside its axis, so no input leads outside a buffer."""
    if (index := _as_index(node)) is not None:
        return index
    if node.op == "arith.fptosi":
        node = apply(node.op, "i32", *node.args)
    last = Node("index", node.dtype, offset=size - 1)
    not_negative = apply("arith.maxsi", node.dtype, node, constant(0, node.dtype))
    return Index.of(apply("arith.minsi", node.dtype, not_negative, last))


def extents_of(generic: Generic, shapes: Shapes) -> list[Index]:
    """Of its loops. Where operands differ, a static size says more than a dynamic one."""
    found: dict[int, Index] = {}
    for operand, map in zip(generic.operands, generic.maps, strict=True):
        for axis, expression in enumerate(map.results):
            if isinstance(expression, ir.AffineDimExpr):
                size = shapes.of(operand)[axis]
                if expression.position not in found or size.constant is not None:
                    found[expression.position] = size
    return [found[loop] for loop in range(len(found))]
