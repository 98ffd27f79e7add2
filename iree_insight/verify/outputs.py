"""How far whole compiles are from a reference, by their outputs alone."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from iree_insight.errors import InsightError
from iree_insight.experiment.check import Tensor, precision_of, why_uninformative
from iree_insight.model.candidate import Candidate
from iree_insight.model.invocation import Invocation
from iree_insight.verify.references import open_reference
from iree_insight.verify.rows import row_of_outcome
from iree_insight.verify.subject import Subject
from iree_insight.verify.verification import outcomes_of_calls, telling_inputs

_FULL_PRECISION = Candidate(
    (
        "--iree-input-promote-f16-to-f32",
        "--iree-input-promote-bf16-to-f32",
        "--iree-input-demote-f64-to-f32=false",
        "--iree-input-demote-i64-to-i32=false",
    )
)


class OutputError(NamedTuple):
    """The largest error of any output or state, and whether the output check passes."""

    error: float
    agrees: bool


def output_errors(
    subjects: Sequence[Subject], given: object, folder: Path
) -> tuple[str, list[OutputError | InsightError]]:
    """The reference's title, and each compile's result. Raises if the reference proves nothing."""
    first = subjects[0]
    with open_reference(first, given, folder) as reference:
        inputs, expected = telling_inputs(first.workload, reference)
        title = reference.title()
    tensors = [Tensor(name, values) for call in expected for name, _, values in call]
    if reason := why_uninformative(tensors):
        raise InsightError(f"The outputs of {title} prove nothing on these inputs. {reason}")
    found: list[OutputError | InsightError] = []
    for subject in subjects:
        try:
            own = subject.converted(inputs)
            actual = subject.run(own, len(expected))
            outcomes = outcomes_of_calls(subject.workload, own, actual, expected, reference, title)
        except InsightError as error:
            found.append(error)
            continue
        precision = precision_of(subject.model.program)
        rows = [
            row_of_outcome(one, precision, inputs) for one in outcomes if one.expected is not None
        ]
        worst = max((math.inf if row.error is None else row.error for row in rows), default=0)
        found.append(OutputError(worst, all(row.status == "agrees" for row in rows)))
    return title, found


def in_full_precision(invocation: Invocation) -> Invocation:
    """What stands in for the framework of a source that has none."""
    return invocation.recompile(_FULL_PRECISION.applied_to(invocation.model.recipe))
