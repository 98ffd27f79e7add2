"""The rule that no output replaces a file that is being read, by any path or link.

Whatever opens a user's file reports it with `note_input`, and whatever writes asks
`require_not_input`. Both act within a `guarding` block, which spans a command or a call.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

from iree_insight.errors import InsightError

_blocks: ContextVar[tuple[set[Path], ...]] = ContextVar("inputs", default=())


@contextlib.contextmanager
def guarding(known: Iterable[Path] = ()) -> Iterator[set[Path]]:
    """Protects these files and folders, and all that this thread reads in the block."""
    inputs = set(known)
    token = _blocks.set((*_blocks.get(), inputs))
    try:
        yield inputs
    finally:
        _blocks.reset(token)


def note_input(*paths: Path) -> None:
    for inputs in _blocks.get():
        inputs.update(paths)


def require_not_input(output: Path) -> None:
    """A folder that is an input protects the files in it. A new file there replaces nothing."""
    if not _blocks.get() or not os.path.isfile(output):  # noqa: PTH113
        return
    real = Path(os.path.realpath(output))
    places = {_identity(place) for place in (real, *real.parents)} - {None}
    for path in (path for inputs in _blocks.get() for path in inputs):
        if _identity(path) in places:
            raise InsightError(f"Writing {output} would overwrite the input {path}.")


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
