"""A description under edit, and the edits that the editor and the widget's traits send."""

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple, TypeVar

from iree_insight.device import description, entries
from iree_insight.device.choose import choose, is_made_from, named, preset_of, system_of
from iree_insight.device.description import DeviceDesc, SystemDesc
from iree_insight.device.device import InvalidDevice, edited
from iree_insight.device.properties import PROPERTIES, TYPES
from iree_insight.errors import InsightError
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.view import Task, ViewState
from iree_insight.units import parse_bytes, plain_number

_UNDO_STEPS = 200


class Choice(NamedTuple):
    system: SystemDesc
    id: int

    @classmethod
    def of(cls, system: SystemDesc, id: int | None) -> "Choice":
        """From here on the `id` says which device is chosen, so a file's mark is dropped."""
        return cls(SystemDesc(system), choose(system, id).id)


@dataclass(frozen=True)
class Editing:
    """`baseline` is where the edits began. The steps of one `gesture`, a drag, undo as one."""

    now: Choice
    baseline: Choice
    history: tuple[Choice, ...] = ()
    gesture: object = None

    @classmethod
    def start(cls, system: SystemDesc, id: int | None = None) -> "Editing":
        first = Choice.of(system, id)
        return cls(first, first)

    @property
    def system(self) -> SystemDesc:
        return self.now.system

    @property
    def device(self) -> DeviceDesc:
        return self.system[self.now.id]

    @property
    def unedited(self) -> DeviceDesc:
        """What the chosen device was made from: one of the baseline, a preset, or else itself."""
        device, system = self.device, self.baseline.system
        if device.id in system and is_made_from(device, system[device.id]):
            return system[device.id]
        preset = preset_of(device)
        return preset.device.replace(ID=device.id) if preset else device

    def undone(self) -> "Editing":
        return Editing(self.history[-1], self.baseline, self.history[:-1]) if self.history else self

    def moved(self, system: SystemDesc, id: int | None, gesture: object = None) -> "Editing":
        now = Choice.of(system, id)
        if now == self.now:
            return self
        goes_on = gesture is not None and gesture == self.gesture
        history = self.history if goes_on else (*self.history, self.now)[-_UNDO_STEPS:]
        return Editing(now, self.baseline, history, gesture)


@dataclass(frozen=True, kw_only=True)
class DeviceState(ViewState):
    editing: Editing


D = TypeVar("D", bound=DeviceState)


def changed(editing: Editing, changes: Mapping[str, object]) -> Editing:
    """With these properties of the chosen device set. None removes one."""
    device = edited(editing.device, changes)
    return editing.moved(editing.system.replace(device), device.id)


def _set(editing: Editing, edit: Json) -> Editing:
    """The name is `ID:KEY`, so that an edit which waited its turn still reaches its own device."""
    id, _, key = str(edit["name"]).partition(":")
    device = editing.system[int(id)]
    if key == "ID":
        raise InsightError("An ID cannot be edited. Add a device, and remove this one.")
    try:
        device = edited(device, {key: _typed(key, edit["value"])})
    except InvalidDevice as error:
        # The message shows at the property, so it need not name the device.
        raise InsightError(error.reason) from None
    return editing.moved(editing.system.replace(device), editing.now.id, edit.get("gesture"))


def _typed(key: str, value: object) -> object:
    """What a person typed: nothing removes the property, and a size may have a unit."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if key in PROPERTIES:
        if PROPERTIES[key].kind != "text":
            text = plain_number(text)
        if PROPERTIES[key].unit == "bytes" and text[-1:].isalpha():
            return parse_bytes(text)
    return text or None


def _add_property(editing: Editing, edit: Json) -> Editing:
    key, value = (str(text).strip() for text in edit["value"])
    if not key or not value:
        raise InsightError("A new property needs a key and a value.")
    return _set(editing, {"name": f"{editing.now.id}:{key}", "value": value})


def _add_device(editing: Editing, edit: Json) -> Editing:
    """The value is a type, for a blank device, or a preset's name."""
    kind = edit["value"]
    id = next(number for number in count() if number not in editing.system)
    device = DeviceDesc(id, kind) if kind in TYPES else choose(named(kind)).replace(ID=id)
    return editing.moved(editing.system.replace(device), id)


def _remove_device(editing: Editing, edit: Json) -> Editing:
    gone = editing.system[edit["value"]]
    return editing.moved(SystemDesc(one for one in editing.system if one != gone), None)


def _pick(editing: Editing, edit: Json) -> Editing:
    return editing.moved(editing.system, edit["value"])


def _undo(editing: Editing, edit: Json) -> Editing:
    return editing.undone()


def _reset(editing: Editing, edit: Json) -> Editing:
    return editing.moved(*editing.baseline)


def _load(editing: Editing, edit: Json) -> Editing:
    """The browser sends the file's bytes, since the kernel may be on another machine."""
    name, content = edit["value"]
    try:
        system = description.parse(entries.text_of(base64.b64decode(content)))
    except InsightError as error:
        raise InsightError(f"{name}: {error}") from None
    return editing.moved(system, None)


def _assign_device(editing: Editing, edit: Json) -> Editing:
    value = edit["value"]
    if isinstance(value, DeviceDesc):
        return editing.moved(editing.system.replace(value), value.id)
    return _reset(editing, edit) if value is None else editing.moved(system_of(value), None)


def _assign_system(editing: Editing, edit: Json) -> Editing:
    system = system_of(edit["value"])
    return editing.moved(system, editing.now.id if editing.now.id in system else None)


_EDITS = {
    "device": _assign_device,
    "system": _assign_system,
    "set_property": _set,
    "add_property": _add_property,
    "add_device": _add_device,
    "remove_device": _remove_device,
    "pick_device": _pick,
    "undo_device": _undo,
    "reset_device": _reset,
    "load_device": _load,
}

TRAITS: Mapping[str, Callable[[DeviceState], Any]] = {
    "device": lambda state: state.editing.device,
    "system": lambda state: state.editing.system,
}


def edits(follow: Callable[[D, D], D | Task[D]]) -> dict[str, Callable[[D, Json], D | Task[D]]]:
    """The editor's edits. `follow` takes the states before and after one, and may start a task."""

    def apply(change: Callable[[Editing, Json], Editing], state: D, edit: Json) -> D | Task[D]:
        return follow(state, replace(state, editing=change(state.editing, edit)))

    return {name: partial(apply, change) for name, change in _EDITS.items()}
