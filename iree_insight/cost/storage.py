"""What a process would need, and a call take, with the weights stored in a narrower format.

These are rough estimates from the program as it is. The kernels are taken to widen each weight as
they read it, at no cost: fewer bytes move, and the arithmetic stays the same.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from iree_insight.cost import roofline
from iree_insight.cost.demand import demand_of
from iree_insight.cost.validation import ROUGH
from iree_insight.device.description import DeviceDesc
from iree_insight.frames.tables import frame
from iree_insight.interpret import memory
from iree_insight.interpret.dataflow import dataflow
from iree_insight.interpret.execution import Execution
from iree_insight.interpret.process_memory import holdings, required, step_count
from iree_insight.program.types import TensorType
from iree_insight.program.values import narrowed_bytes

_COLUMNS = {
    "required_bytes": int,
    "required_bytes_delta": int,
    "predicted_s": float,
    "time_ratio": float,
    "time_method": str,
}
_Sized = tuple[TensorType | None, int | None]


def storage_effects(
    execution: Execution, device: DeviceDesc, formats: Iterable[str]
) -> pd.DataFrame:
    """A row for each format."""
    old_bytes, old_s = required(execution).value, _seconds(execution, device, None)
    rows = []
    for format in formats:
        new_bytes, new_s = _required(execution, format), _seconds(execution, device, format)
        delta = None if new_bytes is None or old_bytes is None else new_bytes - old_bytes
        rows.append((new_bytes, delta, new_s, new_s / old_s if new_s and old_s else None, ROUGH))
    return frame(_COLUMNS, rows)


def _share(format: str, tensors: Iterable[_Sized]) -> float:
    """The share of these tensors' bytes that the format leaves."""
    sizes = [(size, narrowed_bytes(format, kind, size) or size) for kind, size in tensors if size]
    return sum(new for _, new in sizes) / sum(old for old, _ in sizes) if sizes else 1


def _required(execution: Execution, format: str) -> int | None:
    """What start-up computes from the weights, such as a transposed copy, shrinks as they do."""
    program = execution.program
    parameters = [one for one in program.constants if one.kind == "parameter"]
    embedded = [one for one in program.constants if one.kind != "parameter"]
    if required(execution).value is None or any(one.type is None for one in parameters):
        return None
    made = _share(format, ((one.type, one.bytes) for one in program.expressions if not one.folded))
    by_kind = {
        "constant": _share(format, ((one.type, one.bytes) for one in embedded)),
        "parameter": _share(format, ((one.type, one.bytes) for one in parameters)),
        "init_kept": made,
    }
    by_key = {one.symbol: _share(format, [(one.type, one.bytes)]) for one in parameters}
    narrowed = []
    for one in holdings(execution):
        share = by_key.get(one.name) if one.kind == "parameter" else None
        narrowed.append(one._replace(size=round(one.size * (share or by_kind.get(one.kind, 1)))))
    return max(memory.live_bytes(narrowed, step_count(execution)))


def _seconds(execution: Execution, device: DeviceDesc, format: str | None) -> float | None:
    demand = demand_of(execution)
    if demand.unknown:
        return None
    if format is not None:
        saved, cases = _saved_reads(execution, format), demand.cases.copy()
        fewer = np.minimum(saved[cases.command], cases.cold_bytes)
        cases.bytes, cases.cold_bytes = cases.bytes - fewer, cases.cold_bytes - fewer
        footprint = np.maximum(demand.footprint_bytes - saved.sum(), 0)
        demand = replace(demand, cases=cases, footprint_bytes=footprint)
    each = roofline.times(demand, roofline.machine_of(device)).predicted
    return float((each * demand.cases.times).sum())


def _saved_reads(execution: Execution, format: str) -> np.ndarray:
    """By command of the call, the bytes of weights that one execution would no longer read."""
    commands = execution.program.commands

    def at_startup(index: int | None) -> bool:
        return index is not None and execution.run_phase(commands[index].function) == "init"

    saved = np.zeros(len(commands))
    for source, consumer, kind, size in dataflow(execution).edges:
        is_weight = source.kind in ("constant", "parameter") or at_startup(source.writer)
        if is_weight and kind and size and not at_startup(consumer):
            saved[consumer] += size * (1 - _share(format, [(kind, kind.bytes)]))
    return saved
