"""Single layers that IREE's own code runs slowly on a CPU, each with seeded weights and inputs.

The default sizes are the benchmark's. Tests pass smaller ones:

    path = top_k(width=100, k=3).write(folder / "top_k")
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

Arrays = dict[str, np.ndarray]


class Case(NamedTuple):
    """An ONNX model or MLIR text, and its inputs by name, in the order of its arguments."""

    model: onnx.ModelProto | str
    inputs: Arrays

    def write(self, stem: Path) -> Path:
        """Writes STEM.npz, then STEM.onnx or STEM.mlir, whose path it returns."""
        np.savez(stem.with_suffix(".npz"), **self.inputs)
        if isinstance(self.model, str):
            path, data = stem.with_suffix(".mlir"), self.model.encode()
        else:
            path, data = stem.with_suffix(".onnx"), self.model.SerializeToString()
        path.write_bytes(data)
        return path


def quantized(case: Case, form: str = "QDQ", **options: object) -> Case:
    """The model in int8, by ONNX Runtime's quantizer. `form` is QDQ or QOperator."""
    from onnxruntime import quantization

    batches = iter([case.inputs])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Arrays | None:
            return next(batches, None)

    # With weights of 7 bits, ONNX Runtime's sums do not saturate on a CPU that lacks VNNI.
    options = {"reduce_range": True, "activation_type": quantization.QuantType.QUInt8} | options
    with TemporaryDirectory() as folder:
        before, after = case.write(Path(folder, "float")), Path(folder, "int8.onnx")
        chosen = quantization.QuantFormat[form]
        quantization.quantize_static(before, after, Reader(), chosen, **options)
        return Case(onnx.load(after), case.inputs)


class _Draws:
    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def normal(self, *shape: int, scale: float = 1.0) -> np.ndarray:
        return self._random.standard_normal(shape, np.float32) * np.float32(scale)

    def filters(self, *shape: int) -> np.ndarray:
        return self.normal(*shape, scale=np.prod(shape[1:]) ** -0.5)


def _node(op: str, inputs: list[str], *outputs: str, **attributes: object) -> onnx.NodeProto:
    return helper.make_node(op, inputs, outputs, f"/{outputs[0]}/{op}", **attributes)


def _onnx_case(nodes: list[onnx.NodeProto], x: np.ndarray, **weights: np.ndarray) -> Case:
    """The model takes `x`, and returns the results of its last node."""
    argument = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)
    stored = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    graph = helper.make_graph(nodes, "main_graph", [argument], [], stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph.value_info
    types = {value.name: value for value in inferred}
    model.graph.output.extend(types[name] for name in nodes[-1].output)
    return Case(model, {"x": x})


def top_k(width: int = 32000, k: int = 40) -> Case:
    nodes = [_node("TopK", ["x", "k"], "y", "index")]
    return _onnx_case(nodes, _Draws().normal(1, width), k=np.array([k]))


def transposed_conv(channels: int = 64, size: int = 32, window: int = 4) -> Case:
    draw, half = _Draws(), channels // 2
    doubling = {"strides": [2, 2], "pads": [(window - 2) // 2] * 4, "kernel_shape": [window] * 2}
    nodes = [
        _node("ConvTranspose", ["x", "w0"], "up", **doubling),
        _node("Relu", ["up"], "act"),
        _node("ConvTranspose", ["act", "w1"], "y", **doubling),
    ]
    w0 = draw.filters(channels, half, window, window)
    w1 = draw.filters(half, half // 2, window, window)
    return _onnx_case(nodes, draw.normal(1, channels, size, size), w0=w0, w1=w1)


def grouped_conv(channels: int = 256, groups: int = 32, size: int = 28) -> Case:
    draw = _Draws()
    nodes = [
        _node("Conv", ["x", "w"], "conv", group=groups, pads=[1] * 4, kernel_shape=[3, 3]),
        _node("Relu", ["conv"], "y"),
    ]
    filters = draw.filters(channels, channels // groups, 3, 3)
    return _onnx_case(nodes, draw.normal(1, channels, size, size), w=filters)


def lstm(steps: int = 100, width: int = 64) -> Case:
    draw = _Draws()
    w, r = (draw.normal(1, 4 * width, width, scale=0.1) for _ in range(2))
    b = draw.normal(1, 8 * width, scale=0.1)
    nodes = [_node("LSTM", ["x", "w", "r", "b"], "y", hidden_size=width)]
    return _onnx_case(nodes, draw.normal(steps, 1, width), w=w, r=r, b=b)


def resize(channels: int = 64, size: int = 64, factor: int = 2) -> Case:
    nodes = [_node("Resize", ["x", "", "scales"], "y", mode="linear")]
    scales = np.array([1, 1, factor, factor], np.float32)
    return _onnx_case(nodes, _Draws().normal(1, channels, size, size), scales=scales)


def float_convs(channels: int = 64, size: int = 28) -> Case:
    """The residual block that the two int8 cases are quantized from."""
    draw, same = _Draws(), {"pads": [1] * 4, "kernel_shape": [3, 3]}
    nodes = [
        _node("Conv", ["x", "w0", "b0"], "conv0", **same),
        _node("Relu", ["conv0"], "act"),
        _node("Conv", ["act", "w1", "b1"], "conv1", **same),
        _node("Add", ["conv1", "x"], "y"),
    ]
    weights = {f"w{i}": draw.filters(channels, channels, 3, 3) for i in range(2)}
    biases = {f"b{i}": draw.normal(channels, scale=0.1) for i in range(2)}
    return _onnx_case(nodes, draw.normal(1, channels, size, size), **weights, **biases)


def int8_convs(channels: int = 64, size: int = 28) -> Case:
    return quantized(float_convs(channels, size))


def int8_convs_qoperator(channels: int = 64, size: int = 28) -> Case:
    return quantized(float_convs(channels, size), "QOperator")


def fused_attention(heads: int = 6, tokens: int = 256, width: int = 64) -> Case:
    """The one op that PyTorch's `scaled_dot_product_attention` becomes."""
    draw, tensor = _Draws(), f"tensor<{heads}x{tokens}x{width}xf32>"
    operands = "(b, m, k1)", "(b, k2, k1)", "(b, k2, n)", "()", "(b, m, n)"
    maps = ", ".join(f"affine_map<(b, m, k1, k2, n) -> {indices}>" for indices in operands)
    text = f"""\
func.func @main(%q: {tensor}, %k: {tensor}, %v: {tensor}) -> {tensor} {{
  %scale = arith.constant {width**-0.5:.9e} : f32
  %empty = tensor.empty() : {tensor}
  %out = "iree_linalg_ext.attention"(%q, %k, %v, %scale, %empty) <{{indexing_maps = [{maps}]}}> ({{
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  }}) : ({tensor}, {tensor}, {tensor}, f32, {tensor}) -> {tensor}
  return %out : {tensor}
}}
"""
    return Case(text, {name: draw.normal(heads, tokens, width) for name in "qkv"})


def long_sum(length: int = 2**24) -> Case:
    """One sum, which IREE gives to a single workgroup."""
    tensor = f"tensor<{length}xf32>"
    text = f"""\
func.func @main(%x: {tensor}) -> tensor<f32> {{
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<f32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<f32>) -> tensor<f32>
  %sum = linalg.reduce {{ arith.addf }} ins(%x : {tensor}) outs(%init : tensor<f32>)
      dimensions = [0]
  return %sum : tensor<f32>
}}
"""
    return Case(text, {"x": _Draws().normal(length)})


SLOW_LAYERS: dict[str, Callable[..., Case]] = {
    build.__name__: build
    for build in (
        *(fused_attention, top_k, transposed_conv, grouped_conv, lstm, resize),
        *(int8_convs, int8_convs_qoperator, long_sum),
    )
}
