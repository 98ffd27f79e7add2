"""The `model.py` of a written folder, as its user calls it."""

import ast
import gc
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import types

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import iree_insight as ii
from iree_insight.experiment.bundle_facts import _guards
from iree_insight.program import dimensions
from iree_insight.program.schema import Argument, Entry
from iree_insight.program.types import TensorType
from tests.inputs import run

SOURCE = """
func.func @add(%x: tensor<?x4xf32>, %y: tensor<4xf32>) -> tensor<?x4xf32> {
  %sum = linalg.map ins(%x : tensor<?x4xf32>) outs(%x : tensor<?x4xf32>) (%a: f32, %out: f32) {
    %column = linalg.index 1 : index
    %b = tensor.extract %y[%column] : tensor<4xf32>
    %c = arith.addf %a, %b : f32
    linalg.yield %c : f32
  }
  return %sum : tensor<?x4xf32>
}
func.func @decode(%cache: tensor<?xi32>, %token: tensor<1xi32>) -> tensor<?xi32> {
  %longer = tensor.concat dim(0) %cache, %token : (tensor<?xi32>, tensor<1xi32>) -> tensor<?xi32>
  return %longer : tensor<?xi32>
}
func.func @"same.kinds"(%b: tensor<3xi1>, %h: tensor<2xbf16>, %n: i32, %f: f32)
    -> (tensor<3xi1>, tensor<2xbf16>, i32, f32) {
  return %b, %h, %n, %f : tensor<3xi1>, tensor<2xbf16>, i32, f32
}
func.func @table() -> tensor<4xi32> {
  %table = arith.constant dense<[3, 1, 4, 1]> : tensor<4xi32>
  return %table : tensor<4xi32>
}
"""
IN_PLACE = """
func.func @bump(%x: !torch.tensor<[4],f32>, %y: !torch.vtensor<[4],f32>) {
  %one = torch.constant.int 1
  %old = torch.copy.to_vtensor %x : !torch.vtensor<[4],f32>
  %new = torch.aten.add.Tensor %old, %y, %one
    : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.int -> !torch.vtensor<[4],f32>
  torch.overwrite.tensor.contents %new overwrites %x
    : !torch.vtensor<[4],f32>, !torch.tensor<[4],f32>
  return
}
"""
STATEFUL = """
util.global private mutable @total = dense<0.0> : tensor<4xf32>
util.global private @step = #stream.parameter.named<"model"::"step"> : tensor<4xf32>
func.func @count() -> tensor<4xf32> {
  %old = util.global.load @total : tensor<4xf32>
  %step = util.global.load @step : tensor<4xf32>
  %new = arith.addf %old, %step : tensor<4xf32>
  util.global.store %new, @total : tensor<4xf32>
  return %new : tensor<4xf32>
}
"""
VULKAN = "--iree-hal-target-device=vulkan"
X, Y = np.arange(12, dtype=np.float32).reshape(3, 4), np.float32([1, 2, 3, 4])


def script_of(folder):
    spec = importlib.util.spec_from_file_location("model", folder / "model.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    return script


@pytest.fixture(scope="module")
def analysis():
    return ii.analyze(SOURCE).at(shapes=[(5, 4), None])


@pytest.fixture(scope="module")
def folder(analysis, tmp_path_factory):
    return analysis.bundle(tmp_path_factory.mktemp("bundle"))


@pytest.fixture(scope="module")
def model(folder):
    return script_of(folder).Model()


def test_it_runs_elsewhere_and_its_results_outlive_it(folder, tmp_path):
    """A buffer that is freed after its device, or before a slice of it, ends the process."""
    moved = shutil.copytree(folder, tmp_path / "it's moved")
    code = (
        "import sys; sys.path.insert(0, sys.argv[1]); import numpy as np; from model import Model\n"
        "x, y = np.ones((1 << 16, 4), 'f'), np.ones(4, 'f')\n"
        "row, kept = Model()(x, y)[-1], Model(cores=1)(x, 2 * y)\n"
        "print(row.sum(), kept[0].sum(), 'iree_insight' in sys.modules); del row"
    )
    done = subprocess.run([sys.executable, "-I", "-c", code, moved], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "8.0 12.0 False\n", "")


def test_it_imports_only_numpy_and_the_runtime(folder):
    nodes = [*ast.walk(ast.parse((folder / "model.py").read_text()))]
    names = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    names |= {one.name for node in nodes if isinstance(node, ast.Import) for one in node.names}
    others = {name for name in names if name.partition(".")[0] not in sys.stdlib_module_names}
    assert others == {"numpy", "numpy.typing", "iree", "iree.runtime"}


def test_arguments_go_by_position_or_by_name(model):
    for found in (model(X, Y), model(arg1=Y, arg0=X), model.add(X, arg1=[1, 2, 3, 4])):
        assert type(found) is np.ndarray
        np.testing.assert_array_equal(found, X + Y)
    np.testing.assert_array_equal(model(X[::-2], Y), X[::-2] + Y)
    assert model.decode(np.uint32([2**32 - 1]), [1]).tolist() == [-1, 1]


def test_each_kind_of_value_comes_back_as_it_went(model):
    flags, halves = np.array([True, False, True]), np.array([1.5, -2], ml_dtypes.bfloat16)
    found = model["same.kinds"](flags, halves, -7, 0.25)
    assert [one.tolist() for one in found] == [flags.tolist(), [1.5, -2], -7, 0.25]
    assert [one.dtype for one in found[:2]] == [flags.dtype, halves.dtype]


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda m: m(X.astype(float), Y), TypeError, r"arg0: float32\[arg0_dim0, 4\].* float64"),
        (lambda m: m(X.T, Y), ValueError, r"arg0: .* the shape \(4, 3\)"),
        (lambda m: m(X, X), ValueError, r"arg1: float32\[4\].* the shape \(3, 4\)"),
        (lambda m: m(X), TypeError, "'arg1' is missing"),
        (lambda m: m(X, Y, Y), TypeError, "add was given 3 arguments"),
        (lambda m: m(X, Y, arg0=X), TypeError, "'arg0' was given twice"),
        (lambda m: m(X, y=Y), TypeError, "'y' is no argument"),
        (lambda m: m.decode([1.5], [1]), TypeError, "int32.* float64"),
        (lambda m: m.decode(np.ones(1, ">u4"), [1]), TypeError, "int32.* >u4"),
        (lambda m: m.decode([1], [1 << 40]), ValueError, "cannot hold"),
        (lambda m: m.encode, AttributeError, "no entry point 'encode'.*'decode'"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(model, call, error, text):
    with pytest.raises(error, match=text):
        call(model)


def test_a_cache_grows_from_nothing_and_goes_back_in_with_no_copy(model):
    caches = [np.zeros(0, np.int32)]
    for token in range(4):
        caches.append(model.decode(caches[-1], [token]))
    gc.collect()
    assert [one.tolist() for one in caches] == [[*range(n)] for n in range(5)]
    caches[3][0] = 9
    assert model.decode(caches[3], [7]).tolist() == [9, 1, 2, 7]
    assert model.decode(caches[4][::-1], [7]).tolist() == [3, 2, 1, 0, 7]
    flags = np.ones(3, bool)
    for given, is_shared in ((flags, False), (model.array(flags), True)):
        back, *_ = model["same.kinds"](given, [0, 0], 0, 0)
        assert np.shares_memory(back, given) == is_shared
        assert np.shares_memory(model["same.kinds"](back, [0, 0], 0, 0)[0], back)


def test_the_caller_waits_for_workers_under_the_batch_policy(folder):
    model, own, seen = script_of(folder).Model(cores=2), os.sched_getscheduler(0), []

    def invoke(*_):
        seen.append(os.sched_getscheduler(0))
        raise KeyboardInterrupt

    model._session._context = types.SimpleNamespace(invoke=invoke, real=model._session._context)
    with pytest.raises(KeyboardInterrupt):
        model(X, Y)
    assert (seen, os.sched_getscheduler(0)) == ([os.SCHED_BATCH], own)


def test_writing_to_a_result_leaves_the_weights_alone(model):
    model.table()[:] = 0
    assert model.table().tolist() == [3, 1, 4, 1]


@pytest.mark.parametrize("flags", ["", "--iree-execution-model=async-external", VULKAN])
def test_an_argument_that_the_model_updates_is_updated(flags, tmp_path):
    if flags == VULKAN and "vulkan://" not in run("iree-run-module", "--list_devices").stdout:
        pytest.skip("There is no Vulkan device. Debian's mesa-vulkan-drivers has one.")
    model = script_of(ii.analyze(IN_PLACE, flags=flags).bundle(tmp_path)).Model()
    facts = json.loads((tmp_path / "model.json").read_text())
    assert [one["is_written"] for one in facts["functions"][0]["arguments"]] == [True, False]
    for total in (np.zeros(4, np.float32), model.array(np.zeros(4, np.float32))):
        model(total, Y), model(total, Y)
        np.testing.assert_array_equal(total, 2 * Y)
    with pytest.raises(ValueError, match="updates arg0 in place, and was given it read-only"):
        model(np.frombuffer(bytes(16), np.float32), Y)


def test_each_model_keeps_its_own_state_and_loads_the_weights(tmp_path):
    from iree.runtime import save_archive_file

    save_archive_file({"step": Y}, weights := tmp_path / "step.irpa")
    script = script_of(ii.analyze(STATEFUL, parameters=weights).bundle(tmp_path / "run"))
    weights.unlink()
    model, other = script.Model(), script.Model()
    found = [model(), model(), other(), model()]
    np.testing.assert_array_equal(found, [Y, 2 * Y, Y, 3 * Y])
    with pytest.warns(UserWarning, match="made-up weights"):
        script_of(ii.analyze(STATEFUL).bundle(tmp_path / "run")).Model()


def test_an_onnx_model_keeps_its_names_its_shared_sizes_and_its_unsigned_type(tmp_path):
    names = "self", '"""\nraise SystemExit #'
    tensors = [helper.make_tensor_value_info(n, TensorProto.UINT8, ["n"]) for n in (*names, "z")]
    graph = helper.make_graph(
        [helper.make_node("Add", names, ["z"])], "g", tensors[:2], tensors[2:]
    )
    source = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    model = script_of(ii.analyze(source).at(dims={"n": 2}).bundle(tmp_path)).Model()
    assert model(**dict.fromkeys(names, np.uint8([100, 1]))).tolist() == [200, 2]
    assert model([200], [55]).tolist() == [255]
    with pytest.raises(TypeError, match=r"takes self: uint8\[n\], and was given int8"):
        model(np.int8([-1]), np.uint8([1]))
    with pytest.raises(ValueError, match="but n is 2 elsewhere"):
        model(np.uint8([1, 2]), np.uint8([1]))
    assert "\nraise" not in (tmp_path / "README.txt").read_text()


def edited(folder, tmp_path, edit):
    facts = json.loads((shutil.copytree(folder, tmp_path / "run") / "model.json").read_text())
    edit(facts)
    (tmp_path / "run/model.json").write_text(json.dumps(facts))
    return script_of(tmp_path / "run")


def test_a_guard_holds_where_it_does_in_an_analysis(folder, tmp_path):
    texts = (
        "2 <= n < 7",
        "Mod(arg0_dim0, 2) == 0 or n == 3",
        "ceiling(n / 3) != 2",
        "8 // (n - 1) > 1",
    )
    rows = Argument("arg0", TensorType("f32", (None, 4)), True, ("n", None))
    guards = _guards(Entry("add", 0, (rows,), texts))

    def edit(facts):
        facts["functions"][0]["arguments"][0]["shape"][0] = "n"
        facts["functions"][0]["guards"] = guards

    script = edited(folder, tmp_path, edit)
    for text, guard in zip(texts, guards, strict=True):
        for n in range(9):
            expected = dimensions.holds(text, {"n": n, "arg0_dim0": n})
            assert script._holds(guard["condition"], {"n": n}) == expected
    np.testing.assert_array_equal(script.Model()(X, Y), X + Y)
    with pytest.raises(ValueError, match="exported for 2 <= n < 7, but n is 1"):
        script.Model()(X[:1], Y)


def test_a_number_counts_as_a_size_only_where_a_guard_names_it(folder, model, tmp_path):
    """Each new size empties the allocator, which a decoder's position must not do at each step."""
    for position in range(3):
        model["same.kinds"]([True] * 3, [0, 0], position, 0)
    assert model["same.kinds"]._known_sizes == {()}
    guard = {"text": "arg2 < 2", "names": ["arg2"], "condition": ["lt", "arg2", 2]}
    script = edited(folder, tmp_path, lambda facts: facts["functions"][2].update(guards=[guard]))
    with pytest.raises(ValueError, match="exported for arg2 < 2, but arg2 is 2"):
        script.Model()["same.kinds"]([True] * 3, [0, 0], 2, 0)


def test_a_cpu_that_lacks_an_instruction_is_refused_before_anything_runs(tmp_path):
    """No x86-64 CPU has both AMD's XOP and AVX-512."""
    flags = [
        "--iree-llvmcpu-target-triple=x86_64-unknown-linux-gnu",
        "--iree-llvmcpu-target-cpu=skylake-avx512",
        "--iree-llvmcpu-target-cpu-features=+xop,-movbe",
    ]
    folder = ii.analyze(IN_PLACE, flags=flags).bundle(tmp_path)
    features = json.loads((folder / "model.json").read_text())["cpu"]["features"]
    assert {"avx512f", "xop", "movbe"}.intersection(features) == {"avx512f", "xop"}
    with pytest.raises(RuntimeError, match=r"needs .*(xop|avx512f).* lacks|built for x86_64, not"):
        script_of(folder).Model()


def test_the_folder_has_the_settings_and_the_times_of_the_latest_measurement(folder, tmp_path):
    assert "has not been timed" in (folder / "README.txt").read_text()
    analysis = ii.analyze(SOURCE).at(shapes=[X.shape, None])
    times = analysis.measure(cores=1, repeats=2)
    assert times.attrs["call_s"] > 0
    whole = times["measured_s"].sum() + times.attrs["overhead_s"]
    assert whole == pytest.approx(times.attrs["call_s"])
    assert ii.load(analysis.save(tmp_path / "a.insight")).measurement.attrs == times.attrs
    folder = analysis.bundle(tmp_path / "run", inputs={"arg0": X})
    assert {"--device=local-sync", "--device_allocator=caching"} < {
        *(folder / "run.flags").read_text().split()
    }
    facts = json.loads((folder / "model.json").read_text())
    assert (facts["cores"], facts["allocators"]) == (1, ["caching"])
    assert (folder / "input0.bin").read_bytes() == X.tobytes()
    text = (folder / "README.txt").read_text()
    assert all(part in text for part in ("on 1 core", "overhead", "your own data for arg0."))
