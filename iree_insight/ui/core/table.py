"""A frame as a table block: column by column, with each distinct text sent once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import pandas as pd

from iree_insight.ui.core.blocks import ORIGIN_ID, UNKNOWN, Json, base, cells
from iree_insight.ui.core.schema import Format, Placing, TableBlock, TableColumn

ABSENT = "–"
"""For `Column.missing`, where a value does not apply to a row rather than being unknown."""


@dataclass(frozen=True)
class Column:
    """How one column of a frame shows.

    The selection's `filter` facet keeps the rows that have its value here, and a click on a row
    sets the `choose` facet to the row's value. Where a number is missing, the text in the column
    named by `instead` stands in for it, if there is any. A `hidden` column is left out of
    a search, unless it is `searched`. With `total`, the rows that show are
    summed under the table.
    """

    key: str
    label: str
    format: Format = "text"
    filter: str | None = None
    choose: str | None = None
    missing: str = UNKNOWN
    instead: str | None = None
    bar: bool = False
    hidden: bool = False
    searched: bool = False
    total: bool = False


LAYER = Column("layer", "Layer", filter="layer", missing=ABSENT)
HIDDEN_LAYER = replace(LAYER, hidden=True)
"""Makes a table follow the filter by layer, where it has no room to show the layer."""
SOURCE = Column("source", "Source", choose="source", missing=ABSENT)
_ORIGIN = Column(ORIGIN_ID, "Origin", choose=ORIGIN_ID, hidden=True)


def table(
    id: str,
    frame: pd.DataFrame | Sequence[Json],
    columns: Sequence[Column],
    *,
    empty: str = "There are none.",
    largest_first: str | None = None,
    rows: int = 10,
    **placing: Unpack[Placing],
) -> TableBlock:
    """`rows` is how many show before the table scrolls; `empty` stands in when there are none.

    `frame` may be `blocks.records`, which cost less to slice where a slider rebuilds the table.
    A frame that shows `SOURCE` must have an `origin_id` too, which finds the row's excerpt.
    """
    if any(column.choose == "source" for column in columns):
        columns = [*columns, _ORIGIN]
    return {
        "kind": "table",
        **base(id, **placing),
        "columns": [_encode(frame, column) for column in columns],
        "sort": {"key": largest_first, "descending": True} if largest_first else None,
        "rows": rows,
        "empty": empty,
        "clears": [],
        "shares": None,
    }


def cell_text(value: object) -> str:
    """A shape reads as `384×384`, and any other sequence as a list."""
    if not isinstance(value, tuple | list):
        return str(value)
    if isinstance(value, tuple) and not any(isinstance(item, str) for item in value):
        return "×".join("?" if pd.isna(size) else str(size) for size in value) or "scalar"
    return ", ".join(map(str, value))


def _encode(frame: pd.DataFrame | Sequence[Json], column: Column) -> TableColumn:
    def read(key: str) -> list[Any]:
        return cells(frame[key]) if isinstance(frame, pd.DataFrame) else [r[key] for r in frame]

    values = read(column.key)
    encoded: TableColumn = {
        "key": column.key,
        "label": column.label,
        "format": column.format,
        "values": values,
        "missing": column.missing,
        "hidden": column.hidden,
        "bar": column.bar,
    }
    if column.total:
        encoded["total"] = True
    if column.searched:
        encoded["searched"] = True
    if column.filter:
        encoded["filter"] = column.filter
    if column.choose:
        encoded["choose"] = column.choose
    if column.format not in ("text", "code"):
        if column.instead:
            pairs = zip(values, read(column.instead), strict=True)
            encoded["values"] = [text if value is None else value for value, text in pairs]
        return encoded
    words: dict[str, int] = {}
    texts = (v if v is None or type(v) is str else cell_text(v) for v in values)
    encoded["values"] = [
        None if text is None else words.setdefault(text, len(words)) for text in texts
    ]
    encoded["words"] = list(words)
    return encoded
