"""What an editor shows beside the source: problems, and a lens above each matrix expression."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from iree_insight.errors import InsightError
from iree_insight.findings import ranked
from iree_insight.matrix import names
from iree_insight.matrix.association import advice
from iree_insight.matrix.model import Cost, Expression, Lowering
from iree_insight.matrix.sources import is_matrix_source
from iree_insight.model.invocation import Invocation
from iree_insight.toolchain import mlir_locations
from iree_insight.ui.core.blocks import ORIGIN_ID, Json
from iree_insight.ui.core.handler import Handler
from iree_insight.ui.core.view import ViewState
from iree_insight.ui.matrix.state import State as MatrixState
from iree_insight.ui.model.state import State as AnalysisState
from iree_insight.units import plural

_CLANG_ERROR = re.compile(r"^(\S.*?):(\d+):\d+: (?:fatal )?error: (.+)$", re.MULTILINE)
_OTHER_CASES = 20


def of(state: ViewState, source: Path) -> Json:
    """Problems and lenses. A saved file has none, as its sources may have changed."""
    problems: list[Json] = []
    lenses: list[Json] = []
    if source.suffix.lower() != ".insight":
        if isinstance(state, AnalysisState):
            problems += _findings(state.on_screen, source)
        elif isinstance(state, MatrixState):
            problems += _associations(state.lowering, source)
            lenses += _lenses(state.lowering, source)
    return {"problems": problems, "lenses": lenses}


def errors(error: Exception, sources: Sequence[Path]) -> list[Json]:
    """Lists all of clang's errors, but only IREE's first, since its later ones follow from it."""
    if not isinstance(error, InsightError):
        return []
    source = sources[0]
    found = _CLANG_ERROR.findall(error.log) if is_matrix_source(source) else []
    listed: list[tuple[str | None, int | None, str]]
    listed = [(file, int(line), text) for file, line, text in dict.fromkeys(found)]
    return [
        {"severity": "error", "message": text} | (_place(file, line, source) or _top(source))
        for file, line, text in listed or [(error.file, error.line, str(error))]
    ]


def _place(file: str | None, line: int | None, source: Path) -> Json | None:
    """A location in IR may be relative, or name a file of the machine that exported it."""
    for folder in (source.parent, Path()) if file else ():
        if os.path.isfile(path := folder / str(file)):  # noqa: PTH113
            return {"file": os.path.abspath(path), "line": line}  # noqa: PTH100
    return None


def _in_source(file: str | None, line: int | None, name: str, source: Path) -> Json | None:
    """The place itself if its file is here, and else the line of the MLIR whose `loc` names it."""
    if line and (found := _place(file or str(source), line, source)):
        return found
    if source.suffix.lower() != ".mlir" or not (line or name):
        return None
    lines = mlir_locations.lines_naming(source, file or "", line or 0, name)
    return {"file": str(source), "line": lines[0]} if lines else None


def destination(handler: Handler[Any], choice: Json, sources: Sequence[Path]) -> Json | None:
    """Where a double click on a row leads. With no line, as in an ONNX model, it is the text."""
    state = handler.state
    if isinstance(state, MatrixState) and choice.get("expression"):
        return _origin(state.lowering.expressions[int(choice["expression"])], sources[0])
    excerpt = handler.view.excerpt(state, choice.get(ORIGIN_ID) or "")
    file, line = (excerpt.file, excerpt.line) if excerpt else (None, None)
    for source in sources:
        if found := _in_source(file, line, "" if line else choice.get("source") or "", source):
            return found
    return {"text": excerpt.text} if excerpt and excerpt.text else None


def _top(source: Path) -> Json:
    return {"file": str(source), "line": None}


def _findings(invocation: Invocation, source: Path) -> Iterator[Json]:
    def place(origin: int) -> Json | None:
        where = invocation.program.origins[origin]
        return _in_source(where.file, where.line, "".join(where.names[:1]), source)

    for row in ranked(invocation):
        cases = row.finding.cases[: _OTHER_CASES + 1]
        placed = [at | {"message": case.name} for case in cases if (at := place(case.origin))]
        flags = f" Flags: {' '.join(row.advice.best.flags)}" if row.advice.best.flags else ""
        yield (placed[0] if placed else _top(source)) | {
            "severity": "finding",
            "message": row.message + flags,
            "rule": row.rule,
            "related": placed[1:],
        }


def _origin(expression: Expression, source: Path) -> Json | None:
    origin = expression.origin
    return _place(origin.file, origin.line, source) if origin else None


def _associations(lowering: Lowering, source: Path) -> Iterator[Json]:
    for expression in lowering.expressions:
        for one in () if expression.inlined else expression.associations:
            finding = {"severity": "finding", "message": advice(one), "rule": "association"}
            yield finding | (_origin(expression, source) or _top(source))


def _lenses(lowering: Lowering, source: Path) -> Iterator[Json]:
    placed = [
        (n, one, at) for n, one in enumerate(lowering.expressions) if (at := _origin(one, source))
    ]
    functions: dict[tuple[str, int], set[str | None]] = {}
    for _, one, at in placed:
        functions.setdefault((at["file"], at["line"]), set()).add(one.function)
    for number, one, at in placed:
        # A template's line, or a helper's, is lowered once for each function that has it.
        named = one.inlined or len(functions[at["file"], at["line"]]) > 1
        where = f"in {names.short(one.function)}: " if named and one.function else ""
        yield at | {"title": where + _cost(one), "expression": str(number)}


def _cost(expression: Expression) -> str:
    if expression.own is None:
        return "cost unknown"
    parts = [_counts(expression.own)]
    if expression.shared and any(expression.shared):
        parts.append(f"shared: {_counts(expression.shared)}")
    if expression.exposed_transposes:
        parts.append(plural(expression.exposed_transposes, "exposed transpose"))
    if expression.fused:
        parts.append("counted before fusion")
    if expression.register_bits:
        parts.append(f"{expression.register_bits}-bit registers")
    return " · ".join(parts)


def _counts(cost: Cost) -> str:
    return ", ".join(map(plural, cost, ("store", "load", "compute op")))
