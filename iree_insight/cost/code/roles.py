"""What each instruction of a CPU kernel does, and whether it is overhead."""

import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from iree_insight.cost.code.aarch64 import AARCH64
from iree_insight.cost.code.instructions import InstructionSet, Untraceable
from iree_insight.toolchain.kernels import steering
from iree_insight.toolchain.kernels.locations import mnemonic_of

Overhead = Literal["loops", "addresses", "spills", "calls"]


class Role(NamedTuple):
    """An instruction may do several things, as arithmetic on an operand in memory does.

    An access of a spill slot is among the `spills`, and not among the `loads` or `stores`.
    """

    overhead: Overhead | None
    loads: bool
    stores: bool
    computes: bool
    shuffles: bool
    spills: bool


class _Patterns(NamedTuple):
    """Each matches an instruction from its mnemonic on, and the first that does decides."""

    calls: re.Pattern[str]
    shuffles: re.Pattern[str]
    moves: re.Pattern[str]


_X86 = _Patterns(
    re.compile(r"push|pop[wq]|call|ret|vzeroupper|\w+q\t.*, %rsp$|movq\t%rsp, %rbp"),
    re.compile(
        r"v?(p?shuf|perm|p?unpck|insert|pinsr|p?align|pack|mov(lh|hl)ps|p?blend(ps|pd|d|w)\t"
        r"|ps[lr]ldq|p?compress|p?expand|(p?broadcast|mov(s[hl]|d)dup|extract|pextr)[^(]*$)"
    ),
    re.compile(
        r"j|nop|prefetch|[vk]?mov|v?p?(broadcast|maskmov|gather|scatter)|v?(extract|pextr)"
        r"|[vk]?p?xor\w*\t(?P<zeroed>%\w+), (?P=zeroed)(, %\w+)?$"
    ),
)
_ARM = _Patterns(
    re.compile(
        r"bl\t|ret|(add|sub|mov|and)\t(sp|x29, sp)"
        r"|(st|ld)[rp]\t(x(19|2\d|30)|d([89]|1[0-5]))\b.*\[sp"
    ),
    re.compile(r"zip|uzp|trn|ext\t|tb[lx]\t|dup|ins|rev\w*\tv|[su]mov|mov\t.*\["),
    re.compile(r"b(\.\w+)?\t|[ct]bn?z|nop|prfm|ld|st|f?mov|adr"),
)


def roles_of(
    lines: Sequence[str],
    isa: InstructionSet,
    spills: Collection[int],
    loop_branches: Collection[int],
) -> dict[int, Role]:
    """By line. Integer work that only a loop's branches or an address depends on is overhead."""
    patterns, decode = (_ARM, steering.aarch64) if isa is AARCH64 else (_X86, steering.x86)
    effects = steering.effects_of(lines, decode)
    of_loops = [e if at in loop_branches else e._replace(needs=()) for at, e in enumerate(effects)]
    of_addresses = [effect._replace(needs=()) if effect.target else effect for effect in effects]
    loops = steering.needed_lines(lines, of_loops, passes_slots=False) | {*loop_branches}
    addresses = steering.needed_lines(lines, of_addresses, steering.calls_microkernel(lines))
    found = {}
    for at, line in enumerate(lines):
        if (mnemonic := mnemonic_of(line)) is None:
            continue
        text = line[line.index(mnemonic) :]
        try:
            decoded = isa.decode(text)
        except Untraceable:  # The trace never reached it.
            continue
        is_spill, is_call = at in spills, bool(patterns.calls.match(text))
        shuffles = not is_call and bool(patterns.shuffles.match(text))
        computes = not (is_call or shuffles or patterns.moves.match(text))
        is_vector = any(name[0] in "vkp" for name in (*decoded.reads, *decoded.writes))
        overhead: Overhead | None = None
        if is_spill and not (computes or shuffles):
            overhead = "spills"
        elif is_call:
            overhead = "calls"
        elif not is_vector and (at in loops or at in addresses):
            overhead = "loops" if at in loops else "addresses"
        access = None if is_spill else decoded.access
        loads = bool(access and access.loads) or "gather" in mnemonic
        stores = bool(access and access.stores) or "scatter" in mnemonic
        found[at] = Role(overhead, loads, stores, computes and not overhead, shuffles, is_spill)
    return found
