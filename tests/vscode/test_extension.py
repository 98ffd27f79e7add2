"""The packaged extension in VS Code, as conda-forge's code-server, driven as a user would."""

import os
import sys
import venv

import nbformat
import psutil
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from playwright.sync_api import expect

import iree_insight as ii
from iree_insight.tuning.folder import MODULE
from tests.ui.device.sources import HOSTILE, UNREAD
from tests.ui.driving import block, figure, open_tab
from tests.vscode import sources
from tests.vscode.sources import AT_128, AT_256, BANDWIDTH, BROKEN, DOUBLE, PRODUCT, WAITS


def enter(dashboard, name, text):
    box = dashboard.get_by_role("textbox", name=name, exact=True)
    box.fill(str(text))
    box.press("Enter")


def enter_property(dashboard, key, text):
    """Most of the device editor's groups start folded."""
    row = dashboard.page.locator(f'[aria-label="Property {key}"]')
    group = dashboard.locator("details").filter(has=row)
    if group.get_attribute("open") is None:
        group.locator("summary").first.click()
    enter(dashboard, key, text)


def test_nothing_runs_until_the_folder_is_trusted(untrusted):
    window, ran = untrusted, untrusted.folder.parent / "ran"
    python = window.write("python.sh", f'#!/bin/sh\ntouch "{ran}"\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    window.configure({"ireeInsight.python": "${workspaceFolder}/python.sh"})
    window.write("first.c", PRODUCT)
    window.open("first.c")
    # This command is there once the extensions that are allowed have been loaded.
    window.command("JSON: Clear Schema Cache")
    analyze = window.palette("IREE Insight: Analyze")
    expect(window.page.get_by_text("No matching commands").first).to_be_visible()
    expect(analyze).to_have_count(0)
    window.page.keyboard.press("Escape")
    assert not ran.exists()

    window.trust()
    window.open("first.c")
    expect(window.lenses).to_have_text([AT_128])
    assert ran.exists()


def test_a_model_from_its_first_analysis_to_a_syntax_error(window):
    page, name = window.page, "<img src=x> $(touch pwned) 'a'.mlir"
    window.configure({"ireeInsight.model.flags": UNREAD})
    source = window.write(name, DOUBLE)
    window.open(name)
    window.command("IREE Insight: Analyze")
    dashboard = window.dashboard
    expect(dashboard.get_by_role("heading", level=2)).to_have_text(name)
    expect(figure(dashboard, "Dispatches")).to_have_text("1")
    expect(dashboard.locator("img")).to_have_count(0)

    # A shape and a device property each change the estimate.
    enter(dashboard, "arg0_dim0", 1000)
    open_tab(dashboard, "Device")
    predicted = figure(dashboard, "Predicted time")
    expect(predicted).to_have_text("1 ms")
    enter_property(dashboard, BANDWIDTH, 1)
    expect(predicted).to_have_text("2 ms")
    expect(block(dashboard, "roofline")).to_contain_text("memory 1 GB/s")

    # A saved syntax error goes to Problems, and leaves the last dashboard standing.
    window.type("\n\nnonsense\n")
    page.keyboard.press("Control+s")
    expect(window.status).to_contain_text("could not be analyzed")
    window.status.get_by_role("button", name="Show problems").click()
    error = window.problems.filter(has_text="nonsense")
    expect(error).to_contain_text("IREE Insight")
    expect(error).to_contain_text("Ln 3")
    expect(predicted).to_have_text("2 ms")

    # Another program writes a model twice as wide. The shape, the device and the tab stay.
    source.write_text(DOUBLE.replace("250", "500"))
    expect(predicted).to_have_text("4 ms")
    expect(error).to_have_count(0)
    expect(window.status).to_be_hidden()
    window.command("View: Toggle Panel Visibility")

    # So they do when Python is killed, and an edit that was made meanwhile is not lost.
    [python] = window.pythons()
    python.suspend()
    enter(dashboard, "arg0_dim0", 2000)
    python.kill()
    expect(predicted).to_have_text("8 ms")

    dashboard.get_by_role("button", name="Save JSON").click()
    window.answer_dialog(saved := window.folder / "slow.json")
    window.until(lambda: saved.exists() and saved.stat().st_size)
    assert ii.SystemDesc.read(saved)[0][BANDWIDTH] == 1
    dashboard.get_by_role("button", name="Reset").click()
    expect(predicted).to_have_text("4 ms")
    dashboard.get_by_role("button", name="Load…").click()
    window.answer_dialog(saved)  # VS Code's own dialog, which shows the server's files.
    expect(predicted).to_have_text("8 ms")

    dashboard.get_by_role("button", name="Export", exact=True).click()
    assert '"value":"8 ms"' in window.export("report.html")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    dashboard.get_by_role("button", name="Copy as Python").click()
    window.until(lambda: "2000" in page.evaluate("navigator.clipboard.readText()"))
    assert not (window.folder / "pwned").exists()
    window.command("Notifications: Clear All Notifications")


def test_the_mouse_alone_verifies_measures_and_tunes_a_model_and_writes_its_folder(window):
    page, dashboard = window.page, window.dashboard
    window.configure({"ireeInsight.device": ""})
    (window.folder / "tiny.onnx").write_bytes(sources.two_layers())
    window.open("tiny.onnx")
    window.status.get_by_role("button", name="Open the dashboard").click()
    expect(window.tab).to_contain_text("Insight: tiny.onnx")
    expect(figure(dashboard, "Dispatches")).to_have_text("2")

    window.title_button("Verify").click()
    expect(window.notification("tiny.onnx: Are the answers right? They agree.")).to_be_visible()
    window.title_button("Benchmark").click()
    expect(block(dashboard, "measure-card")).to_contain_text("Measured in turns with")
    expect(block(dashboard, "headline")).to_contain_text("measured")
    expect(dashboard).not_to_contain_text("has not been tried")

    window.title_button("Tune").click()
    page.locator(".quick-input-list").get_by_text("60 min", exact=True).click()
    expect(window.status_bar).to_contain_text("Tuning tiny.onnx")

    # The page answers during the search. A node has no line, so its source is its description.
    open_tab(dashboard, "Layers")
    expect(block(dashboard, "slowest")).to_contain_text("The slowest layer is wide. It takes")
    block(dashboard, "layers").get_by_role("gridcell", name="wide").dblclick()
    expect(window.lines.first).to_have_text("/wide/MatMul")
    window.tab.get_by_role("button", name="Close").click()

    open_tab(dashboard, "Overview")
    expect(block(dashboard, "best-so-far").locator(".main-svg").first).to_be_visible()
    window.title_button("Stop tuning").click()
    window.notification("Can it be faster?").get_by_role("button", name="Write folder").click()
    expect(window.notification("Wrote tiny-tuned")).to_be_visible()
    expect(window.status_bar).not_to_contain_text("tiny.onnx")
    folder = window.folder / "tiny-tuned"
    assert {MODULE, "model.py"} <= {file.name for file in folder.iterdir()}
    assert "Before tuning:" in (folder / "README.txt").read_text("utf-8")
    window.command("Notifications: Clear All Notifications")


def test_matrix_costs_show_above_their_line_and_follow_the_dashboard(window):
    window.write("product.c", PRODUCT)
    window.open("product.c")
    expect(window.lenses).to_have_text([AT_128])
    window.lenses.click()
    enter(window.dashboard, "Register bits", 256)
    expect(window.lenses).to_have_text([AT_256])

    # The lens stays between its line and the one above, while lines are added.
    window.type("\n\n")
    lines = [window.lines.filter(has_text=text) for text in ("void", "*b;")]
    window.page.wait_for_timeout(1500)  # VS Code asks for the lenses again after a pause.
    tops = [one.bounding_box()["y"] for one in (lines[0], window.lenses, lines[1])]
    assert tops == sorted(tops)
    window.page.keyboard.press("Control+s")
    expect(window.dashboard).to_contain_text("product:5")
    expect(window.lenses).to_have_text([AT_256])

    window.configure({"ireeInsight.matrix.codeLens": "off"})
    expect(window.lenses).to_have_count(0)


def test_findings_rows_and_kernels_lead_to_their_text(window):
    window.write("waits.mlir", WAITS)
    dashboard = window.analyze("waits.mlir")
    open_tab(dashboard, "Commands")
    block(dashboard, "syncs").get_by_role("gridcell", name="waits.mlir:5").first.dblclick()
    expect(window.tab).to_have_text("waits.mlir")
    expect(window.position).to_have_text("Ln 5, Col 1")

    # Once the file shows, selecting a row is enough.
    dashboard.get_by_role("gridcell", name="waits.mlir:8").first.click()
    expect(window.page.locator(".active-line-number")).to_have_text("8")
    dashboard.get_by_role("button", name="Open", exact=True).first.click()
    expect(window.position).to_have_text("Ln 8, Col 1")

    window.command("View: Focus Problems (Errors, Warnings, Infos)")
    expect(window.problems.filter(has_text="mid_call_syncs")).to_contain_text("Ln 5")
    window.command("View: Toggle Panel Visibility")

    # A stage of the selected kernel is fetched, and opens as an editor.
    dashboard.get_by_role("button", name="LLVM IR").click()
    dashboard.get_by_role("button", name="Open in an editor").click()
    expect(window.tabs(".llvm.ll")).to_have_count(1)
    expect(window.page.locator(".view-line").filter(has_text="define").first).to_be_visible()


def test_a_saved_file_opens_in_the_theme_and_compares_with_a_source(window):
    device = ii.DeviceDesc(0, "CPU", HOSTILE)
    ii.analyze(window.write("base.mlir", DOUBLE), device=device).save(
        window.folder / "base.insight"
    )
    window.open("base.insight")
    dashboard = window.dashboard
    open_tab(dashboard, "Device")
    dashboard.get_by_text("Other properties").click()
    expect(dashboard.get_by_role("textbox", name="Description")).to_have_value(HOSTILE)
    expect(dashboard.locator("img, script")).to_have_count(0)
    expect(dashboard).to_have_attribute("data-theme", "light")
    window.configure({"workbench.colorTheme": "Monokai"})
    expect(dashboard).to_have_attribute("data-theme", "dark")

    window.write("waits.mlir", WAITS)
    window.file("waits.mlir").click(modifiers=["Control"])
    window.menu("waits.mlir", "IREE Insight: Compare")
    expect(window.tab).to_contain_text("base.insight → waits.mlir")
    expect(dashboard.get_by_role("listitem", name="Executables")).to_contain_text("+2")
    window.page.get_by_role("button", name="Swap the compared files").click()
    expect(window.tab).to_contain_text("waits.mlir → base.insight")
    expect(dashboard.get_by_role("listitem", name="Executables")).to_contain_text("−2")


def test_a_compile_can_be_cancelled_and_no_process_is_left(window):
    os.mkfifo(window.folder / "pipe.h")  # Nobody writes to it, so the compile cannot finish.
    window.write("stuck.c", '#include "pipe.h"\n')
    window.menu("stuck.c", "IREE Insight: Analyze")

    def compilers():
        expect(window.status).to_contain_text("compiling")
        return window.until(lambda: window.processes(lambda words: "stuck.c" in " ".join(words)))

    running = compilers()
    window.status.get_by_role("button", name="Cancel").click()
    expect(window.status).to_contain_text("Cancelled")
    window.until(lambda: not psutil.wait_procs(running, 0)[1])

    window.status.get_by_role("button", name="Try again").click()
    running = compilers() + window.pythons()
    window.command("View: Close All Editors")
    window.until(lambda: not psutil.wait_procs(running, 0)[1])


def test_the_setting_wins_over_the_python_extension_and_that_over_path(window, tmp_path):
    venv.create(tmp_path / "bare")
    bare = tmp_path / "python"  # With -E, it cannot find the package through PYTHONPATH.
    bare.write_text(f'#!/bin/sh\nexec "{tmp_path}/bare/bin/python" -E "$@"\n')
    bare.chmod(0o755)
    picked = {"python.defaultInterpreterPath": str(bare)}
    window.write("other.c", PRODUCT)
    window.configure(picked)
    window.menu("other.c", "IREE Insight: Analyze")
    expect(window.status).to_contain_text("The Python package iree-insight is not installed")
    expect(window.status).to_contain_text(f"{bare} -m pip install")
    assert window.open_setting("Remote") == ""

    window.configure(picked | {"ireeInsight.python": "gone/python"})
    expect(window.status).to_contain_text(f"{window.folder}/gone/python, from the setting")
    assert window.open_setting("Workspace") == "gone/python"
    window.configure()
    expect(figure(window.dashboard, "Loads")).to_have_text("16")


def test_a_device_file_is_checked_and_completed(window):
    window.write("mine.devices.json", '[{"ID": 0, "Type": "CPU",\n"NUM_CORES": 0}]')
    window.open("mine.devices.json")
    window.command("View: Focus Problems (Errors, Warnings, Infos)")
    expect(window.problems.filter(has_text="below the minimum of 1")).to_contain_text("Ln 2")
    window.command("View: Toggle Panel Visibility")
    window.lines.first.click()
    for key in ("End", "Control+Space"):
        window.page.keyboard.press(key)
    window.page.keyboard.type("MEMORY_B")
    expect(window.page.locator(".suggest-widget")).to_contain_text(BANDWIDTH)
    window.command("File: Revert File")
    expect(window.tab).not_to_contain_class("dirty")


def test_a_save_of_devices_loses_none_and_a_change_to_their_file_moves_no_dashboard(window):
    cpus = [ii.DeviceDesc(id, "CPU", MAX_VECTOR_WIDTH=128) for id in range(2)]
    theirs = [ii.DeviceDesc(0, "CPU", "theirs", NUM_CORES=8)]
    own = ii.SystemDesc(cpus).write(window.folder / "two.json")
    other = ii.SystemDesc(theirs).write(window.folder / "other.json")
    window.configure({"ireeInsight.device": "two.json"})
    window.write("stays.c", PRODUCT)
    window.write("saves.c", PRODUCT)
    window.open("stays.c")
    expect(window.lenses).to_have_text([AT_128])
    dashboard = window.analyze("saves.c")
    open_tab(dashboard, "Device")
    dashboard.get_by_role("combobox", name="Device", exact=True).select_option("1")
    enter(dashboard, "MAX_VECTOR_WIDTH", 256)
    expect(figure(dashboard, "Loads").first).to_have_text("8")

    # Neither file gets the target, which is a setting.
    wide = cpus[1].replace(MAX_VECTOR_WIDTH=256)
    for file, expected in ((other, [*theirs, wide, cpus[0].replace(ID=2)]), (own, [cpus[0], wide])):
        before = file.read_text()
        dashboard.get_by_role("button", name="Save JSON").click()
        window.answer_dialog(file)
        window.agree("already exists")
        if file == other:
            window.page.get_by_role("button", name="Keep them").click()
        window.until(lambda file=file, before=before: file.read_text() not in ("", before))
        assert [*ii.SystemDesc.read(file)] == expected

    # The file now stands for device 1. The other source stays with device 0, and follows its width.
    good = own.read_text().replace("128", "64")
    assert "DEFAULT_DEVICE" in good
    own.write_text(good)
    expect(window.lenses).to_contain_text(["64-bit registers"])

    own.write_text(good.replace('"CPU"', '"CUP"', 1))
    expect(window.status).to_contain_text("two.json has an error, so the last good device stays")
    window.status.get_by_role("button", name="Show problems").click()
    expect(window.problems.filter(has_text="CUP")).to_contain_text("Ln 4")
    expect(window.lenses).to_contain_text(["64-bit registers"])
    expect(figure(dashboard, "Loads").first).to_have_text("8")
    window.command("View: Toggle Panel Visibility")


def test_an_export_keeps_the_measurement_and_warns_of_an_error(window):
    source = window.write("timed.mlir", DOUBLE.replace("?", "1000"))
    window.open("timed.mlir")
    window.command("IREE Insight: Verify")
    expect(window.notification("MLIR has no framework of its own")).to_be_visible()
    window.command("IREE Insight: Benchmark")
    expect(window.notification("timed.mlir: How fast is it?")).to_contain_text("a call")
    headline = block(window.dashboard, "headline")
    expect(headline).to_contain_text("measured")
    time = figure(headline, "Time").inner_text()

    def holds_the_measurement(report):
        return f'"answer":"{time} a call"' in report

    # From the source's editor, into a folder that is not there.
    window.lines.first.click()
    window.command("IREE Insight: Export report")
    assert holds_the_measurement(window.export("reports/timed.html"))
    expect(window.notification("Wrote timed.html")).to_be_visible()

    source.write_text(BROKEN)
    expect(window.status).to_contain_text("could not be analyzed")
    window.command("IREE Insight: Export report")
    assert holds_the_measurement(window.export("old.html"))
    warning = window.notification("old.html holds the last good result: timed.mlir has an error")
    expect(warning.locator(".codicon-warning")).to_be_visible()
    expect(window.notification("Wrote old.html")).to_have_count(0)

    # The source is as it was, so the new analysis has the measurement too.
    source.write_text(DOUBLE.replace("?", "1000"))
    expect(window.status).to_be_hidden()
    expect(figure(headline, "Time")).to_have_text(time)
    window.command("Notifications: Clear All Notifications")


def test_a_lens_brings_its_own_tree_into_view(window):
    second = "void flip(m4 *a) {\n  *a = __builtin_matrix_transpose(*a);\n}\n"
    window.write("two.c", PRODUCT + second)
    window.open("two.c")
    expect(window.lenses).to_have_count(2)
    for lens, title in ((1, "flip:6"), (0, "product:3")):
        window.lenses.nth(lens).click()
        tree = block(window.dashboard, "tree")
        expect(tree).to_contain_text(f"{title}, node by node")
        expect(tree).to_be_in_viewport(ratio=0.9)
        open_tab(window.dashboard, "Details")
    open_tab(window.dashboard, "Expressions")
    block(window.dashboard, "expressions").get_by_role("gridcell", name="two.c:6").dblclick()
    expect(window.position).to_have_text("Ln 6, Col 1")


def test_lenses_follow_a_header_of_any_name_that_another_program_writes(window):
    definition, _, rest = PRODUCT.partition("\n")
    header = window.write("sizes/element.def", "#define ELEMENT double\n")
    text = f'#include "sizes/element.def"\n{definition.replace("double", "ELEMENT")}\n{rest}'
    window.write("includes.c", text)
    window.open("includes.c")
    expect(window.lenses).to_have_text([AT_128])
    header.unlink()
    expect(window.lenses).to_have_count(0)
    # Floats take half as many vectors, as doubles do at twice the width.
    header.write_text("#define ELEMENT float\n")
    expect(window.lenses).to_have_text([AT_256.replace("256-bit", "128-bit")])


def test_two_files_of_one_name_are_told_apart(window):
    window.write("old/kernel.c", PRODUCT)
    window.write("new/kernel.c", PRODUCT.replace("double", "float"))
    window.command("IREE Insight: Compare")
    window.answer_dialog(window.folder / "old/kernel.c")
    expect(window.page.locator(".quick-input-title")).to_have_text("Compare kernel.c with")
    window.answer_dialog(window.folder / "new/kernel.c")
    title = "old/kernel.c → new/kernel.c"
    expect(window.tab).to_contain_text(title)
    expect(window.dashboard.get_by_role("heading", level=2)).to_have_text(title)


def test_a_misspelt_key_and_a_repeated_id_get_a_squiggle_and_a_fix(window):
    text = '[{"ID": 0, "Type": "CPU", "NUM_CORES": 2},\n{"ID": 0, "Type": "GPU"}]'
    file = window.write("typo.devices.json", text)
    window.open(file.name)
    window.lines.first.click()
    for key in ("Control+Home", "End", *["ArrowLeft"] * len('": 2},'), "Backspace"):
        window.page.keyboard.press(key)
    for severity, fix in (("warning", '"NUM_CORES"'), ("error", "1")):
        squiggle = window.page.locator(f".editor-instance .squiggly-{severity}")
        expect(squiggle).to_have_count(1)
        window.quick_fix(squiggle, f"Change to {fix}")
        expect(squiggle).to_have_count(0)
    window.page.keyboard.press("Control+s")
    expect(window.tab).not_to_contain_class("dirty")
    expected = [ii.DeviceDesc(0, "CPU", NUM_CORES=2), ii.DeviceDesc(1, "GPU")]
    assert [*ii.SystemDesc.read(file)] == expected


def test_a_reload_brings_back_each_dashboard_once_with_its_edits(window):
    window.configure({"ireeInsight.model.flags": UNREAD})
    window.write("kept.c", PRODUCT)
    window.write("kept.mlir", DOUBLE)
    window.open("kept.c")
    window.lenses.click()
    enter(window.dashboard, "Register bits", 256)
    expect(window.lenses).to_have_text([AT_256])
    dashboard = window.analyze("kept.mlir")  # Its tab hides the first dashboard.
    enter(dashboard, "arg0_dim0", 1000)
    open_tab(dashboard, "Device")
    enter_property(dashboard, BANDWIDTH, 1)
    expect(figure(dashboard, "Predicted time")).to_have_text("2 ms")

    window.reload()
    expect(figure(dashboard, "Predicted time")).to_have_text("2 ms")
    expect(window.lenses).to_have_text([AT_256])
    window.lenses.click()
    expect(dashboard.get_by_role("textbox", name="Register bits", exact=True)).to_have_value("256")
    expect(window.tabs("Insight:")).to_have_count(2)
    expect(window.lenses).to_have_text([AT_256])

    # Closing a dashboard ends its edits.
    window.command("View: Close All Editors")
    window.open("kept.c")
    expect(window.lenses).to_have_text([AT_128])


@pytest.fixture
def shell():
    yield InteractiveShell.instance()
    InteractiveShell.clear_instance()


def test_the_static_dashboard_works_in_the_notebook_editor(window, shell):
    with capture_output() as captured:
        ii.analyze(window.write("waits.mlir", WAITS)).show(static=True)
    output = nbformat.v4.new_output("display_data", captured.outputs[0].data)
    cell = nbformat.v4.new_code_cell("a.show(static=True)", outputs=[output])
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), window.folder / "look.ipynb")
    window.open("look.ipynb")
    dashboard = window.webview.frame_locator('iframe[title="iree-insight"]').locator(".ii")
    open_tab(dashboard, "Memory")
    expect(dashboard.locator(".main-svg").first).to_be_visible()
    expect(dashboard.get_by_role("heading", level=2)).to_have_text("waits.mlir")


def test_a_failed_compile_lists_its_blockers(window):
    window.write("blocked.mlir", sources.UNSUPPORTED)
    window.menu("blocked.mlir", "IREE Insight: Analyze")
    window.status.get_by_role("button", name="List all blockers").click()
    blockers = window.status.get_by_role("listitem")
    expect(blockers).to_contain_text(["acme.twist fails in input", "acme.turn fails in input"])
    expect(blockers.last).to_contain_text("blocked.mlir:3")
    blockers.last.get_by_role("button", name="Open the reproducer").click()
    expect(window.tabs("2-acme.turn.mlir")).to_be_visible()
