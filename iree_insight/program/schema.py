"""One compile as plain data, with no weights. This is also what a `.insight` file stores.

Within a function or kernel, each SSA value is a number. Tables are joined by position: an
`origin` indexes `Program.origins`, a `site` the table of its op's kind. Origin 0 is "unknown".
Whatever lies outside a `Program` refers to an origin or a kernel by its `id`, and to a command by
its position, which is its `command_id`.

Files outlive releases, so a field is only ever added, with a default, and a renamed field keeps
its stored name.
"""

from typing import Literal

import xxhash
from msgspec import Struct, field

from iree_insight.program.narrowing import NarrowedParameter
from iree_insight.program.types import TensorType

RunPhase = Literal["init", "call"]
TOP_LAYER = "(top level)"  # That of the ops and weights of a PyTorch model's outermost module.


class _Record(Struct, frozen=True, omit_defaults=True):
    pass


class Origin(_Record, frozen=True):
    """Where something comes from in the model. A `file` of "" is the input itself."""

    names: tuple[str, ...] = ()
    more: int = 0
    file: str | None = None
    line: int | None = None
    layer: str | None = None

    @property
    def id(self) -> str:
        """Follows from the content alone, so it is the same in every compile of a source."""
        content = (self.names, self.more, self.file, self.line, self.layer)
        return xxhash.xxh3_64_hexdigest(repr(content).encode())


class Op(_Record, frozen=True):
    """A host or index op. `text` is its symbol, predicate or message; widths are in bits.

    A load or read of parameters has their `keys`. A load and an import of an argument have
    their `device`.
    """

    name: str
    args: tuple[int, ...] = ()
    results: tuple[int, ...] = ()
    bits: int = 64
    arg_bits: int = 64
    text: str = ""
    site: int = 0
    origin: int = 0
    body: tuple["Op", ...] = ()
    device: str | None = None
    keys: tuple[str, ...] = ()


class Edge(_Record, frozen=True):
    block: int
    args: tuple[int, ...] = ()


class Block(_Record, frozen=True):
    """`exit` returns if there are no edges. A switch's first edge is its default."""

    args: tuple[int, ...]
    ops: tuple[Op, ...]
    exit: Op
    edges: tuple[Edge, ...] = ()
    cases: tuple[int, ...] = ()


class Function(_Record, frozen=True, dict=True):
    """`literals` holds each value that is a constant, and None for all others."""

    name: str
    phase: RunPhase
    literals: tuple[int | float | None, ...]
    blocks: tuple[Block, ...]


class Argument(_Record, frozen=True):
    """`dims` names each dynamic dimension. `type` is None for what is not a tensor or number.

    One that `is_buffer` is bare storage, which the caller supplies for results or for scratch.
    """

    name: str
    type: TensorType | None
    is_tensor: bool
    dims: tuple[str | None, ...] = ()
    is_buffer: bool = False


class Entry(_Record, frozen=True):
    """A public function. `function` indexes `Program.functions`.

    It is only right for the sizes that meet its `guards`, which `program/guards.py` describes.
    The `unsigned_` fields have the positions that the source declares so, which IREE forgets.
    """

    name: str
    function: int
    arguments: tuple[Argument, ...]
    guards: tuple[str, ...] = ()
    unsigned_results: tuple[int, ...] = ()
    unsigned_arguments: tuple[int, ...] = ()


class Global(_Record, frozen=True):
    """`settled` means that no call changes what start-up left in it."""

    initial: int | float | None = None
    settled: bool = True


class Range(_Record, frozen=True):
    """The values that say which part of a resource a command reads ("r"), writes ("w") or both."""

    resource: int
    offset: int
    length: int
    access: str


class Command(_Record, frozen=True):
    """`nodes` has each node or line that was fused into it. Older files have only `origin`."""

    command: Literal["dispatch", "copy", "fill", "collective", "call"]
    function: int
    submission: int
    depth: int
    ranges: tuple[Range, ...]
    origin: int
    symbol: str | None = None
    kernel: int | None = None
    workload: tuple[int, ...] = ()
    operands: tuple[int, ...] = ()
    nodes: tuple[Origin, ...] = ()


class Submission(_Record, frozen=True):
    """The commands from `first` up to `end`."""

    function: int
    first: int
    end: int
    device: str | None
    origin: int


class Allocation(_Record, frozen=True):
    """`queued` is an `alloca`. A `fallback` runs only where constants cannot be mapped."""

    function: int
    lifetime: str
    size: int
    queued: bool
    device: str | None
    origin: int
    fallback: bool = False


class Sync(_Record, frozen=True):
    function: int
    cause: Literal["startup", "readback", "result", "call", "other"]
    origin: int
    device: str | None = None


class Count(_Record, frozen=True):
    """`factor` times the product of some of a kernel's values."""

    factor: int
    values: tuple[int, ...] = ()


class TensorOp(_Record, frozen=True):
    """One tensor op of a kernel. It does `flops` at each point of its loops.

    `flops` or a loop is None where no rule gives it. `special` is the part of `flops` that is
    transcendental or an integer division. Each of `operands` lists the loops that index one
    operand, outermost first, with the outputs last. An `encoded` op works on a data-tiled layout,
    and a `strided` one skips elements along an input's innermost dimension. `sums` says what a
    reduction adds up, if it adds floats. `window_strides` has one for each axis that a window
    slides over.
    """

    op: str
    kind: str
    dtype: str
    flops: int | None
    parallel: tuple[Count | None, ...] = ()
    reduction: tuple[Count | None, ...] = ()
    special: int = 0
    operands: tuple[tuple[int, ...], ...] = ()
    result_dtype: str = ""
    encoded: bool = False
    strided: bool = False
    sums: Literal["", "values", "squares"] = ""
    window_strides: tuple[int, ...] = ()


class Access(_Record, frozen=True):
    """A kernel's read or write of the tensor at `offset` in one of its bindings.

    `extent` counts the tensor's elements, and `touched` those that are read or written.
    """

    binding: int
    offset: int
    write: bool
    type: TensorType
    extent: Count | None
    touched: Count | None


class Kernel(_Record, frozen=True):
    """`params` are the values of the dispatch's operands; work depends on `shape_params` alone.

    `fingerprint` hashes the body, and `skeleton` the body with its constants blanked. An
    `opaque` kernel is one whose body we cannot see or follow. `scalar_ops` are those in the bodies
    of its `linalg.generic` ops. One of our own is an `implementation` of the layer with this key,
    and does only this `product_share` of its ops' multiplications.
    One that stores with strides writes one element in `write_step`.
    """

    symbol: str
    executable: str
    kind: str
    origin: int = 0
    params: tuple[int, ...] = ()
    shape_params: tuple[int, ...] = ()
    literals: tuple[int | float | None, ...] = ()
    ops: tuple[Op, ...] = ()
    tensor_ops: tuple[TensorOp, ...] = field(default=(), name="steps")
    accesses: tuple[Access, ...] = ()
    fingerprint: str = ""
    skeleton: str = ""
    opaque: bool = False
    scalar_ops: tuple[str, ...] = ()
    layer_key: str | None = None
    implementation: str | None = None
    write_step: int = 1
    product_share: float = 1

    @property
    def id(self) -> str:
        """The export's symbol path, which it keeps through code generation."""
        return f"{self.executable}::{self.symbol}"


class Weight(_Record, frozen=True):
    """A tensor of the source model. `digest` identifies its content, where that can be read.

    One that `needs_64_bits` has a value that its type's 32-bit form would change. An ONNX
    matrix that is the `transpose_of` an earlier one has that one's index.
    """

    name: str
    type: TensorType
    origin: int
    digest: str | None = None
    splat: bool = False
    parameter: bool = False
    used: bool = True
    inlined: bool = False
    needs_64_bits: bool = False
    transpose_of: int | None = None
    narrowed: bool = False
    """Whether it is stored in a narrower format, as values and scales."""


class Input(_Record, frozen=True):
    """What an expression reads: a weight, an earlier expression, or something else by name."""

    name: str
    type: TensorType
    splat: bool = False
    weight: int | None = None
    expression: int | None = None


class Expression(_Record, frozen=True):
    """The value that an initializer stores in one global.

    For one that start-up computes, `allocated_bytes` is its size in memory, with any tile padding.
    """

    symbol: str
    type: TensorType
    inputs: tuple[Input, ...]
    ops: tuple[str, ...]
    origin: int
    folded: bool
    reason: str | None = None
    splat: bool = False
    digest: str | None = None
    consumers: tuple[int, ...] = ()
    inlined: bool = False
    allocated_bytes: int | None = None

    @property
    def bytes(self) -> int | None:
        return self.type.bytes if self.allocated_bytes is None else self.allocated_bytes


class Constant(_Record, frozen=True):
    """Bytes in the module or in an archive, with the weight or expression that they hold.

    `scope` is that of a parameter's archive.
    """

    symbol: str
    kind: Literal["embedded", "parameter", "padding"]
    type: TensorType | None
    bytes: int | None
    origin: int = 0
    splat: bool = False
    digest: str | None = None
    weight: int | None = None
    expression: int | None = None
    consumers: tuple[int, ...] = ()
    mutable: bool = False
    scope: str = ""


class Variable(_Record, frozen=True):
    """`type` is None where the input was already at the `stream` phase."""

    name: str
    type: TensorType | None
    origin: int


class Target(_Record, frozen=True):
    device: str
    backend: str
    arch: str | None = None
    triple: str | None = None

    @property
    def is_cpu(self) -> bool:
        return self.backend == "llvm-cpu" or self.backend.startswith("vmvx")


class OtherProgram(_Record, frozen=True):
    """A PyTorch program after a source's first. One that was given as an object has no `path`."""

    digest: str
    path: str | None = None


class Provenance(_Record, frozen=True):
    """`data_files` are the other files that the compile read, relative to the source.

    `digests` has the hash of each of those, and of each file that the flags name.
    `decomposed` are the PyTorch ops that the import took apart. A source that `holds_weights` has
    the values of its own external parameters.
    """

    name: str
    format: Literal["onnx", "mlir", "pt2"]
    sha256: str
    flags: tuple[str, ...]
    pin: dict[str, int]
    versions: dict[str, str]
    phase: str
    path: str | None = None
    data_files: tuple[str, ...] = ()
    rewrites: tuple[str, ...] = ()
    matches: dict[str, int] = {}
    """How many places each of the `rewrites` matched."""
    tilings: dict[str, str] = field(default={}, name="configurations")
    implementations: dict[str, str] = {}
    """The kernel that was asked for, by the key of each layer that the model has."""
    narrowed: tuple[NarrowedParameter, ...] = ()
    digests: dict[str, str] = {}
    decomposed: tuple[str, ...] = ()
    holds_weights: bool = False
    function: str = "main"
    """The entry point of a PyTorch source's first program."""
    others: dict[str, OtherProgram] = {}
    """Its other programs, by their entry points."""
    compiler: str | None = None
    """The path of the `iree-compile` that was used, unless it was the installed one."""
    is_dumps: bool = False
    unread: dict[str, str] = {}
    """What could not be read of another compiler's work, and why. It may be the whole `program`."""


class Program(_Record, frozen=True, dict=True):
    provenance: Provenance
    targets: tuple[Target, ...]
    statistics: dict[str, str]
    origins: tuple[Origin, ...]
    node_texts: dict[str, str]
    line_texts: dict[str, dict[int, str]]
    functions: tuple[Function, ...]
    initializers: tuple[int, ...]
    entries: tuple[Entry, ...]
    globals: dict[str, Global]
    submissions: tuple[Submission, ...]
    commands: tuple[Command, ...]
    allocations: tuple[Allocation, ...]
    syncs: tuple[Sync, ...]
    kernels: tuple[Kernel, ...]
    weights: tuple[Weight, ...]
    expressions: tuple[Expression, ...]
    constants: tuple[Constant, ...]
    variables: tuple[Variable, ...]
    layer_classes: dict[str, str] = {}
    """The class of each layer that is a PyTorch module."""

    @property
    def has_state(self) -> bool:
        """Whether a call may leave something behind that changes the next one."""
        return bool(self.variables) or not all(one.settled for one in self.globals.values())

    @property
    def is_for_llvm_cpu(self) -> bool:
        return {target.backend for target in self.targets} == {"llvm-cpu"}
