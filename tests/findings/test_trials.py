"""Advice against the real compiler, on problems that IREE's users have reported.

The sizes follow from the programs' shapes. No test asserts a time: `test_verdicts.py` gives them.
"""

import itertools
import re

import pandas as pd
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.experiment import catalogue
from iree_insight.model.candidate import Candidate
from iree_insight.toolchain import process
from iree_insight.toolchain.compilers import find_compiler, program_of, version_of
from iree_insight.toolchain.flags import flag_name
from iree_insight.toolchain.options import installed_options, is_on
from tests.findings.programs import Function
from tests.findings.test_findings import finding, rules
from tests.inputs import CASES, RELEASE, other_compiler

MIB = 1 << 20
GFX942 = "--iree-rocm-target=gfx942"
EARLY = "--iree-opt-experimental-early-data-tiling"
GROWTH = "--iree-opt-const-expr-max-size-increase-threshold"
NO_HOISTING = "--iree-opt-const-expr-hoisting=false"


def case(name, *flags):
    return ii.analyze(CASES / "advice" / name, flags=flags)


def trial(analysis, rule, flag, column="flags", measure=False):
    rows = analysis.trials(measure).query("rule == @rule")
    [row] = (row for _, row in rows.iterrows() if any(flag in one for one in row[column]))
    return row


def test_fused_padding_removes_the_fills_and_is_not_said_to_help_untimed():
    analysis = case("conv_stack.onnx")
    fills = finding(analysis, "fills")
    assert (fills["count"], fills["bytes"]) == (3, 3 * 32 * 58 * 58 * 4)
    assert "not tried yet" in fills["message"]
    row = trial(analysis, "slow_memcpy", "fuse-padding")
    assert (row["verdict"], row["dispatches_delta"], row["measured"]) == ("trade-off", -1, False)
    assert row["time_ratio"] is pd.NA
    assert "Not timed" in finding(analysis, "slow_memcpy")["message"]


def test_a_flag_that_changes_nothing_is_no_longer_offered(tmp_path, monkeypatch):
    analysis = case("grouped_conv.mlir")
    assert trial(analysis, "slow_memcpy", "fuse-padding")["verdict"] == "no effect"
    found = finding(analysis, "slow_memcpy")
    assert (found["flags"], found["verdict"]) == ([], "no effect")
    path = analysis.save(tmp_path / "tried.insight")
    monkeypatch.setattr(process.subprocess, "Popen", None)
    assert ii.load(path).trials(measure=False).equals(analysis.trials(measure=False))
    assert (
        "has no effect" in ii.load(path)._dashboard().document()["parts"]["overview"][3]["advice"]
    )


def test_stats_tries_the_candidates():
    path = str(CASES / "advice/grouped_conv.mlir")
    assert "Candidate: --iree" in CliRunner().invoke(main, ["stats", path]).stdout
    assert "no effect: --iree" in CliRunner().invoke(main, ["stats", path, "--trials"]).stdout


def test_level_3_fuses_a_gather_into_its_matmul():
    analysis = case("moe_gather.mlir").at(shapes=[(512, 1, 128), (512,)])
    assert "does not fuse" not in finding(analysis, "large_intermediates")["message"]
    row = trial(analysis, "large_intermediates", "O3")
    assert (row["verdict"], row["required_bytes_delta"]) == ("helps", -64 * MIB)
    assert finding(analysis, "large_intermediates")["flags"] == ["--iree-opt-level=O3"]


def test_a_timed_trial_checks_the_outputs_and_belongs_to_its_shapes():
    analysis = case("moe_gather.mlir").at(shapes=[(8, 1, 128), (8,)])
    assert not trial(analysis, "large_intermediates", "O3")["measured"]
    row = trial(analysis, "large_intermediates", "O3", measure=True)
    assert (row["measured"], row["outputs_agree"]) == (True, True)
    assert row["time_ratio"] > 0
    other = analysis.at(shapes=[(16, 1, 128), (16,)])
    assert finding(other, "large_intermediates")["verdict"] is pd.NA


def test_a_reshape_splits_a_layer_norm_in_three():
    analysis = case("layernorm_large.mlir", GFX942, "--iree-opt-level=O3")
    assert finding(analysis, "split_by_reshape")["bytes"] == 256 * 1536 * 4
    [row] = analysis.trials().itertuples()
    assert row.flags == ["--iree-dispatch-creation-enable-aggressive-reshape-movement"]
    assert (row.dispatches_delta, row.measured) == (-2, False)
    with pytest.raises(ii.InsightError, match="cannot be timed"):
        analysis.trials(measure=True)


def test_unpacking_is_booked_at_its_net_growth():
    analysis = case("int4_unpack.mlir")
    assert finding(analysis, "broadcast_constants")["bytes"] == 256 * 32 * (8 - 4)
    assert analysis.bridge["running_bytes"].min() == 256 * 32 * 4 + 256 * 4


def test_early_tiling_keeps_eight_times_as_much_of_an_i4_weight():
    """The tiles of an integer matmul follow from the CPU's dot-product instructions."""
    tiling = "--iree-opt-data-tiling", "--iree-llvmcpu-target-cpu=icelake-server"
    analysis = case("i4_pack.mlir", *tiling)
    if RELEASE < (3, 14):
        assert EARLY not in finding(analysis, "startup_constants")["message"]
        return
    row = trial(analysis, "startup_constants", EARLY)
    assert (row["verdict"], row["required_bytes_delta"]) == ("worse", 8 * 32768)
    assert "element type i4" in finding(analysis, "startup_constants")["message"]
    again = case("i4_pack.mlir", *tiling, EARLY)
    assert "tile the data" not in finding(again, "startup_constants")["message"]


def test_the_parameter_encoder_removes_the_copy_and_no_hoisting_saves_nothing(tmp_path):
    flags = GFX942, "--iree-dispatch-creation-data-tiling"
    analysis = case("dt_startup.mlir", *flags).at(shapes=[(4, 2048)])
    assert finding(analysis, "copied_parameters")["bytes"] == 2048 * 8064 * 2
    assert trial(analysis, "copied_parameters", NO_HOISTING)["verdict"] == "worse"
    assert trial(analysis, "copied_parameters", "encoder")["verdict"] == "helps"
    file, mode = finding(analysis, "copied_parameters")["flags"]
    file = file.replace("=", f"={tmp_path}/")
    assert rules(case("dt_startup.mlir", *flags, file, mode)) == set()


def test_the_users_own_flag_is_named_and_an_innocent_one_is_not():
    favor = "--iree-stream-partitioning-favor=max-concurrency"
    analysis = case("attention_sliced.mlir", favor, "--iree-opt-strip-assertions")
    row = trial(analysis, "dominant_allocation", favor, "without")
    assert row["required_bytes_delta"] == -12 * MIB
    message = finding(analysis, "dominant_allocation")["message"]
    assert f"Your flag {favor} causes this" in message
    assert "strip-assertions" not in message
    assert "chunks" not in message


def test_a_slice_of_the_updated_cache_is_the_cause_of_its_copy():
    found = finding(case("kv_slice_updated.mlir").at(values={1: 900}), "copies")
    assert found["bytes"] == 901 * 8 * 64 * 4
    assert "before the update" in found["message"]
    assert "outermost" not in found["message"]
    assert "mutable global" not in found["message"]
    assert rules(case("kv_read_then_update.mlir").at(values={1: 900})) == set()


def test_with_no_locations_a_finding_names_its_kernel():
    analysis = case("no_locations.mlir")
    assert len(analysis.findings) == 2
    assert set(analysis.findings["source"]) <= set(analysis.commands["symbol"])


def propose(monkeypatch, **flags):
    for name, flag in flags.items():
        monkeypatch.setattr(
            catalogue, name, catalogue.Suggestion(name, Candidate(tuple(flag.split())))
        )


def test_a_candidate_fails_if_its_outputs_differ_or_it_does_not_link(monkeypatch):
    # In f16 the factor is 1000, which moves each remainder by 0.05 or more.
    f, shape = Function(), [256, 1024]
    x = f.apply("arith.mulf", f.argument(*shape), f.splat(1000.2, shape))
    x = f.apply("arith.remf", x, f.splat(3.0, shape))
    x = f.apply("math.exp", x)
    source = f.returning(f.apply("arith.divf", x, f.broadcast(f.sum(x), 1024, 1)))
    propose(
        monkeypatch,
        FUSION="--iree-input-demote-f32-to-f16 --iree-input-promote-f16-to-f32",
        O3="--iree-llvmcpu-embedded-linker-path=/no/linker",
    )
    rows = ii.analyze(source).trials()
    assert list(rows["verdict"]) == ["fails", "fails"]
    assert rows["outputs_agree"].dropna().tolist() == [False]


def test_a_flag_that_the_installed_compiler_lacks_is_dropped(monkeypatch):
    propose(monkeypatch, RESHAPES="--iree-no-such-flag")
    analysis = case("layernorm_large.mlir", GFX942, "--iree-opt-level=O3")
    assert analysis.trials().empty
    assert finding(analysis, "split_by_reshape")["flags"] == []


@pytest.mark.parametrize("release", [None, "3.10.0", "3.13.0"])
def test_a_candidate_is_offered_to_the_releases_that_have_it(release):
    compiler = release and find_compiler(other_compiler(release))
    listed = [one for one in vars(catalogue).values() if isinstance(one, catalogue.Suggestion)]
    flags = [flag for one in (*listed, catalogue.growth_limit(0)) for flag in one.candidate.flags]
    offered = [flag for flag in flags if catalogue.is_in_release(flag, version_of(compiler))]
    assert offered == [flag for flag in flags if flag_name(flag) in installed_options(compiler)]


@pytest.mark.parametrize(
    ("flag", "given", "expected"),
    [
        ("--iree-opt-level=O2", ["--iree-opt-level", "O3"], True),
        ("--iree-opt-level=O3", ["--iree-opt-level=O2"], False),
        ("--iree-opt-data-tiling", ["-iree-opt-data-tiling=1"], True),
        ("--iree-opt-data-tiling", ["--iree-opt-data-tiling=false"], False),
        ("--iree-dispatch-creation-enable-aggressive-fusion", ["--iree-opt-level=O2"], True),
        ("--iree-dispatch-creation-enable-aggressive-fusion", ["--iree-opt-level=O1"], False),
        ("--iree-opt-outer-dim-concat", ["--iree-global-optimization-opt-level=O1"], True),
        ("--iree-opt-data-tiling", ["--iree-dispatch-creation-data-tiling"], True),
        (f"{GROWTH}=1024", [f"{GROWTH}=0"], True),
        (f"{GROWTH}=0", [f"{GROWTH}=1024"], False),
        (f"{GROWTH}=0", [NO_HOISTING], True),
    ],
)
def test_what_is_on_already(flag, given, expected):
    assert is_on(flag, given) is expected


def test_what_is_on_by_default_and_by_level_is_what_the_compiler_says():
    from iree.compiler.api import Session

    defaults = dict(flag.lstrip("-").partition("=")[::2] for flag in Session().get_flags())
    text = process.run([program_of(None), "--help-hidden"]).stdout
    entries = {entry.split()[0].partition("=")[0]: entry for entry in re.split(r"\n +--", text)}
    listed = [one for one in vars(catalogue).values() if isinstance(one, catalogue.Suggestion)]
    flags = [flag for one in (*listed, catalogue.growth_limit(0)) for flag in one.candidate.flags]
    checked = [flag for flag in flags if flag_name(flag) in defaults.keys() - {"iree-opt-level"}]
    assert len(checked) > len(flags) / 2
    for flag, level in itertools.product(checked, ["O0", "O1", "O2", "O3"]):
        by_level = re.findall(r"level (O\d) the default is (\w+)", entries[flag_name(flag)])
        values = [defaults[flag_name(flag)], *(value for at, value in by_level if at <= level)]
        expected = values[-1] == (flag.partition("=")[2] or "true")
        assert is_on(flag, [f"--iree-opt-level={level}"]) == expected, (flag, level)
