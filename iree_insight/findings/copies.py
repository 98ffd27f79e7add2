"""Rules about work that only moves data, and what in the model asked for it."""

import re
from collections import Counter
from typing import NamedTuple

from iree_insight.derived import derived
from iree_insight.experiment import catalogue
from iree_insight.findings.finding import Case, Finding
from iree_insight.findings.layer_patterns import serving_slow_layers
from iree_insight.frames.commands import command_frame, known
from iree_insight.interpret import work
from iree_insight.interpret.dataflow import dataflow
from iree_insight.interpret.execution import Execution
from iree_insight.interpret.values import Resource
from iree_insight.model.invocation import Invocation
from iree_insight.program.schema import Allocation, Program
from iree_insight.units import format_bytes, plural

_LEAST_BYTES = 4096
_LEAST_SHARE = 0.01
_LEAST_SHARE_OF_CAUSE = 0.1


class _Cause(NamedTuple):
    """`ops` matches the name of an ONNX, torch or MLIR op.

    A plain copy is contiguous already, so `strided` has what holds only for a dispatch.
    """

    name: str
    advice: str
    ops: str = "(?!)"
    strided: str = ""
    candidate: catalogue.Suggestion | None = None


_PADDING = _Cause(
    "padding",
    "In the model, choose sizes that need no padding.",
    "pad|conv|pool",
    candidate=catalogue.FUSED_PADDING,
)
_JOIN = _Cause(
    "a concatenation",
    "Only a part that a dispatch makes for the join alone is written in place. "
    "Pass the other parts in joined already.",
    r"concat|\bcat\b|stack",
    "Join tensors along their outermost axis, where each producer can write in place.",
    catalogue.OUTER_JOINS,
)
_UPDATE = _Cause(
    "an update of part of a tensor",
    "Make the new part in a dispatch that nothing else reads, so that it is written in place.",
    "insert|update|scatter|index_put",
    "Update along the outermost axis.",
)
_KEPT = _Cause(
    "a tensor that is updated while its old value is still needed",
    "A tensor that is updated is copied first if it is an argument or is read again. "
    "Keep it in a mutable global, and finish reading it before the update.",
)
_SLICE = _Cause(
    "a slice",
    "Slice inside the op that reads the slice.",
    "slice|split|select|gather",
    "Slice along the outermost axis, or inside the op that reads the slice.",
)
_SLICE_OF_UPDATED = _Cause(
    "a slice of a tensor that the call has just updated",
    "Read the old part before the update, handle the new part on its own, and update last.",
)
_TRANSFER = _Cause("a transfer between devices", "Keep neighbouring ops on one device.", "transfer")
_STATE = _Cause("a store to a mutable global", "Update the global in place.")
_CLONE = _Cause(
    "a tensor that needs a buffer of its own",
    "Avoid returning an argument, a weight or a global as it is.",
)
_CARRIED = _Cause(
    "a tensor that a loop carries from one pass to the next",
    "Unroll the loop in the model, so that each pass reads the last one's result where it lies.",
)
_LAYOUT = _Cause(
    "a change of layout",
    "Keep the data in the layout that its reader needs.",
    candidate=catalogue.TRANSPOSES,
)
_INITIAL = _Cause(
    "a tensor that starts as one value",
    "Write all of the tensor in the op that makes it, so that it needs no initial value.",
)
_NAMED = (_JOIN, _UPDATE, _TRANSFER, _SLICE, _PADDING)


def copies(invocation: Invocation) -> Finding | None:
    """A copy that brings a value to the host belongs to its sync."""
    sites = [
        index
        for index, command in enumerate(invocation.program.commands)
        if command.command == "copy" and "staging" not in _lifetimes(invocation, index, 1)
    ]
    return _finding(invocation, "Copies", "copy", sites)


def slow_memcpy(invocation: Invocation) -> Finding | None:
    program = invocation.program
    sites = [
        index
        for index, command in enumerate(program.commands)
        if command.kernel is not None and program.kernels[command.kernel].kind == "slow_memcpy"
    ]
    return _finding(invocation, "Strided copies", "slow_memcpy dispatch", sites)


def fills(invocation: Invocation) -> Finding | None:
    sites = [
        i for i, command in enumerate(invocation.program.commands) if command.command == "fill"
    ]
    return _finding(invocation, "Fills", "fill", sites)


def _finding(invocation: Invocation, title: str, noun: str, sites: list[int]) -> Finding | None:
    program, execution = invocation.program, invocation.execution
    explained = serving_slow_layers(invocation)
    sites = [
        index
        for index in sites
        if index not in explained
        and execution.run_phase(program.commands[index].function) == "call"
        and execution.commands[index].executions.value != 0
    ]
    if not sites:
        return None
    sizes = [_moved(invocation, index) for index in sites]
    size, commands = work.total(sizes), command_frame(execution)
    called = commands[commands["phase"] == "call"]
    traffic = sum(filter(None, known(called["total_bytes"])))
    if size is not None and size < max(_LEAST_BYTES, _LEAST_SHARE * traffic / 2):
        return None
    causes = [_cause(invocation, index) for index in sites]
    shares: Counter[_Cause] = Counter()
    for cause, moved in zip(causes, sizes, strict=True):
        shares[cause] += moved or 1
    least = _LEAST_SHARE_OF_CAUSE * max(shares.values())
    ranked = [cause for cause, share in shares.most_common() if share >= least]
    names = [cause.name for cause in ranked[:3]]
    times = work.total(execution.commands[index].executions.value for index in sites)
    kind = program.commands[sites[0]].command
    verb, strided = "write" if kind == "fill" else "move", kind == "dispatch"
    return Finding(
        title,
        f"A call runs {plural(times or len(sites), noun)}"
        f"{'' if size is None else f' to {verb} {format_bytes(size)}'}, "
        f"{'mostly ' if len(names) < len(shares) else ''}"
        f"for {', '.join(names[:-1])}{' and ' if names[1:] else ''}{names[-1]}",
        " ".join((strided and cause.strided) or cause.advice for cause in ranked[:2]),
        [
            Case.at(program.commands[index], f"for {cause.name}", moved)
            for index, cause, moved in zip(sites, causes, sizes, strict=True)
        ],
        size,
        sites,
        # A plain copy is along the outermost axis already, which is all that these flags achieve.
        [cause.candidate for cause in ranked if cause.candidate and kind != "copy"],
        aim="speed",
    )


def _moved(invocation: Invocation, index: int) -> int | None:
    runs = invocation.execution.commands[index]
    return runs.total(lambda sizes: invocation.execution.work(index, sizes).written_bytes).value


def _cause(invocation: Invocation, index: int) -> _Cause:
    """From the op in the model where its name is known, and else from the buffers."""
    program, command = invocation.program, invocation.program.commands[index]
    ops = _op_names(program, command.origin)
    named = next((cause for cause in _NAMED if re.search(cause.ops, ops)), None)
    if command.command == "fill":
        return _PADDING if re.search(_PADDING.ops, ops) else _INITIAL
    if command.command == "dispatch":
        return named or _LAYOUT
    from_part, to_part = (
        type(resource) is Resource
        and type(resource.size) is type(length)
        and resource.size != length
        for resource, _, length in invocation.execution.sample(index).ranges
    )
    if from_part and named is None:
        from_part = index not in _reading_a_whole_tensor(invocation.execution)
    if named in (_SLICE, None) and from_part and _reads_an_update(invocation, index):
        return _SLICE_OF_UPDATED
    if named is _UPDATE and not to_part:
        return _KEPT
    if named:
        return named
    if len({site.device for end in (0, 1) for site in _allocations(invocation, index, end)}) > 1:
        return _TRANSFER
    if "variable" in _lifetimes(invocation, index, 1):
        return _STATE
    if to_part or from_part:
        return _UPDATE if to_part else _SLICE
    repeats = invocation.execution.commands[index].executions.value != 1
    return _CARRIED if repeats and index in _reading_a_later_write(invocation.execution) else _CLONE


@derived
def _reading_a_whole_tensor(execution: Execution) -> set[int]:
    """One buffer can hold several tensors, so a copy from a part of it need not be a slice."""
    edges = dataflow(execution).edges
    counts = Counter(edge.consumer for edge in edges)
    return {
        consumer
        for source, consumer, _, size in edges
        if counts[consumer] == 1 and size is not None and size == source.size
    }


@derived
def _reading_a_later_write(execution: Execution) -> set[int]:
    """The commands that read what a later one of their function wrote, as only a loop allows."""
    commands = execution.program.commands
    return {
        consumer
        for source, consumer, _, _ in dataflow(execution).edges
        if source.writer is not None
        and source.writer >= consumer
        and commands[source.writer].function == commands[consumer].function
    }


def _reads_an_update(invocation: Invocation, index: int) -> bool:
    """Whether this copy's source outlives the call, and an earlier command of it wrote there."""
    commands, execution = invocation.program.commands, invocation.execution
    if "transient" in _lifetimes(invocation, index, 0):
        return False
    source = execution.sample(index).ranges[0][0]
    return any(
        "w" in part.access and resource is source
        for earlier in range(index)
        if commands[earlier].function == commands[index].function
        and execution.commands[earlier].executions.value != 0
        for part, (resource, _, _) in zip(
            commands[earlier].ranges, execution.sample(earlier).ranges, strict=True
        )
    )


def _op_names(program: Program, index: int) -> str:
    origin = program.origins[index]
    texts = [program.node_texts[name] for name in origin.names if name in program.node_texts]
    if not texts and origin.file is not None and origin.line is not None:
        texts = [program.line_texts.get(origin.file, {}).get(origin.line, "")]
    found = (re.search(r'= (?:torch\.operator )?"?([\w.]+)', text) for text in texts)
    return " ".join(match[1].lower().replace(".", " ") for match in found if match)


def _allocations(invocation: Invocation, index: int, end: int) -> list[Allocation]:
    """Those that a copy's source (0) or target (1) may lie in."""
    resource = invocation.execution.sample(index).ranges[end][0]
    buffers = resource.buffers if type(resource) is Resource else ()
    return [invocation.program.allocations[buffer.site] for buffer in buffers]


def _lifetimes(invocation: Invocation, index: int, end: int) -> set[str]:
    return {site.lifetime for site in _allocations(invocation, index, end)}
