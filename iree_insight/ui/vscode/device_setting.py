"""The device that a dashboard keeps while the file that the setting names changes under it."""

import os
from pathlib import Path

import msgspec

from iree_insight.device import entries
from iree_insight.device.choose import choose, system_of
from iree_insight.device.description import DeviceDesc, SystemDesc, parse
from iree_insight.errors import InsightError
from iree_insight.ui.vscode import device_files

Setting = tuple[str, int | None]


class HeldDevice(msgspec.Struct, frozen=True):
    """The last good `system` of a setting, as JSON, and the ID that the dashboard opened with.

    The extension stores it with the dashboard's state, so it outlasts the process.
    """

    setting: Setting
    system: str
    id: int

    @property
    def device(self) -> DeviceDesc:
        return parse(self.system)[self.id]


def follow(
    setting: Setting, held: HeldDevice | None, chosen: int | None
) -> tuple[HeldDevice, InsightError | None]:
    """The device to open with, and the file's error if that is why it is still the `held` one.

    A file's default device is for new dashboards. An open one stays with its own, which is the
    `chosen` one if the user has picked another since it opened.
    """
    name, id = setting
    if held and held.setting != setting:
        held = None
    try:
        system = _read(name)
        if held:
            _refuse_lost_keys(parse(held.system), system, name)
        if held and id is None:
            # The dashboard's edits, its pick among them, apply as long as their base is unchanged.
            wanted = (held.id,) if held.device in system else (chosen, held.id)
            id = next((one for one in wanted if one is not None and one in system), None)
        return HeldDevice(setting, SystemDesc(system).to_json(), choose(system, id).id), None
    except InsightError as error:
        if held or os.path.isfile(name):  # noqa: PTH113
            error.file = name
        if held is None:
            raise
        return held, error


def _read(name: str) -> SystemDesc:
    try:
        return system_of(name)
    except InsightError as error:
        if error.file and not error.line:
            error.line = device_files.line_of_error(_text(name))
        raise


def _refuse_lost_keys(before: SystemDesc, now: SystemDesc, name: str) -> None:
    """A file may have keys of the user's own, but one that has replaced a known key is a typo."""
    for device in (one for one in now if one.id in before):
        for key in (key for key in device if key not in before[device.id]):
            meant = device_files.key_meant(key)
            if meant and meant in before[device.id] and meant not in device:
                message = f"{name}: {key} is not a known key. Did you mean {meant}?"
                raise InsightError(message, line=device_files.line_of_key(_text(name), key))


def _text(name: str) -> str:
    try:
        return entries.read_text(Path(name))
    except InsightError:
        return ""
