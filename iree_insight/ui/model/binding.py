"""The function picker and the dimension sliders, and their edits. None of them compiles."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from iree_insight.derived import recently_derived
from iree_insight.errors import InsightError
from iree_insight.frames.summary import amounts
from iree_insight.interpret.allowed_sizes import AllowedSizes, smallest_sizes
from iree_insight.interpret.binding import Binding, rebind
from iree_insight.model.invocation import Invocation
from iree_insight.program.schema import Program
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.schema import Block, Control
from iree_insight.ui.core.view import Task
from iree_insight.ui.model.budget import is_batch
from iree_insight.ui.model.state import BindingKey, State
from iree_insight.units import parse_number

STOPS = sorted({base << shift for base in (1, 3) for shift in range(16)} - {3 << 14, 3 << 15})
"""1, 2, 3, 4, 6, 8, 12 and so on, up to 32,768."""
_MAX_SLIDERS = 12
_REST_S = 0.3
_AT_REST = ("overview", "listing", "allocations", "inside")
"""The tab and the blocks that are built from `State.at_rest`."""


def controls(state: State) -> list[Block]:
    invocation, items = state.invocation, []
    if len(invocation.model.functions) > 1:
        names = {name: name for name in invocation.model.functions}
        items.append(
            blocks.control(
                "select", "Function", invocation.function, edit="function", options=names
            )
        )
    dims = invocation.dims
    items += [
        blocks.control(
            "slider",
            name,
            size,
            edit="dim",
            name=name,
            stops=[None, *_stops(invocation, name)],
            placeholder="unbound",
        )
        for name, size in list(dims.items())[:_MAX_SLIDERS]
    ]
    items += _scalars(invocation)
    hidden = len(dims) - _MAX_SLIDERS
    caption = f"Set the other {hidden:,} dimensions with at()." if hidden > 0 else ""
    if not state.live and None in dims.values():
        caption = "To see sizes in a report, bind its dimensions: --at NAME=N, or at(dims=…)."
    return [blocks.controls("binding", items, caption=caption)] if items else []


def _stops(invocation: Invocation, name: str) -> list[int]:
    entry = invocation.execution.entry
    if entry is None or not entry.guards:
        return STOPS
    others = rebind(invocation.program, invocation.binding, dims={name: None})
    return _allowed_stops(invocation.program, BindingKey.of(others), name)


@recently_derived
def _allowed_stops(program: Program, others: BindingKey, name: str) -> list[int]:
    return AllowedSizes(program, others.binding(), [name]).near(STOPS)


def _scalars(invocation: Invocation) -> list[Control]:
    """A box for each scalar argument that has a value, or that an unknown figure waits for."""
    entry, values = invocation.execution.entry, invocation.binding.values
    wanted = {
        name
        for one in amounts(invocation.execution).values()
        if one.unknown
        for name in one.unknown.names
    }
    return [
        blocks.control(
            "text", one.name, values.get(at), edit="value", name=str(at), placeholder="unbound"
        )
        for at, one in enumerate(entry.arguments if entry else ())
        if not one.is_tensor and (at in values or one.name in wanted)
    ]


def set_function(state: State, edit: Json) -> State:
    """A function comes back with the sizes and values that it was left with."""
    now, invocation = state.invocation.binding, state.invocation.at(function=edit["value"])
    if invocation.function == now.function:
        return state
    left = {one.function: one for one in (*state.left, now) if one.dims or one.values}
    if earlier := left.pop(invocation.function, None):
        with suppress(InsightError):  # The source may have changed since.
            invocation = invocation.with_binding(earlier)
    kept = tuple(left.values())
    return replace(state, invocation=invocation, left=kept, dimension=None, dimension_chosen=False)


def set_dim(state: State, edit: Json) -> State | Task[State]:
    """One slider is enough to see sizes: the unbound dimensions start at their smallest.

    Until the user chooses what grows or types a budget, the curve follows the slider that moved
    last, unless that is the batch's. What would slow a drag waits until the slider rests.
    """
    name, size = edit["name"], edit["value"]
    if isinstance(size, str):
        text, size = size, parse_number(size) if size.strip() else None
        if isinstance(size, float):
            raise InsightError(f"{name} must be a whole number, not {text!r}.")
    invocation = state.invocation.at(dims={name: size})
    if size is not None:
        unbound = smallest_sizes(invocation.program, invocation.binding, invocation.free_dims)
        with suppress(InsightError):
            invocation = invocation.at(dims=unbound) if unbound else invocation
    stays = state.dimension_chosen or state.budget_bytes is not None or is_batch(name)
    moved = replace(state, invocation=invocation, dimension=state.dimension if stays else name)
    if not edit.get("sliding"):
        return moved

    def rest(now: State) -> State:
        return replace(now, before_drag=None)

    moved = replace(moved, before_drag=state.before_drag or state.invocation)
    return Task(moved, "rest", "", lambda _: rest, _AT_REST, _REST_S, rest)


def set_value(state: State, edit: Json) -> State:
    position, text = int(edit["name"]), str(edit["value"]).strip()
    old = state.invocation.binding
    values = {at: value for at, value in old.values.items() if at != position}
    if text:
        values[position] = parse_number(text)
    return replace(
        state,
        invocation=Invocation.of(state.invocation.model).with_binding(
            Binding(old.function, old.dims, values)
        ),
    )


def set_shapes(state: State, edit: Json) -> State:
    value, at = edit["value"], state.invocation.at
    return replace(
        state, invocation=at(dims=value) if isinstance(value, Mapping) else at(shapes=value)
    )
