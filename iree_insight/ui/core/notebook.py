"""What a saved notebook keeps of a dashboard, since a widget is gone with its kernel.

Two outputs go before the widget's own. One has a static copy, which follows the edits and shows
only where the widget does not. The other is a slot for the views' script. Only the newest slot of
a notebook holds the script, and the widgets use it too.
"""

import hashlib
import json
import sys
import threading
import time
import uuid
from functools import cache
from typing import Any

from iree_insight.ui.core import bundle, markup
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.document import Doc, Patch
from iree_insight.ui.core.export import summary_html
from iree_insight.ui.core.handler import Handler

_QUIET_S = 1.0
"""A copy is made anew this long after the last edit, so that a drag never waits for it."""

# The script may be in a later output, or have been cleared. Until it comes, the summary shows.
_START = """(function start(tries, element, copy) {
  const views = globalThis[copy.views];
  if (views) return views.saved(element, copy.widget);
  if (tries === 20) element.children[1].innerHTML = copy.summary;
  setTimeout(start, 250, tries + 1, element, copy);
})"""


@cache
def global_name() -> str:
    """Where a page has the views. Outputs of two releases can be in one page."""
    return f"ireeInsight_{hashlib.sha256(bundle.script().encode()).hexdigest()[:12]}"


@cache
def script() -> str:
    """The views come as a function, whose own text they put into a report that they export."""
    template = markup.embedded(markup.template())
    start = f"const made = views(); made.setTemplate({{ ...{template}, views }}); return made;"
    views = f"() => {{\n{bundle.script()}return ireeInsight;\n}}"
    return f"globalThis.{global_name()} ??= ((views) => {{ {start} }})({views});"


class _Output:
    """An output that is added to the running cell, and can be rewritten later.

    A notebook does not store display ids, so js/hosts/outputs.ts finds it by its metadata.
    """

    def __init__(self, cell: str | None, html: str) -> None:
        self.cell, self.is_cleared = cell, False
        self._id = uuid.uuid4().hex
        self.write(html, is_new=True)

    def write(self, html: str, *, is_new: bool = False) -> None:
        from IPython.display import display

        display(  # type: ignore[no-untyped-call]
            {"text/html": html, "text/plain": ""},
            raw=True,
            metadata={"iree_insight_output": self._id},
            display_id=self._id,
            update=not is_new,
        )


def _shown(outputs: list[_Output]) -> list[_Output]:
    return [output for output in outputs if not output.is_cleared]


class _Notebook:
    """Our outputs in one kernel's notebook."""

    def __init__(self, shell: Any) -> None:
        self.due: list[StaticCopy] = []
        self._shell = shell
        self._outputs: list[_Output] = []
        self._slots: list[_Output] = []
        self._holder: _Output | None = None
        shell.events.register("pre_run_cell", self._forget_cleared)
        shell.events.register("post_run_cell", self._after_cell)

    def add_output(self, html: str = "") -> _Output:
        self._outputs.append(output := _Output(self._request().get("cellId"), html))
        return output

    def add_slot(self) -> None:
        # A page that was reloaded has the script wherever it was when the file was saved.
        for slot in self._slots:
            slot.write("")
        self._holder = self.add_output(self._html())
        self._slots.append(self._holder)

    def _html(self) -> str:
        return f"<script>{script()}</script>"

    def _request(self) -> Json:
        return dict(self._shell.get_parent().get("metadata") or {})

    def _forget_cleared(self, _info: object) -> None:
        request = self._request()
        cleared = {request.get("cellId"), *request.get("deletedCells", ())} - {None}
        for output in self._outputs:
            output.is_cleared = output.cell in cleared
        self._outputs, self._slots = _shown(self._outputs), _shown(self._slots)

    def _after_cell(self, _result: object) -> None:
        if self._slots and self._holder is not self._slots[-1]:
            self._holder = self._slots[-1]
            self._holder.write(self._html())
        while self.due:
            self.due.pop().refresh()


@cache
def _notebook_of(shell: Any) -> _Notebook:
    return _Notebook(shell)


class StaticCopy:
    """The static copy of one widget, in each cell that shows it."""

    def __init__(self, handler: Handler[Any], widget_id: str) -> None:
        self._handler, self._widget_id = handler, widget_id
        self._outputs: list[_Output] = []
        self._sent: list[tuple[_Output, str]] = []
        self._lock = threading.Lock()
        self._timer_lock = threading.Lock()
        self._due_at: float | None = None
        self._written: Json | None = None
        self._report: tuple[Json, Doc] | None = None

    def display(self) -> bool:
        """Adds the two outputs to the running cell. Returns False where there is no notebook."""
        ipython = sys.modules.get("IPython")
        shell = ipython and ipython.get_ipython()
        if not hasattr(shell, "kernel") or not hasattr(shell, "get_parent"):
            return False
        notebook = _notebook_of(shell)
        notebook.add_slot()
        with self._lock:
            self._outputs = [*_shown(self._outputs), notebook.add_output()]
            self._written = None
        # The copy is made at the end of the cell, so that the widget does not wait for it.
        notebook.due.append(self)
        return True

    def follow(self, patch: Patch) -> None:
        with self._timer_lock:
            # A task's progress must not put the copy off for as long as the task runs.
            if _shown(self._outputs) and (self._due_at is None or "ack" in patch):
                if self._due_at is None:
                    threading.Thread(target=self._refresh_when_quiet, daemon=True).start()
                self._due_at = time.monotonic() + _QUIET_S

    def _refresh_when_quiet(self) -> None:
        while True:
            with self._timer_lock:
                left = (self._due_at or 0) - time.monotonic()
                if left <= 0:
                    self._due_at = None
                    break
            time.sleep(left)
        self.refresh()

    def refresh(self) -> None:
        with self._lock:
            # A state value is the same before and after a compile that it calls for.
            revision = self._handler.revision
            state: Json = self._handler.snapshot() | {"busy": self._handler.busy}
            if state == self._written:
                return
            self._written = dict(state)
            ui = state.pop("ui", {})
            if self._report is None or self._report[0] != state:
                self._report = state, self._handler.report(small=True)
            report: Doc = {**self._report[1], "ui": ui, "revision": revision}
            self._sent = [(output, self._html(report)) for output in _shown(self._outputs)]
        self.send()

    def send(self) -> None:
        """A page that was reloaded asks for this: it has the copy as it was last saved."""
        with self._lock:
            for output, html in self._sent:
                if not output.is_cleared:
                    output.write(html)

    def _html(self, report: Doc) -> str:
        id, summary = f"ii-{uuid.uuid4().hex}", summary_html(self._handler)
        copy = {"views": global_name(), "widget": self._widget_id, "summary": summary}
        element = f"document.getElementById({json.dumps(id)})"
        return (
            f'<div id="{id}" class="tex2jax_ignore mathjax_ignore">'
            f'<script type="application/json" data-ii-copy="{self._widget_id}">'
            f"{markup.embedded(report)}</script><div></div></div>"
            f"<script>{_START}(0, {element}, {markup.embedded(copy)});</script>"
        )
