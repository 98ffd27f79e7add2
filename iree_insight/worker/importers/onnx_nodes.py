"""What the parts of the ONNX importer share: a graph's nodes and types, and ONNX's errors."""

import onnx

from iree_insight.errors import InsightError
from iree_insight.worker.importers.onnx_tensors import graphs


def all_nodes(graph: onnx.GraphProto | onnx.FunctionProto) -> list[onnx.NodeProto]:
    """The nodes of a graph and of its subgraphs."""
    inner = (a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    return [*graph.node, *(node for one in inner for each in graphs(one) for node in each.node)]


def node_name(node: onnx.NodeProto) -> str:
    return node.name or f"{node.op_type}:{''.join(node.output[:1])}"


def value_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    found: dict[str, onnx.TypeProto] = {}
    for graph in graphs(model.graph):
        found |= {v.name: v.type for v in (*graph.value_info, *graph.output, *graph.input)}
        for one in graph.initializer:
            found[one.name] = onnx.helper.make_tensor_type_proto(one.data_type, one.dims)
    return found


def failure(what: str, error: Exception) -> InsightError:
    cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
    return InsightError(f"{what}: {cause[:300]}", log=str(error)[:100_000])
