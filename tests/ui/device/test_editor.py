"""The editor in Chromium: live in JupyterLab, and read-only in a report."""

import re

import pytest
from playwright.sync_api import expect

import iree_insight as ii
from tests.matrix.llvm import ARM, MATRIX
from tests.ui.device.sources import BANDWIDTH, BOARD, BRANCHES, HOSTILE, SUM, UNREAD
from tests.ui.driving import block, drag, figure, open_tab
from tests.ui.driving import property_box as box


def enter(dashboard, key, text):
    box(dashboard, key).fill(str(text))
    box(dashboard, key).press("Enter")


def test_the_editor_in_jupyterlab(run_notebook, page, tmp_path):
    """One notebook for all steps, since starting it costs more than they do."""
    notebook = run_notebook(
        "import iree_insight as ii\n"
        f"a = ii.analyze({SUM!r}, device=ii.{BOARD!r}, flags={UNREAD!r})\n"
        "w = a.widget()\nseen = []\nw.observe(lambda change: seen.append(change.new), 'device')\na"
    )
    dashboard = notebook.dashboard
    open_tab(dashboard, "Device")
    predicted = figure(dashboard, "Predicted time")
    expect(predicted).to_have_text("1 ms")
    expect(dashboard.get_by_label("Device", exact=True).last).to_contain_text(HOSTILE)

    # A bandwidth edit changes the predicted time, the roofline and the trait.
    enter(dashboard, BANDWIDTH, 1.5)
    expect(predicted).to_have_text("2 ms")
    expect(figure(dashboard, "Against the baseline")).to_have_text("2.0× slower")
    expect(block(dashboard, "roofline")).to_contain_text("memory 1.5 GB/s")
    assert notebook.python(f"[device[{BANDWIDTH!r}] for device in seen]") == "[1.5]"

    # A bad value shows its message in place, and changes nothing.
    enter(dashboard, BANDWIDTH, -4)
    row = dashboard.get_by_role("group", name=f"Property {BANDWIDTH}")
    expect(row.get_by_role("alert")).to_contain_text("must be a number from")
    expect(dashboard.get_by_role("alert")).to_have_count(1)
    expect(box(dashboard, BANDWIDTH)).to_have_value("-4")
    expect(predicted).to_have_text("2 ms")
    assert notebook.python("len(seen)") == "1"

    # A drag moves the figures, and one Undo takes all of it back.
    drag(dashboard.get_by_role("slider", name=BANDWIDTH), 0.25)
    expect(box(dashboard, BANDWIDTH)).not_to_have_value("-4")
    expect(dashboard.get_by_role("alert")).to_have_count(0)
    dashboard.get_by_role("button", name="Undo").click()
    expect(predicted).to_have_text("2 ms")

    # Python sets the trait. What is saved loads again after a reset.
    notebook.python(f"setattr(w, 'device', w.device.replace({BANDWIDTH}=6))")
    expect(predicted).to_have_text("500 µs")
    with page.expect_download() as download:
        dashboard.get_by_role("button", name="Save JSON").click()
    saved = tmp_path / download.value.suggested_filename
    download.value.save_as(saved)
    assert ii.SystemDesc.read(saved)[0] == BOARD.replace(**{BANDWIDTH: 6})
    dashboard.get_by_role("button", name="Reset").click()
    expect(predicted).to_have_text("1 ms")
    dashboard.locator("input[type=file]").set_input_files(saved)
    expect(predicted).to_have_text("500 µs")

    # Ten quick edits, each of which reruns a tool, end on the last one's result.
    dashboard.locator("summary", has_text="Canonicalizer").click()
    enter(dashboard, "CANONICALIZER_MAX_ITERS", 1)
    expect(block(dashboard, "canonical")).to_contain_text("before converging", timeout=60_000)
    block(dashboard, "canonical").evaluate(
        """(old) => new MutationObserver(() => window.dimmed ||= old.matches(".ii-outdated"))
            .observe(old, { attributes: true })"""
    )
    for rewrites in (10, 9, 8, 7, 6, 5, 4, 2, 1, 3):
        enter(dashboard, "CANONICALIZER_MAX_NUM_REWRITES", rewrites)
    expect(dashboard).to_have_attribute("aria-busy", "false", timeout=60_000)
    expect(block(dashboard, "canonical-ops")).to_contain_text(f"scf.if{BRANCHES} → {BRANCHES - 3}")
    assert page.evaluate("window.dimmed")
    assert notebook.python("w.device['CANONICALIZER_MAX_NUM_REWRITES']") == "3"
    expect(dashboard.locator("img")).to_have_count(0)


@pytest.fixture(scope="module")
def notebook(lab, browser):
    """One kernel for the tests below, each of which has a dashboard of its own."""
    context = browser.new_context(viewport={"width": 1400, "height": 1400})
    page = context.new_page()
    yield lab.run(
        page,
        f"import iree_insight as ii\nsource, board = {SUM!r}, ii.{BOARD!r}\n"
        "a = ii.analyze(source)\na",
        "bare = ii.analyze(source, device=ii.DeviceDesc(0, 'CPU'))\nbare",
        "slow, fast = board, board.replace(MEMORY_BANDWIDTH_IN_GB_PER_S=6)\n"
        "ii.compare(ii.analyze(source, device=slow), ii.analyze(source, device=fast))",
        f"m = ii.matrix_remarks({str(MATRIX / 'tall.c')!r}, target={ARM!r})\nm",
    )
    page.evaluate("() => jupyterapp.serviceManager.sessions.shutdownAll()")
    context.close()


def device_tab(notebook, number):
    """The Device tab of that cell's dashboard, with no edits."""
    dashboard = notebook.page.locator(".jp-OutputArea .ii").nth(number)
    expect(dashboard).to_be_visible(timeout=120_000)
    open_tab(dashboard, "Device")
    if button(dashboard, "Reset").is_enabled():
        button(dashboard, "Reset").click()
        expect(button(dashboard, "Reset")).to_be_disabled()
    expect(dashboard).to_have_attribute("aria-busy", "false", timeout=60_000)
    return dashboard


def button(dashboard, name):
    return dashboard.get_by_role("button", name=name, exact=True)


def tile(dashboard, label):
    return dashboard.get_by_role("listitem", name=label, exact=True)


def picker(dashboard):
    return dashboard.get_by_role("combobox", name="Device", exact=True)


def type_over(dashboard, key, text):
    """Types in place of what a box holds. A newline in the text is the Enter key."""
    box(dashboard, key).click(click_count=3)
    dashboard.page.keyboard.type(text)


def test_a_measurement_is_marked_once_the_cores_change(notebook):
    dashboard = device_tab(notebook, 0)
    button(dashboard, "Measure").click()
    expect(block(dashboard, "accuracy")).to_be_visible(timeout=120_000)
    measured = figure(dashboard, "Measured time").inner_text()
    type_over(dashboard, "NUM_CORES", "99\n")
    expect(figure(dashboard, "Measured time")).to_have_text("other settings")
    expect(tile(dashboard, "Measured time")).to_contain_text(
        re.compile(rf"{measured} with \d+ cores?, not 99")
    )
    expect(block(dashboard, "accuracy")).to_have_count(0)
    expect(button(dashboard, "Fit the device to it")).to_have_count(0)
    button(dashboard, "Undo").click()
    expect(figure(dashboard, "Measured time")).to_have_text(measured)
    expect(button(dashboard, "Fit the device to it")).to_be_visible()


def test_a_preset_names_the_baseline_and_keeps_its_marks(notebook):
    dashboard = device_tab(notebook, 0)
    host = picker(dashboard).inner_text()
    dashboard.get_by_label("Add a device").select_option("cortex-a76")
    expect(tile(dashboard, "Against the baseline")).to_contain_text(f"another device, {host}")
    expect(tile(dashboard, "Effect of your edits")).to_have_count(0)
    marked = dashboard.locator(".ii-name small", has_text="assumed")
    count = marked.count()
    type_over(dashboard, "Description", "my Pi")
    type_over(dashboard, BANDWIDTH, "1\n")
    expect(picker(dashboard)).to_contain_text("my Pi")
    expect(figure(dashboard, "Effect of your edits")).to_contain_text("slower")
    expect(marked).to_have_count(count)
    assert count > 25  # The efficiencies, and the preset's own assumptions.


def test_more_bandwidth_is_no_slower_and_an_idle_edit_says_why(notebook):
    dashboard = device_tab(notebook, 1)
    marked = dashboard.locator(".ii-name small", has_text="assumed")
    count, cache = marked.count(), box(dashboard, "L3_CACHE_SIZE_IN_BYTES")
    size = cache.get_attribute("placeholder")
    type_over(dashboard, BANDWIDTH, "25")
    type_over(dashboard, "PEAK_GOPS_I8", "12,5\n")
    expect(dashboard.get_by_role("group", name="Property PEAK_GOPS_I8")).to_contain_text(
        "No effect on the time: the estimate from generated code counts instructions instead."
    )
    expect(figure(dashboard, "Against the baseline")).to_have_text(
        re.compile("^(no change|under|−)")
    )
    expect(marked).to_have_count(count - 2)
    expect(cache).to_have_attribute("placeholder", size)
    assert notebook.python("dict(bare.widget().device.properties)") == repr(
        {BANDWIDTH: 25, "PEAK_GOPS_I8": 12.5}
    )


@pytest.mark.parametrize("format", ["JSON", "DLTI"])
def test_a_saved_system_loads_with_its_chosen_device(notebook, format, tmp_path):
    dashboard, page = device_tab(notebook, 1), notebook.page
    dashboard.get_by_label("Add a device").select_option("SPECIAL")
    expect(picker(dashboard)).to_have_value("1")
    type_over(dashboard, "NUM_CORES", "7")
    with page.expect_download() as download:
        button(dashboard, f"Save {format}").click()
    saved = tmp_path / download.value.suggested_filename
    download.value.save_as(saved)
    button(dashboard, "Reset").click()
    expect(picker(dashboard)).to_have_value("0")
    with page.expect_file_chooser() as chooser:
        button(dashboard, "Load…").click()
    chooser.value.set_files(saved)
    expect(picker(dashboard)).to_have_value("1")
    expect(box(dashboard, "NUM_CORES")).to_have_value("7")


def test_a_comparison_shows_the_devices_and_the_times(notebook):
    dashboard = notebook.page.locator(".jp-OutputArea .ii").nth(2)
    expect(tile(dashboard, "Estimated time")).to_contain_text("1 ms → 500 µs", timeout=120_000)
    button(dashboard, "Estimate from the code").click()
    expect(figure(dashboard, "Estimated time")).to_contain_text("−", timeout=120_000)
    open_tab(dashboard, "Side by side")
    expect(block(dashboard, "causes")).to_contain_text(f"Device's {BANDWIDTH}3 → 6")
    expect(block(dashboard, "figures")).to_contain_text("Estimated time of a call")


def test_the_matrix_controls_show_what_is_applied(notebook):
    dashboard = device_tab(notebook, 3)
    target, ops = dashboard.get_by_role("combobox", name="Target"), block(dashboard, "headline")
    dashboard.get_by_label("Add a device").select_option("a100")
    expect(block(dashboard, "editor").get_by_role("alert")).to_contain_text("no figures for a GPU")
    expect(picker(dashboard)).to_have_text("CPU 0")

    # A run that fails takes the controls back, and does not spoil the next one.
    type_over(dashboard, "TARGET_CPU", "nonesuch\n")
    expect(dashboard.get_by_role("alert")).to_contain_text("nonesuch")
    expect(target).to_have_value(ARM)
    button(dashboard, "On").click()
    # The product is 2 columns of 128 floats, so 64 multiply-adds of 4 lanes.
    expect(figure(ops, "Compute ops")).to_have_text("64")
    expect(button(dashboard, "On")).to_have_attribute("aria-pressed", "true")

    # SSE has half the width of the preset that stands in for an x86 CPU.
    type_over(dashboard, "MAX_VECTOR_WIDTH", "512\n")
    expect(figure(ops, "Compute ops")).to_have_text("16")
    target.select_option("x86_64-linux-gnu:x86-64-v2")
    expect(figure(ops, "Compute ops")).to_have_text("64")
    expect(box(dashboard, "MAX_VECTOR_WIDTH")).to_have_attribute("placeholder", "128")
    expect(dashboard.get_by_role("textbox", name="Register bits")).to_have_value("128")
    button(dashboard, "Rows").click()
    expect(figure(ops, "Compute ops")).to_have_text("256")


def test_a_report_shows_the_whole_description_read_only(open_report, tmp_path):
    system = ii.SystemDesc([BOARD, ii.DeviceDesc(1, "GPU", "<a href=x>", **{"<b>KEY": 7})])
    report = ii.analyze(SUM, device=system).to_html(tmp_path / "sum.html")
    dashboard = open_report(report)
    open_tab(dashboard, "Device")
    editor = block(dashboard, "editor")
    expect(editor.get_by_role("group", name=f"Property {BANDWIDTH}")).to_contain_text("3GB/s")
    editor.locator("summary", has_text="Other properties").click()
    expect(editor.get_by_role("group", name="Property Description")).to_contain_text(HOSTILE)
    expect(block(dashboard, "device-1")).to_have_text("GPU 1 · <a href=x><b>KEY7")
    expect(editor.locator("input:visible, select:enabled")).to_have_count(0)
    expect(dashboard.locator("img, a, b")).to_have_count(0)
    expect(block(dashboard, "roofline").locator(".point")).to_have_count(1)
