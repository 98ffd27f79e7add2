"""Weight files, through IREE's own readers. Expected values come from numpy."""

import numpy as np
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.experiment import run as measure
from iree_insight.toolchain import runtime
from tests.inputs import run
from tests.model.weight_files import SOURCE, WEIGHTS, write

X = np.linspace(-1, 1, 64, dtype=np.float32)[None]
EXPECTED = pytest.approx((X @ WEIGHTS["fc1.weight"] @ WEIGHTS["fc2.weight"])[0], abs=1e-2)


def result(analysis):
    with measure.prepared(analysis._invocation, inputs=[X]) as runnable:
        return runtime.outputs(runnable.call)[0]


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
    # With no cache and no overhead, and arithmetic to spare, time follows the bytes that move.
    caches = {f"L{level}_CACHE_SIZE_IN_BYTES": 1 for level in (1, 2, 3)}
    device = analysis.at(device="cortex-a76").device.replace(
        **caches, DISPATCH_OVERHEAD_IN_NS=0, MEMORY_BANDWIDTH_IN_GB_PER_S=0.1
    )
    analysis = analysis.at(device=device)
    int8 = analysis.storage_options().set_index("format").loc["int8"]
    elements = sum(one.size for one in WEIGHTS.values())
    saved = 3 * elements - 2 * 4  # Each tensor has a scale.
    assert int8.required_bytes == analysis.resident.required_bytes - saved
    assert int8.required_bytes_delta == -saved
    moved = analysis.estimate()["bytes"].sum()
    assert int8.time_ratio == pytest.approx((moved - saved) / moved, rel=0.01)
    assert int8.predicted_s == pytest.approx(
        int8.time_ratio * analysis.estimate().predicted_s.sum()
    )
    scaled = [one.astype(float) / np.abs(one).max() * 127 for one in WEIGHTS.values()]
    worst = max(np.abs(one - np.rint(one)).max() for one in scaled) / 127
    assert int8.relative_error == pytest.approx(worst)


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
