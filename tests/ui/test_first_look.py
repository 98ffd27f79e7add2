"""The widget in real JupyterLab: the first notebook, and names that look like markup."""

from pathlib import Path

from playwright.sync_api import expect

from tests.ui import programs
from tests.ui.driving import (
    assert_names_are_literal,
    block,
    click_treemap,
    column,
    drag,
    figure,
    open_tab,
    row_count,
)

NOTEBOOK = Path(__file__).parents[2] / "notebooks/1_first_look.ipynb"

# From here on, the kernel records each process that it starts.
WATCH = """(started := []), __import__("sys").addaudithook(
    lambda event, _: event in ("subprocess.Popen", "os.fork") and started.append(event))"""


def test_the_first_notebook(run_notebook, page):
    notebook = run_notebook(NOTEBOOK)
    dashboard = notebook.dashboard
    expect(page.locator(".jp-OutputArea .ii")).to_have_count(2)
    opens_on = dashboard.get_by_role("tab", selected=True).inner_text()
    assert f"opens on **{opens_on}**" in NOTEBOOK.read_text("utf-8")
    for one in page.locator(".jp-OutputArea .ii").all():  # Each generates its code first.
        expect(one).to_contain_text("estimated from the code", timeout=120_000)
    _click_the_treemap(notebook)
    _drag_the_slider(notebook)
    _give_a_budget(notebook)

    notebook.python("setattr(a.widget(), 'shapes', {'sequence_length': 77})")
    expect(dashboard.get_by_role("textbox", name="sequence_length")).to_have_value("77")
    notebook.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(dashboard).to_have_attribute("data-theme", "dark")


def _click_the_treemap(notebook):
    dashboard, rows = notebook.dashboard, notebook.python("len(a.constants)")
    open_tab(dashboard, "Constants")
    expect(row_count(dashboard, "constants")).to_have_text(f"{rows} rows")
    click_treemap(dashboard, "embeddings.token.weight")
    expect(row_count(dashboard, "constants")).to_contain_text(f" of {rows} rows")
    expect(column(dashboard, "constants", 1).first).to_have_text("embeddings.token.weight")
    expect(block(dashboard, "source")).to_contain_text("/embeddings/Gather")
    notebook.until("'embeddings.token.weight' in a.widget().selection.values()")


def _drag_the_slider(notebook):
    dashboard = notebook.dashboard
    peak = figure(block(dashboard, "headline"), "Memory needed")
    open_tab(dashboard, "Memory")
    before = peak.inner_text()
    notebook.python(WATCH)
    drag(dashboard.get_by_role("slider", name="sequence_length"), 0.7)
    size = int(dashboard.get_by_role("textbox", name="sequence_length").input_value())
    assert size > 128
    want = notebook.python(f"int(a.at(dims={{'sequence_length': {size}}}).resident.required_bytes)")
    expect(peak).to_have_attribute("title", f"{int(want):,} B")
    assert peak.inner_text() != before
    expect(block(dashboard, "timeline")).to_contain_text(f"needs {peak.inner_text()}")
    notebook.until(f"a.widget().shapes == {{'sequence_length': {size}}}")
    assert notebook.python("started") == "[]"


def _give_a_budget(notebook):
    dashboard = notebook.dashboard
    box = dashboard.get_by_role("textbox", name="Memory budget")
    box.fill("lots")
    box.press("Enter")
    expect(dashboard.get_by_role("alert")).to_contain_text("'lots' is not a size")
    box.fill("64MiB")
    box.press("Enter")
    fit = int(notebook.python("model.largest_fit('sequence_length', '64MiB')"))
    dashboard.get_by_role("button", name=f"Set sequence_length to {fit:,}").click()
    expect(dashboard.get_by_role("textbox", name="sequence_length")).to_have_value(str(fit))
    expect(dashboard.get_by_role("alert")).to_have_count(0)


def test_names_that_look_like_markup_show_literally_in_the_widget(run_notebook, tmp_path):
    path, dims = str(programs.hostile(tmp_path)), {programs.DIM: 4}
    notebook = run_notebook(f"import iree_insight as ii\nii.analyze({path!r}).at(dims={dims!r})")
    assert_names_are_literal(notebook.dashboard)
