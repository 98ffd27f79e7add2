"""What `benchmarks/accuracy.py` covers, and how far its measurements lie from the estimates."""

from iree_insight.device.choose import assumed_keys, nearest_preset
from iree_insight.device.description import DeviceDesc
from iree_insight.device.presets import PRESETS
from iree_insight.program.schema import Kernel

ROUGH, FROM_CODE = "rough", "code"
# Measured over predicted time: nine in ten of the development seeds' kernels lie between these.
INTERVALS = {ROUGH: (0.18, 7.5), FROM_CODE: (0.65, 1.5)}

_SHORTEST_S, _LONGEST_S = 2e-7, 0.1
_ELEMENT_TYPES = {"f32", "f16", "i64", "i32", "i8", "i1"}
_KINDS = {
    *("matmul", "conv", "pooling", "attention", "softmax", "reduction", "elementwise"),
    *("transpose", "gather", "scatter", "pack", "unpack", "fill"),
}
_MEASURED_BY_A_CALIBRATION = {
    ROUGH: {"PEAK_GOPS_F32", "EFFICIENCY_MATMUL"},
    FROM_CODE: {"PEAK_GOPS_F32", "CLOCK_IN_GHZ"},
}


def device_outside(device: DeviceDesc, method: str) -> str | None:
    """Why the intervals may not hold on this device, if they may not."""
    if device.type != "CPU":
        return f"no {device.type} was validated"
    if not PRESETS[nearest_preset(device)].device["TARGET_TRIPLE"].startswith("x86_64"):
        return "only x86-64 was validated"
    if assumed_keys(device) & _MEASURED_BY_A_CALIBRATION[method]:
        return "the device is not calibrated"
    return "at most two cores were validated" if device.get("NUM_CORES", 1) > 2 else None


def kernel_outside(kernel: Kernel | None) -> str | None:
    if kernel is None:
        return "copies and fills were not validated"
    if kernel.layer_key:
        return "no linked kernel was validated"
    if kernel.opaque:
        return "no kernel with its own control flow was validated"
    if other := next((op for op in kernel.tensor_ops if op.kind not in _KINDS), None):
        return f"no {other.op} was validated"
    if types := {access.type.dtype for access in kernel.accesses} - _ELEMENT_TYPES:
        return f"no kernel in {min(types)} was validated"
    return None


def time_outside(seconds: float) -> str | None:
    """Of one execution."""
    if seconds < _SHORTEST_S:
        return "no kernel this short was validated"
    return "no kernel this long was validated" if seconds > _LONGEST_S else None
