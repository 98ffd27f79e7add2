"""The ops of the QOperator form give what ONNX Runtime's own kernels give."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import iree_insight as ii
from benchmarks import slow_layers
from tests.experiment.running import outputs

X, Y, OUT = "x, sx, zx", "y, sy, zy", "so, zo"
GEMM = "m, sx, zx, w"
NODES = {
    "add": f"QLinearAdd({X}, row, sy, zy, {OUT})",
    "no_zero_point": f"QLinearAdd({X}, {Y}, so)",
    "mul": f"QLinearMul({X}, {Y}, {OUT})",
    "sigmoid": f"QLinearSigmoid({X}, fine, lowest)",
    "leaky": f"QLinearLeakyRelu <alpha = 0.3> ({X}, {OUT})",
    "pool": "QLinearAveragePool <kernel_shape = [3, 2], strides = [2, 1], pads = [1, 0, 1, 0]> "
    f"({X}, {OUT})",
    "mean": f"QLinearGlobalAveragePool <channels_last = 0> ({X}, fine, zo)",
    "concat": f"QLinearConcat <axis = 2> ({OUT}, {X}, {Y})",
    "where": f"QLinearWhere(mask, {X}, {Y}, {OUT})",
    "softmax": f"QLinearSoftmax <axis = 2, opset = 13> ({X}, fine, lowest)",
    "old_softmax": f"QLinearSoftmax <axis = 2, opset = 12> ({X}, fine, lowest)",
    "gemm": f"QGemm <alpha = 0.5, transB = 1> ({GEMM}, scales, zeros, bias, {OUT})",
    "gemm_to_floats": f"QGemm <transA = 1> ({GEMM}, fine, zw)",
    "dequantize": "DequantizeLinear(x, fine, zo)",
}
NODES = {name: f"com.microsoft.{text}" for name, text in NODES.items()} | {
    "conv": f"QLinearConv <pads = [1, 1, 1, 1]> ({X}, filters, scales, zeros, {OUT}, bias)",
    "largest": "MaxPool <kernel_shape = [2, 2], pads = [1, 1, 1, 1]> (x)",
    "resize": 'Resize <mode = "linear"> (x, "", doubled)',
}


def model_of(nodes, inputs, weights):
    """Each node is named for its result. ONNX Runtime says which types the results have."""
    body = " ".join(f"{name} = {text}" for name, text in nodes.items())
    head = '<ir_version: 9, opset_import: ["" : 17, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{head} main () => () {{ {body} }}")
    graph = model.graph
    for node in graph.node:
        node.name = node.output[0]
    graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    graph.input.extend(declared(name, x) for name, x in inputs.items())
    graph.output.extend(map(helper.make_empty_tensor_value_info, nodes))
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    del graph.output[:]
    graph.output.extend(map(declared, nodes, results))
    return model, results


def declared(name, x):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)


def operands(dtype):
    """The weights have 7 bits, with which ONNX Runtime's sums saturate on no CPU."""
    random, lowest = np.random.default_rng(0), np.iinfo(dtype).min

    def draw(*shape):
        return random.integers(lowest, lowest + 256, shape).astype(dtype)

    inputs = {"x": draw(2, 3, 5, 7), "y": draw(2, 3, 5, 7), "row": draw(7), "m": draw(5, 5)}
    scales = {"sx": 0.021, "sy": 0.013, "so": 0.037, "fine": 1 / 256}
    scales["scales"] = random.uniform(0.005, 0.02, 5)
    zero_points = {"zx": 120, "zy": 99, "zo": 131, "lowest": 0}
    weights = {
        **{name: np.array(one, np.float32) for name, one in scales.items()},
        **{name: np.array(lowest + one, dtype) for name, one in zero_points.items()},
        "w": random.integers(-64, 64, (5, 5), np.int8),
        "filters": random.integers(-20, 20, (5, 3, 3, 3), np.int8),
        "doubled": np.array([1, 1, 2, 2], np.float32),
        "zw": np.array(0, np.int8),
        "zeros": np.zeros(5, np.int8),
        "bias": random.integers(-9000, 9000, 5, np.int32),
        "mask": random.random((5, 7)) < 0.5,
    }
    return inputs, weights


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_each_op_is_within_one_step_of_onnx_runtime_and_keeps_its_name(dtype):
    inputs, weights = operands(dtype)
    model, expected = model_of(NODES, inputs, weights)
    analysis = ii.analyze(model)
    for name, ours, theirs in zip(NODES, outputs(analysis, inputs), expected, strict=True):
        assert len(np.unique(theirs)) > 4, name
        step = 1e-5 if theirs.dtype == np.float32 else 1
        ours = ours.view(theirs.dtype).astype(float)
        np.testing.assert_allclose(ours, theirs.astype(float), rtol=0, atol=step, err_msg=name)
    traced = {name for nodes in analysis.commands["nodes"].dropna() for name in nodes.split(", ")}
    assert traced - {*inputs, *weights} == set(NODES)
    assert "= QLinearAdd(x, sx" in analysis._invocation.program.node_texts["add"]


def classifier(opset):
    model = onnx.parser.parse_model(f"""<ir_version: 7, opset_import: ["" : {opset}]>
        main (float[2,4,8,8] x) => (float[2,5] y) {{
            conv = Conv <pads = [1, 1, 1, 1]> (x, w, b)
            gate = Sigmoid(conv)
            act = Mul(conv, gate)
            sum = Add(act, x)
            small = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (sum)
            mean = GlobalAveragePool(small)
            flat = Flatten(mean)
            scores = Gemm <transB = 1> (flat, v, c)
            y = Softmax <axis = 1> (scores)
        }}""")
    random = np.random.default_rng(0)
    for name, shape in {"w": (4, 4, 3, 3), "b": (4,), "v": (5, 4), "c": (5,)}.items():
        values = random.standard_normal(shape, np.float32) / 3
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    for node in model.graph.node:
        node.name = f"/{node.output[0]}/{node.op_type}"
    return slow_layers.Case(model, {"x": random.standard_normal((2, 4, 8, 8), np.float32)})


@pytest.mark.parametrize(("opset", "per_channel"), [(12, True), (17, False)])
def test_what_the_quantizer_writes_compiles_and_verifies(opset, per_channel):
    model, inputs = slow_layers.quantized(classifier(opset), "QOperator", per_channel=per_channel)
    assert {"QLinearAdd", "QGemm"} <= {node.op_type for node in model.graph.node}
    rows = ii.analyze(model).verify(inputs, reproducer=False)
    assert rows.attrs["passed"], rows.attrs["summary"]
    assert "diverges" not in set(rows["status"])
    assert "scores" in set(rows.query("status == 'agrees'")["layer"])


def test_a_node_that_cannot_be_expanded_is_named():
    mean = {"mean": f"com.microsoft.QLinearGlobalAveragePool <channels_last = 1> ({X}, {OUT})"}
    model, _ = model_of(mean, *operands(np.uint8))
    with pytest.raises(ii.InsightError, match=r"'mean' .*channels last"):
        ii.analyze(model)
    del model.graph.node[0].attribute[:], model.graph.node[0].input[1:]
    with pytest.raises(ii.InsightError, match=r"'mean' .*lacks its input 1"):
        ii.analyze(model)
