"""All the points of a sweep, as a chart of time against memory and as a table."""

from typing import Any

from iree_insight.sweeps.points import SweepResult, required_bytes
from iree_insight.ui.core import blocks, figures
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.schema import Block
from iree_insight.ui.core.table import ABSENT, Column, table
from iree_insight.units import format_bytes, format_seconds

_SPOTS = 40


def time_label(swept: SweepResult) -> str:
    return "Measured time" if swept.measured else "Estimated time"


def plot(swept: SweepResult) -> Block:
    title = f"{time_label(swept)} against memory"
    known = {
        index: (size, seconds)
        for index, point in enumerate(swept.points)
        if (seconds := swept.seconds(point)) is not None
        and (size := required_bytes(point)) is not None
    }
    if not known:
        text = "No point has a known time and memory. Bind every dynamic dimension."
        text = swept.conclusion if swept.rough else text
        return blocks.note("pareto", text, "empty", title=title)
    divisor, suffix = figures.byte_unit(max(size for size, _ in known.values()))

    def trace(indices: list[int], **style: Any) -> Json:
        return {
            "type": "scatter",
            "x": [known[index][0] / divisor for index in indices],
            "y": [known[index][1] * 1e3 for index in indices],
            "customdata": indices,
            "cliponaxis": False,
            **style,
        }

    fronts: dict[int | None, list[int]] = {}
    for index in sorted(swept.pareto, key=known.__getitem__):
        fronts.setdefault(swept.points[index].outcome.baseline, []).append(index)
    line = {"color": figures.translucent(figures.BLUE, 0.5), "shape": "hv", "width": 1.5}
    data = [trace(front, mode="lines", line=line, hoverinfo="skip") for front in fronts.values()]
    differ = {index for index in known if swept.points[index].outcome.outputs_differ}
    groups = {
        "Beaten in both": (figures.GREY, "circle", known.keys() - swept.pareto - differ),
        "Other outputs": (figures.RED, "x", differ),
        "Pareto front": (figures.BLUE, "circle", swept.pareto),
    }
    largest = [max(axis) or 1 for axis in zip(*known.values(), strict=True)]

    def spot(index: int) -> tuple[int, ...]:
        """Points that would be drawn on top of each other share one label."""
        return tuple(
            round(_SPOTS * at / most) for at, most in zip(known[index], largest, strict=True)
        )

    numbers: dict[tuple[int, ...], str] = {}
    for index in known:
        numbers[spot(index)] = ", ".join(filter(None, [numbers.get(spot(index)), str(index)]))
    for colour, symbol, members in groups.values():
        indices = sorted(members)
        tips = [
            figures.hover(
                swept.points[i].label, format_seconds(known[i][1]), format_bytes(known[i][0])
            )
            for i in indices
        ]
        labels = {"text": [numbers.pop(spot(i), "") for i in indices], "textposition": "top right"}
        marker = {"color": colour, "symbol": symbol, "size": 11}
        mode = "markers+text" if len(known) <= 40 else "markers"
        halves = [(swept.points[i].outcome.spread_s or 0) * 1e3 / 2 for i in indices]
        bars = {"error_y": {"array": halves, "color": colour, "visible": swept.measured}}
        data.append(
            trace(
                indices, mode=mode, marker=marker, hoverinfo="text", hovertext=tips, **labels | bars
            )
        )
    highest_s = max(known[i][1] + (swept.points[i].outcome.spread_s or 0) / 2 for i in known)
    layout = figures.size_axes(
        {"title": {"text": "memory that the process needs"}, "ticksuffix": suffix},
        {"ticksuffix": " ms", "range": [0, 1.15e3 * highest_s]},
    )
    return figures.chart(
        "pareto",
        data,
        layout,
        height=300,
        choices=[{"point": str(index)} for index in range(len(swept.points))],
        legend={name: colour for name, (colour, _, members) in groups.items() if members},
        title=title,
        caption="Click a point or a row to open its analysis, below and in the other tabs.",
    )


def points_table(swept: SweepResult) -> Block:
    rows = blocks.records(swept.frame)
    for row in rows:
        marks = {
            "failed": row["error"],
            "other outputs": row["outputs_differ"],
            "best": swept.has_gain and row["point"] == swept.winner,
            "Pareto front": row["pareto"],
        }
        row["mark"] = next((mark for mark, holds in marks.items() if holds), None)
        row["speedup"] = swept.speedup_text(row["point"])
        row["point"] = str(row["point"])
    timed = [
        Column("measured_s", "Measured", "seconds", missing=ABSENT, bar=True),
        Column("spread_s", "Spread", "seconds", missing=ABSENT),
    ]
    has_rough = any(point.is_rough for point in swept.points)
    ranked_by_estimate = not (swept.measured or has_rough)
    columns = [
        Column("point", "#", choose="point"),
        Column("label", "Point", "code"),
        *(timed if swept.measured else []),
        Column("predicted_s", "Estimate", "seconds", missing=ABSENT, bar=ranked_by_estimate),
        Column("method", "Method", missing=ABSENT, hidden=not has_rough),
        Column("speedup", "Speedup", missing=ABSENT),
        Column("required_bytes", "Memory", "bytes", missing=ABSENT),
        Column("dispatches", "Dispatches", "count", missing=ABSENT),
        Column("mark", "Outcome", missing=""),
    ]
    return table("points", rows, columns, title="Points")
