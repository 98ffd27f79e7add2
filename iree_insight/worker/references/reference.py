"""What every reference can do."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from iree_insight.errors import InsightError
from iree_insight.program.arrays import Array
from iree_insight.program.references import Result, Step, Timed
from iree_insight.units import plural
from iree_insight.worker.references.parts import Part

Visit = Callable[[Step, Callable[[], Array]], Array | None]
"""Is shown each tensor, and can read it. What it returns takes that tensor's place."""


def require_inputs(model: str, wanted: int, inputs: Sequence[Array]) -> None:
    if wanted != len(inputs):
        raise InsightError(
            f"The reference, {model}, takes {plural(wanted, 'input')}, and the module takes "
            f"{len(inputs):,}."
        )


def visit_parts(visit: Visit, whole: Step, parts: Iterable[Part]) -> None:
    for name, shape, read in parts:
        with np.errstate(all="ignore"):
            visit(Step(f"{whole.name} ({name})", whole.nodes, shape, role="part"), read)


class Reference(ABC):
    """`inputs` are those of every call. Each method starts from the model's initial state."""

    title: str
    inputs: Sequence[Array] = ()

    @abstractmethod
    def run(self, calls: int) -> list[list[Result]]:
        """The results of so many calls in a row, as the framework's users get them."""

    @abstractmethod
    def call(self) -> object:
        """One call, with nothing around it that would take time."""

    def walk(self, visit: Visit) -> list[Result]:
        """One call, op by op."""
        raise InsightError(f"{self.title} does not show the tensors between its ops.")

    def profile(self, calls: int) -> list[Timed]:
        """Each op's median time over so many calls. It is empty where there is no profiler."""
        return []

    def time(self, calls: int) -> list[float]:
        found = []
        for _ in range(calls):
            started = time.perf_counter()
            self.call()
            found.append(time.perf_counter() - started)
        return found
