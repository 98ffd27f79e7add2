"""A dashboard's state in real JupyterLab: saved, reloaded, exported, and with its kernel gone."""

import json
import re
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from iree_insight.ui.core import notebook as outputs
from tests.inputs import CASES
from tests.ui.driving import block, figure, open_tab

BATCH = str(CASES / "stream/dynamic_batch.mlir")
START = f"import iree_insight as ii\na = ii.analyze({BATCH!r}).at(dims={{'arg0_dim0': 8}})"
# A row of the batch has 256 + 512 + 64 floats, and the two weights take 640 KiB.
NEEDED = {8: "666.00 KiB", 12: "679.00 KiB"}


def path_of(lab, page):
    return lab.folder / page.evaluate("jupyterapp.shell.currentWidget.context.path")


def saved_with_ctrl_s(page, path, wanted):
    """Presses the keys once, and waits for the file to have `wanted`."""
    deadline = time.monotonic() + 60
    page.keyboard.press("Control+s")
    while wanted not in (text := path.read_text()):
        assert time.monotonic() < deadline
        page.wait_for_timeout(50)
    return text


def run_cell(page, index):
    """Returns once the cell has run."""
    cell = page.locator(".jp-Cell").nth(index)
    prompt, editor = cell.locator(".jp-InputPrompt"), cell.locator(".cm-content")
    before = prompt.inner_text()
    editor.click()
    editor.press("Control+Enter")
    expect(prompt).not_to_have_text(re.compile(rf"\*|{re.escape(before)}"))


def type_budget(dashboard, text):
    open_tab(dashboard, "Memory")
    dashboard.get_by_role("textbox", name="Memory budget").click()
    dashboard.page.keyboard.press("Control+a")
    dashboard.page.keyboard.type(f"{text}\n")


def copies_of_the_script(text):
    return text.count(f"{outputs.global_name()} ??=")


def test_edits_outlive_a_reload_and_the_kernel(run_notebook, lab, page, tmp_path):
    errors = []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda line: "Cannot send" in line.text and errors.append(line.text))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    notebook = run_notebook(f"{START}\nw = a.widget()\na", "a.at(dims={'arg0_dim0': 1})")
    dashboard, path = notebook.dashboard, path_of(lab, page)
    needed, slider = figure(dashboard, "Memory needed").first, dashboard.get_by_role("slider").first

    open_tab(dashboard, "Device")
    dashboard.get_by_role("button", name="Measure", exact=True).click()
    expect(dashboard.get_by_role("button", name="Measure again")).to_be_visible(timeout=120_000)
    measured = figure(dashboard, "Measured time").inner_text()
    slider.press("ArrowRight")
    expect(figure(dashboard, "Measured time")).to_have_text("not measured")
    slider.press("ArrowLeft")
    expect(figure(dashboard, "Measured time")).to_have_text(measured)
    slider.press("ArrowRight")
    expect(needed).to_have_text(NEEDED[12])

    # In command mode these letters would add, cut and convert cells.
    open_tab(dashboard, "Memory")
    page.keyboard.type("abxm")
    budget = dashboard.get_by_role("textbox", name="Memory budget")
    budget.click()
    page.keyboard.type("abxmdd")
    page.keyboard.press("Control+a")
    page.keyboard.type("3MiB\n")
    text = saved_with_ctrl_s(page, path, "3.00 MiB")
    assert [cell["cell_type"] for cell in json.loads(text)["cells"]] == ["code", "code"]
    assert copies_of_the_script(text) == 1

    with page.expect_download() as download:
        dashboard.get_by_role("button", name="Export", exact=True).click()
    assert download.value.suggested_filename == "dynamic_batch.html"
    download.value.save_as(tmp_path / "export.html")
    dashboard.get_by_role("button", name="Copy as Python").click()
    expect(dashboard.get_by_role("region", name="Python")).to_contain_text("Copied.")
    assert "dims={'arg0_dim0': 12}" in page.evaluate("navigator.clipboard.readText()")

    def assert_as_left(dashboard):
        expect(figure(dashboard, "Memory needed").first).to_have_text(NEEDED[12])
        expect(dashboard.get_by_role("tab", selected=True)).to_have_text("Memory")
        expect(block(dashboard, "fit")).to_contain_text("3.00 MiB")

    page.reload()
    expect(dashboard.get_by_role("button", name="Export", exact=True)).to_be_visible(timeout=60_000)
    assert_as_left(dashboard)

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(dashboard.get_by_role("button", name="Copy as Python")).to_have_count(0)
    assert_as_left(dashboard)
    with page.expect_download() as download:
        dashboard.get_by_role("button", name="Export", exact=True).click()
    download.value.save_as(tmp_path / "restarted.html")
    open_tab(dashboard, "Commands")
    expect(block(dashboard, "commands")).to_be_visible()
    assert [error for error in errors if "Cannot send" in error] == []

    page.reload()
    expect(page.locator(".jp-OutputArea .ii")).to_have_count(2, timeout=60_000)
    assert_as_left(dashboard)
    expect(page.get_by_text("model not found").locator("visible=true")).to_have_count(0)

    convert = [sys.executable, "-m", "nbconvert", "--to=html", f"--output-dir={tmp_path}", path]
    subprocess.run(convert, check=True, capture_output=True)
    offline = page.context.browser.new_context(offline=True)
    other = offline.new_page()
    for name in (f"{path.stem}.html", "export.html", "restarted.html"):
        other.goto((tmp_path / name).as_uri())
        assert_as_left(other.locator(".ii").first)
    offline.close()


def test_the_saved_copy_follows_edits_across_a_reload(run_notebook, lab, page):
    notebook = run_notebook(f"{START}\na", "if 'again' in dir(): display(a)\nagain = True")
    dashboard, path = notebook.dashboard, path_of(lab, page)
    saved_with_ctrl_s(page, path, '"execution_count": 2')

    # An edit that the file does not have when the page is reloaded.
    type_budget(dashboard, "3MiB")
    page.wait_for_function(
        "jupyterapp.shell.currentWidget.context.model.toString().includes('3.00 MiB')"
    )
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    expect(block(dashboard, "fit")).to_contain_text("3.00 MiB", timeout=60_000)
    assert "3.00 MiB" not in path.read_text()
    open_tab(dashboard, "Memory")
    saved_with_ctrl_s(page, path, "3.00 MiB")

    type_budget(dashboard, "5MiB")
    assert "3.00 MiB" not in saved_with_ctrl_s(page, path, "5.00 MiB")

    # The cell that held the script gives it up, though it was run before the reload.
    run_cell(page, 1)
    expect(page.locator(".jp-OutputArea .ii")).to_have_count(2)
    assert copies_of_the_script(saved_with_ctrl_s(page, path, '"execution_count": 3')) == 1

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.reload()
    expect(block(dashboard, "fit")).to_contain_text("5.00 MiB", timeout=60_000)


@pytest.mark.parametrize("closed", [False, True], ids=["an unsaved dashboard", "a closed one"])
def test_the_script_is_saved_once_after_a_reload(closed, run_notebook, lab, page):
    later = "if 'again' in dir(): display(a)"
    notebook = run_notebook(f"{START}\nw = a.widget()\nw", later, f"{later}\nagain = True")
    path = path_of(lab, page)
    saved_with_ctrl_s(page, path, '"execution_count": 3')
    if not closed:
        run_cell(page, 1)
        expect(page.locator("[data-ii-live]")).to_have_count(2)
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    expect(page.locator("[data-ii-live]")).to_have_count(1, timeout=60_000)
    if closed:
        notebook.python("w.close()")
        expect(page.locator("[data-ii-live]")).to_have_count(0)

    run_cell(page, 2)
    expect(page.locator(".jp-Cell").nth(2).locator("[data-ii-live]")).to_have_count(1)
    text = saved_with_ctrl_s(page, path, f'"execution_count": {4 if closed else 5}')
    assert copies_of_the_script(text) == 1


def test_outputs_that_a_run_has_cleared_get_no_updates(run_notebook, page):
    notebook = run_notebook(f"{START}\nw = a.widget()", "w")
    for count in (3, 4):
        run_cell(page, 1)
        expect(page.locator(".jp-InputPrompt").nth(1)).to_have_text(f"[{count}]:")
        expect(page.locator("[data-ii-live]")).to_have_count(1)
    page.evaluate(
        """() => {
            window.updated = new Set();
            const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
            kernel.iopubMessage.connect((_, { header, content }) => {
                if (header.msg_type === "update_display_data") {
                    updated.add(content.metadata.iree_insight_output);
                }
            });
        }"""
    )
    type_budget(notebook.dashboard, "3MiB")
    page.wait_for_function(
        "jupyterapp.shell.currentWidget.context.model.toString().includes('3.00 MiB')"
    )
    assert page.evaluate("updated.size") == 1


def test_a_sweep_takes_edits_and_every_output_follows_the_theme(run_notebook, lab, page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    notebook = run_notebook(
        f"{START}\ns = ii.sweep({BATCH!r}, {{'arg0_dim0': [8, 12]}})\nw = s.widget()\ns",
        "a.show(static=True)",
        "if 'again' not in dir(): display(a)\nagain = True",
    )
    dashboard = notebook.dashboard
    block(dashboard, "command").get_by_role("button", name="Copy").click()
    expect(block(dashboard, "command")).to_contain_text("Copied.")
    copied = page.evaluate("navigator.clipboard.readText()")
    notebook.until(f"s.command() == {copied!r}")

    block(dashboard, "points").get_by_role("gridcell", name="arg0_dim0=12").click()
    expect(figure(dashboard, "Memory needed").first).to_have_text(NEEDED[12])
    type_budget(dashboard, "1MiB")
    # 640 KiB of weights leave 384 KiB, for 118 rows of 3.25 KiB.
    dashboard.get_by_role("button", name="Set arg0_dim0 to 118").click()
    notebook.until("w.result[1].dims == {'arg0_dim0': 118} and w.result[0].dims == s[0].dims")
    dashboard.get_by_role("button", name="Reset the point").click()
    notebook.until("w.result[1].dims == s[1].dims")
    notebook.python("setattr(w, 'state', {})")
    expect(dashboard.get_by_role("tab", selected=True)).to_have_text("Sweep")

    static = page.frame_locator("iframe.ii-frame").locator(".ii")
    expect(static).to_have_attribute("data-theme", "light")
    notebook.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(static).to_have_attribute("data-theme", "dark")
    notebook.command("apputils:change-theme", theme="JupyterLab Light")
    expect(static).to_have_attribute("data-theme", "light")

    # The last cell holds the script. Run again it shows nothing, so an earlier cell takes over.
    # A change of theme ends after the colours have changed, and may still move the cells.
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    run_cell(page, 2)
    expect(page.locator(".jp-OutputArea .ii")).to_have_count(1)
    text = saved_with_ctrl_s(page, path_of(lab, page), '"execution_count": 4')
    assert copies_of_the_script(text) == 1
