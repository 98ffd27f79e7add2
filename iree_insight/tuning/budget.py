"""The time that a search may take, and the line that shows its progress."""

import contextlib
import contextvars
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from iree_insight.experiment.record import Record
from iree_insight.experiment.runner import TIMING_S
from iree_insight.toolchain import process

STOPS = KeyboardInterrupt, process.Cancelled
INTERRUPTED = "The search was interrupted. Run it again to resume it."
ENDED_EARLY = "The search ended early: every candidate that could gain was tried."
_TICK_S = 1.0
# A budget below this takes shorter timings, down to the least share of their length.
_AMPLE_S, _LEAST_SHARE = 120, 0.2


class Progress(NamedTuple):
    """A call's time with the best module that had been confirmed after so many seconds."""

    elapsed_s: float
    best_s: float


class Budget:
    """`history` starts with the untuned module.

    A whole module is timed for `timing_s` in the search, and for `last_timing_s` in the fresh runs.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.timing_s = TIMING_S * min(max(seconds / _AMPLE_S, _LEAST_SHARE), 1)
        self.last_timing_s = self.timing_s if seconds else TIMING_S
        self.history: list[Progress] = []
        self._started = time.monotonic()

    def restart(self) -> None:
        self._started = time.monotonic()

    def note_best(self, baseline: Record, best: Record) -> None:
        for record in (baseline, best)[bool(self.history) :]:
            seconds = record.profiled.seconds
            if seconds and (not self.history or seconds < self.history[-1].best_s):
                self.history.append(Progress(self.elapsed_s, seconds))
        process.report("found a faster module" if best is not baseline else "timed the model")

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    @property
    def left_s(self) -> float:
        return self.seconds - self.elapsed_s

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        """Whatever the block reports is shown with a bar of the budget, in place of its own.

        The bar moves on during a long compile or run too, which reports nothing.
        """
        outer, ended, showing = contextvars.copy_context(), threading.Event(), threading.RLock()
        latest = "starting"

        def tick() -> None:
            while not ended.wait(_TICK_S):
                with showing:
                    show(latest)

        def show(progress: str) -> None:
            nonlocal latest
            activity = progress.activity if isinstance(progress, process.Count) else progress
            first, *later = self.history or [Progress(0, 0)]
            best = f"best {first.best_s / later[-1].best_s:.2f}× · " if later else ""
            spent = round(min(self.elapsed_s, self.seconds))
            with showing:
                latest = activity
                if not ended.is_set():
                    outer.copy().run(
                        process.report_count, best + activity, spent, round(self.seconds)
                    )

        threading.Thread(target=tick, daemon=True).start()
        try:
            with process.supervised(progress=show):
                yield
        finally:
            with showing:
                ended.set()
