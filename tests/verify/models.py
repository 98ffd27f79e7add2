"""Small ONNX models whose layers and faults are known by construction."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

WIDTH, LAYERS = 32, 8
ENDINGS = ("Relu", "Tanh", "LayerNormalization", "residual", "Softmax", "Tanh", "residual", "Relu")
FAULTS = ("scaled", "one weight", "no bias", "shuffled", "transposed", "NaN", "noise")


def node(op, inputs, output, layer=None, **attributes):
    name = f"/{layer or output}/{op}"
    return helper.make_node(op, inputs.split(), [output], name, **attributes)


def model(nodes, inputs, weights, outputs=("y",), dtype=TensorProto.FLOAT):
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    given = [helper.make_tensor_value_info(name, dtype, None) for name in outputs]
    held = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    graph = helper.make_graph(nodes, "model", declared, given, held)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def chain(faults=None):
    """`faults` has the kind of fault of some layers, by their number."""
    nodes, weights, x = [], {}, "x"
    for n, ending in enumerate(ENDINGS):
        layer, fault = f"layer{n}", (faults or {}).get(n)
        w, b = normal(WIDTH, WIDTH, seed=n) / WIDTH**0.5, normal(WIDTH, seed=100 + n) / 4
        w = w * 8 if n and ENDINGS[n - 1] == "Softmax" else w
        match fault:
            case "scaled":
                w = w * 1.05
            case "one weight":
                w[:, 5] += 0.5
            case "no bias":
                b = b * 0
            case "shuffled":
                w, b = w[:, ::-1], b[::-1]
            case "NaN":
                w[3, 5] = np.nan
            case "noise":
                w = w + normal(WIDTH, WIDTH, seed=999) / 500
        weights |= {f"w{n}": w.astype("f"), f"b{n}": b.astype("f")}
        nodes += [node("MatMul", f"{x} w{n}", f"p{n}", layer)]
        nodes += [node("Add", f"p{n} b{n}", f"s{n}", layer)]
        out = "y" if n == LAYERS - 1 else f"x{n}"
        last = f"t{n}" if fault == "transposed" else out
        if ending == "residual":
            nodes += [node("Sub", f"s{n} {x}", last, layer)]
        elif ending == "LayerNormalization":
            weights["gain"] = normal(WIDTH, seed=7)
            nodes += [node(ending, f"s{n} gain", last, layer)]
        else:
            nodes += [node(ending, f"s{n}", last, layer)]
        if fault == "transposed":  # The node keeps its name, and now gives another order.
            name, nodes[-1].name = nodes[-1].name, f"/{layer}/Inner"
            nodes += [helper.make_node("Transpose", [last], [out], name)]
        x = out
    return model(nodes, {"x": normal(WIDTH, WIDTH)}, weights)


def nan_midway():
    nodes = [
        node("MatMul", "x w0", "dense0"),
        node("Tanh", "dense0", "act"),
        node("MatMul", "act w1", "dense1"),
        node("Sqrt", "dense1", "root"),
        node("MatMul", "root w0", "y"),
    ]
    return model(nodes, {"x": normal(32, 64)}, {"w0": normal(64, 64), "w1": normal(64, 64, seed=1)})


def f64_offset():
    """The seconds since 1970 less their start, and its input. The answer is 0 to 15."""
    nodes = [node("Sub", "x start", "elapsed"), node("Cast", "elapsed", "y", to=TensorProto.FLOAT)]
    x = 1.7e9 + np.arange(16.0)
    return model(nodes, {"x": x}, {"start": np.array(1.7e9)}), x


def convolutions():
    nodes = [
        node("Conv", "x w0 b", "conv0", pads=[1] * 4),
        node("Relu", "conv0", "act"),
        node("Conv", "act w1 b", "conv1", pads=[1] * 4),
        node("Relu", "conv1", "act1"),
        node("MaxPool", "act1", "y", kernel_shape=[3, 3], pads=[1] * 4),
    ]
    weights = {"w0": normal(8, 3, 3, 3), "w1": normal(8, 8, 3, 3, seed=1), "b": normal(8)}
    return model(nodes, {"x": normal(1, 3, 10, 12)}, weights)


def matmul(rows, inner, columns, dtype="f32"):
    a, b, c = (
        f"tensor<{m}x{n}x{dtype}>" for m, n in ((rows, inner), (inner, columns), (rows, columns))
    )
    return f"""
    func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %zero = arith.constant 0.0 : {dtype}
      %empty = tensor.empty() : {c}
      %init = linalg.fill ins(%zero : {dtype}) outs(%empty : {c}) -> {c}
      %c = linalg.matmul ins(%a, %b : {a}, {b}) outs(%init : {c}) -> {c}
      return %c : {c}
    }}"""
