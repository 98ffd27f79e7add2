"""The job that compiles a source all the way to a `.vmfb`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from iree_insight.toolchain.flags import write_configurations
from iree_insight.toolchain.request import Request
from iree_insight.worker.pipeline import Hook, Observer, Point, run_pipeline


class _ModuleWriter(Observer):
    reads_modules = False

    def __init__(self, output: Path, flags: Sequence[str]) -> None:
        self._output, self._flags = output, flags

    def flags(self) -> Sequence[str]:
        return self._flags

    def hooks(self) -> Mapping[Point, Hook]:
        return {Point.END: lambda _: self.compiler.write_module(self._output)}


def write_module(payload: tuple[Request, dict[str, str], str], folder: Path) -> bytes:
    """The payload has the executables that replace IREE's own, and the path to write to.

    Returns the data files that were read.
    """
    request, substitutes, output = payload
    writer = _ModuleWriter(Path(output), write_configurations(substitutes, folder))
    compiler = run_pipeline(request, folder, writer)
    return msgspec.msgpack.encode(compiler.data_files)
