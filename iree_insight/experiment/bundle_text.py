"""The flags that run a bundle, and its README."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from iree_insight.errors import InsightError
from iree_insight.model.invocation import Invocation

MODULE, FLAG_FILE = "module.vmfb", "run.flags"
RUN = f"iree-run-module --flagfile={FLAG_FILE}"
_BENCHMARK = f"iree-benchmark-module --flagfile={FLAG_FILE} --device_allocator=caching"
_COMPILE = f"iree-compile dispatch.mlir @flags.txt -o {MODULE}"
_PROFILED_CALLS = 12
_DRIVERS = {
    "rocm": "hip",
    "cuda": "cuda",
    "vulkan-spirv": "vulkan",
    "metal-spirv": "metal",
    "webgpu-spirv": "webgpu",
}


class Contents(NamedTuple):
    """`what` is the function or the command that runs. With an `error` there is no module."""

    what: str
    flags: Sequence[str]
    is_dispatch: bool = False
    has_stand_ins: bool = False
    error: str | None = None


def run_flags(
    invocation: Invocation, function: str, arguments: Sequence[str], module: str = MODULE
) -> list[str]:
    return [f"--module={module}", f"--function={function}", *_devices(invocation), *arguments]


def _devices(invocation: Invocation) -> list[str]:
    """A flag for each of the program's devices. A CPU has the cores of its description, or one."""
    device, program = invocation.model.recipe.device, invocation.program
    cores = (device.get("NUM_CORES") if device and device.type == "CPU" else None) or 1
    drivers: dict[str, str] = {}
    for target in program.targets:
        driver = _DRIVERS.get(target.backend)
        if target.is_cpu:
            driver = "local-task" if cores > 1 else "local-sync"
        elif "--iree-hal-target-device=amdgpu" in program.provenance.flags:
            driver = "amdgpu"
        if driver is None:
            raise InsightError(f"No runtime driver is known for the back end {target.backend}.")
        drivers.setdefault(target.device, driver)
    threads = [f"--task_topology_group_count={cores}"] if "local-task" in drivers.values() else []
    return [*(f"--device={driver}" for driver in drivers.values()), *threads]


def readme(invocation: Invocation, contents: Contents) -> str:
    program = invocation.program
    entry, values = invocation.execution.entry, invocation.binding.values
    scalars = {entry.arguments[at].name: value for at, value in values.items()} if entry else {}
    bound = {**invocation.dims, **scalars}
    sizes = ", ".join(f"{name}={size}" for name, size in bound.items() if size is not None)
    targets = ", ".join(f"{one.backend} {one.arch or ''}".strip() for one in program.targets)
    events = "host-execution" if all(one.is_cpu for one in program.targets) else "dispatch-events"
    profile = (
        f"{_BENCHMARK} --benchmark_min_time=1x --benchmark_repetitions={_PROFILED_CALLS} "
        f"--device_profiling_mode={events},executable-metadata "
        "--device_profiling_output=run.ireeprof"
    )
    version = program.provenance.versions.get("iree-base-compiler", "unknown")
    sections = [
        f"{invocation.model.title}: {contents.what}{f', at {sizes}' if sizes else ''}\n"
        f"Compiled by IREE {version} for {targets}.\n"
        f"Flags: {shlex.join(contents.flags)}",
        "Use the runtime of the same IREE release, and run these commands in this folder.",
    ]
    if contents.error:
        sections.append(f"There is no {MODULE}, and error.txt has the log:\n{contents.error}")
    if contents.is_dispatch:
        sections.append(f"Compile it:\n    {_COMPILE}")
    sections += [
        f"Run it:\n    {RUN}",
        f"Time it:\n    {_BENCHMARK}",
        f"Record a profile:\n    {profile}",
    ]
    if not contents.is_dispatch and all(one.is_cpu for one in program.targets):
        sections.append(
            "Bring run.ireeprof back, and give it to measure(profile=...) or to\n"
            "iree-insight stats --profile, with the same model, options and shapes."
        )
    if contents.is_dispatch:
        sections.append(
            "source.mlir is the dispatch as IREE formed it. dispatch.mlir has it with its\n"
            "configuration and a function that calls it. Its buffers are made up, and hold none\n"
            "of the model's weights."
        )
    else:
        sections.append(f"The inputs are made up. To use your own, edit {FLAG_FILE}.")
    if contents.has_stand_ins:
        sections.append(f"The parameters are stand-ins. Name your own archives in {FLAG_FILE}.")
    return "\n\n".join(sections) + "\n"
