"""The command line: what it prints, and its exit status."""

import csv
import hashlib
import io
import json
import os
import subprocess
from importlib import metadata
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.cli.output import print_frame
from iree_insight.toolchain import health
from tests.inputs import CASES, program, run

IREE = metadata.version("iree-base-compiler")
DYNAMIC = CASES / "stream/dynamic_batch.mlir"


def cli(*arguments, status=0):
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status == 2 else result.stdout


def figures(*arguments):
    rows = json.loads(cli("stats", "--format", "json", *arguments))
    return {row["key"]: row["value"] for row in rows}


def test_the_report_of_pinned_minilm(minilm, tmp_path):
    pins = ("--pin", "batch_size=1", "--pin", "sequence_length=128")
    said = cli("report", minilm, *pins, "-o", tmp_path / "r.html")
    rows = [line.split() for line in said.splitlines()]
    assert ["Constants", *["89,671,680", "B", "(85.52", "MiB)"] * 2] in rows
    assert ["Dispatches", "100", "100"] in rows
    assert ["Executables", "13", "13"] in rows
    page = (tmp_path / "r.html").read_text()
    digest = hashlib.sha256(minilm.read_bytes()).hexdigest()
    for fact in (
        "85.52 MiB",
        "89,671,680 B",
        digest,
        "target-cpu=host",
        f"iree-base-compiler {IREE}",
    ):
        assert fact in page


def test_unknown_is_not_zero():
    assert figures(DYNAMIC)["allocated_bytes"] is None
    assert "allocated_bytes,\n" in cli("stats", DYNAMIC, "--format", "csv")
    overview = cli("stats", DYNAMIC)
    assert ["Allocated", "in", "a", "call", "unknown", "minimum", "0", "B"] in [
        line.split() for line in overview.splitlines()
    ]
    assert "--at arg0_dim0=N" in overview


def test_at_binds_a_source_and_a_saved_file(tmp_path):
    saved = tmp_path / "saved.INSIGHT"
    assert figures(DYNAMIC, "--at", "arg0_dim0=10", "--save", saved)["allocated_bytes"] == 23040
    assert figures(saved, "--at", "arg0_dim0=20", "--function", "main")["allocated_bytes"] == 46080
    assert "compiled already" in cli("stats", saved, "--", "--iree-opt-level=O2", status=2)


def test_flags_follow_two_dashes():
    source = CASES / "stream/folded_weight.mlir"
    assert figures(source)["init_dispatches"] == 0
    assert figures(source, "--", "--iree-opt-const-eval=false")["init_dispatches"] == 1


def test_every_frame_prints_in_every_format(tmp_path):
    analysis = ii.analyze(model := CASES / "stream/folded_weight.mlir")
    analysis.verify(reference=analysis)
    analysis.benchmark(against=analysis)
    saved = analysis.save(tmp_path / "run.insight")
    [choices] = (
        p.type.choices for p in main.get_command(None, "stats").params if p.name == "frame"
    )
    printed = {}
    for frame in choices:
        source = saved if frame in ("verification", "layer_times") else model
        rows = json.loads(cli("stats", source, "--frame", frame, "--format", "json"))
        printed[frame] = rows
        text = cli("stats", source, "--frame", frame, "--format", "csv")
        headings, *lines = csv.reader(io.StringIO(text))
        assert len(lines) == len(rows)
        assert all([*row] == headings for row in rows)
        assert cli("stats", source, "--frame", frame).split()[: len(headings)] == headings
    # The model has a weight, a folded transpose and a product, so these cannot be empty.
    assert all(printed[frame] for frame in ("constants", "const_eval", "commands", "executables"))


def test_stock_text_is_alone_on_standard_output():
    text = cli("stats", CASES / "stream/loop.mlir", "--stock", "json")
    assert json.loads(text)["stream-aggregate"]["execution"]["dispatch-count"] == 1


def test_names_stay_text(capsys):
    names = ["=1+1", "+x", "-x", "@x", "[bold]x\x1b[31m"]
    frame = pd.DataFrame({"name": names, "delta": [-1] * 5})
    print_frame(frame, "csv")
    rows = [*csv.reader(io.StringIO(capsys.readouterr().out))][1:]
    assert rows[:4] == [[f"'{name}", "-1"] for name in names[:4]]
    print_frame(frame, "table")
    assert r"[bold]x\x1b[31m" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.onnx"], "no such file"),
        ([DYNAMIC, "--at", "batch=1"], "The choices are: arg0_dim0"),
        ([DYNAMIC, "--at", "batch"], "NAME=N"),
        ([DYNAMIC, "--at", "n=1", "--at", "n=2"], "both 1 and 2"),
        ([DYNAMIC, "--function", "other"], "The choices are: main"),
        ([DYNAMIC, "second.mlir"], "Unexpected argument"),
        ([DYNAMIC, "--stock", "csv", "--frame", "constants"], "leave out"),
        ([DYNAMIC, "--save", "/no/such/folder/x.insight"], "Cannot write"),
    ],
)
def test_bad_input_exits_2(arguments, cause):
    assert cause in cli("stats", *arguments, status=2)


@pytest.mark.parametrize("words", ["stats --save", "report -o", "sweep -o", "matrix --save"])
def test_no_output_replaces_its_input(words, tmp_path):
    source = tmp_path / "model.mlir"
    source.write_text(DYNAMIC.read_text())
    assert "would overwrite the input" in cli(*words.split(), source, source, status=2)
    assert source.read_text() == DYNAMIC.read_text()


def test_a_failed_compile_has_no_traceback_and_offers_its_log(tmp_path):
    (tmp_path / "bad.mlir").write_text("func.func @f( {")
    finished = run("iree-insight", "report", "bad.mlir", cwd=tmp_path, check=False)
    assert finished.returncode == 2
    assert finished.stderr.startswith("error: Cannot parse bad.mlir")
    assert "--log" in finished.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bad.mlir"]
    assert "bad.mlir:1:14: error" in cli("--log", "stats", tmp_path / "bad.mlir", status=2)


def test_an_awkward_standard_output_gives_no_traceback():
    command = ["stats", CASES / "stream/folded_weight.mlir", "--frame", "const_eval"]
    assert (
        "folded"
        in run("iree-insight", *command, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    )
    with Path("/dev/full").open("w") as full:
        ended = subprocess.run(
            [program("iree-insight"), *command], stdout=full, stderr=subprocess.PIPE
        )
    assert (ended.returncode, ended.stderr) == (2, b"error: [Errno 28] No space left on device\n")


def test_doctor(monkeypatch):
    said = " ".join(cli("doctor").split())
    assert f"iree-base-compiler ok {IREE}" in said
    assert "onnxruntime ok" in said
    assert "ziglang ok 0.17.1 (LLVM 22" in said
    real = health.installed
    monkeypatch.setattr(health, "installed", lambda name: "3.99" if "iree" in name else real(name))
    assert "iree-base-compiler untested 3.99" in " ".join(cli("doctor").split())
    monkeypatch.setattr(health, "installed", lambda name: None if name == "onnx" else real(name))
    assert "Missing or broken: onnx" in cli("doctor", status=2)


def test_the_cache_is_shown_and_cleared(empty_cache, monkeypatch):
    monkeypatch.delenv("IREE_INSIGHT_CACHE_LIMIT", raising=False)
    cli("stats", DYNAMIC)
    assert f"{empty_cache}: 2 entries" in cli("cache")
    assert "0 entries, 0 B of 2.00 GiB" in cli("cache", "--clear")
