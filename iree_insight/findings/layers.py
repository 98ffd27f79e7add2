"""Rules about layers that are slow on a CPU because of their algorithm, whatever their tiles.

They need no generated code. Once the kernels have times, those say what is at stake.
"""

from collections.abc import Collection
from typing import NamedTuple

from iree_insight.experiment import catalogue
from iree_insight.experiment.catalogue import Suggestion
from iree_insight.findings.finding import Case, Finding
from iree_insight.findings.kernel_times import KernelTime, call_time
from iree_insight.findings.layer_patterns import Kind, SlowLayer, slow_layers
from iree_insight.model.invocation import Invocation
from iree_insight.program.types import integer_bits
from iree_insight.units import plural

_LEAST_SHARE = 0.05


class _Cause(NamedTuple):
    """`why` has a place for the number of layers, with their `noun`."""

    title: str
    noun: str
    why: str
    advice: str


_CAUSES: dict[Kind, _Cause] = {
    "attention": _Cause(
        "Attention as one op",
        "attention layer",
        "IREE runs {} as one fused op, whose code for a CPU works on a few scores at a time and "
        "is far slower than two matmuls and a softmax",
        "In the model, write attention as those three ops.",
    ),
    "top-k": _Cause(
        "Top-k by sorting",
        "top-k",
        "IREE computes {} by sorting every value, where one pass could select the few that stay",
        "In the model, use an arg max where one value is enough.",
    ),
    "transposed": _Cause(
        "Transposed convolutions that multiply zeros",
        "transposed convolution",
        "IREE runs {} by putting zeros between the pixels, and then multiplies those zeros too",
        "In the model, use a plain convolution and a pixel shuffle, which can compute the same.",
    ),
    "conv": _Cause(
        "Convolutions with little vector code",
        "convolution",
        "IREE vectorises well only a plain 2-D convolution with no stride, and compiles {} "
        "to loops that use vectors poorly or not at all",
        "In the model, use plain 2-D convolutions where you can.",
    ),
    "integer": _Cause(
        "Integer products in a wide type",
        "quantized product",
        "IREE multiplies the integers of {} in a wide type, and so gains nothing from the "
        "dot-product instructions",
        "As it is, the model may be slower than it was in floats.",
    ),
    "resize": _Cause(
        "Resizes by gathering",
        "resize",
        "IREE computes {} by working out each element's position anew, in every channel, and "
        "then gathers its neighbours one by one",
        "In the model, resize where the tensor has the fewest channels.",
    ),
    "sum": _Cause(
        "Reductions that leave cores idle",
        "long reduction",
        "IREE does not split {} between workgroups, so each result is the work of one core",
        "In the model, reshape the values into rows, reduce each row, and reduce those results.",
    ),
    "steps": _Cause(
        "Loops of small dispatches",
        "loop",
        "The host drives {} of commands that are so small that starting them takes much of "
        "the time",
        "In the model, join a step's matmuls into one, and compute what needs no earlier step "
        "before the loop.",
    ),
}


def fused_attention(invocation: Invocation) -> Finding | None:
    return _finding(invocation, "attention")


def sorted_top_k(invocation: Invocation) -> Finding | None:
    return _finding(invocation, "top-k")


def multiplied_zeros(invocation: Invocation) -> Finding | None:
    return _finding(invocation, "transposed")


def slow_convolutions(invocation: Invocation) -> Finding | None:
    return _finding(invocation, "conv")


def wide_integer_matmuls(invocation: Invocation) -> Finding | None:
    return _finding(invocation, "integer")


def gathered_resizes(invocation: Invocation) -> Finding | None:
    return _finding(invocation, "resize")


def idle_cores(invocation: Invocation) -> Finding | None:
    return _finding(invocation, "sum")


def small_steps(invocation: Invocation) -> Finding | None:
    return _finding(invocation, "steps")


def rewrites_for(invocation: Invocation, commands: Collection[int]) -> list[Suggestion]:
    """What would change the algorithm of the slow layers among these commands."""
    layers = (one for one in slow_layers(invocation) if one.commands[0] in commands)
    return [*dict.fromkeys(fix for one in layers for fix in _candidates(invocation, one))]


def _candidates(invocation: Invocation, layer: SlowLayer) -> list[Suggestion]:
    program = invocation.program
    ops = program.kernels[program.commands[layer.commands[0]].kernel or 0].tensor_ops
    if layer.kind == "attention":
        return [catalogue.DECOMPOSE_ATTENTION, catalogue.LINKED_KERNELS]
    if layer.kind == "sum":
        return [catalogue.SPLIT_REDUCTIONS, catalogue.LINKED_KERNELS]
    if layer.kind != "integer":
        return [catalogue.LINKED_KERNELS]
    found = catalogue.linked_kernels_for(program)
    if matmul := next((op for op in ops if op.kind == "matmul"), None):
        tiled = catalogue.NARROW_AND_TILED
        found.append(tiled if integer_bits(matmul.dtype) >= 32 else catalogue.DATA_TILING)
    return found


def _finding(invocation: Invocation, kind: Kind) -> Finding | None:
    if not (layers := [one for one in slow_layers(invocation) if one.kind == kind]):
        return None
    cause, call, program = _CAUSES[kind], call_time(invocation), invocation.program
    commands = sorted({index for one in layers for index in one.commands})
    stakes: list[float | None] = [None] * len(layers)
    if call.kernels and not call.is_rough:
        shares = {index: _lost_s(kind, one) for one in call.kernels for index in one.commands}
        stakes = [sum(shares.get(index, 0) for index in one.commands) for one in layers]
        if call.measured and sum(filter(None, stakes)) < _LEAST_SHARE * call.seconds:
            return None
    worst = max(zip(layers, stakes, strict=True), key=lambda pair: pair[1] or 0)[0]
    return Finding(
        cause.title,
        cause.why.format(plural(len(layers), cause.noun))
        + f"{'; in the largest,' if layers[1:] else ':'} {worst.detail}",
        cause.advice,
        [
            Case.at(program.commands[one.commands[0]], one.detail, None, stake)
            for one, stake in zip(layers, stakes, strict=True)
        ],
        commands=commands,
        candidates=rewrites_for(invocation, {one.commands[0] for one in layers}),
        aim="speed",
        seconds=sum(filter(None, stakes)) or None,
    )


def _lost_s(kind: Kind, one: KernelTime) -> float:
    """For each of the kernel's commands. A roofline counts the work that a better way avoids."""
    needed_s = one.roof_s
    if kind == "integer":  # A register holds four times as many bytes.
        needed_s = min(one.roof_s, one.peak_s / 4 or one.roof_s)
    elif kind in ("top-k", "transposed", "resize"):
        needed_s = 0
    return max(one.seconds - needed_s, 0) / len(one.commands)
