"""A tuning from start to end: the whole model, its kernels, then fresh runs.

Where the runner cannot run the target, only the kernels are searched, and by their code alone.
"""

import time
from concurrent.futures import Executor
from pathlib import Path

from msgspec.structs import replace

from iree_insight.errors import InsightError
from iree_insight.experiment.builder import Builder
from iree_insight.experiment.drivers import NotRunnable
from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.join import commands_in_a_call
from iree_insight.experiment.machines.machine import MachineLost
from iree_insight.experiment.noise import Times, compare
from iree_insight.experiment.record import Record
from iree_insight.experiment.runner import Runner
from iree_insight.experiment.workload import Inputs, Workload
from iree_insight.frames.commands import executable_frame, known
from iree_insight.interpret.process_memory import required
from iree_insight.model.candidate import Candidate
from iree_insight.model.host_cpu import named_cpu_flags
from iree_insight.model.invocation import Invocation
from iree_insight.tuning import attribution
from iree_insight.tuning.budget import Budget
from iree_insight.tuning.confirmation import TunedKernels
from iree_insight.tuning.folder import build_bare
from iree_insight.tuning.kernel_scorers import SpillScorer, TimeScorer
from iree_insight.tuning.kernel_search import KernelSearch
from iree_insight.tuning.model_search import ModelSearch, product_flops
from iree_insight.tuning.repair import RepairingBuilder, configured
from iree_insight.tuning.report import Attempt, Report, Step, Tuned, fault_of
from iree_insight.units import format_bytes, format_exact_bytes

# The shares of the budget by which each kind of whole-model candidate must have been tried.
_LAYOUTS_BY, _ADD_ONS_BY = 0.4, 0.3
_MOST_ROUNDS = 3
# A candidate that trails the leader by less than this factor is tuned further.
_IN_REACH = 1.1
# A compile or a run has hung if it takes this many times as long as the untuned module's did.
_PATIENCE, _LEAST_LIMIT_S = 10, 60
_INTERRUPTED = "The search was interrupted. Run it again to resume it."
_NOT_MEASURED = (
    "Not measured, as {reason}. Kernels that fail or spill were given tiles that spill less, which "
    "need not be faster. To tune by time, name a machine that can run it with on= or --on."
)


class Search:
    def __init__(
        self,
        invocation: Invocation,
        budget: Budget,
        max_bytes: int | None,
        executor: Executor | None,
        folder: Path,
    ) -> None:
        self._budget, self._max_bytes, self._executor = budget, max_bytes, executor
        self._folder, self._builder = (
            folder,
            RepairingBuilder(Builder(folder, executor), invocation),
        )
        self._cpu_flags = named_cpu_flags(invocation.model.request())
        self._kernels: dict[Record, TunedKernels] = {}
        self._notes: list[str] = []

    def run(self, runner: Runner, inputs: Inputs | None) -> Tuned:
        """An interrupt, or the loss of the machine, gives the best that was confirmed."""
        base = self._builder.base
        try:
            runner.devices_for(base, base.model.recipe.device)
        except NotRunnable as error:
            if runner.machine.url:
                raise
            return self._by_code(error.reason)
        experiment = self._experiment(runner, Workload.of(base, inputs))
        models = ModelSearch(experiment, self._builder, self._budget, self._max_bytes)
        try:
            self._search(experiment, models)
            return self._finish(experiment, models)
        except (KeyboardInterrupt, MachineLost) as stop:
            if not experiment.baseline.profile:
                raise
            self._require_fit(models)
            cause = f"{stop} " if isinstance(stop, MachineLost) else ""
            self._notes.append(f"{cause}{_INTERRUPTED} The times are from its own profiles.")
            records = experiment.baseline, *self._best(models)
            seconds = (Times((one.profiled.seconds,)) for one in records)
            return self._timed(experiment, models, *records[1:], *seconds)

    def _experiment(self, runner: Runner, workload: Workload) -> Experiment:
        started, self._builder.base = time.monotonic(), workload.invocation
        [baseline] = self._builder.build([Candidate()])
        experiment = (
            None if baseline.error else Experiment.start(runner, workload, baseline, self._folder)
        )
        if experiment is None:
            assert baseline.error is not None
            raise baseline.error
        if experiment.unchecked and commands_in_a_call(workload.invocation.execution):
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
        limit_s = max(_LEAST_LIMIT_S, _PATIENCE * (time.monotonic() - started))
        runner.timeout_s = self._builder.builder.timeout_s = limit_s
        return experiment

    def _search(self, experiment: Experiment, models: ModelSearch) -> None:
        if not commands_in_a_call(experiment.baseline.analysed.execution):
            self._require_fit(models)
            self._notes.append("A call runs no dispatch, so there is nothing to tune.")
            return
        experiment.profile([experiment.baseline], self._budget.timing_s)
        if experiment.baseline.error:
            raise experiment.baseline.error
        models.run(_LAYOUTS_BY * self._budget.seconds, _ADD_ONS_BY * self._budget.seconds)
        self._require_fit(models)
        self._tune_kernels(experiment, models)
        if not self._kernels:
            untried = "any kernel's tiles" if models.attempts else "anything"
            self._notes.append(
                f"The budget was too short to try {untried}: "
                f"one compile of the model takes {self._builder.compile_s:.0f} s."
            )

    def _require_fit(self, models: ModelSearch) -> None:
        if not models.fits(models.fastest):
            size = models.fastest.required_bytes
            needs = "an unknown amount" if size is None else format_bytes(size)
            raise InsightError(
                f"Nothing that was tried fits in {format_bytes(self._max_bytes or 0)}. "
                f"The untuned model needs {needs}."
            )

    def _best(self, models: ModelSearch) -> tuple[Record, Record]:
        """The fastest module so far, after the whole-model candidate that it comes from."""
        pairs = [(models.fastest,) * 2, *((u, one.best) for u, one in self._kernels.items())]
        return min(pairs, key=lambda pair: (pair[1].profiled.seconds, pair[0] is pair[1]))

    def _tune_kernels(self, experiment: Experiment, models: ModelSearch) -> None:
        budget, untuned = self._budget, models.promising
        for rounds in range(_MOST_ROUNDS, 0, -1):
            compile_s = self._builder.compile_s
            timing_s = 1.5 * budget.timing_s + 12 * untuned.profiled.seconds
            confirm_s, finish_s = 2 * compile_s + 5 * timing_s, 1.2 * compile_s + 4 * timing_s
            spare_s = budget.left_s - finish_s
            if spare_s < confirm_s + (compile_s if rounds == _MOST_ROUNDS else 0.3 * confirm_s):
                return
            share = min(rounds, max(int(spare_s / (2.5 * confirm_s)), 1))
            until_s = budget.elapsed_s + spare_s / share - confirm_s
            if untuned not in self._kernels:
                self._start_kernels(untuned, experiment.runner, models.best_rate)
            kernels = self._kernels[untuned]
            kernels.search.run(budget, until_s)
            kernels.confirm(experiment, budget)
            if models.fastest not in self._kernels:  # Profiles of other moments do not compare.
                bests = (one.best for one in self._kernels.values())
                experiment.profile([models.fastest, *bests], budget.timing_s)
            leader, best = self._best(models)
            if best is not experiment.baseline:
                budget.best_speedup = experiment.baseline.profiled.seconds / best.profiled.seconds
            if kernels.search.is_done and leader is untuned:
                return
            trails = kernels.best.profiled.seconds > _IN_REACH * best.profiled.seconds
            if kernels.search.is_done or trails:
                untuned = leader

    def _start_kernels(self, untuned: Record, runner: Runner, rate: float) -> None:
        invocation = untuned.analysed
        seconds = {symbol: times.seconds for symbol, times in untuned.profile.items()}
        least_s = {s: n / rate for s, n in product_flops(invocation, tunable=False).items()}
        scorer = TimeScorer(invocation, runner, self._folder)
        search = KernelSearch(
            configured(invocation.model), seconds, least_s, scorer, self._executor
        )
        self._kernels[untuned] = TunedKernels(untuned, search, self._builder)

    def _by_code(self, reason: str) -> Tuned:
        base = self._builder.base
        if (
            self._max_bytes is not None
            and (size := required(base.execution).least) > self._max_bytes
        ):
            raise InsightError(
                f"The model needs {format_exact_bytes(size)}, and other tiles would not make it "
                f"fit in {format_exact_bytes(int(self._max_bytes))}."
            )
        self._notes.append(_NOT_MEASURED.format(reason=reason))
        counts = zip(
            base.program.kernels, known(executable_frame(base.execution)["flops"]), strict=True
        )
        flops = {kernel.symbol: count or 1 for kernel, count in counts}
        search = KernelSearch(configured(base.model), flops, {}, SpillScorer(base), self._executor)
        untuned = Record(invocation=base)
        kernels = self._kernels[untuned] = TunedKernels(untuned, search, self._builder)
        try:
            search.run(self._budget, self._budget.seconds)
        except KeyboardInterrupt:
            self._notes.append(_INTERRUPTED)
        kernels.take_best_scores()
        return Tuned(base, kernels.best.analysed, self._report(untuned, kernels.best, None))

    def _finish(self, experiment: Experiment, models: ModelSearch) -> Tuned:
        """The best is built as the user will build it, and takes turns with the baseline."""
        baseline, (untuned, best) = experiment.baseline, self._best(models)
        if best is not baseline:
            shipped = self._built_bare(best, experiment)
            between = shipped if untuned is best else untuned
            if not fault_of(shipped):
                experiment.time(dict.fromkeys([baseline, between, shipped]), self._budget.timing_s)
            if fault_of(shipped):
                cause = shipped.error or (shipped.check and shipped.check.reason)
                self._notes.append(f"The best candidate was dropped. {cause}")
            elif baseline.times and shipped.times:
                if compare(shipped.times, baseline.times).is_faster or not models.fits(baseline):
                    times = baseline.times, between.times or baseline.times, shipped.times
                    return self._timed(experiment, models, untuned, best, *times)
                self._notes.append("The best candidate did not beat the noise in fresh runs.")
        if not models.fits(baseline):
            raise InsightError(self._notes[-1])
        if baseline.times is None:
            experiment.time([baseline], self._budget.timing_s)
        if baseline.times is None:
            raise baseline.error or InsightError("The untuned model was not timed.")
        return self._timed(experiment, models, baseline, baseline, *[baseline.times] * 3)

    def _built_bare(self, best: Record, experiment: Experiment) -> Record:
        shipped = Record(best.candidate, best.invocation)
        try:
            shipped.module = build_bare(best.analysed, self._cpu_flags, self._folder)
        except InsightError as error:
            shipped.error = error
        experiment.check([shipped])
        return shipped

    def _timed(
        self,
        experiment: Experiment,
        models: ModelSearch,
        untuned: Record,
        best: Record,
        before: Times,
        between: Times,
        after: Times,
    ) -> Tuned:
        """`between` is the time of `untuned`. No step is given a change inside the noise."""
        is_fresh = len(before.rounds) > 1
        if is_fresh and untuned is not best:
            level = (one for one in (before, after) if compare(between, one).is_within_noise)
            between = next(level, between)
        report = self._report(
            untuned,
            best,
            (between.seconds, after.seconds),
            tuple(attribution.model_steps(models, untuned, between.seconds)),
            tuple(attribution.model_attempts(models, untuned)),
        )
        ratio = compare(after, before)
        report = replace(
            report,
            before_s=before.seconds,
            after_s=after.seconds,
            before_spread_s=before.spread_s if is_fresh else None,
            after_spread_s=after.spread_s if is_fresh else None,
            speedup_interval=(1 / ratio.high, 1 / ratio.low) if is_fresh and report.steps else None,
            cores=experiment.module(best).devices.cores,
            machine=experiment.runner.machine.hardware.name,
        )
        return Tuned(experiment.baseline.analysed, best.analysed, report)

    def _report(
        self,
        untuned: Record,
        best: Record,
        seconds: tuple[float, float] | None,
        steps: tuple[Step, ...] = (),
        attempts: tuple[Attempt, ...] = (),
    ) -> Report:
        """With the kernels' own steps and attempts, after these of the whole model."""
        own = self._kernels.get(untuned)
        changes = attribution.kernel_changes(own if own and own.best is best else None, best)
        steps += tuple(attribution.kernel_steps(changes, seconds, best.required_bytes))
        kept = {step.symbol: step.change for step in steps if step.symbol}
        for one in self._kernels.values():
            attempts += tuple(
                attribution.with_kept(one.search.attempts, kept if one is own else {})
            )
        return Report(
            steps,
            attempts,
            tuple(changes),
            elapsed_s=self._budget.elapsed_s,
            notes=tuple(self._notes),
            cpu_flags=self._cpu_flags,
        )
