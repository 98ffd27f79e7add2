"""A description under edit, in the state value and in a file."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import msgspec

from iree_insight.device.description import SystemDesc, parse
from iree_insight.errors import InsightError
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.view import Task
from iree_insight.ui.device.editing import Choice, D, DeviceState, Editing


def choices(first: DeviceState, state: DeviceState) -> Iterator[Json]:
    """The edit names the description that it began from."""
    if state.editing.now != first.editing.now:
        system, id = state.editing.now
        began = [*_packed(first.editing.now)]
        yield {"edit": "description", "value": [system.to_json(), id], "began": began}


def set_description(follow: Callable[[D, D], D | Task[D]], state: D, edit: Json) -> D | Task[D]:
    """This is refused if the dashboard now begins from another device.

    The user has then changed the device's setting or its file, and that is the newer wish. A change
    to one of the file's other devices wins only over the edits of that device.
    """
    (text, id), (first_text, first_id) = edit["value"], edit["began"]
    began, now = parse(first_text), state.editing.system
    if began[first_id] != state.editing.device:
        raise InsightError("The device has been changed since it was edited.")
    newer = [one for one in now if one not in began]
    outdated = {one.id for one in (*newer, *began) if one not in now or one not in began}
    system = SystemDesc([*newer, *(one for one in parse(text) if one.id not in outdated)])
    editing = state.editing.moved(system, id if id in system else None)
    return follow(state, replace(state, editing=editing))


class SavedEditing(msgspec.Struct, frozen=True):
    """Each is a system as JSON, and the ID of its chosen device."""

    now: tuple[str, int]
    baseline: tuple[str, int]


def pack(editing: Editing) -> SavedEditing:
    return SavedEditing(_packed(editing.now), _packed(editing.baseline))


def unpack(saved: SavedEditing) -> Editing:
    """Undo goes back to the baseline in one step."""
    baseline, now = ((parse(text), id) for text, id in (saved.baseline, saved.now))
    return Editing.start(*baseline).moved(*now)


def _packed(choice: Choice) -> tuple[str, int]:
    return choice.system.to_json(), choice.id
