"""`SystemDesc`: a description of one or more devices, as an immutable value."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from iree_insight.device import dlti, entries, formats
from iree_insight.device.device import DeviceDesc as DeviceDesc
from iree_insight.device.device import (
    Immutable,
    InvalidDevice,
    NotFound,
    device_of,
    edited,
    label,
    record_of,
    warn_of_near_misses,
)
from iree_insight.device.entries import Entries
from iree_insight.device.properties import MLIR_KEYS, TYPES
from iree_insight.device.values import shown
from iree_insight.errors import InsightError
from iree_insight.files import PathLike, require_file

# Marks the device that a file stands for. A reader that does not know it keeps it as a property.
DEFAULT_MARK = "DEFAULT_DEVICE"


class SystemDesc(Immutable):
    """One or more devices, as an immutable value.

    `system[id]` finds a device, and iteration goes by rising ID.

    Args:
        devices: The devices, in any order.

    Raises:
        InsightError: There is no device, or two have the same ID.

    Example:
        system = ii.SystemDesc([ii.DeviceDesc(0, "CPU"), ii.DeviceDesc(1, "GPU")])
        system[1].type
    """

    __slots__ = ("_default_id", "devices")
    devices: tuple[DeviceDesc, ...]
    _default_id: int | None

    def __init__(self, devices: Iterable[DeviceDesc]) -> None:
        by_id: dict[int, DeviceDesc] = {}
        for device in devices:
            if not isinstance(device, DeviceDesc):
                raise InsightError(f"A SystemDesc holds DeviceDescs, not {shown(device)}.")
            if by_id.get(device.id) is not None:
                raise InsightError(
                    f"{label(device)}: duplicate ID. A {by_id[device.id].type} has it already."
                )
            by_id[device.id] = device
        if not by_id:
            raise InsightError("A description needs at least one device, and this one is empty.")
        object.__setattr__(self, "devices", tuple(by_id[key] for key in sorted(by_id)))
        object.__setattr__(self, "_default_id", None)

    @staticmethod
    def default() -> "SystemDesc":
        """Make a small system to start from.

        Returns:
            CPU 0 and GPU 1, with a few properties each.

        Example:
            ii.SystemDesc.default().counts
        """
        cpu = DeviceDesc(
            0,
            "CPU",
            L1_CACHE_SIZE_IN_BYTES=8192,
            CONV_AND_MATMUL_BLOCKING_FACTOR=32,
            MATMUL_TILE_SIZE_IN_BYTES=32,
            CANONICALIZER_MAX_ITERS=10,
            CANONICALIZER_MAX_NUM_REWRITES=-1,
        )
        return SystemDesc([cpu, DeviceDesc(1, "GPU", MAX_VECTOR_WIDTH=128)])

    @staticmethod
    def read(path: PathLike) -> "SystemDesc":
        """Read a description from a file.

        Args:
            path: A JSON file, or MLIR that holds a `#dlti.target_system_spec`.

        Returns:
            A `SystemDesc`.

        Raises:
            InsightError: The file cannot be read, or is not a valid description.

        Example:
            path = ii.SystemDesc.default().write("system.json")
            ii.SystemDesc.read(path)
        """
        file = require_file(path)
        try:
            system = parse(entries.read_text(file))
        except InsightError as error:
            raise InsightError(f"{file}: {error}", file=str(file), line=error.line) from None
        return warned(system)

    @staticmethod
    def from_json(text: str) -> "SystemDesc":
        """Read a description from JSON.

        Args:
            text: A JSON list of devices.

        Returns:
            A `SystemDesc`.

        Raises:
            InsightError: The text is not a valid description.

        Example:
            ii.SystemDesc.from_json('[{"ID": 0, "Type": "CPU", "NUM_CORES": 4}]')
        """
        return warned(from_records(entries.parse_json(text)))

    @staticmethod
    def from_dlti(text: str) -> "SystemDesc":
        """Read a description from MLIR's DLTI attribute.

        Args:
            text: A `#dlti.target_system_spec`, alone or in a module.

        Returns:
            A `SystemDesc`.

        Raises:
            InsightError: The text holds no valid description.

        Example:
            ii.SystemDesc.from_dlti(ii.SystemDesc.default().to_dlti())
        """
        return warned(from_records(dlti.parse_dlti(text)))

    def to_json(self) -> str:
        """Print the devices as JSON.

        Returns:
            A JSON list, which `from_json` reads back as it was.

        Example:
            print(ii.SystemDesc.default().to_json())
        """
        return entries.print_json(_records(self))

    def to_dlti(self) -> str:
        """Print the devices as MLIR's DLTI attribute.

        Returns:
            The text of a `#dlti.target_system_spec`.

        Example:
            print(ii.SystemDesc.default().to_dlti())
        """
        return dlti.print_dlti(_records(self))

    def write(self, path: PathLike) -> Path:
        """Write the description to a file.

        Args:
            path: A `.mlir` file gets an empty module with the DLTI attribute, and any other gets
                JSON.

        Returns:
            The path that was written.

        Raises:
            InsightError: The file cannot be written.

        Example:
            ii.SystemDesc.default().write("system.mlir")
        """
        return formats.write(_records(self), path)

    @property
    def counts(self) -> dict[str, int]:
        """The number of devices of each type."""
        return {kind: sum(device.type == kind for device in self) for kind in TYPES}

    def replace(self, device: DeviceDesc) -> "SystemDesc":
        """Copy the system with one device added or replaced.

        Args:
            device: It takes the place of any device that has its ID.

        Returns:
            A new `SystemDesc`.

        Example:
            ii.SystemDesc.default().replace(ii.DeviceDesc(0, "CPU", NUM_CORES=4))
        """
        others = (other for other in self if other.id != device.id)
        return with_default([*others, device], self._default_id)

    def __getitem__(self, id: int) -> DeviceDesc:
        for device in self:
            if device.id == id:
                return device
        known = ", ".join(f"{device.id} ({device.type})" for device in self.devices[:20])
        raise NotFound(f"No device has the ID {shown(id)}. The description has {known}.")

    def __contains__(self, wanted: object) -> bool:
        return any(wanted in (device, device.id) for device in self)

    def __iter__(self) -> Iterator[DeviceDesc]:
        return iter(self.devices)

    def __len__(self) -> int:
        return len(self.devices)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SystemDesc) and self.devices == other.devices

    def __hash__(self) -> int:
        return hash(self.devices)

    def __reduce__(self) -> tuple[Any, ...]:
        return with_default, (self.devices, self._default_id)

    def __repr__(self) -> str:
        return f"SystemDesc({list(self.devices)!r})"


def with_default(devices: Iterable[DeviceDesc], id: int | None) -> SystemDesc:
    """A system that stands for the device with this ID. The lowest needs no mark."""
    system = SystemDesc(devices)
    if id is not None and system[id] != system.devices[0]:
        object.__setattr__(system, "_default_id", id)
    return system


def _records(system: SystemDesc) -> Iterator[dict[str, Any]]:
    for device in system:
        yield record_of(device) | ({DEFAULT_MARK: 1} if device.id == system._default_id else {})


def parse(text: str) -> SystemDesc:
    """The system in JSON or DLTI text, with no warning."""
    return from_records(formats.records_in(text))


def from_records(records: object) -> SystemDesc:
    """The system in JSON's data, with no warning."""
    if not isinstance(records, list | tuple):
        raise InsightError('A description is a list of devices, as in [{"ID": 0, "Type": "CPU"}].')
    devices = []
    for position, record in enumerate(records, 1):
        where = f"Entry {position} of the list"
        if not isinstance(record, Entries | Mapping):
            raise InsightError(f"{where} must be a device's object, not {shown(record)}.")
        pairs = record.pairs if isinstance(record, Entries) else record.items()
        devices.append(_with_mlir_keys(device_of(pairs, where)))
    marked = [device for device in devices if device.get(DEFAULT_MARK) == 1]
    if len(marked) != 1:
        return SystemDesc(devices)
    devices[devices.index(marked[0])] = edited(marked[0], {DEFAULT_MARK: None})
    return with_default(devices, marked[0].id)


def _with_mlir_keys(device: DeviceDesc) -> DeviceDesc:
    """A value that the property cannot hold stays under its own key, and gets a warning."""
    for key, meant in MLIR_KEYS.items():
        if key in device and meant not in device:
            with contextlib.suppress(InvalidDevice):
                device = edited(device, {meant: device[key]})
    return device


def warned(system: SystemDesc) -> SystemDesc:
    for device in system:
        warn_of_near_misses(device, device, stacklevel=4)
    return system
