"""Pass history, against the bare compiler's IR at the end of each phase."""

import re
import zlib

import numpy as np
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.model import printed_ir
from iree_insight.model.command_history import changes_of
from iree_insight.model.printed_ir import normalized, places
from iree_insight.program.history import Figures, Snapshot, Snapshots, Step
from iree_insight.toolchain import process
from tests.inputs import CASES, HOST_FLAGS, PIN, run

WEIGHT = np.linspace(0, 1, 32 * 32, dtype=np.float32).tobytes().hex()
# Const-eval stores a second tensor of 4,096 B beside the weight. Two products share one kernel.
SOURCE = f"""
!m = tensor<32x32xf32>
func.func @main(%x: !m, %y: !m) -> !m {{
  %weight = arith.constant dense<"0x{WEIGHT}"> : !m
  %empty = tensor.empty() : !m
  %w = linalg.map {{ math.exp }} ins(%weight : !m) outs(%empty : !m)
  %zero = arith.constant dense<0.0> : !m
  %a = linalg.matmul ins(%x, %w : !m, !m) outs(%zero : !m) -> !m loc("first")
  %b = linalg.matmul ins(%a, %weight : !m, !m) outs(%zero : !m) -> !m loc("second")
  %c = linalg.matmul ins(%b, %y : !m, !m) outs(%zero : !m) -> !m loc("third")
  %d = math.tanh %c : !m loc("squash")
  return %d : !m
}}
"""


@pytest.fixture(scope="module")
def analysis():
    return ii.analyze(SOURCE)


def assert_reconciles(analysis):
    last, commands = analysis.history().iloc[-1], analysis.commands
    called = commands["command"][commands["phase"] == "call"]
    assert last["constant_bytes"] == analysis.summary["constant_bytes"]
    assert last["dispatches"] == (called == "dispatch").sum()
    assert last["copies"] == (called == "copy").sum()


def test_it_names_the_passes_that_add_bytes_and_dispatches(analysis):
    history = analysis.history()
    assert history["constant_bytes"][0] == 4096
    assert history["constant_bytes_delta"].sum() == 4096
    largest = history.loc[history["constant_bytes_delta"].idxmax()]
    assert largest["pass_name"] == "iree-consteval-jit-globals"
    assert largest["phase"] == "global-optimization"
    formed = history[history["dispatches"] > 0].iloc[0]
    assert formed["pass_name"] == "iree-dispatch-creation-form-dispatch-regions"
    assert formed["dispatches"] == 3
    assert_reconciles(analysis)


@pytest.mark.parametrize("phase", ["flow", "stream"])
def test_ops_are_those_of_the_bare_compiler(analysis, phase):
    flags = *HOST_FLAGS, f"--compile-to={phase}", "--mlir-print-op-generic"
    text = run("iree-compile", "-", *flags, input=SOURCE).stdout
    body = re.search(r'^  "util\.func".*?\n(.*?)^  }\)', text, re.M | re.S)[1]
    history = analysis.history()
    # The custom form leaves out a terminator with no operands.
    ops = re.findall(r'"\w+\.[\w.]+"\(', re.sub(r'"\w+\.yield"\(\)', "", body))
    assert history[history["phase"] == phase]["ops"].iloc[-1] == len(ops)


def test_a_command_is_followed_from_its_own_ops(analysis):
    second, third = analysis.history(1), analysis.history(2)
    assert third["before"][0].count("linalg.matmul") == 1
    assert "math.tanh" in third["before"][0]
    assert not second["before"].str.contains("tanh").any()
    for history, symbol in zip((second, third), analysis.commands["symbol"][1:], strict=True):
        assert history["before"].tolist()[1:] == history["after"].tolist()[:-1]
        made = history[history["after"].str.contains("flow.dispatch.region")].iloc[0]
        assert made["pass_name"] == "iree-dispatch-creation-form-dispatch-regions"
        assert history["after"].iloc[-1].startswith("stream.cmd.dispatch")
        assert f"func.func @{symbol}(" in history["after"].iloc[-1]
    assert "iree-flow-deduplicate-executables" in second["pass_name"].tolist()


def test_every_command_of_a_program_with_control_flow_is_followed():
    analysis = ii.analyze(CASES.parent / "compatibility/sources/commands.mlir")
    assert_reconciles(analysis)
    for id, command in analysis.commands["command"].items():
        assert f"stream.cmd.{command}" in analysis.history(id)["after"].iloc[-1]


def test_ir_that_is_scheduled_already_has_only_its_source():
    analysis = ii.analyze(CASES.parent / "compatibility/sources/regions.mlir")
    assert analysis.history()["pass_name"].tolist() == ["source"]
    assert analysis.history(0).empty


def test_later_requests_run_no_compiler_and_files_keep_them(analysis, tmp_path, monkeypatch):
    whole = analysis.history()
    monkeypatch.setattr(process, "run", None)
    own = ii.analyze(SOURCE).history(0)
    assert analysis.history(0).equals(own)
    analysis.save(tmp_path / "a.insight")
    monkeypatch.setenv("IREE_INSIGHT_CACHE", str(tmp_path / "empty"))
    loaded = ii.load(tmp_path / "a.insight")
    assert loaded.history().equals(whole)
    assert loaded.history(0).equals(own)
    words = ["stats", str(tmp_path / "a.insight"), "--frame=history", "--format=csv"]
    assert "iree-consteval-jit-globals" in CliRunner().invoke(main, words).output
    with pytest.raises(ii.InsightError, match="The ids are 0 to 2"):
        loaded.history(3)


def test_the_tab_fetches_and_a_report_carries_what_was_fetched():
    handler = ii.analyze(SOURCE)._new_dashboard()

    def shown(document):
        return {block["id"]: block for block in document["parts"]["compiler"]}

    assert "passes" not in shown(handler.document())
    handler.handle({"edit": "history", "name": "2"})
    handler.wait()
    report = shown(handler.report())
    assert "pass-chart" in report
    diffs = report["of-command"]["cases"]["2"][1]["cases"].values()
    assert any(
        re.match(r"\+.*flow\.dispatch\.region", line) for (one,) in diffs for line in one["lines"]
    )


def test_quantized_minilm_grows_in_const_eval(quantized_minilm):
    analysis = ii.analyze(quantized_minilm, pin=PIN)
    history = analysis.history()
    largest = history.loc[history["constant_bytes_delta"].idxmax()]
    assert largest["pass_name"] == "iree-consteval-jit-globals"
    # 24 weights go from 1 B to 4 B an element. The same pass folds a few KiB of others away.
    # It also cuts the 512 rows of positions to 128, which it widens too.
    grown = 24 * 384 * 384 * 3 + 384 * (128 * 4 - 512)
    assert largest["constant_bytes_delta"] == pytest.approx(grown, abs=8192)
    assert_reconciles(analysis)


def test_locations_are_split_and_removed_whatever_their_names_hold():
    assert places('fused["a, (b", callsite("f":1:2 at fused["c", "d"]), fused["e", unknown]]') == {
        '"a, (b"',
        'callsite("f":1:2 at fused["c", "d"])',
        '"e"',
    }
    assert normalized('  %7 = x.y(%9 loc(")")), %c1_4 loc("n"("f":1:2))') == "%0 = x.y(%1), %c1"


def test_following_a_command_reads_each_text_a_few_times_however_many_functions(monkeypatch):
    def function(number, op):
        return zlib.compress(f'  {op} @k{number}::@k loc("f{number}")\n'.encode())

    count, ops = 300, ["math.exp", "flow.dispatch", "stream.cmd.dispatch"]
    texts = [function(number, op) for op in ops for number in range(count)]
    program = ii.analyze(SOURCE)._invocation.program
    names = ["main", *(f"f{number}" for number in range(1, count))]
    now, snapshots = dict(zip(names, range(count), strict=True)), []
    for text in range(count - 1, len(texts)):  # A pass on each function, twice over.
        if text >= count:
            now = now | {names[text % count]: text}
        step = Step(len(snapshots), "pass", "flow", Figures(0, 0, 0, 0), 0.0)
        snapshots.append(Snapshot(step, now, {}))
    reads, ops_of = [], printed_ir.ops_of
    monkeypatch.setattr(printed_ir, "ops_of", lambda text: reads.append(text) or ops_of(text))
    changes = changes_of(Snapshots(snapshots, texts), program, 0)
    assert [one.after.split()[0] for one in changes] == ops[1:]
    assert len(reads) < 2 * len(texts)
