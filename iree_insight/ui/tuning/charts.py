"""The steps of a tuning as a waterfall, its best time so far, and its kernels' times."""

from collections.abc import Sequence

from iree_insight.tuning.budget import Progress
from iree_insight.tuning.report import KernelChange, Report
from iree_insight.ui.core import figures
from iree_insight.ui.core.schema import Block, ChartBlock
from iree_insight.units import format_seconds, plural

_MOST_ROWS = 14
_LONGEST_LABEL = 36
_LEGEND = {"A call": figures.GREY, "Time saved": figures.TEAL, "Time added": figures.RED}


def _brief(change: str) -> str:
    """The views shorten a name at its separators, which a sentence does not have."""
    if len(change) <= _LONGEST_LABEL:
        return change
    return f"{change[:_LONGEST_LABEL].rsplit(' ', 1)[0]}…"


def waterfall(report: Report, before_s: float, after_s: float) -> ChartBlock:
    timed = [(s.symbol or s.change, s.measured_s) for s in report.steps if s.measured_s is not None]
    symbols = {s.symbol for s in report.steps}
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
    bars = figures.spans(range(len(rows)), starts, ends, width=0.68, marker={"color": [*colours]})
    return figures.chart(
        "waterfall",
        [bars | {"hovertext": tips}],
        figures.labelled_rows([n if n in symbols else _brief(n) for n in names], ends, texts),
        height=26 * len(rows) + 16,
        legend={name: colour for name, colour in _LEGEND.items() if colour in colours},
        title="From the untuned time to the tuned one",
    )


def curve(history: Sequence[Progress], until_s: float, budget_s: float = 0) -> ChartBlock:
    """The best time so far, as steps that reach to `until_s`. `history` is not empty."""
    untuned, best = history[0].best_s, history[-1].best_s
    scale, unit = (1e3, "ms") if untuned >= 1e-3 else (1e6, "µs")
    line = {
        "type": "scatter",
        "mode": "lines+markers",
        "x": [0, *(round(one.elapsed_s, 1) for one in history[1:]), round(until_s, 1)],
        "y": [*(one.best_s * scale for one in history), best * scale],
        "line": {"shape": "hv", "color": figures.TEAL},
        "marker": {"size": [7] * len(history) + [0]},
        "fill": "tozeroy",
        "fillcolor": figures.translucent(figures.TEAL, 0.12),
        "hoverinfo": "text",
        "hovertext": [
            figures.hover(format_seconds(one.best_s), f"after {one.elapsed_s:,.0f} s")
            for one in history
        ],
    }
    layout = figures.size_axes(
        {"title": {"text": "Seconds of tuning"}, "range": [0, 1.02 * max(until_s, budget_s)]},
        {"ticksuffix": f" {unit}", "range": [0, 1.1 * untuned * scale], "fixedrange": True},
    )
    caption = "From the search's own profiles, starting with the untuned model."
    return figures.chart(
        "best-so-far", [line], layout, height=200, title="The best time so far", caption=caption
    )


def before_and_after(kernels: Sequence[KernelChange]) -> Block:
    shown = sorted(kernels, key=lambda one: one.before_s or 0, reverse=True)[:_MOST_ROWS]
    names = [one.symbol for one in shown]
    before, after = [k.before_s or 0 for k in shown], [k.after_s or 0 for k in shown]
    texts = [
        " → ".join(map(format_seconds, dict.fromkeys(pair)))
        for pair in zip(before, after, strict=True)
    ]
    return figures.paired_bars(
        "before-after",
        names,
        [*zip(before, after, strict=True)],
        texts,
        {"As linked or as IREE tiles it": figures.GREY, "With tuned tiles": figures.TEAL},
        title="Each kernel's time in a call",
        caption="Both are from profiles with the linked kernels and the whole-model changes in.",
    )
