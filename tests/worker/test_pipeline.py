"""The driver shows each observer the module that `iree-compile` has at the same point."""

import json
import subprocess
from pathlib import Path

import pytest

import iree_insight as ii
from iree_insight.toolchain.flags import complete
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.programs import iree_program
from iree_insight.toolchain.request import make_request

FLAGS = complete([])
SOURCE = """
func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  %0 = arith.mulf %x, %x : tensor<8xf32>
  return %0 : tensor<8xf32>
}
"""
PHASES = [
    *("global-optimization", "flow", "stream"),
    *("executable-sources", "executable-configurations", "executable-targets"),
]


@pytest.fixture
def observe(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)

    def run(points, source=SOURCE, most=-1, flags=()):
        payload = make_request(source, flags=FLAGS), points, most, flags
        return json.loads(run_job("observers:observe", payload))

    return run


def compiled_to(phase):
    command = [iree_program("iree-compile"), "-", *FLAGS, f"--compile-to={phase}"]
    return subprocess.run(command, input=SOURCE, capture_output=True, text=True, check=True).stdout


def test_each_point_has_the_ir_of_iree_compile(observe):
    points = [phase.upper().replace("-", "_") for phase in PHASES]
    seen, last = observe([*points, "END"])
    assert (list(seen), last) == ([*points, "END"], "end")
    for point, phase in zip(points, PHASES, strict=True):
        assert seen[point].strip() == compiled_to(phase).strip(), phase
    assert "vm.module" in seen["END"]


def test_the_compile_stops_when_no_observer_wants_more(observe):
    seen, last = observe(["SOURCE", "FLOW", "END"], most=2)
    assert (list(seen), last) == (["SOURCE", "FLOW"], "flow")


def test_a_lowered_source_skips_the_points_that_it_is_past(observe):
    seen, _ = observe(["SOURCE", "BEFORE_CONST_EVAL", "FLOW", "STREAM"], compiled_to("stream"))
    assert list(seen) == ["SOURCE", "STREAM"]


def test_an_observers_flags_reach_the_compile(observe):
    assert list(observe(["BEFORE_CONST_EVAL"])[0]) == ["BEFORE_CONST_EVAL"]
    assert observe(["BEFORE_CONST_EVAL"], flags=["--iree-opt-const-eval=false"])[0] == {}


def test_functions_that_do_not_verify_give_an_error_and_no_deadlock():
    """MLIR verifies functions in parallel, and each thread reports its own errors."""
    wrong = "func.func @f{}(%x: f32) -> i32 {{ return %x : f32 }}\n"
    with pytest.raises(ii.InsightError, match="doesn't match function result type"):
        ii.analyze("".join(map(wrong.format, range(8))))
