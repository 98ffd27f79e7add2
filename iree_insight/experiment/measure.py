"""The time of each command in one call."""

from collections.abc import Sequence
from dataclasses import replace

from iree_insight.device.description import DeviceDesc
from iree_insight.device.flags import codegen_flags
from iree_insight.errors import InsightError
from iree_insight.experiment.join import commands_in_a_call, seconds_by_command
from iree_insight.experiment.noise import median_and_spread
from iree_insight.experiment.profiler import Event
from iree_insight.experiment.runner import WARM_UPS, Module, Run, Runner
from iree_insight.experiment.weights import weight_files
from iree_insight.experiment.workload import Workload
from iree_insight.frames.summary import amounts
from iree_insight.interpret.execution import Execution
from iree_insight.model.measurement import Measurement, Timing
from iree_insight.model.module import build_module
from iree_insight.toolchain import process

REPEATS = 10
_MAX_EVENTS = 2_000_000


def measure(
    runner: Runner, workload: Workload, device: DeviceDesc | None, repeats: int = REPEATS
) -> Measurement:
    """Each command's median over `repeats` calls, and that of as many whole calls with no profiler.

    The device gives the flags of code generation.
    """
    if isinstance(repeats, bool) or not isinstance(repeats, int) or repeats < 2:
        raise InsightError(f"repeats must be a whole number of at least 2, not {repeats!r}.")
    invocation, added = workload.invocation, codegen_flags(device) if device else ()
    devices, timings = runner.devices_for(invocation, device), tuple[Timing, ...]()
    dispatches, calls = amounts(invocation.execution)["dispatches"].least, WARM_UPS + repeats
    if dispatches * calls > _MAX_EVENTS:
        raise InsightError(
            f"A call runs {dispatches:,} dispatches, and the limit is {_MAX_EVENTS:,} over all "
            f"{calls} calls. Shorten the loop, or lower repeats."
        )
    with process.scratch() as folder:
        workload.require_room(folder)
        call = workload.call(workload.inputs(), folder)
        weights = weight_files(invocation.model, workload.parameters, folder)
        model = replace(invocation.model, recipe=replace(invocation.model.recipe, codegen=added))
        build_module(model, path := folder / "module.vmfb")
        process.report("running the model")
        run = Run(Module(path, devices, weights), call)
        call_s, _ = median_and_spread(runner.turn(run, repeats).seconds)
        if commands_in_a_call(invocation.execution):
            turn = runner.profile(run, repeats)
            timings = timings_of(invocation.execution, turn.events, turn.calls, turn.warm_ups)
    # Another machine is the one that the device describes, as for a profile from a board.
    elsewhere = device and (runner.machine.url or not devices.is_cpu)
    machine = device.description if device and elsewhere else runner.machine.hardware.name
    return Measurement(invocation.binding, timings, added, devices.cores, machine, call_s=call_s)


def timings_of(
    execution: Execution, events: Sequence[Event], calls: int, warm_ups: int
) -> tuple[Timing, ...]:
    """The first `warm_ups` of the calls are left out. One call alone has no spread."""
    seconds, timings = seconds_by_command(execution, events, calls), []
    for index in commands_in_a_call(execution):
        if index not in seconds:
            timings.append(Timing(index, None, None))
            continue
        median, spread = median_and_spread(seconds[index][warm_ups:])
        timings.append(Timing(index, median, spread if calls - warm_ups > 1 else None))
    return tuple(timings)
