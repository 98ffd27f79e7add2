"""A linked kernel's C++ as people read it: whole, without weights, and by its ops."""

import math
import re
from collections.abc import Sequence

from msgspec import Struct

from iree_insight.linked.cpu import TEMPLATES, Cpu
from iree_insight.linked.executable import Signature
from iree_insight.toolchain.elision import ELIDED, is_plain

_INCLUDE = re.compile(r'^#include "(\w+\.h)"\n', re.M)
# The printer writes each of the model's numbers in this form.
_NUMBER = re.compile(r"(\bscalar\((?:\([\w ]+\))?)(-?\d[\d.]*(?:e[-+]?\d+)?)[fl]\)")
_TOKEN = re.compile(r"(\w+)|<<|>>|[-+*/%&|^<>=!]=?|\?")
_MANGLED_NAME = re.compile(r"(\d+)([a-z]\w*)")


class KernelSources(Struct, frozen=True):
    """`kernels` has the source and the signature of each function."""

    cpu: Cpu
    kernels: dict[str, tuple[str, Signature]]


def with_templates(source: str) -> str:
    """A text that compiles on its own. The kernel's function is its end."""
    return _INCLUDE.sub(
        lambda found: with_templates((TEMPLATES / found[1]).read_text("utf-8")) + "\n", source
    )


def elided_source(source: str) -> str:
    return _NUMBER.sub(
        lambda found: found[0] if is_plain(float(found[2])) else f"{found[1]}{ELIDED})", source
    )


def source_with_stand_ins(source: str) -> str:
    """With made-up numbers where `elided_source` has none, so that it still compiles and runs.

    They keep their signs and their order, so that the two bounds of a clip stay apart.
    """
    sizes = sorted({abs(float(found[2])) for found in _NUMBER.finditer(source)})
    made_up, last = {}, 0.0
    for size in sizes:
        next_plain = next((one for one in sizes if one > size and is_plain(one)), math.inf)
        last = made_up[size] = size if is_plain(size) else min(last + 0.75, (last + next_plain) / 2)

    def replaced(found: re.Match[str]) -> str:
        if is_plain(number := float(found[2])):
            return found[0]
        size, sign = made_up[abs(number)], "-" * (number < 0)
        literal = f"{size}f" if found[0].endswith("f)") else f"{math.ceil(size)}l"
        return f"{found[1]}{sign}{literal})"

    return _NUMBER.sub(replaced, source)


class Ops:
    """The op of an instruction is the function or the operator that the kernel's own text names."""

    def __init__(self, source: str) -> None:
        self._lines = source.split("\n")
        self._first = source[: source.rindex('extern "C"')].count("\n") + 1

    def at(self, symbol: str, frames: Sequence[tuple[int, int]]) -> tuple[str, int] | None:
        """The op and its line, for an instruction of this function with these debug frames."""
        for line, column in frames:
            if line >= self._first and (token := _TOKEN.match(self._lines[line - 1], column - 1)):
                return token[1] or f"operator{token[0]}", line
        if symbol.startswith("_Z") and (name := _MANGLED_NAME.search(symbol)):
            # A template that is not inlined. LLVM gives the line 0 to what it has moved.
            return name[2][: int(name[1])], next((line for line, _ in frames[::-1] if line), 0)
        return None
