"""A job that stays open, and exchanges messages with its caller.

The job's payload is its own payload and an `Address`, which it gives to `connect`.
"""

import contextlib
import contextvars
import secrets
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

from iree_insight.errors import InsightError
from iree_insight.toolchain import process
from iree_insight.toolchain.jobs import run_job

Address = tuple[str, bytes]
_POLL_S = 0.1


class Conversation:
    """If the job ends, the next exchange raises its error."""

    def __init__(self, connection: "Connection[Any, Any]", job: "Future[bytes]") -> None:
        self._connection, self._job = connection, job

    def ask(self, message: object) -> Any:
        with contextlib.suppress(OSError):
            self._connection.send(message)
        return self.receive()

    def receive(self) -> Any:
        with contextlib.suppress(EOFError, OSError):
            while not self._connection.poll(_POLL_S):
                process.check_cancelled()
            return self._connection.recv()
        self._job.result()
        raise InsightError("A child process ended before it had answered.")


@contextlib.contextmanager
def conversation(job: str, payload: object, *, tool: str) -> Iterator[Conversation]:
    key, cancel, connected = secrets.token_bytes(16), threading.Event(), threading.Event()
    with Listener(authkey=key) as listener, ThreadPoolExecutor(1) as thread:
        address = str(listener.address), key

        def run() -> bytes:
            try:
                with process.supervised(cancel=cancel):
                    return run_job(job, (payload, address), tool=tool)
            finally:
                if not connected.is_set():  # The caller would wait for ever for it to connect.
                    threading.Thread(target=_knock, args=(address,), daemon=True).start()

        future = thread.submit(contextvars.copy_context().run, run)
        try:
            with listener.accept() as connection:
                connected.set()
                yield Conversation(connection, future)
        finally:
            connected.set()
            cancel.set()


def connect(address: Address) -> "Connection[Any, Any]":
    return Client(address[0], authkey=address[1])


def _knock(address: Address) -> None:
    with contextlib.suppress(OSError, EOFError):
        connect(address).close()
