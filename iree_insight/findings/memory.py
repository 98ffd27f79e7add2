"""Rules about the large tensors and allocations of a call."""

import itertools
import operator
from collections.abc import Iterator
from typing import NamedTuple

from iree_insight.experiment import catalogue
from iree_insight.findings.finding import Case, Finding
from iree_insight.findings.layer_patterns import slow_layers
from iree_insight.interpret import memory
from iree_insight.interpret.dataflow import dataflow
from iree_insight.interpret.execution import Execution
from iree_insight.interpret.process_memory import required
from iree_insight.model.invocation import Invocation
from iree_insight.program.schema import Command
from iree_insight.program.types import TensorType
from iree_insight.units import format_bytes, plural

_LARGE_TENSOR = 1 << 20
_LARGE_ALLOCATION = 4 << 20
_SHARE_OF_PEAK = 0.6
_SHARE_OF_REQUIRED = 0.25
_CHUNKED = 4
_FUSABLE = ("elementwise", "reduction")


def large_intermediates(invocation: Invocation) -> Finding | None:
    """They are not all alive at once, so the bytes at stake are those of the largest."""
    program = invocation.program
    passed, fusable = [], []
    spread = {one.commands[0] for one in slow_layers(invocation) if one.kind == "transposed"}
    for tensor in _tensors(invocation.execution, _LARGE_TENSOR):
        if tensor.readers & spread:  # It is large for its zeros, which that layer's rule tells.
            continue
        ends = [program.commands[index] for index in (tensor.writer, *tensor.readers)]
        kinds = [program.kernels[end.kernel].kind for end in ends if end.kernel is not None]
        if len(ends) == len(kinds) == 2 and "slow_memcpy" not in kinds:
            passed.append(tensor)
            if all(kind in _FUSABLE for kind in kinds):
                fusable.append(tensor)
    if not passed:
        return None
    largest = max(passed, key=lambda tensor: tensor.size)
    proposed = [catalogue.FUSION, catalogue.O3]
    size = format_bytes(largest.size)
    subject = f"{len(passed):,} tensors of up to {size} only pass"
    return Finding(
        "Large intermediates",
        f"{subject if passed[1:] else f'A tensor of {size} only passes'} between two dispatches: "
        "one writes to memory what the other reads back",
        "In the model, use a narrower type, or work in chunks that fit in the cache.",
        [_case(program.commands[tensor.writer], tensor) for tensor in passed],
        largest.size,
        sorted({index for tensor in passed for index in (tensor.writer, *tensor.readers)}),
        proposed if largest in fusable else proposed[::-1],
    )


def split_by_reshape(invocation: Invocation) -> Finding | None:
    """IREE merges a dispatch's adjacent axes, so only shapes that no merge explains count."""
    program, split = invocation.program, dict[object, tuple[Case, set[int]]]()
    if next(_tensors(invocation.execution, _LARGE_TENSOR), None) is None:
        return None
    for edge in dataflow(invocation.execution).edges:
        tensor, writer = edge.source, edge.source.writer
        if writer is None or not tensor.type or not edge.type or edge.size != tensor.size:
            continue
        ends = [program.commands[index].kernel for index in (writer, edge.consumer)]
        fusable = all(end is not None and program.kernels[end].kind in _FUSABLE for end in ends)
        written, read = _cuts(tensor.type), _cuts(edge.type)
        regrouped = not (written <= read or read <= written)
        if fusable and regrouped and (tensor.size or 0) >= _LARGE_TENSOR:
            name = f"{tensor.type}, read as {edge.type}"
            case = Case.at(program.commands[writer], name, tensor.size)
            split.setdefault(tensor, (case, {writer}))[1].add(edge.consumer)
    if not split:
        return None
    largest = max((case for case, _ in split.values()), key=lambda case: case.bytes or 0)
    commands = sorted({index for _, ends in split.values() for index in ends})
    return Finding(
        "Ops split by a reshape",
        f"{plural(len(split), 'reshape')} {'lie' if len(split) > 1 else 'lies'} between "
        f"{len(commands):,} dispatches of elementwise ops and reductions, so that "
        f"{format_bytes(largest.bytes or 0)} goes through memory: {largest.name}",
        "In the model, reshape before the first of these ops, or after the last.",
        [case for case, _ in split.values()],
        largest.bytes,
        commands,
        [catalogue.RESHAPES, catalogue.FUSION, catalogue.O3],
    )


def _cuts(tensor: TensorType) -> set[int]:
    """Where the axes divide the elements. A merge of axes only removes such places."""
    sizes = [size for size in tensor.shape if size is not None]
    return {1, *itertools.accumulate(reversed(sizes), operator.mul)}


def dominant_allocation(invocation: Invocation) -> Finding | None:
    """Only scratch memory counts: a result is as large as the user asked for."""
    execution, program = invocation.execution, invocation.program
    peak = memory.peak(execution)
    scratch = (one for one in peak.alive if program.allocations[one.site].lifetime == "transient")
    life = max(scratch, key=lambda one: one.size, default=None)
    if life is None or peak.amount.unknown or life.size < _LARGE_ALLOCATION:
        return None
    needed = required(execution).least
    if life.size < max(_SHARE_OF_PEAK * peak.amount.least, _SHARE_OF_REQUIRED * needed):
        return None
    inside = [one for one in _tensors(execution, 1) if one.allocation == life.site]
    case, holding = Case("scratch memory", program.allocations[life.site].origin, life.size), ""
    if inside:
        largest = max(inside, key=lambda tensor: tensor.size)
        case = _case(program.commands[largest.writer], largest)
        holding = (
            f"; it holds {plural(len(inside), 'tensor')}"
            f"{', the largest' if inside[1:] else ''} of {format_bytes(largest.size)}"
        )
    return Finding(
        "One allocation dominates the peak",
        f"One allocation of {format_bytes(life.size)} is {life.size / peak.amount.least:.0%} of "
        f"the call's peak memory{holding}",
        "In the model, use a smaller batch or a narrower type, or work in chunks."
        if not inside or _CHUNKED * largest.size > life.size
        else "No one tensor is large: many are alive at once.",
        [case],
        life.size,
        candidates=[catalogue.O3],
    )


class _Scratch(NamedTuple):
    """A tensor in a transient allocation. `writer` and `readers` are command ids."""

    allocation: int
    size: int
    type: str
    writer: int
    readers: set[int]


def _case(writer: Command, tensor: _Scratch) -> Case:
    return Case.at(writer, tensor.type, tensor.size)


def _tensors(execution: Execution, least: int) -> Iterator[_Scratch]:
    """The call's scratch tensors of `least` bytes or more."""
    sites = {
        buffer.site
        for buffer in execution.trace.call.buffers
        if execution.program.allocations[buffer.site].lifetime == "transient"
        and type(buffer.size) is int
        and buffer.size >= least
    }
    for one in dataflow(execution).written if sites else ():
        if one.allocation in sites and one.writer is not None and one.size and one.size >= least:
            described = str(one.type or "a tensor")
            yield _Scratch(one.allocation, one.size, described, one.writer, one.readers)
