"""What the import changed in the user's program."""

from iree_insight.findings.finding import Case, Finding
from iree_insight.model.invocation import Invocation


def decomposed_ops(invocation: Invocation) -> Finding | None:
    ops = invocation.program.provenance.decomposed
    if not ops:
        return None
    return Finding(
        "Decomposed ops",
        f"The import decomposed {', '.join(ops)}, which IREE does not take whole",
        "An export of your own needs the same, with `run_decompositions`.",
        [Case(op) for op in ops],
    )
