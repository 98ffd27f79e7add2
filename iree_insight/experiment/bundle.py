"""A folder that runs the model, or one dispatch, with IREE's own tools on another machine."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from iree_insight.errors import InsightError
from iree_insight.experiment import harness, inputs
from iree_insight.experiment.bundle_text import FLAG_FILE, MODULE, Contents, readme, run_flags
from iree_insight.experiment.run import bound_to_inputs, module_request
from iree_insight.files import PathLike
from iree_insight.model.codegen import executables_of
from iree_insight.model.compile import compile_module
from iree_insight.model.invocation import Invocation
from iree_insight.output_folder import BUNDLE, output_folder
from iree_insight.toolchain import process
from iree_insight.toolchain.compilers import program_of
from iree_insight.toolchain.flag_file import write_flag_file, write_lines
from iree_insight.toolchain.flags import merged
from iree_insight.toolchain.kernels.compile import failure_text


class _Call(NamedTuple):
    function: str
    arguments: list[str]
    contents: Contents


def write_bundle(
    invocation: Invocation, folder: PathLike, command_id: int | None
) -> tuple[Path, str | None]:
    """Gives the folder, and the error of a dispatch that does not compile."""
    with output_folder(folder, BUNDLE) as (draft, target):
        if command_id is None:
            call = _model(invocation, draft)
        else:
            call = _dispatch(invocation, command_id, draft)
        local = [word.replace(f"{draft}{os.sep}", "") for word in call.arguments]
        write_lines(draft / FLAG_FILE, run_flags(invocation, call.function, local))
        (draft / "README.txt").write_text(readme(invocation, call.contents), "utf-8", "replace")
    return target, call.contents.error


def _model(invocation: Invocation, folder: Path) -> _Call:
    invocation = bound_to_inputs(invocation, None)
    entry = invocation.execution.entry
    assert entry is not None
    arguments = inputs.input_flags(invocation, entry, {}, folder)
    weights = inputs.parameter_flags(invocation.model, None, folder)
    has_stand_ins = any(folder.glob(f"{inputs.STAND_INS}*"))
    for index, archive in enumerate(invocation.model.recipe.archives):
        copy = folder / f"weights{index}{Path(archive.path).suffix.lower()}"
        if any(flag.endswith(f"={archive.path}") for flag in weights):
            shutil.copyfile(archive.path, copy)
            weights = [flag.replace(f"={archive.path}", f"={copy}") for flag in weights]
    request = module_request(invocation, invocation.model.recipe.device)
    with process.scratch() as scratch:
        compile_module(request, scratch / MODULE)
        shutil.copyfile(scratch / MODULE, folder / MODULE)
    contents = Contents(f"@{entry.name}", request.flags, has_stand_ins=has_stand_ins)
    return _Call(entry.name, [*arguments, *weights], contents)


def _dispatch(invocation: Invocation, command_id: int, folder: Path) -> _Call:
    """A dispatch that IREE cannot compile still gets its bundle, with the error for the module."""
    model = invocation.model
    kernel, added = model.kernel_of(command_id), model.recipe.codegen_flags
    executables = executables_of(model, added)
    variant = next((one for one in executables.variants if one.name == kernel.executable), None)
    if variant is None:
        raise InsightError(f"{kernel.symbol} cannot be run: IREE dropped it as unused.")
    program = harness.harness(invocation.execution, int(command_id), variant.text)
    (folder / "dispatch.mlir").write_text(program.text, "utf-8")
    (folder / "source.mlir").write_text(executables.dispatches[kernel.executable], "utf-8")
    kept = harness.compile_flags(merged(added, model.program.provenance.flags))
    compiler = program_of(model.recipe.source.compiler)
    if variant.configured:
        kept = _skip_configuration(folder / "dispatch.mlir", kept, compiler)
    write_flag_file(kept, folder)
    error = _compile_dispatch(folder, kept, compiler)
    what = f"command {command_id}, {kernel.symbol}"
    return _Call(harness.FUNCTION, program.inputs, Contents(what, kept, True, error=error))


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
