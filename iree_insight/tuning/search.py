"""A measured tuning from start to end: the whole model, its kernels, then fresh runs."""

import math
from concurrent.futures import Executor
from pathlib import Path

from msgspec.structs import replace

from iree_insight.errors import InsightError
from iree_insight.experiment.races import TOLERANCE, Times, beats, race
from iree_insight.toolchain.parallel import in_parallel
from iree_insight.tuning import account
from iree_insight.tuning.bench import Bench
from iree_insight.tuning.clock import Clock
from iree_insight.tuning.confirm import Lineage
from iree_insight.tuning.folder import build_bare
from iree_insight.tuning.kernels import KernelSearch
from iree_insight.tuning.record import Report, Tuned
from iree_insight.tuning.repair import configured
from iree_insight.tuning.tilings import tiling_of
from iree_insight.tuning.whole import Entrant, WholeSearch, product_flops
from iree_insight.units import format_bytes

# The shares of the budget by which each kind of whole-model change must have been tried.
_LAYOUTS_BY, _ADD_ONS_BY = 0.4, 0.3
_MOST_ROUNDS = 3
# A variant that trails the leader by less than this factor is tuned further.
_IN_REACH = 1.1
# The time that one module's turns take in a profile or a race.
_TURNS_S = 2.5
INTERRUPTED = "The search was interrupted. Run it again to resume it."


class Search:
    def __init__(
        self, bench: Bench, clock: Clock, max_bytes: int | None, executor: Executor | None
    ) -> None:
        self._bench, self._clock, self._executor = bench, clock, executor
        self._max_bytes = max_bytes
        self._whole = WholeSearch(bench, clock, max_bytes)
        self._lineages: dict[Entrant, Lineage] = {}
        self._notes: list[str] = []

    def run(self, folder: Path) -> Tuned:
        """An interrupt gives the best that was confirmed, with the times of the search itself."""
        whole, budget_s = self._whole, self._clock.budget_s
        if not whole.entrants[0].profile:
            self._require_fit()
            self._notes.append("A call runs no dispatch, so there is nothing to tune.")
            return self._finish(folder)
        try:
            whole.run(_LAYOUTS_BY * budget_s, _ADD_ONS_BY * budget_s)
            self._require_fit()
            self._tune_kernels()
            if not self._lineages:
                untried = "any kernel's tiles" if whole.rows else "anything"
                self._notes.append(
                    f"The budget was too short to try {untried}: "
                    f"one compile of the model takes {self._bench.compile_s:.0f} s."
                )
            return self._finish(folder)
        except KeyboardInterrupt:
            self._require_fit()
            self._notes.append(f"{INTERRUPTED} The times are from its own profiles.")
            untuned, best = self._best()
            seconds = (Times((one.seconds,)) for one in (whole.entrants[0], untuned, best))
            return self._tuned(untuned, best, *seconds)

    def _require_fit(self) -> None:
        if not self._whole.fits(variant := self._whole.fastest.variant):
            size = variant.required_bytes
            needs = "an unknown amount" if size is None else format_bytes(size)
            raise InsightError(
                f"Nothing that was tried fits in {format_bytes(self._max_bytes or 0)}. "
                f"The untuned model needs {needs}."
            )

    def _best(self) -> tuple[Entrant, Entrant]:
        """The fastest module so far, after the whole-model variant that it comes from."""
        pairs = [(self._whole.fastest,) * 2, *((u, one.best) for u, one in self._lineages.items())]
        return min(pairs, key=lambda pair: (pair[1].seconds, pair[0] is pair[1]))

    def _tune_kernels(self) -> None:
        clock, untuned = self._clock, self._whole.promising
        for rounds in range(_MOST_ROUNDS, 0, -1):
            compile_s = self._bench.compile_s
            turns_s = clock.pace * _TURNS_S + 12 * untuned.seconds
            confirm_s, finish_s = 2 * compile_s + 5 * turns_s, 1.2 * compile_s + 4 * turns_s
            spare_s = clock.left_s - finish_s
            if spare_s < confirm_s + (compile_s if rounds == _MOST_ROUNDS else 0.3 * confirm_s):
                return
            share = min(rounds, max(int(spare_s / (2.5 * confirm_s)), 1))
            until_s = clock.elapsed_s + spare_s / share - confirm_s
            lineage = self._lineages.get(untuned) or self._start(untuned)
            lineage.search.run(clock, until_s)
            lineage.confirm()
            self._profile_leaders()
            leader, best = self._best()
            clock.best = f"best {self._whole.entrants[0].seconds / best.seconds:.2f}×"
            if lineage.search.is_done and leader is untuned:
                return
            if lineage.search.is_done or lineage.best.seconds > _IN_REACH * best.seconds:
                untuned = leader

    def _profile_leaders(self) -> None:
        """Profiles that were taken at different moments cannot be compared."""
        bests = (one.best for one in self._lineages.values())
        if self._whole.fastest not in self._lineages:
            leaders = [self._whole.fastest, *bests]
            profiles = self._bench.profiles([one.variant for one in leaders])
            for one, profile in zip(leaders, profiles, strict=True):
                one.profile = profile

    def _start(self, untuned: Entrant) -> Lineage:
        rate, variant = self._whole.best_rate, untuned.variant
        least_s = {s: count / rate for s, count in product_flops(variant, tunable=False).items()}
        search = KernelSearch(variant, untuned.profile, least_s, self._bench.cores, self._executor)
        return self._lineages.setdefault(
            untuned, Lineage(untuned, search, self._bench, self._clock)
        )

    def _finish(self, folder: Path) -> Tuned:
        bench, baseline, (untuned, best) = self._bench, self._whole.entrants[0], self._best()
        if best is not baseline:
            try:
                module = self._verified(best, folder)
            except InsightError as error:
                self._notes.append(f"The best candidate was dropped. {error}")
            else:
                modules = {baseline: baseline.variant.module, untuned: untuned.variant.module}
                modules[best] = module
                raced = race([*map(bench.call, modules.values())], pace=self._clock.pace)
                times = dict(zip(modules, raced, strict=True))
                if beats(times[best], times[baseline]) or not self._whole.fits(baseline.variant):
                    return self._tuned(untuned, best, times[baseline], times[untuned], times[best])
                self._notes.append("The best candidate did not beat the noise in fresh runs.")
        if not self._whole.fits(baseline.variant):
            raise InsightError(self._notes[-1])
        fresh = race([bench.call(baseline.variant.module)], pace=self._clock.pace)[0]
        return self._tuned(baseline, baseline, fresh, fresh, fresh)

    def _verified(self, best: Entrant, folder: Path) -> Path:
        """The module from the bare compiler, once its configurations and outputs are checked."""
        invocation, wanted = best.variant.invocation, best.variant.configurations

        def read_back() -> None:
            used = {one.name: one.text for one in (configured(invocation.model) if wanted else ())}
            for name, text in wanted.items():
                if tiling_of(used.get(name, "")) != tiling_of(text):
                    raise InsightError(f"IREE did not use the configuration of {name}.")

        tasks = {"build": lambda: build_bare(invocation, folder), "read": read_back}
        results = in_parallel("building with iree-compile", tasks, len(tasks))
        for result in results.values():
            if isinstance(result, InsightError):
                raise result
        module = results["build"]
        assert isinstance(module, Path)
        if not self._bench.agrees(module):
            raise InsightError(f"Its outputs differ by more than {TOLERANCE:.0%}.")
        return module

    def _tuned(
        self, untuned: Entrant, best: Entrant, before: Times, between: Times, after: Times
    ) -> Tuned:
        lineage = self._lineages.get(untuned)
        is_tuned = lineage is not None and lineage.best is best
        kernels = account.kernel_changes(lineage if is_tuned else None, best)
        steps = (
            *account.model_steps(self._whole, untuned.variant, between.seconds),
            *account.kernel_steps(
                kernels, between.seconds, after.seconds, best.variant.required_bytes
            ),
        )
        changes = untuned.variant.changes
        rows = [
            replace(row, outcome="kept") if changes[: len(tried)] == tried else row
            for tried, row in self._whole.rows.items()
        ]
        kept = {step.symbol: step.change for step in steps if step.symbol}
        for one in self._lineages.values():
            rows += account.with_kept(one.search.rows, kept if one is lineage else {})
        if len({x for result in self._bench.expected for x in result if math.isfinite(x)}) < 2:
            self._notes.append(
                "These inputs give uniform outputs, which check little. Give inputs."
            )
        fresh = len(before.rounds) > 1
        report = Report(
            steps,
            tuple(rows),
            tuple(kernels),
            before.seconds,
            after.seconds,
            before.spread_s if fresh else None,
            after.spread_s if fresh else None,
            self._clock.elapsed_s,
            tuple(self._notes),
        )
        return Tuned(self._bench.baseline.invocation, best.variant.invocation, report)
