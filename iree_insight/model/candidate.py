"""A way to compile a model. An analysis stores the ones that were tried."""

from dataclasses import replace

import msgspec

from iree_insight.model.recipe import Recipe
from iree_insight.toolchain.flags import grouped, merged


class Candidate(msgspec.Struct, frozen=True, omit_defaults=True):
    """What differs from the user's own compile, which is the candidate with nothing set.

    `flags` are added to the user's, and the flag in `without` is left out. `rewrites` name those of
    `worker/rewrites/`. `tilings` pair an executable's name with the text of its `Tiling`.
    `implementations` pair a layer's key with the name of one of our kernels for it.
    """

    flags: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    rewrites: tuple[str, ...] = ()
    tilings: tuple[tuple[str, str], ...] = ()
    implementations: tuple[tuple[str, str], ...] = ()

    @property
    def label(self) -> str:
        left_out = ("without", *self.without) if self.without else ()
        return " ".join((*left_out, *(f"rewrite:{name}" for name in self.rewrites), *self.flags))

    def __add__(self, other: "Candidate") -> "Candidate":
        return Candidate(
            merged(self.flags, other.flags),
            other.without or self.without,
            tuple(dict.fromkeys((*self.rewrites, *other.rewrites))),
            tuple(sorted(dict((*self.tilings, *other.tilings)).items())),
            tuple(sorted(dict((*self.implementations, *other.implementations)).items())),
        )

    def applied_to(self, recipe: Recipe) -> Recipe:
        """The recipe's own tilings are for executables that other flags would not form again."""
        kept = (word for group in grouped(recipe.flags) if group != self.without for word in group)
        source = recipe.with_rewrites(self.rewrites).source
        same_kernels = not (self.flags or self.without or self.rewrites or self.implementations)
        source = msgspec.structs.replace(
            source,
            tilings=(source.tilings if same_kernels else {}) | dict(self.tilings),
            implementations=source.implementations | dict(self.implementations),
        )
        return replace(recipe, source=source, flags=tuple(kept)).with_flags(self.flags)
