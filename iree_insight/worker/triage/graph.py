"""A source module as a dataflow graph, whose nodes can be told apart in the compiler's errors."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

from iree.compiler import ir

from iree_insight.worker.readers import mlir

_TAG = "triage:"
_OWNERS = (*mlir.FUNCTIONS, "util.initializer")


@dataclass(eq=False)
class Node:
    """An op that is no constant. `operands` include the values that its regions capture.

    `key` is the same for this node in another import of the model.
    """

    id: int
    op: ir.Operation
    owner: ir.Operation
    label: str
    source: str | None
    operands: list[ir.Value]
    parent: "Node | None"
    bodies: list[list["Node"]] = field(default_factory=list)
    producers: list["Node"] = field(default_factory=list)
    consumers: list["Node"] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, str | None]:
        return self.label, self.source


def is_constant(op: ir.Operation) -> bool:
    if len(op.operands) or len(op.regions):
        return False
    return "constant" in mlir.label(op).lower() or op.name.endswith(".literal")


class Graph:
    """Each node's location is replaced by a tag, after `source_of` has made a label of it.

    `rankless` has the label and the number of each result that was imported with a made-up rank.
    One that `is_foreign` is for another compiler or has unknown ops, so bytecode will not do.
    """

    def __init__(
        self,
        module: ir.Operation,
        source_of: Callable[[ir.Operation], str | None],
        rankless: Collection[tuple[str | None, int]] = (),
        *,
        is_foreign: bool,
    ) -> None:
        self.module, self.is_foreign = module, is_foreign
        self.nodes: list[Node] = []
        self.producer: dict[ir.Value, Node] = {}
        self.untyped: set[ir.Value] = set()
        self.symbols = {mlir.text(op, "sym_name"): op for op in mlir.children(module)}
        self._source_of, self._rankless = source_of, rankless
        self._functions = {
            op: self._bodies(op, op, None) for op in mlir.children(module) if op.name in _OWNERS
        }
        for node in self.nodes:
            found = (self.producer.get(value) for value in node.operands)
            node.producers = [*dict.fromkeys(filter(None, found))]
            for producer in node.producers:
                producer.consumers.append(node)
            for callee in self.symbols_used_by(node.op):
                node.bodies += self._functions.get(callee, [])

    def entry_bodies(self) -> list[list[Node]]:
        """The blocks of the public functions and the initializers."""
        return [
            body
            for op, bodies in self._functions.items()
            if mlir.text(op, "sym_visibility") != "private"
            for body in bodies
        ]

    def symbols_used_by(self, op: ir.Operation) -> Iterator[ir.Operation]:
        for each in (op, *(mlir.descendants(op) if len(op.regions) else ())):
            for index in range(len(each.attributes)):
                value = each.attributes[index].attr
                for item in value if isinstance(value, ir.ArrayAttr) else [value]:
                    if isinstance(item, ir.FlatSymbolRefAttr | ir.SymbolRefAttr):
                        name = item.value if isinstance(item.value, str) else item.value[0]
                        if name in self.symbols:
                            yield self.symbols[name]

    def can_be_passed(self, value: ir.Value) -> bool:
        """Whether an argument can stand for the value. Lists and sizes only make sense inline."""
        is_tensor = mlir.spelling(value.type).startswith(("tensor<", "!torch.vtensor<"))
        return is_tensor and value not in self.untyped

    def has_untyped_result(self, node: Node) -> bool:
        return any(value in self.untyped and any(value.uses) for value in node.op.results)

    def named_in(self, text: str) -> list[Node]:
        """The nodes whose tags are in the text, each followed by the nodes that hold it."""
        found = []
        for id in re.findall(rf"{_TAG}(\d+)", text):
            node: Node | None = self.nodes[int(id)]
            while node is not None:
                found.append(node)
                node = node.parent
        return [*dict.fromkeys(found)]

    def _bodies(
        self, op: ir.Operation, owner: ir.Operation, parent: Node | None
    ) -> list[list[Node]]:
        """A block of scalar ops, as that of a `linalg.generic`, is a part of its op."""
        bodies = []
        for block in (block for region in op.regions for block in region.blocks):
            ops = [child.operation for child in block.operations][:-1]
            if parent is None or any(mlir.is_tensor(v.type) for one in ops for v in one.results):
                bodies.append([self._node(o, owner, parent) for o in ops if not is_constant(o)])
        return bodies

    def _node(self, op: ir.Operation, owner: ir.Operation, parent: Node | None) -> Node:
        inner = mlir.descendants(op) if len(op.regions) else []
        source = self._source_of(op)
        node = Node(
            len(self.nodes), op, owner, mlir.label(op), source, _operands(op, inner), parent
        )
        self.nodes.append(node)
        node.bodies = self._bodies(op, owner, node)
        tag = ir.Location.name(f"{_TAG}{node.id}", context=op.context)
        for each in (op, *inner):
            if _TAG not in str(each.location):
                each.location = tag
        for number, value in enumerate(op.results):
            self.producer[value] = node
            no_type = op.name == "torch.operator" and mlir.spelling(value.type) == "!torch.none"
            if no_type or (source, number) in self._rankless:
                self.untyped.add(value)
        return node


def _operands(op: ir.Operation, inner: list[ir.Operation]) -> list[ir.Value]:
    blocks = (block for one in (op, *inner) for region in one.regions for block in region.blocks)
    own = {value for block in blocks for value in block.arguments}
    own.update(value for one in inner for value in one.results)
    return [*dict.fromkeys(v for one in (op, *inner) for v in one.operands if v not in own)]


def near(
    start: Iterable[Node], among: Collection[Node], steps: int | None, *, way: str = "both"
) -> list[Node]:
    """Those within so many steps, in the program's order. `way` may be "up" or "down"."""
    found = set(start)
    frontier = set(found)
    while frontier and steps != 0:
        above = {one for node in frontier for one in node.producers if way != "down"}
        below = {one for node in frontier for one in node.consumers if way != "up"}
        frontier = {one for one in above | below if one in among} - found
        found |= frontier
        steps = None if steps is None else steps - 1
    return sorted(found, key=lambda node: node.id)
