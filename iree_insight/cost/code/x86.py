"""Decodes x86-64, in the AT&T syntax that LLVM prints."""

import functools
import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from iree_insight.cost.code import x86_costs
from iree_insight.cost.code.instructions import (
    FLAGS,
    PREDICATES,
    Access,
    Branch,
    Instruction,
    InstructionSet,
    Predicate,
    State,
    Step,
    Untraceable,
    Value,
    loaded,
    quotient,
    signed,
    stored,
    unknown,
    unsigned,
)

_BITS = {"b": 8, "w": 16, "l": 32, "q": 64}
_REGISTERS = {
    **{
        spelling: (f"r{name}", bits)
        for name in ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp")
        for spelling, bits in (
            (f"r{name}", 64),
            (f"e{name}", 32),
            (name, 16),
            (name.removesuffix("x") + "l", 8),
        )
    },
    **{
        f"r{number}{suffix}": (f"r{number}", bits)
        for number in range(8, 32)
        for suffix, bits in (("", 64), ("d", 32), ("w", 16), ("b", 8))
    },
    **{
        f"{letter}mm{number}": (f"v{number}", bits)
        for number in range(32)
        for letter, bits in (("x", 128), ("y", 256), ("z", 512))
    },
}
_CONDITIONS = {
    "e": "eq",
    "ne": "ne",
    "l": "lt",
    "le": "le",
    "g": "gt",
    "ge": "ge",
    "s": "lt",
    "ns": "ge",
    "b": "ltu",
    "be": "leu",
    "a": "gtu",
    "ae": "geu",
}
_BINARY: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "imul": operator.mul,
    "andn": lambda a, b: a & ~b,
    "shl": lambda a, b: a << (b & 63),
    "sar": lambda a, b: a >> (b & 63),
    "shr": lambda a, b: a >> (b & 63),
    "bzhi": lambda a, b: unsigned(a, b & 255),
}
_UNARY: dict[str, Callable[[int], int]] = {
    "inc": lambda a: a + 1,
    "dec": lambda a: a - 1,
    "neg": operator.neg,
    "not": operator.invert,
}
_OPERAND = re.compile(r"(?:[^,(]|\([^)]*\))+")
_ADDRESS = re.compile(r"([^(]*)\((?:%(\w+))?(?:,%(\w+)(?:,(\d))?)?\)")
_KEEPS_FLAGS = re.compile(
    r"v(?!u?comi|p?test)|k(?!ortest|test)|mov|lea|cmov|set|not|mulx|s..x|rorx|p"
)


class _Operand(NamedTuple):
    """A register has a `name`, and memory an `address`. `registers` are those that it reads."""

    value: Value
    registers: tuple[str, ...] = ()
    name: str | None = None
    bits: int = 0
    address: Value | None = None


@functools.lru_cache(maxsize=1 << 14)
def _operand(text: str) -> _Operand:
    if text.startswith("%"):
        name, bits = _REGISTERS.get(text[1:], (text[1:], 0))
        return _Operand(operator.itemgetter(name), (name,), name, bits)
    if not (place := _ADDRESS.fullmatch(text)):
        number = int(text[1:]) if re.fullmatch(r"\$-?\d+", text) else None
        return _Operand(unknown if number is None else lambda _: number)
    base, index = (name and _REGISTERS.get(name, (name,))[0] for name in place.group(2, 3))
    offset = int(place[1]) if re.fullmatch(r"-?\d+", place[1]) else 0
    scale = int(place[4] or 1)

    def address(state: State) -> Any:
        return offset + (state[base] if base else 0) + (state[index] * scale if index else 0)

    return _Operand(loaded(address), tuple(filter(None, (base, index))), address=address)


@functools.lru_cache(maxsize=1 << 16)
def _decode(line: str, wide: bool) -> Instruction:
    mnemonic, _, rest = line.partition("\t")
    if mnemonic.startswith(("j", "call", "ret")):
        return _transfer(mnemonic, rest.partition("@")[0])
    if mnemonic.startswith("rep"):
        raise Untraceable("it repeats a string instruction")
    operands = [_operand(text.partition("{")[0].strip()) for text in _OPERAND.findall(rest)]
    memory = next((one for one in operands if one.address), None)
    mask = re.findall(r"\{%(k\d)\}", rest)
    bits = max((one.bits for one in operands), default=0)
    cost = x86_costs.cost_of(mnemonic, rest, bits, wide)

    sources, target = operands[:-1], operands[-1] if operands else _Operand(unknown)
    merges = mask and "{z}" not in rest and not re.search("blendm|cmp|test", mnemonic)
    if cost.reads_target or (merges and target is not memory):
        sources = operands
    reads = [name for one in sources if one is not memory for name in one.registers] + mask
    if len(operands) > 1 and len({*operands}) == 1 and re.search("xor|sub|pternlog", mnemonic):
        reads = []  # An idiom for a constant, which waits for nothing.
    writes = [target.name] if target.name and cost.writes_target else []
    if "mulx" in mnemonic:
        reads, writes = [*operands[0].registers, "rdx"], [*operands[1].registers, *writes]
    access = None
    if memory and memory.address and cost.bytes:
        stores = memory is target and cost.writes_target
        access = Access(memory.address, memory.registers, cost.bytes, memory in sources, stores)
    elif memory:
        reads += memory.registers
    return Instruction(
        x86_costs.with_access(cost, access),
        cost.latency,
        tuple(reads),
        tuple(writes),
        access,
        tuple(_steps(mnemonic, operands, writes)),
        arithmetic=cost.arithmetic,
    )


def _transfer(mnemonic: str, target: str) -> Instruction:
    if target.startswith("*"):
        raise Untraceable("it jumps or calls through a pointer")
    if mnemonic.startswith("ret"):
        return Instruction({"issue": 2, "load": 1}, steps=(_moved_stack(8),), returns=True)
    if mnemonic.startswith("call"):
        return Instruction({"issue": 4, "store": 1}, steps=(_moved_stack(-8),), calls=target)
    if mnemonic == "jmp":
        return Instruction({"issue": 1}, branch=Branch(target))
    # Where data decides, a mask's bit is set, and two floats are ordered and differ.
    branch = Branch(target, PREDICATES["eq"], unknown, mnemonic in ("jne", "jnp"))
    if condition := _CONDITIONS.get(mnemonic[1:]):
        branch = Branch(target, PREDICATES[condition], usual=branch.usual)
    return Instruction({}, branch=branch)  # It fuses with its comparison.


def _moved_stack(by: int) -> Step:
    return "rsp", lambda state: state["rsp"] + by


def _written(target: _Operand, bits: int, value: Value) -> Step:
    """A register holds 64 bits as a signed integer, and fewer as an unsigned one."""
    mask, half = (1 << bits) - 1, 1 << 63 if bits == 64 else 0

    def wrapped(state: State) -> Any:
        return ((value(state) + half) & mask) - half

    return stored(target.address, wrapped) if target.address else (target.name or "", wrapped)


def _steps(mnemonic: str, operands: list[_Operand], writes: list[str]) -> list[Step]:
    if (steps := _integer_steps(mnemonic, operands)) is not None:
        return steps
    lost = [name for name in writes if name.startswith("r")]
    if not _KEEPS_FLAGS.match(mnemonic):
        lost.append(FLAGS)
    return [(name, unknown) for name in lost]


def _integer_steps(mnemonic: str, operands: list[_Operand]) -> list[Step] | None:
    """None for an instruction whose result the trace does without."""
    name, bits = mnemonic[:-1], _BITS.get(mnemonic[-1], 0)
    if mnemonic == "cltq":
        return [("rax", lambda s: signed(s["rax"], 32))]
    if mnemonic in ("cqto", "cltd"):
        return [("rdx", lambda _: 0)]  # A division takes its dividend from `rax` alone.
    if not operands or any(one.bits > 64 for one in operands):
        return None
    first, target = operands[0].value, operands[-1]
    if name == "push":
        return [_moved_stack(-8), stored(operator.itemgetter("rsp"), first)]
    if name == "pop":
        return [_written(target, 64, loaded(operator.itemgetter("rsp"))), _moved_stack(8)]
    if name in ("mov", "movabs"):
        if bits == 64:  # Its source is in range already.
            return [stored(target.address, first) if target.address else (target.name or "", first)]
        return [_written(target, bits, first)]
    if extension := re.fullmatch(r"mov([sz])([bwl])", name):
        extend, narrow = signed if extension[1] == "s" else unsigned, _BITS[extension[2]]
        return [_written(target, bits, lambda s: extend(first(s), narrow))]
    if name == "lea":
        return [_written(target, bits, operands[0].address or unknown)]
    if mnemonic.startswith("set") and (holds := _condition(mnemonic[3:])):
        return [_written(target, 8, lambda s: int(holds(*s[FLAGS])))]
    if name.startswith("cmov") and (picks := _condition(name[4:])):
        return [_written(target, bits, lambda s: (first if picks(*s[FLAGS]) else target.value)(s))]
    return _arithmetic(name, bits, operands) if bits else None


def _condition(suffix: str) -> Predicate | None:
    return PREDICATES.get(_CONDITIONS.get(suffix, ""))


def _arithmetic(name: str, bits: int, operands: list[_Operand]) -> list[Step] | None:
    target = operands[-1]
    # With three operands the last is only written. The order is the reverse of Intel's.
    right, left = operands[0].value, operands[min(1, len(operands) - 1)].value
    against_zero = FLAGS, lambda s: (signed(target.value(s), bits), 0)
    compared = FLAGS, lambda s: (signed(left(s), bits), signed(right(s), bits))
    if bits == 64:
        against_zero = FLAGS, lambda s: (target.value(s), 0)
        compared = FLAGS, lambda s: (left(s), right(s))
    if name == "cmp":
        return [compared]
    if name == "test":
        return [(FLAGS, lambda s: (signed(left(s) & right(s), bits), 0))]
    if name in ("xor", "sub") and operands[0] == target:
        return [_written(target, bits, lambda _: 0), against_zero]
    if name in ("adc", "sbb"):
        sign, same = (1 if name == "adc" else -1), name == "sbb" and operands[0] == target

        def carried(s: State) -> int:
            before = 0 if same else left(s) + sign * right(s)
            return int(before + sign * PREDICATES["ltu"](*s[FLAGS]))

        return [_written(target, bits, carried), (FLAGS, unknown)]
    if name in ("mulx", "mul", "div", "idiv") or (name == "imul" and len(operands) == 1):
        return _wide(name, bits, operands)
    if name in _UNARY:
        step = _written(target, bits, lambda s: _UNARY[name](right(s)))
        if name == "neg":
            return [(FLAGS, lambda s: (0, signed(right(s), bits))), step]
        return [step] if name == "not" else [step, against_zero]
    if (function := _BINARY.get(name.removesuffix("x"))) is None:
        return None
    if len(operands) == 1:  # A shift by one.
        right = _operand("$1").value
    if name == "andn":
        left, right = right, left
    extend = unsigned if name.startswith("shr") else signed
    if bits == 64 and extend is signed:
        step = _written(target, bits, lambda s: function(left(s), right(s)))
    else:
        step = _written(target, bits, lambda s: function(extend(left(s), bits), right(s)))
    if name == "sub":
        return [compared, step]
    return [step] if name.endswith("x") else [step, against_zero]


def _wide(name: str, bits: int, operands: list[_Operand]) -> list[Step]:
    """Multiplications and divisions that have two results."""
    extend, source = signed if name.startswith("i") else unsigned, operands[0].value
    rax, rdx = _operand("%rax"), _operand("%rdx")
    implied, low, high = (rdx, *operands[1:]) if name == "mulx" else (rax, rax, rdx)

    def results(s: State) -> tuple[int, int]:
        a, b = extend(implied.value(s), bits), extend(source(s), bits)
        return (quotient(a, b), a - quotient(a, b) * b) if "div" in name else (a * b, a * b >> bits)

    if bits == 8:
        return [("rax", unknown if "div" in name else lambda s: unsigned(results(s)[0], 16))]
    return [
        ("results", results),
        _written(low, bits, lambda s: s["results"][0]),
        _written(high, bits, lambda s: s["results"][1]),
    ]


_ARGUMENTS = "rdi", "rsi", "rdx", "rcx", "r8", "r9"
X86 = InstructionSet(functools.partial(_decode, wide=False), _ARGUMENTS, "rsp", 8)
X86_WIDE = InstructionSet(functools.partial(_decode, wide=True), _ARGUMENTS, "rsp", 8)
