"""The figures at the top of the Device tab."""

import math
from collections import defaultdict

from iree_insight.cost.code import price
from iree_insight.cost.estimate import best_estimate, estimate, rough_dispatches, total_s
from iree_insight.cost.generated import known_codes
from iree_insight.derived import recently_derived
from iree_insight.device.choose import assumed_keys, choose
from iree_insight.device.description import DeviceDesc
from iree_insight.device.flags import codegen_flags, target_flags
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
    basis = "an estimate from the generated code"
    if costs.is_rough:
        basis = "a partly rough estimate" if costs.from_code else "a rough estimate"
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
) -> tuple[float | None, bool]:
    """The time of a call with the binding `key` if it can be estimated, and whether it is rough."""
    if key != BindingKey.of(invocation.binding):
        try:
            invocation = invocation.with_binding(key.binding())
        except InsightError:
            return None, False
    frame = (best_estimate if from_code else estimate)(invocation, device)
    return total_s(frame), bool(rough_dispatches(frame))


def _is_edited(state: State) -> bool:
    return state.editing.device != choose(*state.editing.baseline)


def _changes(state: State, costs: Costs) -> list[Tile]:
    """On another device than the baseline, the effect of its edits has a tile of its own."""
    editing, label = state.editing, "Against the baseline"
    if not _is_edited(state):
        return [blocks.tile(label, "no change", detail="the device is not edited")]
    baseline = choose(*editing.baseline)
    same_compile = state.invocation.program is state.first.program
    first = state.invocation if same_compile else state.first
    unedited = editing.unedited
    if unedited == baseline:
        return [_against(label, state, costs, first, baseline, "this device before your edits")]
    other = f"another device, {title_with_cores(baseline)},"
    found = [_against(label, state, costs, first, baseline, other)]
    if unedited != editing.device and target_flags(unedited) == target_flags(editing.device):
        label, call = "Effect of your edits", state.invocation
        found.append(_against(label, state, costs, call, unedited, "without them it"))
    return found


def _against(
    label: str, state: State, costs: Costs, other: Invocation, device: DeviceDesc, subject: str
) -> Tile:
    """The time on screen against the other call's, if the two estimates are of one kind."""
    has_code = known_codes(state.invocation, state.editing.device) is not None
    with_code = has_code and known_codes(other, device) is not None
    key = BindingKey.of(state.invocation.binding)
    before, was_rough = _predicted_s(other, key, device, with_code)
    if not before or costs.unknown:
        return blocks.tile(label, None)
    takes = f"{subject} takes {format_seconds(before)}"
    takes += ", by a rough estimate" if was_rough else ""
    # Two rough estimates show what a figure does to one program, but not which code is faster.
    same_flags = codegen_flags(device) == codegen_flags(state.editing.device)
    same_code = same_flags and other.program is state.invocation.program and has_code == with_code
    if (was_rough or costs.is_rough) and not same_code:
        return blocks.tile(label, "not compared", detail=takes)
    return blocks.tile(label, _change(costs.predicted_s / before), detail=takes)


def _change(ratio: float) -> str:
    if abs(ratio - 1) < 0.001:
        return "no change" if math.isclose(ratio, 1) else "under 0.1%"
    if not 0.5 < ratio < 2:
        return f"{max(ratio, 1 / ratio):,.1f}× {'slower' if ratio > 1 else 'faster'}"
    return change_text(ratio)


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
    detail = (
        f"the sum of the commands; a kernel's median error is {charts.median_error(costs.rows):.0%}"
    )
    return blocks.tile(
        "Measured time", format_seconds(total), exact=f"{total:.6g} s", detail=detail
    )
