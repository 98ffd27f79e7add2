"""A program's external parameters, matched to the archives that hold them."""

import atexit
import contextlib
import difflib
import functools
from collections import ChainMap
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

import msgspec

from iree_insight.errors import InsightError
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.parameter_misfits import misfit
from iree_insight.program.narrowing import NarrowedParameter, Scheme
from iree_insight.program.schema import Constant, Program
from iree_insight.program.values import ArchiveListing, Contents
from iree_insight.toolchain import process
from iree_insight.toolchain.archives import Archive, Parameters, archives_of
from iree_insight.toolchain.jobs import run_job
from iree_insight.units import plural

OWN_ARCHIVE = "weights.irpa"
WRITE_ARCHIVE = "iree_insight.worker.jobs.archives:write_archive"
_FAULTS_SHOWN = 8


def scopes_of(program: Program) -> dict[str, list[Constant]]:
    scopes: dict[str, list[Constant]] = {}
    for constant in program.constants:
        if constant.kind == "parameter":
            scopes.setdefault(constant.scope, []).append(constant)
    return scopes


def narrowed_parts(program: Program) -> dict[tuple[str, str], NarrowedParameter]:
    """The source's parameter behind each that holds a narrow part, by that one's scope and key."""
    narrowed = program.provenance.narrowed
    return {(one.scope, key): one for one in narrowed for key in one.scheme.parts(one.key)}


def source_scopes(program: Program) -> dict[str, list[Constant]]:
    """The parameters as the user's files hold them, which is before any was narrowed."""
    parts = narrowed_parts(program)

    def as_given(constant: Constant) -> Constant:
        if (origin := parts.get((constant.scope, constant.symbol))) is None:
            return constant
        kind = origin.scheme.type
        return msgspec.structs.replace(constant, symbol=origin.key, type=kind, bytes=kind.bytes)

    return {
        scope: [*{one.symbol: one for one in map(as_given, constants)}.values()]
        for scope, constants in scopes_of(program).items()
    }


def contents_of(program: Program, scope: str) -> Contents:
    """What the archive that the module loads for this scope is written from."""
    schemes = {one.key: one.scheme for one in program.provenance.narrowed if one.scope == scope}
    return {one.symbol: schemes.get(one.symbol) for one in source_scopes(program)[scope]}


def needs_narrowing(program: Program, scope: str, archives: tuple[Archive, ...]) -> bool:
    """Whether they lack the narrow parts, which the archive of a written folder has already."""
    keys = [key for own, key in narrowed_parts(program) if own == scope]
    return bool(keys) and not any(keys[0] in listing.entries for listing in _listings(archives))


def require_parameters(model: CompiledModel) -> None:
    """Raises unless the archives that the user gave hold what the program loads."""
    if not model.recipe.archives:
        return
    if not scopes_of(model.program):
        raise InsightError(
            f"{model.title} loads no external parameters, so it has no use for "
            f"{model.recipe.archives[0].path}."
        )
    checked_archives(model)


def files_by_scope(
    model: CompiledModel, parameters: Parameters | None = None
) -> dict[str, list[str]]:
    """The `checked_archives` as files that IREE's runtime loads.

    One that it would refuse, such as a GGUF with a BF16 tensor, is converted once, to a temporary
    file that lasts as long as this process. So are those whose weights the module takes narrow.
    """
    scopes, found = scopes_of(model.program), dict[str, list[str]]()
    for scope, archives in checked_archives(model, parameters).items():
        if needs_narrowing(model.program, scope, archives):
            found[scope] = [_converted(archives, (*contents_of(model.program, scope).items(),))]
            continue
        for archive, listing in zip(archives, _listings(archives), strict=True):
            keys = tuple(one.symbol for one in scopes[scope] if one.symbol in listing.entries)
            if listing.is_read_by_iree:
                found.setdefault(scope, []).append(archive.path)
            elif keys:
                contents = tuple((key, None) for key in keys)
                found.setdefault(scope, []).append(_converted((archive,), contents))
    return found


def checked_archives(
    model: CompiledModel, parameters: Parameters | None = None
) -> dict[str, tuple[Archive, ...]]:
    """These archives, or else the model's, for each scope that has any.

    They hold each of the scope's parameters at its size, and at its shape and type if they say.
    """
    scopes = scopes_of(model.program)
    named = parameters if isinstance(parameters, Mapping) else ()
    _require_scopes([*named], scopes)
    archives = model.recipe.archives if parameters is None else archives_of(parameters)
    if scopes:
        _require_scopes([archive.scope for archive in archives], scopes)
    found = {}
    for scope, constants in scopes.items():
        if serving := archives_for(scope, archives):
            is_wide = needs_narrowing(model.program, scope, serving)
            _require_all(
                model, source_scopes(model.program)[scope] if is_wide else constants, serving
            )
            found[scope] = serving
    return found


def write_own_archive(model: CompiledModel, folder: Path) -> dict[str, list[str]]:
    """Writes the parameters that the source holds, if it does. Gives the file by its scope."""
    if not model.program.provenance.holds_weights:
        return {}
    weights = {weight.name for weight in model.program.weights if weight.parameter}
    for scope in scopes_of(model.program):
        if weights.issuperset(contents := contents_of(model.program, scope)):
            run_job(WRITE_ARCHIVE, (model.request(), [], contents, str(folder / OWN_ARCHIVE)))
            return {scope: [str(folder / OWN_ARCHIVE)]}
    return {}


def archives_for(scope: str, archives: Sequence[Archive]) -> tuple[Archive, ...]:
    """Those that name the scope, or else those that serve every scope."""
    own = [one for one in archives if one.scope == scope]
    return tuple(one.current() for one in own or archives if one.scope in (scope, None))


def _require_scopes(given: Sequence[str | None], scopes: Mapping[str, object]) -> None:
    if unknown := [scope for scope in given if scope is not None and scope not in scopes]:
        raise InsightError(f"There is no parameter scope {unknown[0]!r}. There are: {[*scopes]}.")


@functools.lru_cache(maxsize=8)
def _listings(archives: tuple[Archive, ...]) -> list[ArchiveListing]:
    paths = [archive.path for archive in archives]
    packed = run_job("iree_insight.worker.jobs.archives:list_archives", paths)
    return msgspec.msgpack.decode(packed, type=list[ArchiveListing])


def _require_all(
    model: CompiledModel, constants: Sequence[Constant], archives: tuple[Archive, ...]
) -> None:
    # Where two archives have a key, the first one's counts, as it does in IREE.
    entries = ChainMap(*(listing.entries for listing in _listings(archives)))
    faults = {
        one.symbol: misfit(model.program, one, entries[one.symbol])
        if one.symbol in entries
        else "is missing"
        for one in constants
    }
    wrong = {key: f"{key} {fault}" for key, fault in faults.items() if fault}
    if not wrong:
        return
    unused, shown = sorted(entries.keys() - faults.keys()), []
    for key, fault in [*wrong.items()][:_FAULTS_SHOWN]:
        close = [] if key in entries else difflib.get_close_matches(key, unused, 1)
        shown.append(fault + (f" (there is {close[0]})" if close else ""))
    if hidden := len(wrong) - len(shown):
        shown.append(f"and {hidden:,} more")
    files = ", ".join(PurePath(archive.path).name for archive in archives)
    raise InsightError(
        f"{model.title} cannot load {len(wrong):,} of its {plural(len(constants), 'parameter')} "
        f"from {files}:\n  " + "\n  ".join(shown),
        log="\n".join(wrong.values()),
    )


@functools.cache
def _converted(
    archives: tuple[Archive, ...], contents: tuple[tuple[str, Scheme | None], ...]
) -> str:
    """A `.irpa` with these parameters of the archives. It is removed when this process ends."""
    with contextlib.ExitStack() as stack:
        path = str(stack.enter_context(process.scratch()) / OWN_ARCHIVE)
        run_job(WRITE_ARCHIVE, (None, [one.path for one in archives], dict(contents), path))
        atexit.register(_close_quietly, stack.pop_all())
    return path


def _close_quietly(stack: contextlib.ExitStack) -> None:
    with contextlib.suppress(InsightError):  # A disk that is full by now did the file no harm.
        stack.close()
