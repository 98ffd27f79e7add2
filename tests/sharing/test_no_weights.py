"""What is made to be shared holds no weights. To cover another output, add a line to `OUTPUTS`."""

import functools
import re

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import helper, numpy_helper, parser

import iree_insight as ii
from iree_insight.linked.source import source_with_stand_ins
from iree_insight.model.candidate import Candidate
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.model.tiling import tiling_of
from iree_insight.program.codegen import STAGES
from iree_insight.toolchain.elision import elided, with_stand_ins
from iree_insight.tuning.folder import SOURCE, write_files
from iree_insight.tuning.repair import configured
from iree_insight.tuning.report import Report, Tuned
from tests.inputs import run
from tests.sharing.planted import Planted

CPU = "--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"
TARGETS = {
    "x86": (
        *CPU,
        "--iree-llvmcpu-target-triple=x86_64-linux",
        "--iree-llvmcpu-target-cpu=x86-64-v3",
    ),
    "arm": (
        *CPU,
        "--iree-llvmcpu-target-triple=aarch64-linux",
        "--iree-llvmcpu-target-cpu=cortex-a76",
    ),
    "riscv": (
        *(*CPU, "--iree-llvmcpu-target-triple=riscv64-linux", "--iree-llvmcpu-target-abi=lp64d"),
        "--iree-llvmcpu-target-cpu-features=+m,+a,+f,+d,+v",
    ),
    "amd": ("--iree-rocm-target=gfx1100",),
    "nvidia": ("--iree-cuda-target=sm_80",),
    "vulkan": ("--iree-vulkan-target=rdna3",),
}
LACKS = {"amd": ["vectorized"], "nvidia": ["vectorized"], "vulkan": ["vectorized", "llvm"]}
PLANTED = Planted(seed=23)


def mlir_model():
    """Weights that IREE stores, inlines as tensors, turns into immediates, and fills with."""
    literal = PLANTED.literal
    return f"""
util.global private mutable @state = dense<{literal("f32")}> : tensor<64xf32>
func.func @main(%x: tensor<5x16xf32>, %i: tensor<2xi32>, %h: tensor<4xf16>, %l: tensor<1xi64>)
    -> (tensor<5x8xf32>, tensor<2xi32>, tensor<4xf16>, tensor<1xi64>, tensor<64xf32>) {{
  %w = arith.constant dense<{literal("f32", 16, 8)}> : tensor<16x8xf32>
  %zero = arith.constant dense<0.0> : tensor<5x8xf32>
  %p = linalg.matmul ins(%x, %w : tensor<5x16xf32>, tensor<16x8xf32>)
      outs(%zero : tensor<5x8xf32>) -> tensor<5x8xf32>
  %b = arith.constant dense<"0x{PLANTED.tensor("f32", 8).tobytes().hex()}"> : tensor<8xf32>
  %rows = linalg.broadcast ins(%b : tensor<8xf32>) outs(%zero : tensor<5x8xf32>) dimensions = [0]
  %sum = arith.addf %p, %rows : tensor<5x8xf32>
  %scale = arith.constant dense<{literal("f32")}> : tensor<5x8xf32>
  %y = arith.mulf %sum, %scale : tensor<5x8xf32>
  %k = arith.constant dense<{literal("i32", 2)}> : tensor<2xi32>
  %j = arith.muli %i, %k : tensor<2xi32>
  %g = arith.constant dense<{literal("f16", 4)}> : tensor<4xf16>
  %hg = arith.addf %h, %g : tensor<4xf16>
  %m = arith.constant dense<[{literal("i64")}]> : tensor<1xi64>
  %n = arith.addi %l, %m : tensor<1xi64>
  %s = util.global.load @state : tensor<64xf32>
  %next = arith.constant dense<{literal("f32")}> : tensor<64xf32>
  util.global.store %next, @state : tensor<64xf32>
  return %y, %j, %hg, %n, %s
      : tensor<5x8xf32>, tensor<2xi32>, tensor<4xf16>, tensor<1xi64>, tensor<64xf32>
}}
"""


def onnx_model(graph, **weights):
    opsets = '["": 20, "ai.onnx.ml": 3, "acme": 1]'
    made = parser.parse_model(f"<ir_version: 9, opset_import: {opsets}> g {graph}")
    made.graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in weights.items())
    return made


MLIR = mlir_model()
ONNX = onnx_model(
    """(float[5,16] x) => (float[5,4] y) {
      p = MatMul(x, w)
      s = Add(p, b)
      y = Mul(s, scale)
    }""",
    w=PLANTED.tensor("f32", 16, 4),
    b=PLANTED.tensor("f32", 4),
    scale=PLANTED.tensor("f32", 1),
)
# IREE's error quotes the line and the op.
REFUSED = f"""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
  %w = "arith.constant"() <{{value = dense<{PLANTED.literal("f32", 2)}> : tensor<2xf32>}}>
      : () -> f32
  return %x : tensor<2xf32>
}}
"""


def dispatches(analysis):
    return analysis.commands.query("command == 'dispatch'")["command_id"].tolist()


@functools.cache
def examined(source, target):
    """An analysis with all fetched that can be."""
    analysis = ii.analyze({"mlir": MLIR, "onnx": ONNX}[source], flags=TARGETS[target])
    assert analysis.codegen()["error"].isna().all()
    for id in dispatches(analysis):
        for stage in STAGES:
            if stage not in LACKS.get(target, ()):
                analysis.ir(id, stage)
        analysis.breakdown(id)
    if target == "x86":
        for id in analysis.commands["command_id"]:
            analysis.history(id)
    return analysis


@functools.cache
def linked():
    """The scale is a number in the kernel's C++, and so in its object file."""
    analysis = ii.analyze(ONNX, flags=TARGETS["x86"], rewrites=["linked-kernels"])
    [id] = dispatches(analysis)
    assert PLANTED.found_in(analysis.ir(id, "cpp"))
    return analysis


def shared(result, folder):
    """The file, the report, and the document that a widget and a notebook's copy are made from."""
    result.save(folder / "result.insight")
    result.to_html(folder / "report.html")
    (folder / "live.json").write_text(repr(result._new_dashboard().document()), "utf-8")


def failed_sweep(folder):
    failed = ii.sweep(REFUSED, {"--iree-opt-level": ["O2"]})
    assert failed.points["error"].str.contains("dense<").all()
    shared(failed, folder)


def tuned_with_its_own_tiles():
    """Every kernel counts as tuned, so that each one's configuration is stored."""
    baseline = examined("mlir", "x86")._invocation
    tilings = {one.name: tiling_of(one.text) for one in configured(baseline.model)}
    candidate = Candidate(tilings=tuple((name, t.text) for name, t in tilings.items() if t))
    assert candidate.tilings
    best = Invocation.of(CompiledModel.compile(candidate.applied_to(baseline.model.recipe)))
    tuning = ii.Tuning(Tuned(baseline, best, Report()))
    tuning.best.codegen()
    return tuning


OUTPUTS = {
    **{
        f"analysis for {target}": lambda folder, on=target: shared(examined("mlir", on), folder)
        for target in TARGETS
    },
    "analysis of onnx": lambda folder: shared(examined("onnx", "x86"), folder),
    "comparison": lambda folder: shared(
        ii.compare(examined("mlir", "x86"), examined("mlir", "arm")), folder
    ),
    "sweep": lambda folder: shared(ii.sweep(MLIR, {"flags": [TARGETS["x86"]]}), folder),
    "sweep that fails": failed_sweep,
    "dispatch's bundle": lambda folder: (a := examined("mlir", "x86")).bundle(
        folder, dispatches(a)[0]
    ),
    "analysis with linked kernels": lambda folder: shared(linked(), folder),
    "linked kernel's bundle": lambda folder: linked().bundle(folder, *dispatches(linked())),
    "tuning": lambda folder: shared(tuned_with_its_own_tiles(), folder),
}


@pytest.mark.parametrize("output", OUTPUTS)
def test_an_output_holds_no_weights(output, tmp_path):
    OUTPUTS[output](tmp_path)
    assert any(tmp_path.iterdir())
    assert {
        file.name: found for file in tmp_path.iterdir() if (found := PLANTED.found_in(file))
    } == {}


@pytest.mark.parametrize(
    ("target", "stage", "form"),
    [
        ("x86", "dispatch", "text"),
        ("x86", "llvm", "number in hex"),
        ("x86", "asm", "integer"),
        ("arm", "asm", "halves"),
        ("amd", "asm", "number in hex"),
    ],
)
def test_ir_still_gives_its_caller_the_weights_and_the_search_finds_them(target, stage, form):
    analysis = examined("mlir", target)
    texts = "\n".join(analysis.ir(id, stage) for id in dispatches(analysis))
    assert form in {how for _, how in PLANTED.found_in(texts)}


@pytest.mark.parametrize(
    ("target", "device"),
    [("x86", ii.DeviceDesc(0, "CPU", TARGET_CPU="x86-64-v3")), ("arm", "cortex-a76")],
)
def test_the_estimate_needs_no_weights(target, device, tmp_path, monkeypatch):
    analysis = examined("mlir", target)
    before = analysis.estimate(device)
    assert (before["method"] == "code").sum() == len(dispatches(analysis))
    loaded = ii.load(analysis.save(tmp_path / "a.insight"))
    pd.testing.assert_frame_equal(loaded.estimate(device), before)
    assert "__elided__" in loaded.ir(dispatches(analysis)[0], "configured")
    monkeypatch.setattr("iree_insight.model.codegen.elided_assembly", str)
    whole = ii.analyze(MLIR, flags=TARGETS[target]).estimate(device)
    pd.testing.assert_frame_equal(whole, before)


@pytest.mark.parametrize("source", ["mlir", "onnx"])
def test_a_kernel_with_stand_ins_compiles(source):
    analysis = examined(source, "x86")
    phases = "--compile-from=executable-configurations", "--compile-to=hal"
    for id in dispatches(analysis):
        text = with_stand_ins(analysis.ir(id, "configured"))
        assert PLANTED.found_in(text) == []
        run("iree-compile", "-", *TARGETS["x86"], *phases, input=text)


def test_the_bundle_of_a_linked_kernel_runs(tmp_path):
    folder = linked().bundle(tmp_path, *dispatches(linked()))
    assert "result[0]" in run("iree-run-module", "--flagfile=run.flags", cwd=folder).stdout


def test_the_reproducer_of_a_linked_kernel_holds_no_weights(tmp_path):
    """The kernel's executable is the node at fault, since no GPU has its function."""
    write_files(linked()._invocation.model, (), tmp_path)
    assert PLANTED.found_in(tmp_path / SOURCE)
    found = ii.triage(tmp_path / SOURCE, flags=TARGETS["vulkan"], folder=tmp_path / "out")
    assert '.o"' in "".join(file.read_text() for file in (tmp_path / "out").rglob("*.mlir"))
    assert PLANTED.found_in(tmp_path / "out") == PLANTED.found_in(found.to_json()) == []


@pytest.mark.parametrize(
    "text",
    [
        "linalg.conv_2d {strides = dense<[2, 3]> : vector<2xi64>}",
        "%c4000 = arith.constant 4000 : index",
        "%cst = arith.constant dense<0xFF800000> : vector<8xf32>",
        "%eps = arith.constant 9.99999974E-6 : f32",
        "%c255_i32 = arith.constant 255 : i32",
        "{max_stack_allocation_size = 30000 : i64}",
        'path = "own.o", data = dense<[127, 69, 76, 70, 33]> : vector<5xi8>',
        "IREE 3.14 took 0.35 s",
    ],
)
def test_settings_and_plain_numbers_stay(text):
    assert elided(text) == with_stand_ins(text) == text


@pytest.mark.parametrize(
    ("real", "made_up"),
    [((-0.317, 0.729), (-0.75, 1.5)), ((0.317, 0.5), (0.25, 0.5)), ((2.0, 6.3), (2.0, 2.75))],
)
def test_the_stand_ins_of_a_linked_kernel_keep_their_signs_and_their_order(real, made_up):
    clip = "min(max(x, scalar({}f)), scalar({}f))"
    assert source_with_stand_ins(clip.format(*real)) == clip.format(*made_up)


def test_stand_ins_fold_no_division_and_no_clamp():
    lines = ["arith.constant -117 : i8", "arith.constant dense<93> : vector<4xi8>"]
    lines.append("arith.constant 1234 : i32")
    made = re.findall(r"constant (?:dense<)?(-?\d+)", with_stand_ins("\n".join(lines)))
    low, high, divisor = map(int, made)
    assert -117 < low < -1 and 1 < high < 93 and high < divisor < 1234


def test_a_resource_is_elided_wherever_it_stands_on_its_line():
    text = '{-# dialect_resources: { builtin: { w: "0x0400000051069E3F" } } #-}'
    assert elided(text) == '{-# dialect_resources: { builtin: { w: "0x__elided__" } } #-}'


def sparse(planted):
    values = numpy_helper.from_array(planted.tensor("f32", 3), "values")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.arange(3)), [4])


def blocked_onnx(planted):
    def listed(dtype, count):
        return planted.tensor(dtype, count).tolist()

    def branch(name):
        own = numpy_helper.from_array(planted.tensor("f32", 4), f"{name}_own")
        nodes = [
            helper.make_node("Constant", [], [f"{name}_k"], sparse_value=sparse(planted)),
            helper.make_node("Add", [f"{name}_k", own.name], [name]),
        ]
        result = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4])
        return helper.make_graph(nodes, name, [], [result], [own])

    made = onnx_model(
        f"""(float[2,4] x, int64[4] i, bool c) => (float[2,1] a, float[2,4] b, float[4] d) {{
          a = ai.onnx.ml.LinearRegressor<coefficients={listed("f32", 4)},
                                         intercepts={listed("f32", 1)}>(x)
          k = Constant<value_floats={listed("f32", 3)}>()
          b = acme.Frob<gain={listed("f32", 1)[0]}, keys={listed("i64", 3)},
                        words=["w{listed("i32", 1)[0]}"]>(x, bias, table, scalar, k)
        }}""",
        bias=planted.tensor("i32", 8),
        table=planted.tensor("i64", 40),
        scalar=planted.tensor("f32"),
    )
    held = numpy_helper.from_array(planted.tensor("f32", 300))
    made.graph.node[-1].attribute.append(helper.make_attribute("held", held))
    arms = {"then_branch": branch("yes"), "else_branch": branch("no")}
    made.graph.node.append(helper.make_node("If", ["c"], ["d"], **arms))
    return made, {"onnx.LinearRegressor", "onnx.Frob", "onnx.If"}


def blocked_mlir(planted):
    literal = planted.literal
    source = f"""module attributes {{acme.table = dense<{literal("f32", 3)}> : tensor<3xf32>}} {{
  util.global private @w = dense<{literal("i32", 4)}> : tensor<4xi32>
  func.func private @inner() -> f32 {{
    %w = util.global.load @w : tensor<4xi32>
    %s = arith.constant {literal("f32")} : f32
    return %s : f32
  }}
  func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
    %s = arith.constant sparse<[[0], [2]], {literal("f32", 2)}> : tensor<4xf32>
    %n = arith.constant {literal("i32")} : i32
    %0 = "acme.twist"(%x, %s, %n) {{callee = @inner, a = array<f32: {literal("f32", 2)[1:-1]}>,
        b = {{c = [dense<{literal("f64", 2)}> : tensor<2xf64>]}}, d = {literal("i64", 3)},
        e = dense_resource<blob> : tensor<2xf32>}}
        : (tensor<4xf32>, tensor<4xf32>, i32) -> tensor<4xf32>
    return %0 : tensor<4xf32>
  }}
}}
{{-# dialect_resources: {{ builtin: {{
  blob: "0x04000000{planted.tensor("f32", 2).tobytes().hex()}"
}} }} #-}}
"""
    return source, {"acme.twist"}


def blocked_torch(planted):
    torch = pytest.importorskip("torch")

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("before", torch.tensor(planted.tensor("i64", 3)))

        def forward(self, x):
            return torch.searchsorted(self.before, x)

    return torch.export.export(Model(), (torch.ones(4, dtype=torch.int64),)), None


@pytest.mark.parametrize("blocked", [blocked_onnx, blocked_mlir, blocked_torch])
def test_reproducers_hold_no_weights(blocked, tmp_path):
    source, ops = blocked(planted := Planted(seed=5))
    found = ii.triage(source, folder=tmp_path)
    assert len(found) and found["reproducer"].notna().all()
    assert ops is None or set(found["op"]) == ops
    assert planted.found_in(tmp_path) == planted.found_in(found.to_json()) == []


def test_a_reproducer_keeps_the_sizes_that_its_op_reads(tmp_path):
    made = onnx_model(
        """(float[50,50] x) => (float[?,?] y) {
          y = Pad<mode="no such mode">(x, pads)
        }""",
        pads=np.array([37, 0, 41, 0]),
    )
    [file] = ii.triage(made, folder=tmp_path)["reproducer"]
    assert re.search(r"dense<\[37, 0, 41, 0\]>", (tmp_path / file).read_text())
