"""Keeps a compile's checkpoint, and goes on with a compile from one."""

import io
from collections.abc import Mapping
from pathlib import Path

from iree.compiler import ir
from msgspec.structs import replace

from iree_insight.program.checkpoint import Checkpoint
from iree_insight.toolchain.request import Request
from iree_insight.worker.pipeline import Hook, Observer, Point, run_pipeline
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.executables import alone, executables_in

_MOST_BYTES = 32 << 20
"""A larger checkpoint has weights where IREE does not put them, and is not worth its room."""


class CheckpointObserver(Observer):
    """It must come before an observer that changes the module."""

    def __init__(self) -> None:
        self.checkpoint: Checkpoint | None = None
        self._dispatches = b""

    def hooks(self) -> Mapping[Point, Hook]:
        return {Point.FLOW: self._at_flow, Point.STREAM: self._at_stream}

    def _at_flow(self, module: ir.Operation) -> None:
        if executables := executables_in(module):
            self._dispatches = _bytecode(alone(*executables).operation)

    def _at_stream(self, module: ir.Operation) -> None:
        buffers = mlir.descendants(module, "util.buffer.constant")
        values = [op.attributes["value"] for op in buffers]
        for op in buffers:
            op.attributes["value"] = ir.StringAttr.get("", module.context)
        bare = _bytecode(module)
        for op, value in zip(buffers, values, strict=True):
            op.attributes["value"] = value
        if len(bare) + len(self._dispatches) <= _MOST_BYTES:
            self.checkpoint = Checkpoint(self._dispatches, bare)


def resume(
    checkpoint: Checkpoint, request: Request, folder: Path, observer: Observer
) -> ir.Module | None:
    """Runs the rest of the request's compile, and returns the executables that were at `flow`.

    The compile has the same kernels as one from the source, in a module that cannot run.
    """
    rest = replace(request, format="mlir", path=None, content=checkpoint.module, rewrites=())
    run_pipeline(rest, folder, observer, phase="stream")
    # In the compile's context, a resource that both modules have would be renamed.
    return ir.Module.parse(checkpoint.dispatches, ir.Context()) if checkpoint.dispatches else None


def _bytecode(module: ir.Operation) -> bytes:
    stream = io.BytesIO()
    module.write_bytecode(stream)
    return stream.getvalue()
