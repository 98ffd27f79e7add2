"""The estimate from generated code, against what the kernels' shapes say that they must execute."""

import math
import random
import re

import numpy as np
import pandas as pd
import pytest

import iree_insight as ii
from benchmarks import kernels
from iree_insight.cost import samples
from iree_insight.cost.code import price
from iree_insight.cost.code.control_flow import read_kernel
from iree_insight.cost.code.counts import counts_of
from iree_insight.cost.code.demand import CodeDemand, dispatches_of
from iree_insight.cost.code.footprints import LINE, Footprint
from iree_insight.cost.code.gpu import occupancy
from iree_insight.cost.code.instructions import Untraceable
from iree_insight.cost.code.regions import COLUMNS, regions_of
from iree_insight.cost.code.trace import trace
from iree_insight.cost.code.x86 import X86
from iree_insight.cost.generated import generated_codes
from iree_insight.device.choose import completed
from iree_insight.device.properties import PROPERTIES
from iree_insight.model.measurement import Measurement, Timing
from iree_insight.program.codegen import Configuration, KernelCode, MachineCode
from iree_insight.toolchain import process
from tests.cost.programs import SOURCE
from tests.cost.test_edits import any_value, devices, is_a_delay
from tests.inputs import CASES

ZEN = ii.DeviceDesc(0, "CPU", TARGET_CPU="znver3", NUM_CORES=1)
TERM_COLUMNS = [f"{term.lower()}_s" for term in price.TERMS]
FUNCTIONS = "\n".join(re.findall(r"^func.func @(?:matmul|add)\(.*?^}", SOURCE, re.M | re.S))
SUM = """
func.func @sum(%a: tensor<4096xf32>) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %r = linalg.reduce { arith.mulf } ins(%a : tensor<4096xf32>) outs(%zero : tensor<f32>)
      dimensions = [0]
  return %r : tensor<f32>
}"""

GROWING = """
func.func @grow(%a: tensor<1048576xf32>) -> tensor<1048576xf32> {
  %first = arith.constant FIRST : index
  %step = arith.constant 16384 : index
  %end = arith.constant 1048576 : index
  %r = scf.for %n = %first to %end step %step iter_args(%x = %a) -> tensor<1048576xf32> {
    %part = tensor.extract_slice %x[0][%n][1] : tensor<1048576xf32> to tensor<?xf32>
    %y = math.exp %part : tensor<?xf32>
    %next = tensor.insert_slice %y into %x[0][%n][1] : tensor<?xf32> into tensor<1048576xf32>
    scf.yield %next : tensor<1048576xf32>
  }
  return %r : tensor<1048576xf32>
}"""
NO_SINE = """
func.func @sine(%a: tensor<4096xf64>) -> tensor<4096xf128> {
  %wide = arith.extf %a : tensor<4096xf64> to tensor<4096xf128>
  %r = math.sin %wide : tensor<4096xf128>
  return %r : tensor<4096xf128>
}"""


@pytest.fixture(scope="module")
def analysis():
    return ii.analyze(FUNCTIONS + SUM, device=ZEN)


def profiles(analysis, device):
    call = analysis._invocation
    found, untraced = dispatches_of(call.execution, generated_codes(call, device))
    assert not untraced
    return [one.profile for one in found]


def work(profile, column):
    return profile.regions[:, COLUMNS.index(column)].sum()


def listing(text):
    return "f:\n" + re.sub(r"^ *(\w+)(?: |$)", r"\t\1\t", text.replace("; ", "\n"), flags=re.M)


def traced(text, *constants):
    found = trace(read_kernel(listing(text), X86), X86, constants, (1, 1, 1))
    return found, counts_of(found.workgroups)


@pytest.mark.parametrize("size", [1, 64, 65, 129, 1000, 10**9 + 1])
def test_a_nest_with_a_partial_last_tile_is_counted_exactly_at_any_size(size):
    _, counts = traced(
        """movq 24(%rsi), %rax; movl (%rax), %eax
.Ltile:
        cmpq $64, %rax; movl $64, %ecx; cmovlq %rax, %rcx
.Lelement:
        vdivss %xmm0, %xmm1, %xmm2; decq %rcx; jne .Lelement
        addq $-64, %rax; testq %rax, %rax; jg .Ltile
        retq""",
        size,
    )
    divides = [n for block, n in counts.blocks.items() if "divide" in block.instructions[0].work]
    assert divides == [size]


def test_a_loop_that_the_data_ends_is_refused():
    with pytest.raises(Untraceable, match="the data decides"):
        traced(".Lagain:\n vucomiss %xmm0, %xmm1; ja .Lagain; retq")


def test_a_call_is_followed():
    _, counts = traced(
        """movl $1000, %ebx
.Lagain:
        callq helper; decl %ebx; jne .Lagain; retq
helper:
        vdivss %xmm0, %xmm1, %xmm2; retq"""
    )
    assert [n for b, n in counts.blocks.items() if "divide" in b.instructions[0].work] == [1000]


@pytest.mark.parametrize(("loaded", "blocked"), [("vmovss (%rsp)", 0), ("vmovups (%rsp)", 1000)])
def test_a_wide_load_after_a_narrow_store_is_blocked(loaded, blocked):
    rows = regions_of(
        *traced(
            f"""movl $1000, %ebx
.Lagain:
            vmovss %xmm0, (%rsp); {loaded}, %xmm1; decl %ebx; jne .Lagain; retq"""
        )
    )
    assert rows[:, COLUMNS.index("blocked")].sum() == pytest.approx(blocked)


def test_a_masked_store_costs_what_the_device_says(analysis):
    """A tensor of any length is stored through a mask, eight floats at a time."""
    add = analysis.at(function="add", shapes=[(2048,)])
    device = ZEN.replace(CLOCK_IN_GHZ=1, MASKED_STORES_PER_CYCLE=0.001)
    assert add.estimate(device)["issue_s"].item() == pytest.approx(256 * 1000e-9, rel=0.01)
    rates = [
        completed(ZEN.replace(TARGET_CPU=cpu))[0]["MASKED_STORES_PER_CYCLE"]
        for cpu in ("znver3", "skylake")
    ]
    assert rates[0] < rates[1] / 10


@pytest.mark.parametrize("size", [4096, 4000])
def test_workgroups_stand_for_each_other_only_if_the_last_is_like_the_first(size):
    """Each of four workgroups divides the 1,024 elements of its tile, or those that are left."""
    text = """movq 24(%rsi), %rax; movl (%rax), %eax; movl (%rdx), %ecx; shlq $10, %rcx
        subq %rcx, %rax; cmpq $1024, %rax; movl $1024, %ecx; cmovlq %rax, %rcx
.Lelement:
        vdivss %xmm0, %xmm1, %xmm2; decq %rcx; jne .Lelement; retq"""
    found = trace(read_kernel(listing(text), X86), X86, [size], (4, 1, 1))
    assert regions_of(found, counts_of(found.workgroups))[:, COLUMNS.index("iterations")].sum() == (
        pytest.approx(size, abs=8)
    )
    assert len(found.workgroups.iterations) == (1 if size == 4096 else 4)


def test_a_footprint_has_the_lines_of_its_addresses():
    rng = random.Random(0)
    for _ in range(200):
        start, size = rng.randrange(10**6, 10**7), rng.choice([1, 4, 32, 64])
        footprint = Footprint.of(np.array([start]), np.array([start + size]))
        addresses = {start, start + size - 1}
        for _ in range(3):
            stride, count = rng.choice([0, 4, -32, 100, 520, 4096]), rng.randint(1, 12)
            footprint = footprint.repeated(stride, count)
            addresses = {at + stride * n for at in addresses for n in range(count)}
        assert footprint.touches(LINE) == len({at // LINE for at in addresses})


@pytest.mark.parametrize(("cpu", "lanes"), [("znver3", 8), ("znver4", 16), ("neoverse-v2", 4)])
def test_a_product_executes_its_multiply_adds_and_touches_its_tensors(cpu, lanes):
    device = ii.DeviceDesc(0, "CPU", TARGET_CPU=cpu)
    [profile] = profiles(
        ii.analyze(FUNCTIONS.partition("func.func @add")[0], device=device), device
    )
    assert work(profile, "multiply") == pytest.approx(512 * 256 * 1024 / lanes)
    first_touches = sum(one.lines for one in profile.reuses if not one.distance)
    assert first_touches * LINE == 4 * (512 * 1024 + 1024 * 256 + 512 * 256)


def test_a_chain_takes_its_latency_and_follows_the_clock(analysis):
    product = analysis.at(function="sum")
    for ghz in (1, 2):
        [row] = product.estimate(ZEN.replace(CLOCK_IN_GHZ=ghz)).itertuples()
        assert row.bound == "latency"
        assert row.latency_s == pytest.approx(4096 * 3 / ghz / 1e9, rel=0.03)  # As on Zen 3.
    slow = product.estimate(ZEN.replace(CLOCK_IN_GHZ=1, MULTIPLY_LATENCY_IN_CYCLES=9))
    assert slow["latency_s"].item() == pytest.approx(4096 * 9e-9, rel=0.03)


def test_the_terms_add_up_and_the_rough_estimate_must_be_asked_for(analysis):
    frame = analysis.estimate()
    [row] = frame.itertuples()
    assert frame[TERM_COLUMNS].sum(axis=1).item() == pytest.approx(row.predicted_s)
    assert row.roof_s < row.predicted_s
    assert row.low_s < row.predicted_s < row.high_s
    assert (row.method, row.unvalidated) == ("code", "the device is not calibrated")
    assert analysis.estimate(codegen=False)["method"].item() == "rough"


def test_what_was_not_validated_is_marked(analysis):
    calibrated = ZEN.replace(PEAK_GOPS_F32=100, CLOCK_IN_GHZ=3)

    def doubt(device, size=100_000):
        add = analysis.at(function="add", shapes=[(size,)])
        return add.estimate(device)["unvalidated"].item()

    assert doubt(calibrated) is pd.NA
    assert "two cores" in doubt(calibrated.replace(NUM_CORES=3))
    assert "this long" in doubt(calibrated, 2**31)


def test_a_new_shape_or_rate_or_a_saved_file_runs_no_compiler(analysis, tmp_path, monkeypatch):
    analysis.codegen()
    loaded = ii.load(analysis.save(tmp_path / "a.insight"))
    monkeypatch.setenv("IREE_INSIGHT_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(process, "run", lambda *_, **__: pytest.fail("a compiler ran"))
    add = loaded.at(function="add", shapes=[(10**9,)])
    slow = ZEN.replace(MEMORY_BANDWIDTH_IN_GB_PER_S=1, MAX_VECTOR_WIDTH=256)
    [row] = add.estimate(slow).itertuples()
    # 4 GB are read, and 4 GB are written, which costs between one move and two.
    assert row.bound == "memory"
    assert 8 < row.predicted_s < 12
    assert add.at(dims={"arg0_dim0": None}).estimate()["predicted_s"].item() is pd.NA


def test_cores_share_whole_workgroups_and_one_memory(analysis):
    awake = {"WORKER_WAKE_IN_NS": 1e-6}

    def seconds(call, cores, **figures):
        device = ZEN.replace(NUM_CORES=cores, DISPATCH_OVERHEAD_IN_NS=0, **(awake | figures))
        return call.estimate(device)["predicted_s"].item()

    [profile] = profiles(analysis, ZEN)
    shared = {"L3_BANDWIDTH_IN_GB_PER_S": 1e6, "MEMORY_BANDWIDTH_IN_GB_PER_S": 1e6}
    for cores in (2, 5, 1000):
        share = math.ceil(profile.workgroups / cores) / profile.workgroups
        expected = seconds(analysis, 1, **shared) * share
        assert seconds(analysis, cores, **shared) == pytest.approx(expected)
    asleep = shared | {"WORKER_WAKE_IN_NS": 1e12}
    assert seconds(analysis, 2, **asleep) == pytest.approx(seconds(analysis, 1, **shared), rel=1e-3)
    stream, narrow = (
        analysis.at(function="add", shapes=[(10**9,)]),
        {"MEMORY_BANDWIDTH_IN_GB_PER_S": 1},
    )
    assert seconds(stream, 16, **narrow) == pytest.approx(seconds(stream, 1, **narrow), rel=0.01)


def test_a_better_figure_is_never_slower_for_any_family():
    many, count = kernels.generate(0, 200), len(kernels.FAMILIES)
    of_integers = next(one for one in many[count::count] if "arith.muli" in one.text)
    drawn = [*many[:count], of_integers]
    text, dispatches = "\n".join(kernel.text for kernel in drawn), []
    flags = ["--iree-llvmcpu-target-triple=x86_64-linux-gnu", "--iree-llvmcpu-target-cpu=znver3"]
    with samples.built(text, flags, ii.DeviceDesc()) as built:
        for kernel in drawn:
            call = built.invocation.at(function=kernel.name).at(shapes=kernel.shapes)
            found, untraced = dispatches_of(call.execution, built.codes)
            assert found
            assert not untraced
            dispatches += found
    demand, rng = CodeDemand.of(dispatches), random.Random(4)

    def seconds(device):
        return price.seconds_by_term(demand, price.cpu_of(device)).sum(axis=1)

    moved = set()
    for device in (one for one in devices(rng) if one.type == "CPU"):
        for key in price.KEYS:
            values = [completed(device)[0][key], any_value(rng, PROPERTIES[key])]
            values.sort(reverse=is_a_delay(key))
            worse, better = (seconds(device.replace(**{key: one})) for one in values)
            assert (better <= worse * (1 + 1e-9)).all(), (device, key, values)
            moved |= {key} if (better < worse * 0.99).any() else set()
    assert moved == set(price.KEYS)


def test_a_refit_with_the_code_at_hand_fits_that_estimate(analysis):
    product = analysis.at(function="sum")
    call, command = product._invocation, product.estimate()["command_id"].item()
    call.model.measurements.add(Measurement(call.binding, (Timing(command, 4096 * 4e-9, 0.0),)))
    refitted = product.estimate(product.refit())
    assert refitted["predicted_s"].item() == pytest.approx(4096 * 4e-9, rel=0.03)


def test_a_device_with_another_target_gets_its_own_code_or_says_why_not(analysis):
    frame = analysis.at(function="sum").estimate("spacemit-x60")
    assert frame["method"].item() == "rough"
    assert "only x86-64 and AArch64 are read" in frame["unvalidated"].item()


def growing(first, device):
    """The loop's kernel, from its code and rough."""
    analysis = ii.analyze(GROWING.replace("FIRST", str(first)), device=device)
    frames = analysis.estimate(), analysis.estimate(codegen=False)
    return [frame.dropna(subset="symbol").iloc[0] for frame in frames]


def test_a_kernel_whose_sizes_change_in_a_loop_is_marked():
    row, _ = growing(900_000, ZEN)
    assert row.method == "code"
    assert "only the first was traced" in row.unvalidated


@pytest.mark.parametrize("device", [ZEN, "mi300x"])
def test_an_empty_first_execution_does_not_stand_for_the_others(device):
    row, rough = growing(0, device)
    assert row.predicted_s == pytest.approx(rough.predicted_s)
    assert "its sizes change too much" in row.unvalidated


@pytest.mark.parametrize("device", [ZEN, "mi300x"])
def test_a_kernel_that_does_not_compile_says_so(device):
    [row] = ii.analyze(NO_SINE, device=device).estimate().itertuples()
    assert row.method == "rough"
    assert "IREE cannot compile it" in row.unvalidated


def test_a_gpu_pays_for_spills():
    # On this card the kernel has 256 registers, and spills more.
    device = ii.DeviceDesc(0, "GPU", TARGET_GPU="gfx1100")
    analysis = ii.analyze(CASES / "codegen/matmul_f16.mlir", device=device)
    [row] = analysis.estimate().itertuples()
    assert (row.method, row.unvalidated) == ("code", "no GPU was validated")
    spilled = analysis.codegen()["spills"].item() / 256
    assert spilled > 0.1
    assert row.predicted_s > analysis.estimate(codegen=False)["predicted_s"].item() * (1 + spilled)


@pytest.mark.parametrize(
    ("registers", "shared_bytes", "workgroups"), [(32, 0, 6), (128, 0, 2), (32, 60_000, 1)]
)
def test_an_sm_holds_the_workgroups_that_its_scarcest_resource_allows(
    registers, shared_bytes, workgroups
):
    facts = MachineCode(registers=registers, shared_bytes=shared_bytes)
    code = KernelCode("k", "cuda", Configuration(workgroup_size=(256, 1, 1)), facts)
    assert occupancy(code) == workgroups * 8 / 4
