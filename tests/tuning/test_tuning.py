"""The tuner. What it writes is built by the bare compiler, and checked against ONNX Runtime."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.experiment.races import Times
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.tuning import alone, bench, choices, folder
from iree_insight.tuning.candidates import contraction_of, register_tiles, tiled
from iree_insight.tuning.kernels import KernelSearch
from iree_insight.tuning.repair import configured
from iree_insight.tuning.search import Search
from iree_insight.tuning.tilings import tiling_of, with_tiling
from tests import inputs
from tests.tuning import programs as programs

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


def invocation_of(model, changes=(), configurations=None):
    recipe = ii.analyze(model)._invocation.model.recipe
    return Invocation.of(
        CompiledModel.compile(choices.changed(recipe, changes, configurations or {}))
    )


def rewritten(model):
    return invocation_of(model, next(choices.layouts(invocation_of(model).program)))


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape).astype("f")


def test_channels_last_keeps_the_meaning(tmp_path):
    model, x = programs.convnet(), normal(1, 3, 12, 40)
    folder.write_files(rewritten(model), tmp_path)
    written = inputs.run("iree-opt", tmp_path / "model.mlirbc").stdout
    assert "nchw" not in written
    stored = rewritten(model).program.constants
    largest = max(4 * np.prod(one.dims) for one in model.graph.initializer)
    assert max(one.bytes for one in stored) <= largest, "A bias is stored at its result's size."
    assert written.count("linalg.conv_2d_nhwc_hwcf") == 2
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
    folder.write_files(invocation, tmp_path)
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
    folder.write_files(rewritten(source), tmp_path)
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
    texts = {executable.name: with_tiling(executable.text, tiling)}
    folder.write_files(invocation_of(model, (), texts), place)
    place = place.rename(tmp_path / "moved")
    stop = "--compile-to=executable-configurations"
    used = inputs.run("iree-compile", "model.mlirbc", "@flags.txt", stop, cwd=place).stdout
    assert str(tiling) in used
    np.testing.assert_allclose(run_written(place, x), reference(model, x), rtol=1e-4, atol=1e-3)


@pytest.fixture(scope="module")
def tuning():
    with ThreadPoolExecutor(2) as executor:
        return ii.tune(programs.matmul(), budget_s=45, executor=executor)


def test_a_tuned_model_is_right_and_never_slower(tuning, tmp_path):
    x = normal(96, 128)
    result = run_written(tuning.write(tmp_path / "tuned"), x)
    np.testing.assert_allclose(result, reference(programs.matmul(), x), rtol=1e-4, atol=1e-3)
    assert len(tuning.candidates)
    if len(tuning.steps):
        assert tuning.steps["speedup"].iloc[-1] == pytest.approx(tuning.speedup)
        assert tuning.speedup > 1
        assert "kept" in set(tuning.candidates["outcome"])
    else:
        assert tuning.speedup == 1


def test_a_tuning_is_saved_whole(tuning, tmp_path):
    loaded = ii.load(tuning.save(tmp_path / "t.insight"))
    assert loaded.steps.equals(tuning.steps)
    assert loaded.candidates.equals(tuning.candidates)
    assert loaded.speedup == tuning.speedup
    assert loaded.best._invocation.program == tuning.best._invocation.program
    assert loaded.to_html(tmp_path / "t.html").stat().st_size


@pytest.fixture
def scripted(monkeypatch):
    """Real compiles and outputs, with made-up times: any tuned kernel takes half as long."""

    def seconds(variant):
        return 1e-3 * (0.5 if variant.configurations else 1) * (2 if variant.changes else 1)

    def profiles(self, variants):
        return [
            {k.symbol: Times((seconds(v),) * 3) for k in v.invocation.program.kernels}
            for v in variants
        ]

    def few(self, clock, until_s):
        self._try([*itertools.islice(self._next(), 3)])
        self._open.clear()

    def each_faster_than_the_last(heats, cores):
        return [[0.5**n for n in range(len(heat.modules))] for heat in heats]

    monkeypatch.setattr(bench.Bench, "profiles", profiles)
    monkeypatch.setattr(KernelSearch, "run", few)
    monkeypatch.setattr(alone, "time_heats", each_faster_than_the_last)
    monkeypatch.setattr(choices, "layouts", lambda program: ())
    monkeypatch.setattr(choices, "add_ons", lambda program: [])

    def race_is(*seconds):
        times = [Times((one,) * 5) for one in seconds]
        target = "iree_insight.tuning.search.race"
        monkeypatch.setattr(target, lambda calls, pace: times[: len(calls)])

    return race_is


def test_the_speedup_is_that_of_the_fresh_runs(scripted):
    scripted(3e-3, 2e-3)
    tuning = ii.tune(programs.matmul())
    assert tuning.speedup == pytest.approx(1.5)
    (step,) = tuning.steps.itertuples()
    assert step.change in tuning.best.codegen()["tile_sizes"][0]
    assert step.change not in tuning.baseline.codegen()["tile_sizes"][0]


def test_a_gain_that_fresh_runs_do_not_show_is_dropped(scripted):
    scripted(3e-3, 2.99e-3)
    tuning = ii.tune(programs.matmul())
    assert (tuning.speedup, len(tuning.steps)) == (1, 0)
    assert "kept" not in set(tuning.candidates["outcome"])


def test_a_candidate_with_other_outputs_is_a_row(scripted, monkeypatch):
    scripted(3e-3, 1e-3)
    monkeypatch.setattr(
        "iree_insight.tuning.confirm.with_tiling",
        lambda text, tiling: with_tiling(text, tiling).replace("cmpf ugt", "cmpf ult"),
    )
    tuning = ii.tune(programs.matmul())
    assert tuning.steps.empty
    assert "other outputs" in set(tuning.candidates["outcome"])


def test_a_candidate_that_hangs_is_a_row(scripted, monkeypatch, empty_cache):
    scripted(3e-3, 1e-3)
    monkeypatch.setattr(alone, "_COMPILE_LIMIT_S", 1e-3)
    tuning = ii.tune(programs.matmul())
    assert set(tuning.candidates["outcome"]) == {"fails"}
    assert tuning.speedup == 1


def test_an_interrupt_returns_the_best_so_far(scripted, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("iree_insight.tuning.search.build_bare", interrupt)
    tuning = ii.tune(programs.matmul())
    assert (tuning.speedup, len(tuning.steps)) == (2, 1)
    assert "interrupted" in tuning._tuned.report.notes[0]


def test_a_kernel_over_the_stack_limit_is_repaired(minilm, tmp_path):
    untuned = ii.analyze(minilm, pin=inputs.PIN, flags="--iree-opt-level=O3")
    assert untuned.codegen()["error"].str.contains("stack").any()
    repaired = bench.Bench(untuned._invocation, tmp_path, None, None).baseline
    assert len(repaired.configurations) == untuned.codegen()["error"].count()
    assert repaired.module.stat().st_size


def test_a_target_that_cannot_run_here_is_ranked_by_its_spills(tmp_path):
    tuning = ii.tune(inputs.CASES / "codegen" / "matmul_f16.mlir", flags=GFX1100)
    assert tuning.speedup is None
    assert tuning.steps["measured_s"].isna().all()
    assert "not measured" in repr(tuning)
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


def test_a_model_that_does_not_fit_gets_the_flags_that_save_memory(monkeypatch):
    monkeypatch.setattr(choices, "layouts", lambda program: ())
    monkeypatch.setattr(choices, "add_ons", lambda program: [])
    monkeypatch.setattr(Search, "_tune_kernels", lambda self: None)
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
