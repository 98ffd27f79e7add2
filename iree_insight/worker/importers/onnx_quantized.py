"""The ops of ONNX Runtime's QOperator form that IREE fails on, as ops that it compiles rightly.

Most become what the QDQ form has in their place: the operands dequantized, the float op, and the
result quantized. Every new node has the name of the one that it replaces, and so leads back to it.
"""

from collections.abc import Callable
from itertools import count
from typing import Any

import onnx
from onnx import TensorProto, helper

from iree_insight.errors import InsightError
from iree_insight.worker.importers.onnx_nodes import value_types
from iree_insight.worker.importers.onnx_tensors import graphs

DOMAIN = "com.microsoft"
_FIRST_WITH_ONE_SOFTMAX_AXIS = 13
_Rule = Callable[["_Expansion"], object]


def expand_quantized_ops(model: onnx.ModelProto) -> None:
    """ONNX infers no types for those of `com.microsoft`. Call once the nodes are named."""

    def rule_for(node: onnx.NodeProto) -> _Rule | None:
        is_ours = node.domain == DOMAIN and not has_channels_last(node)
        return _RULES.get(node.op_type) if is_ours else None

    if _replace(model, rule_for) and not _standard_opset(model):
        model.opset_import.append(helper.make_opsetid("", _FIRST_WITH_ONE_SOFTMAX_AXIS))


def avoid_quantized_faults(model: onnx.ModelProto) -> bool:
    """Replaces the standard ops that IREE gets wrong, and tells whether there were any.

    The model must have its types inferred.
    """
    types = value_types(model)

    def rule_for(node: onnx.NodeProto) -> _Rule | None:
        if node.domain == DOMAIN or node.op_type not in ("QLinearConv", "MaxPool", "Resize"):
            return None
        operands = [types.get(name, onnx.TypeProto()).tensor_type for name in node.input]
        is_linear = any(one.name == "mode" and one.s == b"linear" for one in node.attribute)
        match node.op_type, operands:
            # With a scale for each channel, IREE scales the bias wrongly.
            case "QLinearConv", [_, _, _, _, scale, _, _, _, bias] if bias.elem_type:
                return _conv if any(one.dim_value != 1 for one in scale.shape.dim) else None
            # IREE compares unsigned bytes as if they had a sign.
            case "MaxPool", [x] if x.elem_type == TensorProto.UINT8:
                return _in_floats(x.elem_type)
            # IREE interpolates only floats.
            case "Resize", [x, *_] if x.elem_type in (TensorProto.UINT8, TensorProto.INT8):
                return _in_floats(x.elem_type) if is_linear else None
        return None

    return _replace(model, rule_for)


def _replace(model: onnx.ModelProto, rule_for: Callable[[onnx.NodeProto], _Rule | None]) -> bool:
    changed = False
    for graph in graphs(model.graph):
        position = 0
        while position < len(graph.node):
            if rule := rule_for(node := graph.node[position]):
                rule(expansion := _Expansion(model, node))
                expansion.nodes[-1].output[0] = node.output[0]
                del graph.node[position]
                for part in reversed(expansion.nodes):
                    graph.node.insert(position, part)
                position, changed = position + len(expansion.nodes), True
            else:
                position += 1
    return changed


def has_channels_last(node: onnx.NodeProto) -> bool:
    """Only ONNX Runtime's optimizer makes these, for the machine that it runs on."""
    flags = (one.i for one in node.attribute if one.name == "channels_last")
    return node.domain == DOMAIN and any(flags)


def _standard_opset(model: onnx.ModelProto) -> int:
    return next((one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), 0)


class _Expansion:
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


def _around(op: str, operands: int = 1) -> _Rule:
    def rule(x: _Expansion) -> None:
        floats = [x.dequantized(3 * number) for number in range(operands)]
        x.quantized(x.add(op, *floats, **x.attributes), 3 * operands)

    return rule


def _standard(x: _Expansion) -> None:
    """These differ from the standard ops only in taking more integer types at an old opset."""
    x.add(x.node.op_type, x.required(0), x.required(1), *x.optional(2), **x.attributes)


def _concat(x: _Expansion) -> None:
    floats = [x.dequantized(first) for first in range(2, len(x.node.input), 3)]
    x.quantized(x.add("Concat", *floats, **x.attributes), 0, like=2)


def _where(x: _Expansion) -> None:
    x.quantized(x.add("Where", x.required(0), x.dequantized(1), x.dequantized(4)), 7, like=1)


def _softmax(x: _Expansion) -> None:
    """The node names its own opset. In an old one, a softmax spans every axis from `axis` on."""
    scores, axis = x.dequantized(0), x.attributes.get("axis", -1)
    opset = _standard_opset(x.model) or _FIRST_WITH_ONE_SOFTMAX_AXIS
    if x.attributes.get("opset", opset) < _FIRST_WITH_ONE_SOFTMAX_AXIS and axis != -1:
        rows = x.add("Softmax", x.add("Flatten", scores, axis=axis), axis=-1)
        x.quantized(x.add("Reshape", rows, x.add("Shape", scores)), 3)
    else:
        x.quantized(x.add("Softmax", scores, axis=axis), 3)


def _gemm(x: _Expansion) -> None:
    """`alpha` applies to the bias too."""
    operands = [x.dequantized(0), x.dequantized(3, axis=0 if x.attributes.get("transB") else 1)]
    beta = x.attributes.get("alpha", 1.0)
    product = x.add("Gemm", *operands, *x.bias(6), beta=beta, **x.attributes)
    if x.optional(7):
        x.quantized(product, 7)


def _conv(x: _Expansion) -> None:
    operands = x.dequantized(0), x.dequantized(3, axis=0), *x.bias(8)
    x.quantized(x.add("Conv", *operands, **x.attributes), 6)


def _in_floats(dtype: int) -> _Rule:
    def rule(x: _Expansion) -> None:
        floats = x.add("Cast", x.required(0), to=TensorProto.FLOAT)
        result = x.add(x.node.op_type, floats, *x.node.input[1:])
        x.nodes[-1].attribute.extend(x.node.attribute)
        x.nodes[-1].output.extend(x.node.output[1:])
        # IREE would clamp a float to a signed byte's range.
        x.add("Cast", x.add("Cast", result, to=TensorProto.INT32), to=dtype)

    return rule


_RULES: dict[str, _Rule] = {
    **{f"QLinear{op}": _around(op, 2) for op in ("Add", "Mul")},
    **{
        f"QLinear{op}": _around(op)
        for op in ("Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool")
    },
    "QLinearConcat": _concat,
    "QLinearWhere": _where,
    "QLinearSoftmax": _softmax,
    "QGemm": _gemm,
    "QuantizeLinear": _standard,
    "DequantizeLinear": _standard,
}
