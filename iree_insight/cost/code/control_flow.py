"""A kernel's assembly as basic blocks and natural loops, with each call inlined."""

import contextlib
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from iree_insight.cost.code.instructions import (
    FLAGS,
    GIVEN,
    UNITS,
    Access,
    Branch,
    Instruction,
    InstructionSet,
    Step,
    Untraceable,
    Value,
)
from iree_insight.derived import derived

_LINE = re.compile(r'^(?:"?([\w.$]+)"?:|\t(?:\{vex\}\s+)?([a-z][^\n]*?)\s*(?:(?://|# ).*)?$)', re.M)
_DEEPEST_CALL = 4
ADDRESS = "address"


@dataclass(eq=False)
class Block:
    """It goes on to `taken` if its `branch` is, and else to `following`. None ends the kernel.

    `recorded_steps` are the `steps` with one more before each access, which gives its `ADDRESS`.
    `lines` are the instructions' positions in the assembly, and `call` is that of the kernel's call
    that leads here.
    """

    instructions: list[Instruction] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    recorded_steps: list[Step] = field(default_factory=list)
    branch: Branch | None = None
    taken: "Block | None" = None
    following: "Block | None" = None
    heads: "Loop | None" = None
    lines: list[int] = field(default_factory=list)
    call: int | None = None

    @property
    @derived
    def accesses(self) -> list[Access]:
        return [one.access for one in self.instructions if one.access]

    @property
    @derived
    def work(self) -> np.ndarray:
        """A row of `UNITS` for each instruction."""
        rows = [[one.work.get(unit, 0) for unit in UNITS] for one in self.instructions]
        return np.array(rows, float).reshape(-1, len(UNITS))

    @property
    def successors(self) -> list["Block"]:
        return [block for block in (self.following, self.taken) if block is not None]


@dataclass(eq=False)
class Loop:
    header: Block
    blocks: set[Block]


def read_kernel(assembly: str, instruction_set: InstructionSet) -> Block:
    """The entry block of the listing's first function."""
    lines: list[tuple[int, str]] = []
    labels: dict[str, int] = {}
    for position, text in enumerate(assembly.split("\n")):
        if (found := _LINE.match(text)) and found[1]:
            labels[found[1]] = len(lines)
        elif found:
            lines.append((position, found[2]))
    entry = _Reader(lines, labels, instruction_set).function(0, None, None, 0)
    _mark_loops(entry)
    return entry


class _Reader:
    def __init__(
        self, lines: list[tuple[int, str]], labels: dict[str, int], isa: InstructionSet
    ) -> None:
        self._lines, self._labels, self._decode = lines, labels, isa.decode
        self._starts = set(labels.values())

    def function(self, start: int, caller: Block | None, call: int | None, depth: int) -> Block:
        """A copy of the function at this line, which returns to `caller`."""
        blocks: dict[int, Block] = {}
        pending: list[int] = []

        def at(line: int) -> Block:
            if line not in blocks:
                blocks[line] = Block(call=call)
                pending.append(line)
            return blocks[line]

        entry = at(start)
        while pending:
            block = blocks[line := pending.pop()]
            while line < len(self._lines):
                position, text = self._lines[line]
                block.lines.append(position)
                block.instructions.append(last := self._decode(text))
                if last.access:
                    block.steps.append((ADDRESS, last.access.address))
                block.steps += last.steps
                line += 1
                if last.returns:
                    block.following = caller
                elif last.calls:
                    if depth == _DEEPEST_CALL:
                        raise Untraceable("its calls nest too deeply")
                    callee, outer = self._line(last.calls), position if call is None else call
                    block.following = self.function(callee, at(line), outer, depth + 1)
                elif last.branch and last.branch.predicate is None:
                    block.following = at(self._line(last.branch.target))
                elif last.branch:
                    block.branch, block.following = last.branch, at(line)
                    block.taken = at(self._line(last.branch.target))
                elif line in self._starts:
                    block.following = at(line)
                else:
                    continue
                break
            block.recorded_steps = _without_unread_flags(block.steps)
            block.steps = [step for step in block.recorded_steps if step[0] != ADDRESS]
        return entry

    def _line(self, label: str) -> int:
        if label not in self._labels:
            raise Untraceable(f"it calls {label}, which is outside the kernel")
        return self._labels[label]


class _AnyState(dict[Any, Any]):
    """A state that knows everything, and so keeps the names that a step has asked for."""

    def __missing__(self, key: object) -> object:
        self[key] = (1, 1) if key in (FLAGS, "results") else _AnyState() if key == GIVEN else 1
        return self[key]


@functools.lru_cache(maxsize=1 << 16)
def _reads_flags(value: Value) -> bool:
    state = _AnyState()
    with contextlib.suppress(KeyError):
        value(state)
    return FLAGS in state


def _without_unread_flags(steps: list[Step]) -> list[Step]:
    """Most arithmetic sets the flags, and most are set again before anything reads them."""
    kept, are_read = [], True
    for target, value in reversed(steps):
        if target != FLAGS or are_read:
            kept.append((target, value))
            are_read = (are_read and target != FLAGS) or _reads_flags(value)
    return kept[::-1]


def _mark_loops(entry: Block) -> None:
    """An edge to a block that the depth-first search is still inside closes a loop."""
    order, finished = {entry: 0}, dict[Block, int]()
    predecessors: dict[Block, list[Block]] = {entry: []}
    latches: dict[Block, list[Block]] = {}
    stack: list[tuple[Block, Iterator[Block]]] = [(entry, iter(entry.successors))]
    while stack:
        block, successors = stack[-1]
        if (successor := next(successors, None)) is None:
            finished[stack.pop()[0]] = len(order)
            continue
        predecessors.setdefault(successor, []).append(block)
        if successor not in order:
            order[successor] = len(order)
            stack.append((successor, iter(successor.successors)))
        elif successor not in finished:
            latches.setdefault(successor, []).append(block)
    for header, pending in latches.items():
        header.heads = loop = Loop(header, {header})
        while pending:
            block = pending.pop()
            if block not in loop.blocks and order[header] < order[block] < finished[header]:
                loop.blocks.add(block)
                pending += predecessors[block]
