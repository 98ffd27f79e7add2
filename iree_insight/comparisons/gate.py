"""Limits on a comparison's figures. A figure that is unknown fails its limit."""

import difflib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from iree_insight.comparisons import words
from iree_insight.comparisons.changes import Change
from iree_insight.comparisons.difference import Difference, Group, grouped
from iree_insight.errors import InsightError
from iree_insight.frames.metrics import CODE, METRICS
from iree_insight.units import parse_bytes, plain_number

CALL_S, OUTPUT_ERROR = RUN_KEYS = "call_s", "output_error"
"""The figures that only a run of both sides gives."""
_FORMS = "Write a limit as dispatches=+0, peak_bytes=+5% or constant_bytes=90MiB."


@dataclass(frozen=True)
class Limit:
    """The new value may be at most `amount`, plus `factor` times the base's if it has one."""

    text: str
    key: str
    amount: int | float = 0
    factor: Fraction | None = None


@dataclass(frozen=True)
class Verdict:
    """`responsible` has the rows that raised the figure, or else those that it is made of."""

    limit: Limit
    passed: bool
    message: str
    responsible: tuple[words.Line, ...] = ()


def parse_limit(text: str) -> Limit:
    key, _, value = (part.strip() for part in text.partition("="))
    if not value:
        raise InsightError(f"{text[:80]!r} is not a limit. {_FORMS}")
    if key not in (*METRICS, *RUN_KEYS):
        raise _no_such_figure(key, [*METRICS, *RUN_KEYS])
    if key == OUTPUT_ERROR:
        if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", value, re.ASCII):
            raise InsightError(f"{text[:80]!r} is not a limit. Write one as output_error=0.001.")
        return Limit(text, key, float(value))
    value, sign = (value[1:], int(f"{value[0]}1")) if value[0] in "+-" else (value, 0)
    value = plain_number(value)
    if sign and (match := re.fullmatch(r"([0-9]{1,30}(?:\.[0-9]{1,30})?) ?%", value)):
        return Limit(text, key, factor=1 + sign * Fraction(match[1]) / 100)
    if key == CALL_S:
        raise InsightError(f"{text[:80]!r} is not a limit. Write one as call_s=+10%.")
    if re.fullmatch(r"[0-9]{1,30}", value):
        amount = int(value)
    elif METRICS[key].in_bytes and not value.endswith("%"):
        amount = parse_bytes(value)
    else:
        raise InsightError(f"{text[:80]!r} is not a limit. {_FORMS}")
    return Limit(text, key, sign * amount, Fraction(1)) if sign else Limit(text, key, amount)


def _no_such_figure(key: str, choices: Iterable[str]) -> InsightError:
    near = difflib.get_close_matches(key[:80], list(choices), 1)
    advice = f"Did you mean {near[0]}?" if near else f"The choices are: {', '.join(choices)}."
    return InsightError(f"There is no figure {key[:80]!r} to limit. {advice}")


def judge(difference: Difference, limit: Limit) -> Verdict:
    key = limit.key
    if key not in difference.a.figures:
        raise _no_such_figure(key, difference.a.figures)
    base, new = difference.a.figures[key], difference.b.figures[key]
    needed = {"new": new} if limit.factor is None else {"new": new, "base": base}
    for side, total in needed.items():
        if total.value is None:
            least = f" It is at least {words.exact(key, total.least)}." if total.least else ""
            reason = total.reason.rstrip(".")
            return Verdict(limit, False, f"{key} is unknown on the {side} side: {reason}.{least}")
    most = int(limit.amount) + math.floor((limit.factor or 0) * base.least)
    moved = f"is {words.exact(key, new.value)}"
    if base.value not in (None, new.value):
        moved = f"went from {words.exact(key, base.value)} to {words.exact(key, new.value)}"
    passed = new.least <= most
    message = (
        f"{key} {moved}, {'within' if passed else 'above'} the limit of {words.exact(key, most)}."
    )
    return Verdict(limit, passed, message, () if passed else _responsible(difference, key))


def _responsible(difference: Difference, key: str) -> tuple[words.Line, ...]:
    if key in difference.b.overall:
        # The figure is no sum of rows, so those of the part that grew most stand for it.
        parts = (
            one
            for one in difference.b.totals
            if METRICS[one].measures == METRICS[key].measures and one not in CODE
        )
        key = max(
            parts, key=lambda one: (difference.delta(one) or 0, difference.b.totals[one].least)
        )

    def largest_first(groups: Iterable[Group]) -> list[Group]:
        raising = (group for group in groups if (group.deltas.get(key) or 0) > 0)
        return sorted(raising, key=lambda group: -(group.deltas[key] or 0))

    groups = largest_first(difference.groups) if difference.delta(key) else []
    if not groups:
        items = (
            item
            for group in (*difference.b.groups.values(), difference.b.kernels)
            for item in group
        )
        groups = largest_first(grouped(Change("present", [], [item]) for item in items))
    return tuple(words.line(group, key) for group in groups)
