"""The files that `--dump-compilation-phases-to` writes, as in `model.7.stream.mlir`."""

import re
from pathlib import Path

from iree_insight.errors import InsightError

_DUMP = re.compile(r"(?P<model>.*)\.\d+\.(?P<phase>[a-z-]+)\.mlir")
# Longer than the tick of a file system's clock, and shorter than the start of a compiler.
_BETWEEN_COMPILES_S = 0.02


def dumps_in(folder: Path) -> dict[str, dict[str, Path]]:
    """Each model's files, by phase."""
    found: dict[str, dict[str, Path]] = {}
    for file in sorted(folder.glob("*.mlir")):
        if match := _DUMP.fullmatch(file.name):
            found.setdefault(match["model"], {})[match["phase"]] = file
    return found


def dumps_beside(stream: Path) -> dict[str, Path]:
    return next((one for one in dumps_in(stream.parent).values() if stream in one.values()), {})


def stream_dump(folder: Path) -> Path:
    """The file that stands for the folder as a source."""
    models = dumps_in(folder)
    if not models:
        raise InsightError(
            f"{folder} is a folder, and holds no dumps of --dump-compilation-phases-to."
        )
    if len(models) > 1:
        raise InsightError(
            f"{folder} holds the dumps of several models: {', '.join(models)}. Give each model a "
            "folder of its own, or give one of the stream dumps."
        )
    [phases] = models.values()
    if "stream" not in phases:
        raise InsightError(
            f"The dumps in {folder} have no stream phase, where commands and sizes are read. "
            "The compile stopped or failed before it."
        )
    if newer := _end_of_a_later_compile(phases):
        raise InsightError(
            f"{newer.name} is newer than {phases['stream'].name}, so the last compile stopped "
            f"before the stream phase. Empty {folder} and compile again, or give that stream dump "
            "itself to analyse the earlier compile."
        )
    return phases["stream"]


def _end_of_a_later_compile(phases: dict[str, Path]) -> Path | None:
    """The last dump of a compile that wrote over the first phases, and never reached `stream`.

    Each compile writes its phases in order. Times in any other order are those of a copy.
    """
    files = sorted(phases.values(), key=lambda file: int(file.name.split(".")[-3]))
    files = files[: files.index(phases["stream"]) + 1]
    times = [file.stat().st_mtime for file in files]
    for count in range(1, len(files)):
        later, earlier = times[:count], times[count:]
        in_order = later == sorted(later) and earlier == sorted(earlier)
        if in_order and later[0] - earlier[-1] > _BETWEEN_COMPILES_S:
            return files[count - 1]
    return None
