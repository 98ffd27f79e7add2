"""The Constants tab: its verdict, waterfall, colours and lineage, in a report with no kernel."""

import plotly.graph_objects as go
from playwright.sync_api import expect

import iree_insight as ii
from tests import inputs
from tests.ui.driving import block, click_on, click_treemap, column, open_tab


def tab(analysis):
    return {one["id"]: one for one in analysis._dashboard().report()["parts"]["constants"]}


def test_the_widening_of_quantized_minilm_comes_first(quantized_minilm):
    blocks = tab(ii.analyze(quantized_minilm))
    # 24 × 384 × 384 × 3 B is 10.125 MiB, of 33,361,408 B.
    assert next(iter(blocks.values()))["text"] == (
        "Const-eval stores 24 i8 weights as i32. "
        "That adds 10.12 MiB, 32% of the module's constants."
    )
    figure = go.Figure(blocks["bridge"]["figure"])
    widened = figure.layout.yaxis.ticktext.index("Widened")
    assert figure.data[0].x[widened] == 10_616_832
    assert figure.data[0].base[widened] + 10_616_832 == figure.data[0].x[-1] == 33_361_408
    assert blocks["lineage"]["initial"].endswith("_quantized (folded)")


def test_the_copies_of_parameters_are_announced():
    source = inputs.CASES / "stream/external_weights.mlir"
    assert "copied" not in tab(ii.analyze(source))
    blocks = tab(ii.analyze(source, flags=["--iree-opt-data-tiling"]))
    assert "2 copies of parameters, 16.00 MiB in all" in blocks["copied"]["text"]
    figure = go.Figure(blocks["bridge"]["figure"])
    assert figure.layout.yaxis.ticktext[1] == "Copied at start-up"
    assert figure.data[0].x == (2**24, 2**24, 2**25)
    [told] = blocks["lineage"]["cases"]["fc1.weight"]
    assert [step["label"] for step in told["steps"]] == ["Parameter", "Also becomes", "Read by"]


def test_clicks_lead_from_a_step_to_a_weight_and_its_lineage(open_report, tmp_path):
    analysis = ii.analyze(inputs.CASES / "stream/folded_weight.mlir")
    dashboard = open_report(analysis.to_html(tmp_path / "report.html"))
    open_tab(dashboard, "Constants")
    lineage = block(dashboard, "lineage")
    expect(lineage).to_contain_text("math.exp")

    click_on(block(dashboard, "bridge").locator(".bars .point path").nth(1))
    expect(block(dashboard, "shares")).to_contain_text("Widened")
    expect(column(dashboard, "shares", 1)).to_have_text(["%w (folded)"])

    legend = block(dashboard, "treemap").locator(".ii-legend span")
    expect(legend).to_have_text(["f32", "f16"])
    dashboard.get_by_role("button", name="Growth", exact=True).first.click()
    expect(legend).to_have_text(["doubled or more", "unchanged"])

    click_treemap(dashboard, "f16")
    expect(lineage).to_contain_text("Also becomes")
    expect(column(dashboard, "constants", 1)).to_have_text(["%w"])


def test_the_header_and_the_bridge_count_the_same_tensors(quantized_minilm):
    a = ii.analyze(quantized_minilm)
    tiles = next(one["tiles"] for one in a._dashboard().header() if one["id"] == "headline")
    [tile] = (one for one in tiles if one["label"] == "Constants")
    stored, splats = a.bridge["tensors"].iloc[-1], a.constants["splat"].sum()
    assert tile["detail"] == f"in {stored} tensors"
    assert f"{splats} splats" in tile["notes"][0]["claim"]
    assert stored + splats == len(a.constants)
