"""A target's name gives the backend, the triple and the figures that belong to it."""

import re
import warnings

import pytest

import iree_insight as ii
from iree_insight.device import targets
from iree_insight.device.flags import target_flags
from iree_insight.device.presets import PRESETS
from iree_insight.toolchain.flags import complete
from iree_insight.toolchain.programs import iree_program
from tests.inputs import CASES, run

SOURCE = CASES / "stream/loop.mlir"


def lowered(flags, phase="preprocessing"):
    return run(iree_program("iree-compile"), SOURCE, f"--compile-to={phase}", *complete(flags))


@pytest.mark.parametrize(
    ("flag", "preset"),
    [
        ("--iree-vulkan-target=mali-g78", "mali-g715"),
        ("--iree-vulkan-target=adreno", "adreno-740"),
        ("--iree-vulkan-target=rdna3", "rx9070xt"),
        ("--iree-llvmcpu-target-triple=aarch64-linux-gnu", "cortex-a76"),
    ],
)
def test_the_figures_are_those_of_the_target_in_the_module(flag, preset):
    analysis = ii.analyze(lowered([flag], "stream").stdout)
    assert analysis.device["PEAK_GOPS_F32"] == PRESETS[preset].device["PEAK_GOPS_F32"]


@pytest.mark.parametrize("name", ["h100", "H200", "sm_90", "l4", "a10g", "t4", "v100"])
def test_an_nvidia_card_compiles_for_cuda(name):
    printed = lowered(target_flags(ii.DeviceDesc(0, "GPU", TARGET_GPU=name))).stdout
    assert re.search(r'executable\.target<"cuda".*gpu\.target<arch = "sm_', printed)


def test_each_32_bit_arm_cpu_that_clang_knows_gets_a_triple_of_its_architecture():
    def cpus(triple):
        listed = run("clang-22", f"--target={triple}", "--print-supported-cpus").stderr
        return set(re.findall(r"^\tcortex-\S+", listed, re.M))

    narrow = {name.strip() for name in cpus("arm-none-eabi") - cpus("aarch64-none-elf")}
    assert {name for name in narrow if targets.narrow_triple(name) is None} == set()
    assert not any(targets.narrow_triple(name.strip()) for name in cpus("aarch64-none-elf"))
    device = ii.DeviceDesc(TARGET_CPU="cortex-a7")
    assert "-p:32:32-" in lowered(target_flags(device)).stdout
    assert ii.matrix_remarks(CASES / "matrix/tall.c", device=device).vector_width == 128


@pytest.mark.parametrize(
    ("properties", "meant"),
    [
        ({"TARGET_CPU": "znver33"}, "znver3"),
        ({"TARGET_CPU": "cortx-a76"}, "cortex-a76"),
        ({"TARGET_CPU": "neoverse-v22"}, "neoverse-v2"),
        ({"type": "GPU", "TARGET_GPU": "addreno"}, "adreno"),
    ],
)
def test_a_misspelt_target_gets_a_suggestion(properties, meant):
    device = ii.DeviceDesc(**properties)
    with pytest.raises(ii.InsightError, match=rf"Did you mean {meant}\?"):
        ii.analyze(SOURCE, device=device)
    if device.type == "CPU":
        with pytest.raises(ii.InsightError, match=rf"Did you mean {meant}\?"):
            ii.matrix_remarks(CASES / "matrix/tall.c", device=device)


def test_a_feature_that_llvm_would_ignore():
    with pytest.raises(ii.InsightError, match=r"no feature '\+avx3'"):
        ii.analyze(SOURCE, flags=["--iree-llvmcpu-target-cpu-features=+avx2,+avx3"])


@pytest.mark.parametrize(("own", "other"), [("cortex-a76", "a100"), ("mi300x", "rx9070xt")])
def test_an_estimate_for_another_target_warns(own, other):
    analysis = ii.analyze(SOURCE, device=own)
    for device in (other, "avx2-server"):
        with pytest.warns(UserWarning, match="the code would differ"):
            analysis.estimate(device, codegen=False)
    with warnings.catch_warnings(action="error"):
        analysis.estimate(codegen=False)
        analysis.estimate(analysis.device.replace(NUM_CORES=2), codegen=False)
