"""An ONNX model means here what it means to ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pandas as pd
import pytest

import iree_insight as ii
from tests.inputs import CASES


def parsed(graph, functions="", opset=17):
    head = f'<ir_version: 9, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(f"{head} main {graph} {functions}")


def function(text, opset=17):
    return f'<domain: "local", opset_import: ["" : {opset}, "local" : 1]> {text}'


def result_bytes(model, *shapes):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    given = session.get_inputs()
    sizes = shapes or [one.shape for one in given]
    feed = {one.name: np.ones(size, np.float32) for one, size in zip(given, sizes, strict=True)}
    return sum(result.nbytes for result in session.run(None, feed))


def returned_bytes(analysis):
    return analysis.allocations.query("lifetime == 'external'")["bytes"].sum()


NESTED_DEFAULT = parsed(
    "(float[1,4,32,32] x) => (float[?,?,?,?] y) { y = local.Outer(x) }",
    function("Outer <s> (a) => (b) { b = local.Inner <step: ints = @s> (a) }")
    + function(
        "Inner <step: ints = [4, 4]> (a) => (b) "
        "{ b = MaxPool <kernel_shape = [2, 2], strides: ints = @step> (a) }"
    ),
)
OTHER_OPSET = parsed(
    "(float[4,64] x) => (float[?,?] y) { y = local.Twice(x) }",
    function("Twice (a) => (b) { r = Relu(a) b = Concat <axis = 0> (r, a) }", opset=13),
)


@pytest.mark.parametrize(
    "model",
    [onnx.load(CASES / "faults/function_default_strides.onnx"), NESTED_DEFAULT, OTHER_OPSET],
    ids=["default", "nested default", "other opset"],
)
def test_a_function_gives_a_result_of_the_size_that_onnx_runtime_gives(model):
    assert returned_bytes(ii.analyze(model)) == result_bytes(model)


def test_a_function_that_onnx_runtime_refuses():
    mean = function("Mean (a) => (b) { b = ReduceMean <axes = [1]> (a) }", opset=13)
    model = parsed("(float[4,64] x) => (float[?,?] y) { y = local.Mean(x) }", mean, opset=18)
    with pytest.raises(Exception, match="INVALID_GRAPH"):
        result_bytes(model)
    with pytest.raises(ii.InsightError, match=r"function Mean .* opset 13.*axes"):
        ii.analyze(model)


def test_an_op_of_another_domain_is_not_taken_for_the_standard_one():
    model = parsed("(float[4] x) => (float[4] y) { y = local.Relu(x) }")
    with pytest.raises(Exception, match="not a registered function/op"):
        result_bytes(model)
    with pytest.raises(ii.InsightError, match="its domain 'local'"):
        ii.analyze(model)


def test_anonymous_dimensions_are_separate_and_an_expression_follows_its_names():
    model = parsed(
        "(float[N,N] a, float[past,16] b, float[N,16] c) => (float[?,?] x, float[?,16] y) "
        "{ x = Relu(a) y = Concat <axis = 0> (b, c) }"
    )
    a, _, c = (value.type.tensor_type.shape.dim for value in model.graph.input)
    a[0].dim_param = a[1].dim_param = "?"
    c[0].dim_param = "past + 1"
    analysis = ii.analyze(model).at(dims={"a_dim0": 2, "a_dim1": 48})
    assert analysis.summary["allocated_bytes"] is pd.NA
    for past in (5, 100):
        analysis = analysis.at(dims={"past": past})
        assert returned_bytes(analysis) == result_bytes(model, (2, 48), (past, 16), (past + 1, 16))
    assert analysis.at(dims={"past + 1": 7}).dims["past + 1"] == 7
    assert analysis.at(dims={"past": None}).dims["past + 1"] is None

    # The inputs and results take 4 × 96 bytes each for a, and 64 × (2 × past + 1) for b and c.
    assert analysis.largest_fit("past*", 2 * (384 + 64 * 41)) == 20
    assert ii.analyze(model, pin={"past": 5}).dims["past + 1"] == 6


def test_an_op_that_the_importer_expands_leads_to_its_node():
    model = parsed("(float[2,3,8,8] x) => (float[2,3,8,8] y) { y = MeanVarianceNormalization(x) }")
    model.graph.node[0].name = "/block/norm"
    assert set(ii.analyze(model).commands["source"]) == {"/block/norm"}


def test_the_ops_that_iree_gets_wrong_give_onnx_runtimes_answers():
    model = parsed(
        """(float[2,12,5,6] x, float[1,8,h,w] y, float[8] scale, float[8] bias)
        => (float[?,?,?,?] a, float[?,?,?,?] b, float[?,?,?,?] c,
            float[?,?,?,?] d, float[?,?,?,?] e) {
          a = DepthToSpace <blocksize = 2, mode = "CRD"> (x)
          b = DepthToSpace <blocksize = 2, mode = "CRD"> (y)
          c = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1],
                           ceil_mode = 1, count_include_pad = 1> (x)
          d = AveragePool <kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1,
                           count_include_pad = 1> (x)
          e = InstanceNormalization(y, scale, bias)
        }""",
        opset=19,
    )
    shapes = (2, 12, 5, 6), (1, 8, 3, 7), (8,), (8,)
    inputs = [np.random.default_rng(0).normal(size=shape).astype("f") for shape in shapes]
    outputs = ii.analyze(model).verify(inputs).query("kind == 'output'")
    assert outputs["status"].tolist() == ["agrees"] * 5
