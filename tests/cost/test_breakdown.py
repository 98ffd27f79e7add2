"""The op breakdown, against derivations, LLVM's own remarks and instrumented runs."""

import functools
import itertools
import re
import struct
from collections import Counter

import numpy as np
import onnx
import pytest

import iree_insight as ii
from iree_insight.cost.breakdown import breakdown_of
from iree_insight.cost.code import trace
from iree_insight.cost.code.profile import workgroup_counts
from iree_insight.model.codegen import executables_of
from iree_insight.model.linked_code import linked_kernels
from iree_insight.toolchain import process
from iree_insight.toolchain.llvm.clang import find_clang
from tests.cost.instrumented import Counted, buffers
from tests.linked.running import REWRITES
from tests.model.test_codegen import CPU, CPUS

# The two layers have one kernel.
LAYERS = """
<ir_version: 10, opset_import: ["" : 20]>
main (float[100, 48] x, float[48, 48] v, float[48, 48] w) => (float[100, 48] y) {
  [m1] a = MatMul(x, v)
  [t1] b = Tanh(a)
  [m2] c = MatMul(b, w)
  [t2] y = Tanh(c)
}
"""
DYNAMIC = """
<ir_version: 10, opset_import: ["" : 20]>
main (float[n, 40] x, float[40, 24] w) => (float[n, 24] y) <float scale = {1.2345}> {
  [product] a = MatMul(x, w)
  [scaled] y = Mul(a, scale)
}
"""
CONVOLUTION = """
<ir_version: 10, opset_import: ["" : 20]>
main (float[1, 8, 9, 9] x, float[16, 8, 3, 3] w) => (float[1, 16, 4, 4] y) {
  y = Conv <strides = [2, 2]> (x, w)
}
"""
LANES = {"x86_64": 8, "aarch64": 4}


@functools.cache
def analysed(text, cpu="x86_64", rewrites=()):
    return ii.analyze(onnx.parser.parse_model(text), flags=(*CPU, *CPUS[cpu]), rewrites=rewrites)


def dispatches(analysis):
    return analysis.commands.query("command == 'dispatch'").command_id.tolist()


def traced(breakdown):
    counts = Counter()
    for one in breakdown.executed.lines:
        counts[one.line] += one.times
    return dict(counts)


@pytest.mark.parametrize("cpu", LANES)
def test_each_op_has_its_own_instructions_and_the_node_of_its_own_command(cpu):
    analysis = analysed(LAYERS, cpu)
    assert len(analysis.executables) == 1
    for number, id in enumerate(dispatches(analysis), 1):
        frame = analysis.breakdown(id)
        rows = frame.set_index("op")
        assert rows.source["linalg.matmul"] == f"m{number}"
        assert rows.source["math.tanh"] == f"t{number}"
        assert rows.compute_ops["linalg.matmul"] == 100 * 48 * 48 / LANES[cpu]
        # AArch64 stores two registers at once.
        assert frame.query("kind == 'op'").stores.sum() == 100 * 48 / 8
        assert rows.instructions["(loops)"] > 0 and rows.compute_ops["(loops)"] == 0
        assert frame.attrs["exact"] and frame.share.sum() == pytest.approx(1)


@pytest.mark.parametrize("cpu", LANES)
def test_the_marked_spills_are_those_that_llvm_reports(cpu):
    analysis = analysed(LAYERS, cpu)
    code = breakdown_of(analysis._invocation, dispatches(analysis)[0]).code
    marked = [code.assembly.splitlines()[line] for line in code.spills]
    stores = sum(2 if "\tstp" in line else line.endswith(")") or "\tst" in line for line in marked)
    assert stores == analysis.codegen().spills[0] > 0


@pytest.mark.parametrize("rows", [37, 256])
def test_irees_kernel_executes_each_line_as_often_as_it_does_when_it_runs(rows, tmp_path):
    analysis = analysed(DYNAMIC).at(dims={"n": rows})
    [id] = dispatches(analysis)
    found, seen = breakdown_of(analysis._invocation, id), analysis._invocation.execution.sample(id)
    # The breakdown's own text has no numbers that are data.
    counted = Counted(found.code.assembly.replace("__elided__", "0"), tmp_path)
    grid, tensors = workgroup_counts(found.code.grid, seen.workload), buffers(3)
    constants = np.array(seen.operands, np.uint32)
    bindings = np.array([one.ctypes.data for one in tensors])
    pointers = constants.ctypes.data, bindings.ctypes.data
    dispatch = struct.pack("<IIHHIIHBBQQ", 1, 1, 1, len(constants), *grid, 1, 3, *pointers)
    for place in itertools.product(*map(range, grid)):
        workgroup = struct.pack("<IIHHIQ", *place, 0, 0, 0)
        counted.call(0, np.frombuffer(dispatch, np.uint8), np.frombuffer(workgroup, np.uint8))
    assert found.executed.reason is None and traced(found) == counted.counts
    assert analysis.breakdown(id).instructions.sum() == sum(counted.counts.values())


@pytest.mark.parametrize(("text", "dims"), [(DYNAMIC, {"n": 37}), (CONVOLUTION, {})])
def test_a_linked_kernel_executes_each_line_as_often_as_it_does_when_it_runs(text, dims, tmp_path):
    analysis = analysed(text, rewrites=REWRITES).at(dims=dims)
    ids = analysis.commands.query("symbol.str.startswith('linked', na=False)").command_id.tolist()
    assert ids
    for id in ids:
        found = breakdown_of(analysis._invocation, id)
        (folder := tmp_path / str(id)).mkdir()
        counted, call = Counted(analysis.ir(id, "asm"), folder), found.code.linked
        places = [part for one in buffers(call.buffers) for part in (one, 0)]
        for workgroup in range(call.workgroups):
            counted.call(*analysis._invocation.execution.sample(id).workload, *places, workgroup)
        assert found.executed.reason is None and traced(found) == counted.counts


@pytest.mark.parametrize("cpu", LANES)
def test_a_linked_kernel_has_the_code_and_the_facts_of_the_object_that_was_linked(cpu, tmp_path):
    analysis = analysed(LAYERS, cpu, REWRITES)
    model, id = analysis._invocation.model, dispatches(analysis)[0]
    executables = executables_of(model, ()).variants
    linked = linked_kernels(model, executables)[model.kernel_of(id).executable]
    size = len(linked.cpu.compile(linked.source))
    assert any(re.search(rf"{linked.function}.o.* vector<{size}xi8>", e.text) for e in executables)

    (tmp_path / "kernel.cc").write_text(analysis.ir(id, "cpp"))
    remarks = ["-Rpass-missed=regalloc", "-Rpass-analysis=prolog.*epilog", "-fno-caret-diagnostics"]
    words = [*linked.cpu.flags(), *remarks, "-S", "kernel.cc", "-o", "kernel.s"]
    said = process.run([*find_clang().command, *words], cwd=tmp_path).stderr
    plain = re.findall(r"^\t([a-z]\w*)", (tmp_path / "kernel.s").read_text(), re.M)
    # On AArch64, debug directives may move the saving of the caller's registers.
    assert Counter(re.findall(r"^\t([a-z]\w*)", analysis.ir(id, "asm"), re.M)) == Counter(plain)
    facts = analysis.codegen().iloc[0]
    assert f" {facts.stack_bytes} stack bytes in function '{linked.function}'" in said
    spills = re.findall(r"(\d+) (?:folded )?spills (?!cost)(?=.*generated in function)", said)
    assert facts.spills == sum(map(int, spills)) and facts.vector_bits == 32 * LANES[cpu]
    assert facts.code_bytes == 4 * len(plain) or cpu != "aarch64"

    rows = analysis.breakdown(id).set_index("op")
    assert rows.compute_ops["multiply"] == 100 * 48 * 48 / LANES[cpu]
    assert rows.stores["store"] >= 100 * 48 / LANES[cpu] / 2 and "hyperbolic_tangent" in rows.index


def test_a_kernel_that_is_too_long_to_follow_says_that_its_counts_are_not_exact(monkeypatch):
    monkeypatch.setattr(trace, "_MOST_BLOCKS_IN_FULL", 10)
    analysis = analysed(DYNAMIC).at(dims={"n": 4096})
    frame = analysis.breakdown(dispatches(analysis)[0])
    assert not frame.attrs["exact"] and "too long" in frame.attrs["reason"]
    assert frame.set_index("op").compute_ops["linalg.matmul"] == 4096 * 40 * 24 / 8


def test_what_the_code_does_not_tell_is_unknown():
    unbound = analysed(DYNAMIC).breakdown(0)
    assert unbound.instructions.isna().all() and "sizes" in unbound.attrs["reason"]
    assert unbound.set_index("op").static_instructions["linalg.matmul"] > 0

    gpu = ii.analyze(onnx.parser.parse_model(LAYERS), flags=["--iree-hal-target-device=cuda"])
    rows = gpu.breakdown(0).set_index("op")
    assert rows.static_instructions["fma.rn.f32"] == gpu.ir(0, "asm").count("fma.rn.f32")
    assert rows[["instructions", "loads", "spills", "share"]].isna().all(axis=None)
    with pytest.raises(ii.InsightError, match="only a linked kernel is written in C"):
        gpu.ir(0, "cpp")


@pytest.mark.parametrize("rewrites", [(), REWRITES])
def test_a_saved_breakdown_has_no_weights_and_follows_other_sizes(rewrites, tmp_path, monkeypatch):
    analysis = analysed(DYNAMIC, rewrites=rewrites).at(dims={"n": 64})
    [id] = dispatches(analysis)
    larger = analysis.at(dims={"n": 99})
    analysis.breakdown(id)
    assert "1.2345" in analysis.ir(id, "cpp" if rewrites else "configured")
    saved = repr(analysis._invocation.model.attachments.saved())
    bits = struct.unpack("<I", struct.pack("<f", 1.2345))[0]
    assert not any(one in saved.lower() for one in ("1.2345", str(bits), f"{bits:x}"))
    path, expected = analysis.save(tmp_path / "a.insight"), larger.breakdown(id)
    monkeypatch.setattr(process, "run", None)
    assert ii.load(path).at(dims={"n": 99}).breakdown(id).equals(expected)
