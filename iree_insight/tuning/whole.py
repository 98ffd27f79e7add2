"""The search over whole-model changes: rival layouts first, then flags on top of the best."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from iree_insight.errors import InsightError
from iree_insight.experiment.races import Times, beats
from iree_insight.frames.commands import executable_frame, known
from iree_insight.toolchain.parallel import local_width
from iree_insight.tuning import choices
from iree_insight.tuning.bench import Bench, Profile, Variant, total
from iree_insight.tuning.choices import Changes
from iree_insight.tuning.clock import Clock
from iree_insight.tuning.record import Candidate, Outcome

# How much of a kernel's distance from the best rate is expected to be left after it is tuned.
_LEFT_AFTER_TUNING = 0.15


@dataclass(eq=False)
class Entrant:
    """A variant that gives the right outputs, with its latest profile."""

    variant: Variant
    profile: Profile

    @property
    def seconds(self) -> float:
        return total(self.profile).seconds


def product_flops(variant: Variant, *, tunable: bool) -> dict[str, int]:
    """A call's FLOPs in each floating-point matmul or convolution. A data-tiled one is fixed."""
    execution = variant.invocation.execution
    flops = known(executable_frame(execution)["flops"])
    return {
        kernel.symbol: count
        for kernel, count in zip(execution.program.kernels, flops, strict=True)
        for op in kernel.tensor_ops
        if count
        and op.kind in ("matmul", "conv")
        and op.dtype.startswith(("f", "bf"))
        and not (tunable and op.encoded)
    }


class WholeSearch:
    """`entrants` starts with the untuned module. `rows` has a row for each variant tried."""

    def __init__(self, bench: Bench, clock: Clock, max_bytes: int | None) -> None:
        self._bench, self._clock, self._max_bytes = bench, clock, max_bytes
        self.entrants = [Entrant(bench.baseline, *bench.profiles([bench.baseline]))]
        self.rows: dict[Changes, Candidate] = {}
        self.fastest = self.promising = self.entrants[0]

    def fits(self, variant: Variant) -> bool:
        size = variant.required_bytes
        return self._max_bytes is None or (size is not None and size <= self._max_bytes)

    @property
    def best_rate(self) -> float:
        """The most FLOPs a second that any kernel has reached."""
        return max(
            (
                count / one.profile[symbol].seconds
                for one in self.entrants
                for symbol, count in product_flops(one.variant, tunable=False).items()
                if symbol in one.profile and one.profile[symbol].seconds
            ),
            default=1,
        )

    def run(self, layouts_until_s: float, add_ons_until_s: float) -> None:
        program = self._bench.baseline.invocation.program
        savings = choices.savings(program)
        while savings and not self.fits(self.fastest.variant) and self._clock.left_s > 0:
            self._try(savings[: local_width()])
            savings = savings[local_width() :]
        saved = self.fastest.variant.changes
        self._try_all(((*saved, *one) for one in choices.layouts(program)), layouts_until_s)
        pending = choices.add_ons(program)
        while pending and self._has_time(add_ons_until_s):
            base = self.promising.variant
            open_ = choices.add_ons(base.invocation.program)
            batch, pending = pending[: local_width()], pending[local_width() :]
            self._try([(*base.changes, change) for change in batch if change in open_])

    def _has_time(self, until_s: float) -> bool:
        return self._clock.elapsed_s + 1.5 * self._bench.compile_s < until_s

    def _try_all(self, wanted: Iterable[Changes], until_s: float) -> None:
        pending = [*wanted]
        while pending and self._has_time(until_s):
            self._try(pending[: local_width()])
            pending = pending[local_width() :]

    def _try(self, batch: Sequence[Changes]) -> None:
        new = []
        for changes, built in zip(
            batch, self._bench.build_all([(c, {}) for c in batch]), strict=True
        ):
            if isinstance(built, InsightError):
                self._note(changes, "fails", error=built)
            elif self._is_sound(built):
                new.append(Entrant(built, {}))
        if not new:
            return
        field = [*dict.fromkeys([self.fastest, self.promising]), *new]
        for one, profile in zip(
            field, self._bench.profiles([e.variant for e in field]), strict=True
        ):
            one.profile = profile
        self.entrants += new
        for one in new:
            self._note(one.variant.changes, "not kept", seconds=one.seconds)
            if beats(total(one.profile), total(self.fastest.profile)) or not self.fits(
                self.fastest.variant
            ):
                self.fastest = one
            if beats(self._projected(one), self._projected(self.promising)) or not self.fits(
                self.promising.variant
            ):
                self.promising = one
        self._clock.best = f"best {self.entrants[0].seconds / self.fastest.seconds:.2f}×"

    def _is_sound(self, variant: Variant) -> bool:
        try:
            if not self.fits(variant):
                self._note(variant.changes, "too large")
            elif not self._bench.agrees(variant.module):
                self._note(variant.changes, "other outputs")
        except InsightError as error:
            self._note(variant.changes, "fails", error=error)
        return variant.changes not in self.rows

    def _note(
        self,
        changes: Changes,
        outcome: Outcome,
        seconds: float | None = None,
        error: InsightError | None = None,
    ) -> None:
        label = " + ".join(change.label for change in changes)
        self.rows[changes] = Candidate(
            label, None, outcome, seconds, error=str(error) if error else None
        )

    def _projected(self, entrant: Entrant) -> Times:
        """Its time once its kernels are tuned. A layout can be slow until they are."""
        rate, profile = self.best_rate, dict(entrant.profile)
        for symbol, count in product_flops(entrant.variant, tunable=True).items():
            if symbol in profile:
                least = count / rate
                rounds = (
                    min(s, least + _LEFT_AFTER_TUNING * (s - least)) for s in profile[symbol].rounds
                )
                profile[symbol] = Times(tuple(rounds))
        return total(profile)
