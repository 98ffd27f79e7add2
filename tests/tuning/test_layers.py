"""The search over layers' kernels, and the database. Compiles are real, and times are given."""

import codecs
import json
import threading

import numpy as np
import pytest

import iree_insight as ii
from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.noise import Times
from iree_insight.program.linked import LEFT_TO_IREE
from iree_insight.toolchain import process
from iree_insight.tuning import database, proposals
from iree_insight.tuning.layer_trials import LayerTrials
from iree_insight.tuning.tile_search import TileSearch
from tests.linked.layers import graph_of
from tests.tuning import programs
from tests.tuning.helpers import normal, reference, run_written


class Clock:
    """IREE's kernels take `irees_s` each. Ours take 2 ms, or 1 ms if they copy their rows."""

    def __init__(self, patch):
        self.irees_s, self.in_the_model_s, self.tried = 9e-3, 1e-3, []
        patch.setattr(Experiment, "profile", lambda *arguments: self._profile(*arguments))
        patch.setattr(Experiment, "time", lambda *arguments: self._profile(*arguments))
        patch.setattr(LayerTrials, "time", lambda _, batch: self._time(batch))
        patch.setattr(TileSearch, "run", lambda search, _: setattr(search, "is_done", True))
        patch.setattr(proposals, "layouts", lambda program: [])
        patch.setattr(proposals, "add_ons", lambda program: [])

    def _profile(self, experiment, records, seconds):
        def each(kernel):
            if kernel.implementation is None:
                return self.irees_s
            return self.in_the_model_s if "copied" in kernel.implementation else 2e-3

        for one in (one for one in records if not one.error):
            kernels = (k for k in one.analysed.program.kernels if k.kind == "matmul")
            one.profile = {k.symbol: Times((each(k),) * 5) for k in kernels}
            one.times = one.profiled

    def _time(self, batch):
        self.tried += [rival.name for _, rival in batch]
        return [Times((1e-3 if "copied" in rival.name else 2e-3,) * 5) for _, rival in batch]


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A tuning, and its database."""
    path = tmp_path_factory.mktemp("records") / "team.jsonl"
    with pytest.MonkeyPatch.context() as patch:
        Clock(patch)
        return ii.tune(programs.linear(0), database=path), path


def implementations(tuning):
    return [one.implementation for one in tuning.best._invocation.program.kernels]


def test_the_fastest_rival_is_kept_and_the_search_says_why_it_ended(tuned, tmp_path):
    tuning, x = tuned[0], normal(96, 128)
    assert tuning.steps["speedup"].tolist() == pytest.approx([4.5, 9])
    [kept] = tuning.candidates.dropna(subset="symbol").query("outcome == 'kept'")["change"]
    assert [kept] == implementations(tuning)
    assert "copied" in kept
    assert "ended early" in tuning._tuned.report.notes[0]
    assert [one.best_s for one in tuning._tuned.report.history] == [9e-3, 2e-3, 1e-3]
    result = run_written(tuning.write(tmp_path / "tuned"), x)
    np.testing.assert_allclose(result, reference(programs.linear(0), x), rtol=1e-4, atol=1e-3)


def test_a_linked_kernel_is_counted_priced_and_traced(tuned):
    [row] = tuned[0].best.commands.query("command == 'dispatch'").itertuples()
    assert row.flops == 96 * 48 * (2 * 128 + 1)
    assert (row.read_bytes, row.written_bytes) == (4 * (96 * 128 + 128 * 48 + 48), 4 * 96 * 48)
    assert "MatMul" in row.source
    [seconds] = tuned[0].best.estimate().query("command == 'dispatch'")["predicted_s"]
    assert row.flops / 1e12 < seconds < row.flops / 1e8  # One core lies between these rates.


def test_other_weights_get_the_same_kernels_with_no_search(tuned, clock, tmp_path, empty_cache):
    records = tuned[0].write(tmp_path / "tuned") / "tuning.jsonl"
    before, x = records.read_bytes(), normal(96, 128)
    again = ii.tune(programs.linear(1), database=records, budget_s=0)
    assert (implementations(again), clock.tried) == (implementations(tuned[0]), [])
    assert (again._tuned.report.notes, records.read_bytes()) == ((), before)
    result = run_written(again.write(tmp_path / "new"), x)
    np.testing.assert_allclose(result, reference(programs.linear(1), x), rtol=1e-4, atol=1e-3)
    assert (tmp_path / "new/tuning.jsonl").read_bytes() == before


def test_a_second_search_repeats_no_rival_and_adds_no_line(tuned, clock):
    before = tuned[1].read_bytes()
    again = ii.tune(programs.linear(0), database=tuned[1])
    assert (again.speedup, clock.tried, tuned[1].read_bytes()) == (9, [], before)


def test_records_hold_for_their_own_cores_only(tuned, clock):
    again = ii.tune(programs.linear(0), database=tuned[1], budget_s=0, cores=1)
    assert again.speedup == 4.5
    assert "no record for 1 layer" in again._tuned.report.notes[0]
    assert "linked_matmul_96x48x128" in again._tuned.report.notes[0]


def test_a_model_that_shares_a_layer_starts_from_its_record(tuned, clock):
    again = ii.tune(programs.linear(2, then_columns=32), database=tuned[1], budget_s=0)
    assert sorted("copied" in name for name in implementations(again)) == [False, True]
    assert "no record for 1 layer" in again._tuned.report.notes[0]


def test_a_rival_that_is_slower_in_the_model_is_not_kept(clock):
    clock.in_the_model_s = 3e-3
    tuning = ii.tune(programs.linear(0))
    assert (tuning.speedup, "copied" in implementations(tuning)[0]) == (4.5, False)


def test_our_kernels_are_kept_only_where_they_are_faster(clock):
    clock.irees_s = 0.5e-3
    tuning = ii.tune(programs.linear(0))
    assert (tuning.speedup, implementations(tuning)) == (1, [None])
    assert LEFT_TO_IREE in database.default_path().read_text()


def test_a_layer_whose_kernel_is_wrong_goes_back_to_iree(clock, monkeypatch):
    """The first of two layers is told apart by the outputs, as a fault in a template would be."""
    check = Experiment.check

    def with_a_fault(experiment, records):
        check(experiment, records)
        for one in records:
            if any("linked_matmul_96x48" in k.symbol for k in one.analysed.program.kernels):
                one.check = one.check._replace(verdict="differs", reason="It is planted.")

    monkeypatch.setattr(Experiment, "check", with_a_fault)
    tuning = ii.tune(programs.linear(2, then_columns=32))
    assert sorted(name is None for name in implementations(tuning)) == [False, True]


def test_stopping_gives_the_expected_best(clock, monkeypatch):
    stop = threading.Event()
    monkeypatch.setattr(LayerTrials, "time", lambda *_: stop.set() or process.check_cancelled())
    with process.supervised(cancel=stop):
        tuning = ii.tune(programs.linear(0))
    assert tuning.speedup == 4.5
    assert "interrupted" in tuning._tuned.report.notes[0]


def test_a_search_that_fails_gives_the_expected_best(clock, monkeypatch):
    def fail(*_):
        raise ii.InsightError("It is planted.")

    monkeypatch.setattr(LayerTrials, "__init__", fail)
    tuning = ii.tune(programs.linear(0))
    assert tuning.speedup == 4.5
    assert tuning._tuned.report.notes == (
        "The search of the layers' rivals failed. It is planted.",
    )


def test_several_calls_are_tuned_by_weight_with_real_times(tmp_path, monkeypatch):
    """What it keeps may differ from run to run. The module still takes any size."""
    monkeypatch.setattr("iree_insight.tuning.budget.TIMING_S", 0.05)
    monkeypatch.setattr("iree_insight.tuning.layer_trials._SECONDS", 0.02)
    monkeypatch.setattr(TileSearch, "run", lambda *_: None)
    monkeypatch.setattr(proposals, "layouts", lambda program: [])
    monkeypatch.setattr(proposals, "add_ons", lambda program: [])
    model, x = programs.matmul(rows="rows"), normal(7, 128)
    calls = [{"dims": {"rows": 200}}, {"dims": {"rows": 1}, "weight": 50}]
    tuning = ii.tune(ii.analyze(model), calls=calls)
    rivals = tuning.candidates.dropna(subset="symbol")
    assert len(rivals) == rivals["measured_s"].count() > 4
    [layer] = (one for one in tuning._tuned.report.records if one.subject.kind == "layer")
    assert layer.subject.sizes == ((1,), (200,))
    result = run_written(tuning.write(tmp_path / "tuned"), x)
    np.testing.assert_allclose(result, reference(model, x), rtol=1e-4, atol=1e-3)


def test_rivals_that_come_to_the_same_code_are_all_timed(monkeypatch):
    """Rows of 8 fill no wider vector."""
    monkeypatch.setattr("iree_insight.tuning.budget.TIMING_S", 0.05)
    monkeypatch.setattr("iree_insight.tuning.layer_trials._SECONDS", 0.02)
    monkeypatch.setattr(TileSearch, "run", lambda *_: None)
    monkeypatch.setattr(proposals, "add_ons", lambda program: [])
    graph = graph_of(0, {"": ("softmax", lambda g: g.op("Softmax", g.input(99, 8)))})
    rivals = ii.tune(graph.model()).candidates.dropna(subset="symbol")
    assert len(rivals) == rivals["measured_s"].count() == 2


def test_a_name_in_a_database_only_chooses(tuned, clock, tmp_path):
    flag = f"--iree-hal-dump-executable-files-to={tmp_path / 'dumped'}"
    lines = [json.loads(line) | {"choice": flag} for line in tuned[1].read_text().splitlines()]
    (path := tmp_path / "received.jsonl").write_text("\n".join(map(json.dumps, lines)))
    again = ii.tune(programs.linear(0), database=path, budget_s=0)
    assert (again.speedup, (tmp_path / "dumped").exists()) == (4.5, False)


def entries(path):
    return sorted(database.Database(path)._entries.values(), key=lambda one: one.label)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: "\n".join(text.splitlines()[::-1] * 2).encode(),
    ],
)
def test_a_database_that_was_merged_or_saved_elsewhere_reads_alike_and_grows(
    tuned, tmp_path, saved
):
    (path := tmp_path / "saved.jsonl").write_bytes(saved(tuned[1].read_text()))
    old = entries(tuned[1])
    assert entries(path) == old
    grown = database.Database(path)
    new = grown.note("zz", database.Subject("layer", "other"), old[0].setting, "vectors of 8")
    grown.save()
    assert entries(path) == [*old, new]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("<<<<<<< HEAD", "Line 3 .* merge conflict"),
        ('{"format": 2}', "format 2, which needs a later release"),
        ('{"format": 1, "label": 3}', "Line 3 .* is not a tuning record"),
    ],
)
def test_a_bad_line_is_named_unless_it_is_in_the_cache(tuned, tmp_path, line, message):
    path = database.default_path()
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"{tuned[1].read_text()}{line}\n")
    assert entries(None) == entries(tuned[1])
    with pytest.raises(ii.InsightError, match=message):
        ii.tune(programs.linear(0), database=path)
