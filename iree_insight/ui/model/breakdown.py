"""A dispatch's op breakdown, as a tree of the model's nodes. js/views/kernel/ draws it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from iree_insight.cost.breakdown import Breakdown, Row, breakdown_of, known_breakdown
from iree_insight.model.invocation import Invocation
from iree_insight.model.located_code import known_located_code
from iree_insight.ui.core.figures import BLUE, GREY, ORANGE, PURPLE, RED, TEAL
from iree_insight.ui.core.schema import BreakdownRow, OpBreakdown

STAGE = "breakdown"
"""It is fetched as the stages of a kernel's IR are."""
_KINDS = {
    "Instructions": GREY,
    "Loads": TEAL,
    "Stores": ORANGE,
    "Compute ops": BLUE,
    "Shuffles": PURPLE,
    "Spills": RED,
}
_STATIC_KINDS = {"In the text": GREY}
_GROUPS = {"overhead": "Overhead", "instruction": "By instruction", "op": "No node"}


def breakdowns(
    invocation: Invocation, commands: Sequence[int], *, traces: bool
) -> Iterator[OpBreakdown]:
    """Those at hand for one kernel's commands. If it `traces`, any sizes will do for the first."""
    model = invocation.model
    if not commands or not len(model.attachments):
        return
    if known_located_code(model, model.kernel_of(commands[0])) is None:
        return
    found = {id: one for id in commands if (one := known_breakdown(invocation, id))}
    if traces and not found:
        found = {commands[0]: breakdown_of(invocation, commands[0])}
    # The commands of a kernel differ in little but their nodes' names, so one shows for them all.
    for id, one in [*found.items()][:1]:
        yield _drawn(model.kernel_of(id).id, id, one)


def _drawn(kernel: str, command: int, breakdown: Breakdown) -> OpBreakdown:
    code, executed, rows = breakdown
    is_traced = executed.lines is not None
    times: Counter[int] = Counter()
    for one in executed.lines or ():
        times[one.line] += one.times
    total = _cost(rows)
    note = ""
    if executed.reason:
        claim = "These counts are approximate" if is_traced else "What it executes is unknown"
        note = f"{claim}: {executed.reason}."
    return {
        "kernel": kernel,
        "command": command,
        "note": note,
        "kinds": [*(_KINDS if is_traced else _STATIC_KINDS).items()],
        "rows": [*_tree(rows, total[0])],
        "total": total,
        "stage": code.stage,
        "assembly": code.assembly,
        "times": sorted(times.items()),
        "loops": [(one.line, one.iterations, one.instructions) for one in executed.loops],
        "spills": [*code.spills],
    }


def _cost(rows: Sequence[Row]) -> list[int]:
    own = [row.counts or [len(row.lines)] for row in rows]
    return [sum(column) for column in zip(*own, strict=True)] or [0]


def _tree(rows: Sequence[Row], total: int) -> Iterator[BreakdownRow]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        if row.lines:
            groups.setdefault(row.source or _GROUPS[row.kind], []).append(row)
    for label, own in sorted(
        groups.items(), key=lambda group: (group[1][0].kind == "overhead", -_cost(group[1])[0])
    ):
        yield _node(label, "", own, total)
        for row in own:
            name = row.op.strip("()") if row.kind == "overhead" else row.op
            yield _node(name, "└" if row is own[-1] else "├", [row], total)


def _node(label: str, guides: str, rows: Sequence[Row], total: int) -> BreakdownRow:
    cost = _cost(rows)
    return {
        "level": len(guides) + 1,
        "guides": guides,
        "op": label,
        "operands": "",
        "type": f"{cost[0] / total:.1%}" if total else "",
        "cost": cost,
        "mark": "",
        "at": None,
        "lines": sorted({line for row in rows for line in row.lines}),
        "op_lines": sorted({line - 1 for row in rows for line in row.op_lines}),
    }
