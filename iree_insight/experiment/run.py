"""Finish the compile, run it on this machine, and time each command."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from iree_insight.device.description import DeviceDesc
from iree_insight.device.flags import codegen_flags
from iree_insight.errors import InsightError
from iree_insight.experiment import inputs as arguments
from iree_insight.experiment.inputs import Inputs
from iree_insight.experiment.join import seconds_by_command
from iree_insight.frames.summary import amounts
from iree_insight.interpret.execution import Execution
from iree_insight.interpret.process_memory import required
from iree_insight.model.compile import compile_module
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Measurement, Timing
from iree_insight.program.schema import Entry
from iree_insight.toolchain import flags, process, runtime
from iree_insight.toolchain.architectures import architecture_of, host_architecture
from iree_insight.toolchain.archives import Parameters
from iree_insight.toolchain.request import Request
from iree_insight.units import format_exact_bytes

REPEATS = 10
WARM_UPS = 2
_MAX_EVENTS = 2_000_000


@dataclass(frozen=True)
class Runnable:
    """A finished compile with its inputs on disk. `invocation` has the shapes of those inputs."""

    invocation: Invocation
    call: runtime.Call


def measure(
    invocation: Invocation,
    device: DeviceDesc | None = None,
    *,
    inputs: Inputs | None = None,
    parameters: Parameters | None = None,
    repeats: int = REPEATS,
) -> Measurement:
    """Each command's median time over `repeats` calls, with the shapes of the inputs."""
    if isinstance(repeats, bool) or not isinstance(repeats, int) or repeats < 2:
        raise InsightError(f"repeats must be a whole number of at least 2, not {repeats!r}.")
    with prepared(invocation, device, inputs=inputs, parameters=parameters) as runnable:
        process.report("running the model")
        timings = timed(runnable, repeats)
    added = codegen_flags(device) if device else ()
    machine = DeviceDesc.host().description
    return Measurement(runnable.invocation.binding, timings, added, cores(device), machine)


def module_request(invocation: Invocation, device: DeviceDesc | None) -> Request:
    request = invocation.model.request()
    return replace(request, flags=with_codegen_flags(request.flags, device))


def with_codegen_flags(given: Sequence[str], device: DeviceDesc | None) -> tuple[str, ...]:
    """A compile's flags, and those of the device that only code generation reads."""
    return flags.merged(codegen_flags(device) if device else (), given)


@contextlib.contextmanager
def finished(invocation: Invocation, device: DeviceDesc | None) -> Iterator[Path]:
    """The `.vmfb`, for as long as the block lasts."""
    with process.scratch() as folder:
        compile_module(module_request(invocation, device), folder / "module.vmfb")
        yield folder / "module.vmfb"


@contextlib.contextmanager
def prepared(
    invocation: Invocation,
    device: DeviceDesc | None = None,
    *,
    inputs: Inputs | None = None,
    parameters: Parameters | None = None,
    module: Path | None = None,
) -> Iterator[Runnable]:
    """`module` is the `finished` one, where several calls share it."""
    entry, invocation = _entry(invocation), bound_to_inputs(invocation, inputs)
    given = arguments.by_position(entry, inputs)
    require_runnable(invocation)
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(process.scratch())
        words = arguments.input_flags(invocation, entry, given, folder)
        words += arguments.parameter_flags(invocation.model, parameters, folder)
        module = module or stack.enter_context(finished(invocation, device))
        yield Runnable(invocation, runtime.Call(module, entry.name, words, cores(device)))


def bound_to_inputs(invocation: Invocation, inputs: Inputs | None) -> Invocation:
    entry = _entry(invocation)
    return arguments.bound_to(invocation, entry, arguments.by_position(entry, inputs))


def _entry(invocation: Invocation) -> Entry:
    if invocation.execution.entry is None:
        raise InsightError(f"{invocation.model.title} has no public function to run.")
    return invocation.execution.entry


def cores(device: DeviceDesc | None) -> int:
    wanted = device.get("NUM_CORES") if device and device.type == "CPU" else None
    return min(wanted, os.cpu_count() or 1) if isinstance(wanted, int) else 1


def commands_in_a_call(execution: Execution) -> list[int]:
    """Those that may run. With none, the profiler would write a file that its reader refuses."""
    return [
        index
        for index, site in enumerate(execution.program.commands)
        if execution.run_phase(site.function) == "call"
        and execution.commands[index].executions.value != 0
    ]


def timed(runnable: Runnable, repeats: int) -> tuple[Timing, ...]:
    execution, calls = runnable.invocation.execution, WARM_UPS + repeats
    if not commands_in_a_call(execution):
        return ()
    dispatches = amounts(runnable.invocation.execution)["dispatches"].least
    if dispatches * calls > _MAX_EVENTS:
        raise InsightError(
            f"A call runs {dispatches:,} dispatches, and the limit is {_MAX_EVENTS:,} over all "
            f"{calls} calls. Shorten the loop, or lower repeats."
        )
    events = runtime.profile(runnable.call, calls)
    return timings_of(execution, events, calls, WARM_UPS, in_order=runnable.call.cores == 1)


def timings_of(
    execution: Execution,
    events: Sequence[runtime.Event],
    calls: int,
    warm_ups: int,
    *,
    in_order: bool,
) -> tuple[Timing, ...]:
    """The first `warm_ups` of the calls are left out. One call alone has no spread."""
    seconds, timings = seconds_by_command(execution, events, calls, in_order=in_order), []
    for index in commands_in_a_call(execution):
        if index not in seconds:
            timings.append(Timing(index, None, None))
            continue
        median, spread = median_and_spread(seconds[index][warm_ups:])
        timings.append(Timing(index, median, spread if calls - warm_ups > 1 else None))
    return tuple(timings)


def median_and_spread(seconds: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """The spread is the distance between the quartiles, which one slow call does not move."""
    low, median, high = np.quantile(seconds, [0.25, 0.5, 0.75])
    return float(median), float(high - low)


def require_runnable(invocation: Invocation) -> None:
    advice = "estimate() works for any target."
    for target in invocation.program.targets:
        if not target.is_cpu:
            raise InsightError(f"Only CPU code is measured, and this is {target.backend}. {advice}")
    if len({target.device for target in invocation.program.targets}) > 1:
        raise InsightError(f"Only a program on one device is measured. {advice}")
    here = host_architecture()
    for target in invocation.program.targets:
        there = (target.triple or "").partition("-")[0]
        if there and architecture_of(there) != here:
            raise InsightError(f"This compile is for {there}, and this is {here}. {advice}")
    needed = required(invocation.execution).least
    if (installed := DeviceDesc.host().get("MEMORY_SIZE_IN_BYTES")) and needed > installed:
        raise InsightError(
            f"The process needs {format_exact_bytes(needed)} of memory, and this machine has "
            f"{format_exact_bytes(installed)}. {advice}"
        )
