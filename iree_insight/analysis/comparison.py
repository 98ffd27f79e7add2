"""`compare`, and the `Comparison` that it returns."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from msgspec import Struct

from iree_insight.analysis import script
from iree_insight.analysis.matrix import MatrixAnalysis
from iree_insight.analysis.model import Analysis, analyze
from iree_insight.analysis.opening import Options, open_input
from iree_insight.analysis.result import Result
from iree_insight.comparisons import matrices, models, words
from iree_insight.comparisons.difference import Difference
from iree_insight.comparisons.markdown import markdown
from iree_insight.comparisons.side import Side
from iree_insight.errors import InsightError
from iree_insight.files import PathLike
from iree_insight.matrix import session
from iree_insight.model import saved

if TYPE_CHECKING:
    from iree_insight.program.storage import Stored
    from iree_insight.ui.core.handler import Handler


def compare(a: object, b: object) -> "Comparison":
    """Find what changed between two analyses, or between two matrix analyses.

    Constants, kernels and commands are matched by their source and structure, so that renumbering
    and shifted lines are no change.

    Args:
        a: The base: a result, the path of a `.insight` file, or a source, which is then compiled
            with the defaults.
        b: The new side, in the same forms.

    Returns:
        The comparison.

    Example:
        a = ii.analyze(demo.source())
        c = ii.compare(a.at(shapes=[(32,)]), a.at(shapes=[(64,)]))
        c.changes
    """
    return Comparison(_opened(a), _opened(b))


def _opened(given: object) -> Result:
    if isinstance(given, Result):
        return given
    if isinstance(given, os.PathLike) or (isinstance(given, str) and not {*given} & {*"\n{}"}):
        return open_input(Path(given), Options())
    return analyze(given)


def _told_apart(a: Side, b: Side, paths: Sequence[PathLike | None]) -> tuple[Side, Side]:
    """Two files of one name are titled by their paths, from the folder where those part."""
    first, second = (Path(os.path.abspath(path)).parts if path else () for path in paths)  # noqa: PTH100
    if a.title != b.title or first == second or not first or not second:
        return a, b
    shared = next(n for n, pair in enumerate(zip_longest(first, second)) if pair[0] != pair[1])
    return replace(a, title="/".join(first[shared:])), replace(b, title="/".join(second[shared:]))


class _Saved(Struct, frozen=True, omit_defaults=True):
    """The two sides. Their changes are found again when the file is opened."""

    models: tuple[saved.Saved, saved.Saved] | None = None
    matrices: tuple[session.Saved, session.Saved] | None = None


class Comparison(Result):
    """Two results side by side. Made by `compare` or `load`.

    As the value of a notebook cell it shows its dashboard.
    """

    _KIND = "comparison"

    def __init__(self, a: Result, b: Result, *, _files: Sequence[Path] = ()) -> None:
        self._sides: tuple[Analysis, Analysis] | tuple[MatrixAnalysis, MatrixAnalysis]
        if isinstance(a, Analysis) and isinstance(b, Analysis):
            self._sides = a, b
            sides = models.sides(a._invocation, b._invocation)
            sources = [one._invocation.program.provenance.path for one in (a, b)]
        elif isinstance(a, MatrixAnalysis) and isinstance(b, MatrixAnalysis):
            self._sides = a, b
            sides = matrices.side(a._session), matrices.side(b._session)
            sources = [one._session.source.name for one in (a, b)]
        else:
            raise InsightError(
                "A comparison takes two analyses of models or two matrix analyses, not "
                f"{type(a).__name__} and {type(b).__name__}."
            )
        self._difference = Difference(*_told_apart(*sides, _files or sources))

    @property
    def a(self) -> Analysis | MatrixAnalysis:
        """The base."""
        return self._sides[0]

    @property
    def b(self) -> Analysis | MatrixAnalysis:
        """The new side."""
        return self._sides[1]

    @property
    def summary(self) -> pd.DataFrame:
        """`a`, `b` and `delta`, indexed by summary key. A delta is `pd.NA` if either side is."""
        return self._difference.summary()

    @property
    def changes(self) -> pd.DataFrame:
        """A row for each thing added, removed, resized, changed, fused or split, ranked by effect.

        There is a column for each summary key, which adds up to that key's delta.
        """
        return self._difference.frame()

    def to_markdown(self) -> str:
        """Write the figures and the largest changes for a pull request.

        Returns:
            GitHub-flavoured Markdown.

        Example:
            a = ii.analyze(demo.source())
            c = ii.compare(a.at(shapes=[(32,)]), a.at(shapes=[(64,)]))
            print(c.to_markdown())
        """
        return markdown(self._difference)

    def __repr__(self) -> str:
        a, b = self._difference.a, self._difference.b
        return f"<Comparison of {a.title} and {b.title}. {words.verdict(self._difference)}>"

    def _new_dashboard(self) -> "Handler[Any]":
        from iree_insight.ui.compare.dashboard import comparison_dashboard

        return comparison_dashboard(self._difference)

    def _expression(self) -> str:
        sides = (script.Code(side._expression()) for side in self._sides)
        return self._made_by or script.call("ii.compare", *sides)

    def _inputs(self) -> list[Path]:
        return [path for side in self._sides for path in side._inputs()]

    def _body(self) -> _Saved:
        a, b = (side._body() for side in self._sides)
        if isinstance(a, saved.Saved) and isinstance(b, saved.Saved):
            return _Saved(models=(a, b))
        assert isinstance(a, session.Saved) and isinstance(b, session.Saved)
        return _Saved(matrices=(a, b))

    @classmethod
    def _restore(cls, stored: "Stored") -> "Comparison":
        body, path = stored.decode(_Saved), stored.path
        if body.models:
            return cls(*(Analysis(saved.unpack(side, path)) for side in body.models))
        if body.matrices:
            return cls(
                *(
                    MatrixAnalysis(session.MatrixSession.restore(side, path))
                    for side in body.matrices
                )
            )
        raise InsightError(f"{path} is damaged: it has no sides to compare.")
