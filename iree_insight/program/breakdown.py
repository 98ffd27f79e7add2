"""A kernel's assembly with the op that each instruction came from, and how often each one runs.

An instruction is known by its position among the lines of the assembly, which counts from 0.
"""

from msgspec import Struct

from iree_insight.program.codegen import Grid, Stage


class SourceOp(Struct, frozen=True, omit_defaults=True):
    """An op of a kernel's body. Its `lines` in the kernel's source count from 1.

    `nodes` are positions among the nodes of a command that dispatches the kernel.
    """

    name: str
    lines: tuple[int, ...] = ()
    nodes: tuple[int, ...] = ()


class LinkedCall(Struct, frozen=True, array_like=True):
    """A linked kernel takes so many `buffers`, and is called once for each of its `workgroups`."""

    buffers: int
    workgroups: int


class LocatedCode(Struct, frozen=True, omit_defaults=True):
    """`assembly` has the kernel's function and then those that it calls, without weights.

    `owners` has, for each of its lines, a position in `ops`, or None. `spills` are the lines that
    store to a spill slot or load from one. `stage` is the text that the ops' lines are in, and
    `node_count` is the number of nodes that their positions count among. A kernel is `linked`, or
    has a `grid`.
    """

    assembly: str
    ops: tuple[SourceOp, ...]
    owners: tuple[int | None, ...]
    spills: tuple[int, ...]
    stage: Stage | None
    backend: str
    node_count: int = 0
    grid: Grid | None = None
    linked: LinkedCall | None = None


class Executed(Struct, frozen=True, array_like=True):
    """A line runs so many `times`. One in a function that the kernel calls has the call's line."""

    line: int
    times: int
    call: int | None = None


class ExecutedLoop(Struct, frozen=True, array_like=True):
    """`line` is its first instruction. `instructions` include those of the loops inside it."""

    line: int
    iterations: int
    instructions: int


class ExecutedCode(Struct, frozen=True, omit_defaults=True):
    """One dispatch, over all its workgroups.

    Its `loop_branches` follow from sizes and counters: they enter, repeat or cut short a loop.
    `lines` is None if the code cannot be followed. `reason` says why, or why they are not exact.
    """

    lines: tuple[Executed, ...] | None
    loops: tuple[ExecutedLoop, ...] = ()
    loop_branches: tuple[int, ...] = ()
    reason: str | None = None
