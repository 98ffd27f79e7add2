"""What earlier tunings found, as lines of JSON that a team can commit and merge.

A record holds names and numbers. A name only chooses among what this release would try anyway, so
reading a database runs no code and no flag from it.
"""

import contextlib
import datetime
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from iree_insight.errors import InsightError
from iree_insight.files import PathLike, as_path, open_text, write_atomically
from iree_insight.input_guard import require_not_input
from iree_insight.output_folder import is_written_output
from iree_insight.toolchain import cache

FILE = "tuning.jsonl"
_FORMAT = 1

Kind = Literal["layer", "tiles", "recipe"]


class Setting(msgspec.Struct, frozen=True):
    """What a time depends on, beside the work."""

    cpu: str
    cores: int
    iree: str


class Subject(msgspec.Struct, frozen=True):
    """A `layer` of ours, the `tiles` of one of IREE's kernels, or the `recipe` of a whole model.

    `structure` is a hash of its ops, types and static shapes. `sizes` has its dynamic sizes in each
    call that runs it.
    """

    kind: Kind
    structure: str
    sizes: tuple[tuple[int, ...], ...] = ()


class Entry(msgspec.Struct, frozen=True):
    """One line: the best `choice` among those `tried`. `label` is for people."""

    format: int
    label: str
    subject: Subject
    setting: Setting
    choice: str
    seconds: float | None
    tried: tuple[str, ...]
    at: datetime.datetime


class _Head(msgspec.Struct):
    format: int


def default_path() -> Path:
    return cache.folder() / FILE


def lines_of(entries: Iterable[Entry]) -> bytes:
    return msgspec.json.Encoder().encode_lines(entries)


class Database:
    """Of two entries for one subject and setting, the later one holds, wherever its line is.

    With no `path` it is the default one.
    """

    def __init__(self, path: PathLike | None = None) -> None:
        self._is_default = path is None
        self._path = default_path() if path is None else as_path(path)
        self._entries: dict[tuple[Subject, Setting], Entry] = {}
        self._new: list[Entry] = []
        self._text, self._encoding = "", "utf-8"
        for entry in sorted(self._read(), key=lambda one: (one.at.timestamp(), one.choice)):
            self._entries[entry.subject, entry.setting] = entry

    def find(self, subject: Subject, setting: Setting) -> Entry | None:
        return self._entries.get((subject, setting))

    def entries(self, setting: Setting) -> list[Entry]:
        return [one for one in self._entries.values() if one.setting == setting]

    def note(
        self,
        label: str,
        subject: Subject,
        setting: Setting,
        choice: str,
        seconds: float | None = None,
        tried: Iterable[str] = (),
    ) -> Entry:
        """What the database knows already makes no new line."""
        old = self.find(subject, setting)
        tried = tuple(sorted({*tried, *(old.tried if old else ())}))
        if old is None or (old.choice, old.tried) != (choice, tried):
            now = datetime.datetime.now(datetime.UTC)
            entry = Entry(_FORMAT, label, subject, setting, choice, seconds, tried, now)
            self._entries[subject, setting] = entry
            self._new.append(entry)
        return self._entries[subject, setting]

    def save(self) -> None:
        """Appends the new lines in one write, so that several tunings may share a file.

        The file of a tuned folder describes that folder, and stays as it is.
        """
        latest = [one for one in self._new if self.find(one.subject, one.setting) is one]
        if not latest or is_written_output(self._path):
            return
        require_not_input(self._path)
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if not self._encoding.startswith("utf-8"):
                write_atomically(self._path, self._text.encode())
            with self._path.open("a+b", buffering=0) as stream:
                stream.seek(max(stream.tell() - 1, 0))
                stream.write(b"\n" * (stream.read(1) not in b"\n") + lines_of(latest))
        except OSError as error:
            raise InsightError(f"Cannot write {self._path}: {error.strerror}.") from None
        self._new, self._encoding = [], "utf-8"

    def _read(self) -> Iterator[Entry]:
        try:
            with open_text(self._path.open("rb")) as text:
                self._text, self._encoding = text.read(), text.encoding
        except FileNotFoundError:
            return
        except OSError as error:
            if self._is_default:
                return
            raise InsightError(f"Cannot read {self._path}: {error.strerror}.") from None
        for number, line in enumerate(self._text.split("\n"), 1):
            # The default one is a cache, where a damaged line is only a lost record.
            with contextlib.suppress(*[InsightError] * self._is_default):
                if line.strip():
                    yield self._entry(line, number)

    def _entry(self, line: str, number: int) -> Entry:
        try:
            if (version := msgspec.json.decode(line, type=_Head).format) == _FORMAT:
                return msgspec.json.decode(line, type=Entry)
            fault = f"is in format {version}, which needs a later release of iree-insight"
        except msgspec.DecodeError as error:
            fault = f"is not a tuning record: {error}"
            if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
                fault = "marks a merge conflict. Delete the marks, and keep the lines of both sides"
        raise InsightError(
            f"Line {number} of {self._path} {fault}.", file=str(self._path), line=number
        )
