"""Chart blocks. A figure is a plain dict in plotly's schema, which the tests validate.

Building plotly's own objects would cost more than all the rest of a slider's step. The views add
the theme's fonts and lines; the colours here read on a light page and on a dark one.
"""

import functools
import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Unpack

from iree_insight import units
from iree_insight.ui.core.blocks import Choice, Json, base
from iree_insight.ui.core.schema import ChartBlock, Placing, Pointer

BLUE, ORANGE, TEAL, PURPLE, RED, OLIVE, PINK, BROWN = PALETTE = (
    "#4479d4",
    "#d9822b",
    "#23998c",
    "#8a67cf",
    "#d1505a",
    "#7f9a34",
    "#c4609f",
    "#9a7457",
)
GREY = "#7f8999"


def literal(text: str) -> str:
    """`text` as plotly must be given it, since plotly reads tags and entities in every label."""
    return html.escape(text, quote=False)


@functools.lru_cache(4096)
def label(text: str, width: int = 36) -> str:
    """`text`, literally, with its start cut to fit: the end of a path says the most."""
    return literal(text if len(text) <= width else "…" + text[1 - width :])


def hover(title: str, *lines: str) -> str:
    return "<br>".join([f"<b>{label(title, 80)}</b>", *(label(one, 80) for one in lines if one)])


def byte_unit(largest: float) -> tuple[int, str]:
    """The divisor and the tick suffix for an axis of sizes up to `largest`."""
    size, unit = units.byte_unit(largest)
    return size, f" {unit}"


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def size_axes(x: Json, y: Json) -> Json:
    """The layout of sizes over `x`. Its margins are fixed: to fit them, plotly draws twice."""
    return {
        "showlegend": False,
        "margin": {"l": 68, "r": 16, "t": 8, "b": 42},
        "xaxis": {"automargin": False, "showgrid": False, "zeroline": False, **x},
        "yaxis": {"automargin": False, "ticklabelstandoff": 6, "nticks": 6, **y},
    }


def pointer(x: float, y: float, tip: str) -> Pointer:
    """A dot over a chart with `size_axes` that cannot be zoomed, at these shares of its ranges.

    Put it in the chart's block. Moving it does not redraw the figure.
    """
    return {"x": x, "y": y, "tip": tip, "colour": ORANGE}


def chart(
    id: str,
    data: Sequence[Json],
    layout: Json,
    *,
    height: int = 280,
    choices: Sequence[Choice] = (),
    legend: Mapping[str, str] | None = None,
    **placing: Unpack[Placing],
) -> ChartBlock:
    """A click on a point makes the choice that its `customdata` indexes."""
    return {
        "kind": "chart",
        **base(id, **placing),
        "figure": {"data": [*data], "layout": layout},
        "height": height,
        "choices": [dict(choice) for choice in choices],
        "legend": [*(legend or {}).items()],
        "pointer": None,
        "shares": None,
        "cell_layers": None,
    }


def row_axis(names: Sequence[str], slots: int = 0) -> Json:
    """A y axis with a row for each name, from the top down. The views shorten long names."""
    return {
        "tickvals": list(range(len(names))),
        "ticktext": [label(name, 160) for name in names],
        "range": [max(len(names), slots) - 0.5, -0.5],
        "ticklabelstandoff": 6,
        "showgrid": False,
        "zeroline": False,
        "fixedrange": True,
    }


@dataclass(frozen=True)
class Bar:
    """A row of a bar chart: its length in each series, and the text at its end."""

    name: str
    parts: Mapping[str, float]
    text: str
    choice: Choice


def stacked_bars(
    id: str,
    bars: Sequence[Bar],
    colours: Mapping[str, str],
    *,
    slots: int = 0,
    **placing: Unpack[Placing],
) -> ChartBlock:
    """Horizontal bars of counts. `slots` leaves room for more rows, to line up with a neighbour."""
    series = {name: hue for name, hue in colours.items() if any(name in b.parts for b in bars)}
    data: list[Json] = []
    for name, colour in series.items():
        rows = [row for row, bar in enumerate(bars) if name in bar.parts]
        data.append(
            {
                "type": "bar",
                "name": name,
                "orientation": "h",
                "y": rows,
                "x": [bars[row].parts[name] for row in rows],
                "width": 0.68,
                "customdata": rows,
                "marker": {"color": colour, "line": {"width": 0}},
                "hoverinfo": "text",
                "hovertext": [
                    hover(bars[row].name, f"{name}: {bars[row].parts[name]:,}") for row in rows
                ],
            }
        )
    ends = [sum(bar.parts.values()) for bar in bars]
    layout = {
        "barmode": "stack",
        "showlegend": False,
        "dragmode": False,
        "xaxis": {"visible": False, "range": [0, max([*ends, 1]) * 1.25], "fixedrange": True},
        "yaxis": row_axis([bar.name for bar in bars], slots),
        "annotations": [
            end_label(end, row, bar.text)
            for row, (end, bar) in enumerate(zip(ends, bars, strict=True))
        ],
    }
    height = 24 * max(len(bars), slots) + 16
    choices = [bar.choice for bar in bars]
    return chart(id, data, layout, height=height, choices=choices, legend=series, **placing)


def end_label(x: float, row: int, text: str) -> Json:
    """An annotation just past the end of a horizontal bar."""
    place = {"x": x, "y": row, "xanchor": "left", "xshift": 3}
    return {**place, "text": literal(text), "showarrow": False}


def spans(
    rows: Sequence[float], starts: Sequence[float], ends: Sequence[float], **style: object
) -> Json:
    return {
        "type": "bar",
        "orientation": "h",
        "y": [*rows],
        "base": [*starts],
        "x": [end - start for start, end in zip(starts, ends, strict=True)],
        "hoverinfo": "text",
        **style,
    }


def labelled_rows(names: Sequence[str], ends: Sequence[float], texts: Sequence[str]) -> Json:
    labels = zip(ends, range(len(names)), texts, strict=True)
    return {
        "barmode": "overlay",
        "showlegend": False,
        "dragmode": False,
        "margin": {"r": 12 + 7 * max(map(len, texts))},
        "xaxis": {"visible": False, "range": [0, 1.01 * max(ends)], "fixedrange": True},
        "yaxis": row_axis(names),
        "annotations": [end_label(*one) for one in labels],
    }


def paired_bars(
    id: str,
    names: Sequence[str],
    pairs: Sequence[tuple[float, float]],
    texts: Sequence[str],
    colours: Mapping[str, str],
    *,
    choices: Sequence[Choice] = (),
    **placing: Unpack[Placing],
) -> ChartBlock:
    """Two bars in each row, with one text at the end of the longer."""
    rows, sides = range(len(names)), zip(*pairs, strict=True) if pairs else ((), ())
    tips: Json = {"hovertext": [*map(hover, names, texts)]}
    tips |= {"customdata": [*rows]} if choices else {}
    data = [
        spans([row + shift for row in rows], [0] * len(rows), ends, width=0.36, **tips)
        | {"marker": {"color": colour}}
        for shift, ends, colour in zip((-0.19, 0.19), sides, colours.values(), strict=True)
    ]
    layout, height = labelled_rows(names, [*map(max, pairs)], texts), 32 * len(rows) + 16
    return chart(id, data, layout, height=height, choices=choices, legend=colours, **placing)
