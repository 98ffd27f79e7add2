"""The rule about what a module's file holds beside its weights and its code."""

from iree_insight.experiment import catalogue
from iree_insight.findings.finding import Case, Finding
from iree_insight.frames.summary import amounts
from iree_insight.model.invocation import Invocation
from iree_insight.model.module_size import known_contents
from iree_insight.toolchain.options import is_on
from iree_insight.units import format_bytes, plural

_LEAST_BYTES, _LEAST_SHARE = 1024, 0.01
# A kernel has some hundreds of bytes of debug data, so within these limits that much is certain.
_LEAST_KERNELS, _MOST_CONSTANT_BYTES_A_KERNEL = 32, 16 << 10


def debug_data(invocation: Invocation) -> Finding | None:
    """Its size is known once `module_size` has finished the compile."""
    program, contents = invocation.program, known_contents(invocation.model)
    if not program.is_for_llvm_cpu or is_on(catalogue.NO_DEBUG_SYMBOLS, program.provenance.flags):
        return None
    count, size = len(program.kernels), contents.debug if contents and contents.debug else None
    what = f"The module holds debug data for {plural(count, 'kernel')}"
    if contents and size:
        matters = size >= max(_LEAST_BYTES, _LEAST_SHARE * contents.total)
        what += f", which takes at least {format_bytes(size)} of its {format_bytes(contents.total)}"
    else:
        constants = amounts(invocation.execution)["constant_bytes"].least
        matters = count >= _LEAST_KERNELS and constants <= _MOST_CONSTANT_BYTES_A_KERNEL * count
    if not matters:
        return None
    return Finding(
        "Debug data in the module",
        what,
        "Debuggers and sampling profilers read it, so keep it in the module that you study.",
        [Case("debug data", bytes=size)],
        size,
        candidates=[catalogue.STRIP_DEBUG_DATA],
        aim="size",
    )
