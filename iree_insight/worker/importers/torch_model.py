"""A PyTorch program as MLIR. Only a job of its own imports torch, and its result is cached."""

import msgspec
from msgspec import Struct

from iree_insight.errors import InsightError
from iree_insight.toolchain import cache, versions
from iree_insight.toolchain.jobs import announce, run_job
from iree_insight.toolchain.request import Request
from iree_insight.worker.importers.torch_file import StoredTensor


class TorchEntry(Struct, frozen=True):
    """`inputs` has each argument's name, and the names of its dynamic dimensions.

    `keys` has the module's key for each tensor that the program holds, by the program's name.
    """

    inputs: list[tuple[str, list[str | None]]]
    guards: tuple[str, ...]
    keys: dict[str, str]


class TorchFacts(Struct, frozen=True):
    """`weights` says where the files have each external parameter.

    It is empty for an export with no data, as one from the meta device is.
    """

    bytecode: bytes
    entries: dict[str, TorchEntry]
    decomposed: tuple[str, ...]
    weights: dict[str, StoredTensor]
    layer_classes: dict[str, str]

    @property
    def inputs(self) -> list[tuple[str, list[str | None]]]:
        """Those of every entry point."""
        return [one for entry in self.entries.values() for one in entry.inputs]


def import_torch(request: Request) -> TorchFacts:
    if versions.installed("torch") is None:
        raise InsightError(f"Reading {request.name} needs torch: pip install 'iree-insight[torch]'")
    source = msgspec.structs.replace(
        request.program(request.function), name=request.name, pin=request.pin, others=request.others
    )

    def make() -> tuple[bytes, tuple[str, ...]]:
        announce("importing the PyTorch program")
        job = "iree_insight.worker.jobs.torch_import:import_program"
        return run_job(job, source, tool="PyTorch"), ()

    return msgspec.msgpack.decode(cache.cached(source.key("torch import"), make), type=TorchFacts)
