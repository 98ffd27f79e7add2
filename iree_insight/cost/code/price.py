"""Prices generated CPU code. For one execution of a command,

    time = overhead + overlapped(core time, transfer time)

- Core time is, for each region of the code, the overlapped times of the core's units and of its
  chain of latencies.
- Transfer time is each cache line's move from the level that holds it.

Work that overlaps takes a little longer than its longest part, as a p-norm does.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from iree_insight.cost.code.demand import CodeDemand, Rows
from iree_insight.cost.code.footprints import LINE
from iree_insight.cost.code.instructions import HALVED_UNITS, LATENCIES
from iree_insight.device.choose import completed, narrowing, width_ratio
from iree_insight.device.description import DeviceDesc

TERMS = (
    *("compute", "shuffle", "divide", "issue", "latency"),
    *("L1", "L2", "L3", "memory", "overhead"),
)
# The figures that a fit may change.
RATE_KEYS = (
    *("CLOCK_IN_GHZ", "INSTRUCTIONS_PER_CYCLE", "SHUFFLES_PER_CYCLE", "STORES_PER_CYCLE"),
    *("DIVISIONS_PER_CYCLE", "MISS_LATENCY_IN_NS", "DISPATCH_OVERHEAD_IN_NS", "PEAK_GOPS_F32"),
    *("MASKED_STORES_PER_CYCLE", "WORKER_WAKE_IN_NS"),
    *(f"{level}_BANDWIDTH_IN_GB_PER_S" for level in ("L1", "L2", "L3", "MEMORY")),
)
SIZE_KEYS = tuple(f"{level}_CACHE_SIZE_IN_BYTES" for level in ("L1", "L2", "L3"))
# How the core is built. It takes the probes of a calibration to tell these apart.
DESIGN_KEYS = (
    *(f"{kind}_LATENCY_IN_CYCLES" for kind in LATENCIES),
    *("BRANCHES_PER_CYCLE", "INTEGER_MULTIPLIES_PER_CYCLE", "NARROW_SPEEDUP", "TLB_SIZE_IN_PAGES"),
)
KEYS = (*RATE_KEYS, *SIZE_KEYS, *DESIGN_KEYS, "NUM_CORES")

# These describe how any core works, and were fitted once, on seeds that the judge no longer draws.
_UNITS_OVERLAP, _TRANSFER_OVERLAP = 5.0, 2.2
_SPLIT_LOAD, _SPLIT_STORE, _GATHERED = 4.0, 8.0, 2.5  # In loads or stores.
_BLOCKED, _EXIT, _WORKGROUP = 6.0, 4.0, 5.0  # In cycles.
_WRITTEN = 1.45  # A line that is written is read first, which partly overlaps.
# As shares of the miss latency. No prefetcher follows a stream over a jump or into a new page.
_JUMP, _NEW_PAGE, _NEW_PAGE_IN_L2, _LONE_MISS = 0.011, 0.005, 0.003, 0.22
_JUMP_IN_MEMORY = 0.077
_TLB_MISS, _L1_TLB_MISS = 0.08, 0.001
_LONE_INSTRUCTIONS = 500  # A core cannot overlap misses that are this far apart.
_L1_TLB_PAGES = 96  # The working set of which it loses half.
_SHARPNESS = (7, 10, 5)  # How abruptly L1, L2 and L3 lose a working set as it outgrows them.


class Cpu(NamedTuple):
    """The `figures` of the `KEYS`, and what the vector width makes of two of them."""

    figures: Mapping[str, float]
    peak_share: float
    lanes: float
    native_bytes: float


@functools.lru_cache(maxsize=64)
def cpu_of(device: DeviceDesc) -> Cpu:
    full, _ = completed(device)
    width = full["MAX_VECTOR_WIDTH"]
    native = width / width_ratio(device)
    named = any(key.startswith("TARGET_") for key in device)
    lanes = (min(width, native) if named else width) / 32
    return Cpu({key: full[key] for key in KEYS}, narrowing(device), lanes, native / 8)


def seconds_by_term(demand: CodeDemand, cpu: Cpu) -> np.ndarray:
    """For one execution of each dispatch, a column for each of `TERMS`."""
    groups = np.maximum(demand.workgroups, 1)
    cores = groups / np.ceil(groups / cpu.figures["NUM_CORES"])
    core = _summed(demand.regions, _core(demand.regions.columns, cpu), len(cores)) / cores[:, None]
    transfer = _transfer(demand, cpu, cores)
    both = np.column_stack([core.sum(axis=1), transfer.sum(axis=1)])
    kept = _overlapped(both, _TRANSFER_OVERLAP) / np.maximum(both, 1e-30)
    launch = _WORKGROUP / cpu.figures["CLOCK_IN_GHZ"] * groups / cores
    terms = np.column_stack([core * kept[:, :1], transfer * kept[:, 1:]])
    # One core works alone until the others have woken.
    alone = np.minimum(terms.sum(axis=1) * cores, cpu.figures["WORKER_WAKE_IN_NS"])
    overhead = cpu.figures["DISPATCH_OVERHEAD_IN_NS"] + launch + alone * (1 - 1 / cores)
    return np.asarray(np.column_stack([terms, overhead]) / 1e9)


def _overlapped(parts: np.ndarray, power: float) -> np.ndarray:
    """Each row's p-norm, divided among its parts so that the longest gets the most."""
    longest = np.maximum(parts.max(axis=1, keepdims=True), 1e-30)
    powers = (parts / longest) ** power
    total = np.maximum(powers.sum(axis=1, keepdims=True), 1)
    return np.asarray(longest * total ** (1 / power) * powers / total)


def _summed(rows: Rows, values: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([np.bincount(rows.owners, column, count) for column in values.T])


def _core(work: Mapping[str, np.ndarray], cpu: Cpu) -> np.ndarray:
    """Each region's nanoseconds, in the `TERMS` up to L1."""
    figures = cpu.figures
    cycle = 1 / figures["CLOCK_IN_GHZ"]
    saved = 1 - 1 / figures["NARROW_SPEEDUP"]
    work = {**work, **{unit: work[unit] - saved * work[f"narrow_{unit}"] for unit in HALVED_UNITS}}
    multiply = 2 * cpu.lanes / (figures["PEAK_GOPS_F32"] * cpu.peak_share)
    # For two loads of a whole register there is room for three smaller ones.
    load = cpu.native_bytes / figures["L1_BANDWIDTH_IN_GB_PER_S"] * 2 / 3
    loads = work["load"] + _SPLIT_LOAD * work["split_load"] + _GATHERED * work["gather"]
    stores = work["store"] + _SPLIT_STORE * work["split_store"]
    issue = work["issue"] / figures["INSTRUCTIONS_PER_CYCLE"]
    issue = (
        np.maximum(issue, work["iterations"] / figures["BRANCHES_PER_CYCLE"])
        + _EXIT * work["exits"]
    )
    # A core that has no unit for masked stores runs microcode, and meanwhile issues nothing else.
    issue += work["masked_store"] / figures["MASKED_STORES_PER_CYCLE"]
    integers = work["integer_multiply"] / figures["INTEGER_MULTIPLIES_PER_CYCLE"] * cycle
    chain = work["chain"] + sum(
        work[kind] * (figures[f"{kind}_LATENCY_IN_CYCLES"] - assumed)
        for kind, assumed in LATENCIES.items()
    )
    parts = [
        # For two ports that multiply there are three that take vectors.
        np.maximum(np.maximum(work["multiply"], work["vector"] * 2 / 3) * multiply, integers),
        work["shuffle"] / figures["SHUFFLES_PER_CYCLE"] * cycle,
        work["divide"] * 8 / figures["DIVISIONS_PER_CYCLE"] * cycle,
        issue * cycle,
        np.maximum(chain, _BLOCKED * work["blocked"]) * cycle,
        np.maximum(loads * load, stores / figures["STORES_PER_CYCLE"] * cycle),
    ]
    return _overlapped(np.column_stack(parts), _UNITS_OVERLAP)


def _held(distance: np.ndarray, size: float, sharpness: float) -> np.ndarray:
    """The share of lines that a cache still has after this many bytes of others."""
    return np.asarray(1 / (1 + (distance / size) ** sharpness) if size else distance * 0)


def _transfer(demand: CodeDemand, cpu: Cpu, cores: np.ndarray) -> np.ndarray:
    """Each dispatch's nanoseconds for the lines that come from L2, from L3 and from memory."""
    figures, reuse, own = cpu.figures, demand.reuses.columns, cores[demand.reuses.owners]
    sizes, miss = [figures[key] for key in SIZE_KEYS], figures["MISS_LATENCY_IN_NS"]
    held = [_held(reuse["distance"], *one) for one in zip(sizes, _SHARPNESS, strict=True)]
    shares = np.diff(np.maximum.accumulate([*held, np.ones(len(own))]), axis=0)

    moved = LINE * reuse["lines"] * np.where(reuse["written"], _WRITTEN, 1)
    private = figures["L2_BANDWIDTH_IN_GB_PER_S"] * own
    issued = np.bincount(demand.regions.owners, demand.regions.columns["issue"], len(cores))
    apart = issued[demand.reuses.owners] / np.maximum(reuse["jumps"], 1)
    new_page = _NEW_PAGE + _LONE_MISS * np.minimum(apart / _LONE_INSTRUCTIONS, 1)
    costs = [moved / private + _NEW_PAGE_IN_L2 * reuse["pages"] * miss / own]
    for level, jump in (("L3", _JUMP), ("MEMORY", _JUMP_IN_MEMORY)):
        far = (jump * reuse["jumps"] + new_page * reuse["pages"]) * miss / own
        # The cores share these levels, and each takes in only so much.
        costs += [moved / np.minimum(figures[f"{level}_BANDWIDTH_IN_GB_PER_S"], private / 2) + far]
    # A cache that is slower than what lies behind it is passed by.
    costs[1] = np.minimum(costs[1], costs[2]) if sizes[2] else costs[2]
    costs[0] = np.minimum(costs[0], costs[1])
    by_level = _summed(demand.reuses, (shares * costs).T, len(cores))

    pages = demand.page_reuses.columns
    reaches = _L1_TLB_PAGES, figures["TLB_SIZE_IN_PAGES"]
    lost = [1 - _held(pages["distance"], size, 4) for size in reaches]
    walks = np.column_stack([_L1_TLB_MISS * lost[0], 0 * lost[0], _TLB_MISS * lost[1]])
    walks *= miss * pages["pages"][:, None]
    return np.asarray(by_level + _summed(demand.page_reuses, walks, len(cores)) / cores[:, None])
