"""What an editor needs to know of a device file, beyond what its JSON schema can say."""

import difflib
import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from iree_insight.device import description, dlti, entries, values
from iree_insight.device.description import SystemDesc
from iree_insight.device.device import HEADINGS, label
from iree_insight.device.properties import PROPERTIES, near_miss
from iree_insight.errors import InsightError
from iree_insight.ui.core.blocks import Json

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_TOKEN = re.compile(rf"(?P<key>{_STRING})\s*:\s*(?P<value>{_STRING}|[\w.+-]+)?|{_STRING}|[{{}}]")


def mistakes(text: str) -> list[Json]:
    """Misspelt keys and repeated IDs, each with the text to put in its place.

    The text need not be valid JSON, since the user is typing it.
    """
    entries.require_small(text)
    pairs = [*_pairs(text)]
    found = [*_misspelt_keys(pairs), *_repeated_ids(pairs)]
    return [
        {"start": _offset(text, start), "end": _offset(text, end), **rest}
        for (start, end), rest in found
    ]


def merged(text: str, path: Path) -> Json | None:
    """If saving `text` over `path` would drop devices: their labels, and the text with them."""
    try:
        new, old = description.parse(text), description.parse(entries.read_text(path))
    except InsightError:  # One of the two is no description.
        return None
    others = [device for device in old if device.id not in new]
    if not others:
        return None
    system = SystemDesc([*new, *others])
    kept = system.to_json() if text.startswith("[") else dlti.in_module(system.to_dlti())
    return {"others": [*map(label, others)], "text": kept}


def _pairs(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each key of each device, with the match that has its place and its value."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 1 and token["key"]:
            yield token["key"][1:-1], token


_Mistake = tuple[tuple[int, int], Json]


def _misspelt_keys(pairs: list[tuple[str, re.Match[str]]]) -> Iterator[_Mistake]:
    headings = {name.upper(): name for name in HEADINGS.values()}
    for key, token in pairs:
        if key in HEADINGS or key in PROPERTIES:
            continue
        close = difflib.get_close_matches(key.strip().upper(), headings, 1, 0.8)
        if meant := headings[close[0]] if close else near_miss(key):
            message = f"{key} is not a known key. Did you mean {meant}?"
            yield (
                token.span("key"),
                {"severity": "warning", "message": message, "fix": f'"{meant}"'},
            )


def _repeated_ids(pairs: list[tuple[str, re.Match[str]]]) -> Iterator[_Mistake]:
    ids = [(id, token) for key, token in pairs if key == "ID" and (id := _id(token)) is not None]
    taken, seen = {id for id, _ in ids}, set()
    free = (number for number in count() if number not in taken)
    for id, token in ids:
        if id in seen:
            fix = str(next(free))
            message = f"Another device has the ID {id}. The ID {fix} is free."
            yield token.span("value"), {"severity": "error", "message": message, "fix": fix}
        seen.add(id)


def _id(token: re.Match[str]) -> int | None:
    """None for a bad ID, which the schema marks."""
    try:
        return values.checked_id(json.loads(token["value"] or ""))
    except (InsightError, ValueError):
        return None


def _offset(text: str, index: int) -> int:
    """VS Code counts in UTF-16 code units."""
    return len(text[:index].encode("utf-16-le", "surrogatepass")) // 2
