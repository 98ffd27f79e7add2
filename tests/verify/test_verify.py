"""`verify` against real IREE and ONNX Runtime, on models whose faults are known."""

import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.toolchain import process
from tests.inputs import PIN, run
from tests.verify import models
from tests.verify.models import FAULTS, LAYERS, chain, normal


def diverging(rows):
    return rows[rows["status"] == "diverges"]


def matched(rows):
    return (rows["status"] != "unmatched").mean()


@pytest.fixture(scope="module")
def sound():
    return ii.analyze(chain())


def test_a_sound_model_agrees_in_every_layer(sound):
    rows = sound.verify()
    assert (rows.attrs["passed"], rows.attrs["reproducer"]) == (True, None)
    assert set(rows["status"]) == {"agrees"}
    assert list(rows["kind"]) == ["intermediate"] * (len(rows) - 1) + ["output"]
    assert list(dict.fromkeys(rows["layer"])) == [f"layer{n}" for n in range(LAYERS)]
    commands = sound.commands.set_index("command_id").loc[rows["command_id"]]
    assert list(commands["layer"]) == list(rows["layer"])


@pytest.mark.parametrize("seed", range(50))
def test_the_first_row_that_diverges_is_the_layer_with_the_fault(sound, seed):
    """A fault in the reference needs no compile, so only every seventh is in IREE's model.

    IREE would fold a transpose into the next layer's dispatch, where its error would then arise.
    """
    random = np.random.default_rng(seed)
    layer, fault = int(random.integers(LAYERS)), FAULTS[random.integers(len(FAULTS))]
    faulty = chain({layer: fault})
    is_ours = seed % 7 == 0 and fault != "transposed"
    ours, theirs = (ii.analyze(faulty), chain()) if is_ours else (sound, faulty)
    rows = ours.verify(reference=theirs, reproducer=False)
    assert not rows.attrs["passed"], fault
    assert list(diverging(rows)["layer"]) == [f"layer{layer}"], fault
    assert set(rows.loc[: diverging(rows).index[0] - 1, "status"]) <= {"agrees", "unmatched"}


@pytest.mark.parametrize(
    ("fault", "cause", "detail"),
    [
        ("one weight", "few wrong elements", "within [:, 5]"),
        ("shuffled", "reordered", "in another order"),
        ("transposed", "reordered", "in another order"),
        ("NaN", "NaN", "In the reference alone, 32 of 1,024 elements are NaN, within [:, 5]"),
        ("noise", "lost precision", "in both directions"),
        ("no bias", "other values", "It is off by"),
    ],
)
def test_the_kind_of_difference_is_named(sound, fault, cause, detail):
    rows = sound.verify(reference=chain({1: fault}), reproducer=False)
    [(_, row)] = diverging(rows).iterrows()
    assert row["cause"] == cause
    assert detail in row["detail"]


def test_two_faults_both_diverge_and_what_lies_between_only_inherits(sound):
    rows = sound.verify(reference=chain({1: "scaled", 5: "no bias"}), reproducer=False)
    assert list(diverging(rows)["layer"]) == ["layer1", "layer5"]
    between = rows[rows["layer"] == "layer3"].iloc[-1]
    assert between["status"] == "inherited"
    assert between["own_error"] < 1e-5 < 1e-3 < between["error"]


def test_a_tolerance_decides_what_is_a_fault(sound):
    assert sound.verify(reference=chain({1: "noise"}), tolerance=0.1).attrs["passed"]


def test_a_nan_of_the_models_own_is_placed_and_proves_nothing():
    rows = ii.analyze(models.nan_midway()).verify()
    first = rows[rows["nans"] > 0].iloc[0]
    assert ("/root/Sqrt" in first["source"], first["cause"]) == (True, "NaN")
    assert "The reference has them too" in first["detail"]
    assert (rows.attrs["passed"], rows.iloc[-1]["status"]) == (False, "unmatched")
    assert diverging(rows).empty


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rewrites": "channels-last"},
        {"flags": ["--iree-opt-data-tiling", "--iree-global-opt-use-im2col-for-convs"]},
    ],
    ids=["padded", "channels last", "data-tiled"],
)
def test_tensors_are_matched_through_padding_and_layouts(options):
    rows = ii.analyze(models.convolutions(), **options).verify()
    assert rows.attrs["passed"]
    assert {"act", "act1"} <= set(rows.loc[rows["status"] == "agrees", "name"])
    assert diverging(rows).empty


def test_another_analysis_tells_which_layer_changed(sound):
    rows = sound.verify(reference=ii.analyze(chain({5: "scaled"})), reproducer=False)
    assert list(diverging(rows)["layer"]) == ["layer5"]


def test_a_flag_that_keeps_the_answers_is_no_alarm(sound):
    flags = ["--iree-opt-data-tiling", "--iree-execution-model=async-external"]
    rows = ii.analyze(chain(), flags=flags).verify(reference=sound)
    assert rows.attrs["passed"]
    assert diverging(rows).empty
    assert {f"layer{n}" for n in range(LAYERS)} <= set(rows.query("status == 'agrees'")["layer"])


def test_a_function_and_saved_outputs_serve_mlir(tmp_path):
    analysis, a, b = ii.analyze(models.matmul(4, 8, 6)), normal(4, 8), normal(8, 6)
    assert analysis.verify(reference=np.matmul).attrs["passed"]
    np.savez(tmp_path / "right.npz", a @ b)
    assert analysis.verify([a, b], reference=tmp_path / "right.npz").attrs["passed"]
    wrong = a @ b
    wrong[2, 3] += 1
    [(_, row)] = analysis.verify([a, b], reference=[wrong], reproducer=False).iterrows()
    assert (row["status"], row["command_id"]) == ("diverges", 0)
    assert "at [2, 3]" in row["detail"]


def test_an_output_inherits_only_from_one_that_it_is_made_of():
    nodes = [
        models.node("MatMul", "x w", "first"),
        models.node("MatMul", "first w", "second"),
        models.node("MatMul", "w x", "apart"),
    ]
    x, w = normal(8, 8), normal(8, 8, seed=1)
    analysis = ii.analyze(models.model(nodes, {"x": x}, {"w": w}, ("second", "first", "apart")))
    rows = analysis.verify([x], reference=[2 * x @ w @ w, 2 * x @ w, x], reproducer=False)
    statuses = rows.set_index("name").loc[["output 0", "output 1", "output 2"], "status"]
    assert statuses.tolist() == ["inherited", "diverges", "diverges"]


def remembering(gain):
    kind = "tensor<32xf16>"
    return ii.analyze(f"""
    util.global private mutable @last = dense<0.0> : {kind}
    func.func @main(%x: {kind}) -> {kind} {{
      %last = util.global.load @last : {kind}
      %gain = arith.constant dense<{gain}> : {kind}
      %echo = arith.mulf %last, %gain : {kind}
      %y = arith.addf %x, %echo : {kind}
      util.global.store %y, @last : {kind}
      return %y : {kind}
    }}""")


def test_a_fault_that_only_a_second_call_shows_is_no_rounding():
    rows = remembering(0.5).verify(reference=remembering(0.75), reproducer=False)
    assert not rows.attrs["passed"]
    assert list(diverging(rows)["name"]) == ["output 0 of a second call"]


def test_a_module_that_has_lost_its_state_does_not_pass():
    kind = "tensor<32xf16>"
    stateless = f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}"
    rows = ii.analyze(stateless).verify(reference=remembering(0.5), reproducer=False)
    assert not rows.attrs["passed"]
    assert rows["status"].tolist() == ["agrees", "diverges"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "MLIR, which has no framework"),
        ({"reference": [np.zeros((4, 6))]}, "on the inputs that gave them"),
        ({"reference": lambda a, b: (a, b)}, "from the module is 1, and from the function 2"),
        ({"reference": lambda a, b: "text"}, "gives a str"),
        ({"reference": lambda a, b: a + b}, "the function, raised ValueError: operands could not"),
        ({"reference": chain()}, "takes 1 input, and the module takes 2"),
        ({"reference": np.matmul, "tolerance": -1}, "tolerance must be"),
    ],
)
def test_bad_requests_name_their_cause(options, message):
    with pytest.raises(ii.InsightError, match=message):
        ii.analyze(models.matmul(4, 8, 6)).verify(**options)


def test_onnxs_own_evaluator_serves_without_the_runtime(sound, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['onnxruntime'] = None\n")
    monkeypatch.syspath_prepend(tmp_path)
    rows = sound.verify()
    assert rows.attrs["reference"] == "ONNX's reference evaluator"
    assert set(rows["status"]) == {"agrees"}


def test_the_reproducer_gives_the_dispatchs_result_from_its_real_inputs(sound, tmp_path):
    x = normal(32, 32, seed=5)
    rows = sound.verify([x], reference=chain({0: "scaled"}), reproducer=tmp_path / "out")
    folder = Path(rows.attrs["reproducer"])
    assert "HOLDS YOUR DATA" in (folder / "HOLDS-YOUR-DATA.txt").read_text()
    assert x.tobytes() in [file.read_bytes() for file in folder.glob("input*.bin")]
    run("iree-compile", "dispatch.mlir", "@flags.txt", "-o", "dispatch.vmfb", cwd=folder)
    run("iree-run-module", "--flagfile=run.txt", "--output=@again.npy", cwd=folder)
    weights = {one.name: onnx.numpy_helper.to_array(one) for one in chain().graph.initializer}
    expected = np.maximum(x @ weights["w0"] + weights["b0"], 0)
    np.testing.assert_allclose(np.load(folder / "again.npy"), expected, atol=1e-5)
    assert (folder / "actual.bin").read_bytes() == np.load(folder / "again.npy").tobytes()


def test_the_result_is_saved_as_figures_and_becomes_a_finding(tmp_path, monkeypatch):
    analysis = ii.analyze(chain())
    rows = analysis.verify(reference=chain({1: "NaN"}), reproducer=False)
    path = analysis.save(tmp_path / "checked.insight")
    monkeypatch.setattr(process.subprocess, "Popen", None)
    loaded = ii.load(path)
    pd.testing.assert_frame_equal(loaded.verification, rows)
    first = loaded.findings.iloc[0]
    assert (first["rule"], first["count"]) == ("wrong_answers", 1)
    body = json.loads(zipfile.ZipFile(path).read("body.json"))
    [kept] = (one for one in body["attachments"] if one["kind"] == "verification")
    assert len(json.dumps(kept)) < 400 * len(rows)


def test_the_command_exits_1_if_the_answers_differ(tmp_path):
    onnx.save(chain(), good := tmp_path / "good.onnx")
    onnx.save(chain({3: "scaled"}), bad := tmp_path / "bad.onnx")
    agreed = CliRunner().invoke(main, ["verify", str(good)])
    assert (agreed.exit_code, "agree with ONNX Runtime" in agreed.output) == (0, True)
    words = ["verify", str(good), "--reference", str(bad), "--reproducer", str(tmp_path / "out")]
    differed = CliRunner().invoke(main, words)
    assert (differed.exit_code, "/layer3/" in differed.output) == (1, True)


def test_rounding_that_grows_through_quantized_minilm_is_no_alarm(quantized_minilm):
    rows = ii.analyze(quantized_minilm, pin=PIN).verify()
    assert rows.attrs["passed"]
    assert diverging(rows).empty
    assert matched(rows) >= 0.85
    assert rows["own_error"].max() < rows["error"].max() / 10
