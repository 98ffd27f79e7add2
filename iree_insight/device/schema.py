"""The property table as a JSON schema, for editors that check and complete a device file."""

from typing import Any

from iree_insight.device.description import DEFAULT_MARK
from iree_insight.device.properties import PROPERTIES, TYPES, Property
from iree_insight.device.values import MAX_ID, MAX_KEY_LENGTH, NAME_PATTERN, NUMBER_PATTERN

Schema = dict[str, Any]
_NUMBER = rf"\s*{NUMBER_PATTERN}\s*"
_LIST = rf"\s*\[(?:{_NUMBER}(?:,{_NUMBER})*|\s*)\]\s*"


def json_schema() -> Schema:
    """Draft 7, which VS Code reads. A number inside a string is not checked against its range."""
    kind = {"enum": [*TYPES, *map(str.lower, TYPES)], "description": "The type of the device."}
    text = {"type": ["string", "null"], "description": "What the device is, for people."}
    identity = {
        "type": ["integer", "string"],
        "minimum": 0,
        "maximum": MAX_ID,
        "pattern": r"^\s*[0-9]+\s*$",
        "description": "The device's number, unique in this file.",
    }
    device = {
        "type": "object",
        "required": ["ID"],
        "if": {"not": {"required": ["TYPE"]}},
        "then": {"required": ["Type"]},
        "propertyNames": {"minLength": 1, "maxLength": MAX_KEY_LENGTH},
        "properties": {
            "ID": identity,
            "Type": kind,
            "TYPE": kind | {"doNotSuggest": True},
            "Description": text,
            "DESCRIPTION": text | {"doNotSuggest": True},
            DEFAULT_MARK: {
                "enum": [1, "1"],
                "title": "Default device",
                "description": "The file stands for this device, and not for its lowest ID.",
            },
            **{key: _property(known) for key, known in PROPERTIES.items()},
        },
        "additionalProperties": {
            "type": ["number", "array", "string"],
            "items": {"type": ["number", "string"], "pattern": f"^{_NUMBER}$"},
            "pattern": f"^(?:{_NUMBER}|{_LIST})$",
            "description": "A property of your own. It is kept, but drives nothing.",
        },
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "iree-insight system description",
        "type": "array",
        "minItems": 1,
        "items": device,
    }


def _property(known: Property) -> Schema:
    unit = f" ({known.unit})" if known.unit else ""
    text = f"{known.effect} It is {known.allowed}{unit}."
    described = {"description": text.replace("`", ""), "markdownDescription": text}
    if known.kind == "text":
        return {"type": "string", "pattern": rf"^\s*{NAME_PATTERN}\s*$", **described}
    return {
        "type": ["integer" if known.kind == "int" else "number", "string"],
        "minimum": known.low,
        "maximum": known.high,
        **({"multipleOf": known.step} if known.step > 1 else {}),
        **({} if known.default is None else {"default": known.default}),
        "pattern": f"^{_NUMBER}$",
        **described,
    }
