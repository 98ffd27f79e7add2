"""What each format would make of a model's weights, in the schemes that `with_weights` uses."""

import contextlib
from typing import NamedTuple

import msgspec
import pandas as pd

from iree_insight.errors import InsightError
from iree_insight.frames.constants import constant_index
from iree_insight.frames.tables import frame
from iree_insight.interpret import work
from iree_insight.model import older_storage
from iree_insight.model.attachments import AttachmentKind
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.narrowing import can_be_narrowed
from iree_insight.model.parameters import archives_for, checked_archives, scopes_of
from iree_insight.model.values import tensor_facts, true_type
from iree_insight.program.narrowing import FORMATS, Narrowable, checked_format
from iree_insight.toolchain import cache
from iree_insight.toolchain.archives import Archive
from iree_insight.toolchain.jobs import run_job

_JOB = "iree_insight.worker.jobs.narrowing:describe_weights"
_TENSOR_COLUMNS = {
    "name": str,
    "dtype": str,
    "bytes": int,
    "converted": bool,
    "new_bytes": int,
    "max_error": float,
    "relative_error": float,
}
_FORMAT_COLUMNS = {
    "format": str,
    "total_bytes": int,
    "total_mib": float,
    "saved_bytes": int,
    "converted": int,
    "relative_error": float,
    "worst": str,
    "method": str,
}


class Converted(NamedTuple):
    """A row of `constants`, in one format."""

    name: str
    dtype: str | None
    bytes: int | None
    converted: bool | None = None
    new_bytes: int | None = None
    max_error: float | None = None
    relative_error: float | None = None


def _archives(model: CompiledModel) -> dict[str, tuple[Archive, ...]]:
    found = {
        scope: archives_for(scope, model.recipe.archives) for scope in scopes_of(model.program)
    }
    return {scope: archives for scope, archives in found.items() if archives}


def _described(model: CompiledModel, archives: dict[str, tuple[Archive, ...]]) -> list[Narrowable]:
    checked_archives(model)
    request, files = model.request(), model.program.provenance.data_files
    paths = {scope: [one.path for one in own] for scope, own in archives.items()}
    packed = cache.cached(
        request.key((_JOB, archives)),
        lambda: (run_job(_JOB, (request, paths)), files),
        base=request.folder,
    )
    return msgspec.msgpack.decode(packed, type=list[Narrowable])


_NARROWABLE = AttachmentKind("narrowable weights", 1, list[Narrowable], _described)


def _has_only_older_figures(model: CompiledModel) -> bool:
    stored = model.attachments.find(_NARROWABLE, _archives(model))
    if not model.attachments.is_from_file or stored is not None:
        return False
    with contextlib.suppress(InsightError):
        model.request()
        return False
    with contextlib.suppress(InsightError):
        return any(facts and facts.errors for *_, facts in tensor_facts(model))
    return False


def narrowable(model: CompiledModel) -> dict[int, Narrowable] | None:
    """By the index of each such weight. None where the source cannot be rewritten."""
    if not can_be_narrowed(model.program) or _has_only_older_figures(model):
        return None
    found = model.attachment(_NARROWABLE, _archives(model))
    by_digest = {digest: one for one in found for digest in one.digests}
    weights = enumerate(model.program.weights)
    return {index: by_digest[one.digest] for index, one in weights if one.digest in by_digest}


def converted(model: CompiledModel, format: str) -> dict[int, Converted]:
    """By each constant's index, the largest first.

    A narrowed weight is stored once, so its first tensor has all of its new bytes.
    """
    program, stored, weights = model.program, constant_index(model.program), narrowable(model)
    rows, seen = {}, set[tuple[str, ...]]()
    for index, constant in sorted(enumerate(program.constants), key=lambda c: -(c[1].bytes or 0)):
        kind, size, position = (
            true_type(stored, constant),
            constant.bytes,
            stored.weight_of(constant),
        )
        row = Converted(stored.constant_names[index], kind.dtype if kind else None, size)
        weight = None if weights is None or position is None else weights.get(position)
        if weight and format in weight.schemes:
            new = 0 if weight.digests in seen else weight.schemes[format].bytes
            error = weight.errors.get(format)
            relative = None if error is None else error / (weight.magnitude or 1)
            row = Converted(*row[:3], True, new, error, relative)
            seen.add(weight.digests)
        elif weights is not None:
            row = Converted(*row[:3], False, size, 0.0, 0.0)
        rows[index] = row
    if _has_only_older_figures(model):
        figures = zip(rows.items(), older_storage.stored_figures(model, format), strict=True)
        return {
            index: Converted(row.name, row.dtype, row.bytes, *stored)
            for (index, row), stored in figures
        }
    return rows


def stored_as(model: CompiledModel, format: str) -> pd.DataFrame:
    return frame(_TENSOR_COLUMNS, [*converted(model, checked_format(format)).values()])


def storage_options(model: CompiledModel) -> pd.DataFrame:
    rows = []
    for format, method in (
        older_storage.METHODS if _has_only_older_figures(model) else FORMATS
    ).items():
        each = converted(model, format).values()
        before = work.total(row.bytes for row in each)
        after = work.total(row.new_bytes for row in each)
        errors = {row.name: row.relative_error for row in each if row.converted is not False}
        known = {name: error for name, error in errors.items() if error is not None}
        worst = max(known, key=known.__getitem__, default=None) if known == errors else None
        rows.append(
            (
                *(format, after, None if after is None else after / 2**20),
                None if before is None or after is None else before - after,
                work.total(row.converted for row in each),
                *(known.get(worst or "", None if errors else 0.0), worst, method),
            )
        )
    return frame(_FORMAT_COLUMNS, rows)
