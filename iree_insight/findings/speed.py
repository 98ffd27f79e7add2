"""Rules about time. They rest on generated code or on a measurement, and wait until there is one.

A kernel's time at stake is what it takes beyond its roofline: its time with every lane busy and
no wait but for the bytes that it must move.
"""

import re
from collections.abc import Callable, Sequence

from iree_insight.experiment import catalogue
from iree_insight.findings.finding import Case, Finding
from iree_insight.findings.kernel_times import KernelTime, call_time
from iree_insight.model.invocation import Invocation
from iree_insight.program.schema import Kernel
from iree_insight.program.types import element_bits
from iree_insight.units import format_seconds, plural

_LEAST_SHARE = 0.05
_LEAST_S = 2e-6
_LEAST_SLOWDOWN = 1.5
_LEAST_VECTOR_SHARE, _LEAST_LANE_USE = 0.5, 0.6
# A CPU kernel saves a few registers around its loops at no cost worth naming.
_LEAST_CPU_SPILLS = 16
TUNE = "To search each kernel's tiles as well, run ii.tune or iree-insight tune."
# For the GPUs that have a matrix unit, the element types that it takes.
_MATRIX_UNITS = {
    r"gfx9(08|0a|4.|5.)": r"b?f16|f32|i8",
    r"gfx1[12]..": r"b?f16|i8",
    r"sm_(7\d)": r"f16",
    r"sm_([89]\d|\d{3})a?": r"b?f16",
}


def scalar_kernels(invocation: Invocation) -> Finding | None:
    def note(one: KernelTime) -> str | None:
        share = one.vector_share
        scalar = one.peak_s and share is not None and share < _LEAST_VECTOR_SHARE
        return f"{share:.0%} of its arithmetic is in vectors" if scalar else None

    return _finding(invocation, "Scalar kernels", "mostly scalar arithmetic", note)


def spilling_kernels(invocation: Invocation) -> Finding | None:
    def note(one: KernelTime) -> str | None:
        if one.code is None or not (spills := one.code.code.spills):
            return None
        few = one.code.backend == "llvm-cpu" and spills < _LEAST_CPU_SPILLS
        return None if few else plural(spills, "spill")

    on_cpu = all(target.is_cpu for target in invocation.program.targets)
    what = f"{_LEAST_CPU_SPILLS} or more spills" if on_cpu else "registers spilled to memory"
    return _finding(invocation, "Register spills", what, note)


def idle_lanes(invocation: Invocation) -> Finding | None:
    def note(one: KernelTime) -> str | None:
        vectorised = (one.vector_share or 0) >= _LEAST_VECTOR_SHARE
        idle = vectorised and (one.lane_use or 1) < _LEAST_LANE_USE
        return f"{one.lane_use:.0%} of its lanes are in use" if idle else None

    return _finding(invocation, "Idle vector lanes", "vectors narrower than a register", note)


def missed_matrix_unit(invocation: Invocation) -> Finding | None:
    types = [
        taken
        for target in invocation.program.targets
        for arch, taken in _MATRIX_UNITS.items()
        if re.fullmatch(arch, target.arch or "")
    ]

    def note(one: KernelTime) -> str | None:
        if one.code is None or one.code.error or one.code.code.mma or "matvec" in one.kernel.symbol:
            return None
        fitting = (op for op in one.products if any(re.fullmatch(t, op.dtype) for t in types))
        return next((f"a product in {op.dtype}" for op in fitting), None)

    return _finding(invocation, "Matrix unit unused", "no matrix instruction", note)


def wide_integer_matmuls(invocation: Invocation) -> Finding | None:
    """A microkernel multiplies narrow integers as they are. Generated loops extend them first."""
    quantized = any(_integer_bits(one.type.dtype) in (4, 8) for one in invocation.program.weights)

    def note(one: KernelTime) -> str | None:
        loops = one.code and one.code.loops
        for op in one.products:
            given, summed = _integer_bits(op.dtype), _integer_bits(op.result_dtype)
            if given >= 32 and quantized:
                return f"its operands are {op.dtype}, and the model's weights are narrower"
            if 0 < given < summed and loops and not loops.calls and not op.encoded:
                return f"{op.dtype} is extended to {op.result_dtype} before it is multiplied"
        return None

    def lost_s(one: KernelTime) -> float:
        """A register holds a quarter as many, so the roofline of the wide type is too low."""
        return one.seconds - min(one.roof_s, one.peak_s / 4 or one.roof_s)

    title = "Integer matmuls in a wide type"
    return _finding(invocation, title, "an integer product in a wide type", note, lost_s)


def below_roofline(invocation: Invocation) -> Finding | None:
    def note(one: KernelTime) -> str | None:
        slow = one.roof_s and one.seconds >= _LEAST_SLOWDOWN * one.roof_s
        return f"{one.roof_s / one.seconds:.0%} of its roofline's speed" if slow else None

    call = call_time(invocation)
    if call.seconds < _LEAST_SLOWDOWN * (call.seconds - sum(one.lost_s for one in call.kernels)):
        return None
    return _finding(
        invocation, "Far below the device's speed", "a speed far below the roofline", note
    )


def _integer_bits(dtype: str) -> int:
    return (element_bits(dtype) or 0) if re.fullmatch(r"[su]?i\d+", dtype) else 0


def _finding(
    invocation: Invocation,
    title: str,
    fault: str,
    note: Callable[[KernelTime], str | None],
    lost_s: Callable[[KernelTime], float] = lambda one: one.lost_s,
) -> Finding | None:
    call, commands = call_time(invocation), invocation.program.commands
    slow = [(one, text) for one in call.kernels if (text := note(one)) and lost_s(one) > 0]
    stake_s = sum(lost_s(one) for one, _ in slow)
    if stake_s < max(_LEAST_S, _LEAST_SHARE * call.seconds):
        return None
    worst, detail = max(slow, key=lambda pair: lost_s(pair[0]))
    return Finding(
        title,
        f"{plural(len(slow), 'kernel')} {'have' if slow[1:] else 'has'} {fault}, with "
        f"{format_seconds(stake_s)} of the call's {call.basis} "
        f"{format_seconds(call.seconds)} at stake; {'the worst' if slow[1:] else 'it'} is "
        f"{worst.kernel.symbol}: {detail}",
        TUNE,
        [
            Case.at(commands[one.commands[0]], f"{one.kernel.symbol}: {text}", None, lost_s(one))
            for one, text in slow
        ],
        commands=[index for one, _ in slow for index in one.commands],
        candidates=candidates_for(invocation, [one.kernel for one, _ in slow]),
        aim="speed",
        seconds=stake_s,
    )


def candidates_for(invocation: Invocation, slow: Sequence[Kernel]) -> list[catalogue.Suggestion]:
    kinds = {op.kind for kernel in slow for op in kernel.tensor_ops}
    on_cpu = all(target.is_cpu for target in invocation.program.targets)
    return [
        catalogue.O2,
        catalogue.O3,
        *([catalogue.DATA_TILING] if any(kind.startswith("matmul") for kind in kinds) else []),
        *([catalogue.IM2COL] if on_cpu and any(kind.startswith("conv") for kind in kinds) else []),
    ]
