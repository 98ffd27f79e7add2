"""Estimates are from the generated code. Where they are rough, they say so and rank nothing."""

import json

import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.device.host import cores_of_one_node
from iree_insight.experiment.runner import open_runner
from iree_insight.toolchain import process
from tests.ui.device.sources import BANDWIDTH, BOARD, SUM
from tests.ui.device.test_tab import Tab

FAST = BOARD.replace(**{BANDWIDTH: 6})
# RISC-V's instructions are not read.
UNREAD = {"device": "spacemit-x60"}


def test_a_saved_file_generates_its_code_only_while_its_model_is_there(tmp_path):
    (source := tmp_path / "sum.mlir").write_text(SUM)
    saved = ii.analyze(source, device=BOARD).save(tmp_path / "sum.insight")
    assert ii.load(saved).estimate()["method"].item() == "code"
    source.unlink()
    with pytest.warns(match="would differ"):
        elsewhere = ii.load(saved).estimate("a100")
    for frame in (ii.load(saved).estimate(), elsewhere):
        assert frame["method"].item() == "rough"
        assert "sum.mlir, which is gone" in frame["unvalidated"].item()
    # The sum moves 3 MB at 3 GB/s.
    assert ii.load(saved).estimate()["predicted_s"].item() == pytest.approx(1e-3)


def test_the_implied_device_has_the_cores_of_the_runtime():
    with open_runner() as runner:
        assert ii.analyze(SUM).device["NUM_CORES"] == runner.machine.default_cores


def test_the_runtime_keeps_to_the_allowed_physical_cores_of_one_node(tmp_path):
    for cpu in range(8):
        folder = tmp_path / f"sys/devices/system/cpu/cpu{cpu}"
        (folder / f"node{cpu // 4}").mkdir(parents=True)
        (folder / "topology").mkdir()
        (folder / "topology/thread_siblings_list").write_text(f"{cpu & ~1}-{cpu | 1}")
    counts = [cores_of_one_node(tmp_path, allowed) for allowed in (range(8), [0, 1], [1, 2, 7])]
    assert counts == [2, 1, 2]


def test_a_sweep_ranks_the_estimates_from_code_and_saves_them(tmp_path, monkeypatch):
    sweep = ii.sweep(SUM, [{}, {BANDWIDTH: 6}, {"MAX_VECTOR_WIDTH": 64}, UNREAD], device=BOARD)
    points = sweep.points
    assert points["method"].tolist() == ["code", "code", "code", "rough"]
    assert points["speedup"].notna().tolist() == [True, True, True, False]
    assert (sweep.winner, points["pareto"][3], points["error"].notna().any()) == (1, False, False)
    assert "point 3 is rough" in sweep._swept.conclusion
    monkeypatch.setattr(process, "run", lambda *_, **__: pytest.fail("a compiler ran"))
    assert ii.load(sweep.save(tmp_path / "sweep.insight")).points.equals(points)


def test_rough_estimates_name_no_winner(tmp_path):
    (source := tmp_path / "sum.mlir").write_text(SUM)
    words = ["sweep", source, "--device", UNREAD["device"], "--grid", f"{BANDWIDTH}=1,2"]
    said = CliRunner().invoke(main, [*map(str, words), "--save", str(tmp_path / "s.insight")])
    assert "No point can win, as the estimates are rough" in said.output
    assert "×" not in said.output
    sweep = ii.load(tmp_path / "s.insight")
    assert sweep.points["predicted_s"][0] > 1.5 * sweep.points["predicted_s"][1]
    assert (sweep.winner, sweep.points["pareto"].any()) == (None, False)
    assert sweep.command() == sweep.command(0)


def test_a_comparison_calls_a_side_faster_only_from_the_code():
    base, new = (ii.analyze(SUM, device=device) for device in (BOARD, FAST))
    base.estimate()
    comparison = ii.compare(base, new)
    assert "| Rough estimate of a call | 1 ms | 500 µs | not compared |" in comparison.to_markdown()
    handler = comparison._dashboard()
    assert '"better"' not in json.dumps(handler.document()["parts"])
    handler.handle({"edit": "price_code"})
    handler.wait()
    assert '"better"' in json.dumps(handler.document()["parts"])
    assert "Rough" not in comparison.to_markdown()


def test_the_dashboard_ranks_and_compares_only_estimates_from_code():
    analysis = ii.analyze(SUM, device=BOARD)
    tab = Tab(analysis)
    [graph] = tab.blocks("graph").values()
    assert (graph["basis"], graph["timed"]) == ("rough", False)
    assert (tab.blocks()["losses"]["kind"], tab.blocks()["kernel-times"]["sort"]) == ("note", None)
    analysis.estimate()
    [graph] = tab.blocks("graph").values()
    assert (graph["basis"], graph["timed"]) == ("code", True)
    assert "figure" in tab.blocks()["losses"]
    tab.set("MAX_VECTOR_WIDTH", 64)
    assert tab.tile("Against the baseline") == "not compared"
    drawn = analysis._on_screen(tab.handler.state).estimate()["predicted_s"].sum()
    assert tab.blocks()["times"]["tiles"][0]["exact"] == f"{drawn:.6g} s"
    assert tab.tile("Against the baseline") != "not compared"


def test_code_is_generated_once_a_view_is_up_unless_it_is_of_a_file(tmp_path):
    (source := tmp_path / "sum.mlir").write_text(SUM)
    analysis = ii.analyze(source, device=BOARD)
    saved = ii.load(analysis.save(tmp_path / "sum.insight"))
    for result, basis in ((saved, "a rough estimate"), (analysis, "from the generated code")):
        tab = Tab(result)
        assert tab.tasks() == []
        tab.send("sync", tab="memory")
        tab.settle()
        assert basis in tab.blocks()["times"]["tiles"][0]["detail"]


def test_an_estimate_of_what_is_on_screen_redraws_it():
    widget, patches = ii.analyze(SUM, device=BOARD).widget(), []
    widget._handler.subscribe(patches.append)
    widget.result.estimate()
    assert "device" in patches[-1]["stale"]
