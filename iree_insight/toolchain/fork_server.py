"""A Python that imports its arguments once, and then forks a job for each request.

It runs no job itself, so each one finds IREE's flags unparsed. `forking.py` is the caller's side.
Standard input is a socket, on which a request is the four file descriptors of `_run_job`.
"""

import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import sys
import tempfile
from multiprocessing.connection import Connection

from iree_insight.toolchain import jobs

_IDLE_S = 60


def _serve() -> list[int]:
    """Returns only in a fork, with its request. Each job's channel gets its exit code."""
    requests = socket.socket(fileno=os.dup(0))
    wakeups, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    channels: dict[int, Connection] = {}
    watched = [requests, wakeups]
    while channels or requests in watched:
        ready = select.select(watched, [], [], None if channels else _IDLE_S)[0]
        if not ready:
            requests.shutdown(socket.SHUT_RD)  # A request that is already sent is still served.
        if wakeups in ready:
            wakeups.recv(4096)
            _report_exits(channels)
        if requests not in ready:
            continue
        if not (request := socket.recv_fds(requests, 1, 4)[1]):
            watched.remove(requests)
        elif pid := os.fork():
            channels[pid] = Connection(request.pop(0))
            for descriptor in request:
                os.close(descriptor)
        else:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for own in (requests, wakeups, waker):
                own.close()
            for channel in channels.values():
                channel.close()
            return request
    os._exit(0)


def _report_exits(channels: dict[int, Connection]) -> None:
    for pid in [*channels]:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            with channels.pop(pid) as channel, contextlib.suppress(OSError):
                channel.send(os.waitstatus_to_exitcode(status))


def _run_job(channel: int, stdout: int, stderr: int, working_folder: int) -> None:
    """The job is named only once this process is in its group, so no kill can miss it."""
    with Connection(channel) as caller:
        os.setpgid(0, caller.recv())
        caller.send(None)
        arguments, environment = caller.recv()
    os.fchdir(working_folder)
    os.close(working_folder)
    for standard, descriptor in enumerate((os.open(os.devnull, os.O_RDONLY), stdout, stderr)):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    importlib.invalidate_caches()
    jobs.main(*arguments)


if __name__ == "__main__":
    for module in sys.argv[1:]:
        with contextlib.suppress(Exception):  # A job that needs the module reports the error.
            importlib.import_module(module)
    os.chdir("/")
    gc.freeze()  # A collection in a fork would otherwise copy every page that has an object.
    _run_job(*_serve())
