"""The matrix dashboard's state, and the edits that change its width or run the pass again."""

import shlex
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from iree_insight.device.description import DeviceDesc, SystemDesc
from iree_insight.device.device import edited
from iree_insight.errors import InsightError
from iree_insight.matrix.devices import properties_of, settings_of
from iree_insight.matrix.model import Lowering
from iree_insight.matrix.session import OWN_WIDTH, MatrixSession, Settings
from iree_insight.toolchain import process
from iree_insight.toolchain.llvm.targets import target_flags
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.schema import Block
from iree_insight.ui.core.view import Task
from iree_insight.ui.device.editing import DeviceState, Editing, changed
from iree_insight.units import plain_number

CONTRACTION = {"source": None, "on": True, "off": False}
NO_GPU = "LLVM's matrix pass counts a CPU's vector instructions, so it has no figures for a GPU."
_WIDTH = "MAX_VECTOR_WIDTH"
_OUTDATED = ("headline", "bars", "widths", "tree", "expressions", "functions", "width-costs")


@dataclass(frozen=True, kw_only=True)
class State(DeviceState):
    """`width` is a key of the session's `widths`. `wanted` differs from it during a compile."""

    session: MatrixSession
    width: int
    wanted: Settings

    @classmethod
    def start(
        cls, session: MatrixSession, device: DeviceDesc | None, system: SystemDesc | None = None
    ) -> "State":
        """The editor holds all of `system`, so that saving it drops no device."""
        device = device or DeviceDesc(0, "CPU")
        editing = Editing.start(system or SystemDesc([device]), device.id)
        known = properties_of(session.settings.target) | {_WIDTH: session.width or None}
        editing = Editing.start(changed(editing, known).system, device.id)
        return cls(session=session, width=session.width, wanted=session.settings, editing=editing)

    @property
    def lowering(self) -> Lowering:
        return self.session.at_width(self.width)


def at_each_width(state: State, id: str, build: Callable[[int], list[Block]]) -> list[Block]:
    """A report has no kernel to ask, so it carries the blocks of every width."""
    widths = state.session.widths() if not state.live else {}
    if len(widths) < 2:
        return build(state.width)
    cases = {str(bits): build(bits) for bits in widths}
    return [blocks.switch(id, "width", cases, initial=str(state.width))]


def set_width(state: State, edit: Json) -> State:
    text = plain_number(str(edit["value"]))
    bits = _checked(state, int(text[:10]) if text.isdecimal() else edit["value"])
    return replace(state, width=bits, editing=changed(state.editing, {_WIDTH: bits or None}))


def _checked(state: State, bits: Any) -> int:
    return int(Settings(vector_width=bits or None).vector_width or state.session.width)


def set_target(state: State, edit: Json) -> State | Task[State]:
    editing = changed(state.editing, properties_of(edit["value"] or None) | {_WIDTH: None})
    return follow_device(state, replace(state, editing=editing))


def set_contraction(state: State, edit: Json) -> Task[State]:
    if edit["value"] not in CONTRACTION:
        raise InsightError(f"Contraction is one of {', '.join(CONTRACTION)}.")
    return _rerun(state, contract=CONTRACTION[edit["value"]])


def set_layout(state: State, edit: Json) -> Task[State]:
    return _rerun(state, layout=edit["value"])


def follow_device(before: State, after: State) -> State | Task[State]:
    was, device = before.editing.device, after.editing.device
    if device.type == "GPU" and (was.type, was.id, was.description) != (
        "GPU",
        device.id,
        device.description,
    ):
        raise InsightError(f"{NO_GPU} Choose a CPU.")
    old, new = settings_of(was), settings_of(device)
    width = _checked(after, new.get("vector_width"))
    if old.get("target") != new.get("target"):
        if flags := target_flags(after.session.settings.flags):
            raise InsightError(
                f"Your flags set the target ({shlex.join(flags)}). Remove them to try another."
            )
        return _rerun(after, target=new.get("target"), vector_width=None)
    return replace(after, width=width)


def _rerun(state: State, **changes: Any) -> Task[State]:
    wanted = Settings(**msgspec.structs.asdict(state.wanted) | changes)

    def run(cancelled: threading.Event) -> Callable[[State], State]:
        with process.supervised(cancel=cancelled):
            session = state.session.at(**msgspec.structs.asdict(wanted))
            session.widths()

        def fold(now: State) -> State:
            width = now.editing.device.get(_WIDTH, OWN_WIDTH) or session.width
            return replace(now, session=session, width=width)

        return fold

    waiting = replace(state, wanted=wanted)
    return Task(waiting, "lowering", "Running LLVM's pass", run, _OUTDATED, abandon=_as_applied)


def _as_applied(state: State) -> State:
    """Takes the controls and the device back to the settings that the counts on screen are for."""
    editing, settings = state.editing, state.session.settings
    applied = settings_of(edited(DeviceDesc(), properties_of(settings.target))).get("target")
    while settings_of(editing.device).get("target") != applied and editing.history:
        editing = editing.undone()
    width = _checked(state, editing.device.get(_WIDTH))
    return replace(state, wanted=settings, editing=editing, width=width)
