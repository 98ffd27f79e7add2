"""Tune and Write folder, and what the Overview shows of a tuning while it runs and afterwards."""

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import msgspec

from iree_insight.errors import InsightError
from iree_insight.experiment.drivers import for_machine
from iree_insight.experiment.runner import open_runner
from iree_insight.experiment.workload import Workload
from iree_insight.input_guard import guarding
from iree_insight.model import saved
from iree_insight.model.attachments import AttachmentKind
from iree_insight.model.input_files import input_files
from iree_insight.model.invocation import Invocation
from iree_insight.toolchain import process
from iree_insight.tuning import report as reports
from iree_insight.tuning.budget import Budget
from iree_insight.tuning.database import Database
from iree_insight.tuning.report import Report, Tuned
from iree_insight.tuning.search import Options, search
from iree_insight.tuning.shipping import write_tuned
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.schema import Block, Control
from iree_insight.ui.core.view import Task
from iree_insight.ui.model.running import require_runnable
from iree_insight.ui.model.state import State
from iree_insight.ui.tuning import dashboard as shown
from iree_insight.ui.tuning.charts import curve
from iree_insight.units import parse_number, plural
from iree_insight.verify.results import call_key, verification_of

_BUDGETS_S = (30, 60, 120, 300, 600, 1800, 3600)


class Kept(msgspec.Struct, frozen=True, omit_defaults=True):
    """A tuning as its analysis keeps it. A state value has no room for the `best` compile."""

    report: Report
    best: saved.Saved | None = None


def _only_from_a_run(model: object, argument: object) -> NoReturn:
    raise InsightError("First tune the model.")


TUNING = AttachmentKind("tuning", 1, Kept, _only_from_a_run)


def kept_for(invocation: Invocation) -> Kept | None:
    """The latest tuning for these shapes."""
    return invocation.model.attachments.find(TUNING, call_key(invocation))


def summary_of(kept: Kept) -> Kept:
    return Kept(msgspec.structs.replace(kept.report, records=(), candidates=()))


def needs(state: State) -> object:
    tuner = state.tuner
    progress = tuner.running and (len(tuner.running.history), int(tuner.running.elapsed_s))
    return tuner, progress, kept_for(state.invocation)


def _with(state: State, **changes: object) -> State:
    return replace(state, tuner=replace(state.tuner, **changes))  # type: ignore[arg-type]


def set_budget(state: State, edit: Json) -> State:
    seconds = parse_number(str(edit.get("value")))
    if not 1 <= seconds < 10**7:
        raise InsightError(f"The budget must be 1 second or more, not {edit['value']!r:.80}.")
    return _with(state, budget_s=round(seconds))


def set_folder(state: State, edit: Json) -> State:
    return _with(state, folder=str(edit["value"]).strip())


def tune(state: State, edit: Json) -> Task[State]:
    """The edit's value, if it has one, is the budget in seconds."""
    require_runnable(state)
    state = state if edit.get("value") is None else set_budget(state, edit)
    invocation, budget = state.on_screen, Budget(state.tuner.budget_s)

    def ended(now: State) -> State:
        return _with(now, running=None)

    def run(stopped: threading.Event) -> Callable[[State], State]:
        budget.restart()  # It may have waited for its turn.
        with budget.shown(), process.scratch() as folder, open_runner() as runner:
            base = invocation.recompile(for_machine(invocation.model.recipe, runner.machine))
            base = base.with_binding(invocation.binding)
            options = Options(lambda: [Workload.of(base)], budget, Database(None))
            tuned = search(base, options, runner, folder)
        if stopped.is_set() and tuned.report.after_s is None and kept_for(invocation):
            return ended
        best = msgspec.structs.replace(saved.pack(tuned.best), attachments=(), trials=())
        invocation.model.attachments.put(TUNING, call_key(invocation), Kept(tuned.report, best))
        return lambda now: _with(now, running=None, tuned=tuned, written="")

    started = _with(state, running=budget)
    return Task(started, "tune", "Tuning", run, abandon=ended, queued=True, keeps_result=True)


def _folder(state: State) -> str:
    """By default it lies beside the model's file."""
    path = state.invocation.program.provenance.path
    beside = Path(path).with_name(f"{Path(path).stem}-tuned") if path else Path("tuned")
    return state.tuner.folder or str(beside)


def _tuned(state: State) -> Tuned:
    kept, at_hand = kept_for(state.invocation), state.tuner.tuned
    if kept is None or kept.best is None:
        raise InsightError("Tune the model at these shapes first.")
    if at_hand is not None and at_hand.report is kept.report:
        return at_hand
    return reports.unpack(reports.Saved(kept.best, kept.best, kept.report), Path("The tuning"))


def write(state: State, edit: Json) -> Task[State]:
    """The edit's value, if it has one, is the folder."""
    state = set_folder(state, edit) if edit.get("value") else state
    tuned, folder = _tuned(state), _folder(state)
    verdict = verification_of(state.invocation)
    said = [f"Before tuning: {verdict.headline}"] if verdict else []

    def run(_cancelled: threading.Event) -> Callable[[State], State]:
        with guarding(input_files(state.invocation.model)):
            written = write_tuned(tuned, folder, None, said)
        return lambda now: _with(now, written=str(written.absolute()))

    return Task(_with(state, written=""), "write", "Writing the folder", run, queued=True)


def controls(state: State) -> list[Control]:
    now, label = state.tuner.budget_s, "Tune again" if kept_for(state.invocation) else "Tune"
    budgets = {
        str(seconds): f"{seconds} s" if seconds % 60 else f"{seconds // 60} min"
        for seconds in sorted({*_BUDGETS_S, now})
    }
    return [
        blocks.control("button", label, edit="tune"),
        blocks.control("select", "Budget", str(now), edit="tuning_budget", options=budgets),
    ]


def tuning(state: State) -> list[Block]:
    if state.live and (budget := state.tuner.running):
        if not budget.history:
            text = "The curve starts once the untuned model has been built and timed."
            return [blocks.note("best-so-far", text, "empty", title="The best time so far")]
        return [curve([*budget.history], budget.elapsed_s, budget.seconds)]
    if (kept := kept_for(state.invocation)) is None:
        return []
    report = kept.report
    inside = [shown.steps(report), *shown.kernels(report)]
    inside += shown.candidates(report) if report.candidates else []
    label = f"What the tuner kept: {plural(len(report.steps), 'change')}"
    return [
        *shown.charts(report),
        *([blocks.note("tuning-notes", " ".join(report.notes), "quiet")] if report.notes else []),
        *(_writing(state, kept) if state.live else []),
        blocks.fold("tuning", label, inside),
    ]


def _writing(state: State, kept: Kept) -> list[Block]:
    if kept.best is None:
        text = "To write its folder, tune again. The search resumes from what it has recorded."
        return [blocks.note("write", text)]
    caption = "The folder has the tuned module, and a model.py that needs only IREE's runtime."
    items = [
        blocks.control("text", "Folder", _folder(state), edit="tuned_folder"),
        blocks.control("button", "Write folder", edit="write_tuned"),
    ]
    found: list[Block] = [blocks.controls("write", items, caption=caption)]
    if written := state.tuner.written:
        found.append(blocks.note("written", f"Wrote {written}. Its README.txt says how to run it."))
    return found
