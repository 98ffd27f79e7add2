"""What is on screen is a value: its result, its exports, its file and its Python all agree."""

import ast
import json
import random

import numpy as np
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import iree_insight as ii
from iree_insight.analysis import script
from iree_insight.model.codegen import known_kernel_codes
from iree_insight.toolchain import process
from iree_insight.ui.core.blocks import to_json
from iree_insight.units import format_seconds
from tests.findings.test_findings import CALLS, NORMALIZE
from tests.inputs import CASES
from tests.ui.device.sources import BANDWIDTH, BOARD, HOSTILE, SUM
from tests.ui.pages import exported
from tests.ui.programs import FUNCTIONS

BATCH = CASES / "stream/dynamic_batch.mlir"
DIM = "arg0_dim0"
ARM = "aarch64-linux-gnu"
LOOKING = [
    {"edit": "ui", "name": "tab", "value": "compiler"},
    {"edit": "ui", "name": HOSTILE, "value": {"search": HOSTILE}},
    {"edit": "select", "value": {"layer": HOSTILE}},
    {"edit": "select", "value": {}},
]
OF_A_DEVICE = [
    {"edit": "set_property", "name": f"0:{BANDWIDTH}", "value": "7"},
    {"edit": "set_property", "name": f"0:{BANDWIDTH}", "value": "0.5"},
    {"edit": "set_property", "name": "0:NUM_CORES", "value": "3"},
    {"edit": "add_property", "value": ["MINE", "2"]},
    {"edit": "add_device", "value": "CPU"},
    {"edit": "pick_device", "value": 0},
    {"edit": "undo_device"},
    {"edit": "reset_device"},
]
OF_A_MODEL = [
    *({"edit": "dim", "name": "arg0_dim0", "value": size} for size in (3, 512, 4096, None)),
    *({"edit": "budget", "value": size} for size in ("1MiB", "1500001", "")),
    {"edit": "varied_size", "value": 77},
    {"edit": "set_property", "name": "0:CANONICALIZER_MAX_ITERS", "value": "1"},
    *OF_A_DEVICE,
]
OF_MATRICES = [
    *({"edit": "vector_width", "value": bits} for bits in (64, 128, 512)),
    *({"edit": "contract", "value": name} for name in ("on", "source")),
    {"edit": "layout", "value": "row-major"},
    *OF_A_DEVICE,
]
POINTS = [{"edit": "select", "value": {"point": point}} for point in "01"]
KINDS = {
    "analysis": (lambda: ii.analyze(BATCH, device=BOARD), OF_A_MODEL),
    "matrix": (
        lambda: ii.matrix_remarks(CASES / "matrix/tall.c", target=ARM),
        OF_MATRICES + 2 * OF_MATRICES[:6],
    ),
    "comparison": (
        lambda: ii.compare(*(ii.analyze(BATCH).at(dims={DIM: n}) for n in (1, 9))),
        [],
    ),
    "sweep": (lambda: ii.sweep(BATCH, {"arg0_dim0": [10, 4000]}), OF_A_MODEL + 2 * POINTS),
}


def do(widget, edit):
    patch = widget._handler.handle(edit)
    widget._handler.wait()
    assert "bug" not in patch.get("error", {}).get("message", "")
    return patch


def figures(document, point=None):
    """The tiles, the tables' values and the trials, of the cases that show."""
    found = {}

    def read(blocks, path):
        for one in blocks:
            at = (*path, one["id"])
            assert at[-1] != "failure", one
            if one["kind"] == "switch":
                case = document["selection"].get(one["facet"], one["initial"])
                read(one["cases"].get(case, []), at if one["facet"] == "point" else path)
            elif one["kind"] == "fold":
                read(one["blocks"], path)
            elif one["kind"] == "card":
                found[at] = one["answer"]
            elif one["kind"] == "tiles":
                found.update({(*at, tile["label"]): tile["value"] for tile in one["tiles"]})
            elif one["kind"] == "table":
                found[at] = [(column["values"], column.get("words")) for column in one["columns"]]
            elif one["kind"] == "sides":
                found[at] = one["rows"]
            elif one["kind"] == "finding":
                read(one["trial"], at)
            elif one["id"] == "fit":
                found[at] = one["text"]

    for name, part in json.loads(to_json(document))["parts"].items():
        read(part, (name,))
    # These two tiles invite an edit, so a report has them only once they have something to say.
    idle = ("no change", "not measured")
    return {at: v for at, v in found.items() if not ("times" in at and v in idle)}


def on_screen(widget):
    return figures(widget._handler.document())


def rebuilt(widget):
    names = {}
    exec(do(widget, {"edit": "python"})["python"], names)
    names["w"]._handler.wait()
    return names["w"]


def assert_same_frames(one, other):
    if isinstance(one, ii.Analysis):
        assert_series_equal(one.summary, other.summary)
        assert_frame_equal(one.estimate(), other.estimate())
    elif isinstance(one, ii.Sweep):
        assert_frame_equal(one.points, other.points)
        for point in range(len(one)):
            assert_same_frames(one[point], other[point])
    else:
        frame = "changes" if isinstance(one, ii.Comparison) else "ops"
        assert_frame_equal(getattr(one, frame), getattr(other, frame))


def assert_drawn(widget):
    """The frames of `result` give the figures that the dashboard draws."""
    result = widget.result
    shown = result[widget._handler.state.chosen] if isinstance(result, ii.Sweep) else result
    times = shown.estimate()["predicted_s"] if isinstance(shown, ii.Analysis) else None
    document = widget._handler.document()
    tab = document["parts"].get("device")
    if isinstance(result, ii.Sweep):
        result, [tab] = result[widget._handler.state.chosen], tab[0]["cases"].values()
    if isinstance(result, ii.Analysis) and None not in result.dims.values():
        [tile, *_] = next(one for one in tab if one["id"] == "times")["tiles"]
        assert float(tile["exact"].split()[0]) == pytest.approx(times.sum(), rel=1e-5)
    if isinstance(result, ii.MatrixAnalysis):
        assert result.vector_width == widget.vector_width
        drawn = figures(document)["header", "headline", "Compute ops"]
        assert drawn == f"{result.functions['compute_ops'].sum():,}"


@pytest.mark.parametrize("kind", KINDS)
def test_every_form_of_a_dashboard_agrees_after_any_edits(kind, tmp_path):
    make, edits = KINDS[kind]
    chance, seen = random.Random(14), set()
    for _ in range(2 if edits else 1):
        widget = make().widget()
        for edit in chance.choices([*edits, *LOOKING], k=8):
            do(widget, edit)
            assert_drawn(widget)
            # An export of matrix code finishes its compile, and the dashboard then shows that too.
            page = exported(widget.to_html(tmp_path / "page.html").read_text())
            shown = on_screen(widget)
            seen.add(repr(shown))
            reopened = ii.load(widget.save(tmp_path / "saved.insight"))
            assert figures(page) == shown
            for other in (widget.result._dashboard().document(), reopened._dashboard().document()):
                assert figures(other) == shown
                assert (other["ui"], other["selection"]) == (page["ui"], page["selection"])
            assert_same_frames(widget.result, reopened)
        restored = make().widget()
        restored.state = json.loads(json.dumps(widget.state))
        assert restored.state == widget.state
        assert_same_frames(widget.result, restored.result)
        assert_same_frames(widget.result, rebuilt(widget).result)
        assert_same_frames(widget.result, rebuilt(reopened.widget()).result)
    assert len(seen) > 3 if edits else len(seen) == 1


def test_a_trial_and_a_budget_are_kept_in_every_form(tmp_path, monkeypatch):
    widget = ii.analyze(NORMALIZE).widget()
    do(widget, {"edit": "try", "name": "large_intermediates"})
    do(widget, {"edit": "budget", "value": "3MiB"})
    shown = on_screen(widget)
    assert ("overview", "large_intermediates", "figures") in shown
    assert "3.00 MiB" in shown["memory", "fit"]
    assert figures(exported(do(widget, {"edit": "export"})["file"][1])) == shown
    assert on_screen(rebuilt(widget)) == shown
    path = widget.result.save(tmp_path / "saved.insight")
    monkeypatch.setattr(process.subprocess, "Popen", None)
    assert on_screen(ii.load(path).widget()) == shown


def test_a_compile_for_another_target_is_kept_with_its_baseline(tmp_path):
    widget = ii.analyze(SUM, device=BOARD).widget()
    do(widget, {"edit": "set_property", "name": "0:TARGET_TRIPLE", "value": ARM})
    flags = widget.result._invocation.program.provenance.flags
    assert f"--iree-llvmcpu-target-triple={ARM}" in flags
    assert on_screen(ii.load(widget.save(tmp_path / "a.insight")).widget()) == on_screen(widget)
    assert rebuilt(widget).result._invocation.program.provenance.flags == flags


def test_a_measurement_belongs_to_its_shapes_and_is_in_the_state(tmp_path):
    analysis = ii.analyze(BATCH).at(dims={DIM: 2})
    assert analysis.measurement is None
    measured, widget = analysis.measure(repeats=2), analysis.widget()
    widget.shapes = {DIM: 3}
    assert widget.result.measurement is None
    restored = ii.analyze(BATCH).widget()
    restored.state = json.loads(json.dumps(widget.state))
    for one in (widget, restored, ii.load(widget.save(tmp_path / "a.insight")).widget()):
        one.shapes = {DIM: 2}
        assert_frame_equal(one.result.measurement, measured)
    other = ii.analyze(SUM, device=BOARD).widget()
    with pytest.warns(UserWarning, match="of another compile"):
        other.state = {"outcomes": widget.state["outcomes"]}
    assert list(other.result._invocation.model.measurements) == []


def test_at_a_device_changes_the_estimate_and_not_the_compile(tmp_path, monkeypatch):
    analysis = ii.analyze(SUM, device=BOARD)
    monkeypatch.setattr(process.subprocess, "Popen", None)
    slower = analysis.at(device=BOARD.replace(TARGET_TRIPLE=ARM, **{BANDWIDTH: 1}))
    # The sum moves 3 MB, which takes 3 ms at 1 GB/s.
    for one in (slower, ii.load(slower.save(tmp_path / "a.insight"))):
        assert one.estimate(codegen=False)["predicted_s"].sum() == pytest.approx(3e-3, rel=0.01)
        recipe = one._invocation.model.recipe
        assert recipe.request().flags == analysis._invocation.program.provenance.flags
    assert analysis.device == BOARD


def test_the_python_has_a_users_text_only_as_text():
    trap = "'\"); raise SystemExit # \\"
    device = BOARD.replace(**{trap: 2, "lambda": 1})
    widget = ii.analyze(f"// {trap}\n{SUM}", device=device).widget()
    widget.selection = {"layer": trap + "\n"}
    nodes = ast.walk(ast.parse(do(widget, {"edit": "python"})["python"]))
    assert {node.id for node in nodes if isinstance(node, ast.Name)} == {"ii", "a", "w"}
    again = rebuilt(widget)
    assert (again.device, again.selection) == (device, widget.selection)


def test_a_state_that_is_not_one_is_refused_and_changes_nothing():
    widget = ii.analyze(BATCH).widget()
    widget.shapes = {DIM: 5}
    with pytest.raises(ii.InsightError, match="not a dashboard's state"):
        widget.state = {"choices": 3}
    assert widget.shapes == {"arg0_dim0": 5}
    widget.state = {}
    assert widget.shapes == {"arg0_dim0": None}


def test_what_to_vary_follows_the_sliders_in_every_form_until_it_is_chosen(tmp_path):
    source = """func.func @f(%a: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %sum = arith.addf %a, %a : tensor<?x?xf32>
      return %sum : tensor<?x?xf32>
    }"""
    for edit, varied in (
        ({"edit": "dim", "name": DIM, "value": 4}, "arg0_dim1"),
        ({"edit": "vary", "value": DIM}, DIM),
    ):
        widget, restored = (ii.analyze(source).widget() for _ in range(2))
        do(widget, edit)
        restored.state = widget.state
        for one in (restored, ii.load(widget.save(tmp_path / "a.insight")).widget()):
            do(one, {"edit": "dim", "name": "arg0_dim1", "value": 8})
            assert one._handler.state.dimension == varied


@pytest.mark.parametrize("size", [5, 9, None])
def test_each_function_keeps_its_sizes_and_values_in_every_form(size, tmp_path):
    analysis = ii.analyze(FUNCTIONS)
    start, dim = analysis.function, next(iter(analysis.dims))
    widget = analysis.at(dims={dim: 5}).widget()
    widget.function = "repeat"
    widget.function = start
    assert (widget.shapes[dim], widget.state) == (5, {})

    widget.shapes = {dim: size}
    widget.function = "repeat"
    do(widget, {"edit": "value", "name": "1", "value": "40"})
    dispatches = widget.result.summary["dispatches"]
    restored = analysis.at(dims={dim: 5}).widget()
    restored.state = json.loads(json.dumps(widget.state))
    reopened = ii.load(widget.save(tmp_path / "saved.insight")).widget()
    for one in (restored, reopened, rebuilt(widget), widget):
        one.function = start
        assert one.shapes[dim] == size
        one.function = "repeat"
        assert one.result.summary["dispatches"] == dispatches


def test_the_python_undoes_the_edits_that_a_file_opens_with(tmp_path):
    widget = ii.analyze(CALLS).widget()
    do(widget, {"edit": "budget", "value": "3MiB"})
    reopened = ii.load(widget.save(tmp_path / "a.insight")).widget()
    do(reopened, {"edit": "budget", "value": ""})
    assert rebuilt(reopened).state == reopened.state == {}


def test_a_files_own_state_value_keeps_its_baseline_and_compiles_nothing(tmp_path, monkeypatch):
    widget = ii.analyze(CALLS, device=BOARD).at(function="normalize").widget()
    do(widget, {"edit": "try", "name": "large_intermediates"})
    do(widget, OF_A_DEVICE[0])
    reopened = ii.load(widget.save(tmp_path / "a.insight")).widget()
    shown = on_screen(reopened)
    monkeypatch.setattr(process.subprocess, "Popen", None)
    reopened.state = json.loads(json.dumps(reopened.state)) | {"ui": {"tab": "device"}}
    assert on_screen(reopened) == shown
    do(reopened, {"edit": "undo_device"})
    assert reopened.device == BOARD


def test_the_history_that_shows_is_in_the_state():
    widget, restored = (ii.analyze(BATCH).widget() for _ in range(2))
    widget.selection = {"command": "0"}
    do(widget, {"edit": "history", "name": "0"})
    assert ("compiler", "changes") not in on_screen(restored)
    restored.state = widget.state
    assert ("compiler", "changes") in on_screen(restored)
    assert on_screen(restored) == on_screen(widget)


@pytest.mark.parametrize("device", [None, BOARD.replace(MAX_VECTOR_WIDTH=256)])
def test_generated_code_and_findings_outlast_an_edit_of_the_device(device, tmp_path, monkeypatch):
    widget = ii.analyze(SUM, device=device).widget()
    do(widget, {"edit": "codegen"})
    code = widget.result.codegen()
    do(widget, {"edit": "set_property", "name": "0:MAX_VECTOR_WIDTH", "value": "128"})
    facts = code.columns.drop("compile_s")
    assert_frame_equal(rebuilt(widget).result.codegen()[facts], code[facts])
    monkeypatch.setattr(process.subprocess, "Popen", None)
    for result in (widget.result, ii.load(widget.save(tmp_path / "a.insight"))):
        assert known_kernel_codes(result._invocation.model) is not None
        assert_frame_equal(result.codegen(), code)


def test_the_time_at_stake_is_that_of_the_edited_device():
    widget = ii.analyze(SUM, flags="--iree-llvmcpu-target-cpu=generic").widget()
    do(widget, {"edit": "set_property", "name": f"0:{BANDWIDTH}", "value": "0.001"})
    do(widget, {"edit": "set_property", "name": "0:DISPATCH_OVERHEAD_IN_NS", "value": "1000000"})

    def stake():
        cards = widget._handler.document()["parts"]["overview"]
        return next(one["stake"] for one in cards if one["id"] == "generic_cpu")

    assert (stake()["label"], widget.result.findings["method"].item()) == ("place", "rough")
    seconds = widget.result.estimate()["predicted_s"].sum()
    assert stake()["value"] == format_seconds(seconds)


def test_arrays_in_a_list_are_one_variable_of_the_python():
    arrays = [np.zeros(2), 3]
    for inputs in (arrays, dict(zip("ab", arrays, strict=True))):
        assert script.call("f", inputs=inputs) == "f(inputs=inputs)"
