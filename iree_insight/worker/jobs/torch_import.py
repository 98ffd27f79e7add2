"""The job that imports a `.pt2`. It decomposes only the ops that IREE does not take whole."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch
from iree.compiler import ir
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.fx import Node

from iree_insight.errors import InsightError
from iree_insight.program import dimensions
from iree_insight.program.guards import axis_name, broken
from iree_insight.toolchain import within_job
from iree_insight.toolchain.programs import iree_program
from iree_insight.toolchain.request import Request
from iree_insight.worker import torch_compat
from iree_insight.worker.importers.torch_file import StoredTensor, TorchFile
from iree_insight.worker.importers.torch_graph import restate
from iree_insight.worker.importers.torch_guards import read_guards, symbolic_sizes
from iree_insight.worker.importers.torch_loading import Loaded, load
from iree_insight.worker.importers.torch_mlir import at_module, layer_classes, to_bytecode
from iree_insight.worker.importers.torch_model import TorchEntry, TorchFacts
from iree_insight.worker.importers.torch_sharing import Functional, global_keys

Decompositions = dict[Any, Callable[..., Any]]
_PRINT_ON_FAILURE = (
    "--mlir-print-ir-after-failure",
    "--mlir-print-debuginfo",
    "--mlir-print-local-scope",
    "--mlir-elide-elementsattrs-if-larger=8",
    "--mlir-elide-resource-strings-if-larger=1",
)
# The last pass reports the first torch op that is left, which may only feed the one at fault.
_UNCONVERTED_OPERAND = re.compile(r"failed to legalize operation 'torch\.(vtensor|constant|prim)\.")


def import_program(request: Request, folder: Path) -> bytes:
    files = {function: TorchFile(one) for function, one in request.programs.items()}
    loaded = {function: _loaded(file) for function, file in files.items()}
    _require_dimensions(request, [one.program for one in loaded.values()])
    programs, signatures, ops = {}, {}, set[str]()
    for function, (program, stored, guard_code) in loaded.items():
        file = files[function]
        guards = _pin(program, file.name, request.pin, read_guards(program, guard_code))
        signatures[function] = _inputs(program), guards
        refused = functools.partial(_refused_ops, file=file, stored=stored, folder=folder)
        functional, table = _convertible(program, refused, file.name)
        programs[function] = Functional(functional, file, stored)
        ops |= {str(op).removesuffix(".default") for op in table}
    keys = global_keys(programs)
    entries = {function: TorchEntry(*signatures[function], keys[function]) for function in programs}
    weights = {
        keys[function][name]: place
        for function, one in programs.items()
        for name, place in one.stored.items()
        if name in keys[function]
    }
    # An op such as `aten.sym_size` only asks for a size, and has no parts.
    decomposed = tuple(sorted(name for name in ops if not name.startswith("aten.sym_")))
    bytecode = to_bytecode(programs, keys, at_module)
    classes = layer_classes(one.program for one in programs.values())
    return msgspec.msgpack.encode(TorchFacts(bytecode, entries, decomposed, weights, classes))


def _loaded(file: TorchFile) -> Loaded:
    try:
        return load(file)
    except InsightError:
        raise
    except Exception as error:  # torch has no one type for a file that it cannot read.
        raise _torch_error(f"torch {torch.__version__} cannot read {file.name}", error) from None


def _convertible(
    program: ExportedProgram, refused: Callable[[ExportedProgram], set[Any]], name: str
) -> tuple[ExportedProgram, Decompositions]:
    """Adds decompositions until IREE converts the program, or none is left that could help.

    What still stops the conversion is for the compile to report, at its place in the model.
    """
    table = _decompositions(_unknown_ops(program))
    functional = _functional(program, table, name)
    while more := _decompositions(_unknown_ops(functional) - table.keys()) or _decompositions(
        refused(functional) - table.keys()
    ):
        table |= more
        functional = _functional(program, table, name)
    # An op that only turns into the primitive of its own name is better reported as it was.
    stuck = {
        op.overloadpacket.__name__ for op in _unknown_ops(functional) if op.namespace == "prims"
    }
    useful = {op: rule for op, rule in table.items() if op.overloadpacket.__name__ not in stuck}
    return (functional, table) if useful == table else (_functional(program, useful, name), useful)


def _torch_error(what: str, error: BaseException) -> InsightError:
    while error.__cause__:
        error = error.__cause__
    cause = str(error).strip().partition("\n")[0][:300]
    return InsightError(f"{what}: {type(error).__name__}: {cause}", log=str(error))


def _arguments(program: ExportedProgram) -> list[Node]:
    nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    return [
        nodes[spec.arg.name]
        for spec in program.graph_signature.input_specs
        if spec.kind is InputKind.USER_INPUT and not isinstance(spec.arg, ConstantArgument)
    ]


def _dimension_names(program: ExportedProgram) -> dict[Any, str]:
    """The export keeps no names. Each distinct size is named after the first axis that has it.

    One that derives from another axis is named by its expression, and so follows that axis.
    """
    names: dict[Any, str] = {}
    for node in _arguments(program):
        for axis, size in enumerate(_sizes(node)):
            if size is not None:
                names.setdefault(size, axis_name(node.name, axis))
    plain = {size: name for size, name in names.items() if size.is_Symbol}
    return {
        size: torch_compat.renamed(size, plain) if size.free_symbols <= plain.keys() else name
        for size, name in names.items()
    }


def _sizes(argument: Node) -> Iterator[Any]:
    """The expression of each dynamic dimension, and None for a static one."""
    for size in getattr(argument.meta["val"], "shape", ()):
        yield size.node.expr if isinstance(size, torch.SymInt) else None


def _inputs(program: ExportedProgram) -> list[tuple[str, list[str | None]]]:
    names = _dimension_names(program)
    return [(node.name, [*map(names.get, _sizes(node))]) for node in _arguments(program)]


def _require_dimensions(request: Request, programs: Sequence[ExportedProgram]) -> None:
    """A pin is for every program that has a dimension of its name, and some program must."""
    names = dict.fromkeys(name for one in programs for name in _dimension_names(one).values())
    for name in request.pin:
        if name not in names:
            choices = f"The choices are: {', '.join(names)}." if names else "It has none."
            raise InsightError(f"{request.name} has no dynamic dimension {name!r}. {choices}")


def _pin(
    program: ExportedProgram, title: str, pin: Mapping[str, int], guards: list[str]
) -> tuple[str, ...]:
    """Gives the arguments static sizes, from which tracing the program again derives the rest.

    Returns the guards that are left for the sizes that stay dynamic.
    """
    sizes = {name: size for size, name in _dimension_names(program).items()}
    values: dict[Any, Any] = {}
    pin = {name: value for name, value in pin.items() if name in sizes}
    for name, value in pin.items():
        found = torch_compat.solved(sizes[name], value)
        if not found or any(values.setdefault(key, one) != one for key, one in found.items()):
            rule = torch_compat.renamed(sizes[name], dict.fromkeys(sizes[name].free_symbols, "n"))
            raise InsightError(f"{name} was exported as {rule}, and cannot be {value} in this pin.")
    after = {name: size.node.expr.subs(values) for name, size in symbolic_sizes(program).items()}
    fixed = {name: int(size) for name, size in after.items() if size.is_number}
    if guard := broken(guards, fixed):
        given = ", ".join(f"{name}={size}" for name, size in pin.items())
        raise InsightError(
            f"{title} cannot be pinned to {given}: it was exported only for {guard}."
        )
    for node in _arguments(program):
        if any(size is not None and size.free_symbols & values.keys() for size in _sizes(node)):
            node.meta["val"] = _resized(node.meta["val"], values)
    left = (dimensions.substituted(guard, fixed) for guard in guards)
    return tuple(guard for guard in left if dimensions.variables(guard))


def _resized(fake: Any, values: Mapping[Any, int]) -> torch.Tensor:
    shape = [
        int(fixed)
        if isinstance(size, torch.SymInt) and (fixed := size.node.expr.subs(values)).is_number
        else size
        for size in fake.shape
    ]
    with fake.fake_mode:
        return torch.empty(shape, dtype=fake.dtype)


def _functional(program: ExportedProgram, table: Decompositions, name: str) -> ExportedProgram:
    """The program with no in-place ops, which is the only form that the importer takes."""
    try:
        functional = program.run_decompositions(dict(table))
    except Exception as error:
        raise _torch_error(f"torch cannot trace {name} again", error) from None
    restate(functional)
    return functional


def _ops(program: ExportedProgram) -> dict[str, Any]:
    graphs = (one.graph for one in program.graph_module.modules() if hasattr(one, "graph"))
    targets = (node.target for graph in graphs for node in graph.nodes)
    return {str(one): one for one in targets if isinstance(one, torch_compat.OpOverload)}


def _unknown_ops(program: ExportedProgram) -> set[Any]:
    """Those that the `torch` dialect lacks. Tracing replaces in-place ops and aliases anyway."""
    context = ir.Context()
    context.load_all_available_dialects()
    return {
        op
        for name, op in _ops(program).items()
        if not context.is_registered_operation(f"torch.{name.removesuffix('.default')}")
        and op is not torch_compat.TRACED_BATCH_NORM
        and torch_compat.is_functional(op)
    }


def _at_op(node: Node, call_stack: ir.Location) -> ir.Location:
    return ir.Location.file(str(node.target), 1, 1)


def _refused_ops(
    program: ExportedProgram, file: TorchFile, stored: Mapping[str, StoredTensor], folder: Path
) -> set[Any]:
    """The ops that IREE's input conversion reports. The bytecode's locations are their names."""
    alone = {file.function: Functional(program, file, stored)}
    bytecode = to_bytecode(alone, global_keys(alone), _at_op)
    (source := folder / "trial.mlirbc").write_bytes(bytecode)
    flags = ["--compile-to=input", "--emit-mlir-bytecode", *_PRINT_ON_FAILURE]
    output = folder / "converted.mlirbc"
    log = within_job.run([iree_program("iree-compile"), source, *flags, "-o", output]).stderr
    names = re.findall(r"(\S+):1:1: error", log)
    if _UNCONVERTED_OPERAND.search(log):
        names = re.findall(r'\btorch\.(?:aten\.|operator).* loc\("([^"]+)":1:1\)$', log, re.M)
    return {op for name, op in _ops(program).items() if name in names}


def _decompositions(ops: set[Any]) -> Decompositions:
    if not ops:
        return {}
    known = torch_compat.decompositions()
    return {op: known[op] for op in ops if op in known}
