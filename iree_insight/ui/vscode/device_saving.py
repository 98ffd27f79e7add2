"""What to write when a dashboard's devices are saved, so that no other device is lost."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from iree_insight.device import description, dlti, entries
from iree_insight.device.choose import choose, is_made_from
from iree_insight.device.description import DeviceDesc, SystemDesc, with_default
from iree_insight.device.device import edited, record_of
from iree_insight.device.text import title
from iree_insight.errors import InsightError
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.device.editing import Editing

# What the settings for matrix code put into a device. The keys of a group mean something together.
_FROM_SETTINGS = (("TARGET_TRIPLE", "TARGET_CPU"), ("MAX_VECTOR_WIDTH",))


class DeviceSaver:
    """One dashboard's saves. It remembers them, so that a second save updates the first."""

    def __init__(self) -> None:
        self._written: dict[tuple[Path, DeviceDesc], int] = {}

    def plan(
        self, text: str, path: Path, editing: Editing | None, described: DeviceDesc | None
    ) -> Json | None:
        """The `text` to write and, if the file has `others`, the text that has `kept` them too.

        `described` is the first device before any setting changed it. The result is None if `text`
        is no description.
        """
        try:
            shown = description.parse(text)
        except InsightError:
            return None

        def printed(system: SystemDesc) -> str:
            return system.to_json() if text.startswith("[") else dlti.in_module(system.to_dlti())

        def bare(device: DeviceDesc) -> DeviceDesc:
            return _without_settings(device, editing, described)

        new = with_default(map(bare, shown), choose(shown).id)
        try:
            old = description.parse(entries.read_text(path))
        except InsightError:  # There is no such file, or it is no description.
            old = new
        ids: dict[int, int] = {}
        for device in shown:
            versions = [*map(bare, _versions(device, editing))]
            for stored in old:
                is_ours = self._written.get((path, stored)) == device.id or stored in versions
                if is_ours and stored.id not in ids.values():
                    ids[device.id] = stored.id
        others = [one for one in old if one.id not in ids.values()]
        free = (number for number in count() if number not in old and number not in new)
        for device in new:
            if device.id not in ids:
                ids[device.id] = next(free) if device.id in old else device.id
        placed = {one.id: edited(one, {"ID": ids[one.id]}) for one in new}
        for id, device in placed.items():
            self._written[path, device] = self._written[path, new[id]] = id
        if not others:
            return {"text": printed(new), "others": [], "moved": [], "kept": None}
        return {
            "text": printed(new),
            "others": [*map(title, others)],
            "moved": [[id, to] for id, to in ids.items() if id != to],
            "kept": printed(with_default([*others, *placed.values()], choose(old).id)),
        }


def _versions(device: DeviceDesc, editing: Editing | None) -> Iterator[DeviceDesc]:
    """The device, and what it was before each edit. Another one that had its ID is no version."""
    yield device
    for system, _ in reversed(editing.history if editing else ()):
        if device.id not in system or not _is_an_edit(system[device.id], device):
            return
        device = system[device.id]
        yield device


def _is_an_edit(before: DeviceDesc, after: DeviceDesc) -> bool:
    old, new = record_of(before), record_of(after)
    if sum(old.get(key) != new.get(key) for key in old | new) <= 1:
        return True
    # Two devices with no name are not one for that reason.
    named = edited(before, {"Description": before.description or "unnamed"})
    return before.type == after.type and is_made_from(after, named)


def _without_settings(
    device: DeviceDesc, editing: Editing | None, described: DeviceDesc | None
) -> DeviceDesc:
    """What a setting has put in goes back to the description's value, unless it was edited."""
    if editing is None or described is None:
        return device
    first = choose(*editing.baseline)
    if device.id not in editing.system or first not in _versions(
        editing.system[device.id], editing
    ):
        return device
    untouched = (
        keys for keys in _FROM_SETTINGS if all(device.get(k) == first.get(k) for k in keys)
    )
    return edited(device, {key: described.get(key) for keys in untouched for key in keys})
