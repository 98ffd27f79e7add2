"""Inside one allocation: which command writes and reads which part of it."""

from iree_insight.frames.sources import SOURCE_COLUMNS, sources_of
from iree_insight.interpret import memory
from iree_insight.interpret.execution import Execution
from iree_insight.interpret.values import Resource
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import Json, bytes_text
from iree_insight.ui.core.figures import BLUE, GREY, ORANGE, byte_unit, chart, hover, size_axes
from iree_insight.ui.core.schema import Block
from iree_insight.ui.core.table import ABSENT, HIDDEN_LAYER, SOURCE, Column, table
from iree_insight.ui.model.layer_shares import with_layers
from iree_insight.ui.model.state import State
from iree_insight.units import format_exact_bytes

_MAX_DRAWN = 1200
_REPORT_SLABS = 24
_REPORT_USES = 4000
_COLUMNS = [
    Column("command_id", "Command #", "id"),
    Column("access", "Access"),
    Column("offset_bytes", "Offset", "bytes"),
    Column("length_bytes", "Size", "bytes", bar=True),
    Column("tensor", "Tensor", "code", missing=ABSENT),
    Column("symbol", "Kernel", "code", missing=ABSENT),
    SOURCE,
    HIDDEN_LAYER,
]


def slabs(state: State, allocations: list[Json]) -> list[Block]:
    """The selected allocation, at first the peak's largest. A report carries the largest few."""
    ranked = sorted(
        (row for row in allocations if row["executions"] != 0),
        key=lambda row: (row["phase"], not row["at_peak"], -(row["bytes"] or 0)),
    )
    rows = {str(row["allocation_id"]): row for row in ranked}
    if not rows:
        return []
    initial = next(iter(rows))
    wanted = [state.selection.get("allocation", initial)]
    if not state.live:
        wanted += list(rows)[:_REPORT_SLABS]
    cases, room = {}, _REPORT_USES
    for key in dict.fromkeys(wanted):
        if key in rows and room > 0:
            uses = _uses(state.invocation.execution, int(key))
            cases[key] = _slab(state, rows[key], uses)
            room -= len(uses)
    if not state.live:
        text = "A report has the inside of only the largest allocations that run."
    else:
        text = "Opening…" if wanted[0] in rows else "This call does not make that allocation."
    otherwise = [blocks.note("slab", text, "empty")]
    return [blocks.switch("inside", "allocation", cases, initial=initial, otherwise=otherwise)]


def _uses(execution: Execution, allocation_id: int) -> list[Json]:
    """Which commands use which part of one allocation: a row for each tensor read or written."""
    program = execution.program
    sources = sources_of(program)

    def inside(resource: object) -> bool:
        return type(resource) is Resource and any(b.site == allocation_id for b in resource.buffers)

    samples = execution.log(program.allocations[allocation_id].function).samples
    return [
        {
            "command_id": index,
            "command": program.commands[index].command,
            "symbol": program.commands[index].symbol,
            "access": "write" if use.write else "read",
            "offset_bytes": use.offset,
            "length_bytes": use.length,
            "tensor": use.tensor,
            **dict(zip(SOURCE_COLUMNS, sources.cells(program.commands[index].origin), strict=True)),
        }
        for index, seen in samples.items()
        if any(inside(resource) for resource, _, _ in seen.ranges)
        for use in memory.uses(execution, index)
        if inside(use.resource)
    ]


def _slab(state: State, allocation: Json, uses: list[Json]) -> list[Block]:
    size = bytes_text(allocation["bytes"]) if allocation["bytes"] is not None else "unknown size"
    title = f"Inside allocation {allocation['allocation_id']}: {allocation['lifetime']}, {size}"
    if not uses:
        return [blocks.note("slab", "No command uses it.", "empty", title=title)]
    program = state.invocation.program
    listing = table(
        "uses", with_layers(program, uses), _COLUMNS, title="Its reads and writes", rows=5
    )
    placed = [use for use in uses if None not in (use["offset_bytes"], use["length_bytes"])]
    if not placed:
        text = "Its layout depends on sizes that are unknown."
        return [blocks.note("slab", text, "empty", title=title), listing]
    drawn = placed[:_MAX_DRAWN]
    caption = "Each use at its offset. Select another allocation above to open it."
    if len(drawn) < len(uses):
        caption = f"The first {len(drawn):,} uses with a known place, of {len(uses):,}."
    return [_map(drawn, allocation["bytes"] or 0, title, caption), listing]


def _holds(uses: list[Json]) -> list[tuple[int, int, int, int]]:
    """Each tensor's offset and length, from the command that writes it to its last reader."""
    holds: list[tuple[int, int, int, int]] = []
    latest: dict[int, int] = {}
    for use in sorted(uses, key=lambda use: (use["command_id"], use["access"])):
        offset, command = use["offset_bytes"], use["command_id"]
        if use["access"] == "write":
            latest[offset] = len(holds)
            holds.append((offset, use["length_bytes"], command, command))
        elif offset in latest:
            holds[latest[offset]] = (*holds[latest[offset]][:3], command)
    return [hold for hold in holds if hold[3] > hold[2]]


def _map(uses: list[Json], size: int, title: str, caption: str) -> Block:
    top = max(size, *(use["offset_bytes"] + use["length_bytes"] for use in uses), 1)
    unit, suffix = byte_unit(top)
    holds = _holds(uses)
    data: list[Json] = [
        {
            "type": "bar",
            "x": [(first + last) / 2 for _, _, first, last in holds],
            "width": [last - first for _, _, first, last in holds],
            "base": [offset / unit for offset, *_ in holds],
            "y": [length / unit for _, length, *_ in holds],
            "marker": {"color": GREY, "opacity": 0.3, "line": {"width": 0}},
            "hoverinfo": "skip",
        }
    ]
    for access, colour, shift in (("read", BLUE, -0.42), ("write", ORANGE, 0.02)):
        mine = {index: use for index, use in enumerate(uses) if use["access"] == access}
        data.append(
            {
                "type": "bar",
                "x": [use["command_id"] for use in mine.values()],
                "base": [use["offset_bytes"] / unit for use in mine.values()],
                "y": [use["length_bytes"] / unit for use in mine.values()],
                "offset": shift,
                "width": 0.4,
                "marker": {"color": colour, "line": {"width": 0}},
                "customdata": list(mine),
                "hoverinfo": "text",
                "hovertext": [_tip(use) for use in mine.values()],
            }
        )
    commands = [use["command_id"] for use in uses]
    first, last = min(commands), max(commands)
    few = {"tickvals": list(range(first, last + 1))} if last - first < 12 else {}
    # With room on both sides, one command alone is not drawn as a wall.
    room = max(0.6, (6 - last + first) / 2)
    span = [first - room, last + room]
    layout = {"barmode": "overlay"} | size_axes(
        {"title": {"text": "command"}, "range": span, "tickformat": "d", **few},
        {"ticksuffix": suffix, "range": [0, top / unit]},
    )
    return chart(
        "slab",
        data,
        layout,
        height=220,
        choices=[blocks.source_choice(use["source"], use["origin_id"]) for use in uses],
        legend={"written": ORANGE, "read": BLUE, "held between": GREY},
        title=title,
        caption=caption,
    )


def _tip(use: Json) -> str:
    return hover(
        f"#{use['command_id']} {use['access']}s {use['tensor'] or 'a range'}",
        f"{format_exact_bytes(use['length_bytes'])} at offset {use['offset_bytes']:,}",
        use["symbol"] or use["command"],
    )
