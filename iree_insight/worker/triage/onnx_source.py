"""An ONNX model as a graph for triage, less the nodes that had to be cut out of it."""

import copy
from collections.abc import Iterable, Mapping
from pathlib import Path

from iree.compiler import ir
from msgspec.structs import replace

from iree_insight.errors import InsightError
from iree_insight.program.triage import Blocker
from iree_insight.toolchain.jobs import announce
from iree_insight.toolchain.request import Request
from iree_insight.worker.importers import onnx_model
from iree_insight.worker.importers.onnx_quantized import expand_quantized_ops
from iree_insight.worker.locations import Places
from iree_insight.worker.triage import onnx_nodes
from iree_insight.worker.triage.graph import Graph, Node


class OnnxSource:
    """`refused` has what the importer cannot take."""

    def __init__(self, request: Request, context: ir.Context, folder: Path) -> None:
        announce("reading the source")
        self._request, self._context, self._folder = request, context, folder
        self._cuts: list[set[str | None]] = []
        self.refused: list[Blocker] = []
        self._assumed: dict[str, str] = {}
        self._model, self._tensors = onnx_model.read_onnx(request, context)
        self.inputs = onnx_model.named_inputs(self._model.graph)
        self.data_files = tuple(self._tensors.files)
        try:
            self._ready = self._import()
        except InsightError:
            announce("importing each node")
            onnx_model.name_nodes(self._model)
            expand_quantized_ops(self._model)
            self.refused += onnx_nodes.refused_nodes(self._model, self._tensors, context, folder)
            if not self.refused:
                raise
            self.remove({name for blocker in self.refused for name in blocker.sources})

    def graph(self) -> Graph:
        return self._ready

    def assumption(self, nodes: Iterable[Node]) -> str | None:
        """What to say of a failure of these nodes, if their types follow from an assumed one."""
        origin = next(filter(None, (self._assumed.get(node.source or "") for node in nodes)), None)
        return origin and f"Found with an assumed type for the result of {origin}."

    def cut(self, nodes: Iterable[Node]) -> bool:
        """Takes these nodes out. It is False where they lie in a subgraph, and so cannot be."""
        names = {node.source for node in nodes if node.parent is None}
        if names:
            self._cuts.append(names)
            self.remove(names)
        return bool(names)

    def pinned(self, pin: Mapping[str, int]) -> Graph | None:
        """None where the model cannot be imported with these sizes."""
        request = replace(self._request, pin={**self._request.pin, **pin})
        try:
            other = OnnxSource(request, self._context, self._folder)
            for names in self._cuts:
                other.remove(names)
        except InsightError:
            return None
        self._pinned = other  # Its tensors are the graph's.
        return other.graph()

    def remove(self, names: set[str | None]) -> None:
        self._model, assumed = onnx_nodes.without(self._model, names)
        self._assumed |= assumed
        self._ready = self._import()

    def _import(self) -> Graph:
        name, places = self._request.name, Places()
        model = onnx_model.prepare(copy.deepcopy(self._model), name)
        module = onnx_model.convert(model, self._tensors, self._context, name)
        self._model = model
        return Graph(
            module.operation,
            lambda op: next((place.name for place in places.of(op.location)), None),
            onnx_nodes.rankless(model),
            is_foreign=self._request.compiler is not None,
        )
