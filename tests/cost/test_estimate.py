"""The cost model, against times derived from the formula in docs/reference/cost-model.md."""

import pandas as pd
import pytest

import iree_insight as ii
from iree_insight.cost import probes
from iree_insight.cost.demand import KIND_NAMES, demand_of
from iree_insight.model.measurement import Measurement, Timing
from tests.cost.programs import SOURCE

# No cache but an L1 that holds nothing, so that every byte comes from memory.
BARE = ii.DeviceDesc(0, "CPU").replace(
    NUM_CORES=1, MAX_VECTOR_WIDTH=256, PEAK_GOPS_F32=10, MEMORY_BANDWIDTH_IN_GB_PER_S=1,
    L1_BANDWIDTH_IN_GB_PER_S=100, L2_BANDWIDTH_IN_GB_PER_S=50, L3_BANDWIDTH_IN_GB_PER_S=20,
    L1_CACHE_SIZE_IN_BYTES=64, L2_CACHE_SIZE_IN_BYTES=0, L3_CACHE_SIZE_IN_BYTES=0,
    DISPATCH_OVERHEAD_IN_NS=1000, EFFICIENCY_MATMUL=0.5, EFFICIENCY_ELEMENTWISE=0.8,
    EFFICIENCY_COPY=1,
)  # fmt: skip
ROOMY = BARE.replace(L1_CACHE_SIZE_IN_BYTES=1 << 26)
FLOPS = 2 * 512 * 256 * 1024


@pytest.fixture(scope="module")
def analysis():
    return ii.analyze(SOURCE)


def seconds(analysis, device):
    return analysis.estimate(device, codegen=False)["predicted_s"].sum()


def from_code(analysis, device):
    return analysis.estimate(device)["predicted_s"].sum()


def test_a_product_in_cache_is_bound_by_compute(analysis):
    [row] = analysis.estimate(ROOMY, codegen=False).itertuples()
    assert (row.flops, row.kind, row.bound) == (FLOPS, "matmul", "compute")
    assert row.roof_s == pytest.approx(FLOPS / 10e9)
    assert row.predicted_s == pytest.approx(FLOPS / 5e9 + 1e-6)
    # Its 512×256 results are 32 blocks of 64×64, which four cores share evenly.
    assert seconds(analysis, ROOMY.replace(NUM_CORES=4)) == pytest.approx(FLOPS / 20e9 + 1e-6)


@pytest.mark.parametrize(
    ("cache", "level", "rate"),
    [({}, "memory", 1e9), ({"L3_CACHE_SIZE_IN_BYTES": 1 << 26}, "L3", 20e9)],
)
def test_streaming_is_bound_by_the_level_that_holds_it(analysis, cache, level, rate):
    add = analysis.at(function="add", shapes=[(1_000_000,)])
    [row] = add.estimate(BARE.replace(PEAK_GOPS_F32=100, **cache), codegen=False).itertuples()
    assert (row.bytes, row.bound) == (8_000_000, level)
    assert row.predicted_s == pytest.approx(8e6 / rate / 0.8 + 1e-6)


def test_a_tiny_dispatch_is_bound_by_overhead(analysis):
    assert (
        analysis.at(function="add", shapes=[(4,)]).estimate(BARE, codegen=False)["bound"].item()
        == "overhead"
    )


def test_copies_count_their_read_and_their_write(analysis):
    rows = analysis.at(function="concat").estimate(BARE, codegen=False)
    assert rows["predicted_s"].tolist() == pytest.approx([8192e-9 + 1e-6, 24576e-9 + 1e-6])


def test_a_loop_multiplies(analysis):
    once, often = (analysis.at(function="repeat", values={1: n}) for n in (1, 1_000_000))
    assert seconds(often, ROOMY) == pytest.approx(1e6 * seconds(once, ROOMY))


@pytest.mark.parametrize("function", ["add", "repeat"])
def test_an_open_size_or_count_is_unknown(analysis, function):
    frame = analysis.at(function=function).estimate(BARE, codegen=False)
    unknown = frame.query("bound == 'unknown'")
    assert "dispatch" in unknown["command"].tolist()
    assert all(value is pd.NA for value in unknown["predicted_s"])


@pytest.mark.parametrize(
    ("key", "slower"),
    [
        ("MAX_VECTOR_WIDTH", 128),
        ("L1_CACHE_SIZE_IN_BYTES", 1024),
        ("L2_CACHE_SIZE_IN_BYTES", 4096),
        ("L3_CACHE_SIZE_IN_BYTES", 4096),
        ("L2_BANDWIDTH_IN_GB_PER_S", 0.1),
        ("L3_BANDWIDTH_IN_GB_PER_S", 0.01),
        ("CONV_AND_MATMUL_BLOCKING_FACTOR", 1),
    ],
)
def test_each_property_moves_the_estimate(analysis, key, slower):
    sizes = {"L1_CACHE_SIZE_IN_BYTES": 1 << 19, "L2_CACHE_SIZE_IN_BYTES": 1 << 20}
    device = BARE.replace(
        **sizes, L3_CACHE_SIZE_IN_BYTES=1 << 25, PEAK_GOPS_F32=1000, TARGET_CPU="znver3"
    )
    assert seconds(analysis, device.replace(**{key: slower})) > 1.05 * seconds(analysis, device)


def test_tile_bytes_move_a_tiled_product_alone(analysis):
    tiled = ii.analyze(SOURCE, flags=["--iree-opt-data-tiling"])
    small = BARE.replace(MATMUL_TILE_SIZE_IN_BYTES=8192)
    assert seconds(tiled, small) > 2 * seconds(tiled, BARE)
    assert seconds(analysis, small) == seconds(analysis, BARE)


def test_what_a_device_lacks_is_assumed_and_named(analysis):
    frame = analysis.estimate(ii.SystemDesc.default()[1], codegen=False)
    assert "PEAK_GOPS_F32" in frame.attrs["assumed"]
    assert "MAX_VECTOR_WIDTH" not in frame.attrs["assumed"]
    assert frame["predicted_s"].sum() > 0


def pretend_measured(analysis, seconds, **settings):
    invocation, command = (
        analysis._invocation,
        analysis.estimate(codegen=False)["command_id"].item(),
    )
    timings = (Timing(command, seconds, 0.0),)
    invocation.model.measurements.add(Measurement(invocation.binding, timings, **settings))


def test_a_refit_allows_for_a_narrowed_vector():
    product = ii.analyze(SOURCE, flags=["--iree-llvmcpu-target-cpu=znver3"]).at(function="matmul")
    pretend_measured(product, 0.05)
    fitted = product.refit(ii.DeviceDesc(0, "CPU", TARGET_CPU="znver3", MAX_VECTOR_WIDTH=128))
    assert from_code(product, fitted) == pytest.approx(0.05, rel=0.02)


def test_a_refit_allows_for_the_cores_that_were_measured(analysis):
    product = analysis.at(function="add").at(function="matmul")
    pretend_measured(product, 0.05, cores=1)
    fitted = product.refit(ROOMY.replace(NUM_CORES=4))
    assert from_code(product, fitted.replace(NUM_CORES=1)) == pytest.approx(0.05, rel=0.02)
    assert from_code(product, fitted) == pytest.approx(0.05 / 4, rel=0.02)


def test_the_device_of_the_analysis_is_the_default_and_is_saved(tmp_path):
    analysis = ii.load(ii.analyze(SOURCE, device=BARE).save(tmp_path / "a.insight"))
    assert analysis.device == BARE
    pd.testing.assert_frame_equal(
        analysis.estimate(codegen=False), analysis.estimate(BARE, codegen=False)
    )


def test_a_refit_finds_the_figure_that_made_the_times(analysis):
    add = analysis.at(function="add", shapes=[(1_000_000,)])
    with pytest.raises(ii.InsightError, match=r"call measure\(\)"):
        add.refit(BARE)
    pretend_measured(add, 0.05)
    fitted = add.refit(BARE)
    assert seconds(add, fitted) == pytest.approx(0.05, rel=0.02)
    assert fitted["PEAK_GOPS_F32"] == 10
    assert "PEAK_GOPS_I8" not in fitted


def test_the_probes_cover_every_kind():
    seen = set()
    for tiled in (False, True):
        module = ii.analyze(probes.module(tiled=tiled), flags=probes.flags(tiled=tiled))
        for function in module.functions:
            case = module.at(function=function)
            demand = demand_of(case.at(dims=dict.fromkeys(case.dims, 64))._invocation.execution)
            seen |= {KIND_NAMES[kind] for kind in (*demand.cases.kind, *demand.tensor_ops.kind)}
    assert seen == set(KIND_NAMES)
