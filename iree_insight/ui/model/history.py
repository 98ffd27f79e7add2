"""The pass history: what each pass did to the model, and to the selected command."""

import difflib
import threading
from collections.abc import Callable, Iterator, Sequence

import pandas as pd

from iree_insight.frames.commands import command_frame
from iree_insight.frames.history import history_frame
from iree_insight.model import history as fetched
from iree_insight.program.history import Change
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.schema import Block
from iree_insight.ui.core.table import ABSENT, Column, table
from iree_insight.ui.core.view import Task
from iree_insight.ui.model.history_chart import history_chart
from iree_insight.ui.model.state import State

_NOT_FETCHED = "Which pass did this to the model? Finding out compiles it to stream once more."
_NOT_IN_REPORT = "{} was not fetched before this report was made. Call {} first."
_CONTEXT_LINES = 3
_PASS = (Column("pass_name", "Pass", "code"), Column("phase", "Phase"))
_COLUMNS = (
    Column("step", "Step", "id", choose="step"),
    *_PASS,
    Column("ops", "Ops", "count"),
    Column("dispatches", "Dispatches", "count"),
    Column("copies", "Copies", "count"),
    Column("constant_bytes", "Constants", "bytes"),
    Column("constant_bytes_delta", "Change", "growth"),
    Column("compile_s", "Compile time", "seconds"),
)


def needs(state: State) -> object:
    model = state.invocation.model
    return model, len(model.attachments), state.selected_command


def history(state: State) -> list[Block]:
    steps = fetched.known_steps(state.invocation.model)
    if steps is None and not state.live:
        found: list[Block] = [
            blocks.note("none", _NOT_IN_REPORT.format("The pass history", "history()"), "empty")
        ]
        return [*found, *_of_commands(state)] if _followed(state) else found
    if steps is None:
        offer = blocks.note("none", _NOT_FETCHED, "empty")
        offer["button"] = blocks.control("button", "Fetch the pass history", edit="history")
        return [offer]
    frame = history_frame(steps)
    title = "Passes that changed a figure"
    caption = "Ops, dispatches and copies are counted in the functions' text, without start-up."
    return [
        history_chart(frame),
        table("passes", frame, _COLUMNS, title=title, caption=caption, rows=8),
        *_of_commands(state),
    ]


def fetch(state: State, edit: Json) -> Task[State]:
    """The edit's name, if it has one, is the id of a command to follow too."""
    model, name = state.invocation.model, edit.get("name")
    if name:
        model.command(int(name))

    def run(_cancelled: threading.Event) -> Callable[[State], State]:
        fetched.steps(model)
        if name:
            fetched.changes(model, int(name))
        return lambda now: now

    return Task(state, "history", "Following the passes", run)


def outcomes(state: State) -> Iterator[Json]:
    """The edit that fetches what the tab shows again, which the cache makes quick."""
    model, selected = state.invocation.model, state.selected_command
    if selected is not None and fetched.known_changes(model, selected) is not None:
        yield {"edit": "history", "name": str(selected)}
    elif fetched.known_steps(model) is not None:
        yield {"edit": "history"}


def _followed(state: State) -> dict[int, Sequence[Change]]:
    """A report carries every command that was fetched, and a live dashboard the selected one."""
    model, selected = state.invocation.model, state.selected_command
    ids = range(len(model.program.commands))
    if state.live:
        ids = range(0) if selected is None else range(selected, selected + 1)
    found = ((id, fetched.known_changes(model, id)) for id in ids)
    return {id: changes for id, changes in found if changes is not None}


def _of_commands(state: State) -> list[Block]:
    frame, followed = command_frame(state.invocation.execution), _followed(state)
    if frame.empty:
        return []
    if not state.live and not followed:
        text = _NOT_IN_REPORT.format("The history of a command", "history(command_id)")
        return [blocks.note("no-command", text, "empty")]
    if not state.live:
        frame = frame[frame["command_id"].isin(followed)]
    columns = [
        Column("command_id", "#", "id", choose="command"),
        Column("command", "Command"),
        Column("symbol", "Kernel", "code", missing=ABSENT),
        Column("source", "Source", missing=ABSENT),
    ]
    listed = table("followed", frame, columns, title="The passes of one command", rows=5)
    otherwise: list[Block] = [blocks.note("choose", "Select one of these commands.", "empty")]
    if state.live and (id := state.selected_command) is not None:
        button = blocks.control("button", f"Follow command {id}", edit="history", name=str(id))
        otherwise = [blocks.controls("follow", [button])]
    cases = {str(id): _of_command(id, changes) for id, changes in followed.items()}
    first = None if state.live else next(iter(cases))
    return [
        listed,
        blocks.switch("of-command", "command", cases, initial=first, otherwise=otherwise),
    ]


def _of_command(id: int, changes: Sequence[Change]) -> list[Block]:
    if not changes:
        return [blocks.note("unchanged", f"No pass changed command {id}.", "empty")]
    diffs = {str(one.step): _diff(one) for one in changes}
    rows = pd.DataFrame(
        {
            "step": [one.step for one in changes],
            "pass_name": [one.pass_name for one in changes],
            "lines": [_size(lines) for lines in diffs.values()],
        }
    )
    columns = [Column("step", "Step", "id", choose="step"), _PASS[0], Column("lines", "Lines")]
    cases = {
        str(one.step): [
            blocks.diff("diff", diffs[str(one.step)], title=f"{one.step}: {one.pass_name}")
        ]
        for one in changes
    }
    otherwise = [
        blocks.note("other-step", "The selected pass left this command as it was.", "empty")
    ]
    return [
        table("changes", rows, columns, title=f"Command {id}", rows=12, span=5),
        blocks.switch(
            "diffs", "step", cases, initial=next(iter(cases)), otherwise=otherwise, span=7
        ),
    ]


def _diff(change: Change) -> list[str]:
    sides = change.before.splitlines(), change.after.splitlines()
    return [*difflib.unified_diff(*sides, n=_CONTEXT_LINES, lineterm="")][3:]


def _size(lines: Sequence[str]) -> str:
    added, removed = (sum(line.startswith(mark) for line in lines) for mark in "+-")
    return f"+{added} −{removed}"
