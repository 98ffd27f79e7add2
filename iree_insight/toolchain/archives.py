"""The files that hold a model's external parameters, as the user names them."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path, PurePath

import msgspec

from iree_insight.errors import InsightError
from iree_insight.files import PathLike, require_file

Files = PathLike | Iterable[PathLike]
Parameters = Files | Mapping[str, Files] | Mapping[str | None, Files]
SUFFIXES = (".irpa", ".safetensors", ".gguf")
_INDEX_SUFFIX = ".safetensors.index.json"
# How long a file system may give one time to two writes, if it keeps whole seconds and if not.
_COARSE_TICK_NS, _FINE_TICK_NS = 2 * 10**9, 2 * 10**7


class Archive(msgspec.Struct, frozen=True):
    """With no `scope` it serves every scope. `stamp` changes when the file is written again."""

    scope: str | None
    path: str
    stamp: str = ""

    def current(self) -> "Archive":
        """With the stamp that the file has now. A file that is gone keeps its last one."""
        try:
            status = Path(self.path).stat()
        except (OSError, ValueError):
            return self
        _outwait_tick(status.st_ctime_ns)
        # A program can restore a file's size and modification time, but not its change time.
        parts = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        return msgspec.structs.replace(self, stamp=":".join(map(str, parts)))


def _outwait_tick(changed_ns: int) -> None:
    """Returns once another write would give the file a later change time than this."""
    tick = _FINE_TICK_NS if changed_ns % 10**9 else _COARSE_TICK_NS
    if 0 <= (age := time.time_ns() - changed_ns) < tick:
        time.sleep((tick - age) / 1e9)


class _Index(msgspec.Struct):
    """What Hugging Face saves beside the shards: the file of each weight."""

    weight_map: dict[str, str]


def is_index(path: PurePath) -> bool:
    """A variant's index is named as `model.safetensors.index.fp16.json` is."""
    name = path.name.lower()
    return _INDEX_SUFFIX.removesuffix("json") in name and name.endswith(".json")


def archives_of(parameters: Parameters | None) -> tuple[Archive, ...]:
    if parameters is None:
        return ()
    by_scope = parameters if isinstance(parameters, Mapping) else {None: parameters}
    found = []
    for scope, files in by_scope.items():
        if not isinstance(scope, str | None):
            raise InsightError(f"A parameter scope is a name, not {scope!r:.80}.")
        paths = [path for file in _listed(files) for path in _weight_files(file)]
        found += [Archive(scope, str(path.absolute())).current() for path in paths]
    return tuple(dict.fromkeys(found))


def as_given(archives: Iterable[Archive]) -> Parameters | None:
    """The plainest value of `parameters` that names these archives."""
    listed: dict[str | None, list[str]] = {}
    for archive in archives:
        listed.setdefault(archive.scope, []).append(archive.path)
    by_scope = {scope: paths if paths[1:] else paths[0] for scope, paths in listed.items()}
    return by_scope.get(None) if by_scope.keys() <= {None} else by_scope


def _listed(files: object) -> list[object]:
    """An empty tuple asks for no weights. Any other empty one is a search that found nothing."""
    is_one = isinstance(files, str | bytes | os.PathLike) or getattr(files, "ndim", 1) != 1
    if is_one or not isinstance(files, Iterable):
        return [files]
    listed = sorted(files, key=str) if isinstance(files, Set) else list(files)
    if not listed and files != ():
        raise InsightError(f"parameters names no file: the {type(files).__name__} is empty.")
    return listed


def _weight_files(file: object) -> Iterator[Path]:
    """The file itself, or the shards that it is the index of."""
    if not isinstance(file, str | os.PathLike):
        raise InsightError(
            f"parameters takes the paths of weight files, not a {type(file).__name__}."
        )
    given = require_file(file)
    for path in _shards(given) if is_index(given) else [given]:
        if path.suffix.lower() not in SUFFIXES:
            raise InsightError(
                f"IREE reads weights from {', '.join(SUFFIXES)} files, and not {path}. Shards may "
                f"also be given by their *{_INDEX_SUFFIX}."
            )
        yield path


def _shards(index: Path) -> Iterator[Path]:
    try:
        names = msgspec.json.decode(index.read_bytes(), type=_Index).weight_map.values()
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InsightError(f"{index} is not an index of shards: {error}.") from None
    if not names:
        raise InsightError(f"{index} names no shards.")
    for name in dict.fromkeys(names):
        if PurePath(name).is_absolute() or ".." in PurePath(name).parts:
            raise InsightError(f"{index} names a shard outside its folder: {name!r:.200}.")
        try:
            yield require_file(index.parent / name)
        except InsightError as error:
            raise InsightError(f"{index.name} names a shard that is not at hand. {error}") from None
