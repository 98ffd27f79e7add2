"""The one handler behind every host: JSON edits in, JSON patches out.

`document.py` has the types of what goes out. An edit is `{"edit": name, "value": ...}`, with
the sender's visible `tab` and an `id` that comes back as `ack`. A patch holds the changed blocks of
the header and of that tab; other tabs that the edit outdated are only named, and rebuilt when they
are opened. A refused edit changes nothing, and its patch says why.
"""

import threading
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePath
from typing import Any, Generic

import msgspec

from iree_insight.errors import InsightError
from iree_insight.model.compile import CompileFailed
from iree_insight.toolchain.process import Cancelled, Count, supervised
from iree_insight.ui.core import excerpts, markup, snapshot
from iree_insight.ui.core.blockers import triage_of
from iree_insight.ui.core.blocks import ORIGIN_ID, Json, note
from iree_insight.ui.core.document import Answer, Doc, Failure, Patch, RunningTask, Tab
from iree_insight.ui.core.schema import Block
from iree_insight.ui.core.view import Part, S, Task, View

VERSION = 1

# Characters of source to embed. A live dashboard is sent the rest as they are selected.
_LIVE_EXCERPTS = 200_000
_REPORT_EXCERPTS = 4_000_000

_ON_REQUEST = ("export", "triage")


@dataclass(eq=False)
class _Running(Generic[S]):
    task: Task[S]
    answer: Answer
    cancelled: threading.Event = field(default_factory=threading.Event)
    activity: str = ""


class Handler(Generic[S]):
    """Holds a dashboard's state. Any thread may call it.

    `script` is set by the result that it shows, and writes the Python that rebuilds a state.
    """

    def __init__(self, view: View[S], state: S) -> None:
        self.view = view
        self.state = self._first = self._opening = state
        self.script: Callable[[S], str] | None = None
        self._lock = threading.RLock()
        self._listeners: list[Callable[[Patch], None]] = []
        self._revision = 0
        self._is_drawn = False
        self._tab = view.tabs[0].id
        self._built: dict[str, tuple[object, list[Block]]] = {}
        self._tasks: dict[str, _Running[S]] = {}
        self._outcomes: list[Json] = []
        self._tried: list[Json] = []
        self._failed: CompileFailed | None = None
        self._idle = threading.Condition(self._lock)
        self._opening_value = self.snapshot()

    def subscribe(self, listener: Callable[[Patch], None]) -> Callable[[], None]:
        """Calls `listener` with every patch in order, a task's too. Returns how to stop that."""
        self._listeners.append(listener)
        return partial(self._listeners.remove, listener)

    def document(self) -> Doc:
        """The whole live dashboard, which later patches apply to."""
        with self._lock:
            if self._stale():
                # The views that are already open must hear of what is rebuilt here.
                self._publish({}, everything=True)
            parts = {part.id: self._blocks(part) for part in self._parts()}
            return self._document(self.state, parts, _LIVE_EXCERPTS)

    def report(self, *, small: bool = False) -> Doc:
        """The whole dashboard as it stands, for a page that has no handler behind it.

        A `small` one has only as much source text as a live document, and is not `finish`ed.
        """
        state = replace(self.state, live=False)
        if not small:
            self.view.finish(state)
            with self._lock:
                if self._listeners and self._stale():
                    self._publish({})
        parts = {part.id: _build(part, state) for part in self._parts()}
        return self._document(state, parts, _LIVE_EXCERPTS if small else _REPORT_EXCERPTS)

    def header(self) -> list[Block]:
        with self._lock:
            return self._blocks(self.view.header)

    def trait_names(self) -> list[str]:
        return [*self.view.traits, "selection"]

    def trait(self, name: str) -> Any:
        if name == "selection":
            # Programs name a source by its label, so the id stays out of the trait.
            return {k: text for k, text in self.state.selection.items() if k != ORIGIN_ID}
        return self.view.traits[name](self.state)

    def handle(self, edit: Json) -> Patch:
        """Applies `edit`. Its patch is returned, and goes to the listeners too."""
        with self._lock:
            answer: Answer = {"ack": edit["id"]} if "id" in edit else {}
            if any(tab.id == edit.get("tab") for tab in self.view.tabs):
                self._tab = edit["tab"]
            try:
                answer.update(self._apply(edit))
            except Exception as error:
                answer["error"] = failure(error)
                if "edit" in edit:
                    answer["error"]["edit"] = edit["edit"]
                if "name" in edit:
                    answer["error"]["name"] = edit["name"]
            if "tab" in edit:  # It comes from a view, which has been drawn.
                self._is_drawn = True
            self._start_due()
            return self._publish(answer)

    def _start_due(self) -> None:
        if self._tasks or not self._is_drawn:
            return
        edit = self.view.due_edit(self.state, self._tab)
        if edit and edit not in self._tried:
            self._tried.append(edit)
            self._replay([edit])

    def open_in(self, state: S) -> None:
        """Starts from a state that another dashboard was left in, such as one from a file."""
        self.state = self._opening = replace(state.idle(), ui=self._renamed(state.ui))
        self._opening_value = self.snapshot()

    def _renamed(self, ui: Mapping[str, Any]) -> Json:
        """The views keep the open tab under "tab", and a tab's own values under "what:tab:..."."""
        renamed, found = self.view.renamed, {}
        for key, value in ui.items():
            words = key.split(":")
            words[1:2] = (renamed.get(tab, tab) for tab in words[1:2])
            found[":".join(words)] = renamed.get(str(value), value) if key == "tab" else value
        return found

    @property
    def revision(self) -> int:
        return self._revision

    @property
    def untouched(self) -> bool:
        """Whether the dashboard is as it opened."""
        return self.snapshot() == self._opening_value

    def snapshot(self) -> Json:
        """The state value, which `restore` takes. It is empty while nothing has been done."""
        with self._lock:
            state = self.state
            value = snapshot.Snapshot(
                [*self.view.choices(self._first, state)],
                [*self.view.outcomes(state), *self._outcomes],
                dict(state.selection),
                dict(state.ui),
            )
        plain: Json = msgspec.to_builtins(value)
        return plain

    def restore(self, value: object) -> list[str]:
        """Goes to a state value. Compiles that it needs run as tasks.

        An edit that no longer fits the source is left out. Returns the reason for each of those.
        """
        wanted = snapshot.read(value)
        with self._lock:
            self.close()
            self._tried.clear()
            start, choices, self._outcomes = self._first, wanted.choices, wanted.outcomes
            if snapshot.same_edits(wanted, snapshot.read(self._opening_value)):
                # That state has its baseline and its trials, which edits would have to compile.
                start, choices, self._outcomes = self._opening, [], []
            self.state = replace(start, selection=wanted.selection, ui=self._renamed(wanted.ui))
            refusals = self._replay(choices)
            refusals += self._replay_outcomes()
            self._start_due()
            self._publish({})
            if self._listeners:
                self._publish({"document": self.document()})
            return refusals

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def wait(self) -> None:
        """Returns once no task is running."""
        with self._idle:
            self._idle.wait_for(lambda: not self._tasks)

    def _replay(self, edits: list[Json]) -> list[str]:
        refusals = []
        for edit in edits:
            try:
                if (name := edit.get("edit")) in (*_ON_REQUEST, *self.view.on_request):
                    raise InsightError(f"A state cannot hold the edit {name!r}.")
                self._apply(edit)
            except Exception as error:
                refusals.append(failure(error)["message"])
        return refusals

    def _replay_outcomes(self) -> list[str]:
        if self._tasks:
            return []
        due, self._outcomes = self._outcomes, []
        return self._replay(due)

    def close(self) -> None:
        """Cancels the tasks that are running."""
        with self._lock:
            self._idle.notify_all()
            while self._tasks:
                self._tasks.popitem()[1].cancelled.set()

    def _apply(self, edit: Json) -> Answer:
        name, value = edit.get("edit"), edit.get("value")
        if name == "open":
            return {}
        if name == "sync":
            return {} if value == self._revision else {"document": self.document()}
        if name == "cancel":
            self._cancel(str(edit.get("name")))
            return {}
        if name == "export":
            report = self.report()
            return {"file": (f"{PurePath(markup.title_of(report)).stem}.html", markup.page(report))}
        if name == "triage":
            self._triage()
            return {}
        if name == "python" and self.script:
            return {"python": self.script(self.state)}
        if name == "ui":
            kept = {**self.state.ui, str(edit["name"]): value}
            self.state = replace(self.state, ui={k: v for k, v in kept.items() if v is not None})
            return {}
        if name == "select":
            return self._select(value)
        if not isinstance(name, str) or name not in self.view.edits:
            raise InsightError(f"This dashboard has no edit named {name!r}.")
        outcome = self.view.edits[name](self.state, edit)
        if isinstance(outcome, Task):
            self._start(outcome)
        else:
            self.state = outcome
        return {}

    def _cancel(self, key: str) -> None:
        if (running := self._tasks.get(key)) is None:
            return
        running.cancelled.set()
        if running.task.keeps_result:
            running.activity = "stopping"
        else:
            del self._tasks[key]
            self.state = running.task.abandon(self.state)
            self._replay_outcomes()
        self._idle.notify_all()

    def _select(self, value: object) -> Answer:
        if not isinstance(value, dict) or not all(
            isinstance(text, str) for pair in value.items() for text in pair
        ):
            raise InsightError(
                f"A selection maps names to text, as in {{'layer': 'encoder'}}, not {value!r}."
            )
        selection = dict(value)
        label = selection.get("source")
        if label and ORIGIN_ID not in selection and (found := self._origin_labelled(label)):
            selection[ORIGIN_ID] = found
        self.state = replace(self.state, selection=selection)
        wanted = [selection[ORIGIN_ID]] if label and selection.get(ORIGIN_ID) else []
        packed = excerpts.pack(wanted, partial(self.view.excerpt, self.state), 1)
        return {"selection": dict(selection), "excerpts": packed}

    def _origin_labelled(self, label: str) -> str | None:
        """The id for a label that a program has set: the selected origin's, or else the first's."""
        now = self.state.selection
        if now.get("source") == label and ORIGIN_ID in now:
            return now[ORIGIN_ID]
        return next((id for id, text in self.view.origins(self.state) if text == label), None)

    def _triage(self) -> None:
        if (error := self._failed) is None:
            raise InsightError("No compile has failed in this dashboard.")
        answer: Answer = {"error": failure(error)}

        def run(cancelled: threading.Event) -> Callable[[S], S]:
            answer["error"]["triage"] = triage_of(error)
            return lambda state: state

        self._start(Task(self.state, "triage", "Listing the blockers", run), answer)

    def _start(self, task: Task[S], answer: Answer | None = None) -> None:
        if task.key in self._tasks:
            self._tasks.pop(task.key).cancelled.set()
            self._idle.notify_all()
        running = self._tasks[task.key] = _Running(task, answer or {})
        self.state = task.state
        threading.Thread(target=self._run, args=(running,), daemon=True).start()

    def _run(self, running: _Running[S]) -> None:
        task, cancelled = running.task, running.cancelled
        try:
            cancelled.wait(task.delay_s)
            self._wait_for_turn(running)
            with supervised(progress=partial(self._progress, running), cancel=cancelled):
                fold = task.run(cancelled)
            self._finish(running, fold, running.answer)
        except Cancelled:
            self._finish(running, task.abandon, {})
        except Exception as error:
            if isinstance(error, CompileFailed):
                self._failed = error
            self._finish(running, task.abandon, {"error": failure(error)})

    def _wait_for_turn(self, running: _Running[S]) -> None:
        if running.task.queued:
            with self._idle:
                self._idle.wait_for(
                    lambda: running.cancelled.is_set() or not self._is_waiting(running)
                )
        if running.cancelled.is_set():
            raise Cancelled

    def _is_waiting(self, running: _Running[S]) -> bool:
        first = next((one for one in self._tasks.values() if one.task.queued), None)
        return running.task.queued and running is not first

    def _progress(self, running: _Running[S], activity: str) -> None:
        with self._lock:
            if not running.cancelled.is_set():
                running.activity = activity
                self._publish({})

    def _finish(self, running: _Running[S], fold: Callable[[S], S], answer: Answer) -> None:
        with self._lock:
            if self._tasks.get(running.task.key) is running:
                self.state = fold(self.state)
                del self._tasks[running.task.key]
                self._replay_outcomes()
                self._start_due()
                self._idle.notify_all()
                self._publish(answer)

    def _publish(self, answer: Answer, *, everything: bool = False) -> Patch:
        parts: dict[str, list[Block | str]] = {}
        stale = self._stale()
        for part in stale:
            if everything or part.id in (self.view.header.id, self._tab):
                old = {block["id"]: block for block in self._built.pop(part.id)[1]}
                new = self._blocks(part)
                parts[part.id] = [b["id"] if old.get(b["id"]) == b else b for b in new]
        if "document" not in answer:
            self._revision += 1
        patch: Patch = {
            **answer,
            "base": self._revision - ("document" not in answer),
            "revision": self._revision,
            "parts": parts,
            "stale": [part.id for part in stale if part.id not in parts],
            "tasks": self._running(),
        }
        for listener in [*self._listeners]:
            listener(patch)
        return patch

    def _parts(self) -> list[Part[S]]:
        return [self.view.header, *self.view.tabs]

    def _stale(self) -> list[Part[S]]:
        built = [part for part in self._parts() if part.id in self._built]
        return [part for part in built if self._built[part.id][0] != part.needs(self.state)]

    def _blocks(self, part: Part[S]) -> list[Block]:
        if part.id not in self._built:
            self._built[part.id] = part.needs(self.state), _build(part, self.state)
        return self._built[part.id][1]

    def _running(self) -> list[RunningTask]:
        found = []
        for key, one in self._tasks.items():
            task, activity = one.task, "waiting its turn" if self._is_waiting(one) else one.activity
            shown = RunningTask(key=key, label=task.label, activity=activity, dimmed=[*task.dimmed])
            if isinstance(activity, Count):
                shown["activity"], shown["share"] = activity.activity, activity.share
            if task.keeps_result:
                shown["keeps_result"] = True
            found.append(shown)
        return found

    def _tabs(self) -> list[Tab]:
        tabs: dict[str, Tab] = {}
        for part in self.view.tabs:
            tab = tabs.setdefault(part.label, Tab(id=part.id, label=part.label, views=[]))
            if part.view:
                tab["views"].append((part.id, part.view))
        return [*tabs.values()]

    def _document(self, state: S, parts: dict[str, list[Block]], budget: int) -> Doc:
        find = partial(self.view.excerpt, state)
        return {
            "version": VERSION,
            "revision": self._revision,
            "live": state.live,
            "tabs": self._tabs(),
            "parts": parts,
            "stale": [],
            "tasks": self._running() if state.live else [],
            "selection": dict(state.selection),
            "ui": dict(state.ui),
            "facets": dict(self.view.facets),
            "excerpts": excerpts.pack((id for id, _ in self.view.origins(state)), find, budget),
        }


def _build(part: Part[S], state: S) -> list[Block]:
    """Builds a part. If that fails, the part shows the error and the other parts still work."""
    try:
        return part.build(state)
    except InsightError as error:
        return [note("failure", str(error), "error")]
    except Exception:
        text = f"{part.label} could not be built. This is a bug in iree-insight.\n\n"
        return [note("failure", text + traceback.format_exc(), "error")]


def failure(error: Exception) -> Failure:
    if isinstance(error, CompileFailed):
        return {"message": str(error), "log": error.log, "can_triage": True}
    if isinstance(error, InsightError):
        return {"message": str(error), "log": error.log}
    # The views wait for an answer, so even a bug must get one.
    log = "".join(traceback.format_exception(error))
    return {"message": f"This is a bug in iree-insight: {error!r}", "log": log}
