"""What a linked kernel says of itself, since an analysis cannot read its compiled code."""

from collections.abc import Iterator

from iree.compiler import ir
from msgspec.structs import replace

from iree_insight.linked.expression import Buffer, find, walk
from iree_insight.linked.index import Index, Size, points
from iree_insight.linked.kernel import Kernel
from iree_insight.program.linked import LinkedBuffer, LinkedLayer
from iree_insight.program.schema import Count, TensorOp
from iree_insight.worker.linking.layers import Layer
from iree_insight.worker.linking.reading import Model, extents_of
from iree_insight.worker.linking.roles import JOINS
from iree_insight.worker.readers import mlir, work


class Description:
    """`sizes` has every size that the layer depends on. A `Count` names them by position.

    Its work is that of the model's own ops, whatever algorithm the kernel uses.
    """

    def __init__(self, layer: Layer, model: Model) -> None:
        self._layer, self._model, self.sizes = layer, model, list[Size]()
        self._nodes = [*walk(value for nest in layer.nests for value in nest.values)]
        self._ops = tuple(one for op in layer.ops for one in self._tensor_ops(op))
        loops = [loop for nest in layer.nests for loop in nest.loops]
        loops += [loop for node in self._nodes for loop in node.bound]
        indices = [index for node in self._nodes for index in node.indices]
        indices += [store.offset for nest in layer.nests for store in nest.stores]
        buffers = [node.buffer for node in self._nodes if node.op == "load"]
        buffers += [place.buffer for place in layer.results.values()]
        for index in (*indices, *(loop.extent for loop in loops), *(one.count for one in buffers)):
            for atom in index.atoms():
                if isinstance(atom, Size) and not atom.is_local:
                    self._position(atom)
        for buffer in buffers:
            self._count(buffer.count)

    @property
    def name(self) -> str:
        """As IREE names a dispatch: its kind, and the loops of its largest op."""
        shapes = [[*op.parallel, *op.reduction] for op in self._ops]
        loops = max(shapes, key=lambda one: (len(one), sum(n.factor for n in one if n)), default=[])
        sizes = [str(one.factor) if one and not one.values else "D" for one in loops]
        shape = "x".join(size for size in sizes if size != "1")
        return "_".join(filter(None, ("linked", self._layer.kind, shape)))

    def of(self, kernel: Kernel, implementation: str) -> LinkedLayer:
        buffers = (
            LinkedBuffer(
                one.dtype, self._count(one.count), self._touched(one), one in kernel.outputs
            )
            for one in (*kernel.inputs, *kernel.outputs)
        )
        names = (node.op.partition(" ")[0] for node in self._nodes if "." in node.op)
        return LinkedLayer(
            self._layer.key,
            self._layer.kind,
            implementation,
            self._ops,
            tuple(buffers),
            tuple(dict.fromkeys(names)),
            kernel.product_share,
        )

    def _touched(self, buffer: Buffer) -> Count:
        """Less than all of it, where a slice or a table's rows are read."""
        own = [one for one in find("load", self._nodes) if one.buffer is buffer]
        counts = [(points(one.loops) * self._layer.repeats).constant for one in own]
        known = [count for count in counts if count is not None]
        return Count(sum(known)) if own and len(known) == len(own) else self._count(buffer.count)

    def _tensor_ops(self, op: ir.Operation) -> Iterator[TensorOp]:
        model, repeats = self._model, self._layer.repeats
        if op.name == "linalg.generic":
            extents = extents_of(model.roles.generic(op), model.shapes)
            found = work.structured(op, [*map(self._count, extents)])
        else:  # A join does no arithmetic, and a selection compares each element once.
            shape = tuple(map(self._count, model.shapes.of(op.results[0])))
            is_join, tensor = op.name in JOINS, mlir.tensor_type(op.results[0].type)
            kind, dtype = "elementwise" if is_join else "reduction", tensor.dtype if tensor else ""
            found = TensorOp(op.name, kind, dtype, int(not is_join), shape)
        if repeats != 1:
            found = replace(found, reduction=(*found.reduction, self._count(repeats)))
        yield found

    def _count(self, index: Index) -> Count:
        match index.terms:
            case [(atoms, factor)] if factor > 0 and all(isinstance(one, Size) for one in atoms):
                return Count(
                    factor, tuple(self._position(one) for one in atoms if isinstance(one, Size))
                )
            case []:
                return Count(0)
        return Count(1, (self._position(self._model.shapes.size(index)),))

    def _position(self, size: Size) -> int:
        if size not in self.sizes:
            self.sizes.append(size)
        return self.sizes.index(size)
