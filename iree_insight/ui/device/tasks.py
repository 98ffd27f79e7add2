"""The edits of an analysis that need a tool, which runs in the background.

A compile runs only for another target. A check runs once the user has asked for it or has edited
its property, and from then on follows the description.
"""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from iree_insight.cost.generated import known_codes
from iree_insight.cost.refit import refitted
from iree_insight.cost.settings import other_settings
from iree_insight.device import checks
from iree_insight.device.choose import choose
from iree_insight.device.description import DeviceDesc
from iree_insight.device.flags import target_flags
from iree_insight.errors import InsightError
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Measurement
from iree_insight.model.recipe import Recipe
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.view import Task
from iree_insight.ui.device.editing import changed
from iree_insight.ui.model.state import State

DEBOUNCE_S = 0.4
OF_THE_PROGRAM = ("headline", "times", "roofline", "losses", "accuracy", "largest", "kernel-times")
Fold = Callable[[State], State]


class _Work(NamedTuple):
    """The compile and the checks that the edited description needs, and that have not run yet."""

    flags: tuple[str, ...] | None = None
    limits: checks.Limits | None = None
    accesses: bool = False


def _recipe(state: State) -> Recipe:
    editing, first = state.editing, state.first.model.recipe
    # The first compile's target may have come from the source itself, with no flag.
    as_at_first = target_flags(editing.device) == target_flags(choose(*editing.baseline))
    return first if as_at_first else first.with_device(*editing.now)


def is_for_another_target(state: State) -> bool:
    return _recipe(state).request().flags != state.invocation.model.recipe.request().flags


def _work(state: State) -> _Work:
    limits = checks.limits_of(state.editing.device)
    done = state.canonical is not None and state.canonical[0] == limits
    return _Work(
        _recipe(state).request().flags if is_for_another_target(state) else None,
        limits if "canonicalize" in state.checks and not done else None,
        "widths" in state.checks and state.accesses is None,
    )


def follow(before: State, after: State) -> State | Task[State]:
    """An edit that calls for the same work as before leaves a running task alone."""
    old, new = before.editing.device, after.editing.device
    asked = set(after.checks)
    if old.id == new.id:
        if checks.limits_of(old) != checks.limits_of(new):
            asked.add("canonicalize")
        if old.type == new.type == "GPU" and checks.width_limit(old) != checks.width_limit(new):
            asked.add("widths")
    after = replace(after, checks=frozenset(asked), device_edited=True)
    return after if _work(after) == _work(before) else _task(after, DEBOUNCE_S)


def run_tool(state: State, edit: Json) -> Task[State]:
    """A button's edit. The name is a check's, or `compile`."""
    return _task(replace(state, checks=state.checks | {str(edit["name"])} - {"compile"}), 0)


def _task(state: State, delay_s: float) -> Task[State]:
    """Makes the task for the work that is due. With none due, it only cancels the running task."""
    work, invocation = _work(state), state.invocation

    def run(_cancelled: threading.Event) -> Fold:
        compiled, recipe = None, _recipe(state)
        if work.flags:
            compiled = (
                state.first if recipe is state.first.model.recipe else invocation.recompile(recipe)
            )
        limits = work.limits
        canonical = limits and (limits, checks.canonicalized(invocation.model.request(), limits))
        accesses = checks.buffer_accesses(invocation.model.request()) if work.accesses else None

        def fold(now: State) -> State:
            if compiled is not None:
                now = now.recompiled(compiled)
            found = now.accesses if accesses is None else accesses
            return replace(now, canonical=canonical or now.canonical, accesses=found)

        return fold

    steps = [
        (work.flags, "Compiling for the new target", OF_THE_PROGRAM),
        (work.limits, "Canonicalizing", ("canonical", "canonical-ops")),
        (work.accesses, "Checking widths", ("widths",)),
    ]
    label = next((label for wanted, label, _ in steps if wanted), "Stopping")
    dimmed = [id for wanted, _, ids in steps if wanted for id in ids]
    return Task(state, "device", label, run, dimmed, delay_s if dimmed else 0)


def without_code(state: State) -> list[tuple[Invocation, DeviceDesc]]:
    """Of the call on screen and those that it is compared with, the ones whose code is missing."""
    editing, call = state.editing, state.invocation
    first = call if call.program is state.first.program else state.first
    calls = [(call, editing.device), (first, choose(*editing.baseline))]
    if target_flags(editing.unedited) == target_flags(editing.device):
        calls.append((call, editing.unedited))
    return [one for one in dict.fromkeys(calls) if known_codes(*one) is None]


def can_measure(state: State) -> bool:
    """A GPU's program can be tried too: the run says so if this machine has no such device."""
    is_for_gpu = not all(target.is_cpu for target in state.invocation.program.targets)
    return state.live and (state.editing.device.type == "GPU") == is_for_gpu


def outdated(state: State) -> str:
    """The settings of the measurement that are not the device's, if there are any."""
    invocation, taken = state.invocation, state.invocation.measurement
    return "; ".join(other_settings(invocation, taken, state.editing.device)) if taken else ""


def run_fit(state: State, edit: Json) -> Task[State]:
    """The fit is one more edit, which Undo takes back. Any edit made meanwhile wins over it."""
    device, measurement = state.editing.device, state.invocation.measurement
    if settings := outdated(state):
        raise InsightError(f"The measurement was taken with other settings: {settings}.")
    taken = measurement or Measurement(state.invocation.binding, ())

    def run(_cancelled: threading.Event) -> Fold:
        fitted = refitted(state.invocation, taken, device)

        def fold(now: State) -> State:
            if now.editing.device != device:
                return now
            return replace(now, editing=changed(now.editing, fitted.properties))

        return fold

    return Task(state, "fit", "Fitting", run, ("times", "accuracy", "largest"))
