"""One run of `iree-compile` on one executable. A failure or a crash is a result like any other."""

import re
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from iree_insight.files import decode
from iree_insight.toolchain import cache, process, versions
from iree_insight.toolchain.compilers import OtherCompiler, identity, program_of
from iree_insight.toolchain.elision import elided
from iree_insight.toolchain.flags import merged, named_files
from iree_insight.toolchain.kernels.objects import symbol_sizes

SPILL_REMARKS = (
    "--pass-remarks-missed=regalloc",
    "--pass-remarks-analysis=prolog.*epilog|kernel-resource-usage",
)
_VECTORIZE = "iree-codegen-generic-vectorization"
_LAST_STRUCTURED = "iree-llvmcpu-check-ir-before-llvm-conversion"
_TRANSLATE = "iree-hal-translate-all-executables"
_SERIALIZE = "iree-hal-serialize-all-executables"
PRINT_GRIDS = f"--mlir-print-ir-after={_TRANSLATE}"
_ASSEMBLY = (".s", ".rocmasm", ".ptx", ".spirv.mlir")
_OBJECTS = (".o", ".hsaco")
# The user's own dumps and prints would mix with ours.
_DUMPS = re.compile(r"-*(iree-hal-dump-|mlir-print-|mlir-elide-|mlir-timing|pass-remarks)")


class Compiled(msgspec.Struct, frozen=True):
    """What the compiler printed and dumped. The IR is by kernel, and the rest is for them all.

    `dynamic_shared_bytes` is by kernel too. `remarks` are LLVM's, as it printed them. `grids`
    has, for each kernel, a function from its workload to its workgroup counts.
    """

    seconds: float
    error: str | None = None
    log: str = ""
    vectorized: dict[str, str] = {}
    configured: str = ""
    structured: dict[str, str] = {}
    llvm: str = ""
    assembly: str = ""
    remarks: str = ""
    symbol_sizes: dict[str, int] = {}
    dynamic_shared_bytes: dict[str, int] = {}
    grids: dict[str, str] = {}


def compile_executable(
    text: str,
    backend: str,
    flags: Sequence[str],
    compiler: OtherCompiler | None = None,
    *,
    configured: bool = True,
) -> Compiled:
    """Through the cache, whose key is the text, so models that share a kernel share the work.

    `--compile-mode=hal-executable` would configure the kernel a second time. That erases its
    buffers' descriptor types, and with them IREE's check that each write is in a workgroup.
    """
    phase = "executable-configurations" if configured else "executable-sources"
    own = [f"--compile-from={phase}", "--compile-to=hal"]
    flags = merged([flag for flag in flags if not _DUMPS.match(flag)], own)
    tools = versions.of_compile(), identity(compiler), cache.code_digest("toolchain/kernels/*.py")

    def make() -> tuple[bytes, tuple[str, ...]]:
        compiled = _compile(text, backend, flags, program_of(compiler))
        return cache.unless_transient(msgspec.msgpack.encode(compiled), compiled.error)

    key = cache.key("executable", text, flags, tools, others=named_files(flags))
    packed = cache.cached(key, make)
    return msgspec.msgpack.decode(packed, type=Compiled)


def _compile(text: str, backend: str, flags: Sequence[str], program: Path) -> Compiled:
    with process.scratch() as folder:
        (folder / "executable.mlir").write_text(text, "utf-8")
        ours = [
            f"--iree-hal-dump-executable-intermediates-to={folder / 'code'}",
            f"--iree-hal-dump-executable-binaries-to={folder / 'code'}",
            "--mlir-disable-threading",
            f"{PRINT_GRIDS},{_VECTORIZE},{_LAST_STRUCTURED}",
            f"--mlir-print-ir-before={_TRANSLATE}"
            + (f",{_SERIALIZE}" if backend == "cuda" else ""),
            f"--mlir-print-ir-tree-dir={folder / 'ir'}",
            SPILL_REMARKS[0],
            f"{SPILL_REMARKS[1]}|stack-frame-layout",
        ]
        command: list[str | Path] = [
            folder / "executable.mlir",
            *merged(flags, ours),
            "-o",
            folder / "binary",
        ]
        started = time.perf_counter()
        finished = process.run([program, *command])
        seconds = time.perf_counter() - started
        vectorized = _by_kernel(folder, _VECTORIZE)
        configured = "".join(_translation(folder, "Before"))
        if finished.returncode:
            error = failure_text(finished)
            return Compiled(
                seconds, error, elided(finished.stderr[:20_000]), vectorized, configured
            )
        dumps = sorted((folder / "code").glob("*"))
        objects = (symbol_sizes(path.read_bytes()) for path in dumps if path.suffix in _OBJECTS)
        serialized = "".join(map(_text, folder.glob(f"ir/**/*{_SERIALIZE}*")))
        shared = re.findall(
            r"export public @(\S+) .*?workgroup_local_memory = (\d+)", serialized, re.S
        )
        return Compiled(
            seconds,
            vectorized=vectorized,
            configured=configured,
            structured=_by_kernel(folder, _LAST_STRUCTURED),
            llvm="".join(_text(path) for path in dumps if path.name.endswith(".optimized.ll")),
            assembly="".join(_text(path) for path in dumps if path.name.endswith(_ASSEMBLY)),
            remarks="\n".join(
                re.findall(r"^(?:remark|Function|Offset): .*", finished.stderr, re.M)
            ),
            symbol_sizes={name: size for sizes in objects for name, size in sizes.items()},
            dynamic_shared_bytes={name: int(size) for name, size in shared},
            grids=read_grids(folder),
        )


def read_grids(folder: Path) -> dict[str, str]:
    """The `count` region of each translated export, as a function of its own."""
    export = r'export public @"?([^\s"]+)[^\n]* count(\([^\n]*\{\n.*?)hal\.(return [^\n]*)'
    return {
        symbol: f"func.func @count{body}{end}\n}}"
        for text in _translation(folder, "After")
        for symbol, body, end in re.findall(export, text, re.S)
    }


def _translation(folder: Path, when: str) -> list[str]:
    """Each executable as it was "Before" or "After" its translation."""
    prints = (_text(path).partition("\n") for path in folder.glob(f"ir/**/*{_TRANSLATE}*"))
    return [text for heading, _, text in prints if f"IR Dump {when}" in heading]


def failure_text(finished: process.Finished) -> str:
    """The compiler's first error, without its place and the attributes that it quotes."""
    if crash := finished.crash_error("IREE"):
        return str(crash)
    said = re.search(r"(?:error|ERROR): (.*)", finished.stderr)
    cause = said[1] if said else (finished.stderr.strip().splitlines() or ["no reason given"])[-1]
    return re.sub(r"#hal\.executable\.target<.*", "the target", elided(cause))[:300]


def _text(path: Path) -> str:
    return decode(path.read_bytes())


def _by_kernel(folder: Path, pass_name: str) -> dict[str, str]:
    """Each function as the pass last left it. The prints are numbered in the passes' order."""

    def order(path: Path) -> list[int]:
        return [int(part) for part in path.name.split("_")[:-1]]

    found = {}
    for path in sorted(folder.glob(f"ir/**/*_{pass_name}.mlir"), key=order):
        text = _text(path).partition("\n")[2]
        if name := re.search(r'^func\.func @"?([^("]+)', text, re.M):
            found[name[1]] = text
    return found
