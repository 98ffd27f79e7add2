"""The graph of the Time tab: the call's commands and the tensors between them."""

from collections.abc import Collection, Iterable, Mapping

import pandas as pd

from iree_insight.frames.commands import command_frame
from iree_insight.frames.edges import edge_frame
from iree_insight.frames.sources import NO_LAYER, sources_of
from iree_insight.ui.core import blocks
from iree_insight.ui.core.schema import Block, GraphBlock
from iree_insight.ui.core.table import SOURCE, Column, cell_text, table
from iree_insight.ui.model import times
from iree_insight.ui.model.state import State
from iree_insight.verify.results import verification_of

_COMMANDS = [
    Column("command_id", "#", "id"),
    *(Column(key, key) for key in ("kind", "symbol", "layer", "nodes", "ops")),
    SOURCE,
    Column("executions", "Runs", "count"),
    Column("seconds", "Time", "seconds"),
    Column("error", "Error", "si"),
    Column("total_bytes", "Bytes", "bytes"),
    Column("total_flops", "FLOPs", "si"),
]
_LARGEST_ERROR = 1e30
_EDGES = [
    *(Column(key, key, "id") for key in ("producer", "consumer")),
    *(Column(key, key) for key in ("kind", "name", "type")),
    Column("bytes", "Bytes", "bytes"),
]


def needs(state: State) -> object:
    return times.needs(state), verification_of(state.invocation)


def graph(state: State) -> list[Block]:
    commands = _called(state)
    if commands.empty:
        return [blocks.note("none", "This call sends no command to a device.", "empty")]
    return [_block(state, commands, edge_frame(state.invocation.execution))]


def neighbourhood(state: State, ids: Collection[int]) -> GraphBlock | None:
    """The graph of these commands and their direct neighbours. It has no critical path."""
    commands, edges = _called(state), edge_frame(state.invocation.execution)
    edges = edges[edges["consumer"].isin(ids) | edges["producer"].isin(ids)]
    near = {*ids, *edges["consumer"].tolist(), *edges["producer"].dropna().tolist()}
    commands = commands[commands["command_id"].isin(near)]
    return None if commands.empty else {**_block(state, commands, edges), "critical": []}


def _called(state: State) -> pd.DataFrame:
    commands = command_frame(state.invocation.execution)
    return commands[(commands["phase"] == "call") & (commands["executions"].fillna(1) > 0)]


def _block(state: State, commands: pd.DataFrame, edges: pd.DataFrame) -> GraphBlock:
    ids: list[int] = commands["command_id"].tolist()
    seconds, basis = times.command_seconds(state)
    errors = _errors(state)
    commands = commands.assign(
        seconds=pd.array([seconds.get(id) for id in ids], "Float64"),
        error=pd.array([errors.get(id) for id in ids], "Float64"),
        layer=commands["layer"].mask(commands["layer"] == NO_LAYER),
    )
    edges = edges[edges["consumer"].isin(ids)]
    described = zip(blocks.cells(edges["shape"]), blocks.cells(edges["dtype"]), strict=True)
    types = [f"{cell_text(shape)} {dtype}" if dtype else None for shape, dtype in described]
    edges = edges.assign(type=pd.Series(types, edges.index, object))
    is_timed = basis != "rough" and all(id in seconds for id in ids)
    links = zip(blocks.cells(edges["producer"]), blocks.cells(edges["consumer"]), strict=True)
    return {
        "kind": "graph",
        "id": "graph",
        "commands": table("commands", commands, _COMMANDS)["columns"],
        "edges": table("edges", edges, _EDGES)["columns"],
        "critical": critical_path({id: seconds[id] if is_timed else 1 for id in ids}, links),
        "timed": is_timed,
        "basis": basis,
        "layer_titles": sources_of(state.invocation.program).layer_titles(),
    }


def _errors(state: State) -> dict[int, float]:
    """The largest error of each command's tensors. JSON has no infinity, so it is capped."""
    result, found = verification_of(state.invocation), dict[int, float]()
    for one in result.tensors if result else ():
        if one.command_id is not None and one.error is not None:
            error = one.error if one.error < _LARGEST_ERROR else _LARGEST_ERROR
            found[one.command_id] = max(error, found.get(one.command_id, 0))
    return found


def critical_path(
    weights: Mapping[int, float], links: Iterable[tuple[int | None, int]]
) -> list[int]:
    """The heaviest chain of commands. The links are in the order of their consumers.

    A link that leads back in the program's text, as a loop's does, is not followed.
    """
    total, previous = dict(weights), dict[int, int]()
    for producer, consumer in links:
        if producer is None or producer not in total or producer >= consumer:
            continue
        if total[producer] + weights[consumer] > total[consumer]:
            total[consumer], previous[consumer] = total[producer] + weights[consumer], producer
    path = [max(total, key=total.__getitem__)]
    while path[-1] in previous:
        path.append(previous[path[-1]])
    return path[::-1]
