"""The search over IREE's own flags and tiles, and what every tuning guarantees."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import iree_insight as ii
from iree_insight.experiment import catalogue
from iree_insight.experiment.builder import Builder
from iree_insight.experiment.experiment import Experiment
from iree_insight.model import codegen
from iree_insight.model.candidate import Candidate
from iree_insight.model.tiling import with_tiling
from iree_insight.toolchain import process
from iree_insight.tuning import kernel_builder, proposals
from iree_insight.tuning.kernel_search import KernelSearch
from iree_insight.tuning.repair import RepairingBuilder
from iree_insight.tuning.tile_search import TileSearch
from tests import inputs
from tests.tuning import programs
from tests.tuning.helpers import Script, normal, reference, run_written


def test_the_speedup_is_that_of_the_fresh_runs(tuning):
    assert tuning.speedup == pytest.approx(1.5)
    (step,) = tuning.steps.itertuples()
    assert step.speedup == pytest.approx(1.5)
    assert tuning.candidates.query("outcome == 'kept'")["change"].tolist() == [step.change]
    assert step.change in tuning.best.codegen()["tile_sizes"][0]
    assert step.change not in tuning.baseline.codegen()["tile_sizes"][0]


def test_a_real_search_on_two_cores_tries_kernels_and_keeps_the_answers(tmp_path, monkeypatch):
    """Its times are real, so what it keeps may differ from run to run."""
    monkeypatch.setattr(KernelSearch, "run", Script._try_three)
    monkeypatch.setattr(proposals, "linked", lambda program: ())
    monkeypatch.setattr(proposals, "add_ons", lambda program: [])
    monkeypatch.setattr("iree_insight.tuning.budget.TIMING_S", 0.05)
    tuning, x = ii.tune(programs.matmul(), cores=2, database=tmp_path / "records"), normal(96, 128)
    timed = tuning.candidates.dropna(subset="measured_s")
    assert "--iree-opt-data-tiling" in set(timed["change"])
    assert timed["symbol"].count() >= 1
    assert tuning._tuned.report.cores == 2
    result = run_written(tuning.write(tmp_path / "tuned"), x)
    np.testing.assert_allclose(result, reference(programs.matmul(), x), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(("fresh_s", "cores"), [(2.99e-3, 1), (4e-3, 2)])
def test_a_tuning_is_never_slower(script, fresh_s, cores):
    """The search finds a gain, as it does for the fixture, and the fresh runs do not show it."""
    script.fresh_s = fresh_s
    tuning = ii.tune(programs.linear(0), cores=cores)
    assert (tuning.speedup, len(tuning.steps), script.cores) == (1, 0, {cores})
    assert "did not beat the noise" in tuning._tuned.report.notes[0]
    assert "kept" not in set(tuning.candidates["outcome"])


def test_each_rewrite_is_a_step_that_says_what_it_matched(script, monkeypatch):
    script.flags_s = 0.5e-3
    rewrites = catalogue.CHANNELS_LAST, catalogue.NARROW_INTEGERS
    monkeypatch.setattr(proposals, "layouts", lambda program: [rewrites])
    monkeypatch.setattr(TileSearch, "run", lambda *_: None)
    tuning = ii.tune(programs.convnet())
    assert [change[-10:] for change in tuning.steps["change"]] == ["(4 places)"]
    [idle] = tuning.candidates.query("outcome == 'no match'")["change"]
    assert "integer matmuls" in idle


def test_a_candidate_with_other_outputs_is_a_row(script, monkeypatch, empty_cache):
    def miscompiled(text, tiling):
        return with_tiling(text, tiling).replace("cmpf ugt", "cmpf ult")

    monkeypatch.setattr(codegen, "with_tiling", miscompiled)
    tuning = ii.tune(programs.matmul())
    assert tuning.steps.empty
    assert "other outputs" in set(tuning.candidates["outcome"])


def test_a_flag_that_breaks_a_second_entry_point_is_not_kept(script, monkeypatch):
    """In f16 the sum of `second` overflows, while `main` only moves bits."""
    source = """
    func.func @main(%x: tensor<64xi32>) -> tensor<64xi32> {
      %y = arith.addi %x, %x : tensor<64xi32>
      return %y : tensor<64xi32>
    }
    func.func @second(%x: tensor<?xi32>) -> tensor<?xi32> {
      %f = arith.sitofp %x : tensor<?xi32> to tensor<?xf32>
      %e = math.exp %f : tensor<?xf32>
      %y = arith.fptosi %e : tensor<?xf32> to tensor<?xi32>
      return %y : tensor<?xi32>
    }"""
    demote = catalogue.Suggestion("", Candidate(("--iree-input-demote-f32-to-f16",)))
    script.flags_s = 0.5e-3
    monkeypatch.setattr(proposals, "layouts", lambda program: [(demote,)])
    monkeypatch.setattr(TileSearch, "run", lambda *_: None)
    tuning = ii.tune(source)
    [row] = tuning.candidates.itertuples()
    assert (row.outcome, len(tuning.steps)) == ("other outputs", 0)
    assert "of second" in row.error


def test_a_candidate_that_hangs_is_a_row(script, monkeypatch, empty_cache):
    monkeypatch.setattr(kernel_builder, "COMPILE_LIMIT_S", 1e-3)
    tuning = ii.tune(programs.linear(0))
    assert set(tuning.candidates["outcome"]) == {"fails"}
    assert tuning.speedup == 1


def test_a_kernels_compile_is_limited_by_what_is_left_of_the_budget(monkeypatch, empty_cache):
    """The batch has two compiles for each core, so each gets half."""
    run, limits = KernelSearch.run, []

    def with_twenty_seconds(search, budget, until_s):
        run(search, SimpleNamespace(elapsed_s=0), 20)

    def compile_noting_its_limit(command):
        limits.append(process.timeout_s())
        raise ii.InsightError("It is not built.")

    Script(monkeypatch, empty_cache)
    monkeypatch.setattr(KernelSearch, "run", with_twenty_seconds)
    watched = SimpleNamespace(**vars(process) | {"run": compile_noting_its_limit})
    monkeypatch.setattr(kernel_builder, "process", watched)
    with ThreadPoolExecutor(2) as executor:
        ii.tune(programs.matmul(), executor=executor)
    assert set(limits) == {10}


def test_a_kernel_that_missed_a_short_limit_is_compiled_by_the_next_search(
    script, monkeypatch, empty_cache
):
    def with_limit(limit_s):
        def run(search, budget, until_s):
            search._try([next(search._next())], limit_s)
            search._unfinished.clear()

        monkeypatch.setattr(KernelSearch, "run", run)
        return set(ii.tune(programs.matmul()).candidates["outcome"])

    assert with_limit(1e-3) == {"fails"}
    assert with_limit(60) == {"not kept"}


def test_a_long_sum_may_differ_from_irees_own_by_that_ones_drift(tmp_path):
    x = np.random.default_rng(3).standard_normal(2**22, "f")
    exact = x.sum(dtype="d")
    assert np.cumsum(x)[-1] != pytest.approx(exact, rel=1.2e-4)  # IREE adds in this order.
    (source := tmp_path / "sum.mlir").write_text(f"""
func.func @main(%x: tensor<{x.size}xf32>) -> tensor<f32> {{
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce {{ arith.addf }} ins(%x : tensor<{x.size}xf32>) outs(%zero : tensor<f32>)
      dimensions = [0]
  return %sum : tensor<f32>
}}""")
    tuning = ii.tune(source, budget_s=0, inputs=[x], database=tmp_path / "records")
    assert tuning.candidates["outcome"].tolist() in (["kept"], ["not kept"])


def test_an_interrupt_returns_the_best_so_far(script, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Experiment, "time", interrupt)
    tuning = ii.tune(programs.linear(0))
    assert (tuning.speedup, len(tuning.steps)) == (2, 1)
    assert "interrupted" in tuning._tuned.report.notes[0]


def test_a_kernel_over_the_stack_limit_is_repaired(minilm, tmp_path):
    untuned = ii.analyze(minilm, pin=inputs.PIN, flags="--iree-opt-level=O3")
    assert untuned.codegen()["error"].str.contains("stack").any()
    [repaired] = RepairingBuilder(Builder(tmp_path), untuned._invocation).build([Candidate()])
    assert len(repaired.candidate.tilings) == untuned.codegen()["error"].count()
    assert repaired.module.stat().st_size


def test_a_target_that_cannot_run_here_is_ranked_by_its_spills(tmp_path):
    tuning = ii.tune(
        inputs.CASES / "codegen" / "matmul_f16.mlir", flags="--iree-rocm-target=gfx1100"
    )
    assert tuning.speedup is None
    assert tuning.steps["measured_s"].isna().all()
    assert "not measured" in repr(tuning)
    assert "on=" in tuning._tuned.report.notes[0]
    before, after = tuning.baseline.codegen().iloc[0], tuning.best.codegen().iloc[0]
    assert after["spills"] < before["spills"]
    if inputs.RELEASE >= (3, 14):
        assert before["spills"] == 99
    assert after["mma"] == before["mma"]
    place = tuning.write(tmp_path / "tuned")
    inputs.run("iree-compile", "model.mlirbc", "@flags.txt", "-o", "model.vmfb", cwd=place)


def test_a_call_with_no_dispatch_has_nothing_to_tune():
    source = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }"
    tuning = ii.tune(source)
    assert (tuning.speedup, len(tuning.candidates)) == (1, 0)
    assert "nothing to tune" in tuning._tuned.report.notes[0]
    with pytest.raises(ii.InsightError, match="Nothing that was tried fits"):
        ii.tune(source, max_bytes=1)


def test_a_model_that_does_not_fit_gets_the_flags_that_save_memory(script, monkeypatch):
    monkeypatch.setattr(TileSearch, "run", lambda *_: None)
    # The argument, the result and the stored product take 256 KiB each.
    tuning = ii.tune(programs.outer_product(), max_bytes="600KiB")
    assert tuning.baseline.resident["required_bytes"] >= 3 * 2**18
    assert tuning.best.resident["required_bytes"] <= 600 * 2**10
    assert "const-expr" in tuning.steps["change"][0]


def test_a_limit_that_nothing_meets_is_an_error():
    with pytest.raises(ii.InsightError, match=r"Nothing that was tried fits in 1\.00 KiB"):
        ii.tune(programs.matmul(), budget_s=1, max_bytes="1KiB")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget_s": -1}, "budget_s must be 0 or more"),
        ({"calls": []}, "calls must be a list of dicts"),
        ({"calls": [{"shape": 1}]}, "A call has no 'shape'"),
        ({"calls": [{"weight": 0}]}, "weight must be a positive"),
        ({"calls": [{}], "dims": {"rows": 1}}, "Give dims in each of the calls"),
        ({"budget_s": float("nan")}, "budget_s must be 0 or more"),
        ({"max_bytes": -1}, "max_bytes must be a positive"),
        ({"executor": 2}, "executor must be"),
        ({}, "A run needs a value for rows"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ii.InsightError, match=message):
        ii.tune(programs.matmul(rows="rows"), **options)
