"""The flags that run a bundle, and its README."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from iree_insight.errors import one_line
from iree_insight.experiment.drivers import devices_of
from iree_insight.experiment.profiler import profiling_flag
from iree_insight.experiment.runner import Call, input_flags, timing_flags
from iree_insight.model.invocation import Invocation

MODULE, FLAG_FILE = "module.vmfb", "run.flags"
RUN = f"iree-run-module --flagfile={FLAG_FILE}"
_BENCHMARK = f"iree-benchmark-module --flagfile={FLAG_FILE}"
_COMPILE = f"iree-compile dispatch.mlir @flags.txt -o {MODULE}"
_PROFILED_CALLS = 12


class Contents(NamedTuple):
    """`what` is the function or the command that runs. With an `error` there is no module."""

    what: str
    flags: Sequence[str]
    is_dispatch: bool = False
    has_stand_ins: bool = False
    error: str | None = None


def run_flags(invocation: Invocation, call: Call, module: str = MODULE) -> list[str]:
    """For a folder that has the module and the call's files. A CPU uses the cores of its
    description, or else all that it has."""
    devices = devices_of(invocation.program, invocation.model.recipe.device)
    inputs = input_flags(call, lambda file: file.name)
    return [f"--module={module}", f"--function={call.function}", *devices.flags, *inputs]


def readme(invocation: Invocation, contents: Contents) -> str:
    program = invocation.program
    entry, values = invocation.execution.entry, invocation.binding.values
    scalars = {entry.arguments[at].name: value for at, value in values.items()} if entry else {}
    bound = {**invocation.dims, **scalars}
    sizes = ", ".join(f"{name}={size}" for name, size in bound.items() if size is not None)
    targets = ", ".join(f"{one.backend} {one.arch or ''}".strip() for one in program.targets)
    on_cpu = all(one.is_cpu for one in program.targets)
    recording = profiling_flag(on_cpu=on_cpu), "--device_profiling_output=run.ireeprof"
    profile = " ".join([_BENCHMARK, *timing_flags(_PROFILED_CALLS), *recording])
    version = program.provenance.versions.get("iree-base-compiler", "unknown")
    head = (
        f"{invocation.model.title}: {contents.what}{f', at {sizes}' if sizes else ''}",
        f"Compiled by IREE {version} for {targets}.",
        f"Flags: {shlex.join(contents.flags)}",
    )
    sections = [
        "\n".join(map(one_line, head)),
        "Use the runtime of the same IREE release, and run these commands in this folder.",
    ]
    if error := one_line(contents.error or ""):
        sections.append(f"There is no {MODULE}, and error.txt has the log:\n{error}")
    if contents.is_dispatch:
        sections.append(f"Compile it:\n    {_COMPILE}")
    sections += [
        f"Run it:\n    {RUN}",
        f"Time it:\n    {_BENCHMARK}",
        f"Record a profile:\n    {profile}",
    ]
    if not contents.is_dispatch and on_cpu:
        sections.append(
            "Bring run.ireeprof back into this folder, whose bundle.json says what it is of. Then\n"
            "give it to measure(profile=...) or to iree-insight stats --profile."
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
