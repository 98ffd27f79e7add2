"""`benchmark` and the gate on runs. Times are compared only where the work differs 500-fold."""

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.experiment.profiler import Event
from iree_insight.program.references import Timed
from iree_insight.verify.benchmark import without_overlap
from iree_insight.verify.groups import layers_of
from tests.verify import models
from tests.verify.models import LAYERS, chain, node, normal


def op(nodes, seconds, layer=None, is_layout=False):
    return Timed(nodes, tuple(nodes), seconds, is_layout, layer or nodes)


def by_name(ours, theirs, *calls):
    layers = layers_of(dict(enumerate(ours)), theirs, *calls)
    return {one.layer: (one.iree_s, one.reference_s, one.commands) for one in layers}


def test_groups_are_the_least_that_both_sides_keep_apart():
    ours = [op("ab", 4), op("c", 2), op("d", 1), op("e", 8), op("e", 3, is_layout=True)]
    theirs = [op("a", 2), op("bc", 1), op("d", 3), op("e", 1), op("z", 2), op("d", 1, None, True)]
    found = by_name(ours, theirs, 20, 11)
    assert found == {
        "e": (8, 1, (3,)),
        "a": (6, 3, (0, 1)),
        "(layout changes)": (3, 1, (4,)),
        "(overhead)": (2, 1, ()),
        "d": (1, 3, (2,)),
        "(folded away)": (0, 2, ()),
    }
    assert [*found][:3] == ["e", "a", "(layout changes)"]


def test_a_cheap_op_that_is_copied_into_every_layer_does_not_join_them():
    found = by_name(
        [op("am", 4, "a"), op("bm", 2, "b")], [op("m", 1), op("a", 500), op("b", 500)], 6, 1001
    )
    assert (found["a"], found["b"]) == ((4, 501, (0,)), (2, 500, (1,)))


def test_dispatches_that_overlap_share_the_time():
    spans = [(100, 100), (150, 100), (300, 10)]
    events = [Event("", start_host_time_ns=start, duration_ns=ns) for start, ns in spans]
    assert [one.duration_ns for one in without_overlap(events)] == [75, 75, 10]


def test_each_side_has_every_layer_and_the_result_is_saved(tmp_path):
    analysis = ii.analyze(chain())
    rows = analysis.benchmark(cores=1)
    assert {f"layer{n}" for n in range(LAYERS)} | {"(layout changes)", "(overhead)"} == {
        *rows["layer"]
    }
    assert sorted(rows["command_ids"].sum()) == analysis.commands["command_id"].tolist()
    assert rows["lost_s"].is_monotonic_decreasing
    assert rows["iree_s"].sum() >= rows.attrs["call_s"] * (1 - 1e-9) > 0
    assert rows["reference_s"].sum() >= rows.attrs["reference_call_s"] * (1 - 1e-9) > 0
    assert ii.load(analysis.save(tmp_path / "timed.insight")).layer_times.equals(rows)


def test_openvino_gives_the_whole_call():
    pytest.importorskip("openvino")
    rows = ii.analyze(chain()).benchmark(against="openvino", cores=1)
    assert (rows.attrs["reference"], rows["layer"].tolist()) == ("OpenVINO", ["(whole call)"])
    assert rows["reference_s"].item() == rows.attrs["reference_call_s"] > 0


def test_an_unknown_rival_names_the_choices():
    with pytest.raises(ii.InsightError, match='The choices are "onnxruntime", "openvino"'):
        ii.analyze(chain()).benchmark(against="tensorrt")


def through(width):
    nodes = [node("MatMul", "x up", "wide"), node("MatMul", "wide down", "y")]
    weights = {"up": normal(64, width), "down": normal(width, 64)}
    return models.model(nodes, {"x": normal(64, 64)}, weights)


def test_a_layer_that_loses_time_is_a_finding():
    analysis = ii.analyze(through(4096))
    analysis.benchmark(against=ii.analyze(through(8)), cores=1)
    [message] = analysis.findings.query("rule == 'slower_than_reference'")["message"]
    assert "times as long as in the other compile" in message


def gate(tmp_path, base, new, limit):
    for name, model in (("base", base), ("new", new)):
        if model is not None:
            onnx.save(model, tmp_path / f"{name}.onnx")
    first = tmp_path / ("base.onnx" if base else "base.insight")
    words = ["compare", str(first), str(tmp_path / "new.onnx"), "--max", limit, "--cores", "1"]
    result = CliRunner().invoke(main, words)
    return result.exit_code, result.output


def test_the_gate_fails_a_slower_call_and_passes_a_faster_one(tmp_path):
    code, output = gate(tmp_path, through(8), through(4096), "call_s=+10%")
    assert (code, "above the limit of 1.10" in output) == (1, True)
    assert gate(tmp_path, through(4096), through(8), "call_s=+10%")[0] == 0


@pytest.mark.parametrize(
    ("faults", "limit", "code"),
    [({}, "0", 0), ({7: "scaled"}, "0.001", 1), ({7: "scaled"}, "0.5", 0), ({7: "NaN"}, "1e9", 1)],
)
def test_the_gate_limits_the_outputs_error(tmp_path, faults, limit, code):
    assert gate(tmp_path, chain(), chain(faults), f"output_error={limit}")[0] == code


def test_the_gate_does_not_pass_outputs_that_are_nan_on_both_sides(tmp_path):
    code, output = gate(tmp_path, models.nan_midway(), models.nan_midway(), "output_error=1")
    assert (code, "prove nothing" in output) == (1, True)


@pytest.mark.parametrize("limit", ["call_s=+1000%", "output_error=1"])
def test_a_saved_base_without_its_model_fails_and_says_what_to_keep(tmp_path, limit):
    onnx.save(chain(), path := tmp_path / "gone.onnx")
    ii.analyze(path).save(tmp_path / "base.insight")
    path.unlink()
    code, output = gate(tmp_path, None, chain(), limit)
    assert (code, "Keep the model's own file" in output) == (1, True)


@pytest.mark.parametrize("limit", ["call_s=5", "output_error=+5%", "output_error=nan"])
def test_a_limit_of_the_wrong_form_is_refused(tmp_path, limit):
    code, output = gate(tmp_path, chain(), chain(), limit)
    assert (code, "is not a limit" in output) == (2, True)


def test_the_command_prints_the_layers_and_stats_shows_the_time(tmp_path):
    onnx.save(chain(), path := tmp_path / "model.onnx")
    np.savez(tmp_path / "inputs.npz", x=normal(32, 32))
    words = ["--inputs", str(tmp_path / "inputs.npz"), "--save", str(tmp_path / "timed.insight")]
    timed = CliRunner().invoke(main, ["benchmark", str(path), *words])
    assert (timed.exit_code, "layer3" in timed.output) == (0, True)
    shown = CliRunner().invoke(main, ["stats", str(tmp_path / "timed.insight")])
    assert timed.output.splitlines()[0] in shown.output
