"""Copies some nodes of a graph into a module of their own, with or without their weights."""

import enum
import io
import math
import mmap
import re
from collections.abc import Iterable, Sequence

from iree.compiler import ir

from iree_insight.worker.readers import mlir
from iree_insight.worker.triage.graph import Graph, Node, is_constant
from iree_insight.worker.triage.stand_ins import MOST_SIZES, StandIns

_SIGNATURE = ("function_type", "sym_name", "sym_visibility", "arg_attrs", "res_attrs")
_ABI = ("tied_operands", "iree.abi.", "iree.reflection")
# A quantised type holds its scales.
_QUANTIZED = re.compile(rb"!quant\.uniform<(?:[^<>]|<[^<>]*>)*>")
_SCALE = re.compile(rb"\d+\.\d*(?:[eE][-+]?\d+)?")


class Weights(enum.Enum):
    """What becomes of the weights. Only the first two leave none, and may be shared."""

    ARGUMENTS = enum.auto()
    SPLATS = enum.auto()
    SMALL_ONES_KEPT = enum.auto()
    """Large ones become splats, so that the layers of a model give equal modules."""
    KEPT = enum.auto()


def with_inline_producers(graph: Graph, nodes: Iterable[Node]) -> list[Node]:
    """The nodes and those that make their sizes and lists, in the program's order."""
    found, pending = set(), list(nodes)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            inline = (value for value in node.operands if not graph.can_be_passed(value))
            pending += [graph.producer[value] for value in inline if value in graph.producer]
    return sorted(found, key=lambda node: node.id)


def extract(graph: Graph, nodes: Sequence[Node] | None, weights: Weights) -> bytes:
    """With the tags where the weights are kept, and else as bare text. None is the whole."""
    with graph.module.context, ir.Location.unknown():
        part = graph.nodes if nodes is None else with_inline_producers(graph, nodes)
        stand_ins = StandIns(() if weights is Weights.KEPT else _sizes(part))
        if nodes is None:
            module = graph.module.clone(ip=False).operation
        else:
            owner = _module_of(graph, part, stand_ins if weights is Weights.ARGUMENTS else None)
            module = owner.operation
        if weights is Weights.KEPT:
            return _with_tags(module, as_text=graph.is_foreign)
        for op in (module, *mlir.descendants(module)):
            if weights is not Weights.SMALL_ONES_KEPT or _is_large(mlir.stored_value(op)):
                stand_ins.replace_in(op)
        text = bytes(module.get_asm(binary=True, print_generic_op_form=graph.is_foreign))
        return _QUANTIZED.sub(lambda found: _SCALE.sub(b"0.75", found[0]), text)


def _is_large(value: ir.Attribute | None) -> bool:
    return mlir.holds_elements(value) and math.prod(value.type.shape) > MOST_SIZES


def _with_tags(module: ir.Operation, *, as_text: bool) -> bytes:
    """Bytecode, if LLVM will map it. What it reads instead may miss its resources' alignment."""
    stream = io.BytesIO()
    if not as_text:
        module.write_bytecode(stream)
    if stream.tell() < 4 * mmap.PAGESIZE or stream.tell() % mmap.PAGESIZE == 0:
        mlir.print_portably(module, stream := io.BytesIO())
    return stream.getvalue()


def _module_of(graph: Graph, nodes: Sequence[Node], judge: StandIns | None) -> ir.Module:
    """The constants that `judge` takes for weights become arguments."""
    module, owner = ir.Module.create(), nodes[0].owner
    _copy_attributes(graph.module, module.operation)
    for symbol in _symbols(graph, nodes):
        symbol.clone(ir.InsertionPoint(module.body))
    dialect = "func" if owner.name == "func.func" else "util"
    function = ir.Operation.create(f"{dialect}.func", regions=1, ip=ir.InsertionPoint(module.body))
    _copy_attributes(owner, function)
    block = function.regions[0].blocks.append()
    copies: dict[ir.Value, ir.Value] = {}
    with ir.InsertionPoint(block):
        for node in nodes:
            for value in node.operands:
                if value not in copies:
                    copies[value] = _operand(value, block, judge)
            copy = node.op.clone().operation
            for op in (copy, *(mlir.descendants(copy) if len(copy.regions) else ())):
                for index, value in enumerate(op.operands):
                    if value in copies:
                        op.operands[index] = copies[value]
            copies.update(zip(node.op.results, copy.results, strict=True))
        results = [copies[value] for value in _outputs(nodes)]
        ir.Operation.create(f"{dialect}.return", operands=results)
    signature = [value.type for value in block.arguments], [value.type for value in results]
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*signature))
    function.attributes["sym_name"] = ir.StringAttr.get("reproducer")
    return module


def _operand(value: ir.Value, block: ir.Block, judge: StandIns | None) -> ir.Value:
    """A copy of a constant, and an argument for anything else that comes from outside."""
    maker = mlir.producer(value)
    if maker is not None and is_constant(maker) and not (judge and judge.is_weight(maker)):
        return maker.clone().operation.results[0]
    return block.add_argument(value.type, ir.Location.unknown())


def _outputs(nodes: Sequence[Node]) -> list[ir.Value]:
    """What the rest of the model uses. A result that is dead there is dead here too."""
    inside = set(nodes)
    needed = {v for node in nodes for c in node.consumers if c not in inside for v in c.operands}
    for block in {node.op.block for node in nodes}:
        needed.update(list(block.operations)[-1].operands)
    return [
        value
        for node in nodes
        for value in node.op.results
        if mlir.spelling(value.type).startswith(("tensor<", "!torch.vtensor<", "i", "f", "bf"))
        and value in needed
    ]


def _symbols(graph: Graph, nodes: Sequence[Node]) -> list[ir.Operation]:
    """The globals and functions that the nodes need, in the module's order."""
    symbols = graph.symbols.values()
    found = {op for op in symbols if str(mlir.attribute(op, "type")) == "!hal.device"}
    pending = [node.op for node in nodes] if len(symbols) > 1 else []
    while pending:
        fresh = set(graph.symbols_used_by(pending.pop())) - found
        found |= fresh
        pending += fresh
    return [op for op in symbols if op in found]


def _copy_attributes(source: ir.Operation, target: ir.Operation) -> None:
    for index in range(len(source.attributes)):
        named = source.attributes[index]
        if not named.name.startswith((*_SIGNATURE, *_ABI)):
            target.attributes[named.name] = named.attr


def _sizes(nodes: Iterable[Node]) -> set[int]:
    """The dimensions in the types of the nodes' operands and results."""
    values = (value for node in nodes for value in (*node.operands, *node.op.results))
    spellings = " ".join({mlir.spelling(value.type) for value in values})
    return set(map(int, re.findall(r"(?<=[<\[,x])\d+(?=[x,\]])", spellings)))
