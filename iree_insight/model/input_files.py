"""The user's files that a compile is made from."""

from pathlib import Path

from iree_insight.model.compiled import CompiledModel
from iree_insight.model.recipe import Recipe
from iree_insight.toolchain.flag_paths import named_files


def recipe_files(recipe: Recipe) -> list[Path]:
    """Those that are known before the compile. Some of the paths may name nothing."""
    source = recipe.source
    own = [source.folder if source.is_dumps else Path(source.path)] if source.path else []
    own += [Path(one.path) for one in source.others if one.path]
    return [*own, *named_files(recipe.flags), *(Path(one.path) for one in recipe.archives)]


def input_files(model: CompiledModel) -> list[Path]:
    beside = (model.recipe.source.folder / name for name in model.program.provenance.data_files)
    return [*recipe_files(model.recipe), *beside]
