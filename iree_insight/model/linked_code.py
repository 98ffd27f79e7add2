"""The code of a model's linked kernels, for which IREE generates only a call.

Their C++ is written again from the model, so no text from a file is ever compiled.
"""

import codecs
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from iree_insight.errors import InsightError
from iree_insight.linked.cpu import TRIPLES, Cpu
from iree_insight.linked.executable import Signature
from iree_insight.linked.source import KernelSources, elided_source, with_templates
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.machine_code import with_vector_use
from iree_insight.program.codegen import Executable, MachineCode, Stage
from iree_insight.program.linked import REWRITE
from iree_insight.toolchain import cache
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.kernels.immediates import elided_assembly
from iree_insight.toolchain.kernels.listings import assembly_with_callees
from iree_insight.toolchain.kernels.locations import Line, located_lines, mnemonic_of
from iree_insight.toolchain.kernels.objects import symbol_sizes
from iree_insight.toolchain.kernels.spills import commented_spills

_JOB = "iree_insight.worker.jobs.linked_sources:write_sources"
# The function's label, and then the size of its frame in LEB128.
_STACK_SIZE = r'^{}:.*?\.stack_sizes.*?\n\t\.(?:byte\t(\d+)|asci[iz]\t"([^\n]*)")'


@dataclass(frozen=True)
class LinkedKernel:
    """`source` includes the templates, as when it was linked."""

    cpu: Cpu
    source: str
    signature: Signature

    @property
    def function(self) -> str:
        return self.signature.function

    @property
    def whole_source(self) -> str:
        return with_templates(self.source)

    def lines(self) -> list[Line]:
        """Of its function and then those that it calls. Their frames are in `whole_source`."""
        functions = assembly_with_callees(self._listing(), [self.function], debug=True)
        return located_lines(functions[self.function])

    def text(self, stage: Stage, *, weights: bool) -> str:
        """At the stage "cpp" or "asm"."""
        if stage == "cpp":
            return self.whole_source if weights else elided_source(self.whole_source)
        lines = self.lines()
        if weights or elided_source(self.source) == self.source:
            return _joined(lines)
        # The templates that it calls get their numbers as arguments.
        own = [line for line in lines if line.function == self.function]
        return elided_assembly(_joined(own)) + _joined(lines[len(own) :])

    def facts(self) -> tuple[MachineCode, float]:
        """With the seconds that they took. The size and the spills include the called functions."""
        started = time.perf_counter()
        lines = self.lines()
        stores = [at for at in commented_spills(lines) if "Spill" in lines[at].comment]
        code = MachineCode(
            code_bytes=sum(symbol_sizes(self.cpu.compile(self.source)).values()),
            stack_bytes=self._stack_bytes(),
            # AArch64 spills two registers in one instruction, which LLVM counts as two.
            spills=sum(2 if mnemonic_of(lines[at].text) == "stp" else 1 for at in stores),
        )
        code = with_vector_use(code, _joined(lines), TRIPLES[self.cpu.format])
        return code, time.perf_counter() - started

    def _listing(self) -> str:
        return self.cpu.compile(self.whole_source, assembly=True).decode()

    def _stack_bytes(self) -> int | None:
        found = re.search(_STACK_SIZE.format(self.function), self._listing(), re.M | re.S)
        if found is None or found[1]:
            return found and int(found[1])
        digits = codecs.decode(found[2], "unicode_escape")
        return sum((ord(digit) & 0x7F) << 7 * place for place, digit in enumerate(digits))


def _joined(lines: Sequence[Line]) -> str:
    return "".join(f"{line.text}\n" for line in lines)


def linked_kernels(
    model: CompiledModel, executables: Sequence[Executable]
) -> dict[str, LinkedKernel]:
    """By their executables' names. A model that came with its kernels in it gives none."""
    names = {kernel.executable for kernel in model.program.kernels if kernel.layer_key}
    wanted = [one for one in executables if one.name in names]
    if not wanted or REWRITE not in (request := model.request()).rewrites:
        return {}
    files = model.program.provenance.data_files
    packed = cache.cached(
        request.key("linked sources"), lambda: (run_job(_JOB, request), files), base=request.folder
    )
    sources = msgspec.msgpack.decode(packed, type=KernelSources)
    # A function is named after a digest of its text, so this is the very code that was linked.
    called = {one.name: re.search(r"\bcall @(kernel_\w+)", one.text) for one in wanted}
    return {
        name: LinkedKernel(sources.cpu, *sources.kernels[call[1]])
        for name, call in called.items()
        if call and call[1] in sources.kernels
    }


def linked_kernel(model: CompiledModel, executable: Executable) -> LinkedKernel:
    if found := linked_kernels(model, [executable]):
        return found[executable.name]
    raise InsightError(
        f"{model.title} holds {executable.name} only as an object file, with no source. Analyse "
        "the model that it was made from with linked kernels, or use the tuning's analysis."
    )
