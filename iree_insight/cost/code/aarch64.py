"""Decodes AArch64. Scalable vectors are taken to have 128 bits, the least that they may."""

import functools
import re
from collections.abc import Callable

from iree_insight.cost.code import aarch64_integers as integers
from iree_insight.cost.code.aarch64_integers import CONDITIONS, register, value_of, written
from iree_insight.cost.code.instructions import (
    PREDICATES,
    Access,
    Branch,
    Instruction,
    InstructionSet,
    State,
    Step,
    Untraceable,
    Value,
    loaded,
    signed,
    stored,
    unknown,
    unsigned,
)

# The first pattern that matches a vector instruction gives its unit, its work and its latency.
_VECTOR: list[tuple[re.Pattern[str], tuple[str, float, float]]] = [
    (re.compile(pattern), (unit, work, latency))
    for pattern, unit, work, latency in (
        (r"fdiv|fsqrt|[su]div", "divide", 0.5, 10),
        (r"fn?ml[as]|fn?m(add|sub|ad)|[su]+dot|bf(dot|m)|[su]*m?ml[as]", "multiply", 1, 2),
        (r"fn?mul|[su]?mul|fcvt|[su]cvtf|frint|frecp|frsqrt", "multiply", 1, 3),
        (r"f(add|sub|max|min|ab|cm|neg)", "multiply", 1, 2),
        (r"zip|uzp|trn|ext|tb[lx]|dup|ins|rev|[su]?xt[nl]|[su]shll|[su]mov", "shuffle", 1, 2),
        (r"", "vector", 1, 2),
    )
]
_ACCUMULATES = re.compile(
    r"fml[as]|fmad$|[su]+dot|bf(dot|m|i|xil)|[su]*m?ml[as]|bsl|bi[tf]|movk|tbx"
)
_ONLY_READS = re.compile(r"f?c?cm[pn]e?$|tst|prfm|nop|ptest")
_OPERAND = re.compile(r"(?:[^,\[{]|\[[^]]*\]|\{[^}]*\})+")
_REGISTER = re.compile(r"(?<![\w.#])(?:([xwvqdshbzp])(\d+)|sp)\b")
_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16, "z": 16, "p": 2}


def _names(text: str) -> list[str]:
    """The registers in an operand, each by one name for all its widths."""
    banks = {"x": "x", "w": "x", "p": "p"}
    return [
        f"{banks.get(bank, 'v')}{number}" if bank else "sp"
        for bank, number in _REGISTER.findall(text)
    ]


@functools.lru_cache(maxsize=1 << 16)
def _decode(line: str) -> Instruction:
    mnemonic, _, rest = line.partition("\t")
    operands = [text.strip() for text in _OPERAND.findall(rest)]
    if re.fullmatch(r"b|b\.\w+|bl?r?|ret|[ct]bn?z", mnemonic):
        return _transfer(mnemonic, operands)
    if mnemonic.startswith(("ld", "st")):
        return _memory(mnemonic, operands)
    targets = 0 if _ONLY_READS.match(mnemonic) else 1
    writes = _names("".join(operands[:targets]))
    keeps = _ACCUMULATES.match(mnemonic) or "[" in "".join(operands[:targets]) or "/m" in rest
    reads = _names(",".join(operands[0 if keeps else targets :]))
    work: dict[str, float] = {"issue": 1}
    latency: float = 2 if re.search("mul|madd|msub", mnemonic) else 1
    if any(name[0] in "vp" for name in (*reads, *writes)):
        name = "ins" if mnemonic == "mov" and "[" in rest else mnemonic
        unit, amount, latency = next(cost for pattern, cost in _VECTOR if pattern.match(name))
        work |= {"vector": 1, unit: amount}
    elif "div" in mnemonic:
        work, latency = work | {"divide": 1}, 12
    steps = integers.steps_of(mnemonic, operands, [name for name in writes if name[0] in "xs"])
    return Instruction(work, latency, tuple(reads), tuple(writes), steps=tuple(steps))


def _transfer(mnemonic: str, operands: list[str]) -> Instruction:
    work = {"issue": 1}
    if mnemonic in ("br", "blr"):
        raise Untraceable("it jumps or calls through a pointer")
    if mnemonic == "ret":
        return Instruction(work, returns=True)
    if mnemonic == "bl":
        return Instruction(work, calls=operands[0])
    if mnemonic == "b":
        return Instruction(work, branch=Branch(operands[0]))
    if mnemonic.startswith("b."):
        name = CONDITIONS.get(mnemonic[2:])
        branch = Branch(operands[0], PREDICATES[name or "eq"], usual=mnemonic[2:] in ("ne", "vc"))
        return Instruction({}, branch=branch if name else branch._replace(compared=unknown))
    tested, if_set = value_of(operands[:1]), "n" in mnemonic
    mask = 1 << int(operands[1][1:]) if mnemonic.startswith("t") else -1
    predicate = PREDICATES["ne" if if_set else "eq"]
    # A test of the sign bit is a comparison with zero, and a loop may count by it.
    if mask in (1 << 31, 1 << 63):
        predicate, mask = PREDICATES["lt" if if_set else "ge"], -1
    branch = Branch(operands[-1], predicate, lambda state: (tested(state) & mask, 0), if_set)
    return Instruction(work, branch=branch)


def _memory(mnemonic: str, operands: list[str]) -> Instruction:
    at = next((n for n, text in enumerate(operands) if text.startswith("[")), None)
    if at is None:
        raise Untraceable(f"it has an instruction that we cannot read, {mnemonic}")
    data, loads = (
        [text for text in operands[:at] if not re.match(r"p\d+(/z)?$", text) or at == 1],
        mnemonic[0] == "l",
    )
    base, *offset = operands[at].strip("[]!").split(", ")
    start, displacement = value_of([base]), value_of(offset or ["#0"])

    def address(state: State) -> int:
        return int(start(state) + displacement(state))

    sizes = [_size(mnemonic, text) for text in data]
    steps = [
        step
        for text, before, size in zip(data, (0, sizes[0]), sizes, strict=False)
        if text[0] in "xw"
        for step in _moved(mnemonic, text, _plus(address, before), size)
    ]
    names, writes = _names(",".join(data)), []
    if loads and len(steps) == 2 and names[0] == register(base)[0]:
        steps.reverse()  # The first target is also the base of the second.
    if (moves := operands[at + 1 :]) or operands[at].endswith("!"):
        by = value_of(moves) if moves else displacement
        steps.append(written(base, lambda state: start(state) + by(state)))
    lane = any(text.endswith("]") for text in data)
    count = max(sum(sizes) // 16, len(names) if lane else 1)
    work = {
        "issue": count + bool(moves),
        "load" if loads else "store": count * (1.5 if loads else 1),
    }
    if lane:
        work |= {"shuffle": 1, "vector": 1}
    if loads:
        writes = names
    access = Access(address, tuple(_names(operands[at])), sum(sizes), loads, not loads)
    reads = names if lane or not loads else []
    return Instruction(work, 2 * lane, tuple(reads), tuple(writes), access, tuple(steps))


def _plus(address: Value, offset: int) -> Value:
    return lambda state: address(state) + offset


def _size(mnemonic: str, operand: str) -> int:
    if operand.startswith("{"):
        shapes = re.findall(r"[vz]\d+\.(\d*)([bhsdq])", operand)
        whole = 16 if "z" in operand else 0
        once = mnemonic.endswith("r")  # One element, for every lane.
        return sum(whole or _BYTES[kind] * int((not once and lanes) or 1) for lanes, kind in shapes)
    narrow = re.fullmatch(r"(?:ld|st)(?:u?r|p)s?([bhw])", mnemonic)
    return _BYTES[narrow[1] if narrow else operand[0]]


def _moved(mnemonic: str, operand: str, address: Value, size: int) -> list[Step]:
    if mnemonic.startswith("st"):
        return [stored(address, value_of([operand]))]
    extend: Callable[[int, int], int] = signed if re.search("s[bhw]$", mnemonic) else unsigned
    load = loaded(address)
    return [written(operand, lambda state: extend(load(state), 8 * size))]


AARCH64 = InstructionSet(_decode, tuple(f"x{number}" for number in range(8)), "sp", 0)
