"""The ops of ONNX Runtime's QOperator form that IREE lacks, as ops that it compiles rightly.

Most become what the QDQ form has in their place: the operands dequantized, the float op, and the
result quantized.
"""

import onnx
from onnx import helper

from iree_insight.worker.importers.onnx_expansion import (
    Expansion,
    Rule,
    replace_nodes,
    standard_opset,
)

DOMAIN = "com.microsoft"
_FIRST_WITH_ONE_SOFTMAX_AXIS = 13


def expand_quantized_ops(model: onnx.ModelProto) -> None:
    """ONNX infers no types for those of `com.microsoft`. Call once the nodes are named."""

    def rule_for(node: onnx.NodeProto) -> Rule | None:
        is_ours = node.domain == DOMAIN and not has_channels_last(node)
        return _RULES.get(node.op_type) if is_ours else None

    if replace_nodes(model, rule_for) and not standard_opset(model):
        model.opset_import.append(helper.make_opsetid("", _FIRST_WITH_ONE_SOFTMAX_AXIS))


def has_channels_last(node: onnx.NodeProto) -> bool:
    """Only ONNX Runtime's optimizer makes these, for the machine that it runs on."""
    flags = (one.i for one in node.attribute if one.name == "channels_last")
    return node.domain == DOMAIN and any(flags)


def _around(op: str, operands: int = 1) -> Rule:
    def rule(x: Expansion) -> None:
        floats = [x.dequantized(3 * number) for number in range(operands)]
        x.quantized(x.add(op, *floats, **x.attributes), 3 * operands)

    return rule


def _standard(x: Expansion) -> None:
    """These differ from the standard ops only in taking more integer types at an old opset."""
    x.add(x.node.op_type, x.required(0), x.required(1), *x.optional(2), **x.attributes)


def _concat(x: Expansion) -> None:
    floats = [x.dequantized(first) for first in range(2, len(x.node.input), 3)]
    x.quantized(x.add("Concat", *floats, **x.attributes), 0, like=2)


def _where(x: Expansion) -> None:
    x.quantized(x.add("Where", x.required(0), x.dequantized(1), x.dequantized(4)), 7, like=1)


def _softmax(x: Expansion) -> None:
    """The node names its own opset. In an old one, a softmax spans every axis from `axis` on."""
    scores, axis = x.dequantized(0), x.attributes.get("axis", -1)
    opset = standard_opset(x.model) or _FIRST_WITH_ONE_SOFTMAX_AXIS
    if x.attributes.get("opset", opset) < _FIRST_WITH_ONE_SOFTMAX_AXIS and axis != -1:
        rows = x.add("Softmax", x.add("Flatten", scores, axis=axis), axis=-1)
        x.quantized(x.add("Reshape", rows, x.add("Shape", scores)), 3)
    else:
        x.quantized(x.add("Softmax", scores, axis=axis), 3)


def _gemm(x: Expansion) -> None:
    """`alpha` applies to the bias too."""
    operands = [x.dequantized(0), x.dequantized(3, axis=0 if x.attributes.get("transB") else 1)]
    beta = x.attributes.get("alpha", 1.0)
    product = x.add("Gemm", *operands, *x.bias(6), beta=beta, **x.attributes)
    if x.optional(7):
        x.quantized(product, 7)


def quantized_conv(x: Expansion) -> None:
    operands = x.dequantized(0), x.dequantized(3, axis=0), *x.bias(8)
    x.quantized(x.add("Conv", *operands, **x.attributes), 6)


_RULES: dict[str, Rule] = {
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
