"""The facts that each back end's own output gives about a kernel. A back end is one function."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from iree_insight.program.codegen import MachineCode
from iree_insight.toolchain.kernels import ptxas
from iree_insight.toolchain.kernels.compile import Compiled
from iree_insight.toolchain.kernels.listings import assembly_function
from iree_insight.toolchain.kernels.remarks import stacks

_X86_FLOAT = re.compile(
    r"^\s*v?(?:add|sub|mul|div|min|max|sqrt|rcp|rsqrt|dpbf16|fn?m(?:add|sub))\d*([ps])([sdh])\s(.*)",
    re.M,
)
_X86_INTEGER = re.compile(
    r"^\s*(?:\{vex\}\s+)?v?p(?:add|sub|mul|madd|min|max|dp|s[lr][la]|abs)\w*\s(.*)", re.M
)
_X86_BITS = {"zmm": 512, "ymm": 256, "xmm": 128}
_ARM = re.compile(
    r"^\s*(?:fn?m(?:add|sub|ul|l[as]\w*|ad)|f(?:add|sub|div|m(?:in|ax)\w*|sqrt)|[su]?(?:dot|m?ml[as]\w*)"
    r"|add|sub|mul|[su]m(?:in|ax|ull)2?)(?:\.(\d+)([bhsd]))?\s+(?:v\d+(?:\.(\d+)([bhsd]))?|(z)\d+|[hsd]\d+)",
    re.M,
)
_RISCV = re.compile(
    r"^\s*(v)?(?:fw?|(?<=v)w?)(?:n?m(?:add|sub|acc|sac)|add|sub|mul|div|min|max)u?\.", re.M
)
_ELEMENT_BITS = {"b": 8, "h": 16, "s": 32, "d": 64}
_SCALABLE_BITS = 128  # The least that SVE allows. The code runs at whatever width the CPU has.


def machine_code(
    backend: str, compiled: Compiled, symbol: str, source: str
) -> tuple[MachineCode, str | None]:
    """The facts, and the error of any further tool. `source` is the executable's text."""
    if backend == "cuda":
        return _nvidia(compiled, symbol)
    if backend == "llvm-cpu":
        return _cpu(compiled, symbol, source), None
    return _OTHERS.get(backend, lambda *_: MachineCode())(compiled, symbol), None


def _number(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text)
    return int(found[1]) if found else None


def _most_used(pattern: str, assembly: str) -> str | None:
    counts = Counter(re.findall(pattern, assembly))
    return counts.most_common(1)[0][0] if counts else None


def _cpu(compiled: Compiled, symbol: str, source: str) -> MachineCode:
    stack, spills = stacks(compiled.remarks).get(symbol, (None, None))
    code = MachineCode(compiled.symbol_sizes.get(symbol), stack, spills)
    target = "".join(re.findall(r'target_triple = "(\w+)', source)[:1])
    features = "".join(re.findall(r"\+zvl\d+b", source))
    return with_vector_use(
        code, assembly_function(compiled.assembly, symbol) or "", target + features
    )


def with_vector_use(code: MachineCode, assembly: str, target: str) -> MachineCode:
    """`target` begins with a CPU's architecture. RISC-V's is followed by its features."""
    widths = list(_arithmetic(assembly, target))
    work = sum(lanes for _, lanes in widths)
    return replace(
        code,
        vector_bits=max((bits for bits, _ in widths), default=0) or None,
        static_vector_share=sum(lanes for bits, lanes in widths if bits) / work if work else None,
    )


def _arithmetic(assembly: str, target: str) -> Iterator[tuple[int, int]]:
    """Each arithmetic instruction's vector bits, 0 for a scalar one, and about how many lanes."""
    if target.startswith(("x86", "i686", "i386")):
        for form, element, operands in _X86_FLOAT.findall(assembly):
            bits = _x86_bits(operands) if form == "p" else 0
            yield bits, bits // _ELEMENT_BITS[element] or 1
        yield from (
            (bits := _x86_bits(one), bits // 32 or 1) for one in _X86_INTEGER.findall(assembly)
        )
    elif target.startswith(("aarch64", "arm64")):
        for *shapes, scalable in _ARM.findall(assembly):
            lanes, element = shapes[:2] if shapes[0] else shapes[2:]
            bits = _SCALABLE_BITS if scalable else int(lanes or 0) * _ELEMENT_BITS.get(element, 0)
            yield bits, int(lanes or bits // 32 or 1)
    elif target.startswith("riscv"):
        width = max(map(int, re.findall(r"\+zvl(\d+)b", target)), default=128)
        yield from (
            (width, width // 32) if vector else (0, 1) for vector in _RISCV.findall(assembly)
        )


def _x86_bits(operands: str) -> int:
    return next((bits for name, bits in _X86_BITS.items() if name in operands), 0)


def _amd(compiled: Compiled, symbol: str) -> MachineCode:
    entries = re.split(
        r"^  - (?=\.)", compiled.assembly.partition("amdhsa.kernels:")[2], flags=re.M
    )
    own = next(
        (one for one in entries if re.search(rf"\.name: +'?{re.escape(symbol)}'?\n", one)), ""
    )
    usage = compiled.remarks.partition(f"Function Name: {symbol}\n")[2]
    return MachineCode(
        code_bytes=compiled.symbol_sizes.get(symbol),
        stack_bytes=_number(r"\.private_segment_fixed_size: +(\d+)", own),
        spills=_number(r"\.vgpr_spill_count: +(\d+)", own),
        registers=_number(r"\.vgpr_count: +(\d+)", own),
        shared_bytes=_number(r"\.group_segment_fixed_size: +(\d+)", own),
        wave_size=_number(r"\.wavefront_size: +(\d+)", own),
        occupancy=_number(r"Occupancy \[waves/SIMD\]: (\d+)", usage),
        mma=_most_used(
            r"\bv_s?(?:mfma|wmma)\w*", assembly_function(compiled.assembly, symbol) or ""
        ),
    )


def _nvidia(compiled: Compiled, symbol: str) -> tuple[MachineCode, str | None]:
    """IREE asks for shared memory at launch, so `ptxas` sees only what is static."""
    assembled = ptxas.assemble(compiled.assembly) or ptxas.Assembled("", {}, None)
    report = assembled.report.partition(f"entry function '{symbol}'")[2].partition(
        "Compiling entry"
    )[0]
    static = _number(r"(\d+) bytes smem", report) or 0
    code = MachineCode(
        code_bytes=assembled.symbol_sizes.get(symbol),
        stack_bytes=_number(r"(\d+) bytes stack frame", report),
        spills=_number(r"(\d+) bytes spill stores", report),
        registers=_number(r"Used (\d+) registers", report),
        shared_bytes=compiled.dynamic_shared_bytes.get(symbol, 0) + static,
        mma=_most_used(r"\b(?:w?mma|wgmma)\.(?:mma\S*|sync\S*)", compiled.assembly),
    )
    return code, assembled.error


def _vulkan(compiled: Compiled, symbol: str) -> MachineCode:
    """The driver compiles SPIR-V on the device, so there is no machine code to read."""
    return MachineCode(
        mma=_most_used(r"CooperativeMatrixMulAdd", compiled.assembly),
        wave_size=_number(r"\bsubgroup_size = (\d+)", compiled.configured),
    )


_OTHERS: dict[str, Callable[[Compiled, str], MachineCode]] = {"rocm": _amd, "vulkan-spirv": _vulkan}
