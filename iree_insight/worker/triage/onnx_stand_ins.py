"""Replaces the data in an ONNX reproducer by made-up values, by the rules of `stand_ins`."""

import math

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from iree_insight.toolchain.elision import is_plain
from iree_insight.worker.triage import stand_ins

_STAND_IN = 0.75
_INDEX_TYPES: dict[int, str] = {TensorProto.INT32: "i32", TensorProto.INT64: "i64"}


def stays(tensor: TensorProto, name: str, graph: onnx.GraphProto) -> bool:
    """Whether the tensor, which the graph's nodes know by this name, holds settings."""
    kind, count = _INDEX_TYPES.get(tensor.data_type, "other"), math.prod(tensor.dims)
    if tensor.data_location == TensorProto.EXTERNAL or count > stand_ins.MOST_SIZES:
        return False
    uses = [
        stand_ins.is_setting(f"onnx.{node.op_type}", position, kind, count)
        for node in graph.node
        for position, read in enumerate(node.input)
        if name and read == name
    ]
    if uses and all(uses):
        return True
    if kind == "other":
        return False
    return stand_ins.are_plain_indices(numpy_helper.to_array(tensor).ravel().tolist(), ())


def replace_in(graph: onnx.GraphProto) -> None:
    """In the graph's tensors, its nodes' attributes and its subgraphs, at any depth."""
    for tensor in graph.initializer:
        if not stays(tensor, tensor.name, graph):
            _replace_tensor(tensor)
    for sparse in graph.sparse_initializer:
        _replace_sparse(sparse)
    for described in (graph, *graph.node):
        described.ClearField("doc_string")
        described.ClearField("metadata_props")
    for node in graph.node:
        for attribute in node.attribute:
            attribute.ClearField("doc_string")
            output = node.output[0] if node.op_type == "Constant" and node.output else ""
            if not (attribute.HasField("t") and stays(attribute.t, output, graph)):
                _replace_attribute(attribute)


def _replace_attribute(attribute: onnx.AttributeProto) -> None:
    def each(one: str, several: str) -> list:  # type: ignore[type-arg]
        own = [getattr(attribute, one)] if attribute.HasField(one) else []
        return [*own, *getattr(attribute, several)]

    for graph in each("g", "graphs"):
        replace_in(graph)
    for tensor in each("t", "tensors"):
        _replace_tensor(tensor)
    for sparse in each("sparse_tensor", "sparse_tensors"):
        _replace_sparse(sparse)
    if not is_plain(attribute.f):
        attribute.f = _STAND_IN
    if attribute.name == "value_int" and not is_plain(attribute.i):
        attribute.i = 1
    if stand_ins.is_long(attribute.s):
        attribute.s = b""
    if not stand_ins.is_listed_setting(attribute.name):
        attribute.floats[:] = [_STAND_IN] * len(attribute.floats)
        attribute.ints[:] = [1] * len(attribute.ints)
        attribute.strings[:] = [b"%d" % position for position in range(len(attribute.strings))]


def _replace_tensor(tensor: TensorProto) -> None:
    if tensor.data_location == TensorProto.EXTERNAL:  # Its data is not in the model.
        return
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    value = "" if tensor.data_type == TensorProto.STRING else 1
    tensor.CopyFrom(numpy_helper.from_array(np.full(tensor.dims, value, dtype), tensor.name))


def _replace_sparse(sparse: onnx.SparseTensorProto) -> None:
    """Which elements are set is a part of the weight, so the first ones are."""
    _replace_tensor(sparse.values)
    first = np.arange(math.prod(sparse.values.dims), dtype=np.int64)
    sparse.indices.CopyFrom(numpy_helper.from_array(first, sparse.indices.name))
