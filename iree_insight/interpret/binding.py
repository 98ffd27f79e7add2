"""Which entry point is called, and with what shapes and values."""

import operator
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from iree_insight.errors import InsightError
from iree_insight.interpret.arith import rounded, wrap
from iree_insight.interpret.formula import Formula
from iree_insight.interpret.values import Resource, Unknown, Value
from iree_insight.program import dimensions, guards
from iree_insight.program.schema import Argument, Entry, Program
from iree_insight.program.types import element_bits

Shapes = Sequence[Sequence[int | None] | None]
Values = Mapping[int, int | float] | Sequence[int | float | None]
_LARGEST_F32 = (2 - 2**-23) * 2**127


class Binding(Struct, frozen=True, omit_defaults=True):
    """`values` holds scalar arguments by position. No `function` means the first public one."""

    function: str | None = None
    dims: dict[str, int] = {}
    values: dict[int, int | float] = {}


def find_entry(program: Program, name: str | None) -> Entry | None:
    if name is None:
        return next(iter(program.entries), None)
    for entry in program.entries:
        if entry.name == str(name).removeprefix("@").removesuffix("$async"):
            return entry
    choices = ", ".join(entry.name for entry in program.entries) or "none"
    raise InsightError(f"There is no public function {name!r}. The choices are: {choices}.")


def dimension_names(entry: Entry | None) -> list[str]:
    arguments = entry.arguments if entry else ()
    return list(dict.fromkeys(name for argument in arguments for name in argument.dims if name))


def rebind(
    program: Program,
    old: Binding,
    *,
    function: str | None = None,
    shapes: Shapes | None = None,
    dims: Mapping[str, int | None] | None = None,
    values: Values | None = None,
) -> Binding:
    """The old binding with these changes. A size of None unbinds; a new function starts afresh.

    `dims` may also name a scalar argument, since the command line and settings have only names.
    """
    entry = find_entry(program, old.function if function is None else function)
    if entry is None:
        if shapes or dims or values:
            raise InsightError("The module has no public function to bind.")
        return Binding()
    if entry != find_entry(program, old.function):
        old = Binding()
    given = {} if shapes is None else _from_shapes(entry, shapes)
    if not isinstance(dims, Mapping | None):
        raise InsightError("dims maps dimension names to sizes, as in {'batch_size': 1}.")
    positions = {entry.arguments[position].name: position for position in _scalar_types(entry)}
    scalars = dict(old.values)
    for name, size in (dims or {}).items():
        if name in dimension_names(entry):
            _settle(given, name, size)
        elif name in positions:
            scalars.pop(positions[name], None)
            scalars |= _scalars(entry, {} if size is None else {positions[name]: size})
        elif size is None or program.provenance.pin.get(name) != size:
            raise _no_such_dimension(program, entry, name)
    sizes = {name: size for name, size in (old.dims | given).items() if size is not None}
    changed = {name for name in given if given[name] != old.dims.get(name)}
    for name, expression in followers(program, entry).items():
        if name not in given and (name not in sizes or dimensions.variables(expression) & changed):
            sizes.pop(name, None)
            known = program.provenance.pin | sizes
            if (size := dimensions.evaluate(expression, known)) is not None:
                sizes[name] = size
    return Binding(entry.name, sizes, scalars | _scalars(entry, values))


def followers(program: Program, entry: Entry | None) -> dict[str, str]:
    """The dimensions that a name or a guard gives in terms of others, each with its expression.

    One follows them unless it is bound itself, since exporters also write `past + 1` for a length
    that is only so in the call that they traced.
    """
    names = dimension_names(entry)
    defined = filter(None, map(guards.definition, entry.guards if entry else ()))
    free, leading, found = {*names, *program.provenance.pin}, set[str](), dict[str, str]()
    for name, expression in (*zip(names, names, strict=True), *defined):
        variables = dimensions.variables(expression)
        if variables and variables <= free and name in free - leading and name in names:
            found[name] = expression
            free.remove(name)
            leading |= variables
    return found


def size_names(entry: Entry | None) -> dict[str, str]:
    """Each name that a guard may have for a dimension, with that dimension."""
    return {
        alias: name
        for argument in (entry.arguments if entry else ())
        for axis, name in enumerate(argument.dims)
        if name
        for alias in (guards.axis_name(argument.name, axis), name)
    }


def named_sizes(entry: Entry | None, binding: Binding) -> dict[str, int]:
    """What is bound, by each name that a guard may have for it."""
    sizes = {a: binding.dims[dim] for a, dim in size_names(entry).items() if dim in binding.dims}
    for position, argument in enumerate(entry.arguments if entry else ()):
        if isinstance(value := binding.values.get(position), int):
            sizes[argument.name] = value
    return sizes


def broken_guard(entry: Entry | None, binding: Binding | None) -> str | None:
    if entry is None or binding is None or not entry.guards:
        return None
    return guards.broken(entry.guards, named_sizes(entry, binding))


def _no_such_dimension(program: Program, entry: Entry, name: str) -> InsightError:
    names = dimension_names(entry)
    choices = f"The choices are: {', '.join(names)}." if names else "All its shapes are static."
    if name in program.provenance.pin:
        pinned = program.provenance.pin[name]
        return InsightError(f"{name} was pinned to {pinned} before the compile. {choices}")
    return InsightError(f"{entry.name} has no dynamic dimension {name!r}. {choices}")


def _size(name: str, size: Any) -> int:
    try:
        whole = operator.index(size)
    except TypeError:
        whole = -1
    if isinstance(size, bool) or not 0 <= whole < 2**63:
        raise InsightError(f"{name} must be a whole number that is not negative, not {size!r}.")
    return whole


def _settle(given: dict[str, int | None], name: str, size: Any) -> None:
    size = None if size is None else _size(name, size)
    if given.get(name) not in (None, size):
        raise InsightError(f"{name} is given as both {given[name]} and {size}.")
    given[name] = size


def describe(argument: Argument) -> str:
    if argument.type is None or not argument.is_tensor:
        return f"{argument.name}: {argument.type or 'opaque'}"
    sizes = (name or size for name, size in zip(argument.dims, argument.type.shape, strict=True))
    return f"{argument.name}: ({', '.join(map(str, sizes))})"


def _signature(entry: Entry) -> str:
    return f"{entry.name} takes {'; '.join(map(describe, entry.arguments)) or 'no arguments'}."


def _from_shapes(entry: Entry, shapes: Shapes) -> dict[str, int | None]:
    if isinstance(shapes, str | Mapping) or not hasattr(shapes, "__len__"):
        raise InsightError(f"shapes is a list with one shape an argument. {_signature(entry)}")
    tensors = [argument for argument in entry.arguments if argument.is_tensor]
    arguments = tensors if len(shapes) == len(tensors) else entry.arguments
    if len(shapes) != len(arguments):
        raise InsightError(
            f"shapes needs one shape an argument, and has {len(shapes)}. {_signature(entry)}"
        )
    given: dict[str, int | None] = {}
    for argument, shape in zip(arguments, shapes, strict=True):
        if shape is None or argument.type is None:
            continue
        rank = len(argument.type.shape)
        if isinstance(shape, str) or not hasattr(shape, "__len__") or len(shape) != rank:
            raise InsightError(
                f"{argument.name} has rank {rank}, which {shape!r} has not. {_signature(entry)}"
            )
        for axis, (size, static) in enumerate(zip(shape, argument.type.shape, strict=True)):
            label = f"Dimension {axis} of {argument.name}"
            if size is None:
                continue
            if static is None:
                _settle(given, argument.dims[axis] or "", _size(label, size))
            elif _size(label, size) != static:
                raise InsightError(f"{label} is fixed at {static}, not {size}. {_signature(entry)}")
    return given


def _scalar_types(entry: Entry) -> dict[int, str]:
    """The element type of each scalar argument, by position. A rank-0 tensor counts as a scalar."""
    return {i: a.type.dtype for i, a in enumerate(entry.arguments) if a.type and not a.type.shape}


def _scalars(entry: Entry, values: Values | None) -> dict[int, int | float]:
    kinds = _scalar_types(entry)
    if isinstance(values, Mapping):
        pairs: list[tuple[int, Any]] = list(values.items())
    elif values is None or isinstance(values, list | tuple):
        plain = [position for position in kinds if not entry.arguments[position].is_tensor]
        count = len(values or ())
        places = next((p for p in (plain, list(kinds)) if len(p) == count), range(count))
        pairs = list(zip(places, values or (), strict=False))
    else:
        raise InsightError("values maps argument positions to numbers, as in {1: 20}.")
    found: dict[int, int | float] = {}
    for position, value in pairs:
        if value is None:
            continue
        if position not in kinds:
            choices = ", ".join(map(str, kinds)) or "none"
            raise InsightError(
                f"Argument {position!r} is not a scalar. The scalar positions are: {choices}. "
                + _signature(entry)
            )
        found[position] = _scalar(position, kinds[position], value)
    return found


def _scalar(position: int, dtype: str, value: Any) -> int | float:
    bits = element_bits(dtype) or 64
    if getattr(value, "shape", None) == () and hasattr(value, "item"):  # A NumPy scalar.
        value = value.item()
    if dtype.startswith(("f", "bf")):
        largest = sys.float_info.max if bits > 32 else _LARGEST_F32
        if isinstance(value, int | float) and abs(value) <= largest:
            return rounded(value, bits) if bits == 32 else float(value)
    elif isinstance(value, int) and -(1 << (bits - 1)) <= value < 1 << bits:
        return wrap(int(value), bits)
    raise InsightError(f"Argument {position} is of type {dtype}, which cannot hold {value!r}.")


def atom_of(name: str) -> str:
    """A name as formulas spell it. An ONNX dimension may be named "past_length + 1"."""
    return name if name.isidentifier() else f"({name})"


def arguments(entry: Entry | None, binding: Binding | None) -> list[Value]:
    """The values to trace with. With no binding, each dynamic one is a formula of its own name."""

    def free(name: str, *, dimension: bool) -> Value:
        if binding is None:
            return Formula.atom(atom_of(name), positive=dimension)
        return Unknown(names=frozenset((name,)))

    known = binding or Binding()
    found: list[Value] = []
    for position, argument in enumerate(entry.arguments if entry else ()):
        if argument.type is None:
            found.append(Unknown(f"depends on {argument.name}, whose type is not known"))
        elif argument.is_tensor:
            shape = tuple(
                known.dims.get(name, free(name, dimension=True)) if name else size
                for name, size in zip(argument.dims, argument.type.shape, strict=True)
            )
            content = known.values.get(position)
            if content is not None and argument.type.dtype == "i1":
                content = abs(content)  # In memory, true is the byte 1.
            found.append(Resource(shape=shape, content=content))
        else:
            found.append(known.values.get(position, free(argument.name, dimension=False)))
    return found
