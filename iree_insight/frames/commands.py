"""Frames of what runs: commands, kernels, allocations and syncs.

A size is that of one execution (the largest, where a loop varies it); a `total_` column covers all
executions of one call, or of start-up.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from iree_insight.derived import derived
from iree_insight.frames.constants import constant_frame
from iree_insight.frames.sources import SOURCE_COLUMNS, sources_of
from iree_insight.frames.tables import frame
from iree_insight.interpret import memory, work
from iree_insight.interpret.execution import Execution, Runs, length
from iree_insight.interpret.log import Sizes
from iree_insight.program.schema import Kernel
from iree_insight.program.types import MAX_WORKLOAD

_COMMAND_COLUMNS = {
    "command_id": int,
    "function": str,
    "phase": str,
    "submission": int,
    "depth": int,
    "command": str,
    "kind": str,
    "symbol": str,
    "executions": int,
    "length_bytes": int,
    "workload": int,
    "workload_expr": str,
    "workload_overflow": bool,
    "iree_workload": str,
    "operands": int,
    "resources": int,
    "flops": int,
    "read_bytes": int,
    "written_bytes": int,
    "total_flops": int,
    "total_bytes": int,
    "device": str,
    "layer": str,
    **SOURCE_COLUMNS,
    "ops": str,
    "nodes": str,
}
_ALLOCATION_COLUMNS = {
    "allocation_id": int,
    "function": str,
    "phase": str,
    "lifetime": str,
    "bytes": int,
    "size_expr": str,
    "executions": int,
    "total_bytes": int,
    "first_use": int,
    "last_use": int,
    "at_peak": bool,
    "device": str,
    **SOURCE_COLUMNS,
}
_SYNC_REASONS = {
    "startup": "start-up waits for its constants and variables",
    "readback": "the host reads a value back from the device",
    "result": "the call waits for its results",
    "call": "the host passes a tensor to another function",
    "other": "the host waits for earlier work before it goes on",
}


def _only_formula(runs: Runs, spell: Callable[[Sizes], str | None]) -> str | None:
    found = {spell(sizes) for sizes in runs.sizes}
    return found.pop() if len(found) == 1 else None


@derived
def _workload_formulas(symbolic: Execution) -> list[str | None]:
    """For each command. These hold for every binding of one function."""
    program, known = symbolic.program, dict[tuple[int, Sizes], str | None]()

    def spell(kernel: int, sizes: Sizes) -> str | None:
        if (kernel, sizes) not in known:
            known[kernel, sizes] = work.workload_formula(program.kernels[kernel], sizes)
        return known[kernel, sizes]

    return [
        None if c.kernel is None else _only_formula(runs, partial(spell, c.kernel))
        for c, runs in zip(program.commands, symbolic.commands, strict=True)
    ]


@derived
def _size_formulas(symbolic: Execution) -> list[str | None]:
    return [_only_formula(runs, lambda s: work.spell(length(s))) for runs in symbolic.allocations]


class _Figures(NamedTuple):
    each: work.Work
    total_flops: int | None
    total_bytes: int | None


def _figures(execution: Execution, index: int, runs: Runs) -> _Figures:
    dispatch = execution.program.commands[index].command == "dispatch"
    each = {sizes: execution.work(index, sizes) for sizes in runs.sizes}
    largest = (
        None if None in values else max(values) for values in zip(*each.values(), strict=True)
    )
    flop_sum: list[int | None] = [None] if runs.unknown else []
    byte_sum = list(flop_sum)
    for sizes, times in runs.counts.items():
        done = each[sizes]
        moved = work.total((done.read_bytes, done.written_bytes)) if dispatch else length(sizes)
        flop_sum.append(None if done.flops is None else done.flops * times)
        byte_sum.append(moved * times if type(moved) is int else None)
    return _Figures(work.Work(*largest), work.total(flop_sum), work.total(byte_sum))


def _ops(kernel: Kernel) -> str | None:
    names = (*(one.op for one in kernel.tensor_ops), *kernel.scalar_ops)
    return ", ".join(dict.fromkeys(names)) or None


@derived
def command_frame(execution: Execution) -> pd.DataFrame:
    program = execution.program
    sources, formulas = sources_of(program), _workload_formulas(execution.symbolic)
    rows, ops = [], [_ops(kernel) for kernel in program.kernels]
    alike: dict[object, _Figures] = {}  # The layers of a model repeat the same few commands.
    for index, (site, runs) in enumerate(zip(program.commands, execution.commands, strict=True)):
        function = program.functions[site.function]
        kernel = None if site.kernel is None else program.kernels[site.kernel]
        dispatch = site.command == "dispatch"
        key = (site.command, site.kernel, runs.unknown, *runs.sizes, *runs.counts.values())
        if key not in alike:
            alike[key] = _figures(execution, index, runs)
        (workload, flops, read, written), total_flops, total_bytes = alike[key]
        given = (work.spell(value) or "?" for value in execution.sample(index).workload)
        rows.append(
            (
                *(index, function.name, function.phase, site.submission, site.depth, site.command),
                kernel.kind if kernel else "other" if dispatch else site.command,
                site.symbol,
                runs.executions.value,
                None if dispatch else runs.largest(length),
                workload,
                formulas[index],
                None if workload is None else workload > MAX_WORKLOAD,
                f"[{', '.join(given)}]" if dispatch else None,
                *(len(site.operands), len(site.ranges), flops, read, written),
                *(total_flops, total_bytes),
                program.submissions[site.submission].device,
                sources.layers[site.origin],
                *sources.cells(site.origin),
                ops[site.kernel] if site.kernel is not None else None,
                sources.nodes(site),
            )
        )
    return frame(_COMMAND_COLUMNS, rows)


def known(values: "pd.Series[int]") -> list[int | None]:
    return [None if value is pd.NA else value for value in values.tolist()]  # type: ignore[comparison-overlap]


@derived
def executable_frame(execution: Execution) -> pd.DataFrame:
    """`dispatches` and `flops` are those of one call, so that they add up to the summary."""
    program, table = execution.program, command_frame(execution)
    sources = sources_of(program)
    executions, flops = known(table["executions"]), known(table["total_flops"])
    sites = defaultdict(list)
    for index, command in enumerate(program.commands):
        sites[command.kernel, execution.run_phase(command.function)].append(index)
    rows = []
    for index, kernel in enumerate(program.kernels):
        called, started = sites[index, "call"], sites[index, "init"]
        origins = (program.commands[site].origin for site in (*called, *started))
        rows.append(
            (
                kernel.symbol,
                kernel.kind,
                work.total(executions[site] for site in called),
                work.total(executions[site] for site in started),
                work.total(flops[site] for site in called),
                ", ".join(dict.fromkeys(one.op for one in kernel.tensor_ops)),
                *sources.cells(next(origins, kernel.origin)),
            )
        )
    counts = {"dispatches": int, "init_dispatches": int, "flops": int}
    return frame({"symbol": str, "kind": str, **counts, "ops": str, **SOURCE_COLUMNS}, rows)


@derived
def allocation_frame(execution: Execution) -> pd.DataFrame:
    return frame(_ALLOCATION_COLUMNS, ([*row.values()] for row in allocation_rows(execution)))


def allocation_rows(execution: Execution) -> list[dict[str, Any]]:
    """Queue allocations, which are what the runtime's profiler counts too."""
    program, peak = execution.program, memory.peak(execution)
    sources, formulas = sources_of(program), _size_formulas(execution.symbolic)
    alive = {life.site for life in peak.alive}
    rows = []
    for index, site in enumerate(program.allocations):
        runs, function = execution.allocations[index], program.functions[site.function]
        undecided = peak.amount.unknown and function.phase == "call" and runs.executions.value != 0
        if site.queued:
            rows.append(
                (
                    *(index, function.name, function.phase, site.lifetime, runs.largest(length)),
                    *(formulas[index], runs.executions.value, runs.total(length).value),
                    *execution.log(site.function).uses.get(index, (None, None)),
                    None if undecided else index in alive,
                    site.device,
                    *sources.cells(site.origin),
                )
            )
    return [dict(zip(_ALLOCATION_COLUMNS, row, strict=True)) for row in rows]


@derived
def sync_frame(execution: Execution) -> pd.DataFrame:
    sources, rows = sources_of(execution.program), []
    for site, runs in zip(execution.program.syncs, execution.syncs, strict=True):
        function = execution.program.functions[site.function]
        reason, source = _SYNC_REASONS[site.cause], sources.cells(site.origin)
        rows.append((function.name, function.phase, reason, runs.executions.value, *source))
    columns = {"function": str, "phase": str, "reason": str, "executions": int, **SOURCE_COLUMNS}
    return frame(columns, rows)


@derived
def layer_frame(execution: Execution) -> pd.DataFrame:
    """Each row holds only its own layer's share, not that of the layers below it."""
    constants, table = constant_frame(execution.program), command_frame(execution)
    parts: dict[str, list[list[int | None]]] = defaultdict(lambda: [[], [], [], [], []])
    sizes = zip(constants["layer"], constants["kind"], known(constants["bytes"]), strict=True)
    for layer, kind, size in sizes:
        parts[layer][kind == "parameter"].append(size)
    call = table[table["phase"] == "call"]
    figures = (known(call[name]) for name in ("executions", "total_bytes", "total_flops"))
    for layer, command, times, moved, flops in zip(
        call["layer"], call["command"], *figures, strict=True
    ):
        sums = parts[layer]
        if command == "dispatch":
            sums[2].append(times)
            sums[4].append(flops)
        elif command == "copy":
            sums[3].append(moved)
    names = ("constant_bytes", "parameter_bytes", "dispatches", "copy_bytes", "flops")
    classes = execution.program.layer_classes
    rows = [(layer, *map(work.total, sums), classes.get(layer)) for layer, sums in parts.items()]
    return frame({"layer": str, **dict.fromkeys(names, int), "layer_class": str}, rows)
