"""Findings on precision: found with no run, and mended by a fix that verifies."""

from types import SimpleNamespace

import numpy as np
import pytest
from iree.compiler import ir
from onnx import TensorProto

import iree_insight as ii
from iree_insight.worker.readers import mlir
from iree_insight.worker.rewrites import wide_arithmetic
from tests.findings.test_findings import finding
from tests.verify import models
from tests.verify.models import node, normal

KEEP_F64 = "--iree-input-demote-f64-to-f32=false"
ONES = [np.ones((8, 4096), np.float16), np.ones((4096, 16), np.float16)]


def test_a_long_sum_in_f16_stops_at_2048_and_the_rewrite_mends_it():
    source, right = models.matmul(8, 4096, 16, "f16"), [np.full((8, 16), 4096, np.float16)]
    analysis = ii.analyze(source)
    assert finding(analysis, "narrow_sums")["rewrites"] == ["wide-arithmetic"]
    [(_, row)] = analysis.verify(ONES, reference=right, reproducer=False).iterrows()
    assert (row["status"], row["cause"], row["error"]) == ("diverges", "lost precision", 0.5)
    random = [np.abs(normal(*one.shape)).astype(np.float16) for one in ONES]
    [(_, tried)] = analysis.trials(inputs=random).query("rule == 'narrow_sums'").iterrows()
    assert (tried["verdict"], tried["fixes"], tried["outputs_agree"]) == ("helps", True, True)
    mended = ii.analyze(source, rewrites="wide-arithmetic")
    assert mended.verify(ONES, reference=right)["error"].tolist() == [0]
    assert "narrow_sums" not in set(mended.findings["rule"])


@pytest.mark.parametrize(
    ("terms", "dtype", "found"), [(64, "f16", False), (4096, "f32", False), (256, "bf16", True)]
)
def test_a_sum_is_found_by_its_length_and_its_type(terms, dtype, found):
    rules = set(ii.analyze(models.matmul(8, terms, 16, dtype)).findings["rule"])
    assert ("narrow_sums" in rules) == found


def test_demoted_f64_is_found_placed_and_mended():
    model, x = models.f64_offset()
    analysis = ii.analyze(model)
    assert finding(analysis, "demoted_values")["flags"] == [KEEP_F64]
    [(_, row)] = analysis.verify([x], reproducer=False).iterrows()
    assert (row["status"], "demotes f64" in row["detail"]) == ("diverges", True)
    [(_, tried)] = analysis.trials(inputs=[x]).query("rule == 'demoted_values'").iterrows()
    assert (tried["verdict"], tried["output_error"]) == ("helps", 0)
    mended = ii.analyze(model, flags=[KEEP_F64])
    assert mended.verify([x], reference=[np.arange(16.0)]).attrs["passed"]
    assert mended.findings.empty


@pytest.mark.parametrize(("value", "found"), [(0.1, False), (1.7e9 + 1, True), (1e-60, True)])
def test_an_f64_weight_counts_only_if_f32_cannot_hold_it(value, found):
    nodes = [
        node("Cast", "x", "wide", to=TensorProto.DOUBLE),
        node("Sub", "wide start", "elapsed"),
        node("Cast", "elapsed", "y", to=TensorProto.FLOAT),
    ]
    model = models.model(nodes, {"x": normal(4)}, {"start": np.array([value, 1, 2, 3])})
    assert ("demoted_values" in set(ii.analyze(model).findings["rule"])) == found


HALVES = "tensor<?x8xf16>"


@pytest.mark.parametrize(
    "ops",
    [
        f"%y = linalg.elementwise <add> ins(%square, %x : {HALVES}, {HALVES})"
        f" outs(%x : {HALVES}) -> {HALVES}",
        f"""%tiles = linalg.pack %square inner_dims_pos = [1] inner_tiles = [4]
          into %room : {HALVES} -> tensor<?x2x4xf16>
        %y = linalg.unpack %tiles inner_dims_pos = [1] inner_tiles = [4]
          into %x : tensor<?x2x4xf16> -> {HALVES}""",
        f"""%y = linalg.map ins(%square : {HALVES}) outs(%x : {HALVES}) (%a: f16, %b: f16) {{
          %both = complex.create %a, %a : complex<f16>
          %size = complex.abs %both : complex<f16>
          linalg.yield %size : f16
        }}""",
        f"""%any = tensor.cast %square : {HALVES} to tensor<*xf16>
        %y = tensor.cast %any : tensor<*xf16> to {HALVES}""",
    ],
    ids=["elementwise", "pack", "complex", "unranked"],
)
def test_the_rewrite_changes_no_type_in_an_op_that_cannot_cast(ops):
    source = f"""func.func @main(%x: {HALVES}, %room: tensor<?x2x4xf16>) -> {HALVES} {{
      %square = linalg.map {{arith.mulf}} ins(%x, %x : {HALVES}, {HALVES}) outs(%x : {HALVES})
      {ops}
      return %y : {HALVES}
    }}"""
    with ir.Context():
        module = ir.Module.parse(source)
        compiler = SimpleNamespace(module=module.operation, context=module.context)
        assert wide_arithmetic.REWRITE.run(compiler) >= 1
        assert module.operation.verify()
        again = ir.Module.parse(str(module))
        for op in mlir.descendants(again.operation):
            if op.name in ("linalg.elementwise", "linalg.pack", "linalg.unpack"):
                assert len({one.type.element_type for one in op.operands}) == 1


def test_an_unknown_rewrite_names_the_known_ones():
    with pytest.raises(ii.InsightError, match=r"no rewrite named 'wide'.*wide-arithmetic"):
        ii.analyze(models.matmul(4, 8, 6), rewrites=["wide"])


def test_a_model_that_a_flag_demotes_to_f16_runs_with_the_rewrite():
    flag = "--iree-input-demote-f32-to-f16"
    assert finding(ii.analyze(models.chain(), flags=flag), "demoted_values")["count"] == 1
    mended = ii.analyze(models.chain(), flags=flag, rewrites="wide-arithmetic")
    assert "demoted_values" not in set(mended.findings["rule"])
    rows = mended.verify()
    assert rows.attrs["passed"]
    assert (rows.iloc[-1]["dtype"], "f16" in set(rows["dtype"])) == ("f32", True)
