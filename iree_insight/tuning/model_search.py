"""Whole-model candidates. Each is built, checked and profiled beside the best."""

from collections.abc import Mapping, Sequence

from iree_insight.experiment.catalogue import Suggestion
from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.noise import Times, compare
from iree_insight.experiment.record import Record, total
from iree_insight.frames.commands import executable_frame, known
from iree_insight.interpret.process_memory import required
from iree_insight.model.invocation import Invocation
from iree_insight.toolchain.parallel import local_width
from iree_insight.tuning import proposals
from iree_insight.tuning.budget import Budget
from iree_insight.tuning.proposals import Steps
from iree_insight.tuning.repair import RepairingBuilder
from iree_insight.tuning.report import Attempt, Outcome, fault_of
from iree_insight.tuning.subjects import executions_of
from iree_insight.units import plural

# How much of a kernel's distance from the best rate is expected to be left after it is tuned.
_LEFT_AFTER_TUNING = 0.15


def product_flops(invocation: Invocation, *, tunable: bool) -> dict[str, int]:
    """A call's FLOPs in each floating-point matmul or convolution.

    They are IREE's own. A data-tiled one is not `tunable`.
    """
    flops = known(executable_frame(invocation.execution)["flops"])
    return {
        kernel.symbol: count
        for kernel, count in zip(invocation.program.kernels, flops, strict=True)
        for op in kernel.tensor_ops
        if count
        and not kernel.layer_key
        and op.kind in ("matmul", "conv")
        and op.dtype.startswith(("f", "bf"))
        and not (tunable and op.encoded)
    }


def label_of(step: Suggestion, record: Record) -> str:
    """A rewrite is named with the number of places that it matched."""
    if not (names := step.candidate.rewrites):
        return step.candidate.label or step.idea
    if record.invocation is None:
        return f"rewrite: {step.idea}"
    count = sum(record.invocation.program.provenance.matches.get(name, 0) for name in names)
    return f"rewrite: {step.idea} ({plural(count, 'place')})"


class ModelSearch:
    """`steps` has those of each module that gave the right outputs, starting with the baseline.

    `fastest` is the fastest as it is, and `promising` the one that should be once it is tuned.
    """

    def __init__(
        self,
        experiment: Experiment,
        builder: RepairingBuilder,
        budget: Budget,
        max_bytes: int | None,
    ) -> None:
        self._experiment, self._builder, self._budget = experiment, builder, budget
        self._max_bytes = max_bytes
        self.fastest = self.promising = experiment.baseline
        self.steps: dict[Record, Steps] = {experiment.baseline: ()}
        self.attempts: dict[Steps, Attempt] = {}
        self._check_s = 0.0
        self.is_done, self._savings = True, self.steps[self.fastest]

    def fits(self, record: Record) -> bool:
        """In every call."""
        if self._max_bytes is None:
            return True
        sizes = (
            required(one).value for one in executions_of(record.analysed, self._experiment.calls)
        )
        return all(size is not None and size <= self._max_bytes for size in sizes)

    @property
    def best_rate(self) -> float:
        """The most FLOPs a second that any kernel has reached."""
        return max(
            (
                count / one.profile[symbol].seconds
                for one in self.steps
                for symbol, count in product_flops(one.analysed, tunable=False).items()
                if symbol in one.profile and one.profile[symbol].seconds
            ),
            default=1,
        )

    def make_fit(self) -> None:
        """Tries the ways to need less memory, until one is enough."""
        pending, width = proposals.savings(self._builder.base.program), local_width()
        while pending and not self.fits(self.fastest) and self._budget.left_s > 0:
            self.try_all(pending[:width])
            pending = pending[width:]
        self._savings = self.steps[self.fastest]

    def try_irees_options(self, layouts_until_s: float, add_ons_until_s: float) -> None:
        """Rival layouts for IREE's own kernels, and then flags on top of the most promising."""
        program, width = self._builder.base.program, local_width()
        pending = [(*self._savings, *one) for one in proposals.layouts(program)]
        while pending and self._has_time(layouts_until_s):
            self.try_all(pending[:width])
            pending = pending[width:]
        is_cut_short, pending = bool(pending), proposals.add_ons(program)
        while pending and self._has_time(add_ons_until_s):
            base, allowed = self.promising, proposals.add_ons(self.promising.analysed.program)
            untiled = [step for step in self.steps[base] if not step.candidate.tilings]
            self.try_all([(*untiled, *one) for one in pending[:width] if one in allowed])
            pending = pending[width:]
        self.is_done = not (is_cut_short or pending)

    @property
    def module_s(self) -> float:
        """About what it takes to build, check and profile one more candidate."""
        return self._builder.analysis_s + self._builder.compile_s + self._check_s + self.timing_s

    @property
    def timing_s(self) -> float:
        """About what it takes to time the fastest module beside a rival."""
        return 3 * self._budget.timing_s + 24 * self.fastest.profiled.seconds

    @property
    def finish_s(self) -> float:
        """What is kept back for the fresh runs."""
        return self.timing_s + 12 * self._experiment.baseline.profiled.seconds

    def has_time_for_a_module(self) -> bool:
        return self._has_time(self._budget.seconds - self.finish_s)

    def _has_time(self, until_s: float) -> bool:
        return self._budget.elapsed_s + self.module_s < until_s

    def try_all(self, batch: Sequence[Steps], beside: Record | None = None) -> list[Record]:
        """The records of those that were built. They are profiled `beside` this one too."""
        batch = [steps for steps in batch if steps not in self.attempts]
        analysed = self._builder.analyse([*map(proposals.candidate_of, batch)])
        return self.judge(dict(zip(analysed, batch, strict=True)), beside)

    def judge(self, analysed: Mapping[Record, Steps], beside: Record | None = None) -> list[Record]:
        wanted = {}
        for record, steps in analysed.items():
            if (matched := self._matched(steps, record)) is None:
                continue
            if record.invocation and not self.fits(record):
                self._note(matched, record, "too large")
            else:
                wanted[record] = matched
        built = dict(zip(self._builder.finish([*wanted]), wanted.values(), strict=True))
        started_s = self._budget.elapsed_s
        self._experiment.check(built)
        self._check_s = self._budget.elapsed_s - started_s
        if sound := [record for record in built if not fault_of(record)]:
            leaders = dict.fromkeys([self.fastest, self.promising, beside or self.fastest])
            self._experiment.profile([*leaders, *sound], self._budget.timing_s)
        for record, steps in built.items():
            self._note(steps, record, fault_of(record) or "not kept")
            if not fault_of(record):
                self.steps[record] = steps
                self._rank(record)
        return [*built]

    def prefer(self, new: Record, over: Record) -> None:
        """Its kernels are faster, which a whole call may be too noisy to show."""
        self.fastest = new if self.fastest is over else self.fastest
        self.promising = new if self.promising is over else self.promising
        self._budget.note_best(self._experiment.baseline, self.fastest)

    def _matched(self, steps: Steps, record: Record) -> Steps | None:
        """The steps without the rewrites that matched nothing. None if that was all of them."""
        matches = record.invocation.program.provenance.matches if record.invocation else {}
        idle = [s for s in steps if {matches.get(name) for name in s.candidate.rewrites} == {0}]
        for step in idle:
            self._note((step,), record, "no match")
        if matches and not any(matches.values()):
            return None
        return tuple(step for step in steps if step not in idle)

    def _rank(self, record: Record) -> None:
        if not self.fits(self.fastest) or compare(record.profiled, self.fastest.profiled).is_faster:
            self.fastest = record
        projected = compare(self._projected(record), self._projected(self.promising))
        if not self.fits(self.promising) or projected.is_faster:
            self.promising = record
        self._budget.note_best(self._experiment.baseline, self.fastest)

    def _note(self, steps: Steps, record: Record, outcome: Outcome) -> None:
        label = " + ".join(label_of(step, record) for step in steps)
        self.attempts[steps] = Attempt.of(record, label, None, outcome)

    def _projected(self, record: Record) -> Times:
        """Its time once its kernels are tuned. A layout can be slow until they are."""
        rate, profile = self.best_rate, dict(record.profile)
        for symbol, count in product_flops(record.analysed, tunable=True).items():
            if symbol in profile:
                least = count / rate
                rounds = profile[symbol].rounds
                profile[symbol] = Times(
                    tuple(min(s, least + _LEFT_AFTER_TUNING * (s - least)) for s in rounds)
                )
        return total(profile)
