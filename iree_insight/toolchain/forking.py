"""Start a job as a fork of a server that has already made its imports. This is only for Linux.

`fork_server.py` is the server. That of `multiprocessing` does not fit: a process has only one,
which the user's program may need, and its forks import the user's main module again.
"""

import array
import atexit
import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import IO

from iree_insight.toolchain.watchdog import held_by_tools, start_watchdog

# These change often, and no library reads them while it loads.
_READ_LATE = ("IREE_INSIGHT_", "TMPDIR", "PYTEST_CURRENT_TEST")
_INHERITED_STATUS = re.compile(rb"^(?:Umask|Uid|Gid|Groups):.*", re.M)
_POLL_S = 0.05


class Fork:
    """What `process.run` uses of a `Popen`."""

    def __init__(self, channel: Connection, stdout: IO[bytes], stderr: IO[bytes]) -> None:
        self._channel, self.stdout, self.stderr = channel, stdout, stderr
        self._returncode: int | None = None

    def poll(self) -> int | None:
        return self.wait() if self._channel.poll() else self._returncode

    def wait(self) -> int:
        if self._returncode is None:
            try:
                self._returncode = self._channel.recv()
            except (EOFError, OSError):  # The server was killed, and the job's group is next.
                self._returncode = -signal.SIGKILL
        return self._returncode


class _Server:
    def __init__(self, modules: Sequence[str], environment: Mapping[str, str]) -> None:
        self.inheritance = _inheritance(environment)
        self.requests, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as undo:
            undo.enter_context(self.requests)
            self.watchdog = undo.enter_context(start_watchdog("kill -KILL 0"))
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.fork_server", *modules],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                process_group=self.watchdog.pid,
                pass_fds=held_by_tools(),
            )
            undo.pop_all()

    def send(self, request: Sequence[int]) -> None:
        """`socket.send_fds` drops its flags, and SIGPIPE could end the caller."""
        rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", request)
        self.requests.sendmsg([b"."], [rights], socket.MSG_NOSIGNAL)

    def stop(self) -> None:
        """In a fork of the caller, this closes only its copies, and has no child to wait for."""
        self.requests.close()
        self.process.kill()
        self.process.wait()
        with self.watchdog:
            self.watchdog.kill()


_lock = threading.Lock()
_current: dict[Sequence[str], _Server | None] = {}
"""By the modules that it imports. An earlier server runs on until its jobs have ended."""
_running: list[_Server] = []


def fork(
    modules: tuple[str, ...],
    arguments: Sequence[str],
    environment: Mapping[str, str],
    group: int,
    check: Callable[[], None],
    stack: contextlib.ExitStack,
) -> Fork | None:
    """A job in the process group `group`, or None if it must start as a new process.

    `check` is called while the server makes its imports, and `stack` closes the job's pipes.
    """
    if sys.platform != "linux":
        return None
    try:
        with contextlib.ExitStack() as sent:
            channel, theirs = Pipe()
            stack.enter_context(channel).send(group)
            request, outputs = [sent.enter_context(theirs).fileno()], []
            for _ in ("stdout", "stderr"):
                reader, writer = os.pipe()
                sent.callback(os.close, writer)
                request.append(writer)
                outputs.append(stack.enter_context(os.fdopen(reader, "rb")))
            sent.callback(os.close, working_folder := os.open(".", os.O_PATH))
            if not _send([*request, working_folder], modules, environment):
                return None
        while not channel.poll(_POLL_S):
            check()
        if channel.recv() is not None:
            return None
        channel.send((arguments, environment))
    except (EOFError, OSError):  # If an import crashed the server, a new process shows why.
        return None
    return Fork(channel, *outputs)


def _send(request: list[int], modules: tuple[str, ...], environment: Mapping[str, str]) -> bool:
    """The first job gets no server, since a program that runs only one would gain nothing."""
    with _lock:
        if modules not in _current:
            _current[modules] = None
            return False
        if server := _current[modules]:
            with contextlib.suppress(OSError):  # It has ended, as it does when it is idle.
                if server.inheritance == _inheritance(environment):
                    server.send(request)
                    return True
            server.requests.close()
        for ended in [one for one in _running if one.process.poll() is not None]:
            ended.stop()
            _running.remove(ended)
        _current[modules] = server = _Server(modules, environment)
        _running.append(server)
        server.send(request)
        return True


def _inheritance(environment: Mapping[str, str]) -> object:
    """What a new process would start with. A server is used for as long as this stays the same."""
    packages = [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    return (
        sys.executable,
        {name: value for name, value in environment.items() if not name.startswith(_READ_LATE)},
        [folder.stat().st_mtime_ns for folder in packages if folder.exists()],
        _INHERITED_STATUS.findall(Path("/proc/self/status").read_bytes()),
        Path("/proc/self/limits").read_bytes(),
        os.getsid(0),
        os.sched_getaffinity(0),
        os.getpriority(os.PRIO_PROCESS, 0),
    )


@atexit.register
def stop_servers() -> None:
    """Only after this do the forks' time and memory count as those of this process's children."""
    with _lock:
        _current.clear()
        while _running:
            _running.pop().stop()


if sys.platform == "linux":
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
    os.register_at_fork(after_in_child=stop_servers)
