"""One kernel with other tiles, compiled on its own. It is cached, so a search resumes."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from iree_insight.errors import InsightError
from iree_insight.model.machine_code import machine_code
from iree_insight.model.tiling import configuration_of
from iree_insight.toolchain import cache, process, versions
from iree_insight.toolchain.compilers import OtherCompiler, identity, program_of
from iree_insight.toolchain.flag_paths import named_files
from iree_insight.toolchain.kernels.compile import SPILL_REMARKS, compile_executable, failure_text
from iree_insight.toolchain.kernels.remarks import stacks

COMPILE_LIMIT_S = 60
_TRANSLATE = "iree-hal-translate-all-executables"


class BuiltKernel(msgspec.Struct, frozen=True):
    """`tile_sizes` are those that the compiler really used, read back from it.

    A kernel that is built to run has a `module`. One that is built to be read has the width of its
    vectors and its matrix instruction.
    """

    tile_sizes: str | None = None
    spills: int | None = None
    module: bytes = b""
    vector_bits: int | None = None
    mma: str | None = None
    error: str | None = None


def build_to_run(
    text: str, symbol: str, flags: Sequence[str], compiler: OtherCompiler | None
) -> BuiltKernel:
    """`text` is a harness. An executor can run this anywhere. A hang is an `error` too."""

    def make() -> tuple[bytes, tuple[str, ...]]:
        built = _build_harness(text, symbol, flags, program_of(compiler))
        return cache.unless_transient(msgspec.msgpack.encode(built), built.error)

    tools = versions.of_compile(), identity(compiler), versions.host_cpu()
    code = cache.code_digest("tuning/kernel_builder.py")
    key = cache.key("candidate", text, flags, tools, code, others=named_files(flags))
    return msgspec.msgpack.decode(cache.cached(key, make), type=BuiltKernel)


def build_to_read(
    text: str, symbol: str, backend: str, flags: Sequence[str], compiler: OtherCompiler | None
) -> BuiltKernel:
    """`text` is an executable. This needs no shapes and no hardware."""
    compiled = compile_executable(text, backend, flags, compiler)
    if compiled.error:
        return BuiltKernel(error=compiled.error)
    code, _ = machine_code(backend, compiled, symbol, text)
    tile_sizes = configuration_of(compiled.configured or text, symbol).tile_sizes
    return BuiltKernel(tile_sizes, code.spills, vector_bits=code.vector_bits, mma=code.mma)


def within(limit_s: float, build: Callable[[], BuiltKernel]) -> BuiltKernel:
    """Only the whole `COMPILE_LIMIT_S` proves a hang. What misses less is tried again later."""
    with process.supervised(timeout_s=min(limit_s, COMPILE_LIMIT_S)):
        return build()


def _build_harness(text: str, symbol: str, flags: Sequence[str], program: Path) -> BuiltKernel:
    with process.scratch() as folder:
        (folder / "kernel.mlir").write_text(text, "utf-8")
        ours = [*SPILL_REMARKS, "--mlir-disable-threading", "--mlir-print-local-scope"]
        ours += [f"--mlir-print-ir-before={_TRANSLATE}", "--iree-llvmcpu-debug-symbols=false"]
        command = [folder / "kernel.mlir", *flags, *ours, "-o", folder / "kernel.vmfb"]
        try:
            finished = process.run([program, *map(str, command)])
        except InsightError as error:
            if isinstance(error, process.TimedOut) and process.timeout_s() != COMPILE_LIMIT_S:
                raise
            return BuiltKernel(error=str(error))
        if finished.returncode:
            return BuiltKernel(error=failure_text(finished))
        remarks = "\n".join(re.findall(r"^remark: .*", finished.stderr, re.M))
        stack = stacks(remarks).get(symbol)
        return BuiltKernel(
            configuration_of(finished.stderr, symbol).tile_sizes,
            None if stack is None else stack.spills,
            (folder / "kernel.vmfb").read_bytes(),
        )
