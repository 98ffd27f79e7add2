"""The debug location of each instruction in a listing of assembly."""

import re
from typing import NamedTuple

_LOCATION = re.compile(r"\s*\.loc\s+\d+ (\d+) (\d+)(.*)")
# Clang's comment on a location also has each call that the instruction was inlined through.
_FRAME = re.compile(r":(\d+):(\d+)")
_COMMENT = re.compile(r"\s*(?://|#(?:\s|APP|NO_APP|DEBUG)|;\s).*")
_HIDDEN = re.compile(r"\s*(\.(cfi_\w+|file)\b.*|\.?L(tmp|func_begin)\d+:)?$")
_FUNCTION = re.compile(r'"?(?!L[A-Z])([A-Za-z_][^\s":]*)"?:')
_MNEMONIC = re.compile(r"\s+(?:\{\w+\}\s+|@!?%\w+\s+|%\S+ = )?([a-z][\w.]*)(?![\w.]*:)")


class Line(NamedTuple):
    """A line without its `comment`, in the function with this symbol.

    `frames` are the lines and columns that it came from, from the innermost call outwards.
    """

    text: str
    comment: str
    function: str
    frames: tuple[tuple[int, int], ...]


def mnemonic_of(line: str) -> str | None:
    """None for a line that is no instruction."""
    found = _MNEMONIC.match(line)
    return found[1] if found else None


def located_lines(functions: str) -> list[Line]:
    """The labels, instructions and alignments of functions that have their debug directives."""
    found, function = [], ""
    frames: tuple[tuple[int, int], ...] = ()
    for whole in functions.split("\n"):
        if location := _LOCATION.match(whole):
            places = _FRAME.findall(location[3]) or [location.group(1, 2)]
            frames = tuple((int(line), int(column)) for line, column in places)
            continue
        text = _COMMENT.sub("", whole)
        if label := _FUNCTION.fullmatch(text):
            function, frames = label[1], ()
        if not _HIDDEN.match(text):
            own = frames if mnemonic_of(text) else ()
            found.append(Line(text, whole[len(text) :], function, own))
    return found
