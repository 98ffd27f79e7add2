"""Another `iree-compile`, and folders of dumps. The expected figures are that compiler's own."""

import json
import os
import shlex
import subprocess
import sys

import msgspec
import pandas as pd
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.frames import stock
from iree_insight.toolchain.programs import iree_program
from tests.inputs import CASES, HOST_FLAGS, other_compiler, run
from tests.tuning.programs import integer_matmul
from tests.vscode.sources import UNSUPPORTED

FOLDED = CASES / "stream/folded_weight.mlir"
PARAMETERS = CASES / "stream/external_weights.mlir"
RESOURCE = """func.func @main(%x: tensor<512xi8>) -> tensor<512xi8> {
  %weight = arith.constant dense_resource<w> : tensor<512xi8>
  %y = arith.muli %x, %weight : tensor<512xi8>
  return %y : tensor<512xi8>
}
{-# dialect_resources: { builtin: { w: "0x40000000DATA" } } #-}
""".replace("DATA", bytes(range(256)).hex() * 2)


def to_stream(compiler, source, *flags):
    command = [compiler, source, *HOST_FLAGS, *flags, "--compile-to=stream", "-o", os.devnull]
    subprocess.run(command, check=True)


def statistics(compiler, source, format, folder, *flags):
    option, file = "--iree-scheduling-dump-statistics", folder / format
    to_stream(compiler, source, *flags, f"{option}-format={format}", f"{option}-file={file}")
    return file.read_text()


def wrapper(folder, compiler):
    """A script that runs a compiler, and the file in which it notes each run."""
    script, log = folder / "iree-compile", folder / "runs"
    quoted = shlex.quote(str(log)), shlex.quote(str(compiler))
    script.write_text('#!/bin/sh\necho "$@" >> {}\nexec {} "$@"\n'.format(*quoted))
    script.chmod(0o755)
    return script, log


@pytest.mark.parametrize("source", [FOLDED, RESOURCE], ids=["folded", "resource"])
def test_the_installed_compiler_as_a_program_gives_what_it_gives_as_a_library(source):
    theirs = ii.analyze(source, compiler=iree_program("iree-compile"))._invocation.program
    ours = ii.analyze(source)._invocation.program
    assert ours.weights
    assert msgspec.structs.replace(theirs, provenance=ours.provenance) == ours


@pytest.mark.parametrize("release", ["3.10.0", "3.13.0"])
def test_stock_is_that_compiler_s_own(release, tmp_path):
    compiler = other_compiler(release)
    analysis = ii.analyze(PARAMETERS, compiler=compiler)
    program = analysis._invocation.program
    for format in stock.FORMATS:
        assert stock.text(program, format) == statistics(compiler, PARAMETERS, format, tmp_path)
    assert program.provenance.versions["iree-base-compiler"].startswith(release)
    assert analysis.summary["parameter_bytes"] == 2 * 1024 * 4096 * 2
    assert analysis.constants["name"].tolist() == ["fc1.weight", "fc2.weight"]


def test_what_an_older_compiler_gets_wrong_is_refused():
    real, byte = "!torch.vtensor<[4],f32>", "!torch.vtensor<[4],ui8>"
    added = f"""func.func @main(%x: {real}, %b: {byte}) -> {real} {{
      %one = torch.constant.int 1
      %y = torch.aten.add.Tensor %x, %b, %one : {real}, {byte}, !torch.int -> {real}
      return %y : {real}
    }}"""
    for source in added, integer_matmul(8):
        with pytest.raises(ii.InsightError, match=r"IREE 3\.10 takes the unsigned bytes"):
            ii.analyze(source, compiler=other_compiler("3.10.0"))
    assert ii.analyze(added, compiler=other_compiler("3.13.0")).summary["dispatches"] == 1


def test_that_compiler_makes_the_code_and_the_module():
    old = ii.analyze(FOLDED, compiler=other_compiler("3.10.0"))
    # Later releases spell the pipeline without its prefix.
    assert set(old.codegen()["pipeline"]) == {"CPUDoubleTilingExpert"}
    with pytest.raises(ii.InsightError, match="another release of IREE"):
        old.measure(repeats=2)


def test_what_cannot_be_read_is_unknown_and_its_statistics_stay(tmp_path):
    """3.10's encodings of dynamic shapes lack operands that later releases require."""
    compiler, source = other_compiler("3.10.0"), CASES / "memory/prefill_decode.mlir"
    with pytest.warns(UserWarning, match="Only `stock` is known"):
        analysis = ii.analyze(source, flags="--iree-opt-data-tiling", compiler=compiler)
    theirs = json.loads(statistics(compiler, source, "json", tmp_path, "--iree-opt-data-tiling"))
    assert analysis.stock["dispatches"] == theirs["stream-aggregate"]["execution"]["dispatch-count"]
    again = ii.load(analysis.save(tmp_path / "a.insight"))
    assert again.summary.isna().all()
    assert again.resident.isna().all()
    assert again.unknowns["reason"].str.contains("unset_encoding").all()
    page = json.dumps(again._dashboard().report(), default=str)
    assert "IREE's count of dispatches" in page
    assert not any(text in page for text in ("Nothing stands out", "bug in iree-insight"))


def test_a_compiler_that_a_file_names_runs_only_when_it_is_given_again(tmp_path):
    script, log = wrapper(tmp_path, iree_program("iree-compile"))
    saved = ii.analyze(FOLDED, compiler=tmp_path).save(tmp_path / "a.insight")
    log.unlink()
    loaded = ii.load(saved)
    loaded.to_html(tmp_path / "a.html")
    needs = loaded.codegen, loaded.measure, loaded.history, loaded.value_stats, loaded.module_size
    for call in (*needs, lambda: loaded.ir(0), lambda: loaded.bundle(tmp_path / "bundle", 0)):
        with pytest.raises(ii.InsightError, match="not run unless you give it again"):
            call()
    assert CliRunner().invoke(main, ["stats", str(saved), "--codegen"]).exit_code == 2
    assert not log.exists()

    assert "linalg.matmul" in ii.load(saved, compiler=script).ir(0)
    assert "--compile-to=executable-configurations" in log.read_text()
    with pytest.raises(ii.InsightError, match=r"was compiled by IREE .* is 3\.10"):
        ii.load(saved, compiler=other_compiler("3.10.0"))


def test_a_rebuilt_compiler_is_run_again(tmp_path):
    source = "func.func @main() { return }"
    script, log = wrapper(tmp_path, iree_program("iree-compile"))
    ii.analyze(source, compiler=script)
    log.unlink()
    ii.analyze(source, compiler=script)
    assert not log.exists()
    (tmp_path / "libIREECompiler.so").write_text("as a build leaves it")
    ii.analyze(source, compiler=script)
    assert "--compile-to=stream" in log.read_text()


def test_another_environment_s_wrapper_does_not_import_our_packages(tmp_path, monkeypatch):
    script, log = wrapper(tmp_path, iree_program("iree-compile"))
    script.write_text(script.read_text().replace('echo "$@"', 'echo "$PYTHONPATH"'))
    monkeypatch.setenv("PYTHONPATH", "theirs")
    ii.analyze("func.func @main() { return }", compiler=script)
    assert set(log.read_text().splitlines()) == {"theirs"}


def test_its_errors_are_ours_and_triage_runs_it():
    compiler = other_compiler("3.10.0")
    with pytest.raises(ii.InsightError, match=r"cannot compile source\.mlir: failed to") as raised:
        ii.analyze(UNSUPPORTED, compiler=compiler)
    assert raised.value.line == 2
    found = ii.triage(UNSUPPORTED, compiler=compiler)
    assert found["op"].tolist() == ["acme.twist", "acme.turn"]
    assert shlex.split(found["command"][0])[0] == str(compiler)


def test_a_program_that_a_file_s_flags_name_is_not_run(tmp_path):
    script, log = wrapper(tmp_path, "false")
    analysis = ii.analyze(PARAMETERS, flags=[f"--iree-llvmcpu-embedded-linker-path={script}"])
    saved = analysis.save(tmp_path / "a.insight")
    for loaded in ii.load(saved), ii.load(saved, compiler=iree_program("iree-compile")):
        assert loaded.summary.equals(analysis.summary)
        for call in loaded.codegen, loaded.measure, loaded.module_size:
            with pytest.raises(ii.InsightError, match=r"linker-path=.*can run a program"):
                call()
    loaded.to_html(tmp_path / "a.html")
    assert not log.exists()
    with pytest.raises(ii.InsightError):
        analysis.module_size()
    assert log.exists()


def test_triage_goes_by_that_compiler_where_ours_cannot_parse_the_file():
    source = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32>
        attributes {note = #iree_codegen.translation_info<pipeline = CPUDefault>} {
      %y = math.exp %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    assert ii.triage(source)["stage"].tolist() == ["parse"]
    assert ii.triage(source, compiler=other_compiler("3.10.0")).empty


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("kill -TERM $$", "Terminated"),
        ("echo 'LLVM ERROR: out of memory' >&2; kill -ABRT $$", "ran out of memory"),
        ("echo 'error: No space left on device' >&2; exit 1", "No space left"),
    ],
)
def test_triage_blames_no_op_for_a_fault_of_the_machine(fault, cause, tmp_path):
    (script := tmp_path / "iree-compile").write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && echo IREE compiler version 3.99 && exit\n{fault}\n'
    )
    script.chmod(0o755)
    with pytest.raises(ii.InsightError, match=cause):
        ii.triage(PARAMETERS, compiler=script)


def test_what_is_no_compiler_is_refused_by_name(tmp_path):
    (text := tmp_path / "notes.txt").write_text("text")
    faults = {
        tmp_path / "gone": "no such file",
        "no-such-iree-compile": "not on PATH",
        tmp_path: "holds no iree-compile",
        text: "not executable",
        sys.executable: "is not an iree-compile",
    }
    for compiler, fault in faults.items():
        with pytest.raises(ii.InsightError, match=fault):
            ii.analyze(FOLDED, compiler=compiler)


def test_a_folder_of_dumps_is_a_source(tmp_path):
    compiler, dumps = iree_program("iree-compile"), tmp_path / "dumps"
    to_stream(compiler, FOLDED, f"--dump-compilation-phases-to={dumps}", "--mlir-print-debuginfo")
    analysis, direct = ii.analyze(dumps), ii.analyze(FOLDED)
    pd.testing.assert_series_equal(analysis.summary, direct.summary)
    assert analysis.commands["source"].tolist() == direct.commands["source"].tolist()
    assert analysis.bridge["bytes"].tolist() == direct.bridge["bytes"].tolist()
    with pytest.raises(ii.InsightError, match="needs the compiler that wrote the dumps"):
        analysis.module_size()
    with pytest.raises(ii.InsightError, match="flags cannot change it"):
        ii.analyze(dumps, flags="--iree-opt-level=O3")

    (dumps / "other.7.stream.mlir").write_text("module {}")
    with pytest.raises(ii.InsightError, match="several models: folded_weight, other"):
        ii.analyze(dumps)
    for file in dumps.glob("*.stream.mlir"):
        file.unlink()
    with pytest.raises(ii.InsightError, match="no stream phase"):
        ii.analyze(dumps)


def test_the_stream_dump_of_an_earlier_compile_is_refused(tmp_path):
    dump = f"--dump-compilation-phases-to={tmp_path / 'dumps'}"
    to_stream(iree_program("iree-compile"), FOLDED, dump)
    run("iree-compile", FOLDED, *HOST_FLAGS, dump, "--compile-to=flow")
    with pytest.raises(ii.InsightError, match=r"flow\.mlir is newer than .*stream\.mlir"):
        ii.analyze(tmp_path / "dumps")
    # A copy writes the files in any order, which says nothing of the compiles.
    for age, file in enumerate(sorted((tmp_path / "dumps").iterdir())):
        os.utime(file, (1000 - age, 1000 - age))
    assert ii.analyze(tmp_path / "dumps").summary["dispatches"] > 0


def test_an_old_release_s_dumps_are_read_with_its_help_and_get_no_statistics_of_ours(tmp_path):
    compiler = other_compiler("3.10.0")
    to_stream(compiler, PARAMETERS, f"--dump-compilation-phases-to={tmp_path}")
    with pytest.raises(ii.InsightError, match="--mlir-print-op-generic"):
        ii.analyze(tmp_path)
    analysis = ii.analyze(tmp_path, compiler=compiler)
    assert analysis.summary["parameter_bytes"] == 2 * 1024 * 4096 * 2
    assert analysis.stock.isna().all()


def test_a_comparison_of_two_releases_explains_its_deltas(tmp_path):
    """3.10 fuses the unpacking into the matmul, and later releases do it at start-up."""
    source, old = CASES / "advice/int4_unpack.mlir", other_compiler("3.10.0")
    counts = [
        json.loads(statistics(one, source, "json", tmp_path))["stream-aggregate"]["execution"]
        for one in (old, iree_program("iree-compile"))
    ]
    grown = counts[1]["dispatch-count"] - counts[0]["dispatch-count"]
    comparison = ii.compare(ii.analyze(source, compiler=old), ii.analyze(source))
    assert comparison.changes["init_dispatches"].sum() == grown == 1
    added = comparison.changes.query("change == 'added'").set_index("what")
    assert added.loc["allocation", "init_allocated_bytes"] == 256 * 256 * 4
    assert set(added["source"]) == {"int4_unpack.mlir:19"}


def test_doctor_says_what_a_version_was_tested_with(tmp_path):
    def doctor(compiler):
        return " ".join(CliRunner().invoke(main, ["doctor", "--compiler", compiler]).stdout.split())

    (nightly := tmp_path / "iree-compile").write_text(
        "#!/bin/sh\necho 'IREE compiler version 3.99.0rc20300101 @ 0123456789abcdef'\n"
    )
    nightly.chmod(0o755)
    assert "--compiler untested 3.99.0rc20300101 @ 0123456789" in doctor(str(nightly))
    assert "--compiler ok 3.13.0" in doctor(str(other_compiler("3.13.0")))
