"""`iree-insight tune`."""

import json
import re

import onnx
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from tests.tuning import programs
from tests.tuning.helpers import normal, run_written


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


def test_the_command_writes_the_folder(tmp_path):
    onnx.save(programs.matmul(rows="rows"), tmp_path / "m.onnx")
    words = [tmp_path / "m.onnx", "--at=rows=8", "--budget=1", "-o", tmp_path / "out"]
    result = CliRunner().invoke(main, ["tune", *map(str, words), "--format=json"])
    assert (result.exit_code, type(json.loads(result.stdout))) == (0, list)
    assert "too short" in result.stderr
    assert run_written(tmp_path / "out", normal(5, 128)).shape == (5, 192)
