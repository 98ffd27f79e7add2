"""code-server on loopback with the extension installed, and what a user does in its window."""

import json
import os
import re
import secrets
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect

from tests.inputs import program, run
from tests.vscode.sources import TARGET, board

EXTENSION = Path(__file__).parents[2] / "js/vscode"
SLOW_MS = 120_000

_USER_SETTINGS = {
    "breadcrumbs.enabled": False,
    "chat.disableAIFeatures": True,
    "editor.cursorBlinking": "solid",
    "editor.minimap.enabled": False,
    "extensions.ignoreRecommendations": True,
    "files.autoSave": "off",
    "git.enabled": False,
    "json.schemaDownload.enable": False,
    "remote.autoForwardPorts": False,
    "security.workspace.trust.startupPrompt": "never",
    "telemetry.telemetryLevel": "off",
    "workbench.editor.enablePreview": False,
    "workbench.reduceMotion": "on",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}
# Microsoft's Python extension is not on conda-forge. This has the part of its API that we call.
_PYTHON_EXTENSION = """const { workspace } = require("vscode");
const KEY = "python.defaultInterpreterPath";
exports.activate = () => ({ environments: {
  getActiveEnvironmentPath: () => ({ path: workspace.getConfiguration().get(KEY) }),
  resolveEnvironment: async ({ path }) => path && { executable: { uri: { fsPath: path } } },
  onDidChangeActiveEnvironmentPath: (listener) =>
    workspace.onDidChangeConfiguration((event) => event.affectsConfiguration(KEY) && listener()),
} });
"""


def _packages(home):
    if not (EXTENSION / "node_modules").exists():
        pytest.skip("The extension's build tools are not installed: run `make vscode`")
    ours, python = home / "iree-insight.vsix", home / "python.vsix"
    run("node", EXTENSION / "build.mjs", sys.executable, ours)
    manifest = {"publisher": "ms-python", "name": "python", "version": "1.0.0", "main": "main.js"}
    manifest |= {"engines": {"vscode": "^1.93.0"}, "activationEvents": []}
    setting = {"python.defaultInterpreterPath": {"type": "string"}}
    manifest |= {"contributes": {"configuration": {"properties": setting}}}
    with zipfile.ZipFile(python, "w") as archive:
        archive.writestr("extension/package.json", json.dumps(manifest))
        archive.writestr("extension/main.js", _PYTHON_EXTENSION)
    return ours, python


@contextmanager
def code_server(home):
    """Yields its process, address and password. This Python is the first on its PATH."""
    launcher = Path(os.environ.get("CODE_SERVER") or program("code-server"))
    settings = home / "data/User/settings.json"
    settings.parent.mkdir(parents=True)
    settings.write_text(json.dumps(_USER_SETTINGS))
    password = secrets.token_hex(16)
    # conda-forge's launcher takes node from PATH, and needs the one beside it.
    folders = [Path(sys.executable).parent, launcher.parent, os.environ["PATH"]]
    environment = os.environ | {
        "PATH": os.pathsep.join(map(str, folders)),
        "PASSWORD": password,
        "EXTENSIONS_GALLERY": "{}",
        "VSCODE_CLI": "1",  # Otherwise PATH comes from a login shell.
        "XDG_CONFIG_HOME": str(home / "config"),
        "XDG_DATA_HOME": str(home / "share"),
    }
    command = [launcher, "--user-data-dir", home / "data", "--extensions-dir", home / "extensions"]
    installs = [word for package in _packages(home) for word in ("--install-extension", package)]
    subprocess.run([*command, *installs], env=environment, check=True)
    command += ["--bind-addr", "127.0.0.1:0", "--disable-proxy"]
    command += ["--disable-telemetry", "--disable-update-check"]
    log = home / "code-server.log"
    with log.open("w") as output:
        server = psutil.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        listening = re.compile(r"listening on (http://127\.0\.0\.1:\d+)")
        address = eventually(lambda: listening.search(log.read_text()))[1]
        yield server, address, password
    finally:
        for process in [server, *server.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


def eventually(check, pause=time.sleep):
    deadline = time.monotonic() + SLOW_MS / 1000
    while not (found := check()):
        assert time.monotonic() < deadline, "It did not happen in time."
        pause(0.2)
    return found


class Window:
    """One folder, open in VS Code."""

    def __init__(self, page, server, folder):
        self.page, self.server, self.folder = page, server, folder
        self.trusted = False
        self.position = page.locator('[id="status.editor.selection"]')
        self.lines = page.locator(".editor-instance .view-line")
        self.lenses = page.locator(".codelens-decoration a")
        self.problems = page.locator(".markers-panel .monaco-list-row")
        self.status_bar = page.locator(".statusbar")
        self.tab = page.locator(".editor-group-container.active .tab.active")

    def write(self, name, content):
        """As another program would, on the disk."""
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return path

    def configure(self, settings=()):
        self.write("devices.json", board(2))
        usual = {"ireeInsight.device": "devices.json", "ireeInsight.matrix.target": TARGET}
        self.write(".vscode/settings.json", usual | dict(settings))

    def trust(self):
        if not self.trusted:
            self.page.get_by_role("button", name="Restricted Mode").last.click()
            self.page.get_by_role("button", name="Trust", exact=True).click()
            expect(self.page.get_by_text("You trust this folder")).to_be_visible()
            for close in self.page.locator(".monaco-modal-editor-block .codicon-close").all()[:1]:
                close.click()
            self.trusted = True

    def file(self, name):
        return self.page.locator(".explorer-folders-view").get_by_role(
            "treeitem", name=re.compile(f"^{re.escape(name)}")
        )

    def analyze(self, name):
        """From the explorer. Returns the dashboard."""
        self.menu(name, "IREE Insight: Analyze")
        expect(self.dashboard.get_by_role("heading", level=2)).to_have_text(name)
        return self.dashboard

    def open(self, name):
        self.file(name).click()
        expect(self.tab).to_contain_text(name)

    def palette(self, name):
        """The command's row. A click in VS Code's own frame takes the keys from a webview."""
        box = self.page.locator(".quick-input-box input")
        if box.is_visible():
            box.press("Escape")
        self.page.locator(".command-center-center").click()
        box.fill(f">{name}")
        label = self.page.locator(".label-name").get_by_text(name, exact=True)
        return self.page.locator(".quick-input-list .monaco-list-row").filter(has=label).first

    def command(self, name):
        """An open palette does not learn of the extensions that load later, so it is reopened."""

        def run_it():
            with suppress(PlaywrightTimeout):
                self.palette(name).click(timeout=5000)
                return True

        self.until(run_it)

    def quick_fix(self, squiggle, title):
        """A squiggle can be drawn before its fix is known, and VS Code does not ask again."""

        def offered():
            squiggle.click(force=True)
            self.page.keyboard.press("Control+.")
            with suppress(PlaywrightTimeout):
                self.page.locator(".action-widget").get_by_text(title).wait_for(timeout=5000)
                return True

        self.until(offered)
        self.page.keyboard.press("Enter")

    def menu(self, name, item):
        self.file(name).click(button="right")
        entry = self.page.get_by_role("menuitem", name=item)
        entry.hover()
        self.page.keyboard.press("Enter")

    def type(self, text):
        """At the top of the one file that shows."""
        self.lines.first.click()
        self.page.keyboard.press("Control+Home")
        self.page.keyboard.insert_text(text)

    def answer_dialog(self, path):
        box = self.page.locator(".quick-input-box input")
        expect(box).to_have_value(re.compile(re.escape(str(self.folder))))
        rows = self.page.locator(".quick-input-list .monaco-list-row")
        expect(rows.first).to_be_visible()
        box.fill(str(path))
        is_elsewhere = path.parent != self.folder and path.exists()
        if is_elsewhere:
            expect(rows).to_have_count(len([*path.parent.iterdir()]) + 1)
        title = self.page.locator(".quick-input-title")
        asked = title.text_content()
        box.press("Enter")
        # It ignores Enter while it lists a folder, and does not always show that it is doing so.
        for _ in range(10 if is_elsewhere else 0):
            self.page.wait_for_timeout(1000)
            if not box.is_visible() or title.text_content() != asked:
                break
            box.press("Enter")

    def reload(self):
        with self.page.expect_event("load"):
            self.command("Developer: Reload Window")
        expect(self.file("devices.json")).to_be_visible()

    def open_setting(self, scope):
        """Clicks *Open settings*, and returns the interpreter that this tab of them shows."""
        self.status.get_by_role("button", name="Open settings").click()
        settings = self.page.locator(".settings-editor")
        expect(settings.locator(".settings-tabs-widget .checked")).to_contain_text(scope)
        value = settings.locator('[data-key="ireeInsight.python"] input[type=text]').input_value()
        self.page.locator(".monaco-modal-editor-block .codicon-close").first.click()
        expect(settings).to_be_hidden()
        return value

    def title_button(self, name):
        return self.page.locator(".editor-group-container.active .editor-actions").get_by_role(
            "button", name=name
        )

    def tabs(self, text):
        return self.page.locator(".tabs-container .tab").filter(has_text=text)

    def notification(self, text):
        return self.page.locator(".notification-toast").filter(has_text=text)

    def export(self, name):
        """Answers the dialog of an export that has been asked for, and returns the report."""
        self.answer_dialog(report := self.folder / name)
        if not report.parent.exists():
            self.agree("Would you like to create it?")
        self.until(report.exists)
        return report.read_text("utf-8")

    def agree(self, question):
        """To a question of the file dialog's."""
        dialog = self.page.locator(".quick-input-widget")
        expect(dialog).to_contain_text(question)
        dialog.get_by_role("button", name="OK").click()

    @property
    def webview(self):
        """The page of the one webview that shows."""
        outer = self.page.locator("iframe.webview").filter(visible=True)
        return outer.content_frame.locator("#active-frame").content_frame

    @property
    def dashboard(self):
        return self.webview.locator(".ii")

    @property
    def status(self):
        return self.webview.locator("body > aside")

    def processes(self, is_wanted):
        """Those below the editor, by the words of their command."""
        found = []
        for child in self.server.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [child] if is_wanted(child.cmdline()) else []
        return found

    def pythons(self):
        return self.processes(lambda words: words[-2:] == ["iree_insight", "serve"])

    def until(self, check):
        """Playwright serves the page's requests only while it waits."""
        return eventually(check, lambda seconds: self.page.wait_for_timeout(seconds * 1000))
