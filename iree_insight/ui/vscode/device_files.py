"""What an editor needs to know of a device file, beyond what its JSON schema can say."""

import difflib
import json
import re
from collections.abc import Iterator
from itertools import count

from iree_insight.device import entries, values
from iree_insight.device.description import DEFAULT_MARK
from iree_insight.device.device import HEADINGS, device_of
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


def line_of_error(text: str) -> int | None:
    """In valid JSON, the line of the first key or device that a description cannot have."""
    pairs, depth, start = [*_pairs(text)], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] == "{") - (token[0] == "}")
        if token[0] == "{" and depth == 1:
            start = token.start()
        elif token[0] == "}" and depth == 0:
            keys = [one.start() for _, one in pairs if start < one.start() < token.start()]
            if (at := _first_fault(text[start : token.end()])) is not None:
                return _line(text, keys[at] if at < len(keys) else start)
    return next((_line(text, start) for (start, _), _ in _repeated_ids(pairs)), None)


def line_of_key(text: str, key: str) -> int | None:
    return next((_line(text, one.start()) for name, one in _pairs(text) if name == key), None)


def _first_fault(record: str) -> int | None:
    """The position of the device's first bad key. It is past the last where one is missing."""
    found = entries.parse_json(record)
    pairs = found.pairs if isinstance(found, entries.Entries) else []
    for length in range(1, len(pairs) + 1):
        given = {HEADINGS.get(key) for key, _ in pairs[:length]}
        rest = [pair for pair in (("ID", 0), ("Type", "CPU")) if pair[0] not in given]
        if not _is_a_device([*pairs[:length], *rest]):
            return length - 1
    if _is_a_device(pairs):
        return None
    return next((at for at, (key, _) in enumerate(pairs) if _heading_meant(key)), len(pairs))


def _is_a_device(pairs: list[tuple[str, object]]) -> bool:
    try:
        device_of(pairs)
    except InsightError:
        return False
    return True


def _line(text: str, index: int) -> int:
    return text.count("\n", 0, index) + 1


def key_meant(key: str) -> str | None:
    """The known key that an unknown one was probably meant to be."""
    is_known = key in HEADINGS or key in PROPERTIES or key == DEFAULT_MARK
    return None if is_known else _heading_meant(key) or near_miss(key)


def _heading_meant(key: str) -> str | None:
    headings = {name.upper(): name for name in (*HEADINGS.values(), DEFAULT_MARK)}
    close = difflib.get_close_matches(key.strip().upper(), headings, 1, 0.8)
    return headings[close[0]] if close and key not in (*HEADINGS, DEFAULT_MARK) else None


def _pairs(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each key of each device, with the match that has its place and its value."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 1 and token["key"]:
            yield token["key"][1:-1], token


_Mistake = tuple[tuple[int, int], Json]


def _misspelt_keys(pairs: list[tuple[str, re.Match[str]]]) -> Iterator[_Mistake]:
    for key, token in pairs:
        if meant := key_meant(key):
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
