"""Each kind of layer in several of its implementations, against ONNX Runtime."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from iree_insight.linked.cpu import Cpu
from iree_insight.toolchain.llvm.clang import find_clang
from tests.linked.layers import LAYERS, byte_vector, graph_of
from tests.linked.running import linked, outputs_of, rivals_of, with_kernels

# To search for faults, set these to other seeds, and to more of each layer's rivals.
SEED = int(os.environ.get("LINKED_SEED", "0"))
RANKS = json.loads(os.environ.get("LINKED_RANKS", "[0, -1]"))
AARCH64 = (
    "--iree-llvmcpu-target-triple=aarch64-unknown-linux-gnu",
    "--iree-llvmcpu-target-cpu=neoverse-n1",
)


@pytest.fixture(scope="module")
def graph():
    return graph_of(SEED)


@pytest.fixture(scope="module")
def analysis(graph):
    return linked(graph.model(), graph.dims)


@pytest.fixture(scope="module")
def rivals(analysis):
    return rivals_of(analysis)


def of_rank(rivals, rank):
    """The first rival of a small layer is the direct product, so Winograd takes its place."""

    def pick(own):
        first = next((one for one in own if "Winograd" in one.name), own[0])
        return first if rank == 0 else own[rank % len(own)]

    return [(layer, pick(own)) for layer, own in rivals]


def wrong_layers(graph, model, folder, runner=None):
    options = onnxruntime.SessionOptions()  # Its fused int8 kernels saturate on some CPUs.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(graph.model().SerializeToString(), options)
    expected = session.run(None, graph.feeds)
    found = outputs_of(model, graph.feeds.values(), len(expected), folder, runner)

    def agree(name, ours, theirs):
        if ours.dtype.kind != "f":
            return np.array_equal(ours, theirs)
        limits = (
            {"rtol": 2e-6, "atol": 1e-37}
            if name in ("Exp", "Tanh", "Erf", "Log")
            else {"atol": 2e-4}
        )
        return ours.shape == theirs.shape and np.allclose(ours, theirs, equal_nan=True, **limits)

    names = [name for name, _ in graph.expected.values()]
    return [one[0] for one in zip(names, found, expected, strict=True) if not agree(*one)]


def test_each_layer_gets_its_kind_of_kernel_and_is_traced_to_its_node(graph, analysis):
    program = analysis._invocation.program
    kinds = {
        (node.names[0].split("/")[1], command.symbol.split("_")[1])
        for command in program.commands
        for node in command.nodes
        if command.symbol and command.symbol.startswith("linked_") and node.names
    }
    last = {name: node.output[0] for node in graph.nodes for name in node.output}
    missing = [
        name
        for output, (name, kind) in graph.expected.items()
        if (last[output], kind.split("_")[0]) not in kinds
    ]
    assert missing == []
    assert not [
        one.symbol
        for one in program.kernels
        if one.kind in ("matmul", "conv") and not one.layer_key
    ]


@pytest.mark.parametrize("rank", RANKS)
def test_the_answers_are_those_of_onnx_runtime(graph, analysis, rivals, rank, tmp_path):
    choices = {layer.key: rival.name for layer, rival in of_rank(rivals[1], rank)}
    assert wrong_layers(graph, with_kernels(analysis, choices), tmp_path) == []


def test_the_rivals_that_are_tested_cover_each_style(rivals):
    names = " ".join(rival.name for rank in (0, -1) for _, rival in of_rank(rivals[1], rank))
    for style in ("Winograd", "rows copied", "packed in the call", "along the sum", "at once"):
        assert style in names


def test_a_matrix_that_streams_fetches_its_next_rows():
    """Four rows of 576 bytes are read at once, so the next four begin 2,304 bytes on."""
    graph = graph_of(SEED, {"bytes": ("matmul", lambda g: byte_vector(g, (576, 512)))})
    _, [(_, [first, *_])] = rivals_of(linked(graph.model()))
    assert first.name.endswith("along the sum, 4 at once")
    assert re.search(r"prefetch\(\(tensor\d \+ \(2304l \+ \w+ \* 2304l \+ ", first.source)


def test_a_wide_integer_that_is_shifted_as_int4_values_are_keeps_its_high_bits(tmp_path):
    (source := tmp_path / "shifted.mlir").write_text("""
func.func @main(%x: tensor<64xf32>, %w: tensor<96x64xi64>) -> tensor<96xf32> {
  %zero = arith.constant dense<0.0> : tensor<96xf32>
  %bits = arith.constant 28 : i64
  %y = linalg.generic {iterator_types = ["parallel", "reduction"], indexing_maps = [
      affine_map<(n, k) -> (k)>, affine_map<(n, k) -> (n, k)>, affine_map<(n, k) -> (n)>]}
      ins(%x, %w : tensor<64xf32>, tensor<96x64xi64>) outs(%zero : tensor<96xf32>) {
  ^bb0(%a: f32, %b: i64, %sum: f32):
    %high = arith.shrsi %b, %bits : i64
    %weight = arith.sitofp %high : i64 to f32
    %term = arith.mulf %a, %weight : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<96xf32>
  return %y : tensor<96xf32>
}""")
    random, model = np.random.default_rng(SEED), linked(source)._invocation.model
    x, w = random.integers(-4, 4, 64).astype("f"), random.integers(-(2**36), 2**36, (96, 64))
    assert any(kernel.layer_key for kernel in model.program.kernels)
    np.testing.assert_array_equal(outputs_of(model, [x, w], 1, tmp_path)[0], (w >> 28) @ x)


def test_top_k_takes_a_nan_for_the_largest_value_as_numpys_sort_does(tmp_path):
    x = np.random.default_rng(SEED).permutation(70).astype("f")
    x[[4, 40]] = np.nan

    def both(g):
        row, k = g.input(70, values=x), g.constant([5], "i8")
        return [g.op("TopK", row, k, largest=largest, outputs=2)[0] for largest in (1, 0)]

    model = linked(graph_of(SEED, {"both": ("top_k", both)}).model())._invocation.model
    assert sum("top_k" in kernel.symbol for kernel in model.program.kernels) == 2
    largest, smallest = outputs_of(model, [x], 2, tmp_path)
    np.testing.assert_array_equal([largest, smallest], [np.sort(x)[::-1][:5], np.sort(x)[:5]])


def run_fenced(cpu, calls, folder):
    """Each call is a name, a rival and its sizes."""
    functions = [rival.signature.function for _, rival, _ in calls]
    table = "".join(f'extern "C" void {name}();' for name in {*functions})
    table += (
        f'__attribute__((visibility("default"))) void (*kernels[])() = {{{", ".join(functions)}}};'
    )
    sources = dict.fromkeys([table, *(rival.source for _, rival, _ in calls)])
    for number, source in enumerate(sources):
        (folder / f"{number}.o").write_bytes(cpu.compile(source))
    link = [find_clang().command[0], "ld.lld", "-shared", "-z", "defs", "-o", folder / "kernels.so"]
    subprocess.run([*link, *folder.glob("*.o")], check=True)
    plan = [
        (name, sizes, rival.buffers, rival.signature.workgroups) for name, rival, sizes in calls
    ]
    (folder / "calls.json").write_text(json.dumps(plan))
    script = [sys.executable, Path(__file__).with_name("fenced.py"), "./kernels.so", "calls.json"]
    return subprocess.run(script, cwd=folder, capture_output=True, text=True)


def test_no_kernel_touches_memory_outside_its_buffers(rivals, tmp_path):
    cpu, layers = rivals
    calls = [
        (f"{layer.symbol}: {rival.name}", rival, layer.uses[0].sizes)
        for rank in RANKS
        for layer, rival in of_rank(layers, rank)
    ]
    finished = run_fenced(cpu, calls, tmp_path)
    assert finished.returncode == 0, (finished.stdout.splitlines()[-1:], finished.stderr)


def test_the_fences_catch_a_buffer_that_is_one_element_short(rivals, tmp_path):
    cpu, layers = rivals
    layer, [rival, *_] = next(one for one in layers if "linked_norm" in one[0].symbol)
    short = type(rival)(
        *(rival.name, rival.source, rival.signature), [n - 4 for n in rival.buffers], 1
    )
    assert (
        run_fenced(cpu, [("", short, layer.uses[0].sizes)], tmp_path).returncode == -signal.SIGSEGV
    )


def test_aarch64_gives_the_same_answers(emulated, tmp_path):
    """Neoverse N1 has the dot product of bytes, so this also tests the sums of zero points."""
    kinds = (
        "grouped",
        "3×3",
        "depthwise",
        "linear layer",
        "dynamic attention",
        "QDQ",
        "integer",
        "Tanh",
    )
    graph = graph_of(
        SEED + 1, {name: one for name, one in LAYERS.items() if any(k in name for k in kinds)}
    )
    model = linked(graph.model(), graph.dims, AARCH64)._invocation.model
    assert wrong_layers(graph, model, tmp_path, emulated("iree-run-module")) == []


@pytest.mark.parametrize(
    ("cpu", "instructions"),
    [
        ("sapphirerapids", ["vpdpbusd\t%zmm", "vpdpwssd\t%zmm", "ps\t%zmm"]),
        ("x86-64", ["mulps"]),
    ],
)
def test_other_x86_cpus_get_their_own_instructions(cpu, instructions):
    names = "unsigned QDQ convolution", "integer matmul", "linear layer"
    graph = graph_of(SEED, {name: LAYERS[name] for name in names})
    flags = (
        "--iree-llvmcpu-target-triple=x86_64-unknown-linux-gnu",
        f"--iree-llvmcpu-target-cpu={cpu}",
    )
    target, layers = rivals_of(linked(graph.model(), graph.dims, flags))
    assembly = b"".join(target.compile(own[0].source, assembly=True) for _, own in layers).decode()
    assert [one for one in instructions if one not in assembly] == []
    assert ("%ymm" in assembly or "%zmm" in assembly) == (target != Cpu(target.format))
