"""What a call asks of any device, as arrays: the half of an estimate that no device changes.

A *case* is one command at one set of sizes. Each tensor op of its kernel has a row too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from iree_insight.derived import derived
from iree_insight.device.kinds import KINDS
from iree_insight.device.properties import ELEMENT_TYPES
from iree_insight.interpret import memory, work
from iree_insight.interpret.execution import Execution
from iree_insight.interpret.log import Sizes
from iree_insight.interpret.values import Resource, Value
from iree_insight.program.schema import Kernel, TensorOp
from iree_insight.program.types import element_bits

KIND_NAMES = tuple(KINDS)
_F32 = ELEMENT_TYPES.index("F32")
_CONTRACTIONS = ("matmul", "conv", "attention")
# A peak counts a multiply-add as two operations, so any other instruction takes the time of two.
_INSTRUCTION = 2
_POLYNOMIAL = 12  # The further instructions of an exponential in a linked kernel.
# With no 64-bit multiply in most vector units, a product of that width takes three narrow ones.
_WIDE_PRODUCT = 3
_CONV_LANES = 4


class OpRow(NamedTuple):
    """`operations` is at the peak for `element_type`. The rest is for a matmul, and else 0.

    `row_bytes` is the distance between the rows of its right operand.
    """

    kind: int
    element_type: int
    operations: float
    element_bytes: float = 0
    batch: float = 0
    m: float = 0
    n: float = 0
    k: float = 0
    row_bytes: float = 0


class CaseRow(NamedTuple):
    """Of its `bytes`, `cold_bytes` are weights and inputs, last read one whole call ago."""

    command: int
    times: float
    kind: int
    element_type: int
    bytes: float
    cold_bytes: float
    workload: float


@dataclass(frozen=True)
class Demand:
    """`cases` and `tensor_ops` have a field for each of a row's, and `owners` gives each op's case.

    `footprint_bytes` gives, for each case, all the memory that its call touches. `unknown` holds
    the commands whose count or work is not known.
    """

    cases: "np.recarray[tuple[int], np.dtype[np.record]]"
    tensor_ops: "np.recarray[tuple[int], np.dtype[np.record]]"
    owners: np.ndarray
    footprint_bytes: np.ndarray
    unknown: frozenset[int] = frozenset()


def together(demands: Sequence[Demand]) -> Demand:
    """The cases of several calls in one, in order. Their command ids no longer tell them apart."""
    firsts = np.cumsum([0, *(len(demand.cases) for demand in demands)])
    return Demand(
        np.concatenate([demand.cases for demand in demands]).view(np.recarray),
        np.concatenate([demand.tensor_ops for demand in demands]).view(np.recarray),
        np.concatenate([d.owners + first for d, first in zip(demands, firsts, strict=False)]),
        np.concatenate([demand.footprint_bytes for demand in demands]),
    )


@derived
def demand_of(execution: Execution) -> Demand:
    program = execution.program
    cases: list[CaseRow] = []
    tensor_ops: list[OpRow] = []
    owners: list[int] = []
    unknown: set[int] = set()
    cold: dict[int, int] = {}
    kernels: dict[tuple[int, Sizes], list[OpRow]] = {}
    for index, (site, runs) in enumerate(zip(program.commands, execution.commands, strict=True)):
        if execution.run_phase(site.function) != "call":
            continue
        if runs.unknown or any(execution.work(index, s).flops is None for s in runs.counts):
            unknown.add(index)
            continue
        for sizes, times in runs.counts.items():
            done = execution.work(index, sizes)
            if done.read_bytes is None or done.written_bytes is None:
                unknown.add(index)
                continue
            if site.kernel is None:
                lead, reads = OpRow(KIND_NAMES.index(site.command), _F32, 0), 0
            else:
                kernel = program.kernels[site.kernel]
                if (site.kernel, sizes) not in kernels:
                    kernels[site.kernel, sizes] = _op_rows(kernel, sizes)
                own = kernels[site.kernel, sizes]
                tensor_ops += own
                owners += [len(cases)] * len(own)
                lead = _leading(kernel, own)
                reads = _cold_reads(execution, site.kernel, sizes, cold_bindings(execution, index))
            cold[index] = max(cold.get(index, 0), reads)
            moved = done.read_bytes + done.written_bytes
            workload = done.written_bytes / 4 if done.workload is None else done.workload
            figures = moved, reads, workload
            cases.append(CaseRow(index, times, lead.kind, lead.element_type, *figures))
    footprint = sum(cold.values()) + memory.peak(execution).amount.least
    arrays = _array(CaseRow, cases), _array(OpRow, tensor_ops), np.array(owners, int)
    return Demand(*arrays, np.full(len(cases), float(footprint)), frozenset(unknown))


def _array(
    row: type[CaseRow | OpRow], rows: list[CaseRow] | list[OpRow]
) -> "np.recarray[tuple[int], np.dtype[np.record]]":
    return np.array(rows, list(row.__annotations__.items())).view(np.recarray)


@derived
def cold_bindings(execution: Execution, index: int) -> frozenset[int]:
    """The bindings of a dispatch that hold weights, inputs or variables."""

    def is_ours(resource: Value) -> bool:
        return type(resource) is Resource and any(
            execution.run_phase(execution.program.allocations[buffer.site].function) == "call"
            for buffer in resource.buffers
        )

    ranges = execution.sample(index).ranges
    return frozenset(binding for binding, one in enumerate(ranges) if not is_ours(one[0]))


@derived
def _cold_reads(execution: Execution, position: int, sizes: Sizes, cold: frozenset[int]) -> int:
    kernel = execution.program.kernels[position]
    values = work.shape_values(kernel, sizes)
    reads = (one for one in kernel.accesses if one.binding in cold and not one.write)
    return sum(work.touched_bytes(access, values) or 0 for access in reads)


def _leading(kernel: Kernel, tensor_ops: list[OpRow]) -> OpRow:
    """The op that gives the kernel its kind."""
    if kernel.layer_key and tensor_ops:
        return max(tensor_ops, key=lambda op: op.operations)
    own = (op for op in tensor_ops if KIND_NAMES[op.kind].startswith(kernel.kind[:3]))
    kind = kernel.kind if kernel.kind in KINDS else "elementwise"
    return next(own, OpRow(KIND_NAMES.index(kind), _F32, 0))


def _op_rows(kernel: Kernel, sizes: Sizes) -> list[OpRow]:
    values = work.shape_values(kernel, sizes)
    rows = []
    for op in kernel.tensor_ops:
        loops = [work.count(loop, values) or 0 for loop in (*op.parallel, *op.reduction)]
        points = float(math.prod(loops))
        if kernel.layer_key:
            rows.append(_linked(op, points, kernel.product_share))
        elif op.kind in _CONTRACTIONS:
            rows.append(_contraction(op, loops, points))
        elif op.kind != "fill":  # Its zeros start in registers.
            rows += _pointwise(op, points, fused=len(kernel.tensor_ops) > 1)
    return rows


def _linked(op: TensorOp, points: float, product_share: float) -> OpRow:
    """Our kernels read packed weights as a data-tiled matmul does, and vectorise all else."""
    flops = op.flops or 0
    if op.kind in _CONTRACTIONS:
        return OpRow(KIND_NAMES.index("matmul_tiled"), _F32, points * flops * product_share)
    instructions = flops + op.special * _POLYNOMIAL
    return OpRow(KIND_NAMES.index("elementwise"), _F32, points * instructions * _INSTRUCTION)


def _pointwise(op: TensorOp, points: float, *, fused: bool) -> list[OpRow]:
    """Narrow types are widened to compute on, so all but 64-bit ones run at the f32 rate."""
    rate = ELEMENT_TYPES.index("F64" if op.dtype == "f64" else "F32")
    flops, kind = op.flops or 0, op.kind if op.kind in KINDS else "elementwise"
    if kind == "softmax":
        kind += "_dynamic" if any(loop and loop.values for loop in op.parallel[-1:]) else ""
        return [OpRow(KIND_NAMES.index(kind), rate, points * flops)]
    if fused and kind in ("pack", "unpack"):  # The tiles are in registers already.
        return []
    plain = max(flops - op.special, 1)
    return [
        OpRow(KIND_NAMES.index(name), rate, points * count * _INSTRUCTION)
        for name, count in ((kind, plain), ("transcendental", op.special))
        if count
    ]


def _contraction(op: TensorOp, loops: list[int], points: float) -> OpRow:
    bits = element_bits(op.dtype) or 32
    operations = points * (op.flops or 0)
    if op.dtype.startswith(("f", "bf", "tf", "complex")):
        rate = {"bf16": "BF16", "f64": "F64"}.get(op.dtype, "F16" if bits <= 16 else "F32")
    else:
        rate = "I8" if bits <= 8 else "I32"
        operations *= _WIDE_PRODUCT if element_bits(op.result_dtype) == 64 else 1
    row = OpRow(KIND_NAMES.index(op.kind), ELEMENT_TYPES.index(rate), operations, bits / 8)
    if op.kind == "attention":
        return row
    kept = range(len(op.parallel))
    first, second, result = op.operands[0], op.operands[-2], op.operands[-1]
    if op.kind == "conv":
        return row._replace(kind=KIND_NAMES.index(_conv_kind(op, loops, first, second, result)))
    # The result's innermost loop is the one that is vectorised: call it n, and its operand right.
    left, right = (second, first) if result and result[-1] not in second else (first, second)
    batch, m, n = (
        math.prod(loops[loop] for loop in kept if (loop in left, loop in right) == place)
        for place in ((True, True), (True, False), (False, True))
    )
    kind = "matmul"
    if op.encoded:
        kind = "matmul_tiled"
    elif op.strided:
        kind = "matmul_strided"
    elif min(m, n) == 1:
        kind = "matvec"
    elif right[-1] not in kept:
        kind = "matmul_transposed"
    k, row_bytes = math.prod(loops[len(kept) :]), loops[right[-1]] * row.element_bytes
    return row._replace(
        kind=KIND_NAMES.index(kind), batch=batch, m=m, n=n, k=k, row_bytes=row_bytes
    )


def _conv_kind(
    op: TensorOp,
    loops: list[int],
    image: tuple[int, ...],
    filters: tuple[int, ...],
    result: tuple[int, ...],
) -> str:
    if not any(loop in filters and loop not in image for loop in result):
        return "conv_depthwise"
    if result[-1] in filters:
        return "conv_channels_last"
    if loops[result[-1]] % _CONV_LANES:  # Every load of a row is then a masked one.
        return "conv_ragged"
    return "conv_strided" if op.strided else "conv"
