"""Times instructions by what they wait for, on an out-of-order core with units to spare.

A time is one integer with several fields. The highest has its ticks, so that times compare as ticks
do. The others count each of the `LATENCIES` on the chain that led to it, so that a device's own
figures can be put in later.
"""

import functools
import heapq
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from iree_insight.cost.code.footprints import LINE
from iree_insight.cost.code.instructions import LATENCIES, Instruction

REORDERED = 300  # How far a core runs ahead of its oldest unfinished instruction.
_SCHEDULED = 97  # How many instructions can wait for their operands.
_STORES_IN_FLIGHT = 150  # As a distance in instructions.
_TICKS_A_CYCLE, _FIELD_BITS = 80, 20
_CYCLE = _TICKS_A_CYCLE << _FIELD_BITS * len(LATENCIES)
_LOAD = 7 * _CYCLE
_BLOCKED_FORWARDINGS = 3  # A blocked load waits about this many times as long as a forwarded one.


class _Store(NamedTuple):
    start: int
    end: int
    ready: int
    position: int


class Timeline(NamedTuple):
    """`retired` has each instruction's time, and `blocked` the positions of the blocked loads."""

    retired: list[int]
    blocked: list[int]


def fields_of(time: int) -> list[float]:
    """Its cycles, and then its count of each kind of `LATENCIES`."""
    *counts, ticks = (time >> _FIELD_BITS * field for field in range(len(LATENCIES) + 1))
    return [ticks / _TICKS_A_CYCLE, *(count % (1 << _FIELD_BITS) for count in counts)]


@functools.cache
def _duration(cycles: float, arithmetic: str | None) -> int:
    count = 1 << _FIELD_BITS * [*LATENCIES].index(arithmetic) if arithmetic else 0
    return round(cycles * _TICKS_A_CYCLE) * (_CYCLE // _TICKS_A_CYCLE) + count


def timeline(executed: Iterable[tuple[Instruction, int | None]]) -> Timeline:
    """Each instruction comes with the address of its access, where that is known and matters."""
    found, issued, latest = Timeline([], []), 0, 0
    retired, waiting = found.retired, list[int]()
    ready: dict[str, int] = defaultdict(int)
    stores: dict[int, list[_Store]] = defaultdict(list)
    for position, (instruction, address) in enumerate(executed):
        if position >= REORDERED and retired[-REORDERED] > issued:
            issued = retired[-REORDERED]
        if len(waiting) >= _SCHEDULED and (freed := heapq.heappop(waiting)) > issued:
            issued = freed
        start, access = issued, instruction.access
        if access and access.loads:
            for name in access.registers:
                start = ready[name] if ready[name] > start else start
            start += _LOAD
            if address:
                start = max(start, _forwarded(found, stores, address, access.bytes))
        for name in instruction.reads:
            start = ready[name] if ready[name] > start else start
        if instruction.latency:
            heapq.heappush(waiting, start)
            start += _duration(instruction.latency, instruction.arithmetic)
        for name in instruction.writes:
            ready[name] = start
        if address and access and access.stores:
            store = _Store(address, address + access.bytes, start, position)
            for line in {address // LINE, (store.end - 1) // LINE}:
                stores[line].append(store)
        retired.append(latest := start if start > latest else latest)
    return found


def _forwarded(found: Timeline, stores: dict[int, list[_Store]], address: int, size: int) -> int:
    """A load takes its bytes from a store in flight only if that one store has them all.

    Otherwise it is blocked until the store has reached the cache.
    """
    end, oldest = address + size, len(found.retired) - _STORES_IN_FLIGHT
    for line in {address // LINE, (end - 1) // LINE}:
        for store in reversed(stores.get(line, ())):
            if store.position < oldest:
                break
            if store.start <= address and end <= store.end:
                return store.ready + _duration(LATENCIES["FORWARDING"] + size / 16, "FORWARDING")
            if store.start < end and address < store.end:
                found.blocked.append(len(found.retired))
                wait = _BLOCKED_FORWARDINGS * _duration(LATENCIES["FORWARDING"], "FORWARDING")
                return found.retired[store.position] + wait
    return 0
