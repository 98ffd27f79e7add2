"""Takes the weights out of a kernel's LLVM IR and assembly.

LLVM folds, splits and packs a constant until it cannot be recognised. So every number goes, but
for those whose place shows that they are no data.
"""

import re

from iree_insight.toolchain.elision import ELIDED, elided
from iree_insight.toolchain.kernels import steering

_LLVM_NUMBER = re.compile(r"(?<= )(?<!align )(?!(?:0|-?1)(?![\w.]))(?:-?\d|f0x)[\w.+-]*+(?! x )")
_LLVM_ADDRESSES = re.compile(r"define |.*(= getelementptr |@llvm\.assume)")
_LLVM_LANES = re.compile(
    r"(.* = (?:shufflevector|(?:insert|extract)(?:element|value)) .*)"
    r"(, (?:(?:i\d+ )?\d+|<\d+ x i32> <[^>]*>))"
)
_COMMENT = re.compile(r"[ \t]*(?://|# |; ).*")
_X86_NUMBER = re.compile(r"(?<=\$)-?\d+|(?<=\tlea[wlq]\t)-?\d+")
_ARM_NUMBER = re.compile(r"(?:(?<=\t#)|(?<=, #))-?\d[\w.+-]*")
_ANY_NUMBER = re.compile(r"(?<=[\s,{#$])(?!0(?![\w.]))-?\d[\w.+-]*+(?!\()")
_DATA = re.compile(r"(\s*\.(?:long|[hx]?word|quad|short|byte|asci[iz])\s|\s*\..* = ).*")


def elided_llvm(function: str) -> str:
    def line(text: str) -> str:
        if _LLVM_ADDRESSES.match(text):
            return text
        code, lanes = found.groups() if (found := _LLVM_LANES.fullmatch(text)) else (text, "")
        return _LLVM_NUMBER.sub(ELIDED, code) + lanes

    return "\n".join(map(line, function.split("\n")))


def elided_assembly(function: str) -> str:
    """On x86-64 and AArch64, the numbers of loops and addresses stay, for the estimate to read."""
    if "spirv.module" in function:
        return elided(function)
    lines = [_COMMENT.sub("", line) for line in function.split("\n")]
    number, kept = _ANY_NUMBER, set[int]()
    if re.search(r"%r[sb]p\b|\tretq", function):
        number, kept = _X86_NUMBER, steering.steering_lines(lines, steering.x86)
    elif re.search(r"\[x\d+[],]", function):
        number, kept = _ARM_NUMBER, steering.steering_lines(lines, steering.aarch64)
        kept |= {at for at, line in enumerate(lines) if re.search(r", \[", line)}

    def line(at: int, text: str) -> str:
        if data := _DATA.fullmatch(text):
            return data[1] + ELIDED
        is_directive = text.lstrip().startswith(".")
        return text if at in kept or is_directive else number.sub(ELIDED, text)

    return "\n".join(line(at, text) for at, text in enumerate(lines))
