"""The tabs that are mostly one frame: kernels and host syncs."""

import pandas as pd

from iree_insight.derived import derived
from iree_insight.frames.commands import command_frame, executable_frame, sync_frame
from iree_insight.interpret.execution import Execution
from iree_insight.ui.core import blocks
from iree_insight.ui.core.schema import Block, LayerShares
from iree_insight.ui.core.table import HIDDEN_LAYER, SOURCE, Column, table
from iree_insight.ui.model import codegen, kernel_page
from iree_insight.ui.model.layer_shares import layer_shares, with_layers
from iree_insight.ui.model.state import State


def kernels(state: State) -> list[Block]:
    frame = executable_frame(state.invocation.execution)
    rows, generated = codegen.with_columns(state.invocation, frame)
    columns = [
        Column("symbol", "Kernel", "code", choose="kernel"),
        Column("kind", "Kind", filter="kind"),
        Column("dispatches", "Dispatches", "count", bar=True, total=True),
        Column(
            "init_dispatches", "At start-up", "count", hidden=not _any(frame, "init_dispatches")
        ),
        Column("flops", "FLOPs", "si", bar=True, total=True),
        *generated,
        Column("ops", "Ops", "code"),
        SOURCE,
    ]
    listing = table(
        "kernels",
        rows,
        columns,
        title="Kernels",
        caption="For one call. Select a kernel for its page, and its dispatches under Commands.",
        empty="This module has no kernels.",
        largest_first="flops",
        rows=14,
    )
    listing["shares"] = _kernel_shares(state.invocation.execution)
    return [listing, *kernel_page.details(state, carries_pages=True)]


@derived
def _kernel_shares(execution: Execution) -> LayerShares:
    """The layers of a model share their kernels, so a kernel's figures divide among them."""
    frame, parts = command_frame(execution), []
    columns = (blocks.cells(frame[name]) for name in ("layer", "executions", "total_flops"))
    for command, layer, runs, flops in zip(execution.program.commands, *columns, strict=True):
        phase = execution.run_phase(command.function)
        if command.kernel is not None and phase == "call":
            parts.append((command.kernel, layer, "dispatches", runs))
            parts.append((command.kernel, layer, "flops", flops))
        elif command.kernel is not None and phase == "init":
            parts.append((command.kernel, layer, "init_dispatches", runs))
    return layer_shares(["dispatches", "init_dispatches", "flops"], parts)


def syncs(state: State) -> list[Block]:
    frame = sync_frame(state.invocation.execution)
    if frame.empty:
        return [blocks.note("none", "The host never waits for a device.", "empty")]
    columns = [
        Column("function", "Function"),
        Column("phase", "Phase"),
        Column("executions", "Runs", "count", total=True),
        Column("reason", "Why the host waits"),
        SOURCE,
    ]
    rows = with_layers(state.invocation.program, blocks.records(frame))
    return [table("syncs", rows, [*columns, HIDDEN_LAYER], title="Host syncs"), blocks.source()]


def _any(frame: pd.DataFrame, key: str) -> bool:
    """Whether a column has anything to say: an unknown counts."""
    return bool(frame[key].fillna(1).any())
