"""What an x86 instruction costs, by its mnemonic. The figures are those of recent large cores.

A unit's work is counted against its simplest instruction, whose rate the device gives.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from iree_insight.cost.code.instructions import HALVED_UNITS, Access


class Cost(NamedTuple):
    """`bytes` are those of its memory operand. The target is its last operand."""

    work: Mapping[str, float]
    latency: float
    bytes: int
    reads_target: bool = False
    writes_target: bool = True
    arithmetic: str | None = None


# The first pattern that matches gives the unit, the micro-operations and the latency.
_VECTOR: list[tuple[re.Pattern[str], tuple[str, float, float]]] = [
    (re.compile(pattern), (unit, work, latency))
    for pattern, unit, work, latency in (
        (r"mov(a|u|dq|nt|ss|sd|sh|d$|q$|w$)|zeroupper", "", 0, 0),
        (r"p?maskmov", "vector", 2, 2),
        (r"(div|sqrt)[ps]", "divide", 1, 12),
        (r"p?(gather|scatter)", "gather", 1, 20),
        (r"pmullq", "multiply", 3, 15),
        (r"pmulld|round|rndscale", "multiply", 2, 9),
        (r"cvtph2ps|cvtps2ph|cvtne|cvtps2pd|cvtpd2ps|cvts[sdh]2s[sdh]|cvtu?si2", "convert", 1, 7),
        (r"cvt.*2u?si", "multiply", 2, 7),
        (r"(add|sub)[ps][sd]", "add", 1, 2),
        (
            r"fn?m|mul|add|sub|min|max|cvt|rcp|rsqrt|scalef|get|pmul|pmadd|p?dp|cmp",
            "multiply",
            1,
            4,
        ),
        (r"u?comi|p?test|p?movmsk", "vector", 1, 3),
        (r"ps[lr][la]v?[wdq]$|pm(in|ax)|pabs|pavg|p(add|sub)u?s|pcmp", "multiply", 1, 1),
        (r"p?blendv", "vector", 3, 3),
        (r"p?(and|x?or|blend[^w])|padd|psub|pternlog", "vector", 1, 1),
        (r"perm[it]2[bw]|pmov(u?s)?[qdw][dwb]$|p?(compress|expand)|p?h(add|sub)", "shuffle", 2, 5),
        (r"pextr|extractps", "shuffle", 1, 4),
        (r"p?shuf(p|[dbhl])|punpck|movs[hl]dup|ps[lr]ldq|pblendw|pinsr", "in lane", 1, 1),
        (r"unpck|permil|insertps|palignr|mov|pack", "shuffle", 1, 1),
        (r"", "shuffle", 1, 3),
    )
]
_ARITHMETIC = {
    "ADD": re.compile(r"(add|sub)[ps][sd]"),
    "MULTIPLY": re.compile(r"mul[ps][sd]"),
    "MULTIPLY_ADD": re.compile(r"fn?m.*[sd]$"),
    "COMPARE": re.compile(r"(min|max|cmp\w*|blendv)[ps][sd]"),
}
_ACCUMULATES = re.compile(r"fn?m|p?dp|pternlog|perm[it]2|p?gather")
_ONLY_READS = re.compile(r"v?u?comi|v?p?test|k(or)?test|cmp[bwlq]$|push|bt[wlq]|prefetch|nop")
_ONLY_WRITES = re.compile(r"mov|lea|set|pop|s..x|rorx|andn|bzhi|mulx|[lt]zcnt")
_ELEMENT_BYTES = {"b": 1, "w": 2, "h": 2, "l": 4, "d": 4, "q": 8}


def cost_of(mnemonic: str, operands: str, bits: int, wide: bool) -> Cost:
    """`bits` are those of its widest register. A `wide` kernel uses 512 bits somewhere."""
    writes = not _ONLY_READS.match(mnemonic)
    if mnemonic.startswith("k"):
        work = {"issue": 1} | ({} if "(" in operands else {"shuffle": 0.5, "vector": 1})
        return Cost(work, 2, 2, not writes, writes)
    if bits <= 64:
        cost = _scalar(mnemonic, operands, writes)
        return cost._replace(work=_narrow(cost.work))
    name = mnemonic.removeprefix("v")
    unit, count, latency = next(cost for pattern, cost in _VECTOR if pattern.match(name))
    size = _bytes(name, operands, bits)
    in_memory = "(" in operands
    if in_memory and re.match(r"p?broadcast(?![bw])|mov(s[hl]|d)dup|extract[fi]|mov[lh]p", name):
        unit, latency = "", 0  # The load or the store does it all.
    elif in_memory and re.match(r"insert[fi]", name):
        unit, latency = "vector", 1
    elif name.startswith(("cmp", "pcmp")) and re.search(r", %k\d", operands):
        unit, latency = "shuffle", 3
    elif not unit and re.search(r"%[xyz]mm\d+ \{%k|, %[er]\w+$|^%[er]\w+,", operands):
        unit, count, latency = "vector", 1, 1  # It merges, or moves between kinds of register.
    lanes = 1 if re.search(r"s[sdh]$", name) else bits // 32
    work = _vector_work(unit, count, wide, lanes, name)
    if "maskmov" in name and operands.endswith(")"):
        work["masked_store"] = bits / 256
    elif name == "pmulld":
        work["integer_multiply"] = lanes / _full_lanes(wide)
    if lanes < _full_lanes(wide):
        work = _narrow(work)
    # Without AVX, an instruction overwrites one of its two sources.
    two_operands = name == mnemonic and not re.match(r"mov|cvt|pshuf[dhl]|pmov|pextr|sqrt", name)
    reads = not writes or two_operands or bool(_ACCUMULATES.match(name))
    if unit == "add" and wide:
        latency = 3.3  # One of its two ports then adds as slowly as it multiplies.
    elif unit == "multiply" and wide and name.endswith(("ph", "sh")):
        latency = 6
    kinds = (kind for kind, pattern in _ARITHMETIC.items() if pattern.match(name))
    arithmetic = None if unit == "shuffle" else next(kinds, None)
    return Cost(work, latency, 0 if unit == "gather" else size, reads, writes, arithmetic)


def _full_lanes(wide: bool) -> int:
    return 16 if wide else 8


def _narrow(work: Mapping[str, float]) -> dict[str, float]:
    return {**work, **{f"narrow_{unit}": work[unit] for unit in HALVED_UNITS if unit in work}}


def _vector_work(unit: str, count: float, wide: bool, lanes: int, name: str) -> dict[str, float]:
    # Three ports take vectors, but only two while any has 512 bits.
    work = {"issue": max(count, 1), "vector": count * (1.5 if wide else 1) * bool(unit)}
    if unit in ("multiply", "shuffle"):
        work[unit] = count
        work["vector"] *= 2 if name.startswith(("pextr", "extractps")) else 1
    elif unit == "add":  # These have a port that multiplications do not use.
        work["multiply"] = 1 if wide else 0.5
    elif unit == "in lane":
        work["shuffle"] = 1 if wide else 0.5
    elif unit == "convert":
        work |= {"multiply": 1, "shuffle": 1, "vector": 2 * work["vector"], "issue": 2}
    elif unit == "divide":
        slower = {"d": 1.5, "h": 3.2}.get(name[-1], 1)
        work[unit] = max(lanes, 5) * slower * (1.2 if "sqrt" in name else 1) / 8
    elif unit == "gather":
        lanes = lanes // 2 if re.search(r"er(q|dq|dpd)", name) else lanes
        work |= {unit: lanes * (1.5 if "scatter" in name else 1), "issue": 5}
    return work


def _scalar(mnemonic: str, operands: str, writes: bool) -> Cost:
    extended = re.match(r"mov[sz]([bwl])[wlq]", mnemonic)
    size = _ELEMENT_BYTES.get(extended[1] if extended else mnemonic[-1], 1)
    if mnemonic.startswith(("lea", "nop", "prefetch")):
        size = 0
    work: dict[str, float] = {"issue": 1}
    latency = 0 if re.fullmatch(r"mov[lq]", mnemonic) else 1
    if "div" in mnemonic:
        work, latency = {"issue": 4, "divide": 1.5}, 14
    elif "mul" in mnemonic:
        work, latency = {"issue": 1, "vector": 1}, 3
    elif mnemonic.startswith(("push", "pop")):
        work["store" if mnemonic.startswith("push") else "load"] = 1
    reads = not _ONLY_WRITES.match(mnemonic) and operands.count(", ") < 2
    return Cost(work, latency, size, reads, writes)


def _bytes(name: str, operands: str, bits: int) -> int:
    """Of a vector instruction's memory operand."""
    if spread := re.search(r"\{1to(\d+)\}", operands):
        return bits // 8 // int(spread[1])
    if part := re.match(r"(?:broadcast|insert|extract)[fi](\d+)(?:x(\d))?", name):
        return int(part[1]) * int(part[2] or 1) // 8
    if element := re.fullmatch(r"(?:p(?:broadcast|insr|extr)|mov)([bwdq])", name):
        return _ELEMENT_BYTES[element[1]]
    if resized := re.fullmatch(r"pmov(?:[sz]x|u?s)?([bwdq])([bwdq])", name):
        narrow, wide = sorted(_ELEMENT_BYTES[letter] for letter in resized.groups())
        return bits // 8 * narrow // wide
    if re.match(r"cvtph2ps|cvtps2ph$|cvtps2pd", name):
        return bits // 16
    if name.startswith("p") or not (one := re.search(r"s([sdh])(2\w+)?$|(insert|extract)ps", name)):
        return 8 if re.match(r"mov[lh]p", name) or (name, bits) == ("movddup", 128) else bits // 8
    return {"d": 8, "h": 2}.get(one[1], 4)


def with_access(cost: Cost, access: Access | None) -> Mapping[str, float]:
    """Fewer ports take a whole cache line than take a part of one."""
    if access is None:
        return cost.work
    wide = access.bytes == 64
    loads, stores = access.loads * (1.5 if wide else 1), access.stores * (2 if wide else 1)
    moves = {"load": loads, "store": stores}
    return {**cost.work, **(_narrow(moves) if access.bytes < 32 else moves)}
