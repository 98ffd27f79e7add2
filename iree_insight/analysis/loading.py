"""`load`: a `.insight` file back to the result that was saved."""

import importlib
import os
from collections.abc import Iterable
from typing import Any

from iree_insight.analysis import script
from iree_insight.errors import InsightError
from iree_insight.files import PathLike
from iree_insight.program import storage
from iree_insight.toolchain import stored_flags
from iree_insight.toolchain.flags import split_flags

# The module and class that restore each kind of file.
_KINDS = {
    "analysis": ("model", "Analysis"),
    "matrix": ("matrix", "MatrixAnalysis"),
    "comparison": ("comparison", "Comparison"),
    "sweep": ("sweeps", "Sweep"),
    "tuning": ("tuning", "Tuning"),
}


def load(
    path: PathLike, *, compiler: PathLike | None = None, flags: str | Iterable[str] = ()
) -> Any:
    """Open a `.insight` file. Nothing is compiled, and nothing in the file is run.

    Args:
        path: A file that `save` wrote.
        compiler: For an analysis that another `iree-compile` made, that compiler. Without it,
            whatever would compile again is refused, since a program that a file names is not run.
        flags: Those of the file's flags that you trust. A stored flag that could write a file or
            start a program runs only if you give it again here. The refusal names it.

    Returns:
        The result that was saved. An analysis can be bound to new shapes without its model.

    Raises:
        InsightError: The file is damaged, is of a newer format, or lacks one of the `flags`.

    Example:
        ii.analyze(demo.source()).save("demo.insight")
        ii.load("demo.insight").at(dims={"sequence_length": 512}).summary
    """
    stored, trusted = storage.read(path), split_flags(flags)
    with stored_flags.given_again(trusted, stored.path):
        return _restore(stored, compiler, trusted)


def _restore(stored: storage.Stored, compiler: PathLike | None, flags: tuple[str, ...]) -> Any:
    if stored.kind not in _KINDS:
        raise InsightError(
            f"{stored.path} holds a {stored.kind[:50]!r}, which this release cannot open."
        )
    module, name = _KINDS[stored.kind]
    result = getattr(importlib.import_module(f"{__package__}.{module}"), name)._restore(stored)
    if compiler is not None:
        result = result._given_its_compiler(compiler)
    given = None if compiler is None else os.fspath(compiler)
    result._made_by = script.call(
        "ii.load", stored.path.absolute(), compiler=given, flags=[*flags] or None
    )
    if stored.dashboard is None:
        return result
    from iree_insight.ui.core.stored import unpack

    return result._on_screen(unpack(result._dashboard(), stored))
