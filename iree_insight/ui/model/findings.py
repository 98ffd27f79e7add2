"""The findings of the Overview, and "Try it", which tries a finding's candidates."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace

from iree_insight.comparisons.difference import Difference
from iree_insight.comparisons.models import sides
from iree_insight.errors import InsightError
from iree_insight.experiment.catalogue import names_the_encoder
from iree_insight.experiment.runner import open_runner
from iree_insight.findings import Ranked, place_of, ranked
from iree_insight.findings.advice import applicable
from iree_insight.findings.kernel_times import call_time
from iree_insight.findings.trials import recompiled, try_findings
from iree_insight.frames.sources import sources_of
from iree_insight.model.candidate import Candidate
from iree_insight.model.codegen import known_kernel_codes
from iree_insight.model.invocation import Invocation
from iree_insight.model.module_size import known_contents
from iree_insight.ui.compare.dashboard import trial_blocks
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.schema import Block, FindingBlock, Stake
from iree_insight.ui.core.table import ABSENT, HIDDEN_LAYER, SOURCE, Column, table
from iree_insight.ui.core.view import Task
from iree_insight.ui.model.layer_shares import with_layers
from iree_insight.ui.model.state import State
from iree_insight.units import format_bytes, format_seconds, plural
from iree_insight.verify.results import benchmark_of, verification_of

_TOP = 3
_TRIAL_COLUMNS = (
    Column("change", "Candidate", "code"),
    Column("verdict", "Verdict"),
    Column("time", "Time"),
    Column("required_bytes", "Memory needed", "growth", missing=ABSENT),
    Column("constant_bytes", "Constants", "growth", missing=ABSENT),
    Column("dispatches", "Dispatches", missing=ABSENT),
)


def needs(state: State) -> object:
    invocation, model = state.on_screen, state.invocation.model
    generated = known_kernel_codes(model) is not None
    runs = invocation.measurement, verification_of(invocation), benchmark_of(invocation)
    return invocation, state.trials, tuple(model.trials), generated, runs, known_contents(model)


def findings(state: State) -> list[Block]:
    cards: list[Block] = [_card(state, row) for row in ranked(state.on_screen)]
    if not cards:
        is_whole = known_kernel_codes(state.invocation.model) is not None and not state.unbound
        scope = "" if is_whole else " in what is known of its sizes, copies and syncs"
        return [blocks.note("clean", f"Nothing stands out{scope}.", "empty")]
    if len(cards) <= _TOP + 1:
        return cards
    label = plural(len(cards) - _TOP, "smaller finding")
    return [*cards[:_TOP], blocks.fold("more-findings", label, cards[_TOP:])]


def try_it(state: State, edit: Json) -> State | Task[State]:
    """The edit's name is the rule's. A value of false closes its comparison.

    One that restores a comparison has that compile's `flags` and `rewrites`, and starts no trial.
    """
    rule, invocation = str(edit.get("name")), state.invocation
    if edit.get("value") is False:
        return replace(state, trials={k: v for k, v in state.trials.items() if k != rule})
    row = _row(state.on_screen, rule)
    if row is None or not (row.advice.untried or row.advice.tried):
        raise InsightError(f"There is no finding {rule!r} with flags to try.")

    def run(_cancelled: threading.Event) -> Callable[[State], State]:
        if "flags" in edit:
            candidate = _candidate_that_gave(invocation, row, edit["flags"], edit.get("rewrites"))
        else:
            with open_runner() as runner:
                try_findings(state.on_screen, runner, rules=[rule])
            candidate = _best_candidate(_row(state.on_screen, rule) or row)
        if candidate is None:
            return lambda now: now
        with recompiled(invocation, candidate) as tried:
            return lambda now: replace(now, trials={**now.trials, rule: (invocation, tried)})

    return Task(state, _task_key(rule), f"Trying candidates: {row.finding.title}", run, queued=True)


def _row(invocation: Invocation, rule: str) -> Ranked | None:
    return next((row for row in ranked(invocation) if row.rule == rule), None)


def _best_candidate(row: Ranked) -> Candidate | None:
    """That of the best trial which has a program to compare."""
    trials = (one.trial for one in row.advice.tried)
    return next((one.candidate for one in trials if not (one.error or one.same_module)), None)


def _candidate_that_gave(
    invocation: Invocation, row: Ranked, flags: Iterable[str], rewrites: Iterable[str] | None
) -> Candidate | None:
    def lasting(given: Iterable[str]) -> list[str]:
        return [flag for flag in given if not names_the_encoder(flag)]

    candidates = (one.candidate for one in applicable(invocation, row.finding.candidates))
    recipe = invocation.model.recipe
    wanted = lasting(flags), tuple(recipe.source.rewrites if rewrites is None else rewrites)
    for candidate in candidates:
        tried = candidate.applied_to(recipe)
        if (lasting(tried.flags), tried.source.rewrites) == wanted:
            return candidate
    return None


def _task_key(rule: str) -> str:
    return f"try {rule}"


def _card(state: State, row: Ranked) -> FindingBlock:
    finding, sources = row.finding, sources_of(state.invocation.program)
    places = [
        (place_of(state.invocation, case), sources.cells(case.origin)[1]) for case in finding.cases
    ]
    cases = [
        vars(case) | {"source": label, "origin_id": id}
        for case, (label, id) in zip(finding.cases, places, strict=True)
    ]
    source, origin_id = next((place for place in places if place[0]), (None, None))
    sized = any(case.bytes for case in finding.cases)
    columns = [Column("name", "What"), Column("bytes", "Bytes", "bytes", hidden=not sized)]
    columns += [Column("seconds", "At stake", "seconds", hidden=finding.seconds is None), SOURCE]
    is_open = _is_open(state, row.rule)
    rows = with_layers(state.invocation.program, cases)
    listing = table(f"{row.rule}-cases", rows, [*columns, HIDDEN_LAYER], title="Where", rows=6)
    return {
        "kind": "finding",
        "id": row.rule,
        "rule": row.rule,
        "name": finding.title,
        "stake": _stake(state.on_screen, row),
        "what": f"{finding.what}.",
        "advice": row.advice.text,
        "source": source,
        "origin_id": origin_id,
        "others": f"and {len(cases) - 1:,} more" if cases[1:] else "",
        "flags": [*row.advice.best.flags],
        "places": [listing, blocks.source()] if cases[1:] else [blocks.source()],
        "task": _task_key(row.rule),
        "action": "Close" if is_open else _action(row),
        "is_open": is_open,
        "trial": [
            *_results(row),
            *(_comparison(state.invocation, state.trials[row.rule][1], row) if is_open else []),
        ],
    }


def _is_open(state: State, rule: str) -> bool:
    """A comparison follows the shapes, but not a compile for another target."""
    return rule in state.trials and state.trials[rule][0].program is state.invocation.program


def _action(row: Ranked) -> str:
    return "Try it" if row.advice.untried else "Compare" if _best_candidate(row) else ""


def _stake(invocation: Invocation, row: Ranked) -> Stake:
    size, count = row.finding.bytes, len(row.finding.cases)
    value, label, exact = f"{count:,}", "place" if count == 1 else "places", ""
    if size is not None:
        value, label, exact = format_bytes(size), "at stake", f"{size:,} B"
    elif row.finding.seconds is not None:
        basis = call_time(invocation).basis
        value, label = format_seconds(row.finding.seconds), f"at stake, {basis}"
    elif row.predicted_s:
        value, label = format_seconds(row.predicted_s), "at stake, estimated"
    return {"value": value, "label": label, "exact": exact, "share": row.share}


def _results(row: Ranked) -> list[Block]:
    rows = [
        {
            "change": trial.candidate.label,
            "verdict": verdict.name,
            "time": str(verdict.time or "not timed"),
            "required_bytes": trial.delta("required_bytes"),
            "constant_bytes": trial.delta("constant_bytes"),
            "dispatches": _signed(trial.delta("dispatches")),
        }
        for _, trial, verdict, _ in row.advice.tried
    ]
    if not rows:
        return []
    caption = "Each was compiled to the end. Those that ran took turns with the model as it is."
    found: list[Block] = [table("trials", rows, _TRIAL_COLUMNS, title="Trials", caption=caption)]
    failed = [one for one in row.advice.tried if one.trial.error]
    errors = [f"{one.trial.candidate.label}: {one.verdict.effects}" for one in failed]
    return [*found, blocks.note("failed", "\n".join(errors), "warning")] if errors else found


def _signed(count: int | None) -> str | None:
    return None if count is None else f"{count:+,}" if count else "0"


def _comparison(now: Invocation, tried: Invocation, row: Ranked) -> list[Block]:
    """The figures, with the time and the verdict of the trial that gave this compile."""
    recipe = tried.model.recipe
    candidate = _candidate_that_gave(now, row, recipe.flags, recipe.source.rewrites)
    own = next((one for one in row.advice.tried if one.trial.candidate == candidate), None)
    try:
        return trial_blocks(Difference(*sides(now, tried.with_binding(now.binding))), own)
    except InsightError as error:
        return [blocks.note("verdict", str(error), "error")]
