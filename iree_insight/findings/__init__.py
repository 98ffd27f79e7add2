"""What is worth acting on in a program.

A rule is a function from an `Invocation` to one `Finding`, or to None. To add one, write it in a
module of this package and list it in `RULES`. Its name is its `rule` in the frame.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from iree_insight.cost.devices import device_for
from iree_insight.cost.estimate import best_estimate, rough_dispatches
from iree_insight.cost.validation import FROM_CODE, ROUGH
from iree_insight.findings import (
    answers,
    copies,
    imports,
    kernels,
    layers,
    memory,
    reference,
    size,
    speed,
    syncs,
    weights,
)
from iree_insight.findings.advice import Advice, advice
from iree_insight.findings.finding import Case, Finding
from iree_insight.findings.kernel_times import call_time
from iree_insight.frames.sources import sources_of
from iree_insight.frames.tables import frame
from iree_insight.interpret.process_memory import required
from iree_insight.model.invocation import Invocation

RULES: tuple[Callable[[Invocation], Finding | None], ...] = (
    kernels.unlinked_kernels,
    answers.wrong_answers,
    answers.narrow_sums,
    answers.demoted_values,
    layers.fused_attention,
    layers.sorted_top_k,
    layers.multiplied_zeros,
    layers.slow_convolutions,
    layers.wide_integer_matmuls,
    layers.gathered_resizes,
    layers.idle_cores,
    layers.small_steps,
    weights.widened_constants,
    weights.broadcast_constants,
    weights.weights_stored_twice,
    weights.startup_constants,
    weights.copied_parameters,
    syncs.mid_call_syncs,
    copies.copies,
    copies.slow_memcpy,
    copies.fills,
    memory.large_intermediates,
    memory.split_by_reshape,
    memory.dominant_allocation,
    kernels.similar_kernels,
    kernels.workload_overflow,
    kernels.generic_cpu,
    size.debug_data,
    imports.decomposed_ops,
    reference.slower_than_reference,
    speed.scalar_kernels,
    speed.spilling_kernels,
    speed.idle_lanes,
    speed.missed_matrix_unit,
    speed.below_roofline,
)
_SLOW_LAYERS = {rule.__name__ for rule in RULES if rule.__module__ == layers.__name__}
_COLUMNS = {
    "rule": str,
    "message": str,
    "count": int,
    "bytes": int,
    "predicted_s": float,
    "source": str,
    "flags": list,
    "lost_s": float,
    "verdict": str,
    "method": str,
    "rewrites": list,
}


class Ranked(NamedTuple):
    """`share` is that of the memory in use, or else of the call's time. Cases go largest first.

    The time of its commands is `predicted_s`, or `rough_s` if their code was not priced. Where the
    call's time is rough, the share is that of its commands.
    """

    rule: str
    finding: Finding
    source: str | None
    predicted_s: float | None
    share: float
    advice: Advice
    rough_s: float | None = None

    @property
    def message(self) -> str:
        more = len(self.finding.cases) - 1
        place = f" (at {self.source}{f', and {more:,} more' if more else ''})"
        return f"{self.finding.what}{place if self.source else ''}. {self.advice.text}"


def found_by_rule(invocation: Invocation) -> dict[str, Finding]:
    return {rule.__name__: one for rule in RULES if (one := rule(invocation))}


def place_of(invocation: Invocation, case: Case) -> str | None:
    """Its place in the model, or else its kernel."""
    return sources_of(invocation.program).labels[case.origin] or case.kernel


def ranked(invocation: Invocation, *, all_times: bool = False) -> list[Ranked]:
    """Without `all_times`, the call is estimated only if a finding has no bytes to rank by."""
    found = found_by_rule(invocation)
    if not found:
        return []
    in_use = required(invocation.execution).least or 1
    timed = any(one.commands and (all_times or one.bytes is None) for one in found.values())
    seconds, rough = _seconds(invocation) if timed else ({}, set())
    rows = []
    for rule, finding in found.items():
        cases = sorted(finding.cases, key=lambda case: -(case.seconds or case.bytes or 0))
        source = next(filter(None, (place_of(invocation, case) for case in cases)), None)
        own = [seconds[index] for index in finding.commands if index in seconds]
        own_s = sum(filter(None, own)) if own and None not in own else None
        if finding.seconds is not None and not call_time(invocation).is_rough:
            share = finding.seconds / call_time(invocation).seconds
        elif finding.bytes is not None:
            share = finding.bytes / in_use
        elif own_s is None or rough or None in seconds.values():
            share = len(own) / (len(seconds) or 1)
        else:
            share = own_s / (sum(filter(None, seconds.values())) or 1)
        finding = replace(finding, cases=cases)
        row = Ranked(rule, finding, source, own_s, share, advice(invocation, rule, finding))
        is_rough = not rough.isdisjoint(finding.commands)
        rows.append(row._replace(predicted_s=None, rough_s=own_s) if is_rough else row)
    # Until it has a time, a slow layer goes before all copies, whose share is one of bytes.
    moving = (row.share for row in rows if row.finding.aim == "speed" and row.finding.bytes)
    least = max(moving, default=0)

    def order(row: Ranked) -> tuple[bool, float]:
        is_untimed_layer = row.rule in _SLOW_LAYERS and row.finding.seconds is None
        return row.finding.aim != "answers", -max(row.share, least if is_untimed_layer else 0)

    return sorted(rows, key=order)


def findings(invocation: Invocation) -> pd.DataFrame:
    """A row for each rule that holds, with the most at stake first."""
    rows = [
        (
            *(row.rule, row.message + row.advice.others, len(row.finding.cases), row.finding.bytes),
            row.predicted_s if row.rough_s is None else row.rough_s,
            *(row.source, list(row.advice.best.flags), row.finding.seconds),
            row.advice.tried[0].verdict.name if row.advice.tried else None,
            ROUGH if row.rough_s is not None else None if row.predicted_s is None else FROM_CODE,
            list(row.advice.best.rewrites),
        )
        for row in ranked(invocation, all_times=True)
    ]
    return frame(_COLUMNS, rows)


def _seconds(invocation: Invocation) -> tuple[dict[int, float | None], set[int]]:
    """Each command's estimate, and the dispatches for which that is rough."""
    table = best_estimate(invocation, device_for(invocation))
    times = (None if pd.isna(one) else one for one in table["predicted_s"].tolist())
    return dict(zip(table["command_id"].tolist(), times, strict=True)), rough_dispatches(table)
