"""Small ONNX models with the ops that the tuner rewrites."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def onnx_model(nodes, inputs, outputs, weights):
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    inputs, outputs = (
        [helper.make_tensor_value_info(*one) for one in values] for values in (inputs, outputs)
    )
    graph = helper.make_graph(nodes, "main", inputs, outputs, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    return model


def convnet():
    """Padded, strided, depthwise and 1×1 convolutions, a pool and a sum. No two sizes are equal."""
    random = np.random.default_rng(0)
    shapes = {"w1": (8, 3, 3, 5), "b1": (8,), "w2": (8, 1, 3, 3), "w3": (16, 8, 1, 1)}
    weights = {name: random.normal(size=shape).astype("f") for name, shape in shapes.items()}
    weights["scale"] = random.normal(size=(8, 1, 1)).astype("f")
    node = helper.make_node
    nodes = [
        node("Conv", ["x", "w1", "b1"], ["a"], pads=[1, 2, 1, 2], strides=[1, 2]),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "w2"], ["c"], pads=[1, 1, 1, 1], group=8),
        node("Mul", ["c", "scale"], ["d"]),
        node("Add", ["d", "b"], ["e"]),
        node("MaxPool", ["e"], ["f"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["f", "w3"], ["y"], strides=[2, 2]),
    ]
    real = TensorProto.FLOAT
    return onnx_model(nodes, [("x", real, [1, 3, 12, 40])], [("y", real, [1, 16, 3, 5])], weights)


def integer_matmul(rows):
    """Its zero points are at the ends of their ranges, so a difference needs more than a byte."""
    weights = {
        "w": np.random.default_rng(0).integers(-128, 128, (64, 32)).astype("i1"),
        "x_zero": np.array(255, "u1"),
        "w_zero": np.array(-128, "i1"),
    }
    nodes = [helper.make_node("MatMulInteger", ["x", "w", "x_zero", "w_zero"], ["y"])]
    inputs = [("x", TensorProto.UINT8, [1, rows, 64])]
    return onnx_model(nodes, inputs, [("y", TensorProto.INT32, [1, rows, 32])], weights)


def matmul(rows=96, depth=128, columns=192):
    weights = {"w": np.random.default_rng(0).normal(size=(depth, columns)).astype("f")}
    nodes = [helper.make_node("MatMul", ["x", "w"], ["a"]), helper.make_node("Relu", ["a"], ["y"])]
    real = TensorProto.FLOAT
    return onnx_model(nodes, [("x", real, [rows, depth])], [("y", real, [rows, columns])], weights)


def linear(seed, then_columns=None):
    """Its bias is small enough for IREE to put it into the kernel. A matmul may follow it."""
    random = np.random.default_rng(seed)
    weights = {"w": random.normal(size=(128, 48)), "b": random.normal(size=48)}
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"]),
        helper.make_node("Add", ["a", "b"], ["c" if then_columns else "y"]),
    ]
    if then_columns:
        weights["v"] = random.normal(size=(48, then_columns))
        nodes.append(helper.make_node("MatMul", ["c", "v"], ["y"]))
    weights, real = {name: one.astype("f") for name, one in weights.items()}, TensorProto.FLOAT
    return onnx_model(
        nodes, [("x", real, [96, 128])], [("y", real, [96, then_columns or 48])], weights
    )


def outer_product():
    """Const-eval stores the product of its two vectors, which is as large as its argument."""
    random = np.random.default_rng(0)
    weights = {"a": random.normal(size=(256, 1)), "b": random.normal(size=(1, 256))}
    nodes = [helper.make_node("Mul", ["a", "b"], ["p"]), helper.make_node("Add", ["x", "p"], ["y"])]
    kind = TensorProto.FLOAT, [256, 256]
    weights = {name: array.astype("f") for name, array in weights.items()}
    return onnx_model(nodes, [("x", *kind)], [("y", *kind)], weights)
