"""The headline figures. Each has one short line, and its explanations behind it."""

from iree_insight.cost.estimate import rough_dispatches, total_s
from iree_insight.device.text import title_with_cores
from iree_insight.frames import stock
from iree_insight.frames.metrics import METRICS
from iree_insight.frames.sources import provenance_facts
from iree_insight.frames.summary import headline_amounts, stock_notes
from iree_insight.interpret.process_memory import ASSUMPTIONS, highest
from iree_insight.model.invocation import Invocation
from iree_insight.toolchain.compilers import DISTRIBUTION
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import count_text
from iree_insight.ui.core.schema import Block, Tile, TileNote
from iree_insight.ui.model import binding, codegen, times
from iree_insight.ui.model.state import State
from iree_insight.units import format_bytes, format_seconds, plural

_OF = {
    "variable_bytes": " of variables",
    "peak_bytes": " of transients",
    "allocated_bytes": " of transients",
}


def needs(state: State) -> object:
    code = codegen.is_tried(state), codegen.lacks_code(state), state.no_code, state.device_edited
    return times.needs(state), code, state.sliding


def header(state: State) -> list[Block]:
    invocation = state.invocation
    facts = provenance_facts(invocation.program)
    detail = " · ".join(facts[label] for label in ("Target", "Pinned") if label in facts)
    if (made := invocation.program.provenance).compiler:
        detail = " · ".join(filter(None, (detail, f"IREE {made.versions.get(DISTRIBUTION)}")))
    unread = invocation.execution.unread
    tiles = _stock(invocation) if unread else [_time(state), *_tiles(invocation)]
    idle = "This module has no public function, so there is no call to count."
    return [
        blocks.heading(invocation.model.title, detail),
        *binding.controls(state),
        *(
            []
            if invocation.function or invocation.execution.unread
            else [blocks.note("idle", idle)]
        ),
        *([blocks.note("unread", facts["Not read"], "warning")] if "Not read" in facts else []),
        blocks.tiles("headline", tiles),
        *codegen.status(state),
    ]


def _stock(invocation: Invocation) -> list[Tile]:
    """In place of our figures, where only the compiler's own statistics could be read."""
    known = stock.figures(invocation.program)
    keys = ("dispatches", "executables", "copies", "fills")
    return [
        blocks.tile(f"IREE's count of {key}", f"{known[key]:,}") for key in keys if key in known
    ]


def _time(state: State) -> Tile:
    if state.sliding and times.call_measured(state) is None:
        return blocks.tile("Time", "…", detail="estimated once the slider rests")
    if taken := times.call_measured(state):
        seconds, cores = taken
        detail = "measured" + (f" on {plural(cores, 'core')}" if cores else "")
        return blocks.tile("Time", format_seconds(seconds), exact=f"{seconds:.6g} s", detail=detail)
    if state.unbound:
        return blocks.tile("Time", None, detail=f"depends on {', '.join(state.unbound)}")
    device = state.editing.device
    frame = times.estimate_of(state)
    if (total := total_s(frame)) is None:
        return blocks.tile("Time", None, detail="a size or a count is unknown")
    detail, why = "estimated from the code", "Measure, in the Overview, runs the model."
    if rough_dispatches(frame):
        detail, why = "rough estimate", "It is from the ops' shapes, and can be many times off."
    note = _note(f"It is an estimate for {title_with_cores(device)}", why)
    exact = f"{total:.6g} s"
    return blocks.tile("Time", format_seconds(total), exact=exact, detail=detail, notes=[note])


def _note(claim: str, reason: str = "") -> TileNote:
    return {"claim": claim, "reason": reason}


def _tiles(invocation: Invocation) -> list[Tile]:
    summary = {key: amount.value for key, amount in headline_amounts(invocation.execution).items()}

    def counted(key: str, noun: str) -> str:
        count = summary[key]
        return f"{key} unknown" if count is None else plural(count, noun)

    def sized(key: str, what: str) -> str:
        amount = headline_amounts(invocation.execution)[key]
        size, bound_by = amount.least, "≥ " if amount.unknown else ""
        return f"{bound_by}{format_bytes(size)} {what}" if size else ""

    embedded = [one for one in invocation.program.constants if one.kind == "embedded"]
    stored = sum(one.bytes != 0 for one in embedded)
    splats = len(embedded) - stored
    start_up, phase = summary["init_dispatches"], highest(invocation.execution)[0]
    needed = _tile(
        invocation,
        "Memory needed",
        ["required_bytes", "peak_bytes", "allocated_bytes", "variable_bytes"],
        "set by start-up" if phase == "init" and summary["required_bytes"] else "at a call's peak",
        [sized("peak_bytes", "is a call's own peak"), sized("variable_bytes", "is in variables")],
    )
    needed["notes"].append(_note("A process can take more", ASSUMPTIONS))
    return [
        needed,
        _tile(
            invocation,
            "Constants",
            ["constant_bytes", "parameter_bytes"],
            sized("parameter_bytes", "in parameters") or f"in {plural(stored, 'tensor')}",
            [f"It also has {plural(splats, 'splat')} of no size" if splats else ""],
        ),
        _tile(
            invocation,
            "Dispatches",
            ["dispatches", "executables", "syncs", "submissions"],
            counted("executables", "executable"),
            [
                "" if start_up == 0 else f"Start-up runs {count_text(start_up)} more",
                f"In a call: {counted('syncs', 'host sync')}, "
                f"{counted('submissions', 'submission')}",
            ],
        ),
        _tile(
            invocation,
            "Copies",
            ["copies", "fills"],
            sized("copy_bytes", "copied") or counted("fills", "fill"),
            [f"In a call: {counted('fills', 'fill')}" if summary["copy_bytes"] != 0 else ""],
        ),
    ]


def _tile(invocation: Invocation, label: str, keys: list[str], line: str, facts: list[str]) -> Tile:
    """The figure of `keys[0]`. Behind it are the `facts`, and IREE's figures for all `keys`."""
    metric = METRICS[keys[0]]
    amount = headline_amounts(invocation.execution)[keys[0]]
    # The peak and the allocated bytes differ from the same figure of IREE's: it is given once.
    notes = {fact: _note(fact) for fact in facts if fact}
    for key in keys:
        if note := stock_notes(invocation.execution).get(key):
            claim = f"IREE reports {note.reported}{_OF.get(key, '')}"
            reason = f"{note.reason[:1].upper()}{note.reason[1:]}."
            notes.setdefault(claim, _note(claim, reason))
    if amount.unknown is not None:
        line = f"at least {metric.rounded(amount.least)}" if amount.least else amount.unknown.reason
        notes = {"": _note(f"It {amount.unknown.reason}"), **notes}
    return blocks.tile(
        label,
        None if amount.value is None else metric.rounded(amount.value),
        exact="" if amount.value is None else metric.exact(amount.value),
        detail=line,
        notes=notes.values(),
    )
