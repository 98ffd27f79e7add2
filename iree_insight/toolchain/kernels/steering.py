"""Which instructions of a CPU kernel steer it: those that a branch or an address depends on.

This is a backward slice over the general registers, the flags and the stack slots. The numbers in
any other instruction are data, which an estimate does not read.
"""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

_FLAGS = "flags"
_OPERAND = re.compile(r"(?:[^,(\[{]|\([^)]*\)|\[[^]]*\]|\{[^}]*\})+")


class Effect(NamedTuple):
    """An instruction `needs` its address or its condition, whatever becomes of what it writes.

    It overwrites what it `writes`, so a register that it only updates is among its `reads` too.
    """

    writes: Collection[str] = ()
    reads: Collection[str] = ()
    needs: Collection[str] = ()
    target: str | None = None
    falls_through: bool = True


Decoder = Callable[[str, list[str]], Effect]


def steering_lines(lines: Sequence[str], decode: Decoder) -> set[int]:
    """The positions of the lines that steer, among those of one function without comments."""
    effects = effects_of(lines, decode)
    branches = {at for at, effect in enumerate(effects) if effect.target}
    return branches | needed_lines(lines, effects, calls_microkernel(lines))


def effects_of(lines: Sequence[str], decode: Decoder) -> list[Effect]:
    return [_effect(line, decode) for line in lines]


def calls_microkernel(lines: Sequence[str]) -> bool:
    """A microkernel reads its sizes from a structure on its caller's stack."""
    return any("iree_uk" in line for line in lines)


def needed_lines(lines: Sequence[str], effects: Sequence[Effect], passes_slots: bool) -> set[int]:
    """Those that compute what the effects need. If it `passes_slots`, each slot is needed too."""
    labels = {line[:-1]: at for at, line in enumerate(lines) if line.endswith(":")}
    found: set[int] = set()
    at_label: dict[int, set[str]] = {at: set() for at in labels.values()}
    changed = True
    while changed:
        changed, live = False, set[str]()
        for at, effect in reversed([*enumerate(effects)]):
            if not effect.falls_through:
                live = set()
            if effect.target in labels:
                live |= at_label[labels[effect.target]]
            steers = any(name in live or (passes_slots and "+" in name) for name in effect.writes)
            live.difference_update(effect.writes)
            live.update(effect.needs, effect.reads if steers else ())
            if steers:
                found.add(at)
            if at in at_label and not live <= at_label[at]:
                at_label[at] |= live
                changed = True
    return found


def _effect(line: str, decode: Decoder) -> Effect:
    if not re.match(r"\t[a-z]", line):
        return Effect()
    mnemonic, _, rest = line.strip().partition("\t")
    return decode(mnemonic, [text.strip() for text in _OPERAND.findall(rest)])


_X86_REGISTER = re.compile(r"%(?:(r\d+)[dwb]?|[re]?([abcd])[xlh]|[re]?(si|di|bp|sp)l?)\b")
_X86_SLOT = re.compile(r"(-?\d*)\(%r([bs]p)\)")
_X86_COMPARES = re.compile(r"(cmp|test|bt)[bwlq]$|v?u?comi|v?p?test(p[sd])?$|k(or)?test")
_X86_SETS_FLAGS = re.compile(
    r"(add|adc|sub|sbb|and|andn|or|xor|neg|inc|dec|i?mul|i?div|s[ah][lr]|bzhi|bextr)[bwlq]$"
)
_X86_ONLY_WRITES = re.compile(r"mov|lea|pop|set|v|k|cvt|pextr|pmovmsk|[lt]zcnt")
_X86_ARGUMENTS = "di", "si", "d", "c", "r8", "r9", "sp"


def _x86_names(operand: str) -> list[str]:
    return ["".join(parts) for parts in _X86_REGISTER.findall(operand)]


def _x86_places(operand: str) -> list[str]:
    """The register or the stack slot that an operand is. Any other memory is not followed."""
    if slot := _X86_SLOT.fullmatch(operand):
        return [f"{slot[2]}+{slot[1]}"]
    return [] if "(" in operand else _x86_names(operand)


def x86(mnemonic: str, operands: list[str]) -> Effect:
    if mnemonic.startswith("ret"):
        return Effect(needs=["sp"], falls_through=False)
    if mnemonic.startswith("call"):
        return Effect(["a", _FLAGS], needs=_X86_ARGUMENTS)
    if mnemonic.startswith("j"):
        is_conditional = not mnemonic.startswith("jmp")
        needs = [_FLAGS] if is_conditional else []
        return Effect(needs=needs, target=operands[0], falls_through=is_conditional)
    if not operands:
        return Effect(["d"], ["a"]) if mnemonic in ("cqto", "cltd") else Effect()
    if mnemonic.startswith("lea"):
        return Effect(_x86_names(operands[1]), _x86_names(operands[0]))
    needs = [name for one in operands if "(" in one for name in _x86_names(one)]
    sources = [name for one in operands[:-1] for name in _x86_places(one)]
    target = _x86_places(operands[-1])
    if mnemonic.startswith("push"):
        return Effect(needs=[*needs, *target, "sp"])
    if _X86_COMPARES.match(mnemonic):
        return Effect([_FLAGS], [*sources, *target], needs)
    if len(operands) == 1 and re.match("i?(mul|div)", mnemonic):
        return Effect(["a", "d", _FLAGS], ["a", *target], needs)
    if mnemonic.startswith("mulx"):
        return Effect([*target, *_x86_places(operands[1])], ["d", *_x86_places(operands[0])], needs)
    if mnemonic.startswith(("xor", "sub")) and operands[0] == operands[-1]:
        return Effect([*target, _FLAGS])
    if len(operands) < 3 and not _X86_ONLY_WRITES.match(mnemonic):
        sources += target
    if mnemonic.startswith(("cmov", "set", "adc", "sbb")):
        sources.append(_FLAGS)
    if mnemonic.startswith("pop"):
        needs.append("sp")
    return Effect([*target, *([_FLAGS] if _X86_SETS_FLAGS.match(mnemonic) else [])], sources, needs)


_ARM_REGISTER = re.compile(r"(?<![\w.#])(?:[xw](\d+)|(sp))\b")
_ARM_SLOT = re.compile(r"\[(sp|x29)(?:, #(-?\d+))?\]")
_ARM_COMPARES = re.compile(r"f?c?cm[pn]e?$|tst|ptest")
_ARM_SETS_FLAGS = re.compile(r"while|(add|sub|and|bic|neg|adc|sbc)s$")
_ARM_READS_FLAGS = re.compile(r"cs(el|et|in|neg)|cin[cv]|cneg|ccm|adc|sbc")
_ARM_UPDATES = re.compile(r"movk|bfi|bfxil|inc|dec")
_ARM_ARGUMENTS = *map(str, range(8)), "sp"


def _arm_names(*operands: str) -> list[str]:
    return ["".join(parts) for parts in _ARM_REGISTER.findall(",".join(operands))]


def aarch64(mnemonic: str, operands: list[str]) -> Effect:
    if mnemonic in ("ret", "br"):
        return Effect(needs=["sp"], falls_through=False)
    if mnemonic in ("bl", "blr"):
        return Effect([_FLAGS], needs=_ARM_ARGUMENTS)
    if re.fullmatch(r"b|b\.\w+|[ct]bn?z", mnemonic):
        needs = [_FLAGS] if "." in mnemonic else _arm_names(*operands[:-1])
        return Effect(needs=needs, target=operands[-1], falls_through=mnemonic != "b")
    if (at := next((n for n, one in enumerate(operands) if one[0] == "["), None)) is not None:
        data, needs, slots = _arm_names(*operands[:at]), _arm_names(*operands[at:]), []
        if slot := _ARM_SLOT.fullmatch(operands[at]):
            size = 4 if operands[0][0] == "w" or mnemonic == "ldpsw" else 8
            count = at if re.match(r"[xw]", operands[0]) else 1
            slots = [f"{slot[1]}+{int(slot[2] or 0) + n * size}" for n in range(count)]
        return Effect(*((data, slots) if mnemonic.startswith("ld") else (slots, data)), needs)
    flags = [_FLAGS] if _ARM_READS_FLAGS.match(mnemonic) else []
    if _ARM_COMPARES.match(mnemonic):
        return Effect([_FLAGS], [*_arm_names(*operands), *flags])
    sources = _arm_names(*operands[0 if _ARM_UPDATES.match(mnemonic) else 1 :])
    sets = [_FLAGS] if _ARM_SETS_FLAGS.match(mnemonic) else []
    return Effect([*_arm_names(*operands[:1]), *sets], [*sources, *flags])
