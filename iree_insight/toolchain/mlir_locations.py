"""The `loc(...)` clauses of MLIR text.

An op that has one is reported at the place that it names, and no longer at its line in the text.
"""

import contextlib
import functools
import mmap
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
_TOKEN = re.compile(rb"%s|//[^\n]*|(?<![\w.$#%%@])loc\(|[(){}\n]" % _STRING)
_MENTION = re.compile(rb"(%s)(?::(\d+))?|(#[\w.$-]+)" % _STRING)
_ALIAS = re.compile(rb"\s*(#[\w.$-]+)\s*=\s*")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_LOOK_BACK = 200

_Mention = tuple[str, int]
"""A file and a line, or a name and 0."""


class _Clause(NamedTuple):
    """`line` is where its op begins. With an `alias`, it defines that and belongs to no op."""

    start: int
    end: int
    line: int
    text: bytes
    alias: bytes | None


def lines_naming(path: Path, file: str, line: int, name: str) -> list[int]:
    """The lines of the ops whose location has this line of this file, and this name."""
    wanted = {*([(file, line)] if line else []), *([(name, 0)] if name else [])}
    try:
        status = path.stat()
        mentions = _mentions_by_line(path, status.st_mtime_ns, status.st_size)
    except OSError:
        return []
    return sorted(number for number, found in mentions.items() if wanted and wanted <= found)


def copy_without_locations(path: Path, copy: Path) -> bool:
    """Each op stays at its line and column. If no op has a location, this writes nothing."""
    clauses = [one for one in _clauses(path) if not one.alias]
    if clauses:
        shutil.copyfile(path, copy)
        with copy.open("r+b") as stream:
            for clause in clauses:
                stream.seek(clause.start)
                stream.write(re.sub(rb"[^\n]", b" ", clause.text))
    return bool(clauses)


@functools.lru_cache(maxsize=4)
def _mentions_by_line(path: Path, *_stamp: int) -> dict[int, frozenset[_Mention]]:
    clauses = [*_clauses(path)]
    aliases: dict[bytes, frozenset[_Mention]] = {}

    def mentions(text: bytes) -> frozenset[_Mention]:
        found: set[_Mention] = set()
        for string, line, alias in _MENTION.findall(text):
            found |= aliases.get(alias, set()) if alias else {(_unquoted(string), int(line or 0))}
        return frozenset(found)

    for clause in clauses:  # An alias can use only those above it, but an op can use any.
        if clause.alias:
            aliases[clause.alias] = mentions(clause.text)
    lines: dict[int, frozenset[_Mention]] = {}
    for clause in clauses:
        if not clause.alias:
            lines[clause.line] = lines.get(clause.line, frozenset()) | mentions(clause.text)
    return lines


def _unquoted(string: bytes) -> str:
    def character(escape: re.Match[bytes]) -> bytes:
        code = escape[1]
        return (
            bytes.fromhex(code.decode()) if code[1:] else {b"n": b"\n", b"t": b"\t"}.get(code, code)
        )

    return _ESCAPE.sub(character, string[1:-1]).decode(errors="replace")


def _clauses(path: Path) -> Iterator[_Clause]:
    """A location that is an attribute's value is left out. The file may hold large weights."""
    with path.open("rb") as stream, contextlib.ExitStack() as stack:
        if not path.stat().st_size:
            return
        text = stack.enter_context(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
        if text.find(b"loc(") < 0:
            return
        line = op_line = 1
        line_start = start = depth = at = 0
        before = b""
        regions: list[int] = []
        while token := _TOKEN.search(text, at):
            first, at = token.span()
            mark = text[first : min(at, first + 4)]
            if mark == b"\n":
                line, line_start = line + 1, at
                op_line = op_line if depth else line
            elif depth:
                depth += (mark in (b"(", b"loc(")) - (mark == b")")
                alias = None if depth else _ALIAS.fullmatch(before)
                if not depth and (alias or not before.rstrip().endswith((b"=", b",", b"[", b"<"))):
                    yield _Clause(start, at, op_line, text[start:at], alias[1] if alias else None)
            elif mark == b"loc(":
                start, depth = first, 1
                before = text[max(first - _LOOK_BACK, line_start) : first]
            elif mark == b"{":
                regions.append(op_line)
            elif mark == b"}" and regions:
                op_line = regions.pop()  # An op with a region has its location after that.
