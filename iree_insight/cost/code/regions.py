"""What each part of a kernel asks of a core: work for each unit, and a chain of latencies.

A *region* is code that a core overlaps: a loop with its short inner loops, or a stretch of a loop
that is too long to overlap with itself.
"""

import functools
import math
from collections import defaultdict

import numpy as np

from iree_insight.cost.code.control_flow import Block
from iree_insight.cost.code.counts import Counts
from iree_insight.cost.code.footprints import LINE
from iree_insight.cost.code.instructions import LATENCIES, UNITS
from iree_insight.cost.code.stretches import body_of, stretches_of
from iree_insight.cost.code.trace import Addresses, Trace
from iree_insight.derived import derived

# Besides the units' work: accesses that lie across two lines; iterations of loops; and ends of
# loops that are too long to predict. Then the cycles of the chain, the latencies on it, and the
# loads that a store blocks.
_OF_BLOCKS = (*UNITS, "split_load", "split_store", "iterations", "exits")
COLUMNS = (*_OF_BLOCKS, "chain", *LATENCIES, "blocked")
_SHORT_LOOP = 1000  # In instructions, over a whole run.
_LEAST_SHARE = 0.005  # Of a kernel's instructions. A region with fewer is given no chain.
_ENTRY = 2  # Entering and leaving a loop take as long as this many of its branches.
_PREDICTED_TRIPS = 40


def regions_of(trace: Trace, counts: Counts) -> np.ndarray:
    """A row for each region, with its `COLUMNS` over all workgroups."""
    long = {loop for loop, size in counts.sizes.items() if size > _SHORT_LOOP or loop is None}
    blocks = defaultdict(list)
    for block, seen in trace.addresses.items():
        if counts.blocks.get(block):
            blocks[next(loop for loop in reversed(seen.iteration) if loop in long)].append(block)
    tables: list[np.ndarray] = []
    for loop, own in blocks.items():
        times = [counts.blocks[block] for block in own]
        total = np.dot(times, [_work(block, trace.addresses[block], counts) for block in own])
        executed = sum(n * len(block.instructions) for n, block in zip(times, own, strict=True))
        if executed < _LEAST_SHARE * counts.sizes[None]:
            tables.append(np.pad(total, (0, len(COLUMNS) - len(total)))[None])
            continue
        path = max(counts.longest[loop].iterations, key=lambda one: one[0])[1]
        shares, chains = stretches_of(body_of(loop, path, long, trace.addresses))
        rest = np.tile(total[len(UNITS) :] / len(shares), (len(shares), 1))
        tables.append(np.hstack([total[: len(UNITS)] * shares, rest, chains * executed]))
    return np.concatenate(tables)


def _work(block: Block, seen: Addresses, counts: Counts) -> list[float]:
    """Of one execution."""
    split, iterations, exits = [0.0, 0.0], 0.0, 0.0
    for access, address, *strides in zip(
        block.accesses, seen.first, *seen.strides.values(), strict=True
    ):
        if access.bytes > 8 and address is not None:
            step = math.gcd(LINE, *strides)
            split[access.stores] += _split(address % step, step, access.bytes)
    if loop := block.heads:
        runs = counts.runs[loop] / counts.blocks[block]
        iterations = 1 + _ENTRY * runs
        exits = runs if counts.longest[loop].trips > _PREDICTED_TRIPS else 0
    return [*_on_units(block), *split, iterations, exits]


@derived
def _on_units(block: Block) -> list[float]:
    return [*block.work.sum(axis=0).tolist()]


@functools.cache
def _split(first: int, step: int, size: int) -> float:
    """The share of an access's executions that lie across two cache lines."""
    offsets = range(first, LINE, step)
    return sum(offset + size > LINE for offset in offsets) / len(offsets)
