"""The header, the Overview and the slowest layer: live in JupyterLab, and in a report."""

import json
import re

import onnx
import pytest
from playwright.sync_api import expect

import iree_insight as ii
from iree_insight.ui.core.blocks import to_json
from iree_insight.ui.model import keeping
from tests.inputs import CASES
from tests.ui.driving import block, click_on, column, figure, open_tab
from tests.ui.test_analysis_view import edit, find, tile
from tests.verify.models import LAYERS, chain

BATCH = CASES / "stream/dynamic_batch.mlir"


def test_the_mouse_alone_learns_the_verdict_and_the_slowest_layer(run_notebook, tmp_path):
    onnx.save(chain(), path := tmp_path / "model.onnx")
    dashboard = run_notebook(f"import iree_insight as ii\nii.analyze({str(path)!r})").dashboard
    time = dashboard.get_by_role("listitem", name="Time", exact=True)
    expect(time).to_contain_text("estimated from the code", timeout=120_000)
    for name in ("Verify", "Measure"):
        dashboard.get_by_role("button", name=name, exact=True).click()
    expect(block(dashboard, "verify-card")).to_contain_text("They agree", timeout=120_000)
    expect(block(dashboard, "measure-card")).to_contain_text("ONNX Runtime", timeout=120_000)
    expect(time).to_contain_text("measured on")
    expect(block(dashboard, "measure-card")).to_contain_text(figure(dashboard, "Time").inner_text())
    open_tab(dashboard, "Time")
    expect(block(dashboard, "slowest")).to_contain_text(re.compile(r"layer is layer\d.*limits it"))
    block(dashboard, "layers").get_by_role("gridcell").first.click()
    expect(block(dashboard, "kernel")).to_contain_text("limits it")


def test_the_header_has_five_figures_and_estimates_once_a_slider_rests():
    handler = ii.analyze(BATCH)._dashboard()
    tiles = find(handler, "header", "headline")["tiles"]
    labels = ["Time", "Memory needed", "Constants", "Dispatches", "Copies"]
    assert [one["label"] for one in tiles] == labels
    assert (tiles[0]["value"], tiles[0]["detail"]) == (None, "depends on arg0_dim0")
    assert not any("\n" in one["detail"] for one in tiles)
    patch = handler.handle({"edit": "dim", "name": "arg0_dim0", "value": 8, "sliding": True})
    assert patch["parts"]["header"][2]["tiles"][0]["value"] == "…"
    handler.wait()
    assert tile(handler, "Time")["detail"] == "rough estimate"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(("findings", "overview"), ("answers", "overview"), ("speed", "time")),
        *(("layers", "time"), ("syncs", "commands"), ("history", "compiler")),
        *(("details", "compiler"), ("kernels", "kernels"), ("graph", "graph")),
    ],
)
def test_a_stored_state_opens_on_the_tab_that_now_holds_its_own(old, new, tmp_path):
    widget = ii.analyze(BATCH).widget()
    for name, value in (("tab", old), (f"search:{old}:rows", "x")):
        edit(widget._handler, "ui", value, name=name)
    reopened = ii.load(widget.save(tmp_path / "old.insight")).widget()
    widget.state = widget.state
    for one in (widget, reopened):
        document = one._handler.document()
        assert document["ui"] == {"tab": new, f"search:{new}:rows": "x"}
        assert new in document["parts"]


def test_a_budget_grows_the_length_and_not_the_batch():
    text = """<ir_version: 9, opset_import: ["" : 17]>
    g (float[length, batch] x) => (float[length, batch] y) { y = Relu(x) }"""
    handler = ii.analyze(onnx.parser.parse_model(text))._dashboard()
    edit(handler, "dim", 4, name="batch")
    edit(handler, "budget", "1MiB")

    def offer():
        return find(handler, "memory", "budget")["controls"][-1]["label"]

    # The argument and the result take 8 bytes for each element.
    assert offer() == f"Set length to {2**20 // 8 // 4:,}"
    edit(handler, "vary", "batch")
    edit(handler, "dim", 16, name="length")
    assert offer() == f"Set batch to {2**20 // 8 // 16:,}"


def test_a_report_leads_from_the_diverging_point_to_its_node(open_report, tmp_path):
    analysis = ii.analyze(chain())
    rows = analysis.verify(reference=chain({3: "scaled"}), reproducer=False)
    dashboard = open_report(analysis.to_html(tmp_path / "checked.html"))
    expect(block(dashboard, "verify-card")).to_contain_text("The answers differ")
    expect(column(dashboard, "tensors", 3).first).to_have_text("diverges")
    expect(block(dashboard, "errors").locator(".point")).to_have_count(2 * len(rows))
    click_on(block(dashboard, "errors").locator(".point").last)
    expect(block(dashboard, "source")).to_contain_text("/layer3/")
    expect(block(dashboard, "measure-card")).to_contain_text("Not measured")
    open_tab(dashboard, "Graph")
    dashboard.get_by_role("button", name="Error", exact=True).click()
    expect(dashboard.locator(".ii-graph-key")).to_contain_text("Error, up to")


def test_both_results_are_kept_in_a_dashboards_state():
    analysis, fresh = ii.analyze(chain()), ii.analyze(chain())
    analysis.verify(reference=chain({LAYERS - 1: "NaN"}), reproducer=False)
    analysis.benchmark(cores=1)
    handler = fresh._dashboard()
    for outcome in keeping.outcomes(analysis._dashboard().state):
        handler.handle(json.loads(to_json(outcome)))
    assert fresh.verification.equals(analysis.verification)
    assert fresh.layer_times.equals(analysis.layer_times)


@pytest.mark.parametrize("name", ["verify", "measure", "tune", "write_tuned", "export"])
def test_a_state_does_not_start_what_only_the_user_may(name):
    handler = ii.analyze(BATCH).at(dims={"arg0_dim0": 2})._dashboard()
    refusals = handler.restore({"choices": [{"edit": name}], "outcomes": [{"edit": name}]})
    assert refusals == [f"A state cannot hold the edit {name!r}."] * 2
    assert not handler.busy
