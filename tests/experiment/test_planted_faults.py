"""Faults planted in real modules, which the check must find on made-up inputs and weights."""

import contextlib

import numpy as np
import pytest
from onnx import TensorProto, helper

import iree_insight as ii
from iree_insight.experiment.builder import Builder
from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.record import Record
from iree_insight.experiment.runner import open_runner
from iree_insight.experiment.workload import Workload
from tests.tuning.programs import onnx_model

ROWS = 1000
ROW, MATRIX = "tensor<8xf32>", "tensor<8x8xf32>"
SOURCE = f"""
util.global private @table = #flow.parameter.named<"model"::"table"> : tensor<{ROWS}x8xf32>
util.global private @w = #flow.parameter.named<"model"::"w"> : {MATRIX}
util.global private @bias = #flow.parameter.named<"model"::"bias"> : {ROW}
util.global private mutable @state = dense<0.0> : {MATRIX}
func.func @main(%ids: tensor<8xi32>) -> {MATRIX} {{
  %table = util.global.load @table : tensor<{ROWS}x8xf32>
  %w = util.global.load @w : {MATRIX}
  %bias = util.global.load @bias : {ROW}
  %state = util.global.load @state : {MATRIX}
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %c7 = arith.constant 7 : index
  %empty = tensor.empty() : {MATRIX}
  %x = linalg.generic {{
    indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]
  }} outs(%empty : {MATRIX}) {{ ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %row = arith.minsi %i, %c7 : index
    %channel = arith.xori %j, %c0 : index
    %id = tensor.extract %ids[%row] : tensor<8xi32>
    %at = arith.index_cast %id : i32 to index
    %shifted = arith.subi %at, %c0 : index
    %inside = arith.maxsi %shifted, %c0 : index
    %value = tensor.extract %table[%inside, %channel] : tensor<{ROWS}x8xf32>
    linalg.yield %value : f32
  }} -> {MATRIX}
  %biases = linalg.broadcast ins(%bias : {ROW}) outs(%empty : {MATRIX}) dimensions = [0]
  %start = arith.addf %state, %biases : {MATRIX}
  %laid = linalg.transpose ins(%w : {MATRIX}) outs(%empty : {MATRIX}) permutation = [0, 1]
  %y = linalg.matmul ins(%x, %laid : {MATRIX}, {MATRIX}) outs(%start : {MATRIX}) -> {MATRIX}
  util.global.store %y, @state : {MATRIX}
  return %y : {MATRIX}
}}
func.func @other(%v: tensor<?xf32>) -> tensor<?xf32> {{
  %r = arith.mulf %v, %v : tensor<?xf32>
  return %r : tensor<?xf32>
}}
"""
# Each replaces a piece of the source, and shows in the tensor that it names.
FAULTS = {
    "a transposed weight": ("permutation = [0, 1]", "permutation = [1, 0]", "0 of main is"),
    "swapped channels": ("xori %j, %c0", "xori %j, %c1", "0 of main is"),
    "a dropped bias": ("addf %state, %biases", "addf %state, %state", "0 of main is"),
    "a wrong last row": ("minsi %i, %c7", "minsi %i, %c6", "0 of main is"),
    "an index off by one": ("subi %at, %c0", "subi %at, %c1", "0 of main is"),
    "stale state": ("store %y, @state", "store %state, @state", "main after 2 other calls"),
    "another entry point": ("mulf %v, %v", "addf %v, %v", "0 of other"),
}


@contextlib.contextmanager
def experiment_on(analysis, folder, inputs=None):
    baseline = Record(invocation=analysis._invocation)
    Builder(folder).finish([baseline])
    with open_runner() as runner:
        yield Experiment.start(runner, Workload.of(analysis._invocation, inputs), baseline, folder)


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    with experiment_on(ii.analyze(SOURCE), tmp_path_factory.mktemp("faults")) as started:
        yield started


def checked(experiment, source, folder, flags=()):
    record = Record(invocation=ii.analyze(source, flags=flags)._invocation)
    Builder(folder).finish([record])
    experiment.check([record])
    assert record.error is None
    return record.check


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, experiment, tmp_path):
    old, new, place = FAULTS[fault]
    assert SOURCE.count(old) == 1
    found = checked(experiment, SOURCE.replace(old, new), tmp_path)
    assert found.verdict == "differs"
    assert place in found.reason


def test_another_order_of_the_same_sums_agrees(experiment, tmp_path):
    assert checked(experiment, SOURCE, tmp_path, ["--iree-opt-data-tiling"]).verdict == "agrees"


def test_each_index_covers_its_own_table(tmp_path):
    node, whole = helper.make_node, (TensorProto.INT64, [64])
    tables = {"words": np.ones((ROWS, 4), "f"), "kinds": np.ones((2, 4), "f")}
    tables = {name: one.cumsum(0) for name, one in tables.items()}
    nodes = [
        node("Gather", ["words", "ids"], ["a"]),
        node("Gather", ["kinds", "types"], ["b"]),
        node("Add", ["a", "b"], ["y"]),
        node("Div", ["count", "count"], ["z"]),
    ]
    inputs = [("ids", *whole), ("types", *whole), ("count", *whole)]
    model = onnx_model(nodes, inputs, [("y", TensorProto.FLOAT, [64, 4]), ("z", *whole)], tables)
    ids, types, count = Workload.of(ii.analyze(model)._invocation).inputs()
    assert (ids.min(), ids.max(), types.min(), types.max()) == (0, ROWS - 1, 0, 1)
    assert len({*ids}) == 64
    assert count.min() > 0


def unary(*ops, name="main"):
    steps = (f"%v{n + 1} = {op} %v{n} : {ROW}" for n, op in enumerate(ops))
    body = "\n".join([*steps, f"return %v{len(ops)} : {ROW}"])
    return f"func.func @{name}(%v0: {ROW}) -> {ROW} {{ {body} }}"


def test_inputs_are_found_that_keep_the_outputs_finite(tmp_path):
    source = unary("math.log", "arith.negf", "math.sqrt")
    with experiment_on(ii.analyze(source), tmp_path) as experiment:
        assert np.isfinite(experiment.expected[0].values).all()


def test_outputs_that_are_all_nan_check_nothing():
    source = unary("math.exp", "arith.negf", "math.sqrt")
    with pytest.raises(ii.InsightError, match=r"result 0 of main is NaN\. Give inputs"):
        ii.tune(source)
    swept = ii.sweep(source, [[], ["--iree-opt-level=O2"]], measure=True)
    assert swept.points["outputs_differ"].isna().all()
    assert swept.winner in (None, 0)
    assert "NaN" in swept._swept.conclusion


def test_an_entry_point_that_gives_only_nan_is_named_as_unchecked(tmp_path):
    source = f"""{unary("arith.negf")}
    {unary("math.exp", "arith.negf", "math.sqrt", name="never")}
    func.func @number(%x: tensor<f32>) -> tensor<f32> {{ return %x : tensor<f32> }}"""
    with experiment_on(ii.analyze(source), tmp_path) as experiment:
        assert experiment.unchecked_functions == ["never"]
        assert abs(experiment.expected[-1].values) not in (0, 1), "A product would not show."


def test_modules_with_other_types_or_with_fences_are_checked_and_timed():
    flags = [[], ["--iree-input-demote-f32-to-f16"], ["--iree-execution-model=async-external"]]
    source = unary("math.exp") + unary("arith.negf", name="second")
    points = ii.sweep(source, flags, measure=True, cores=2).points
    assert points["error"].isna().all(), points["error"].tolist()
    assert points["outputs_differ"].tolist() == [False] * 3


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([[255, -128], [1, 2]], None),
        ([[256, 0], [1, 2]], "cannot hold its input's 256"),
        ([[0, 0], [1j, 2]], "its input of complex128"),
    ],
)
def test_an_input_is_not_cut_to_fit(given, message):
    source = "func.func @main(%i: tensor<2xi8>, %f: tensor<2xf32>) { return }"
    workload = Workload.of(ii.analyze(source)._invocation, given)
    with pytest.raises(ii.InsightError, match=message) if message else contextlib.nullcontext():
        assert workload.inputs()[0].tobytes() == b"\xff\x80"
