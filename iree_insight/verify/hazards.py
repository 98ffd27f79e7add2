"""Where a compile can lose precision, told from its program alone."""

import math
from collections import defaultdict
from typing import NamedTuple

from iree_insight.derived import derived
from iree_insight.experiment.catalogue import WIDE_ARITHMETIC
from iree_insight.interpret.execution import Execution
from iree_insight.interpret.sums import Sum, sums
from iree_insight.toolchain.options import is_on

# Past this many terms of one size, a further one no longer changes the sum.
_EXACT_TERMS = {"f16": 2048, "bf16": 256}
# A sum has lost about a hundredth of its value at this share of them.
_RISKY_SHARE = 0.5
LARGEST_F16 = 65504


class NarrowSum(Sum):
    """One in f16 or bf16."""

    @property
    def can_overflow(self) -> bool:
        return self.squares and self.dtype == "f16"

    @property
    def can_stall(self) -> bool:
        return self.terms is None or self.terms >= _RISKY_SHARE * _EXACT_TERMS[self.dtype]

    @property
    def description(self) -> str:
        count = "any number of" if self.terms is None else f"{self.terms:,}"
        return f"a sum of {count} {'squares' if self.squares else 'terms'} in {self.dtype}"

    @property
    def danger(self) -> str:
        """A clause that says when it goes wrong."""
        if self.can_overflow:
            return (
                f"a sum of squares in f16 overflows at {LARGEST_F16:,}, which one value of "
                f"{math.isqrt(LARGEST_F16) + 1} reaches alone"
            )
        limit = _EXACT_TERMS[self.dtype]
        return f"a sum in {self.dtype} stops growing at {limit:,} times the size of its terms"


@derived
def narrow_sums(execution: Execution) -> dict[int, NarrowSum]:
    """The most dangerous one of each command that has any."""
    risky = defaultdict(list)
    for index, found in sums(execution):
        one = NarrowSum(*found)
        if one.dtype in _EXACT_TERMS and (one.can_overflow or one.can_stall):
            risky[index].append(one)
    return {
        index: max(own, key=lambda one: (one.can_overflow, one.terms or math.inf))
        for index, own in risky.items()
    }


class Demotion(NamedTuple):
    """An argument or a weight that IREE holds in fewer bits. `origin` indexes `Program.origins`."""

    name: str
    dtype: str
    is_argument: bool
    origin: int = 0

    @property
    def danger(self) -> str:
        narrow = "f16" if self.dtype == "f32" else self.dtype.replace("64", "32")
        if self.is_argument:
            return f"the module takes {self.name} as {self.dtype} and reads its bytes as {narrow}"
        return f"{self.name} is demoted from {self.dtype} to {narrow}, which cannot hold its values"


def demotions(execution: Execution) -> list[Demotion]:
    """Those that change the answers. IREE demotes f64 by default, and other types by a flag."""
    made, entry = execution.program.provenance, execution.entry
    is_demoted = {
        "f64": not is_on("--iree-input-demote-f64-to-f32=false", made.flags),
        "i64": is_on("--iree-input-demote-i64-to-i32=true", made.flags),
    }
    is_demoted["f32"] = is_on("--iree-input-demote-f32-to-f16=true", made.flags)
    is_converted = WIDE_ARITHMETIC.candidate.rewrites[0] in made.rewrites
    found = [
        Demotion(one.name, one.type.dtype, True)
        for one in (entry.arguments if entry else ())
        if one.type and one.is_tensor and not (is_converted and one.type.dtype[0] == "f")
    ]
    weights = (one for one in execution.program.weights if one.needs_64_bits and one.used)
    found += [Demotion(one.name, one.type.dtype, False, one.origin) for one in weights]
    return [one for one in found if made.phase == "start" and is_demoted.get(one.dtype)]
