"""A model with its weights in a narrower format."""

import difflib
import fnmatch
from collections import defaultdict
from collections.abc import Iterable

from iree_insight.errors import InsightError
from iree_insight.frames.constants import constant_index
from iree_insight.frames.sources import NO_LAYER, sources_of
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.recipe import Recipe
from iree_insight.program.narrowing import Storage, checked_format, storage_of
from iree_insight.program.schema import Program


def narrowed_recipe(model: CompiledModel, format: str, keep: str | Iterable[str] = ()) -> Recipe:
    format = checked_format(format)
    require_a_source(model.program)
    names = [keep] if isinstance(keep, str) or not isinstance(keep, Iterable) else keep
    kept = {weight for name in names for weight in _weights_named(model, name)}
    return model.recipe.with_rewrites(Storage(format, tuple(sorted(kept))).rewrite)


def can_be_narrowed(program: Program) -> bool:
    return program.provenance.phase == "start" and not program.provenance.is_dumps


def require_a_source(program: Program) -> None:
    if not can_be_narrowed(program):
        raise InsightError(
            f"{program.provenance.name} is past the phase at which its weights can be narrowed. "
            "Give the source that it was compiled from."
        )


def require_format_applied(program: Program) -> None:
    """Raises if a format was asked for, and the compile began after the rewrites."""
    if storage_of(program.provenance.rewrites):
        require_a_source(program)


def _weights_named(model: CompiledModel, name: object) -> set[str]:
    """A layer stands for those below it too. Its path may have dots in the place of slashes."""
    if not isinstance(name, str):
        raise InsightError(f"keep takes the names of layers or weights, not {name!r:.80}.")

    def dotted(path: str) -> str:
        return path.strip("/").replace("/", ".")

    known, wanted = _weights_by_name(model.program), dotted(name)
    found = {
        weight
        for path, weights in known.items()
        if f"{dotted(path)}.".startswith(f"{wanted}.")
        or any(fnmatch.fnmatchcase(dotted(path), one) for one in (wanted, f"{wanted}.*"))
        for weight in weights
    }
    if not found:
        close = difflib.get_close_matches(name, known, cutoff=0.5)
        hint = f"Did you mean {' or '.join(map(repr, close))}? " if close else ""
        raise InsightError(
            f"keep: {model.title} has no weight {name!r}, and no layer of that name has one. "
            f"{hint}The names are in the columns `layer` and `name` of `constants`."
        )
    return found


def _weights_by_name(program: Program) -> dict[str, set[str]]:
    """By a weight's own names, and by those of the layers and nodes that hold or read it."""
    stored, layers = constant_index(program), sources_of(program).layers
    found: dict[str, set[str]] = defaultdict(set)
    origins = [{weight.origin} for weight in program.weights]
    for name, constant in zip(stored.constant_names, program.constants, strict=True):
        if (index := stored.weight_of(constant)) is not None:
            origins[index].update(constant.consumers)
            found[name].add(program.weights[index].name)
    for expression in program.expressions:
        if (index := stored.root(expression)) is not None:
            origins[index].update(expression.consumers)
    for weight, own in zip(program.weights, origins, strict=True):
        nodes = program.origins[weight.origin].names
        for name in {weight.name, *nodes, *(layers[origin] for origin in own)} - {NO_LAYER}:
            found[name].add(weight.name)
    return found
