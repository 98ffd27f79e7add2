"""One dispatch on its own: IREE's profiler sees that kernel run once, and its result is right."""

import numpy as np
import pytest

import iree_insight as ii
from iree_insight.experiment.harness import FLAGS, harness
from iree_insight.experiment.runner import input_flags
from iree_insight.model.codegen import executables_of
from tests.inputs import CASES, HOST_FLAGS, run
from tests.interpret import profiler


def second_product(analysis):
    invocation = analysis._invocation
    return harness(invocation.execution, 1, executables_of(invocation.model, ()).variants[1].text)


def test_a_dispatch_with_a_dynamic_shape_runs_alone(tmp_path):
    analysis = ii.analyze(CASES / "stream/dynamic_batch.mlir")
    with pytest.raises(ii.InsightError, match="depends on arg0_dim0, which is not bound"):
        second_product(analysis)
    program = second_product(analysis.at(dims={"arg0_dim0": 5}))
    inputs = input_flags(program.call, str)
    module = profiler.compile_module(program.text, tmp_path, *HOST_FLAGS, *FLAGS)
    kernels, _ = profiler.profile(module, "main", [], *inputs)
    assert kernels == {analysis.commands.symbol[1]: 1}
    run("iree-run-module", f"--module={module}", *inputs, f"--output=@{tmp_path / 'y.bin'}")
    element = np.frombuffer(b"\x3c" * 4, np.float32).item()
    assert np.fromfile(tmp_path / "y.bin", np.float32) == pytest.approx(
        [512 * element**2] * 5 * 64, rel=1e-4
    )
