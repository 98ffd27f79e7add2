"""The results of a call's dispatches, spooled to disk as they come."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from iree_insight.derived import derived
from iree_insight.output_folder import require_room_for
from iree_insight.program.arrays import Array
from iree_insight.program.references import Probe, Result, Step
from iree_insight.verify.layouts import count_nans, norm
from iree_insight.verify.subject import Subject


@dataclass(eq=False)
class Trace:
    """One result of one run of a dispatch. `sources` are those that it read."""

    probe: Probe
    step: Step
    command_id: int | None
    file: Path
    dtype: "np.dtype[Any]"
    norm: float
    nans: int
    sources: Sequence["Trace"]
    consumers: list["Trace"] = field(default_factory=list)

    @property
    @derived
    def size(self) -> int:
        return int(np.prod(self.step.shape))

    @property
    def values(self) -> Array:
        if not self.size:
            return np.zeros(self.step.shape, self.dtype)
        mapped = np.memmap(self.file, np.uint8, "r").view(np.ndarray)
        return mapped.view(self.dtype).reshape(self.step.shape)


def trace(subject: Subject, inputs: Sequence[Array]) -> tuple[list[Trace], list[Result]]:
    """The traces in the order computed, and the results of the module with probes."""
    found: list[Trace] = []
    latest: dict[int, Trace] = {}
    with subject.traced(inputs) as (child, probed):
        commands, program = subject.commands(probed), subject.model.program
        execution = subject.workload.invocation.execution

        def keep(number: int, step: Step, values: Array) -> None:
            assert step.probe is not None
            probe, command = probed.probes[step.probe], commands[step.probe]
            site = None if command is None else program.commands[command]
            if site and execution.run_phase(site.function) != "call":
                return
            require_room_for(subject.folder, values.nbytes)
            values.tofile(file := subject.folder / f"trace{number}.bin")
            sources = [latest[source] for source in probe.sources if source in latest]
            figures = values.dtype, norm(values), count_nans(values)
            latest[step.probe] = made = Trace(probe, step, command, file, *figures, sources)
            for source in sources:
                source.consumers.append(made)
            found.append(made)

        _, results = child.walk(keep)
    return found, results
