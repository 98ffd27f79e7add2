"""The model's tensors and times beside those of the framework that it came from."""

import math
from typing import Any

import msgspec

from iree_insight.frames.sources import sources_of
from iree_insight.model.attachments import AttachmentKind
from iree_insight.program.schema import Program
from iree_insight.ui.core import blocks, figures
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.schema import Block, Tone
from iree_insight.ui.core.table import ABSENT, HIDDEN_LAYER, SOURCE, Column, table
from iree_insight.ui.model.state import State
from iree_insight.units import format_seconds
from iree_insight.verify.results import (
    BENCHMARK,
    VERIFICATION,
    Benchmark,
    Verification,
    benchmark_of,
    verification_of,
)

KINDS: dict[str, AttachmentKind[Any]] = {"verify": VERIFICATION, "benchmark": BENCHMARK}
_LAYERS_DRAWN = 10
_COLOURS = {"agrees": figures.TEAL, "inherited": figures.ORANGE, "diverges": figures.RED}
_SMALLEST_ERROR = 1e-9
_TENSOR_COLUMNS = (
    Column("depth", "#", "count"),
    Column("name", "Tensor", "code"),
    Column("status", "Status"),
    Column("error", "Error", missing=ABSENT),
    Column("own_error", "Own error", missing=ABSENT),
    Column("cause", "Cause", missing=ABSENT),
    SOURCE,
    HIDDEN_LAYER,
)
_LAYER_COLUMNS = (
    Column("name", "Layer"),
    Column("ops", "Ops", "code", missing=ABSENT),
    Column("iree_s", "IREE", "seconds", total=True),
    Column("reference_s", "Reference", "seconds", total=True),
    Column("ratio", "Ratio", missing=ABSENT),
    Column("command", "#", choose="command", hidden=True),
    SOURCE,
    HIDDEN_LAYER,
)


def answers(state: State) -> list[Block]:
    result = verification_of(state.invocation)
    if result is None:
        return []
    label = "The error of each tensor" if result.passed else "Where the answers go wrong"
    inside = _answers(state.invocation.program, result)
    return [blocks.fold("answers", label, inside, open=not result.passed)]


def speed(state: State) -> list[Block]:
    result = benchmark_of(state.invocation)
    return _times(state.invocation.program, result) if result else []


def _place(program: Program, command_id: int | None) -> Json:
    if command_id is None:
        return dict.fromkeys(("layer", "source", "origin_id"))
    sources, origin = sources_of(program), program.commands[command_id].origin
    source, origin_id = sources.cells(origin)
    return {"layer": sources.layers[origin], "source": source, "origin_id": origin_id}


def _error_text(error: float | None) -> str | None:
    return None if error is None else "∞" if math.isinf(error) else f"{error:.1e}" if error else "0"


def _answers(program: Program, result: Verification) -> list[Block]:
    rows = [
        msgspec.structs.asdict(one)
        | {"error": _error_text(one.error), "own_error": _error_text(one.own_error), "depth": depth}
        | _place(program, one.command_id)
        for depth, one in enumerate(result.tensors)
    ]
    tone: Tone = "info" if result.passed else "error"
    said = " ".join(result.sentences(program))
    notable_first = sorted(rows, key=lambda row: (not row["cause"], row["kind"] == "intermediate"))
    caption = "Those with a cause come first, then the outputs. Select one for its source."
    return [
        *([blocks.note("verdict", said, tone)] if said else []),
        *_error_chart(result, rows),
        table("tensors", notable_first, _TENSOR_COLUMNS, title="Tensors", caption=caption, rows=8),
        blocks.source(),
    ]


def _error_chart(result: Verification, rows: list[Json]) -> list[Block]:
    """An error of 0 lies on the floor of the chart, and an infinite one on its ceiling."""
    known = {n: one for n, one in enumerate(result.tensors) if one.error is not None}
    if len(known) < 2:
        return []
    finite = [e for one in known.values() for e in (one.error, one.own_error) if e and e < math.inf]
    low = max(min([*finite, result.tolerance or 1]) / 5, _SMALLEST_ERROR)
    high = max([*finite, result.tolerance, low]) * 5

    def points(errors: dict[int, float | None], marker: Json) -> Json:
        drawn = {n: error for n, error in errors.items() if error is not None}
        tips = [
            figures.hover(
                rows[n]["source"] or rows[n]["name"],
                f"{rows[n]['status']}{': ' + rows[n]['cause'] if rows[n]['cause'] else ''}",
                f"error {rows[n]['error']}, own error {rows[n]['own_error'] or 'unknown'}",
            )
            for n in drawn
        ]
        y = [min(max(error, low), high) for error in drawn.values()]
        place = {"x": [*drawn], "y": y, "customdata": [*drawn], "marker": marker}
        return {
            "type": "scatter",
            "mode": "markers",
            **place,
            "hoverinfo": "text",
            "hovertext": tips,
        }

    own = {n: one.own_error for n, one in known.items()}
    data = [points(own, {"color": figures.GREY, "size": 4})]
    legend = {}
    for status, colour in _COLOURS.items():
        if errors := {n: one.error for n, one in known.items() if one.status == status}:
            shape = {"symbol": "diamond", "size": 11} if status == "diverges" else {"size": 6}
            data.append(points(errors, {"color": colour, **shape}))
            legend[status.capitalize()] = colour
    ends = [math.log10(low) - 0.2, math.log10(high) + 0.2]
    layout = figures.size_axes(
        {"title": {"text": "Tensors, in the order computed"}, "tickformat": "d"},
        {"type": "log", "range": ends, "exponentformat": "power"},
    )
    line = {"color": figures.GREY, "dash": "dot", "width": 1}
    level = dict.fromkeys(("y0", "y1"), max(result.tolerance, low))
    layout["shapes"] = [{"type": "line", "xref": "paper", "x0": 0, "x1": 1, **level, "line": line}]
    return [
        figures.chart(
            "errors",
            data,
            layout,
            choices=[blocks.source_choice(row["source"], row["origin_id"]) for row in rows],
            legend=legend | {"Own error": figures.GREY},
            title="Error against depth",
            caption="Relative to the reference's values. The dotted line is the tolerance. An own "
            "error is what is left when both sides get the same inputs for that layer.",
        )
    ]


def _times(program: Program, result: Benchmark) -> list[Block]:
    title_of = sources_of(program).layer_title
    rows = [
        {
            "name": title_of(one.layer),
            "ops": ", ".join(one.ops) or None,
            "iree_s": one.iree_s,
            "reference_s": one.reference_s,
            "ratio": one.ratio and f"{one.ratio:,.1f}×",
            "command": str(one.commands[0]) if one.commands else None,
            **_place(program, None if one.layer.startswith("(") else one.commands[0]),
        }
        for one in result.layers
    ]
    drawn = result.layers[:_LAYERS_DRAWN]
    pairs = [(one.iree_s or 0, one.reference_s or 0) for one in drawn]
    texts = [
        " against ".join(
            "unknown" if s is None else format_seconds(s) for s in (one.iree_s, one.reference_s)
        )
        for one in drawn
    ]
    colours = {
        "IREE": figures.BLUE,
        result.reference[0].upper() + result.reference[1:]: figures.GREY,
    }
    chart = figures.paired_bars(
        "layer-times",
        [" · ".join((title_of(one.layer), *one.ops[:1])) for one in drawn],
        pairs,
        texts,
        colours,
        choices=[
            {"kernel": None, "command": row["command"]}
            | dict(blocks.source_choice(row["source"], row["origin_id"]))
            for row in rows[: len(drawn)]
        ],
        title=f"Where the most time is lost to {result.reference}",
        caption=f"From each side's own profiler, on {result.machine}.",
    )
    title = f"Layers beside {result.reference}"
    listing = table("layers-timed", rows, _LAYER_COLUMNS, title=title, rows=8)
    listing["clears"] = ["kernel"]
    return [chart, blocks.fold("beside", f"Every layer beside {result.reference}", [listing])]
