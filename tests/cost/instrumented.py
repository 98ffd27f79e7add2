"""Runs x86-64 assembly on this machine, with a counter before each instruction."""

import ctypes
import re
import subprocess

import numpy as np

from iree_insight.toolchain.llvm.clang import find_clang

# It changes neither a register nor the flags.
COUNT = """\tmovq %rax, kept(%rip)
\tmovq counts+{at}(%rip), %rax
\tleaq 1(%rax), %rax
\tmovq %rax, counts+{at}(%rip)
\tmovq kept(%rip), %rax
"""


class Counted:
    """`function` is the first of the assembly. Its constants are zeros, which steer nothing."""

    def __init__(self, assembly, folder):
        lines = assembly.splitlines()
        text = ".text\n.globl entry, counters\nentry:\n"
        for number, line in enumerate(lines):
            text += COUNT.format(at=8 * number) * bool(re.match(r"\t[a-z{]", line)) + line + "\n"
        text += ".bss\n.p2align 6\n"
        constants = {*re.findall(r"([.\w]+)(?:[-+]\d+)?\(%rip\)", assembly)}
        text += "".join(f"{name}:\n" for name in constants) + ".zero 65536\n"
        text += f"kept: .zero 8\ncounters:\ncounts: .zero {8 * len(lines)}\n"
        (folder / "counted.s").write_text(text)
        zig, library = find_clang().command[0], folder / "counted.so"
        assemble = [zig, "clang", "--target=x86_64-linux", "-c", "counted.s", "-o", "counted.o"]
        for command in (assemble, [zig, "ld.lld", "-shared", "counted.o", "-o", library]):
            subprocess.run(command, cwd=folder, check=True)
        loaded = ctypes.CDLL(str(library))
        self._entry = loaded.entry
        self._counts = (ctypes.c_int64 * len(lines)).in_dll(loaded, "counters")

    def call(self, *arguments):
        words = (one.ctypes.data if isinstance(one, np.ndarray) else one for one in arguments)
        self._entry(*map(ctypes.c_int64, words))

    @property
    def counts(self):
        """By line, for those that ran."""
        return {line: count for line, count in enumerate(self._counts) if count}


def buffers(count, size=1 << 20):
    """Zeros, each at the start of a cache line."""
    block = np.zeros(count * size + 64, np.uint8)
    return [*block[-block.ctypes.data % 64 :][: count * size].reshape(count, size)]
