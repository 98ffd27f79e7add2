"""No output loses a file of the user's, and a folder is wholly old or wholly new."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.output_folder import BUNDLE, REPRODUCERS, TUNED, output_folder
from tests.inputs import CASES, run
from tests.tuning.programs import matmul

SOURCE = CASES / "stream/folded_weight.mlir"


def write(folder, kind, **files):
    with output_folder(folder, kind) as (draft, _):
        for name, text in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text)


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def cli(*words):
    result = CliRunner().invoke(main, [*map(str, words)])
    assert result.exit_code == 2, result.output
    return result.output


OLD = {"run.flags": "old", "module.vmfb": "old", "input0.bin": "old", "specs/a.mlir": "old"}
NEW = {"run.flags": "new", "module.vmfb": "new", "input1.bin": "new"}


def test_the_manifest_is_one_that_sha256sum_reads(tmp_path):
    write(tmp_path / "a/b", BUNDLE, **OLD)
    assert run("sha256sum", "-c", "iree-insight.sha256", cwd=tmp_path / "a/b").stdout.count(
        ": OK"
    ) == len(OLD)


@pytest.mark.parametrize(("kind", "mark"), [(BUNDLE, "run.flags"), (TUNED, "model.mlirbc")])
def test_a_folder_is_replaced_only_by_its_own_kind(kind, mark, tmp_path):
    write(tmp_path, kind, **{mark: "kept"})
    before = contents(tmp_path)
    assert f"holds {kind.noun}" in cli("triage", SOURCE, "-o", tmp_path)
    assert contents(tmp_path) == before


def test_a_folder_keeps_a_file_that_is_being_read(tmp_path):
    write(tmp_path, REPRODUCERS, **{"1-op.mlir": SOURCE.read_text()})
    before = contents(tmp_path)
    assert "would overwrite the input" in cli("triage", tmp_path / "1-op.mlir", "-o", tmp_path)
    with pytest.raises(ii.InsightError, match="would overwrite the input"):
        ii.triage(tmp_path / "1-op.mlir", folder=tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError(28, "No space left on device")])
@pytest.mark.parametrize("step", range(9))
def test_a_fault_at_any_move_leaves_the_old_folder(step, fault, tmp_path, monkeypatch):
    write(tmp_path, BUNDLE, **OLD)
    (tmp_path / "notes.txt").write_text("mine")
    before, steps, rename = contents(tmp_path), iter(range(99)), Path.rename

    def failing(source, destination):
        moved = rename(source, destination)
        if next(steps) == step:
            raise fault
        return moved

    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, ii.InsightError)):
        patch.setattr(Path, "rename", failing)
        write(tmp_path, BUNDLE, **NEW)
    assert contents(tmp_path) == before
    write(tmp_path, BUNDLE, **NEW)
    assert contents(tmp_path).keys() == {*NEW, "notes.txt", "iree-insight.sha256"}


def test_a_draft_on_a_full_disk_replaces_nothing(tmp_path, monkeypatch):
    write(tmp_path, BUNDLE, **OLD)
    before, full = contents(tmp_path), shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    with pytest.raises(ii.InsightError, match="has 0 B free"):
        write(tmp_path, BUNDLE, **NEW)
    assert contents(tmp_path) == before


def test_a_module_that_was_built_from_older_files_goes_with_them(tmp_path):
    write(tmp_path, TUNED, **{"model.mlirbc": "old"})
    (tmp_path / "model.vmfb").write_text("built from the old")
    write(tmp_path, TUNED, **{"model.mlirbc": "new"})
    assert contents(tmp_path).keys() == {"model.mlirbc", "iree-insight.sha256"}


def test_another_kinds_manifest_does_not_give_up_the_users_module(tmp_path):
    write(tmp_path, REPRODUCERS, **{"1-op.mlir": "mended since"})
    (tmp_path / "1-op.mlir").unlink()
    (tmp_path / "model.vmfb").write_text("mine")
    write(tmp_path, TUNED, **{"model.mlirbc": "new"})
    assert (tmp_path / "model.vmfb").read_text() == "mine"


def test_a_manifest_cannot_name_a_file_outside_its_folder(tmp_path):
    write(folder := tmp_path / "out", BUNDLE, **OLD)
    (tmp_path / "mine").write_text("old")
    manifest = folder / "iree-insight.sha256"
    manifest.write_text(manifest.read_text().replace("input0.bin", "../mine"))
    write(folder, BUNDLE, **NEW)
    assert (tmp_path / "mine").read_text() == "old"


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
@pytest.mark.parametrize(
    "words",
    [
        "stats m.mlir --parameters w.safetensors --save {w.safetensors}",
        "report m.mlir -o {inner.txt} -- @outer.txt",
        "report m.mlir -o {spec.mlir} -- --iree-codegen-tuning-spec-path=spec.mlir",
        "sweep m.mlir --device device.json -o {device.json}",
        "tune m.mlir -o out --inputs x.npz --report {x.npz}",
        "matrix k.c --save {k.h}",
        "stats m.onnx --save {m.data}",
    ],
)
def test_no_output_is_a_file_that_the_command_reads(words, link, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(SOURCE, "m.mlir")
    texts = {"outer.txt": "@inner.txt", "inner.txt": "--iree-opt-level=O1", "k.h": "int n;"}
    texts |= {"k.c": '#include "k.h"', "spec.mlir": "module {}", "w.safetensors": "weights"}
    for name, text in texts.items():
        Path(name).write_text(text)
    ii.DeviceDesc(0, "CPU").write("device.json")
    np.savez("x.npz", x=np.ones(1))
    onnx.save(matmul(), "m.onnx", save_as_external_data=True, location="m.data")
    head, _, rest = words.partition("{")
    name, _, tail = rest.partition("}")
    if link:
        link(name, "alias")
    before = contents(tmp_path)
    assert "would overwrite the input" in cli(*f"{head}{'alias' if link else name}{tail}".split())
    assert contents(tmp_path) == before


def test_two_outputs_cannot_be_one_file(tmp_path):
    assert "for two outputs" in cli("sweep", SOURCE, "-o", tmp_path / "x", "--save", tmp_path / "x")


def test_a_result_does_not_write_over_its_own_source(tmp_path):
    source = shutil.copyfile(SOURCE, tmp_path / "m.mlir")
    analysis = ii.analyze(source)
    for result in (analysis, ii.compare(analysis, analysis), analysis.widget()):
        for output in (result.save, result.to_html):
            with pytest.raises(ii.InsightError, match="would overwrite the input"):
                output(source)
    assert source.read_text() == SOURCE.read_text()
    saved = analysis.save(tmp_path / "a.insight")
    assert ii.load(saved).save(saved) == saved
