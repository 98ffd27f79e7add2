"""Several children at once, from threads that share one progress line and one interrupt."""

import os
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from typing import TypeVar

from iree_insight.errors import InsightError
from iree_insight.toolchain import process

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
_MOST_COMPILES = 4
_POLL_S = 0.1


def local_width() -> int:
    """IREE's passes use several threads, and each compile holds the weights."""
    return min(os.cpu_count() or 1, _MOST_COMPILES)


def in_parallel(
    activity: str,
    tasks: Mapping[K, Callable[[], T]],
    width: int,
    *,
    timeout_s: float | None = None,
) -> dict[K, T | InsightError]:
    """Each task's result or error. An interrupt ends the tasks' children before it is raised."""
    cancel = threading.Event()

    def attempt(task: Callable[[], T]) -> T | InsightError:
        with process.supervised(cancel=cancel, timeout_s=timeout_s):
            try:
                process.check_cancelled()
                return task()
            except InsightError as error:
                return error

    with ThreadPoolExecutor(width) as threads:
        try:
            futures = {key: threads.submit(attempt, task) for key, task in tasks.items()}
            pending, reported = set(futures.values()), None
            while pending:
                if reported != (
                    state := (len(pending), int(time.monotonic()))
                ):  # A clock may tick.
                    process.report_count(activity, len(futures) - len(pending), len(futures))
                    reported = state
                process.check_cancelled()
                pending = wait(pending, timeout=_POLL_S).not_done
        finally:
            cancel.set()
    return {key: future.result() for key, future in futures.items()}


def run_on(executor: Executor, function: Callable[..., T], *arguments: object) -> T:
    """The function's result from a user's executor. The wait for it can be cancelled."""
    try:
        future = executor.submit(function, *arguments)
        try:
            while True:
                try:
                    return future.result(_POLL_S)
                except TimeoutError:
                    if future.done():
                        return future.result()
                    process.check_cancelled()
        finally:
            future.cancel()
    except InsightError:
        raise
    except Exception as error:  # Each executor has its own errors for a worker that is lost.
        raise InsightError(f"The executor failed: {error!r:.300}") from None
