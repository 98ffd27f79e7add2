"""Each rule on a program that triggers it and on a near case, and each flag against the compiler.

The expected sizes follow from the shapes: an f32 is 4 bytes.
"""

import pandas as pd
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.findings import RULES
from tests.findings.programs import Function
from tests.inputs import CASES, RELEASE

MIB = 1 << 20
SYNCS = """
func.func @branch(%x: tensor<8xf32>) -> tensor<8xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %y = math.exp %x : tensor<8xf32>
  %first = tensor.extract %y[%c0] : tensor<8xf32>
  %positive = arith.cmpf ogt, %first, %zero : f32
  %z = scf.if %positive -> tensor<8xf32> {
    %t = math.tanh %y : tensor<8xf32>
    scf.yield %t : tensor<8xf32>
  } else {
    scf.yield %y : tensor<8xf32>
  }
  return %z : tensor<8xf32>
}
func.func @scalar_result(%x: tensor<8xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %y = math.exp %x : tensor<8xf32>
  %first = tensor.extract %y[%c0] : tensor<8xf32>
  return %first : f32
}
func.func @any_size(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = math.cos %x : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
"""


def rules(analysis):
    return set(analysis.findings["rule"])


def finding(analysis, rule):
    return analysis.findings.set_index("rule").loc[rule]


def tried(source, analysis, rule, flags=()):
    """The change in each figure that the finding's flags make, and the findings that remain."""
    suggested = finding(analysis, rule)["flags"]
    assert suggested
    after = ii.analyze(source, flags=[*flags, *suggested]).at(function=analysis.function)
    return after.summary - analysis.summary, rules(after)


def activity():
    """What a call does, a function for each case."""
    f = Function("padded_conv")
    yield f.returning(
        f.conv(f.pad(f.argument(1, 32, 32, 16), [0, 1, 1, 0]), f.argument(3, 3, 16, 16))
    )
    f = Function("plain_conv")
    yield f.returning(f.conv(f.argument(1, 34, 34, 16), f.argument(3, 3, 16, 16)))
    f = Function("inner_join")
    yield f.returning(f.concat(1, f.argument(64, 64), f.argument(64, 64)))
    f = Function("outer_join")
    yield f.returning(f.concat(0, f.argument(64, 64), f.argument(64, 64)))
    f = Function("small_join")
    yield f.returning(f.concat(0, f.argument(4, 64), f.argument(4, 64)))
    f = Function("join_in_place")
    yield f.returning(f.concat(0, *(f.apply("math.exp", f.argument(64, 64)) for _ in "ab")))
    for name, rows in (("normalize", 1024), ("normalize_few", 128)):
        f = Function(name)
        x = f.apply("math.exp", f.argument(rows, 1024))
        yield f.returning(f.apply("arith.divf", x, f.broadcast(f.sum(x), 1024, 1)))
    f = Function("bottleneck")
    wide = f.matmul(f.argument(1024, 16), f.argument(16, 2048))
    yield f.returning(f.matmul(wide, f.argument(2048, 16)))
    f = Function("two_readers")
    wide = f.matmul(f.argument(1024, 16), f.argument(16, 512))
    yield f.returning(*(f.matmul(wide, f.argument(512, 16)) for _ in "ab"))
    f = Function("large_result")
    yield f.returning(f.matmul(f.argument(2048, 16), f.argument(16, 2048)))
    yield SYNCS


CALLS = "".join(activity())
NORMALIZE = next(text for text in activity() if "@normalize(" in text)


@pytest.fixture(scope="module")
def calls():
    return ii.analyze(CALLS)


def weights(grow):
    """With `grow`, one weight is widened, one is broadcast and one is used in two forms."""
    f = Function()
    x = f.argument(8, 64)
    narrow = f.weight(64, 64, dtype="i8" if grow else "i32")
    x = f.matmul(x, f.apply("math.cos", f.apply("arith.sitofp", narrow, dtype="f32")))
    twice = f.weight(64, 64, seed=1)
    x = f.matmul(x, f.apply("math.sin", twice))
    x = f.matmul(x, twice) if grow else x
    row = f.broadcast(f.weight(128, seed=2), 64) if grow else f.weight(64, 128, seed=2)
    column = f.broadcast(f.weight(64, seed=3), 128, 1)
    return f.returning(f.matmul(x, f.apply("arith.mulf", row, column)))


@pytest.fixture(scope="module")
def grown():
    return ii.analyze(weights(grow=True))


@pytest.fixture(scope="module")
def clean():
    return ii.analyze(weights(grow=False))


def test_a_clean_model_has_no_findings_but_has_the_columns(clean):
    # Const-eval folded three weights here too, each into a tensor of its own size.
    assert list(clean.const_eval["status"]) == ["folded"] * 3
    assert clean.findings.empty
    assert {"rule", "message", "bytes", "source", "flags"} <= set(clean.findings)


def test_what_const_eval_added_is_found_and_ranked_by_bytes(grown):
    assert dict(grown.findings[["rule", "bytes"]].to_numpy()) == {
        "broadcast_constants": 63 * 128 * 4,
        "weights_stored_twice": 64 * 64 * 4,
        "widened_constants": 64 * 64 * 3,
    }
    assert grown.findings["bytes"].is_monotonic_decreasing
    widened = finding(grown, "widened_constants")
    assert "from i8 to f32" in widened["message"]
    assert widened["source"] in widened["message"]


def test_the_growth_limit_undoes_widening_and_broadcasting(grown):
    change, left = tried(weights(grow=True), grown, "widened_constants")
    assert (
        finding(grown, "broadcast_constants")["flags"]
        == finding(grown, "widened_constants")["flags"]
    )
    assert change["constant_bytes"] == -(63 * 128 * 4 + 64 * 64 * 3)
    assert not left & {"widened_constants", "broadcast_constants"}


def test_without_hoisting_a_weight_is_stored_once():
    f = Function()
    weight = f.weight(1024)
    forms = weight, f.apply("math.sin", weight)
    source = f.returning(*(f.apply("arith.mulf", f.argument(1024), form) for form in forms))
    change, left = tried(source, ii.analyze(source), "weights_stored_twice")
    assert (change["constant_bytes"], left) == (-1024 * 4, set())


def test_no_flag_is_offered_for_what_mlir_folds_before_const_eval():
    f = Function()
    narrow = f.weight(64, 64, dtype="i8")
    wide = f.op(f"arith.sitofp {narrow} : {f.type(narrow)} to $type", (64, 64))
    found = finding(ii.analyze(f.returning(f.matmul(f.argument(8, 64), wide))), "widened_constants")
    assert (found["bytes"], found["flags"]) == (64 * 64 * 3, [])


def test_const_eval_turned_off_leaves_work_for_start_up():
    slow = ii.analyze(weights(grow=False), flags=["--iree-opt-const-eval=false"])
    assert finding(slow, "startup_constants")["count"] == 3
    change, left = tried(weights(grow=False), slow, "startup_constants")
    assert (change["init_dispatches"], left) == (-slow.summary["init_dispatches"], set())


def test_weights_that_start_up_tiles_can_be_tiled_ahead_of_time():
    f, flags = Function(), ["--iree-opt-data-tiling"]
    source = f.returning(f.matmul(f.argument(8, 64), f.weight(64, 64)))
    analysis = ii.analyze(source, flags=flags)
    can_tile_early = "tile the data" in finding(analysis, "startup_constants")["message"]
    assert can_tile_early == (RELEASE >= (3, 14))
    change, left = tried(source, analysis, "startup_constants", flags)
    assert (change["init_allocated_bytes"], left) == (-64 * 64 * 4, set())


def test_start_up_tells_copied_parameters_from_other_constant_work():
    f = Function()
    x = f.matmul(f.argument(8, 64), f.parameter("read_as_it_is", 64, 64))
    x = f.matmul(x, f.apply("math.sin", f.transpose(f.parameter("turned", 32, 64))))
    unfoldable = f.apply("arith.extf", f.weight(32, 48, dtype="f8E4M3FN"), dtype="f32")
    source = f.returning(f.matmul(x, f.apply("math.cos", unfoldable)))
    analysis = ii.analyze(source)
    copied, computed = (finding(analysis, r) for r in ("copied_parameters", "startup_constants"))
    assert (copied["count"], copied["bytes"]) == (1, 32 * 64 * 4)
    assert (computed["count"], computed["bytes"]) == (1, 32 * 48 * 4)
    assert "f8E4M3FN" in computed["message"]
    change, left = tried(source, analysis, "startup_constants")
    assert (change["init_dispatches"], left) == (-2, set())


def test_parameters_that_are_read_as_they_are_are_no_finding():
    """The program does sum 4,096 products in f16."""
    assert rules(ii.analyze(CASES / "stream/external_weights.mlir")) == {"narrow_sums"}


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("branch", {"mid_call_syncs"}),
        ("scalar_result", set()),
        ("padded_conv", {"slow_memcpy", "fills"}),
        ("plain_conv", set()),
        ("inner_join", {"slow_memcpy"}),
        ("outer_join", {"copies"}),
        ("small_join", set()),
        ("join_in_place", set()),
        ("normalize", {"large_intermediates"}),
        ("normalize_few", set()),
        ("bottleneck", {"large_intermediates", "dominant_allocation"}),
        ("two_readers", set()),
        ("large_result", set()),
    ],
)
def test_each_call_has_its_findings_and_no_other(calls, function, expected):
    assert rules(calls.at(function=function)) == expected


@pytest.mark.parametrize(
    ("function", "rule", "count", "size", "words", "line"),
    [
        ("branch", "mid_call_syncs", 1, None, "read a value back", "tensor.extract"),
        ("padded_conv", "slow_memcpy", 1, 32 * 32 * 16 * 4, "padding", "tensor.pad"),
        ("inner_join", "slow_memcpy", 2, 2 * 64 * 64 * 4, "concatenation", "tensor.concat"),
        ("outer_join", "copies", 2, 2 * 64 * 64 * 4, "concatenation", "tensor.concat"),
        ("bottleneck", "large_intermediates", 1, 8 * MIB, "8.00 MiB", "linalg.matmul"),
        ("bottleneck", "dominant_allocation", 1, 8 * MIB, "99%", "linalg.matmul"),
    ],
)
def test_a_finding_says_what_and_where(calls, function, rule, count, size, words, line):
    found = finding(calls.at(function=function), rule)
    assert found["count"] == count
    assert found["bytes"] is pd.NA if size is None else found["bytes"] == size
    assert words in found["message"]
    assert line in CALLS.splitlines()[int(found["source"].rpartition(":")[2]) - 1]


@pytest.mark.parametrize(
    ("function", "rule", "saved_bytes"),
    [
        ("padded_conv", "slow_memcpy", 34 * 34 * 16 * 4),
        ("normalize", "large_intermediates", 4 * MIB),
    ],
)
def test_the_fusion_flags_remove_a_dispatch_and_its_buffer(calls, function, rule, saved_bytes):
    change, left = tried(CALLS, calls.at(function=function), rule)
    assert (change["dispatches"], change["peak_bytes"], left) == (-1, -saved_bytes, set())


def test_the_time_at_stake_is_the_estimate_of_the_commands_concerned(calls):
    analysis = calls.at(function="padded_conv")
    times = analysis.estimate(codegen=False)
    own = times.loc[times["symbol"].str.contains("slow_memcpy", na=False), "predicted_s"]
    assert finding(analysis, "slow_memcpy")["predicted_s"] == own.item() > 0


def test_a_workload_is_found_from_the_first_element_past_the_limit(calls):
    def at(*shape):
        return calls.at(function="any_size", shapes=[shape])

    assert rules(at(1, 2**31 - 1)) == rules(calls.at(function="any_size")) == set()
    assert "2,147,483,648" in finding(at(2**16, 2**15), "workload_overflow")["message"]


def test_kernels_that_differ_in_a_constant_become_one():
    f = Function()
    scaled = [f.apply("arith.mulf", f.argument(64), f.splat(c, [64])) for c in (2.5, 3.5, 4.5)]
    other_op = f.apply("arith.addf", f.argument(64), f.splat(2.5, [64]))
    other_shape = f.apply("arith.mulf", f.argument(32), f.splat(5.5, [32]))
    source = f.returning(*scaled, other_op, other_shape)
    analysis = ii.analyze(source)
    assert finding(analysis, "similar_kernels")["count"] == 3
    change, left = tried(source, analysis, "similar_kernels")
    assert (change["executables"], left) == (-2, set())


def test_a_generic_cpu_outranks_a_sync_and_its_flag_names_this_machine():
    flags = ["--iree-hal-target-backends=llvm-cpu"]
    generic = ii.analyze(SYNCS, flags=flags)
    assert list(generic.findings["rule"]) == ["generic_cpu", "mid_call_syncs"]
    _, left = tried(SYNCS, generic, "generic_cpu", flags)
    assert left == {"mid_call_syncs"}


def test_this_machine_is_not_suggested_for_another_architecture():
    flags = ["--iree-llvmcpu-target-triple=riscv64-linux", "--iree-llvmcpu-target-cpu=generic"]
    assert (
        finding(ii.analyze(CASES / "stream/loop.mlir", flags=flags), "generic_cpu")["flags"] == []
    )


def test_stats_prints_each_finding_with_its_flags(grown, tmp_path):
    said = CliRunner().invoke(main, ["stats", str(grown.save(tmp_path / "a.insight"))]).stdout
    for row in grown.findings.itertuples():
        assert row.message in " ".join(said.split())
        assert row.flags[0] in said


def test_the_manual_lists_every_rule():
    manual = (CASES.parents[1] / "docs/reference/findings.md").read_text("utf-8")
    assert [rule.__name__ for rule in RULES if f"`{rule.__name__}`" not in manual] == []


LOOP = """
!x = tensor<?x64xf32>
func.func @main(%x: !x, %w: tensor<64x64xf32>, %passes: index) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : !x
  %last = scf.for %pass = %c0 to %passes step %c1 iter_args(%old = %x) -> !x {
    %empty = tensor.empty(%rows) : !x
    %zeros = linalg.fill ins(%zero : f32) outs(%empty : !x) -> !x
    %new = linalg.matmul ins(%old, %w : !x, tensor<64x64xf32>) outs(%zeros : !x) -> !x
    scf.yield %new : !x
  }
  return %last : !x
}
"""


def test_a_copy_in_a_loop_has_its_cause_and_its_arguments_shape():
    analysis = ii.analyze(LOOP).at(dims={"arg0_dim0": 100, "arg2": 3})
    assert "that a loop carries" in finding(analysis, "copies")["message"]
    assert analysis.edges.query("name == 'arg0'")["shape"].tolist() == [(100, 64)]


STORED = """
!m = tensor<64x64xf32>
util.global private mutable @state = dense<0.5> : !m
func.func @main(%x: !m) -> (!m, !m) {
  %old = util.global.load @state : !m
  %zeros = arith.constant dense<0.0> : !m
  %new = linalg.matmul ins(%x, %old : !m, !m) outs(%zeros : !m) -> !m
  util.global.store %new, @state : !m
  %square = linalg.matmul ins(%x, %x : !m, !m) outs(%zeros : !m) -> !m
  return %new, %square : !m, !m
}
"""


def test_a_whole_tensor_that_shares_its_buffer_is_no_slice():
    assert "for a store to a mutable global" in finding(ii.analyze(STORED), "copies")["message"]


def test_an_f16_softmax_that_does_not_link_gets_a_way_through():
    kind = "tensor<4x16xf16>"
    source = f"""func.func @main(%x: {kind}) -> {kind} {{
      %empty = tensor.empty() : {kind}
      %y = linalg.softmax dimension(1) ins(%x : {kind}) outs(%empty : {kind}) -> {kind}
      return %y : {kind}
    }}"""
    analysis = ii.analyze(source, flags="--iree-llvmcpu-target-cpu=x86-64-v3")
    with pytest.raises(ii.InsightError, match=r"lacks fmaxf.*--rewrite wide-arithmetic"):
        analysis.measure()
    analysis.codegen()
    assert finding(analysis, "unlinked_kernels")["rewrites"] == ["wide-arithmetic"]
    [tried] = analysis.trials().query("rule == 'unlinked_kernels'").itertuples()
    assert (tried.verdict, tried.outputs_agree) == ("helps", True)
