"""Frames of a process's memory: what is resident, and its variables."""

import pandas as pd

from iree_insight.derived import derived
from iree_insight.frames.sources import SOURCE_COLUMNS, sources_of
from iree_insight.frames.tables import frame, series
from iree_insight.interpret import memory, process_memory
from iree_insight.interpret.execution import Execution


@derived
def resident_series(execution: Execution) -> "pd.Series[int]":
    """`process_memory.resident` also has the lower bounds."""
    parts = process_memory.resident(execution)
    return series({key: amount.value for key, amount in parts.items()}, "resident")


@derived
def variable_frame(execution: Execution) -> pd.DataFrame:
    program, sizes = execution.program, memory.variable_sizes(execution)
    rows = [
        (
            variable.name,
            *((variable.type.dtype, variable.type.shape) if variable.type else (None, None)),
            size.value,
            *sources_of(program).cells(variable.origin),
        )
        for variable, size in zip(program.variables, sizes, strict=True)
    ]
    return frame({"name": str, "dtype": str, "shape": tuple, "bytes": int, **SOURCE_COLUMNS}, rows)
