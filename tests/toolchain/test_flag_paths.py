"""A flag's files and folders are part of a compile, and its other values are not paths."""

import shlex
from pathlib import Path

import pytest

import iree_insight as ii
from iree_insight.toolchain.flag_file import write_flag_file
from iree_insight.toolchain.flags import named_files, with_file
from tests.inputs import HOST_FLAGS, run

SOURCES_FROM = "--iree-hal-substitute-executable-sources-from"
ADD = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = arith.addf %x, %x : tensor<8xf32>
  return %y : tensor<8xf32>
}"""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(flags):
    Path("out").mkdir()
    write_flag_file(flags, Path("out"))
    return shlex.split(Path("out/flags.txt").read_text())


@pytest.mark.parametrize("make", [Path.touch, Path.mkdir])
def test_a_value_that_is_no_path_names_no_file(make):
    for name in ("host", "O2", "local", "llvm-cpu", "canonicalize", "hwfc", "intel", "model"):
        make(Path(name))
    plain = [
        *("--iree-llvmcpu-target-cpu=host", "--iree-opt-level", "O2"),
        *("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"),
        "--iree-preprocessing-pass-pipeline=builtin.module(canonicalize,some{filter-layout=hwfc})",
        "--an-option-of-another-release=intel",
    ]
    Path("w.irpa").touch()
    flags = [*plain, "--iree-parameter-import=model=w.irpa"]
    assert named_files(flags) == [Path("w.irpa")]
    assert written(flags) == [*plain, "--iree-parameter-import=model=file0-w.irpa"]


def test_a_file_is_renamed_only_where_it_is_a_path():
    Path("host").write_text("spec")
    cpu = "--iree-llvmcpu-target-cpu=host"
    assert written([cpu, "--iree-codegen-tuning-spec-path", "host"])[::2] == [cpu, "file0-host"]
    assert with_file(cpu, "host", "copy") == cpu


@pytest.mark.parametrize(
    "form",
    [
        "--iree-codegen-transform-dialect-library={}@main",
        "--iree-link-bitcode=x86_64={},other.bc",
        "--iree-hal-substitute-executable-source=main_dispatch_0={}",
        "--iree-preprocessing-pass-pipeline=builtin.module(a{{transform-spec-path={} b=1}})",
    ],
)
def test_a_file_travels_from_inside_a_value(form):
    Path("spec").write_text("text")
    assert written([form.format("./spec")]) == [form.format("file0-spec")]
    assert Path("out/file0-spec").read_text() == "text"


def test_a_folder_that_is_read_travels_and_one_that_is_written_does_not():
    for folder in ("kernels/more", "dumps"):
        Path(folder).mkdir(parents=True)
        Path(folder, "a.mlir").write_text(folder)
    dump, search = (
        "--iree-hal-dump-executable-files-to=dumps",
        "--iree-hal-executable-object-search",
    )
    assert written([dump, f"{search}-path=kernels"]) == [dump, f"{search}-path=file0-kernels"]
    assert Path("out/file0-kernels/more/a.mlir").read_text() == "kernels/more"


def test_a_change_in_a_named_folder_is_compiled():
    Path("add.mlir").write_text(ADD)
    dump = "--iree-hal-dump-executable-sources-to=dumped"
    run("iree-compile", "add.mlir", *HOST_FLAGS, dump, "--compile-to=executable-targets")
    (dumped,) = Path("dumped").iterdir()
    Path("kernels").mkdir()
    kernel, flags = Path("kernels/main_dispatch_0.mlir"), [f"{SOURCES_FROM}=kernels"]

    def analysed():
        analysis = ii.analyze("add.mlir", flags=flags)
        return analysis, analysis.ir(0, "configured")

    empty, text = analysed()
    assert "arith.addf" in text
    kernel.write_text(dumped.read_text().replace("arith.addf", "arith.mulf"))
    with pytest.raises(ii.InsightError, match=r"main_dispatch_0\.mlir is new since"):
        empty.module_size()
    filled, text = analysed()
    assert "arith.mulf" in text
    kernel.write_text(dumped.read_text().replace("arith.addf", "arith.divf"))
    assert "arith.divf" in analysed()[1]
    kernel.rename("kernels/unused.mlir")
    assert "arith.addf" in analysed()[1]
    with pytest.raises(ii.InsightError, match=r"main_dispatch_0\.mlir, which is gone|is new since"):
        filled.module_size()
