"""The rewrites for IREE's own kernels, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from iree_insight.tuning import folder, proposals
from iree_insight.tuning.repair import configured
from tests import inputs
from tests.tuning import programs
from tests.tuning.helpers import invocation_of, normal, reference, run_written


def rewritten(model):
    steps = proposals.layouts(invocation_of(model).program)[0]
    return invocation_of(model, proposals.candidate_of(steps))


def test_channels_last_keeps_the_meaning(tmp_path):
    model, x = programs.convnet(), normal(1, 3, 12, 40)
    folder.write_files(rewritten(model).model, (), tmp_path)
    written = inputs.run("iree-opt", tmp_path / "model.mlirbc").stdout
    assert "nchw" not in written
    stored = rewritten(model).program.constants
    largest = max(4 * np.prod(one.dims) for one in model.graph.initializer)
    assert max(one.bytes for one in stored) <= largest, "A bias is stored at its result's size."
    assert written.count("linalg.conv_2d_nhwc_hwcf") == 2
    assert rewritten(model).program.provenance.matches["channels-last"] == 4
    np.testing.assert_allclose(run_written(tmp_path, x), reference(model, x), rtol=1e-4, atol=1e-3)


def test_the_first_convolution_stays_one_that_iree_knows():
    # With the image's transpose fused into it, IREE gives it a pipeline that leaves it scalar.
    first = next(
        one for one in configured(rewritten(programs.convnet()).model) if "_conv_" in one.symbols[0]
    )
    assert "ConvTileAndDecomposeExpert" in first.text


@pytest.mark.parametrize("rows", [8, "rows"])
def test_narrow_integers_give_the_same_integers(tmp_path, rows):
    model = programs.integer_matmul(rows)
    x = np.random.default_rng(1).integers(0, 256, (1, 8, 64)).astype("u1")
    invocation = rewritten(model)
    ops = [op for kernel in invocation.program.kernels for op in kernel.tensor_ops]
    assert {op.dtype for op in ops if op.kind == "matmul"} == {"i16"}
    folder.write_files(invocation.model, (), tmp_path)
    w = onnx.numpy_helper.to_array(model.graph.initializer[0])
    expected = (x.astype("i8") - 255) @ (w.astype("i8") + 128)
    np.testing.assert_array_equal(run_written(tmp_path, x, "i8"), expected)


def test_an_element_that_is_not_written_keeps_its_range(tmp_path):
    kind = "tensor<4x4xi32>"
    source = f"""func.func @main(%x: {kind}) -> {kind} {{
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %empty = tensor.empty() : {kind}
      %zeros = linalg.fill ins(%zero : i32) outs(%empty : {kind}) -> {kind}
      %ones = linalg.fill ins(%one : i32) outs(%empty : {kind}) -> {kind}
      %left = linalg.generic {{
        indexing_maps = [affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]
      }} outs(%x : {kind}) {{ ^bb0(%old: i32): linalg.yield %one : i32 }} -> {kind}
      %y = linalg.matmul ins(%left, %ones : {kind}, {kind}) outs(%zeros : {kind}) -> {kind}
      return %y : {kind}
    }}"""
    folder.write_files(rewritten(source).model, (), tmp_path)
    assert "trunci" not in inputs.run("iree-opt", tmp_path / "model.mlirbc").stdout
