"""A tuning for a target that nothing can run: the kernels' tiles, ranked by their code alone."""

from concurrent.futures import Executor

from iree_insight.errors import InsightError
from iree_insight.experiment.record import Record
from iree_insight.frames.commands import executable_frame, known
from iree_insight.interpret.process_memory import required
from iree_insight.toolchain import process
from iree_insight.tuning import attribution
from iree_insight.tuning.budget import INTERRUPTED, STOPS, Budget
from iree_insight.tuning.confirmation import TunedKernels
from iree_insight.tuning.kernel_scorers import SpillScorer
from iree_insight.tuning.kernel_search import KernelSearch
from iree_insight.tuning.repair import RepairingBuilder, configured
from iree_insight.tuning.report import Report, Tuned
from iree_insight.units import format_exact_bytes

_NOT_MEASURED = (
    "Not measured, as {reason}. Kernels that fail or spill were given tiles that spill less, which "
    "need not be faster. To tune by time, name a machine that can run it with on= or --on."
)


def tune_by_code(
    builder: RepairingBuilder,
    budget: Budget,
    max_bytes: int | None,
    executor: Executor | None,
    reason: str,
) -> Tuned:
    """`reason` says why it cannot be run."""
    base, notes = builder.base, [_NOT_MEASURED.format(reason=reason)]
    if max_bytes is not None and (size := required(base.execution).least) > max_bytes:
        raise InsightError(
            f"The model needs {format_exact_bytes(size)}, and other tiles would not make it "
            f"fit in {format_exact_bytes(int(max_bytes))}."
        )
    counts = zip(
        base.program.kernels, known(executable_frame(base.execution)["flops"]), strict=True
    )
    flops = {kernel.symbol: count or 1 for kernel, count in counts}
    search = KernelSearch(configured(base.model), flops, {}, SpillScorer(base), executor)
    untuned = Record(invocation=base)
    kernels = TunedKernels(untuned, search, builder)
    try:
        search.run(budget, budget.seconds)
    except STOPS:
        notes.append(INTERRUPTED)
    with process.uncancelled():
        kernels.take_best_scores()
    parts = attribution.of_kernels({untuned: kernels}, untuned, kernels.best, None)
    return Tuned(base, kernels.best.analysed, Report(*parts, notes=tuple(notes)))
