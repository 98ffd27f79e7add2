"""Profiles that IREE's bare tools record from a bundle, here and on an emulated AArch64 machine."""

import json
import math
import os
import re
import shlex
import subprocess

import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.cost import probes
from iree_insight.toolchain.programs import iree_program
from tests.cost.programs import SOURCE
from tests.inputs import CASES, run

MODE = "--device_profiling_mode=host-execution,executable-metadata"
ONE_CORE = ii.DeviceDesc(0, "CPU", NUM_CORES=1)


@pytest.fixture(scope="module")
def analysis():
    return ii.analyze(SOURCE)


def record(folder, *flags):
    command = [iree_program("iree-run-module"), "--flagfile=run.flags", MODE, *flags]
    subprocess.run(
        [*command, "--device_profiling_output=run.ireeprof"],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return folder / "run.ireeprof"


def printed(profile, symbol=""):
    """The seconds of each dispatch, in order, as `iree-profile` prints them."""
    text = run("iree-profile", "dispatch", "--format=jsonl", "--dispatch_events", profile).stdout
    rows = map(json.loads, text.splitlines())
    events = (row for row in rows if row["type"] == "host_dispatch_event")
    return [row["duration_ns"] / 1e9 for row in events if symbol in row["key"]]


def test_one_call_gives_the_times_that_iree_prints(analysis, tmp_path):
    twice = analysis.at(function="twice", shapes=[(100,), (50_000,)])
    profile = record(twice.bundle(tmp_path))
    frame = twice.measure(profile=profile)
    assert frame.measured_s.tolist() == printed(profile)
    assert frame.spread_s.isna().all()
    assert ii.load(twice.save(tmp_path / "a.insight")).measurement.equals(frame)

    for other, cause in [
        (twice.at(shapes=[(100,), (60_000,)]), r"arg1_dim0=60000.*\n.*200,\d+ B.* 240,\d+ B"),
        (analysis.at(function="sort"), r"another function.*\nIt ran twice_.*\nIt never ran sort_"),
        (ii.analyze(CASES / "stream/folded_weight.mlir"), "another module"),
        (analysis.at(function="add"), "needs a value for arg0_dim0"),
    ]:
        with pytest.raises(ii.InsightError, match=cause):
            other.measure(profile=profile)
        assert other.measurement is None


def test_a_loop_is_summed_and_its_trip_count_checked(analysis, tmp_path):
    looped = analysis.at(function="repeat", values={1: 6}, device=ONE_CORE)
    profile = record(looped.bundle(tmp_path))
    [seconds] = looped.measure(profile=profile).query("command == 'dispatch'").measured_s
    assert seconds == pytest.approx(sum(printed(profile)))
    assert looped._invocation.measurement.cores == 1
    for trips in (4, 12):
        with pytest.raises(ii.InsightError, match="other shapes or values"):
            looped.at(values={1: trips}).measure(profile=profile)


def test_a_bundle_records_what_its_profile_is_of(tmp_path):
    """All of these run the same kernel, and allocate the same size."""
    source = """func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %y = arith.mulf %x, %x : tensor<?x?xf32>
      return %y : tensor<?x?xf32>
    }"""
    wide, shapes = ii.analyze(source).at(shapes=[(2, 64)]), [(2, 64)]
    profile = record(wide.bundle(tmp_path))
    scalar = ii.analyze(source, flags="--iree-llvmcpu-target-vector-width-in-bytes=4")
    for other, cause in [
        (wide.at(shapes=[(64, 2)]), "its shapes and values"),
        (scalar.at(shapes=shapes), "its flags"),
        (ii.analyze(source.replace("mulf", "addf")).at(shapes=shapes), "its model"),
    ]:
        with pytest.raises(ii.InsightError, match=f"Its bundle differs in {cause}"):
            other.measure(profile=profile)
    wide.bundle(tmp_path)
    assert len(wide.measure(profile=profile)) == 1
    (tall := wide.at(shapes=[(64, 2)])).bundle(tmp_path)
    with pytest.raises(ii.InsightError, match="before its folder got another bundle"):
        tall.measure(profile=profile)


def test_threads_and_bad_files(analysis, tmp_path):
    analysis = analysis.at(device=ONE_CORE)
    joined = analysis.at(function="concat")
    flags = joined.bundle(tmp_path) / "run.flags"
    assert joined.measure(profile=record(tmp_path)).measured_s.notna().all()
    add = analysis.at(function="add", shapes=[(9,)])
    add.bundle(tmp_path)
    flags.write_text(flags.read_text().replace("local-sync", "local-task"))
    add.measure(profile=record(tmp_path), device="cortex-a76")
    assert add._invocation.measurement.cores == add.at(device="cortex-a76").device["NUM_CORES"] > 1
    (tmp_path / "cut.ireeprof").write_bytes((tmp_path / "run.ireeprof").read_bytes()[:-20])
    for file, cause in [
        (tmp_path / "cut.ireeprof", "IREE cannot read cut.ireeprof"),
        (flags, "IREE cannot read run.flags"),
        (record(tmp_path, "--device_profiling_mode=queue-events"), "lacks times or names"),
    ]:
        with pytest.raises(ii.InsightError, match=cause):
            add.measure(profile=file)


def test_the_trip_to_an_aarch64_board(emulated, tmp_path):
    source = CASES / "stream/dynamic_batch.mlir"
    board = ii.analyze(source, device="cortex-a76").at(dims={"arg0_dim0": 2})
    with pytest.raises(ii.InsightError, match="This compile is for aarch64"):
        board.measure()
    lines = (board.bundle(tmp_path) / "README.txt").read_text().splitlines()
    tool, *words = shlex.split(lines[lines.index("Record a profile:") + 1])
    subprocess.run([*emulated(tool), *words], cwd=tmp_path, check=True, capture_output=True)
    profile = tmp_path / "run.ireeprof"
    frame = board.measure(profile=profile).query("command == 'dispatch'")
    # Of the twelve calls, two are warm-ups.
    warm = sorted(printed(profile, frame.symbol.iloc[0])[2:])
    assert frame.measured_s.iloc[0] == pytest.approx((warm[4] + warm[5]) / 2)
    fitted = board.refit()
    assert fitted["TARGET_CPU"] == "cortex-a76"
    assert board.estimate(fitted).predicted_s.sum() == pytest.approx(
        frame.measured_s.sum(), rel=0.25
    )

    options = [str(source), "--device=cortex-a76", "--at=arg0_dim0=2", f"--profile={profile}"]
    rows = CliRunner().invoke(main, ["stats", *options, "--frame=measure", "--format=json"]).stdout
    assert json.loads(rows)[0]["measured_s"] == pytest.approx(frame.measured_s.iloc[0])
    assert re.search(r"commands took .*s\n", CliRunner().invoke(main, ["stats", *options]).stdout)


def elements(probe):
    return sum(math.prod(map(int, re.findall(r"(\d+)x", kind))) for kind in probe.arguments)


def test_calibration_makes_the_same_trip(emulated, tmp_path, monkeypatch):
    """With a few of the probes, since an emulator is slow."""

    def smallest(tiled):
        alike = [one for one in probes.PROBES.items() if one[1].tiled == tiled]
        fixed = [one for one in alike if "?" not in one[1].result and "f32" in one[1].result]
        return min(fixed, key=lambda one: elements(one[1]))

    few = dict(map(smallest, (False, True)))
    monkeypatch.setattr(probes, "PROBES", few)
    folder = ii.calibration_bundle(tmp_path / "probes", "cortex-a76")
    with pytest.raises(ii.InsightError, match=f"no profile of {len(few)} of its {len(few)} probes"):
        ii.calibrate(profiles=folder)
    settings = {"ROUNDS": "1", "BENCHMARK": " ".join(emulated("iree-benchmark-module"))}
    run("sh", folder / "run.sh", env=os.environ | settings)
    fitted = ii.calibrate(profiles=folder)
    assert (fitted["TARGET_CPU"], fitted["NUM_CORES"]) == ("cortex-a76", 1)
    # The peak is the best rate of any probe.
    rates = []
    for name, probe in few.items():
        analysis = ii.analyze(
            probes.module(tiled=probe.tiled),
            device="cortex-a76",
            flags=probes.flags(tiled=probe.tiled),
        )
        frame = analysis.measure(profile=folder / f"{name}.1.ireeprof")
        rates += list(analysis.commands.total_flops[frame.command_id].values / frame.measured_s)
    assert fitted["PEAK_GOPS_F32"] == pytest.approx(max(rates) / 1e9, rel=0.01)
