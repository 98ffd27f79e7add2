"""A machine instruction, in terms that every instruction set shares.

An instruction has a cost, which is the units that it occupies, and it may have a meaning: `steps`
on the integer registers, which is all that loop bounds and addresses need.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

# Registers by name, and stack slots by address. What is absent is unknown.
State = dict[Any, Any]
# It raises a KeyError where it depends on something unknown.
Value = Callable[[State], Any]
Step = tuple[str, Value]
# What a comparison leaves: its two sides, as signed integers.
Comparison = tuple[int, int]
Predicate = Callable[[int, int], bool]

# A core may work on a full register in halves, and then on anything narrower at a higher rate.
HALVED_UNITS = ("issue", "multiply", "vector", "shuffle", "load", "store")
# The parts of a core that instructions compete for. The narrow work is a part of a unit's whole.
UNITS = (
    *(*HALVED_UNITS, "divide", "gather", "masked_store", "integer_multiply"),
    *(f"narrow_{unit}" for unit in HALVED_UNITS),
)
# The latencies that a device gives, with the cycles that the instruction tables take them to be.
LATENCIES = {"ADD": 2, "MULTIPLY": 4, "MULTIPLY_ADD": 4, "COMPARE": 4, "FORWARDING": 5}
FLAGS, GIVEN = "flags", "given"
STORED = ""  # The target of a step that writes to memory.
BUFFERS = 1 << 44  # Addresses from here on are those of tensors, whose content is unknown.
_WORD = (1 << 64) - 1

PREDICATES: dict[str, Predicate] = {
    "eq": lambda a, b: a == b,
    "ne": lambda a, b: a != b,
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
    "ltu": lambda a, b: a & _WORD < b & _WORD,
    "leu": lambda a, b: a & _WORD <= b & _WORD,
    "gtu": lambda a, b: a & _WORD > b & _WORD,
    "geu": lambda a, b: a & _WORD >= b & _WORD,
}


class Untraceable(Exception):
    """What the code executes cannot be told. The message says why."""


class Access(NamedTuple):
    """`registers` are those of the address."""

    address: Value
    registers: tuple[str, ...]
    bytes: int
    loads: bool
    stores: bool


class Branch(NamedTuple):
    """With no `predicate` it is always taken. It goes the `usual` way where data decides."""

    target: str
    predicate: Predicate | None = None
    compared: Value = lambda state: state[FLAGS]
    usual: bool = False


class Instruction(NamedTuple):
    """`work` is its micro-operations on each of the `UNITS`, and `latency` is in cycles.

    `arithmetic` is its kind among the `LATENCIES`, if it has one.
    """

    work: Mapping[str, float]
    latency: float = 1
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    access: Access | None = None
    steps: tuple[Step, ...] = ()
    branch: Branch | None = None
    calls: str | None = None
    returns: bool = False
    arithmetic: str | None = None


class InstructionSet(NamedTuple):
    """A function's first `arguments` are in these registers. The others lie `stacked` bytes above
    the `stack` pointer.
    """

    decode: Callable[[str], Instruction]
    arguments: tuple[str, ...]
    stack: str
    stacked: int


def unknown(state: State) -> Any:
    raise KeyError


def signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return ((value + half) & (2 * half - 1)) - half


def unsigned(value: int, bits: int) -> int:
    return value & (1 << bits) - 1


def quotient(dividend: int, divisor: int) -> int:
    """Rounded towards zero, as machines do."""
    if not divisor:
        raise KeyError
    size = abs(dividend) // abs(divisor)
    return size if (dividend < 0) == (divisor < 0) else -size


def loaded(address: Value) -> Value:
    """From the stack, or from what the runtime gives a kernel."""

    def load(state: State) -> Any:
        at = address(state)
        return state[at] if at in state else state[GIVEN][at]

    return load


def stored(address: Value, value: Value) -> Step:
    def store(state: State) -> None:
        if (at := address(state)) < BUFFERS:
            try:
                state[at] = value(state)
            except KeyError:
                state.pop(at, None)

    return STORED, store
