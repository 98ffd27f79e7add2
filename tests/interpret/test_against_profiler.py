"""Real models and random programs: our counts and bytes are exactly those of IREE's profiler."""

import random

import pytest

import iree_insight as ii
from benchmarks import corpus
from tests.inputs import PIN, RELEASE, run
from tests.interpret import profiler
from tests.interpret.random_programs import counting_module, random_module


@pytest.mark.parametrize(
    ("model", "allocated"), [("minilm", 31_457_792), ("quantized_minilm", 72_161_432)]
)
def test_dynamic_minilm(model, allocated, request, tmp_path):
    path = request.getfixturevalue(model)
    a = ii.analyze(path)
    if RELEASE >= (3, 14):
        assert a.at(dims=PIN).summary.allocated_bytes == allocated
    assert "batch_size and sequence_length" in a.unknowns.set_index("key").reason.allocated_bytes
    assert a.allocations.size_expr.notna().all()

    run("iree-import-onnx", path, "--opset-version=17", "-o", tmp_path / "model.mlir")
    module = profiler.compile_module(tmp_path / "model.mlir", tmp_path)
    for batch, tokens in ((1, 128), (3, 17), (1, 512)):
        bound = a.at(shapes=[(batch, tokens)] * 3)
        profiler.assert_matches(bound, module, [f"{batch}x{tokens}xi64=1"] * 3)
        peak = profiler.device_peak(module, bound.function, [f"{batch}x{tokens}xi64=1"] * 3)
        # It rounds up each buffer, and counts a staging buffer as the host's.
        staged = bound.allocations.query("lifetime == 'staging' and at_peak").bytes.sum()
        assert 0 <= peak - (bound.resident.required_bytes - staged) < 64 * 8
        assert not list(corpus.disagreements(bound))
        assert bound.commands.query("command == 'dispatch'").flops.notna().all()


@pytest.mark.parametrize(("seed", "growing"), [(3, True), (4, False)])
def test_random_loops_branches_and_calls(seed, growing, tmp_path):
    source, rng = random_module(seed, 6, growing=growing), random.Random(seed)
    a, module = ii.analyze(source), profiler.compile_module(source, tmp_path)
    for function in a.functions * 2:
        rows, n = rng.randint(1, 40), rng.randint(-200, 200)
        bound = a.at(function=function, shapes=[(rows, 8), (8, 8)], values={2: n})
        profiler.assert_matches(bound, module, [f"{rows}x8xf32=0", "8x8xf32=0", n])


def test_long_loops_whose_passes_are_skipped(tmp_path):
    source = counting_module(7, 16)
    a, module = ii.analyze(source), profiler.compile_module(source, tmp_path)
    for function in a.functions:
        profiler.assert_matches(
            a.at(function=function, values={1: 701}), module, ["8x8xf32=0", 701]
        )
