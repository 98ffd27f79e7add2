"""The verdict on a trial, and the words for all that it gains and costs."""

from typing import Literal, NamedTuple, get_args

from iree_insight.experiment.races import LEAST_GAIN, Times, beats
from iree_insight.findings.finding import Finding
from iree_insight.frames.metrics import METRICS
from iree_insight.model.trial import Trial
from iree_insight.units import format_bytes, format_seconds, plural

Name = Literal["helps", "trade-off", "no effect", "worse", "fails"]
BEST_FIRST: tuple[Name, ...] = get_args(Name)
# A smaller change in a size or in the work of a call is listed, but decides nothing.
_LEAST_SHARE = 0.01
_SIZES = ("required_bytes", "constant_bytes", "parameter_bytes")
_WORK = ("dispatches", "copy_bytes", "fill_bytes", "syncs", "flops")
FIGURES = (*_SIZES, *_WORK, "executables", "init_dispatches")


class Verdict(NamedTuple):
    """`effects` is one or more full sentences. `time_ratio` is new over old."""

    name: Name
    effects: str
    time_ratio: float | None = None


def verdict(finding: Finding, trial: Trial) -> Verdict:
    if trial.error:
        return Verdict("fails", trial.error.strip().partition("\n")[0].rstrip(".") + ".")
    if trial.same_module:
        return Verdict("no effect", "The module is the same, byte for byte.")
    ratio = None
    if trial.rounds:
        old, new = map(Times, trial.rounds)
        ratio = new.seconds / old.seconds
    return Verdict(_name(finding, trial), _effects(trial), ratio)


def is_cause(rule: str, finding: Finding, trial: Trial) -> bool:
    """Whether the change removes the finding, or at least half of its bytes."""
    if trial.error or finding.seconds is not None:
        return False
    if (left := trial.left.get(rule)) is None:
        return True
    return left.bytes is not None and finding.bytes is not None and 2 * left.bytes <= finding.bytes


def _name(finding: Finding, trial: Trial) -> Name:
    sizes = (*_SIZES, "executables") if finding.aim == "executables" else _SIZES
    signs = {_sign(trial, key) for key in sizes}
    gains, costs = -1 in signs, 1 in signs
    if trial.rounds:
        old, new = map(Times, trial.rounds)
        if finding.aim == "speed" and _is_faster(old, new):
            return "worse"
        # Noise may not turn a loss into "helps", nor a tie into "worse".
        may_be_slower = new.seconds > old.seconds * (1 + LEAST_GAIN)
        costs = costs or _is_faster(old, new) or (gains and may_be_slower)
        gains = gains or _is_faster(new, old)
    else:
        work = {_sign(trial, key) for key in _WORK}
        costs = costs or 1 in work
        gains = gains or (finding.aim == "speed" and -1 in work)
        # Time is the point here, or may be why the user set the flag, and it is unknown.
        if finding.aim == "speed" or trial.change.without:
            costs = costs or gains
    if gains:
        return "trade-off" if costs else "helps"
    return "worse" if costs else "no effect"


def _is_faster(one: Times, other: Times) -> bool:
    """It must win round by round, and its median must lie outside the noise too."""
    noise_s = max(LEAST_GAIN * other.seconds, (one.spread_s + other.spread_s) / 2)
    return beats(one, other) and other.seconds - one.seconds > noise_s


def _sign(trial: Trial, key: str) -> int:
    before, after = trial.figures.get(key, (None, None))
    if before is None or after is None or abs(after - before) <= _LEAST_SHARE * before:
        return 0
    return 1 if after > before else -1


def _effects(trial: Trial) -> str:
    deltas = {key: delta for key in FIGURES if (delta := trial.delta(key))}
    if not _sign(trial, "flops"):
        deltas.pop("flops", None)
    gains = [_amount(key, delta) for key, delta in deltas.items() if delta < 0]
    costs = [_amount(key, delta) for key, delta in deltas.items() if delta > 0]
    time = f"Not timed: {trial.untimed}"
    if trial.rounds:
        old, new = map(Times, trial.rounds)
        both = f"{format_seconds(old.seconds)} → {format_seconds(new.seconds)}"
        time = ""
        if _is_faster(new, old):
            gains.insert(0, f"{old.seconds / new.seconds:.2f}× as fast ({both})")
        elif _is_faster(old, new):
            costs.insert(0, f"{new.seconds / old.seconds:.2f}× as slow ({both})")
        else:
            time = f"The time differs by no more than the noise ({both})."
        if trial.outputs_agree is None:
            time += " The outputs were not compared, as it reads other parameters."
    sentences = [
        f"Gains: {', '.join(gains)}." if gains else "",
        f"Costs: {', '.join(costs)}." if costs else "",
        "" if gains or costs else "No size or count changes.",
        time.strip(),
    ]
    return " ".join(filter(None, sentences))


def _amount(key: str, delta: int) -> str:
    sign, size = "−" if delta < 0 else "+", abs(delta)
    if key == "flops":
        return f"{sign}{plural(size, 'operation')} in a call"
    metric = METRICS[key]
    if metric.in_bytes:
        return f"{sign}{format_bytes(size)} {metric.noun}"
    return f"{sign}{plural(size, metric.noun)}"
