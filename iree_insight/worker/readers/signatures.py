"""The arguments of each public function, which `stream` only knows as buffer views."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from iree.compiler import ir

from iree_insight.program import guards
from iree_insight.program.schema import Argument, Entry
from iree_insight.program.types import TensorType, parse_type
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.host import Host, plain_name


class DeclaredArgument(NamedTuple):
    """An argument as the source has it."""

    name: str
    type: TensorType | None
    dims: Sequence[str | None] = ()


class Declared(NamedTuple):
    """A function as the source has it."""

    arguments: Sequence[DeclaredArgument] = ()
    guards: tuple[str, ...] = ()
    unsigned_results: tuple[int, ...] = ()


def read_declared(compiler: Compiler) -> dict[str, Declared]:
    """Each function, read while the module is still the source."""
    found: dict[str, Declared] = {}
    for op in mlir.children(compiler.module):
        if op.name in mlir.FUNCTIONS and len(op.regions[0].blocks):
            arguments = op.regions[0].blocks[0].arguments
            names, conditions = _torch_shapes(arguments)
            if compiler.onnx is not None and not found:
                names = compiler.onnx.inputs
            if compiler.torch and (entry := compiler.torch.entries.get(mlir.text(op, "sym_name"))):
                names, conditions = entry.inputs, entry.guards
            declared = [
                DeclaredArgument(name, mlir.tensor_type(value.type), dims)
                for (name, dims), value in zip(names, arguments, strict=True)
            ]
            found[mlir.text(op, "sym_name")] = Declared(declared, conditions, _unsigned_results(op))
    return found


def _unsigned_results(function: ir.Operation) -> tuple[int, ...]:
    return _unsigned(map(mlir.tensor_type, function.attributes["function_type"].value.results))


def _unsigned(types: Iterable[TensorType | None]) -> tuple[int, ...]:
    return tuple(n for n, one in enumerate(types) if one and one.dtype.startswith("ui"))


def _torch_shapes(
    arguments: Sequence[ir.Value],
) -> tuple[list[tuple[str, list[str | None]]], tuple[str, ...]]:
    """The arguments' names and the guards, from the symbols that `torch.export` left in the IR.

    A dimension that is a symbol alone has that symbol's name.
    """
    inputs, sizes, ranges = [], {}, dict[str, guards.Range]()
    for position, argument in enumerate(arguments):
        names: list[str | None] = []
        for axis, size in enumerate(_torch_sizes(argument, ranges)):
            names.append(size if size in ranges else None)
            sizes[names[-1] or guards.axis_name(f"arg{position}", axis)] = size
        inputs.append((f"arg{position}", names))
    return inputs, tuple(guards.of_symbols(sizes, ranges))


def _torch_sizes(argument: ir.Value, ranges: dict[str, guards.Range]) -> list[str]:
    """Each size as an expression of symbols, whose ranges are added to `ranges`."""
    user = next((op for op in mlir.users(argument) if op.name == "torch.bind_symbolic_shape"), None)
    if user is None:
        return []
    words = {"floordiv": "//", "mod": "%"}
    for position, source in enumerate(map(mlir.producer, list(user.operands)[1:])):
        words[f"s{position}"] = "?"
        if source is not None and source.name == "torch.symbolic_int":
            words[f"s{position}"] = symbol = mlir.text(source, "symbol_name")
            ranges[symbol] = source.attributes["min_val"].value, source.attributes["max_val"].value
    results = user.attributes["shape_expressions"].value.results
    return [re.sub(r"\w+", lambda word: words.get(word[0], word[0]), str(one)) for one in results]


def read_entries(host: Host, declared: dict[str, Declared]) -> tuple[Entry, ...]:
    entries: dict[str, Entry] = {}
    for symbol, op in host.public.items():
        name = plain_name(symbol)
        if name != symbol and name in host.public:
            entries.setdefault(name, Entry(name, 0, ()))  # Keeps the functions' order.
            continue
        source = declared.get(name, Declared())
        arguments = _arguments(op, source.arguments, host)
        unsigned = source.unsigned_results, _unsigned(one.type for one in source.arguments)
        entries[name] = Entry(name, host.index[symbol, "call"], arguments, source.guards, *unsigned)
    return tuple(entries.values())


def _arguments(
    function: ir.Operation, source: Sequence[DeclaredArgument], host: Host
) -> tuple[Argument, ...]:
    reflected = _reflected(function)
    found = []
    for index, value in enumerate(function.regions[0].blocks[0].arguments):
        kind = mlir.spelling(value.type)
        if kind == "!hal.fence":
            continue
        known = source[index] if index < len(source) else DeclaredArgument(f"arg{index}", None)
        if kind != "!hal.buffer_view":
            is_buffer = kind == "!hal.buffer"
            found.append(Argument(known.name, mlir.tensor_type(value.type), False, (), is_buffer))
            continue
        tensor = reflected.get(index) or known.type or _imported(value, host)
        given = dict(enumerate(known.dims))
        dims = tuple(
            (given.get(axis) or guards.axis_name(known.name, axis)) if size is None else None
            for axis, size in enumerate(tensor.shape if tensor else ())
        )
        found.append(Argument(known.name, tensor, True, dims))
    return tuple(found)


def _reflected(function: ir.Operation) -> dict[int, TensorType | None]:
    """From IREE's own record, which has the types as callers must pass them."""
    reflection = mlir.attribute(function, "iree.reflection")
    if reflection is None or "iree.abi.declaration" not in reflection:
        return {}
    inputs = reflection["iree.abi.declaration"].value.partition(") -> ")[0]
    kinds = (
        re.match(r"tensor<(complex<\w+>|[^>,])*", t) for t in re.split(r"%[^:]+: ", inputs)[1:]
    )
    return {index: parse_type(f"{kind[0]}>") for index, kind in enumerate(kinds) if kind}


def _imported(value: ir.Value, host: Host) -> TensorType | None:
    for use in value.uses:
        user = use.owner.operation
        if user.name == "stream.tensor.import":
            return mlir.tensor_type(user.attributes["result_encoding"].value)
        name = mlir.text(user, "callee") if user.name == "util.call" else ""
        if name.endswith("$async") and (callee := host.public.get(name)) is not None:
            return _imported(callee.regions[0].blocks[0].arguments[use.operand_number], host)
    return None
