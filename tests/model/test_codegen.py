"""Generated code, against the dumps of a whole compile by the bare `iree-compile`."""

import re
import subprocess

import pandas as pd
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.cost.code import gpu
from iree_insight.model.codegen import kernel_codes
from iree_insight.toolchain import cache, process
from iree_insight.toolchain.kernels.ptxas import assemble, find_ptxas
from tests.findings.programs import Function
from tests.inputs import CASES, run

MATMUL = (CASES / "codegen/matmul_f16.mlir").read_text()
CPU = ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu")
CPUS = {
    "x86_64": ("--iree-llvmcpu-target-triple=x86_64-linux", "--iree-llvmcpu-target-cpu=x86-64-v3"),
    "aarch64": (
        "--iree-llvmcpu-target-triple=aarch64-linux",
        "--iree-llvmcpu-target-cpu=cortex-a76",
    ),
    "riscv64": (
        *("--iree-llvmcpu-target-triple=riscv64-linux", "--iree-llvmcpu-target-abi=lp64d"),
        "--iree-llvmcpu-target-cpu-features=+m,+a,+f,+d,+v,+zvl256b",
    ),
}
# A product in vectors, and a running sum, in which each element needs the one before it.
KERNELS = """
!m = tensor<64x64xf32>
func.func @product(%a: !m, %b: !m) -> !m {
  %zero = arith.constant dense<0.0> : !m
  %y = linalg.matmul ins(%a, %b : !m, !m) outs(%zero : !m) -> !m
  return %y : !m
}
func.func @running(%x: tensor<1000xf32>) -> tensor<1000xf32> {
  %empty = tensor.empty() : tensor<1000xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %y:2 = iree_linalg_ext.scan dimension(0) inclusive(true) ins(%x : tensor<1000xf32>)
      outs(%empty, %zero : tensor<1000xf32>, tensor<f32>) {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      iree_linalg_ext.yield %sum : f32
  } -> tensor<1000xf32>, tensor<f32>
  return %y#0 : tensor<1000xf32>
}
"""
# The softmax writes over its own input, which IREE then copies outside its workgroups.
ONE_REFUSED = """
func.func @soft(%x: tensor<4x4096xf32>) -> tensor<4x4096xf32> {
  %e = math.exp %x : tensor<4x4096xf32>
  %y = linalg.softmax dimension(1) ins(%e : tensor<4x4096xf32>) outs(%e : tensor<4x4096xf32>)
      -> tensor<4x4096xf32> loc("/head/Softmax")
  return %y : tensor<4x4096xf32>
}
func.func @double(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = arith.addf %x, %x : tensor<64xf32>
  return %y : tensor<64xf32>
}
"""


def dumps(source, folder, *flags):
    """The folder with the files of a whole compile, and what it printed."""
    dump = f"--iree-hal-dump-executable-files-to={folder}"
    said = run("iree-compile", "-", *flags, dump, "-o", folder / "m.vmfb", input=source).stderr
    return folder, said


def only(folder, pattern):
    [path] = folder.glob(pattern)
    return path


@pytest.mark.parametrize("architecture", CPUS)
def test_a_cpu_kernel_has_the_size_of_its_symbol(architecture, tmp_path):
    flags = (*CPU, *CPUS[architecture])
    rows = ii.analyze(KERNELS, flags=flags).codegen().set_index("symbol")
    folder, _ = dumps(KERNELS, tmp_path, *flags)
    listed = run("llvm-nm-22", "--print-size", "--radix=d", only(folder, "*.o")).stdout
    sizes = {name: int(size) for size, name in re.findall(r"^\d+ (\d+) [tT] (\S+)", listed, re.M)}
    assert rows["code_bytes"].to_dict() == {symbol: sizes[symbol] for symbol in rows.index}
    product, running = (row for _, row in rows.iterrows())
    assert (product.vector_share, running.vector_share) == (1, 0)
    assert product.vector_bits == {"aarch64": 128}.get(architecture, 256)
    assert running.vector_bits is pd.NA
    if architecture != "riscv64":  # There IREE groups two registers into one.
        assert (product.lane_use, running.lane_use) == (1, 32 / product.vector_bits)
    assert rows[["registers", "occupancy", "mma", "error"]].isna().all(axis=None)


def test_spills_and_vectors_are_those_of_the_assembly(tmp_path):
    """Each spill is a store to the stack. LLVM counts before its last passes drop one or two."""
    source, flags = (CASES / "codegen/strided_1x1.mlir").read_text(), (*CPU, *CPUS["x86_64"])
    analysis = ii.analyze(source, flags=flags)
    [row] = analysis.codegen().itertuples()
    assembly = analysis.ir(0, "asm")
    stores = re.findall(r", -?\d*\(%r[sb]p\)$", assembly, re.M)
    assert 0.8 * len(stores) <= row.spills <= 1.01 * len(stores)
    assert row.stack_bytes > 0
    assert re.search(r"vfmadd\d+ps.*ymm", assembly) and not re.search(r"vfmadd\d+ss", assembly)
    assert (row.vector_share, row.vector_bits) == (1, 256)
    configured = only(dumps(source, tmp_path, *flags)[0], "configured_*.mlir").read_text()
    assert f"lowering_config<{row.tile_sizes}>" in configured and f"<{row.pipeline}>" in configured


@pytest.mark.parametrize(("target", "size"), [("gfx942", 1024), ("gfx1100", 1024), ("gfx90a", 192)])
def test_amd(target, size, tmp_path):
    source = MATMUL.replace("1024", str(size))
    flags = ("--iree-hal-target-device=hip", f"--iree-rocm-target={target}")
    [row] = ii.analyze(source, flags=flags).codegen().itertuples()
    folder, said = dumps(source, tmp_path, *flags, "--pass-remarks-analysis=kernel-resource-usage")
    assembly = only(folder, "*.rocmasm").read_text()
    keys = ("vgpr_count", "vgpr_spill_count", "group_segment_fixed_size")
    theirs = [int(re.search(rf"\.{key}: +(\d+)", assembly)[1]) for key in keys]
    assert [row.registers, row.spills, row.shared_bytes] == theirs
    assert f"Occupancy [waves/SIMD]: {row.occupancy}\n" in said
    assert re.fullmatch(r"v_(mfma|wmma)_f32_\w+", row.mma) and f"\t{row.mma} " in assembly
    assert f".max_flat_workgroup_size: {row.workgroup_size[0]}\n" in assembly


def test_nvidia(tmp_path):
    flags = ("--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80")
    analysis = ii.analyze(MATMUL, flags=flags)
    [row] = analysis.codegen().itertuples()
    ptx = only(dumps(MATMUL, tmp_path, *flags)[0], "*.ptx")
    command = [
        find_ptxas() or pytest.skip("no ptxas"),
        "-v",
        "-arch=sm_80",
        ptx,
        "-o",
        tmp_path / "o",
    ]
    report = subprocess.run(command, capture_output=True, text=True).stderr
    assert f"Used {row.registers} registers" in report
    assert f" {row.spills} bytes spill stores" in report
    lowered = run("iree-compile", "-", *flags, "--compile-to=executable-targets", input=MATMUL)
    assert f"workgroup_local_memory = {row.shared_bytes}" in lowered.stdout
    assert row.mma.startswith("mma.sync.aligned.m16n8k16") and row.mma in analysis.ir(0, "asm")
    assert row.occupancy is pd.NA


def test_vulkan_tells_only_its_configuration():
    analysis = ii.analyze(MATMUL, flags=["--iree-vulkan-target=rdna3"])
    [row] = analysis.codegen().itertuples()
    assert (row.pipeline, row.workgroup_size) == ("CooperativeMatrixVectorize", (64, 2, 1))
    assert row.registers is row.spills is row.code_bytes is pd.NA
    with pytest.raises(ii.InsightError, match="has no such stage"):
        analysis.ir(0, "llvm")


def test_a_target_that_passes_stream_and_is_then_refused():
    analysis = ii.analyze(MATMUL, flags=["--iree-cuda-target=sm_90"])
    assert re.fullmatch(
        r"missing GPU target.* \(at source.mlir:3\)", analysis.codegen().error.item()
    )
    assert "linalg." in analysis.ir(0)
    with pytest.raises(ii.InsightError, match="fails before that stage: missing GPU target"):
        analysis.ir(0, "asm")


def test_one_kernel_fails_and_the_others_still_come():
    flags = (*CPU, *CPUS["x86_64"])
    whole = run("iree-compile", "-", *flags, "-o", "-", input=ONE_REFUSED, check=False)
    rows = ii.analyze(ONE_REFUSED, flags=flags).codegen()
    [failed] = rows[rows.error.notna()].itertuples()
    cause = re.search("error: (.*)", whole.stderr)[1]
    assert "restricted to workgroup" in cause and failed.error == f"{cause} (at /head/Softmax)"
    assert failed.pipeline and failed.code_bytes is pd.NA
    assert (rows[rows.error.isna()].code_bytes > 0).all() and len(rows) > 1


def test_each_stage_is_fetched_once_and_saved(tmp_path, monkeypatch):
    analysis = ii.analyze(KERNELS, flags=(*CPU, *CPUS["x86_64"]))
    marks = {
        "dispatch": "flow.executable",
        "configured": "lowering_config",
        "vectorized": "vector.contract",
        "llvm": "@llvm.fmuladd",
        "asm": "vfmadd",
    }
    rows, texts = analysis.codegen(), {stage: analysis.ir(0, stage) for stage in marks}
    assert [stage for stage, mark in marks.items() if mark not in texts[stage]] == []
    assert not any("running_dispatch" in text for text in texts.values())
    monkeypatch.setattr(process, "run", None)
    loaded = ii.load(analysis.save(tmp_path / "a.insight"))
    assert {stage: loaded.ir(0, stage) for stage in marks} == texts
    pd.testing.assert_frame_equal(loaded.codegen(), rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((99,), "no command 99"),
        ((-1,), "no command -1"),
        ((True,), "no command True"),
        ((0,), "is a fill"),
        ((0, "ptx"), "The stages are"),
    ],
)
def test_bad_requests_name_their_cause(arguments, message):
    with pytest.raises(ii.InsightError, match=message):
        ii.analyze(CASES / "stream/pad_concat.mlir").ir(*arguments)


def test_the_command_line(tmp_path):
    (source := tmp_path / "k.mlir").write_text(KERNELS)

    def said(*arguments):
        result = CliRunner().invoke(main, [*map(str, arguments), "--", *CPU, *CPUS["x86_64"]])
        assert result.exit_code == 0, result.output
        return result.output

    assert "has not been tried" in said("stats", source)
    assert re.search(r"product_dispatch\S+ +DoubleTilingExpert", said("stats", source, "--codegen"))
    assert said("stats", source, "--frame", "codegen", "--format", "csv").startswith("symbol,")
    assert "\tvfmadd" in said("ir", source, 0, "--stage", "asm")


@pytest.mark.parametrize("flag", ["--iree-flow-trace-dispatch-tensors", "--iree-opt-data-tiling"])
def test_code_generation_goes_on_from_the_first_compile(flag, empty_cache):
    def generate():
        activities = []
        with process.supervised(progress=activities.append):
            rows = a.codegen().drop(columns="compile_s")
            texts = [a.ir(dispatch, stage) for stage in ("dispatch", "configured")]
        return rows, texts, "forming dispatches" in activities

    f = Function()
    source = f.returning(f.matmul(f.argument(8, 256), f.weight(256, 256)))
    a = ii.analyze(source, flags=[flag])
    dispatch = a.commands.query("command == 'dispatch'")["command_id"].iloc[0]
    assert max(size for _, size in cache.entries()) < 4 * 256 * 256, "The weight was kept."
    rows, texts, began_anew = generate()
    assert not began_anew

    a = ii.analyze(source, flags=[flag])
    cache.clear()
    again, same_texts, began_anew = generate()
    assert began_anew
    assert same_texts == texts
    pd.testing.assert_frame_equal(again, rows)


def test_a_failure_of_ptxas_keeps_its_cause():
    find_ptxas() or pytest.skip("no ptxas")
    ptx = ".version 7.6\n.target sm_80\n.address_size 64\n.visible .entry k() {\n frob.u32;\n}\n"
    error = assemble(ptx).error
    assert error.startswith("ptxas: ") and "frob" in error


@pytest.mark.parametrize(("target", "wave_size"), [("gfx1100", 32), ("gfx942", 64)])
def test_a_kernel_with_no_matrix_instruction_has_its_gpus_waves(target, wave_size):
    source = ONE_REFUSED[ONE_REFUSED.index("func.func @double") :].replace("64x", "65536x")
    [code] = kernel_codes(
        ii.analyze(source, flags=[f"--iree-rocm-target={target}"])._invocation.model
    )
    waves = code.configuration.workgroup_size[0] / wave_size
    # A compute unit has two SIMDs on RDNA and four on CDNA, and each needs four waves.
    simds = 2 if target == "gfx1100" else 4
    assert gpu._slowdown(code, rounds=1) == max(4 / (waves / simds), 1)
    assert code.code.wave_size == wave_size
