"""The budget of a search, and the line that shows its progress."""

import contextlib
import contextvars
import time
from collections.abc import Iterator

from iree_insight.toolchain import process

# A shorter budget takes shorter timings, down to this share of their length.
_UNHURRIED_S, _LEAST_PACE = 120, 0.2


class Clock:
    """`best` is the best so far, in words. `pace` scales the length of a timing."""

    def __init__(self, budget_s: float) -> None:
        self.budget_s, self.best = budget_s, ""
        self.pace = min(max(budget_s / _UNHURRIED_S, _LEAST_PACE), 1)
        self._started = time.monotonic()

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    @property
    def left_s(self) -> float:
        return self.budget_s - self.elapsed_s

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        """Whatever the block reports is shown with a bar of the budget, and the best so far."""
        outer = contextvars.copy_context()

        def show(activity: str) -> None:
            words = " · ".join(filter(None, [self.best, activity.partition(" █")[0]]))
            spent = round(min(self.elapsed_s, self.budget_s))
            outer.run(process.report_count, words.partition(" ░")[0], spent, round(self.budget_s))

        with process.supervised(progress=show):
            yield
