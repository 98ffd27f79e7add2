"""What every result can do: show itself, export itself and save itself."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from iree_insight.analysis import script
from iree_insight.errors import InsightError
from iree_insight.files import PathLike, write_atomically
from iree_insight.input_guard import guarding
from iree_insight.program import storage

if TYPE_CHECKING:
    from iree_insight.ui.core.handler import Handler
    from iree_insight.ui.core.view import ViewState
    from iree_insight.ui.core.widget import Dashboard


class Result(ABC):
    _KIND: ClassVar[str]
    _widget: "Dashboard | None" = None
    # The state of the dashboard that this result was taken from, in which its own one opens.
    _shown: "ViewState | None" = None
    # The Python expression that gives this result's compile, where its own data cannot tell.
    _made_by: str | None = None

    @abstractmethod
    def _new_dashboard(self) -> "Handler[Any]":
        """A handler in which nothing has been done."""

    def _of_state(self, state: Any) -> "Result":
        """A new result with the figures that a dashboard of this one has in `state`."""
        return copy.copy(self)

    def _on_screen(self, state: "ViewState") -> Self:
        result: Any = self._of_state(state)
        result._shown, result._widget = state, None
        return cast(Self, result)

    def _dashboard(self) -> "Handler[Any]":
        handler = self._new_dashboard()
        if self._shown is not None:
            handler.open_in(self._shown)
        handler.script = lambda state: self._on_screen(state)._script()
        return handler

    def _given_its_compiler(self, compiler: PathLike) -> "Result":
        """A result from a file, with the compiler that it may run."""
        raise InsightError("A compiler can be given only to a saved analysis or tuning of a model.")

    def _expression(self) -> str:
        """Python that gives a result with the same figures."""
        assert self._made_by is not None
        return self._made_by

    def _script(self) -> str:
        """Python that gives this result and its dashboard."""
        return script.of_dashboard(self._KIND, self._expression(), self._dashboard())

    @abstractmethod
    def _inputs(self) -> Iterable[Path]:
        """The user's files that this result was made from, which its outputs may not replace."""

    @abstractmethod
    def _body(self) -> object:
        """What a `.insight` file of this kind holds."""

    def widget(self) -> "Dashboard":
        """The live dashboard, the same one that shows when this is the value of a cell.

        Returns:
            An ipywidget, whose traits work with `observe` and `ipywidgets.link`.

        Example:
            w = ii.analyze(demo.source()).widget()
            w.shapes = {"sequence_length": 64}
        """
        from iree_insight.ui.core.widget import Dashboard

        if self._widget is None or self._widget.comm is None:
            self._widget = Dashboard(self._dashboard(), self._on_screen)
        return self._widget

    def show(self, *, static: bool = False) -> None:
        """Display the dashboard here, wherever that is in a cell.

        Args:
            static: Show the read-only report, which needs no widget support. Use it where widget
                scripts fail to load, as they can in VS Code's notebook editor offline.

        Example:
            ii.analyze(demo.source()).show(static=True)
        """
        from IPython.display import display

        if not static:
            display(self)  # type: ignore[no-untyped-call]
            return
        from iree_insight.ui.core.export import framed

        frame = framed(self._page())
        display({"text/html": frame, "text/plain": repr(self)}, raw=True)  # type: ignore[no-untyped-call]

    def to_html(self, path: PathLike) -> Path:
        """Write the dashboard as one HTML file that makes no network request.

        Args:
            path: The file to write.

        Returns:
            Its path.

        Example:
            ii.analyze(demo.source()).to_html("report.html")
        """
        with guarding(self._inputs()):
            return write_atomically(path, self._page().encode(errors="replace"))

    def save(self, path: PathLike) -> Path:
        """Write a `.insight` file, which `load` opens with no compile. It holds no weights.

        Args:
            path: The file to write. A failed write leaves an older file of that name as it was.

        Returns:
            Its path.

        Example:
            ii.analyze(demo.source()).save("demo.insight")
        """
        with guarding(self._inputs()):
            if self._shown is None:
                return storage.write(path, self._KIND, self._body())
            from iree_insight.ui.core import stored

            return storage.write(path, self._KIND, self._body(), stored.pack(self._dashboard()))

    def _page(self) -> str:
        from iree_insight.ui.core.export import render_html

        return render_html(self._dashboard())

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = self.widget()._repr_mimebundle_(**options)
        return data | {"text/plain": repr(self)}, metadata
