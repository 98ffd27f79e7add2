"""The storage formats in the Constants tab, and their "Try it"."""

import threading
from collections.abc import Callable

from iree_insight.experiment.runner import open_runner
from iree_insight.findings.storage_trials import Tried, tried_formats, try_formats
from iree_insight.model.narrowing import can_be_narrowed
from iree_insight.program.narrowing import FORMATS, checked_format
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.schema import Block
from iree_insight.ui.core.table import ABSENT, Column, table
from iree_insight.ui.core.view import Task
from iree_insight.ui.model.state import State

_COLUMNS = (
    Column("format", "Format", "code"),
    Column("total_bytes", "Weights", "bytes", missing=ABSENT),
    Column("required_bytes", "Memory needed", "bytes", missing=ABSENT),
    Column("call_s", "Call", "seconds", missing=ABSENT),
    Column("time", "Time"),
    Column("output_error", "Output error", missing=ABSENT),
    Column("method", "Stored as"),
)
_CAPTION = (
    "A trial compiles the model with its weights in that format, and runs it beside the model as "
    "it is. The error is relative to that one's outputs. with_weights(format) gives the model."
)


def formats(state: State) -> list[Block]:
    program, tried = state.invocation.program, tried_formats(state.invocation)
    has_floats = any(one.type.dtype in ("f32", "f16", "bf16") for one in program.weights)
    if not (tried or (state.live and has_floats and can_be_narrowed(program))):
        return []
    rows = [_row(format, tried.get(format)) for format in FORMATS]
    found: list[Block] = [
        table("formats", rows, _COLUMNS, title="Narrower weights", caption=_CAPTION)
    ]
    if notes := [f"{format}: {one.note}" for format, one in tried.items() if one.note]:
        found.append(blocks.note("formats-notes", "\n".join(notes), "warning"))
    buttons = [
        blocks.control("button", f"Try it: {format}", edit="try_format", name=format)
        for format in FORMATS
    ]
    return [*found, blocks.controls("try-formats", buttons)] if state.live else found


def _row(format: str, tried: Tried | None) -> Json:
    found = tried or Tried()
    return {
        "format": format,
        "total_bytes": found.total_bytes,
        "required_bytes": found.required_bytes,
        "call_s": found.call_s,
        "time": str(found.time or ("not timed" if tried else "not tried")),
        "output_error": None if found.output_error is None else f"{found.output_error:.2g}",
        "method": FORMATS[format],
    }


def try_it(state: State, edit: Json) -> Task[State]:
    """The edit's name is the format. The trial is added to the model's."""
    format, invocation = checked_format(edit.get("name")), state.invocation

    def run(_cancelled: threading.Event) -> Callable[[State], State]:
        with open_runner() as runner:
            try_formats(invocation, [format], runner)
        return lambda now: now

    return Task(state, f"try {format}", f"Trying {format} weights", run, queued=True)
