"""The CPU that kernels are written for, and the compile of their C++ for it."""

from pathlib import Path
from typing import Literal

import msgspec

from iree_insight.toolchain import cache, process
from iree_insight.toolchain.llvm.clang import find_clang

TRIPLES = {
    "embedded-elf-x86_64": "x86_64-unknown-unknown-eabi-elf",
    "embedded-elf-arm_64": "aarch64-unknown-unknown-eabi-elf",
}
"""For each of IREE's executable formats that kernels can be linked into."""
# IREE's LLVM is newer than our clang, so only the features that the kernels gain from are passed.
FEATURES = frozenset(
    {
        *("sse4.2", "avx", "avx2", "fma", "f16c", "bmi2", "avxvnni"),
        *("avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"),
        *("dotprod", "fullfp16"),
    }
)
TEMPLATES = Path(__file__).parent / "templates"
_FLAGS = (
    *("-std=c++20", "-O2", "-ffp-contract=fast", "-fwrapv", "-fno-strict-aliasing", "-fPIC"),
    *("-ffreestanding", "-fno-exceptions", "-fno-asynchronous-unwind-tables", "-fno-ident"),
    *("-fno-stack-protector", "-fvisibility=hidden", "-fno-vectorize", "-w"),
)
_LISTED = ("-S", "-gline-tables-only", "-fstack-size-section")


class Cpu(msgspec.Struct, frozen=True):
    """`format` is one of `TRIPLES`, and `features` are among `FEATURES`."""

    format: str
    features: tuple[str, ...] = ()

    @property
    def is_x86(self) -> bool:
        return self.format.endswith("x86_64")

    @property
    def lanes(self) -> int:
        """The 32-bit elements in a vector register."""
        return 16 if "avx512bw" in self.features else 8 if "avx" in self.features else 4

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and self.lanes < 16 else 32

    @property
    def converts_f16(self) -> bool:
        return not self.is_x86 or "f16c" in self.features

    @property
    def dot_bytes(self) -> Literal["unsigned", "signed"] | None:
        """What its dot product of four bytes takes on the left. On the right they are signed."""
        if {"avx512vnni", "avxvnni"}.intersection(self.features):
            return "unsigned"
        return "signed" if "dotprod" in self.features else None

    def flags(self) -> list[str]:
        """Those of clang that decide the code."""
        flags = [*_FLAGS, f"--target={TRIPLES[self.format]}"]
        if self.is_x86:
            flags += [*(f"-m{name}" for name in self.features), "-mprefer-vector-width=512"]
        else:
            extensions = "".join(f"+{name.removeprefix('full')}" for name in self.features)
            flags += [f"-march=armv8-a{extensions}", "-ffixed-x18"]
        return flags

    def compile(self, source: str, *, assembly: bool = False) -> bytes:
        """The object file, or the assembly with its debug locations and its frames' sizes.

        The source may include the templates.
        """
        clang = find_clang()
        flags = [*self.flags(), *(_LISTED if assembly else ["-c"])]

        def make() -> tuple[bytes, tuple[str, ...]]:
            with process.scratch() as folder:
                (folder / "kernel.cc").write_text(source, "utf-8")
                files = ["-I", TEMPLATES, folder / "kernel.cc", "-o", folder / "kernel.o"]
                clang.run([*flags, *files], folder=folder)
                return (folder / "kernel.o").read_bytes(), ()

        tools = clang.identity, cache.code_digest("linked/templates/*.h")
        return cache.cached(cache.key("linked kernel", source, flags, tools), make)
