"""The kernels' best candidates, tried inside the whole model.

A kernel on its own finds its operands in the cache, so it can rank its candidates but not choose.
"""

from collections.abc import Iterator, Mapping

from iree_insight.errors import InsightError
from iree_insight.experiment.races import beats
from iree_insight.tuning.bench import Bench, Profile, Variant, total
from iree_insight.tuning.choices import Changes
from iree_insight.tuning.clock import Clock
from iree_insight.tuning.kernels import KernelSearch
from iree_insight.tuning.record import Candidate, Outcome
from iree_insight.tuning.tilings import Tiling, with_tiling
from iree_insight.tuning.whole import Entrant

_RIVALS = 2
# Alone, a rival may be this much slower than the best and still win in the model.
_WITHIN = 1.1

Tilings = Mapping[str, Tiling]
"""By the executable's name."""


class Lineage:
    """One whole-model variant as `untuned`, and as `best` with the `tilings` that were kept."""

    def __init__(self, untuned: Entrant, search: KernelSearch, bench: Bench, clock: Clock) -> None:
        self.untuned = self.best = untuned
        self.search, self._bench, self._clock = search, bench, clock
        self.tilings: Tilings = {}
        self._seen: set[tuple[str, Tiling]] = set()

    def confirm(self) -> None:
        rivals = [one for one in self._rivals() if one]
        wanted = [self._wanted({**self.tilings, **one}) for one in rivals]
        field = {
            built: one
            for one, built in zip(rivals, self._bench.build_all(wanted), strict=True)
            if isinstance(built, Variant)
        }
        sound = {variant: self._verdict(variant) for variant in field}
        runs = [variant for variant, (outcome, _) in sound.items() if outcome != "fails"]
        if not runs:
            return
        now, *profiles = self._bench.profiles([self.best.variant, *runs])
        self.best.profile = now
        picks = self._picks(now, [(field[v], p) for v, p in zip(runs, profiles, strict=True)])
        for variant, profile in zip(runs, profiles, strict=True):
            faster = beats(total(profile), total(self.best.profile))
            if sound[variant][0] == "kept" and faster and field[variant] == picks:
                self.best, self.tilings = Entrant(variant, profile), {**self.tilings, **picks}
                return
        self._keep(picks)

    def _rivals(self) -> list[dict[str, Tiling]]:
        """For each kernel, its best candidates that the model has not had yet and that compile."""
        found: list[list[tuple[str, Tiling]]] = [[] for _ in range(_RIVALS)]
        for group in self.search.groups:
            if group.default not in group.seconds:
                continue
            limit = min(_WITHIN * group.seconds[group.ranked[0]], group.seconds[group.default])
            good = [tiling for tiling in group.ranked if group.seconds[tiling] < limit]
            for name in (one.name for one in group.members):
                fresh = ((name, tiling) for tiling in good if (name, tiling) not in self._seen)
                for rival, pair in zip(found, fresh, strict=False):
                    rival.append(pair)
        pairs = [pair for rival in found for pair in rival]
        self._seen.update(pairs)
        built = self.search.build([(self.search.executables[n], tiling) for n, tiling in pairs])
        failed = {pair for pair, one in zip(pairs, built, strict=True) if one.error}
        return [dict(pair for pair in rival if pair not in failed) for rival in found]

    def _picks(self, now: Profile, rivals: list[tuple[Tilings, Profile]]) -> dict[str, Tiling]:
        """The tilings that beat the present ones, the largest gain first."""

        def gains() -> Iterator[tuple[float, str, Tiling]]:
            for tilings, profile in rivals:
                for name, tiling in tilings.items():
                    symbol = self.search.executables[name].symbols[0]
                    if beats(profile[symbol], now[symbol]):
                        yield now[symbol].seconds - profile[symbol].seconds, name, tiling

        picks: dict[str, Tiling] = {}
        for _, name, tiling in sorted(gains(), reverse=True):
            picks.setdefault(name, tiling)
        return picks

    def _keep(self, picks: Tilings) -> None:
        """If the picks fail or change the outputs, each half of them is tried on its own."""
        if not picks:
            return
        built = self._bench.build_all([self._wanted({**self.tilings, **picks})])[0]
        outcome, error = self._verdict(built)
        if isinstance(built, Variant) and outcome == "kept":
            self.best.profile, profile = self._bench.profiles([self.best.variant, built])
            if total(profile).seconds < self.best.seconds:
                self.best, self.tilings = Entrant(built, profile), {**self.tilings, **picks}
        elif len(pairs := [*picks.items()]) == 1:
            symbol = self.search.executables[pairs[0][0]].symbols[0]
            self.search.rows.append(Candidate(str(pairs[0][1]), symbol, outcome, error=error))
        else:
            for half in (pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]):
                if self._clock.left_s > 3 * self._bench.compile_s:
                    self._keep(dict(half))

    def _verdict(self, built: Variant | InsightError) -> tuple[Outcome, str | None]:
        if isinstance(built, InsightError):
            return "fails", str(built)
        try:
            return "kept" if self._bench.agrees(built.module) else "other outputs", None
        except InsightError as error:
            return "fails", str(error)

    def _wanted(self, tilings: Tilings) -> tuple[Changes, dict[str, str]]:
        texts = {
            name: with_tiling(self.search.executables[name].text, tiling)
            for name, tiling in sorted(tilings.items())
        }
        return self.untuned.variant.changes, self.untuned.variant.configurations | texts
