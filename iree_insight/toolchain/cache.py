"""Results on disk, keyed by content. The cache only saves time: no fault in it fails a call.

An entry also lists files that the work turned out to read (an ONNX data file, a header). It is a
hit only while they are unchanged. Work during which one of its files was written is never kept,
since nobody knows which content it read.
"""

import contextlib
import functools
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs
import xxhash

from iree_insight.errors import InsightError
from iree_insight.files import copy_atomically, write_atomically
from iree_insight.input_guard import note_input
from iree_insight.toolchain import cache_size, process
from iree_insight.units import parse_bytes

DEFAULT_LIMIT = "2GiB"
_SUFFIX = cache_size.SUFFIX
_CHECKSUM_BYTES = 16
_ATTEMPTS = 3
T = TypeVar("T")


class InputChanged(InsightError):
    """A file was written while a compile read it."""


class NotKept(Exception):
    """Raised by work whose result, such as a killed compiler's, holds only for this call."""

    def __init__(self, value: bytes) -> None:
        self.value = value


def unless_transient(value: bytes, error: str | None) -> tuple[bytes, tuple[str, ...]]:
    """What `make` returns for a result that may be a failure."""
    if process.is_transient(error):
        raise NotKept(value)
    return value, ()


class Key(str):
    """A key that knows when the files whose content it holds were last written.

    The work needs its `sources` to stay as they are. It may itself write the `others`.
    """

    sources: Mapping[Path, object]
    others: Mapping[Path, object]


class _Entry(msgspec.Struct):
    value: bytes
    reads: dict[str, str | None]


def folder() -> Path:
    named = os.environ.get("IREE_INSIGHT_CACHE")
    return Path(named).expanduser() if named else platformdirs.user_cache_path("iree-insight")


def limit_bytes() -> int:
    try:
        return parse_bytes(os.environ.get("IREE_INSIGHT_CACHE_LIMIT") or DEFAULT_LIMIT)
    except InsightError as error:
        raise InsightError(f"IREE_INSIGHT_CACHE_LIMIT: {error}") from None


def digest(content: bytes) -> str:
    """What `file_digest` gives for a file with this content."""
    return xxhash.xxh3_128_hexdigest(content)


def file_digest(path: Path) -> str | None:
    """A fast hash of a file's content; None where there is no file to read."""
    hashed = xxhash.xxh3_128()
    try:
        if not path.is_file():
            return None
        with path.open("rb", buffering=0) as stream:
            while chunk := stream.read(1 << 20):
                hashed.update(chunk)
    except (OSError, ValueError):
        return None
    return hashed.hexdigest()


def key(*parts: object, sources: Iterable[Path] = (), others: Iterable[Path] = ()) -> Key:
    """A key from plain data, and from the content of these files, which need not exist.

    The names of the `others` count too, since a compiler picks the files of a folder by name.
    """
    stamps = [{path: _stamp(path) for path in paths} for paths in (sources, others)]
    digests = [[*map(file_digest, paths)] for paths in stamps if paths]
    digests += [[ascii(str(path)) for path in paths] for paths in stamps[1:] if paths]
    made = Key(xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode([*parts, *digests])))
    made.sources, made.others = stamps
    return made


def _stamp(path: Path) -> tuple[int, int, int, int] | None:
    """Differs after any write, even one that restores the content and the modification time."""
    try:
        status = path.stat()
        found = status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino
        return found if path.is_file() else None
    except (OSError, ValueError):
        return None


def written_since(path: Path, time_ns: int) -> bool:
    """A time in the future comes from another machine's clock, and tells nothing."""
    times = (_stamp(path) or ())[:2]
    return any(time_ns <= one <= time.time_ns() for one in times)


def retried(work: Callable[[], T]) -> T:
    """Does the work again if a file changed under it. The work must make its key anew."""
    for _ in range(_ATTEMPTS - 1):
        with contextlib.suppress(InputChanged):
            return work()
    return work()


@functools.cache
def code_digest(*patterns: str) -> str:
    """A hash of these files of the package, for the key of an entry that their code makes."""
    package = Path(__file__).parents[1]
    files = sorted(file for pattern in patterns for file in package.glob(pattern))
    return xxhash.xxh3_128_hexdigest(b"".join(file.read_bytes() for file in files))


def _record(reads: Iterable[str], base: Path) -> None:
    note_input(*(base / read for read in reads if not read.endswith(_SUFFIX)))


def cached(
    name: str, make: Callable[[], tuple[bytes, Iterable[str]]], *, base: Path = Path()
) -> bytes:
    """The entry under this key, made by `make` if need be, once among all processes.

    `make` returns the value and the files that it read, absolute or relative to `base`.
    """
    path = folder() / f"{name}{_SUFFIX}"
    limit = limit_bytes()
    if (value := _fetch(path, base)) is not None:
        return value
    with _locked(path.with_suffix(".lock")):
        if (value := _fetch(path, base)) is not None:
            return value
        sources, others = (name.sources, name.others) if isinstance(name, Key) else ({}, {})
        started = time.time_ns()
        try:
            value, reads = make()
        except NotKept as passing:
            return passing.value
        except InsightError:
            _require_unchanged(_changed(sources))  # It may have read half a file.
            raise
        entry = _Entry(value, {read: file_digest(base / read) for read in reads})
        found = (base / read for read in entry.reads if not read.endswith(_SUFFIX))
        _require_unchanged([*_changed(sources), *(f for f in found if written_since(f, started))])
        _record(entry.reads, base)
        if not _changed(others):
            body = msgspec.msgpack.encode(entry)
            with contextlib.suppress(InsightError):
                write_atomically(path, xxhash.xxh3_128_digest(body) + body)
                cache_size.count(path, limit)
    return value


def find(name: str) -> bytes | None:
    """The entry under this key, if it is there."""
    return _fetch(folder() / f"{name}{_SUFFIX}", Path())


def _changed(stamps: Mapping[Path, object]) -> list[Path]:
    return [path for path, stamp in stamps.items() if _stamp(path) != stamp]


def _require_unchanged(changed: list[Path]) -> None:
    if changed:
        raise InputChanged(f"{changed[0]} changed while it was being compiled. Run this again.")


def cached_file(
    name: str, target: Path, make: Callable[[], Iterable[str]], *, base: Path = Path()
) -> None:
    """Like `cached`, for a value too large to pass through memory. It ends up in `target`.

    `make` writes `target`, and returns the files that it read.
    """
    kept = folder().absolute() / f"{name}-file{_SUFFIX}"

    def make_and_keep() -> tuple[bytes, Iterable[str]]:
        reads = make()
        with contextlib.suppress(InsightError):
            copy_atomically(target, kept)
            cache_size.count(kept, limit_bytes())
        # As a file that the entry read, the copy is checked for damage on every hit.
        return b"", [*reads, str(kept)]

    try:
        cached(name, make_and_keep, base=base)
    except InputChanged:
        target.unlink(missing_ok=True)
        raise
    if not target.exists():
        try:
            shutil.copyfile(kept, target)
        except OSError:  # It was trimmed away in the meantime.
            make()
        with contextlib.suppress(OSError):
            os.utime(kept)


def _fetch(path: Path, base: Path) -> bytes | None:
    try:
        data = path.read_bytes()
    except OSError:
        return None
    body = memoryview(data)[_CHECKSUM_BYTES:]
    if xxhash.xxh3_128_digest(body) != data[:_CHECKSUM_BYTES]:
        return None
    entry = msgspec.msgpack.decode(body, type=_Entry)
    if any(file_digest(base / read) != known for read, known in entry.reads.items()):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    _record(entry.reads, base)
    return entry.value


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Wait for whoever makes the same entry. Where nothing can be locked, go ahead."""
    import filelock  # Slow to import, and a hit never needs it.

    lock = filelock.FileLock(path)
    while True:
        try:
            lock.acquire(timeout=0.2)
        except filelock.Timeout:
            process.report("waiting for the same compile in another process")
            process.check_cancelled()
            continue
        except (OSError, NotImplementedError):
            pass
        break
    try:
        yield
    finally:
        # Whoever waits on the removed file finds the entry, or at worst makes it again.
        with contextlib.suppress(OSError):
            path.unlink()
        lock.release()


def entries() -> list[tuple[Path, int]]:
    """Each entry with its size, most recently used first."""
    return cache_size.entries(folder())


def clear() -> None:
    cache_size.clear(folder())
