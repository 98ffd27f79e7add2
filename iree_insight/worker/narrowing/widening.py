"""Has each reader of a weight take its narrow parts, and widen them as it reads.

A `linalg.generic` widens the weight in its own order of axes, and the reader takes that result
directly: its indexing maps take in the transposes and broadcasts. Any view that was left between
the two would be a constant expression, which IREE would store at full width.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from iree.compiler import ir

from iree_insight.program.narrowing import BLOCK, Scheme
from iree_insight.worker.builder import Operand, Text, tensor_text
from iree_insight.worker.linking.roles import Generic, dtype_of
from iree_insight.worker.narrowing.views import Piece, Read, View
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.work import loops_of

MARK = "insight.widening"
"""The attribute of each generic op that widens a weight."""
_HALF = BLOCK // 2


class _Loop(NamedTuple):
    """A piece of the weight. In int4, one piece has three: its blocks, their halves, and lanes."""

    piece: Piece
    role: str
    extent: int


class Narrowed(NamedTuple):
    """`symbols` name the globals that hold the scheme's parts."""

    scheme: Scheme
    symbols: Sequence[str]

    def loops(self, pieces: Sequence[Piece]) -> list[_Loop]:
        found = []
        for piece in pieces:
            if self.scheme.format == "int4" and piece.axis in self.scheme.summed:
                sizes = {"block": piece.extent // BLOCK, "half": 2, "lane": _HALF}
            else:
                sizes = {"summed" if piece.axis in self.scheme.summed else "channel": piece.extent}
            found += [_Loop(piece, role, extent) for role, extent in sizes.items()]
        return found

    def axes(self, part: int) -> list[int]:
        """The axis of the weight that each axis of a part stands for."""
        every = range(len(self.scheme.shape))
        has_all = part == 0 or self.scheme.format == "int4"
        return [axis for axis in every if has_all or axis not in self.scheme.summed]

    def loaded(self, text: Text) -> list[tuple[str, list[int], str]]:
        """The name, shape and element type of each part."""
        found = []
        for symbol, kind in zip(self.symbols, self.scheme.parts("").values(), strict=True):
            shape = [size or 0 for size in kind.shape]
            name = ir.FlatSymbolRefAttr.get(symbol)
            load = text.add(f"util.global.load {name} : {tensor_text(shape, kind.dtype)}")
            found.append((load, shape, kind.dtype))
        return found

    @property
    def declarations(self) -> str:
        parts = zip(self.symbols, self.scheme.parts("").values(), strict=True)
        return "".join(
            f"\nutil.global private {ir.FlatSymbolRefAttr.get(symbol)}"
            f" : {tensor_text([size or 0 for size in kind.shape], kind.dtype)}"
            for symbol, kind in parts
        )


def widen(read: Read, weight: Narrowed) -> None:
    if read.op.name == "tensor.extract":
        _look_up(read, weight)
    else:
        _read_widened(read, weight)


def _element(text: Text, scheme: Scheme, stored: Sequence[str], half: str, dtype: str) -> str:
    """Adds the ops that widen one element. `half` is the index of an int4 element's nibble."""

    def op(name: str, left: str | int, right: str | int) -> str:
        sides = (
            text.add(f"arith.constant {one} : i32") if isinstance(one, int) else one
            for one in (left, right)
        )
        return text.add(f"arith.{name} {', '.join(sides)} : i32")

    if scheme.scales is None:
        wide = text.add(f"arith.extf {stored[0]} : {scheme.format} to f32")
    else:
        number, scale = text.add(f"arith.extsi {stored[0]} : i8 to i32"), stored[1]
        if scheme.format == "int4":
            nibble = text.add(f"arith.index_cast {half} : index to i32")
            number = op("shrsi", op("shli", number, op("subi", 28, op("muli", nibble, 4))), 28)
            scale = text.add(f"arith.extf {scale} : f16 to f32")
        elif scheme.format == "f8":
            # Each f8E4M3FN number is a whole multiple of 2**-9, so no target needs that type.
            exponent = op("andi", op("shrsi", number, 3), 15)
            is_normal = op("shrsi", op("addi", exponent, 15), 4)
            mantissa = op("addi", op("andi", number, 7), op("shli", is_normal, 3))
            sign = op("addi", op("shli", op("shrsi", number, 7), 1), 1)
            number = op("shli", op("muli", mantissa, sign), op("subi", exponent, is_normal))
            unit = text.add(f"arith.constant {2**-9} : f32")
            scale = text.add(f"arith.mulf {scale}, {unit} : f32")
        number = text.add(f"arith.sitofp {number} : i32 to f32")
        wide = text.add(f"arith.mulf {number}, {scale} : f32")
    return wide if dtype == "f32" else text.add(f"arith.truncf {wide} : f32 to {dtype}")


def _walk(loops: Sequence[_Loop], part: int) -> list[_Loop]:
    """The loops that move through the values, or through the scales."""
    roles = ("channel", "block") if part else ("channel", "block", "summed", "lane")
    return [one for one in loops if one.role in roles]


def _reshaped(text: Text, name: str, old: Sequence[int], new: Sequence[int], dtype: str) -> str:
    if [*old] == [*new]:
        return name
    flat = tensor_text([math.prod(new)], dtype)
    if len(old) != 1:
        kinds = f"{tensor_text(old, dtype)} into {flat}"
        name = text.add(f"tensor.collapse_shape {name} [{[*range(len(old))]}] : {kinds}")
    kind, group = tensor_text(new, dtype), [[*range(len(new))]]
    if len(new) == 1:
        return name
    if not new:
        return text.add(f"tensor.collapse_shape {name} [] : {flat} into {kind}")
    return text.add(
        f"tensor.expand_shape {name} {group} output_shape {[*new]} : {flat} into {kind}"
    )


def _flipped(text: Text, name: str, shape: Sequence[int], dtype: str, axes: Sequence[int]) -> str:
    kind = tensor_text(shape, dtype)
    with text.generic([], (text.add(f"tensor.empty() : {kind}"), kind, range(len(shape)))):
        point = [text.add(f"linalg.index {n} : index") for n in range(len(shape))]
        for n in axes:
            point[n] = text.add(f"arith.subi {text.index(shape[n] - 1)}, {point[n]} : index")
        element = text.add(f"tensor.extract {name}[{', '.join(point)}] : {kind}")
        text.lines.append(f"linalg.yield {element} : {dtype}")
    return text.last


def _operands(text: Text, weight: Narrowed, view: View, order: Sequence[_Loop]) -> list[Operand]:
    """What the view shows of each part, with an axis for each loop that moves through it."""
    found: list[Operand] = []
    for part, (name, shape, dtype) in enumerate(weight.loaded(text)):
        axes = weight.axes(part)
        pairs = zip(axes, shape, strict=True)
        sizes = [n if view.sizes[a] == weight.scheme.shape[a] else view.sizes[a] for a, n in pairs]
        if sizes != shape:
            window = f"{[view.starts[axis] for axis in axes]} {sizes} {[1] * len(sizes)}"
            kinds = f"{tensor_text(shape, dtype)} to {tensor_text(sizes, dtype)}"
            name = text.add(f"tensor.extract_slice {name}{window} : {kinds}")
        if flipped := [n for n, axis in enumerate(axes) if axis in view.flipped]:
            name = _flipped(text, name, sizes, dtype, flipped)
        walk = _walk(order, part)
        extents = [loop.extent for loop in walk]
        found.append(
            (_reshaped(text, name, sizes, extents, dtype), tensor_text(extents, dtype), walk)
        )
    return found


def _widened(read: Read, weight: Narrowed, order: Sequence[_Loop]) -> ir.Value:
    """What the reader sees of the weight, with an axis for each of these loops."""
    text, dtype = Text(), dtype_of(read.op.operands[read.position])
    kind = tensor_text([one.extent for one in order], dtype)
    operands = _operands(text, weight, read.view, order)
    with text.generic(operands, (text.add(f"tensor.empty() : {kind}"), kind, order)) as arguments:
        halves = [n for n, one in enumerate(order) if one.role == "half"]
        half = text.add(f"linalg.index {halves[0]} : index") if halves else ""
        element = _element(text, weight.scheme, arguments, half, dtype)
        text.lines.append(f"linalg.yield {element} : {dtype}")
    [widened] = text.insert(read.op, declarations=weight.declarations)
    widened.owner.attributes[MARK] = ir.UnitAttr.get()
    return widened


def _read_widened(read: Read, weight: Narrowed) -> None:
    """Replaces the reader with a generic op that has a loop for each of the weight's."""
    generic = Generic(read.op)
    walk = zip(generic.maps[read.position].results, read.view.axes, strict=True)
    parts = {loop.position: weight.loops(pieces) for loop, pieces in walk if pieces}
    old = range(generic.maps[0].n_dims)
    labels: list[Hashable] = [one for n in old for one in parts.get(n, [n])]
    dims = {one: ir.AffineDimExpr.get(n) for n, one in enumerate(labels)}
    moved = ir.AffineMap.get(len(dims), 0, [dims[parts.get(n, [n])[0]] for n in old])
    order, operands, maps, splits = weight.loops(read.view.pieces), [], [], []
    others = (e for n, map in enumerate(generic.maps) if n != read.position for e in map.results)
    plain = {one.position for one in others if isinstance(one, ir.AffineDimExpr)}
    # Only the weight says how long the loops of a 1x1 window are.
    for loop in loops_of(generic.maps[read.position]):
        if loop not in parts and loop not in plain:
            order.append(unit := _Loop(Piece(-1, loop, 1), "summed", 1))
            dims[unit] = dims[loop]
    for position, (value, map) in enumerate(zip(generic.operands, generic.maps, strict=True)):
        loops = (one.position if isinstance(one, ir.AffineDimExpr) else -1 for one in map.results)
        splits.append([parts.get(loop, []) for loop in loops])
        if position == read.position:
            operands.append(_widened(read, weight, order))
            results = [dims[one] for one in order]
        else:
            operands.append(_expanded(read.op, value, splits[-1]))
            pairs = zip(map.results, splits[-1], strict=True)
            results = [
                one for e, own in pairs for one in [dims[o] for o in own] or [e.compose(moved)]
            ]
        maps.append(ir.AffineMap.get(len(labels), 0, results))
    summed = [labels.index(one) for n in generic.summed for one in parts.get(n, [n])]
    new = new_generic(read.op, operands, maps, summed)
    twin = read.op.clone(ip=ir.InsertionPoint(read.op)).operation
    twin.regions[0].blocks[0].append_to(new.regions[0])
    twin.erase()
    outputs = splits[generic.first_output :]
    for result, made, split in zip(read.op.results, new.results, outputs, strict=True):
        result.replace_all_uses_with(_collapsed(read.op, made, split, result.type))


def new_generic(
    old: ir.Operation,
    operands: Sequence[ir.Value],
    maps: Sequence[ir.AffineMap],
    summed: Sequence[int],
) -> ir.Operation:
    """A generic op with no body yet, just before the `old` op and with as many results."""
    kinds = ("reduction" if n in summed else "parallel" for n in range(maps[0].n_dims))
    iterators = [ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]
    inputs = len(operands) - len(old.results)
    attributes = {
        "indexing_maps": ir.ArrayAttr.get([*map(ir.AffineMapAttr.get, maps)]),
        "iterator_types": ir.ArrayAttr.get(iterators),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([inputs, len(old.results)]),
    }
    types, place = [one.type for one in operands[inputs:]], ir.InsertionPoint(old)
    return ir.Operation.create(
        "linalg.generic", types, [*operands], attributes, regions=1, loc=old.location, ip=place
    ).operation


def _grouping(
    kind: ir.Type, splits: Sequence[Sequence[_Loop]]
) -> tuple[list[list[int]], list[int], str]:
    """The axes that each axis splits into, their sizes, and the type with those sizes stated."""
    groups, shape, whole = list[list[int]](), list[int](), []
    for loops, size in zip(splits, kind.shape, strict=True):
        own = [one.extent for one in loops] if loops[1:] else [size]
        groups.append([*range(len(shape), len(shape) + len(own))])
        whole.append(math.prod(own))
        shape += own
    return groups, shape, tensor_text(whole, kind.element_type)


def _expanded(before: ir.Operation, value: ir.Value, splits: Sequence[Sequence[_Loop]]) -> ir.Value:
    """Another operand of the reader, with the axes split that the weight splits."""
    if not any(loops[1:] for loops in splits):
        return value
    text, (groups, shape, whole) = Text(), _grouping(value.type, splits)
    sizes = [
        text.dimension(value, axis) if shape[n] < 0 else str(shape[n])
        for axis, group in enumerate(groups)
        for n in group
    ]
    name = text.add(f"tensor.cast {text.given(value)} : {value.type} to {whole}")
    kinds = f"{whole} into {tensor_text(shape, value.type.element_type)}"
    text.add(f"tensor.expand_shape {name} {groups} output_shape [{', '.join(sizes)}] : {kinds}")
    return text.insert(before)[0]


def _collapsed(
    before: ir.Operation, value: ir.Value, splits: Sequence[Sequence[_Loop]], kind: ir.Type
) -> ir.Value:
    if value.type == kind:
        return value
    text, (groups, _, whole) = Text(), _grouping(kind, splits)
    name = text.add(
        f"tensor.collapse_shape {text.given(value)} {groups} : {value.type} into {whole}"
    )
    text.add(f"tensor.cast {name} : {whole} to {kind}")
    return text.insert(before)[0]


def _look_up(read: Read, weight: Narrowed) -> None:
    """Fetches the element from the parts, so that only the rows which are asked for are read."""
    owner = read.op.parent if read.op.parent.name.startswith("linalg.") else read.op
    parts = []
    for part in range(len(weight.symbols)):
        text = Text()
        name, kind, walk = _operands(text, weight, read.view, weight.loops(read.view.pieces))[part]
        text.add(f"tensor.cast {name} : {kind} to {kind}")
        parts.append((text.insert(owner, declarations=weight.declarations)[0], walk))
    text, at = Text(), dict[Hashable, str]()
    for index, pieces in zip([*read.op.operands][1:], read.view.axes, strict=True):
        rest, loops = text.given(index), weight.loops(pieces)
        for loop in loops[:0:-1]:
            at[loop] = text.add(f"arith.remui {rest}, {text.index(loop.extent)} : index")
            rest = text.add(f"arith.divui {rest}, {text.index(loop.extent)} : index")
        at |= dict.fromkeys(loops[:1], rest)
    stored = [
        text.add(f"tensor.extract {text.given(v)}[{', '.join(at[o] for o in walk)}] : {v.type}")
        for v, walk in parts
    ]
    halves = (name for one, name in at.items() if isinstance(one, _Loop) and one.role == "half")
    _element(text, weight.scheme, stored, next(halves, ""), mlir.spelling(read.op.results[0].type))
    read.op.results[0].replace_all_uses_with(text.insert(read.op)[0])
