"""The steps of a tuning as a waterfall, and its kernels before and after."""

from collections.abc import Sequence

from iree_insight.tuning.report import KernelChange, Report
from iree_insight.ui.core import figures
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.schema import Block
from iree_insight.units import format_seconds, plural

_MOST_ROWS = 14
_LEGEND = {"A call": figures.GREY, "Time saved": figures.TEAL, "Time added": figures.RED}


def _bars(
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


def _layout(names: Sequence[str], ends: Sequence[float], texts: Sequence[str]) -> Json:
    labels = zip(ends, range(len(names)), texts, strict=True)
    return {
        "barmode": "overlay",
        "showlegend": False,
        "dragmode": False,
        "xaxis": {"visible": False, "range": [0, 1.3 * max(ends)], "fixedrange": True},
        "yaxis": figures.row_axis(names),
        "annotations": [figures.end_label(*one) for one in labels],
    }


def waterfall(report: Report, before_s: float, after_s: float) -> Block:
    timed = [(s.symbol or s.change, s.measured_s) for s in report.steps if s.measured_s is not None]
    if len(timed) > _MOST_ROWS:
        rest = plural(len(timed) - _MOST_ROWS + 1, "more step")
        timed = [*timed[: _MOST_ROWS - 1], (rest, after_s)]
    rows, now = [("Untuned", 0.0, before_s, format_seconds(before_s), figures.GREY)], before_s
    for name, seconds in timed:
        sign, colour = ("−", figures.TEAL) if seconds <= now else ("+", figures.RED)
        text = f"{sign}{format_seconds(abs(now - seconds))}"
        rows.append((name, min(now, seconds), max(now, seconds), text, colour))
        now = seconds
    rows.append(("Tuned", 0, after_s, format_seconds(after_s), figures.GREY))
    names, starts, ends, texts, colours = zip(*rows, strict=True)
    tips = [*map(figures.hover, names, texts)]
    bars = _bars(range(len(rows)), starts, ends, width=0.68, marker={"color": [*colours]})
    return figures.chart(
        "waterfall",
        [bars | {"hovertext": tips}],
        _layout(names, ends, texts),
        height=26 * len(rows) + 16,
        legend={name: colour for name, colour in _LEGEND.items() if colour in colours},
        title="From the untuned time to the tuned one",
    )


def before_and_after(kernels: Sequence[KernelChange]) -> Block:
    shown = sorted(kernels, key=lambda one: one.before_s or 0, reverse=True)[:_MOST_ROWS]
    names = [one.symbol for one in shown]
    before, after = [k.before_s or 0 for k in shown], [k.after_s or 0 for k in shown]
    texts = [
        " → ".join(map(format_seconds, dict.fromkeys(pair)))
        for pair in zip(before, after, strict=True)
    ]
    colours = {"IREE's tiles": figures.GREY, "Tuned": figures.TEAL}
    data = [
        _bars(
            [row + shift for row in range(len(shown))],
            [0] * len(shown),
            ends,
            width=0.36,
            marker={"color": colour},
            hovertext=[*map(figures.hover, names, texts)],
        )
        for shift, ends, colour in zip(
            (-0.19, 0.19), (before, after), colours.values(), strict=True
        )
    ]
    return figures.chart(
        "before-after",
        data,
        _layout(names, [*map(max, before, after)], texts),
        height=32 * len(shown) + 16,
        legend=colours,
        title="Each kernel's time in a call",
        caption="Both times are from profiles of the model with its whole-model changes made.",
    )
