"""The dashboard of a tuning: what was kept, the kernels before and after, and what was tried."""

from collections.abc import Callable

import msgspec

from iree_insight.interpret.process_memory import required
from iree_insight.tuning.budget import ENDED_EARLY
from iree_insight.tuning.folder import COMMAND
from iree_insight.tuning.report import Report, Tuned, candidate_frame, step_frame
from iree_insight.ui.core import blocks
from iree_insight.ui.core.handler import Handler
from iree_insight.ui.core.schema import Block, Tile
from iree_insight.ui.core.table import ABSENT, Column, table
from iree_insight.ui.core.view import Part, View, ViewState
from iree_insight.ui.tuning.charts import before_and_after, curve, waterfall
from iree_insight.units import format_bytes, format_seconds, plural

_CHANGE = Column("change", "Change", "code")
_KERNEL = Column("symbol", "Kernel", "code", missing="whole model")


def tuning_dashboard(tuned: Tuned) -> Handler[ViewState]:
    def part(id: str, label: str, build: Callable[[Tuned], list[Block]]) -> Part[ViewState]:
        return Part(id, label, lambda state: build(tuned), lambda state: None)

    tabs = [
        part("steps", "Steps", _steps),
        part("kernels", "Kernels", lambda tuned: kernels(tuned.report)),
        part("candidates", "Candidates", lambda tuned: candidates(tuned.report)),
    ]
    return Handler(View(header=part("header", "The header", _header), tabs=tabs), ViewState())


def _time(label: str, seconds: float | None, spread_s: float | None) -> Tile:
    spread = "" if spread_s is None else f"spread {format_seconds(spread_s)}"
    return blocks.tile(label, None if seconds is None else format_seconds(seconds), detail=spread)


def _speedup(report: Report, speedup: float) -> Tile:
    if not report.steps:
        return blocks.tile("Speedup", "1.00×", detail="nothing changed")
    if report.is_within_noise:
        return blocks.tile("Speedup", "none", detail="within the noise; outputs agree")
    low, high = report.speedup_interval or (None, None)
    interval = f"{low:.2f}× to {high:.2f}×; " if low else ""
    return blocks.tile("Speedup", f"{speedup:.2f}×", detail=f"{interval}outputs agree")


def _header(tuned: Tuned) -> list[Block]:
    report = tuned.report
    before, after = (required(one.execution).value for one in (tuned.baseline, tuned.best))
    tiles = [blocks.tile("Speedup", None, detail="Not measured.")]
    if report.speedup is not None:
        tiles = [
            _speedup(report, report.speedup),
            _time("Tuned", report.after_s, report.after_spread_s),
            _time("Untuned", report.before_s, report.before_spread_s),
        ]
    memory = None if after is None else format_bytes(after)
    tiles.append(
        blocks.tile("Memory needed", memory, detail=f"untuned: {blocks.bytes_text(before)}")
    )
    tried = plural(len(report.candidates), "candidate")
    where = f", on {report.setting}" if report.setting else ""
    return [
        blocks.heading(
            tuned.best.model.title, f"Tuned with {tried} in {report.elapsed_s:,.0f} s{where}"
        ),
        *_notes(report),
        blocks.tiles("headline", tiles),
    ]


def _notes(report: Report) -> list[Block]:
    return [
        blocks.note(f"note{n}", note, "info" if note == ENDED_EARLY else "warning")
        for n, note in enumerate(report.notes)
    ]


def charts(report: Report) -> list[Block]:
    found: list[Block] = [curve(report.history, report.elapsed_s)] if report.history else []
    if report.steps and report.before_s and report.after_s and not report.is_within_noise:
        found.append(waterfall(report, report.before_s, report.after_s))
    spans = (5, 7) if found[1:] else (12,)  # The waterfall's labels take room from its bars.
    return [*map(blocks.with_span, found, spans)]


def steps(report: Report) -> Block:
    rows = blocks.records(step_frame(report))
    for row in rows:
        row["speedup"] = row["speedup"] and f"{row['speedup']:.2f}×"
    columns = [
        _KERNEL,
        _CHANGE,
        Column("measured_s", "A call", "seconds", missing=ABSENT),
        Column("speedup", "Speedup", missing=ABSENT),
        Column("required_bytes", "Memory", "bytes"),
    ]
    empty = "Nothing that was tried is better than the untuned model."
    return table("steps", rows, columns, title="Changes kept", empty=empty)


def _steps(tuned: Tuned) -> list[Block]:
    found = [*charts(tuned.report), steps(tuned.report)]
    caption = 'Run it in the folder that t.write("tuned") leaves. It needs only IREE.'
    command = " ".join(["iree-compile", *COMMAND])
    return [*found, blocks.code("command", command, title="Build the module", caption=caption)]


def kernels(report: Report) -> list[Block]:
    rows = [*map(msgspec.structs.asdict, report.kernels)]
    for row in rows:
        row["tiles_after"] = (
            None if row["tiles_after"] == row["tiles_before"] else row["tiles_after"]
        )
    measured = any(one.before_s for one in report.kernels)
    retiled = any(row["tiles_after"] for row in rows)
    no_spills = all(one.spills_before is None for one in report.kernels)
    times = [
        Column("before_s", "Before its tiles", "seconds", hidden=not retiled),
        Column("after_s", "Time", "seconds", bar=True),
    ]
    columns = [
        _KERNEL,
        *(times if measured else []),
        Column("spills_before", "Spills before", "count", missing=ABSENT, hidden=no_spills),
        Column("spills_after", "Spills after", "count", missing=ABSENT, hidden=no_spills),
        Column("tiles_before", "Implementation", "code", missing=ABSENT),
        Column("tiles_after", "With tuned tiles", "code", missing="unchanged", hidden=not retiled),
    ]
    chart = [before_and_after(report.kernels)] if measured and retiled else []
    caption = (
        "A linked kernel is one of ours that takes the place of IREE's code, and shows the "
        "implementation that was chosen for its layer. Any other shows the tiles that IREE gave it."
    )
    return [*chart, table("kernels", rows, columns, title="Kernels", caption=caption)]


def candidates(report: Report) -> list[Block]:
    columns = [
        _KERNEL,
        _CHANGE,
        Column("outcome", "Outcome"),
        Column("measured_s", "Time", "seconds", missing=ABSENT),
        Column("spills", "Spills", "count", missing=ABSENT),
        Column("error", "Error", missing=""),
    ]
    caption = (
        "A kernel's candidate is another implementation of a linked kernel, or other tiles for "
        "IREE's. Its time is that of one dispatch on its own."
    )
    frame = candidate_frame(report)
    return [table("candidates", frame, columns, rows=20, title="Candidates", caption=caption)]
