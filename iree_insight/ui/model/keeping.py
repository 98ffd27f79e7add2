"""The state of an analysis's dashboard, in the state value and in a file."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from iree_insight.device.checks import Access, Canonicalized, Limits
from iree_insight.errors import InsightError
from iree_insight.interpret.binding import Binding
from iree_insight.model import saved
from iree_insight.model.attachments import json_safe
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Measurement
from iree_insight.model.trial import Trial
from iree_insight.program.storage import Stored
from iree_insight.toolchain import cache
from iree_insight.toolchain.stored_flags import refused_for_iree
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.device import keeping as device
from iree_insight.ui.model import codegen, history, reference, tuner
from iree_insight.ui.model.state import State
from iree_insight.verify.results import call_key


def choices(first: State, state: State) -> Iterator[Json]:
    before, now = first.invocation, state.invocation
    same = now.function == before.function
    if not same:
        yield {"edit": "function", "value": now.function}
    sizes = {k: size for k, size in now.dims.items() if size != (before.dims[k] if same else None)}
    if sizes:
        yield {"edit": "shapes", "value": sizes}
    values, old = now.binding.values, before.binding.values if same else {}
    for position in sorted(values.keys() | old.keys()):
        if values.get(position) != old.get(position):
            yield {"edit": "value", "name": str(position), "value": str(values.get(position, ""))}
    if state.left or not same:
        yield {"edit": "left", "value": state.left}
    if state.dimension is not None:
        yield {"edit": "vary", "value": state.dimension, "chosen": state.dimension_chosen}
    if state.budget_bytes is not None:
        yield {"edit": "budget", "value": str(state.budget_bytes)}
    yield from device.choices(first, state)
    for name in sorted(state.checks):
        yield {"edit": "run_tool", "name": name}


def outcomes(state: State) -> Iterator[Json]:
    """Times cannot be taken again, so they go as data. A trial's compile is in the cache."""
    invocation = state.invocation
    for measurement in invocation.model.measurements:
        yield {"edit": "measurement", "value": measurement, "compile": _compile_of(invocation)}
    for name, kind in reference.KINDS.items():
        if (result := invocation.model.attachments.find(kind, call_key(invocation))) is not None:
            value = json_safe(msgspec.to_builtins(result))
            yield {"edit": "referenced", "name": name, "value": value, "call": _call_of(invocation)}
    yield from codegen.outcomes(state)
    if (kept := tuner.kept_for(invocation)) is not None:
        value = msgspec.to_builtins(tuner.summary_of(kept))
        yield {"edit": "referenced", "name": "tune", "value": value, "call": _call_of(invocation)}
    for trial in invocation.model.trials:
        yield {"edit": "trial", "value": trial, "compile": _compile_of(invocation)}
    for rule, tried in _trials(state).items():
        recipe = tried.model.recipe
        compiled = {"flags": [*recipe.flags], "rewrites": [*recipe.source.rewrites]}
        yield {"edit": "try", "name": rule, **compiled}
    yield from history.outcomes(state)


def set_left(state: State, edit: Json) -> State:
    return replace(state, left=msgspec.convert(edit["value"], tuple[Binding, ...], str_keys=True))


def add_trial(state: State, edit: Json) -> State:
    if edit["compile"] != _compile_of(state.invocation):
        raise InsightError("The trial is of another compile.")
    trial = msgspec.convert(edit["value"], Trial, str_keys=True)
    if refused := refused_for_iree(saved.flags_run_by(trial)):
        raise InsightError(
            f"The trial has {refused[:300]}, which is not known to do no more than shape the "
            "compile. To compile with it, give it to analyze(..., flags=[...])."
        )
    log = state.invocation.model.trials
    if log.find(trial.binding, trial.candidate) is None:
        log.add(trial)
    return state


def add_measurement(state: State, edit: Json) -> State:
    if edit["compile"] != _compile_of(state.invocation):
        raise InsightError("The measurement is of another compile.")
    # The keys of a binding's values are numbers, which JSON has made text.
    measurement = msgspec.convert(edit["value"], Measurement, str_keys=True)
    log = state.invocation.model.measurements
    if log.find(measurement.binding) is None:
        log.add(measurement)
    return state


def add_result(state: State, edit: Json) -> State:
    """That of `verify`, `benchmark` or a tuning."""
    invocation, kind = state.invocation, {**reference.KINDS, "tune": tuner.TUNING}[edit["name"]]
    if edit["call"] != _call_of(invocation):
        raise InsightError("The result is of another compile, or of other shapes.")
    result = msgspec.convert(edit["value"], kind.schema, strict=False)
    if isinstance(result, tuner.Kept):  # Write folder would compile whatever else it brought.
        result = tuner.summary_of(result)
    invocation.model.attachments.get(kind, call_key(invocation), lambda: result)
    return state


def _call_of(invocation: Invocation) -> list[str]:
    return [*_compile_of(invocation), str(cache.key(call_key(invocation)))]


def _compile_of(invocation: Invocation) -> list[str]:
    made = invocation.program.provenance
    pins = (f"{name}={size}" for name, size in made.pin.items())
    others = [f"{function}={one.digest}" for function, one in made.others.items()]
    return [made.sha256, *others, *made.flags, *pins, *made.rewrites]


def _trials(state: State) -> dict[str, Invocation]:
    """The trials that show: those of the compile on screen."""
    program = state.invocation.program
    return {rule: tried for rule, (base, tried) in state.trials.items() if base.program is program}


class SavedState(msgspec.Struct, frozen=True, omit_defaults=True):
    """`first` and `compiled` are absent where they are the compile of the result itself."""

    editing: device.SavedEditing
    binding: Binding
    first: saved.Saved | None = None
    compiled: saved.Saved | None = None
    dimension: str | None = None
    budget_bytes: int | None = None
    checks: frozenset[str] = frozenset()
    canonical: tuple[Limits, Canonicalized] | None = None
    accesses: list[Access] | None = None
    trials: dict[str, saved.Saved] = {}
    dimension_chosen: bool = False
    left: tuple[Binding, ...] = ()


def pack(state: State, own: Invocation | None = None) -> SavedState:
    """`own` is the invocation that the file holds already. By default it is the one on screen."""
    program = (own or state.invocation).program
    first, compiled = (
        None if one.program is program else saved.pack(one)
        for one in (state.first, state.invocation)
    )
    return SavedState(
        editing=device.pack(state.editing),
        binding=state.invocation.binding,
        first=first,
        compiled=compiled,
        dimension=state.dimension,
        dimension_chosen=state.dimension_chosen,
        left=state.left,
        budget_bytes=state.budget_bytes,
        checks=state.checks,
        canonical=state.canonical,
        accesses=state.accesses,
        trials={rule: saved.pack(tried) for rule, tried in _trials(state).items()},
    )


def unpack(state: State, file: Stored) -> State:
    return restored(state, file.decode(SavedState), file)


def restored(state: State, kept: SavedState, file: Stored) -> State:
    first, compiled = (
        state.invocation if one is None else saved.unpack(one, file.path)
        for one in (kept.first, kept.compiled)
    )
    invocation = Invocation.of(compiled.model).with_binding(kept.binding)
    return replace(
        state,
        invocation=invocation,
        first=first,
        editing=device.unpack(kept.editing),
        dimension=kept.dimension,
        dimension_chosen=kept.dimension_chosen,
        left=kept.left,
        budget_bytes=kept.budget_bytes,
        checks=kept.checks,
        canonical=kept.canonical,
        accesses=kept.accesses,
        trials={k: (invocation, saved.unpack(one, file.path)) for k, one in kept.trials.items()},
    )
