"""Restates what IREE's importer lacks or gets wrong in a functional graph, in ops that it takes."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.fx import Graph, Node

from iree_insight.worker import torch_compat

_ATEN = torch.ops.aten
_LARGEST_EXPONENT = 8


def restate(functional: ExportedProgram) -> None:
    _restore_batch_norms(functional.graph)
    _restate_size_arithmetic(functional.graph)
    _widen_unsigned_bytes(functional.graph)
    _make_changed_parameters_buffers(functional)
    _clone_new_buffers(functional)
    # IREE has no type for a result such as None, and a constant costs nothing.
    results = functional.graph_signature.output_specs
    results[:] = [spec for spec in results if not isinstance(spec.arg, ConstantArgument)]


def _restore_batch_norms(graph: Graph) -> None:
    """Tracing gives an inference batch norm a form that IREE lacks. It takes the plain one."""
    for node in graph.find_nodes(op="call_function", target=torch_compat.TRACED_BATCH_NORM):
        tensors, (momentum, epsilon) = node.args[:5], node.args[5:]
        for result in [user for user in node.users if user.args[1] == 0]:
            result.target = _ATEN.batch_norm.default
            result.args = (*tensors, False, momentum, epsilon, False)
        if not node.users:
            graph.erase_node(node)


def _value(argument: Any) -> Any:
    return argument.meta.get("val") if isinstance(argument, Node) else argument


def _before(node: Node, target: Callable[..., Any], value: Any, *args: Any, **kwargs: Any) -> Node:
    """A new node at the same place in the model."""
    with node.graph.inserting_before(node):
        made = node.graph.call_function(target, args, kwargs)
    made.meta = {**node.meta, "val": value}
    made.meta.pop("tensor_meta", None)
    return made


def _restate_size_arithmetic(graph: Graph) -> None:
    """The importer takes little more than sums, products and quotients of dynamic sizes."""
    for node in list(graph.nodes):
        if node.op != "call_function" or not isinstance(
            _value(node), torch.SymInt | torch.SymFloat
        ):
            continue
        if node.target is torch.sym_float:
            node.target = _ATEN.Float.Scalar
        elif node.target in (math.trunc, torch.sym_int):
            node.target = _ATEN.Int.Scalar
        elif node.target in (torch.sym_max, torch.sym_min):
            if isinstance(_value(node), torch.SymInt):
                prim = torch.ops.prim
                node.target = prim.max.int if node.target is torch.sym_max else prim.min.int
        elif node.target in (torch.sym_sqrt, operator.pow):
            base, exponent = (*node.args, 0.5)[:2]
            node.replace_all_uses_with(_power(node, base, exponent))
            graph.erase_node(node)


def _power(node: Node, base: Any, exponent: Any) -> Node:
    """The host takes the root of a size, and its whole powers. Any other power is a tensor's."""
    value = _value(node)
    if isinstance(base, Node) and exponent in (0.5, -0.5) and base.target is _ATEN.Float.Scalar:
        root = _before(node, _ATEN.sqrt.int, value, base.args[0])
        return root if exponent > 0 else _before(node, operator.truediv, value, 1.0, root)
    if isinstance(base, Node) and exponent in range(1, _LARGEST_EXPONENT + 1):
        product = base
        for _ in range(int(exponent) - 1):
            product = _before(node, operator.mul, value, product, base)
        return product
    kind = torch.float32 if isinstance(value, torch.SymFloat) else torch.int64
    fake = next(one for one in map(_value, node.graph.nodes) if torch_compat.is_fake(one))
    scalar = fake.new_empty((), dtype=kind)
    tensor = _before(node, _ATEN.scalar_tensor.default, scalar, base, dtype=kind)
    raised = _before(node, _ATEN.pow.Tensor_Scalar, scalar, tensor, exponent)
    return _before(node, _ATEN.item.default, value, raised)


def _widen_unsigned_bytes(graph: Graph) -> None:
    """Where an op promotes a `uint8` operand by itself, IREE may take it as signed."""
    for node in list(graph.nodes):
        if not isinstance(node.target, torch_compat.OpOverload) or not _promotes(node.target):
            continue
        operands = [one for one in node.all_input_nodes if isinstance(_value(one), torch.Tensor)]
        narrow = [one for one in operands if _value(one).dtype == torch.uint8]
        if not narrow or not isinstance(_value(node), torch.Tensor):
            continue
        kind = _value(node).dtype
        if kind == torch.bool and len(node.args) == 2:  # A comparison works in its operands' type.
            kind = torch.result_type(*map(_example, node.args))
        for operand in narrow if kind not in (torch.uint8, torch.bool) else ():
            wide = _value(operand).to(kind)
            cast = _before(node, torch_compat.CONVERT, wide, operand, dtype=kind)
            node.replace_input_with(operand, cast)


def _promotes(op: Any) -> bool:
    if op.overloadpacket in (_ATEN.where, _ATEN.masked_fill):  # A byte there may be a mask.
        return False
    others = (_ATEN.sum, _ATEN.prod, _ATEN.mean, _ATEN.cumsum, _ATEN.cumprod, _ATEN.floor_divide)
    return torch.Tag.pointwise in op.tags or op.overloadpacket in others


def _example(argument: Any) -> Any:
    """What promotes as this argument does."""
    value = _value(argument)
    return {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}.get(type(value), value)


def _make_changed_parameters_buffers(functional: ExportedProgram) -> None:
    """The importer drops a parameter's new value, and stores a buffer's."""
    signature = functional.graph_signature
    changed = set(signature.parameters_to_mutate.values())
    for result in signature.output_specs:
        if result.kind is OutputKind.PARAMETER_MUTATION:
            result.kind = OutputKind.BUFFER_MUTATION
    for spec in signature.input_specs:
        if spec.kind is InputKind.PARAMETER and spec.target in changed:
            spec.kind, spec.persistent = InputKind.BUFFER, True


def _clone_new_buffers(functional: ExportedProgram) -> None:
    """The importer stores a buffer only if its new value has an op of its own."""
    graph = functional.graph
    output = graph.output_node()
    results = list(output.args[0])
    for position, spec in enumerate(functional.graph_signature.output_specs):
        if spec.kind is OutputKind.BUFFER_MUTATION:
            with graph.inserting_before(output):
                clone = graph.call_function(_ATEN.clone.default, (results[position],))
            clone.meta = dict(results[position].meta)
            results[position], spec.arg = clone, type(spec.arg)(clone.name)
    output.args = (tuple(results),)
