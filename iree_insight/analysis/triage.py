"""`triage`: all that stops a compile."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from iree_insight.analysis import progress
from iree_insight.device.choose import DeviceLike
from iree_insight.files import PathLike
from iree_insight.frames.tables import frame
from iree_insight.input_guard import guarding
from iree_insight.model.input_files import recipe_files
from iree_insight.model.recipe import Recipe
from iree_insight.model.triage import command_line, find_blockers, write_reproducers
from iree_insight.output_folder import REPRODUCERS, require_writable
from iree_insight.program.triage import Blocker, Triage
from iree_insight.toolchain.flags import split_flags
from iree_insight.toolchain.request import make_request

_COLUMNS = {
    "op": str,
    "stage": str,
    "message": str,
    "count": int,
    "source": str,
    "reproducer": str,
    "command": str,
    "remedy": str,
    "note": str,
    "sources": list,
}


def triage(
    source: object,
    *,
    pin: Mapping[str, int] | None = None,
    device: DeviceLike | None = None,
    flags: str | Iterable[str] = (),
    folder: PathLike | None = None,
    compiler: PathLike | None = None,
) -> pd.DataFrame:
    """List all that stops a model from compiling to the end, and not only the first error.

    Args:
        source: As for `analyze`.
        pin: As for `analyze`.
        device: As for `analyze`.
        flags: As for `analyze`.
        folder: Where the reproducers go. By default it is a new temporary folder.
        compiler: As for `analyze`.

    Returns:
        A row for each kind of failure, and none if the model compiles. `reproducer` is the path
        of a small file with no weights, on which `command` fails with `message`. `remedy` names
        the pin or the targets that were found to get past it.

    Raises:
        InsightError: The input cannot be read, or a flag is refused.

    Example:
        blockers = ii.triage(demo.source(), flags="--iree-cuda-target=sm_90")
        blockers[["op", "stage", "message", "remedy"]]
    """
    recipe = (
        Recipe(make_request(source, pin), split_flags(flags))
        .with_device(device)
        .with_compiler(compiler)
    )
    found, table = triaged(recipe, folder)
    if found.caveat:
        warnings.warn(found.caveat, stacklevel=2)
    return table


def triaged(recipe: Recipe, folder: PathLike | None) -> tuple[Triage, pd.DataFrame]:
    with guarding(recipe_files(recipe)):
        if folder is not None:
            require_writable(folder, REPRODUCERS)
        with progress.shown(recipe.source.name):
            found = find_blockers(recipe.request())
        files = write_reproducers(found, folder)
    return found, frame(_COLUMNS, map(_row, found.blockers, files))


def _row(one: Blocker, file: Path | None) -> tuple[object, ...]:
    return (
        *(one.op, one.stage, one.message, len(one.sources), one.sources[0], file and str(file)),
        command_line(one.reproducer, file) if one.reproducer and file else None,
        *(one.remedy, one.note, [source for source in one.sources if source]),
    )
