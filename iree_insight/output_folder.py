"""Writing several files into a user's folder, so that it is wholly old or wholly new.

Only the unchanged files of an earlier output of the same kind are replaced. A manifest, which
`sha256sum -c` reads, tells those from the user's.
"""

import contextlib
import fnmatch
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from iree_insight.errors import InsightError
from iree_insight.files import PathLike, as_path, real_path
from iree_insight.input_guard import require_not_input
from iree_insight.toolchain.watchdog import removed_at_death
from iree_insight.units import format_bytes

_MANIFEST = "iree-insight.sha256"
_SPARE_BYTES = 1 << 16


class FolderKind(NamedTuple):
    """Every folder of this kind has a file that matches `mark`. A tuned model has a bundle's too.

    `built` names the files that its own instructions have the user build from the others. They
    would be stale beside new ones, so they go with them.
    """

    noun: str
    mark: str
    built: tuple[str, ...] = ()


BUNDLE = FolderKind("a bundle", "run.flags", ("module.vmfb",))
TUNED = FolderKind("a tuned model", "model.mlirbc", ("model.vmfb",))
PROBES = FolderKind("calibration probes", "run.sh")
REPRODUCERS = FolderKind("reproducers", "[1-9]*-*")
DIVERGENCE = FolderKind("a diverging dispatch", "HOLDS-YOUR-DATA.txt", ("dispatch.vmfb",))


@contextlib.contextmanager
def output_folder(folder: PathLike, kind: FolderKind) -> Iterator[tuple[Path, Path]]:
    """Gives a draft folder to fill, and the target. The files move when the block ends well."""
    target = as_path(folder)
    with _staging(target) as staging:
        _replaceable(target, kind, ())
        (draft := staging / "new").mkdir()
        yield draft, target
        require_room_for(draft, 0)  # Some tools cut their output short and still succeed.
        names = sorted(entry.name for entry in draft.iterdir())
        _write_manifest(draft)
        if not target.exists():
            real_path(target).parent.mkdir(parents=True, exist_ok=True)
            draft.rename(real_path(target))
            return
        old = [*_replaceable(target, kind, names)]
        (aside := staging / "old").mkdir()
        # The manifest leaves last and arrives first, so it always lists the files that are there.
        old += [_MANIFEST] if (target / _MANIFEST).exists() else []
        moves = [(target / name, aside / name) for name in old]
        _move_all([*moves, *((draft / name, target / name) for name in (_MANIFEST, *names))])


def require_writable(folder: PathLike, kind: FolderKind, names: Iterable[str] = ()) -> None:
    """Raises what `output_folder` would for these files. Ask before any long work."""
    with _staging(target := as_path(folder)) as staging:
        _replaceable(target, kind, names)
        require_room_for(staging, 0)


def is_written_output(file: Path) -> bool:
    """Whether the manifest of its folder lists it."""
    return file.name in _read_manifest(file.parent)


def require_room_for(folder: Path, size: int) -> None:
    """Raises unless the disk of this folder, which exists, has room for so many more bytes."""
    usage = shutil.disk_usage(folder)
    if usage.free < size + _SPARE_BYTES < usage.total + size:
        needed = f"This needs {format_bytes(size)}, and the" if size else "The"
        raise InsightError(
            f"{needed} disk of {_mount_point(folder)} has {format_bytes(usage.free)} free."
        )


def _mount_point(folder: Path) -> Path:
    return next(place for place in (folder, *real_path(folder).parents) if os.path.ismount(place))


@contextlib.contextmanager
def _staging(target: Path) -> Iterator[Path]:
    """A hidden folder on the target's disk, from which a file moves in with no copy."""
    try:
        if target.exists() and not target.is_dir():
            raise InsightError(f"{target} is a file, not a folder.")
        real = real_path(target)
        home = next(place for place in (real, *real.parents) if place.exists())
        with (
            tempfile.TemporaryDirectory(prefix=".iree-insight-", dir=home) as made,
            removed_at_death(Path(made)),
        ):
            yield Path(made)
    except OSError as error:
        raise InsightError(f"Cannot write {target}: {error.strerror or error}.") from None


def _replaceable(target: Path, kind: FolderKind, names: Iterable[str]) -> list[str]:
    """The entries that give way to a new output. Raises if any of `names` is not among them."""
    digests = _read_manifest(target)
    listed = {name.partition("/")[0] for name in digests}
    present = {entry.name for entry in target.glob("*")} & listed - {_MANIFEST}
    kinds = (TUNED, kind, BUNDLE, PROBES, REPRODUCERS, DIVERGENCE)
    held = next((one for one in kinds if fnmatch.filter(listed, one.mark)), None)
    is_same_kind = held == kind
    if present and not is_same_kind:
        raise InsightError(
            f"{target} holds {held.noun if held else 'another output'}, which writing {kind.noun} "
            "would replace. Choose another folder."
        )
    ours = {name for name in present if _is_unchanged(target, name, digests)}
    ours |= {name for name in kind.built if is_same_kind and (target / name).is_file()}
    for name in names:
        if name not in ours and os.path.lexists(target / name):
            raise InsightError(
                f"Writing would overwrite {target / name}, which is not as iree-insight left it. "
                "Move it away, or choose another folder."
            )
    for name in ours:
        for file in _files(target / name):
            require_not_input(file)
    return sorted(ours)


def _is_unchanged(target: Path, name: str, digests: dict[str, str]) -> bool:
    return not (target / name).is_symlink() and all(
        digests.get(file.relative_to(target).as_posix()) == file_sha256(file)
        for file in _files(target / name)
    )


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """All of the moves, or after a failure or an interrupt, none."""
    begun = []
    try:
        for source, destination in moves:
            begun.append((source, destination))
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(begun):
            if not os.path.lexists(source):
                destination.rename(source)
        raise


def _write_manifest(draft: Path) -> None:
    lines = (f"{file_sha256(f)}  {f.relative_to(draft).as_posix()}\n" for f in _files(draft))
    (draft / _MANIFEST).write_text("".join(lines), "utf-8", newline="\n")
    for file in _files(draft):
        with file.open("ab") as stream:
            os.fsync(stream.fileno())


def _read_manifest(target: Path) -> dict[str, str]:
    """Each file's digest, by its path in the folder."""
    if not (target / _MANIFEST).is_file():
        return {}
    lines = (target / _MANIFEST).read_text("utf-8", "replace").splitlines()
    return {name: digest for digest, _, name in (line.partition("  ") for line in lines)}


def _files(entry: Path) -> list[Path]:
    """A file itself, or all that are below a folder."""
    return sorted(one for one in (entry, *entry.rglob("*")) if one.is_file())


def file_sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
