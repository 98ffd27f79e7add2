"""Browser fixtures: Chromium from PATH, a report opened from disk, and JupyterLab on loopback.

Every page fails its test on a request that leaves the machine; a report's, on a console error too.
"""

from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from iree_insight.ui.core.export import render_html
from tests.ui.lab import QUIET, find_chromium, jupyterlab


@pytest.fixture(scope="module")
def browser():
    # Playwright keeps an event loop running, which other modules' tests must not inherit.
    path = find_chromium()
    if path is None:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 1400})
    outside = []

    def note(request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1"):
            outside.append(request.url)

    context.on("request", note)
    yield context.new_page()
    context.close()
    assert outside == []


@pytest.fixture
def open_report(page, tmp_path):
    """Opens a handler's report, or an HTML file, from `file://`. Returns the dashboard."""
    problems = []
    page.context.set_offline(True)
    page.on("console", lambda line: line.type == "error" and problems.append(line.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda one: one.url.startswith("file:") or problems.append(one.url))

    def open_(report):
        path = report
        if not isinstance(report, Path):
            path = tmp_path / "report.html"
            path.write_text(render_html(report), encoding="utf-8")
        page.goto(path.as_uri())
        return page.locator(".ii")

    yield open_
    assert problems == []


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    with jupyterlab(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture
def run_notebook(page, lab):
    """Runs a notebook file, or cells given as text, in JupyterLab. Returns a `Notebook`."""
    yield partial(lab.run, page)
    page.evaluate("() => window.jupyterapp?.serviceManager.sessions.shutdownAll()")
