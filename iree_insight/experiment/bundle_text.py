"""The flags that run a written folder, and its README."""

import shlex
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from iree_insight.errors import one_line
from iree_insight.experiment.bundle_facts import FACTS, Cpu
from iree_insight.experiment.drivers import Devices, devices_of
from iree_insight.experiment.profiler import profiling_flag
from iree_insight.experiment.runner import Call, input_flags, timing_flags
from iree_insight.interpret.binding import describe
from iree_insight.model.invocation import Invocation
from iree_insight.program.schema import Entry

MODULE, FLAG_FILE, README = "module.vmfb", "run.flags", "README.txt"
RUN = f"iree-run-module --flagfile={FLAG_FILE}"
_BENCHMARK = f"iree-benchmark-module --flagfile={FLAG_FILE}"
_COMPILE = f"iree-compile dispatch.mlir @flags.txt -o {MODULE}"
_BATCH_POLICY = (
    "On Linux, put `chrt --batch 0` before such a command, or before your own program. Without "
    "that policy, which model.py sets itself, a call can lose a few milliseconds to the scheduler."
)
_PROFILED_CALLS = 12
_WIDTH = 96
_ARGUMENTS_SHOWN = 8


class Account(NamedTuple):
    """What is known of a module, in sentences, and the command that builds it again.

    `times` are the rows of a table: a part of the call, and its time.
    """

    rebuild: Sequence[str]
    rebuild_note: str
    measured: Sequence[str] = ()
    verified: Sequence[str] = ()
    times: Sequence[tuple[str, str]] = ()


class Contents(NamedTuple):
    """Of a model's folder. `given` names the inputs that are the user's own. A `call` of None
    means that sizes are unbound, so the folder has no inputs."""

    module: str
    devices: Devices
    cpu: Cpu | None
    call: Call | None
    given: Sequence[str]
    has_parameters: bool
    has_stand_ins: bool


def run_flags(
    invocation: Invocation, call: Call, module: str = MODULE, devices: Devices | None = None
) -> list[str]:
    """For a folder that has the module and the call's files. By default a CPU uses the cores of
    its description, or else all that it has."""
    devices = devices or devices_of(invocation.program, invocation.model.recipe.device)
    inputs = input_flags(call, lambda file: file.name)
    return [f"--module={module}", f"--function={call.function}", *devices.flags, *inputs]


def model_readme(
    invocation: Invocation, flags: Sequence[str], contents: Contents, account: Account
) -> str:
    made = invocation.program.provenance
    facts = [f"The source's SHA-256: {made.sha256}"]
    if made.pin:
        facts.append(f"Pinned: {', '.join(f'{name}={n}' for name, n in made.pin.items())}")
    if made.rewrites:
        facts.append(f"Rewrites: {', '.join(made.rewrites)}")
    if contents.cpu and contents.cpu.features:
        facts.append(f"The CPU's features: {' '.join(contents.cpu.features)}")
    facts.append(f"Runtime settings: {' '.join(contents.devices.flags)}")
    width = max((len(time) for _, time in account.times), default=0)
    sections = [
        _head(invocation, f"@{invocation.function}", flags, facts),
        _prose("Measured:", *account.measured or ["Nothing. This module has not been timed."]),
        _indented(*(f"{time:>{width}}  {part}" for part, time in account.times)),
        _prose("Verified:", *account.verified or ["Nothing. Its answers have not been checked."]),
        *_from_python(invocation),
        *_commands(invocation),
    ]
    if contents.devices.is_cpu and contents.devices.cores != 1:
        sections.append(_prose(_BATCH_POLICY))
    if contents.devices.is_cpu:
        sections.append(
            "Bring run.ireeprof back into this folder, whose bundle.json says what it is of. Then\n"
            "give it to measure(profile=...) or to iree-insight stats --profile."
        )
    sections.append(_about_inputs(contents))
    if contents.has_stand_ins:
        sections.append(
            f"The parameters are stand-ins. Name your own archives in {FLAG_FILE} and {FACTS}."
        )
    sections += [f"Build it again:\n{_indented(shlex.join(account.rebuild))}"]
    sections += [_prose(account.rebuild_note), _from_c(contents)]
    return "\n\n".join(filter(None, sections)) + "\n"


def dispatch_readme(
    invocation: Invocation, what: str, flags: Sequence[str], error: str | None
) -> str:
    """With an `error` there is no module."""
    sections = [_head(invocation, what, flags)]
    if error:
        sections.append(f"There is no {MODULE}, and error.txt has the log:\n{one_line(error)}")
    sections += [
        f"Compile it:\n    {_COMPILE}",
        *_commands(invocation),
        "source.mlir is the dispatch as IREE formed it. dispatch.mlir has it with its\n"
        "configuration and a function that calls it. Its buffers, weights and scalars are\n"
        "made up.",
    ]
    return "\n\n".join(sections) + "\n"


def _release(invocation: Invocation) -> str:
    return invocation.program.provenance.versions.get("iree-base-compiler", "unknown")


def _head(invocation: Invocation, what: str, flags: Sequence[str], more: Sequence[str] = ()) -> str:
    entry, values = invocation.execution.entry, invocation.binding.values
    scalars = {entry.arguments[at].name: value for at, value in values.items()} if entry else {}
    bound = {**invocation.dims, **scalars}
    sizes = ", ".join(f"{name}={size}" for name, size in bound.items() if size is not None)
    targets = (f"{one.backend} {one.arch or ''}".strip() for one in invocation.program.targets)
    head = (
        f"{invocation.model.title}: {what}{f', at {sizes}' if sizes else ''}",
        f"Compiled by IREE {_release(invocation)} for {', '.join(targets)}.",
        f"Flags: {shlex.join(flags)}",
        *more,
    )
    return "\n".join(map(one_line, head))


def _commands(invocation: Invocation) -> list[str]:
    on_cpu = all(one.is_cpu for one in invocation.program.targets)
    recording = profiling_flag(on_cpu=on_cpu), "--device_profiling_output=run.ireeprof"
    profile = " ".join([_BENCHMARK, *timing_flags(_PROFILED_CALLS), *recording])
    return [
        "Use the runtime of the same IREE release, and run these commands in this folder.",
        f"Run it:\n    {RUN}",
        f"Time it:\n    {_BENCHMARK}",
        f"Record a profile:\n    {profile}",
    ]


def _from_python(invocation: Invocation) -> list[str]:
    code = "from model import Model", "model = Model()", "outputs = model(*inputs)"
    return [
        f"Call it from Python, with NumPy and release {one_line(_release(invocation))} of "
        f"iree-base-runtime:\n{_indented(*code)}",
        'Arguments go by position or by name. Another entry point is model.NAME or model["NAME"]:\n'
        + _indented(*map(_signature, invocation.program.entries)),
    ]


def _signature(entry: Entry) -> str:
    shown = [
        f"{describe(one)} {one.type.dtype}" if one.is_tensor and one.type else describe(one)
        for one in entry.arguments[:_ARGUMENTS_SHOWN]
    ]
    if hidden := len(entry.arguments) - len(shown):
        shown.append(f"and {hidden:,} more, which {FACTS} lists")
    return f"{entry.name} takes {'; '.join(shown) or 'no arguments'}"


def _about_inputs(contents: Contents) -> str:
    if contents.call is None:
        return (
            f"{FLAG_FILE} has no inputs, since their sizes were not bound. Add an --input for each."
        )
    if not contents.given:
        return f"The inputs are made up. To use your own, edit {FLAG_FILE}."
    return _prose(f"The input files hold your own data for {', '.join(contents.given)}.")


def _from_c(contents: Contents) -> str:
    devices = contents.devices
    device = f'iree_runtime_instance_try_create_default_device, for "{devices.names[0]}".'
    if devices.is_cpu and (devices.cores or 1) > 1:
        device += f" Before it, give the --task_topology flag of {FLAG_FILE} to iree_flags_parse."
    if devices.allocators:
        device += (
            f' Then iree_hal_configure_allocator_from_specs, with "{devices.allocators[0]}". '
            "Without that, each call pays for fresh memory."
        )
    parameters = (
        f"For each --parameters of {FLAG_FILE}: iree_io_parse_file_index and "
        "iree_io_parameter_index_provider_create. Give the providers to "
        "iree_io_parameters_module_create, and that to iree_runtime_session_append_module."
    )
    steps = [
        "iree_runtime_instance_create, after "
        "iree_runtime_instance_options_use_all_available_drivers.",
        device,
        "iree_runtime_session_create_with_device. The session holds the model's state.",
        *[parameters] * contents.has_parameters,
        f'iree_runtime_session_append_bytecode_module_from_file, for "{contents.module}".',
        'iree_runtime_call_initialize_by_name, for "MODULE.FUNCTION". '
        f"iree-dump-module {contents.module} prints both names.",
        "For each tensor in order, iree_hal_buffer_view_allocate_buffer_copy and "
        "iree_runtime_call_inputs_push_back_buffer_view. An earlier result can be pushed as it is.",
        "iree_runtime_call_invoke, then iree_runtime_call_outputs_pop_front_buffer_view for each "
        "result. Call iree_runtime_call_reset before the next call.",
    ]
    lines = (
        textwrap.fill(step, _WIDTH, initial_indent=f"    {n}. ", subsequent_indent=" " * 7)
        for n, step in enumerate(steps, 1)
    )
    return "\n".join(["Call it from C, with IREE's runtime library (iree/runtime/api.h):", *lines])


def _prose(*sentences: str) -> str:
    return textwrap.fill(one_line(" ".join(sentences)), _WIDTH, break_on_hyphens=False)


def _indented(*lines: str) -> str:
    return "\n".join(f"    {one_line(line)}" for line in lines)
