"""The search over whole-model candidates: rival layouts first, then flags on top of the best."""

from collections.abc import Sequence

from iree_insight.experiment.catalogue import Suggestion
from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.noise import Times, compare
from iree_insight.experiment.record import Record, total
from iree_insight.frames.commands import executable_frame, known
from iree_insight.model.invocation import Invocation
from iree_insight.toolchain.parallel import local_width
from iree_insight.tuning import proposals
from iree_insight.tuning.budget import Budget
from iree_insight.tuning.proposals import Steps
from iree_insight.tuning.repair import RepairingBuilder
from iree_insight.tuning.report import Attempt, Outcome, fault_of
from iree_insight.units import plural

# How much of a kernel's distance from the best rate is expected to be left after it is tuned.
_LEFT_AFTER_TUNING = 0.15


def product_flops(invocation: Invocation, *, tunable: bool) -> dict[str, int]:
    """A call's FLOPs in each floating-point matmul or convolution. A data-tiled one is fixed."""
    flops = known(executable_frame(invocation.execution)["flops"])
    return {
        kernel.symbol: count
        for kernel, count in zip(invocation.program.kernels, flops, strict=True)
        for op in kernel.tensor_ops
        if count
        and op.kind in ("matmul", "conv")
        and op.dtype.startswith(("f", "bf"))
        and not (tunable and op.encoded)
    }


def label_of(step: Suggestion, record: Record) -> str:
    """A rewrite is named with the number of places that it matched."""
    if not (names := step.candidate.rewrites):
        return step.candidate.label
    if record.invocation is None:
        return f"rewrite: {step.idea}"
    count = sum(record.invocation.program.provenance.matches[name] for name in names)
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

    def fits(self, record: Record) -> bool:
        size = record.required_bytes
        return self._max_bytes is None or (size is not None and size <= self._max_bytes)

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

    def run(self, layouts_until_s: float, add_ons_until_s: float) -> None:
        program, width = self._builder.base.program, local_width()
        pending = proposals.savings(program)
        while pending and not self.fits(self.fastest) and self._budget.left_s > 0:
            self._try(pending[:width])
            pending = pending[width:]
        pending = [(*self.steps[self.fastest], *one) for one in proposals.layouts(program)]
        while pending and self._has_time(layouts_until_s):
            self._try(pending[:width])
            pending = pending[width:]
        pending = proposals.add_ons(program)
        while pending and self._has_time(add_ons_until_s):
            base, allowed = self.promising, proposals.add_ons(self.promising.analysed.program)
            self._try([(*self.steps[base], *one) for one in pending[:width] if one in allowed])
            pending = pending[width:]

    def _has_time(self, until_s: float) -> bool:
        return self._budget.elapsed_s + 1.5 * self._builder.compile_s < until_s

    def _try(self, batch: Sequence[Steps]) -> None:
        analysed = self._builder.analyse([*map(proposals.candidate_of, batch)])
        wanted = {}
        for steps, record in zip(batch, analysed, strict=True):
            if (matched := self._matched(steps, record)) is None:
                continue
            if record.invocation and not self.fits(record):
                self._note(matched, record, "too large")
            else:
                wanted[record] = matched
        built = dict(zip(self._builder.finish([*wanted]), wanted.values(), strict=True))
        self._experiment.check(built)
        if sound := [record for record in built if not fault_of(record)]:
            leaders = dict.fromkeys([self.fastest, self.promising])
            self._experiment.profile([*leaders, *sound], self._budget.timing_s)
        for record, steps in built.items():
            self._note(steps, record, fault_of(record) or "not kept")
            if not fault_of(record):
                self.steps[record] = steps
                self._rank(record)

    def _matched(self, steps: Steps, record: Record) -> Steps | None:
        """The steps without the rewrites that matched nothing. None if that was all of them."""
        matches = record.invocation.program.provenance.matches if record.invocation else {}
        idle = [s for s in steps if any(matches.get(name) == 0 for name in s.candidate.rewrites)]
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
        if self.fastest is not (baseline := self._experiment.baseline):
            self._budget.best_speedup = baseline.profiled.seconds / self.fastest.profiled.seconds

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
