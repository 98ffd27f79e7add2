"""A tuning's dashboard, from a report with made-up times."""

import msgspec
import pytest
from playwright.sync_api import expect

import iree_insight as ii
from iree_insight.tuning.report import Attempt, KernelChange, Report, Step, Tuned
from iree_insight.ui.tuning.charts import waterfall
from tests.inputs import CASES
from tests.ui.driving import block, figure, open_tab

HOSTILE = "</script><img src=x onerror=alert(1)>"
STEPS = (Step("--iree-opt-level=O3", None, 0.008, 2048), Step("tiles", HOSTILE, 0.005, 2048))


@pytest.fixture
def show(open_report):
    invocation = ii.analyze(CASES / "stream/dynamic_batch.mlir")._invocation
    return lambda report: open_report(ii.Tuning(Tuned(invocation, invocation, report))._dashboard())


def test_the_steps_add_up_to_the_gain(show):
    kernels = (KernelChange(HOSTILE, "old", "tiles", 0.004, 0.001),)
    candidates = (Attempt("wide", HOSTILE, "fails", error="Too many registers."),)
    dashboard = show(Report(STEPS, candidates, kernels, before_s=0.010, after_s=0.005))
    expect(figure(dashboard, "Speedup")).to_have_text("2.00×")
    labels = block(dashboard, "waterfall").locator(".annotation-text")
    expect(labels).to_have_text(["10 ms", "−2 ms", "−3 ms", "5 ms"])
    open_tab(dashboard, "Kernels")
    expect(block(dashboard, "before-after")).to_contain_text("4 ms → 1 ms")
    open_tab(dashboard, "Candidates")
    expect(block(dashboard, "candidates")).to_contain_text("Too many registers.")
    expect(dashboard.locator("img")).to_have_count(0)


def test_what_was_not_measured_claims_no_speed(show):
    dashboard = show(Report((Step("tiles", "kernel"),)))
    expect(block(dashboard, "headline")).to_contain_text("Not measured.")
    expect(dashboard).not_to_contain_text("×")


def test_a_long_change_is_cut_at_a_word_and_is_whole_in_its_tip():
    change = "rewrite: kernels written for each layer's algorithm and shape"
    step = msgspec.structs.replace(STEPS[0], change=change, symbol=None)
    figure = waterfall(Report((step,)), 0.010, 0.008)["figure"]
    assert figure["layout"]["yaxis"]["ticktext"][1] == "rewrite: kernels written for each…"
    assert "algorithm and shape" in figure["data"][0]["hovertext"][1]
