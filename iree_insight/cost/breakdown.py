"""A dispatch's executed instructions, by the op of its kernel that they came from."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

import pandas as pd

from iree_insight.cost.code.executed import executed_code
from iree_insight.cost.code.instructions import Untraceable
from iree_insight.cost.code.profile import known_operands, read_assembly, workgroup_counts
from iree_insight.cost.code.roles import Overhead, roles_of
from iree_insight.cost.code.trace import dispatch_start, linked_start
from iree_insight.frames.sources import sources_of
from iree_insight.frames.tables import frame
from iree_insight.model.attachments import AttachmentKind
from iree_insight.model.invocation import Invocation
from iree_insight.model.located_code import known_located_code, located_code
from iree_insight.program.breakdown import ExecutedCode, LocatedCode, SourceOp
from iree_insight.toolchain.kernels.locations import mnemonic_of

COUNTS = ("instructions", "loads", "stores", "compute_ops", "shuffles", "spills")
NO_LOCATION = "(no location)"
_COLUMNS = {
    "op": str,
    "source": str,
    "kind": str,
    **dict.fromkeys(COUNTS, int),
    "share": float,
    "static_instructions": int,
}


@dataclass
class Row:
    """`counts` has one for each of `COUNTS`, and is None if the code cannot be followed.

    `lines` are its instructions in the assembly, and `op_lines` its own in the kernel's source.
    """

    op: str
    kind: str
    source: str | None
    op_lines: tuple[int, ...]
    counts: list[int] | None
    lines: set[int] = field(default_factory=set)


class Breakdown(NamedTuple):
    """The `rows` have the ops first and then the overhead, each with the largest first."""

    code: LocatedCode
    executed: ExecutedCode
    rows: list[Row]

    def frame(self) -> pd.DataFrame:
        total = sum(row.counts[0] for row in self.rows if row.counts)
        unknown: list[Any] = [None] * len(COUNTS)
        rows = (
            (
                *(row.op, row.source, row.kind, *(row.counts or unknown)),
                *(row.counts[0] / total if row.counts and total else None, len(row.lines)),
            )
            for row in self.rows
        )
        found = frame(_COLUMNS, rows)
        found.attrs |= {"exact": self.executed.reason is None, "reason": self.executed.reason}
        return found


def breakdown_of(invocation: Invocation, command_id: int) -> Breakdown:
    """Of the command's first execution. This compiles and traces what is not at hand."""
    model = invocation.model
    code = located_code(model, model.kernel_of(command_id))
    executed = model.attachments.get(
        _EXECUTED,
        _key(invocation, command_id),
        lambda: _EXECUTED.make(invocation, (command_id, code)),
    )
    return Breakdown(code, executed, _rows(invocation, command_id, code, executed))


def known_breakdown(invocation: Invocation, command_id: int) -> Breakdown | None:
    """None unless it was made at these sizes. This neither compiles nor traces."""
    model = invocation.model
    if known_located_code(model, model.kernel_of(command_id)) is None:
        return None
    is_traced = model.attachments.find(_EXECUTED, _key(invocation, command_id)) is not None
    return breakdown_of(invocation, command_id) if is_traced else None


def _key(invocation: Invocation, command_id: int) -> object:
    """Dispatches of one kernel that differ only in their offsets execute the same."""
    model, seen = invocation.model, invocation.execution.sample(command_id)
    kernel = model.kernel_of(command_id)
    operands = dict(enumerate(seen.operands))
    sizes = seen.operands if kernel.opaque else map(operands.get, kernel.shape_params)
    known = [one if type(one) is int else None for one in (*seen.workload, *sizes)]
    return kernel.id, model.recipe.codegen_flags, known, _runs(invocation, command_id)


def _runs(invocation: Invocation, command_id: int) -> bool:
    return invocation.execution.commands[command_id].executions.value != 0


def _trace(invocation: Invocation, argument: tuple[int, LocatedCode]) -> ExecutedCode:
    (command_id, code), model = argument, invocation.model
    kernel, seen = model.kernel_of(command_id), invocation.execution.sample(command_id)
    try:
        if not _runs(invocation, command_id):
            raise Untraceable("this call does not run it")
        if code.backend != "llvm-cpu":
            raise Untraceable("only a CPU's code is followed")
        entry, isa = read_assembly(code.assembly)
        constants = known_operands(kernel, seen.operands)
        if code.linked is None:
            grid = workgroup_counts(code.grid, seen.workload)
            return executed_code(entry, dispatch_start(isa, constants, grid), math.prod(grid))
        sizes = [one for one in seen.workload if type(one) is int]
        if len(sizes) < len(seen.workload):
            raise Untraceable("its sizes are not known")
        return executed_code(
            entry, linked_start(isa, sizes, code.linked.buffers), code.linked.workgroups
        )
    except Untraceable as reason:
        return ExecutedCode(None, reason=str(reason))


def _rows(
    invocation: Invocation, command_id: int, code: LocatedCode, executed: ExecutedCode
) -> list[Row]:
    lines, is_traced = code.assembly.split("\n"), executed.lines is not None
    rows: dict[int | str, Row] = {}

    def row(key: int | str, kind: str) -> Row:
        if key not in rows:
            op = code.ops[key] if isinstance(key, int) else SourceOp(key)
            source = _source(invocation, command_id, code, op) if isinstance(key, int) else None
            counts = [0] * len(COUNTS) if is_traced else None
            rows[key] = Row(op.name, kind, source, op.lines, counts)
        return rows[key]

    runs = defaultdict(list)
    for one in executed.lines or ():
        runs[one.line].append(one)
    spills, roles = {*code.spills}, {}
    if is_traced:
        roles = roles_of(lines, read_assembly(code.assembly)[1], spills, {*executed.loop_branches})
    has_locations = any(owner is not None for owner in code.owners)
    for at, (text, owner) in enumerate(zip(lines, code.owners, strict=False)):
        if (mnemonic := mnemonic_of(text)) is None:
            continue
        role = roles.get(at)
        overhead = role.overhead if role else "spills" if at in spills else None
        for call, times in [(one.call, one.times) for one in runs[at]] or [(None, 0)]:
            # A library's function has no locations, and works for the op that calls it.
            op = code.owners[call] if owner is None and call is not None else owner
            is_return = op is not None and code.ops[op].name == "func.return"
            if overhead or is_return:
                own = row(f"({overhead or 'calls'})", "overhead")
            elif has_locations:
                own = row(NO_LOCATION if op is None else op, "op")
            else:
                own = row(mnemonic, "instruction")
            own.lines.add(at)
            if role and own.counts:
                for position, counted in enumerate((True, *role[1:])):
                    own.counts[position] += times * counted
    for name in get_args(Overhead) if is_traced else ():
        row(f"({name})", "overhead")
    return sorted(rows.values(), key=_rank)


def _rank(row: Row) -> tuple[bool, int]:
    return row.kind == "overhead", -(row.counts[0] if row.counts else len(row.lines))


def _source(invocation: Invocation, command_id: int, code: LocatedCode, op: SourceOp) -> str | None:
    """Where the op cannot be told from the others, it has all the command's nodes."""
    sources, command = sources_of(invocation.program), invocation.model.command(command_id)
    if code.node_count != len(command.nodes) or not code.node_count:
        return sources.nodes(command)
    return ", ".join(filter(None, (sources.label(command.nodes[at]) for at in op.nodes))) or None


_EXECUTED = AttachmentKind("executed code", 1, ExecutedCode, _trace)
