"""A folder that runs the model, or one dispatch, with IREE's own tools on another machine."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from iree_insight.errors import InsightError
from iree_insight.experiment import harness
from iree_insight.experiment.bundle_record import write_record
from iree_insight.experiment.bundle_text import FLAG_FILE, MODULE, Contents, readme, run_flags
from iree_insight.experiment.runner import Call, parameter_flags
from iree_insight.experiment.weights import STAND_INS, weight_files
from iree_insight.experiment.workload import Workload
from iree_insight.files import PathLike
from iree_insight.input_guard import guarding
from iree_insight.model.codegen import executables_of
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.input_files import input_files
from iree_insight.model.invocation import Invocation
from iree_insight.model.module import build_module, module_flags
from iree_insight.output_folder import BUNDLE, output_folder, require_room_for
from iree_insight.toolchain import process
from iree_insight.toolchain.compilers import program_of
from iree_insight.toolchain.elision import with_stand_ins
from iree_insight.toolchain.flag_file import write_flag_file, write_runtime_flags
from iree_insight.toolchain.flags import merged
from iree_insight.toolchain.kernels.compile import failure_text


class _Written(NamedTuple):
    call: Call
    contents: Contents
    weights: dict[str, list[str]]


def write_bundle(
    invocation: Invocation, folder: PathLike, command_id: int | None
) -> tuple[Path, str | None]:
    """Gives the folder, and the error of a dispatch that does not compile."""
    with guarding(input_files(invocation.model)), output_folder(folder, BUNDLE) as (draft, target):
        if command_id is None:
            call, contents, weights = _model(invocation, draft)
        else:
            call, contents, weights = _dispatch(invocation, command_id, draft)
        flags = [*run_flags(invocation, call), *parameter_flags(weights)]
        write_runtime_flags(draft / FLAG_FILE, flags)
        (draft / "README.txt").write_text(readme(invocation, contents), "utf-8", "replace")
        write_record(invocation, command_id, draft, target)
    return target, contents.error


def _model(invocation: Invocation, folder: Path) -> _Written:
    workload, model = Workload.of(invocation), invocation.model
    workload.require_room(folder)
    call, weights = workload.call(workload.inputs(), folder), _weights(model, folder)
    build_module(model, folder / MODULE)
    has_stand_ins = any(folder.glob(f"{STAND_INS}*"))
    contents = Contents(f"@{call.function}", module_flags(model), has_stand_ins=has_stand_ins)
    return _Written(call, contents, weights)


def _weights(model: CompiledModel, folder: Path) -> dict[str, list[str]]:
    """The names of each scope's files, once they are all in the folder."""
    by_scope = weight_files(model, None, folder)
    outside = dict.fromkeys(f for files in by_scope.values() for f in files if f.parent != folder)
    require_room_for(folder, sum(file.stat().st_size for file in outside))
    names = {file: f"weights{index}{file.suffix.lower()}" for index, file in enumerate(outside)}
    for file, name in names.items():
        shutil.copyfile(file, folder / name)
    return {scope: [names.get(f, f.name) for f in files] for scope, files in by_scope.items()}


def _dispatch(invocation: Invocation, command_id: int, folder: Path) -> _Written:
    """A dispatch that IREE cannot compile still gets its bundle, with the error for the module."""
    model = invocation.model
    kernel = model.kernel_of(command_id)
    executables = executables_of(model, model.recipe.codegen_flags)
    variant = next((one for one in executables.variants if one.name == kernel.executable), None)
    if variant is None:
        raise InsightError(f"{kernel.symbol} cannot be run: IREE dropped it as unused.")
    program = harness.harness(invocation.execution, int(command_id), with_stand_ins(variant.text))
    (folder / "dispatch.mlir").write_text(program.text, "utf-8")
    (folder / "source.mlir").write_text(
        with_stand_ins(executables.dispatches[kernel.executable]), "utf-8"
    )
    kept = harness.compile_flags(module_flags(model))
    compiler = program_of(model.recipe.source.compiler)
    if variant.configured:
        kept = _skip_configuration(folder / "dispatch.mlir", kept, compiler)
    write_flag_file(kept, folder)
    error = _compile_dispatch(folder, kept, compiler)
    what = f"command {command_id}, {kernel.symbol}"
    return _Written(program.call, Contents(what, kept, True, error=error), {})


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
