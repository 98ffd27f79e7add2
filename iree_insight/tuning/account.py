"""From what a search kept to the steps and kernels that it reports."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from iree_insight.tuning.bench import Variant
from iree_insight.tuning.confirm import Lineage
from iree_insight.tuning.record import Candidate, KernelChange, Step
from iree_insight.tuning.tilings import tiling_of
from iree_insight.tuning.whole import Entrant, WholeSearch


def model_steps(whole: WholeSearch, untuned: Variant, seconds: float) -> Iterator[Step]:
    """`seconds` is the time with all of them. An earlier one is scaled by its profile."""
    entrants = {one.variant.changes: one for one in whole.entrants}
    for count, change in enumerate(untuned.changes, 1):
        own, last = entrants.get(untuned.changes[:count]), entrants[untuned.changes]
        after_s = None if own is None else seconds * own.seconds / last.seconds
        yield Step(change.label, None, after_s, own.variant.required_bytes if own else None)
    symbols = {kernel.executable: kernel.symbol for kernel in untuned.invocation.program.kernels}
    for name, text in untuned.configurations.items():
        yield Step(f"repair: {tiling_of(text)}", symbols[name], seconds, untuned.required_bytes)


def kernel_changes(lineage: Lineage | None, best: Entrant) -> list[KernelChange]:
    """Every kernel that a call runs, the largest gain first."""
    before = lineage.untuned.profile if lineage else best.profile
    executables = lineage.search.executables.values() if lineage else ()
    defaults = {one.symbols[0]: tiling_of(one.text) for one in executables}
    groups = lineage.search.groups if lineage else ()
    spills = {g.symbol: {tiling: one.spills for tiling, one in g.built.items()} for g in groups}
    found = []
    for kernel in best.variant.invocation.program.kernels:
        if (symbol := kernel.symbol) not in best.profile:
            continue
        old, own = defaults.get(symbol), spills.get(symbol, {})
        new = lineage.tilings.get(kernel.executable, old) if lineage else None
        after_s = best.profile[symbol].seconds
        found.append(
            KernelChange(
                symbol,
                old and str(old),
                new and str(new),
                after_s if new == old else before[symbol].seconds,
                after_s,
                own.get(old) if old else None,
                own.get(new) if new else None,
            )
        )
    return sorted(found, key=lambda one: (_gain(one), one.after_s), reverse=True)


def _gain(one: KernelChange) -> float:
    return max((one.before_s or 0) - (one.after_s or 0), 0)


def kernel_steps(
    kernels: Sequence[KernelChange], before_s: float, after_s: float, size: int | None
) -> Iterator[Step]:
    """The gain from `before_s` to `after_s` is shared out by each kernel's gain in the profile."""
    changed = [one for one in kernels if one.tiles_after != one.tiles_before]
    left = whole = sum(map(_gain, changed))
    for one in changed:
        left -= _gain(one)
        share = max(left, 0) / whole if whole else 0
        yield Step(str(one.tiles_after), one.symbol, after_s + (before_s - after_s) * share, size)


def with_kept(rows: Sequence[Candidate], kept: Mapping[str, str]) -> Iterator[Candidate]:
    """`kept` has the change that each symbol ended with."""
    for row in rows:
        is_kept = row.outcome == "not kept" and kept.get(row.symbol or "") == row.change
        yield replace(row, outcome="kept") if is_kept else row
