"""The model's nodes that were fused into each dispatch.

A dispatch keeps only its root's location, and equal kernels are merged at `flow`. So the bodies
are read just before that, and each dispatch carries a number in its location from then on.
"""

from collections.abc import Iterator

from iree.compiler import ir

from iree_insight.program.schema import Origin
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.origins import Origins

_TAG = "fusion:"
_COMPUTING = ("linalg.", "iree_linalg_ext.", "tensor.pad", "tensor.concat", "scf.")
# CSE shares these between dispatches, so their location is that of any one user.
_SHARED = ("linalg.fill", "linalg.index", "arith.constant")


class Fusions:
    """Another compiler never sees our tags, so its dispatches are told apart `by_place`."""

    def __init__(self, origins: Origins, *, by_place: bool = False) -> None:
        self._origins, self._by_place = origins, by_place
        self._at: dict[tuple[Origin, ...], set[tuple[Origin, ...]]] = {}
        self._nodes: list[tuple[Origin, ...]] = []

    def read(self, module: ir.Operation) -> None:
        """Tags each dispatch. The places that its location names stay as they are."""
        each, bodies, places = self._origins.each, [], []
        for dispatch in mlir.descendants(module, "flow.dispatch.workgroups"):
            places.append(each([dispatch]))
            ops = [*_computing(dispatch), dispatch]
            bodies.append((each(ops), each(op for op in ops if op.name != "linalg.generic")))
            tag = ir.StringAttr.get(f"{_TAG}{len(bodies) - 1}", module.context)
            dispatch.location = ir.Location.fused([dispatch.location], tag, module.context)
        # A broadcast that is cloned into a consumer has the place of the node that it broadcasts.
        computed = {node for _, own in bodies for node in own}
        self._nodes = [
            tuple(node for node in named if node in own or node not in computed)
            for named, own in bodies
        ]
        for place, nodes in zip(places, self._nodes, strict=True) if self._by_place else ():
            self._at.setdefault(place, set()).add(nodes)

    def of(self, command: ir.Operation) -> tuple[Origin, ...]:
        """A copy, a fill, or a dispatch that was formed before this compile has only its own."""
        if command.name in ("stream.cmd.dispatch", "flow.dispatch"):
            location = command.location
            tag = location.metadata if isinstance(location, ir.FusedLoc) else None
            tag = None if tag is None else tag.maybe_downcast()
            if isinstance(tag, ir.StringAttr) and tag.value.startswith(_TAG):
                return self._nodes[int(tag.value.removeprefix(_TAG))]
            if self._at and len(found := self._at.get(self._origins.each([command]), ())) == 1:
                return next(iter(found))
        return self._origins.each([command])


def _computing(dispatch: ir.Operation) -> Iterator[ir.Operation]:
    """Fusion moves scalar ops from one `linalg.generic` to another, and they keep their places."""
    for op in mlir.children(dispatch):
        if op.name.startswith(_COMPUTING) and op.name not in _SHARED:
            for inner in mlir.descendants(op):
                if inner.name not in _SHARED and not inner.name.endswith(".yield"):
                    yield inner
            yield op
