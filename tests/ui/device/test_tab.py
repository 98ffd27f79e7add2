"""The Device tab through its handler, on real compiles."""

import base64
import time

import plotly.graph_objects as go
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import iree_insight as ii
from iree_insight.cost.code import price
from iree_insight.device.choose import choose
from iree_insight.device.properties import PROPERTIES
from iree_insight.model.measurement import Measurement, Timing
from iree_insight.toolchain import process
from iree_insight.ui.core.blocks import to_json
from iree_insight.ui.device import tiles
from tests.ui.device.sources import BANDWIDTH, BOARD, SUM, WIDE


class Tab:
    def __init__(self, analysis):
        self.handler = analysis._dashboard()

    @property
    def device(self):
        return self.handler.trait("device")

    def send(self, edit, value=None, **rest):
        """Returns the message that refused the edit, if one did."""
        patch = self.handler.handle({"edit": edit, "value": value, **rest})
        return patch.get("error", {}).get("message")

    def set(self, key, value, **rest):
        return self.send("set_property", value, name=f"{self.device.id}:{key}", **rest)

    def tasks(self):
        return self.handler.document()["tasks"]

    def settle(self):
        deadline = time.monotonic() + 120
        while self.tasks():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def blocks(self, part="device"):
        return {block["id"]: block for block in self.handler.document()["parts"][part]}

    def tile(self, label):
        return next(one for one in self.blocks()["times"]["tiles"] if one["label"] == label)[
            "value"
        ]

    def row(self, key):
        groups = self.blocks()["editor"]["groups"]
        return next(row for group in groups for row in group["rows"] if row["key"] == key)


@pytest.fixture(scope="module")
def analysis():
    return ii.analyze(SUM, device=BOARD)


@pytest.fixture
def tab(analysis):
    tab = Tab(analysis.at())
    yield tab
    tab.handler.close()


def test_the_estimate_stays_one_from_the_code_when_the_settings_change():
    analysis = ii.analyze(SUM, device=BOARD)
    tab = Tab(analysis)

    def predicted():
        return tab.blocks()["times"]["tiles"][0]

    assert "rough" in predicted()["detail"]
    assert tab.send("codegen") is None
    tab.settle()
    assert "generated code" in predicted()["detail"]
    assert int(predicted()["detail"].split()[-3]) <= len(price.KEYS)  # Of assumed figures.
    assert predicted()["exact"] == f"{analysis.estimate()['predicted_s'].sum():.6g} s"
    tab.set("EFFICIENCY_MATMUL", 0.5)
    assert "counts instructions" in tab.row("EFFICIENCY_MATMUL")["warning"]
    tab.set("CONV_AND_MATMUL_BLOCKING_FACTOR", 16)
    assert tab.tasks() == []
    assert "rough" in predicted()["detail"]
    tab.send("open", tab="memory")
    tab.settle()
    assert "generated code" in predicted()["detail"]
    tab.handler.close()


def test_a_figure_or_a_code_generation_edit_starts_no_tool(tab):
    assert (tab.tile("Predicted time"), tab.tile("Mostly bound by")) == ("1 ms", "memory")
    for key in ("MAX_VECTOR_WIDTH", "MATMUL_TILE_SIZE_IN_BYTES", "CONV_AND_MATMUL_BLOCKING_FACTOR"):
        assert tab.set(key, 256) is None
        assert tab.tasks() == []
    assert tab.tile("Against the baseline") == "not compared"  # Its code would differ.
    assert "data-tiling" in tab.row("MATMUL_TILE_SIZE_IN_BYTES")["warning"]
    tab.send("device", BOARD)
    tab.set(BANDWIDTH, "2")
    assert (tab.tile("Predicted time"), tab.tile("Against the baseline")) == ("1.5 ms", "+50.0%")
    assert (tab.row(BANDWIDTH)["was"], tab.row("PEAK_GOPS_F32")["assumed"]) == ("3", True)


def test_the_editor_leads_with_what_moves_the_time_and_labels_raw_keys(tab):
    for key, value in (("DEFAULT_DEVICE", 2), ("max_vector_op_width", 128)):
        tab.set(key, value)
    leading, *rest = tab.blocks()["editor"]["groups"]
    # The sum waits for the memory alone, so twice the bandwidth halves its time.
    gains = {row["key"]: row["gain"] for row in leading["rows"]}
    assert gains == {BANDWIDTH: "Doubling it saves 50% of the time"}
    assert [group["name"] for group in rest if group["open"]] == ["Other properties"]  # Edited.
    assert tab.row("DEFAULT_DEVICE")["label"] == "Default device"
    assert tab.row("max_vector_op_width")["label"] == "Vector width, for MLIR"


def test_a_memory_bound_kernel_lies_on_the_slope(tab):
    traces = tab.blocks()["roofline"]["figure"]["data"]
    [point] = [trace for trace in traces if trace["mode"] == "markers"]
    assert point["x"] == pytest.approx([1 / 12])
    assert point["y"] == pytest.approx([3e9 / 12])


@pytest.mark.parametrize(
    ("key", "typed", "held"),
    [
        ("L1_CACHE_SIZE_IN_BYTES", " 48 KiB", 49152),
        ("L1_CACHE_SIZE_IN_BYTES", "49,152 B", 49152),
        (BANDWIDTH, "1,000.5", 1000.5),
        (BANDWIDTH, "", None),
        ("TILE", "[8,128]", (8, 128)),
    ],
)
def test_a_value_as_it_is_typed(tab, key, typed, held):
    assert tab.set(key, typed) is None
    assert tab.device.get(key) == held


@pytest.mark.parametrize("typed", ["0", "fast", "1,5,2", "[1]"])
def test_a_bad_value_changes_nothing(tab, typed):
    assert tab.set(BANDWIDTH, typed).startswith(f"{BANDWIDTH} must be a number from")
    assert tab.device == BOARD
    assert not tab.blocks()["editor"]["undoable"]


def test_a_drag_is_undone_whole_and_a_reset_can_be_undone(tab):
    for gesture, value in [(1, 4), (1, 5), (2, 6), (2, 7)]:
        tab.set(BANDWIDTH, value, gesture=gesture)
    seen = []
    for edit in ("reset_device", *["undo_device"] * 4):
        tab.send(edit)
        seen.append(tab.device[BANDWIDTH])
    assert seen == [3, 7, 5, 3, 3]


def test_devices_and_properties_are_added_and_removed(tab):
    assert "at least one device" in tab.send("remove_device", 0)
    tab.send("add_device", "SPECIAL")
    tab.send("add_property", ["NUM_CORE", "4"])
    assert "Did you mean NUM_CORES" in tab.row("NUM_CORE")["warning"]
    tab.send("set_property", 9, name=f"0:{BANDWIDTH}")
    assert (tab.device.id, tab.handler.trait("system")[0][BANDWIDTH]) == (1, 9)
    tab.send("remove_device", 1)
    assert list(tab.handler.trait("system")) == [BOARD.replace(**{BANDWIDTH: 9})]


def test_each_saved_format_loads_again(tab):
    for _, name, text in tab.blocks()["editor"]["files"]:
        tab.set(BANDWIDTH, 5)
        assert tab.send("load_device", [name, base64.b64encode(text.encode("utf-16"))]) is None
        assert tab.device == BOARD
    assert tab.send("load_device", ["a.json", base64.b64encode(b"[]")]).startswith("a.json: ")


def test_the_memory_size_is_the_budget_until_one_is_typed(tab):
    assert "It fits" in tab.blocks("memory")["fit"]["text"]
    tab.set("MEMORY_SIZE_IN_BYTES", "1 KiB")
    assert "over the budget of 1.00 KiB" in tab.blocks("memory")["fit"]["text"]
    tab.send("budget", "1GiB")
    assert "It fits" in tab.blocks("memory")["fit"]["text"]


def test_a_new_target_compiles_in_the_background_and_keeps_the_shapes():
    tab = Tab(ii.analyze(WIDE))
    assert tab.tile("Predicted time") is None
    tab.send("add_device", "mi300x")
    assert "roofline" in tab.tasks()[0]["dimmed"]
    [dim] = tab.handler.trait("shapes")
    tab.send("dim", 4096, name=dim)
    tab.settle()
    assert "gfx942" in tab.blocks("header")["heading"]["detail"]
    assert tab.handler.trait("shapes") == {dim: 4096}
    assert "target" not in tab.blocks()

    tab.set("MAX_VECTOR_WIDTH", 64)
    tab.settle()
    verdict, listing = tab.row("MAX_VECTOR_WIDTH")["below"]
    assert verdict["text"] == "Wider than 64 bits: 1 of 1 buffer op."
    assert listing["rows"] == [("line 2:8", "256 bits, raw_buffer_load")]
    tab.set("MAX_VECTOR_WIDTH", 256)
    assert tab.tasks() == []
    assert "0 of 1" in tab.row("MAX_VECTOR_WIDTH")["below"][0]["text"]

    tab.send("reset_device")
    tab.settle()
    assert "llvm-cpu" in tab.blocks("header")["heading"]["detail"]
    assert tab.handler.trait("shapes") == {dim: 4096}


@pytest.mark.parametrize("edit", ["undo_device", "cancel"])
def test_a_withdrawn_compile_leaves_the_program_as_it_was(tab, edit):
    before = tab.handler.state.invocation
    tab.set("TARGET_CPU", "cortex-a76")
    tab.send(edit, name="device")
    tab.settle()
    assert tab.handler.state.invocation is before
    assert ("target" in tab.blocks()) == (edit == "cancel")


def test_a_saved_file_shows_its_tab_with_no_tool(analysis, tmp_path, monkeypatch):
    path = analysis.save(tmp_path / "sum.insight")
    monkeypatch.delattr(process, "run")
    tab = Tab(ii.load(path))
    assert (tab.device, tab.tile("Predicted time"), tab.tasks()) == (BOARD, "1 ms", [])


def test_a_measurement_is_plotted_and_the_device_can_be_fitted_to_it():
    tab = Tab(ii.analyze(SUM, device=BOARD))
    tab.send("measure")
    tab.settle()
    [timing] = tab.handler.state.invocation.measurement.timings

    def point():
        trace = go.Figure(tab.blocks()["accuracy"]["figure"]).data[-1]
        return (*trace.x, *trace.y)

    assert point() == pytest.approx((timing.measured_s, 1e-3))
    for id in ("largest", "roofline", "losses"):
        go.Figure(tab.blocks()[id]["figure"])
    tab.set(BANDWIDTH, 3e-3 / timing.measured_s / 5)  # Five times too slow, whatever the machine.
    tab.send("fit_device")
    tab.settle()
    assert point()[1] == pytest.approx(timing.measured_s, rel=0.5)
    tab.set("MAX_VECTOR_WIDTH", 128)
    assert "other settings (vector width" in tab.blocks()["measure"]["caption"]
    assert "accuracy" not in tab.blocks()
    assert "taken with other settings" in tab.send("fit_device")


@pytest.mark.parametrize(
    ("settings", "change", "is_current"),
    [
        ({"cores": 1}, {"NUM_CORES": 1}, True),
        ({"cores": 2}, {"NUM_CORES": 4096}, False),
        ({"flags": ()}, {"CONV_AND_MATMUL_BLOCKING_FACTOR": 64}, True),
        ({"flags": ()}, {"CONV_AND_MATMUL_BLOCKING_FACTOR": 32}, False),
        ({"flags": ()}, {"MATMUL_TILE_SIZE_IN_BYTES": 64}, True),
        ({"flags": ()}, {"MAX_VECTOR_WIDTH": ii.DeviceDesc.host()["MAX_VECTOR_WIDTH"]}, True),
        ({"flags": ("--iree-llvmcpu-distribution-size=8",)}, {}, False),
        ({"machine": "Z80"}, {}, False),
        ({"machine": "Z80"}, {"Description": "Z80"}, True),
        ({}, {"NUM_CORES": 8}, True),
    ],
)
def test_a_measurement_is_compared_only_at_its_own_settings(tab, settings, change, is_current):
    invocation = tab.handler.state.invocation
    taken = Measurement(invocation.binding, (Timing(0, 0.002, 0.0),), **settings)
    invocation.model.measurements.add(taken)
    tab.send("device", BOARD.replace(**change))
    assert tab.tile("Measured time") == ("2 ms" if is_current else "other settings")
    assert ("accuracy" in tab.blocks()) == is_current


def test_sums_that_differ_only_by_rounding_are_no_change():
    assert tiles._change((0.1 + 0.2) / 0.3) == "no change"
    assert tiles._change(0.3001 / 0.3) == "under 0.1%"


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        ("PEAK_GOPS_I8", 1, "no kernel computes in i8"),
        ("PEAK_GOPS_F32", 9000, "The time goes to memory"),
        ("EFFICIENCY_CONV", 0.9, "no work of this kind"),
        ("L3_BANDWIDTH_IN_GB_PER_S", 7, "has no L3 cache"),
        ("L1_CACHE_SIZE_IN_BYTES", 64, "the same levels"),
        ("NUM_CORES", 1, "holds when none is set"),
        ("MEMORY_SIZE_IN_BYTES", 4096, "the budget that the Memory tab starts with"),
        ("CANONICALIZER_MAX_ITERS", 3, "only the canonicalizer reads it"),
        ("CANONICALIZER_MAX_NUM_REWRITES", 3, "only the canonicalizer reads it"),
    ],
)
def test_an_edit_that_moves_no_time_says_why(tab, key, value, reason):
    tab.set(key, value)
    assert tab.tile("Against the baseline") == "no change"
    assert reason in tab.row(key)["warning"]
    tab.set(BANDWIDTH, 2)
    assert tab.row(BANDWIDTH)["warning"] is None


def test_an_edit_that_moves_only_the_last_digits_says_why():
    analysis = ii.analyze(SUM, device=BOARD)
    tab = Tab(analysis)
    tab.set("L3_CACHE_SIZE_IN_BYTES", 24)
    assert tab.tile("Against the baseline") == "no change"
    assert "No effect on the time" in tab.row("L3_CACHE_SIZE_IN_BYTES")["warning"]
    tab.handler.close()


def test_an_edited_target_says_how_it_acts(tab):
    tab.set("TARGET_CPU", "znver3")
    assert "only when you compile for this device" in tab.row("TARGET_CPU")["warning"]
    assert tab.row("TARGET_TRIPLE")["warning"] is None
    tab.send("run_tool", name="compile")
    tab.settle()
    assert "a rough estimate does not read" in tab.row("TARGET_CPU")["warning"]
    tab.send("codegen")
    tab.settle()
    assert tab.row("TARGET_CPU")["warning"] is None


def test_an_edited_target_says_when_it_moves_assumed_figures():
    device = BOARD.replace(TARGET_TRIPLE="x86_64-linux-gnu", TARGET_CPU="znver3")
    tab = Tab(ii.analyze(SUM, device=device))
    tab.set("TARGET_CPU", "znver2")  # One preset stands in for both.
    assert "assumed figures" not in tab.row("TARGET_CPU")["warning"]
    tab.set("TARGET_CPU", "icelake-server")
    assert "moves the assumed figures" in tab.row("TARGET_CPU")["warning"]
    tab.handler.close()


def test_each_saved_format_keeps_the_chosen_device(tab, tmp_path):
    tab.send("add_device", "SPECIAL")
    system = tab.handler.trait("system")
    for _, name, text in tab.blocks()["editor"]["files"]:
        tab.send("reset_device")
        tab.send("load_device", [name, base64.b64encode(text.encode())])
        assert (tab.device, tab.handler.trait("system")) == (system[1], system)
        (tmp_path / name).write_text(text)
        assert choose(ii.SystemDesc.read(tmp_path / name).write(tmp_path / name)) == system[1]


EXTREMES = [
    (key, value)
    for key, known in PROPERTIES.items()
    if known.usual and not key.startswith("EFFICIENCY")
    for value in (known.low, known.high)
]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(EXTREMES), max_size=12))
def test_any_valid_device_can_be_drawn(analysis, changes):
    handler = analysis._dashboard()
    device = BOARD.replace(**dict(changes))
    assert "error" not in handler.handle({"edit": "device", "value": device})
    blocks = next(part for part in handler.view.tabs if part.id == "device").build(handler.state)
    assert "Infinity" not in to_json({"blocks": blocks})
    assert [block["kind"] for block in blocks[:4]] == ["tiles", "editor", "chart", "chart"]
