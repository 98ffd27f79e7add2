"""The tables of docs/reference/devices.md come from the code. UPDATE_DOCS=1 writes them anew."""

import os
from pathlib import Path

import pytest

from iree_insight.device.presets import ASSUMED, PRESETS
from iree_insight.device.properties import PROPERTIES

PAGE = Path(__file__).parents[2] / "docs/reference/devices.md"
FIGURE, CORE = "The cost model: ", "The cost model, from generated code: "
EFFICIENCY = f"{FIGURE}the share of the roof reached by "
OPENINGS = (EFFICIENCY, FIGURE, CORE, "")


def sourced(preset):
    return "<br>".join(
        f"{', '.join(f'`{key}`' for key in figures)}: <{source}>"
        for source, figures in preset.by_source.items()
        if source != ASSUMED
    )


def under(opening):
    """The properties whose effect opens so, and with none of the longer openings."""
    for key, one in PROPERTIES.items():
        if next(filter(one.effect.startswith, OPENINGS)) == opening:
            yield f"`{key}`", one, one.effect.removeprefix(opening)


TABLES = {
    "settings": [
        ("Property", "Values", "Effect"),
        *(
            (key, one.allowed, f"{text} It sets `--{one.flag}`." if one.flag else text)
            for key, one, text in under("")
        ),
    ],
    "figures": [("Property", "Meaning"), *((key, text) for key, _, text in under(FIGURE))],
    "core": [("Property", "Meaning"), *((key, text) for key, _, text in under(CORE))],
    "efficiencies": [("Property", "Work"), *((key, text) for key, _, text in under(EFFICIENCY))],
    "presets": [
        ("Name", "Device", "Figures that have a source"),
        *((f"`{name}`", one.description, sourced(one)) for name, one in PRESETS.items()),
    ],
}


@pytest.mark.parametrize("name", TABLES)
def test_the_page_has_the_current_table(name):
    head, *rows = TABLES[name]
    table = "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])
    before, start, rest = PAGE.read_text("utf-8").partition(f"<!-- {name} -->\n")
    found, end, after = rest.partition("<!-- end -->")
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(before + start + table + end + after, "utf-8")
    assert found == table, "Run this test with UPDATE_DOCS=1."
