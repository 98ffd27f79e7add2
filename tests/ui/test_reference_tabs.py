"""The Answers and Speed tabs: live in JupyterLab, and in a report."""

import json

import onnx
from playwright.sync_api import expect

import iree_insight as ii
from iree_insight.ui.core.blocks import to_json
from iree_insight.ui.model import keeping
from tests.ui.driving import block, click_on, column, open_tab
from tests.verify.models import LAYERS, chain


def test_the_buttons_check_and_time_in_jupyterlab(run_notebook, tmp_path):
    onnx.save(chain(), path := tmp_path / "model.onnx")
    dashboard = run_notebook(f"import iree_insight as ii\nii.analyze({str(path)!r})").dashboard
    for tab, button, said, chart in (
        ("Answers", "Check the answers", "The answers agree with ONNX Runtime", "errors"),
        ("Speed", "Time both sides", "in ONNX Runtime", "layer-times"),
    ):
        open_tab(dashboard, tab)
        dashboard.get_by_role("button", name=button).click()
        expect(block(dashboard, "verdict")).to_contain_text(said, timeout=120_000)
        expect(block(dashboard, chart).locator(".point").first).to_be_visible()


def test_a_report_leads_from_the_diverging_point_to_its_node(open_report, tmp_path):
    analysis = ii.analyze(chain())
    rows = analysis.verify(reference=chain({3: "scaled"}), reproducer=False)
    dashboard = open_report(analysis.to_html(tmp_path / "checked.html"))
    open_tab(dashboard, "Answers")
    expect(block(dashboard, "verdict")).to_contain_text("The answers differ")
    expect(column(dashboard, "tensors", 3).first).to_have_text("diverges")
    expect(block(dashboard, "errors").locator(".point")).to_have_count(2 * len(rows))
    click_on(block(dashboard, "errors").locator(".point").last)
    expect(block(dashboard, "source")).to_contain_text("/layer3/")
    open_tab(dashboard, "Speed")
    expect(block(dashboard, "missing")).to_contain_text("has not been timed")


def test_both_results_are_kept_in_a_dashboards_state():
    analysis, fresh = ii.analyze(chain()), ii.analyze(chain())
    analysis.verify(reference=chain({LAYERS - 1: "NaN"}), reproducer=False)
    analysis.benchmark(cores=1)
    handler = fresh._dashboard()
    for edit in keeping.outcomes(analysis._dashboard().state):
        handler.handle(json.loads(to_json(edit)))
    assert fresh.verification.equals(analysis.verification)
    assert fresh.layer_times.equals(analysis.layer_times)
