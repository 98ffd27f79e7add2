"""The commands of the Time tab: what the device is asked to do, by kind and by layer."""

import copy
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from iree_insight.derived import recently_derived
from iree_insight.frames.commands import command_frame
from iree_insight.frames.sources import NO_LAYER
from iree_insight.interpret.execution import Execution
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import known
from iree_insight.ui.core.figures import BLUE, ORANGE, PINK, PURPLE, TEAL, Bar, stacked_bars
from iree_insight.ui.core.schema import Block, LayerShares, TimeBasis
from iree_insight.ui.core.table import ABSENT, LAYER, SOURCE, Column, table
from iree_insight.ui.model import kernel_page, listings, times
from iree_insight.ui.model.layer_shares import layer_shares
from iree_insight.ui.model.state import State
from iree_insight.units import plural

MAX_BARS = 12
_COLOURS = {"dispatch": BLUE, "copy": ORANGE, "fill": TEAL, "collective": PURPLE, "call": PINK}
_PHASES = {"call": "One call", "init": "Start-up"}
_OTHERS = "\0"
_NUMBERING = (
    "# counts every command. The number in a kernel's name is IREE's own, and commands can share "
    "a kernel."
)


def needs(state: State) -> object:
    return kernel_page.needs(state), times.needs(state)


def commands(state: State) -> list[Block]:
    if not state.invocation.program.commands:
        return [blocks.note("none", "This program sends no command to a device.", "empty")]
    seconds, basis = times.command_seconds(state)
    overview = _overview(state.invocation.execution, tuple(seconds.items()), basis)
    syncs = [one for one in listings.syncs(state) if one["kind"] == "table"]
    return [*overview, *with_kernel_page(state, syncs)]


def with_kernel_page(state: State, more: Sequence[Block]) -> list[Block]:
    """What follows a table of commands. The page stands beside the blocks in `more` too."""
    details = kernel_page.details(state, carries_pages=False)
    beside = [copy.copy(one) for one in details if "beside" in one]
    for one in beside:
        one["beside"] += len(more)
    return [*(one for one in details if "beside" not in one), *more, *beside]


@recently_derived
def _overview(
    execution: Execution, seconds: tuple[tuple[int, float], ...], basis: TimeBasis
) -> list[Block]:
    """It is kept, since each new selection builds the view again."""
    frame = command_frame(execution)
    frame = frame.assign(seconds=frame["command_id"].map(dict(seconds)).astype("Float64"))
    runs = frame["executions"].fillna(1) > 0
    running = frame[runs]
    frame = pd.concat([running, frame[~runs]])
    phases = {phase: running[running["phase"] == phase] for phase in _PHASES}
    charts = {phase: _charts(rows, phase) for phase, rows in phases.items() if len(rows)}
    shown = next(iter(charts.values()), [])
    if len(charts) > 1:
        picker = blocks.control("segments", "Count", "call", facet="counted", options=_PHASES)
        shown = [
            blocks.controls("phase", [picker]),
            blocks.switch("counts", "counted", charts, initial="call"),
        ]
    # Only a dispatch has a workload; for one whose size is unbound, its formula shows.
    absent = pd.Series(ABSENT, frame.index).where(frame["command"] != "dispatch")
    untimed = pd.Series(ABSENT, frame.index).where(frame["phase"] != "call")
    frame = frame.assign(
        absent=absent, untimed=untimed, formula=absent.fillna(frame["workload_expr"])
    )
    caption = f"{_NUMBERING} {_coverage(phases['call'])}".strip()
    listing = table("commands", frame, _columns(frame, basis), title="Commands", caption=caption)
    return [*_overflows(running), *shown, listing]


def _overflows(frame: pd.DataFrame) -> list[Block]:
    count = int(frame["workload_overflow"].sum())
    text = (
        f"The workload of {plural(count, 'dispatch')} is above 2³¹ − 1 elements, which a 32-bit "
        "index cannot count. The table flags each one."
    )
    return [blocks.note("overflow", text, "warning")] if count else []


def _coverage(call: pd.DataFrame) -> str:
    flops = call.loc[call["command"] == "dispatch", "total_flops"]
    total, counted = sum(flops.dropna().tolist()), flops.count()
    if counted == len(flops):
        return (
            f"FLOPs are known for every dispatch: {total:,} in one call of all layers."
            if counted
            else ""
        )
    return (
        f"FLOPs are known for {counted:,} of {plural(len(flops), 'dispatch command')}"
        + (f", which do {total:,} in one call of all layers." if counted else ".")
        + " The rest have an unknown size or count, or an op with no rule."
    )


def _columns(frame: pd.DataFrame, basis: TimeBasis) -> list[Column]:
    def same(key: str) -> bool:
        return frame[key].nunique() < 2

    functions = frame.loc[frame["phase"] == "call", "function"].nunique()
    return [
        Column("command_id", "#", "id", choose="command"),
        Column("function", "Function", hidden=functions < 2),
        Column("phase", "Phase", hidden=same("phase")),
        Column("device", "Device", filter="on", hidden=same("device")),
        Column("kind", "Kind", filter="kind"),
        Column("symbol", "Kernel", "code", filter="kernel", missing=ABSENT),
        Column("executions", "Runs", "count", total=True),
        Column("seconds", times.LABELS[basis], "seconds", instead="untimed", bar=True),
        Column("workload", "Workload", "count", instead="formula"),
        Column(
            "workload_overflow",
            "Over 32 bits",
            "flag",
            missing=ABSENT,
            hidden=not frame["workload_overflow"].any(),
        ),
        Column("flops", "FLOPs a run", "si", instead="absent", bar=True),
        Column("read_bytes", "Read", "bytes", instead="absent"),
        Column("written_bytes", "Written", "bytes", instead="absent"),
        replace(LAYER, hidden=bool((frame["layer"] == NO_LAYER).all())),
        replace(SOURCE, filter="line"),
        Column("nodes", "Fused nodes", missing=ABSENT, hidden=True, searched=True),
        Column("ops", "Ops", missing=ABSENT, hidden=True, searched=True),
    ]


def _charts(frame: pd.DataFrame, phase: str) -> list[Block]:
    by_kind = _bars(frame, frame["kind"], "kind", ranked=True)
    if (frame["layer"] == NO_LAYER).all() and frame["source"].notna().all():
        by_layer, where = _bars(frame, frame["source"], "line", ranked=False), "By source"
    else:
        groups = layer_groups(Counter(frame["layer"].tolist()))
        by_layer = _bars(frame, frame["layer"].map(groups), "layer", ranked=False)
        where = "By layer"
    when = "in one call" if phase == "call" else "at start-up"
    slots = max(len(by_kind[0]), len(by_layer[0]))

    def chart(id: str, rows: tuple[list[Bar], LayerShares], span: int, title: str) -> Block:
        block = stacked_bars(id, rows[0], _COLOURS, slots=slots, span=span, title=title)
        block["shares"] = rows[1]
        return block

    return [chart("by-kind", by_kind, 5, f"By kind, {when}"), chart("by-layer", by_layer, 7, where)]


def layer_groups(counts: Mapping[str, int]) -> dict[str, str]:
    """Each layer's group: its path, cut at the least depth where no group holds over half.

    `a/.` is what lies in `a` itself, where the layers below `a` are groups of their own.
    """
    paths = {layer: layer.split("/") for layer in counts}
    groups: dict[str, str] = {}
    for depth in range(1, max(map(len, paths.values()), default=0) + 1):
        groups = {layer: "/".join(parts[:depth]) for layer, parts in paths.items()}
        sizes: Counter[str] = Counter()
        for layer, group in groups.items():
            sizes[group] += counts[layer]
        if 2 * max(sizes.values()) <= sizes.total():
            break
    split = {
        "/".join(paths[layer][:end])
        for layer, group in groups.items()
        for end in range(1, group.count("/") + 1)
    }
    return {layer: f"{group}/." if group in split else group for layer, group in groups.items()}


def _bars(
    frame: pd.DataFrame, keys: "pd.Series[str]", facet: str, *, ranked: bool
) -> tuple[list[Bar], LayerShares]:
    """Executions by key, largest first if `ranked` and else in program order."""
    keys = keys.fillna(blocks.UNKNOWN)
    runs = frame["executions"]
    totals = runs.groupby(keys, sort=False).sum()
    largest = totals.sort_values(ascending=False, kind="stable").index
    kept = largest if len(largest) <= MAX_BARS else largest[: MAX_BARS - 1]
    order = list(kept) if ranked else [key for key in totals.index if key in kept]
    keys = keys.where(keys.isin(kept), _OTHERS)
    parts: dict[str, Counter[str]] = {}
    partial: set[str] = set()
    sources: dict[str, blocks.Choice] = {}
    for key, command, count, source, origin_id in zip(
        keys.tolist(),
        frame["command"].tolist(),
        runs.tolist(),
        frame["source"].tolist(),
        frame["origin_id"].tolist(),
        strict=True,
    ):
        parts.setdefault(key, Counter())[command] += known(count) or 0
        if isinstance(source, str) and key not in sources:
            sources[key] = blocks.source_choice(source, origin_id)
        if known(count) is None:
            partial.add(key)

    def bar(key: str, name: str, choice: blocks.Choice) -> Bar:
        total = parts[key].total()
        text = f"{total:,}" if key not in partial else f"≥ {total:,}" if total else blocks.UNKNOWN
        return Bar(name, {command: n for command, n in parts[key].items() if n}, text, choice)

    nowhere = blocks.source_choice(None, None)
    bars = [
        bar(key, re.sub(r"/\.$", " itself", key), {facet: key, **sources.get(key, nowhere)})
        for key in order
    ]
    if _OTHERS in parts:
        bars.append(bar(_OTHERS, f"({len(largest) - len(kept):,} others)", {facet: None}))
    places = {key: row for row, key in enumerate([*order, _OTHERS])}
    rows = [places[key] for key in keys.tolist()]
    columns = (blocks.cells(frame[name]) for name in ("layer", "command", "executions"))
    return bars, layer_shares([*_COLOURS], zip(rows, *columns, strict=True))
