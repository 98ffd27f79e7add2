"""The Compiler tab: what was compiled and how, the passes, and our figures beside IREE's."""

from typing import Any

import pandas as pd

from iree_insight.frames.sources import provenance_facts
from iree_insight.frames.stock import is_minimum, stock_series
from iree_insight.frames.summary import stock_notes, summary_series, unknown_frame
from iree_insight.model.invocation import Invocation
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import known
from iree_insight.ui.core.schema import Block
from iree_insight.ui.core.table import ABSENT, SOURCE, Column, table
from iree_insight.ui.model import history
from iree_insight.ui.model.state import State
from iree_insight.units import format_exact_bytes


def needs(state: State) -> object:
    return state.invocation, history.needs(state)


def compiler(state: State) -> list[Block]:
    invocation = state.invocation
    notes = {key: str(note) for key, note in stock_notes(invocation.execution).items()}
    return [
        blocks.facts("provenance", provenance_facts(invocation.program), title="What was compiled"),
        *([] if invocation.execution.unread else history.history(state)),
        *_unknowns(invocation),
        blocks.facts(
            "summary",
            _figures(summary_series(invocation.execution)),
            title="Summary",
            caption="As executed, in one call.",
            span=6,
        ),
        blocks.facts(
            "stock",
            _stock(invocation),
            title="IREE's statistics",
            caption="As iree-compile reports them: it counts the ops in the program's text, and "
            "a buffer of packed tensors as one constant.",
            span=6,
        ),
        *([blocks.facts("differences", notes, title="Why they differ")] if notes else []),
    ]


def _figure(key: str, value: Any) -> str:
    count = known(value)
    if count is None:
        return blocks.UNKNOWN
    return format_exact_bytes(count) if key.endswith(("_bytes", "_size")) else f"{count:,}"


def _figures(series: "pd.Series[Any]") -> dict[str, str]:
    return {str(key): _figure(str(key), value) for key, value in series.items()}


def _stock(invocation: Invocation) -> dict[str, str]:
    return {
        key: f"minimum {text}"
        if key.endswith("_size") and is_minimum(invocation.program, key)
        else text
        for key, text in _figures(stock_series(invocation.program)).items()
    }


def _unknowns(invocation: Invocation) -> list[Block]:
    rows = blocks.records(unknown_frame(invocation.execution))
    if not rows:
        return []
    for row in rows:
        row["least"] = _figure(row["key"], row["lower_bound"]) if row["lower_bound"] else None
    columns = [
        Column("key", "Figure", "code"),
        Column("least", "At least", missing=ABSENT),
        Column("reason", "Why it is unknown"),
        SOURCE,
    ]
    return [
        table("unknowns", rows, columns, title="Unknowns"),
        blocks.source(),
    ]
