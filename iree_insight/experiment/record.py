"""What became of a candidate: as far as it was built, checked and timed."""

from dataclasses import dataclass, field
from pathlib import Path

from iree_insight.errors import InsightError
from iree_insight.experiment.check import Check
from iree_insight.experiment.noise import Times, weighted_sum
from iree_insight.interpret.process_memory import required
from iree_insight.model.candidate import Candidate
from iree_insight.model.invocation import Invocation

Profile = dict[str, Times]
"""The seconds in a call of each kernel by its symbol, and of each other kind of command."""


@dataclass(eq=False)
class Record:
    """It has an `invocation` once it is analysed, and a `module` once it is compiled to the end.

    Each later step passes over a record that has an `error`. The `times` and the `profile` are the
    latest ones, and compare only with those that were taken along with them.
    """

    candidate: Candidate = field(default_factory=Candidate)
    invocation: Invocation | None = None
    module: Path | None = None
    error: InsightError | None = None
    check: Check | None = None
    times: Times | None = None
    profile: Profile = field(default_factory=dict)

    @property
    def analysed(self) -> Invocation:
        assert self.invocation is not None
        return self.invocation

    @property
    def differs(self) -> bool:
        return self.check is not None and self.check.verdict == "differs"

    @property
    def required_bytes(self) -> int | None:
        return required(self.analysed.execution).value

    @property
    def profiled(self) -> Times:
        """The sum of its profile."""
        return total(self.profile)


def total(profile: Profile) -> Times:
    return weighted_sum((times, 1) for times in profile.values())
