"""The files from which the bare `iree-compile` builds a tuned module."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from iree_insight.errors import InsightError
from iree_insight.model.compile import checkpoint_of
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.module import module_flags, module_request, tuned_executables
from iree_insight.toolchain import cache, process
from iree_insight.toolchain.compilers import program_of
from iree_insight.toolchain.flag_file import FLAGS_FILE, write_flag_file
from iree_insight.toolchain.flags import merged, write_configurations
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.kernels.compile import failure_text

SOURCE, MODULE, GUARD = "model.mlirbc", "model.vmfb", "check-kernels.mlir"
COMMAND = (SOURCE, f"@{FLAGS_FILE}", "-o", MODULE)
_GUARD_FLAG = (
    "--iree-hal-preprocess-executables-with="
    f"builtin.module(iree-transform-dialect-interpreter{{library-file-name={GUARD}}})"
)


def write_files(model: CompiledModel, cpu_flags: Sequence[str], folder: Path) -> None:
    """`cpu_flags` name the CPU that "host" was for the tuning."""
    model, made = _for_cpu(model, cpu_flags), model.program.provenance
    request = module_request(model)

    def make() -> tuple[str, ...]:
        run_job("iree_insight.worker.jobs.source:write_source", (request, str(folder / SOURCE)))
        return made.data_files

    untiled = msgspec.structs.replace(request, tilings={})
    cache.cached_file(untiled.key("source"), folder / SOURCE, make, base=request.folder)
    substitutes = write_configurations(tuned_executables(model), folder)
    own = [flag.replace(f"={folder.as_posix()}/", "=") for flag in substitutes]
    if substitutes:
        # A kernel's file has the small weights that IREE put into it, so it fits no other model.
        payload = request, checkpoint_of(request, made)
        guard = run_job("iree_insight.worker.jobs.kernel_guard:kernel_guard", payload)
        (folder / GUARD).write_bytes(guard)
        own.append(_GUARD_FLAG)
    phase = "input" if made.rewrites else made.phase
    own += [] if phase == "start" else [f"--compile-from={phase}"]
    write_flag_file(merged(module_flags(model), cpu_flags), folder, own)


def _for_cpu(model: CompiledModel, cpu_flags: Sequence[str]) -> CompiledModel:
    """A tuned kernel's file holds its target, which must be that of `flags.txt` to the letter.

    IREE spells the features of "host" and of the named CPU differently, and cannot link the two.
    """
    if not cpu_flags:
        return model
    made = model.program.provenance
    made = msgspec.structs.replace(made, flags=merged(made.flags, cpu_flags))
    return replace(model, program=msgspec.structs.replace(model.program, provenance=made))


def build_bare(cpu_flags: Sequence[str], model: CompiledModel, output: Path) -> None:
    """The module, as the user's own command will build it. `output` must not exist yet."""

    def make() -> tuple[str, ...]:
        with process.scratch() as folder:
            write_files(model, cpu_flags, folder)
            process.report("building with iree-compile")
            finished = process.run([program_of(model.recipe.source.compiler), *COMMAND], cwd=folder)
            if finished.returncode:
                raise InsightError(failure_text(finished), log=finished.stderr)
            shutil.move(folder / MODULE, output)
        return model.program.provenance.data_files

    request = module_request(_for_cpu(model, cpu_flags))
    cache.cached_file(request.key("bare module"), output, make, base=request.folder)
