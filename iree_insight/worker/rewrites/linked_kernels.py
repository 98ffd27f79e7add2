"""Our own kernels in the place of a model's layers, for an x86-64 or AArch64 CPU."""

from collections.abc import Iterator

from iree.compiler import ir

from iree_insight.worker.compiler import Compiler
from iree_insight.worker.linking.linker import Linker
from iree_insight.worker.linking.planning import Plan, cpu_of, prepare
from iree_insight.worker.rewrites.hoist_layouts import HOISTING
from iree_insight.worker.rewrites.rewrite import Rewrite

_IREES_LIMIT = 1 << 20


def _link_kernels(compiler: Compiler) -> Iterator[ir.Operation]:
    if cpu := cpu_of(compiler):
        prepare(compiler)
        plan = Plan(compiler.module, cpu, compiler.request.implementations)
        compiler.implementations = plan.used
        linker = Linker(compiler.module, plan)
        yield from linker.link()
        # A kernel's weights are stored even where they are larger than the model's own.
        limit = f"max-size-increase-threshold={max(linker.largest_constant_bytes, _IREES_LIMIT)}"
        compiler.run_passes(f"resolve-shaped-type-result-dims,{HOISTING}{{{limit}}}")


REWRITE = Rewrite("linked-kernels", _link_kernels)
