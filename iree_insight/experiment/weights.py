"""The weight files that a module is run with: the user's, the source's own, or else stand-ins."""

from collections.abc import Set
from pathlib import Path

from iree_insight.model.compiled import CompiledModel
from iree_insight.model.parameters import (
    checked_archives,
    contents_of,
    files_by_scope,
    scopes_of,
    source_scopes,
    write_own_archive,
)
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
    return found | _stand_ins(model.program, found.keys(), folder, varied=varied)


def source_weight_files(
    model: CompiledModel, parameters: Parameters | None, folder: Path
) -> dict[str, list[Path]]:
    """Those of the user or the stand-ins, before narrowing. The source's own are left out."""
    given = checked_archives(model, parameters)
    found = {scope: [Path(one.path) for one in archives] for scope, archives in given.items()}
    if not given and parameters is None and model.program.provenance.holds_weights:
        return {}
    return found | _stand_ins(model.program, found.keys(), folder, varied=True, narrows=False)


def _stand_ins(
    program: Program, served: Set[str], folder: Path, *, varied: bool, narrows: bool = True
) -> dict[str, list[Path]]:
    """Varied ones are made up as the source declares them, so a narrowed model has the same."""
    scopes = source_scopes(program) if varied else scopes_of(program)
    files = {s: folder / f"{STAND_INS}{n}.irpa" for n, s in enumerate(scopes) if s not in served}
    stand_ins = {}
    for scope, file in files.items():
        schemes = contents_of(program, scope) if varied and narrows else {}
        stand_ins[str(file)] = [
            (one.symbol, one.bytes or 0, one.type, schemes.get(one.symbol)) for one in scopes[scope]
        ]
    if stand_ins:
        sizes = (size for parameters in stand_ins.values() for _, size, *_ in parameters)
        require_room_for(folder, sum(sizes) if varied else 0)
        run_job("iree_insight.worker.jobs.stand_ins:write_stand_ins", (stand_ins, varied))
    return {scope: [file] for scope, file in files.items()}


def keys_of(program: Program) -> frozenset[object]:
    """Each parameter that the program loads, with its scope."""
    return frozenset((c.scope, c.symbol) for c in program.constants if c.kind == "parameter")


def source_keys_of(program: Program) -> frozenset[object]:
    """Likewise, with each narrowed one under the key that the source has for it."""
    return frozenset((c.scope, c.symbol) for own in source_scopes(program).values() for c in own)
