"""How often each line of a CPU kernel's assembly runs in one dispatch."""

from collections import defaultdict

from iree_insight.cost.code.control_flow import Block
from iree_insight.cost.code.counts import counts_of
from iree_insight.cost.code.trace import Start, trace_in_full
from iree_insight.program.breakdown import Executed, ExecutedCode, ExecutedLoop

_SAMPLED = "it is too long to follow in full, so some of its iterations stand for the others"
_GUESSED = "some of its branches depend on data or on vectors, and are taken to go the usual way"


def executed_code(entry: Block, start: Start, workgroups: int) -> ExecutedCode:
    """Raises `Untraceable` where the code does not tell."""
    traced = trace_in_full(entry, start, workgroups)
    counts, blocks = counts_of(traced.workgroups).blocks, _reached(entry)
    times: dict[tuple[int, int | None], float] = defaultdict(float)
    for block, count in counts.items():
        for line in block.lines:
            times[line, block.call] += count
    # A function has a copy of its blocks for each call of it, which share their lines.
    totals: dict[int, list[float]] = defaultdict(lambda: [0, 0])
    for loop in (block.heads for block in blocks if block.heads):
        if iterations := counts.get(loop.header):
            totals[loop.header.lines[0]][0] += iterations
            sizes = (counts.get(block, 0) * len(block.lines) for block in loop.blocks)
            totals[loop.header.lines[0]][1] += sum(sizes)
    decided = (block for block in blocks - traced.guessed if block.instructions)
    branches = {block.lines[-1] for block in decided if block.instructions[-1].branch}
    return ExecutedCode(
        tuple(Executed(line, round(count), call) for (line, call), count in times.items()),
        tuple(ExecutedLoop(line, *map(round, totals[line])) for line in sorted(totals)),
        tuple(sorted(branches)),
        _SAMPLED if traced.is_sampled else _GUESSED if traced.guessed else None,
    )


def _reached(entry: Block) -> set[Block]:
    reached, pending = {entry}, [entry]
    while pending:
        new = [block for block in pending.pop().successors if block not in reached]
        reached.update(new)
        pending += new
    return reached
