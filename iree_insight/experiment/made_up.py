"""Seeded and varied values for the inputs that the user did not give."""

import math
import re
from typing import NamedTuple

import numpy as np

from iree_insight.derived import derived
from iree_insight.model.attachments import AttachmentKind
from iree_insight.model.example_inputs import example_inputs
from iree_insight.model.invocation import Invocation
from iree_insight.program.arrays import Array, is_integer, numpy_dtype
from iree_insight.program.types import TensorType, element_bits


class Style(NamedTuple):
    """Floats lie from `low` to `high`. An index of an unknown table is below `unknown_rows`."""

    low: float
    high: float
    unknown_rows: int = 1
    from_examples: bool = False


PLAIN = Style(0.25, 1)
"""Positive floats suit logarithms and roots, and every table has a row 0."""
STYLES = (Style(-1, 1, 2, from_examples=True), Style(0.25, 1, 2), PLAIN, Style(1e-3, 1e-2))
"""From the one that shows the most faults to the one that the most models can take."""

_LARGEST_PLAIN_INTEGER = 15
# By function and position: how many values an index may take, or None where that cannot be told.
_TABLE_ROWS = AttachmentKind.of_job(
    "table rows",
    1,
    dict[str, dict[int, int | None]],
    "iree_insight.worker.jobs.table_rows:table_rows",
    saved=False,
)


class InputMaker:
    """The same invocation and style always give the same tensors."""

    def __init__(self, invocation: Invocation, style: Style) -> None:
        self._invocation, self._style = invocation, style

    def tensor(self, position: int, kind: TensorType) -> Array:
        random, shape = np.random.default_rng(position), [size or 0 for size in kind.shape]
        wanted, example = numpy_dtype(kind.dtype), self._examples.get(position)
        # An example of zeros or ones, as many exports have, would check nothing.
        if example is not None and [*example.shape] == shape and len(np.unique(example)) > 1:
            return example.astype(wanted)
        if is_integer(kind.dtype):
            low, high = self._integer_range(position, kind.dtype)
            return _integers(random, low, high, math.prod(shape)).reshape(shape).astype(wanted)
        unit = random.random((2 if wanted.kind == "c" else 1, *shape), np.float32)
        real, *imaginary = self._style.low + (self._style.high - self._style.low) * unit
        return np.asarray(real + 1j * imaginary[0] if imaginary else real).astype(wanted)

    @property
    @derived
    def _examples(self) -> dict[int, Array]:
        entry = self._invocation.execution.entry
        if entry is None or not self._style.from_examples:
            return {}
        return example_inputs(self._invocation.model, entry.name)

    def _integer_range(self, position: int, dtype: str) -> tuple[int, int]:
        """No integer that might be a divisor is 0."""
        entry, bits = self._invocation.execution.entry, element_bits(dtype) or 64
        assert entry is not None
        if re.search("mask|len", entry.arguments[position].name, re.I):
            return 1, 1
        if bits == 1:
            return 0, 1
        largest, rows = 2 ** (bits - 1) - 1, self._table_rows(entry.name)
        if rows is None or position in rows:
            count = rows and rows[position]
            return 0, min((count or self._style.unknown_rows) - 1, largest)
        if any(sync.cause == "readback" for sync in self._invocation.program.syncs):
            return 0, self._style.unknown_rows - 1  # The host may take it as a size or a count.
        return 1, largest if bits <= 8 else _LARGEST_PLAIN_INTEGER

    @derived
    def _table_rows(self, function: str) -> dict[int, int | None] | None:
        """For each argument that is an index. None if any of them might be one."""
        kernels = self._invocation.program.kernels
        if any(kernel.opaque for kernel in kernels):
            return None
        kinds = {op.kind for kernel in kernels for op in kernel.tensor_ops}
        if kinds.isdisjoint(("gather", "scatter", "other")):
            return {}
        return self._invocation.model.attachment(_TABLE_ROWS).get(function)


def _integers(random: np.random.Generator, low: int, high: int, count: int) -> Array:
    """Both ends are among them, since that is where an index goes wrong.

    None is repeated if the range has enough, as a scatter may promise that its indices are unique.
    """
    if count < 2:
        return random.integers(low, high + 1, count)
    if count <= high - low + 1:
        between = low + 1 + random.choice(high - low - 1, count - 2, replace=False)
    else:
        between = random.integers(low, high + 1, count - 2)
    return np.concatenate([[low], between, [high]])
