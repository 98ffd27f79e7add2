"""The whole-model changes worth trying. They follow from the kinds of op that a model has."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from iree_insight.model.recipe import Recipe
from iree_insight.program.schema import Program
from iree_insight.program.types import element_bits
from iree_insight.toolchain.flags import flag_name


class Change(NamedTuple):
    label: str
    flags: tuple[str, ...] = ()
    rewrites: tuple[str, ...] = ()


Changes = tuple[Change, ...]


def _of_flags(*flags: str) -> Change:
    return Change(" ".join(flags), flags)


_TILING = "--iree-opt-data-tiling"
_ADD_ONS = (
    "--iree-opt-level=O3",
    "--iree-dispatch-creation-enable-aggressive-fusion",
    "--iree-opt-aggressively-propagate-transposes",
    "--iree-opt-level=O2",
)
_SAVINGS = (
    "--iree-opt-const-expr-max-size-increase-threshold=0",
    "--iree-opt-const-expr-hoisting=false",
)
_LEAST_MEMORY = "--iree-stream-partitioning-favor=min-peak-memory"
_REWRITES = {
    "channels-last": "convolutions with their channels last",
    "narrow-integers": "integer matmuls in the narrowest exact type",
    "hoist-layouts": "weights laid out ahead of time",
}


def layouts(program: Program) -> Iterator[Changes]:
    """Rival ways to lay the model's tensors out, the most promising first."""
    ops = [op for kernel in program.kernels for op in kernel.tensor_ops]
    products = [op for op in ops if op.kind in ("matmul", "conv")]
    if not products:
        return
    wide = any(op.dtype[0] in "iu" and (element_bits(op.dtype) or 0) > 16 for op in products)
    convolves = any(op.kind == "conv" for op in products)
    wanted = {"channels-last": convolves, "narrow-integers": wide}
    names = tuple(name for name, applies in wanted.items() if applies) or ("hoist-layouts",)
    rewrite = Change(f"rewrite: {'; '.join(_REWRITES[name] for name in names)}", rewrites=names)
    tiling = _of_flags(_TILING)
    found: list[Changes] = [(rewrite,), (tiling,)]
    if convolves or wide:
        found.insert(1, (rewrite, tiling))
    if convolves:
        found.append((_of_flags(_TILING, "--iree-global-opt-use-im2col-for-convs"),))
    yield from (changes for changes in found if all(_is_open(c, program) for c in changes))


def savings(program: Program) -> list[Changes]:
    """Ways to need less memory, for a model that does not fit as it is."""
    least, each = _of_flags(_LEAST_MEMORY), [*map(_of_flags, _SAVINGS)]
    found: list[Changes] = [(one,) for one in (*each, least)]
    found += [(one, least) for one in each]
    return [changes for changes in found if all(_is_open(c, program) for c in changes)]


def add_ons(program: Program) -> list[Change]:
    """Changes that may help whatever the layout."""
    return [change for change in map(_of_flags, _ADD_ONS) if _is_open(change, program)]


def _is_open(change: Change, program: Program) -> bool:
    """A flag that the user set stays as it is, and a source that is lowered is not rewritten."""
    made = program.provenance
    taken = {flag_name(flag) for flag in made.flags} & {flag_name(flag) for flag in change.flags}
    return made.phase == "start" and not taken


def changed(recipe: Recipe, changes: Sequence[Change], configurations: Mapping[str, str]) -> Recipe:
    rewrites = tuple(name for change in changes for name in change.rewrites)
    source = msgspec.structs.replace(
        recipe.source, rewrites=rewrites, configurations=dict(configurations)
    )
    flags = [flag for change in changes for flag in change.flags]
    return replace(recipe, source=source).with_flags(flags)
