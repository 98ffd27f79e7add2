"""ONNX to MLIR, keeping node and weight names as locations."""

import traceback
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from iree.compiler import ir
from iree.compiler.extras import onnx_importer

from iree_insight.errors import InsightError
from iree_insight.toolchain.request import Request
from iree_insight.worker.importers.onnx_faults import avoid_faults
from iree_insight.worker.importers.onnx_functions import inline_functions
from iree_insight.worker.importers.onnx_nodes import all_nodes, failure, node_name
from iree_insight.worker.importers.onnx_quantized import (
    expand_quantized_ops,
    has_channels_last,
)
from iree_insight.worker.importers.onnx_tensors import Tensors

MINIMUM_OPSET = 17
_KNOWN_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
# Exporters write these for a dimension that has no name, so two of them need not be equal.
_ANONYMOUS = ("", "?", "*", "-1", "None")


@dataclass
class OnnxFacts:
    """What the ONNX graph holds and the imported MLIR lacks."""

    inputs: list[tuple[str, list[str | None]]]
    descriptions: dict[str, str]
    contents: dict[ir.Attribute, memoryview]
    data_files: list[str]


def import_onnx(request: Request, context: ir.Context) -> tuple[ir.Module, OnnxFacts]:
    model, tensors = read_onnx(request, context)
    inputs = named_inputs(model.graph)
    given = _descriptions(model)
    model = prepare(model, request.name)
    module = convert(model, tensors, context, request.name)
    descriptions = _descriptions(model) | given
    return module, OnnxFacts(inputs, descriptions, tensors.contents, list(tensors.files))


def read_onnx(request: Request, context: ir.Context) -> tuple[onnx.ModelProto, Tensors]:
    """The pinned model with no local functions, and the tensors that were taken out of it."""
    model = load_model(request)
    if model.functions:
        model = inline_functions(model, request.name)
    tensors = Tensors(context, request, model)
    for value in _inputs(model.graph):
        if value.type.HasField("tensor_type") and not value.type.tensor_type.HasField("shape"):
            raise InsightError(
                f"The input {value.name!r} of {request.name} has no rank, which IREE needs. "
                "Give it a shape, whose dimensions may be dynamic."
            )
    _pin(model.graph, request.pin)
    return model, tensors


def named_inputs(graph: onnx.GraphProto) -> list[tuple[str, list[str | None]]]:
    return [(value.name, _dimension_names(value)) for value in _inputs(graph)]


def convert(model: onnx.ModelProto, tensors: Tensors, context: ir.Context, name: str) -> ir.Module:
    for node in all_nodes(model.graph):
        # IREE's importer goes by an op's name alone, so it would take this for the standard op.
        if node.domain not in _KNOWN_DOMAINS and onnx.defs.has(node.op_type):
            raise InsightError(
                f"Cannot import {name} at the ONNX node {node.name!r} ({node.op_type}): IREE does "
                f"not know its domain {node.domain!r}. Export the model with standard ops."
            )
        if has_channels_last(node):
            raise InsightError(
                f"Cannot import {name} at the ONNX node {node.name!r} ({node.op_type}): ONNX "
                "Runtime has moved its channels last. Use the model from before it was optimized."
            )
    info = onnx_importer.ModelInfo(model)
    module = info.create_module(context=context)
    try:
        onnx_importer.NodeImporter.define_function(
            info.main_graph, module.operation, tensors
        ).import_all()
    except Exception as error:  # The importer raises whatever its first failing lookup raises.
        at = _failing_node(error)
        place = f" at the ONNX node {at.name!r} ({at.op_type})" if at else ""
        raise failure(f"Cannot import {name}{place}", error) from None
    return module


def _failing_node(error: Exception) -> onnx.NodeProto | None:
    nodes = [frame.f_locals.get("node") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return next((node for node in reversed(nodes) if isinstance(node, onnx.NodeProto)), None)


def load_model(request: Request) -> onnx.ModelProto:
    data = Path(request.path).read_bytes() if request.path else request.content or b""
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        model = onnx.ModelProto()
    if not (model.graph.output and model.opset_import):
        raise InsightError(f"{request.name} is not an ONNX model, or is truncated.")
    return model


def _inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def _dimension_names(value: onnx.ValueInfoProto) -> list[str | None]:
    """A name for each dynamic dimension, and None for each static one."""
    return [
        None
        if dimension.HasField("dim_value") and dimension.dim_value >= 0
        else f"{value.name}_dim{axis}"
        if dimension.dim_param in _ANONYMOUS
        else dimension.dim_param
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim)
    ]


def _pin(graph: onnx.GraphProto, pin: dict[str, int]) -> None:
    known = dict.fromkeys(n for value in _inputs(graph) for n in _dimension_names(value) if n)
    for name in pin:
        if name not in known:
            choices = f"Its dimensions are {', '.join(known)}." if known else "It is all static."
            raise InsightError(f"pin: the model has no dimension {name!r}. {choices}")
    for value in (*graph.input, *graph.output, *graph.value_info):
        dimensions = value.type.tensor_type.shape.dim
        for dimension, dynamic in zip(dimensions, _dimension_names(value), strict=True):
            if dynamic in pin:
                dimension.dim_value = pin[dynamic]
            elif dynamic:
                dimension.dim_param = dynamic


def prepare(model: onnx.ModelProto, name: str) -> onnx.ModelProto:
    """The model as the importer needs it: named, in standard ops of a recent opset, with shapes."""
    model.graph.name = model.graph.name or "main"
    name_nodes(model)
    expand_quantized_ops(model)
    opset = next((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), None)
    if opset is not None and opset < MINIMUM_OPSET:
        try:
            model = onnx.version_converter.convert_version(model, MINIMUM_OPSET)
        except Exception as error:  # ONNX's C++ errors share no base class.
            what = f"Cannot raise {name} from opset {opset} to {MINIMUM_OPSET}, as IREE needs"
            raise failure(what, error) from None
        name_nodes(model)
    model = _inferred(model, name)
    return _inferred(model, name) if avoid_faults(model) else model


def _inferred(model: onnx.ModelProto, name: str) -> onnx.ModelProto:
    try:
        return onnx.shape_inference.infer_shapes(model, data_prop=True)
    except Exception as error:
        raise failure(f"ONNX cannot infer the shapes of {name}", error) from None


def name_nodes(model: onnx.ModelProto) -> None:
    for node in all_nodes(model.graph):
        node.name = node_name(node)


def _descriptions(model: onnx.ModelProto) -> dict[str, str]:
    return {node_name(node): _describe(node) for node in all_nodes(model.graph)}


def _describe(node: onnx.NodeProto) -> str:
    return f"{', '.join(node.output)} = {node.op_type}({', '.join(node.input)})"[:400]
