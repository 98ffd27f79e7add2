"""Sweeps: their grids, their sharing of compiles, their failures, and their executors."""

import json
import os
import shlex
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import psutil
import pytest
from onnx import helper, numpy_helper

import iree_insight as ii
from iree_insight.toolchain import cache, process
from iree_insight.toolchain.forking import stop_servers
from tests.inputs import CASES, run

DYNAMIC = CASES / "stream/dynamic_batch.mlir"
TILING, O2 = "--iree-opt-data-tiling", "--iree-opt-level=O2"
CPU = "--iree-llvmcpu-target-cpu"
# In f16 the constant is 1, so the result is 0 where it should be 1.
SENSITIVE = """func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %a = arith.constant dense<1.0001> : tensor<64xf32>
  %k = arith.constant dense<10000.0> : tensor<64xf32>
  %scaled = arith.mulf %x, %a : tensor<64xf32>
  %change = arith.subf %scaled, %x : tensor<64xf32>
  %r = arith.mulf %change, %k : tensor<64xf32>
  return %r : tensor<64xf32>
}"""


class Counting(ThreadPoolExecutor):
    submitted = 0

    def submit(self, *arguments):
        self.submitted += 1
        return super().submit(*arguments)


def test_points_that_share_a_compile_compile_once(empty_cache):
    grid = {"flags": [[], [O2]], "MAX_VECTOR_WIDTH": [128, 256], "arg0_dim0": [10, 20]}
    with Counting(1) as executor:
        sweep = ii.sweep(DYNAMIC, grid, flags=[f"{CPU}=znver3"], executor=executor)
    assert (len(sweep), executor.submitted) == (8, 2)
    plain = sweep.points.iloc[:4]
    assert plain[["MAX_VECTOR_WIDTH", "arg0_dim0", "allocated_bytes"]].values.tolist() == [
        [128, 10, 23040], [128, 20, 46080], [256, 10, 23040], [256, 20, 46080],
    ]  # fmt: skip
    assert plain["predicted_s"][2] == pytest.approx(sweep[2].estimate()["predicted_s"].sum())
    assert plain["speedup"][3] == pytest.approx(plain["predicted_s"][1] / plain["predicted_s"][3])
    assert "--iree-llvmcpu-target-vector-width-in-bytes=16" in sweep.command(0)


def test_a_point_whose_code_iree_refuses_has_the_error_and_is_no_baseline(tmp_path):
    """IREE tiles for AVX-512, and then finds its vectors too large for 128 bits."""
    flags, dims = [f"{CPU}=cascadelake"], {"arg0_dim0": 10}
    sweep = ii.sweep(DYNAMIC, {"MAX_VECTOR_WIDTH": [128, 512]}, flags=flags, dims=dims)
    with pytest.raises(AssertionError, match="large vector sizes"):
        run("iree-compile", DYNAMIC, *sweep.points["flags"][0], "-o", tmp_path / "m.vmfb")
    assert "large vector sizes" in sweep.points["error"][0]
    assert sweep.points["speedup"].fillna(0).tolist() == [0, 1]
    assert sweep.points["predicted_s"].isna().tolist() == [True, False]


def test_a_property_edits_the_device_that_the_compile_is_for():
    grid = [{}, {"CANONICALIZER_MAX_ITERS": 10}]
    sweep = ii.sweep(DYNAMIC, grid, flags=["--iree-rocm-target=gfx942"], dims={"arg0_dim0": 10})
    assert [analysis.device.type for analysis in sweep] == ["GPU", "GPU"]
    assert sweep.points[["speedup", "pareto"]].values.tolist() == [[1, True], [1, True]]


def test_inputs_must_agree_with_a_points_shapes():
    inputs = [np.ones((10, 256)), None, None]
    points = ii.sweep(DYNAMIC, [{}, {"arg0_dim0": 20}], measure=True, inputs=inputs).points
    assert points["allocated_bytes"][0] == 23040
    assert points["error"].tolist() == [pd.NA, "arg0_dim0 is 20 here, and 10 in the inputs."]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    source = tmp_path_factory.mktemp("sweep") / "my model.mlir"
    source.write_text(SENSITIVE)
    flags = [
        [],
        ["--iree-input-demote-f32-to-f16", "--iree-input-promote-f16-to-f32"],
        ["--no-such-flag"],
        # This one reaches the stream phase, and fails after it.
        ["--iree-llvmcpu-link-embedded", "--iree-llvmcpu-embedded-linker-path=/no/linker"],
        ["--iree-opt-level=O2"],
    ]
    return ii.sweep(source, flags, measure=True)


def test_failures_are_rows_and_other_outputs_are_marked(measured):
    points = measured.points
    assert points["error"].notna().tolist() == [False, False, True, True, False]
    assert "--no-such-flag" in points["error"][2]
    assert points["dispatches"].tolist() == [1, 1, pd.NA, 1, 1]
    assert points["outputs_differ"].tolist() == [False, True, pd.NA, pd.NA, False]
    assert points["measured_s"].notna().equals(points["error"].isna())
    assert measured.winner in (None, points["measured_s"][[0, 4]].idxmin())
    assert not points["pareto"][1:4].any()
    with pytest.raises(ii.InsightError, match="--no-such-flag"):
        measured[2]


def test_the_winners_command_line_compiles(measured, tmp_path):
    run(*shlex.split(measured.command()), cwd=tmp_path)
    assert (tmp_path / "my model.vmfb").stat().st_size


def test_a_sweep_is_saved_whole(measured, tmp_path):
    loaded = ii.load(measured.save(tmp_path / "sweep.insight"))
    pd.testing.assert_frame_equal(loaded.points, measured.points)
    assert loaded.command() == measured.command()


def test_format_version_1_opens():
    """The sample sweeps tests/cases/stream/dynamic_batch.mlir over two batches and a bad flag."""
    points = ii.load(Path(__file__).parents[1] / "compatibility/samples/sweep-1.insight").points
    assert points["allocated_bytes"].tolist() == [23040, 46080, pd.NA, pd.NA]


def test_with_no_grid_every_flag_that_is_tried_compiles():
    source = CASES / "stream/folded_weight.mlir"
    rows = json.loads(run("iree-insight", "sweep", source, "--format", "json").stdout)
    assert rows[0]["label"] == "default"
    assert {TILING, "--iree-opt-level=O3"} <= {row["label"] for row in rows}
    assert [row["error"] for row in rows] == [None] * len(rows)


def test_the_command_line_takes_a_grid():
    said = run(
        "iree-insight", "sweep", DYNAMIC, "--grid", "arg0_dim0=10,20", "--try", TILING
    ).stdout
    assert f"arg0_dim0=20 {TILING}" in said
    assert f"iree-compile {DYNAMIC} " in said
    failed = run("iree-insight", "sweep", DYNAMIC, "--grid", "batch=1", check=False)
    assert failed.returncode == 2
    assert "The choices are: arg0_dim0" in failed.stderr


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ("O3", "maps each axis"),
        ({"flags": "--iree-opt-level=O3"}, "needs a list"),
        ({"arg0_dim0": []}, "no points"),
        ({"arg0_dim0": range(10**12)}, "limit of 10,000"),
        ({"MAX_VECTOR_WIDTH": [-1]}, "MAX_VECTOR_WIDTH"),
    ],
)
def test_bad_grids(grid, cause):
    with pytest.raises(ii.InsightError, match=cause):
        ii.sweep(DYNAMIC, grid)


def test_an_interrupted_sweep_resumes(empty_cache):
    grid = {"--iree-opt-const-expr-max-size-increase-threshold": [1, 2, 3, 4]}
    stop_servers()
    before = set(psutil.Process().children())

    def interrupt(progress):
        if not progress.endswith("0/4"):
            os.kill(os.getpid(), signal.SIGINT)

    with Counting(1) as first, process.supervised(progress=interrupt):  # noqa: SIM117
        with pytest.raises(KeyboardInterrupt):
            ii.sweep(DYNAMIC, grid, executor=first)
    assert not any(child.children() for child in psutil.Process().children() if child not in before)
    stop_servers()
    assert set(psutil.Process().children()) <= before
    kept = len(cache.entries()) // 2  # Each has a checkpoint too.
    assert 1 <= kept < 4
    with Counting(1) as second:
        assert ii.sweep(DYNAMIC, grid, executor=second).points["dispatches"].tolist() == [2] * 4
    assert second.submitted == 4 - kept


def test_a_process_pool(empty_cache):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        points = ii.sweep(DYNAMIC, [[], ["--no-such-flag"]], executor=pool).points
    assert points["dispatches"].tolist() == [2, pd.NA]
    assert "--no-such-flag" in points["error"][1]


def test_dask_workers_need_no_shared_folder(empty_cache, tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    client_folder = tmp_path / "client"
    client_folder.mkdir()
    weight = numpy_helper.from_array(np.arange(4096, dtype=np.float32), "w")
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["n", 4096]) for n in "xy")
    graph = helper.make_graph([helper.make_node("Add", ["x", "w"], ["y"])], "g", [x], [y], [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, client_folder / "m.onnx", save_as_external_data=True, location="m.data")
    (client_folder / "spec.mlir").write_text(
        """module attributes {transform.with_named_sequence} {
          transform.named_sequence @__transform_main(%m: !transform.any_op {transform.readonly}) {
            transform.yield
        }}"""
    )
    flag = f"--iree-preprocessing-transform-spec-filename={client_folder}/spec.mlir"
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
        local_directory=tmp_path / "worker", env={"IREE_INSIGHT_CACHE": str(tmp_path / "theirs")},
    )  # fmt: skip
    with cluster, Client(cluster) as client:
        executor = client.get_executor()
        real = executor.submit

        def submit(*arguments):
            """The client's files are out of reach for as long as a worker works."""
            hidden = client_folder.rename(tmp_path / "hidden")
            future = real(*arguments)
            future.exception()
            hidden.rename(client_folder)
            return future

        monkeypatch.setattr(executor, "submit", submit)
        sweep = ii.sweep(
            client_folder / "m.onnx", [{"pin": {"n": 3}}], flags=[flag], executor=executor
        )
    figures = sweep.points[["error", "constant_bytes", "allocated_bytes"]].values.tolist()
    assert figures == [[pd.NA, 16384, 3 * 16384]]
    assert flag in sweep.command()
    assert not (tmp_path / "theirs").exists()
