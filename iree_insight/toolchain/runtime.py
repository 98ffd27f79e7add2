"""Running a compiled module on this machine's CPU, under IREE's own profiler."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from iree_insight.errors import InsightError
from iree_insight.toolchain import process
from iree_insight.toolchain.programs import iree_program

PROFILING_MODE = "--device_profiling_mode=host-execution,executable-metadata"
_DEFERRED = 4
_OUTPUT_ELEMENTS = 200_000
_NUMBER = re.compile(r"-?(?:nan|inf|\d+\.?\d*(?:e[-+]?\d+)?)", re.I)


@dataclass(frozen=True)
class Call:
    """`arguments` are the `--input` and `--parameters` flags of IREE's tools."""

    module: Path
    function: str
    arguments: Sequence[str] = ()
    cores: int = 1


class Event(msgspec.Struct, frozen=True):
    """Something that a queue ran. A dispatch's `key` is its kernel's symbol.

    An allocation's `payload_length` is its size.
    """

    record_type: str
    op: str = ""
    key: str | None = None
    submission_id: int = 0
    start_host_time_ns: int = 0
    duration_ns: int = 0
    command_index: int = 0
    payload_length: int = 0
    flags: int = 0

    @property
    def is_threaded(self) -> bool:
        """Whether it is a dispatch that `local-task` gave to its workers."""
        return self.op == "dispatch" and bool(self.flags & _DEFERRED)


class _Timings(msgspec.Struct):
    class Row(msgspec.Struct):
        run_type: str
        real_time: float

    benchmarks: list[Row]


def wall_times(call: Call, count: int, *flags: str) -> list[float]:
    """The seconds that each of `count` calls took, in one process."""
    with process.scratch() as folder:
        report = folder / "times.json"
        _run(
            "iree-benchmark-module",
            call,
            # Without it, each call pays for page faults in freshly mapped memory.
            "--device_allocator=caching",
            "--benchmark_min_time=1x",
            f"--benchmark_repetitions={count}",
            "--time_unit=ns",
            f"--benchmark_out={report}",
            *flags,
        )
        rows = msgspec.json.decode(report.read_bytes().replace(b"NaN", b"0"), type=_Timings)
    return [row.real_time / 1e9 for row in rows.benchmarks if row.run_type == "iteration"]


def profile(call: Call, count: int) -> list[Event]:
    """The events of `count` calls, in order. Start-up is not among them."""
    with process.scratch() as folder:
        file = folder / "run.ireeprof"
        wall_times(call, count, PROFILING_MODE, f"--device_profiling_output={file}")
        return read_profile(file)


def read_profile(file: Path) -> list[Event]:
    """The events of an `.ireeprof`, in order."""
    with process.scratch() as folder:
        lines = folder / "run.jsonl"
        export = ["export", "--format=ireeperf-jsonl", f"--output={lines}", str(file)]
        finished = process.run([iree_program("iree-profile"), *export])
        if finished.returncode:
            cause = _cause(finished.stderr)
            raise InsightError(f"IREE cannot read {file.name}: {cause}", log=finished.stderr)
        events = msgspec.json.Decoder(Event).decode_lines(lines.read_bytes())
    ran = (event for event in events if event.record_type == "host_execution_event")
    return sorted(ran, key=lambda event: event.start_host_time_ns)


def outputs(call: Call) -> list[list[float]]:
    """The leading values of each result of one call, to the six digits that IREE prints."""
    text = _run("iree-run-module", call, f"--output_max_element_count={_OUTPUT_ELEMENTS}")
    results = re.split(r"^result\[\d+\]: ", text, flags=re.M)[1:]
    return [[*map(float, _NUMBER.findall(result.rpartition("=")[2]))] for result in results]


def _run(tool: str, call: Call, *flags: str) -> str:
    device = ["--device=local-sync"]
    if call.cores > 1:
        device = ["--device=local-task", f"--task_topology_group_count={call.cores}"]
    target = [f"--module={call.module}", f"--function={call.function}"]
    finished = process.run([iree_program(tool), *target, *device, *call.arguments, *flags])
    if crash := finished.crash_error("The compiled model"):
        advice = (
            "It was compiled for instructions that this CPU lacks."
            if "Illegal instruction" in str(crash)
            else "A shape or an input value may be out of the model's range."
        )
        raise InsightError(f"{crash}\n{advice}", log=crash.log)
    if finished.returncode:
        log = finished.stderr or finished.stdout  # 3.12's benchmark tool prints its error there.
        cause = _cause(log)
        if "bytecode version mismatch" in cause:
            cause = (
                f"{cause.partition('; loading')[0]}. It was compiled by another release of IREE "
                "than the installed runtime's. `bundle` writes it out for its own runtime."
            )
        raise InsightError(f"The compiled model failed to run: {cause}", log=log)
    return finished.stdout


def _cause(log: str) -> str:
    status = re.search(r"\b[A-Z_]{5,}; (.*)", log)
    return status[1][:300] if status else log.strip()[-300:]
