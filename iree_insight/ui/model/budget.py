"""The memory needed against some dimensions, and the largest size of them that fits a budget."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from iree_insight.derived import recently_derived
from iree_insight.errors import InsightError
from iree_insight.interpret import fit as fits
from iree_insight.interpret import process_memory
from iree_insight.interpret.allowed_sizes import AllowedSizes, smallest_sizes
from iree_insight.interpret.binding import rebind
from iree_insight.program.schema import Program
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.figures import (
    BLUE,
    ORANGE,
    RED,
    byte_unit,
    chart,
    hover,
    label,
    pointer,
    size_axes,
)
from iree_insight.ui.core.schema import Block
from iree_insight.ui.model.state import BindingKey, State
from iree_insight.units import format_bytes, format_exact_bytes, parse_bytes

_LONG_PROGRAM = 5000
"""From this many commands on, the curve has fewer points: each one is a trace of the program."""


def is_batch(name: str) -> bool:
    return re.search(r"batch|^(b|bs|n)$", name, re.IGNORECASE) is not None


def _selection(state: State) -> str | None:
    """The chosen name or pattern. The default is a length: not the batch, and else the last."""
    dims = state.invocation.dims
    if state.dimension in _choices(dims):
        return state.dimension
    return min(reversed(dims), key=lambda n: (is_batch(n), dims[n] is not None), default=None)


def varied(state: State) -> tuple[str, ...]:
    """The dimensions that grow together in the curve and in the search."""
    invocation, selection = state.invocation, _selection(state)
    if selection is None or len(invocation.dims) == 1:
        return tuple(invocation.dims)
    return fits.growing_together(invocation.program, invocation.function, selection)


def _choices(dims: Iterable[str]) -> dict[str, str]:
    """Each dimension, then the same axis of several arguments, then all together."""
    choices = {name: name for name in dims}
    axes = Counter(axis[0] for name in dims if (axis := re.search(r"_dim\d+$", name)))
    shared = {f"*{axis}": f"every *{axis}" for axis, n in axes.items() if 1 < n < len(choices)}
    return choices | shared | ({"*": "all together"} if len(choices) > 1 else {})


def set_dimension(state: State, edit: Json) -> State:
    """A state value says if the dimension was `chosen`, or only follows the last slider."""
    # For an unknown name, this raises an error that lists the choices.
    fits.growing_together(state.invocation.program, state.invocation.function, edit["value"])
    return replace(state, dimension=edit["value"], dimension_chosen=edit.get("chosen", True))


def set_varied_size(state: State, edit: Json) -> State:
    sizes = dict.fromkeys(varied(state), edit["value"])
    return replace(state, invocation=state.invocation.at(dims=sizes), dimension=_selection(state))


def set_budget(state: State, edit: Json) -> State:
    """Empty text clears the budget. The button sends None where there is none to search with."""
    if edit["value"] is None and state.budget is None:
        raise InsightError("Type a budget first, such as 2GiB: the device states no memory size.")
    text = "" if edit["value"] is None else str(edit["value"]).strip()
    dimension = _selection(state) if text and len(state.invocation.dims) > 1 else state.dimension
    return replace(state, budget_bytes=parse_bytes(text) if text else None, dimension=dimension)


def _others(state: State, varying: tuple[str, ...]) -> tuple[BindingKey, str]:
    """The binding of all other dimensions, and a sentence that names the sizes that it assumes."""
    program = state.invocation.program
    old = rebind(program, state.invocation.binding, dims=dict.fromkeys(varying))
    free = [name for name in state.invocation.free_dims if name not in varying]
    sizes = smallest_sizes(program, old, free)
    assumed = " and ".join(
        f"{', '.join(name for name in free if sizes[name] == size)} taken as {size:,}"
        for size in sorted(set(sizes.values()))
    )
    key = BindingKey.of(rebind(program, old, dims=dict.fromkeys(varying) | sizes))
    return key, assumed and f"With {assumed}."


@recently_derived
def _curve_sizes(
    program: Program, key: BindingKey, dims: tuple[str, ...], top: int, stride: int
) -> list[int]:
    sizes = AllowedSizes(program, key.binding(), dims).near({1, *range(stride, top + 1, stride)})
    return [size for size in sizes if size <= top]


@recently_derived
def _need_at(program: Program, key: BindingKey, dims: tuple[str, ...], size: int) -> int | None:
    execution = fits.execution_at(program, key.binding(), dims, size)
    return None if execution.trace.trap else process_memory.required(execution).value


@recently_derived
def _largest_fit(program: Program, key: BindingKey, dims: tuple[str, ...], limit: int) -> fits.Fit:
    return fits.largest_fit(program, key.binding(), dims, limit)


def need_curve(state: State, dims: tuple[str, ...], span: int) -> Block:
    dim = fits.dims_text(dims)
    invocation, title = state.invocation, f"Memory needed against {dim}"
    now, peak = _common_size(state, dims), process_memory.required(invocation.execution).value
    # The axis grows fourfold, so that it holds still for most steps of a drag.
    top = 512 if now is None else 8
    key, assumed = _others(state, dims)
    while top <= (now or AllowedSizes(invocation.program, key.binding(), dims).least):
        top *= 4
    stride = top // (8 if len(invocation.program.commands) < _LONG_PROGRAM else 2)
    peaks = {
        size: _need_at(invocation.program, key, dims, size)
        for size in _curve_sizes(invocation.program, key, dims, top, stride)
    }
    points = sorted((size, value) for size, value in peaks.items() if value is not None)
    if not points:
        text = f"It is unknown at every size that was tried. {assumed}"
        return blocks.note("curve", text, "empty", title=title, span=span)
    most = max(peak or 1, *(value for _, value in points))
    unit, suffix = byte_unit(most)

    def trace(points: list[tuple[int, int]], **look: object) -> Json:
        return {
            "type": "scatter",
            "x": [size for size, _ in points],
            "y": [value / unit for _, value in points],
            "hoverinfo": "text",
            "hovertext": [hover(f"{dim} = {n:,}", format_exact_bytes(v)) for n, v in points],
            "cliponaxis": False,
            **look,
        }

    data = [trace(points, mode="lines+markers", line={"color": BLUE}, marker={"size": 4})]
    legend, height, dot = {"needed": BLUE}, 1.08 * most, None
    if (limit := state.budget) is not None and limit <= 2 * most:
        line = {"color": RED, "dash": "dot", "width": 1.5}
        data.append(trace([(0, limit), (top, limit)], mode="lines", line=line, hoverinfo="skip"))
        legend["the budget"] = RED
        height = max(height, 1.08 * limit)
    if now is not None and peak is not None:
        dot = pointer(now / top, peak / height, f"{dim} = {now:,}: {format_exact_bytes(peak)}")
        legend["now"] = ORANGE
    layout = size_axes(
        {"title": {"text": label(dim)}, "range": [0, top], "fixedrange": True},
        {"ticksuffix": suffix, "range": [0, height / unit], "fixedrange": True},
    )
    curve = chart(
        "curve", data, layout, height=220, legend=legend, title=title, caption=assumed, span=span
    )

    curve["pointer"] = dot
    return curve


def _common_size(state: State, dims: tuple[str, ...]) -> int | None:
    sizes = {state.invocation.binding.dims.get(name) for name in dims}
    return sizes.pop() if len(sizes) == 1 else None


def budget(state: State, dims: tuple[str, ...]) -> list[Block]:
    invocation, limit = state.invocation, state.budget
    shown = None if limit is None else format_bytes(limit)
    items = [
        blocks.control("text", "Memory budget", shown, edit="budget", placeholder="such as 2GiB")
    ]
    if len(invocation.dims) > 1 and state.live:
        chosen, names = _selection(state), _choices(invocation.dims)
        grows = "Dimension that grows"
        items.append(blocks.control("select", grows, chosen, edit="vary", options=names))
    if dims and state.live:
        find = "Find the largest that fits"
        items.append(blocks.control("button", find, limit, edit="budget"))
    if limit is None:
        return [blocks.controls("budget", items)] if state.live else []
    if not dims or state.budget_bytes is None:
        # The search traces the program some forty times, so a device's memory does not start it.
        return [blocks.controls("budget", items), _verdict(state, limit)]
    key, assumed = _others(state, dims)
    try:
        fit = _largest_fit(invocation.program, key, dims, limit)
    except InsightError as error:
        return [blocks.controls("budget", items), blocks.note("fit", str(error), "warning")]
    if fit.size not in (None, _common_size(state, dims)):
        text = f"Set {fits.dims_text(dims)} to {fit.size:,}"
        items.append(blocks.control("button", text, fit.size, edit="varied_size"))
    verdict = blocks.note("fit", f"{fit.note} {assumed}".strip(), "info" if fit.size else "warning")
    return [blocks.controls("budget", items), verdict]


def _verdict(state: State, limit: int) -> Block:
    execution = state.invocation.execution
    needed = process_memory.required(execution)
    room = "the device's memory" if state.budget_bytes is None else "the budget"
    if needed.least > limit:
        return blocks.note("fit", f"It does not fit: {fits.obstacle(execution, limit)}", "warning")
    if needed.unknown:
        return blocks.note("fit", f"Cannot tell if it fits {room}: the memory needed is unknown.")
    return blocks.note(
        "fit", f"It fits {room}, with {format_bytes(limit - needed.least)} to spare."
    )
