"""A framework or a probed module, held open in a child process."""

import contextlib
from collections.abc import Callable, Container, Iterator, Sequence

from iree_insight.program.arrays import Array
from iree_insight.program.references import Result, Setup, Step, Timed
from iree_insight.toolchain.conversation import Conversation, conversation

_TOOLS = {"onnx": "ONNX Runtime", "torch": "PyTorch", "openvino": "OpenVINO", "iree": "IREE"}
Visit = Callable[[int, Step, Array], Array | None]
"""Is given each step's number and tensor. What it returns takes that tensor's place."""


class Child:
    """It starts at once, and the first request waits for it."""

    def __init__(self, talk: Conversation) -> None:
        self._talk, self._title = talk, ""

    @property
    def title(self) -> str:
        self._title = self._title or self._talk.receive()
        return self._title

    def give(self, inputs: Sequence[Array]) -> None:
        assert self.title
        self._talk.ask(("inputs", inputs))

    def run(self, calls: int) -> list[list[Result]]:
        found: list[list[Result]] = self._talk.ask(("run", calls))
        return found

    def time(self, calls: int) -> list[float]:
        found: list[float] = self._talk.ask(("time", calls))
        return found

    def profile(self, calls: int) -> list[Timed]:
        found: list[Timed] = self._talk.ask(("profile", calls))
        return found

    def walk(
        self, visit: Visit, wanted: Container[int] | None = None
    ) -> tuple[list[Step], list[Result]]:
        """One call, from the initial state. Only the `wanted` steps are visited."""
        steps: list[Step] = []
        step, values = self._talk.ask(("walk", wanted))
        while step is not None:
            replacement = None if values is None else visit(len(steps), step, values)
            steps.append(step)
            step, values = self._talk.ask(replacement)
        return steps, values


@contextlib.contextmanager
def open_child(setup: Setup) -> Iterator[Child]:
    job = "iree_insight.worker.jobs.reference:serve"
    with conversation(job, setup, tool=_TOOLS[setup.framework]) as talk:
        yield Child(talk)
