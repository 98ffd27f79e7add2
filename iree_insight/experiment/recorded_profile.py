"""A measurement from a profile that was recorded elsewhere, once it is shown to be of this call.

The record of its bundle says what it is of. The profile itself has each dispatch's kernel and each
allocation's size, and those must be what the program runs for the binding, a whole number of times.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from iree_insight.device.description import DeviceDesc
from iree_insight.device.flags import codegen_flags
from iree_insight.errors import InsightError
from iree_insight.experiment.bundle_record import cores_beside, require_recorded_for
from iree_insight.experiment.join import commands_in_a_call
from iree_insight.experiment.measure import timings_of
from iree_insight.experiment.profiler import Event, profiling_flag, read_profile
from iree_insight.experiment.runner import WARM_UPS
from iree_insight.files import PathLike, require_file
from iree_insight.interpret.execution import Execution, length
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Measurement
from iree_insight.units import plural

_NAMES_SHOWN = 3


def measurement_of(invocation: Invocation, profile: PathLike, device: DeviceDesc) -> Measurement:
    """`device` is what ran it, on its bundle's cores or its own if the driver was threaded."""
    program, path = invocation.program, require_file(profile).absolute()
    if not all(target.is_cpu for target in program.targets):
        raise InsightError("Only the profiles of CPU code are read. estimate() takes any target.")
    events = read_profile(path)
    if not events or any(event.op == "dispatch" and not event.key for event in events):
        flag = profiling_flag(on_cpu=True)
        raise InsightError(f"{path.name} lacks times or names. Record it with {flag}")
    calls = _calls(invocation, events, path)
    require_recorded_for(invocation, path)
    threaded = not all(event.is_in_order for event in events)
    warm_ups = WARM_UPS if calls >= WARM_UPS + 2 else min(calls - 1, 1)
    timings = timings_of(invocation.execution, events, calls, warm_ups)
    cores = (cores_beside(path) or device.get("NUM_CORES", 1)) if threaded else 1
    compiled_for = invocation.model.recipe.device
    return Measurement(
        invocation.binding,
        timings,
        codegen_flags(compiled_for) if compiled_for else (),
        None if threaded and cores == 1 else cores,
        device.description,
        str(path),
    )


def _calls(invocation: Invocation, events: Sequence[Event], path: Path) -> int:
    """How many calls the profile holds. Raises, with what differs, if they are not this one."""
    execution = invocation.execution
    kernels, sizes = _dispatches(execution), _allocations(execution)
    seen_kernels = Counter(event.key or "" for event in events if event.op == "dispatch")
    seen_sizes = Counter(one.payload_length for one in events if one.op == "alloca")
    del seen_sizes[0]
    call = f"{invocation.function} of {invocation.model.title}"
    strange = [symbol for symbol in seen_kernels if symbol not in kernels]
    missing = [symbol for symbol, count in kernels.items() if count and symbol not in seen_kernels]
    if strange or missing:
        ours = {kernel.symbol for kernel in execution.program.kernels}
        what = "function or other values" if ours.issuperset(strange) else "module"
        differences = [
            f"It ran {_listed(strange)}, which this call does not." if strange else "",
            f"It never ran {_listed(missing)}." if missing else "",
        ]
        raise InsightError(
            f"{path.name} is not a profile of {call}, but of another {what}.\n"
            + "\n".join(filter(None, differences))
        )
    bound = ", ".join(f"{name}={size}" for name, size in invocation.dims.items())
    refusal = f"{path.name} is not a profile of {call}{f' at {bound}' if bound else ''}"
    ratios = [seen_kernels[symbol] // count for symbol, count in kernels.items() if count]
    is_exact = None not in sizes
    if is_exact and sizes:
        ratios.append(seen_sizes.total() // sizes.total())
    if not ratios:
        raise InsightError(
            f"All that {call} runs depends on data, so the calls in {path.name} cannot be counted."
        )
    calls = max(min(ratios), 1)
    expected = Counter({size: count * calls for size, count in sizes.items() if size})
    absent, extra = expected - seen_sizes, seen_sizes - expected
    if absent or (extra and is_exact):
        raise InsightError(
            f"{refusal}, but of other shapes or values, or of another module.\n"
            f"It allocated {_sizes(extra)}, where {plural(calls, 'call')} would allocate "
            f"{_sizes(absent)}."
        )
    for symbol, count in kernels.items():
        if count is not None and seen_kernels[symbol] != count * calls:
            raise InsightError(
                f"{refusal}, but of other shapes or values, or of a part of a call.\n"
                f"It ran {symbol} {plural(seen_kernels[symbol], 'time')}, where "
                f"{plural(calls, 'call')} would run it {plural(count * calls, 'time')}."
            )
    return calls


def _dispatches(execution: Execution) -> dict[str, int | None]:
    """How often a call runs each kernel. None depends on data."""
    counts: dict[str, int | None] = {}
    for index in commands_in_a_call(execution):
        site, runs = execution.program.commands[index], execution.commands[index].executions.value
        if site.command == "dispatch" and site.symbol:
            before = counts.get(site.symbol, 0)
            counts[site.symbol] = None if before is None or runs is None else before + runs
    return counts


def _allocations(execution: Execution) -> Counter[int | None]:
    """How often a call allocates each size. None is there if some depend on data."""
    counts: Counter[int | None] = Counter()
    for site, runs in zip(execution.program.allocations, execution.allocations, strict=True):
        if site.queued and execution.run_phase(site.function) == "call":
            for sizes, count in runs.counts.items():
                counts[size if type(size := length(sizes)) is int else None] += count
            if runs.unknown:
                counts[None] += 1
    del counts[0]
    return counts


def _listed(texts: Iterable[str]) -> str:
    shown = list(texts)
    hidden = len(shown) - _NAMES_SHOWN
    return ", ".join(shown[:_NAMES_SHOWN]) + (f" and {hidden:,} more" if hidden > 0 else "")


def _sizes(counts: Counter[int]) -> str:
    each = (f"{size:,} B" + (f" {n:,} times" if n > 1 else "") for size, n in counts.items())
    return _listed(each) or "nothing more"
