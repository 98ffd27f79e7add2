"""This machine's description, from timing small IREE kernels on it."""

import contextlib
import os
from collections.abc import Iterator

from iree_insight.cost import fit, probes, samples
from iree_insight.cost.code import price
from iree_insight.cost.code.demand import dispatches_of
from iree_insight.cost.code.fit import fit_code
from iree_insight.cost.demand import demand_of
from iree_insight.device.choose import completed
from iree_insight.device.device import DeviceDesc, edited
from iree_insight.device.host import default_cores
from iree_insight.device.properties import ELEMENT_TYPES
from iree_insight.errors import InsightError
from iree_insight.experiment.runner import open_runner
from iree_insight.experiment.workload import Workload
from iree_insight.frames.commands import command_frame
from iree_insight.model.invocation import Invocation

ROUNDS = 7
_MAX_STREAM_BYTES = 512 << 20
_PEAK, _L3_SIZE = "PEAK_GOPS_F32", "L3_CACHE_SIZE_IN_BYTES"
# A fit cannot move a figure that limits no probe, so it starts these low.
_SLOW_UNITS = {"INTEGER_MULTIPLIES_PER_CYCLE": 0.3, "BRANCHES_PER_CYCLE": 0.5}


def calibrate(cores: int | None = None) -> DeviceDesc:
    most, cores = os.cpu_count() or 1, default_cores() if cores is None else cores
    if isinstance(cores, bool) or not isinstance(cores, int) or not 1 <= cores <= most:
        raise InsightError(f"cores must be from 1 to {most} on this machine, not {cores!r}.")
    device = DeviceDesc.host().replace(NUM_CORES=cores, TARGET_CPU="host")
    return fitted(device, time_probes(device))


def time_probes(device: DeviceDesc) -> list[fit.Timed]:
    with probe_calls(device, None) as cases, open_runner(cores=device["NUM_CORES"]) as runner:
        probed = [(Workload.of(case), built) for case, built in cases]
        found = samples.fastest_times(runner, probed, device, ROUNDS)
    timed = []
    for (case, built), timings in zip(cases, found, strict=True):
        if isinstance(timings, InsightError):
            raise timings
        timed.append(fit.Timed(case.execution, timings, built.codes))
    return timed


@contextlib.contextmanager
def probe_calls(
    device: DeviceDesc, target: DeviceDesc | None
) -> Iterator[list[tuple[Invocation, samples.Built]]]:
    """Each call that is timed, with its module. With no `target`, they are for this machine."""
    with contextlib.ExitStack() as stack:
        found = []
        for tiled in (False, True):
            text, flags = probes.module(tiled=tiled), probes.flags(tiled=tiled)
            built = stack.enter_context(samples.built(text, flags, device, target))
            found += [(case, built) for case in _cases(built.invocation, device)]
        yield found


def _cases(invocation: Invocation, device: DeviceDesc) -> Iterator[Invocation]:
    full, _ = completed(device)
    l1, l2, l3 = (full[key] for key in price.SIZE_KEYS)
    beyond = min(max(4 * l3, 4 * l2, 64 << 20), _MAX_STREAM_BYTES)
    # A core may have to share its L3 with other machines, so several sizes lie within it.
    sizes = [l1 // 2, l2 // 6, l2 // 2, 3 * l2, beyond // 32, beyond // 8, beyond]
    for function in invocation.model.functions:
        case = invocation.at(function=function)
        if element_bytes := probes.STREAM_BYTES.get(function):
            for size in sizes[1:4] if function == "copy" else sizes:
                yield case.at(dims=dict.fromkeys(case.dims, max(size // element_bytes, 1)))
        else:
            yield case.at(dims=dict(zip(case.dims, probes.SOFTMAX_SHAPE, strict=False)))


def fitted(device: DeviceDesc, timed: list[fit.Timed]) -> DeviceDesc:
    """The f32 peak is the best rate that any probe reached. All else is fitted against it.

    The estimate from generated code has the first say on the figures that both estimates read.
    """
    rates = [
        int(command_frame(execution)["total_flops"].iloc[timing.command_id]) / timing.measured_s
        for execution, timings, _ in timed
        if (demand_of(execution).tensor_ops.element_type == ELEMENT_TYPES.index("F32")).all()
        for timing in timings
        if timing.measured_s
    ]
    peak = fit.rounded(max(rates) / device["NUM_CORES"] / 1e9)
    # One probe is nothing but overhead, and a preset's figure can be too far off to start from.
    overhead = fit.rounded(1e9 * min(seconds for one in timed for seconds in _dispatch_times(one)))
    full, _ = completed(device.replace(PEAK_GOPS_F32=peak, DISPATCH_OVERHEAD_IN_NS=overhead))
    of_code = *price.RATE_KEYS, *price.DESIGN_KEYS
    start = edited(device, {key: full[key] for key in (*fit.KEYS, *of_code)})
    keys = [key for key in of_code if key != _PEAK]
    if not any(dispatches_of(one.execution, one.codes)[0] for one in timed):
        return fit.fit(start, timed, fixed=[_PEAK])  # We cannot read this instruction set.
    keys += [_L3_SIZE] if device.get(_L3_SIZE) else []
    return fit.fit(fit_code(edited(start, _SLOW_UNITS), timed, keys), timed, fixed=price.RATE_KEYS)


def _dispatch_times(timed: fit.Timed) -> list[float]:
    commands = timed.execution.program.commands
    own = (one for one in timed.timings if commands[one.command_id].kernel is not None)
    return [one.measured_s for one in own if one.measured_s]
