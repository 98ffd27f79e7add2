"""The process's memory from load to the end of a call, stacked by kind, against the budget."""

import itertools

from iree_insight.frames.sources import sources_of
from iree_insight.interpret import memory, process_memory
from iree_insight.interpret.execution import Execution
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.figures import (
    BLUE,
    BROWN,
    GREY,
    OLIVE,
    ORANGE,
    PINK,
    PURPLE,
    RED,
    TEAL,
    byte_unit,
    chart,
    hover,
    size_axes,
    translucent,
)
from iree_insight.ui.core.schema import Block
from iree_insight.units import format_bytes, format_exact_bytes

COLOURS = {
    "constant": GREY,
    "parameter": OLIVE,
    "init_kept": PINK,
    "variable": PURPLE,
    "init_scratch": BROWN,
    "argument": TEAL,
    "result": ORANGE,
    "scratch": BLUE,
}
_MAX_POINTS = 200  # For start-up, and as many again for the call.
_LEAST_WIDTH, _MOST_WIDTH = 0.2, 0.5  # Of the chart, for start-up.


def timeline(
    execution: Execution, budget: int | None, *, device: str | None = None, span: int, tips: bool
) -> Block:
    """Without `tips`, as during a drag, a point is drawn only where a size changes."""
    title = "Memory from load to the end of a call" + (f", on {device}" if device else "")
    needed = process_memory.resident(execution, device)["required_bytes"]
    if not needed.least:
        text = f"Unknown: it {needed.unknown.reason}." if needed.unknown else "It holds nothing."
        return blocks.note("timeline", text, "empty", title=title, span=span)
    live = process_memory.live_bytes(execution, device)
    middle, end = process_memory.call_start(execution.program), len(live)
    border = min(max(middle / end, _LEAST_WIDTH), _MOST_WIDTH)

    def x(step: float) -> float:
        if step < middle:
            return round(border * step / middle, 5)
        return round(border + (1 - border) * (step - middle) / (end - middle), 5)

    steps = [*_fullest(live, 0, middle), *_fullest(live, middle, end)]
    held = process_memory.holdings_on(execution, device)
    kinds = {kind: [one for one in held if one.kind == kind and one.size] for kind in COLOURS}
    sizes = {kind: memory.live_bytes(own, end) for kind, own in kinds.items() if own}
    if not tips:
        levels = itertools.groupby(steps, lambda one: [own[one[1]] for own in sizes.values()])
        steps = [next(same) for _, same in levels]
    places = [*(x(first) for first, _ in steps), 1]
    shown = [*(step for _, step in steps), steps[-1][1]]
    height = 1.16 * max(needed.least, budget if budget and budget <= 2 * needed.least else 0)
    unit, suffix = byte_unit(height)
    data = [
        _area(places, [round(own[step] / unit, 4) for step in shown], COLOURS[kind])
        for kind, own in sizes.items()
    ]
    legend = {process_memory.KINDS[kind][0]: COLOURS[kind] for kind in sizes}
    choices: dict[int, int] = {}
    if tips:
        texts, origins = zip(*(_event(execution, step, live[step]) for step in shown), strict=True)
        choices = {origin: index for index, origin in enumerate(dict.fromkeys(origins))}
        data[-1] |= {
            "customdata": [choices[origin] for origin in origins],
            "hoverinfo": "text",
            "hovertext": [*texts],
        }
    cells = sources_of(execution.program).cells
    top = x(process_memory.highest(execution, device)[1].step + 0.5)
    data.append(
        {
            "type": "scatter",
            "mode": "markers+text",
            "x": [top],
            "y": [needed.least / unit],
            "text": [f"{'at least' if needed.unknown else 'needs'} {format_bytes(needed.least)}"],
            "textposition": "top right" if top < 0.5 else "top left",
            "marker": {"color": RED, "size": 8},
            "cliponaxis": False,
            "hoverinfo": "skip",
        }
    )
    lines = [_line(border, border, 0, height / unit, GREY)]
    if budget is not None and budget < height:
        lines.append(_line(0, 1, budget / unit, budget / unit, RED))
        legend["the budget"] = RED
    layout = size_axes(
        {
            "range": [0, 1],
            "tickvals": [border / 2, (1 + border) / 2],
            "ticktext": ["start-up", "the call, in program order"],
            "ticks": "",
        },
        {"ticksuffix": suffix, "range": [0, height / unit], "fixedrange": True},
    )
    return chart(
        "timeline",
        data,
        layout | {"hovermode": "x", "hoverdistance": -1, "shapes": lines},
        height=220,
        choices=[blocks.source_choice(*cells(origin)) for origin in choices],
        legend=legend,
        title=title,
        caption=f"A lower bound: the rest {needed.unknown.reason}." if needed.unknown else "",
        span=span,
    )


def _fullest(live: list[int], first: int, end: int) -> list[tuple[int, int]]:
    """Each stretch's first step and its fullest, which stands for it, so the peak survives."""
    stride = -(-(end - first) // _MAX_POINTS)
    stretches = (range(start, min(start + stride, end)) for start in range(first, end, stride))
    return [(one[0], max(one, key=live.__getitem__)) for one in stretches]


def _area(x: list[float], y: list[float], colour: str) -> Json:
    return {
        "type": "scatter",
        "mode": "lines",
        "stackgroup": "live",
        "x": x,
        "y": y,
        "line": {"shape": "hv", "width": 0, "color": colour},
        "fillcolor": translucent(colour, 0.8),
        "hoverinfo": "skip",
    }


def _line(x0: float, x1: float, y0: float, y1: float, colour: str) -> Json:
    look = {"color": colour, "dash": "dot", "width": 1.5}
    return {"type": "line", "x0": x0, "x1": x1, "y0": y0, "y1": y1, "line": look}


def _event(execution: Execution, step: int, live: int) -> tuple[str, int]:
    """The tip of a step, and its origin."""
    program, middle = execution.program, process_memory.call_start(execution.program)
    log, own = (
        (execution.trace.init, step - 1)
        if step < middle
        else (execution.trace.call, step - middle - 1)
    )
    what, origin = "the caller makes the arguments" if step else "the module is opened", 0
    if own >= 0:
        table, index = log.steps[own]
        if table == "command":
            command = program.commands[index]
            what, origin = f"#{index} {command.symbol or command.command}", command.origin
        elif table == "allocation":
            what, origin = f"allocation {index}", program.allocations[index].origin
        else:
            what = f"the {process_memory.KINDS[log.storage[index].kind][0]} are loaded"
    source, _ = sources_of(program).cells(origin)
    return hover(f"{format_exact_bytes(live)} held", what, source or ""), origin
