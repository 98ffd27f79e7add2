"""Real runs. The tests check what ran and what it gave, and never how long it took."""

import json

import ml_dtypes
import numpy as np
import pytest
from msgspec.structs import replace

import iree_insight as ii
from iree_insight.experiment.join import seconds_by_command
from iree_insight.frames.timings import timing_frame
from tests.cost.programs import SOURCE
from tests.experiment import running
from tests.inputs import run


@pytest.fixture(scope="module")
def analysis():
    return ii.analyze(SOURCE)


def outputs(analysis, **options):
    return [one.ravel().tolist() for one in running.outputs(analysis, **options)]


def events_of(analysis, calls):
    """Those of so many calls on one core."""
    with running.prepared(analysis) as (runner, one):
        return runner.profile(one, calls - 2).events


def test_rows_match_the_estimates_and_are_saved(analysis, tmp_path):
    looped = analysis.at(function="repeat", values={1: 20})
    frame = looped.measure(repeats=3, cores=1)
    keys = ["command_id", "command", "symbol", "executions"]
    assert frame[keys].equals(looped.estimate(codegen=False)[keys])
    assert frame.query("command == 'dispatch'")["executions"].tolist() == [20]
    assert (frame["measured_s"] > 0).all(skipna=False)
    assert (frame["spread_s"] >= 0).all()
    loaded = ii.load(looped.save(tmp_path / "a.insight"))._invocation
    assert timing_frame(loaded.execution, loaded.measurement.timings).equals(frame)


def test_call_sites_of_one_kernel_are_told_apart(analysis):
    """Each event's time is replaced by its place in the call, so the join is exact or wrong."""
    twice = analysis.at(function="twice", shapes=[(10,), (5000,)])
    sites = twice.commands.query("executions == 1 and command == 'dispatch'")
    assert (len(sites), sites["symbol"].nunique()) == (2, 1)
    events = [event for event in events_of(twice, 3) if event.op == "dispatch"]
    marked = [replace(event, duration_ns=place * 10**9) for place, event in enumerate(events, 1)]
    found = seconds_by_command(twice._invocation.execution, marked, 3)
    assert [found[i].tolist() for i in sites["command_id"]] == [[1, 3, 5], [2, 4, 6]]
    with pytest.raises(ii.InsightError, match="profiler saw 2 runs"):
        seconds_by_command(twice._invocation.execution, marked[:4], 3)


def test_copies_account_for_the_time_that_the_profiler_gives_their_submission(analysis):
    """The source copies 1,024 and 3,072 floats, and the submission runs nothing else."""
    concat = analysis.at(function="concat")
    events = events_of(concat, 3)
    whole_s = np.array([event.duration_ns / 1e9 for event in events if event.op == "execute"])
    found = seconds_by_command(concat._invocation.execution, events, 3)
    assert whole_s.all()
    np.testing.assert_allclose([*found.values()], [whole_s / 4, whole_s * 3 / 4])


def test_on_two_cores_copies_cannot_be_timed(analysis):
    rows = analysis.at(function="repeat", values={1: 3}).measure(cores=2, repeats=2)
    assert rows["measured_s"].notna().equals((rows["command"] == "dispatch").astype(bool))


def test_inputs_of_each_type_arrive_as_given(analysis):
    halves = np.array([0.5, 1, -2, 3], ml_dtypes.bfloat16)
    inputs = [halves, np.arange(-4, 4), np.array([True, False, False, True]), 2.5]
    expected = [[0.5, 1, -2, 3], [*range(-4, 4)], [1, 0, 0, 1], [2.5]]
    assert outputs(analysis.at(function="types"), inputs=inputs) == expected


def test_inputs_bind_the_shapes(analysis):
    assert outputs(analysis.at(function="add"), inputs={"arg0": [1.0, 2.0, 4.0]}) == [[2, 4, 8]]


def test_a_bound_tensor_of_rank_0_is_the_input(analysis):
    pick = analysis.at(function="pick", values={1: 0})
    assert outputs(pick, inputs=[np.ones(8), None]) == [[-1] * 8]


def test_a_call_with_no_commands_has_no_rows(analysis):
    nothing = analysis.at(function="nothing")
    assert (len(nothing.measure()), len(nothing.estimate(codegen=False))) == (0, 0)


def test_a_refit_follows_inputs_that_bound_the_shapes(analysis):
    add = analysis.at(function="add")
    [seconds] = add.measure([np.ones(100_000)], repeats=2, cores=1)["measured_s"]
    [fitted] = add.at(shapes=[(100_000,)]).estimate(add.refit().replace(NUM_CORES=1))["predicted_s"]
    assert fitted == pytest.approx(seconds, rel=0.1)


def test_parameters_are_the_users_or_stand_ins(analysis, tmp_path):
    once, ones = analysis.at(function="repeat"), [np.ones((64, 64)), 1]
    header = json.dumps({"w": {"dtype": "F32", "shape": [64, 64], "data_offsets": [0, 16384]}})
    archive, twos = tmp_path / "w.safetensors", np.full(4096, 2, np.float32)
    archive.write_bytes((120).to_bytes(8, "little") + header.ljust(120).encode() + twos.tobytes())
    for parameters in (archive, {"model": archive}):
        assert set(outputs(once, inputs=ones, parameters=parameters)[0]) == {128}
    [value] = set(outputs(once, inputs=ones)[0])
    assert value == pytest.approx(64 * np.frombuffer(b"\x3c" * 4, np.float32)[0], rel=1e-4)


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        ("add", {}, "needs a value for arg0_dim0"),
        ("repeat", {}, "needs a value for arg1"),
        ("add", {"inputs": [[[1.0]]]}, "has rank 1"),
        ("add", {"inputs": {"x": [1.0]}}, "There is no input 'x'"),
        ("add", {"inputs": [[1.0, [2.0]]]}, "not an array"),
        ("add", {"inputs": []}, "one value for each"),
        ("sort", {"inputs": [np.zeros(64)]}, "of type i32, and its input of float64"),
        ("sort", {"repeats": 1}, "at least 2"),
        ("sort", {"parameters": {"other": "x.irpa"}}, "no parameter scope 'other'"),
        ("repeat", {"inputs": [None, 10**6]}, "Shorten the loop"),
    ],
)
def test_bad_arguments(analysis, function, options, cause):
    with pytest.raises(ii.InsightError, match=cause):
        analysis.at(function=function).measure(**options)


def test_what_cannot_run_here_says_why(analysis, tmp_path):
    with pytest.raises(ii.InsightError, match="of memory, and this machine has"):
        analysis.at(function="add", shapes=[(1 << 45,)]).measure()
    with pytest.raises(ii.InsightError, match="needs a hip device, and this machine has none"):
        ii.analyze(SOURCE, device="mi300x").measure()
    with pytest.raises(ii.InsightError, match="was not saved as a file"):
        ii.load(analysis.save(tmp_path / "a.insight")).measure()
    (tmp_path / "m.mlir").write_text(SOURCE)
    stale = ii.analyze(tmp_path / "m.mlir")
    (tmp_path / "m.mlir").write_text(SOURCE + "\n")
    with pytest.raises(ii.InsightError, match="has changed since it was analysed"):
        stale.measure()


def test_calibrate_writes_an_ordinary_description(analysis, tmp_path):
    run("iree-insight", "calibrate", "--cores=1", "-o", tmp_path / "host.json")
    [record] = json.loads((tmp_path / "host.json").read_text())
    assert (record["Type"], record["NUM_CORES"]) == ("CPU", 1)
    assumed = analysis.estimate(tmp_path / "host.json", codegen=False).attrs["assumed"]
    assert [key for key in assumed if key.startswith(("PEAK", "EFF")) or "BANDWIDTH" in key] == []
    with pytest.raises(ii.InsightError, match="cores must be from 1 to"):
        ii.calibrate(cores=0)
