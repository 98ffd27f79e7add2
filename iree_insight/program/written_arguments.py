"""The arguments that a function updates in place, such as a cache that PyTorch mutates."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from iree_insight.program.schema import Entry, Op, Program

_Value = tuple[int, int]
"""A function's index, and a value's number in it."""
_ALIASING = {
    "call",
    "arith.select",
    "hal.buffer_view.buffer",
    "stream.tensor.import",
    "stream.tensor.export",
    "stream.resource.subview",
    "stream.resource.transients",
    "stream.timepoint.await",
    "stream.timepoint.barrier",
    "util.optimization_barrier",
}


def written_arguments(program: Program, entry: Entry) -> set[int]:
    """The position of each argument whose memory a command may write."""
    sources: dict[_Value, list[_Value]] = defaultdict(list)
    for alias, source in _aliases(program):
        sources[alias].append(source)
    waiting = [
        (command.function, one.resource)
        for command in program.commands
        for one in command.ranges
        if "w" in one.access
    ]
    written = set(waiting)
    while waiting:
        found = set(sources[waiting.pop()]) - written
        written |= found
        waiting += found
    values = program.functions[entry.function].blocks[0].args[: len(entry.arguments)]
    return {position for position, one in enumerate(values) if (entry.function, one) in written}


def _aliases(program: Program) -> Iterator[tuple[_Value, _Value]]:
    """Each value that may be the same memory as an earlier one, with that one."""
    for index, function in enumerate(program.functions):
        for block in function.blocks:
            for edge in block.edges:
                for taken, given in zip(function.blocks[edge.block].args, edge.args, strict=False):
                    yield (index, taken), (index, given)
            for op in block.ops:
                if op.name in _ALIASING:
                    yield from (((index, new), (index, old)) for new, old in _pairs(op))
                if op.name == "call" and op.site >= 0:
                    parameters = program.functions[op.site].blocks[0].args
                    for taken, given in zip(parameters, op.args, strict=False):
                        yield (op.site, taken), (index, given)


def _pairs(op: Op) -> Iterable[tuple[int, int]]:
    if op.name == "stream.timepoint.await":  # It gives back each of its resources, in order.
        return zip(op.results, op.args, strict=False)
    return ((result, operand) for result in op.results for operand in op.args)
