"""Writing several files into a user's folder, where only our own earlier files are replaced."""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from iree_insight.errors import InsightError
from iree_insight.files import PathLike, as_path, copy_atomically
from iree_insight.toolchain.process import require_room, scratch

_MANIFEST = "iree-insight.sha256"


@contextlib.contextmanager
def output_folder(folder: PathLike) -> Iterator[tuple[Path, Path]]:
    """Gives a draft folder to fill, and the target. The files move when the block ends well.

    A manifest, which `sha256sum -c` reads, tells our files from the user's. A file that the user
    has changed is the user's.
    """
    target = as_path(folder)
    try:
        require_folder(target)
        with scratch() as draft:
            yield draft, target
            require_room(draft)  # Files that were cut short must not replace good ones.
            _move(draft, target)
    except OSError as error:
        raise InsightError(f"Cannot write {target}: {error.strerror or error}.") from None


def require_folder(target: Path) -> None:
    if target.exists() and not target.is_dir():
        raise InsightError(f"{target} is a file, not a folder.")


def require_replaceable(target: Path, names: Iterable[str]) -> None:
    """Raises if the user has a file of one of these names there. Ask before any long work."""
    _require_ours(target, names, _unchanged(target))


def _require_ours(target: Path, names: Iterable[str], ours: set[str]) -> None:
    for file in (target / name for name in names if name not in ours):
        if file.exists() or file.is_symlink():
            raise InsightError(
                f"Writing would overwrite {file}, which is not as iree-insight left it. "
                "Move it away, or choose another folder."
            )


def _move(draft: Path, target: Path) -> None:
    names, ours = sorted(file.name for file in draft.iterdir()), _unchanged(target)
    _require_ours(target, names, ours)
    (draft / _MANIFEST).write_text("".join(f"{_line(draft / name)}\n" for name in names), "utf-8")
    target.mkdir(parents=True, exist_ok=True)
    for name in (*names, _MANIFEST):
        copy_atomically(draft / name, target / name)
    for name in ours.difference(names):
        (target / name).unlink()


def _unchanged(target: Path) -> set[str]:
    if not (target / _MANIFEST).is_file():
        return set()
    lines = (target / _MANIFEST).read_text("utf-8", "replace").splitlines()
    listed = {line.partition("  ")[2] for line in lines}
    files = (file for file in target.iterdir() if file.name in listed and file.is_file())
    return {file.name for file in files if _line(file) in lines}


def _line(file: Path) -> str:
    with file.open("rb") as stream:
        return f"{hashlib.file_digest(stream, 'sha256').hexdigest()}  {file.name}"
