"""The Device tab: the editor, beside what the cost model makes of the device."""

from pathlib import PurePath

from iree_insight.cost.effects import remarks
from iree_insight.cost.estimate import roofs
from iree_insight.cost.generated import known_codes
from iree_insight.device.choose import choose, completed, nearest_preset
from iree_insight.device.device import edited
from iree_insight.device.flags import no_effect, target_flags
from iree_insight.device.host import default_cores
from iree_insight.device.properties import PROPERTIES
from iree_insight.device.text import title, value_text
from iree_insight.frames.sources import provenance_facts
from iree_insight.ui.core import blocks
from iree_insight.ui.core.schema import Block
from iree_insight.ui.core.table import ABSENT, SOURCE, Column, table
from iree_insight.ui.device import charts, tasks
from iree_insight.ui.device.check_results import check_results
from iree_insight.ui.device.costs import Costs, costs_of
from iree_insight.ui.device.editor import editor, label_of
from iree_insight.ui.device.gains import leading_properties
from iree_insight.ui.device.roofline import roofline
from iree_insight.ui.device.tiles import tiles, why_unknown
from iree_insight.ui.model.state import State
from iree_insight.units import plural


def needs(state: State) -> object:
    results = state.canonical, state.accesses
    lacking = len(tasks.without_code(state))
    return (
        state.invocation,
        state.invocation.measurement,
        state.editing,
        results,
        lacking,
        state.sliding,
    )


def device(state: State) -> list[Block]:
    editing, flags = state.editing, state.invocation.model.recipe.flags
    said = remarks(state.invocation, editing.unedited, editing.device) | _target_remarks(state)
    below = check_results(state)
    leading = leading_properties(state.at_rest.invocation, editing.unedited, editing.device)
    panel = editor(
        editing, live=state.live, below=below, flags=flags, remarks=said, gains=leading, span=5
    )
    costs = costs_of(state.invocation, editing.device)
    top = [blocks.tiles("times", tiles(state, costs), small=True)]
    if not costs.rows or (costs.unknown and None in state.invocation.dims.values()):
        text = why_unknown(state, costs) or "This call sends no command to a device."
        nothing = blocks.note("roofline", text, "empty", title="Roofline", span=7)
        return [*top, panel, nothing, *_target(state), *_others(state)]
    return [
        *top,
        panel,
        roofline(costs, roofs(editing.device), roofs(choose(*editing.baseline)), span=7),
        charts.losses(costs, span=7),
        *_target(state),
        *_measuring(state),
        *charts.accuracy(costs),
        _table(costs),
        blocks.source(),
        *_others(state),
    ]


def _target_remarks(state: State) -> dict[str, str]:
    """A target acts through the compile, and picks the preset that gives the assumed figures."""
    before, device = state.editing.unedited, state.editing.device
    if target_flags(before) == target_flags(device):
        return {}
    if tasks.is_for_another_target(state):
        text = "The program changes only when you compile for this device."
    elif known_codes(state.invocation, device) is None:
        text = "It changes the generated code, which a rough estimate does not read."
    else:
        return {}
    flags = state.invocation.model.recipe.flags
    undone = {
        key: before.get(key)
        for key, known in PROPERTIES.items()
        if known.group == "Target"
        and before.get(key) != device.get(key)
        and not no_effect(device, key, flags)
    }
    old, (new, assumed) = completed(edited(device, undone))[0], completed(device)
    if any(old.get(key) != new[key] for key in assumed):
        text = f"It moves the assumed figures, which come from {nearest_preset(device)}. {text}"
    return dict.fromkeys(undone, text)


def _target(state: State) -> list[Block]:
    if not tasks.is_for_another_target(state):
        return []
    target = provenance_facts(state.invocation.program).get("Target", "another target")
    text = f"The figures are for the program that was compiled for {target}."
    button = blocks.control("button", "Compile for this device", edit="run_tool", name="compile")
    return [blocks.controls("target", [button], caption=text)]


def _measuring(state: State) -> list[Block]:
    device, measurement = state.editing.device, state.invocation.measurement
    if not tasks.can_measure(state):
        return []
    text = "Finishes the compile, and times each kernel on this machine with generated inputs."
    if measurement and measurement.profile:
        text = f"The times are those of {PurePath(measurement.profile).name}."
    if outdated := tasks.outdated(state):
        text = f"The measurement was taken with other settings ({outdated}), so it is not compared."
    elsewhere = measurement and measurement.profile
    usable = default_cores()
    if not elsewhere and device.type == "CPU" and usable < device.get("NUM_CORES", 1):
        text += f" A run here uses {plural(usable, 'core')}, so set Cores to {usable} to compare."
    buttons = [
        blocks.control("button", "Measure again" if measurement else "Measure", edit="measure")
    ]
    if measurement and not outdated:
        buttons.append(blocks.control("button", "Fit the device to it", edit="fit_device"))
    return [blocks.controls("measure", buttons, caption=text)]


def _table(costs: Costs) -> Block:
    unmeasured = all(row.measured_s is None for row in costs.rows)
    derived = ("bound", "lost_s", "interval", "largest_term", "method")
    rows = [vars(row) | {key: getattr(row, key) for key in derived} for row in costs.rows]
    doubts = {row.unvalidated for row in costs.rows}
    validated, shared = not any(doubts), len(doubts) == 1
    columns = [
        Column("name", "Kernel", "code", choose="kernel"),
        Column("kind", "Kind"),
        Column("runs", "Runs", "count"),
        Column("largest_term" if costs.from_code else "bound", "Bound by"),
        Column("predicted_s", "Predicted", "seconds", bar=True),
        Column("method", "Method", hidden=not costs.is_rough),
        Column("interval", "Likely range"),
        Column("measured_s", "Measured", "seconds", missing=ABSENT, hidden=unmeasured, bar=True),
        Column("roof_s", "At the roof", "seconds"),
        Column("lost_s", "Lost", "seconds", bar=True),
        Column("unvalidated", "In doubt because", missing=ABSENT, hidden=validated or shared),
        SOURCE,
    ]
    caption = "Times are for all runs in one call. In validation, nine in ten fell in their range."
    if shared and not validated:
        caption += f" That may not hold here, as {doubts.pop()}."
    order = "lost_s" if costs.can_rank else None
    return table(
        "kernel-times", rows, columns, title="Kernels", caption=caption, largest_first=order
    )


def _others(state: State) -> list[Block]:
    """A report has no picker, so it lists the rest of the description."""
    editing = state.editing
    return [
        blocks.facts(
            f"device-{one.id}",
            {label_of(key): value_text(key, one[key]) for key in one},
            title=title(one),
            span=6,
        )
        for one in editing.system
        if not state.live and one != editing.device
    ]
