"""The sums of floats that a call does, with their lengths."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from iree_insight.interpret import work
from iree_insight.interpret.execution import Execution


class Sum(NamedTuple):
    """`terms` is None where a size is unbound. A sum of `squares` is a variance or a norm."""

    dtype: str
    terms: int | None
    squares: bool


def sums(execution: Execution) -> Iterator[tuple[int, Sum]]:
    """Each with the index of its command."""
    program = execution.program
    for index, (command, runs) in enumerate(zip(program.commands, execution.commands, strict=True)):
        if command.kernel is None or runs.executions.value == 0:
            continue
        kernel = program.kernels[command.kernel]
        for op in (one for one in kernel.tensor_ops if one.sums or one.kind == "softmax"):
            loops = op.parallel[-1:] if op.kind == "softmax" else op.reduction
            for sizes in runs.sizes:
                lengths = [work.count(loop, work.shape_values(kernel, sizes)) for loop in loops]
                terms = None if None in lengths else math.prod(filter(None, lengths))
                yield index, Sum(op.result_dtype or op.dtype, terms, op.sums == "squares")
