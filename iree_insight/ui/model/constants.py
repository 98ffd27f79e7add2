"""The Constants tab: where the module's bytes are, and what the compiler did to the weights."""

import itertools
from dataclasses import replace

import pandas as pd

from iree_insight.frames.constants import const_eval_frame, constant_frame
from iree_insight.frames.sources import sources_of
from iree_insight.ui.core import blocks
from iree_insight.ui.core.figures import BLUE, GREY, ORANGE, PALETTE, RED, TEAL
from iree_insight.ui.core.schema import Block
from iree_insight.ui.core.table import ABSENT, HIDDEN_LAYER, LAYER, SOURCE, Column, cell_text, table
from iree_insight.ui.core.treemap import Leaf, treemap
from iree_insight.ui.model.constants_bridge import signed, verdicts, waterfall
from iree_insight.ui.model.constants_lineage import lineage
from iree_insight.ui.model.constants_storage import formats
from iree_insight.ui.model.state import State

_SIZE = Column("bytes", "Size", "bytes", bar=True)
_GROWTH = Column("growth_bytes", "Growth", "growth")
_TYPE = Column("dtype", "Type", "code", missing=ABSENT)
_SPLAT = Column("splat", "Splat", "flag", missing=ABSENT)
_CONSTANT_COLUMNS = [
    Column("name", "Name", filter="constant", choose="weight"),
    replace(_SIZE, total=True),
    _GROWTH,
    _TYPE,
    Column("shape", "Shape", missing=ABSENT),
    Column("kind", "Kind"),
    _SPLAT,
    LAYER,
    SOURCE,
]
_EXPRESSION_COLUMNS = [
    Column("name", "Name", choose="weight"),
    Column("status", "Status"),
    _GROWTH,
    _SIZE,
    Column("input_dtype", "From", "code", missing=ABSENT),
    replace(_TYPE, label="To"),
    _SPLAT,
    Column("ops", "Operations", "code"),
    Column("reason", "Why not folded", missing=ABSENT),
    HIDDEN_LAYER,
    SOURCE,
]
_GROWTH_MEANING = "Growth is over all of a tensor's inputs, such as a weight and its scales."
_GROWTH_COLOURS = {
    "doubled or more": RED,
    "grown": ORANGE,
    "unchanged": BLUE,
    "shrunk": TEAL,
    "padding": GREY,
}


def constants(state: State) -> list[Block]:
    invocation = state.invocation
    frame, expressions = constant_frame(invocation.program), const_eval_frame(invocation.program)
    sized = frame[frame["bytes"].fillna(0) > 0]
    bridge = waterfall(invocation, span=5 if len(sized) else 12)
    if frame.empty and expressions.empty and bridge is None:
        return [blocks.note("none", "This module has no constants and no parameters.", "empty")]
    treemaps = (
        [_treemaps(sized, sources_of(invocation.program).layer_titles(), span=7 if bridge else 12)]
        if len(sized)
        else []
    )
    found = [*verdicts(invocation), *([bridge[0], *treemaps, bridge[1]] if bridge else treemaps)]
    empty = "The module stores no tensor."
    found.append(
        table(
            "constants",
            frame,
            _CONSTANT_COLUMNS,
            title="Constants",
            caption=_GROWTH_MEANING if frame["growth_bytes"].fillna(0).any() else "",
            largest_first="bytes",
            rows=8,
            empty=empty,
        )
    )
    traced = [lineage(invocation, beside=2)] if len(frame) or len(expressions) else []
    return [*found, _const_eval(expressions), *traced, blocks.source(beside=2), *formats(state)]


def _const_eval(frame: pd.DataFrame) -> Block:
    all_folded = bool(frame["reason"].isna().all())
    return table(
        "const_eval",
        frame,
        [column for column in _EXPRESSION_COLUMNS if column.key != "reason" or not all_folded],
        title="Const-eval",
        empty="The compiler hoisted no constant expression.",
        largest_first="growth_bytes",
        rows=6,
    )


def _treemaps(frame: pd.DataFrame, titles: dict[str, str], span: int) -> Block:
    """The choice of colours is offered only where const-eval changed a size."""
    by_dtype = _by_dtype(frame, titles)
    if not frame["growth_bytes"].fillna(0).any():
        return blocks.with_span(by_dtype, span)
    options = {"dtype": "Element type", "growth": "Growth"}
    chooser = blocks.control("segments", "Colour by", "dtype", facet="colour", options=options)
    controls = blocks.controls("colour", [chooser])
    cases = {"dtype": [by_dtype, controls], "growth": [_by_growth(frame, titles), controls]}
    return blocks.switch("coloured", "colour", cases, initial="dtype", span=span)


def _by_growth(frame: pd.DataFrame, titles: dict[str, str]) -> Block:
    def band(size: int, change: int) -> str:
        if change > 0:
            return "doubled or more" if 2 * change >= size else "grown"
        return "shrunk" if change else "unchanged"

    bands = [
        "padding" if row["kind"] == "padding" else band(row["bytes"], row["growth_bytes"] or 0)
        for row in blocks.records(frame)
    ]
    legend = {name: colour for name, colour in _GROWTH_COLOURS.items() if name in bands}
    return _treemap(frame, [legend[name] for name in bands], legend, titles)


def _by_dtype(frame: pd.DataFrame, titles: dict[str, str]) -> Block:
    dtypes = frame["dtype"].where(frame["kind"] != "padding", "padding").fillna(blocks.UNKNOWN)
    ranked = frame["bytes"].groupby(dtypes).sum().sort_values(ascending=False).index
    hues = itertools.cycle(PALETTE)
    legend = {name: GREY if name in ("padding", blocks.UNKNOWN) else next(hues) for name in ranked}
    return _treemap(frame, [legend[dtype] for dtype in dtypes], legend, titles)


def _treemap(
    frame: pd.DataFrame, colours: list[str], legend: dict[str, str], titles: dict[str, str]
) -> Block:
    leaves = [
        Leaf(
            name=row["name"],
            layer=row["layer"],
            bytes=row["bytes"],
            colour=colour,
            detail=" ".join(cell_text(row[k]) for k in ("shape", "dtype") if row[k] is not None)
            + (f", {signed(row['growth_bytes'])}" if row["growth_bytes"] else ""),
            choice={
                "constant": row["name"],
                "weight": row["name"],
                **blocks.source_choice(row["source"], row["origin_id"]),
            },
        )
        for row, colour in zip(blocks.records(frame), colours, strict=True)
    ]
    return treemap(
        "treemap", leaves, noun="constant", legend=legend, titles=titles, title="Constants by layer"
    )
