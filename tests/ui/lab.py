"""JupyterLab on loopback, with settings of its own, for the tests and the slider benchmark."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import nbformat
from playwright.sync_api import expect

QUIET = [
    *("--disable-gpu", "--disable-quic", "--disable-background-networking"),
    # Nothing but loopback can be reached. Playwright's routes would turn the browser's cache off.
    *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
]
_SLOW_MS = 120_000


def find_chromium():
    """The headless shell is the same engine with no window around it, which saves time."""
    names = ["chromium-headless-shell", "chromium", "chromium-browser", "chrome"]
    return next(filter(None, map(shutil.which, names)), None)


@dataclass
class Lab:
    folder: Path
    url: str
    token: str

    def run(self, page, *cells):
        """Opens a notebook file, or cells given as text, and runs it until a dashboard shows."""
        name = secrets.token_hex(4)
        path = self.folder / f"{name}.ipynb"
        if isinstance(cells[0], Path):
            shutil.copy(cells[0], path)
        else:
            notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
            notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
            nbformat.write(notebook, path)
        page.goto(f"{self.url}/lab/workspaces/{name}/tree/{path.name}?token={self.token}")
        page.wait_for_function(
            """() => window.jupyterapp?.shell.currentWidget?.sessionContext
                ?.kernelDisplayStatus === "idle" """,
            timeout=_SLOW_MS,
        )
        notebook = Notebook(page)
        notebook.command("notebook:run-all-cells")
        assert page.locator('[data-mime-type$=".stderr"]').all_inner_texts() == []
        expect(notebook.dashboard).to_be_visible(timeout=_SLOW_MS)
        return notebook


@contextmanager
def jupyterlab(home):
    folder = home / "notebooks"
    folder.mkdir()
    settings = {
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "docmanager-extension/plugin": {"autosave": False},
        # Otherwise a cell that is out of view has no DOM.
        "notebook-extension/tracker": {"windowingMode": "none"},
    }
    for name, values in settings.items():
        path = home / f"settings/@jupyterlab/{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    (home / "config/labconfig").mkdir(parents=True)
    (home / "config/labconfig/page_config.json").write_text('{"buildCheck": false}')
    token = secrets.token_hex(16)
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
        "IPYTHONDIR": str(home / "ipython"),
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        "--LabApp.extension_manager=readonly",
        # The search for language servers starts Node and npm, as the build check does.
        "--LanguageServerManager.autodetect=False",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    log = home / "lab.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        yield Lab(folder, _address(server, home / "runtime", log), token)
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


def _address(server, runtime, log):
    deadline = time.monotonic() + _SLOW_MS / 1000
    while server.poll() is None and time.monotonic() < deadline:
        if "is running at" in log.read_text():
            with suppress(ValueError):  # The file may not be written yet.
                [info] = runtime.glob("jpserver-*.json")
                return f"http://127.0.0.1:{json.loads(info.read_text())['port']}"
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")


class Notebook:
    """A notebook that is open in JupyterLab, with all of its cells run."""

    def __init__(self, page):
        self.page = page
        self.dashboard = page.locator(".jp-OutputArea .ii").first

    def command(self, name, **arguments):
        self.page.evaluate("([n, a]) => jupyterapp.commands.execute(n, a)", [name, arguments])

    def until(self, condition):
        """Waits for `condition` in the kernel, which an edit reaches only after those before it."""
        deadline = time.monotonic() + _SLOW_MS / 1000
        while self.python(f"bool({condition})") != "True":
            assert time.monotonic() < deadline, condition
            self.page.wait_for_timeout(100)

    def python(self, expression):
        """The `repr` of `expression` in the notebook's kernel."""
        reply = self.page.evaluate(
            """async (it) => {
                const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
                const request = { code: "", silent: true, user_expressions: { it } };
                return (await kernel.requestExecute(request).done).content.user_expressions.it;
            }""",
            expression,
        )
        assert reply["status"] == "ok", reply
        return reply["data"]["text/plain"]
