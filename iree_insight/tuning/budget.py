"""The time that a search may take, and the line that shows its progress."""

import contextlib
import contextvars
import time
from collections.abc import Iterator

from iree_insight.experiment.runner import TIMING_S
from iree_insight.toolchain import process

# A budget below this takes shorter timings, down to the least share of their length.
_AMPLE_S, _LEAST_SHARE = 120, 0.2


class Budget:
    """`timing_s` is how long a whole module is timed. `best_speedup` is shown beside the bar."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.timing_s = TIMING_S * min(max(seconds / _AMPLE_S, _LEAST_SHARE), 1)
        self.best_speedup: float | None = None
        self._started = time.monotonic()

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    @property
    def left_s(self) -> float:
        return self.seconds - self.elapsed_s

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        """Whatever the block reports is shown with a bar of the budget, in place of its own."""
        outer = contextvars.copy_context()

        def show(progress: str) -> None:
            activity = progress.activity if isinstance(progress, process.Count) else progress
            best = f"best {self.best_speedup:.2f}× · " if self.best_speedup else ""
            spent = round(min(self.elapsed_s, self.seconds))
            outer.run(process.report_count, best + activity, spent, round(self.seconds))

        with process.supervised(progress=show):
            yield
