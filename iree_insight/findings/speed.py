"""Rules about time. They rest on generated code or on a measurement, and wait until there is one.

A kernel's time at stake is what it takes beyond its roofline: its time with every lane busy and
no wait but for the bytes that it must move.
"""

import re
from collections.abc import Callable, Collection

from iree_insight.experiment import catalogue
from iree_insight.findings.finding import Case, Finding
from iree_insight.findings.kernel_times import KernelTime, call_time
from iree_insight.findings.layer_patterns import serving_slow_layers
from iree_insight.findings.layers import rewrites_for
from iree_insight.model.invocation import Invocation
from iree_insight.units import format_seconds, plural

_LEAST_SHARE = 0.05
_LEAST_S = 2e-6
_LEAST_SLOWDOWN = 1.5
_LEAST_VECTOR_SHARE, _LEAST_LANE_USE = 0.5, 0.6
# A CPU kernel saves a few registers around its loops at no cost worth naming.
_LEAST_CPU_SPILLS = 16
_LINKABLE = {"matmul", "conv", "softmax", "reduction"}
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


def _finding(
    invocation: Invocation,
    title: str,
    fault: str,
    note: Callable[[KernelTime], str | None],
) -> Finding | None:
    call, commands = call_time(invocation), invocation.program.commands
    slow = [(one, text) for one in call.kernels if (text := note(one)) and one.lost_s > 0]
    stake_s = sum(one.lost_s for one, _ in slow)
    if stake_s < max(_LEAST_S, _LEAST_SHARE * call.seconds):
        return None
    concerned = [index for one, _ in slow for index in one.commands]
    worst, detail = max(slow, key=lambda pair: pair[0].lost_s)
    return Finding(
        title,
        f"{plural(len(slow), 'kernel')} {'have' if slow[1:] else 'has'} {fault}, with "
        f"{format_seconds(stake_s)} at stake, of {call.described}; "
        f"{'the worst' if slow[1:] else 'it'} is "
        f"{worst.kernel.symbol}: {detail}",
        TUNE,
        [
            Case.at(commands[one.commands[0]], f"{one.kernel.symbol}: {text}", None, one.lost_s)
            for one, text in slow
        ],
        commands=concerned,
        candidates=candidates_for(invocation, concerned),
        aim="speed",
        seconds=stake_s,
    )


def candidates_for(invocation: Invocation, slow: Collection[int]) -> list[catalogue.Suggestion]:
    """For these commands. Where a layer's algorithm is the cause, no optimisation level helps."""
    program, explained = invocation.program, serving_slow_layers(invocation)
    others = {program.commands[index].kernel for index in slow if index not in explained}
    kinds = {op.kind for at in others if at is not None for op in program.kernels[at].tensor_ops}
    on_cpu = all(target.is_cpu for target in program.targets)
    return [
        *rewrites_for(invocation, slow),
        *([catalogue.O2, catalogue.O3] if others else []),
        *([catalogue.DATA_TILING] if any(kind.startswith("matmul") for kind in kinds) else []),
        *([catalogue.IM2COL] if on_cpu and any(kind.startswith("conv") for kind in kinds) else []),
        *(catalogue.linked_kernels_for(program) if kinds & _LINKABLE else []),
    ]
