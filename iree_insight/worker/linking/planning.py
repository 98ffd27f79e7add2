"""A module's layers, and the kernel that each of their implementations comes to."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from iree.compiler import ir

from iree_insight.derived import derived
from iree_insight.linked.cpu import FEATURES, TRIPLES, Cpu
from iree_insight.linked.index import Index, points
from iree_insight.linked.kernel import Kernel, write_kernel
from iree_insight.linked.rivals import Implementation
from iree_insight.program.linked import LEFT_TO_IREE
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.linking.description import Description
from iree_insight.worker.linking.grouping import groups_in
from iree_insight.worker.linking.layers import Layer, layers_of, with_attention
from iree_insight.worker.linking.reading import Model
from iree_insight.worker.linking.recurrence import LOOP, recurrence_of
from iree_insight.worker.linking.top_k import SORT, top_k_of
from iree_insight.worker.readers import mlir

_DECOMPOSED = "iree_linalg_ext.quantize_affine", "iree_linalg_ext.dequantize_affine"
_GENERALIZING = "iree-codegen-decompose-softmax{use-fusion=false},linalg-generalize-named-ops"
_CONTROL_FLOW = ("scf.for", "scf.if", "scf.while")


def cpu_of(compiler: Compiler) -> Cpu | None:
    """None unless the compile has one target, and kernels can be linked into it."""
    _, *targets = compiler.devices().split("#hal.executable.target<")
    named = re.match(r'"llvm-cpu", "([\w-]+)"', targets[0]) if len(targets) == 1 else None
    if named is None or named[1] not in TRIPLES:
        return None
    listed = re.search(r'cpu_features = "([^"]*)"', targets[0])
    features = FEATURES.intersection(re.findall(r"\+([\w.]+)", listed[1] if listed else ""))
    return Cpu(named[1], tuple(sorted(features)))


def prepare(compiler: Compiler) -> None:
    """Leaves every structured op as a `linalg.generic`, and sizes in terms of the arguments'."""
    present = [name for name in _DECOMPOSED if mlir.descendants(compiler.module, name)]
    decomposing = f"iree-linalg-ext-decompose-aggregated-ops{{filter-ops={','.join(present)}}},"
    passes = decomposing * bool(present) + _GENERALIZING
    compiler.run_passes(f"util.func({passes}),resolve-shaped-type-result-dims,canonicalize,cse")


class Chosen(NamedTuple):
    symbol: str
    implementation: str
    kernel: Kernel


class Plan:
    """`chosen` names an implementation for some layers, by their keys. The others get the first.

    `used` is the part of it that names layers of this module.
    """

    def __init__(self, module: ir.Operation, cpu: Cpu, chosen: Mapping[str, str]) -> None:
        self.model, self._chosen = Model(module, cpu), chosen
        functions = [op for op in mlir.children(module) if op.name in mlir.FUNCTIONS]
        blocks = [block for op in functions for block in op.regions[0].blocks]
        excluded: set[ir.Operation] = set()
        self.used: dict[str, str] = {}
        while True:  # A layer that is left to IREE changes the layouts that the next ones read.
            self.layers = [one for block in blocks for one in self._layers(block, excluded)]
            self.used |= {one.key: chosen[one.key] for one in self.layers if one.key in chosen}
            left = [one for one in self.layers if one.ops and chosen.get(one.key) == LEFT_TO_IREE]
            if not left:
                break
            excluded.update(op for layer in left for op in (layer.anchor, *layer.ops))

    def _layers(self, block: ir.Block, excluded: Collection[ir.Operation]) -> Iterator[Layer]:
        """A layout holds within its block, so a tensor goes to any other in row-major order."""
        model, outer = self.model, self.model.places
        model.places = {}
        groups = {group.members[0]: group for group in groups_in(block, model)}
        layers, nested = list[Layer](), list[ir.Operation]()
        for op in (view.operation for view in block.operations):
            whole = {SORT: top_k_of, LOOP: recurrence_of}.get(op.name)
            if op not in excluded and whole and (layer := whole(op, model)):
                layers.append(layer)
            elif op not in excluded and op in groups:
                layers += layers_of(groups[op], model)
            elif op.name in _CONTROL_FLOW:
                nested.append(op)
        model.places = outer
        yield from with_attention(layers, model)
        for inner in (one for op in nested for region in op.regions for one in region.blocks):
            yield from self._layers(inner, excluded)

    @property
    @derived
    def kernels(self) -> dict[Layer, Chosen]:
        """Layers that come to the same code share a symbol."""
        found, symbols = {}, dict[str, str]()
        for layer in self.layers:
            rivals, name = layer.rivals(), self._chosen.get(layer.key, "")
            name = name if name in rivals else next(iter(rivals))
            kernel = self.kernel(layer, rivals[name])
            symbol = f"{Description(layer, self.model).name}_{len(symbols)}"
            found[layer] = Chosen(symbols.setdefault(kernel.function, symbol), name, kernel)
        return found

    def kernel(self, layer: Layer, implementation: Implementation) -> Kernel:
        """Every implementation of a layer takes the same sizes."""
        description = Description(layer, self.model)
        outputs = [place.buffer for place in layer.results.values()]
        sums = (one for nest in layer.nests for one in nest.reductions)
        work = sum((points([*one.loops, *one.bound]) for one in sums), Index())
        work += sum((one.count * 8 for one in outputs), Index())
        sizes = description.sizes
        return write_kernel(implementation, outputs, sizes, work.nominal, self.model.cpu, layer.key)
