"""Time lost against the roof, and predicted against measured."""

import statistics
from collections.abc import Mapping
from typing import Unpack

from iree_insight.ui.core.blocks import Json, note
from iree_insight.ui.core.figures import BLUE, GREY, RED, chart, end_label, row_axis, translucent
from iree_insight.ui.core.schema import Block, Placing
from iree_insight.ui.device.costs import Cost, Costs, change_text
from iree_insight.ui.device.roofline import MAX_POINTS, described, log_axis
from iree_insight.units import format_seconds

_RANKED = 6
_PALE = translucent(GREY, 0.45)


def losses(costs: Costs, **placing: Unpack[Placing]) -> Block:
    placing["title"] = "Time lost against the roof"
    known = [row for row in costs.rows if not row.is_rough or row.measured_s is not None]
    if not costs.can_rank:
        placing["caption"] = text = "Kernels that have only a rough estimate are not ranked."
        if not any(row.is_kernel for row in known):
            return note("losses", text, "empty", title=placing["title"], span=placing["span"])
    rows = sorted(known, key=lambda row: -row.lost_s)[:_RANKED]
    basis = "predicted" if all(row.measured_s is None for row in rows) else "measured"
    series = {
        f"lost, as {basis}": (RED, [row.lost_s for row in rows]),
        "at the roof": (_PALE, [row.seconds - row.lost_s for row in rows]),
    }
    ends = [(row.seconds, f"{format_seconds(row.lost_s)} lost") for row in rows]
    return _bars("losses", rows, costs, series, ends, "stack", 22 * len(rows) + 8, **placing)


def _bars(
    id: str,
    rows: list[Cost],
    costs: Costs,
    series: Mapping[str, tuple[str, list[float]]],
    ends: list[tuple[float, str]],
    mode: str,
    height: int,
    **placing: Unpack[Placing],
) -> Block:
    data = [
        {
            "type": "bar",
            "orientation": "h",
            "x": lengths,
            "y": list(range(len(rows))),
            "marker": {"color": colour, "line": {"width": 0}},
            "customdata": list(range(len(rows))),
            "hoverinfo": "text",
            "hovertext": [described(row, costs) for row in rows],
        }
        for colour, lengths in series.values()
    ]
    layout = {
        "barmode": mode,
        "bargap": 0.36,
        "showlegend": False,
        "dragmode": False,
        "margin": {"l": 244, "r": 90, "t": 4, "b": 4},
        "xaxis": {"visible": False, "range": [0, max(ends)[0] * 1.01], "fixedrange": True},
        "yaxis": row_axis([row.short_name for row in rows], len(rows)) | {"automargin": False},
        "annotations": [end_label(end, at, text) for at, (end, text) in enumerate(ends)],
    }
    legend = {name: colour for name, (colour, _) in series.items()}
    return chart(
        id,
        data,
        layout,
        height=height,
        choices=[row.choice for row in rows],
        legend=legend,
        **placing,
    )


def median_error(rows: list[Cost]) -> float:
    """Over the measured kernels that take 1% of the time or more, or over all if none does."""
    pairs = [(row.predicted_s, row.measured_s) for row in rows if row.measured_s]
    total = sum(measured for _, measured in pairs)
    large = [pair for pair in pairs if pair[1] >= total / 100] or pairs
    return statistics.median(abs(predicted / measured - 1) for predicted, measured in large)


def accuracy(costs: Costs) -> list[Block]:
    rows = sorted((r for r in costs.rows if r.measured_s), key=lambda r: -r.seconds)[:MAX_POINTS]
    return [_scatter(rows, costs), _largest(rows[:10], costs)] if rows else []


def _largest(rows: list[Cost], costs: Costs) -> Block:
    series = {
        "measured": (BLUE, [row.seconds for row in rows]),
        "predicted": (_PALE, [row.predicted_s for row in rows]),
    }
    ends = [
        (max(row.seconds, row.predicted_s), change_text(row.predicted_s / row.seconds))
        for row in rows
    ]
    title = "The longest kernels, and the error of each prediction"
    return _bars("largest", rows, costs, series, ends, "group", 300, title=title, span=7)


def _scatter(rows: list[Cost], costs: Costs) -> Block:
    times = [seconds for row in rows for seconds in (row.seconds, row.predicted_s)]
    low, high = min(times) / 4, max(times) * 4
    line: Json = {"type": "scatter", "hoverinfo": "skip"}
    band = {
        "x": [low, high, high, low],
        "y": [low * 0.75, high * 0.75, high * 1.25, low * 1.25],
        "mode": "none",
        "fill": "toself",
        "fillcolor": translucent(GREY, 0.18),
    }
    equal = {"x": [low, high], "y": [low, high], "mode": "lines"}
    spreads = [row.spread_s or 0 for row in rows]
    # A log axis cannot show a whisker that reaches zero.
    down = [min(spread, row.seconds * 0.75) for spread, row in zip(spreads, rows, strict=True)]
    points = {
        "type": "scatter",
        "mode": "markers",
        "x": [row.seconds for row in rows],
        "y": [row.predicted_s for row in rows],
        "error_x": {
            "array": spreads,
            "arrayminus": down,
            "color": GREY,
            "width": 0,
            "thickness": 1,
        },
        "marker": {"size": 9, "opacity": 0.85, "color": [costs.colours[r.kind] for r in rows]},
        "customdata": list(range(len(rows))),
        "hoverinfo": "text",
        "hovertext": [described(row, costs) for row in rows],
    }
    layout = {
        "showlegend": False,
        "dragmode": False,
        "hovermode": "closest",
        "margin": {"l": 72, "r": 12, "t": 8, "b": 42},
        "xaxis": log_axis("Measured", low, high, format_seconds),
        "yaxis": log_axis("Predicted", low, high, format_seconds),
    }
    kinds = {row.kind for row in rows}
    return chart(
        "accuracy",
        [line | band, line | equal | {"line": {"color": GREY, "width": 1}}, points],
        layout,
        height=300,
        choices=[row.choice for row in rows],
        legend={kind: colour for kind, colour in costs.colours.items() if kind in kinds},
        title="Predicted against measured",
        caption="The band is ±25%, and a whisker is the spread of the measurement.",
        span=5,
    )
