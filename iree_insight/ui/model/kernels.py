"""The kernels of the Time tab: their table, with each kernel's time, and their pages."""

from collections import defaultdict

from iree_insight.frames.commands import command_frame
from iree_insight.ui.core import blocks
from iree_insight.ui.core.schema import Block
from iree_insight.ui.core.table import Column, table
from iree_insight.ui.model import listings, times
from iree_insight.ui.model.state import State


def kernels(state: State) -> list[Block]:
    listing, *details = listings.kernels(state)
    assert listing["kind"] == "table" and listing["shares"] is not None
    execution, (seconds, basis) = state.invocation.execution, times.command_seconds(state)
    layers = blocks.cells(command_frame(execution)["layer"])
    by_kernel, by_layer = defaultdict(list), defaultdict(list)
    for id, command in enumerate(execution.program.commands):
        is_called = execution.run_phase(command.function) == "call"
        if is_called and execution.commands[id].executions.value != 0:
            by_kernel[command.kernel].append(seconds.get(id))
            by_layer[command.kernel, layers[id]].append(seconds.get(id))
    rows = [{"seconds": times.total(by_kernel[at])} for at in range(len(execution.program.kernels))]
    column = Column("seconds", times.LABELS[basis], "seconds", bar=True, total=True)
    listing["columns"].insert(2, *table("", rows, [column])["columns"])
    shares = listing["shares"]
    listing["shares"] = {
        "keys": [*shares["keys"], "seconds"],
        "entries": [
            (row, layer, [*values, times.total(by_layer[row, layer])])
            for row, layer, values in shares["entries"]
        ],
    }
    if basis != "rough":
        listing["sort"] = {"key": "seconds", "descending": True}
    return [listing, *details]
