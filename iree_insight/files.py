"""Reading users' files and replacing them safely. Every failure is an `InsightError`."""

import io
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import BinaryIO, cast

from iree_insight.errors import InsightError
from iree_insight.input_guard import note_input, require_not_input

PathLike = str | os.PathLike[str]
_LFS_POINTER = b"version https://git-lfs"


def as_path(path: PathLike) -> Path:
    """With `~` expanded. A name that only starts with a tilde stays as it is."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InsightError(f"{path!r:.80} is not a path.")
    return Path(os.path.expanduser(path))  # noqa: PTH111


def real_path(path: Path) -> Path:
    """Like `resolve`, which raises on a loop of links."""
    return Path(os.path.realpath(path))


def require_file(path: PathLike) -> Path:
    """The path, if it names a readable file with something in it."""
    file = as_path(path)
    try:
        with file.open("rb") as stream:
            head = stream.read(len(_LFS_POINTER))
    except FileNotFoundError:
        raise InsightError(f"{file}: no such file.") from None
    except IsADirectoryError:
        raise InsightError(f"{file} is a folder, not a file.") from None
    except (OSError, ValueError) as error:
        raise InsightError(f"Cannot read {str(file)[:200]}: {_cause(error)}.") from None
    if not head:
        raise InsightError(f"{file} is empty.", file=str(file))
    if head == _LFS_POINTER:
        message = f"{file} is a Git LFS pointer, not the file itself. Run git lfs pull."
        raise InsightError(message, file=str(file))
    note_input(file)
    return file


def open_text(
    stream: BinaryIO, *, newline: str | None = None, errors: str = "replace"
) -> io.TextIOWrapper:
    """Read a user's file as UTF-8, UTF-16 or UTF-32, with or without a byte order mark.

    `newline` and `errors` are those of `open`. Closing the result closes `stream`.
    """
    buffered = io.BufferedReader(cast(io.RawIOBase, stream))
    return io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)), errors, newline)


def decode(data: bytes, *, errors: str = "replace") -> str:
    """All that `open_text` reads from these bytes, with the line endings as they are."""
    with open_text(io.BytesIO(data), newline="", errors=errors) as text:
        return text.read()


def write_atomically(path: PathLike, data: bytes) -> Path:
    """Write the whole file, or leave the old one as it was."""
    target = as_path(path)
    require_not_input(target)
    try:
        if target.exists() and not (target.is_file() or target.is_dir()):
            target.write_bytes(data)  # A pipe or a device cannot be replaced.
        else:
            _replace(real_path(target), io.BytesIO(data))
    except OSError as error:
        raise InsightError(f"Cannot write {target}: {_cause(error)}.") from None
    return target


def copy_atomically(source: Path, target: Path) -> None:
    try:
        with source.open("rb") as content:
            _replace(target, content)
    except OSError as error:
        raise InsightError(f"Cannot write {target}: {_cause(error)}.") from None


def _replace(target: Path, content: BinaryIO) -> None:
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            shutil.copyfileobj(content, stream)
            stream.flush()
            os.fsync(stream.fileno())
        if target.is_file():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _cause(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).lower()
