"""Running a sweep. Points with the same shapes are built together, and then timed in turns."""

from collections.abc import Hashable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import chain
from pathlib import Path

from iree_insight.cost.devices import device_for
from iree_insight.cost.generated import codes_if_possible
from iree_insight.errors import InsightError
from iree_insight.experiment.builder import Builder
from iree_insight.experiment.drivers import NotRunnable
from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.record import Record
from iree_insight.experiment.runner import Runner
from iree_insight.experiment.workload import Inputs, Unbound, Workload
from iree_insight.model.attachments import Attachments
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.sweeps import grid as grids
from iree_insight.sweeps.grid import Grid, PointSpec
from iree_insight.sweeps.points import Outcome, Point, SweepResult
from iree_insight.toolchain import process

_LOG_CHARACTERS = 20_000


def run(
    base: PointSpec,
    grid: Grid | None,
    *,
    function: str | None = None,
    runner: Runner | None = None,
    inputs: Inputs | None = None,
    executor: Executor | None = None,
) -> SweepResult:
    """With a `runner`, the points are measured. Without, their code is generated and priced."""
    with process.scratch() as folder:
        builder = Builder(folder, executor)

        def compiled(specs: Sequence[PointSpec]) -> list[Point]:
            models = _sharing_code(builder.compile([spec.recipe for spec in specs]))
            return [_point(*pair, function) for pair in zip(specs, models, strict=True)]

        if grid is None:
            [first] = compiled([base])
            grid = grids.default_grid(first.invocation.program if first.invocation else None)
        points = compiled(grids.specs(base, grid))
        if runner:
            points = [_runnable(point, runner, inputs) for point in points]
        else:
            points = [*map(_with_code, points)]
        for group in _by_shapes(points):
            if runner:
                _measure(points, group, builder, runner, inputs)
            working = [index for index in group if not points[index].outcome.error]
            # A rough estimate is never ranked, so nothing could be set against it.
            ranked = (index for index in working if runner or not points[index].is_rough)
            baseline = next(chain(ranked, working), None)
            for index in working:
                points[index] = points[index].having(baseline=baseline)
    return SweepResult(base.recipe.source.name, points, runner is not None)


def _sharing_code(
    models: Sequence[CompiledModel | InsightError],
) -> list[CompiledModel | InsightError]:
    """A file holds each compile once, so its points must keep their code in one place."""
    kept: dict[int, Attachments] = {}
    return [
        one
        if isinstance(one, InsightError)
        else replace(one, attachments=kept.setdefault(id(one.program), one.attachments))
        for one in models
    ]


def _with_code(point: Point) -> Point:
    """A call with an unbound dimension has no time, whatever its code."""
    invocation = point.invocation
    if invocation is None or None in invocation.dims.values():
        return point
    codes_if_possible(invocation, device_for(invocation))
    error = point.refusal
    return point.having(error=f"IREE cannot compile a kernel: {error}") if error else point


def _point(spec: PointSpec, model: CompiledModel | InsightError, function: str | None) -> Point:
    point = Point(Outcome(dict(spec.settings)))
    if isinstance(model, InsightError):
        return _failed(point, model)
    try:
        invocation = Invocation.of(model)
        if spec.edits:
            device = device_for(invocation).replace(**spec.edits)
            invocation = invocation.with_recipe(spec.recipe.with_device(device))
        return Point(
            point.outcome, invocation.at(function=function, shapes=spec.shapes, dims=spec.dims)
        )
    except InsightError as error:
        return _failed(point, error)


def _runnable(point: Point, runner: Runner, inputs: Inputs | None) -> Point:
    """Inputs bind the dimensions that a point leaves open, and must agree with the others."""
    if point.invocation is None:
        return point
    try:
        invocation = Workload.of(point.invocation, inputs).invocation
        for name, size in point.invocation.binding.dims.items():
            if invocation.dims[name] != size:
                raise InsightError(
                    f"{name} is {size} here, and {invocation.dims[name]} in the inputs."
                )
    except InsightError as error:
        return _failed(point if isinstance(error, Unbound) else Point(point.outcome), error)
    point = Point(point.outcome, invocation)
    try:
        runner.devices_for(invocation, invocation.model.recipe.device)
    except NotRunnable as error:
        return _failed(point, error)
    return point


def _failed(point: Point, error: InsightError) -> Point:
    return point.having(error=str(error), log=error.log[-_LOG_CHARACTERS:])


def _by_shapes(points: Sequence[Point]) -> list[list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for index, point in enumerate(points):
        if (invocation := point.invocation) and not point.outcome.error:
            sizes = invocation.program.provenance.pin | invocation.binding.dims
            values = sorted(invocation.binding.values.items())
            groups.setdefault((*sorted(sizes.items()), *values), []).append(index)
    return [*groups.values()]


def _measure(
    points: list[Point], group: list[int], builder: Builder, runner: Runner, inputs: Inputs | None
) -> None:
    records = [Record(invocation=points[index].invocation) for index in group]
    builder.finish(records)
    with process.scratch() as folder:
        if experiment := _started(runner, records, inputs, folder):
            experiment.check(one for one in records if one is not experiment.baseline)
            experiment.time(records)
    for index, record in zip(group, records, strict=True):
        points[index] = _with_record(points[index], record)
        if record.module:
            record.module.unlink(missing_ok=True)


def _started(
    runner: Runner, records: Sequence[Record], inputs: Inputs | None, folder: Path
) -> Experiment | None:
    """The baseline is the first point that runs."""
    attempts = (
        Experiment.start(runner, Workload.of(one.analysed, inputs), one, folder)
        for one in records
        if not one.error
    )
    return next(filter(None, attempts), None)


def _with_record(point: Point, record: Record) -> Point:
    if record.error:
        return _failed(point, record.error)
    assert record.times is not None and record.check is not None
    is_checked = record.check.verdict != "unchecked"
    return point.having(
        measured_s=record.times.seconds,
        spread_s=record.times.spread_s,
        rounds=record.times.rounds,
        outputs_differ=record.differs if is_checked else None,
        unchecked="" if is_checked else record.check.reason,
    )
