"""Handlers for an editor, as JSON lines over two pipes. js/vscode/src/protocol.ts has the format.

The first line out is a greeting with the views' bundle, so an editor always draws with the views of
the release that it talks to. Each request then gets one reply, in any order. A dashboard's patches
come apart from the replies. The end of the input cancels all that runs.
"""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from iree_insight._version import __version__
from iree_insight.device.description import DeviceDesc
from iree_insight.errors import InsightError
from iree_insight.files import write_atomically
from iree_insight.input_guard import guarding
from iree_insight.model.compile import CompileFailed
from iree_insight.toolchain import process
from iree_insight.toolchain.flags import named_files
from iree_insight.ui.core import bundle
from iree_insight.ui.core.blockers import triage_of
from iree_insight.ui.core.blocks import Json, to_json
from iree_insight.ui.core.export import render_html
from iree_insight.ui.core.handler import Handler, failure
from iree_insight.ui.device.editing import DeviceState, Editing
from iree_insight.ui.matrix.state import State as MatrixState
from iree_insight.ui.vscode import device_files, device_setting, marks, runs
from iree_insight.ui.vscode.device_saving import DeviceSaver
from iree_insight.ui.vscode.device_setting import HeldDevice

# Raised with any change that the other side must know of. The extension refuses another number.
PROTOCOL = 3
_GRACE_S = 2.0


class Settings(msgspec.Struct, frozen=True, rename="camel"):
    """The editor's settings. Each file takes those that apply to its kind."""

    device: str = ""
    device_id: int | None = None
    compiler: str = ""
    model_flags: tuple[str, ...] = ()
    pin: dict[str, int] = {}
    dims: dict[str, int] = {}
    matrix_flags: tuple[str, ...] = ()
    target: str = ""
    vector_width: int | None = None


class _Request(msgspec.Struct, frozen=True):
    """`view` is the editor's name for a dashboard. Each method reads only its own fields."""

    id: int
    method: str
    view: int = 0
    files: tuple[str, ...] = ()
    settings: Json = {}
    choices: list[Json] = []
    held: HeldDevice | None = None
    shown: bool = True
    edit: Json = {}
    choice: Json = {}
    request: int = 0
    text: str = ""


Opener = Callable[[list[Path], Settings], Handler[Any]]


@dataclass
class _View:
    """`lock` keeps an edit from falling between a handler and the one that takes its place."""

    handler: Handler[Any] | None = None
    files: list[Path] = field(default_factory=list)
    unsubscribe: Callable[[], None] = lambda: None
    closed: bool = False
    failed: CompileFailed | None = None
    held: HeldDevice | None = None
    saver: DeviceSaver = field(default_factory=DeviceSaver)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def opened(self) -> Handler[Any]:
        if self.handler is None:
            raise InsightError("This dashboard is not open.")
        return self.handler

    @property
    def editing(self) -> Editing | None:
        state = self.handler and self.handler.state
        return state.editing if isinstance(state, DeviceState) else None

    def described(self) -> DeviceDesc | None:
        """For matrix code, the device before the settings for its target and width went into it."""
        if not self.handler or not isinstance(self.handler.state, MatrixState):
            return None
        if _is_saved(self.files[0]):
            return None
        return self.held.device if self.held else DeviceDesc(0, "CPU")

    def release(self) -> None:
        if self.handler is not None:
            self.unsubscribe()
            self.handler.close()
            self.handler = None


class Server:
    """`open_files` makes the dashboard of one file, or of the comparison of two."""

    def __init__(self, output: BinaryIO, open_files: Opener) -> None:
        self._output = output
        self._writing = threading.Lock()
        self._open_files = open_files
        self._views: dict[int, _View] = {}
        self._running: dict[int, threading.Event] = {}

    def serve(self, requests: BinaryIO) -> None:
        """Returns when the input has ended, and the compilers that were running are gone."""
        before = set(threading.enumerate())
        views = {"script": bundle.script()}
        self._send({"hello": {"protocol": PROTOCOL, "version": __version__, "bundle": views}})
        for line in requests:
            try:
                self._start(msgspec.json.decode(line, type=_Request))
            except msgspec.DecodeError as error:
                self._send({"error": failure(InsightError(f"This is no request: {error}."))})
        for cancel in [*self._running.values()]:
            cancel.set()
        for view in self._views.values():
            if view.handler is not None:
                view.handler.close()
        deadline = time.monotonic() + _GRACE_S
        for thread in set(threading.enumerate()) - before:
            with contextlib.suppress(RuntimeError):  # It is only about to start.
                thread.join(max(deadline - time.monotonic(), 0))

    def _send(self, message: Json) -> None:
        line = f"{to_json(message)}\n".encode()
        with self._writing, contextlib.suppress(OSError):  # The editor is gone, and the input ends.
            self._output.write(line)
            self._output.flush()

    def _start(self, request: _Request) -> None:
        """What depends on the order of the requests happens here, and the rest in a thread."""
        if request.method == "open":
            self._views.setdefault(request.view, _View())
        view = self._views.get(request.view, _View())
        if request.method == "close":
            self._views.pop(request.view, view).closed = True
        if request.method == "cancel":
            self._running.get(request.request, threading.Event()).set()
        cancel = self._running[request.id] = threading.Event()
        threading.Thread(target=self._answer, args=(request, view, cancel), daemon=True).start()

    def _answer(self, request: _Request, view: _View, cancel: threading.Event) -> None:
        def progress(activity: str) -> None:
            self._send({"id": request.id, "progress": activity})

        reply: Json
        try:
            with process.supervised(progress=progress, cancel=cancel):
                reply = {"result": self._result(request, view)}
        except process.Cancelled:
            reply = {"error": failure(InsightError("Cancelled."))}
        except Exception as error:
            reply = {"error": failure(error)}
            if isinstance(error, CompileFailed):
                view.failed = error
            if request.method == "open" and request.files and not cancel.is_set():
                reply["error"]["problems"] = marks.errors(error, [*map(Path, request.files)])
        self._running.pop(request.id, None)
        self._send({"id": request.id} | reply)

    def _result(self, request: _Request, view: _View) -> Json | None:
        match request.method:
            case "open":
                return self._open(request, view)
            case "edit":
                with view.lock:
                    view.opened().handle(request.edit)
                    if request.edit.get("gesture") is None:
                        return {"choices": _choices(view.opened())}
            case "inspect":
                handler = view.opened()
                return marks.of(handler.state, view.files[0]) | {"choices": _choices(handler)}
            case "cards":
                return runs.cards(view.opened())
            case "triage":
                if view.failed is None:
                    raise InsightError("No compile has failed since Python started. Try again.")
                return {**triage_of(view.failed)}
            case "export":
                with guarding(view.files):
                    _export(view.opened(), Path(request.files[0]))
            case "check_devices":
                return {"mistakes": device_files.mistakes(request.text)}
            case "save_devices":
                path = Path(request.files[0])
                return view.saver.plan(request.text, path, view.editing, view.described())
            case "locate":
                return marks.destination(view.opened(), request.choice, view.files)
            case "close":
                with view.lock:
                    view.release()
            case "cancel":
                pass
            case _:
                raise InsightError(f"There is no method named {request.method!r}.")
        return None

    def _open(self, request: _Request, view: _View) -> Json:
        """The view's old handler answers until the new one is ready, and stays if that fails."""
        try:
            settings = msgspec.convert(request.settings, Settings)
        except msgspec.ValidationError as error:
            raise InsightError(f"A setting of IREE Insight has the wrong type: {error}.") from None
        files = [*map(Path, request.files)]
        named = named_files((*settings.model_flags, *settings.matrix_flags))
        watched = {*files, Path(settings.device)}  # The extension watches these by itself.
        held, problem = None, None
        if settings.device and not all(map(_is_saved, files)):
            setting = settings.device, settings.device_id
            chosen = view.editing.now.id if view.editing else None
            held, problem = device_setting.follow(setting, view.held or request.held, chosen)
            device = held.system if problem else settings.device
            settings = msgspec.structs.replace(settings, device=device, device_id=held.id)
        with guarding(filter(os.path.isfile, named)) as reads:
            handler = self._open_files(files, settings)
        try:
            restored = _choices(view.handler) if view.handler else request.choices
            _restore(handler, restored)
            if view.handler:
                runs.carry_tuning(view.handler, handler)
            if request.shown:
                process.report("building the dashboard")
                handler.document()
            with view.lock:
                process.check_cancelled()
                if view.closed:
                    raise process.Cancelled
                if view.handler and (latest := _choices(view.handler)) != restored:
                    _restore(handler, latest)  # The user has edited in the meantime.
                view.release()
                view.handler, view.files, view.held = handler, files, held
                view.unsubscribe = handler.subscribe(
                    lambda patch: self._send({"view": request.view, "patch": patch})
                )
                if request.shown:
                    handler.handle({"edit": "sync"})
        except BaseException:
            handler.close()
            raise
        return {
            "reads": sorted(os.path.abspath(f) for f in reads - watched),  # noqa: PTH100
            "held": msgspec.to_builtins(held),
            "device_problem": problem and marks.errors(problem, [Path(problem.file or "")])[0],
        }


def _is_saved(file: Path) -> bool:
    return file.suffix.lower() == ".insight"


def _choices(handler: Handler[Any]) -> list[Json]:
    """The state value, in the list that the extension stores for a workspace and hands back.

    An empty value is kept too, since it undoes the edits that a `.insight` file opens with.
    """
    return [] if handler.untouched else [handler.snapshot()]


def _restore(handler: Handler[Any], choices: list[Json]) -> None:
    """What no longer fits the source is left out, and the editor's log says why."""
    for value in choices:
        for reason in handler.restore(value):
            sys.stderr.write(f"A part of a dashboard's state was left out. {reason}\n")


def _export(handler: Handler[Any], path: Path) -> None:
    page = render_html(handler).encode(errors="replace")
    process.check_cancelled()
    with contextlib.suppress(OSError):  # The write then fails too, and names the cause.
        path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, page)
