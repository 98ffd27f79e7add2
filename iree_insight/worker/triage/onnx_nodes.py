"""Triage before there is any MLIR: nodes that the importer refuses, and results with no type."""

import copy
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import onnx
from iree.compiler import ir
from onnx import helper

from iree_insight.errors import InsightError
from iree_insight.program.triage import Blocker, Reproducer
from iree_insight.toolchain import within_job
from iree_insight.toolchain.diagnostics import CompileError
from iree_insight.toolchain.elision import elided
from iree_insight.worker.importers import onnx_model
from iree_insight.worker.importers.onnx_nodes import value_types
from iree_insight.worker.importers.onnx_tensors import Tensors, graphs
from iree_insight.worker.triage import onnx_stand_ins

_MOST_RANK = 5
_IMPORT_ARGUMENTS = ("--opset-version", str(onnx_model.MINIMUM_OPSET), "-o", "imported.mlir")


def _is_complete(type: onnx.TypeProto | None) -> bool:
    if type is None or type.WhichOneof("value") is None:
        return False
    return not type.HasField("tensor_type") or type.tensor_type.HasField("shape")


def rankless(model: onnx.ModelProto) -> set[tuple[str | None, int]]:
    """The node and the number of each result with no known rank. It is imported as a scalar."""
    types = value_types(model)
    return {
        (node.name, number)
        for graph in graphs(model.graph)
        for node in graph.node
        for number, name in enumerate(node.output)
        if name and not _is_complete(types.get(name))
    }


def _inferred(model: onnx.ModelProto) -> onnx.ModelProto:
    try:
        return onnx.shape_inference.infer_shapes(model, data_prop=True)
    except Exception:  # ONNX's C++ errors share no base class.
        return model


def _reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs take from around them."""
    inner = [graph for a in node.attribute if a.HasField("g") for graph in graphs(a.g)]
    own = {value.name for graph in inner for value in (*graph.input, *graph.initializer)}
    own.update(name for graph in inner for one in graph.node for name in one.output)
    captured = [name for graph in inner for one in graph.node for name in one.input]
    return [name for name in dict.fromkeys([*node.input, *captured]) if name and name not in own]


def without(
    model: onnx.ModelProto, names: Collection[str | None]
) -> tuple[onnx.ModelProto, dict[str, str]]:
    """The model with the named nodes' results as inputs.

    Where a result's type had to be assumed, the dict names its node for each node after it.
    """
    model, types = copy.deepcopy(model), value_types(model)
    graph = model.graph
    cut = [node for node in graph.node if node.name in names]
    kept = [node for node in graph.node if node.name not in names]
    read = {name for node in kept for name in _reads(node)}
    made = {name for node in kept for name in node.output}
    outputs = {value.name for value in graph.output if value.name in made}
    outputs |= {n for node in cut for n in _reads(node) if n in made and _is_complete(types.get(n))}
    lists = {
        "node": kept,
        "input": [value for value in graph.input if value.name in read],
        "initializer": [tensor for tensor in graph.initializer if tensor.name in read],
        "value_info": [value for value in graph.value_info if value.name in made],
        "output": [helper.make_value_info(name, types[name]) for name in sorted(outputs)],
    }
    for field, items in lists.items():
        graph.ClearField(field)
        getattr(graph, field).extend(items)
    assumed: dict[str, str] = {}
    for node in cut:
        for name in filter(read.__contains__, node.output):
            value = graph.input.add(name=name)
            if _is_complete(types.get(name)):
                value.type.CopyFrom(types[name])
            else:
                like = value_types(_inferred(model)).get("".join(node.input[:1]))
                _assume_type(model, value, types.get(name), like)
                assumed[name] = node.name
    after = {}
    for node in graph.node:
        if origin := next((assumed[name] for name in _reads(node) if name in assumed), None):
            after[node.name] = origin
            assumed |= dict.fromkeys(node.output, origin)
    return _inferred(model), after


def _assume_type(
    model: onnx.ModelProto,
    value: onnx.ValueInfoProto,
    partial: onnx.TypeProto | None,
    like: onnx.TypeProto | None,
) -> None:
    """Takes the shape with which ONNX infers the most: the first operand's, or the lowest rank."""
    known = [type.tensor_type.elem_type for type in (partial, like) if type is not None]
    dtype = next(filter(None, known), onnx.TensorProto.FLOAT)
    candidates = [helper.make_tensor_type_proto(dtype, [None] * n) for n in range(_MOST_RANK + 1)]
    if like is not None and like.tensor_type.HasField("shape"):
        candidates.insert(0, copy.deepcopy(like))
        candidates[0].tensor_type.elem_type = dtype

    def misfit(type: onnx.TypeProto) -> tuple[int, int]:
        value.type.CopyFrom(type)
        try:
            onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
            conflicts = 0
        except Exception as error:  # It has a line for each node that it refuses.
            conflicts = len(str(error).splitlines())
        return len(rankless(_inferred(model))), conflicts

    value.type.CopyFrom(min(candidates, key=misfit))


def refused_nodes(
    model: onnx.ModelProto, tensors: Tensors, context: ir.Context, folder: Path
) -> Iterator[Blocker]:
    """Imports each node in a model of its own. `model` has its nodes named."""
    model = _inferred(model)
    types = value_types(model)
    kinds: dict[tuple[str, str], list[tuple[str, str, onnx.ModelProto]]] = {}
    for node in model.graph.node:
        alone = _alone(model, node, types)
        if (message := _refusal(alone, tensors, context)) is not None:
            kind = node.op_type, CompileError(message).kind
            kinds.setdefault(kind, []).append((node.name, message, alone))
    for (op, kind_of_message), found in kinds.items():
        _, message, alone = found[0]
        sources = tuple(name for name, _, _ in found)
        onnx_stand_ins.replace_in(alone.graph)
        again = _refusal(alone, tensors, context)
        if again is None or CompileError(again).kind != kind_of_message:
            note = "It fails only with the model's own weights."
            yield Blocker(f"onnx.{op}", "import", elided(message), sources, note=note)
        else:
            yield Blocker(f"onnx.{op}", "import", again, sources, _reproducer(alone, again, folder))


def _refusal(model: onnx.ModelProto, tensors: Tensors, context: ir.Context) -> str | None:
    try:
        onnx_model.convert(onnx_model.prepare(copy.deepcopy(model), ""), tensors, context, "")
    except InsightError as error:
        return (error.log or str(error)).strip().partition("\n")[0][:300]
    return None


def _alone(
    model: onnx.ModelProto, node: onnx.NodeProto, types: dict[str, onnx.TypeProto]
) -> onnx.ModelProto:
    """Weights become inputs. A value with no known type is taken for a list of floats."""

    def values(names: Sequence[str]) -> list[onnx.ValueInfoProto]:
        floats = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [None])
        known = {name: types[name] for name in names if _is_complete(types.get(name))}
        return [helper.make_value_info(name, known.get(name, floats)) for name in names if name]

    reads = _reads(node)
    around = helper.make_graph([node], "", [], [])
    settings = {
        tensor.name: tensor
        for tensor in model.graph.initializer
        if tensor.name in reads
        and (
            tensor.data_type == onnx.TensorProto.STRING
            or onnx_stand_ins.stays(tensor, tensor.name, around)
        )
    }
    inputs = values([name for name in reads if name not in settings])
    graph = helper.make_graph(
        [node], "reproducer", inputs, values(node.output), [*settings.values()]
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _reproducer(alone: onnx.ModelProto, message: str, folder: Path) -> Reproducer | None:
    """None unless IREE's own importer fails on it in the same way."""
    (file := folder / "node.onnx").write_bytes(content := alone.SerializeToString())
    importer = sys.executable, "-m", "iree.compiler.tools.import_onnx"
    finished = within_job.run([*importer, file, *_IMPORT_ARGUMENTS[:2]], env=os.environ)
    if finished.returncode == 0 or message not in finished.stderr:
        return None
    return Reproducer(".onnx", content, "iree-import-onnx", _IMPORT_ARGUMENTS)
