"""The job that writes the C++ of a model's linked kernels again."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
from iree.compiler import ir

from iree_insight.linked.source import KernelSources
from iree_insight.program.linked import REWRITE
from iree_insight.toolchain.request import Request
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.linking.planning import Plan, cpu_of, prepare
from iree_insight.worker.pipeline import Hook, Observer, Point, convert_input, run_pipeline
from iree_insight.worker.rewrites import apply_rewrites


@contextlib.contextmanager
def planned(compiler: Compiler) -> Iterator[Plan]:
    """Takes a compile from its source to the plan that its rewrite would link."""
    names = compiler.request.rewrites
    convert_input(compiler)
    apply_rewrites(compiler, names[: names.index(REWRITE)])
    cpu = cpu_of(compiler)
    assert cpu is not None
    with compiler.context:
        prepare(compiler)
        yield Plan(compiler.module, cpu, compiler.request.implementations)


class _SourceWriter(Observer):
    sources: KernelSources

    def hooks(self) -> Mapping[Point, Hook]:
        return {Point.SOURCE: self._write}

    def _write(self, module: ir.Operation) -> None:
        with planned(self.compiler) as plan:
            kernels = {
                one.function: (one.source, one.signature) for _, _, one in plan.kernels.values()
            }
        self.sources = KernelSources(plan.model.cpu, kernels)


def write_sources(request: Request, folder: Path) -> bytes:
    """Gives `KernelSources`."""
    run_pipeline(request, folder, writer := _SourceWriter())
    return msgspec.msgpack.encode(writer.sources)
