"""Work that the trace cannot see is unknown, and never none."""

import re
from importlib import metadata

import pandas as pd
import pytest

import iree_insight as ii
from iree_insight.cost.estimate import total_s
from iree_insight.interpret import stream_ops
from iree_insight.interpret.interpreter import Interpreter
from iree_insight.toolchain.programs import iree_program
from tests.inputs import CASES, HOST_FLAGS, run

IMPORTED = CASES / "faults/imported_call.mlir"
OWN_WORK = "%c = math.exp %b : tensor<16x16xf32>\n  return %c"
# The reader turns these into commands and kernels.
READ = r"stream\.(cmd\.(call|collective|concurrent|copy|dispatch|fill|func|serial)|executable.*)"
IN_KERNELS = r"stream\.(binding\.subspan|dispatch\.workgroup\..*|return)"
# The `stream` phase lowers these, so only IR from the middle of it has them.
LOWERED = r"stream\.(async|test|resource\.(constants|pack)|tensor\.(?!import|export|trace)).*"


def test_a_call_into_another_module(tmp_path):
    source = tmp_path / "caller.mlir"
    source.write_text(IMPORTED.read_text().replace("return %b", OWN_WORK))
    analysis = ii.analyze(source)
    bounds = analysis.unknowns.set_index("key")
    own = analysis.stock["dispatches"]
    assert (bounds["lower_bound"]["dispatches"], own) == (1, 1)
    assert "lib.main, which is in another module" in bounds["reason"]["dispatches"]
    for key in ("dispatches", "copies", "syncs", "allocated_bytes", "peak_bytes"):
        assert analysis.summary[key] is pd.NA
    assert analysis.resident["required_bytes"] is pd.NA
    assert analysis.summary["init_dispatches"] == 0
    assert total_s(analysis.estimate(codegen=False)) is None
    assert "another module" in analysis.to_html(tmp_path / "report.html").read_text()

    gate = run("iree-insight", "compare", source, source, "--max", "dispatches=5", check=False)
    assert (gate.returncode, "dispatches is unknown" in gate.stdout) == (1, True)


def test_each_op_of_the_stream_dialect_is_known():
    ops = metadata.distribution("iree-base-compiler").locate_file(
        "iree/compiler/dialects/_stream_ops_gen.py"
    )
    dialect = set(re.findall(r'OPERATION_NAME = "(.*)"', ops.read_text()))
    followed = {name for name in Interpreter(None, {})._handlers if name.startswith("stream.")}
    rest = {name for name in dialect if not re.fullmatch(f"{READ}|{IN_KERNELS}|{LOWERED}", name)}
    assert rest == followed | stream_ops.INERT


def test_an_op_from_the_middle_of_the_stream_phase():
    source = """
    util.global private @weights : !stream.resource<constant>
    util.initializer {
      %size = arith.constant 16 : index
      %r, %t = stream.resource.constants :
        !stream.resource<constant>{%size} = dense<[1, 2, 3, 4]> : tensor<4xi32> => !stream.timepoint
      util.global.store %r, @weights : !stream.resource<constant>
      util.return
    }
    util.func public @main() -> !stream.resource<constant> {
      %r = util.global.load @weights : !stream.resource<constant>
      util.return %r : !stream.resource<constant>
    }"""
    analysis = ii.analyze(source)
    assert analysis.resident["required_bytes"] is pd.NA
    assert analysis.summary["constant_bytes"] is pd.NA
    assert analysis.unknowns["reason"].str.contains("stream.resource.constants, an op").all()


@pytest.mark.parametrize("phase", [None, "dispatch-creation"])
def test_a_placed_source_is_not_taken_for_flow_ir(phase, tmp_path):
    source, compiler = CASES / "faults/placed_source.mlir", iree_program("iree-compile")
    stream = run(compiler, source, *HOST_FLAGS, "--compile-to=stream").stdout
    if phase:
        source = run(compiler, source, *HOST_FLAGS, f"--compile-to={phase}").stdout
    summary = ii.analyze(source).summary
    assert summary["dispatches"] == stream.count("stream.cmd.dispatch") == 2
    assert summary["copies"] == stream.count("stream.cmd.copy")
