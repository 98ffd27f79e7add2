"""A difference in words, the same in the terminal, in Markdown and in the views."""

import shlex
from collections.abc import Mapping
from typing import NamedTuple

from iree_insight.comparisons.difference import Difference, Group
from iree_insight.comparisons.side import Item, Total
from iree_insight.device.text import title, title_with_cores, value_text
from iree_insight.frames.metrics import METRICS
from iree_insight.units import format_seconds, plural

_NAMED = ("constant", "parameter", "variable", "expression", "shared work")
_PLACES_NAMED = 3
_PROPERTIES_NAMED = 8


class Figure(NamedTuple):
    key: str
    label: str
    a: str
    b: str
    change: str
    percent: str
    delta: int | None


class Time(NamedTuple):
    """An estimate on both sides, in `seconds` and in words. Rough ones have no `change`."""

    label: str
    a: str
    b: str
    change: str
    percent: str
    seconds: tuple[float, float]
    is_rough: bool = False


class Line(NamedTuple):
    """A group of `size` changes. `places` has the name and the source of the first few."""

    change: str
    a: str | None
    b: str | None
    effect: str
    places: tuple[tuple[str, ...], ...]
    size: int


def amount(key: str, value: int) -> str:
    return METRICS[key].rounded(value)


def exact(key: str, value: int | None) -> str:
    return "" if value is None else METRICS[key].exact(value)


def signed(key: str, delta: int | None) -> str:
    return "unknown" if delta is None else sign(delta) + amount(key, abs(delta)) if delta else "0"


def sign(delta: float) -> str:
    return "+" if delta > 0 else "−"


def percent(before: float | None, delta: float | None) -> str:
    if not before or not delta:
        return ""
    share = abs(delta / before)
    return sign(delta) + ("<0.1%" if share < 0.0005 else f"{share:,.1%}")


def figures(difference: Difference) -> list[Figure]:
    """All but those that are 0 on both sides."""
    found = []
    for key in (key for key in METRICS if key in difference.a.figures):
        a, b, delta = difference.a.figures[key], difference.b.figures[key], difference.delta(key)
        if (a.value, b.value) != (0, 0):
            shown = _total(key, a), _total(key, b), signed(key, delta), percent(a.value, delta)
            found.append(Figure(key, METRICS[key].label, *shown, delta))
    return found


def times(difference: Difference) -> list[Time]:
    """The time of a call, if both sides have one. On two devices, that of each kind of work too.

    If one side's is rough, both are given rough, and neither is called the faster.
    """
    base, new = difference.a.estimates, difference.b.estimates
    if base is None or new is None:
        return []
    with_code = base.has_code and new.has_code
    before, after = (base.best(), new.best()) if with_code else (base.rough(), new.rough())
    if with_code and before and after and before.is_rough != after.is_rough:
        before, after = base.rough(), new.rough()
    if not (before and after and before.seconds and after.seconds):
        return []
    a, b = before.seconds, after.seconds
    if before.is_rough or after.is_rough:
        call = _time("Rough estimate of a call", sum(a.values()), sum(b.values()))
        return [call._replace(change="not compared", percent="", is_rough=True)]
    found = [_time("Estimated time of a call", sum(a.values()), sum(b.values()))]
    if difference.devices_differ and len(kinds := {**a, **b}) > 1:
        parts = (_time(f"Time in {kind}", a.get(kind, 0), b.get(kind, 0)) for kind in kinds)
        found += sorted(parts, key=lambda one: -abs(one.seconds[1] - one.seconds[0]))
    return found


def _time(label: str, before: float, after: float) -> Time:
    # Equal sums in another order differ in their last bits.
    delta = 0 if abs(after - before) < 1e-9 * before else after - before
    change = sign(delta) + format_seconds(abs(delta)) if delta else "0"
    shown = format_seconds(before), format_seconds(after), change, percent(before, delta)
    return Time(label, *shown, (before, after if delta else before))


def _total(key: str, total: Total) -> str:
    if total.value is None:
        return f"≥ {amount(key, total.least)}" if total.least else "unknown"
    return amount(key, total.value)


def effect(deltas: Mapping[str, int | None]) -> str:
    """`−10.12 MiB of constants, +24 dispatches`."""
    parts = []
    for key in (key for key in METRICS if key in deltas):
        delta, metric = deltas[key], METRICS[key]
        if delta is None:
            parts.append(f"{metric.label.lower()} unknown")
        elif metric.in_bytes:
            parts.append(f"{signed(key, delta)} {metric.noun}")
        else:
            parts.append(sign(delta) + plural(abs(delta), metric.noun))
    return ", ".join(parts)


def verdict(difference: Difference) -> str:
    said = _verdict_on_program(difference)
    if not difference.devices_differ:
        return said
    said = "The program is the same." if said == "No changes." else said
    for call in times(difference)[:1]:
        how = "roughly estimated" if call.is_rough else "estimated"
        return f"{said} The device differs: a call is {how} at {call.a} → {call.b}."
    return f"{said} The device differs, and there is no estimate of a call to compare."


def _verdict_on_program(difference: Difference) -> str:
    deltas = {key: delta for key in difference.a.totals if (delta := difference.delta(key))}
    gains, costs = ({k: d for k, d in deltas.items() if (d > 0) == side} for side in (False, True))
    parts = [f"{word}: {effect(own)}." for word, own in (("Gains", gains), ("Costs", costs)) if own]
    if parts:
        return " ".join(parts)
    if difference.changes:
        return f"{plural(len(difference.changes), 'change')}, and no known figure moves."
    return "No changes."


def line(group: Group, only: str | None = None) -> Line:
    """With the effect on the figure `only`, or on all."""
    first, count = group.changes[0], len(group.changes)
    subject = first.subject
    things = plural(count, subject.what) if subject.what != "shared work" else subject.what
    said = effect({key: delta for key, delta in group.deltas.items() if only in (None, key)})
    if not said and (moved := sum(change.moved_bytes for change in group.changes)):
        said = f"{signed('copy_bytes', moved)} read or written"
    places = (_place(change.subject) for change in group.changes[:_PLACES_NAMED])
    return Line(
        f"{things} {first.change}",
        *first.texts,
        said,
        tuple(filter(None, dict.fromkeys(places))),
        count,
    )


def _place(item: Item) -> tuple[str, ...]:
    """Commands and buffers have no name of the user's."""
    return tuple(filter(None, (item.name if item.what in _NAMED else None, item.place.label)))


def differing_facts(difference: Difference) -> list[tuple[str, str, str]]:
    """What was not the same about the two sides. Of the flags, only those that differ."""
    sides = difference.a, difference.b
    own_flags = [
        shlex.join(flag for flag in side.flags if flag not in other.flags)
        for side, other in (sides, sides[::-1])
    ]
    old, new = ({**s.facts, "Flags": flags} for s, flags in zip(sides, own_flags, strict=True))
    rows = []
    for label in old | new:
        a, b = old.get(label, ""), new.get(label, "")
        if label == "Compiler":
            a, b = a or "the installed one", b or "the installed one"
        if a != b:
            rows.append((label, a[:12], b[:12]) if label == "SHA-256" else (label, a, b))
    return rows + _differing_devices(difference)


def _differing_devices(difference: Difference) -> list[tuple[str, str, str]]:
    """The properties that differ are listed, unless they are many and the names say enough."""
    a, b = difference.a.device, difference.b.device
    if a is None or b is None:
        return []
    rows = [
        (f"Device's {key}", value_text(key, a.get(key)), value_text(key, b.get(key)))
        for key in {**a.properties, **b.properties}
        if a.get(key) != b.get(key)
    ]
    if title(a) == title(b):
        return rows
    named = "Device", title_with_cores(a), title_with_cores(b)
    return [named, *(rows if len(rows) <= _PROPERTIES_NAMED else [])]


def unknowns(difference: Difference) -> list[str]:
    """A sentence for each reason that a change is unknown."""
    labels: dict[str, dict[str, None]] = {}
    for side in (difference.a, difference.b):
        for key, total in side.figures.items():
            if total.value is None:
                labels.setdefault(total.reason, {})[METRICS[key].label.lower()] = None
    return [
        f"Unknown ({', '.join(keys)}): {reason.rstrip('.')}." for reason, keys in labels.items()
    ]
