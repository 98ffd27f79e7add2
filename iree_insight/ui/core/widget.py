"""A handler in a notebook: one anywidget, whose traits mirror the dashboard's state."""

import base64
import uuid
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from iree_insight.errors import InsightError
from iree_insight.files import PathLike, write_atomically
from iree_insight.input_guard import guarding
from iree_insight.ui.core import notebook
from iree_insight.ui.core.blocks import Json, to_json
from iree_insight.ui.core.document import Patch
from iree_insight.ui.core.export import render_html, summary_html
from iree_insight.ui.core.handler import Handler

# The views come from the notebook's one copy of them, or else from `_script`, which is asked for
# if it is empty. They are not in the module itself, which a saved notebook has once a widget.
_LOADER = """export default {
  async render({ model, el }) {
    for (let tries = 0; !globalThis.VIEWS; tries++) {
      const script = model.get("_script");
      if (script) {
        await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
      } else {
        if (tries === 10) model.send({ edit: "script" });
        await new Promise((resolve) => setTimeout(resolve, 100));
      }
    }
    return globalThis.VIEWS.widget.render({ model, el });
  },
};"""


class _Mirror(traitlets.Any):
    """A part of the handler's state. Setting it is an edit, so a refused value raises."""

    def set(self, obj: Any, value: Any) -> None:
        super().set(obj, obj._edit(self.name, value))


class Dashboard(anywidget.AnyWidget):
    """The live dashboard. Its traits can be read, set, observed and linked.

    `selection` is what the charts and tables have selected, such as `{"layer": "encoder"}`. For an
    analysis, `function` is the entry point and `shapes` maps each dynamic dimension to its size,
    or to None while it is unbound. `shapes` can also be set to one shape an argument.
    """

    _esm = _LOADER.replace("VIEWS", notebook.global_name())
    # It starts full: a widget that fetched it would stay blank while the kernel is busy.
    _script = traitlets.Unicode().tag(sync=True)
    _id = traitlets.Unicode().tag(sync=True)
    # Text, as patches are, because Jupyter walks every value of a dict that it sends.
    _document = traitlets.Unicode().tag(sync=True)

    def __init__(
        self, handler: Handler[Any], result_of: Callable[[Any], Any] | None = None
    ) -> None:
        self._handler, self._result_of = handler, result_of
        self._unsubscribe: Callable[[], None] | None = None
        id, document = uuid.uuid4().hex, to_json(handler.document())
        self._copy = notebook.StaticCopy(handler, id)
        super().__init__(model_id=id, _id=id, _document=document, _script=notebook.script())
        self.add_traits(**{name: _Mirror() for name in handler.trait_names()})
        self._mirror()
        self._unsubscribe = handler.subscribe(self._forward)
        self.on_msg(self._receive)

    @property
    def result(self) -> Any:
        """The analysis, matrix analysis, comparison, sweep or tuning that is on screen.

        It has the shapes, the device, the width and the measurement that are shown, and later
        edits leave it as it is. Its own `widget`, `to_html` and `save` keep the rest of the state.
        """
        if self._result_of is None:
            raise InsightError("This dashboard was not made from a result.")
        result = self._result_of(self._handler.state)
        result._taken_from = self
        return result

    @property
    def state(self) -> Json:
        """All that has been done in the dashboard, as JSON data. Setting it does that again."""
        return self._handler.snapshot()

    @state.setter
    def state(self, value: Json) -> None:
        refusals = self._handler.restore(value)
        self._handler.wait()
        for reason in refusals:
            warnings.warn(f"A part of the state was left out. {reason}", stacklevel=2)

    def to_html(self, path: PathLike) -> Path:
        """Write what is on screen as one HTML file that makes no network request.

        Args:
            path: The file to write.

        Returns:
            Its path.

        Example:
            w = ii.analyze(demo.source()).widget()
            w.shapes = {"sequence_length": 64}
            w.to_html("report.html")
        """
        with guarding(self.result._inputs()):
            return write_atomically(path, render_html(self._handler).encode(errors="replace"))

    def save(self, path: PathLike) -> Path:
        """Write what is on screen as a `.insight` file, which `load` opens in the same state.

        Args:
            path: The file to write.

        Returns:
            Its path.

        Example:
            w = ii.analyze(demo.source()).widget()
            w.shapes = {"sequence_length": 64}
            w.save("demo.insight")
        """
        written: Path = self.result.save(path)
        return written

    def close(self) -> None:
        if self._unsubscribe:
            self._unsubscribe()
            self._unsubscribe = None
            self._handler.close()
        super().close()

    def __repr__(self) -> str:
        # The default spells out the traits, the bundle among them.
        return "<iree-insight dashboard>"

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        if self._copy.display():
            self._script = ""
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return data | {"text/html": summary_html(self._handler)}, metadata

    def _receive(self, _widget: object, edit: object, _buffers: object) -> None:
        if edit == {"edit": "script"}:
            self._script = notebook.script()
        elif edit == {"edit": "copy"}:
            self._copy.send()
        elif isinstance(edit, dict) and edit.get("edit") == "flush":
            self._copy.refresh()
            self._handler.handle(edit | {"edit": "open"})
        elif isinstance(edit, dict):
            self._handler.handle(edit)

    def _forward(self, patch: Patch) -> None:
        # Compressed, a slider's step is a quarter of the size, and reaches the page sooner.
        self.send(base64.b64encode(zlib.compress(to_json(patch).encode(), 1)).decode())
        self._copy.follow(patch)
        self._mirror()

    def _mirror(self) -> None:
        # Each is read anew, since an observer of one may set another.
        for name in self._handler.trait_names():
            setattr(self, name, self._handler.trait(name))

    def _edit(self, name: str, value: Any) -> Any:
        """Sends `value` as an edit, and returns what the handler has made of it."""
        now = self._handler.trait(name)
        if type(value) is not type(now) or value != now:
            edit = "select" if name == "selection" else name
            patch = self._handler.handle({"edit": edit, "value": value})
            if "error" in patch:
                raise InsightError(patch["error"]["message"], log=patch["error"]["log"])
        return self._handler.trait(name)
