"""What AArch64's integer instructions compute."""

import operator
import re
from collections.abc import Callable

from iree_insight.cost.code.instructions import (
    FLAGS,
    PREDICATES,
    State,
    Step,
    Value,
    quotient,
    signed,
    unknown,
    unsigned,
)

CONDITIONS = {
    **{name: name for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "mi": "lt",
    "pl": "ge",
    "lo": "ltu",
    "ls": "leu",
    "hi": "gtu",
    "hs": "geu",
}
_VECTOR_BYTES = 16
# These take their sources as signed integers, and then the bits of the target.
_FUNCTIONS: dict[str, Callable[..., int]] = {
    "mov": lambda a, _: a,
    "mvn": lambda a, _: ~a,
    "neg": lambda a, _: -a,
    "sxtw": lambda a, _: signed(a, 32),
    "add": lambda a, b, _: a + b,
    "sub": lambda a, b, _: a - b,
    "and": lambda a, b, _: a & b,
    "orr": lambda a, b, _: a | b,
    "eor": lambda a, b, _: a ^ b,
    "bic": lambda a, b, _: a & ~b,
    "orn": lambda a, b, _: a | ~b,
    "lsl": lambda a, b, bits: a << b % bits,
    "asr": lambda a, b, bits: a >> b % bits,
    "lsr": lambda a, b, bits: unsigned(a, bits) >> b % bits,
    "mul": lambda a, b, _: a * b,
    "mneg": lambda a, b, _: -a * b,
    "madd": lambda a, b, c, _: c + a * b,
    "msub": lambda a, b, c, _: c - a * b,
    "smull": lambda a, b, _: a * b,
    "smaddl": lambda a, b, c, _: c + a * b,
    "smsubl": lambda a, b, c, _: c - a * b,
    "smulh": lambda a, b, _: a * b >> 64,
    "umull": lambda a, b, _: unsigned(a, 32) * unsigned(b, 32),
    "umaddl": lambda a, b, c, _: c + unsigned(a, 32) * unsigned(b, 32),
    "umsubl": lambda a, b, c, _: c - unsigned(a, 32) * unsigned(b, 32),
    "umulh": lambda a, b, _: unsigned(a, 64) * unsigned(b, 64) >> 64,
    "sdiv": lambda a, b, _: quotient(a, b),
    "udiv": lambda a, b, bits: quotient(unsigned(a, bits), unsigned(b, bits)),
    "ubfx": lambda a, low, width, _: unsigned(a >> low, width),
    "sbfx": lambda a, low, width, _: signed(a >> low, width),
    "ubfiz": lambda a, low, width, _: unsigned(a, width) << low,
    "sbfiz": lambda a, low, width, _: signed(a, width) << low,
    "bfi": lambda to, a, low, width, _: _inserted(to, a, low, width),
    "bfxil": lambda to, a, low, width, _: _inserted(to, a >> low, 0, width),
    "rdvl": lambda a, _: a * _VECTOR_BYTES,
    "addvl": lambda a, b, _: a + b * _VECTOR_BYTES,
}
# What a selection gives if its condition holds, and if not. Each takes the last source, or 0.
_SELECTIONS: dict[str, tuple[Callable[[int], int], Callable[[int], int]]] = {
    "csel": (int, int),
    "csinc": (int, lambda b: b + 1),
    "csinv": (int, operator.invert),
    "csneg": (int, operator.neg),
    "cinc": (lambda a: a + 1, int),
    "cinv": (operator.invert, int),
    "cneg": (operator.neg, int),
    "cset": (lambda _: 1, int),
    "csetm": (lambda _: -1, int),
}
_MODIFIER = re.compile(r"(ls[lr]|asr|[su]xt[bhwx]|mul vl)(?: #(\d+))?")
_SETS_FLAGS = re.compile(r"f?c?cm[pn]|tst|ptest|while|(add|sub|and|bic|neg|adc|sbc)s$")


def _inserted(into: int, value: int, low: int, width: int) -> int:
    return into & ~(unsigned(-1, width) << low) | unsigned(value, width) << low


def register(text: str) -> tuple[str, int]:
    """Its name and its bits."""
    return ("sp", 64) if text == "sp" else (f"x{text[1:]}", 32 if text[0] == "w" else 64)


def value_of(parts: list[str]) -> Value:
    """Of a register or a number as a signed integer, with any shift or extension after it."""
    text, modifier = parts[0], _MODIFIER.fullmatch(parts[-1])
    name, bits = register(text)
    if re.fullmatch(r"#-?(0x[0-9a-f]+|\d+)|[wx]zr", text):
        number = 0 if text.endswith("zr") else signed(int(text[1:], 0), 64)
        plain: Value = lambda _: number  # noqa: E731
    elif re.fullmatch(r"[wx]\d+|sp", text):
        plain = lambda state: signed(state[name], bits)  # noqa: E731
    else:
        return unknown
    if modifier is None:
        return plain
    kind, amount = modifier[1], int(modifier[2] or 0)
    if kind in _FUNCTIONS:
        return lambda state: _FUNCTIONS[kind](plain(state), amount, bits)
    if kind == "mul vl":
        return lambda state: plain(state) * _VECTOR_BYTES
    extend, narrow = signed if kind[0] == "s" else unsigned, 8 << "bhwx".index(kind[-1])
    return lambda state: extend(plain(state), narrow) << amount


def written(target: str, value: Value) -> Step:
    name, bits = register(target)
    wrap = signed if bits == 64 else unsigned
    return name, lambda state: wrap(value(state), bits)


def _values(operands: list[str]) -> list[Value]:
    if operands and _MODIFIER.fullmatch(operands[-1]):
        return [*_values(operands[:-2]), value_of(operands[-2:])]
    return [value_of([text]) for text in operands]


def steps_of(mnemonic: str, operands: list[str], writes: list[str]) -> list[Step]:
    """`writes` are the integer registers that it changes."""
    if mnemonic in ("cmp", "cmn", "tst"):
        name = {"cmp": "subs", "cmn": "adds", "tst": "ands"}[mnemonic]
        return [_flags(name, register(operands[0])[1], *_values(operands))]
    if mnemonic in ("ccmp", "ccmn"):
        return [_conditional_comparison(mnemonic, operands)]
    steps: list[Step] = [(FLAGS, unknown)] if _SETS_FLAGS.match(mnemonic) else []
    if not writes:
        return steps
    target, bits = operands[0], register(operands[0])[1]
    if mnemonic in _SELECTIONS and operands[-1] in CONDITIONS:
        return [written(target, _selected(mnemonic, operands))]
    if mnemonic == "movk":
        old, new, shift = *_values(operands[:2]), int(operands[-1].partition("lsl #")[2] or 0)
        return [written(target, lambda state: _inserted(old(state), new(state), shift, 16))]
    if (function := _FUNCTIONS.get(mnemonic.removesuffix("s") if steps else mnemonic)) is None:
        return [*steps, *((name, unknown) for name in writes)]
    sources = _values(operands[0 if mnemonic.startswith("bf") else 1 :])
    if mnemonic in ("adds", "subs", "ands"):
        steps = [_flags(mnemonic, bits, *sources)]
    elif mnemonic == "negs":
        steps = [_flags("subs", bits, lambda _: 0, *sources)]
    return [*steps, written(target, lambda state: function(*(one(state) for one in sources), bits))]


def _flags(name: str, bits: int, left: Value, right: Value) -> Step:
    if name == "ands":
        return FLAGS, lambda state: (signed(left(state) & right(state), bits), 0)
    sign = 1 if name == "subs" else -1
    return FLAGS, lambda state: (left(state), signed(sign * right(state), bits))


def _selected(mnemonic: str, operands: list[str]) -> Value:
    holds, sources = PREDICATES[CONDITIONS[operands[-1]]], _values(operands[1:-1] or ["#0"])
    first, second = _SELECTIONS[mnemonic]
    return lambda s: first(sources[0](s)) if holds(*s[FLAGS]) else second(sources[-1](s))


def _conditional_comparison(mnemonic: str, operands: list[str]) -> Step:
    if operands[-1] not in CONDITIONS or not operands[2][1:].isdecimal():  # It may be elided.
        return FLAGS, unknown
    holds, given = PREDICATES[CONDITIONS[operands[-1]]], int(operands[2][1:])
    _, compared = _flags("subs" if mnemonic == "ccmp" else "adds", 64, *_values(operands[:2]))
    # Otherwise the flags are given as N, Z, C and V. These two sides would have set the same.
    negative, carry = bool(given & 8) != bool(given & 1), bool(given & 2)
    otherwise = (0, 0) if given & 4 else [[(0, -1), (1, 0)], [(0, 1), (-1, 0)]][negative][carry]

    def flags(state: State) -> tuple[int, int]:
        return compared(state) if holds(*state[FLAGS]) else otherwise

    return FLAGS, flags
