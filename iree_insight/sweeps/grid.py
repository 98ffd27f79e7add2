"""From a user's grid to the points of a sweep."""

import itertools
import math
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from iree_insight.device.choose import choose
from iree_insight.device.description import DeviceDesc, SystemDesc
from iree_insight.device.properties import PROPERTIES
from iree_insight.errors import InsightError
from iree_insight.experiment import catalogue
from iree_insight.model.candidate import Candidate
from iree_insight.model.recipe import Recipe
from iree_insight.program.schema import Program
from iree_insight.toolchain.flags import flag_name, split_flags
from iree_insight.toolchain.request import checked_pin

Grid = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any] | Iterable[str]]
MAX_POINTS = 10_000
_FOLDED_GROWTH_BYTES = 1024


@dataclass(frozen=True)
class PointSpec:
    """One point to compile and bind. `settings` holds its value on each axis of the grid.

    `edits` are properties for whichever device the compile turns out to be for.
    """

    recipe: Recipe
    dims: Mapping[str, int] = field(default_factory=dict)
    shapes: Any = None
    edits: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)


def default_grid(program: Program | None) -> list[tuple[str, ...]]:
    """The flags that a sweep with no grid tries, after none at all. None is a failed compile."""
    own: list[Candidate] = []
    if program and all(target.is_cpu for target in program.targets):
        tiling = catalogue.DATA_TILING.candidate
        own += [tiling, tiling + catalogue.O2.candidate]
        if any(kernel.kind == "conv" for kernel in program.kernels):
            own.append(catalogue.IM2COL.candidate)
    elif program:
        own.append(catalogue.HORIZONTAL_FUSION.candidate)
    if program and any(expression.folded for expression in program.expressions):
        own.append(catalogue.growth_limit(_FOLDED_GROWTH_BYTES).candidate)
    own += [one.candidate for one in (catalogue.O2, catalogue.O3, catalogue.FUSION)]
    return [(), *(one.flags for one in own)]


def specs(base: PointSpec, grid: Grid) -> list[PointSpec]:
    found = []
    for choices in _choices(grid):
        spec = base
        # A property edits whichever device the point has, so the device comes first.
        for axis in sorted(choices, key=lambda axis: axis != "device"):
            spec = _with(spec, axis, choices[axis])
        found.append(replace(spec, settings={k: _plain(k, v) for k, v in choices.items()}))
    if not found:
        raise InsightError("The grid has no points.")
    return found


def _choices(grid: Grid) -> list[Mapping[str, Any]]:
    if isinstance(grid, str) or not isinstance(grid, Iterable):
        raise InsightError(
            "grid maps each axis to its values, as in {'batch_size': [1, 8]}, or lists the points."
        )
    if not isinstance(grid, Mapping):
        return [point if isinstance(point, Mapping) else {"flags": point} for point in grid]
    axes = {}
    for axis, values in grid.items():
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise InsightError(f"The grid's {axis!r} needs a list of values, not {values!r:.80}.")
        axes[axis] = list(itertools.islice(values, MAX_POINTS + 1))
    if math.prod(map(len, axes.values())) > MAX_POINTS:
        raise InsightError(f"The grid has more than the limit of {MAX_POINTS:,} points.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _with(spec: PointSpec, axis: str, value: Any) -> PointSpec:
    recipe = spec.recipe
    if not isinstance(axis, str):
        raise InsightError(f"An axis of the grid is named by text, not {axis!r}.")
    if axis == "flags":
        return replace(spec, recipe=recipe.with_flags(split_flags(value or ())))
    if axis.startswith("-"):
        given = [] if value is None else [f"--{flag_name(axis)}={_flag_value(value)}"]
        return replace(spec, recipe=recipe.with_flags(given))
    if axis == "device":
        return replace(spec, recipe=recipe.with_device(value))
    if axis in PROPERTIES and not axis.startswith("TARGET_"):
        DeviceDesc().replace(**{axis: value})  # A bad value is refused before any compile.
        return replace(spec, edits={**spec.edits, axis: value})
    if axis in PROPERTIES:
        device = recipe.device or DeviceDesc(0, "GPU" if axis == "TARGET_GPU" else "CPU")
        return replace(spec, recipe=recipe.with_device(device.replace(**{axis: value})))
    if axis == "shapes":
        return replace(spec, shapes=value)
    if axis in ("pin", "dims") and not isinstance(value, Mapping):
        raise InsightError(f"Each value of the grid's {axis!r} maps dimension names to sizes.")
    if axis == "pin" or axis in recipe.source.pin:
        pin = checked_pin({**recipe.source.pin, **(value if axis == "pin" else {axis: value})})
        source = msgspec.structs.replace(recipe.source, pin=pin)
        return replace(spec, recipe=replace(recipe, source=source))
    return replace(spec, dims={**spec.dims, **(value if axis == "dims" else {axis: value})})


def _flag_value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _plain(axis: str, value: Any) -> str | int | float | bool | None:
    """An axis's value as a cell of the frame."""
    if axis == "flags":
        return shlex.join(split_flags(value or ()))
    if isinstance(value, SystemDesc):
        value = choose(value)
    if isinstance(value, DeviceDesc):
        return value.description or f"{value.type} {value.id}"
    value = value.item() if hasattr(value, "item") and not getattr(value, "shape", ()) else value
    return value if isinstance(value, str | int | float | None) else str(value)
