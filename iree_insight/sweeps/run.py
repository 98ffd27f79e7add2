"""Running a sweep: every compile first, in parallel, and only then the timings, one at a time."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

from iree_insight.cost.devices import device_for
from iree_insight.errors import InsightError
from iree_insight.experiment import run as measure
from iree_insight.experiment.inputs import Inputs
from iree_insight.experiment.races import agree
from iree_insight.model.compile import compile_program, read_program
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.sweeps import grid as grids
from iree_insight.sweeps import remote
from iree_insight.sweeps.grid import Grid, PointSpec
from iree_insight.sweeps.points import Outcome, Point, SweepResult
from iree_insight.toolchain import process, runtime
from iree_insight.toolchain.parallel import in_parallel, local_width
from iree_insight.toolchain.request import Request

_ROUNDS, _REPEATS = 3, 5
_REMOTE_COMPILES = 64


@dataclass(frozen=True)
class RunInputs:
    inputs: Inputs | None = None


def run(
    base: PointSpec,
    grid: Grid | None,
    *,
    function: str | None = None,
    measuring: RunInputs | None = None,
    executor: Executor | None = None,
) -> SweepResult:
    read = remote.reader(executor) if executor else read_program
    width = _REMOTE_COMPILES if executor else local_width()

    def compiled(specs: Sequence[PointSpec]) -> list[Point]:
        def task(spec: PointSpec) -> Callable[[], Invocation]:
            return lambda: Invocation.of(
                CompiledModel(compile_program(spec.recipe.request(), read), spec.recipe)
            )

        keys = [_key(spec.recipe.request()) for spec in specs]
        found = in_parallel("compiling", dict(zip(keys, map(task, specs), strict=True)), width)
        return [_point(spec, found[key], function) for spec, key in zip(specs, keys, strict=True)]

    if grid is None:
        [first] = compiled([base])
        grid = grids.default_grid(first.invocation.program if first.invocation else None)
    points = compiled(grids.specs(base, grid))
    if measuring and measuring.inputs is not None:
        points = [_with_inputs(point, measuring.inputs) for point in points]
    points = _timed(points, measuring) if measuring else _with_baselines(points)
    return SweepResult(base.recipe.source.name, points, measuring is not None)


def _key(request: Request) -> Hashable:
    return request.flags, tuple(sorted(request.pin.items()))


def _point(spec: PointSpec, compiled: Invocation | InsightError, function: str | None) -> Point:
    point = Point(Outcome(dict(spec.settings)))
    if isinstance(compiled, InsightError):
        return _failed(point, compiled)
    try:
        invocation = compiled.with_recipe(spec.recipe)
        if spec.edits:
            device = device_for(invocation).replace(**spec.edits)
            invocation = invocation.with_recipe(spec.recipe.with_device(device))
        return Point(
            point.outcome, invocation.at(function=function, shapes=spec.shapes, dims=spec.dims)
        )
    except InsightError as error:
        return _failed(point, error)


def _with_inputs(point: Point, inputs: Inputs) -> Point:
    """Inputs bind the dimensions that a point leaves open, and must agree with the others."""
    if point.invocation is None:
        return point
    try:
        invocation = measure.bound_to_inputs(point.invocation, inputs)
        for name, size in point.invocation.binding.dims.items():
            if invocation.dims[name] != size:
                raise InsightError(
                    f"{name} is {size} here, and {invocation.dims[name]} in the inputs."
                )
    except InsightError as error:
        return _failed(Point(point.outcome), error)
    return Point(point.outcome, invocation)


def _failed(point: Point, error: InsightError) -> Point:
    return point.having(error=str(error), log=error.log[-20_000:])


def _shapes(invocation: Invocation) -> Hashable:
    return tuple(sorted((invocation.program.provenance.pin | invocation.binding.dims).items()))


def _with_baselines(points: list[Point]) -> list[Point]:
    firsts: dict[Hashable, int] = {}
    return [
        point.having(baseline=firsts.setdefault(_shapes(point.invocation), index))
        if point.invocation and not point.outcome.error
        else point
        for index, point in enumerate(points)
    ]


def _timed(points: list[Point], measuring: RunInputs) -> list[Point]:
    """Modules are finished on this machine and for its CPU, even if an executor compiled them."""

    def key(invocation: Invocation) -> Hashable:
        return _key(measure.module_request(invocation, invocation.model.recipe.device))

    def finish(invocation: Invocation) -> Callable[[], None]:
        def into_the_cache() -> None:
            measure.require_runnable(invocation)
            with measure.finished(invocation, invocation.model.recipe.device):
                pass

        return into_the_cache

    invocations = {
        index: point.invocation for index, point in enumerate(points) if point.invocation
    }
    keys = {
        index: (key(invocation), _shapes(invocation)) for index, invocation in invocations.items()
    }
    tasks: dict[Hashable, Callable[[], None]] = {keys[i]: finish(b) for i, b in invocations.items()}
    errors = in_parallel("generating code", tasks, local_width())
    baselines: dict[Hashable, tuple[int, list[list[float]]]] = {}
    points = list(points)
    calls: dict[int, list[float]] = {}
    # The points take turns, so that a busy moment on the machine does not decide the winner.
    turns = [*invocations.items()] * _ROUNDS
    for done, (index, invocation) in enumerate(turns):
        process.report_count("timing", done, len(turns))
        point = points[index]
        if point.outcome.error:
            continue
        try:
            if error := errors[keys[index]]:
                raise error
            with measure.prepared(
                invocation, invocation.model.recipe.device, **vars(measuring)
            ) as runnable:
                seconds = runtime.wall_times(runnable.call, measure.WARM_UPS + _REPEATS)
                if point.outcome.baseline is None:
                    outputs = runtime.outputs(runnable.call)
                    first, expected = baselines.setdefault(_shapes(invocation), (index, outputs))
                    point = point.having(
                        baseline=first, outputs_differ=not agree(outputs, expected)
                    )
        except InsightError as error:
            points[index] = _failed(point, error)
            continue
        calls.setdefault(index, []).extend(seconds[measure.WARM_UPS :])
        median, spread = measure.median_and_spread(calls[index])
        points[index] = point.having(measured_s=median, spread_s=spread)
    return points
