"""The job that writes every rival kernel for some of a model's layers."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
from iree.compiler import ir

from iree_insight.linked.expression import BYTES
from iree_insight.linked.trial import Rival, Rivals, Sizes
from iree_insight.toolchain.jobs import announce
from iree_insight.toolchain.request import Request
from iree_insight.worker.jobs.linked_sources import planned
from iree_insight.worker.linking.layers import Layer
from iree_insight.worker.linking.planning import Plan
from iree_insight.worker.pipeline import Hook, Observer, Point, run_pipeline


class _RivalWriter(Observer):
    rivals: Rivals

    def __init__(self, wanted: Mapping[str, list[Sizes]]) -> None:
        self._wanted = wanted

    def hooks(self) -> Mapping[Point, Hook]:
        return {Point.SOURCE: self._write}

    def _write(self, module: ir.Operation) -> None:
        announce("writing rival kernels")
        with planned(self.compiler) as plan:
            layers = {chosen.symbol: layer for layer, chosen in reversed(plan.kernels.items())}
            found = {
                symbol: [*self._rivals(plan, layers[symbol], sizes)]
                for symbol, sizes in self._wanted.items()
            }
        self.rivals = Rivals(plan.model.cpu, found)

    def _rivals(self, plan: Plan, layer: Layer, calls: list[Sizes]) -> Iterator[Rival]:
        for name, implementation in layer.rivals().items():
            kernel = plan.kernel(layer, implementation)
            values: list[dict[object, int]] = [
                dict(zip(kernel.sizes, sizes, strict=True)) for sizes in calls
            ]
            sizes = [
                max(one.count.value(own.__getitem__) for own in values) * BYTES[one.dtype]
                for one in (*kernel.inputs, *kernel.results)
            ]
            yield Rival(name, kernel.source, kernel.signature, sizes, len(kernel.inputs))


def write_rivals(payload: tuple[Request, dict[str, list[Sizes]]], folder: Path) -> bytes:
    """The payload has, by a linked kernel's symbol, its sizes in each call. Gives `Rivals`."""
    request, wanted = payload
    run_pipeline(request, folder, writer := _RivalWriter(wanted))
    return msgspec.msgpack.encode(writer.rivals)
