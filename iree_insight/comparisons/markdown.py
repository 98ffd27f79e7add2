"""A difference as GitHub-flavoured Markdown, short enough for a pull request's comment."""

import re
from collections.abc import Iterable, Sequence

from iree_insight.comparisons import words
from iree_insight.comparisons.difference import Difference
from iree_insight.comparisons.gate import Verdict
from iree_insight.units import plural

_ROWS_SHOWN = 20
_RESPONSIBLE_SHOWN = 5
_LONGEST_NAME = 200


def markdown(difference: Difference, verdicts: Sequence[Verdict] = ()) -> str:
    titles = dict.fromkeys(side.title for side in (difference.a, difference.b))
    parts = [f"### {' → '.join(map(_code, titles))}", _prose(words.verdict(difference))]
    for verdict in verdicts:
        outcome = "Passed" if verdict.passed else "Failed"
        parts.append(f"**{outcome}** {_code(verdict.limit.text)}: {_prose(verdict.message)}")
        parts += _changes(verdict.responsible, _RESPONSIBLE_SHOWN)
    facts = [
        (_prose(label), _code(a), _code(b)) for label, a, b in words.differing_facts(difference)
    ]
    parts += _table(("Compile", "Base", "New"), facts)
    figures = [
        (one.label, one.a, one.b, _emphasised(one) if one.delta else one.change)
        for one in words.figures(difference)
    ]
    figures += [
        (one.label, one.a, one.b, one.change if one.is_rough else _emphasised(one))
        for one in words.times(difference)
        if one.a != one.b or difference.devices_differ
    ]
    parts += _table(("Figure", "Base", "New", "Change"), figures, "--:")
    parts += map(_prose, words.unknowns(difference))
    parts += _changes([words.line(group) for group in difference.groups], _ROWS_SHOWN)
    return "\n\n".join(parts) + "\n"


def _emphasised(figure: words.Figure | words.Time) -> str:
    return f"**{figure.change}**" + (f" ({_prose(figure.percent)})" if figure.percent else "")


def _changes(lines: Sequence[words.Line], most: int) -> list[str]:
    rows = [
        (
            *(one.change, _code(one.a), _code(one.b), one.effect),
            " at ".join(map(_code, one.places[0])) + (", …" if one.size > 1 else "")
            if one.places
            else "",
        )
        for one in lines[:most]
    ]
    hidden = sum(one.size for one in lines[most:])
    rest = [f"And {plural(hidden, 'smaller change')}."] if hidden else []
    return [*_table(("Change", "Base", "New", "Effect", "Where"), rows), *rest]


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]], align: str = "---") -> list[str]:
    rule = ["---", *[align] * (len(heads) - 1)]
    lines = [f"| {' | '.join(row)} |" for row in (heads, rule, *rows)]
    return ["\n".join(lines)] if lines[2:] else []


def _code(text: str | None) -> str:
    """A name of the user's. In a code element nothing is a link, a mention or an emoji."""
    if not text:
        return ""
    text = text if len(text) <= _LONGEST_NAME else f"{text[:_LONGEST_NAME]}…"
    if text.isprintable() and not re.search(r"[`|\\<>&\[]", text):
        return f"`{text}`"
    return f"<code>{_prose(text)}</code>"


def _prose(text: str) -> str:
    """Markdown reads a character reference as the character, and never as syntax."""
    printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    syntax = r"[`|\\<>&\[\]*~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    return re.sub(syntax, lambda match: f"&#{ord(match[0])};", printable)
