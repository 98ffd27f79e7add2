"""Turns whatever a user gives as `device` into one device, and fills in what it lacks."""

import difflib
import functools
import os
from pathlib import Path

from iree_insight.device import targets
from iree_insight.device.description import DeviceDesc, SystemDesc, from_records, parse, warned
from iree_insight.device.device import edited
from iree_insight.device.kinds import KINDS, efficiency_key
from iree_insight.device.presets import ASSUMED, PRESETS, Preset
from iree_insight.device.properties import PEAK_KEYS, PROPERTIES
from iree_insight.device.values import shown
from iree_insight.errors import InsightError
from iree_insight.files import PathLike

DeviceLike = DeviceDesc | SystemDesc | PathLike
NAMES = ("host", "default", *PRESETS)

# A few cores cannot use all the bandwidth of a large CPU. One is assumed to draw this, in GB/s.
_ONE_CORE = {"MEMORY_BANDWIDTH_IN_GB_PER_S": 20, "L3_BANDWIDTH_IN_GB_PER_S": 40}
_NOT_NEEDED = {"MEMORY_SIZE_IN_BYTES", "TARGET_TRIPLE", "TARGET_CPU", "TARGET_GPU"}


def system_of(device: DeviceLike | None) -> SystemDesc:
    """None is the host. A preset's name wins over a file of that name, which `./` reaches."""
    if isinstance(device, SystemDesc):
        return device
    if isinstance(device, DeviceDesc):
        return SystemDesc([device])
    if device is None:
        return named("host")
    if isinstance(device, list):
        return warned(from_records(device))
    if not isinstance(device, str | os.PathLike):
        raise InsightError(
            "device must be a DeviceDesc, a SystemDesc, a preset's name or a path, "
            f"not {shown(device)}."
        )
    if isinstance(device, str):
        if device.lower() in NAMES:
            return named(device.lower())
        if any(mark in device for mark in "\n{") and not os.path.exists(device):  # noqa: PTH110
            return warned(parse(device))
        if not Path(device).suffix and os.sep not in device and not os.path.exists(device):  # noqa: PTH110
            close = difflib.get_close_matches(device.lower(), NAMES, 1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise InsightError(
                f"{shown(device)} is neither a file nor a preset.{hint} "
                f"The presets are {', '.join(NAMES)}."
            )
    return SystemDesc.read(device)


def named(name: str) -> SystemDesc:
    if name == "default":
        return SystemDesc.default()
    return SystemDesc([DeviceDesc.host() if name == "host" else PRESETS[name].device])


def choose(device: DeviceLike | None, id: int | None = None) -> DeviceDesc:
    """The device with this ID, or else the one that its file marks, or else the lowest."""
    system = system_of(device)
    id = system._default_id if id is None else id
    return system.devices[0] if id is None else system[id]


def nearest_preset(device: DeviceDesc) -> str:
    """The name of the preset that stands in for what the device does not say."""
    if device.type == "GPU":
        return targets.gpu_preset(device.get("TARGET_GPU", ""))
    names = [device[key] for key in ("TARGET_TRIPLE", "TARGET_CPU") if key in device]
    if not set(names) - {"host"}:
        return targets.host_preset()
    return targets.cpu_preset(*names) or "cortex-a76"


@functools.lru_cache(maxsize=64)
def completed(device: DeviceDesc) -> tuple[DeviceDesc, frozenset[str]]:
    """The device with every figure that an estimate reads, and the keys that had to be assumed.

    Stating an assumed figure changes no other. Flags come from the device as it was given, never
    from this one.
    """
    preset = PRESETS[nearest_preset(device)].device
    is_gpu = device.type == "GPU"
    assumed = {key: preset[key] for key in preset if key not in _NOT_NEEDED}
    assumed |= {known.key: known.default for known in PROPERTIES.values() if known.default}
    assumed |= {efficiency_key(name): k.gpu if is_gpu else k.cpu for name, k in KINDS.items()}
    if not is_gpu:
        cores = assumed["NUM_CORES"] = device.get("NUM_CORES", 1)
        assumed |= {key: min(assumed[key], cores * rate) for key, rate in _ONE_CORE.items()}
        if not targets.is_amd(device.get("TARGET_CPU", "")):  # AMD's preset stands for all of AVX2.
            assumed["MASKED_STORES_PER_CYCLE"] = 1
        widening = width_ratio(device) / narrowing(device)
        assumed |= {key: assumed[key] * widening for key in PEAK_KEYS}
    missing = {key: value for key, value in assumed.items() if key not in device}
    return edited(device, missing), frozenset(missing)


def width_ratio(device: DeviceDesc) -> float:
    """The device's vector width over that of the processor which stands in for it."""
    native = PRESETS[nearest_preset(device)].device["MAX_VECTOR_WIDTH"]
    return float(device.get("MAX_VECTOR_WIDTH", native) / native)


def narrowing(device: DeviceDesc) -> float:
    """The share of a peak that the vector width leaves.

    A peak holds at the processor's own width, which is known only for a named processor.
    """
    named = any(key.startswith("TARGET_") for key in device)
    return min(width_ratio(device), 1) if named and device.type != "GPU" else 1


def is_made_from(device: DeviceDesc, origin: DeviceDesc) -> bool:
    """Whether the device has the other's name, or still has most of its figures."""
    kept = sum(device.get(key) == origin[key] for key in origin)
    return device.description == origin.description or 2 * kept > len(origin.properties)


@functools.lru_cache(maxsize=64)
def preset_of(device: DeviceDesc) -> Preset | None:
    return next((one for one in PRESETS.values() if is_made_from(device, one.device)), None)


def source_of(device: DeviceDesc, key: str) -> str | None:
    """The source of a figure that the device still has from its preset."""
    preset = preset_of(device)
    return preset.source(key) if preset and preset.device.get(key) == device.get(key) else None


@functools.lru_cache(maxsize=64)
def assumed_keys(device: DeviceDesc) -> frozenset[str]:
    """The figures that we assume, or that the device's preset does. A tool's default is not one."""
    unset = (key for key in completed(device)[1] if PROPERTIES[key].default is None)
    return frozenset([*unset, *(key for key in device if source_of(device, key) == ASSUMED)])


def preset_for(backend: str, arch: str = "") -> DeviceDesc:
    """The preset nearest to a compile's target, with no `TARGET_` property of its own.

    `backend` is IREE's name for it. `arch` holds any of a triple, a CPU and a GPU, with spaces or
    colons between them.
    """
    names = arch.replace(":", " ").split()
    if backend.startswith(("llvm-cpu", "vmvx", "local")):
        name = targets.cpu_preset(*names) or targets.host_preset()
    else:
        unnamed = {"cuda": "a100", "rocm": "mi300x"}.get(backend, backend)
        name = targets.gpu_preset(names[-1] if names else unnamed)
    return edited(PRESETS[name].device, dict.fromkeys(PRESETS[name].target))
