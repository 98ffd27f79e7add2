"""The rule about waits of the host that hold up later work."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from iree_insight.findings.finding import Case, Finding
from iree_insight.interpret import work
from iree_insight.model.invocation import Invocation
from iree_insight.program.schema import Function, Op, Program
from iree_insight.units import plural


def mid_call_syncs(invocation: Invocation) -> Finding | None:
    program, runs = invocation.program, invocation.execution.syncs
    sites = [
        index
        for index, sync in enumerate(program.syncs)
        if invocation.execution.run_phase(sync.function) == "call"
        and runs[index].executions.value != 0
    ]
    if not (sites := sites and sorted(_followed_by_work(program).intersection(sites))):
        return None
    times = work.total(runs[index].executions.value for index in sites)
    often = f"at {plural(len(sites), 'place')}" if times is None else plural(times, "time")
    reads = [program.syncs[index].cause == "readback" for index in sites]
    return Finding(
        "Host syncs in mid-call",
        f"The host waits for the device {'once' if times == 1 else often} in the middle of a call"
        + (", to read a value back" if any(reads) else ""),
        "Keep the value in a tensor, or pass it as a scalar argument, so that the host can queue "
        "the later work without a sync."
        if any(reads)
        else "Inline the function, or remove the barrier, that needs this sync.",
        [
            Case("reads a value back" if read else "waits", program.syncs[index].origin)
            for index, read in zip(sites, reads, strict=True)
        ],
        aim="speed",
    )


def _followed_by_work(program: Program) -> set[int]:
    """The syncs after which a submission can come, in their own function or in a caller."""
    bodies = [[list(_flat(block.ops)) for block in one.blocks] for one in program.functions]
    callers: dict[int, set[int]] = defaultdict(set)
    callees: dict[int, set[int]] = defaultdict(set)
    for index, blocks in enumerate(bodies):
        for op in (op for ops in blocks for op in ops if op.name == "call" and op.site >= 0):
            callers[op.site].add(index)
            callees[index].add(op.site)
    submitting = _closure({submission.function for submission in program.submissions}, callers)
    early = [
        op
        for function, blocks in zip(program.functions, bodies, strict=True)
        for op in _before_work(function, blocks, submitting)
    ]
    called_early = _closure({op.site for op in early if op.name == "call"}, callees)
    return {op.site for op in early if op.name == "stream.timepoint.await"} | {
        index for index, sync in enumerate(program.syncs) if sync.function in called_early
    }


def _before_work(function: Function, blocks: list[list[Op]], submitting: set[int]) -> Iterator[Op]:
    def submits(op: Op) -> bool:
        return op.name == "stream.cmd.execute" or (op.name == "call" and op.site in submitting)

    last = [max((at for at, op in enumerate(ops) if submits(op)), default=-1) for ops in blocks]
    predecessors: dict[int, set[int]] = defaultdict(set)
    for index, block in enumerate(function.blocks):
        for edge in block.edges:
            predecessors[edge.block].add(index)
    before = {one for index, at in enumerate(last) if at >= 0 for one in predecessors[index]}
    before = _closure(before, predecessors)
    for index, ops in enumerate(blocks):
        yield from ops if index in before else ops[: max(last[index], 0)]


def _flat(ops: Iterable[Op]) -> Iterator[Op]:
    for op in ops:
        yield op
        yield from _flat(op.body)


def _closure(start: set[int], edges: dict[int, set[int]]) -> set[int]:
    found, pending = set(start), list(start)
    while pending:
        new = edges.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found
