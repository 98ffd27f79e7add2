"""Bundles, run by IREE's own tools where our package cannot be imported."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.toolchain.programs import iree_program
from tests.inputs import CASES
from tests.model.test_codegen import ONE_REFUSED

WEIGHT = np.random.default_rng(0).uniform(1, 2, (32, 32)).astype(np.float32)
SOURCE = f"""
func.func @project(%x: tensor<?x32xf32>) -> tensor<?x32xf32> {{
  %w = arith.constant dense<"0x{WEIGHT.tobytes().hex()}"> : tensor<32x32xf32>
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x32xf32>
  %empty = tensor.empty(%rows) : tensor<?x32xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x32xf32>) -> tensor<?x32xf32>
  %y = linalg.matmul ins(%x, %w : tensor<?x32xf32>, tensor<32x32xf32>)
    outs(%zeros : tensor<?x32xf32>) -> tensor<?x32xf32>
  return %y : tensor<?x32xf32>
}}
"""


@pytest.fixture(scope="module")
def analysis():
    return ii.analyze(SOURCE).at(shapes=[(5, 32)])


def follow(folder, heading, *more, check=True):
    """Runs the README's command with the native tool, and with no Python in its environment."""
    lines = (folder / "README.txt").read_text().splitlines()
    tool, *words = shlex.split(lines[lines.index(heading) + 1])
    native = Path(iree_program(tool))
    assert sys.platform != "linux" or native.read_bytes()[:4] == b"\x7fELF"
    done = subprocess.run(
        [native, *words, *more], cwd=folder, env={}, capture_output=True, text=True
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def test_a_model_runs_after_its_folder_has_moved(analysis, tmp_path):
    folder = Path(shutil.move(analysis.bundle(tmp_path / "made"), tmp_path / "another place"))
    follow(folder, "Run it:", "--output=@y.npy")
    x = np.fromfile(folder / "input0.bin", np.float32).reshape(5, 32)
    np.testing.assert_allclose(np.load(folder / "y.npy"), x @ WEIGHT, rtol=1e-5)
    follow(folder, "Record a profile:")
    assert analysis.commands["symbol"][0].encode() in (folder / "run.ireeprof").read_bytes()


def test_a_dispatch_compiles_and_runs_without_weights(analysis, tmp_path):
    analysis.bundle(tmp_path, 0)
    row = WEIGHT[0].tobytes()
    for file in tmp_path.iterdir():
        data = file.read_bytes()
        assert row not in data
        assert row.hex().encode() not in data.lower()
    follow(tmp_path, "Run it:")
    (tmp_path / "module.vmfb").unlink()
    follow(tmp_path, "Compile it:")
    follow(tmp_path, "Run it:", "--output=@y.bin")
    filler = np.frombuffer(b"\x3c" * 4, np.float32)[0]
    y = np.fromfile(tmp_path / "y.bin", np.float32)
    np.testing.assert_allclose(y, np.full(5 * 32, 32 * filler**2), rtol=1e-5)


def test_only_an_earlier_bundle_is_replaced(analysis, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    analysis.bundle(tmp_path)
    analysis.bundle(tmp_path, 0)
    assert not (tmp_path / "input0.bin").exists()
    (tmp_path / "run.flags").write_text("edited")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(ii.InsightError, match=r"would overwrite .*run\.flags"):
        analysis.bundle(tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    assert before[tmp_path / "notes.txt"] == b"mine"
    with pytest.raises(ii.InsightError, match="is a file"):
        analysis.bundle(tmp_path / "notes.txt")


def test_inputs_that_the_disk_has_no_room_for_are_not_made(analysis, tmp_path):
    with pytest.raises(ii.InsightError, match=r"This needs 128\.00 TiB, and the disk"):
        analysis.at(shapes=[(1 << 40, 32)]).bundle(tmp_path / "new")
    assert [*tmp_path.iterdir()] == []


def test_a_line_break_in_a_name_starts_no_line(tmp_path):
    source = tmp_path / "m\n    rm -rf ~.mlir"
    source.write_text(SOURCE)
    folder = ii.analyze(source).at(shapes=[(5, 32)]).bundle(tmp_path / "run")
    assert (folder / "README.txt").read_text().startswith("m\\n    rm -rf ~.mlir: @project")


def test_an_unbound_dimension_is_named_and_nothing_is_written(tmp_path):
    unbound = ii.analyze(SOURCE)
    for command_id in (None, 0):
        with pytest.raises(ii.InsightError, match=next(iter(unbound.dims))):
            unbound.bundle(tmp_path / "new", command_id)
    assert not (tmp_path / "new").exists()


def test_the_command_bundles_for_a_gpu(tmp_path):
    source = str(CASES / "codegen/matmul_f16.mlir")
    words = [
        "bundle",
        source,
        "-o",
        str(tmp_path),
        "--command-id=0",
        "--",
        "--iree-rocm-target=gfx942",
    ]
    result = CliRunner().invoke(main, words)
    assert "iree-run-module --flagfile=run.flags" in result.output
    assert "--device=hip" in (tmp_path / "run.flags").read_text().split()
    assert b"gfx942" in (tmp_path / "module.vmfb").read_bytes()


def test_a_dispatch_that_iree_refuses_is_its_own_reproducer(tmp_path):
    refused = ii.analyze(CASES / "codegen/matmul_f16.mlir", flags="--iree-cuda-target=sm_90")
    with pytest.warns(UserWarning, match="has no module"):
        refused.bundle(tmp_path, 0)
    again = follow(tmp_path, "Compile it:", check=False)
    cause = again.stderr.partition("error: ")[2][:25]
    assert cause
    assert cause in (tmp_path / "error.txt").read_text()


def test_the_command_binds_the_scalar_argument_that_its_error_names(tmp_path):
    source = tmp_path / "head.mlir"
    source.write_text("""func.func @main(%x: tensor<16xf32>, %n: index) -> tensor<?xf32> {
      %head = tensor.extract_slice %x[0] [%n] [1] : tensor<16xf32> to tensor<?xf32>
      %sum = arith.addf %head, %head : tensor<?xf32>
      return %sum : tensor<?xf32>
    }""")
    command = ["bundle", str(source), "-o", str(tmp_path / "run")]
    assert "needs a value for arg1" in CliRunner().invoke(main, command).output
    assert CliRunner().invoke(main, [*command, "--at", "arg1=5"]).exit_code == 0
    assert "5xf32=" in follow(tmp_path / "run", "Run it:").stdout
    assert "at arg1=5" in (tmp_path / "run/README.txt").read_text()


def test_a_write_outside_the_workgroups_fails_in_the_bundle_too(tmp_path):
    refused = ii.analyze(ONE_REFUSED)
    commands = refused.commands
    [id] = commands["command_id"][commands["symbol"].str.contains("softmax", na=False)]
    with pytest.warns(UserWarning, match="restricted to workgroup"):
        refused.bundle(tmp_path, id)
    assert "restricted to workgroup" in follow(tmp_path, "Compile it:", check=False).stderr


def test_a_dispatch_of_another_function_says_so(tmp_path):
    both = ii.analyze("func.func @first() { return }" + SOURCE)
    with pytest.raises(ii.InsightError, match="this call does not run it"):
        both.bundle(tmp_path, 0)
