"""MLIR or a PyTorch program as a graph for triage."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePath

from iree.compiler import ir
from msgspec.structs import replace

from iree_insight.errors import InsightError
from iree_insight.program.triage import Blocker
from iree_insight.toolchain.elision import elided
from iree_insight.toolchain.request import Request
from iree_insight.worker import compat
from iree_insight.worker.importers.torch_model import import_torch
from iree_insight.worker.locations import Places
from iree_insight.worker.pipeline import run_pipeline
from iree_insight.worker.triage.graph import Graph


class NoModule(Exception):
    """The parser or PyTorch's importer stops at its first error, and leaves nothing to search."""

    def __init__(self, error: InsightError, name: str, stage: str) -> None:
        message = str(error).partition("\n")[0].partition(f"{name}: ")[2]
        op = re.search(r"""(?:\nat |\bop ['"]|operation ['"]|: ')(\w+\.[\w.]+)[ '"]""", str(error))
        self.blocker = Blocker(
            op and op[1],
            stage,
            elided(message),
            (f"{PurePath(error.file or name).name}:{error.line}" if error.line else None,),
            note="There is no module to search without this op, so nothing else was tried.",
        )


class MlirSource:
    """Ops of a dialect that IREE lacks are nodes too, if they are in the generic form."""

    def __init__(self, request: Request, folder: Path) -> None:
        self._request, self._is_foreign = request, request.compiler is not None
        self.inputs: list[tuple[str, list[str | None]]] = []
        try:
            # The flags are for the bare compiler, which may be another than ours.
            compiler = run_pipeline(replace(request, flags=(), compiler=None), folder)
            module, self._file = compiler.module, compiler.parsed_file
            self.inputs = compiler.torch.inputs if compiler.torch else []
        except InsightError as error:
            if str(error).startswith("IREE cannot import"):
                raise NoModule(error, request.name, "import") from None
            if not str(error).startswith("Cannot parse"):
                raise
            self._file, context = request.path or str(folder / "source.mlir"), ir.Context()
            context.allow_unregistered_dialects = self._is_foreign = True
            try:
                module = compat.parse_file(self._file, context).operation
            except ir.MLIRError:
                raise NoModule(error, request.name, "parse") from None
        self.graph = self._graph_of(module)

    def pinned(self, pin: Mapping[str, int]) -> Graph | None:
        """None where the program was not exported for these sizes."""
        try:
            facts = import_torch(replace(self._request, pin={**self._request.pin, **pin}))
        except InsightError:
            return None
        return self._graph_of(ir.Module.parse(facts.bytecode, ir.Context()).operation)

    def _graph_of(self, module: ir.Operation) -> Graph:
        places = Places()

        def source_of(op: ir.Operation) -> str | None:
            for place in places.of(op.location):
                file = self._request.name if place.file == self._file else PurePath(place.file).name
                where = place.name or (f"{file}:{place.line}" if place.line else "")
                return " in ".join(filter(None, (where, place.layer))) or None
            return None

        return Graph(module, source_of, is_foreign=self._is_foreign)
