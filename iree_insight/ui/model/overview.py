"""The Overview tab: are the answers right, is it fast, can it be faster, and what stands out?"""

from iree_insight.derived import last_derived
from iree_insight.experiment.noise import TimeRatio
from iree_insight.ui.core import blocks, figures
from iree_insight.ui.core.schema import Block, CardBar, Control, Trend
from iree_insight.ui.model import findings, reference, running, times, tuner
from iree_insight.ui.model.state import State
from iree_insight.units import format_seconds, plural
from iree_insight.verify.results import benchmark_of, place_of, verification_of


def needs(state: State) -> object:
    state = state.at_rest
    return findings.needs(state), times.needs(state), tuner.needs(state)


def overview(state: State) -> list[Block]:
    state = state.at_rest
    cards = [_answers(state), _speed(state), _tuning(state)]
    return [*cards, *tuner.tuning(state), *_findings_and_answers(state)]


def _findings_and_answers(state: State) -> list[Block]:
    """They are kept, since a tuning redraws the tab each second, and must not be disturbed."""

    def build() -> list[Block]:
        result, answers = verification_of(state.invocation), reference.answers(state)
        found = findings.findings(state)
        return [*found, *answers] if result and result.passed else [*answers, *found]

    return last_derived(state.invocation, ("overview", state.live), findings.needs(state), build)


def _offer(state: State, text: str, controls: list[Control]) -> tuple[str, list[Control]]:
    """What an action would do, and its controls. Where it cannot run, the text says why."""
    if not state.live:
        return "", []
    reason = running.obstacle(state)
    return (reason, []) if reason else (text, controls)


def _button(label: str, edit: str, *, again: bool) -> list[Control]:
    return [blocks.control("button", f"{label} again" if again else label, edit=edit)]


def _bars(*rows: tuple[str, float, str]) -> list[CardBar]:
    most = max(seconds for _, seconds, _ in rows) or 1
    return [
        CardBar(label=label, text=format_seconds(seconds), share=seconds / most, colour=colour)
        for label, seconds, colour in rows
    ]


def _trend(ratio: TimeRatio) -> Trend:
    return "better" if ratio.is_faster else "worse" if ratio.is_slower else "same"


def _answers(state: State) -> Block:
    question, result = "Are the answers right?", verification_of(state.invocation)
    text, controls = _offer(
        state,
        "Compares the outputs and each layer with the model's own framework, on made-up inputs.",
        _button("Verify", "verify", again=result is not None),
    )
    if not running.has_framework(state):
        text, controls = "MLIR has no framework of its own. Give a reference to verify().", []
    if result is None:
        return blocks.card("verify", question, "Not verified", text, controls=controls)
    answer, text = "They agree", result.headline
    trend: Trend = "better"
    if not result.passed:
        is_known = any(
            one.kind != "intermediate" and one.status not in ("agrees", "unmatched")
            for one in result.tensors
        )
        answer, trend = ("They differ", "worse") if is_known else ("Cannot be checked", "same")
    errors = [one.error for one in result.tensors if one.kind != "intermediate" and one.error]
    if result.passed and errors:
        text += f" The outputs' largest relative error is {max(errors):.1e}."
    if (one := result.culprit) and one.command_id is not None and not result.passed:
        text += f" See {place_of(state.invocation.program, one.command_id)}."
    return blocks.card("verify", question, answer, text, trend=trend, controls=controls)


def _speed(state: State) -> Block:
    question, beside = "How fast is it?", benchmark_of(state.invocation)
    taken = times.call_measured(state)
    rival = ", and the call beside the model's framework" if running.has_framework(state) else ""
    text, controls = _offer(
        state,
        f"Times each kernel on this machine{rival}.",
        _button("Measure", "measure", again=bool(beside or taken)),
    )
    if beside:
        ratio = beside.ratio
        rows = (
            ("IREE", beside.call_s, figures.BLUE),
            (beside.reference, beside.reference_call_s, figures.GREY),
        )
        cores = f" on {plural(beside.cores, 'core')}" if beside.cores else ""
        return blocks.card(
            "measure",
            question,
            str(ratio).capitalize(),
            f"Measured in turns with {beside.reference}{cores}.",
            trend=_trend(ratio),
            bars=_bars(*rows),
            controls=controls,
        )
    if taken:
        text = "Measured, with no framework beside it. The Time tab says where it goes."
        answer = f"{format_seconds(taken[0])} a call"
        return blocks.card("measure", question, answer, text, trend="same", controls=controls)
    return blocks.card("measure", question, "Not measured", text, controls=controls)


def _tuning(state: State) -> Block:
    question, kept = "Can it be faster?", tuner.kept_for(state.invocation)
    text, controls = _offer(
        state,
        "Searches kernels, layouts and flags, and checks each candidate's outputs.",
        tuner.controls(state),
    )
    if state.live and (budget := state.tuner.running):
        first, *later = [one.best_s for one in budget.history] or [0]
        answer = f"{first / later[-1]:.2f}× as fast so far" if later else "Searching"
        return blocks.card("tune", question, answer, "Stop keeps the best so far.", trend="same")
    if kept is None:
        return blocks.card("tune", question, "Not tuned", text, controls=controls)
    report = kept.report
    if not (report.before_s and report.after_s):
        text = f"Nothing was timed. The tuner kept {plural(len(report.steps), 'change')}."
        return blocks.card("tune", question, "Not timed", text, controls=controls)
    text = f"Measured on {report.setting}." if report.setting else ""
    if not report.steps or report.is_within_noise:
        answer = "Within the noise" if report.steps else "No gain found"
        return blocks.card("tune", question, answer, text, trend="same", controls=controls)
    return blocks.card(
        "tune",
        question,
        f"{report.before_s / report.after_s:.2f}× as fast",
        f"Its outputs agree with the untuned model's. {text}",
        trend="better",
        bars=_bars(
            ("Tuned", report.after_s, figures.TEAL), ("Untuned", report.before_s, figures.BLUE)
        ),
        controls=controls,
    )
