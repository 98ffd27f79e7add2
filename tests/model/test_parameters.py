"""Weight files, through IREE's own readers. Expected values come from numpy."""

import json
import os

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.analysis import options
from iree_insight.analysis.magics import parse_line
from iree_insight.cli import main
from iree_insight.model.parameter_misfits import misfit
from iree_insight.program.schema import Constant
from iree_insight.program.types import parse_type
from iree_insight.program.values import ArchiveEntry
from tests.experiment import running
from tests.inputs import run
from tests.model.weight_files import SOURCE, WEIGHTS, write, write_described

X = np.linspace(-1, 1, 64, dtype=np.float32)[None]
EXPECTED = pytest.approx((X @ WEIGHTS["fc1.weight"] @ WEIGHTS["fc2.weight"])[0], abs=1e-2)


def result(analysis):
    return running.outputs(analysis, [X])[0].ravel().tolist()


@pytest.mark.parametrize("suffix", [".irpa", ".safetensors", ".gguf"])
def test_each_format_gives_the_weights(suffix, tmp_path):
    analysis = ii.analyze(SOURCE, parameters=write(tmp_path / f"w{suffix}"))
    assert result(analysis) == EXPECTED
    assert np.array_equal(analysis.constant("fc2.weight"), WEIGHTS["fc2.weight"])


def test_statistics_follow_the_file_and_are_saved(tmp_path):
    file = write(tmp_path / "w.safetensors")
    analysis = ii.analyze(SOURCE, parameters=file)
    assert analysis.value_stats()["max"].tolist() == [one.max() for one in WEIGHTS.values()]
    saved = analysis.save(tmp_path / "a.insight")
    write(file, {name: one * 2 for name, one in WEIGHTS.items()})
    assert analysis.value_stats()["max"].tolist() == [one.max() * 2 for one in WEIGHTS.values()]
    file.unlink()
    assert ii.load(saved).value_stats()["max"].tolist() == [one.max() for one in WEIGHTS.values()]


def test_what_narrower_storage_would_do(tmp_path):
    analysis = ii.analyze(SOURCE, parameters=write(tmp_path / "w.safetensors"))
    int8 = analysis.storage_options().set_index("format").loc["int8"]
    elements = sum(one.size for one in WEIGHTS.values())
    saved = 3 * elements - 4 * (128 + 32)  # Each column has a scale.
    assert int8.required_bytes == analysis.resident.required_bytes - saved
    assert int8.required_bytes_delta == -saved
    steps = [(one.astype(float), np.abs(one).max(0) / 127) for one in WEIGHTS.values()]
    worst = max(np.abs(w - np.rint(w / s) * s).max() / np.abs(w).max() for w, s in steps)
    assert int8.relative_error == pytest.approx(worst, rel=1e-3)


def test_the_command_line_bundles_the_weights(tmp_path):
    (tmp_path / "m.mlir").write_text(SOURCE)
    given = f"--parameters=model={write(tmp_path / 'w.gguf')}"
    folder = tmp_path / "out"
    done = CliRunner().invoke(main, ["bundle", str(tmp_path / "m.mlir"), given, "-o", str(folder)])
    assert done.exit_code == 0 and "stand-ins" not in done.output
    (tmp_path / "w.gguf").unlink()
    X.tofile(folder / "input0.bin")
    run("iree-run-module", "--flagfile=run.flags", "--output=@y.npy", cwd=folder)
    assert np.load(folder / "y.npy")[0] == EXPECTED


def test_shards_serve_one_scope_and_are_saved(tmp_path):
    shards = [write(tmp_path / f"{k}.safetensors", {k: one}) for k, one in WEIGHTS.items()]
    (tmp_path / "m.mlir").write_text(SOURCE)
    analysis = ii.analyze(tmp_path / "m.mlir", parameters={"model": shards})
    assert result(ii.load(analysis.save(tmp_path / "a.insight"))) == EXPECTED


def test_every_missing_name_and_wrong_size_is_reported(tmp_path):
    wrong = {"net.fc1.weight": WEIGHTS["fc1.weight"], "fc2.weight": WEIGHTS["fc2.weight"][:64]}
    with pytest.raises(ii.InsightError) as raised:
        ii.analyze(SOURCE, parameters=write(tmp_path / "w.safetensors", wrong))
    assert "fc1.weight is missing (there is net.fc1.weight)" in str(raised.value)
    assert "fc2.weight has 8,192 bytes, and needs 16,384 for 128x32xf32" in str(raised.value)


def test_bad_files_and_scopes(tmp_path):
    good = write(tmp_path / "w.safetensors")
    (tmp_path / "cut.safetensors").write_bytes(good.read_bytes()[:1000])
    (tmp_path / "w.bin").write_bytes(b"weights")
    for parameters, cause in [
        (tmp_path / "cut.safetensors", "IREE cannot read .*cut.safetensors"),
        (tmp_path / "w.bin", "IREE reads weights from .irpa, .safetensors, .gguf files"),
        (tmp_path / "gone.irpa", "no such file"),
        ({"other": good}, "no parameter scope 'other'"),
        (WEIGHTS, "paths of weight files, not a ndarray"),
    ]:
        with pytest.raises(ii.InsightError, match=cause):
            ii.analyze(SOURCE, parameters=parameters)
    with pytest.raises(ii.InsightError, match="loads no external parameters"):
        ii.analyze("func.func @empty() { return }", parameters=good)


@pytest.mark.parametrize("suffix", [".irpa", ".safetensors", ".gguf"])
def test_another_shape_or_type_of_the_same_size_is_refused(suffix, tmp_path):
    first, second = WEIGHTS.values()
    wrong = {"fc1.weight": first.T, "fc2.weight": second.view(np.int32)}
    file = (write_described if suffix == ".irpa" else write)(tmp_path / f"w{suffix}", wrong)
    with pytest.raises(ii.InsightError) as raised:
        ii.analyze(SOURCE, parameters=file)
    assert "fc1.weight is 128x64xf32, and needs to be 64x128xf32" in str(raised.value)
    assert "fc2.weight is 128x32xi32, and needs to be 128x32xf32" in str(raised.value)


@pytest.mark.parametrize(
    ("declared", "stated", "fits"),
    [
        ("4x8xf16", ("I16", (4, 8)), False),
        ("4x8xf16", ("BF16", (4, 8)), False),
        ("4x8xbf16", ("float16", (4, 8)), False),
        ("4x8xbf16", ("torch.bfloat16", (4, 8)), True),
        ("4x8xf32", ("F32", (32,)), False),
        ("1x8xf32", ("F32", (8,)), True),
        ("4x8xf32", (None, None), True),
        ("4x8xi8", ("U8", (4, 8)), True),
        ("4x8xi1", ("BOOL", (4, 8)), True),
        ("4x8xf8E4M3FN", ("F8_E4M3", (4, 8)), True),
        ("4x8xf8E4M3FNUZ", ("F8_E4M3", (4, 8)), False),
        ("4x8xf8E5M2", ("float8_e4m3fn", (4, 8)), False),
        ("4xcomplex<f32>", ("F64", (4,)), False),
        ("4x16xi4", ("U8", (4, 8)), True),
        ("4x16xi4", ("U8", (16, 2)), False),
        ("4x68xi8", ("Q8_0", (4, 64), True), True),
        ("8x34xi8", ("Q8_0", (4, 64), True), True),
        ("272xi8", ("Q8_0", (4, 64), True), True),
        ("32x68xi8", ("Q8_0", (64, 32), True), False),
        ("4x34xf16", ("Q8_0", (4, 64), True), False),
    ],
)
def test_what_a_file_may_state_for_a_declared_type(declared, stated, fits):
    kind = parse_type(f"tensor<{declared}>")
    constant = Constant("w", "parameter", kind, kind.bytes)
    assert (misfit(None, constant, ArchiveEntry(kind.bytes, *stated)) is None) == fits


def test_an_index_or_any_iterable_names_the_shards(tmp_path):
    (folder := tmp_path / "lr=0.1").mkdir()
    for key, one in WEIGHTS.items():
        write(folder / f"{key}.safetensors", {key: one})
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {key: f"{key}.safetensors" for key in WEIGHTS}}))
    typed = parse_line(f"--parameters '{index}'", options.PARAMETERS)["parameters"]
    assert result(ii.analyze(SOURCE, parameters=typed)) == EXPECTED
    for shards in folder.glob("*.safetensors"), {"model": {*folder.glob("*.safetensors")}}:
        found = ii.analyze(SOURCE, parameters=shards).constant("fc2.weight")
        assert np.array_equal(found, WEIGHTS["fc2.weight"])
    with pytest.raises(ii.InsightError, match="names no file"):
        ii.analyze(SOURCE, parameters=folder.glob("*.gguf"))
    for text, cause in [
        ('{"weight_map": {"w": "gone.safetensors"}}', "not at hand.*gone.safetensors"),
        ('{"weight_map": {"w": "../w.safetensors"}}', "outside its folder"),
        ("{}", "not an index of shards"),
    ]:
        index.write_text(text)
        with pytest.raises(ii.InsightError, match=cause):
            ii.analyze(SOURCE, parameters=index)


def test_a_gguf_with_bf16_gives_values_and_runs(tmp_path):
    source = """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<1x64xbf16>
    func.func @main(%x: tensor<1x64xf32>) -> tensor<1x64xf32> {
      %w = util.global.load @w : tensor<1x64xbf16>
      %wide = arith.extf %w : tensor<1x64xbf16> to tensor<1x64xf32>
      %y = arith.addf %x, %wide : tensor<1x64xf32>
      return %y : tensor<1x64xf32>
    }"""
    weight = np.arange(64).astype(ml_dtypes.bfloat16)[None]
    file = write(tmp_path / "w.gguf", {"unused": np.ones(32, np.int8), "w": weight})
    analysis = ii.analyze(source, parameters=file)
    assert np.array_equal(analysis.constant("w").ravel(), weight[0])
    assert analysis.value_stats()["max"].tolist() == [63]
    assert result(analysis) == pytest.approx(X[0] + np.arange(64), abs=1e-3)
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(ii.InsightError, match="cut short"):
        analysis.constant("w")


def test_a_rewrite_with_the_same_size_and_time_is_noticed(tmp_path):
    file = write(tmp_path / "w.safetensors")
    analysis, before = ii.analyze(SOURCE, parameters=file), file.stat()
    analysis.value_stats()

    def rewrite(change):
        write(file, {name: change(one) for name, one in WEIGHTS.items()})
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    rewrite(np.negative)
    assert analysis.value_stats()["max"].tolist() == [-one.min() for one in WEIGHTS.values()]
    saved = analysis.save(tmp_path / "a.insight")
    rewrite(np.transpose)
    with pytest.raises(ii.InsightError, match="needs to be 64x128xf32"):
        analysis.constant("fc1.weight")
    file.unlink()
    assert ii.load(saved).value_stats()["max"].tolist() == [-one.min() for one in WEIGHTS.values()]
