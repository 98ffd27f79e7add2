"""What LLVM's remarks say about each function's stack."""

import re
from typing import NamedTuple


class Stack(NamedTuple):
    bytes: int
    spills: int


class Frame(NamedTuple):
    """`spill_slots` are bytes from the stack pointer, as it is when the function begins."""

    bytes: int
    spill_slots: tuple[range, ...]


def stacks(remarks: str) -> dict[str, Stack]:
    """The register allocator's remark names no function, but that of the frame follows and does."""
    found, allocation = dict[str, Stack](), ""
    for remark in remarks.splitlines():
        if frame := re.search(r"(\d+) stack bytes in function '(.*)'", remark):
            spills = sum(map(int, re.findall(r"(\d+) (?:folded )?spills (?!cost)", allocation)))
            found.setdefault(frame[2], Stack(int(frame[1]), spills))
            allocation = ""
        elif "generated in function" in remark:
            allocation = remark
    return found


def frames(remarks: str) -> dict[str, Frame]:
    """The remarks must include those of `stack-frame-layout`."""
    sizes, found = stacks(remarks), {}
    for symbol, layout in re.findall(r"^Function: (.*)((?:\nOffset: .*)*)", remarks, re.M):
        slots = re.findall(r"\[SP([-+]\d+)\], Type: Spill, Align: \d+, Size: (\d+)", layout)
        if symbol in sizes:
            spans = (range(int(start), int(start) + int(size)) for start, size in slots)
            found[symbol] = Frame(sizes[symbol].bytes, tuple(spans))
    return found
