"""Makes the blocks that many tabs use, and turns frames into JSON data."""

import copy
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, Unpack

import msgspec
import pandas as pd

from iree_insight.ui.core.schema import (
    Block,
    BlockBase,
    CardBar,
    CardBlock,
    CodeBlock,
    Control,
    ControlsBlock,
    ControlType,
    DiffBlock,
    FactsBlock,
    FoldBlock,
    HeadingBlock,
    NoteBlock,
    Placing,
    SourceBlock,
    Step,
    StepsBlock,
    SwitchBlock,
    Tile,
    TileNote,
    TilesBlock,
    Tone,
    Trend,
)
from iree_insight.units import format_bytes

Json: TypeAlias = dict[str, Any]
Choice: TypeAlias = Mapping[str, str | None]
"""A change to the selection, by facet. `None` removes the facet."""

UNKNOWN = "unknown"
ORIGIN_ID = "origin_id"
"""The facet, and the column, that identifies the origin whose label is in `source`."""


def to_json(data: Mapping[str, object]) -> str:
    """A document or a patch as text. A file name that is not UTF-8 gets replacement marks."""
    try:
        return msgspec.json.encode(data, enc_hook=_plain).decode()
    except UnicodeEncodeError:
        text = json.dumps(data, ensure_ascii=False, default=_plain)
        return text.encode(errors="replace").decode()


def _plain(value: Any) -> Any:
    """A scalar of numpy or pandas, or text of a class of its own, such as a task's progress."""
    if isinstance(value, str):
        return str(value)
    return None if value is pd.NA else value.item()


def known(value: Any) -> int | None:
    """A cell of a nullable integer column, as JSON has it."""
    return None if pd.isna(value) else int(value)


def cells(series: "pd.Series[Any]") -> list[Any]:
    """A column as plain values, with `None` for each that is missing."""
    values: list[Any] = series.array.to_numpy(dtype=object, na_value=None).tolist()
    return values


def records(frame: pd.DataFrame) -> list[Json]:
    """The rows of `frame`, made of `cells`."""
    keys, columns = frame.columns.tolist(), (cells(series) for _, series in frame.items())
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def bytes_text(value: Any) -> str:
    return UNKNOWN if pd.isna(value) else format_bytes(int(value))


def count_text(value: Any) -> str:
    return UNKNOWN if pd.isna(value) else f"{int(value):,}"


def source_choice(source: str | None, origin_id: str | None) -> Choice:
    """Selects an origin. Empty texts say that the compiler kept no location."""
    return {"source": source or "", ORIGIN_ID: origin_id or ""}


def base(id: str, **placing: Unpack[Placing]) -> BlockBase:
    """The fields that every kind of block has."""
    return {"id": id, **placing}


def with_span(block: Block, span: int) -> Block:
    placed = copy.copy(block)
    placed["span"] = span
    return placed


def heading(text: str, detail: str = "") -> HeadingBlock:
    return {"kind": "heading", "id": "heading", "text": text, "detail": detail}


def note(id: str, text: str, tone: Tone = "info", **placing: Unpack[Placing]) -> NoteBlock:
    return {"kind": "note", **base(id, **placing), "text": text, "tone": tone, "button": None}


def code(id: str, text: str, **placing: Unpack[Placing]) -> CodeBlock:
    return {"kind": "code", **base(id, **placing), "text": text}


def diff(id: str, lines: Iterable[str], **placing: Unpack[Placing]) -> DiffBlock:
    return {"kind": "diff", **base(id, **placing), "lines": [*lines]}


def facts(id: str, rows: Mapping[str, str], **placing: Unpack[Placing]) -> FactsBlock:
    return {"kind": "facts", **base(id, **placing), "rows": [*rows.items()]}


def tile(
    label: str,
    value: str | None,
    *,
    exact: str = "",
    detail: str = "",
    notes: Iterable[TileNote] = (),
    part: tuple[float, str] | None = None,
) -> Tile:
    return Tile(label=label, value=value, exact=exact, detail=detail, notes=[*notes], part=part)


def tiles(
    id: str, items: Sequence[Tile], *, small: bool = False, **placing: Unpack[Placing]
) -> TilesBlock:
    return {"kind": "tiles", **base(id, **placing), "tiles": [*items], "small": small}


def card(
    task: str,
    question: str,
    answer: str,
    text: str,
    *,
    trend: Trend = "unknown",
    bars: Iterable[CardBar] = (),
    controls: Iterable[Control] = (),
) -> CardBlock:
    """`task` is the key of the task that answers the question."""
    return {
        "kind": "card",
        **base(f"{task}-card", span=4),
        "question": question,
        "answer": answer,
        "trend": trend,
        "text": text,
        "bars": [*bars],
        "controls": [*controls],
        "task": task,
    }


def fold(id: str, label: str, inside: Iterable[Block], *, open: bool = False) -> FoldBlock:
    return {"kind": "fold", "id": id, "label": label, "open": open, "blocks": [*inside]}


def step(label: str, lines: Iterable[str], detail: str = "") -> Step:
    return {"label": label, "lines": [*lines], "detail": detail}


def steps(id: str, items: Sequence[Step], **placing: Unpack[Placing]) -> StepsBlock:
    return {"kind": "steps", **base(id, **placing), "steps": [*items]}


def source(beside: int = 1) -> SourceBlock:
    """The excerpt of what is selected in this tab, as a detail of that many blocks before it."""
    return {"kind": "source", "id": "source", "beside": beside}


def switch(
    id: str,
    facet: str,
    cases: Mapping[str, Sequence[Block]],
    *,
    initial: str | None = None,
    otherwise: Sequence[Block] = (),
    **placing: Unpack[Placing],
) -> SwitchBlock:
    """The case that the selection's `facet` names. It works in a report too, with no kernel."""
    return {
        "kind": "switch",
        **base(id, **placing),
        "facet": facet,
        "cases": {name: [*case] for name, case in cases.items()},
        "initial": initial,
        "otherwise": [*otherwise],
    }


def control(
    type: ControlType,
    label: str,
    value: str | int | float | None = None,
    *,
    edit: str | None = None,
    name: str | None = None,
    facet: str | None = None,
    stops: Sequence[float | None] = (),
    options: Mapping[str, str] | None = None,
    placeholder: str = "",
) -> Control:
    """`options` maps each value of a select to its label."""
    made: Control = {
        "type": type,
        "label": label,
        "value": value,
        "stops": [*stops],
        "options": [*(options or {}).items()],
        "placeholder": placeholder,
    }
    if edit is not None:
        made["edit"] = edit
    if name is not None:
        made["name"] = name
    if facet is not None:
        made["facet"] = facet
    return made


def controls(id: str, items: Sequence[Control], **placing: Unpack[Placing]) -> ControlsBlock:
    return {"kind": "controls", **base(id, **placing), "controls": [*items]}
