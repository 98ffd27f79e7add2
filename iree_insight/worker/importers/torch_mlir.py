"""Functional `ExportedProgram`s through IREE's FX importer, with their weights as parameters."""

import io
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from iree.compiler import ir
from iree.compiler.extras import fx_importer
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Node

from iree_insight.errors import InsightError
from iree_insight.program.schema import TOP_LAYER, Origin
from iree_insight.worker.importers.torch_loading import read_tensor
from iree_insight.worker.importers.torch_sharing import Functional
from iree_insight.worker.locations import Places, in_layer, layer_of_module
from iree_insight.worker.torch_compat import is_fake, set_context_cache

SCOPE = "model"
Keys = Mapping[str, Mapping[str, str]]
Locator = Callable[[Node, ir.Location], ir.Location]


def at_module(node: Node, call_stack: ir.Location) -> ir.Location:
    """The node's call stack, in the layer of the innermost module that ran it."""
    stack = node.meta.get("nn_module_stack") or {}
    path = next((path for path, _ in reversed(stack.values())), "")
    return in_layer(_layer(path), call_stack)


def _layer(path: str) -> str:
    # A second call of a module is numbered, and a loop over a slice of a list leaves its trace.
    return layer_of_module(re.sub(r"@\d+|\.slice\(.*?\)(\._modules)?", "", path)) or TOP_LAYER


def layer_classes(programs: Iterable[ExportedProgram]) -> dict[str, str]:
    """The name of the class of each module that runs an op."""
    return {
        _layer(path): str(getattr(kind, "__name__", kind)).rpartition(".")[2]
        for program in programs
        for node in program.graph.nodes
        for path, kind in (node.meta.get("nn_module_stack") or {}).values()
        if path
    }


def origins_of_nodes(program: ExportedProgram) -> dict[str, tuple[Origin, ...]]:
    """By each node's name: the places that the commands which hold it will name."""
    with ir.Context() as context, ir.Location.unknown():
        locations, places = _Locations(context, at_module), Places()
        located = {node.name: locations.get_node_location(node) for node in program.graph.nodes}
        return {
            name: tuple(
                Origin(file=place.file, line=place.line, layer=place.layer or None)
                for place in (places.of(location) if location else ())
                if place.line
            )
            for name, location in located.items()
        }


def to_bytecode(programs: Mapping[str, Functional], keys: Keys, locate: Locator) -> bytes:
    """One module, with an entry point for each program. `keys` are those of `global_keys`."""
    context = ir.Context()
    context.load_all_available_dialects()
    nodes = _Locations(context, locate)
    with context, ir.Location.unknown():
        hooks = _Globals(programs, keys, nodes)
        importer = fx_importer.FxImporter(context=context, hooks=hooks)
        set_context_cache(importer, nodes)
        for function, one in programs.items():
            _name_constants(one.program)
            hooks.function, nodes.latest = function, None
            try:
                importer.import_program(one.program, func_name=function)
            except InsightError:
                raise
            except Exception as error:  # The importer raises whatever its code runs into.
                raise _refusal(one.file.name, nodes.latest, error, context) from None
    stream = io.BytesIO()
    importer.module.operation.write_bytecode(stream)
    return stream.getvalue()


def _name_constants(program: ExportedProgram) -> None:
    """The importer tells its hooks a buffer's name, and not a constant's.

    A scalar stays a constant, since ops fold on its value.
    """
    for spec in program.graph_signature.input_specs:
        if spec.kind is InputKind.CONSTANT_TENSOR:
            tensor = program.constants[spec.target]
            if tensor.numel() > 1 or is_fake(tensor):
                spec.kind, spec.persistent = InputKind.BUFFER, False


def _refusal(name: str, node: Node | None, error: Exception, context: ir.Context) -> InsightError:
    message = f"IREE cannot import {name}: {str(error).partition(chr(10))[0][:300]}"
    located = node and _Locations(context, at_module).get_node_location(node)
    if not (places := Places().of(located) if located else ()) or not places[0].line:
        return InsightError(message)
    place = places[0]
    where = f"at {node and node.target} in {place.layer}, {place.file}:{place.line}"
    return InsightError(f"{message}\n{where}", file=place.file, line=place.line)


class _Locations(fx_importer.ContextCache):  # type: ignore[misc]
    """`latest` is the node that the importer is at."""

    def __init__(self, context: ir.Context, locate: Locator) -> None:
        super().__init__(context)
        self._locate = locate
        self.latest: Node | None = None

    def get_node_location(self, node: Node) -> ir.Location | None:
        if node.op != "call_function":
            return None
        self.latest = node
        return self._locate(node, super().get_node_location(node) or ir.Location.unknown())


class _Globals(fx_importer.FxImporterHooks):  # type: ignore[misc]
    """Gives each tensor of the module a global under its key.

    What the state dict holds is an external parameter. Other tensors, and the buffers that a call
    of any entry point changes, are embedded. `function` is the one that is being imported.
    """

    def __init__(self, programs: Mapping[str, Functional], keys: Keys, nodes: _Locations) -> None:
        self._programs, self._keys, self._nodes = programs, keys, nodes
        self._mutated = {
            keys[function][name] for function, one in programs.items() for name in one.changed
        }
        self._declared: set[str] = set()
        self.function = ""

    def prepare_module(self, module_op: ir.Operation) -> None:
        self._body = module_op.regions[0].blocks[0]

    def resolve_input(self, gni: Any, value: torch.Tensor, info: Any) -> ir.Value:
        return self._load(info.input_spec.target, value, info.ir_type)

    def store_produced_value(
        self, gni: Any, py_value: torch.Tensor, produced_ir_value: ir.Value, info: Any
    ) -> None:
        symbol, kind = self._declare(info.input_spec.target, py_value)
        plain = ir.Operation.create("torch_c.to_builtin_tensor", [kind], [produced_ir_value])
        ir.Operation.create("util.global.store", [], [plain.result], {"global": symbol})

    def _load(self, name: str, tensor: torch.Tensor, torch_type: ir.Type) -> ir.Value:
        here = ir.InsertionPoint.current
        # The graph reads the value from before the call's own store.
        if self._keys[self.function][name] in self._mutated:
            here = ir.InsertionPoint.at_block_begin(here.block)
        reader = self._nodes.latest
        location = self._nodes.get_node_location(reader) if reader else None
        with here, location or ir.Location.unknown():
            symbol, kind = self._declare(name, tensor)
            load = ir.Operation.create("util.global.load", [kind], [], {"global": symbol})
            cast = ir.Operation.create("torch_c.from_builtin_tensor", [torch_type], [load.result])
        return cast.result

    def _declare(self, name: str, tensor: torch.Tensor) -> tuple[ir.Attribute, ir.Type]:
        key = self._keys[self.function][name]
        element = re.sub(r"^[su]i", "i", fx_importer.TORCH_DTYPE_TO_MLIR_TYPE_ASM[tensor.dtype])
        kind = ir.RankedTensorType.get(list(tensor.shape), ir.Type.parse(element))
        symbol = f"__auto.{key}"  # As iree-turbine has it. No function can have such a name.
        if key not in self._declared:
            self._declared.add(key)
            attributes = {
                "sym_name": ir.StringAttr.get(symbol),
                "sym_visibility": ir.StringAttr.get("private"),
                "type": ir.TypeAttr.get(kind),
                "initial_value": self._initial_value(name, tensor, kind),
            }
            if key in self._mutated:
                attributes["is_mutable"] = ir.UnitAttr.get()
            first = ir.InsertionPoint.at_block_begin(self._body)
            ir.Operation.create("util.global", attributes=attributes, ip=first)
        return ir.FlatSymbolRefAttr.get(symbol), kind

    def _initial_value(self, name: str, tensor: torch.Tensor, kind: ir.Type) -> ir.Attribute:
        source, key = self._programs[self.function], self._keys[self.function][name]
        if name in source.stored and key in self._mutated:
            tensor = read_tensor(source.file, source.stored[name], tensor.dtype)
        if is_fake(tensor):
            quoted = ir.StringAttr.get(key)
            return ir.Attribute.parse(f'#flow.parameter.named<"{SCOPE}"::{quoted}> : {kind}')
        data = tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy()
        return ir.DenseElementsAttr.get(data, type=kind)
