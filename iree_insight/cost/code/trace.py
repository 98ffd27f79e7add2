"""Runs a kernel's integer instructions, to count how often each block executes.

A loop runs for two iterations, which show how its registers and its exit test move. It is then
fast-forwarded to its last iteration, which may be a partial tile. The time is thus the same for any
size of tensor.
"""

import functools
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from iree_insight.cost.code.control_flow import ADDRESS, Block, Loop
from iree_insight.cost.code.instructions import (
    BUFFERS,
    GIVEN,
    STORED,
    Comparison,
    InstructionSet,
    Predicate,
    State,
    Untraceable,
)

BINDING_SPAN = 1 << 40
_STACK, _LOCAL_MEMORY = 1 << 32, 1 << 36
_DISPATCH, _WORKGROUP, _CONSTANTS, _BINDINGS = (n << 20 for n in range(1, 5))
_MOST_BINDINGS = 32
_MOST_BLOCKS, _MOST_BLOCKS_IN_FULL = 400_000, 200_000
_SAMPLED_WORKGROUPS = 8
_GOLDEN = (math.sqrt(5) - 1) / 2


class Run(NamedTuple):
    """One run of a loop. Each iteration that was traced stands for a number of them."""

    loop: Loop | None
    iterations: list[tuple[float, "Path"]]

    @property
    def trips(self) -> float:
        return sum(weight for weight, _ in self.iterations)


Path = list[Block | Run]
Start = Callable[[int], State]
"""The state in which a workgroup begins."""


@dataclass
class Addresses:
    """Of each access in a block, at its first execution; None where data decides.

    `strides` has how far they move in one iteration of each loop around the block. The loop None
    is that over the workgroups.
    """

    first: list[int | None]
    iteration: dict[Loop | None, int]
    strides: dict[Loop | None, list[int]] = field(default_factory=dict)


class Trace(NamedTuple):
    """`workgroups` has an iteration for each that was sampled, or one for all if they are alike."""

    workgroups: Run
    addresses: dict[Block, Addresses]


class FullTrace(NamedTuple):
    """Data decides the branches of the `guessed` blocks. One that is too long `is_sampled`."""

    workgroups: Run
    guessed: set[Block]
    is_sampled: bool


class _Test(NamedTuple):
    """An exit test that kept the loop going, because its predicate was `staying`."""

    compared: Comparison
    predicate: Predicate
    staying: bool


class _Motion(NamedTuple):
    """What one iteration adds to the state, and to the difference that each exit test sees."""

    deltas: dict[object, int]
    slopes: list[int]


def trace(
    entry: Block, isa: InstructionSet, constants: Sequence[int], grid: Sequence[int]
) -> Trace:
    """`constants` are the dispatch's operands, and `grid` its three workgroup counts."""
    return _sampled(_Tracer(), entry, dispatch_start(isa, constants, grid), math.prod(grid))


def trace_in_full(entry: Block, start: Start, count: int) -> FullTrace:
    """Follows all `count` workgroups, and skips only iterations that cannot differ."""
    tracer, run = _Tracer(in_full=True), Run(None, [])
    try:
        for index in range(count):
            # Each workgroup adds its share, so a long kernel is given up early.
            tracer.most_blocks = _MOST_BLOCKS_IN_FULL * (index + 1) // count
            _add(run, 1, tracer.workgroup(entry, start, index))
    except _TooLong:
        run = _sampled(tracer := _Tracer(), entry, start, count).workgroups
        return FullTrace(run, tracer.guessed, is_sampled=True)
    return FullTrace(run, tracer.guessed, is_sampled=False)


def dispatch_start(isa: InstructionSet, constants: Sequence[int], grid: Sequence[int]) -> Start:
    """How IREE's runtime calls a kernel."""
    across, down, _ = grid
    given = _words(_DISPATCH, "IIHHIIHBBQQ", 1, 1, 1, 0, *grid, 1, 0, _CONSTANTS, _BINDINGS)
    given = given | _words(_CONSTANTS, f"{len(constants)}I", *(one % 2**32 for one in constants))
    given |= {_BINDINGS + 8 * n: BUFFERS + n * BINDING_SPAN for n in range(_MOST_BINDINGS)}

    def start(index: int) -> State:
        place = index % across, index // across % down, index // across // down
        own = _words(_WORKGROUP, "IIHHIQ", *place, 0, 0, _LOCAL_MEMORY)
        return _called(isa, (0, _DISPATCH, _WORKGROUP), given | own)

    return start


def linked_start(isa: InstructionSet, sizes: Sequence[int], buffers: int) -> Start:
    """A linked kernel takes its sizes, an address and an offset of each buffer, and a workgroup."""
    places = [part for n in range(buffers) for part in (BUFFERS + n * BINDING_SPAN, 0)]
    return lambda index: _called(isa, (*sizes, *places, index), {})


def _called(isa: InstructionSet, arguments: Sequence[int], given: dict[int, int]) -> State:
    top, stacked = _STACK - 8, arguments[len(isa.arguments) :]
    given = given | _words(top + isa.stacked, f"{len(stacked)}q", *stacked)
    return {GIVEN: given, isa.stack: top, **dict(zip(isa.arguments, arguments, strict=False))}


def _sampled(tracer: "_Tracer", entry: Block, start: Start, count: int) -> Trace:
    path_of = functools.partial(tracer.workgroup, entry, start)
    paths = {index: path_of(index) for index in dict.fromkeys([0, min(1, count - 1), count - 1])}
    # The last workgroup lies at every edge. If it does what the first does, so do all.
    if all(path == paths[0] for path in paths.values()):
        return Trace(Run(None, [(count, paths[0])]), tracer.addresses)
    sampled = [(weight, paths.get(index) or path_of(index)) for index, weight in _sample(count)]
    return Trace(Run(None, sampled), tracer.addresses)


@functools.lru_cache(maxsize=1024)
def _words(address: int, layout: str, *fields: int) -> dict[int, int]:
    """What a load sees at each byte of one of the runtime's structures."""
    try:
        packed = struct.pack(f"<{layout}", *fields)
    except struct.error:
        raise Untraceable("it has more workgroups than the runtime can count") from None
    return {
        address + at: int.from_bytes(packed[at : at + 8], "little") for at in range(len(packed))
    }


def _sample(count: int) -> list[tuple[int, float]]:
    """Workgroups, with how many each stands for. Those at a tensor's edges have less to do."""
    if count <= _SAMPLED_WORKGROUPS:
        return [(index, 1) for index in range(count)]
    # One from each equal part of the rest, at offsets that no row length lines up with.
    parts = _SAMPLED_WORKGROUPS - 2
    share = (count - 2) / parts
    return [
        (0, 1),
        (1, 1),
        *((2 + int((n + n * _GOLDEN % 1) * share), share) for n in range(parts)),
    ]


class _TooLong(Untraceable):
    pass


class _Tracer:
    def __init__(self, *, in_full: bool = False) -> None:
        self.state: State = {}
        self.iteration: dict[Loop | None, int] = {}
        self.addresses: dict[Block, Addresses] = {}
        self._motions: dict[Loop, _Motion] = {}
        self._in_full, self._regular = in_full, functools.cache(_is_regular)
        self._blocks, self.most_blocks = 0, _MOST_BLOCKS
        self.guessed: set[Block] = set()

    def workgroup(self, entry: Block, start: Start, index: int) -> Path:
        self.state, self.iteration = start(index), {None: index}
        return self.follow(entry, None)[1]

    def follow(self, block: Block, loop: Loop | None) -> tuple[Block | None, Path, list[_Test]]:
        """One iteration of the loop, or the whole kernel. The first result is the next block."""
        path: Path = []
        tests: list[_Test] = []
        while True:
            if block.heads is not None and block.heads is not loop:
                after, run = self._repeat(block.heads)
                path.append(run)
            else:
                self._execute(block)
                after = self._branch(block, loop, tests)
                path.append(block)
            if after is None or (loop and (after is loop.header or after not in loop.blocks)):
                return after, path, tests
            block = after

    def _execute(self, block: Block) -> None:
        self._blocks += 1
        if self._blocks > self.most_blocks:
            raise _TooLong("its loops are too irregular to fast-forward")
        if self._in_full:
            _run(block.steps, self.state)
            return
        seen, now = self.addresses.get(block), self.iteration
        if seen is None:
            self.addresses[block] = Addresses(self._run_recording(block), dict(now))
            return
        if len(seen.strides) < len(now):
            moved = [loop for loop, index in seen.iteration.items() if now.get(loop) != index]
            if len(moved) == 1 and (loop := moved[0]) in now and loop not in seen.strides:
                pairs = zip(seen.first, self._run_recording(block), strict=True)
                steps = now[loop] - seen.iteration[loop]
                seen.strides[loop] = [(b - a) // steps if a and b else 0 for a, b in pairs]
                return
        _run(block.steps, self.state)

    def _run_recording(self, block: Block) -> list[int | None]:
        found: list[int | None] = []
        state = self.state
        for target, value in block.recorded_steps:
            if target is ADDRESS:
                try:
                    found.append(value(state))
                except KeyError:
                    found.append(None)
                continue
            try:
                state[target] = value(state)
            except KeyError:
                state.pop(target, None)
        return found

    def _branch(self, block: Block, loop: Loop | None, tests: list[_Test]) -> Block | None:
        branch = block.branch
        if branch is None or branch.predicate is None:
            return block.following
        exits = loop is not None and (block.taken in loop.blocks) != (
            block.following in loop.blocks
        )
        try:
            compared = branch.compared(self.state)
        except KeyError:
            taken = block.taken in loop.blocks if loop and exits else branch.usual
            self.guessed.add(block)
        else:
            taken = branch.predicate(*compared)
            if exits:
                tests.append(_Test(compared, branch.predicate, taken))
        return block.taken if taken else block.following

    def _repeat(self, loop: Loop) -> tuple[Block | None, Run]:
        run, index = Run(loop, []), 0
        before: tuple[State, list[_Test]] | None = None
        while True:
            self.iteration[loop] = index
            after, path, tests = self.follow(loop.header, loop)
            if after is not loop.header:
                _add(run, 1, path)
                del self.iteration[loop]
                return after, run
            if not tests:
                raise Untraceable("the data decides how often one of its loops runs")
            if self._in_full and not self._regular(loop):
                _add(run, 1, path)
                continue
            if before is not None and len(before[1]) == len(tests):
                self._motions[loop] = _motion(*before, self.state, tests)
            # A motion from an earlier run serves for the first iteration, but only once.
            has_motion = before is not None or (index == 0 and not self._in_full)
            motion = self._motions.get(loop) if has_motion else None
            skipped = _until_the_last(tests, motion.slopes) if motion else 0
            before = None if skipped else (self.state.copy(), tests)
            if motion and skipped:
                for key, delta in motion.deltas.items():
                    if type(self.state.get(key)) is int:
                        self.state[key] += delta * skipped
            _add(run, 1 + skipped, path)
            index += 1 + skipped


def _is_regular(loop: Loop) -> bool:
    """Whether each iteration takes one path, and writes no table of integers that may be read."""
    changed = {target for block in loop.blocks for target, _ in block.steps}
    for block in loop.blocks:
        stays = block.taken in loop.blocks and block.following in loop.blocks
        if block.heads not in (None, loop) or (block.branch and stays):
            return False
        for one in block.instructions:
            stores_words = STORED in dict(one.steps) and one.access and one.access.bytes >= 8
            if stores_words and one.access and changed.intersection(one.access.registers):
                return False
    return True


def _add(run: Run, count: int, path: Path) -> None:
    """Iterations that are alike are one entry, however many of them were traced."""
    if run.iterations and run.iterations[-1][1] == path:
        run.iterations[-1] = run.iterations[-1][0] + count, path
    else:
        run.iterations.append((count, path))


def _run(steps: Sequence[tuple[str, object]], state: State) -> None:
    for target, value in steps:
        try:
            state[target] = value(state)  # type: ignore[operator]
        except KeyError:
            state.pop(target, None)


def _motion(before: State, earlier: list[_Test], now: State, tests: list[_Test]) -> _Motion:
    deltas = {
        key: value - old
        for key, value in now.items()
        if type(value) is int and type(old := before.get(key)) is int and old != value
    }
    pairs = zip(earlier, tests, strict=True)
    return _Motion(deltas, [_difference(new) - _difference(old) for old, new in pairs])


def _difference(test: _Test) -> int:
    return test.compared[0] - test.compared[1]


def _until_the_last(tests: list[_Test], slopes: list[int]) -> int:
    """How many iterations lie between this one and the one that leaves the loop."""
    ends = []
    for test, slope in zip(tests, slopes, strict=False):
        (left, right), crossing = test.compared, -_difference(test) // (slope or 1)
        ends += [
            ahead
            for ahead in (crossing, crossing + 1)
            if slope and ahead > 0 and test.predicate(left + ahead * slope, right) != test.staying
        ]
    return min(ends, default=1) - 1
