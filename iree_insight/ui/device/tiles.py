"""The figures at the top of the Device tab."""

import math
from collections import defaultdict

from iree_insight.cost.code import price
from iree_insight.cost.estimate import best_estimate, estimate, total_s
from iree_insight.cost.generated import known_codes
from iree_insight.derived import recently_derived
from iree_insight.device.choose import assumed_keys, choose
from iree_insight.device.description import DeviceDesc
from iree_insight.device.flags import target_flags
from iree_insight.device.text import title_with_cores
from iree_insight.errors import InsightError
from iree_insight.model.invocation import Invocation
from iree_insight.ui.core import blocks
from iree_insight.ui.core.schema import Tile
from iree_insight.ui.device import charts, tasks
from iree_insight.ui.device.costs import Costs, change_text, shares_text
from iree_insight.ui.model.state import BindingKey, State
from iree_insight.units import format_seconds, plural


def why_unknown(state: State, costs: Costs) -> str:
    if not costs.unknown:
        return ""
    if unseen := state.invocation.execution.unseen("call").commands:
        return f"The call's time {unseen.reason}."
    unbound = [name for name, size in state.invocation.dims.items() if size is None]
    advice = f"Bind {', '.join(unbound)}." if unbound else "A size or a count is unknown."
    return f"No estimate for {plural(costs.unknown, 'command')}. {advice}"


def tiles(state: State, costs: Costs) -> list[Tile]:
    device, total = state.editing.device, costs.predicted_s
    measurement = state.invocation.measurement
    assumed = assumed_keys(device)
    if device.type != "GPU" and costs.from_code and all(row.from_code for row in costs.rows):
        assumed &= frozenset(price.KEYS)  # No other figure is read.
    basis = "an estimate from the generated code" if costs.from_code else "a rough estimate"
    basis += f", on {plural(len(assumed), 'assumed figure')}" if assumed else ""
    if costs.unknown:
        basis = why_unknown(state, costs)
    elif device.type != "CPU":
        basis += f"; unvalidated on a {device.type}"
    at_least = "≥ " if costs.unknown else ""
    time = None if costs.unknown and not total else at_least + format_seconds(total)
    return [
        blocks.tile("Predicted time", time, exact=f"{total:.6g} s", detail=basis),
        *(_changes(state, costs) if state.live or _is_edited(state) else []),
        _bound_by(costs),
        *([_measured(state, costs)] if tasks.can_measure(state) or measurement else []),
    ]


@recently_derived
def _predicted_s(
    invocation: Invocation, key: BindingKey, device: DeviceDesc, from_code: bool
) -> float | None:
    """The time of a call with the binding `key`, or None if it cannot be estimated."""
    if key != BindingKey.of(invocation.binding):
        try:
            invocation = invocation.with_binding(key.binding())
        except InsightError:
            return None
    return total_s((best_estimate if from_code else estimate)(invocation, device))


def _is_edited(state: State) -> bool:
    return state.editing.device != choose(*state.editing.baseline)


def _changes(state: State, costs: Costs) -> list[Tile]:
    """On another device than the baseline, the effect of its edits has a tile of its own."""
    editing, label = state.editing, "Against the baseline"
    if not _is_edited(state):
        return [blocks.tile(label, "no change", detail="the device is not edited")]
    key, baseline = BindingKey.of(state.invocation.binding), choose(*editing.baseline)
    same_compile = state.invocation.program is state.first.program
    first = state.invocation if same_compile else state.first
    before, after = _like_for_like(state, costs, first, key, baseline)
    unedited = editing.unedited
    if unedited == baseline:
        return [_change(label, after, before, "this device before your edits")]
    found = [_change(label, after, before, f"another device, {title_with_cores(baseline)},")]
    if unedited != editing.device and target_flags(unedited) == target_flags(editing.device):
        before, after = _like_for_like(state, costs, state.invocation, key, unedited)
        found.append(_change("Effect of your edits", after, before, "without them it"))
    return found


def _like_for_like(
    state: State, costs: Costs, other: Invocation, key: BindingKey, device: DeviceDesc
) -> tuple[float | None, float | None]:
    """The other call's time and that on screen. Both are rough unless both have their code."""
    sides = (other, device), (state.invocation, state.editing.device)
    with_code = [known_codes(*side) is not None for side in sides]
    now = None if costs.unknown else costs.predicted_s
    if with_code == [False, True]:
        now = _predicted_s(state.invocation, key, state.editing.device, False)
    return _predicted_s(other, key, device, all(with_code)), now


def _change(label: str, after: float | None, before: float | None, subject: str) -> Tile:
    if not before or after is None:
        return blocks.tile(label, None)
    ratio = after / before
    change = change_text(ratio)
    if abs(ratio - 1) < 0.001:
        change = "no change" if math.isclose(ratio, 1) else "under 0.1%"
    elif not 0.5 < ratio < 2:
        change = f"{max(ratio, 1 / ratio):,.1f}× {'slower' if ratio > 1 else 'faster'}"
    return blocks.tile(label, change, detail=f"{subject} takes {format_seconds(before)}")


def _bound_by(costs: Costs) -> Tile:
    if costs.unknown or not costs.rows:
        return blocks.tile("Mostly bound by", None)
    seconds: defaultdict[str, float] = defaultdict(float)
    for row in costs.rows:
        for limit, part in row.seconds_by_bound.items():
            seconds[limit] += part
    largest = max(seconds, key=seconds.__getitem__)
    return blocks.tile("Mostly bound by", largest, detail=shares_text(seconds))


def _measured(state: State, costs: Costs) -> Tile:
    if (taken := state.invocation.measurement) and (settings := tasks.outdated(state)):
        then = sum(timing.measured_s or 0 for timing in taken.timings)
        detail = f"{format_seconds(then)} with {settings}"
        return blocks.tile("Measured time", "other settings", detail=detail)
    total = sum(row.measured_s or 0 for row in costs.rows)
    if not total:
        return blocks.tile("Measured time", "not measured")
    detail = f"a kernel's median error is {charts.median_error(costs.rows):.0%}"
    return blocks.tile(
        "Measured time", format_seconds(total), exact=f"{total:.6g} s", detail=detail
    )
