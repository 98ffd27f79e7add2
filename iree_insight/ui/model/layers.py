"""The first view of the Time tab: which layers take the time, and what limits each."""

import copy
from collections import defaultdict

from iree_insight.frames.commands import command_frame, layer_frame
from iree_insight.frames.sources import NO_LAYER, Sources, sources_of
from iree_insight.ui.core import blocks, figures
from iree_insight.ui.core.blocks import ORIGIN_ID, Json
from iree_insight.ui.core.schema import Block, TimeBasis
from iree_insight.ui.core.table import ABSENT, SOURCE, Column, table
from iree_insight.ui.device.costs import costs_of
from iree_insight.ui.model import codegen, commands, kernel_page, reference, times
from iree_insight.ui.model.state import State
from iree_insight.units import format_seconds

_DRAWN = 10
_TAKES = {"measured": "takes", "code": "is estimated to take"}


def needs(state: State) -> object:
    return commands.needs(state)


def layers(state: State) -> list[Block]:
    seconds, basis = times.command_seconds(state)
    called = [
        row | {"seconds": seconds.get(row["command_id"])}
        for row in blocks.records(command_frame(state.invocation.execution))
        if row["phase"] == "call" and row["executions"] != 0
    ]
    slowest = _slowest_first(called, sources_of(state.invocation.program))
    charts = reference.speed(state) or ([_chart(slowest, basis)] if slowest else [])
    details = commands.with_kernel_page(state, ())
    for at, block in enumerate(details):
        if "beside" in block:
            details[at] = wider = copy.copy(block)
            wider["beside"] += len(charts)
    return [*_lead(state, slowest, basis), *charts, _table(state, called, basis), *details]


def _summed(name: str, rows: list[Json]) -> Json:
    """Its slowest command stands for a layer. The time is unknown if that of any command is."""
    lead = max(rows, key=lambda row: row["seconds"] or 0)
    return lead | {"name": name, "seconds": times.total([row["seconds"] for row in rows])}


def _slowest_first(called: list[Json], sources: Sources) -> list[Json]:
    """A command in no layer goes by its source. Nothing is ranked unless all times are known."""
    groups: dict[str, list[Json]] = defaultdict(list)
    for row in called:
        own = row["source"] or row["symbol"] or row["command"]
        groups[own if row["layer"] == NO_LAYER else sources.layer_title(row["layer"])].append(row)
    found = [_summed(name, rows) for name, rows in groups.items()]
    if any(one["seconds"] is None for one in found) or not any(one["seconds"] for one in found):
        return []
    return sorted(found, key=lambda one: -one["seconds"])


def _lead(state: State, slowest: list[Json], basis: TimeBasis) -> list[Block]:
    if state.unbound:
        return [blocks.note("slowest", f"Set {' and '.join(state.unbound)} to see the times.")]
    if not slowest:
        return []
    if basis == "rough":
        text = "These times are rough: they come from the ops' shapes, and can be many times off."
        return [blocks.note("slowest", text, "warning")]
    first, invocation = slowest[0], state.invocation
    share = first["seconds"] / sum(one["seconds"] for one in slowest)
    text = (
        f"The slowest layer is {first['name']}. It {_TAKES[basis]} "
        f"{format_seconds(first['seconds'])}, {share:.0%} of the time of all commands."
    )
    if (at := invocation.program.commands[first["command_id"]].kernel) is not None:
        kernel, costs = invocation.program.kernels[at], costs_of(invocation, state.editing.device)
        cost = next((one for one in costs.rows if one.name == kernel.symbol), None)
        code = codegen.rows_by_kernel(invocation).get(kernel.id, [{}])[0]
        text += f" {kernel_page.limit(cost, code, is_called=True)}"
    return [blocks.note("slowest", text)]


def _chart(slowest: list[Json], basis: TimeBasis) -> Block:
    drawn, total = slowest[:_DRAWN], sum(one["seconds"] for one in slowest)
    names, ends = [one["name"] for one in drawn], [one["seconds"] for one in drawn]
    texts = [f"{format_seconds(end)} · {end / total:.0%}" for end in ends]
    bars = figures.spans(
        range(len(drawn)),
        [0] * len(drawn),
        ends,
        width=0.68,
        marker={"color": figures.BLUE},
        customdata=[*range(len(drawn))],
        hovertext=[*map(figures.hover, names, texts)],
    )
    return figures.chart(
        "slowest-layers",
        [bars],
        figures.labelled_rows(names, ends, texts),
        height=24 * len(drawn) + 16,
        choices=[
            {"kernel": None, "command": str(one["command_id"])}
            | dict(blocks.source_choice(one["source"], one[ORIGIN_ID]))
            for one in drawn
        ],
        title=f"The slowest layers, by {times.LABELS[basis].lower()}",
    )


def _table(state: State, called: list[Json], basis: TimeBasis) -> Block:
    groups: dict[str, list[Json]] = defaultdict(list)
    for row in called:
        groups[row["layer"]].append(row)
    rows = blocks.records(layer_frame(state.invocation.execution))
    for row in rows:
        own = _summed("", groups[row["layer"]]) if row["layer"] in groups else {"seconds": 0}
        row |= {key: own.get(key) for key in ("seconds", "command_id", "kind", "source", ORIGIN_ID)}

    def summed(key: str, label: str) -> Column:
        is_idle = all(row[key] == 0 for row in rows)
        return Column(key, label, "bytes", total=True, hidden=is_idle)

    columns = [
        Column("layer", "Layer", choose="layer", filter="layer"),
        Column(
            "layer_class",
            "Class",
            missing=ABSENT,
            hidden=not any(row["layer_class"] for row in rows),
        ),
        Column("seconds", times.LABELS[basis], "seconds", bar=True, total=True),
        Column("kind", "Mostly", missing=ABSENT),
        Column("dispatches", "Dispatches", "count", total=True),
        Column("flops", "FLOPs", "si", total=True),
        summed("constant_bytes", "Constants"),
        summed("parameter_bytes", "Parameters"),
        summed("copy_bytes", "Copied"),
        Column("command_id", "#", "id", choose="command", hidden=True),
        Column(SOURCE.key, SOURCE.label, choose=SOURCE.choose, hidden=True),
    ]
    listing = table(
        "layers",
        rows,
        columns,
        title="Layers",
        caption="Select a layer for the page of its slowest kernel, and to filter the other views.",
        empty="This module has no constants and no commands.",
        largest_first="seconds",
    )
    listing["clears"] = ["kernel"]
    return listing
