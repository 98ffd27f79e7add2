"""The matrix dashboard: its edits, its report in Chromium, and its notebook in JupyterLab."""

import queue
from pathlib import Path

import plotly.graph_objects as go
import pytest
from playwright.sync_api import expect

import iree_insight as ii
from tests.inputs import run
from tests.matrix.llvm import ARM, MATRIX
from tests.matrix.test_records import record
from tests.ui.driving import block, click_on, column, figure, open_tab

NOTEBOOK = Path(__file__).parents[2] / "notebooks/8_matrix_code.ipynb"
HOSTILE = "</script><img src=x onerror=alert(1)>"


def headline(handler):
    [tiles] = (one["tiles"] for one in handler.header() if one["id"] == "headline")
    return [tile["value"] for tile in tiles[:3]]


def finish(handler, **edit):
    """Sends an edit, and waits for the task that it starts."""
    patches = queue.SimpleQueue()
    stop = handler.subscribe(patches.put)
    handler.handle(edit)
    while (patch := patches.get(timeout=60))["tasks"]:
        pass
    stop()
    return patch


def test_each_control_reruns_the_pass():
    handler = ii.matrix_remarks(MATRIX / "tall.c", target=ARM)._dashboard()
    assert headline(handler) == ["32", "65", "96"]
    finish(handler, edit="vector_width", value="512")
    assert headline(handler) == ["8", "17", "24"]
    finish(handler, edit="contract", value="on")
    assert headline(handler) == ["8", "17", "16"]
    finish(handler, edit="target", value="x86_64-linux-gnu:x86-64-v3")
    assert (handler.trait("vector_width"), headline(handler)) == (256, ["16", "33", "32"])
    # By rows, the result is 128 vectors of one float, each two multiply-adds.
    finish(handler, edit="layout", value="row-major")
    assert headline(handler) == ["128", "130", "256"]

    assert "not 100" in finish(handler, edit="vector_width", value=100)["error"]["message"]
    assert "nonesuch" in finish(handler, edit="target", value="nonesuch")["error"]["message"]
    assert headline(handler) == ["128", "130", "256"]


def test_the_device_tab_of_a_report_follows_the_slider(open_report):
    dashboard = open_report(ii.matrix_remarks(MATRIX / "tall.c", target=ARM)._dashboard())
    open_tab(dashboard, "Device")
    dashboard.get_by_role("slider").press("ArrowRight")
    expect(block(dashboard, "editor").locator("output").first).to_have_text("256")
    expect(figure(block(dashboard, "width-costs"), "Compute ops")).to_have_text("48")


def test_a_target_in_the_flags_is_shown_and_no_control_pretends_to_change_it():
    handler = ii.matrix_remarks(MATRIX / "tall.c", flags=[f"--target={ARM}"])._dashboard()
    [controls] = (one["controls"] for one in handler.header() if one["id"] == "what-if")
    assert [text for _, text in controls[1]["options"]] == [f"From your flags: --target={ARM}"]
    refused = finish(handler, edit="set_property", name="0:TARGET_CPU", value="znver3")
    assert "Your flags set the target" in refused["error"]["message"]


def test_the_width_and_the_device_are_traits_that_follow_each_other():
    widget = ii.matrix_remarks(MATRIX / "tall.c", target=ARM).widget()
    widget.vector_width = 1024
    assert widget.device["MAX_VECTOR_WIDTH"] == 1024
    widget.device = widget.device.replace(MAX_VECTOR_WIDTH=512)
    assert (widget.vector_width, headline(widget._handler)) == (512, ["8", "17", "24"])
    with pytest.raises(ii.InsightError, match="not 96"):
        widget.vector_width = 96
    widget.close()


@pytest.mark.parametrize(
    ("source", "target", "said"),
    [
        (MATRIX / "shared.c", ARM, "Shared with other expressions"),
        (MATRIX / "fused.c", ARM, "These are the unfused counts"),
        (MATRIX / "tall.c", "riscv64-linux-gnu:rv64gc", "no vector registers"),
        (MATRIX / "shared_no_debug_info.ll", ARM, "store <4 x double> %t, ptr %B"),
        ("void f(void) {}", ARM, "There is no matrix expression"),
    ],
)
def test_the_first_tab_says_what_is_special_and_its_figures_are_valid(source, target, said):
    parts = ii.matrix_remarks(source, target=target)._dashboard().document()["parts"]
    assert said in str(parts["expressions"])
    for one in (one for blocks in parts.values() for one in blocks):
        assert one["id"] != "failure", one
        if one["kind"] == "chart":
            go.Figure(one["figure"])


def test_a_reports_slider_works_with_no_kernel(open_report, tmp_path):
    report = tmp_path / "tall.html"
    run("iree-insight", "report", MATRIX / "tall.c", "-o", report, "--", f"--target={ARM}")
    dashboard = open_report(report)
    product = dashboard.get_by_role("treeitem", name="multiply")
    expect(figure(dashboard, "Compute ops")).to_have_text("96")
    expect(product).to_contain_text("96")
    expect(block(dashboard, "tree")).to_contain_text("unfused counts")
    for _ in range(2):
        dashboard.get_by_role("slider").press("ArrowRight")
    expect(figure(dashboard, "Compute ops")).to_have_text("24")
    expect(product).to_contain_text("24")
    expect(block(dashboard, "tree")).not_to_contain_text("unfused")
    totals = block(dashboard, "widths").locator(".annotation-text")
    expect(totals).to_have_text(["385", "193", "97", "49", "25", "13"])


def test_a_bar_selects_a_tree_and_a_node_shows_its_source(open_report, page, tmp_path):
    page.set_viewport_size({"width": 700, "height": 1600})
    m = ii.matrix_remarks(MATRIX / "transform_chain.c", target=ARM)
    dashboard = open_report(m.to_html(tmp_path / "r.html"))
    line = block(dashboard, "tree").locator("[aria-current=true]")
    expect(block(dashboard, "findings")).to_contain_text("it takes 21")
    expect(line).to_have_attribute("data-line", "7")
    click_on(block(dashboard, "bars").locator(".point").last)
    expect(line).to_have_attribute("data-line", "13")

    dashboard.get_by_role("treeitem").first.focus()
    page.keyboard.press("End")
    expect(dashboard.get_by_role("treeitem", selected=True)).to_contain_text("addr %p")
    expect(line.locator("mark")).to_have_text("*p")
    assert page.evaluate("document.documentElement.scrollWidth") <= 700


def test_hostile_names_show_literally(open_report, tmp_path):
    (tmp_path / "<b>.c").write_text(f"// {HOSTILE}\n" * 5)
    tree = "store(\n transpose.2x6.double(load(addr %<a href=x>)), \n addr %B)"
    path = tmp_path / "<b>.opt.yaml"
    path.write_text(record(tree, (6, 6, 24), "'<b>f</b>'", "{ File: <b>.c, Line: 3, Column: 4 }"))
    dashboard = open_report(ii.matrix_remarks(path).to_html(tmp_path / "r.html"))
    expect(dashboard.get_by_role("heading", level=2)).to_have_text(path.name)
    expect(block(dashboard, "bars").locator(".ytick")).to_have_text(["<b>f</b>:3"])
    expect(dashboard.get_by_role("treeitem").last).to_contain_text("addr %<a href=x>")
    expect(block(dashboard, "tree").locator("[aria-current=true]")).to_have_text(f"// {HOSTILE}")
    expect(dashboard.locator("img, a, script, b")).to_have_count(0)
    open_tab(dashboard, "Functions")
    expect(column(dashboard, "functions", 1)).to_have_text(["<b>f</b>"])


def test_the_notebook_runs_in_jupyterlab_and_its_slider_is_live(run_notebook):
    notebook = run_notebook(NOTEBOOK)
    dashboard = notebook.dashboard
    # Each column of a product is one register: 4 multiplies and 3 adds. There are 4 + 4 + 16.
    expect(figure(dashboard, "Compute ops")).to_have_text(str(24 * 7))
    assert notebook.python("by_width['a coordinate a column'][[128, 512]].tolist()") == "[168, 84]"
    dashboard.get_by_role("slider").press("ArrowRight")
    expect(block(dashboard, "headline")).to_contain_text("at 256 bits")
    assert notebook.python("first.widget().vector_width") == "256"
    dashboard.get_by_role("button", name="On", exact=True).click()
    expect(figure(dashboard, "Compute ops")).to_have_text(str(24 * 4))
