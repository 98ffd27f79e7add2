"""What code generation made of each kernel. None is what a back end does not tell."""

from typing import Literal, get_args

from msgspec import Struct

from iree_insight.program.schema import Op, Origin

Stage = Literal["dispatch", "configured", "vectorized", "llvm", "asm", "cpp"]
STAGES: tuple[Stage, ...] = ("dispatch", "configured", "vectorized", "llvm", "asm")
"""Those of a kernel that IREE generates."""
LINKED_STAGES: tuple[Stage, ...] = ("dispatch", "cpp", "asm")
ALL_STAGES: tuple[Stage, ...] = get_args(Stage)


class _Record(Struct, frozen=True, omit_defaults=True):
    pass


class Configuration(_Record, frozen=True):
    """How IREE chose to compile one kernel. `tile_sizes` is its root op's `lowering_config`."""

    pipeline: str | None = None
    tile_sizes: str | None = None
    workgroup_size: tuple[int, ...] | None = None


class RootOp(_Record, frozen=True):
    """The op that a kernel is tiled by. `loops` has each loop's size, which is None if dynamic.

    `operands` lists the loops that index each operand, with the result last. `bits` are those of
    the result's elements. It `multiplies` if it is a contraction or a convolution.
    """

    name: str
    loops: tuple[int | None, ...]
    operands: tuple[tuple[int, ...], ...]
    bits: int
    multiplies: bool


class BodyOp(_Record, frozen=True, array_like=True):
    """An op of a kernel's function, and the model's `nodes` that its location names.

    Its line counts from the end of the executable's text, since other tiles change the beginning.
    """

    name: str
    lines_below: int
    nodes: tuple[Origin, ...]


class Executable(_Record, frozen=True):
    """One executable for one target, as text that `iree-compile` can compile on its own.

    It is not `configured` where IREE could not configure the module.
    """

    name: str
    backend: str
    text: str
    configured: bool
    symbols: tuple[str, ...]
    register_bits: int | None = None
    root: RootOp | None = None
    body: tuple[BodyOp, ...] = ()


class Executables(_Record, frozen=True):
    """`dispatches` has the IR of each executable as it was formed, by the executable's name."""

    variants: tuple[Executable, ...]
    dispatches: dict[str, str]


class Arithmetic(_Record, frozen=True, array_like=True):
    """`count` operations, each on `lanes` elements of `bits` bits."""

    count: int
    lanes: int
    bits: int


class Region(_Record, frozen=True):
    """A body of generated code. `ops` are only those that loop bounds and conditions need.

    It runs once for each value of its induction variable in `loop`, which is that variable, the
    lower bound, the upper bound and the step. Or it runs if the value in `condition` is as
    `expected`. With neither, it runs an unknown number of times.
    """

    ops: tuple[Op, ...] = ()
    arithmetic: tuple[Arithmetic, ...] = ()
    children: tuple["Region", ...] = ()
    loop: tuple[int, int, int, int] | None = None
    condition: int | None = None
    expected: bool = True


class LoopNest(_Record, frozen=True):
    """A CPU kernel's loops, for its first workgroup. `operands` maps an ordinal to its value.

    A kernel that `calls` a microkernel does its main work there, out of sight.
    """

    body: Region
    literals: tuple[int | float | None, ...]
    operands: dict[int, int]
    calls: bool = False


class Grid(_Record, frozen=True):
    """How a kernel's workgroup `counts` follow from its `workload`. Both are values of `ops`."""

    workload: tuple[int, ...]
    counts: tuple[int, ...]
    literals: tuple[int | float | None, ...]
    ops: tuple[Op, ...] = ()


class MachineCode(_Record, frozen=True):
    """The facts that a back end's own output gives about one kernel.

    `static_vector_share` is that of the arithmetic instructions in the text, each counted once.
    `wave_size` is the number of a GPU's threads that run in step.
    """

    code_bytes: int | None = None
    stack_bytes: int | None = None
    spills: int | None = None
    vector_bits: int | None = None
    static_vector_share: float | None = None
    registers: int | None = None
    shared_bytes: int | None = None
    occupancy: int | None = None
    mma: str | None = None
    wave_size: int | None = None


class KernelCode(_Record, frozen=True):
    """One kernel on one back end. `kernel` is its `Kernel.id`.

    On a CPU, `assembly` has the kernel's function and then those that it calls, without weights.
    """

    kernel: str
    backend: str
    configuration: Configuration
    code: MachineCode = MachineCode()
    loops: LoopNest | None = None
    register_bits: int | None = None
    compile_s: float | None = None
    error: str | None = None
    grid: Grid | None = None
    assembly: str = ""
