"""Shells that clean up if this process dies without warning.

Each waits to read from a pipe that nobody writes to. The read returns when the last process that
holds the other end is gone.
"""

import contextlib
import functools
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path


def start_watchdog(
    command: str, *arguments: str | Path, pipe: int = subprocess.PIPE
) -> subprocess.Popen[bytes]:
    """A shell that leads a process group, and runs `command` if we die or close its input."""
    script = f'trap "" TERM HUP INT; read -r _; {command}'
    return subprocess.Popen(
        ["/bin/sh", "-c", script, "iree-insight-watchdog", *arguments],
        stdin=pipe,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )


@contextlib.contextmanager
def watchdog(
    command: str, *arguments: str | Path, pipe: int = subprocess.PIPE
) -> Iterator[subprocess.Popen[bytes]]:
    """A shell that runs `command` only if we die within the block."""
    with start_watchdog(command, *arguments, pipe=pipe) as shell:
        try:
            yield shell
        finally:
            shell.kill()


def removed_at_death(folder: Path) -> contextlib.AbstractContextManager[object]:
    """The removal waits for our tools to die too, since they could write more.

    On Windows the folder stays behind.
    """
    if sys.platform == "win32":
        return contextlib.nullcontext()
    return watchdog('rm -rf -- "$1"', folder, pipe=_lifeline(os.getpid())[0])


def run_at_death(argv: Sequence[str]) -> contextlib.AbstractContextManager[object]:
    """On Windows nothing is run."""
    return contextlib.nullcontext() if sys.platform == "win32" else watchdog('"$@"', *argv)


def held_by_tools() -> tuple[int]:
    """The file descriptors that a tool inherits, so that `removed_at_death` waits for it."""
    return (_lifeline(os.getpid())[1],)


@functools.cache
def _lifeline(pid: int) -> tuple[int, int]:
    """One pipe for each process, so that a fork has its own."""
    return os.pipe()
