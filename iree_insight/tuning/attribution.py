"""From what a search kept to the steps and kernels that it reports."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from iree_insight.experiment.record import Record
from iree_insight.model.tiling import tiling_of
from iree_insight.tuning.confirmation import TunedKernels
from iree_insight.tuning.model_search import ModelSearch, label_of
from iree_insight.tuning.proposals import candidate_of
from iree_insight.tuning.report import Attempt, KernelChange, Step


def model_steps(search: ModelSearch, untuned: Record, seconds: float) -> Iterator[Step]:
    """`seconds` is the time with all of them. An earlier one is scaled by its profile."""
    records, steps = {own: one for one, own in search.steps.items()}, search.steps[untuned]
    for count, step in enumerate(steps, 1):
        own = untuned if count == len(steps) else records.get(steps[:count])
        after_s = seconds * own.profiled.seconds / untuned.profiled.seconds if own else None
        yield Step(label_of(step, untuned), None, after_s, own.required_bytes if own else None)
    symbols = {kernel.executable: kernel.symbol for kernel in untuned.analysed.program.kernels}
    for name, text in sorted({*untuned.candidate.tilings} - {*candidate_of(steps).tilings}):
        yield Step(f"repair: {tiling_of(text)}", symbols[name], seconds, untuned.required_bytes)


def model_attempts(search: ModelSearch, untuned: Record) -> Iterator[Attempt]:
    kept = search.steps[untuned]
    for steps, row in search.attempts.items():
        yield replace(row, outcome="kept") if kept[: len(steps)] == steps else row


def of_kernels(
    tuned: Mapping[Record, TunedKernels],
    untuned: Record,
    best: Record,
    seconds: tuple[float, float] | None,
) -> tuple[tuple[Step, ...], tuple[Attempt, ...], tuple[KernelChange, ...]]:
    """The steps and the attempts of the search over tiles, and the kernels of the `best`."""
    own = tuned.get(untuned)
    changes = _kernel_changes(own if own and own.best is best else None, best)
    steps = tuple(_kernel_steps(changes, seconds, best.required_bytes))
    kept = {step.symbol: step.change for step in steps if step.symbol}
    rows = (with_kept(one.search.attempts, kept if one is own else {}) for one in tuned.values())
    return steps, tuple(row for part in rows for row in part), tuple(changes)


def _kernel_changes(tuned: TunedKernels | None, best: Record) -> list[KernelChange]:
    """Every kernel that was timed or tried, the largest gain first."""
    before = (tuned.untuned if tuned else best).profile
    executables = tuned.search.executables.values() if tuned else ()
    defaults = {one.symbols[0]: tiling_of(one.text) for one in executables}
    groups = tuned.search.groups if tuned else ()
    spills = {g.symbol: {tiling: one.spills for tiling, one in g.built.items()} for g in groups}
    found = []
    for kernel in best.analysed.program.kernels:
        if (symbol := kernel.symbol) not in best.profile and not spills.get(symbol):
            continue
        old, own = defaults.get(symbol), spills.get(symbol, {})
        new = tuned.tilings.get(kernel.executable, old) if tuned else None
        profiles = best.profile if new == old else before, best.profile
        old_s, new_s = (one[symbol].seconds if symbol in one else None for one in profiles)
        old_tiles, new_tiles = (str(one) if one else kernel.implementation for one in (old, new))
        old_spills, new_spills = (own.get(tiling) if tiling else None for tiling in (old, new))
        found.append(
            KernelChange(symbol, old_tiles, new_tiles, old_s, new_s, old_spills, new_spills)
        )
    return sorted(found, key=lambda one: (_gain(one), one.after_s or 0), reverse=True)


def _gain(one: KernelChange) -> float:
    return max((one.before_s or 0) - (one.after_s or 0), 0)


def _kernel_steps(
    kernels: Sequence[KernelChange], seconds: tuple[float, float] | None, size: int | None
) -> Iterator[Step]:
    """The gain between the `seconds` before and after is shared out by each kernel's own gain."""
    changed = [one for one in kernels if one.tiles_after != one.tiles_before]
    left = whole = sum(map(_gain, changed))
    for one in changed:
        left -= _gain(one)
        share = max(left, 0) / whole if whole else 0
        after_s = seconds[1] + (seconds[0] - seconds[1]) * share if seconds else None
        yield Step(str(one.tiles_after), one.symbol, after_s, size)


def with_kept(rows: Sequence[Attempt], kept: Mapping[str, str]) -> Iterator[Attempt]:
    """`kept` has the change that each symbol ended with."""
    for row in rows:
        is_kept = row.outcome == "not kept" and kept.get(row.symbol or "") == row.change
        yield replace(row, outcome="kept") if is_kept else row
