"""The weight files that a module is run with: the user's, the source's own, or else stand-ins."""

from pathlib import Path

from iree_insight.model.compiled import CompiledModel
from iree_insight.model.parameters import files_by_scope, scopes_of, write_own_archive
from iree_insight.output_folder import require_room_for
from iree_insight.program.schema import Program
from iree_insight.toolchain.archives import Parameters
from iree_insight.toolchain.jobs import run_job

STAND_INS = "stand-ins"


def weight_files(
    model: CompiledModel, parameters: Parameters | None, folder: Path, *, varied: bool = False
) -> dict[str, list[Path]]:
    """By scope. What has to be written goes into the folder.

    Stand-ins must be `varied` where outputs are compared, or a wrong layout would not show. For a
    timing one repeated byte will do, which takes no room on disk.
    """
    files = files_by_scope(model, parameters)
    if not files and parameters is None:
        files = write_own_archive(model, folder)
    found = {scope: [*map(Path, paths)] for scope, paths in files.items()}
    stand_ins = {}
    for index, (scope, constants) in enumerate(scopes_of(model.program).items()):
        if scope not in found:
            found[scope] = [file := folder / f"{STAND_INS}{index}.irpa"]
            stand_ins[str(file)] = [(one.symbol, one.bytes or 0, one.type) for one in constants]
    if stand_ins:
        sizes = (size for parameters in stand_ins.values() for _, size, _ in parameters)
        require_room_for(folder, sum(sizes) if varied else 0)
        run_job("iree_insight.worker.jobs.stand_ins:write_stand_ins", (stand_ins, varied))
    return found


def keys_of(program: Program) -> frozenset[object]:
    """Each parameter that the program loads, with its scope."""
    return frozenset((c.scope, c.symbol) for c in program.constants if c.kind == "parameter")
