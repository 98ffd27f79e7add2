"""Follows a weight through transposes, reshapes, slices and broadcasts, to the ops that read it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from iree.compiler import ir

from iree_insight.worker.linking.roles import Generic
from iree_insight.worker.linking.shapes import groups_of
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.work import indexing_maps, loops_of

_CASTS = ("arith.extf", "arith.truncf")
_COPIES = ("linalg.transpose", "linalg.broadcast", "linalg.generic", "linalg.copy")
_MIRRORING = ("linalg.index", "arith.subi")


class Piece(NamedTuple):
    """An axis of the weight, or a factor of one. Each of its steps moves `stride` along that."""

    axis: int
    stride: int
    extent: int


class View(NamedTuple):
    """Each of a tensor's `axes` is made of pieces, the outermost first. With none, it repeats.

    It shows the part of the weight that has these `starts` and `sizes`, with the `flipped` axes of
    the weight in reverse.
    """

    axes: tuple[tuple[Piece, ...], ...]
    starts: tuple[int, ...]
    sizes: tuple[int, ...]
    flipped: frozenset[int] = frozenset()

    @staticmethod
    def whole(shape: Sequence[int]) -> "View":
        axes = tuple((Piece(axis, 1, size),) * (size > 1) for axis, size in enumerate(shape))
        return View(axes, (0,) * len(shape), tuple(shape))

    @property
    def pieces(self) -> list[Piece]:
        """In the order in which the weight stores them."""
        every = (piece for axis in self.axes for piece in axis)
        return sorted(every, key=lambda piece: (piece.axis, -piece.stride))

    def is_plain(self, position: int) -> bool:
        """Whether this axis is all that it shows of one axis of the weight."""
        own = self.axes[position]
        return len(own) == 1 and own[0].extent == self.sizes[own[0].axis]


class Read(NamedTuple):
    """The operand at this `position` of a `linalg` op or a `tensor.extract` is such a view.

    A window slides along the `windows` axes of the weight, so their loops cannot be split.
    """

    op: ir.Operation
    position: int
    view: View
    windows: frozenset[int] = frozenset()


class Untraceable(Exception):
    """Something other than a kernel takes the weight, or a view of it cannot be followed."""


def reads_of(value: ir.Value, view: View) -> Iterator[Read]:
    for op, position in [(use.owner.operation, use.operand_number) for use in value.uses][::-1]:
        if op.name == "tensor.dim" or _is_ignored(op, position):
            continue
        if position == 0 and (seen := _through(op, view)):
            yield from reads_of(seen[0], seen[1])
        elif op.name == "tensor.extract":
            yield Read(op, position, view)
        elif indexing_maps(op) and len(op.results) and _is_input(op, position):
            yield Read(op, position, view, _windows(Generic(op), position, view))
        else:
            raise Untraceable


def _windows(reader: Generic, position: int, view: View) -> frozenset[int]:
    """Raises unless the reader's loops can be made to follow the view's pieces."""
    others = [one for n, map in enumerate(reader.maps) if n != position for one in map.results]
    plain = {one.position for one in others if isinstance(one, ir.AffineDimExpr)}
    compound = [one for one in others if isinstance(one, ir.AffineBinaryExpr)]
    sliding = loops_of(ir.AffineMap.get(reader.maps[0].n_dims, 0, compound))
    loops, found = loops_of(reader.maps[position]), set[int]()
    if len({*loops}) < len(loops) or any(op.name == "linalg.index" for op in reader.body):
        raise Untraceable
    shape = reader.operands[position].type.shape
    for loop, pieces, size in zip(reader.maps[position].results, view.axes, shape, strict=True):
        if not isinstance(loop, ir.AffineDimExpr):
            if pieces:
                raise Untraceable
        elif (not pieces and size != 1 and loop.position not in plain) or (
            pieces[1:] and loop.position in sliding
        ):
            raise Untraceable
        elif loop.position in sliding:
            found.update(piece.axis for piece in pieces)
    return frozenset(found)


def _is_input(op: ir.Operation, position: int) -> bool:
    return position < len(op.operands) - len(op.results)


def _is_ignored(op: ir.Operation, position: int) -> bool:
    """A flip has its source as an operand too, for the shape alone."""
    if op.name != "linalg.generic" or not _is_input(op, position):
        return False
    return not any(True for _ in op.regions[0].blocks[0].arguments[position].uses)


def _through(op: ir.Operation, view: View) -> tuple[ir.Value, View] | None:
    """The result and what it shows, if the op is a view."""
    if op.name == "tensor.extract":
        return _flipped(op, view)
    if len(op.results) != 1 or not isinstance(op.results[0].type, ir.RankedTensorType):
        return None
    result, found = op.results[0], None
    if op.name in ("tensor.cast", *_CASTS):
        found = view
    elif op.name in ("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape"):
        found = _reshaped(op, view)
    elif op.name == "tensor.extract_slice":
        found = _sliced(op, view)
    elif op.name in _COPIES and len(op.operands) == 2:
        found = _copied(op, view)
    return (result, found) if found else None


def _reshaped(op: ir.Operation, view: View) -> View | None:
    old, new = op.operands[0].type.shape, op.results[0].type.shape
    repeats = [
        size != math.prod(p.extent for p in a) for size, a in zip(old, view.axes, strict=True)
    ]
    if op.name == "tensor.collapse_shape":
        groups = groups_of(op)
        if any(any(repeats[n] for n in g) and any(view.axes[n] for n in g) for g in groups):
            return None
        return view._replace(axes=tuple(tuple(p for n in g for p in view.axes[n]) for g in groups))
    if any(repeats) or mlir.DYNAMIC in new:
        return None
    left, axes = [piece for axis in view.axes for piece in axis], []
    for size in new:
        own = []
        while size > 1:
            piece = left.pop(0)
            if piece.extent % size == 0 and piece.extent > size:
                rest = piece.extent // size
                left.insert(0, piece._replace(extent=rest))
                piece = Piece(piece.axis, piece.stride * rest, size)
            if size % piece.extent:
                return None
            own.append(piece)
            size //= piece.extent
        axes.append(tuple(own))
    return view._replace(axes=tuple(axes))


def _sliced(op: ir.Operation, view: View) -> View | None:
    offsets, extents, steps = (
        [*op.attributes[f"static_{name}"]] for name in ("offsets", "sizes", "strides")
    )
    if mlir.DYNAMIC in (*offsets, *extents) or {*steps} != {1} or view.flipped:
        return None
    starts, sizes, axes, kept = [*view.starts], [*view.sizes], [], [*op.results[0].type.shape]
    for n, (own, extent) in enumerate(zip(view.axes, extents, strict=True)):
        if own and extent != op.operands[0].type.shape[n]:
            if not view.is_plain(n):
                return None
            starts[own[0].axis] += offsets[n]
            sizes[own[0].axis] = extent
            own = (own[0]._replace(extent=extent),) * (extent > 1)
        if kept and kept[0] == extent:
            axes.append(own)
            kept.pop(0)
    return View(tuple(axes), tuple(starts), tuple(sizes))


def _copied(op: ir.Operation, view: View) -> View | None:
    generic = Generic(op)
    value = generic.arguments[0]
    for inner in generic.body:
        if inner.name not in _CASTS or inner.operands[0] != value:
            return None
        value = inner.results[0]
    if generic.yielded != [value] or not generic.maps[1].is_permutation:
        return None
    by_loop = {}
    for expression, own in zip(generic.maps[0].results, view.axes, strict=True):
        if isinstance(expression, ir.AffineDimExpr) and expression.position not in by_loop:
            by_loop[expression.position] = own
        elif own:
            return None
    return view._replace(axes=tuple(by_loop.get(e.position, ()) for e in generic.maps[1].results))


def _flipped(extract: ir.Operation, view: View) -> tuple[ir.Value, View] | None:
    """A transposed convolution reverses its window and swaps its channels, element by element."""
    if (op := extract.parent).name != "linalg.generic":
        return None
    generic, shape = Generic(op), extract.operands[0].type.shape
    is_alone = generic.yielded == [*extract.results] and generic.maps[-1].is_permutation
    if not is_alone or any(one.name not in _MIRRORING for one in generic.body[:-1]):
        return None
    flipped, extents = {*view.flipped}, op.results[0].type.shape
    loops, axes = loops_of(generic.maps[-1]), dict[int, tuple[Piece, ...]]()
    for n, index in enumerate([*extract.operands][1:]):
        source = mlir.producer(index)
        if shape[n] == 1:
            continue
        if source is not None and source.name == "arith.subi":
            if _number(source.operands[0]) != shape[n] - 1 or not view.is_plain(n):
                return None
            flipped ^= {view.axes[n][0].axis}
            source = mlir.producer(source.operands[1])
        if source is None or source.name != "linalg.index":
            return None
        axis = loops.index(source.attributes["dim"].value)
        if axis in axes or extents[axis] != shape[n]:
            return None
        axes[axis] = view.axes[n]
    moved = tuple(axes.get(axis, ()) for axis in range(len(loops)))
    return op.results[0], view._replace(axes=moved, flipped=frozenset(flipped))


def _number(value: ir.Value) -> int | None:
    op = mlir.producer(value)
    return op.attributes["value"].value if op is not None and op.name == "arith.constant" else None
