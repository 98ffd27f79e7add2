"""The Memory tab: what the process needs, when it needs it, and what it holds at that point."""

from dataclasses import replace

from iree_insight.derived import last_derived
from iree_insight.frames.commands import allocation_rows
from iree_insight.frames.memory import variable_frame
from iree_insight.frames.sources import SOURCE_COLUMNS, sources_of
from iree_insight.frames.summary import device_frame
from iree_insight.interpret import process_memory
from iree_insight.interpret.execution import Amount, Execution, combined
from iree_insight.interpret.work import total
from iree_insight.model.invocation import Invocation
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.schema import Block, Tile
from iree_insight.ui.core.table import ABSENT, HIDDEN_LAYER, SOURCE, Column, table
from iree_insight.ui.model import budget
from iree_insight.ui.model.layer_shares import with_layers
from iree_insight.ui.model.slab import slabs
from iree_insight.ui.model.state import State
from iree_insight.ui.model.timeline import COLOURS, timeline
from iree_insight.units import format_bytes

_DEVICES = [
    Column("device", "Device", choose="on"),
    Column("required_bytes", "Needed", "bytes", bar=True),
    Column("startup_peak_bytes", "Start-up's peak", "bytes"),
    Column("peak_bytes", "A call's peak", "bytes"),
    Column("allocated_bytes", "Allocated", "bytes"),
    Column("dispatches", "Dispatches", "count", bar=True),
    Column("copies", "Copies", "count"),
    Column("copy_bytes", "Copied", "bytes"),
    Column("fills", "Fills", "count"),
    Column("syncs", "Syncs", "count"),
    Column("submissions", "Submissions", "count"),
    Column("collectives", "Collectives", "count"),
]
_ID = Column("allocation_id", "Allocation", "id", choose="allocation")
_SIZE = Column("bytes", "Size", "bytes", bar=True, total=True)
_VARIABLES = [
    Column("name", "Name"),
    _SIZE,
    Column("dtype", "Type", "code"),
    Column("shape", "Shape"),
    SOURCE,
]


def memory(state: State) -> list[Block]:
    execution, dims = state.invocation.execution, budget.varied(state)
    return [
        _needed(execution),
        *_timelines(execution, state.budget, span=7 if dims else 12, tips=not state.sliding),
        *([budget.need_curve(state, dims, span=5)] if dims else []),
        *budget.budget(state, dims),
        *_contents(state.at_rest),
    ]


def _contents(state: State) -> list[Block]:
    def build() -> list[Block]:
        allocations = allocation_rows(state.invocation.execution)
        inside = slabs(state, allocations)
        source = blocks.source(beside=1 + len(inside))
        return [*_listings(state.invocation, allocations), *inside, source]

    selected = state.selection.get("allocation")
    return last_derived(state.invocation, ("memory", state.live), selected, build)


def _needed(execution: Execution) -> Block:
    """What the process needs, and the kinds of memory that add up to that."""
    phase, water = process_memory.highest(execution)
    figures = process_memory.resident(execution)
    needed, other = figures["required_bytes"], process_memory.high_water(execution, "call")
    when = "at the peak of a call"
    if phase == "init":
        least = "at least " if other.amount.unknown else ""
        when = f"at start-up; a call needs {least}{format_bytes(other.amount.least)}"
    tiles = [_tile("Memory needed", needed, when)]
    for kind, (name, _) in process_memory.KINDS.items():
        part = combined(Amount(one.size, one.unknown) for one in water.held if one.kind == kind)
        if part.least or part.unknown:
            tiles.append(_tile(name[0].upper() + name[1:], part, colour=COLOURS[kind]))
    caption = process_memory.ASSUMPTIONS
    if fallback := figures["fallback_bytes"].least:
        caption += f" A copy of the constants takes {format_bytes(fallback)} more."
    return blocks.tiles("resident", tiles, small=True, caption=caption)


def _tile(label: str, amount: Amount, detail: str = "", colour: str | None = None) -> Tile:
    part = (amount.least, colour) if colour else None
    if amount.unknown is not None:
        least = f"at least {format_bytes(amount.least)}" if amount.least else ""
        return blocks.tile(label, None, detail=least, part=part)
    size = amount.least
    return blocks.tile(label, format_bytes(size), exact=f"{size:,} B", detail=detail, part=part)


def _timelines(execution: Execution, limit: int | None, span: int, tips: bool) -> list[Block]:
    """With several devices, a table of them comes first, and a row of it picks the chart."""
    whole, program = timeline(execution, limit, span=span, tips=tips), execution.program
    names = {site.device for site in program.submissions}
    names |= {site.device for site in program.allocations}
    if len(names - {None}) < 2:
        return [whole]
    devices = device_frame(execution)
    each = {
        name: [timeline(execution, limit, device=name, span=12, tips=tips)]
        for name in devices["device"]
    }
    caption = "Select one to see its own memory."
    return [
        table("devices", devices, _DEVICES, title="Devices", caption=caption),
        blocks.switch("live", "on", each, otherwise=[blocks.with_span(whole, 12)], span=span),
    ]


def _alive(execution: Execution, allocations: list[Json]) -> list[Json]:
    """What is held at the highest point. An allocation's row has its formula and its uses."""
    sources, by_id = sources_of(execution.program), {r["allocation_id"]: r for r in allocations}
    blank = dict.fromkeys(("allocation_id", "size_expr", "first_use", "last_use"))
    rows: dict[object, Json] = {}
    for position, one in enumerate(process_memory.highest(execution)[1].held):
        key = position if one.allocation is None else ("allocation", one.allocation)
        if key not in rows:
            place = dict(zip(SOURCE_COLUMNS, sources.cells(one.origin), strict=True))
            kind = process_memory.KINDS[one.kind][0]
            own = {"kind": kind, "name": one.name or None, "bytes": 0, "device": one.device}
            rows[key] = by_id.get(one.allocation, blank) | place | own
        rows[key]["bytes"] = total([rows[key]["bytes"], None if one.unknown else one.size])
    return list(rows.values())


def _listings(invocation: Invocation, allocations: list[Json]) -> list[Block]:
    def varying(key: str, label: str) -> Column:
        return Column(key, label, hidden=len({row[key] for row in allocations}) < 2)

    def listing(id: str, title: str, rows: list[Json], columns: list[Column]) -> list[Block]:
        empty = "This program makes no queue allocation."
        rows, columns = with_layers(invocation.program, rows), [*columns, HIDDEN_LAYER]
        return [table(id, rows, columns, title=title, largest_first="bytes", rows=6, empty=empty)]

    formula = Column("size_expr", "Formula", "code", missing=ABSENT, hidden=not invocation.dims)
    device = replace(varying("device", "Device"), filter="on", missing=ABSENT)
    what = [_ID, _SIZE, formula, Column("lifetime", "Lifetime"), device]
    when = [
        *(varying("phase", "Phase"), varying("function", "Function")),
        *(Column("executions", "Runs", "count"), Column("at_peak", "At the call's peak", "flag")),
    ]
    where = [
        Column("first_use", "First use", "id", missing=ABSENT),
        Column("last_use", "Last use", "id", missing=ABSENT),
        SOURCE,
    ]
    cases = {}
    if alive := _alive(invocation.execution, allocations):
        named = [Column("kind", "Kind"), Column("name", "Name", missing=ABSENT)]
        columns = [replace(_ID, missing=ABSENT), _SIZE, *named, formula, device, *where]
        cases["peak"] = listing("alive", "Alive at the highest point", alive, columns)
    cases["all"] = listing("allocations", "All allocations", allocations, [*what, *when, *where])
    if invocation.program.variables:
        variables = blocks.records(variable_frame(invocation.execution))
        cases["variables"] = listing("variables", "Variables", variables, _VARIABLES)
    if len(cases) == 1:
        return cases["all"]
    options = {key: case[0]["title"] for key, case in cases.items()}
    first = next(iter(cases))
    picker = blocks.control("segments", "List", first, facet="listed", options=options)
    return [
        blocks.controls("list", [picker]),
        blocks.switch("listing", "listed", cases, initial=first, otherwise=cases[first]),
    ]
