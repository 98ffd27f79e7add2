"""Replacing an ONNX node by several. Each has the name of the old one, and so leads back to it."""

from collections.abc import Callable
from itertools import count
from typing import Any

import onnx
from onnx import TensorProto, helper

from iree_insight.errors import InsightError
from iree_insight.worker.importers.onnx_nodes import value_types
from iree_insight.worker.importers.onnx_tensors import graphs

Rule = Callable[["Expansion"], object]


def replace_nodes(
    model: onnx.ModelProto, rule_for: Callable[[onnx.NodeProto], Rule | None]
) -> bool:
    changed = False
    for graph in graphs(model.graph):
        position = 0
        while position < len(graph.node):
            if rule := rule_for(node := graph.node[position]):
                rule(expansion := Expansion(model, node))
                expansion.nodes[-1].output[0] = node.output[0]
                del graph.node[position]
                for part in reversed(expansion.nodes):
                    graph.node.insert(position, part)
                position, changed = position + len(expansion.nodes), True
            else:
                position += 1
    return changed


def standard_opset(model: onnx.ModelProto) -> int:
    return next((one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), 0)


class Expansion:
    """The nodes that replace one. Methods take the positions of its inputs, and return a name."""

    def __init__(self, model: onnx.ModelProto, node: onnx.NodeProto) -> None:
        self.model, self.node = model, node
        self.nodes: list[onnx.NodeProto] = []
        self.attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        self.attributes.pop("channels_last", None)
        self._numbers = count()

    def optional(self, position: int) -> list[str]:
        return [name for name in self.node.input[position : position + 1] if name]

    def required(self, position: int) -> str:
        if not self.optional(position) or not self.node.output:
            lack = f"its input {position}" if self.node.output else "an output"
            raise InsightError(
                f"The ONNX node {self.node.name!r} ({self.node.op_type}) lacks {lack}."
            )
        return str(self.node.input[position])

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        result = f"{self.node.output[0]}#{op}{next(self._numbers)}"
        self.nodes.append(helper.make_node(op, inputs, [result], self.node.name, **attributes))
        return result

    def integers(self, *values: int) -> str:
        return self.add(
            "Constant", value=helper.make_tensor("", TensorProto.INT64, [len(values)], values)
        )

    def dequantized(self, first: int, **attributes: Any) -> str:
        """A tensor is followed by its scale and its zero point."""
        operands = self.required(first), self.required(first + 1), *self.optional(first + 2)
        return self.add("DequantizeLinear", *operands, **attributes)

    def quantized(self, value: str, scale: int, *, like: int = 0) -> str:
        """With no zero point, the result has the type of the input at `like`."""
        [zero_point] = self.optional(scale + 1) or [self._zero_like(self.required(like))]
        return self.add("QuantizeLinear", value, self.required(scale), zero_point)

    def _zero_like(self, name: str) -> str:
        types = value_types(onnx.shape_inference.infer_shapes(self.model))
        dtype = types.get(name, onnx.TypeProto()).tensor_type.elem_type or TensorProto.UINT8
        return self.add("Constant", value=helper.make_tensor("", dtype, [], [0]))

    def bias(self, position: int) -> list[str]:
        """If there is one. It is added to the integer product, so it has both operands' scales."""
        if not self.optional(position):
            return []
        floats = self.add("Cast", self.required(position), to=TensorProto.FLOAT)
        return [self.add("Mul", floats, self.add("Mul", self.required(1), self.required(4)))]
