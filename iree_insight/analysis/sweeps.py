"""`sweep`, and the `Sweep` that it returns."""

import operator
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from iree_insight.analysis import progress, script
from iree_insight.analysis.model import Analysis
from iree_insight.analysis.result import Result
from iree_insight.device.choose import DeviceLike
from iree_insight.errors import InsightError
from iree_insight.experiment.drivers import for_machine
from iree_insight.experiment.runner import open_runner
from iree_insight.experiment.workload import Inputs
from iree_insight.files import PathLike
from iree_insight.model.input_files import input_files
from iree_insight.model.recipe import Recipe
from iree_insight.sweeps.grid import Grid, PointSpec
from iree_insight.sweeps.points import Saved, SweepResult, pack, unpack
from iree_insight.sweeps.run import run
from iree_insight.toolchain.archives import Parameters
from iree_insight.toolchain.flags import split_flags
from iree_insight.toolchain.request import make_request
from iree_insight.units import plural

if TYPE_CHECKING:
    from iree_insight.program.storage import Stored
    from iree_insight.ui.core.handler import Handler
    from iree_insight.ui.sweep.state import State


class _NoSuchPoint(InsightError, IndexError):
    """Being an `IndexError`, it ends a loop over a sweep."""


def sweep(
    source: object,
    grid: Grid | None = None,
    *,
    pin: Mapping[str, int] | None = None,
    device: DeviceLike | None = None,
    flags: str | Iterable[str] = (),
    function: str | None = None,
    dims: Mapping[str, int] | None = None,
    measure: bool = False,
    inputs: Inputs | None = None,
    parameters: Parameters | None = None,
    compiler: PathLike | None = None,
    executor: Executor | None = None,
    cores: int | None = None,
    on: str | None = None,
    rewrites: str | Iterable[str] = (),
) -> "Sweep":
    """Analyse a model at every point of a grid of flags, device properties and shapes.

    Compiles are cached, so an interrupted sweep resumes.

    Args:
        source: A model, as for `analyze`.
        grid: Maps each axis to its values, and every combination is a point. Or it lists the
            points, each a dict of the same keys. An axis is `"flags"` (whole sets of flags), one
            flag such as `"--iree-opt-level"`, `"device"`, a device property, a dimension's name,
            `"shapes"`, `"dims"` or `"pin"`. With no grid, flags that suit the target are tried.
        pin: As for `analyze`. All points start from this and the next four.
        device: As for `analyze`.
        flags: As for `analyze`.
        function: As for `Analysis.at`.
        dims: As for `Analysis.at`.
        measure: Run each point, and rank by its time and not by the estimate from its code.
            Giving `cores` or `on` asks for that too.
        inputs: As for `Analysis.measure`.
        parameters: As for `analyze`.
        compiler: As for `analyze`.
        executor: Runs the compiles, as Dask's `client.get_executor()` does. By default they run in
            local processes.
        cores: As for `Analysis.measure`.
        on: As for `Analysis.measure`. With no device and no target flag, its CPU is the target.
        rewrites: As for `analyze`.

    Returns:
        The sweep. A point that fails is a row with its `error`.

    Example:
        s = ii.sweep(demo.source(), {"sequence_length": [32, 128]})
        s.points
    """
    check_executor_and_dims(executor, dims)
    recipe = Recipe(make_request(source, pin), split_flags(flags)).with_compiler(compiler)
    recipe = recipe.with_device(device).with_parameters(parameters).with_rewrites(rewrites)
    measure = measure or (cores, on) != (None, None)
    with progress.shown(recipe.source.name), open_runner(on, cores) as runner:
        base = PointSpec(for_machine(recipe, runner.machine), dims or {})
        measuring = runner if measure else None
        found = run(
            base, grid, function=function, runner=measuring, inputs=inputs, executor=executor
        )
    swept = Sweep(found)
    swept._made_by = script.call(
        "ii.sweep",
        script.source_of(recipe.source),
        grid=grid,
        pin=pin,
        device=device,
        flags=recipe.flags or None,
        function=function,
        dims=dims,
        measure=measure or None,
        inputs=inputs,
        parameters=parameters,
        compiler=script.compiler_of(recipe.source),
        cores=cores,
        on=on,
        rewrites=recipe.source.rewrites or None,
    )
    return swept


def check_executor_and_dims(executor: object, dims: object) -> None:
    if not isinstance(executor, Executor | None):
        raise InsightError(
            "executor must be a concurrent.futures.Executor. For Dask, give client.get_executor()."
        )
    if not isinstance(dims, Mapping | None):
        raise InsightError("dims maps dimension names to sizes, as in {'batch_size': 1}.")


class Sweep(Result):
    """The points of a sweep. Made by `sweep` or `load`. `s[i]` is the analysis of point `i`.

    As the value of a notebook cell it shows time against memory, with each point's analysis.
    """

    _KIND = "sweep"
    _shown: "State | None"

    def __init__(self, swept: SweepResult) -> None:
        self._swept = swept

    @property
    def points(self) -> pd.DataFrame:
        """A row for each point: its axes, its summary, its times, and its error if it failed."""
        return self._swept.frame.copy()

    @property
    def winner(self) -> int | None:
        """The point with the largest `speedup` beyond the noise and the same outputs, or None."""
        return self._swept.winner

    def command(self, point: int | None = None) -> str:
        """Give the `iree-compile` command line of a point.

        Args:
            point: Its number. By default it is the winner, or with none the first baseline.

        Returns:
            The line, quoted for a POSIX shell.

        Example:
            s = ii.sweep(demo.source(), {"sequence_length": [32, 128]})
            print(s.command())
        """
        point = self._swept.fallback if point is None else self._index(point)
        if point is None:
            raise InsightError("There is no winner: no point has a known time.")
        return self._swept.command(point)

    def __len__(self) -> int:
        return len(self._swept.points)

    def __getitem__(self, point: int) -> Analysis:
        index = self._index(point)
        found = self._swept.points[index]
        if found.invocation is None:
            raise InsightError(str(found.outcome.error), log=found.outcome.log)
        analysis = Analysis(found.invocation)
        analysis._made_by = self._made_by and f"{self._made_by}[{index}]"
        edited = self._shown.edited.get(index) if self._shown else None
        return analysis if edited is None else analysis._on_screen(edited)

    def _index(self, point: int) -> int:
        try:
            return range(len(self))[operator.index(point)]
        except (IndexError, TypeError):
            raise _NoSuchPoint(f"The points are 0 to {len(self) - 1}, not {point!r}.") from None

    def __repr__(self) -> str:
        swept = self._swept
        best = f", best {swept.points[swept.winner or 0].label}" if swept.has_gain else ""
        return f"<Sweep of {swept.title}: {plural(len(self), 'point')}{best}>"

    def _new_dashboard(self) -> "Handler[Any]":
        from iree_insight.ui.sweep.dashboard import sweep_dashboard

        return sweep_dashboard(self._swept)

    def _inputs(self) -> set[Path]:
        models = (point.invocation.model for point in self._swept.points if point.invocation)
        return {path for model in models for path in input_files(model)}

    def _body(self) -> Saved:
        return pack(self._swept)

    @classmethod
    def _restore(cls, stored: "Stored") -> "Sweep":
        return cls(unpack(stored.decode(Saved), stored.path))
