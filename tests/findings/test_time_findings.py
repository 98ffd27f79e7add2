"""The findings on time, from real generated code and from times that are given."""

import pandas as pd
import pytest

import iree_insight as ii
from iree_insight.model.measurement import Measurement, Timing
from tests.findings.programs import Function
from tests.findings.test_findings import finding, rules
from tests.inputs import CASES

AVX512 = ["--iree-llvmcpu-target-triple=x86_64-linux", "--iree-llvmcpu-target-cpu=skylake-avx512"]
MATMUL = """
func.func @main(%a: tensor<{0}x512x{2}>, %b: tensor<512x{1}x{2}>, %c: tensor<{0}x{1}x{3}>)
    -> tensor<{0}x{1}x{3}> {{
  %y = linalg.matmul ins(%a, %b : tensor<{0}x512x{2}>, tensor<512x{1}x{2}>)
      outs(%c : tensor<{0}x{1}x{3}>) -> tensor<{0}x{1}x{3}>
  return %y : tensor<{0}x{1}x{3}>
}}
"""
RUNNING_SUM = """
func.func @main(%x: tensor<1000003xf32>, %y: tensor<1000003xf32>, %z: tensor<f32>)
    -> tensor<1000003xf32> {
  %sums:2 = iree_linalg_ext.scan dimension(0) inclusive(true) ins(%x : tensor<1000003xf32>)
      outs(%y, %z : tensor<1000003xf32>, tensor<f32>) {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      iree_linalg_ext.yield %sum : f32
  } -> tensor<1000003xf32>, tensor<f32>
  return %sums#0 : tensor<1000003xf32>
}
"""


def generated(source, flags):
    analysis = ii.analyze(source, flags=flags)
    assert not rules(analysis)
    analysis.codegen()
    return analysis


def given(analysis, rooflines):
    """Records that the one command took this many times its roofline."""
    [row], invocation = analysis.estimate(codegen=False).itertuples(), analysis._invocation
    timing = Timing(row.command_id, rooflines * row.roof_s, 0)
    invocation.model.measurements.add(
        Measurement(invocation.binding, (timing,), cores=analysis.device["NUM_CORES"])
    )
    return row


def test_a_call_at_half_its_roofline_is_a_finding_and_one_near_it_is_not():
    f = Function()
    analysis = ii.analyze(f.returning(f.matmul(f.argument(512, 512), f.argument(512, 512))))
    given(analysis, 1.2)
    assert rules(analysis) == set()
    row = given(analysis, 2)
    found = finding(analysis, "below_roofline")
    assert found["lost_s"] == pytest.approx(row.roof_s)
    assert all(word in found["message"] for word in ("measured", row.symbol, "50%", "ii.tune"))
    assert "for all commands under the profiler" in found["message"]


def test_a_scalar_kernel_is_a_finding_once_it_takes_longer_than_its_bytes_do():
    analysis = generated(RUNNING_SUM, AVX512)
    [row] = analysis.estimate().itertuples()
    found = finding(analysis, "scalar_kernels")
    assert "estimated" in found["message"]
    assert found["lost_s"] == pytest.approx(row.predicted_s - row.roof_s)
    given(analysis, 1)
    assert rules(analysis) == set()
    given(analysis, 4)
    assert "0% of its arithmetic is in vectors" in finding(analysis, "scalar_kernels")["message"]


@pytest.mark.parametrize(
    ("source", "flags", "rule"),
    [
        (MATMUL.format(4096, 4, "f32", "f32"), AVX512, "idle_lanes"),
        (CASES / "codegen/matmul_f16.mlir", ["--iree-rocm-target=gfx1100"], "spilling_kernels"),
        (
            MATMUL.format(2048, 2048, "f16", "f32"),
            [
                "--iree-rocm-target=gfx942",
                "--iree-codegen-llvmgpu-use-tile-and-fuse-matmul=false",
                "--iree-codegen-llvmgpu-use-vector-distribution=false",
            ],
            "missed_matrix_unit",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_generated_code_gives_its_finding(source, flags, rule):
    found = finding(generated(source, flags), rule)
    assert found["lost_s"] > 0
    assert "estimated" in found["message"]


def test_generated_code_gives_a_slow_layer_its_time():
    analysis = ii.analyze(MATMUL.format(256, 256, "i8", "i32"), flags=AVX512)
    assert finding(analysis, "wide_integer_matmuls")["lost_s"] is pd.NA
    analysis.codegen()
    assert finding(analysis, "wide_integer_matmuls")["lost_s"] > 0


@pytest.mark.parametrize("flags", [AVX512, ["--iree-rocm-target=gfx942"]])
def test_a_well_compiled_matmul_has_no_fault_in_its_code(flags):
    assert rules(generated(MATMUL.format(256, 256, "f32", "f32"), flags)) <= {"below_roofline"}
