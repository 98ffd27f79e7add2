"""The findings and the comparison: through the handler, as reports, and live in JupyterLab."""

import json
import queue
from pathlib import Path

import pytest
from playwright.sync_api import expect

import iree_insight as ii
from iree_insight.comparisons.difference import Difference
from iree_insight.comparisons.models import sides
from iree_insight.experiment.noise import Times, compare
from iree_insight.findings.advice import Tried
from iree_insight.findings.verdicts import Verdict
from iree_insight.model.trial import Trial
from iree_insight.ui.compare.dashboard import trial_blocks
from tests.findings.programs import onnx_chain
from tests.findings.test_findings import NORMALIZE, weights
from tests.inputs import CASES
from tests.model.weight_files import SOURCE, write
from tests.ui.driving import block, column, figure, open_tab
from tests.ui.programs import FILE, NODE, WEIGHT, hostile

NOTEBOOK = Path(__file__).parents[2] / "notebooks/3_size_and_memory.ipynb"


def tried(handler, rule, edit="try"):
    """Clicks "Try it", and returns the patch that ends the task."""
    patches = queue.SimpleQueue()
    handler.subscribe(patches.put)
    handler.handle({"edit": edit, "name": rule, "value": True})
    while (patch := patches.get(timeout=120))["tasks"]:
        pass
    return patch


def cards(handler):
    """Those that follow the Overview's three questions."""
    return {one["id"]: one for one in handler.document()["parts"]["overview"][3:]}


def test_the_overview_comes_first_and_a_clean_model_says_so():
    handler = ii.analyze(CASES / "stream/dynamic_batch.mlir")._dashboard()
    tabs = [tab["label"] for tab in handler.document()["tabs"]]
    assert tabs == ["Overview", "Time", "Memory", "Constants", "Device", "Compiler"]
    assert list(cards(handler)) == ["clean"]
    handler.handle({"edit": "shapes", "value": {"arg0_dim0": 4096}})
    assert list(cards(handler))[:2] == ["large_intermediates", "dominant_allocation"]
    assert "no finding" in tried(handler, "copies")["error"]["message"]


def test_try_it_compares_the_best_candidate_and_leaves_the_analysis_alone():
    analysis = ii.analyze(NORMALIZE)
    handler = analysis._dashboard()
    tried(handler, "large_intermediates")
    card = cards(handler)["large_intermediates"]
    assert card["advice"].startswith("Tried: ")
    assert "−4.00 MiB of memory needed, −1 dispatch" in card["advice"]
    assert [block["id"] for block in card["trial"]] == ["trials", "figures"]
    assert handler.state.invocation is analysis._invocation
    handler.handle({"edit": "try", "name": "large_intermediates", "value": False})
    assert cards(handler)["large_intermediates"]["action"] == "Compare"


@pytest.mark.parametrize(
    ("verdict", "after_s", "time", "sizes"),
    [
        ("worse", 2.0, ("2.00× as slow", "worse"), "same"),
        ("helps", 0.99, ("within the noise", "same"), "better"),
    ],
)
def test_a_trials_table_agrees_with_its_verdict(verdict, after_s, time, sizes):
    model = ii.analyze(CASES / "stream/dynamic_batch.mlir")
    smaller = Difference(*sides(*(model.at(dims={"arg0_dim0": n})._invocation for n in (64, 1))))
    rounds = (1.0,) * 5, (after_s,) * 5
    ratio = compare(Times(rounds[1]), Times(rounds[0]))
    tried = Tried(None, Trial(None, None, rounds=rounds), Verdict(verdict, "", ratio), fixes=True)
    first, *rest = trial_blocks(smaller, tried)[0]["rows"]
    assert (first["change"], first["tone"]) == time
    assert {row["tone"] for row in rest} == {sizes}


def test_try_it_on_a_file_whose_model_is_gone_says_so(tmp_path):
    path = ii.analyze(weights(grow=True)).save(tmp_path / "saved.insight")
    handler = ii.load(path)._dashboard()
    assert "Analyse the model again" in tried(handler, "widened_constants")["error"]["message"]


def test_try_it_in_jupyterlab(run_notebook, tmp_path):
    (path := tmp_path / "model.mlir").write_text(weights(grow=True))
    dashboard = run_notebook(f"import iree_insight as ii\nii.analyze({str(path)!r})").dashboard
    card = dashboard.get_by_role("article", name="Widened constants")
    card.get_by_role("button", name="model.mlir").click()
    expect(card.locator("[aria-current=true]")).to_contain_text("linalg.map")
    card.get_by_role("button", name="Try it").click()
    # The limit also undoes the broadcast: 12 KiB and 31.5 KiB.
    row = block(card, "figures").get_by_role("row", name="Constants").first
    expect(row).to_contain_text("−43.50 KiB", timeout=120_000)
    expect(block(card, "trials")).to_contain_text("threshold=1024")
    card.get_by_role("button", name="Close").click()
    expect(block(card, "figures")).to_have_count(0)


@pytest.fixture(scope="module")
def marked_up(tmp_path_factory):
    return ii.analyze(hostile(tmp_path_factory.mktemp("hostile")))


def test_a_finding_shows_names_literally(open_report, marked_up, tmp_path):
    huge = marked_up.at(shapes=[(2**26, 64)])
    dashboard = open_report(huge.to_html(tmp_path / "findings.html"))
    dashboard.get_by_role("button", name=NODE).click()
    expect(block(dashboard, "source")).to_contain_text(WEIGHT)
    expect(dashboard.locator("img, a, script, b")).to_have_count(0)


def test_a_comparison_leads_to_each_sides_source_and_shows_names_literally(
    open_report, marked_up, tmp_path
):
    comparison = ii.compare(marked_up, onnx_chain(["Softmax"]))
    dashboard = open_report(comparison.to_html(tmp_path / "comparison.html"))
    expect(dashboard.get_by_role("heading", level=2)).to_have_text(f"{FILE} → chain.onnx")
    expect(figure(dashboard, "Constants")).to_have_text("−16.00 KiB")
    dashboard.get_by_role("row", name="1 constant removed").get_by_role("button").click()
    expect(dashboard.get_by_role("figure", name="Source")).to_contain_text(
        f"y = MatMul(x, {WEIGHT})"
    )
    expect(dashboard.locator("img, a, script, b")).to_have_count(0)
    open_tab(dashboard, "Every change")
    expect(column(dashboard, "changes", 2).filter(has_text=WEIGHT)).to_have_count(1)
    expect(dashboard.locator("img, a, script, b")).to_have_count(0)


def test_the_lesson_runs_and_what_it_says_holds(quantized_minilm):
    cells = [one for one in json.loads(NOTEBOOK.read_text("utf-8"))["cells"] if "outputs" in one]
    assert not any(cell["outputs"] for cell in cells)
    names = {}
    for cell in cells:
        exec("".join(cell["source"]), names)
    delta = names["comparison"].summary["delta"]
    assert delta[["constant_bytes", "dispatches", "peak_bytes"]].tolist() == [
        -24 * 432 * 1024,
        24,
        0,
    ]


def test_try_it_on_a_storage_format_fills_its_row(tmp_path):
    analysis = ii.analyze(SOURCE, parameters=write(tmp_path / "w.safetensors"))
    handler = analysis._dashboard()

    def cells(key):
        shown = {one["id"]: one for one in handler.document()["parts"]["constants"]}
        [own] = (one for one in shown["formats"]["columns"] if one["key"] == key)
        return own.get("words", own["values"])

    assert set(cells("time")) == {"not tried"}
    tried(handler, "f16", "try_format")
    assert cells("total_bytes") == [2 * (64 * 128 + 128 * 32), *[None] * 4]
    assert 0 < float(cells("output_error")[0]) < 2**-9
    assert analysis.storage_options()["tried"].tolist() == [True, *[False] * 4]
