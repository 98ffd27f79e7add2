"""The verdict on a trial, and the words for all that it gains and costs."""

from typing import Literal, NamedTuple, get_args

from iree_insight.experiment.noise import LEAST_DIFFERENCE, TimeRatio, Times, compare
from iree_insight.findings.finding import Finding
from iree_insight.frames.metrics import METRICS
from iree_insight.model.trial import Trial
from iree_insight.units import format_bytes, format_seconds, plural

Name = Literal["helps", "trade-off", "no effect", "worse", "fails"]
BEST_FIRST: tuple[Name, ...] = get_args(Name)
# A smaller change in a size or in the work of a call is listed, but decides nothing.
_LEAST_SHARE = 0.01
_LESS_ERROR = 0.75
_SIZES = ("required_bytes", "constant_bytes", "parameter_bytes")
_WORK = ("dispatches", "copy_bytes", "fill_bytes", "syncs", "flops")
FIGURES = (*_SIZES, *_WORK, "executables", "init_dispatches")
# The size of the finished file, which counts where a finding is about the module's code.
MODULE_BYTES = "module_bytes"
_FOR_THE_CODE = {"executables": ("executables", MODULE_BYTES), "size": (MODULE_BYTES,)}


class Verdict(NamedTuple):
    """`effects` is one or more full sentences."""

    name: Name
    effects: str
    time: TimeRatio | None = None

    @property
    def time_ratio(self) -> float | None:
        return None if self.time is None else self.time.ratio


def verdict(finding: Finding, trial: Trial) -> Verdict:
    if trial.error:
        return Verdict("fails", trial.error.strip().partition("\n")[0].rstrip(".") + ".")
    if trial.same_module:
        return Verdict("no effect", "The module is the same, byte for byte.")
    time = compare(Times(trial.rounds[1]), Times(trial.rounds[0])) if trial.rounds else None
    if finding.aim != "answers":
        return Verdict(_name(finding, trial, time), _effects(finding, trial, time), time)
    if trial.errors is None:
        said = f"The answers were not checked: {trial.untimed or trial.unchecked}"
        return Verdict("trade-off", said, time)
    return _on_the_answers(trial, *trial.errors, time)


def _on_the_answers(
    trial: Trial, before: float | None, after: float, time: TimeRatio | None
) -> Verdict:
    """Right answers are worth any time, so the time is only told."""
    agrees = f"{'agree' if trial.outputs_agree else 'still do not agree'} with {trial.reference}"
    moved = f"Their error goes from {before:.2g} to {after:.2g}" if before is not None else ""
    said = f"The outputs {agrees}. {moved or f'The model now runs, with an error of {after:.2g}'}."
    said += f" The call is {time}." if time and not time.is_within_noise else ""
    if before is None or after < before * _LESS_ERROR:
        return Verdict("helps" if trial.outputs_agree else "trade-off", said, time)
    is_worse = not trial.outputs_agree and before < after * _LESS_ERROR
    return Verdict("worse" if is_worse else "no effect", said, time)


def is_cause(rule: str, finding: Finding, trial: Trial) -> bool:
    """Whether the change removes the finding, or at least half of its bytes."""
    if trial.error or finding.seconds is not None:
        return False
    if finding.aim == "size":  # Only the finished file tells.
        return -2 * (trial.delta(MODULE_BYTES) or 0) >= (finding.bytes or 1)
    if (left := trial.left.get(rule)) is None:
        return True
    return left.bytes is not None and finding.bytes is not None and 2 * left.bytes <= finding.bytes


def _name(finding: Finding, trial: Trial, time: TimeRatio | None) -> Name:
    sizes = (*_SIZES, *_FOR_THE_CODE.get(finding.aim, ()))
    signs = {_sign(trial, key) for key in sizes}
    gains, costs = -1 in signs, 1 in signs
    if time:
        if finding.aim == "speed" and time.is_slower:
            return "worse"
        # Noise may not turn a loss into "helps", nor a tie into "worse".
        may_be_slower = time.ratio > 1 + LEAST_DIFFERENCE
        costs = costs or time.is_slower or (gains and may_be_slower)
        gains = gains or time.is_faster
    else:
        work = {_sign(trial, key) for key in _WORK}
        costs = costs or 1 in work
        gains = gains or (finding.aim == "speed" and -1 in work)
        # Time is the point here, or may be why the user set the flag, and it is unknown.
        if finding.aim == "speed" or trial.candidate.without:
            costs = costs or gains
    if gains:
        return "trade-off" if costs else "helps"
    return "worse" if costs else "no effect"


def _sign(trial: Trial, key: str) -> int:
    before, after = trial.figures.get(key, (None, None))
    if before is None or after is None or abs(after - before) <= _LEAST_SHARE * before:
        return 0
    return 1 if after > before else -1


def _effects(finding: Finding, trial: Trial, time: TimeRatio | None) -> str:
    keys = (*FIGURES, *_FOR_THE_CODE.get(finding.aim, ()))
    deltas = {key: delta for key in keys if (delta := trial.delta(key))}
    if not _sign(trial, "flops"):
        deltas.pop("flops", None)
    gains = [_amount(key, delta) for key, delta in deltas.items() if delta < 0]
    costs = [_amount(key, delta) for key, delta in deltas.items() if delta > 0]
    remarks = [] if time else [f"Not timed: {trial.untimed}"]
    if time and trial.rounds:
        both = " → ".join(format_seconds(Times(rounds).seconds) for rounds in trial.rounds)
        if time.is_faster or time.is_slower:
            (gains if time.is_faster else costs).insert(0, f"{time} ({both})")
        else:
            remarks.append(f"The time differs by no more than the noise ({both}).")
        if trial.outputs_agree is None:
            remarks.append(f"The outputs were not checked. {trial.unchecked}".strip())
    sentences = [
        f"Gains: {', '.join(gains)}." if gains else "",
        f"Costs: {', '.join(costs)}." if costs else "",
        "" if gains or costs else "No size or count changes.",
        *remarks,
    ]
    return " ".join(filter(None, sentences))


def _amount(key: str, delta: int) -> str:
    sign, size = "−" if delta < 0 else "+", abs(delta)
    if key == "flops":
        return f"{sign}{plural(size, 'operation')} in a call"
    if key == MODULE_BYTES:
        return f"{sign}{format_bytes(size)} of the module's file"
    metric = METRICS[key]
    if metric.in_bytes:
        return f"{sign}{format_bytes(size)} {metric.noun}"
    return f"{sign}{plural(size, metric.noun)}"
