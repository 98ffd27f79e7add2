"""Keeping the cache's folder under its limit, without listing it after each write.

A small file holds a running total of the entries' bytes. The folder is listed only when that total
passes the limit, or is old enough to have missed what other programs did there.
"""

import contextlib
import time
from pathlib import Path

import msgspec

SUFFIX = ".entry"
_TOTAL = "size.json"
_TOTAL_LIFE_S = 3600
_DRAFT_LIFE_S = 3600
_LOCK_WAIT_S = 10
# A full cache is trimmed to this share of its limit, so that many writes fit before the next trim.
_SHARE_KEPT = 0.9


class _Total(msgspec.Struct):
    bytes: int
    listed_at: float


def entries(folder: Path) -> list[tuple[Path, int]]:
    """Each entry with its size, most recently used first."""
    found = []
    for path in folder.glob(f"*{SUFFIX}"):
        with contextlib.suppress(OSError):
            status = path.stat()
            found.append((status.st_mtime_ns, path, status.st_size))
    return [(path, size) for _, path, size in sorted(found, reverse=True)]


def count(entry: Path, limit: int) -> None:
    """Adds an entry that was just written to the total, and trims the cache if it is full."""
    import filelock  # Slow to import, and a hit never needs it.

    file = entry.with_name(_TOTAL)
    lock = filelock.FileLock(file.with_suffix(".lock"), timeout=_LOCK_WAIT_S)
    with contextlib.suppress(OSError), contextlib.ExitStack() as held:
        # Where nothing can be locked, a lost update lasts only until the next listing.
        with contextlib.suppress(OSError, NotImplementedError):
            held.enter_context(lock)
        total = _read(file)
        total.bytes += entry.stat().st_size
        if total.bytes > limit or not 0 <= time.time() - total.listed_at < _TOTAL_LIFE_S:
            total = _Total(_trim(entry.parent, limit), time.time())
        file.write_bytes(msgspec.json.encode(total))


def clear(folder: Path) -> None:
    _trim(folder, 0)
    with contextlib.suppress(OSError):
        (folder / _TOTAL).unlink()


def _read(file: Path) -> _Total:
    try:
        return msgspec.json.decode(file.read_bytes(), type=_Total)
    except (OSError, msgspec.DecodeError):
        return _Total(0, listed_at=0)


def _trim(folder: Path, limit: int) -> int:
    """Returns the bytes that are left."""
    for draft in folder.glob(".*.tmp"):  # What a killed process was writing.
        with contextlib.suppress(OSError):
            if time.time() - draft.stat().st_mtime > _DRAFT_LIFE_S:
                draft.unlink()
    found, kept = entries(folder), 0
    room = limit if sum(size for _, size in found) <= limit else limit * _SHARE_KEPT
    for path, size in found:
        if kept + size <= (room if kept else limit):
            kept += size
        else:
            with contextlib.suppress(OSError):
                path.unlink()
    return kept
