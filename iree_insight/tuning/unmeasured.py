"""A tuning for a target that this machine cannot run. Only the generated code can rank it.

That tells when a kernel fails or spills, and little else, so no other kernel is changed.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

from iree_insight.errors import InsightError
from iree_insight.frames.commands import executable_frame, known
from iree_insight.interpret.process_memory import required
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.model.machine_code import machine_code
from iree_insight.program.codegen import Executable, MachineCode
from iree_insight.toolchain import process
from iree_insight.toolchain.kernels.compile import compile_executable
from iree_insight.toolchain.parallel import in_parallel, local_width
from iree_insight.tuning.account import with_kept
from iree_insight.tuning.candidates import neighbours, smaller
from iree_insight.tuning.choices import changed
from iree_insight.tuning.clock import Clock
from iree_insight.tuning.record import Candidate, KernelChange, Outcome, Report, Step, Tuned
from iree_insight.tuning.repair import configured, finishing_flags
from iree_insight.tuning.search import INTERRUPTED
from iree_insight.tuning.tilings import Tiling, tiling_of, with_tiling

_MOST_TRIES, _COMPILE_LIMIT_S = 24, 60
_NOT_MEASURED = (
    "Not measured. {reason} Kernels that fail or spill were given tiles that spill less, which "
    "need not be faster. Time the bundles of the baseline and the best on the target."
)


def tune_unmeasured(baseline: Invocation, clock: Clock, reason: str) -> Tuned:
    model, rows = baseline.model, list[Candidate]()
    flops = known(executable_frame(baseline.execution)["flops"])
    work = {k.executable: count or 0 for k, count in zip(model.program.kernels, flops, strict=True)}
    kernels, texts, notes = [], dict[str, str](), [_NOT_MEASURED.format(reason=reason)]
    try:
        for one in sorted(configured(model), key=lambda one: -work.get(one.name, 0)):
            if clock.left_s > 0 and len(one.symbols) == 1 and (default := tiling_of(one.text)):
                spills = dict(_spills(one, default, finishing_flags(model), clock, rows))
                best = min(spills, key=lambda tiling: spills[tiling] or 0, default=default)
                tiles = str(default), str(best)
                counts = spills.get(default), spills.get(best)
                kernels.append(KernelChange(one.symbols[0], *tiles, None, None, *counts))
                texts |= {} if best == default else {one.name: with_tiling(one.text, best)}
    except KeyboardInterrupt:
        notes.append(INTERRUPTED)
    best_model = CompiledModel.compile(changed(model.recipe, (), texts))
    size = required(baseline.execution).value
    kept = {k.symbol: str(k.tiles_after) for k in kernels if k.tiles_after != k.tiles_before}
    steps = tuple(Step(change, symbol, None, size) for symbol, change in kept.items())
    report = Report(
        steps, (*with_kept(rows, kept),), tuple(kernels), elapsed_s=clock.elapsed_s, notes=(*notes,)
    )
    return Tuned(baseline, Invocation(best_model, baseline.binding), report)


def _spills(
    one: Executable, default: Tiling, flags: tuple[str, ...], clock: Clock, rows: list[Candidate]
) -> Iterator[tuple[Tiling, int | None]]:
    """Of the default, then of ever more distant tilings that keep its vectors and matrix unit."""

    def code_of(tiling: Tiling) -> MachineCode:
        with process.supervised(timeout_s=_COMPILE_LIMIT_S):
            compiled = compile_executable(with_tiling(one.text, tiling), one.backend, flags)
        if compiled.error:
            raise InsightError(compiled.error)
        return machine_code(one.backend, compiled, one.symbols[0], one.text)[0]

    def distance(tiling: Tiling) -> float:
        pairs = zip(*(itertools.chain(*t.levels.values()) for t in (tiling, default)), strict=True)
        return sum(abs(math.log(new / old)) for new, old in pairs if new and old)

    others = dict.fromkeys([*neighbours(default, one.root), *smaller(default)])
    pending, first = [default, *sorted(others, key=distance)[:_MOST_TRIES]], None
    width = 1
    while pending and clock.left_s > 0:
        batch, pending, width = pending[:width], pending[width:], local_width()
        tasks: dict[Tiling, Callable[[], MachineCode]] = {
            tiling: functools.partial(code_of, tiling) for tiling in batch
        }
        for tiling, code in in_parallel(f"tuning {one.symbols[0]}", tasks, width).items():
            if isinstance(code, InsightError):
                rows.append(Candidate(str(tiling), one.symbols[0], "fails", error=str(code)))
                continue
            first = first or code
            narrower = code.mma != first.mma or (code.vector_bits or 0) < (first.vector_bits or 0)
            outcome: Outcome = "pruned" if narrower else "not kept"
            rows.append(Candidate(str(tiling), one.symbols[0], outcome, spills=code.spills))
            if not narrower:
                yield tiling, code.spills
                if not code.spills:
                    return
