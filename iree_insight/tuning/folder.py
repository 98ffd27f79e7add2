"""The files from which the bare `iree-compile` builds a tuned module."""

from pathlib import Path

from iree_insight.errors import InsightError
from iree_insight.experiment.run import module_request
from iree_insight.model.invocation import Invocation
from iree_insight.toolchain import cache, process
from iree_insight.toolchain.compilers import program_of
from iree_insight.toolchain.flag_file import FLAGS_FILE, write_flag_file
from iree_insight.toolchain.flags import write_configurations
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.kernels.compile import failure_text

SOURCE, MODULE = "model.mlirbc", "model.vmfb"
COMMAND = (SOURCE, f"@{FLAGS_FILE}", "-o", MODULE)


def write_files(invocation: Invocation, folder: Path) -> None:
    made = invocation.program.provenance
    request = module_request(invocation, invocation.model.recipe.device)

    def make() -> tuple[str, ...]:
        run_job("iree_insight.worker.jobs.source:write_source", (request, str(folder / SOURCE)))
        return made.data_files

    cache.cached_file(request.key("source"), folder / SOURCE, make, base=request.folder)
    substitutes = write_configurations(request.configurations, folder)
    own = [flag.replace(f"={folder.as_posix()}/", "=") for flag in substitutes]
    phase = "input" if made.rewrites else made.phase
    own += [] if phase == "start" else [f"--compile-from={phase}"]
    write_flag_file(request.flags, folder, own)


def build_bare(invocation: Invocation, folder: Path) -> Path:
    """The module, as the user's own command will build it."""
    write_files(invocation, folder)
    process.report("building with iree-compile")
    finished = process.run(
        [program_of(invocation.model.recipe.source.compiler), *COMMAND], cwd=folder
    )
    if finished.returncode:
        raise InsightError(failure_text(finished), log=finished.stderr)
    return folder / MODULE
