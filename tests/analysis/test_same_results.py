"""One program gives the same results however it arrives."""

import pandas as pd
import pytest

import iree_insight as ii
from iree_insight.toolchain.programs import iree_program
from tests.findings.programs import Function
from tests.inputs import HOST_FLAGS, run
from tests.interpret.random_programs import random_module
from tests.interpret.stateful_programs import stateful_module

# Neither is a default, and either changes what these programs allocate or run.
FLAGS = ("--iree-stream-partitioning-favor=max-concurrency", "--iree-opt-const-expr-hoisting=false")
COMMANDS = ["phase", "command", "kind", "executions", "total_flops", "total_bytes"]


def with_state(seed):
    source, width = stateful_module(seed)
    return source, [{"function": "decode"}, {"function": "prefill", "shapes": [(7, width)] * 2}]


def with_control_flow(seed):
    source = random_module(seed, 2, growing=False)
    return source, [{"shapes": [(5, 8), (8, 8)], "values": {2: n}} for n in (-3, 41)]


def arrivals(text, flags, folder):
    """Each way, as a name and an analysis."""

    def lowered(phase, suffix, *more):
        path, words = folder / f"{phase}.{suffix}", (*HOST_FLAGS, *flags, *more)
        run(iree_program("iree-compile"), source, *words, f"--compile-to={phase}", "-o", path)
        return path

    source, bytecode = folder / "source.mlir", folder / "source.mlirbc"
    source.write_text(text)
    (folder / "flags").write_text("\n".join((*HOST_FLAGS, *flags)))
    run(iree_program("iree-opt"), source, "--emit-bytecode", "-o", bytecode)
    yield "fresh", ii.analyze(text, flags=flags)
    yield "cached", (cached := ii.analyze(source, flags=flags))
    yield "saved", ii.load(cached.save(folder / "saved.insight"))
    yield "bytecode, flags in a file", ii.analyze(bytecode, flags=[f"@{folder / 'flags'}"])
    yield "flow", ii.analyze(lowered("flow", "mlirbc", "--emit-mlir-bytecode"), flags=flags)
    yield "stream", ii.analyze(lowered("stream", "mlir"), flags=flags)


def assert_same_results(make, seed, folder):
    text, calls = make(seed)
    (_, first), *others = arrivals(text, FLAGS[: seed % 3], folder)
    for call in calls:
        expected = first.at(**call)
        assert expected.summary.notna().all()
        assert expected.summary["dispatches"] > 0
        for way, other in others:
            found = other.at(**call)
            pd.testing.assert_series_equal(found.summary, expected.summary, obj=way)
            pd.testing.assert_series_equal(found.resident, expected.resident, obj=way)
            for frame, columns in (("commands", COMMANDS), ("allocations", ["lifetime", "bytes"])):
                ours, theirs = (getattr(one, frame)[columns] for one in (found, expected))
                pd.testing.assert_frame_equal(ours, theirs, obj=f"{frame} of {way}")
            changes = ii.compare(expected, found).changes
            assert changes.empty, f"{way}\n{changes.to_string()}"


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize(
    ("make", "seed"), [(with_state, 1), (with_state, 2), (with_control_flow, 4)]
)
def test_text_or_bytecode_at_any_phase_fresh_cached_or_saved(make, seed, tmp_path):
    assert_same_results(make, seed, tmp_path)


def test_a_traced_program_is_known_at_each_phase(tmp_path):
    f = Function()
    text = f.returning(f.matmul(f.matmul(f.argument(8, 16), f.weight(16, 32)), f.weight(32, 8)))
    for way, one in arrivals(text, ["--iree-flow-trace-dispatch-tensors"], tmp_path):
        assert one.summary["dispatches"] == 2, way
