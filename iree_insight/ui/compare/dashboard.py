"""The dashboard of a comparison, and the short form of it that "Try it" shows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from iree_insight.comparisons import words
from iree_insight.comparisons.changes import Change
from iree_insight.comparisons.difference import Difference, Group
from iree_insight.comparisons.side import Estimates, Side
from iree_insight.derived import derived
from iree_insight.experiment.noise import Times
from iree_insight.findings.advice import Tried
from iree_insight.frames.metrics import METRICS
from iree_insight.frames.sources import Excerpt
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.handler import Handler
from iree_insight.ui.core.schema import (
    Block,
    ChangeGroup,
    SidesBlock,
    SidesRow,
    SideValue,
    Tile,
    Trend,
)
from iree_insight.ui.core.table import ABSENT, SOURCE, Column, table
from iree_insight.ui.core.view import Part, Task, View, ViewState
from iree_insight.units import format_seconds, plural

# Both sides may have a line of the same name, so the label of a source on the base side says so.
_IN_BASE = " (base)"
_MOST_GROUPS = 500
_HEADLINE = ("required_bytes", "constant_bytes", "parameter_bytes", "dispatches", "executables")
_MATRIX_HEADLINE = ("compute_ops", "loads", "stores", "exposed_transposes")


@dataclass(frozen=True, kw_only=True)
class State(ViewState):
    difference: Difference


def comparison_dashboard(difference: Difference) -> Handler[State]:
    return Handler(_VIEW, State(difference=difference))


def trial_blocks(difference: Difference, tried: Tried | None) -> list[Block]:
    """The figures that a recompile changes. None is marked as a gain unless the trial gains.

    A time that was measured takes the place of the estimate.
    """
    moved = [one for one in words.figures(difference) if one.delta != 0]
    block = _sides(difference, moved, ("Now", "After the change"), one_source=True)
    figures, times = block["rows"][: len(moved)], block["rows"][len(moved) :]
    if tried and (ratio := tried.verdict.time) and tried.trial.rounds:
        seconds = [Times(rounds).seconds for rounds in tried.trial.rounds]
        shown = *map(format_seconds, seconds), str(ratio)
        row = _row("Measured time of a call", seconds, shown, ("", "", ""))
        times = [{**row, "percent": "", "tone": "same" if ratio.is_within_noise else row["tone"]}]
    block["rows"] = [
        {**row, "tone": "same"} if row["tone"] == "better" and not (tried and tried.gains) else row
        for row in (*times, *figures)
    ]
    return [block] if block["rows"] else []


def _header(state: State) -> list[Block]:
    difference = state.difference
    titles = dict.fromkeys(side.title for side in (difference.a, difference.b))
    tiles = [
        blocks.tile(
            one.label,
            None if one.delta is None else one.change if one.delta else "no change",
            exact=words.exact(one.key, one.delta),
            detail=f"{one.a} → {one.b}" if one.delta != 0 else one.a,
        )
        for one in words.figures(difference)
        if one.key in (*_HEADLINE, *_MATRIX_HEADLINE)
    ]
    detail = plural(len(difference.changes), "change")
    if difference.devices_differ:
        detail += " in the program, and another device"
        tiles = [*map(_time_tile, words.times(difference)[:1]), *tiles]
    return [
        blocks.heading(" → ".join(titles), detail),
        blocks.tiles("headline", tiles),
        *_generating(state),
    ]


def _without_code(state: State) -> list[Estimates]:
    sides = state.difference.a, state.difference.b
    return [side.estimates for side in sides if side.estimates and not side.estimates.has_code]


def _generating(state: State) -> list[Block]:
    is_rough = any(one.is_rough for one in words.times(state.difference))
    if not (state.live and is_rough and _without_code(state)):
        return []
    text = "The times are rough estimates, so they are not compared."
    button = blocks.control("button", "Estimate from the code", edit="price_code")
    return [blocks.controls("price-code", [button], caption=text)]


def _price_code(state: State, _edit: Json) -> Task[State]:
    """The code is attached to the models, so the state itself stays the same."""

    def run(_cancelled: threading.Event) -> Callable[[State], State]:
        for estimates in _without_code(state):
            estimates.generate_code()
        return lambda now: now

    return Task(state, "codegen", "Generating the code", run)


def _time_tile(call: words.Time) -> Tile:
    if call.is_rough:
        return blocks.tile("Estimated time", "rough", detail=f"{call.a} → {call.b}")
    change = "no change" if call.change == "0" else call.change
    return blocks.tile("Estimated time", change, detail=f"{call.a} → {call.b}")


def _overview(state: State) -> list[Block]:
    difference = state.difference
    facts = {
        label: f"{a or 'none'} → {b or 'none'}" for label, a, b in words.differing_facts(difference)
    }
    found: list[Block] = [blocks.facts("causes", facts, title="What differs")] if facts else []
    if not difference.changes:
        if difference.devices_differ:
            found.append(blocks.note("same", words.verdict(difference)))
        else:
            text = "No changes: the two sides match row for row."
            found.append(blocks.note("same", text, "empty"))
    if unknowns := " ".join(words.unknowns(difference)):
        found.append(blocks.note("unknown", unknowns, "warning"))
    return [*found, _sides(difference, words.figures(difference), ("Base", "New"))]


def _sides(
    difference: Difference,
    figures: Sequence[words.Figure],
    heads: tuple[str, str],
    *,
    one_source: bool = False,
) -> SidesBlock:
    rows = []
    for one in figures:
        values = [side.figures[one.key].value for side in (difference.a, difference.b)]
        exact = [words.exact(one.key, value) for value in (*values, one.delta)]
        rows.append(_row(one.label, values, (one.a, one.b, one.change), exact))
    times = [*map(_time_row, words.times(difference))]
    rows = [*times, *rows] if difference.devices_differ and not one_source else [*rows, *times]
    groups = [_group(group, one_source) for group in difference.groups[:_MOST_GROUPS]]
    rest = sum(len(group.changes) for group in difference.groups[_MOST_GROUPS:])
    caption = f"The list leaves out {plural(rest, 'smaller change')}." if rest else ""
    return {
        "kind": "sides",
        "id": "figures",
        "caption": caption,
        "heads": heads,
        "rows": rows,
        "groups": groups,
    }


def _time_row(time: words.Time) -> SidesRow:
    row = _row(time.label, time.seconds, (time.a, time.b, time.change), ("", "", ""))
    return {**row, "percent": "", "tone": "unknown"} if time.is_rough else row


def _row(
    label: str, values: Sequence[float | None], shown: Sequence[str], exact: Sequence[str]
) -> SidesRow:
    before, after = values
    delta = None if before is None or after is None else after - before
    most = max(before or 0, after or 0) or 1
    a, b = (
        SideValue(text=shown[side], exact=exact[side], share=(values[side] or 0) / most)
        for side in (0, 1)
    )
    tone: Trend = (
        "unknown" if delta is None else "worse" if delta > 0 else "better" if delta else "same"
    )
    percent = words.percent(before, delta)
    return SidesRow(
        label=label, a=a, b=b, change=shown[2], exact=exact[2], percent=percent, tone=tone
    )


def _group(group: Group, one_source: bool) -> ChangeGroup:
    line = words.line(group)
    a, b = group.changes[0].item_texts
    place = " at ".join(line.places[0]) if line.places else ""
    origin_id, source = _origin(group.changes[0], one_source)
    return {
        "change": line.change,
        "effect": line.effect,
        "a": a,
        "b": b,
        "place": place,
        "source": source,
        "origin_id": origin_id,
    }


def _every_change(state: State) -> list[Block]:
    difference = state.difference
    moved = {key for change in difference.changes for key in change.deltas}
    keys = [key for key in METRICS if key in moved]
    rows = [
        {
            "change": f"{one.subject.what} {one.change}",
            "name": one.subject.name,
            "a": one.texts[0],
            "b": one.texts[1],
            **dict(zip(("origin_id", "source"), _origin(one), strict=True)),
            **{key: one.deltas.get(key, 0) for key in keys},
        }
        for one in difference.changes
    ]
    columns = [
        Column("change", "Change"),
        Column("name", "Name", "code"),
        Column("a", "Base", "code", missing=ABSENT),
        Column("b", "New", "code", missing=ABSENT),
        *(
            Column(key, METRICS[key].label, "growth" if METRICS[key].in_bytes else "count")
            for key in keys
        ),
        SOURCE,
    ]
    caption = "Each column of figures adds up to that figure's change." if rows else ""
    empty = "No changes in the program." if difference.devices_differ else "No changes."
    listing = table(
        "changes", rows, columns, title="Changes", caption=caption, empty=empty, rows=16
    )
    return [listing, blocks.source()] if rows else [listing]


def _origin(change: Change, one_source: bool = False) -> tuple[str | None, str | None]:
    """The id and the label of a change's origin.

    Two sources can have different text at one file and line, so the base side gets ids of its own.
    That is not needed where both sides were compiled from `one_source`.
    """
    place = change.subject.place
    if not place.label or not place.origin_id:
        return None, place.label
    if change.subject in change.a and not one_source:
        return f"base {place.origin_id}", place.label + _IN_BASE
    return place.origin_id, place.label


@derived
def _origins_by_id(difference: Difference) -> dict[str, tuple[str, Side, str]]:
    """Each origin's label, its side, and the id that it has in that side."""
    found = {}
    for change in difference.changes:
        (id, label), own_id = _origin(change), change.subject.place.origin_id
        if id and label and own_id:
            found[id] = label, difference.a if change.subject in change.a else difference.b, own_id
    return found


def _origins(state: State) -> Iterator[tuple[str, str]]:
    return ((id, label) for id, (label, _, _) in _origins_by_id(state.difference).items())


def _excerpt(state: State, origin_id: str) -> Excerpt | None:
    if (found := _origins_by_id(state.difference).get(origin_id)) is None:
        return None
    _, side, own_id = found
    return side.excerpt(own_id)


def _fixed(state: State) -> None:
    """No edit changes the rows of a comparison."""


_VIEW: View[State] = View(
    header=Part("header", "The header", _header, _without_code),
    tabs=[
        Part("overview", "Side by side", _overview, _without_code),
        Part("changes", "Every change", _every_change, _fixed),
    ],
    edits={"price_code": _price_code},
    origins=_origins,
    excerpt=_excerpt,
)
