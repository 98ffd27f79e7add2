"""What one dispatch of a CPU kernel executes, in a form that any device can price."""

import functools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iree_insight.cost.code.aarch64 import AARCH64
from iree_insight.cost.code.control_flow import Block, read_kernel
from iree_insight.cost.code.counts import counts_of
from iree_insight.cost.code.instructions import BUFFERS, InstructionSet, Untraceable
from iree_insight.cost.code.regions import COLUMNS, regions_of
from iree_insight.cost.code.reuse import PageReuse, Reuse, Reuses, Tensor
from iree_insight.cost.code.trace import BINDING_SPAN, trace
from iree_insight.cost.code.x86 import X86, X86_WIDE
from iree_insight.interpret import scalars, work
from iree_insight.interpret.values import Value
from iree_insight.program.codegen import Grid, KernelCode
from iree_insight.program.schema import Kernel

_SPELLINGS = {"%zmm": X86_WIDE, r"%r[a-z0-9]{2}\b": X86, r"\b[xw][0-2]\b": AARCH64}


class Profile(NamedTuple):
    """`regions` has a row of `regions.COLUMNS` for each. A reuse's tensor indexes `tensors`."""

    workgroups: int
    regions: np.ndarray
    tensors: list[Tensor]
    reuses: list[Reuse]
    page_reuses: list[PageReuse]


def workgroup_counts(grid: Grid | None, workload: Sequence[Value]) -> list[int]:
    if grid is not None:
        env: list[Value] = list(grid.literals)
        for position, value in zip(grid.workload, workload, strict=False):
            env[position] = value
        for op in grid.ops:
            if not scalars.evaluate(op, env):
                scalars.make_unknown(op, env)
        if all(type(env[position]) is int for position in grid.counts):
            return [max(env[position], 0) for position in grid.counts]
    raise Untraceable("its number of workgroups is not known")


def profile_of(
    kernel: Kernel, code: KernelCode | None, workload: Sequence[Value], operands: Sequence[Value]
) -> Profile:
    """Raises `Untraceable` where the code does not tell."""
    if kernel.layer_key:
        raise Untraceable("it is a linked kernel, whose code IREE does not generate")
    if code is None:
        raise Untraceable("it was not compiled to a CPU's machine code")
    if not code.assembly:
        raise Untraceable("IREE cannot compile it" if code.error else "it has no assembly")
    constants, grid = known_operands(kernel, operands), workgroup_counts(code.grid, workload)
    return _profile(code.assembly, constants, tuple(grid), tuple(_tensors(kernel, constants)))


def known_operands(kernel: Kernel, operands: Sequence[Value]) -> tuple[int, ...]:
    """An operand that is no known integer is data, such as a scale, and steers no loop."""
    if any(type(operands[position]) is not int for position in kernel.shape_params):
        raise Untraceable("its sizes are not known")
    return tuple(one if type(one) is int else 0 for one in operands)


@functools.lru_cache(maxsize=512)
def _profile(
    assembly: str, constants: tuple[int, ...], grid: tuple[int, ...], tensors: tuple[Tensor, ...]
) -> Profile:
    entry, isa = read_assembly(assembly)
    if not math.prod(grid):
        return Profile(0, np.zeros((0, len(COLUMNS))), [], [], [])
    traced = trace(entry, isa, constants, grid)
    counts = counts_of(traced.workgroups)
    reuses = Reuses(traced, counts, list(tensors))
    regions = regions_of(traced, counts)
    return Profile(math.prod(grid), regions, list(tensors), reuses.lines, reuses.pages)


@functools.lru_cache(maxsize=256)
def read_assembly(assembly: str) -> tuple[Block, InstructionSet]:
    for spelling, isa in _SPELLINGS.items():
        if re.search(spelling, assembly):
            return read_kernel(assembly, isa), isa
    raise Untraceable("only x86-64 and AArch64 are read")


def _tensors(kernel: Kernel, operands: Sequence[int]) -> list[Tensor]:
    values = scalars.kernel_values(kernel, dict(enumerate(operands)))
    found: dict[int, Tensor] = {}
    for access in kernel.accesses:
        offset = values[access.offset]
        address = BUFFERS + access.binding * BINDING_SPAN + (offset if type(offset) is int else 0)
        size = work.byte_size(access, work.count(access.extent, values)) or 0
        touched = work.touched_bytes(access, values)
        written = access.write or (address in found and found[address].written)
        found[address] = Tensor(
            access.binding, address, size, size if touched is None else touched, written
        )
    return list(found.values())
