"""The limits that need a run of both sides: a call's time, and the outputs' error."""

from collections.abc import Sequence

from iree_insight.comparisons.gate import CALL_S, Limit, Verdict
from iree_insight.errors import InsightError
from iree_insight.experiment.noise import compare
from iree_insight.experiment.runner import open_runner
from iree_insight.experiment.workload import Inputs, Workload
from iree_insight.model.invocation import Invocation
from iree_insight.model.recipe import SourceMissing
from iree_insight.toolchain import process
from iree_insight.units import format_seconds
from iree_insight.verify.benchmark import time_both
from iree_insight.verify.outputs import output_errors
from iree_insight.verify.references import other_subject
from iree_insight.verify.subject import Subject

_KEEP_THE_MODEL = (
    "A .insight file holds figures, and cannot be run. Keep the model's own file, with its weight "
    "files, and give that in its place."
)


def judge_by_running(
    base: Invocation,
    new: Invocation,
    limits: Sequence[Limit],
    inputs: Inputs | None = None,
    cores: int | None = None,
    on: str | None = None,
) -> list[Verdict]:
    """A limit that cannot be checked fails."""
    for side, one in (("base", base), ("new", new)):
        try:
            one.model.request()
        except InsightError as error:
            cause = error.cause if isinstance(error, SourceMissing) else error
            text = f"The {side} side cannot be run. {cause} {_KEEP_THE_MODEL}"
            return [Verdict(limit, False, text) for limit in limits]
    verdicts = []
    with open_runner(on, cores) as runner, process.scratch() as folder:
        for limit in limits:
            try:
                subject = Subject(runner, Workload.of(new, inputs), folder)
                judge = _judge_time if limit.key == CALL_S else _judge_outputs
                verdicts.append(judge(subject, base, limit))
            except InsightError as error:
                verdicts.append(Verdict(limit, False, f"{limit.key} is unknown. {error}"))
    return verdicts


def _judge_time(new: Subject, base: Invocation, limit: Limit) -> Verdict:
    ours, theirs = time_both(new, other_subject(new, base, new.folder))
    ratio, most = compare(ours, theirs), float(limit.factor or 1)
    passed = ratio.low <= most
    outcome = "above" if not passed else "within" if ratio.ratio <= most else "within the noise of"
    return Verdict(
        limit,
        passed,
        f"{limit.key} went from {' to '.join(format_seconds(t.seconds) for t in (theirs, ours))}, "
        f"a ratio of {ratio.ratio:.2f} ({ratio.low:.2f} to {ratio.high:.2f}), {outcome} the limit "
        f"of {most:.2f}.",
    )


def _judge_outputs(new: Subject, base: Invocation, limit: Limit) -> Verdict:
    _, [found] = output_errors([new], base, new.folder)
    if isinstance(found, InsightError):
        raise found
    passed = found.error <= limit.amount
    said = f"{limit.key} is {found.error:.2g}, {'within' if passed else 'above'} the limit"
    advice = "" if passed else " `iree-insight verify NEW --reference BASE` finds where it arises."
    return Verdict(limit, passed, f"{said} of {limit.amount:g}.{advice}")
