"""The dashboard of real compiles, as the document that the views are given."""

import ipywidgets
import plotly.graph_objects as go
import pytest

import iree_insight as ii
from tests.inputs import CASES
from tests.ui import programs

STREAM = CASES / "stream"


def flatten(blocks):
    for block in blocks:
        yield block
        for case in block.get("cases", {}).values():
            yield from flatten(case)
        yield from flatten([*block.get("otherwise", ()), *block.get("blocks", ())])


def find(handler, part, id):
    return next(b for b in flatten(handler.document()["parts"][part]) if b["id"] == id)


def tile(handler, label, part="header", id="headline"):
    return next(one for one in find(handler, part, id)["tiles"] if one["label"] == label)


def values(table, key):
    column = next(one for one in table["columns"] if one["key"] == key)
    return [column["words"][v] for v in column["values"]] if "words" in column else column["values"]


def edit(handler, edit, value=None, **rest):
    patch = handler.handle({"edit": edit, "value": value, **rest})
    assert "error" not in patch, patch["error"]


@pytest.fixture(scope="module")
def functions():
    return ii.analyze(programs.FUNCTIONS)


@pytest.mark.parametrize(
    "source",
    [*sorted(STREAM.glob("*.mlir")), programs.TWO_DEVICES, programs.NO_FUNCTION],
    ids=lambda source: getattr(source, "stem", "text"),
)
def test_every_tab_builds_with_figures_that_plotly_accepts(source):
    a = ii.analyze(source)
    for bound in (a, a.at(dims=dict.fromkeys(a.dims, 4))):
        for part in bound._dashboard().report()["parts"].values():
            assert len({block["id"] for block in part}) == len(part) > 0
            for block in flatten(part):
                assert block.get("tone") != "error", block["text"]
                if block["kind"] == "chart":
                    go.Figure(block["figure"])


def test_a_tile_says_what_iree_reports_and_why():
    handler = ii.analyze(STREAM / "loop.mlir")._dashboard()
    dispatches = tile(handler, "Dispatches")
    note = next(one for one in dispatches["notes"] if one["reason"])
    assert dispatches["value"] == "20"
    assert note["claim"] == "IREE reports 1 dispatch"
    assert "loops" in note["reason"]
    # Twenty products of 64×64 matrices, a multiply-add being two.
    assert f"{20 * 2 * 64**3:,}" in find(handler, "commands", "commands")["caption"]


def test_one_slider_is_enough_to_see_sizes(functions):
    handler, (rows, columns) = functions._dashboard(), functions.dims
    assert tile(handler, "Memory needed")["value"] is None
    assert f"{rows} taken as 1" in find(handler, "memory", "curve")["caption"]
    edit(handler, "dim", 256, name=columns)
    assert handler.trait("shapes") == {rows: 1, columns: 256}
    assert tile(handler, "Memory needed")["exact"] == "2,048 B"  # The argument, and the result.
    edit(handler, "dim", "1,024", name=rows)
    assert tile(handler, "Memory needed", "memory", "resident")["value"] == "2.00 MiB"
    assert values(find(handler, "memory", "alive"), "bytes") == [1024 * 256 * 4] * 2
    assert values(find(handler, "memory", "uses"), "access") == ["write"]
    chart = find(handler, "memory", "curve")
    curve, layout = chart["figure"]["data"][0], chart["figure"]["layout"]
    now = [chart["pointer"][axis] * layout[f"{axis}axis"]["range"][1] for axis in "xy"]
    assert now == pytest.approx([1024, 2])
    assert curve["y"] == [2 * size * 256 * 4 / 2**20 for size in curve["x"]]


def test_a_budget_offers_the_largest_size_that_fits(functions):
    handler = functions.at(shapes=[(256, 1)])._dashboard()
    assert "fits the device's memory" in find(handler, "memory", "fit")["text"]
    edit(handler, "budget", "1 MiB")
    assert find(handler, "memory", "budget")["controls"][-1]["value"] == 2**20 // (2 * 256 * 4)
    assert "memory alone" in find(handler, "memory", "fit")["text"]
    assert "not a size" in handler.handle({"edit": "budget", "value": "lots"})["error"]["message"]


def test_dimensions_vary_together_and_the_timeline_starts_at_load():
    handler = ii.analyze(CASES / "memory/cache_argument.mlir")._dashboard()
    edit(handler, "vary", "*")
    edit(handler, "budget", "4MiB")
    button = find(handler, "memory", "budget")["controls"][-1]
    edit(handler, button["edit"], button["value"])
    assert handler.trait("shapes") == {"arg1_dim1": 2043, "arg2_dim0": 2043}

    handler = ii.analyze(CASES / "memory/init_peak.mlir")._dashboard()
    edit(handler, "budget", "12MiB")
    assert "start-up alone needs 16.00 MiB" in find(handler, "memory", "fit")["text"]
    alive = find(handler, "memory", "alive")
    assert sorted(zip(values(alive, "kind"), values(alive, "bytes"), strict=True)) == [
        ("kept by start-up", 4 * 2**20),
        ("parameters", 4 * 2**20),
        ("start-up's scratch", 8 * 2**20),
    ]
    figure = find(handler, "memory", "timeline")["figure"]
    stacked = [sum(sizes) for sizes in zip(*(t["y"] for t in figure["data"][:-1]), strict=True)]
    assert (stacked[0], max(stacked), figure["layout"]["shapes"][-1]["y0"]) == (0, 16, 12)


def test_a_workload_past_32_bits_is_flagged(functions):
    handler = functions.at(shapes=[(2**16, 2**15)])._dashboard()
    assert "1 dispatch" in find(handler, "commands", "overflow")["text"]
    assert values(find(handler, "commands", "commands"), "workload_overflow")[0] is True
    edit(handler, "shapes", [(2**16, 2**15 - 1)])
    assert "overflow" not in [block["id"] for block in handler.document()["parts"]["commands"]]


def test_a_scalar_argument_gives_a_loop_its_count(functions):
    handler = functions._dashboard()
    edit(handler, "function", "repeat")
    assert tile(handler, "Dispatches")["value"] is None
    assert "known for 0 of 1" in find(handler, "commands", "commands")["caption"]
    box = find(handler, "header", "binding")["controls"][-1]
    edit(handler, box["edit"], "1,000", name=box["name"])
    assert tile(handler, "Dispatches")["value"] == "1,000"
    edit(handler, box["edit"], "", name=box["name"])
    assert tile(handler, "Dispatches")["value"] is None


def test_each_device_has_its_own_figures():
    handler = ii.analyze(programs.TWO_DEVICES)._dashboard()
    devices = find(handler, "memory", "devices")
    dispatches = dict(zip(values(devices, "device"), values(devices, "dispatches"), strict=True))
    assert (dispatches["a"], dispatches["b"]) == (1, 1)
    assert set(find(handler, "memory", "live")["cases"]) == set(dispatches)


def test_the_traits_of_an_analysis_link_and_refuse_bad_values(functions):
    first, second = functions.at().widget(), functions.at().widget()
    rows, columns = functions.dims
    ipywidgets.link((first, "shapes"), (second, "shapes"))
    first.shapes = [(2, 8)]
    second.shapes = {rows: 4}
    assert first.shapes == second.shapes == {rows: 4, columns: 8}
    assert tile(first._handler, "Memory needed")["exact"] == "256 B"
    with pytest.raises(ii.InsightError, match="square, repeat"):
        first.function = "cube"
    assert first.function == "square"
