"""The steps of a tuning as a waterfall, and its kernels before and after."""

from collections.abc import Sequence

from iree_insight.tuning.report import KernelChange, Report
from iree_insight.ui.core import figures
from iree_insight.ui.core.schema import Block
from iree_insight.units import format_seconds, plural

_MOST_ROWS = 14
_LEGEND = {"A call": figures.GREY, "Time saved": figures.TEAL, "Time added": figures.RED}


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
    bars = figures.spans(range(len(rows)), starts, ends, width=0.68, marker={"color": [*colours]})
    return figures.chart(
        "waterfall",
        [bars | {"hovertext": tips}],
        figures.labelled_rows(names, ends, texts),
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
    return figures.paired_bars(
        "before-after",
        names,
        [*zip(before, after, strict=True)],
        texts,
        {"IREE's tiles": figures.GREY, "Tuned": figures.TEAL},
        title="Each kernel's time in a call",
        caption="Both times are from profiles of the model with its whole-model changes made.",
    )
