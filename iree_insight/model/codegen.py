"""The attachments of code generation: each kernel's facts, and its IR at each stage.

IREE configures the whole module. Each executable is then compiled in a process of its own, which
gives the same code as the whole compile does, and lets one kernel fail while the others go on.
"""

import functools
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import msgspec

from iree_insight.errors import InsightError
from iree_insight.model.attachments import AttachmentKind
from iree_insight.model.compile import checkpoint_of
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.linked_code import LinkedKernel, linked_kernel, linked_kernels
from iree_insight.model.machine_code import machine_code
from iree_insight.model.tiling import configuration_of, tiling_of, with_tiling
from iree_insight.program.codegen import (
    ALL_STAGES,
    LINKED_STAGES,
    STAGES,
    Configuration,
    Executable,
    Executables,
    Grid,
    KernelCode,
    LoopNest,
    Stage,
)
from iree_insight.program.schema import Kernel
from iree_insight.toolchain import cache, process
from iree_insight.toolchain.elision import ELIDED, elided
from iree_insight.toolchain.flags import merged
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.kernels.compile import Compiled, compile_executable
from iree_insight.toolchain.kernels.immediates import elided_assembly, elided_llvm
from iree_insight.toolchain.kernels.listings import (
    assembly_function,
    assembly_with_callees,
    llvm_function,
)
from iree_insight.toolchain.parallel import in_parallel

Flags = tuple[str, ...]
_Loops = tuple[list[LoopNest | None], list[Grid | None]]
_FROM_CLANG = ("cpp", "asm")
_JOBS = "iree_insight.worker.jobs.executables"


def kernel_codes(model: CompiledModel) -> tuple[KernelCode, ...]:
    """Generates the code, unless that was done before."""
    return model.attachment(_CODEGEN, _device_flags(model))


def known_kernel_codes(model: CompiledModel) -> tuple[KernelCode, ...] | None:
    """None if code generation has not been tried. This never runs a compiler."""
    return model.attachments.find(_CODEGEN, _device_flags(model))


def kernel_ir(model: CompiledModel, command_id: int, stage: str) -> str:
    """With its weights, unless only a saved file is left to give the text."""
    _check_stage(stage)
    kernel = model.kernel_of(command_id)
    saved = stage_text(model, kernel, stage)
    if ELIDED not in saved:
        return saved
    try:
        model.request()
    except InsightError:
        return saved
    return _whole_text(model, kernel, cast(Stage, stage), _device_flags(model))


def _check_stage(stage: str) -> None:
    if stage not in ALL_STAGES:
        stages = ", ".join(ALL_STAGES)
        raise InsightError(f"There is no stage {stage!r:.80}. The stages are: {stages}.")


def stages_of(kernel: Kernel) -> tuple[Stage, ...]:
    """Those that show its work. At IREE's later stages, a linked kernel is only a call."""
    return LINKED_STAGES if kernel.layer_key else STAGES


def stage_text(model: CompiledModel, kernel: Kernel, stage: str) -> str:
    """Without weights, as files, reports and dashboards have it."""
    _check_stage(stage)
    return model.attachment(_IR, (kernel.id, stage, _device_flags(model)))


def known_kernel_ir(model: CompiledModel, kernel: Kernel, stage: Stage) -> str | None:
    return model.attachments.find(_IR, (kernel.id, stage, _device_flags(model)))


def executables_of(model: CompiledModel, added: Flags) -> Executables:
    """Configured, or else as sources, so that each can fail on its own."""
    request = model.request()
    request = msgspec.structs.replace(request, flags=merged(added, request.flags), tilings={})
    job, made = f"{_JOBS}:read_executables", model.program.provenance

    def read() -> tuple[bytes, tuple[str, ...]]:
        try:
            packed = run_job(job, (request, True, checkpoint_of(request, made)))
        except InsightError as error:
            if process.is_transient(str(error)):
                raise
            # From the source, so that an error can quote it.
            packed = run_job(job, (request, False, None))
        return packed, made.data_files

    packed = cache.cached(request.key("executables"), read, base=request.folder)
    found = msgspec.msgpack.decode(packed, type=Executables)
    tilings = model.recipe.source.tilings
    variants = tuple(_tiled(one, tilings.get(one.name, "")) for one in found.variants)
    return msgspec.structs.replace(found, variants=variants)


def executable_of(model: CompiledModel, kernel: Kernel, added: Flags) -> Executable:
    for executable in executables_of(model, added).variants:
        if executable.name == kernel.executable:
            return executable
    raise InsightError(f"{kernel.symbol} has no generated code: IREE dropped it as unused.")


def _tiled(executable: Executable, text: str) -> Executable:
    if (tiling := tiling_of(text)) is None:
        return executable
    return msgspec.structs.replace(executable, text=with_tiling(executable.text, tiling))


def _device_flags(model: CompiledModel) -> Flags:
    """The flags of the model's device that only code generation reads."""
    return model.recipe.codegen_flags


def compiled_executable(model: CompiledModel, added: Flags, executable: Executable) -> Compiled:
    flags = merged(added, model.program.provenance.flags)
    return compile_executable(
        executable.text,
        executable.backend,
        flags,
        model.recipe.source.compiler,
        configured=executable.configured,
    )


class _Unread(NamedTuple):
    """A kernel, with the IR that its loops and its grid are still to be read from."""

    code: KernelCode
    loops: str | None
    grid: str | None


def _generate(model: CompiledModel, added: Flags) -> tuple[KernelCode, ...]:
    variants = executables_of(model, added).variants

    linked = {one.executable: one for one in model.program.kernels if one.layer_key}
    sources = linked_kernels(model, variants)

    def generate(executable: Executable) -> list[_Unread]:
        if kernel := linked.get(executable.name):
            return [_linked_code(kernel, executable, sources.get(executable.name))]
        return list(_codes(executable, compiled_executable(model, added, executable)))

    tasks: dict[int, Callable[[], list[_Unread]]] = {
        position: functools.partial(generate, one) for position, one in enumerate(variants)
    }
    found = []
    for result in in_parallel("generating code", tasks, os.cpu_count() or 1).values():
        if isinstance(result, InsightError):
            raise result
        found += result
    nests, grids = read_loops([one.loops for one in found], [one.grid for one in found])
    return tuple(
        msgspec.structs.replace(one.code, loops=nest, grid=grid)
        for one, nest, grid in zip(found, nests, grids, strict=True)
    )


def _linked_code(kernel: Kernel, executable: Executable, source: LinkedKernel | None) -> _Unread:
    """IREE generates only the call of its code."""
    code = KernelCode(kernel.id, executable.backend, Configuration("linked", kernel.implementation))
    if source:
        facts, seconds = source.facts()
        code = msgspec.structs.replace(code, code=facts, compile_s=seconds)
    return _Unread(code, None, None)


def _codes(executable: Executable, compiled: Compiled) -> Iterator[_Unread]:
    on_cpu = executable.backend == "llvm-cpu"
    listings = assembly_with_callees(compiled.assembly, executable.symbols) if on_cpu else {}
    for symbol in executable.symbols:
        one = KernelCode(
            f"{executable.name}::{symbol}",
            executable.backend,
            configuration_of(compiled.configured or executable.text, symbol),
            register_bits=executable.register_bits,
            compile_s=compiled.seconds / len(executable.symbols),
            error=compiled.error,
        )
        if not compiled.error:
            code, error = machine_code(executable.backend, compiled, symbol, executable.text)
            assembly = listings.get(symbol, "")
            if assembly and holds_weights(executable.text):
                # The functions that it calls are a library's.
                own = assembly_function(compiled.assembly, symbol) or assembly
                assembly = elided_assembly(own) + assembly.removeprefix(own)
            one = msgspec.structs.replace(one, code=code, error=error, assembly=assembly)
        yield _Unread(one, compiled.structured.get(symbol), compiled.grids.get(symbol))


def read_loops(kernels: list[str | None], counts: list[str | None]) -> _Loops:
    """The loop nest of each kernel's function, and the grid of each workgroup count function."""
    if not any((*kernels, *counts)):
        return [None] * len(kernels), [None] * len(counts)
    key = cache.key("loops", kernels, counts, cache.code_digest("worker/**/*.py", "program/*.py"))
    packed = cache.cached(key, lambda: (run_job(f"{_JOBS}:read_loops", (kernels, counts)), ()))
    return msgspec.msgpack.decode(packed, type=_Loops)


def _text_at(model: CompiledModel, argument: tuple[str, Stage, Flags]) -> str:
    id, stage, added = argument
    kernel = next(one for one in model.program.kernels if one.id == id)
    if kernel.layer_key and stage in _FROM_CLANG:
        return linked_kernel(model, executable_of(model, kernel, added)).text(stage, weights=False)
    text, executables = _whole_text(model, kernel, stage, added), executables_of(model, added)
    sources = [one.text for one in executables.variants if one.name == kernel.executable]
    if stage != "dispatch" and not any(map(holds_weights, sources)):
        return text
    return {"llvm": elided_llvm, "asm": elided_assembly}.get(stage, elided)(text)


def holds_weights(executable: str) -> bool:
    return elided(executable) != executable


def _whole_text(model: CompiledModel, kernel: Kernel, stage: Stage, added: Flags) -> str:
    if stage == "dispatch":
        return executables_of(model, added).dispatches[kernel.executable]
    executable = executable_of(model, kernel, added)
    if kernel.layer_key and stage in _FROM_CLANG:
        return linked_kernel(model, executable).text(stage, weights=True)
    if stage == "cpp":
        raise InsightError(
            f"{kernel.symbol} has no cpp text: only a linked kernel is written in C++."
        )
    if stage == "configured" and executable.configured:
        return executable.text
    compiled = compiled_executable(model, added, executable)
    text = {
        "configured": compiled.configured,
        "vectorized": (compiled.structured | compiled.vectorized).get(kernel.symbol),
        "llvm": llvm_function(compiled.llvm, kernel.symbol),
        "asm": assembly_function(compiled.assembly, kernel.symbol),
    }[stage]
    if text:
        return text
    cause = f"the {executable.backend} back end has no such stage"
    if compiled.error:
        cause = f"its compile fails before that stage: {compiled.error}"
    raise InsightError(f"{kernel.symbol} has no {stage} text: {cause}.", log=compiled.log)


_CODEGEN = AttachmentKind("generated code", 1, tuple[KernelCode, ...], _generate)
_IR = AttachmentKind("kernel IR", 1, str, _text_at)
