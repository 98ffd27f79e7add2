"""The device that an analysis is for, when the user names none."""

import warnings

from iree_insight.device.choose import DeviceLike, choose, preset_for
from iree_insight.device.description import DeviceDesc, SystemDesc
from iree_insight.device.flags import other_target
from iree_insight.device.host import default_cores
from iree_insight.errors import printable
from iree_insight.model.invocation import Invocation
from iree_insight.toolchain.architectures import architecture_of, host_architecture
from iree_insight.toolchain.flags import flag_name, grouped

_CPU_FLAGS = ("iree-llvmcpu-target-triple", "iree-llvmcpu-target-cpu")


def system_for(invocation: Invocation) -> tuple[SystemDesc, int]:
    """The user's description, or else the one that the target implies."""
    recipe = invocation.model.recipe
    if recipe.system is not None:
        return recipe.system, choose(recipe.system, recipe.device_id).id
    device = implied_device(invocation)
    return SystemDesc([device]), device.id


def implied_device(invocation: Invocation) -> DeviceDesc:
    """The preset nearest to the target, or this machine.

    A CPU of this machine's architecture has the cores that `measure` uses by default.
    """
    flags = grouped(invocation.model.recipe.flags)
    named = [group[-1].rpartition("=")[2] for group in flags if flag_name(group[0]) in _CPU_FLAGS]
    target = next(iter(invocation.program.targets), None)
    if target is not None and not target.is_cpu:
        device = preset_for(target.backend, target.arch or "")
    elif target and target.triple and architecture_of(target.triple) != host_architecture():
        device = preset_for("llvm-cpu", f"{target.triple} {target.arch or ''}")
    elif set(named) - {"host"}:
        shared = dict.fromkeys(
            ("MEMORY_BANDWIDTH_IN_GB_PER_S", "L3_BANDWIDTH_IN_GB_PER_S", "L3_CACHE_SIZE_IN_BYTES")
        )
        device = preset_for("llvm-cpu", " ".join(named)).replace(
            NUM_CORES=default_cores(), **shared
        )
    else:
        device = DeviceDesc.host().replace(NUM_CORES=default_cores())
    return device


def warn_of_other_target(invocation: Invocation, device: DeviceDesc) -> None:
    targets = invocation.program.targets
    if targets and all(other_target(device, t.backend, t.arch, t.triple) for t in targets):
        message = (
            "This estimate is of the program that was compiled for "
            f"{targets[0].arch or targets[0].backend}. For {device.description or 'this device'}, "
            "the code would differ: give that device to analyze() to compile for it."
        )
        warnings.warn(printable(message), stacklevel=3)


def device_for(invocation: Invocation, device: DeviceLike | None = None) -> DeviceDesc:
    return choose(*system_for(invocation)) if device is None else choose(device)
