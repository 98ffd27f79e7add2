"""Whole modules, with smaller tiles for any kernel that IREE's own choice cannot compile."""

import itertools
import time
from collections.abc import Sequence

from msgspec.structs import replace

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
    """Builds candidates of `base`.

    `analysis_s` and `compile_s` are what a batch has lately taken to analyse, and to finish.
    """

    def __init__(self, builder: Builder, base: Invocation) -> None:
        self.builder, self.base = builder, base
        self.analysis_s = self.compile_s = 0.0

    def analyse(self, candidates: Sequence[Candidate]) -> list[Record]:
        started, records = time.monotonic(), self.builder.analyse(self.base, candidates)
        self.analysis_s = max(0.5 * self.analysis_s, time.monotonic() - started)
        return records

    def build(self, candidates: Sequence[Candidate]) -> list[Record]:
        return self.finish(self.analyse(candidates))

    def restated(self, record: Record, candidate: Candidate) -> Record:
        """The analysed record of a candidate that is known to give the same program."""
        model, recipe = record.analysed.model, candidate.applied_to(self.base.model.recipe)
        made = replace(model.program.provenance, tilings=recipe.source.tilings)
        model = CompiledModel(replace(model.program, provenance=made), recipe)
        return Record(candidate, Invocation(model, record.analysed.binding))

    def finish(self, records: Sequence[Record]) -> list[Record]:
        """A record that had to be repaired comes back as a new one, whose candidate has tilings."""
        self.finish_as_they_are(records)
        return [self._repaired(record) for record in records]

    def finish_as_they_are(self, records: Sequence[Record]) -> None:
        started, is_new = time.monotonic(), any(not (one.module or one.error) for one in records)
        self.builder.finish(records)
        if is_new:
            self.compile_s = max(0.5 * self.compile_s, time.monotonic() - started)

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
