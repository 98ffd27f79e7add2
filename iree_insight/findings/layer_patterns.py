"""Recognises the layers for which IREE's CPU backend has only a slow algorithm.

A pattern goes by a dispatch's ops, loops and neighbours. It needs no generated code and no name
from the model, so it holds for every importer.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from iree_insight.cost.devices import device_for
from iree_insight.derived import derived
from iree_insight.frames.commands import command_frame, known
from iree_insight.interpret import work
from iree_insight.interpret.dataflow import Edge, dataflow
from iree_insight.interpret.execution import Execution
from iree_insight.model.invocation import Invocation
from iree_insight.program.schema import Count, Kernel, TensorOp
from iree_insight.program.types import integer_bits
from iree_insight.units import plural

Kind = Literal["attention", "top-k", "transposed", "conv", "integer", "resize", "sum", "steps"]

# These layers take ten times as long as they need to, so a small share of the work is enough.
_LEAST_SHARE_OF_FLOPS, _LEAST_FLOPS = 0.01, 100_000
_LEAST_SORTED, _LEAST_SUMMED, _LEAST_PASSES = 1024, 1 << 18, 8
_MOST_FLOPS_OF_A_STEP = 1 << 18
_SORTS = ("iree_linalg_ext.sort", "iree_linalg_ext.topk", "iree_linalg_ext.topk_v2")
# An index becomes a position in floats, and that position an index again.
_RESAMPLING = frozenset({"arith.sitofp", "arith.fptosi", "tensor.extract"})


class SlowLayer(NamedTuple):
    """`commands` has the slow dispatch first, and then the fills and copies that only serve it."""

    kind: Kind
    detail: str
    commands: tuple[int, ...]


class _Dispatch(NamedTuple):
    """One dispatch of the call. Where a loop varies its sizes, they are those of one pass."""

    execution: Execution
    id: int
    kernel: Kernel
    flops: int | None

    def ops(self, *kinds: str) -> list[TensorOp]:
        return [op for op in self.kernel.tensor_ops if op.kind in kinds]

    def points(self, *loops: Count | None) -> int | None:
        sizes = next(iter(self.execution.commands[self.id].sizes), None)
        values = None if sizes is None else work.shape_values(self.kernel, sizes)
        lengths = [None if values is None else work.count(loop, values) for loop in loops]
        return None if None in lengths else math.prod(one or 0 for one in lengths)

    def edges_in(self) -> list[Edge]:
        return _edges(self.execution)[0][self.id]

    def edges_out(self) -> list[Edge]:
        return _edges(self.execution)[1][self.id]

    def writers(self) -> dict[int, Kernel | None]:
        """The commands whose results it reads, with the kernel of each that has one."""
        program, found = self.execution.program, {}
        for writer in (edge.source.writer for edge in self.edges_in()):
            if writer is not None:
                position = program.commands[writer].kernel
                found[writer] = None if position is None else program.kernels[position]
        return found


@derived
def _edges(execution: Execution) -> tuple[dict[int, list[Edge]], dict[int | None, list[Edge]]]:
    """By their consumer, and by their writer."""
    inward: dict[int, list[Edge]] = defaultdict(list)
    outward: dict[int | None, list[Edge]] = defaultdict(list)
    for edge in dataflow(execution).edges:
        inward[edge.consumer].append(edge)
        outward[edge.source.writer].append(edge)
    return inward, outward


def _attention(one: _Dispatch) -> str | None:
    if not (ops := one.ops("attention")):
        return None
    scores = one.points(*ops[0].parallel)
    return f"attention with {plural(scores, 'score')}" if scores else "attention"


def _transposed(one: _Dispatch) -> str | None:
    if not one.ops("conv"):
        return None
    step = max((kernel.write_step for kernel in one.writers().values() if kernel), default=1)
    return f"{step - 1} of every {step} products are of a zero" if step > 1 else None


def _unusual_conv(one: _Dispatch) -> str | None:
    """A group's loop indexes both the image and the filter. A named op may have a strategy."""
    for op in (op for op in one.ops("conv") if op.op == "linalg.generic" and len(op.operands) > 2):
        image, filters = (set(loops) for loops in op.operands[:2])
        groups = [size for loop, size in enumerate(op.parallel) if loop in image & filters]
        channels = [size for loop, size in enumerate(op.parallel) if loop in filters - image]
        count, width = one.points(*groups), one.points(*channels)
        if count and count > 1 and width:
            return f"it has {count:,} groups of {plural(width, 'channel')}"
        if not (rank := len(op.window_strides)):
            continue
        if rank != 2:
            return f"its window is {rank}-D"
        if len(op.reduction) == rank:
            return "it has one input channel"
        if op.strided and op.window_strides[-1] > 1:
            return "it has a stride along its input's innermost axis"
    return None


def _integer(one: _Dispatch) -> str | None:
    """A data-tiled product goes to a microkernel, which multiplies narrow integers as they are."""
    weights, on_cpu = one.execution.program.weights, one.execution.program.is_for_llvm_cpu
    for op in one.ops("matmul", "conv"):
        given, summed = integer_bits(op.dtype), integer_bits(op.result_dtype)
        if given >= 32 and any(integer_bits(weight.type.dtype) in (4, 8) for weight in weights):
            return f"its operands are {op.dtype}, and the model's weights are narrower"
        if on_cpu and 0 < given < summed and not op.encoded:
            return f"{op.dtype} is extended to {op.result_dtype} before it is multiplied"
    return None


def _resize(one: _Dispatch) -> str | None:
    ops = one.ops("gather")
    if not ops or not _RESAMPLING.issubset(one.kernel.scalar_ops) or not ops[0].flops:
        return None
    return f"{plural(ops[0].flops, 'operation')} for each element"


def _top_k(one: _Dispatch) -> str | None:
    """The importers write a top-k as a sort, of whose results only a slice is read."""
    if not any(op.op in _SORTS for op in one.kernel.tensor_ops):
        return None
    sizes = next(iter(one.execution.commands[one.id].sizes), None)
    length = None if sizes is None else one.execution.work(one.id, sizes).workload
    shares = [
        edge.size / edge.source.size if edge.size and edge.source.size else 1
        for edge in one.edges_out()
    ]
    if length is None or length < _LEAST_SORTED or (share := max(shares, default=1)) > 0.5:
        return None
    return f"{length:,} values are sorted to keep {round(length * share):,}"


def _sum(one: _Dispatch, cores: int) -> str | None:
    """IREE gives workgroups only the parallel loops."""
    for op in one.ops("reduction", "matmul"):
        results, length = one.points(*op.parallel), one.points(*op.reduction)
        if results and results < cores and length and length >= _LEAST_SUMMED:
            return (
                f"{plural(results, 'result')} of {length:,} values, which leaves "
                f"{cores - results} of {cores} cores idle"
            )
    return None


# A dispatch has the first kind that it matches.
_BY_WORK: dict[Kind, Callable[[_Dispatch], str | None]] = {
    "attention": _attention,
    "transposed": _transposed,
    "conv": _unusual_conv,
    "integer": _integer,
    "resize": _resize,
}


def slow_layers(invocation: Invocation) -> list[SlowLayer]:
    """On a target that is no CPU, only operands that were widened are known to be slow."""
    on_cpu = invocation.program.is_for_llvm_cpu
    cores = device_for(invocation).get("NUM_CORES") if on_cpu else None
    return _slow_layers(invocation.execution, int(cores or 1))


def serving_slow_layers(invocation: Invocation) -> set[int]:
    """Their commands, which the rules on copies and on memory leave to the layer's own rule."""
    return {index for layer in slow_layers(invocation) for index in layer.commands}


@derived
def _slow_layers(execution: Execution, cores: int) -> list[SlowLayer]:
    program, flops = execution.program, known(command_frame(execution)["total_flops"])
    called = [
        index
        for index, command in enumerate(program.commands)
        if execution.run_phase(command.function) == "call"
        and execution.commands[index].executions.value != 0
    ]
    dispatches = [
        _Dispatch(execution, index, program.kernels[position], flops[index])
        for index in called
        if (position := program.commands[index].kernel) is not None
    ]
    # A sort's comparisons are only an upper bound, which would outweigh all else.
    total = sum(one.flops or 0 for one in dispatches if one.kernel.kind != "other")
    # A linked kernel reports its layer's ops, but has an algorithm of its own.
    dispatches = [one for one in dispatches if one.kernel.implementation is None]
    on_cpu, by_id = program.is_for_llvm_cpu, {one.id: one for one in dispatches}
    patterns = {kind: test for kind, test in _BY_WORK.items() if on_cpu or kind == "integer"}
    found = list(_small_steps(execution, called, by_id)) if on_cpu else []
    in_steps = {index for layer in found for index in layer.commands}
    by_kind: dict[Kind, list[tuple[_Dispatch, str]]] = defaultdict(list)
    for one in (one for one in dispatches if one.id not in in_steps):
        if on_cpu and (detail := _top_k(one)):
            found.append(SlowLayer("top-k", detail, (one.id, *_slices_of(one))))
        elif cores > 1 and (detail := _sum(one, cores)):
            found.append(SlowLayer("sum", detail, (one.id,)))
        elif match := next(((k, d) for k, test in patterns.items() if (d := test(one))), None):
            by_kind[match[0]].append((one, match[1]))
    for kind, matches in by_kind.items():
        own = work.total(one.flops for one, _ in matches)
        if own is None or own >= max(_LEAST_FLOPS, _LEAST_SHARE_OF_FLOPS * total):
            matches.sort(key=lambda pair: -(pair[0].flops or 0))
            found += (SlowLayer(kind, detail, (one.id, *_padding(one))) for one, detail in matches)
    return found


def _moves_data(execution: Execution, index: int) -> bool:
    command = execution.program.commands[index]
    if command.kernel is None:
        return command.command in ("fill", "copy")
    return execution.program.kernels[command.kernel].kind == "slow_memcpy"


def _padding(one: _Dispatch) -> list[int]:
    """The fill of a convolution's padded input, and the copy into it."""
    writers = one.writers() if one.ops("conv") else {}
    moving = [index for index in writers if _moves_data(one.execution, index)]
    commands = one.execution.program.commands
    return moving if any(commands[index].command == "fill" for index in moving) else []


def _slices_of(one: _Dispatch) -> list[int]:
    return [edge.consumer for edge in one.edges_out() if _moves_data(one.execution, edge.consumer)]


def _small_steps(
    execution: Execution, called: list[int], dispatches: dict[int, _Dispatch]
) -> Iterator[SlowLayer]:
    """The commands of one function that run equally often are taken for the body of one loop."""
    bodies = defaultdict(list)
    for index in called:
        if (passes := execution.commands[index].executions.value or 0) >= _LEAST_PASSES:
            bodies[execution.program.commands[index].function, passes].append(index)
    for (_, passes), body in bodies.items():
        own = [dispatches[index] for index in body if index in dispatches]
        products = [one.id for one in own if one.ops("matmul")]
        flops = work.total(one.flops for one in own)
        if products and flops and (each := flops // (passes * len(own))) <= _MOST_FLOPS_OF_A_STEP:
            copies = len(body) - len(own)
            detail = (
                f"each of its {passes:,} passes runs {plural(len(own), 'dispatch')} of "
                f"{each:,} operations on average"
                + (f", and {plural(copies, 'other command')} to move data" if copies else "")
            )
            yield SlowLayer("steps", detail, tuple(dict.fromkeys((products[0], *body))))
