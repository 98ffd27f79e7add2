"""A folder that runs the model, or one dispatch, with IREE's runtime alone on another machine."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from iree_insight.errors import InsightError
from iree_insight.experiment import harness
from iree_insight.experiment.bundle_account import account_of, own_measurement
from iree_insight.experiment.bundle_facts import FACTS, SCRIPT, cpu_of, write_script
from iree_insight.experiment.bundle_record import RECORD_FILE, write_record
from iree_insight.experiment.bundle_text import (
    FLAG_FILE,
    MODULE,
    README,
    Account,
    Contents,
    dispatch_readme,
    model_readme,
    run_flags,
)
from iree_insight.experiment.drivers import Devices, devices_of
from iree_insight.experiment.runner import Call, open_runner, parameter_flags
from iree_insight.experiment.weights import STAND_INS, weight_files
from iree_insight.experiment.workload import Inputs, Workload
from iree_insight.files import PathLike
from iree_insight.input_guard import guarding
from iree_insight.linked.executable import with_object
from iree_insight.linked.source import source_with_stand_ins
from iree_insight.model.codegen import executables_of
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.input_files import input_files
from iree_insight.model.invocation import Invocation
from iree_insight.model.linked_code import linked_kernel
from iree_insight.model.module import build_module, module_flags
from iree_insight.output_folder import BUNDLE, output_folder, require_room_for
from iree_insight.toolchain import process
from iree_insight.toolchain.compilers import program_of
from iree_insight.toolchain.elision import with_stand_ins
from iree_insight.toolchain.flag_file import write_flag_file, write_runtime_flags
from iree_insight.toolchain.flags import flag_name, merged
from iree_insight.toolchain.kernels.compile import failure_text

RUN_FILES = (FLAG_FILE, README, SCRIPT, FACTS, RECORD_FILE)


def write_model_bundle(
    invocation: Invocation, folder: PathLike, inputs: Inputs | None, verified: Sequence[str]
) -> Path:
    """`verified` says, in sentences, what is known of its answers."""
    with guarding(input_files(invocation.model)), output_folder(folder, BUNDLE) as (draft, target):
        workload = Workload.of(invocation, inputs)
        invocation, found = workload.invocation, own_measurement(workload.invocation)
        cores, machine = (found.cores, found.machine) if found else (None, None)
        devices = timed_devices(invocation, cores, machine)
        write_run_files(workload, MODULE, devices, account_of(invocation, verified), draft, target)
        build_module(invocation.model, draft / MODULE)
    return target


def write_dispatch_bundle(
    invocation: Invocation, folder: PathLike, command_id: int
) -> tuple[Path, str | None]:
    """Gives the folder, and the error of a dispatch that does not compile."""
    with guarding(input_files(invocation.model)), output_folder(folder, BUNDLE) as (draft, target):
        error = _dispatch(invocation, command_id, draft)
        write_record(invocation, command_id, draft, target)
    return target, error


def timed_devices(invocation: Invocation, cores: int | None, machine: str | None) -> Devices:
    """The settings of a run on so many cores of the machine of this name, if there was one."""
    devices = devices_of(invocation.program, invocation.model.recipe.device)
    if not (cores and devices.is_cpu):
        return devices
    with open_runner() as runner:
        here = runner.machine
        is_over = cores > 1 and machine == here.hardware.name and cores > here.default_cores
    return devices._replace(cores=cores, oversubscribed=is_over)


def write_run_files(
    run: Workload | Invocation,
    module: str,
    devices: Devices,
    account: Account,
    draft: Path,
    target: Path,
    cpu_flags: Sequence[str] = (),
) -> None:
    """All that runs the module of this name: its inputs, weights, flags, script and README.

    An invocation is a call whose sizes are not bound. `cpu_flags` name the CPU that "host" was.
    """
    invocation, call, given = run.invocation if isinstance(run, Workload) else run, None, []
    if isinstance(run, Workload):
        run.require_room(draft)
        call = run.call(run.inputs(), draft)
        given = [run.entry.arguments[position].name for position in sorted(run.given)]
    weights, cpu = _weights(invocation.model, draft), cpu_of(invocation, cpu_flags)
    flags = run_flags(invocation, call or Call(invocation.function or ""), module, devices)
    write_runtime_flags(draft / FLAG_FILE, [*flags, *parameter_flags(weights)])
    write_script(invocation, draft, module, devices, weights, cpu)
    has_stand_ins = any(draft.glob(f"{STAND_INS}*"))
    contents = Contents(module, devices, cpu, call, given, bool(weights), has_stand_ins)
    # The README lists the CPU's features on a line of their own.
    named = [flag for flag in cpu_flags if flag_name(flag) != "iree-llvmcpu-target-cpu-features"]
    compiled_with = merged(module_flags(invocation.model), named)
    text = model_readme(invocation, compiled_with, contents, account)
    (draft / README).write_text(text, "utf-8", "replace")
    write_record(invocation, None, draft, target)


def _weights(model: CompiledModel, folder: Path) -> dict[str, list[str]]:
    """The names of each scope's files, once they are all in the folder."""
    by_scope = weight_files(model, None, folder)
    outside = dict.fromkeys(f for files in by_scope.values() for f in files if f.parent != folder)
    require_room_for(folder, sum(file.stat().st_size for file in outside))
    names = {file: f"weights{index}{file.suffix.lower()}" for index, file in enumerate(outside)}
    for file, name in names.items():
        shutil.copyfile(file, folder / name)
    return {scope: [names.get(f, f.name) for f in files] for scope, files in by_scope.items()}


def _dispatch(invocation: Invocation, command_id: int, folder: Path) -> str | None:
    """A dispatch that IREE cannot compile still gets its bundle, with the error for the module."""
    model = invocation.model
    kernel = model.kernel_of(command_id)
    executables = executables_of(model, model.recipe.codegen_flags)
    variant = next((one for one in executables.variants if one.name == kernel.executable), None)
    if variant is None:
        raise InsightError(f"{kernel.symbol} cannot be run: IREE dropped it as unused.")
    texts = [*map(with_stand_ins, (variant.text, executables.dispatches[kernel.executable]))]
    if kernel.layer_key:
        linked = linked_kernel(model, variant)
        compiled = linked.cpu.compile(source_with_stand_ins(linked.source))
        texts = [with_object(text, compiled) for text in texts]
    program = harness.harness(invocation.execution, int(command_id), texts[0])
    (folder / "dispatch.mlir").write_text(program.text, "utf-8")
    (folder / "source.mlir").write_text(texts[1], "utf-8")
    kept = harness.compile_flags(module_flags(model))
    compiler = program_of(model.recipe.source.compiler)
    if variant.configured:
        kept = _skip_configuration(folder / "dispatch.mlir", kept, compiler)
    write_flag_file(kept, folder)
    error = _compile_dispatch(folder, kept, compiler)
    what = f"command {command_id}, {kernel.symbol}"
    write_runtime_flags(folder / FLAG_FILE, run_flags(invocation, program.call))
    (folder / README).write_text(dispatch_readme(invocation, what, kept, error), "utf-8", "replace")
    return error


def _skip_configuration(source: Path, given: Sequence[str], compiler: Path) -> tuple[str, ...]:
    """Gives the file its devices, and returns the flags that then start after configuration.

    A kernel that is configured a second time passes a check that the model's compile can fail.
    """
    stop = "--compile-to=executable-sources"
    finished = process.run([compiler, source, *given, stop])
    if finished.returncode:
        raise InsightError(failure_text(finished), log=finished.stderr)
    source.write_text(finished.stdout, "utf-8")
    return merged(given, ["--compile-from=executable-configurations"])


def _compile_dispatch(folder: Path, given: Sequence[str], compiler: Path) -> str | None:
    """Runs the command that the README gives, and returns its error if it fails."""
    process.report("generating code")
    source, module = folder / "dispatch.mlir", folder / MODULE
    finished = process.run([compiler, source, *given, "-o", module])
    if not finished.returncode:
        return None
    module.unlink(missing_ok=True)
    log = finished.stderr.replace(f"{folder}{os.sep}", "")
    (folder / "error.txt").write_text(log, "utf-8", "replace")
    cause = finished.crash_error("IREE") or log.partition("error: ")[2] or log
    return str(cause).partition("\n")[0][:300] or "IREE failed with no message."
