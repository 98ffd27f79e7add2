"""The one table of known properties. Checks, flags, the editor, the schema and the docs read it."""

import difflib
import functools
from dataclasses import dataclass
from typing import Literal

from iree_insight.device.kinds import KINDS, efficiency_key

TYPES = ("CPU", "GPU", "SPECIAL")
ELEMENT_TYPES = ("F64", "F32", "F16", "BF16", "I32", "I8")
PEAK_KEYS = tuple(f"PEAK_GOPS_{name}" for name in ELEMENT_TYPES)
NO_LIMIT = -1
_INT32_MAX = 2**31 - 1


@dataclass(frozen=True)
class Property:
    """`low` to `high` is what a description may hold, and `usual` is the span of a slider.

    `default` is what the tool does where the property is not set. `flag` is the option of
    `iree-compile` that takes the value, divided by `step`.
    """

    key: str
    label: str
    group: str
    effect: str
    kind: Literal["int", "float", "text"]
    unit: str = ""
    low: float = 0
    high: float = 0
    usual: tuple[float, float] | None = None
    step: int = 1
    default: int | None = None
    flag: str | None = None

    @property
    def allowed(self) -> str:
        """The range, in words."""
        if self.kind == "text":
            return "a name of letters, digits and . _ + -"
        noun = "a number" if self.kind == "float" else "a whole number"
        noun = f"a multiple of {self.step}" if self.step > 1 else noun
        span = f"{noun} from {_format_limit(max(self.low, 0))} to {_format_limit(self.high)}"
        return f"{span}, or -1 for no limit" if self.low == NO_LIMIT else span


def _format_limit(value: float) -> str:
    if value >= 2**30 and int(value).bit_count() == 1:
        return f"2^{int(value).bit_length() - 1}"
    return f"{value:,.6f}".rstrip("0").rstrip(".")


def _size(key: str, label: str, effect: str, low: int, usual: tuple[int, int]) -> Property:
    return Property(key, label, "Memory", effect, "int", "bytes", low, 2**60, usual)


def _rate(
    key: str, label: str, group: str, effect: str, unit: str, usual: tuple[float, float]
) -> Property:
    return Property(key, label, group, effect, "float", unit, 1e-6, 1e12, usual)


def _bandwidth(level: str, label: str, whose: str, usual: tuple[float, float]) -> Property:
    effect = f"The cost model: how fast {whose} moves data that lies there."
    key = f"{level}_BANDWIDTH_IN_GB_PER_S"
    return _rate(key, f"{label} bandwidth", "Memory", effect, "GB/s", usual)


def _cache(level: str, whose: str, usual: tuple[int, int]) -> Property:
    optional = level != "L1"
    effect = f"The cost model: data that fits {whose} {level} cache moves at its bandwidth."
    effect += " 0 means that there is none." if optional else ""
    return _size(f"{level}_CACHE_SIZE_IN_BYTES", f"{level} size", effect, int(not optional), usual)


_MEMORY = (
    _bandwidth("MEMORY", "Memory", "the whole device", (1, 10_000)),
    _size(
        "MEMORY_SIZE_IN_BYTES",
        "Memory size",
        "The budget that the Memory tab starts with.",
        1,
        (2**20, 2**40),
    ),
    _bandwidth("L3", "L3", "the whole device", (1, 100_000)),
    _cache("L3", "the device's", (2**18, 2**30)),
    _bandwidth("L2", "L2", "one core", (1, 1000)),
    _cache("L2", "one core's", (2**15, 2**25)),
    _bandwidth("L1", "L1", "one core", (1, 1000)),
    _cache("L1", "one core's", (2**12, 2**20)),
)

_COMPUTE = (
    Property(
        "NUM_CORES",
        "Cores",
        "Compute",
        "The cost model: the cores that share a kernel. On a GPU, its compute units or SMs.",
        "int",
        "cores",
        low=1,
        high=2**20,
        usual=(1, 512),
    ),
    *(
        _rate(
            f"PEAK_GOPS_{name}",
            f"Peak {name.lower()}",
            "Compute",
            f"The cost model: one core's roof for {name.lower()}. A multiply-add counts as two.",
            "GOP/s",
            (1, 10_000),
        )
        for name in ELEMENT_TYPES
    ),
    Property(
        "DISPATCH_OVERHEAD_IN_NS",
        "Dispatch overhead",
        "Compute",
        "The cost model: the fixed cost of each command.",
        "float",
        "ns",
        high=1e12,
        usual=(10, 1e6),
    ),
)


def _of_a_core(key: str, label: str, what: str, unit: str, usual: tuple[float, float]) -> Property:
    return _rate(
        key, label, "CPU core", f"The cost model, from generated code: {what}.", unit, usual
    )


_CORE = (
    _of_a_core(
        "CLOCK_IN_GHZ", "Clock", "the pace of latencies, and of the rates below", "GHz", (0.1, 8)
    ),
    _of_a_core(
        "INSTRUCTIONS_PER_CYCLE", "Instructions", "how many a core issues", "per cycle", (1, 16)
    ),
    _of_a_core(
        "SHUFFLES_PER_CYCLE", "Shuffles", "instructions that move lanes", "per cycle", (0.2, 8)
    ),
    _of_a_core(
        "BRANCHES_PER_CYCLE", "Branches", "the taken branches of loops", "per cycle", (0.2, 4)
    ),
    _of_a_core("STORES_PER_CYCLE", "Stores", "stores to the L1 cache", "per cycle", (0.2, 8)),
    _of_a_core(
        "DIVISIONS_PER_CYCLE",
        "Divisions",
        "f32 lanes of division or square root",
        "per cycle",
        (0.1, 16),
    ),
    _of_a_core(
        "MASKED_STORES_PER_CYCLE",
        "Masked stores",
        "AVX's masked stores of 256 bits, which AMD's cores run as microcode",
        "per cycle",
        (0.02, 4),
    ),
    _of_a_core(
        "INTEGER_MULTIPLIES_PER_CYCLE",
        "Integer multiplies",
        "x86's multiplies of a register of 32-bit integers",
        "per cycle",
        (0.1, 4),
    ),
    _of_a_core(
        "NARROW_SPEEDUP",
        "Narrow speedup",
        "how much faster x86's scalar and narrow instructions run than those on a full register",
        "times",
        (1, 3),
    ),
    *(
        _of_a_core(f"{kind}_LATENCY_IN_CYCLES", f"{label} latency", what, "cycles", (1, 20))
        for kind, label, what in (
            ("ADD", "Add", "the wait for x86's addition of floats"),
            ("MULTIPLY", "Multiply", "the wait for x86's multiplication of floats"),
            ("MULTIPLY_ADD", "Multiply-add", "the wait for x86's fused multiply-add"),
            ("COMPARE", "Compare", "the wait for x86's comparison or selection of floats"),
            ("FORWARDING", "Forwarding", "a load's wait for the store before it"),
        )
    ),
    _of_a_core(
        "TLB_SIZE_IN_PAGES",
        "TLB size",
        "the working set of which the TLB loses half",
        "pages",
        (64, 16384),
    ),
    _of_a_core(
        "WORKER_WAKE_IN_NS",
        "Worker wake",
        "how long one core works on a dispatch before the others join it",
        "ns",
        (100, 1e5),
    ),
    _of_a_core(
        "MISS_LATENCY_IN_NS",
        "Miss latency",
        "a wait for memory, of which each jump of a stream and each page walk costs a share",
        "ns",
        (10, 1000),
    ),
)
CORE_KEYS = tuple(known.key for known in _CORE)

_CODE_GENERATION = (
    Property(
        "MAX_VECTOR_WIDTH",
        "Vector width",
        "Code generation",
        "The matrix pass's register width, IREE's CPU vector width, and the cost model. On a GPU, "
        "the limit of `check_widths`.",
        "int",
        "bits",
        low=8,
        high=2**16,
        usual=(32, 2048),
        step=8,
        flag="iree-llvmcpu-target-vector-width-in-bytes",
    ),
    Property(
        "CONV_AND_MATMUL_BLOCKING_FACTOR",
        "Blocking factor",
        "Code generation",
        "IREE's distribution tile size on a CPU, and the cost model's reuse.",
        "int",
        "elements",
        low=1,
        high=2**20,
        usual=(4, 1024),
        default=64,
        flag="iree-llvmcpu-distribution-size",
    ),
    Property(
        "MATMUL_TILE_SIZE_IN_BYTES",
        "Matmul tile size",
        "Code generation",
        "IREE's matmul tile bytes on a CPU, and the cost model's reuse. It needs data tiling.",
        "int",
        "bytes",
        low=1,
        high=_INT32_MAX,
        usual=(32, 2**24),
        default=2**18,
        flag="iree-llvmcpu-matmul-tile-bytes",
    ),
)

_CANONICALIZER = (
    Property(
        "CANONICALIZER_MAX_ITERS",
        "Iterations",
        "Canonicalizer",
        "`canonicalize`: the most sweeps over the module.",
        "int",
        low=NO_LIMIT,
        high=_INT32_MAX,
        default=10,
    ),
    Property(
        "CANONICALIZER_MAX_NUM_REWRITES",
        "Rewrites",
        "Canonicalizer",
        "`canonicalize`: the most rewrites in one sweep.",
        "int",
        low=NO_LIMIT,
        high=_INT32_MAX,
        default=NO_LIMIT,
    ),
)

_TARGET = tuple(
    Property(f"TARGET_{part.upper()}", part, "Target", f"The compile target: {what}.", "text")
    for part, what in {
        "Triple": "a CPU's LLVM triple, such as `aarch64-linux-gnu`",
        "CPU": "LLVM's name for the CPU, such as `znver3`",
        "GPU": "IREE's name for the GPU, such as `gfx942` or `sm_80`",
    }.items()
)

_EFFICIENCY = tuple(
    Property(
        efficiency_key(name),
        name.replace("_", " ").capitalize(),
        "Efficiency",
        f"The cost model: the share of the roof reached by {kind.covers}.",
        "float",
        "share",
        low=1e-6,
        high=1,
        usual=(0.01, 1),
    )
    for name, kind in KINDS.items()
)

PROPERTIES = {
    known.key: known
    for known in (
        *_MEMORY,
        *_COMPUTE,
        *_CORE,
        *_CODE_GENERATION,
        *_CANONICALIZER,
        *_TARGET,
        *_EFFICIENCY,
    )
}
# The keys in MLIR's own tests. A description that has one also gets the property that it means.
MLIR_KEYS = {
    "max_vector_op_width": "MAX_VECTOR_WIDTH",
    "vector_unit.max_op_width": "MAX_VECTOR_WIDTH",
    **{f"L{n}_cache_size_in_bytes": f"L{n}_CACHE_SIZE_IN_BYTES" for n in (1, 2, 3)},
}


@functools.lru_cache(maxsize=1024)
def near_miss(key: str) -> str | None:
    """The known key that an unknown one was probably meant to be."""
    if key in PROPERTIES:
        return None
    word = key.strip().upper().replace("-", "_").replace(" ", "_")
    without_unit = [known for known in PROPERTIES if known.startswith(f"{word}_IN_")]
    return next(iter(without_unit or difflib.get_close_matches(word, PROPERTIES, 1, 0.8)), None)
