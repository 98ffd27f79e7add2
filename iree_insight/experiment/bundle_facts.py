"""`model.py`, and `model.json`, which has all that it knows of one model.

No name from a model goes into Python source, and a guard goes in as a tree that is only walked.
"""

import ast
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from iree_insight.errors import InsightError
from iree_insight.experiment.drivers import Devices
from iree_insight.interpret.binding import size_names
from iree_insight.model.host_cpu import cpu_features
from iree_insight.model.invocation import Invocation
from iree_insight.model.module import module_request
from iree_insight.program import dimensions
from iree_insight.program.arrays import is_integer, numpy_dtype
from iree_insight.program.schema import Argument, Entry, Program
from iree_insight.program.written_arguments import written_arguments
from iree_insight.toolchain.architectures import architecture_of
from iree_insight.toolchain.flags import merged

SCRIPT, FACTS = "model.py", "model.json"
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Mod: "mod",
    ast.FloorDiv: "floordiv",
    ast.Pow: "pow",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.Not: "not_",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.And: "all",
    ast.Or: "any",
}
_CALLED = "floor ceil trunc sqrt exp log log2 min max mod abs float round"
_FUNCTIONS = {name: name for name in _CALLED.split()} | {"ceiling": "ceil"}


class Cpu(msgspec.Struct, frozen=True):
    """What a machine needs to run the module. The `features` have LLVM's names."""

    architecture: str
    name: str | None
    features: tuple[str, ...]


def cpu_of(invocation: Invocation, cpu_flags: Sequence[str] = ()) -> Cpu | None:
    """None unless the module has native code for one architecture."""
    targets = [one for one in invocation.program.targets if one.backend == "llvm-cpu"]
    architectures = {architecture_of(one.triple) for one in targets if one.triple}
    if len(architectures) != 1:
        return None
    request = module_request(invocation.model)
    request = msgspec.structs.replace(request, flags=merged(request.flags, cpu_flags))
    # No kernel uses AMX, and whether a process may is up to its operating system.
    features = (name for name in cpu_features(request) if not name.startswith("amx"))
    return Cpu(min(architectures), targets[0].arch, tuple(features))


def write_script(
    invocation: Invocation,
    folder: Path,
    module: str,
    devices: Devices,
    weights: Mapping[str, Sequence[str]],
    cpu: Cpu | None,
) -> None:
    program = invocation.program
    facts = {
        "module": module,
        "parameters": weights,
        "cpu": cpu,
        "drivers": devices.drivers,
        "cores": devices.cores,
        "oversubscribed": devices.oversubscribed,
        "allocators": devices.allocators,
        "has_state": program.has_state,
        "default": invocation.function,
        "functions": [_function(program, entry) for entry in program.entries],
    }
    (folder / FACTS).write_bytes(msgspec.json.format(msgspec.json.encode(facts)) + b"\n")
    shutil.copyfile(Path(__file__).parent / "shipped" / SCRIPT, folder / SCRIPT)


def _function(program: Program, entry: Entry) -> dict[str, object]:
    written, is_mlir = written_arguments(program, entry), program.provenance.format == "mlir"
    arguments = []
    for position, argument in enumerate(entry.arguments):
        is_unsigned = position in entry.unsigned_arguments
        kind, dims = argument.type, dict(enumerate(argument.dims))
        shape = enumerate(kind.shape if kind else ())
        arguments.append(
            {
                "name": argument.name,
                "dtype": _dtype(argument, is_unsigned),
                "shape": [dims.get(axis) or size for axis, size in shape],
                "is_tensor": argument.is_tensor,
                "is_written": position in written,
                "is_signless": is_mlir and not is_unsigned,
            }
        )
    return {
        "name": entry.name,
        "arguments": arguments,
        "guards": _guards(entry),
        "unsigned_results": entry.unsigned_results,
    }


def _dtype(argument: Argument, is_unsigned: bool) -> str | None:
    try:
        name = numpy_dtype(argument.type.dtype).name if argument.type else None
    except InsightError:
        return None
    return f"u{name}" if is_unsigned and name and name.startswith("int") else name


def _guards(entry: Entry) -> list[dict[str, object]]:
    """One that names a size which no argument has cannot be checked, here or in an analysis."""
    scalars = (one for one in entry.arguments if one.type and not one.type.shape)
    names = {one.name: one.name for one in scalars if one.type and is_integer(one.type.dtype)}
    names |= size_names(entry)
    found: list[dict[str, object]] = []
    for guard in entry.guards:
        try:
            condition = _tree(dimensions.parsed(guard), names)
        except KeyError:
            continue
        used = sorted({names[name] for name in dimensions.variables(guard)})
        found.append({"text": guard, "names": used, "condition": condition})
    return found


def _tree(node: ast.expr | None, names: Mapping[str, str]) -> object:
    def call(operator: str, *operands: ast.expr) -> list[object]:
        return [operator, *(_tree(one, names) for one in operands)]

    match node:
        case ast.Name(name):
            return names[name]
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.BinOp(left, op, right):
            return call(_OPERATORS[type(op)], left, right)
        case ast.UnaryOp(op, operand):
            return call(_OPERATORS[type(op)], operand)
        case ast.BoolOp(op, operands):
            return call(_OPERATORS[type(op)], *operands)
        case ast.Compare(left, relations, rights):
            links = zip(relations, (left, *rights), rights, strict=False)
            each = [call(_OPERATORS[type(relation)], a, b) for relation, a, b in links]
            return each[0] if len(each) == 1 else ["all", *each]
        case ast.IfExp(test, then, otherwise):
            return call("if", test, then, otherwise)
        case ast.Call(ast.Name(name), arguments, []):
            return call(_FUNCTIONS[name.lower()], *arguments)
    raise KeyError(node)
