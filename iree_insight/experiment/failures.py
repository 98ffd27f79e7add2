"""Why one of IREE's runtime tools failed, in a sentence."""

import re

from iree_insight.errors import InsightError
from iree_insight.toolchain.process import Finished


def failure_of(finished: Finished | None) -> InsightError | None:
    """None if the tool ran well. A `finished` of None is a tool that ran out of time."""
    if finished is None:
        return InsightError("The compiled model timed out.")
    if crash := finished.crash_error("The compiled model"):
        advice = (
            "It was compiled for instructions that this CPU lacks."
            if finished.met_illegal_instruction
            else "A shape or an input value may be out of the model's range."
        )
        return InsightError(f"{crash}\n{advice}", log=crash.log)
    if not finished.returncode:
        return None
    cause = status_text(finished.stderr)
    if "bytecode version mismatch" in cause:
        cause = (
            f"{cause.partition('; loading')[0]}. It was compiled by another release of IREE "
            "than the runtime's. `bundle` writes it out for its own runtime."
        )
    return InsightError(f"The compiled model failed to run: {cause}", log=finished.stderr)


def status_text(log: str) -> str:
    status = re.search(r"\b[A-Z_]{5,}; (.*)", log)
    return status[1][:300] if status else log.strip()[-300:]
