"""The dashboard of a sweep: time against memory, and beside it the chosen point's analysis."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

from iree_insight.sweeps.points import SweepResult, required_bytes
from iree_insight.ui.core import blocks
from iree_insight.ui.core.excerpts import Excerpt
from iree_insight.ui.core.handler import Handler
from iree_insight.ui.core.schema import Block
from iree_insight.ui.core.view import Part, View
from iree_insight.ui.model.dashboard import VIEW
from iree_insight.ui.model.state import State as PointState
from iree_insight.ui.sweep import state as points
from iree_insight.ui.sweep.overview import plot, points_table, time_label
from iree_insight.ui.sweep.state import State, best_first
from iree_insight.units import format_bytes, format_seconds, plural

# A report has no kernel, so it carries every point's analysis: up to this many, the best first.
_REPORTED_POINTS = 12


def sweep_dashboard(swept: SweepResult) -> Handler[State]:
    tabs = [
        Part(tab.id, tab.label, partial(_tab, tab), partial(_needs, tab), tab.view)
        for tab in (VIEW.tabs if best_first(swept) else ())
    ]
    view = View(
        header=Part("header", "The header", lambda state: _header(swept), lambda state: None),
        tabs=[Part("sweep", "Sweep", _overview, partial(_needs, VIEW.header)), *tabs],
        edits={**dict.fromkeys(VIEW.edits, points.edit_point), "reset_point": points.reset_point},
        facets={"point": "Point", **VIEW.facets},
        origins=_origins,
        excerpt=_excerpt,
        choices=points.choices,
        outcomes=points.outcomes,
        pack=points.pack,
        unpack=points.unpack,
        due_edit=State.due_edit,
        renamed=VIEW.renamed,
        on_request=VIEW.on_request,
    )
    return Handler(view, State(swept=swept))


def _needs(part: Part[PointState], state: State) -> object:
    index = state.chosen
    point = state.point(index)
    return index, points.differs(state, index), point and part.needs(point)


def _shown(state: State) -> list[int]:
    """The points whose analyses are in the document, the chosen one first."""
    others = [] if state.live else [*state.edited, *best_first(state.swept)[:_REPORTED_POINTS]]
    return [*dict.fromkeys([state.chosen, *others])]


def _by_point(id: str, state: State, build: Callable[[int], list[Block]]) -> Block:
    failed = [index for index, point in enumerate(state.swept.points) if not point.invocation]
    shown = _shown(state) if state.live else [*_shown(state), *failed]
    absent = f"A report holds the analyses of the best {_REPORTED_POINTS} points."
    otherwise = [] if state.live else [blocks.note("absent", absent, "empty")]
    cases = {str(index): build(index) for index in shown}
    first = next(iter(best_first(state.swept)), 0)
    return blocks.switch(id, "point", cases, initial=str(first), otherwise=otherwise)


def _of_point(part: Part[PointState], state: State, index: int) -> list[Block]:
    point = state.point(index)
    return [_with_its_tasks(block, index) for block in (part.build(point) if point else [])]


def _with_its_tasks(block: Block, index: int) -> Block:
    own = copy.copy(block)
    if own["kind"] == "finding" or own["kind"] == "card":
        own["task"] = points.task_key(index, own["task"])
    elif own["kind"] == "fold":
        own["blocks"] = [_with_its_tasks(one, index) for one in own["blocks"]]
    return own


def _overview(state: State) -> list[Block]:
    def details(index: int) -> list[Block]:
        tiles = [one for one in _of_point(VIEW.header, state, index) if one["kind"] == "tiles"]
        return [*_about(state.swept, index), *_edited(state, index), *tiles]

    return [plot(state.swept), points_table(state.swept), _by_point("point", state, details)]


def _tab(part: Part[PointState], state: State) -> list[Block]:
    def build(index: int) -> list[Block]:
        return [_naming(state.swept, index), *_edited(state, index), *_of_point(part, state, index)]

    return [_by_point(part.id, state, build)]


def _edited(state: State, index: int) -> list[Block]:
    if not points.differs(state, index):
        return []
    text = "This point has been edited. The sweep's chart and table show it as it was swept."
    if not state.live:
        return [blocks.note("edited", text, "warning")]
    button = blocks.control("button", "Reset the point", edit="reset_point")
    return [blocks.controls("edited", [button], caption=text)]


def _origins(state: State) -> Iterator[tuple[str, str]]:
    for point in filter(None, map(state.point, _shown(state))):
        yield from VIEW.origins(point)


def _excerpt(state: State, origin_id: str) -> Excerpt | None:
    shown = filter(None, map(state.point, _shown(state)))
    return next(filter(None, (VIEW.excerpt(point, origin_id) for point in shown)), None)


def _header(swept: SweepResult) -> list[Block]:
    failed = sum(bool(point.outcome.error) for point in swept.points)
    differing = sum(bool(point.outcome.outputs_differ) for point in swept.points)
    counts = {"failed": failed, "with other outputs": differing}
    troubles = [f"{count:,} {what}" for what, count in counts.items() if count]
    tiles = [blocks.tile("Points", f"{len(swept.points):,}", detail=" · ".join(troubles))]
    if swept.winner is None or not swept.has_gain:
        value = None if swept.fallback is None else "none"
        tiles.append(blocks.tile("Best speedup", value, detail=swept.conclusion))
    else:
        best = swept.points[swept.winner]
        before = swept.points[best.outcome.baseline or 0]
        sizes = [required_bytes(point) for point in (best, before)]
        tiles += [
            blocks.tile(
                "Best speedup",
                f"{swept.speedup(best):.2f}×",
                detail=f"{best.label} {swept.conclusion}".strip(),
            ),
            blocks.tile(
                time_label(swept),
                format_seconds(swept.seconds(best) or 0),
                detail=f"baseline: {format_seconds(swept.seconds(before) or 0)}",
            ),
            blocks.tile(
                "Memory",
                None if sizes[0] is None else format_bytes(sizes[0]),
                detail=f"baseline: {blocks.bytes_text(sizes[1])}",
            ),
        ]
    detail = f"A sweep of {plural(len(swept.points), 'point')}"
    return [blocks.heading(swept.title, detail), blocks.tiles("headline", tiles)]


def _naming(swept: SweepResult, index: int) -> Block:
    point = swept.points[index]
    text = f"Point {index}: {point.label}"
    if point.invocation is None:
        return blocks.note("naming", f"{text}\n{point.outcome.error}", "error")
    return blocks.note("naming", text)


def _about(swept: SweepResult, index: int) -> list[Block]:
    point = swept.points[index]
    title = f"Point {index}: {point.label}"
    if point.outcome.error:
        return [blocks.note("error", point.outcome.error, "error", title=title)]
    before = swept.preparation(index)
    return [blocks.code("command", swept.command(index), title=title, caption=before)]
