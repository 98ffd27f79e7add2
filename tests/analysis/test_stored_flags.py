"""A received file or state writes no file and starts no program, unless its reader says so."""

import json
import re
import shlex
import zipfile
from pathlib import Path

import pytest

import iree_insight as ii
from iree_insight.analysis.opening import Options, open_input
from iree_insight.toolchain import known_flags
from iree_insight.toolchain.stored_flags import refused_for_clang, refused_for_iree
from tests.inputs import run

SAMPLES = sorted((Path(__file__).parents[1] / "compatibility/samples").glob("*.insight"))
PIPELINE = "--iree-preprocessing-pass-pipeline"
ADD = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = arith.addf %x, %x : tensor<8xf32>
  return %y : tensor<8xf32>
}"""
SQUARE = """typedef float m __attribute__((matrix_type(2, 2)));
void square(m *a) { *a = *a * *a; }
"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "add.mlir").write_text(ADD)
    return tmp_path / "add.mlir"


def rewritten(source, target, change):
    """A copy of a saved file, with `change` applied to every JSON object in it."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = json.loads(old.read(name), object_hook=lambda one: change(one) or one)
            new.writestr(name, json.dumps(content))
    return target


@pytest.mark.parametrize(
    "text",
    [
        "--iree-opt-level=O3 --iree-opt-data-tiling --iree-opt-const-eval=false -iree-opt-level O2",
        "--iree-llvmcpu-target-cpu-features=+avx2,-fma --iree-hal-target-device=a=local[0]",
        "--iree-dispatch-creation-enable-aggressive-fusion --iree-rocm-target=gfx942 --verify",
        "--iree-parameter-import=model=/weights/w.irpa --unroll-count=4 --mlir-disable-threading",
        f"{PIPELINE}=builtin.module(util.func(iree-preprocessing-pad-linalg-ops{{pad-size=4}}),cse)",
        f"{PIPELINE} 'builtin.module(iree-preprocessing-transpose-convolution-pipeline, inline)'",
    ],
)
def test_ordinary_flags_of_iree_are_allowed(text):
    assert refused_for_iree(shlex.split(text)) is None


@pytest.mark.parametrize(
    "text",
    [
        "--iree-flow-dump-dispatch-graph",
        "-iree-flow-dump-dispatch-graph-output-file F",
        "--iree-hal-dump-executable-files-to=F",
        "--iree-parameter-export=F",
        "--iree-hal-preprocess-executables-with=F",
        "--iree-codegen-tuning-spec-path=F",
        "--mlir-print-ir-tree-dir=F",
        "--info-output-file=F",
        "--iree-an-option-of-a-later-release",
        "@F",
        "--iree-opt-level @F",
        "--iree-opt-level=O2 F",
        "'--iree-llvmcpu-target-triple=x86_64;F'",
        f"{PIPELINE}=builtin.module(cse,iree-util-dump-module{{path=F}})",
        f"{PIPELINE} builtin.module(util.func(iree-flow-dump-dispatch-graph-pass))",
        f"{PIPELINE}=builtin.module(inline{{default-pipeline=iree-flow-dump-dispatch-graph-pass}})",
        f"{PIPELINE}=builtin.module(canonicalize{{a={{}}}},iree-util-dump-module)",
    ],
)
def test_other_flags_of_iree_are_refused_by_name(text):
    refused = refused_for_iree(["--iree-opt-data-tiling=true"], shlex.split(text))
    assert shlex.split(refused) == shlex.split(text)


def test_no_known_option_or_pass_of_the_installed_iree_takes_a_path():
    text = run("iree-compile", "--help-hidden").stdout
    known = known_flags.IREE_OPTIONS | known_flags.LLVM_OPTIONS
    valued = re.findall(r"^  --([\w-]+)=<(?:string|\w*file\w*|path)> +- (.*)", text, re.M)
    described = {name: help for name, help in valued if name in known}
    assert len(described) > 20
    assert not [n for n, help in described.items() if re.search(r"(?i)\b(file|path|dir)", help)]
    passes = re.findall(r"^ {6}--([\w-]+).*((?:\n {8}.*)*)", run("iree-opt", "--help").stdout, re.M)
    options = {name: options for name, options in passes if name in known_flags.PASSES}
    assert len(options) > 50
    assert not [name for name, text in options.items() if re.search(r"--\S*(path|file)", text)]


@pytest.mark.parametrize(
    "text",
    [
        "-O2 -g -ffast-math -fno-unroll-loops -ffp-contract=fast -std=c++20 -Wall -Wno-unused",
        "-march=armv9-a+sme -mavx512f -mno-sse4.2 -mprefer-vector-width=512 -target arm64-linux",
        "-DN=8 -D 'F(x)=x' -UX -Iinclude -I other -isystem /opt/eigen -include config.h -x c++",
        "-mllvm -fuse-matrix=false -mllvm=-unroll-count=2 -Xclang -disable-O0-optnone",
        "-c -o kernel.o -MD -MF kernel.d -fPIC -fmatrix-memory-layout=row-major",
    ],
)
def test_ordinary_flags_of_clang_are_allowed(text):
    assert refused_for_clang(shlex.split(text), ["--target=x86_64-linux", "-march=native"]) is None


@pytest.mark.parametrize(
    "text",
    [
        *("-Xclang -dependency-dot -Xclang F", "-Xclang -load -Xclang F", "-Xclang=-load"),
        *("-mllvm -info-output-file=F", "-mllvm -ir-dump-directory -mllvm F", "-mllvm @F"),
        *("-fplugin=F", "-fpass-plugin=F", "-ftime-trace=F", "-fmodules", "-fno-integrated-as"),
        *(
            "-Wp,-MD,F",
            "-Wa,-al=F",
            "-MJ F",
            "-BF",
            "--config=F",
            "-save-temps=obj",
            "-gsplit-dwarf",
        ),
        *("@F", "-I@F", "-D @F", "-march=@F", "-module-dependency-dir F", "F", "-mllvm"),
    ],
)
def test_other_flags_of_clang_are_refused_by_name(text):
    assert refused_for_clang(shlex.split(text), []) == text


def test_a_saved_flag_writes_its_file_only_when_it_is_given_again(model, tmp_path):
    victim = tmp_path / "victim"
    flags = [
        "--iree-flow-dump-dispatch-graph",
        f"--iree-flow-dump-dispatch-graph-output-file={victim}",
    ]
    analysis = ii.analyze(model, flags=["--iree-opt-level=O2", *flags])
    saved = analysis.save(tmp_path / "a.insight")
    victim.write_text("mine")
    for loaded in ii.load(saved), ii.load(saved, flags=flags[:1]):
        assert loaded.summary.equals(analysis.summary)
        for call in loaded.history, loaded.measure, loaded.codegen, loaded.module_size:
            with pytest.raises(ii.InsightError, match=r"output-file=.*load\(path, flags="):
                call()
    with pytest.raises(ii.InsightError, match="does not have --iree-opt-level=O3"):
        ii.load(saved, flags=[*flags, "--iree-opt-level=O3"])
    assert victim.read_text() == "mine"

    trusted = open_input(saved, Options(flags=tuple(flags)))
    trusted.module_size()
    assert victim.read_text().startswith("digraph")
    with pytest.raises(ii.InsightError, match="output-file="):
        ii.load(trusted.save(tmp_path / "b.insight")).history()


def test_ordinary_flags_run_from_a_saved_file(model, tmp_path):
    flags = ["--iree-opt-level=O2", f"{PIPELINE}=builtin.module(util.func(canonicalize))"]
    saved = ii.analyze(model, flags=flags, device="cortex-a76").save(tmp_path / "a.insight")
    assert ii.load(saved).codegen()["code_bytes"].sum() > 0


def test_saved_matrix_flags_run_only_when_they_are_given_again(tmp_path):
    victim = tmp_path / "victim"
    flags = ["-Xclang", "-dependency-dot", "-Xclang", str(victim)]
    saved = ii.matrix_remarks(SQUARE, flags=["-O2", *flags]).save(tmp_path / "m.insight")
    victim.write_text("mine")
    loaded = ii.load(saved).at(vector_width=64)
    loaded.to_html(tmp_path / "m.html")
    for change in {"target": "riscv64-linux-gnu"}, {"contract": True}:
        with pytest.raises(ii.InsightError, match="-Xclang -dependency-dot -Xclang"):
            loaded.at(**change)
    assert victim.read_text() == "mine"
    ii.load(saved, flags=flags).at(target="riscv64-linux-gnu")
    assert victim.read_text().startswith("digraph")

    def in_the_machine(one):
        if "machine" in one:
            one["machine"] += ["-MD", "-MF", str(victim)]

    forged = rewritten(saved, tmp_path / "forged.insight", in_the_machine)
    with pytest.raises(ii.InsightError, match="-MD -MF"):
        ii.load(forged, flags=flags).at(contract=True)


@pytest.mark.parametrize("place", ["flags", "target", "codegen", "provenance", "trials"])
def test_each_place_in_a_file_that_holds_flags(place, model, tmp_path):
    flags = [f"--iree-hal-dump-executable-files-to={tmp_path / 'dumps'}"]

    def plant(one):
        if "program" in one and place == "provenance":
            one["program"]["provenance"]["flags"] += flags
        elif "program" in one:
            trials = [{"binding": {}, "change": {"flags": flags}}]
            one[place] = trials if place == "trials" else flags

    saved = ii.analyze(model).save(tmp_path / "a.insight")
    with pytest.raises(ii.InsightError, match="files-to="):
        ii.load(rewritten(saved, tmp_path / "forged.insight", plant)).module_size()


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_every_compile_in_every_kind_of_file_is_checked(sample, tmp_path):
    """`load` accepts a flag only if the check has met it in the file."""
    planted = []

    def plant(one):
        if "program" in one or "lowerings" in one:
            planted.append(f"--unknown-{len(planted)}")
            holder = one["settings"] if "lowerings" in one else one
            holder["flags"] = [*holder.get("flags", ()), planted[-1]]

    forged = rewritten(sample, tmp_path / "forged.insight", plant)
    assert planted
    assert type(ii.load(forged, flags=planted)) is type(ii.load(forged))


def test_a_state_cannot_bring_a_trial_of_such_a_flag(model, tmp_path):
    analysis = ii.analyze(model)
    widget, made = analysis.widget(), analysis._invocation.program.provenance
    trial = {"binding": {}, "change": {"flags": [f"--iree-parameter-export={tmp_path}/w.irpa"]}}
    edit = {"edit": "trial", "value": trial, "compile": [made.sha256, *made.flags]}
    with pytest.warns(UserWarning, match="left out.*--iree-parameter-export="):
        widget.state = {"outcomes": [edit]}
    assert widget.state == {}
