"""What a finding advises: its candidates until they are tried, and then what they did."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from iree_insight.experiment.catalogue import Suggestion, how_to_rewrite, still_to_try
from iree_insight.findings.finding import Finding
from iree_insight.findings.verdicts import BEST_FIRST, Verdict, is_cause, verdict
from iree_insight.model.candidate import Candidate
from iree_insight.model.invocation import Invocation
from iree_insight.model.trial import Trial
from iree_insight.toolchain.flags import grouped, is_about_the_target

_OUTCOMES = {
    "helps": "helps",
    "trade-off": "is a trade-off",
    "no effect": "has no effect",
    "worse": "makes it worse",
    "fails": "fails",
}


class Tried(NamedTuple):
    """It `fixes` the finding if that goes, or loses half of its bytes."""

    suggestion: Suggestion
    trial: Trial
    verdict: Verdict
    fixes: bool

    @property
    def gains(self) -> bool:
        return self.verdict.name in ("helps", "trade-off")


class Advice(NamedTuple):
    """`tried` has the best first. `best` is the best that gained, or else the next to try."""

    text: str
    best: Candidate
    tried: Sequence[Tried]
    untried: Sequence[Suggestion]

    @property
    def others(self) -> str:
        """The other trials, for where they are not listed."""
        outcomes = "; ".join(map(_outcome, self.tried[1:]))
        return outcomes and f" Also tried: {outcomes}."


def applicable(invocation: Invocation, proposed: Iterable[Suggestion]) -> list[Suggestion]:
    """Those that are not on already, and then each of the user's own flags, left out."""
    made, found = invocation.program.provenance, dict[Candidate, Suggestion]()
    for idea, candidate in proposed:
        if rest := still_to_try(candidate, made):
            found.setdefault(rest, Suggestion(idea, rest))
    own = [
        Suggestion(f"leave out your {' '.join(group)}", Candidate(without=group))
        for group in grouped(invocation.model.recipe.flags)
        if made.phase == "start" and not is_about_the_target(group[0])
    ]
    return [*found.values(), *own]


def advice(invocation: Invocation, rule: str, finding: Finding) -> Advice:
    tried, untried = [], []
    for suggestion in applicable(invocation, finding.candidates):
        trial = invocation.model.trials.find(invocation.binding, suggestion.candidate)
        if trial is None:
            untried.append(suggestion)
        elif trial.relevant:
            one = Tried(suggestion, trial, verdict(finding, trial), is_cause(rule, finding, trial))
            if one.fixes or not suggestion.candidate.without or (finding.seconds and one.gains):
                tried.append(one)
    tried.sort(key=lambda one: _order(finding, one))
    sentences = [*_results(rule, finding, tried), *_proposals(untried)]
    is_solved = tried and tried[0].fixes and tried[0].verdict.name == "helps"
    best = next(iter([one.suggestion for one in tried if one.gains] or untried), None)
    if best and best.candidate.rewrites:
        which = "the first" if untried[1:] and best in untried else "it"
        sentences.append(f"To apply {which}, {how_to_rewrite(best)}.")
    if not is_solved:
        sentences.append(finding.advice)
    return Advice(" ".join(sentences), best.candidate if best else Candidate(), tried, untried)


def _order(finding: Finding, one: Tried) -> tuple[object, ...]:
    """Among equals, a flag less is better than a flag more, and then the rule's order holds."""
    ratio = one.verdict.time_ratio if finding.aim == "speed" else None
    return (
        not (one.gains and one.fixes),
        BEST_FIRST.index(one.verdict.name),
        round(ratio or 1, 1),
        not one.trial.candidate.without,
    )


def _proposals(untried: Sequence[Suggestion]) -> list[str]:
    added = [one.idea for one in untried if not one.candidate.without]
    own = [" ".join(one.candidate.without) for one in untried if one.candidate.without]
    sentences = []
    if added:
        noun = "Candidates" if added[1:] else "A candidate"
        sentences.append(f"{noun}, not tried yet: {'; '.join(added)}.")
    if own:
        which = "one of your flags" if own[1:] else f"your {own[0]}"
        sentences.append(f"A trial would show whether {which} is the cause.")
    return sentences


def _results(rule: str, finding: Finding, tried: Sequence[Tried]) -> list[str]:
    if not tried:
        return []
    best, causes = tried[0], [one.trial.candidate for one in tried if one.fixes]
    sentences = [f"Your flag {' '.join(one.without)} causes this." for one in causes if one.without]
    sentences.append(f"Tried: {_outcome(best)}. {best.verdict.effects}")
    if best.gains and not best.fixes and rule in best.trial.left:
        sentences.append("The finding remains.")
    for one in tried:
        left = one.trial.left.get(rule)
        if left and (left.bytes or 0) > 2 * (finding.bytes or math.inf):
            sentences.append(f"With {one.trial.candidate.label} the finding grows: {left.what}.")
    return sentences


def _outcome(one: Tried) -> str:
    tried = one.trial.candidate
    subject = f"leaving out {' '.join(tried.without)}" if tried.without else tried.label
    return f"{subject} {_OUTCOMES[one.verdict.name]}"
