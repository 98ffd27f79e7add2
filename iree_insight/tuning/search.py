"""A tuning from start to end: the expected best, its layers, what IREE keeps, then fresh runs."""

import functools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from iree_insight.errors import InsightError
from iree_insight.experiment import catalogue
from iree_insight.experiment.builder import Builder
from iree_insight.experiment.drivers import NotRunnable
from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.join import commands_in_a_call
from iree_insight.experiment.machines.machine import MachineLost
from iree_insight.experiment.noise import Times, compare
from iree_insight.experiment.record import Record
from iree_insight.experiment.runner import Runner
from iree_insight.experiment.workload import Workload
from iree_insight.interpret.process_memory import required
from iree_insight.model.candidate import Candidate
from iree_insight.model.host_cpu import named_cpu_flags
from iree_insight.model.invocation import Invocation
from iree_insight.toolchain.parallel import in_parallel, local_width
from iree_insight.tuning import attribution, proposals
from iree_insight.tuning.budget import ENDED_EARLY, INTERRUPTED, STOPS, Budget
from iree_insight.tuning.database import Database
from iree_insight.tuning.folder import build_bare
from iree_insight.tuning.linking import Linking
from iree_insight.tuning.memory import Memory
from iree_insight.tuning.model_search import ModelSearch
from iree_insight.tuning.proposals import Steps
from iree_insight.tuning.repair import RepairingBuilder
from iree_insight.tuning.report import Report, Tuned
from iree_insight.tuning.subjects import setting_of
from iree_insight.tuning.tile_search import TileSearch
from iree_insight.tuning.untimed import tune_by_code
from iree_insight.units import format_bytes, plural
from iree_insight.verify.drift import each_layer_is_right

# IREE's layouts and flags are tried unless our kernels take this share of the time.
_MOSTLY_OURS = 0.8
# The shares of the time that is then left by which each of those must have been tried.
_LAYOUTS_BY, _ADD_ONS_BY = 0.4, 0.5
# A compile or a run has hung if it takes this many times as long as the untuned module's did.
_PATIENCE, _LEAST_LIMIT_S = 10, 60
_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Options:
    """`calls` binds the calls that are timed. It is asked only if they can be run."""

    calls: Callable[[], Sequence[Workload]]
    budget: Budget
    database: Database
    max_bytes: int | None = None
    executor: Executor | None = None


def search(invocation: Invocation, options: Options, runner: Runner, folder: Path) -> Tuned:
    """An interrupt, or the loss of the machine, gives the best that was confirmed."""
    cpu_flags = named_cpu_flags(invocation.model.request())
    # Every candidate is built as the user will build it, so what is timed is what ships.
    bare = Builder(folder, options.executor, functools.partial(build_bare, cpu_flags))
    builder = RepairingBuilder(bare, invocation)
    try:
        devices = runner.devices_for(invocation, invocation.model.recipe.device)
    except NotRunnable as error:
        if runner.machine.url:
            raise
        limits = options.budget, options.max_bytes, options.executor
        tuned = tune_by_code(builder, *limits, error.reason)
    else:
        calls = options.calls()
        builder.base = calls[0].invocation
        setting = setting_of(invocation.program, runner.machine, devices.cores)
        memory = Memory(options.database, setting, builder.base, calls)
        try:
            timed = _Search(builder, calls, memory, options, runner, folder)
        except STOPS:
            report = Report(notes=("The search was interrupted before anything was timed.",))
            tuned = Tuned(builder.base, builder.base, report)
        else:
            tuned = timed.run()
    whole = {"elapsed_s": options.budget.elapsed_s, "cpu_flags": cpu_flags}
    return replace(tuned, report=msgspec.structs.replace(tuned.report, **whole))


class _Search:
    """Making one builds and runs the untuned module, and builds the expected best beside it."""

    def __init__(
        self,
        builder: RepairingBuilder,
        calls: Sequence[Workload],
        memory: Memory,
        options: Options,
        runner: Runner,
        folder: Path,
    ) -> None:
        self._builder, self._memory, self._options = builder, memory, options
        self._budget, self._notes = options.budget, list[str]()
        if calls[1:]:
            terms = (f"{call.weight:g} × {call.entry.name}" for call in calls)
            self._notes.append(f"Each time is that of several calls: {' + '.join(terms)}.")
        started, base = time.monotonic(), builder.base
        self._has_work = any(commands_in_a_call(call.invocation.execution) for call in calls)
        fits = required(base.execution).least <= (options.max_bytes or float("inf"))
        self._expected: dict[Record, Steps] = {}
        self._ending: tuple[str, ...] = ()
        self._has_failed = False
        self._steps = memory.expected_best() if self._has_work else ()
        baseline = self._build_first(self._steps if fits else None)
        self._experiment = experiment = self._start(runner, calls, baseline, folder)
        limit_s = max(_LEAST_LIMIT_S, _PATIENCE * (time.monotonic() - started))
        runner.timeout_s = builder.builder.timeout_s = limit_s
        self._models = models = ModelSearch(experiment, builder, self._budget, options.max_bytes)
        self._linking = Linking(experiment, models, memory, self._budget, options.executor, folder)
        self._tiles = TileSearch(experiment, models, builder, options.executor, folder)

    def _build_first(self, expected: Steps | None) -> Record:
        def build_expected() -> list[Record]:
            self._expected = {} if expected is None else self._analysed(expected)
            self._builder.finish_as_they_are([*self._expected])
            return []

        tasks = {"untuned": lambda: self._builder.build([Candidate()]), "expected": build_expected}
        found = in_parallel(
            "compiling the untuned model and the expected best", tasks, local_width()
        )
        if isinstance(built := found["untuned"], InsightError):
            raise built
        return built[0]

    def _analysed(self, steps: Steps) -> dict[Record, Steps]:
        """With only the recorded kernels that the model has, and with its recorded tiles."""
        [record] = self._builder.analyse([proposals.candidate_of(steps)])
        if record.invocation:
            used = record.invocation.program.provenance.implementations
            recipe = (step for step in steps if not step.candidate.implementations)
            steps = (*recipe, *proposals.implementations(used), *self._memory.tiles_for(record))
            record = self._builder.restated(record, proposals.candidate_of(steps))
        return {record: steps} if steps else {}

    def _start(
        self, runner: Runner, calls: Sequence[Workload], baseline: Record, folder: Path
    ) -> Experiment:
        first, *others = calls
        experiment = (
            None if baseline.error else Experiment.start(runner, first, baseline, folder, others)
        )
        if experiment is None:
            assert baseline.error is not None
            raise baseline.error
        experiment.each_layer_is_right = each_layer_is_right
        if experiment.unchecked and self._has_work:
            raise InsightError(
                f"No candidate could be checked against the model. {experiment.unchecked} "
                "Give inputs on which they are finite and vary, with inputs= or --inputs, and "
                "the model's weights if it loads any."
            )
        if functions := experiment.unchecked_functions:
            self._notes.append(
                f"The outputs of {', '.join(functions)} were not checked: no made-up arguments "
                "were found on which they run and give numbers."
            )
        return experiment

    def run(self) -> Tuned:
        baseline = self._experiment.baseline
        try:
            self._search()
            return self._finish()
        except (*STOPS, MachineLost) as stop:
            if not baseline.profile:
                if isinstance(stop, MachineLost):
                    raise
                return Tuned(baseline.analysed, baseline.analysed, Report(notes=(INTERRUPTED,)))
            self._require_fit()
            cause = f"{stop} " if isinstance(stop, MachineLost) else ""
            self._notes.append(f"{cause}{INTERRUPTED} The times are from its own profiles.")
            records = baseline, *self._tiles.best()
            seconds = (Times((one.profiled.seconds,)) for one in records)
            return self._result(*records[1:], *seconds, is_whole=False)

    def _search(self) -> None:
        models, budget, baseline = self._models, self._budget, self._experiment.baseline
        if not self._has_work:
            self._require_fit()
            self._notes.append("A call runs no dispatch, so there is nothing to tune.")
            return
        self._try_the_expected_best()
        if not baseline.profile:
            self._experiment.profile([baseline], budget.timing_s)
        if baseline.error:
            raise baseline.error
        budget.note_best(baseline, models.fastest)
        self._require_fit()
        if not budget.seconds:
            self._name_the_unrecorded()
            return
        if models.has_time_for_a_module():
            self._search_layers()
        if self._linking.share < _MOSTLY_OURS or models.fastest is not self._linking.best:
            now_s, left_s = budget.elapsed_s, budget.left_s
            models.try_irees_options(now_s + _LAYOUTS_BY * left_s, now_s + _ADD_ONS_BY * left_s)
        self._tiles.run(budget)
        self._say_why_it_ended()

    def _search_layers(self) -> None:
        """A search that fails must not cost the module that was confirmed before it."""
        budget, linking = self._budget, self._linking
        spare_s = budget.left_s - self._models.finish_s - self._models.module_s
        try:
            linking.improve(budget.elapsed_s + spare_s * linking.share)
        except MachineLost:
            raise
        except InsightError as error:
            self._has_failed = True
            self._notes.append(f"The search of the layers' rivals failed. {error}")

    def _try_the_expected_best(self) -> None:
        models, baseline = self._models, self._experiment.baseline
        if not models.fits(baseline):
            self._experiment.profile([baseline], self._budget.timing_s)
            models.make_fit()
            self._require_fit()
            steps = (*dict.fromkeys((*models.steps[models.fastest], *self._steps)),)
            self._expected = self._analysed(steps) if self._steps else {}
        steps, built = next(iter(self._expected.values()), ()), models.judge(self._expected)
        ours = proposals.linked(baseline.analysed.program)
        if ours and catalogue.LINKED_KERNELS not in steps and models.has_time_for_a_module():
            steps, built = ours, models.try_all([ours])
        self._linking.start(next(iter(built), None), steps)

    def _name_the_unrecorded(self) -> None:
        if symbols := self._linking.unrecorded():
            names = ", ".join(symbols[:_NAMES_SHOWN]) + ", …" * (len(symbols) > _NAMES_SHOWN)
            self._notes.append(
                f"The database has no record for {plural(len(symbols), 'layer')} on this CPU and "
                f"these cores, so the expected best kernel was taken: {names}."
            )

    def _say_why_it_ended(self) -> None:
        if self._linking.is_done and self._models.is_done and self._tiles.is_done:
            self._ending = (ENDED_EARLY,)
        elif not (self._linking.attempts() or self._tiles.tuned or self._has_failed):
            self._notes.append(
                "The budget was too short to try any kernel's rivals: one more module takes "
                f"{self._models.module_s:.0f} s to build and time."
            )

    def _require_fit(self) -> None:
        if not self._models.fits(self._models.fastest):
            size = self._models.fastest.required_bytes
            needs = "an unknown amount" if size is None else format_bytes(size)
            raise InsightError(
                f"Nothing that was tried fits in {format_bytes(self._options.max_bytes or 0)}. "
                f"The untuned model needs {needs}."
            )

    def _finish(self) -> Tuned:
        """The best takes turns with the baseline in fresh runs, with no profiler."""
        experiment, baseline, (untuned, best) = (
            self._experiment,
            self._experiment.baseline,
            self._tiles.best(),
        )
        experiment.time(dict.fromkeys([baseline, untuned, best]), self._budget.last_timing_s)
        if baseline.times is None:
            raise baseline.error or InsightError("The untuned model was not timed.")
        if best is not baseline and best.times:
            if compare(best.times, baseline.times).is_faster or not self._models.fits(baseline):
                times = baseline.times, untuned.times or baseline.times, best.times
                return self._result(untuned, best, *times)
            self._notes.append("The best candidate did not beat the noise in fresh runs.")
        elif best is not baseline:
            self._notes.append(f"The best candidate was dropped. {best.error}")
        if not self._models.fits(baseline):
            raise InsightError(self._notes[-1])
        return self._result(baseline, baseline, *[baseline.times] * 3)

    def _result(
        self,
        untuned: Record,
        best: Record,
        before: Times,
        between: Times,
        after: Times,
        *,
        is_whole: bool = True,
    ) -> Tuned:
        """`between` is the time of `untuned`. No step is given a change inside the noise."""
        experiment, models = self._experiment, self._models
        if is_whole and untuned is not best:
            level = (one for one in (before, after) if compare(between, one).is_within_noise)
            between = next(level, between)
        seconds = between.seconds, after.seconds
        steps, attempts, kernels = attribution.of_kernels(self._tiles.tuned, untuned, best, seconds)
        steps = (*attribution.model_steps(models, untuned, between.seconds), *steps)
        is_ours = catalogue.LINKED_KERNELS in models.steps[untuned]
        layers = self._linking.attempts(is_kept=is_ours)
        self._remember(untuned, best, was_searched=is_whole and bool(self._budget.seconds))
        ratio = compare(after, before)
        report = Report(
            steps,
            (*attribution.model_attempts(models, untuned), *layers, *attempts),
            kernels,
            before.seconds,
            after.seconds,
            before.spread_s if is_whole else None,
            after.spread_s if is_whole else None,
            notes=(*self._notes, *self._ending * is_whole),
            speedup_interval=(1 / ratio.high, 1 / ratio.low) if is_whole and steps else None,
            cores=experiment.module(best).devices.cores,
            machine=experiment.runner.machine.hardware.name,
            history=tuple(self._budget.history),
            records=tuple(self._memory.entries.values()),
        )
        return Tuned(experiment.baseline.analysed, best.analysed, report)

    def _remember(self, untuned: Record, best: Record, *, was_searched: bool) -> None:
        """A database that cannot be written must not cost the result."""
        self._linking.remember()
        self._memory.note_result(self._models.steps[untuned], best, was_searched=was_searched)
        try:
            self._memory.save()
        except InsightError as error:
            self._notes.append(f"{error} The written folder has the records all the same.")
