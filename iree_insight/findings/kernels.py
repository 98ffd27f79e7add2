"""Rules about the kernels, and the target that they are compiled for."""

from collections import defaultdict

from iree_insight.experiment import catalogue
from iree_insight.findings.finding import Case, Finding
from iree_insight.model.codegen import known_kernel_codes
from iree_insight.model.invocation import Invocation
from iree_insight.program.types import MAX_WORKLOAD
from iree_insight.toolchain.architectures import architecture_of, host_architecture
from iree_insight.toolchain.diagnostics import missing_float_function
from iree_insight.toolchain.flags import flag_name
from iree_insight.units import plural

_LEAST_SHARE_OF_KERNELS = 0.1


def similar_kernels(invocation: Invocation) -> Finding | None:
    kernels = invocation.program.kernels
    families: dict[str, dict[str, int]] = defaultdict(dict)
    for index, kernel in enumerate(kernels):
        if kernel.skeleton:
            families[kernel.skeleton].setdefault(kernel.fingerprint, index)
    alike = [family for family in families.values() if len(family) > 1]
    members = [kernels[index] for family in alike for index in family.values()]
    if len(members) - len(alike) < max(1, _LEAST_SHARE_OF_KERNELS * len(kernels)):
        return None
    return Finding(
        "Kernels that differ only in a constant",
        f"{len(members):,} kernels differ only in a constant, and could be {len(alike):,}",
        "Each is compiled and stored on its own, unless the constant is an operand.",
        [Case(kernel.symbol, kernel.origin, kernel=kernel.symbol) for kernel in members],
        candidates=[catalogue.SHARED_KERNELS],
        aim="executables",
    )


def unlinked_kernels(invocation: Invocation) -> Finding | None:
    codes = known_kernel_codes(invocation.model) or ()
    missing = {
        one.kernel: name for one in codes if (name := missing_float_function(one.error or ""))
    }
    kernels = [kernel for kernel in invocation.program.kernels if kernel.id in missing]
    if not kernels:
        return None
    return Finding(
        "Kernels that do not link",
        f"IREE cannot link {plural(len(kernels), 'kernel')}, whose arithmetic in f16 calls "
        f"{missing[kernels[0].id]}",
        "In the model, do that arithmetic in f32.",
        [Case(kernel.symbol, kernel.origin, kernel=kernel.symbol) for kernel in kernels],
        candidates=[catalogue.WIDE_ARITHMETIC],
        aim="answers",
    )


def workload_overflow(invocation: Invocation) -> Finding | None:
    execution, commands = invocation.execution, invocation.program.commands
    over = {
        index: done
        for index, runs in enumerate(execution.commands)
        for sizes in runs.sizes
        if ((done := execution.work(index, sizes)).workload or 0) > MAX_WORKLOAD
        and runs.executions.value != 0
    }
    if not over:
        return None
    most = max(done.workload or 0 for done in over.values())
    return Finding(
        "Workload past 32 bits",
        f"The workload of {plural(len(over), 'dispatch')} reaches {most:,} "
        f"elements, past the 32-bit limit of {MAX_WORKLOAD:,}",
        "A target with 32-bit indices cannot address that. Split the tensor along an axis.",
        [
            Case.at(commands[index], commands[index].symbol or "", done.written_bytes)
            for index, done in over.items()
        ],
        max(done.written_bytes or 0 for done in over.values()) or None,
        list(over),
    )


def generic_cpu(invocation: Invocation) -> Finding | None:
    program = invocation.program
    given = {flag_name(flag): flag.partition("=")[2] for flag in program.provenance.flags}
    generic = [
        target
        for target in program.targets
        if target.backend == "llvm-cpu" and target.arch in (None, "", "generic")
    ]
    if not generic or not program.kernels or "iree-llvmcpu-target-cpu-features" in given:
        return None
    elsewhere = not _is_host(given.get("iree-llvmcpu-target-triple"))
    return Finding(
        "Generic CPU target",
        "The whole model is compiled for a generic CPU, with only the oldest vector instructions",
        "Name the CPU that will run it with --iree-llvmcpu-target-cpu.",
        [Case(target.device) for target in generic],
        commands=[index for index, one in enumerate(program.commands) if one.kernel is not None],
        candidates=[] if elsewhere else [catalogue.HOST_CPU],
        aim="speed",
    )


def _is_host(triple: str | None) -> bool:
    return triple is None or architecture_of(triple) == host_architecture()
