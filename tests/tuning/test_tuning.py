"""The tuner. What it writes is built by the bare compiler, and checked against ONNX Runtime."""

import dataclasses
import itertools
import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.experiment import catalogue
from iree_insight.experiment.builder import Builder
from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.noise import Times
from iree_insight.experiment.runner import Runner
from iree_insight.model import codegen
from iree_insight.model.candidate import Candidate
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.model.tiling import configuration_of, tiling_of, with_tiling
from iree_insight.toolchain import cache, versions
from iree_insight.tuning import folder, kernel_builder, proposals
from iree_insight.tuning.kernel_search import KernelSearch
from iree_insight.tuning.repair import RepairingBuilder, configured
from iree_insight.tuning.search import Search
from iree_insight.tuning.tiles import contraction_of, register_tiles, tiled
from tests import inputs
from tests.compatibility.schema import member
from tests.tuning import programs

GFX1100 = "--iree-rocm-target=gfx1100"


def run_written(place, x, dtype="f32"):
    """The result of the module that IREE's own tools build from a written folder."""
    inputs.run("iree-compile", "model.mlirbc", "@flags.txt", "-o", "model.vmfb", cwd=place)
    x.tofile(place / "x.bin")
    given = f"--input={'x'.join(map(str, x.shape))}x{dtype}=@x.bin"
    words = "--module=model.vmfb", "--function=main", "--device=local-sync", "--output=@y.npy"
    inputs.run("iree-run-module", *words, given, cwd=place)
    return np.load(place / "y.npy")


def reference(model, x):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


def invocation_of(model, candidate=Candidate()):  # noqa: B008
    recipe = ii.analyze(model)._invocation.model.recipe
    return Invocation.of(CompiledModel.compile(candidate.applied_to(recipe)))


def rewritten(model):
    steps = proposals.layouts(invocation_of(model).program)[0]
    return invocation_of(model, proposals.candidate_of(steps))


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape).astype("f")


def test_channels_last_keeps_the_meaning(tmp_path):
    model, x = programs.convnet(), normal(1, 3, 12, 40)
    folder.write_files(rewritten(model), (), tmp_path)
    written = inputs.run("iree-opt", tmp_path / "model.mlirbc").stdout
    assert "nchw" not in written
    stored = rewritten(model).program.constants
    largest = max(4 * np.prod(one.dims) for one in model.graph.initializer)
    assert max(one.bytes for one in stored) <= largest, "A bias is stored at its result's size."
    assert written.count("linalg.conv_2d_nhwc_hwcf") == 2
    assert rewritten(model).program.provenance.matches["channels-last"] == 4
    np.testing.assert_allclose(run_written(tmp_path, x), reference(model, x), rtol=1e-4, atol=1e-3)


def test_the_first_convolution_stays_one_that_iree_knows():
    # With the image's transpose fused into it, IREE gives it a pipeline that leaves it scalar.
    first = next(
        one for one in configured(rewritten(programs.convnet()).model) if "_conv_" in one.symbols[0]
    )
    assert "ConvTileAndDecomposeExpert" in first.text


@pytest.mark.parametrize("rows", [8, "rows"])
def test_narrow_integers_give_the_same_integers(tmp_path, rows):
    model = programs.integer_matmul(rows)
    x = np.random.default_rng(1).integers(0, 256, (1, 8, 64)).astype("u1")
    invocation = rewritten(model)
    ops = [op for kernel in invocation.program.kernels for op in kernel.tensor_ops]
    assert {op.dtype for op in ops if op.kind == "matmul"} == {"i16"}
    folder.write_files(invocation, (), tmp_path)
    w = onnx.numpy_helper.to_array(model.graph.initializer[0])
    expected = (x.astype("i8") - 255) @ (w.astype("i8") + 128)
    np.testing.assert_array_equal(run_written(tmp_path, x, "i8"), expected)


def test_an_element_that_is_not_written_keeps_its_range(tmp_path):
    kind = "tensor<4x4xi32>"
    source = f"""func.func @main(%x: {kind}) -> {kind} {{
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %empty = tensor.empty() : {kind}
      %zeros = linalg.fill ins(%zero : i32) outs(%empty : {kind}) -> {kind}
      %ones = linalg.fill ins(%one : i32) outs(%empty : {kind}) -> {kind}
      %left = linalg.generic {{
        indexing_maps = [affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]
      }} outs(%x : {kind}) {{ ^bb0(%old: i32): linalg.yield %one : i32 }} -> {kind}
      %y = linalg.matmul ins(%left, %ones : {kind}, {kind}) outs(%zeros : {kind}) -> {kind}
      return %y : {kind}
    }}"""
    folder.write_files(rewritten(source), (), tmp_path)
    assert "trunci" not in inputs.run("iree-opt", tmp_path / "model.mlirbc").stdout


def test_a_written_configuration_is_the_one_that_iree_uses(tmp_path):
    model, x = programs.matmul(), normal(96, 128)
    (executable,) = configured(invocation_of(model).model)
    default = tiling_of(executable.text)
    product = contraction_of(executable, default)
    tiling = tiled(product, default, register_tiles(product)[0])
    assert tiling != default
    place = tmp_path / "it's a folder"
    place.mkdir()
    candidate = Candidate(tilings=((executable.name, tiling.text),))
    folder.write_files(invocation_of(model, candidate), (), place)
    place = place.rename(tmp_path / "moved")
    stop = "--compile-to=executable-configurations"
    used = inputs.run("iree-compile", "model.mlirbc", "@flags.txt", stop, cwd=place).stdout
    assert str(tiling) in used
    np.testing.assert_allclose(run_written(place, x), reference(model, x), rtol=1e-4, atol=1e-3)


def test_kernels_with_any_names_get_their_own_tiles(tmp_path):
    kind = "tensor<64x64xf32>"
    source = "".join(
        f"""func.func @"{name}"(%a: {kind}, %b: {kind}) -> {kind} {{
          %y = linalg.matmul ins(%a, %{other} : {kind}, {kind}) outs(%b : {kind}) -> {kind}
          return %y : {kind}
        }}"""
        for name, other in (("é", "a"), ("è", "b"))
    )
    tilings = {}
    for n, one in enumerate(configured(invocation_of(source).model)):
        product = contraction_of(one, default := tiling_of(one.text))
        assert configuration_of(one.text, one.symbols[0]).tile_sizes == str(default)
        tilings[one.name] = tiled(product, default, register_tiles(product)[n])
    candidate = Candidate(tilings=tuple((name, one.text) for name, one in tilings.items()))
    folder.write_files(invocation_of(source, candidate), (), tmp_path)
    stop = "--compile-to=executable-configurations"
    used = inputs.run("iree-compile", "model.mlirbc", "@flags.txt", stop, cwd=tmp_path).stdout
    assert [str(one) in used for one in tilings.values()] == [True, True]


class Script:
    """Real compiles and outputs, with times that are given, so that no test needs a clock.

    A tuned kernel takes half as long, alone and in a profile. Its fresh runs take `fresh_s`.
    """

    def __init__(self, patch):
        self.fresh_s, self.flags_s, self.cores = 2e-3, 2e-3, set()
        patch.setattr(Experiment, "profile", lambda *arguments: self._profile(*arguments))
        patch.setattr(Experiment, "time", lambda *arguments: self._time(*arguments))
        patch.setattr(Runner, "time", lambda _, runs, *a, **k: self._time_kernels(runs))
        patch.setattr(KernelSearch, "run", self._try_three)
        patch.setattr(proposals, "layouts", lambda program: [])
        patch.setattr(proposals, "add_ons", lambda program: [])
        patch.setattr("iree_insight.tuning.kernel_scorers.cache.key", self._apart(cache.key))

    @staticmethod
    def _apart(key):
        """Given times must not reach the cache that other tests share."""
        own = uuid.uuid4().hex
        return lambda first, *rest, **files: key(
            own if first == "kernel times" else first, *rest, **files
        )

    def _profile(self, experiment, records, seconds):
        for one in (one for one in records if not one.error):
            candidate = one.candidate
            each = self.flags_s if candidate.flags or candidate.rewrites else 1e-3
            times = Times((each * (0.5 if candidate.tilings else 1),) * 5)
            one.profile = dict.fromkeys((k.symbol for k in one.analysed.program.kernels), times)

    def _time(self, experiment, records, seconds):
        for one in records:
            self.cores.add(experiment.module(one).devices.cores)
            one.times = Times((3e-3 if one is experiment.baseline else self.fresh_s,) * 5)

    def _time_kernels(self, runs):
        self.cores |= {one.module.devices.cores for one in runs}
        return [Times((0.5**position,) * 5) for position in range(len(runs))]

    @staticmethod
    def _try_three(search, budget, until_s):
        for count in (1, 2):
            search._try([*itertools.islice(search._next(), count)])
        search._unfinished.clear()


@pytest.fixture
def script(monkeypatch):
    return Script(monkeypatch)


@pytest.fixture(scope="module")
def tuning(tmp_path_factory):
    onnx.save(programs.linear(0), source := tmp_path_factory.mktemp("tuning") / "linear.onnx")
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(2) as executor:
        Script(patch)
        return ii.tune(source, executor=executor)


def test_the_speedup_is_that_of_the_fresh_runs(tuning):
    assert tuning.speedup == pytest.approx(1.5)
    (step,) = tuning.steps.itertuples()
    assert step.speedup == pytest.approx(1.5)
    assert tuning.candidates.query("outcome == 'kept'")["change"].tolist() == [step.change]
    assert step.change in tuning.best.codegen()["tile_sizes"][0]
    assert step.change not in tuning.baseline.codegen()["tile_sizes"][0]


def test_a_tuned_folder_is_right_or_refuses_other_weights(tuning, tmp_path):
    place, x = tuning.write(tmp_path / "tuned"), normal(96, 128)
    expected = reference(programs.linear(0), x)
    np.testing.assert_allclose(run_written(place, x), expected, rtol=1e-4, atol=1e-3)
    folder.write_files(invocation_of(programs.linear(1)), (), tmp_path)
    other = inputs.run(
        "iree-compile", "../model.mlirbc", *folder.COMMAND[1:], cwd=place, check=False
    )
    assert other.returncode
    assert "other weights" in other.stderr


def test_a_tuned_folder_names_its_cpu(tuning, tmp_path):
    place = tuning.write(tmp_path / "tuned")
    assert "host" not in (place / "flags.txt").read_text()

    def target(*flags):
        printed = inputs.run("iree-compile", "model.mlirbc", *flags, "--compile-to=flow", cwd=place)
        found = dict(re.findall(r'(cpu|cpu_features|target_triple) = "(.*?)"', printed.stdout))
        return found | {"cpu_features": set(found["cpu_features"].split(","))}

    assert target("@flags.txt") == target(*inputs.HOST_FLAGS)


def test_a_tuning_is_saved_whole_and_without_its_bias(tuning, tmp_path):
    loaded = ii.load(path := tuning.save(tmp_path / "t.insight"))
    assert loaded.steps.equals(tuning.steps)
    assert loaded.candidates.equals(tuning.candidates)
    assert loaded.speedup == tuning.speedup
    assert loaded.best._invocation.program == tuning.best._invocation.program
    assert loaded.to_html(tmp_path / "t.html").stat().st_size
    [stored] = member(path, "body")["best"]["program"]["provenance"]["configurations"].values()
    assert all(line.startswith("lowering_config = ") for line in stored.splitlines())


def test_a_saved_tuning_runs_no_flag_in_place_of_its_cpu(tuning, tmp_path):
    (mine := tmp_path / "mine").write_text("mine")
    flags = "--iree-flow-dump-dispatch-graph", f"--iree-flow-dump-dispatch-graph-output-file={mine}"
    report = msgspec.structs.replace(tuning._tuned.report, cpu_flags=flags)
    path = type(tuning)(dataclasses.replace(tuning._tuned, report=report)).save(
        tmp_path / "t.insight"
    )
    with pytest.raises(ii.InsightError, match="dump-dispatch-graph"):
        ii.load(path).write(tmp_path / "tuned")
    assert mine.read_text() == "mine"


def test_only_the_tiles_of_a_stored_kernel_are_used():
    """A file may hold a kernel's whole text, with any code in it."""
    [executable] = configured(invocation_of(programs.linear(0)).model)
    default = tiling_of(executable.text)
    product = contraction_of(executable, default)
    tiling = tiled(product, default, register_tiles(product)[0])
    stored = with_tiling(executable.text, tiling).replace("arith.addf", "arith.subf")
    loaded = invocation_of(programs.linear(0), Candidate(tilings=((executable.name, stored),)))
    [used] = configured(loaded.model)
    assert tiling_of(used.text).levels == tiling.levels
    assert "subf" not in used.text


def test_a_loaded_tuning_is_not_written_under_another_iree(tuning, tmp_path, monkeypatch):
    loaded = ii.load(tuning.save(tmp_path / "t.insight"))
    monkeypatch.setattr(versions, "installed", lambda name: "9.9.9")
    with pytest.raises(ii.InsightError, match=r"the installed one is 9\.9\.9"):
        loaded.write(tmp_path / "tuned")
    assert not (tmp_path / "tuned").exists()


def test_a_real_search_on_two_cores_tries_kernels_and_keeps_the_answers(tmp_path, monkeypatch):
    """Its times are real, so what it keeps may differ from run to run."""
    monkeypatch.setattr(KernelSearch, "run", Script._try_three)
    monkeypatch.setattr(proposals, "add_ons", lambda program: [])
    monkeypatch.setattr("iree_insight.tuning.budget.TIMING_S", 0.05)
    tuning, x = ii.tune(programs.matmul(), cores=2), normal(96, 128)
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
    monkeypatch.setattr(Search, "_tune_kernels", lambda *_: None)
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
    monkeypatch.setattr(Search, "_tune_kernels", lambda *_: None)
    tuning = ii.tune(source)
    [row] = tuning.candidates.itertuples()
    assert (row.outcome, len(tuning.steps)) == ("other outputs", 0)
    assert "of second" in row.error


def test_a_candidate_that_hangs_is_a_row(script, monkeypatch, empty_cache):
    monkeypatch.setattr(kernel_builder, "COMPILE_LIMIT_S", 1e-3)
    tuning = ii.tune(programs.linear(0))
    assert set(tuning.candidates["outcome"]) == {"fails"}
    assert tuning.speedup == 1


def test_an_interrupt_returns_the_best_so_far(script, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("iree_insight.tuning.search.build_bare", interrupt)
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
    tuning = ii.tune(inputs.CASES / "codegen" / "matmul_f16.mlir", flags=GFX1100)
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


def test_the_command_names_a_file_in_the_way_before_it_searches(tmp_path):
    (tmp_path / "flags.txt").write_text("mine")
    (tmp_path / "m.mlir").write_text("not compiled")
    result = CliRunner().invoke(main, ["tune", str(tmp_path / "m.mlir"), "-o", str(tmp_path)])
    assert "would overwrite" in result.output


def test_the_command_learns_before_it_searches_that_it_cannot_write(tmp_path):
    (tmp_path / "m.mlir").write_text("not compiled")
    folder_in_a_file = str(tmp_path / "m.mlir/tuned")
    result = CliRunner().invoke(main, ["tune", str(tmp_path / "m.mlir"), "-o", folder_in_a_file])
    assert "Cannot write" in result.output


def test_a_result_that_cannot_be_written_is_kept(tuning, tmp_path, monkeypatch):
    def block_the_folder(*_, **__):
        (tmp_path / "out").write_text("in the way")
        return tuning

    monkeypatch.setattr("iree_insight.analysis.tuning.tune", block_the_folder)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    words = ["tune", tuning.best._invocation.program.provenance.path, "-o", str(tmp_path / "out")]
    result = CliRunner().invoke(main, words)
    [kept] = re.findall(r"ii\.load\('(.*)'\)", result.output)
    assert result.exit_code == 2
    assert ii.load(kept).steps.equals(tuning.steps)


def test_a_model_that_does_not_fit_gets_the_flags_that_save_memory(script, monkeypatch):
    monkeypatch.setattr(Search, "_tune_kernels", lambda *_: None)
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
        ({"budget_s": 0}, "budget_s must be a positive"),
        ({"budget_s": float("nan")}, "budget_s must be a positive"),
        ({"max_bytes": -1}, "max_bytes must be a positive"),
        ({"executor": 2}, "executor must be"),
        ({}, "A run needs a value for rows"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ii.InsightError, match=message):
        ii.tune(programs.matmul(rows="rows"), **options)


def test_the_command_writes_the_folder(tmp_path):
    onnx.save(programs.matmul(rows="rows"), tmp_path / "m.onnx")
    words = [tmp_path / "m.onnx", "--at=rows=8", "--budget=1", "-o", tmp_path / "out"]
    result = CliRunner().invoke(main, ["tune", *map(str, words), "--format=json"])
    assert (result.exit_code, json.loads(result.stdout)) == (0, [])
    assert "too short" in result.stderr
    assert run_written(tmp_path / "out", normal(5, 128)).shape == (5, 192)
