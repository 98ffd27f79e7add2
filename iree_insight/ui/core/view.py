"""What a dashboard is: parts built from an immutable state, and edits that make the next state."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

from iree_insight.program.storage import Stored
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.excerpts import Excerpt
from iree_insight.ui.core.schema import Block


@dataclass(frozen=True, kw_only=True)
class ViewState:
    """Base of each dashboard's state. A report is not `live`, so it must carry every detail.

    `ui` is the views' own: Python keeps it for them, and builds nothing from it.
    """

    selection: Mapping[str, str] = field(default_factory=dict)
    ui: Mapping[str, Any] = field(default_factory=dict)
    live: bool = True

    def idle(self) -> Self:
        """Without what only a running task of its own dashboard would take back."""
        return self


S = TypeVar("S", bound=ViewState)


@dataclass(frozen=True)
class Part(Generic[S]):
    """The header or a tab. It is rebuilt only when what `needs` returns has changed (`!=`).

    Parts with one `label` share a tab, which offers each of them under the name in its `view`.
    """

    id: str
    label: str
    build: Callable[[S], list[Block]]
    needs: Callable[[S], object]
    view: str = ""


@dataclass(frozen=True)
class Task(Generic[S]):
    """The slow part of an edit. `state` applies at once, and `run` starts after `delay_s`.

    `run` has a thread of its own. It is given an event that is set when it should stop, and returns
    a function that applies its result to the state as it is by then. A later task with the same
    `key` cancels this one, whose result is then dropped. Meanwhile the blocks and tabs named in
    `dimmed` are dimmed. The child processes that `run` starts end with it, and their activity shows
    beside `label`. If the user cancels the task, or it fails, `abandon` makes the next state. A
    task with no label is brief, and does not show.

    Tasks that are `queued` run one at a time, so that none disturbs another's timings. One that
    `keeps_result` is only asked to stop when the user cancels it, and what it returns still counts.
    """

    state: S
    key: str
    label: str
    run: Callable[[threading.Event], Callable[[S], S]]
    dimmed: Sequence[str] = ()
    delay_s: float = 0.0
    abandon: Callable[[S], S] = lambda state: state
    queued: bool = False
    keeps_result: bool = False


@dataclass(frozen=True)
class View(Generic[S]):
    """One kind of dashboard.

    An edit takes the state and the JSON message; it raises `InsightError` to refuse. `facets`
    labels the facets that filter tables. Each of `traits` reads a widget trait off the state, and
    setting that trait sends the edit of the same name. `origins` lists the id and the label of
    each origin that can be selected, the most wanted first, and `excerpt` finds one by its id.

    `choices` gives the edits that lead from the first state to another. `outcomes` gives those
    that bring back what tasks have found, which apply once the tasks of the choices have ended.
    `pack` gives what a file must hold besides the result, and `unpack` applies that to the first
    state of the reopened result, with no tool. `finish` does the work that a live dashboard leaves
    to a button, and that an exported report should not lack. `due_edit` gives the edit that
    fetches what a tab is waiting for, and the handler tries each such edit once. `renamed` gives
    the part that now holds each tab of a stored state. `on_request` names the edits that only the
    user may send, and never a state value.
    """

    header: Part[S]
    tabs: Sequence[Part[S]]
    edits: Mapping[str, Callable[[S, Json], S | Task[S]]] = field(default_factory=dict)
    facets: Mapping[str, str] = field(default_factory=dict)
    traits: Mapping[str, Callable[[S], Any]] = field(default_factory=dict)
    origins: Callable[[S], Iterable[tuple[str, str]]] = lambda state: ()
    excerpt: Callable[[S, str], Excerpt | None] = lambda state, origin_id: None
    choices: Callable[[S, S], Iterable[Json]] = lambda first, state: ()
    outcomes: Callable[[S], Iterable[Json]] = lambda state: ()
    pack: Callable[[S], object] = lambda state: None
    unpack: Callable[[S, Stored], S] = lambda state, stored: state
    finish: Callable[[S], object] = lambda state: None
    due_edit: Callable[[S, str], Json | None] = lambda state, tab: None
    renamed: Mapping[str, str] = field(default_factory=dict)
    on_request: Sequence[str] = ()
