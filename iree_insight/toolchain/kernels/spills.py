"""The instructions that store a register to a spill slot, or load it from one.

A function also saves its caller's registers in such slots. LLVM does not count those as spills.
"""

import re
from collections.abc import Sequence

from iree_insight.toolchain.kernels.listings import assembly_functions
from iree_insight.toolchain.kernels.locations import Line
from iree_insight.toolchain.kernels.remarks import Frame

_COMMENTED = re.compile(r"-byte (Folded )?(Spill|Reload)")
_X86_SLOT = re.compile(r"(?P<offset>-?\d*)\(%(?P<base>r[sb]p)\)")
_ARM_SLOT = re.compile(r"\[(?P<base>sp|x29)(?:, #(?P<offset>-?\d+))?\](?![!,])")
_X86_FRAME_POINTER = ".cfi_def_cfa_register %rbp"
_ARM_FRAME_POINTER = re.compile(r"\.cfi_def_cfa w29, (\d+)")
_ARM_SAVE = re.compile(
    r"\t(?P<direction>st|ld)[rp]\t(?P<registers>(?:x(?:19|2\d|30)|d(?:[89]|1[0-5]))(?:, \w+)?)"
    r", \[sp\]?(?:, #-?(?P<offset>\d+))?"
)


def commented_spills(lines: Sequence[Line]) -> list[int]:
    """From the comments that clang prints."""
    saves = _saves(lines)
    return [
        at for at, one in enumerate(lines) if _COMMENTED.search(one.comment) and at not in saves
    ]


def _saves(lines: Sequence[Line]) -> set[int]:
    """Where AArch64 saves and restores its caller's registers. On x86 it pushes and pops them."""
    found, slots = set(), dict[tuple[str, str], str]()
    stored: set[tuple[str, str]] = set()
    for at, line in enumerate(lines):
        if move := _ARM_SAVE.match(line.text):
            names = {(line.function, name) for name in move["registers"].split(", ")}
            key, offset = (line.function, move["registers"]), move["offset"] or ""
            if move["direction"] == "st" and stored.isdisjoint(names):
                stored |= names
                slots[key] = offset
                found.add(at)
            elif move["direction"] == "ld" and slots.get(key) == offset:
                found.add(at)
    return found


def slot_spills(lines: Sequence[Line], listing: str, frames: dict[str, Frame]) -> list[int]:
    """IREE's assembly has no comments, so its addresses are looked up in LLVM's frame layouts."""
    symbols = {line.function for line in lines}
    functions = assembly_functions(listing, symbols, debug=True)
    slots = {
        symbol: _slots(text, frame)
        for symbol, text in functions.items()
        if (frame := frames.get(symbol) or frames.get(symbol.removeprefix("_")))
    }
    found, saves = [], _saves(lines)
    for at, line in enumerate(lines):
        place = _X86_SLOT.search(line.text) or _ARM_SLOT.search(line.text)
        if place and at not in saves and not line.text.startswith("\tlea"):
            own = slots.get(line.function, {}).get(place["base"], ())
            found += [at] if any(int(place["offset"] or 0) in slot for slot in own) else []
    return found


def _slots(function: str, frame: Frame) -> dict[str, list[range]]:
    """The bytes of each spill slot, from the stack pointer and from any frame pointer."""
    distances = dict.fromkeys(("rsp", "sp"), frame.bytes)
    if _X86_FRAME_POINTER in function:
        distances["rbp"] = 8
    elif pointer := _ARM_FRAME_POINTER.search(function):
        distances["x29"] = int(pointer[1])
    return {
        base: [range(slot.start + distance, slot.stop + distance) for slot in frame.spill_slots]
        for base, distance in distances.items()
    }
