"""The editor's block, made from the property table. js/views/blocks/editor.tsx draws it."""

import functools
from collections.abc import Mapping, Sequence
from typing import Unpack

from iree_insight.device.choose import assumed_keys, completed, nearest_preset, source_of
from iree_insight.device.description import DEFAULT_MARK, DeviceDesc, with_default
from iree_insight.device.dlti import in_module
from iree_insight.device.flags import no_effect
from iree_insight.device.presets import ASSUMED, PRESETS
from iree_insight.device.properties import (
    CORE_KEYS,
    MLIR_KEYS,
    PROPERTIES,
    TYPES,
    Property,
    near_miss,
)
from iree_insight.device.text import title, value_text
from iree_insight.ui.core.blocks import base
from iree_insight.ui.core.schema import Block, EditorBlock, Placing, PropertyDetails, PropertyRow
from iree_insight.ui.device.editing import Editing

_LEADING = "What moves this model's time"
# Keys that are not in the table of properties, by their spelling in capitals.
_LABELS = {"ID": "Identifier", DEFAULT_MARK: "Default device"}
_ADDABLE = [
    ("host", "This machine"),
    *((name, preset.description) for name, preset in PRESETS.items()),
    *((kind, f"A blank {kind} device") for kind in TYPES),
]
_DECADE = (1, 1.2, 1.5, 1.8, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9)


def editor(
    editing: Editing,
    *,
    live: bool,
    only: Sequence[str] = (),
    below: Mapping[str, Sequence[Block]] | None = None,
    flags: Sequence[str] = (),
    remarks: Mapping[str, str] | None = None,
    gains: Mapping[str, str] | None = None,
    **placing: Unpack[Placing],
) -> EditorBlock:
    """`only` limits it to these keys. The blocks `below` a key show under its row.

    `flags` are the user's own for IREE, which some properties need and others yield to. The
    `remarks` on a key say what its edit did. The keys of `gains` lead, and the rest are folded.
    """
    device, before = editing.device, editing.unedited
    saved = with_default(editing.system, device.id)
    gains = gains or {}
    groups: dict[str, list[PropertyRow]] = {_LEADING: []} if gains else {}
    known = [PROPERTIES[key] for key in only] or [
        *(PROPERTIES[key] for key in gains),
        *(one for one in PROPERTIES.values() if one.key not in gains),
    ]
    for one in known:
        unused = one.key not in device and (
            (one.kind == "text" and no_effect(device, one.key) is not None)
            or (one.key in CORE_KEYS and device.type == "GPU")
            or (not live and one.key not in completed(device)[0])
        )
        if not unused:
            row = _known_row(before, device, one, flags)
            if remark := (remarks or {}).get(one.key):
                row["warning"] = " ".join(filter(None, [row["warning"], remark]))
            row["below"] = [*(below or {}).get(one.key, ())]
            if one.key in gains:
                row["gain"] = gains[one.key]
            group = "" if only else _LEADING if one.key in gains else one.group
            groups.setdefault(group, []).append(row)
    if not only:
        groups["Other properties"] = [
            _row(before, device, "Description", device.description, help="A name, for people."),
            _row(before, device, "Type", device.type, help="CPU, GPU or SPECIAL.", required=True),
            *(_own_row(before, device, key) for key in device if key not in PROPERTIES),
        ]
    return {
        "kind": "editor",
        **base("editor", **placing),
        "devices": [(one.id, title(one)) for one in editing.system],
        "chosen": device.id,
        "addable": _ADDABLE,
        "whole": not only,
        "undoable": bool(editing.history),
        "edited": editing.now != editing.baseline,
        "files": [
            ("JSON", "devices.json", saved.to_json()),
            ("DLTI", "devices.mlir", in_module(saved.to_dlti())),
        ],
        "groups": [
            {"name": name, "open": at == 0 or any(row["was"] for row in rows), "rows": rows}
            for at, (name, rows) in enumerate(groups.items())
        ],
    }


def label_of(key: str) -> str:
    """A key of the user's own is its own label."""
    if key in MLIR_KEYS:
        return f"{PROPERTIES[MLIR_KEYS[key]].label}, for MLIR"
    return PROPERTIES[key].label if key in PROPERTIES else _LABELS.get(key.upper(), key)


def _row(
    before: DeviceDesc,
    device: DeviceDesc,
    key: str,
    text: str,
    *,
    help: str,
    label: str = "",
    required: bool = False,
    **details: Unpack[PropertyDetails],
) -> PropertyRow:
    was = None
    if before.get(key) != device.get(key):
        was = value_text(key, completed(before)[0].get(key)) or "not set"
    return {
        "key": key,
        "label": label or label_of(key),
        "text": text,
        "was": was,
        "removable": bool(text) and not required,
        "help": help,
        **details,
    }


def _own_row(before: DeviceDesc, device: DeviceDesc, key: str) -> PropertyRow:
    meant = near_miss(key)
    return _row(
        before,
        device,
        key,
        value_text(key, device[key]),
        help="Your own: a number, or a list such as [8, 8, 1]. It is kept, but drives nothing.",
        warning=meant and f"This drives nothing. Did you mean {meant}?",
    )


def _known_row(
    before: DeviceDesc, device: DeviceDesc, known: Property, flags: Sequence[str]
) -> PropertyRow:
    key = known.key
    value = completed(device)[0].get(key)
    origin = _origin(device, known)
    unit = "" if known.unit in ("bytes", "share", "cores") else known.unit
    exact = f"Now {value:,} B. " if known.unit == "bytes" and value else ""
    return _row(
        before,
        device,
        key,
        value_text(key, device.get(key)),
        label=known.label,
        unit=unit,
        number=None if known.kind == "text" else value,
        placeholder=value_text(key, value) or "not set",
        assumed=key in assumed_keys(device),
        stops=_stops(known),
        help=f"{known.effect.replace('`', '')} It is {known.allowed}. {exact}{origin}".strip(),
        warning=no_effect(device, key, flags) if key in device else None,
    )


def _origin(device: DeviceDesc, known: Property) -> str:
    """Where a value comes from."""
    key = known.key
    if key in completed(device)[1]:
        if known.default is not None:
            return "Not set, so the tool's default holds."
        stand_in = nearest_preset(device)
        return f"Assumed, from {stand_in}." if key in PRESETS[stand_in].device else "Assumed."
    source = source_of(device, key)
    if source == ASSUMED:
        return "The preset assumes this figure."
    return f"Source: {source}" if source else ""


@functools.cache
def _stops(known: Property) -> list[float]:
    """A slider's positions, evenly spread on a log scale."""
    if known.usual is None:
        return []
    if known.unit == "share":
        return [step / 100 for step in range(1, 101)]
    if known.kind == "float":
        stops = [float(f"{digits}e{power}") for power in range(-1, 7) for digits in _DECADE]
    else:
        bases = (1,) if known.flag else (1, 3)  # IREE's widths and tiles are powers of two.
        stops = sorted(base << shift for base in bases for shift in range(41))
    low, high = known.usual
    return [int(stop) if stop == int(stop) else stop for stop in stops if low <= stop <= high]
