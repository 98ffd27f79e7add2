"""Tune, Stop and Write folder. Compiles are real, and times are given."""

import json
import queue
import threading

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect

import iree_insight as ii
from iree_insight.toolchain import process
from iree_insight.tuning import budget
from iree_insight.tuning.layer_trials import LayerTrials
from iree_insight.ui.model import tuner
from tests.tuning import programs
from tests.tuning.helpers import normal, reference, run_written
from tests.tuning.test_layers import Clock
from tests.ui.driving import block
from tests.ui.test_analysis_view import edit, find


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """A widget whose tuning was stopped at its first rivals, and the curve that it had by then."""
    folder, reached = tmp_path_factory.mktemp("tuning"), threading.Event()
    onnx.save(programs.linear(0), folder / "linear.onnx")

    def until_stopped(trials, batch):
        reached.set()
        while not threading.Event().wait(0.02):
            process.check_cancelled()

    with pytest.MonkeyPatch.context() as patch:
        Clock(patch)
        patch.setattr(LayerTrials, "time", until_stopped)
        patch.setattr(tuner, "Database", lambda _, new=tuner.Database: new(folder / "t.jsonl"))
        widget = ii.analyze(folder / "linear.onnx").widget()
        edit(widget._handler, "tune", 600)
        assert reached.wait(120)
        edit(widget._handler, "open")
        curve = find(widget._handler, "overview", "best-so-far")
        edit(widget._handler, "cancel", name="tune")
        widget._handler.wait()
    return widget, curve, folder


def test_the_curve_is_live_and_stop_keeps_the_best_so_far(stopped):
    widget, curve, _ = stopped
    assert curve["figure"]["data"][0]["y"] == pytest.approx([9, 2, 2])
    assert find(widget._handler, "overview", "tune-card")["answer"] == "4.50× as fast"


def test_a_saved_file_writes_a_folder_that_runs(stopped):
    widget, _, folder = stopped
    handler = ii.load(widget.save(folder / "tuned.insight"))._dashboard()
    edit(handler, "write_tuned")
    handler.wait()
    assert "linear-tuned" in find(handler, "overview", "written")["text"]
    x = normal(96, 128)
    result = run_written(folder / "linear-tuned", x)
    np.testing.assert_allclose(result, reference(programs.linear(0), x), rtol=1e-4, atol=1e-3)


def test_a_state_value_and_its_report_have_the_result(stopped, open_report):
    widget, _, folder = stopped
    restored = ii.analyze(folder / "linear.onnx").widget()
    restored.state = json.loads(json.dumps(widget.state))
    refusal = restored._handler.handle({"edit": "write_tuned"})["error"]["message"]
    assert refusal == "Tune the model at these shapes first."
    dashboard = open_report(restored._handler)
    expect(block(dashboard, "tune-card")).to_contain_text("4.50× as fastTuned2 msUntuned9 ms")
    expect(block(dashboard, "best-so-far").locator(".point")).to_have_count(3)
    dashboard.get_by_role("button", name="What the tuner kept").click()
    expect(block(dashboard, "steps")).to_contain_text("4.50×")


def test_progress_moves_on_while_a_step_reports_nothing(monkeypatch):
    monkeypatch.setattr(budget, "_TICK_S", 0.01)
    heard = queue.SimpleQueue()
    with process.supervised(progress=heard.put), budget.Budget(60).shown():
        process.report("compiling")
        while heard.get(timeout=30).activity != "compiling":
            pass
        assert heard.get(timeout=30).activity == "compiling"
