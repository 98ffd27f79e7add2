"""The jobs that take a model's executables apart, and that read the loops of compiled kernels."""

from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
from iree.compiler import ir
from iree.compiler.passmanager import PassManager

from iree_insight.program.checkpoint import Checkpoint
from iree_insight.program.codegen import Executable, Executables
from iree_insight.toolchain.request import Request
from iree_insight.worker.checkpoint import resume
from iree_insight.worker.pipeline import Hook, Observer, Point, run_pipeline
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.executables import read_dispatches, read_variants
from iree_insight.worker.readers.loops import read_grid, read_loop_nest
from iree_insight.worker.readers.origins import Origins


def read_executables(payload: tuple[Request, bool, Checkpoint | None], folder: Path) -> bytes:
    """The payload's flag says whether to go on until IREE has configured the kernels."""
    request, configured, checkpoint = payload
    observer = _ExecutableObserver(configured)
    if checkpoint is None:
        run_pipeline(request, folder, observer)
    elif at_flow := resume(checkpoint, request, folder, observer):
        observer.dispatches |= read_dispatches(at_flow.operation)
    return msgspec.msgpack.encode(Executables(tuple(observer.variants), observer.dispatches))


class _ExecutableObserver(Observer):
    def __init__(self, configured: bool) -> None:
        self._configured = configured
        self.dispatches: dict[str, str] = {}
        self.variants: list[Executable] = []

    def hooks(self) -> Mapping[Point, Hook]:
        last = Point.EXECUTABLE_CONFIGURATIONS if self._configured else Point.EXECUTABLE_SOURCES
        return {Point.FLOW: self._formed, Point.STREAM: self._formed, last: self._lowered}

    def _formed(self, module: ir.Operation) -> None:
        """Data tiling's encoders exist only from `stream` on. The rest read best at `flow`."""
        self.dispatches = read_dispatches(module) | self.dispatches

    def _lowered(self, module: ir.Operation) -> None:
        self.variants = read_variants(module, Origins(self.compiler), configured=self._configured)


def read_loops(payload: tuple[list[str | None], list[str | None]], folder: Path) -> bytes:
    """A `LoopNest` for each function of the first list, and a `Grid` for each of the second.

    None stands for a function that is not there, or that does not parse.
    """
    kernels, counts = payload
    with ir.Context():
        nests = [_read(text, read_loop_nest) for text in kernels]
        return msgspec.msgpack.encode((nests, [_read(text, read_grid) for text in counts]))


def _read(function: str | None, read: Callable[[ir.Operation], object]) -> object:
    if not function:
        return None
    try:
        module = ir.Module.parse(function)
        PassManager.parse("builtin.module(lower-affine)").run(module.operation)
    except ir.MLIRError:
        return None
    return read(next(mlir.children(module.operation)))
