"""Typing, searching, filtering and selecting in the demo's dashboard, in one JupyterLab kernel.

The tests press keys and click as a person does. None leaves a box but by clicking on its next step.
"""

import csv
import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.inputs import CASES
from tests.ui.driving import block, click_on, column, figure, open_tab, property_box, row_count
from tests.ui.programs import FUNCTIONS

_SETUP = f"""
import iree_insight as ii
from IPython.display import display
from iree_insight import demo
a = ii.analyze(demo.source()).at(dims={{"sequence_length": 128}})
two = ii.analyze({str(CASES / "memory/cache_argument.mlir")!r})
functions = ii.analyze({FUNCTIONS!r})
slot = display(a.widget(), display_id=True)
"""
AS_SEEN = """(cells) => cells.map((cell) => cell.scrollWidth > cell.clientWidth ? "cut" :
    [...cell.querySelector("bdi").childNodes].map((one) => one.data ?? "…").join(""))"""
FIND = "Find the largest that fits"


@pytest.fixture(scope="module")
def notebook(lab, browser):
    context = browser.new_context(viewport={"width": 1400, "height": 1400})
    page = context.new_page()
    yield lab.run(page, _SETUP)
    page.evaluate("() => jupyterapp.serviceManager.sessions.shutdownAll()")
    context.close()


@pytest.fixture
def show(notebook):
    """Replaces the dashboard with a fresh one, `w`, of an analysis in the kernel."""

    def show_(name="a", tab="Memory"):
        notebook.page.set_viewport_size({"width": 1400, "height": 1400})
        old = notebook.dashboard.element_handle()
        notebook.python(f"slot.update(w := {name}.at().widget())")
        old.wait_for_element_state("hidden")
        open_tab(notebook.dashboard, tab)
        return notebook.dashboard

    return show_


def type_in(box, text):
    box.click(click_count=3)
    box.page.keyboard.type(text)


@contextmanager
def busy_kernel(notebook, flag):
    """The kernel answers nothing until the block ends."""
    code = f"import os, time\nwhile not os.path.exists({str(flag)!r}): time.sleep(0.02)"
    notebook.page.evaluate(
        """(code) => void jupyterapp.shell.currentWidget.sessionContext.session.kernel
            .requestExecute({ code, silent: true })""",
        code,
    )
    try:
        yield
    finally:
        flag.touch()


def rows(dashboard, id):
    return block(dashboard, id).locator("[role=row]:not(.ii-columns)")


def test_a_click_on_the_button_searches_with_the_typed_budget(show, notebook):
    dashboard = show()
    budget, find = dashboard.get_by_label("Memory budget"), dashboard.get_by_text(FIND)
    type_in(budget, "lots")
    find.click(delay=300)
    expect(dashboard.get_by_role("alert")).to_contain_text("'lots' is not a size")
    open_tab(dashboard, "Layers")
    open_tab(dashboard, "Memory")
    expect(budget).to_have_value("lots")

    type_in(budget, "1,5GB")
    find.click(delay=300)
    expect(budget).to_have_value("1.40 GiB")
    size = int(notebook.python("a.largest_fit('sequence_length', 1_500_000_000)"))
    expect(dashboard.get_by_role("button", name="Set sequence")).to_contain_text(f"to {size:,}")


def test_the_button_alone_searches_with_the_memory_of_the_device(show):
    dashboard = show()
    dashboard.get_by_text(FIND).click()
    expect(dashboard.get_by_role("button", name="Set sequence_length to")).to_be_visible()


def test_what_grows_and_half_typed_text_outlast_other_edits(show, notebook):
    dashboard = show("two")
    vary, budget = (
        dashboard.get_by_label("Dimension that grows"),
        dashboard.get_by_label("Memory budget"),
    )
    vary.select_option("*")
    type_in(dashboard.get_by_role("textbox", name="arg1_dim1"), "1,024")
    type_in(budget, "4")
    notebook.until("w.shapes['arg1_dim1'] == 1024")
    notebook.python("setattr(w, 'shapes', {'arg2_dim0': 1024})")
    expect(dashboard.get_by_role("textbox", name="arg2_dim0")).to_have_value("1024")
    notebook.page.keyboard.type("MiB")
    dashboard.get_by_text(FIND).click()
    expect(budget).to_have_value("4.00 MiB")
    expect(vary).to_have_value("*")


def test_a_property_reads_a_decimal_comma_when_another_tab_is_clicked(show, notebook):
    dashboard = show(tab="Device")
    type_in(property_box(dashboard, "MEMORY_SIZE_IN_BYTES"), "1,5GB")
    open_tab(dashboard, "Memory")
    expect(dashboard.get_by_label("Memory budget")).to_have_value("1.40 GiB")
    assert notebook.python("w.device['MEMORY_SIZE_IN_BYTES']") == "1500000000"


def test_the_hosts_styles_do_not_reach_the_dashboard(show, notebook):
    dashboard = show(tab="Graph")
    dashboard.locator(".ii-unit[data-role=argument]").first.click()
    term = dashboard.get_by_role("complementary").locator("dt").first
    style = "(it) => ['float', 'color', 'letterSpacing'].map((key) => getComputedStyle(it)[key])"
    before = term.evaluate(style)
    rules = "* { letter-spacing: 3px !important } dt { float: left; color: red !important }"
    added = notebook.page.add_style_tag(content=rules)
    assert term.evaluate(style) == before and before[0] == "none"
    added.evaluate("(it) => it.remove()")


def test_a_tab_never_shows_the_figures_of_other_shapes(show, notebook, tmp_path):
    dashboard = show(tab="Overview")
    type_in(dashboard.get_by_role("textbox", name="sequence_length"), "64\n")
    expect(dashboard).to_have_attribute("aria-busy", "false", timeout=60_000)
    with busy_kernel(notebook, tmp_path / "go"):
        open_tab(dashboard, "Memory")
        expect(dashboard.get_by_role("tabpanel")).to_contain_text("Working out this tab")
    needed = figure(block(dashboard, "headline"), "Memory needed").inner_text()
    expect(block(dashboard, "resident")).to_contain_text(needed)


def test_the_source_is_that_of_the_selection_in_this_tab(show):
    dashboard = show(tab="Commands")
    source = block(dashboard, "source")
    rows(dashboard, "commands").first.click()
    expect(source).to_contain_text("/embeddings/Gather")
    open_tab(dashboard, "Constants")
    expect(source).to_contain_text("Select a row")
    rows(dashboard, "const_eval").first.click()
    expect(source).to_contain_text("/head/")
    open_tab(dashboard, "Commands")
    expect(source).to_contain_text("/embeddings/Gather")
    expect(dashboard.get_by_role("row", selected=True)).to_contain_text("gather")
    type_in(dashboard.get_by_label("Search Commands"), "softmax")
    expect(source).to_contain_text("Select a row")


def test_search_finds_what_a_cell_shows_and_stays_with_the_sort(show, notebook):
    dashboard = show(tab="Constants")
    table = block(dashboard, "constants")
    count = notebook.python("int((a.constants['bytes'] == 256 * 1024).sum())")
    type_in(table.get_by_role("searchbox"), "256.00 KiB")
    expect(column(dashboard, "constants", 2)).to_have_text(["256.00 KiB"] * int(count))
    for _ in range(2):
        table.get_by_role("button", name="Name").click()
    names = column(dashboard, "constants", 1).all_text_contents()
    assert names == sorted(names, reverse=True) != []
    open_tab(dashboard, "Memory")
    open_tab(dashboard, "Constants")
    expect(table.get_by_role("searchbox")).to_have_value("256.00 KiB")
    expect(column(dashboard, "constants", 1)).to_have_text(names)


def test_charts_tables_totals_and_csv_follow_the_layer(show, notebook):
    dashboard = show(tab="Commands")
    mine = "query('layer.str.startswith(\"encoder/layer.1\")', engine='python')"
    count = int(notebook.python(f"len(a.commands.{mine})"))
    size = int(notebook.python(f"int(a.constants.{mine}['bytes'].sum())"))
    click_on(block(dashboard, "by-layer").locator(".point").nth(2))
    expect(row_count(dashboard, "commands")).to_contain_text(f"{count} of ")
    ends = block(dashboard, "by-layer").locator(".annotation-text")
    expect(ends).to_have_text(["0", "0", str(count), "0"])
    ends = block(dashboard, "by-kind").locator(".annotation-text")
    assert sum(map(int, ends.all_text_contents())) == count
    for tab in ("Layers", "Kernels"):
        open_tab(dashboard, tab)
        expect(dashboard.locator(".ii-totals")).to_contain_text(f"Dispatches {count}")
    with notebook.page.expect_download() as download:
        dashboard.get_by_role("button", name="Save Kernels as CSV").click()
    saved = csv.DictReader(download.value.path().read_text().splitlines())
    assert sum(int(row["dispatches"]) for row in saved) == count
    open_tab(dashboard, "Constants")
    expect(block(dashboard, "constants").get_by_title(f"{size:,} B", exact=True)).to_be_visible()
    expect(block(dashboard, "treemap").locator(".slice").first).to_contain_text("layer.1")
    expect(block(dashboard, "bridge")).to_have_attribute("data-whole", "true")


def test_figures_that_differ_say_why(show, notebook):
    dashboard = show(tab="Overview")
    net = int(notebook.python("int(a.bridge['bytes'].iloc[-1] - a.bridge['bytes'].iloc[0])"))
    grown = f"{net / 1024:.2f} KiB"
    card = dashboard.get_by_role("article", name="Widened constants")
    expect(card).to_contain_text(re.compile(f"768.00 KiB.*{grown}"))
    open_tab(dashboard, "Constants")
    expect(block(dashboard, "bridge")).to_contain_text(f"+{grown} in all")
    # 128 × 2,048 elements, from one byte each to four.
    expect(block(dashboard, "grown")).to_contain_text("adds 768.00 KiB")
    open_tab(dashboard, "Commands")
    expect(block(dashboard, "commands")).to_contain_text("commands can share a kernel")


def test_details_are_beside_the_row_or_directly_below_its_table(show, notebook):
    dashboard = show(tab="Constants")
    table, detail = block(dashboard, "constants"), dashboard.locator(".ii-detail")
    rows(dashboard, "constants").nth(1).click()
    expect(block(dashboard, "source").get_by_role("figure")).to_be_visible()
    left, right = table.bounding_box(), detail.bounding_box()
    assert right["x"] > left["x"] + left["width"]
    assert right["y"] == pytest.approx(left["y"], abs=20)

    notebook.page.set_viewport_size({"width": 700, "height": 1400})
    notebook.page.wait_for_function("(it) => it.clientWidth < 700", arg=dashboard.element_handle())
    above, below = table.bounding_box(), detail.bounding_box()
    assert 0 < below["y"] - above["y"] - above["height"] < 20


def test_cut_names_still_differ_and_times_have_one_precision(show, notebook):
    dashboard = show(tab="Constants")
    notebook.page.set_viewport_size({"width": 700, "height": 1400})
    type_in(block(dashboard, "constants").get_by_role("searchbox"), "feed_forward weight")
    names = column(dashboard, "constants", 1)
    expect(names.first.locator(".ii-elided").first).to_be_attached()
    seen = names.evaluate_all(AS_SEEN)
    assert len(set(seen)) == len(seen) > 3
    assert "cut" not in seen

    open_tab(dashboard, "Device")
    one_time = re.compile(r"^\S+ [mµ]s$")  # An interval has two.
    times = block(dashboard, "kernel-times").get_by_role("gridcell", name=one_time)
    times.first.wait_for()
    digits = {len(re.sub(r"\D", "", text)) for text in times.all_text_contents()}
    assert digits == {3}


def test_a_table_follows_a_slider_in_view_or_not_and_stays_scrolled(show, notebook):
    dashboard = show(tab="Commands")
    grid = block(dashboard, "commands").get_by_role("grid")
    grid.hover()
    notebook.page.mouse.wheel(0, 112)
    expect(grid).to_have_js_property("scrollTop", 112)
    for height, in_view in ((1400, True), (400, False)):
        notebook.page.set_viewport_size({"width": 1400, "height": height})
        slider = dashboard.get_by_role("slider", name="sequence_length")
        slider.scroll_into_view_if_needed()
        assert (grid.bounding_box()["y"] < height) == in_view
        before = grid.text_content()
        slider.press("ArrowRight")
        expect(grid).not_to_have_text(before)
        expect(grid).to_have_js_property("scrollTop", 112)


def test_cut_sources_differ_where_only_a_middle_word_does(show, notebook):
    dashboard = show(tab="Commands")
    notebook.page.set_viewport_size({"width": 700, "height": 1400})
    type_in(block(dashboard, "commands").get_by_role("searchbox"), "LayerNormalization")
    cells = rows(dashboard, "commands").locator("[role=gridcell]:last-child:has(bdi)")
    expect(cells.first.locator(".ii-elided").first).to_be_attached()
    seen = dict(zip(cells.all_text_contents(), cells.evaluate_all(AS_SEEN), strict=True))
    assert len(set(seen.values())) == len(seen) > 3
    assert "cut" not in seen.values()


def test_a_row_that_another_function_moves_keeps_its_source(show):
    dashboard = show("functions", tab="Commands")
    rows(dashboard, "commands").first.click()
    source = block(dashboard, "source").locator("figcaption code")
    label = source.inner_text()
    dashboard.get_by_role("combobox", name="Function").select_option("repeat")
    expect(dashboard.get_by_role("slider")).to_have_count(0)
    expect(rows(dashboard, "commands").first).to_have_attribute("aria-selected", "false")
    expect(source).to_have_text(label)
