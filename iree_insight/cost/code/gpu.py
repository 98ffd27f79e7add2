"""Prices a GPU kernel from its registers, its occupancy and its matrix instruction.

This corrects the roofline where the generated code shows that its roof is out of reach. No part of
it has been compared with a GPU.
"""

import math
from dataclasses import replace

import numpy as np

from iree_insight.cost import roofline
from iree_insight.cost.code.demand import require_typical_first
from iree_insight.cost.code.instructions import Untraceable
from iree_insight.cost.code.profile import workgroup_counts
from iree_insight.cost.demand import Demand
from iree_insight.device.properties import ELEMENT_TYPES
from iree_insight.interpret.execution import Execution
from iree_insight.program.codegen import KernelCode

_SIMDS, _RDNA_SIMDS = 4, 2  # In an SM or CDNA's compute unit, and in RDNA's.
# The waves that keep one SIMD busy while others wait. A matrix instruction is long, so fewer do.
_WAVES_NEEDED, _WAVES_NEEDED_WITH_MMA = 4, 2
# Of one of NVIDIA's SMs, from Ampere on. The shared memory is the least that any of them has.
_SM_REGISTERS, _SM_WARPS, _SM_SHARED_BYTES, _WARP = 65536, 48, 100 << 10, 32
_F32, _F64 = ELEMENT_TYPES.index("F32"), ELEMENT_TYPES.index("F64")


def occupancy(code: KernelCode) -> float | None:
    """The waves that one SIMD can hold: AMD's own figure, or what NVIDIA's limits leave."""
    facts, warps = code.code, _waves_a_workgroup(code)
    if code.backend != "cuda" or not facts.registers:
        return facts.occupancy
    by_registers = _SM_REGISTERS // (math.ceil(facts.registers / 8) * 8 * _WARP * warps)
    by_shared = _SM_SHARED_BYTES // facts.shared_bytes if facts.shared_bytes else _SM_WARPS
    return max(min(by_registers, by_shared, _SM_WARPS // warps), 1) * warps / _SIMDS


def _wave_size(code: KernelCode) -> int:
    # An older file does not have it. Of AMD's GPUs, only RDNA has `wmma`.
    is_cdna = code.backend == "rocm" and "wmma" not in (code.code.mma or "")
    return code.code.wave_size or (64 if is_cdna else _WARP)


def _waves_a_workgroup(code: KernelCode) -> int:
    return math.ceil(math.prod(code.configuration.workgroup_size or (1,)) / _wave_size(code))


def _simds(code: KernelCode) -> int:
    """Of AMD's GPUs, only RDNA has waves of 32."""
    return _RDNA_SIMDS if code.backend == "rocm" and _wave_size(code) == 32 else _SIMDS


def gpu_times(
    execution: Execution, demand: Demand, codes: dict[str, KernelCode], machine: roofline.Machine
) -> tuple[np.ndarray, np.ndarray, dict[int, str]]:
    """For one execution of each case, its seconds by bound, and whether it has code to go by.

    The last result says, for each dispatch that has none, why not.
    """
    program, count = execution.program, len(demand.cases)
    cores, slowdown = roofline.cores_in_use(demand, machine), np.ones(count)
    has_code, has_mma = np.zeros(count, bool), np.ones(count, bool)
    found: dict[int, tuple[KernelCode, int]] = {}
    reasons = {}
    for command in np.unique(demand.cases.command).tolist():
        if (kernel := program.commands[command].kernel) is not None:
            try:
                found[command] = _launch(execution, command, codes.get(program.kernels[kernel].id))
            except Untraceable as reason:
                reasons[command] = str(reason)
    for case, command in enumerate(demand.cases.command.tolist()):
        if command not in found:
            continue
        code, groups = found[command]
        rounds = math.ceil(groups / machine.cores)
        has_code[case], has_mma[case], cores[case] = True, bool(code.code.mma), groups / rounds
        slowdown[case] = _slowdown(code, rounds)
    # The peaks of the narrow types are those of the matrix units.
    tensor_ops = demand.tensor_ops.copy()
    on_vector_units = ~has_mma[demand.owners] & (tensor_ops.element_type != _F64)
    tensor_ops.element_type[on_vector_units] = _F32
    tensor_ops.operations *= slowdown[demand.owners]
    parts = roofline.times(replace(demand, tensor_ops=tensor_ops), machine, cores).parts
    return parts, has_code, reasons


def _launch(execution: Execution, command: int, code: KernelCode | None) -> tuple[KernelCode, int]:
    """The dispatch's code, and its number of workgroups."""
    if code is None or code.error:
        raise Untraceable("IREE cannot compile it" if code else "it was not compiled for a GPU")
    require_typical_first(execution, command)
    return code, max(math.prod(workgroup_counts(code.grid, execution.sample(command).workload)), 1)


def _slowdown(code: KernelCode, rounds: int) -> float:
    """`rounds` is how many workgroups the busiest core gets."""
    facts = code.code
    launched = rounds * _waves_a_workgroup(code) / _simds(code)
    resident = min(launched, occupancy(code) or launched)
    needed = _WAVES_NEEDED_WITH_MMA if facts.mma else _WAVES_NEEDED
    # `ptxas` counts bytes, and AMD registers. Each is stored and loaded where the others are used.
    spilled = (facts.spills or 0) / (4 if code.backend == "cuda" else 1)
    return max(needed / resident, 1) * (1 + 2 * spilled / (facts.registers or math.inf))
