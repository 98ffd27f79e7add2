"""The standard ONNX ops that IREE gets wrong or refuses, as ops that it compiles rightly."""

import onnx
from onnx import TensorProto, helper

from iree_insight.worker.importers.onnx_expansion import (
    Expansion,
    Rule,
    replace_nodes,
    standard_opset,
)
from iree_insight.worker.importers.onnx_nodes import value_types
from iree_insight.worker.importers.onnx_quantized import DOMAIN, quantized_conv

_SUSPECTS = (
    "QLinearConv",
    "MaxPool",
    "Resize",
    "DepthToSpace",
    "AveragePool",
    "InstanceNormalization",
)
_FIRST_WITH_AXES_AS_AN_INPUT = 18


def avoid_faults(model: onnx.ModelProto) -> bool:
    """Replaces the standard ops that IREE gets wrong, and tells whether there were any.

    The model must have its types inferred.
    """
    types = value_types(model)

    def rule_for(node: onnx.NodeProto) -> Rule | None:
        if node.domain == DOMAIN or node.op_type not in _SUSPECTS:
            return None
        operands = [types.get(name, onnx.TypeProto()).tensor_type for name in node.input]
        own = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        match node.op_type, operands:
            # With a scale for each channel, IREE scales the bias wrongly.
            case "QLinearConv", [_, _, _, _, scale, _, _, _, bias] if bias.elem_type:
                return (
                    quantized_conv if any(one.dim_value != 1 for one in scale.shape.dim) else None
                )
            # IREE compares unsigned bytes as if they had a sign.
            case "MaxPool", [x] if x.elem_type == TensorProto.UINT8:
                return _in_floats(x.elem_type)
            # IREE interpolates only floats.
            case "Resize", [x, *_] if x.elem_type in (TensorProto.UINT8, TensorProto.INT8):
                return _in_floats(x.elem_type) if own.get("mode") == b"linear" else None
            # IREE puts the values in another order.
            case "DepthToSpace", [x] if own.get("mode") == b"CRD":
                return _depth_to_space(_shape(x))
            # IREE counts the part of a window that lies beyond the padding.
            case "AveragePool", [_] if own.get("ceil_mode") and own.get("count_include_pad"):
                return _average_pool(
                    _shape(types.get(node.output[0], onnx.TypeProto()).tensor_type)
                )
            # IREE gives wrong results where it does not know the image's size.
            case "InstanceNormalization", [x, _, _] if None in _shape(x)[2:]:
                return _instance_norm(len(_shape(x)))
        return None

    return replace_nodes(model, rule_for)


def _shape(kind: onnx.TypeProto.Tensor) -> list[int | None]:
    return [one.dim_value if one.HasField("dim_value") else None for one in kind.shape.dim]


def _in_floats(dtype: int) -> Rule:
    def rule(x: Expansion) -> None:
        floats = x.add("Cast", x.required(0), to=TensorProto.FLOAT)
        result = x.add(x.node.op_type, floats, *x.node.input[1:])
        x.nodes[-1].attribute.extend(x.node.attribute)
        x.nodes[-1].output.extend(x.node.output[1:])
        # IREE would clamp a float to a signed byte's range.
        x.add("Cast", x.add("Cast", result, to=TensorProto.INT32), to=dtype)

    return rule


def _depth_to_space(shape: list[int | None]) -> Rule:
    def rule(x: Expansion) -> None:
        image, block = x.required(0), x.attributes["blocksize"]

        def size(axis: int, factor: int = 1) -> str:
            if (known := shape[axis] if shape else None) is not None:
                return x.integers(known * factor)
            return x.add("Mul", x.add("Shape", image, start=axis, end=axis + 1), x.integers(factor))

        channels = x.add("Div", size(1), x.integers(block * block))
        if shape and shape[1]:
            channels = x.integers(shape[1] // block**2)
        parts = x.add(
            "Concat", size(0), channels, x.integers(block, block), size(2), size(3), axis=0
        )
        moved = x.add("Transpose", x.add("Reshape", image, parts), perm=[0, 1, 4, 2, 5, 3])
        x.add(
            "Reshape",
            moved,
            x.add("Concat", size(0), channels, size(2, block), size(3, block), axis=0),
        )

    return rule


def _average_pool(result: list[int | None]) -> Rule:
    """The padding becomes part of the image. A window that starts in its far side is cut off."""

    def rule(x: Expansion) -> None:
        image, rank = x.required(0), len(x.attributes["kernel_shape"])
        if any(pads := x.attributes.pop("pads", ())):
            image = x.add("Pad", image, x.integers(0, 0, *pads[:rank], 0, 0, *pads[rank:]))
        pooled = x.add("AveragePool", image, **x.attributes | {"count_include_pad": 0})
        if any(pads) and (known := {n: size for n, size in enumerate(result) if size}):
            ends = (x.integers(*one) for one in ([0] * len(known), known.values(), known))
            x.add("Slice", pooled, *ends)

    return rule


def _instance_norm(rank: int) -> Rule:
    def rule(x: Expansion) -> None:
        def mean(value: str) -> str:
            if standard_opset(x.model) < _FIRST_WITH_AXES_AS_AN_INPUT:
                return x.add("ReduceMean", value, axes=range(2, rank))
            return x.add("ReduceMean", value, x.integers(*range(2, rank)))

        image, spread = x.required(0), x.integers(*range(1, rank - 1))
        scale, bias = (x.add("Unsqueeze", x.required(n), spread) for n in (1, 2))
        epsilon = x.add("Constant", value_float=x.attributes.get("epsilon", 1e-5))
        centred = x.add("Sub", image, mean(image))
        variance = x.add(
            "Add", mean(x.add("Mul", centred, centred)), x.add("CastLike", epsilon, image)
        )
        x.add("Add", x.add("Mul", x.add("Div", centred, x.add("Sqrt", variance)), scale), bias)

    return rule
