"""Each kernel's time in a call beside its roofline: measured, or else estimated from its code."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from iree_insight.cost.devices import device_for
from iree_insight.cost.estimate import estimate, roofs, rough_dispatches
from iree_insight.derived import derived
from iree_insight.frames.codegen import kernel_vector_use
from iree_insight.model.codegen import known_kernel_codes
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Timing
from iree_insight.program.codegen import KernelCode
from iree_insight.program.schema import Kernel, TensorOp
from iree_insight.units import format_seconds

_PRODUCTS = ("matmul", "conv", "attention")


@dataclass
class KernelTime:
    """All of one kernel's dispatches in a call. `peak_s` is its arithmetic at the device's peak."""

    kernel: Kernel
    code: KernelCode | None
    commands: list[int] = field(default_factory=list)
    seconds: float = 0
    roof_s: float = 0
    peak_s: float = 0
    vector_share: float | None = None
    lane_use: float | None = None

    @property
    def lost_s(self) -> float:
        return max(self.seconds - self.roof_s, 0)

    @property
    def products(self) -> list[TensorOp]:
        return [op for op in self.kernel.tensor_ops if op.kind.startswith(_PRODUCTS)]


class CallTime(NamedTuple):
    """`seconds` covers copies and fills too."""

    kernels: Sequence[KernelTime] = ()
    seconds: float = 0
    measured: bool = False
    is_rough: bool = False

    @property
    def basis(self) -> str:
        return (
            "measured" if self.measured else "roughly estimated" if self.is_rough else "estimated"
        )

    @property
    def described(self) -> str:
        """The sum of a profile is not the time of a whole call, which is measured apart."""
        time = format_seconds(self.seconds)
        if self.measured:
            return f"the {time} measured for all commands under the profiler"
        return f"the call's {self.basis} {time}"


def call_time(invocation: Invocation) -> CallTime:
    codes, measurement = known_kernel_codes(invocation.model), invocation.measurement
    if codes is None and measurement is None:
        return CallTime()
    return _call_time(invocation, codes is not None, measurement.timings if measurement else ())


@derived
def _call_time(invocation: Invocation, _generated: bool, timings: tuple[Timing, ...]) -> CallTime:
    program, device = invocation.program, device_for(invocation)
    if (taken := invocation.measurement) and invocation.model.recipe.device is None:
        device = device.replace(NUM_CORES=taken.cores or 1)
    codes = {one.kernel: one for one in known_kernel_codes(invocation.model) or ()}
    measured = {one.command_id: one.measured_s for one in timings}
    peaks, found, others_s = roofs(device).peaks, dict[int, KernelTime](), 0.0
    table = estimate(invocation, device, known_kernel_codes(invocation.model))
    table = table.dropna(subset=["predicted_s", "roof_s"]).fillna({"flops": 0})
    rough = rough_dispatches(table)
    columns = ["command_id", "predicted_s", "roof_s", "flops", "dtype"]
    for index, predicted_s, roof_s, flops, dtype in table[columns].to_numpy(object):
        seconds = float(measured.get(index) or predicted_s)
        if (position := program.commands[index].kernel) is None:
            others_s += seconds
            continue
        kernel = program.kernels[position]
        one = found.setdefault(position, KernelTime(kernel, codes.get(kernel.id)))
        one.commands.append(int(index))
        one.seconds += seconds
        one.roof_s += float(roof_s)
        one.peak_s += float(flops) / peaks[dtype]
    for one in found.values():
        if one.code and not one.code.error and one.code.backend == "llvm-cpu":
            one.vector_share, one.lane_use = kernel_vector_use(invocation.execution, one.code)
            # The rough estimate takes every kernel to be vectorised.
            if not measured and rough.issuperset(one.commands):
                one.seconds = max(one.seconds, one.peak_s / _busy_lanes(one))
    total_s = others_s + sum(one.seconds for one in found.values())
    return CallTime([*found.values()], total_s, bool(measured), bool(rough and not measured))


def _busy_lanes(one: KernelTime) -> float:
    if one.lane_use:
        return one.lane_use
    register_bits = one.code and one.code.register_bits
    return 32 / register_bits if register_bits and one.vector_share == 0 else 1
