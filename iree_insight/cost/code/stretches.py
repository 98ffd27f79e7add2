"""The stretches of a loop's body: each one's share of the work, and its chain of latencies.

Timing a body takes most of an estimate's time. So a `Body` keeps only what that depends on, and one
result serves many sizes of a kernel's tensors.
"""

import bisect
import functools
import math
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from iree_insight.cost.code.control_flow import Block, Loop
from iree_insight.cost.code.dependences import REORDERED, fields_of, timeline
from iree_insight.cost.code.footprints import LINE
from iree_insight.cost.code.instructions import BUFFERS, UNITS, Instruction
from iree_insight.cost.code.trace import BINDING_SPAN, Addresses, Path, Run

_STRETCH = 150  # In instructions.
_FAR = 1 << 12
# A short loop is timed with the nearest of these numbers of iterations.
_TRIPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 512)
Iteration = dict[Loop | None, int]


class _ShortLoop(NamedTuple):
    loop: Loop | None
    iterations: tuple[tuple[int, "_Parts"], ...]


_Parts = tuple[Block | _ShortLoop, ...]


class _Accesses(NamedTuple):
    """A block's addresses, and for each loop the iteration that they are of and their strides."""

    first: tuple[int | None, ...]
    strides: tuple[tuple[Loop | None, int, tuple[int, ...]], ...]


class Body(NamedTuple):
    """One iteration of a loop, with its short inner loops and without the long ones."""

    loop: Loop | None
    parts: _Parts
    accesses: tuple[tuple[Block, _Accesses], ...]


class Stretches(NamedTuple):
    """Each has a row for a stretch. `shares` has a column for each of `UNITS`.

    `chains` has the `fields_of` its time and then its blocked loads, over the body's instructions.
    """

    shares: np.ndarray
    chains: np.ndarray


def body_of(
    loop: Loop | None, path: Path, long: Container[Loop | None], seen: Mapping[Block, Addresses]
) -> Body:
    blocks: dict[Block, Addresses] = {}

    def parts(path: Path) -> Iterator[Block | _ShortLoop]:
        for part in path:
            if not isinstance(part, Run):
                blocks[part] = seen[part]
                yield part
            elif part.loop not in long:
                iterations = ((_trips(n), tuple(parts(inner))) for n, inner in part.iterations)
                yield _ShortLoop(part.loop, tuple(iterations))

    return Body(loop, tuple(parts(path)), tuple(_forwarding(loop, blocks)))


@functools.lru_cache(maxsize=1024)
def _trips(count: float) -> int:
    return min(_TRIPS, key=lambda trips: abs(math.log(trips / count)))


def _forwarding(
    loop: Loop | None, blocks: Mapping[Block, Addresses]
) -> Iterator[tuple[Block, _Accesses]]:
    """The accesses to the stack, and to the buffers that the body both writes and reads.

    In a buffer, all distances of more than a line are alike to a load that follows a store.
    """
    loaded, stored, addresses = set(), set(), set()
    for block, seen in blocks.items():
        for access, address in zip(block.accesses, seen.first, strict=True):
            if address and address >= BUFFERS:
                addresses.add(address)
                if access.loads:
                    loaded.add(address // BINDING_SPAN)
                if access.stores:
                    stored.add(address // BINDING_SPAN)
    both, places, last, place = loaded & stored, {}, 0, BUFFERS
    for address in sorted(one for one in addresses if one // BINDING_SPAN in both):
        place += address - last if address - last <= LINE else _FAR
        places[last := address] = place
    for block, seen in blocks.items():
        first = tuple(at if at and at < BUFFERS else places.get(at or 0) for at in seen.first)
        if any(first):
            inner = [*seen.iteration][[*seen.iteration].index(loop) :]
            strides = (
                (one, seen.iteration[one], _near(first, seen.strides[one], depth))
                for depth, one in enumerate(inner)
                if one in seen.strides
            )
            yield block, _Accesses(first, tuple(strides))


def _near(first: tuple[int | None, ...], strides: list[int], depth: int) -> tuple[int, ...]:
    return tuple(
        0 if not at else stride if at < BUFFERS or abs(stride) <= LINE else _FAR << 10 * (depth + 1)
        for at, stride in zip(first, strides, strict=True)
    )


@functools.lru_cache(maxsize=4096)
def stretches_of(body: Body) -> Stretches:
    accesses = dict(body.accesses)
    first = [*_executed(body.parts, {body.loop: 0}, accesses)]
    rounds = math.ceil(REORDERED / len(first))  # So many iterations only fill the core.
    later = (_executed(body.parts, {body.loop: n}, accesses) for n in range(1, 2 * rounds))
    retired, blocked = timeline([*first, *(one for each in later for one in each)])
    count, start = max(len(first) // _STRETCH, 1), rounds * len(first)
    edges = np.linspace(start, len(retired), count + 1).astype(int)
    shares = np.ones((1, len(UNITS)))
    if count > 1:
        each = np.concatenate([block.work for block, _ in _blocks(body.parts, {})])
        work = np.add.reduceat(np.tile(each + 1e-9, (rounds, 1)), edges[:-1] - start)
        shares = work / work.sum(axis=0)
    ends = [[*fields_of(retired[edge - 1]), bisect.bisect_left(blocked, edge)] for edge in edges]
    return Stretches(shares, np.maximum(np.diff(ends, axis=0), 0) / (len(retired) - start))


def _blocks(parts: _Parts, iteration: Iteration) -> Iterator[tuple[Block, Iteration]]:
    for part in parts:
        if isinstance(part, Block):
            yield part, iteration
            continue
        paths = (inner for trips, inner in part.iterations for _ in range(trips))
        for index, inner in enumerate(paths):
            yield from _blocks(inner, iteration | {part.loop: index})


def _executed(
    parts: _Parts, iteration: Iteration, accesses: Mapping[Block, _Accesses]
) -> Iterator[tuple[Instruction, int | None]]:
    for block, now in _blocks(parts, iteration):
        addresses, moves = accesses.get(block, ((), ()))
        for loop, then, strides in moves:
            if steps := now.get(loop, 0) - then:
                pairs = zip(addresses, strides, strict=True)
                addresses = tuple(at and at + steps * stride for at, stride in pairs)
        each = iter(addresses)
        yield from [(one, next(each, None) if one.access else None) for one in block.instructions]
