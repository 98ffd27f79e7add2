"""The events that IREE's profiler records."""

from pathlib import Path

import msgspec

from iree_insight.errors import InsightError
from iree_insight.experiment.failures import status_text
from iree_insight.toolchain import process
from iree_insight.toolchain.programs import iree_program

_DEFERRED = 4
_ON_THE_HOST, _ON_A_GPU = "host_execution_event", "dispatch_event"


def profiling_flag(*, on_cpu: bool) -> str:
    events = "host-execution" if on_cpu else "dispatch-events"
    return f"--device_profiling_mode={events},executable-metadata"


class Event(msgspec.Struct, frozen=True):
    """Something that a queue ran. A dispatch's `key` is its kernel's symbol.

    An allocation's `payload_length` is its size. A GPU records its dispatches and nothing else.
    """

    record_type: str
    op: str = "dispatch"
    key: str | None = None
    submission_id: int = 0
    start_host_time_ns: int = 0
    duration_ns: int = 0
    command_index: int = 0
    payload_length: int = 0
    flags: int = 0

    @property
    def is_in_order(self) -> bool:
        """Whether the calling thread ran it, and neither a GPU nor a worker of `local-task`."""
        is_deferred = self.op in ("dispatch", "execute") and self.flags & _DEFERRED
        return self.record_type == _ON_THE_HOST and not is_deferred


def read_profile(file: Path) -> list[Event]:
    """The events of an `.ireeprof`, in order."""
    with process.scratch() as folder:
        lines = folder / "run.jsonl"
        export = ["export", "--format=ireeperf-jsonl", f"--output={lines}", str(file)]
        finished = process.run([iree_program("iree-profile"), *export])
        if finished.returncode:
            cause = status_text(finished.stderr)
            raise InsightError(f"IREE cannot read {file.name}: {cause}", log=finished.stderr)
        events = msgspec.json.Decoder(Event).decode_lines(lines.read_bytes())
    ran = (event for event in events if event.record_type in (_ON_THE_HOST, _ON_A_GPU))
    return sorted(ran, key=lambda event: (event.start_host_time_ns, event.submission_id))
