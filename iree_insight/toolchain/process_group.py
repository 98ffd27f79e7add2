"""A group of processes that ends when its block does, or when this process dies without warning."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from iree_insight.toolchain.watchdog import held_by_tools, watchdog

_EXTENDED_LIMITS = 9
_KILL_ON_JOB_CLOSE = 0x2000


class Group(NamedTuple):
    """`start` takes the arguments of `Popen`. `kill` ends every process of the group.

    `id` is what another process joins the group by. Windows has none.
    """

    start: Callable[..., "subprocess.Popen[bytes]"]
    kill: Callable[[], object]
    id: int = 0


if sys.platform == "win32":

    @contextlib.contextmanager
    def process_group() -> Iterator[Group]:
        """A job object, which Windows ends when its last handle closes."""
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION is 144 bytes, with LimitFlags at byte 16.
        limits = (ctypes.c_uint32 * 36)(0, 0, 0, 0, _KILL_ON_JOB_CLOSE)
        kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        children = []

        def start(argv: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP
            children.append(child := subprocess.Popen(argv, creationflags=flags, **options))
            kernel.AssignProcessToJobObject(job, ctypes.c_void_p(int(child._handle)))
            return child

        def kill() -> None:
            kernel.TerminateJobObject(job, 1)
            for child in children:
                child.kill()

        try:
            yield Group(start, kill)
        finally:
            kernel.CloseHandle(job)

else:

    @contextlib.contextmanager
    def process_group() -> Iterator[Group]:
        """Its leader is a shell that waits for our death."""
        with watchdog("kill -KILL 0") as leader:

            def start(argv: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
                return subprocess.Popen(
                    argv, process_group=leader.pid, pass_fds=held_by_tools(), **options
                )

            def kill() -> None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(leader.pid, signal.SIGKILL)

            try:
                yield Group(start, kill, leader.pid)
            finally:
                kill()
