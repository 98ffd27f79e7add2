"""An export's guards, from Python about its inputs to expressions of their sizes.

torch writes a guard as `L['x'].size()[0] % 4 == 0`. That is only parsed here, and never run.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from iree_insight.program import dimensions, guards

_LAYOUT = re.compile(r"\.(stride|storage_offset)\(\)")


class _Unreadable(Exception):
    pass


def symbolic_sizes(program: ExportedProgram) -> dict[str, torch.SymInt]:
    """Each distinct dynamic size of the inputs, by the first axis or argument that has it."""
    found: dict[Any, tuple[str, torch.SymInt]] = {}
    for name, value in _inputs(program).items():
        shape = value.shape if isinstance(value, torch.Tensor) else ()
        axes = {guards.axis_name(name, axis): size for axis, size in enumerate(shape)}
        for label, size in (axes or {name: value}).items():
            if isinstance(size, torch.SymInt):
                found.setdefault(size.node.expr, (label, size))
    return dict(found.values())


def read_guards(program: ExportedProgram, code: Sequence[str]) -> list[str]:
    """Those of the ranges, and those of the `code`.

    A guard that cannot be read is known to hold for the export's example, and for nothing else.
    """
    sizes = symbolic_sizes(program)
    ranges = {
        str(symbol): (_whole(limits.lower), _whole(limits.upper))
        for symbol, limits in program.range_constraints.items()
    }
    found = guards.of_symbols({name: str(size.node.expr) for name, size in sizes.items()}, ranges)
    example = {name: size.node.hint for name, size in sizes.items() if size.node.hint is not None}
    reader = _Reader(_inputs(program), {size.node.expr: name for name, size in sizes.items()})
    for text in code:
        if _LAYOUT.search(text):  # IREE takes every input as contiguous.
            continue
        try:
            guard = ast.unparse(reader.visit(ast.parse(text.strip(), mode="eval")))
        except (_Unreadable, SyntaxError, ValueError, RecursionError, MemoryError):
            guard = ""
        if dimensions.holds(guard, example) is False:
            found += [f"{name} == {size}" for name, size in example.items()]
        elif dimensions.variables(guard):
            found.append(guard)
    return list(dict.fromkeys(found))


def _whole(limit: Any) -> int | None:
    return int(limit) if getattr(limit, "is_Integer", False) else None


def _inputs(program: ExportedProgram) -> dict[str, Any]:
    """The value of each flattened input by name, with those that the export made constant."""
    nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    return {
        spec.arg.name: getattr(spec.arg, "value", nodes[spec.arg.name].meta.get("val"))
        for spec in program.graph_signature.input_specs
        if spec.kind is InputKind.USER_INPUT
    }


class _Reader(ast.NodeTransformer):
    """Replaces each mention of an input by a name or a number, and unqualifies each function."""

    def __init__(self, inputs: Mapping[str, Any], names: Mapping[Any, str]) -> None:
        self._inputs, self._names = inputs, names

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        match node:
            case ast.Subscript(ast.Call(ast.Attribute(tensor, "size"), []), ast.Constant(int(at))):
                shape = getattr(self._input(tensor), "shape", ())
                return self._number(shape[at] if at < len(shape) else None)
        return self._number(self._input(node))

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if ast.unparse(node) == "math.inf":
            return ast.Constant(float("inf"))
        return self._number(self._input(node))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = re.sub(r"^(math\.|torch\._?sym_)", "", ast.unparse(node.func))
        if not name.isidentifier() or node.keywords:
            raise _Unreadable
        return ast.Call(ast.Name(name), [*map(self.visit, node.args)], [])

    def visit_Name(self, node: ast.Name) -> ast.expr:
        raise _Unreadable

    def _number(self, value: Any) -> ast.expr:
        if isinstance(value, torch.SymInt):
            return ast.Name(self._names[value.node.expr])
        if isinstance(value, int | float):
            return ast.Constant(value)
        raise _Unreadable

    def _input(self, source: ast.expr) -> Any:
        """torch names a flattened input by its path, and a strict export counts them instead."""
        match path := _path(source):
            case ["flat_args", int(position)] if position < len(self._inputs):
                return [*self._inputs.values()][position]
        words = [re.sub(r"[^a-z0-9]", "_", str(step).lower()) for step in path]
        # What `**kwargs` takes is named without that word, and a name that is taken gets a number.
        for name in ("_".join(words), "_".join(words[1:])):
            found = [self._inputs[one] for one in (name, f"{name}_1") if one in self._inputs]
            if len(found) == 1:
                return found[0]
            if found:  # Either may be meant, as with the inputs `X` and `x`.
                break
        raise _Unreadable


def _path(source: ast.expr) -> list[object]:
    match source:
        case ast.Name("L"):
            return []
        case ast.Subscript(parent, ast.Constant(key)):
            return [*_path(parent), key]
        case ast.Attribute(parent, name):
            return [*_path(parent), name]
    raise _Unreadable
