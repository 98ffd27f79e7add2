"""`DeviceDesc`: one device as an immutable value, valid from the moment that it exists."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NoReturn

from iree_insight.device import entries, formats, host, values
from iree_insight.device.properties import MLIR_KEYS, near_miss
from iree_insight.device.values import Value, shown
from iree_insight.errors import InsightError, printable
from iree_insight.files import PathLike

HEADINGS = {
    "ID": "ID",
    "Type": "Type",
    "TYPE": "Type",
    "Description": "Description",
    "DESCRIPTION": "Description",
}


class NotFound(InsightError, KeyError):
    """A device or a property that the description does not have."""

    __str__ = InsightError.__str__  # KeyError would put the message in quotes.


class InvalidDevice(InsightError):
    """A device that fails a check. `reason` says why, without naming the device."""

    reason = ""


class Immutable:
    __slots__ = ()

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A {type(self).__name__} is immutable: `replace` gives a new one.")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)


class DeviceDesc(Immutable):
    """One device, as an immutable value.

    `device["KEY"]` is a property: an int, a float, a tuple of them, or a `TARGET_` name. `id`,
    `type`, `description` and the mapping `properties` are attributes.

    Args:
        id: The device's number in its system.
        type: `"CPU"`, `"GPU"` or `"SPECIAL"`.
        description: What the device is, for people.
        **properties: Its properties. An unknown key is kept, but drives nothing.

    Raises:
        InsightError: A key or a value is not allowed.

    Example:
        board = ii.DeviceDesc(0, "CPU", "my board", L1_CACHE_SIZE_IN_BYTES=32768)
        board["L1_CACHE_SIZE_IN_BYTES"]
    """

    __slots__ = ("description", "id", "properties", "type")
    id: int
    type: str
    description: str
    properties: Mapping[str, Value]

    def __new__(
        cls, id: int = 0, type: str = "CPU", description: str = "", **properties: object
    ) -> "DeviceDesc":
        return device_of([("ID", id), ("Type", type)]).replace(
            **{"Description": description, **properties}
        )

    @staticmethod
    def host() -> "DeviceDesc":
        """Describe this machine's CPU.

        Returns:
            A device with what the operating system reports. `calibrate` also measures its rates.

        Example:
            ii.DeviceDesc.host()["NUM_CORES"]
        """
        name, properties = host.detect()
        return DeviceDesc(0, "CPU", name, **properties)

    def replace(self, /, **changes: object) -> "DeviceDesc":
        """Copy the device with some properties changed.

        Args:
            **changes: The new value of each property. None removes one.

        Returns:
            A new `DeviceDesc`.

        Raises:
            InsightError: A key or a value is not allowed.

        Example:
            ii.DeviceDesc(0, "CPU", NUM_CORES=4).replace(NUM_CORES=8)
        """
        changed = edited(self, changes)
        warn_of_near_misses(changed, (key for key in changed if key not in self))
        return changed

    def get(self, key: str, default: Any = None) -> Any:
        """Look up a property that may not be set.

        Args:
            key: The property's name.
            default: What to return if it is not set.

        Returns:
            The property's value, or `default`.

        Example:
            ii.DeviceDesc(0, "CPU", NUM_CORES=4).get("MAX_VECTOR_WIDTH", 128)
        """
        return self.properties.get(key, default)

    def keys(self) -> Iterable[str]:
        """List the properties that are set.

        Returns:
            Their names.

        Example:
            list(ii.DeviceDesc(0, "CPU", NUM_CORES=4).keys())
        """
        return self.properties.keys()

    def to_json(self) -> str:
        """Print a system with this one device as JSON.

        Returns:
            Text that `SystemDesc.from_json` reads.

        Example:
            print(ii.DeviceDesc(0, "CPU", NUM_CORES=4).to_json())
        """
        return entries.print_json([record_of(self)])

    def write(self, path: PathLike) -> Path:
        """Write a system with this one device to a file.

        Args:
            path: A `.mlir` file gets an empty module with the DLTI attribute, and any other gets
                JSON.

        Returns:
            The path that was written.

        Raises:
            InsightError: The file cannot be written.

        Example:
            ii.DeviceDesc(0, "CPU", NUM_CORES=4).write("board.json")
        """
        return formats.write([record_of(self)], path)

    def __getitem__(self, key: str) -> Any:
        if key not in self.properties:
            meant = near_miss(str(key))
            hint = f" Did you mean {meant}?" if meant else ""
            raise NotFound(f"{label(self)} has no {key}.{hint}")
        return self.properties[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.properties)

    def __contains__(self, key: object) -> bool:
        return key in self.properties

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceDesc) and record_of(self) == record_of(other)

    def __hash__(self) -> int:
        return hash((self.id, self.type, self.description, frozenset(self.properties.items())))

    def __reduce__(self) -> tuple[Any, ...]:
        return device_of, (list(record_of(self).items()),)

    def __repr__(self) -> str:
        heading = [self.id, self.type, *filter(None, [self.description])]
        properties = (f"{key}={value!r}" for key, value in self.properties.items())
        return f"DeviceDesc({', '.join([*map(repr, heading), *properties])})"


def label(device: DeviceDesc) -> str:
    return f"Device {device.id} ({device.type})"


def record_of(device: DeviceDesc) -> dict[str, Any]:
    """The device as JSON's data."""
    described = {"Description": device.description} if device.description else {}
    properties = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in device.properties.items()
    }
    return {"ID": device.id, "Type": device.type, **described, **properties}


def edited(device: DeviceDesc, changes: Mapping[str, object]) -> DeviceDesc:
    """`device.replace`, with no warning."""
    record = record_of(device) | {HEADINGS.get(key, key): value for key, value in changes.items()}
    return device_of([(key, value) for key, value in record.items() if value is not None])


def warn_of_near_misses(device: DeviceDesc, keys: Iterable[str], stacklevel: int = 3) -> None:
    for key in keys:
        if MLIR_KEYS.get(key) not in device and (meant := MLIR_KEYS.get(key) or near_miss(key)):
            message = f"{label(device)}: {key} is kept, but drives nothing. Did you mean {meant}?"
            warnings.warn(printable(message), stacklevel=stacklevel)


def device_of(pairs: Iterable[tuple[str, object]], where: str = "The device") -> DeviceDesc:
    given: dict[str, object] = {}
    repeated = []
    for key, value in pairs:
        name = HEADINGS.get(key, key)
        if name in given:
            repeated.append(name)
        given.setdefault(name, value)
    device = object.__new__(DeviceDesc)

    def put(name: str, value: object) -> None:
        object.__setattr__(device, name, value)

    try:
        put("id", values.checked_id(_required(given, "ID")))
        where = f"Device {device.id}"
        put("type", values.checked_type(_required(given, "Type")))
        where = label(device)
        if repeated:
            raise InsightError(f"duplicate key {repeated[0][: values.MAX_KEY_LENGTH]}.")
        put("description", values.checked_description(given.pop("Description", None)))
        checked = {key: values.checked_value(key, value) for key, value in given.items()}
    except InsightError as error:
        invalid = InvalidDevice(f"{where}: {error}")
        invalid.reason = str(error)
        raise invalid from None
    put("properties", MappingProxyType(checked))
    return device


def _required(given: dict[str, object], key: str) -> object:
    if key not in given:
        close = [name for name in given if str(name).strip().upper() == key.upper()]
        hint = f" Write {key!r} in place of {shown(close[0])}." if close else ""
        raise InsightError(f"the key {key} is missing.{hint}")
    return given.pop(key)
