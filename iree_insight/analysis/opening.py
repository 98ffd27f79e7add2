"""Any input file as the result that it stands for. The command line and the editor start here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from iree_insight.analysis.loading import load
from iree_insight.analysis.matrix import MatrixAnalysis, matrix_remarks
from iree_insight.analysis.model import Analysis, compiled
from iree_insight.analysis.result import Result
from iree_insight.device.choose import choose, system_of
from iree_insight.errors import InsightError
from iree_insight.matrix.sources import is_matrix_source
from iree_insight.model.parameters import require_parameters
from iree_insight.model.recipe import Recipe
from iree_insight.program.narrowing import storage_of
from iree_insight.toolchain.archives import Parameters
from iree_insight.toolchain.flags import expanded
from iree_insight.toolchain.request import make_request


@dataclass(frozen=True, kw_only=True)
class Options:
    pin: Mapping[str, int] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    function: str | None = None
    device: str | None = None
    device_id: int | None = None
    flags: tuple[str, ...] = ()
    target: str | None = None
    vector_width: int | None = None
    parameters: Parameters | None = None
    compiler: str | None = None
    rewrites: tuple[str, ...] = ()

    def lowering(self) -> dict[str, Any]:
        """The options that apply to matrix code, as keywords."""
        named = self.device or self.device_id is not None
        device = choose(self.device, self.device_id) if named else None
        return {"target": self.target, "vector_width": self.vector_width, "device": device}

    def recipe(self, source: object) -> Recipe:
        recipe = Recipe(make_request(source, self.pin), expanded(self.flags)).with_parameters(
            self.parameters
        )
        recipe = recipe.with_rewrites(self.rewrites)
        return recipe.with_device(self.device, self.device_id).with_compiler(self.compiler)


def open_input(path: Path, options: Options) -> Result:
    """A saved result, or the analysis of a source."""
    if options.rewrites and (path.suffix.lower() == ".insight" or is_matrix_source(path)):
        option = "--weights" if storage_of(options.rewrites) else "--rewrite"
        raise InsightError(f"{option} applies to the source of a model, and {path} is not one.")
    if path.suffix.lower() == ".insight":
        return _bind(_load(path, options), path, options)
    if is_matrix_source(path):
        lowered = matrix_remarks(path, flags=options.flags, **options.lowering())
        return _bind(_in_system(lowered, options), path, options)
    return _bind(compiled(options.recipe(path)), path, options)


def open_model(path: Path, options: Options, inputs: Path | None = None) -> Analysis:
    """The shapes of the `inputs` bind it."""
    result = open_input(path, options)
    if not isinstance(result, Analysis):
        advice = " Use `iree-insight matrix`." if isinstance(result, MatrixAnalysis) else ""
        raise InsightError(f"{path} is neither a model nor the saved analysis of one.{advice}")
    if inputs is None:
        return result
    from iree_insight.experiment.workload import Workload

    return Analysis(Workload.of(result._invocation, inputs).invocation)


def _load(path: Path, options: Options) -> Result:
    result: Result = load(path, compiler=options.compiler, flags=options.flags)
    if isinstance(result, Analysis) and options.parameters:
        recipe = result._invocation.model.recipe.with_parameters(options.parameters)
        result = Analysis(result._invocation.with_recipe(recipe))
        require_parameters(result._invocation.model)
    if isinstance(result, Analysis) and (options.device or options.device_id is not None):
        # The saved compile stays as it is. The device is what its time is estimated for.
        invocation = result._invocation
        return Analysis(
            invocation.with_recipe(
                invocation.model.recipe.estimated_for(options.device, options.device_id)
            )
        )
    if isinstance(result, MatrixAnalysis) and any(options.lowering().values()):
        return _in_system(result.at(**options.lowering()), options)
    return result


def _in_system(lowered: MatrixAnalysis, options: Options) -> MatrixAnalysis:
    """Lowering takes one device, but the dashboard edits the whole description."""
    if options.device is None:
        return lowered
    return MatrixAnalysis(lowered._session, lowered._device, system_of(options.device))


def _bind(result: Result, path: Path, options: Options) -> Result:
    if isinstance(result, Analysis):
        if options.target or options.vector_width:
            raise InsightError(
                "--target and --vector-width apply to matrix code. For a model, use --device."
            )
        # In a saved analysis, a pin binds a dimension that is dynamic, or checks one that is not.
        dims = {**options.pin, **options.dims}
        return (
            result.at(function=options.function, dims=dims) if dims or options.function else result
        )
    if options.compiler and isinstance(result, MatrixAnalysis):
        raise InsightError(f"--compiler applies to a model, and {path} is not one.")
    if options.parameters:
        raise InsightError(f"--parameters applies to a model, and {path} is not one.")
    if options.pin or options.dims or options.function:
        raise InsightError(f"--pin, --at and --function apply to a model, and {path} is not one.")
    return result
