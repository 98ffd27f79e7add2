"""What an edit of a description does besides the obvious: nothing, or more."""

import math

import numpy as np

from iree_insight.cost import roofline
from iree_insight.cost.code import price
from iree_insight.cost.demand import Demand, demand_of
from iree_insight.cost.generated import known_codes
from iree_insight.cost.terms import terms_of
from iree_insight.device.choose import completed
from iree_insight.device.device import DeviceDesc, edited
from iree_insight.device.properties import CORE_KEYS, ELEMENT_TYPES, PEAK_KEYS, PROPERTIES
from iree_insight.model.invocation import Invocation

_UNPRICED = {
    "MEMORY_SIZE_IN_BYTES": "it is the budget that the Memory tab starts with",
    **{
        key: "only the canonicalizer reads it"
        for key, known in PROPERTIES.items()
        if known.group == "Canonicalizer"
    },
}


def remarks(invocation: Invocation, before: DeviceDesc, device: DeviceDesc) -> dict[str, str]:
    """For each edited figure, why it moves no time, or which assumed figures follow it."""
    changed = [key for key in PROPERTIES if before.get(key) != device.get(key)]
    found = {
        key: f"No effect on the time: {_UNPRICED[key]}." for key in changed if key in _UNPRICED
    }
    keys = [key for key in changed if "cost model" in PROPERTIES[key].effect]
    demand = demand_of(invocation.execution)
    if not keys or demand.unknown or not len(demand.cases):
        return found
    codes = known_codes(invocation, device)

    def by_term(of: DeviceDesc) -> np.ndarray:
        return np.asarray(terms_of(invocation.execution, of, codes).seconds.sum(axis=0))

    seconds, from_code = by_term(device), bool(codes) and device.type != "GPU"
    for key in keys:
        undone = edited(device, {key: before.get(key)})
        old, new = completed(undone)[0], completed(device)[0]
        if old[key] == new[key]:
            found[key] = "No effect on the time: it is the value that holds when none is set."
        elif from_code and PROPERTIES[key].flag:
            continue  # The other value has other code.
        elif math.isclose(by_term(undone).sum(), seconds.sum()):
            reason = _unread(key, device, from_code) or _reason(demand, new, key, seconds)
            found[key] = f"No effect on the time: {reason}."
        elif moved := [
            known.label
            for other, known in PROPERTIES.items()
            if other != key and old.get(other) != new.get(other)
        ]:
            found[key] = f"These assumed figures scale with it: {', '.join(moved)}."
    return found


def _unread(key: str, device: DeviceDesc, from_code: bool) -> str | None:
    """Why the estimate on screen does not read this figure at all."""
    if key in CORE_KEYS and not from_code:
        is_gpu = device.type == "GPU"
        return "it is a CPU's" if is_gpu else "only the estimate from generated code reads it"
    if from_code and key not in price.KEYS:
        return "the estimate from generated code counts instructions instead"
    return None


def _reason(demand: Demand, device: DeviceDesc, key: str, seconds: np.ndarray) -> str:
    if key in PEAK_KEYS and (index := PEAK_KEYS.index(key)) not in demand.tensor_ops.element_type:
        return f"no kernel computes in {ELEMENT_TYPES[index].lower()}"
    kinds = {*demand.cases.kind, *demand.tensor_ops.kind}
    if key in roofline.EFFICIENCY_KEYS and roofline.EFFICIENCY_KEYS.index(key) not in kinds:
        return "this call has no work of this kind"
    level = key.partition("_")[0]
    if key in roofline.BANDWIDTH_KEYS and device.get(f"{level}_CACHE_SIZE_IN_BYTES") == 0:
        return f"the device has no {level} cache"
    bounds = ", ".join(price.TERMS[at] for at in np.argsort(-seconds)[:4] if seconds[at])
    causes = {
        "NUM_CORES": "the kernels are too small to share, or wait for a shared level",
        "MATMUL_TILE_SIZE_IN_BYTES": "no data-tiled product waits for its operands",
        "CONV_AND_MATMUL_BLOCKING_FACTOR": "no kernel's reuse or share of the cores changes",
    }
    if key in causes:
        return causes[key]
    if key.endswith("CACHE_SIZE_IN_BYTES"):
        return "the data that commands wait for comes from the same levels at both sizes"
    return f"it limits no command. The time goes to {bounds}"
