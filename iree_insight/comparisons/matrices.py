"""A matrix lowering as one side of a comparison."""

from collections import defaultdict
from collections.abc import Callable

from iree_insight.comparisons.side import Item, Place, Side, Total
from iree_insight.frames.sources import Excerpt
from iree_insight.interpret import work
from iree_insight.matrix.model import Cost, Expression, total
from iree_insight.matrix.names import source_label
from iree_insight.matrix.session import MatrixSession
from iree_insight.units import plural

_KEYS = ("expressions", *Cost._fields, "exposed_transposes")


def side(session: MatrixSession) -> Side:
    """An inlined helper is part of its caller's expressions. Shared work is a row of its own."""
    lowering = session.lowering
    expressions = [one for one in lowering.expressions if not one.inlined]
    own: dict[str | None, list[Cost]] = defaultdict(list)
    for expression in expressions:
        own[expression.function] += [expression.own] if expression.own else []
    shared = []
    for function in lowering.functions:
        counted = total(own.pop(function.name, []))
        rest = function.cost and Cost(*(a - b for a, b in zip(function.cost, counted, strict=True)))
        if rest != Cost():
            name = function.name or "(no function)"
            place = Place(layer=name, exact=name, stem=name)
            shared.append(
                Item("shared work", name, _cost_text(rest), _effects(rest), place=place, size=rest)
            )
    items = [_item(session, expression) for expression in expressions]
    unoptimised = session.module is not None and session.module.text is None
    is_partial = lowering.skipped or lowering.partial or unoptimised
    reason = " ".join(lowering.notes) or "the records do not give it"
    totals = {}
    for key in _KEYS:
        parts = [item.effects.get(key, 0) for item in (*items, *shared)]
        value = None if is_partial else work.total(parts)
        totals[key] = Total(value, sum(filter(None, parts)), reason if value is None else "")
    facts = {
        "Input": session.source.title,
        "Target": session.describe(),
    }
    groups = {"expressions": items, "shared": shared}
    excerpts, flags = _excerpts(session, expressions), session.settings.flags
    return Side(session.source.title, facts, totals, groups, excerpts, flags=flags)


def _item(session: MatrixSession, expression: Expression) -> Item:
    name, at, nodes = expression.function or "(no function)", expression.place, expression.nodes
    line = (
        session.listings.get(at.file, {}).get(at.line, "").strip()
        if at and expression.origin
        else ""
    )
    effects = _effects(expression.own)
    return Item(
        "expression",
        name,
        _cost_text(expression.own) + (" (fused)" if expression.fused else ""),
        {"expressions": 1, **effects, "exposed_transposes": expression.exposed_transposes},
        place=Place(
            source_label(expression),
            name,
            f"{name}: {line}",
            name,
            line and (name, line),
            _origin_id(expression),
        ),
        kind=name,
        form=tuple((node.op, node.parent) for node in nodes),
        size=tuple((node.shape, node.dtype) for node in nodes if node.shape),
        code=expression.fused,
    )


def _effects(cost: Cost | None) -> dict[str, int | None]:
    return dict(cost._asdict()) if cost else dict.fromkeys(Cost._fields)


def _cost_text(cost: Cost | None) -> str:
    return ", ".join(map(plural, cost, ("store", "load", "op"))) if cost else "unknown"


def _origin_id(expression: Expression) -> str | None:
    place = expression.place
    return f"{place.file}:{place.line}" if place else None


def _excerpts(
    session: MatrixSession, expressions: list[Expression]
) -> Callable[[str], Excerpt | None]:
    places = {_origin_id(expression): expression.place for expression in expressions}

    def excerpt(origin_id: str) -> Excerpt | None:
        if (place := places.get(origin_id)) is None:
            return None
        lines = session.listings.get(place.file, {})
        shown = [n for n in range(place.line - 3, place.line + 4) if n in lines]
        text = "\n".join(lines[number] for number in shown)
        return Excerpt(place.file or None, place.line, shown[0], text) if shown else None

    return excerpt
