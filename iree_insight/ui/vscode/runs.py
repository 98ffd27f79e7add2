"""What the editor's Verify, Benchmark and Tune commands need of a model's dashboard."""

from typing import Any

from iree_insight.errors import InsightError
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.handler import Handler
from iree_insight.ui.model import overview, tuner
from iree_insight.ui.model.state import State
from iree_insight.verify.results import call_key


def cards(handler: Handler[Any]) -> Json:
    """The Overview's cards by their task, and the folder that was last `written`.

    A command offers what its card offers, and reports the card's answer.
    """
    state = handler.state
    if not isinstance(state, State):
        raise InsightError("This runs one model, and not matrix code or a comparison.")
    found = {block["task"]: block for block in overview.overview(state) if block["kind"] == "card"}
    can_write = (kept := tuner.kept_for(state.invocation)) is not None and kept.best is not None
    return {"cards": found, "can_write": can_write, "written": state.tuner.written}


def carry_tuning(old: Handler[Any], new: Handler[Any]) -> None:
    """A state value has only a tuning's summary. Where that still holds, so does its module."""
    if isinstance(old.state, State) and isinstance(new.state, State):
        kept, invocation = tuner.kept_for(old.state.invocation), new.state.invocation
        if kept and tuner.kept_for(invocation):
            invocation.model.attachments.put(tuner.TUNING, call_key(invocation), kept)
