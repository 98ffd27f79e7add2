"""`tune`, and the `Tuning` that it returns."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from iree_insight.analysis import progress, script
from iree_insight.analysis.bundling import verdicts_on
from iree_insight.analysis.model import Analysis
from iree_insight.analysis.result import Result
from iree_insight.analysis.sweeps import check_executor_and_dims
from iree_insight.device.choose import DeviceLike
from iree_insight.errors import InsightError
from iree_insight.experiment.drivers import for_machine
from iree_insight.experiment.runner import open_runner
from iree_insight.experiment.workload import Inputs, Workload
from iree_insight.files import PathLike
from iree_insight.input_guard import guarding
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.input_files import input_files
from iree_insight.model.invocation import Invocation
from iree_insight.model.recipe import Recipe
from iree_insight.toolchain import process
from iree_insight.toolchain.archives import Parameters
from iree_insight.toolchain.flags import split_flags
from iree_insight.toolchain.request import make_request
from iree_insight.tuning import report
from iree_insight.tuning.budget import Budget
from iree_insight.tuning.database import Database
from iree_insight.tuning.report import Tuned
from iree_insight.tuning.search import Options, search
from iree_insight.tuning.shipping import write_tuned
from iree_insight.units import parse_bytes, plural

if TYPE_CHECKING:
    from iree_insight.program.storage import Stored
    from iree_insight.ui.core.handler import Handler


def tune(
    source: object,
    *,
    pin: Mapping[str, int] | None = None,
    dims: Mapping[str, int] | None = None,
    function: str | None = None,
    device: DeviceLike | None = None,
    flags: str | Iterable[str] = (),
    budget_s: float = 600,
    max_bytes: int | str | None = None,
    executor: Executor | None = None,
    inputs: Inputs | None = None,
    parameters: Parameters | None = None,
    compiler: PathLike | None = None,
    cores: int | None = None,
    on: str | None = None,
    rewrites: str | Iterable[str] = (),
    calls: Sequence[Mapping[str, Any]] | None = None,
    database: PathLike | None = None,
) -> "Tuning":
    """Search for the kernels, layouts and flags that make a model fastest on a machine.

    An interrupt returns the best so far. What it finds is recorded, so a second run resumes.

    Args:
        source: A model, as for `analyze`. Or an analysis, with its flags, shapes, device and
            weights.
        pin: As for `analyze`.
        dims: As for `Analysis.at`. The model is tuned for these sizes, and still takes any.
        function: As for `Analysis.at`.
        device: As for `analyze`.
        flags: As for `analyze`. They are the baseline, and the tuner does not change them.
        budget_s: The seconds to spend. The untuned model and the expected best are built and
            timed however few. With 0, that is all: the database's choices are not searched again.
        max_bytes: The most `required_bytes` allowed, as a number or as text such as `"200MiB"`.
        executor: Compiles the candidates, as for `sweep`. It does not time them.
        inputs: As for `Analysis.measure`. The outputs are checked on them.
        parameters: As for `analyze`.
        compiler: As for `analyze`.
        cores: As for `Analysis.measure`.
        on: As for `Analysis.measure`. With no device and no target flag, its CPU is the target.
        rewrites: As for `analyze`. They are part of the baseline too.
        calls: Several calls to tune together, in place of `function`, `dims` and `inputs`. Each is
            a dict with any of those three, and a `weight`. Every time is then their weighted sum.
        database: A file of tuning records, to start from and to add to. By default it is one in
            the cache's folder.

    Returns:
        The tuning. For a target that this machine cannot run, its times are NA.

    Raises:
        InsightError: The model does not compile or run, its outputs are NaN or do not vary, or
            nothing fits in `max_bytes`.

    Example:
        t = ii.tune(demo.source(), dims={"sequence_length": 128}, budget_s=60)
        t.write("tuned")
    """
    check_executor_and_dims(executor, dims)
    flags = split_flags(flags)
    if not (_is_positive(budget_s) or (budget_s == 0 and budget_s is not False)):
        raise InsightError(f"budget_s must be 0 or more seconds, not {budget_s!r:.80}.")
    wanted = _calls_of(calls, {"function": function, "dims": dims, "inputs": inputs})
    limit = parse_bytes(max_bytes) if isinstance(max_bytes, str) else max_bytes
    if limit is not None and not _is_positive(limit):
        raise InsightError(f"max_bytes must be a positive number of bytes, not {max_bytes!r:.80}.")
    given = source._invocation if isinstance(source, Analysis) else None
    if given and pin:
        raise InsightError("An analysis keeps its pins. To change them, analyse the model again.")
    recipe = given.model.recipe if given else Recipe(make_request(source, pin))
    recipe = recipe.with_flags(flags).with_compiler(compiler).with_device(device)
    recipe = recipe.with_parameters(parameters).with_rewrites(rewrites)
    budget, records = Budget(budget_s), Database(database)
    with (
        progress.shown(recipe.source.name),
        budget.shown(),
        process.scratch() as folder,
        open_runner(on, cores) as runner,
    ):
        own = for_machine(recipe, runner.machine)
        base = given.recompile(own) if given else Invocation.of(CompiledModel.compile(own))
        bound = [base.at(function=one.function, dims=one.dims) for one in wanted]

        def workloads() -> list[Workload]:
            pairs = zip(bound, wanted, strict=True)
            return [replace(Workload.of(at, one.inputs), weight=one.weight) for at, one in pairs]

        tuned = search(
            bound[0], Options(workloads, budget, records, limit, executor), runner, folder
        )
    tuning = Tuning(tuned)
    tuning._made_by = script.call(
        "ii.tune",
        script.Code(getattr(source, "_made_by", None) or "a")
        if given
        else script.source_of(recipe.source),
        pin=pin,
        dims=dims,
        function=function,
        device=device,
        flags=flags or None,
        rewrites=None if given else recipe.source.rewrites or None,
        budget_s=budget_s,
        max_bytes=max_bytes,
        inputs=inputs,
        parameters=parameters,
        compiler=script.compiler_of(recipe.source),
        cores=cores,
        on=on,
        calls=calls,
        database=database,
    )
    return tuning


class _Call(NamedTuple):
    function: str | None = None
    dims: Mapping[str, int] | None = None
    inputs: Inputs | None = None
    weight: float = 1


def _calls_of(calls: object, single: Mapping[str, Any]) -> list[_Call]:
    if calls is None:
        return [_Call(**single)]
    if also := [name for name, value in single.items() if value is not None]:
        raise InsightError(f"Give {also[0]} in each of the calls, and not beside them.")
    if not (
        isinstance(calls, list | tuple) and calls and all(isinstance(c, Mapping) for c in calls)
    ):
        raise InsightError(
            "calls must be a list of dicts, as in [{'dims': {'n': 8}, 'weight': 2}]."
        )
    for call in calls:
        if unknown := [key for key in call if key not in _Call._fields]:
            raise InsightError(f"A call has no {unknown[0]!r}. It has {', '.join(_Call._fields)}.")
        if not _is_positive(weight := call.get("weight", 1)):
            raise InsightError(f"A call's weight must be a positive number, not {weight!r:.80}.")
    return [_Call(**call) for call in calls]


def _is_positive(value: object) -> bool:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return is_number and 0 < float(value) < math.inf  # type: ignore[arg-type]


class Tuning(Result):
    """What `tune` found. Made by `tune` or `load`.

    As the value of a notebook cell it shows the steps, and each kernel before and after.
    """

    _KIND = "tuning"

    def __init__(self, tuned: Tuned) -> None:
        self._tuned = tuned

    @property
    def steps(self) -> pd.DataFrame:
        """A row for each change that was kept, with a call's time and speed-up once it is made."""
        return report.step_frame(self._tuned.report)

    @property
    def candidates(self) -> pd.DataFrame:
        """A row for each change that was tried, with its outcome, and its error if it failed."""
        return report.candidate_frame(self._tuned.report)

    @property
    def speedup(self) -> float | None:
        """The untuned time over the tuned time, from fresh runs. None if nothing was measured."""
        return self._tuned.report.speedup

    @property
    def best(self) -> Analysis:
        """The analysis of the tuned model. It measures and bundles the tuned module."""
        return self._analysis("best")

    @property
    def baseline(self) -> Analysis:
        """The analysis of the untuned model."""
        return self._analysis("baseline")

    def _analysis(self, name: str) -> Analysis:
        analysis = Analysis(getattr(self._tuned, name))
        analysis._made_by = self._made_by and f"{self._made_by}.{name}"
        return analysis

    def write(self, folder: PathLike, *, inputs: Inputs | None = None) -> Path:
        """Write the tuned model, as a folder that runs as it was timed and needs IREE alone.

        In the folder, `from model import Model` calls it from Python, and
        `iree-run-module --flagfile=run.flags` from a shell. `model.vmfb` is the module, and
        `iree-compile model.mlirbc @flags.txt -o model.vmfb` builds it again.

        Args:
            folder: It is made if it is missing. Only files of an earlier `write` are replaced.
            inputs: As for `Analysis.bundle`. Those that `tune` was given are not written.

        Returns:
            Its path.

        Example:
            t = ii.tune(demo.source(), dims={"sequence_length": 128}, budget_s=60)
            t.write("tuned")
        """
        best = self._tuned.best
        with progress.shown(best.model.title), guarding(self._inputs()):
            return write_tuned(self._tuned, folder, inputs, verdicts_on(best))

    def __repr__(self) -> str:
        gain = "not measured" if self.speedup is None else f"{self.speedup:.2f}×"
        if self._tuned.report.is_within_noise:
            gain = "within the noise"
        steps = plural(len(self._tuned.report.steps), "step")
        return f"<Tuning of {self._tuned.best.model.title}: {steps}, {gain}>"

    def _new_dashboard(self) -> "Handler[Any]":
        from iree_insight.ui.tuning.dashboard import tuning_dashboard

        return tuning_dashboard(self._tuned)

    def _inputs(self) -> list[Path]:
        return input_files(self._tuned.baseline.model)

    def _body(self) -> report.Saved:
        return report.pack(self._tuned)

    def _given_its_compiler(self, compiler: PathLike) -> "Tuning":
        tuned = self._tuned
        baseline, best = (one.given_its_compiler(compiler) for one in (tuned.baseline, tuned.best))
        return Tuning(report.Tuned(baseline, best, tuned.report))

    @classmethod
    def _restore(cls, stored: "Stored") -> "Tuning":
        return cls(report.unpack(stored.decode(report.Saved), stored.path))
