"""Reports of real models, opened from `file://` with the network blocked."""

import hashlib
import re

from playwright.sync_api import expect

import iree_insight as ii
from tests.inputs import CASES, PIN, run
from tests.ui import programs
from tests.ui.driving import (
    assert_names_are_literal,
    block,
    click_on,
    column,
    figure,
    open_tab,
    row_count,
)


def test_the_report_of_minilm(open_report, page, minilm, tmp_path):
    report = tmp_path / "r.html"
    pins = [f"--pin={name}={size}" for name, size in PIN.items()]
    run("iree-insight", "report", minilm, *pins, "-o", report)
    assert report.stat().st_size < 2_500_000
    page.set_viewport_size({"width": 700, "height": 1400})
    dashboard = open_report(report)
    expect(figure(dashboard, "Constants")).to_have_text("85.52 MiB")
    expect(figure(dashboard, "Dispatches")).to_have_text("100")
    expect(block(dashboard, "headline")).to_contain_text("13 executables")
    expect(figure(dashboard, "Constants")).to_have_attribute("title", "89,671,680 B")

    for name in dashboard.get_by_role("tab").all_inner_texts():
        open_tab(dashboard, name)
        expect(dashboard.get_by_role("tabpanel", name=name)).not_to_be_empty()
        charts = dashboard.locator(".ii-chart")
        expect(charts.filter(has=page.locator(".main-svg"))).to_have_count(charts.count())
        expect(dashboard.locator("[data-tone=error]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 700, name
    open_tab(dashboard, "Compiler")
    digest = hashlib.sha256(minilm.read_bytes()).hexdigest()
    expect(block(dashboard, "provenance")).to_contain_text(re.compile(f"{digest}.*--iree-.*3\\."))

    open_tab(dashboard, "Commands")
    expect(block(dashboard, "by-kind").locator(".ytick").first).to_have_text("matmul")
    click_on(block(dashboard, "by-kind").locator(".point").first)
    # Each of six layers has three projections, two attention products and three dense layers.
    expect(row_count(dashboard, "commands")).to_have_text("48 of 100 rows")
    expect(block(dashboard, "source")).to_contain_text("MatMul")


def test_a_row_opens_its_allocation_and_shows_its_line(open_report, tmp_path):
    path = CASES / "stream/pad_concat.mlir"
    dashboard = open_report(ii.analyze(path).to_html(tmp_path / "r.html"))
    open_tab(dashboard, "Memory")
    # The result has 48 rows of 128 floats, and the padded operand 32.
    own = (
        block(dashboard, "alive").get_by_role("row").filter(has_text=re.compile("results|scratch"))
    )
    expect(own).to_have_text([re.compile("24.00 KiB"), re.compile("16.00 KiB")])
    expect(block(dashboard, "slab")).to_contain_text("external, 24.00 KiB")
    own.last.click()
    expect(block(dashboard, "slab")).to_contain_text("transient, 16.00 KiB")
    expect(column(dashboard, "uses", 2)).to_have_text(["write", "write", "read"])
    line = block(dashboard, "source").locator("[aria-current=true]")
    number = int(line.get_attribute("data-line"))
    expect(line).to_have_text(path.read_text().splitlines()[number - 1].strip())


def test_names_that_look_like_markup_show_literally(open_report, page, tmp_path):
    a = ii.analyze(programs.hostile(tmp_path)).at(dims={programs.DIM: 4})
    assert_names_are_literal(open_report(a.to_html(tmp_path / "r.html")))
    assert page.title().startswith(programs.FILE)

    unbound = a.at(dims={programs.DIM: None})
    page.set_content(unbound._repr_mimebundle_()[0]["text/html"])
    expect(page.locator("body")).to_contain_text(programs.FILE)
    expect(page.locator("body")).to_contain_text(f"depends on {programs.DIM}")
    expect(page.locator("img")).to_have_count(0)


def test_the_report_of_quantized_minilm_stays_small(quantized_minilm, tmp_path):
    report = ii.analyze(quantized_minilm, pin=PIN).to_html(tmp_path / "r.html")
    assert report.stat().st_size < 2_500_000
