"""The manual as a site: it has every public name and option, and searches with no other host."""

import functools
import http.server
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from iree_insight.cli import main
from tests.public_api import PUBLIC


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("mkdocs")
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    done = subprocess.run(build, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def address(site):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_it_has_every_public_name(site):
    html = (site / "reference/api/index.html").read_text("utf-8")
    assert [name for name in PUBLIC if f'id="iree_insight.{name}"' not in html] == []


def test_it_has_every_command_and_option(site):
    html = (site / "reference/command-line/index.html").read_text("utf-8")
    for command in main.list_commands(None):
        section = html.partition(f'<h3 id="iree-insight-{command}"')[2].partition("<h3")[0]
        options = [one for param in main.get_command(None, command).params for one in param.opts]
        assert section
        assert [one for one in options if one.startswith("-") and one not in section] == []


def test_a_search_leads_to_a_docstring_with_its_example(page, address):
    """The `page` fixture fails on any request to another host."""
    page.goto(address)
    page.get_by_role("textbox", name="Search").press_sequentially("largest_fit")
    page.locator(".md-search-result a[href*='reference/api/']").first.click()
    expect(page.locator("pre", has_text='.largest_fit("sequence_length"')).to_be_visible()
