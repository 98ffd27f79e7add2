"""Whole modules, with smaller tiles for any kernel that IREE's own choice cannot compile."""

import itertools
import time
from collections.abc import Sequence

from iree_insight.errors import InsightError
from iree_insight.experiment.builder import Builder
from iree_insight.experiment.record import Record
from iree_insight.model.candidate import Candidate
from iree_insight.model.codegen import executables_of
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.model.module import module_flags
from iree_insight.model.tiling import tiling_of, with_tiling
from iree_insight.program.codegen import Executable
from iree_insight.toolchain.kernels.compile import compile_executable
from iree_insight.tuning.tiles import smaller

_MOST_TRIES = 6


class RepairingBuilder:
    """Builds candidates of `base`. `compile_s` is what a batch of modules has lately taken."""

    def __init__(self, builder: Builder, base: Invocation) -> None:
        self.builder, self.base, self.compile_s = builder, base, 0.0

    def analyse(self, candidates: Sequence[Candidate]) -> list[Record]:
        return self.builder.analyse(self.base, candidates)

    def build(self, candidates: Sequence[Candidate]) -> list[Record]:
        return self.finish(self.analyse(candidates))

    def finish(self, records: Sequence[Record]) -> list[Record]:
        """A record that had to be repaired comes back as a new one, whose candidate has tilings."""
        started = time.monotonic()
        self.builder.finish(records)
        self.compile_s = max(0.5 * self.compile_s, time.monotonic() - started)
        return [self._repaired(record) for record in records]

    def _repaired(self, record: Record) -> Record:
        if not (record.error and record.invocation) or record.candidate.tilings:
            return record
        try:
            tilings = _repairs(record.invocation.model, record.error.log)
        except InsightError:
            return record
        return self.build([record.candidate + Candidate(tilings=tilings)])[0] if tilings else record


def configured(model: CompiledModel) -> tuple[Executable, ...]:
    """The executables as they reach code generation, with any tuned tiles in place."""
    return executables_of(model, model.recipe.codegen_flags).variants


def _repairs(model: CompiledModel, log: str) -> tuple[tuple[str, str], ...]:
    """`log` is IREE's, from the compile that failed, and it may name the kernels."""
    flags, compiler, executables = (
        module_flags(model),
        model.recipe.source.compiler,
        configured(model),
    )

    def compiles(one: Executable, text: str) -> bool:
        return not compile_executable(text, one.backend, flags, compiler).error

    suspects = [one for one in executables if any(symbol in log for symbol in one.symbols)]
    found = []
    for one in suspects or executables:
        if (tiling := tiling_of(one.text)) and not compiles(one, one.text):
            others = itertools.islice(smaller(tiling), _MOST_TRIES)
            if mended := next((t for t in others if compiles(one, with_tiling(one.text, t))), None):
                found.append((one.name, mended.text))
    return tuple(found)
