"""Reports in Debian's Firefox, driven over Marionette: Playwright needs a build of its own."""

import gc
import re
import shutil
import time
import warnings

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

import iree_insight as ii
from iree_insight import demo
from iree_insight.ui.core.export import render_html
from tests.inputs import CASES
from tests.ui import programs
from tests.ui.toy import toy


class Firefox:
    def __init__(self, client, folder):
        self.client, self.folder = client, folder

    def open(self, report, width=1400):
        """Opens the report of an analysis or of a handler."""
        path = self.folder / f"{time.monotonic_ns()}.html"
        if hasattr(report, "to_html"):
            report.to_html(path)
        else:
            path.write_text(render_html(report), encoding="utf-8")
        self.client.set_window_rect(width=width, height=1400)
        self.client.navigate(path.as_uri())

    def run(self, script, *arguments):
        return self.client.execute_script(f"return {script}", arguments)

    def texts(self, css):
        return self.run("[...document.querySelectorAll(arguments[0])].map(e => e.textContent)", css)

    def until(self, condition):
        return Wait(self.client, timeout=20).until(lambda _: condition())

    def find(self, css, text=""):
        def found():
            matches = [at for at, one in enumerate(self.texts(css)) if text in one]
            return matches and self.client.find_elements(By.CSS_SELECTOR, css)[matches[0]]

        return self.until(found)

    def expect(self, css, texts):
        self.until(lambda: self.texts(css) == texts)

    def tab(self, name):
        self.find("[role=tab]", name).click()

    def click_mark(self, css, text=""):
        """plotly listens on a layer above its marks, and wants a hover first."""
        mark = self.find(css, text)
        self.run("arguments[0].scrollIntoView({block: 'center'})", mark)
        mouse = self.client.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(0, 0, origin=mark).pause(300).click().perform()


# plotly hides a tick that would not fit above or below, and that one has no width.
CUT_LABELS = """[...document.querySelectorAll(".ii-chart .ytick text")].filter((e) => {
  const { left, width } = e.getBoundingClientRect();
  return width > 0 && left < e.closest("svg").getBoundingClientRect().left - 1;
}).map((e) => e.textContent)"""


def cells(table, number):
    return f'[data-block="{table}"] [role=gridcell]:nth-child({number})'


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    path = shutil.which("firefox-esr")
    if path is None:
        pytest.skip("firefox-esr is not on PATH")
    folder = tmp_path_factory.mktemp("firefox")
    prefs = {
        "browser.download.dir": str(folder),
        "browser.download.folderList": 2,
        "browser.download.alwaysOpenPanel": False,
        # Only files and loopback can be reached.
        "network.dns.disabled": True,
    }
    log = str(folder / "firefox.log")
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        # The client leaves a socket open for each try while it waits for Firefox to listen.
        client = Marionette(bin=path, port=0, headless=True, prefs=prefs, gecko_log=log)
        client.start_session()
        gc.collect()
    yield Firefox(client, folder)
    client.quit(in_app=True)
    client.cleanup()


@pytest.mark.parametrize("width", [700, 1400])
def test_every_tab_draws_within_the_window(firefox, width):
    firefox.open(ii.analyze(demo.source()).at(dims={"sequence_length": 128}), width)
    names = firefox.until(lambda: firefox.texts("[role=tab]"))
    assert len(names) == 6
    for name in names:
        firefox.tab(name)
        firefox.find("[role=tabpanel] section")
        firefox.expect(".ii-chart:not(:has(.main-svg)), [data-tone=error]", [])
        assert firefox.run("document.documentElement.scrollWidth") <= width, name
        assert firefox.run(CUT_LABELS) == [], name

    firefox.tab("Device")
    unit = firefox.find(".ii-property-unit", "GB/s").rect
    assert unit["x"] > firefox.find(".ii-property", "GB/s").rect["x"] + 100

    firefox.tab("Time")
    firefox.find("nav button", "Commands").click()
    firefox.find(cells("commands", 1)).click()
    pane = firefox.find(".ii-source", "/embeddings/Gather").rect
    table = firefox.find('[data-block="commands"]').rect
    assert (pane["x"] > table["x"] + table["width"]) == (width == 1400)


def test_a_row_opens_its_allocation_and_shows_its_line(firefox):
    path = CASES / "stream/pad_concat.mlir"
    firefox.open(ii.analyze(path))
    firefox.tab("Memory")
    firefox.find(cells("alive", 3), "scratch").click()
    firefox.find('[data-block="slab"]', "transient, 16.00 KiB")
    firefox.expect(cells("uses", 2), ["write", "write", "read"])
    line = firefox.find(".ii-source [aria-current=true]")
    number = int(line.get_attribute("data-line"))
    assert line.text.strip() == path.read_text().splitlines()[number - 1].strip()


def test_names_that_look_like_markup_show_literally(firefox, tmp_path):
    firefox.open(ii.analyze(programs.hostile(tmp_path)).at(dims={programs.DIM: 4}))
    firefox.expect("h2", [programs.FILE])
    firefox.tab("Constants")
    firefox.click_mark(".treemap .slice text", programs.WEIGHT)
    firefox.find(".ii-source", programs.NODE)
    for name in firefox.texts("[role=tab]"):
        firefox.tab(name)
        assert firefox.texts(".ii :is(img, a, script, b)") == []


def test_charts_and_tables_share_one_selection(firefox):
    firefox.open(toy())
    firefox.click_mark(".treemap .slice text", "4.00 KiB")
    firefox.expect(cells("things", 1), ["a", "b"])
    firefox.find(".ii-chip").click()
    firefox.find("[role=columnheader] button", "Size").click()
    firefox.expect(cells("things", 2), ["3.00 KiB", "2.00 KiB", "1.00 KiB"])
    firefox.find("[role=grid]").send_keys(Keys.ARROW_DOWN)
    firefox.find("[role=row][aria-selected=true]", "3.00 KiB")


def test_many_rows_are_searched_and_saved(firefox):
    firefox.open(toy([(f"w{n}", f"net/{n % 900}", n + 1) for n in range(50_000)]))
    firefox.find("[role=grid]").send_keys(Keys.END)
    firefox.find(cells("things", 1), "w49999")
    firefox.find("[type=search]").send_keys("W4999")
    firefox.find(".ii-table-head [role=status]", "11 of 50,000 rows")
    firefox.find(".ii-table-head button", "CSV").click()
    saved = firefox.folder / "things.csv"
    firefox.until(lambda: saved.exists() and saved.stat().st_size)
    assert len(re.findall("^w4999", saved.read_text(), re.MULTILINE)) == 11
