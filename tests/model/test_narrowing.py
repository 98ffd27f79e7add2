"""Weights in narrower formats. Expected values come from each format's definition, in numpy."""

import ml_dtypes
import numpy as np
import onnx
import pandas as pd
import pytest
from click.testing import CliRunner
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.program.narrowing import FORMATS, Scheme
from iree_insight.program.types import TensorType
from iree_insight.worker.jobs.narrowing import worst_error
from iree_insight.worker.narrowing.encoding import encode
from tests.experiment import running
from tests.inputs import HOST_FLAGS, run
from tests.model.weight_files import SOURCE, WEIGHTS, write

LINKED = ["decompose-attention", "split-reductions", "linked-kernels"]
X = np.linspace(-1, 1, 64, dtype=np.float32)[None]
_RANDOM = np.random.default_rng(0)
TABLE, UP, DOWN, BIAS = (
    _RANDOM.standard_normal(shape, np.float32) / 8 for shape in ((96, 64), (64, 128), (64, 128), 64)
)


def rounded(weight, format, summed):
    """The weight as the format holds it."""
    if format in ("f16", "bf16"):
        return weight.astype(np.float16 if format == "f16" else ml_dtypes.bfloat16).astype("f")
    if format == "int4":
        moved = np.moveaxis(weight, summed, -1)
        blocks = moved.reshape(-1, 32)
        scales = (np.abs(blocks).max(1, keepdims=True) / 7).astype(np.float16).astype("f")
        return np.moveaxis((np.rint(blocks / scales) * scales).reshape(moved.shape), -1, summed)
    scales = np.abs(weight).max(summed, keepdims=True) / (127 if format == "int8" else 448)
    steps = weight / scales
    steps = np.rint(steps) if format == "int8" else steps.astype(ml_dtypes.float8_e4m3fn)
    return steps.astype("f") * scales


def onnx_model(nodes, inputs, weights):
    given = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    stored = [numpy_helper.from_array(np.ascontiguousarray(w), name) for name, w in weights.items()]
    graph = helper.make_graph(nodes, "g", given, [helper.make_empty_tensor_value_info("y")], stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return onnx.shape_inference.infer_shapes(model)


def decoder(ids):
    """Its head is a transposed copy of its table, as an exporter leaves a tied one."""
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["a"], "/embed/Gather"),
        helper.make_node("MatMul", ["a", "up"], ["b"], "/mlp/up/MatMul"),
        helper.make_node("Gemm", ["b", "down", "bias"], ["c"], "/mlp/down/Gemm", transB=1),
        helper.make_node("MatMul", ["c", "head"], ["y"], "/lm_head/MatMul"),
    ]
    weights = {"table": TABLE, "up": UP, "down": DOWN, "bias": BIAS, "head": TABLE.T}
    return onnx_model(nodes, {"ids": ids}, weights)


def logits(ids, format):
    table = rounded(TABLE, format, 1)
    return (table[ids] @ rounded(UP, format, 0) @ rounded(DOWN, format, 1).T + BIAS) @ table.T


def unpadded(analysis):
    return analysis.constants.query("kind != 'padding'")["bytes"].sum()


IDS = np.array([3, 95, 0, 41, 17])


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    onnx.save(decoder(IDS), path := tmp_path_factory.mktemp("narrowing") / "decoder.onnx")
    return ii.analyze(path)


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_is_stored_and_computed_as_described(wide, format):
    narrow = wide.with_weights(format)
    np.testing.assert_allclose(running.outputs(narrow, [IDS])[0], logits(IDS, format), atol=1e-5)
    elements, channels = TABLE.size + UP.size + DOWN.size, 96 + 128 + 64
    sizes = {"int4": elements // 2 + elements // 32 * 2, "f16": 2 * elements, "bf16": 2 * elements}
    assert unpadded(narrow) == sizes.get(format, elements + 4 * channels)
    assert narrow.const_eval.empty
    described = wide.stored_as(format).set_index("name")
    assert described.new_bytes.sum() == unpadded(narrow)
    assert described.max_error["up"] == pytest.approx(np.abs(rounded(UP, format, 0) - UP).max())
    steps = narrow.bridge.set_index("step")["bytes"]
    assert (steps["deduplicated"], steps["remainder"]) == (-TABLE.nbytes, 0)


@pytest.mark.parametrize(("format", "ids"), [("int8", IDS), ("int4", IDS[:1])])
def test_each_product_is_one_linked_kernel_that_reads_narrow_weights(format, ids):
    narrow = ii.analyze(decoder(ids), rewrites=LINKED).with_weights(format)
    assert narrow.commands["symbol"].str.startswith("linked_matmul").sum() == 3
    assert set(narrow.constants.query("bytes > 1024")["dtype"]) == {"i8"}
    assert narrow.resident.init_kept_bytes == 0
    np.testing.assert_allclose(running.outputs(narrow, [ids])[0], logits(ids, format), atol=1e-5)


def test_convolutions_and_slices_read_narrow_weights():
    x = _RANDOM.standard_normal((1, 32, 4, 4), np.float32)
    shapes = {"a": (32, 32, 3, 3), "b": (64, 32, 1, 1), "c": (32, 1, 3, 3), "d": (32, 8, 2, 2)}
    weights = {name: _RANDOM.standard_normal(one, np.float32) / 8 for name, one in shapes.items()}
    nodes = [
        helper.make_node("Conv", ["x", "a"], ["1"], pads=[1] * 4),
        helper.make_node("Split", ["b"], ["b0", "b1"]),
        helper.make_node("Conv", ["1", "b1"], ["2"]),
        helper.make_node("Conv", ["2", "b0"], ["3"]),
        helper.make_node("Conv", ["3", "c"], ["4"], group=32),
        helper.make_node("ConvTranspose", ["4", "d"], ["y"], strides=[2, 2]),
    ]
    narrow = ii.analyze(onnx_model(nodes, {"x": x}, weights)).with_weights("int4")
    assert set(narrow.constants.query("bytes > 600")["dtype"]) == {"i8"}
    # A depthwise convolution sums no 32 elements of an axis, so it takes int8.
    held = {"a": ("int4", 1), "b": ("int4", 1), "c": ("int8", (1, 2, 3)), "d": ("int4", 0)}
    expected = onnx_model(nodes, {"x": x}, {k: rounded(weights[k], *v) for k, v in held.items()})
    [y] = ReferenceEvaluator(expected).run(None, {"x": x})
    np.testing.assert_allclose(running.outputs(narrow, [x])[0], y, atol=1e-5)


def test_kept_layers_stay_as_they_are(wide, tmp_path):
    narrow = wide.with_weights("int8", keep=["mlp.down", "lm_*"])
    names = {"table", "head", "down", "up.int8", "up.int8.scales"}
    assert set(narrow.constants.query("kind != 'padding'")["name"]) == names
    loaded = ii.load(narrow.save(tmp_path / "a.insight"))
    scales = np.abs(UP).max(0) / 127
    np.testing.assert_allclose(loaded.constant("up.int8.scales"), scales)
    assert set(loaded.with_weights("f16", keep="mlp").constants["name"]) >= {"table.f16", "up"}
    with pytest.raises(ii.InsightError, match=r"no weight 'mlp/dwon'.*Did you mean 'mlp/down'"):
        wide.with_weights("int8", keep="mlp/dwon")
    with pytest.raises(ii.InsightError, match="Choose from f16, bf16, f8, int4"):
        wide.with_weights("int3")


def test_a_weight_that_iree_demotes_is_still_known_by_its_name():
    nodes = [
        helper.make_node("MatMul", ["x", "up"], ["a"], "/up/MatMul"),
        helper.make_node("Gemm", ["a", "down"], ["y"], "/down/Gemm", transB=1),
    ]
    weights = {"up": UP.astype(float), "down": DOWN.astype(float)}
    wide = ii.analyze(onnx_model(nodes, {"x": X.astype(float)}, weights))
    names = set(wide.with_weights("int8", keep="down").constants.query("kind != 'padding'")["name"])
    assert names == {"down", "up.int8", "up.int8.scales"}
    assert wide.stored_as("int8")["converted"].tolist() == [True, True]


def test_parameters_are_narrowed_in_the_archive_that_runs(tmp_path):
    wide = ii.analyze(SOURCE, parameters=write(tmp_path / "w.safetensors"))
    narrow = wide.with_weights("int8")
    first, second = (rounded(one, "int8", 0) for one in WEIGHTS.values())
    assert narrow.resident.resident_bytes < 0.28 * wide.resident.resident_bytes
    assert narrow.constant("fc2.weight.int8").dtype == np.int8
    [archive] = narrow.bundle(tmp_path / "bundle").glob("*.irpa")
    for parameters in (None, archive):
        [y] = running.outputs(narrow, [X], parameters)
        np.testing.assert_allclose(y, X @ first @ second, atol=1e-3)
    verified = narrow.verify([X], reference=wide, reproducer=False)
    assert 0 < verified["error"].max() < 0.02


def test_a_format_claims_no_speed_until_it_is_tried(tmp_path):
    (source := tmp_path / "model.mlir").write_text(SOURCE)
    wide = ii.analyze(source, parameters=write(tmp_path / "w.safetensors"))
    claims = ["time_ratio", "predicted_s", "call_s", "output_error"]
    before = wide.storage_options().set_index("format")
    assert before[claims].isna().all(axis=None)
    wide.storage_options("int8", inputs=[X], cores=1)
    after = ii.load(wide.save(tmp_path / "a.insight")).storage_options().set_index("format")
    assert after.index[after["tried"]].tolist() == ["int8"]
    row, (first, second) = after.loc["int8"], WEIGHTS.values()
    assert (
        row.total_bytes == before.total_bytes["int8"] == first.size + second.size + 4 * (128 + 32)
    )
    assert row.time_ratio_low <= row.time_ratio <= row.time_ratio_high
    exact, y = X @ first @ second, X @ rounded(first, "int8", 0) @ rounded(second, "int8", 0)
    expected = np.linalg.norm(y - exact) / np.linalg.norm(exact)
    assert row.output_error == pytest.approx(expected, rel=0.01)


def test_without_weights_sizes_are_known_and_errors_are_not():
    row = ii.analyze(SOURCE).storage_options().set_index("format").loc["f16"]
    assert row.total_bytes == sum(one.nbytes for one in WEIGHTS.values()) // 2
    assert row.relative_error is pd.NA


def test_the_command_line_takes_a_format(wide, tmp_path):
    source = wide._invocation.program.provenance.path
    result = CliRunner().invoke(main, ["stats", source, "--weights=int8", "--frame=constants"])
    assert "table.int8" in result.output
    saved = str(wide.save(tmp_path / "a.insight"))
    assert "--weights applies" in CliRunner().invoke(main, ["stats", saved, "--weights=f8"]).output


def scheme(format, weight):
    return Scheme(format, TensorType("f32", weight.shape), (1,))


def test_a_block_has_its_first_half_in_the_low_nibbles():
    weight = np.array([[7, -1, *[0] * 14, 2, -7, *[0] * 14]], np.float32)
    values, scales = encode("w", weight, scheme("int4", weight))
    assert (values.tobytes().hex(), scales.item()) == ("279f" + "00" * 14, 1)


@pytest.mark.parametrize(("format", "value"), [("f16", 1e5), ("int8", -np.inf), ("f8", np.nan)])
def test_a_weight_that_a_format_cannot_hold_is_named(format, value):
    weight = np.array([[1, value]], np.float32)
    assert worst_error(weight, scheme(format, weight)) == np.inf
    with pytest.raises(ii.InsightError, match=r"cannot hold.*keep=\['w'\]"):
        encode("w", weight, scheme(format, weight))


def test_a_source_that_is_past_the_rewrites_is_refused(tmp_path):
    (source := tmp_path / "model.mlir").write_text(SOURCE)
    run("iree-compile", source, *HOST_FLAGS, "--compile-to=flow", "-o", flow := tmp_path / "f.mlir")
    with pytest.raises(ii.InsightError, match="past the phase at which its weights can be"):
        ii.analyze(flow).with_weights("int8")
    assert ii.analyze(flow).storage_options()["total_bytes"].isna().all()
