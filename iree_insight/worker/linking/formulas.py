"""A kernel's own constants, such as packed weights, as IR that const-eval then stores."""

import functools
import struct
from collections.abc import Callable

from iree.compiler import ir

from iree_insight.linked.expression import Buffer, Formula, Guards, Node, find
from iree_insight.linked.index import Index, Loop
from iree_insight.worker.builder import Text, tensor_text
from iree_insight.worker.linking.shapes import written

_CASTS = ("arith.ext", "arith.trunc", "arith.sitofp", "arith.uitofp", "arith.fpto")


def write_constant(buffer: Buffer, text: Text, value_of: Callable[[Buffer], ir.Value]) -> None:
    """The last op that it adds gives the buffer."""
    if isinstance(buffer.content, Formula):
        _write_formula(buffer.content, text, value_of)
    else:
        numbers = ", ".join(_literal(number, buffer.dtype) for number in buffer.content or ())
        kind = tensor_text([buffer.count.nominal], buffer.dtype)
        text.add(f"arith.constant dense<[{numbers}]> : {kind}")


def _literal(number: float, dtype: str) -> str:
    if dtype in ("f16", "bf16"):
        return "0.0"
    return f"0x{struct.pack('>f', number).hex()}" if dtype == "f32" else str(int(number))


def _write_formula(formula: Formula, text: Text, value_of: Callable[[Buffer], ir.Value]) -> None:
    loops, value = formula
    term, summed = (value.args[0], value.bound) if value.op == "reduce" else (value, ())
    tables = {}
    for buffer in dict.fromkeys(one.buffer for one in find("load", [term])):
        source, kind = value_of(buffer), tensor_text([buffer.count.nominal], buffer.dtype)
        name = text.given(source)
        if source.type.rank > 1:
            axes = [*range(source.type.rank)]
            name = text.add(f"tensor.collapse_shape {name} [{axes}] : {source.type} into {kind}")
        tables[buffer] = name, kind if source.type.rank else str(source.type)
    kind = tensor_text([loop.extent.nominal for loop in loops], value.dtype)
    result = text.add(f"tensor.empty() : {kind}")
    inputs = []
    if summed:  # An operand that is never read gives the summed loops their extents.
        zero = text.add(f"arith.constant {_literal(0, value.dtype)} : {value.dtype}")
        result = text.add(
            f"linalg.fill ins({zero} : {value.dtype}) outs({result} : {kind}) -> {kind}"
        )
        window = tensor_text([loop.extent.nominal for loop in summed], value.dtype)
        inputs = [(text.add(f"tensor.empty() : {window}"), window, summed)]
    with text.generic(inputs, (result, kind, loops)) as arguments:
        element = _Body(text, [*loops, *summed], tables).value(term)
        if summed:
            element = text.add(f"{value.detail} {arguments[-1]}, {element} : {value.dtype}")
        text.lines.append(f"linalg.yield {element} : {value.dtype}")


class _Body:
    def __init__(
        self, text: Text, loops: list[Loop], tables: dict[Buffer, tuple[str, str]]
    ) -> None:
        self._text, self._tables = text, tables
        self._loops = {loop: text.add(f"linalg.index {n} : index") for n, loop in enumerate(loops)}
        self.value = functools.cache(self._value)

    def _index(self, index: Index) -> str:
        def name_of(atom: object) -> str:
            if isinstance(atom, Node):
                return self._text.add(
                    f"arith.index_cast {self.value(atom)} : {atom.dtype} to index"
                )
            assert isinstance(atom, Loop)
            return self._loops[atom]

        return written(index, self._text, name_of)

    def _holds(self, guards: Guards) -> str:
        add, zero = self._text.add, self._text.index(0)
        tests = [add(f"arith.cmpi sge, {self._index(one)}, {zero} : index") for one in guards]
        return functools.reduce(lambda a, b: add(f"arith.andi {a}, {b} : i1"), tests)

    def _value(self, node: Node) -> str:
        add, dtype = self._text.add, node.dtype
        if node.op == "constant":
            assert isinstance(node.detail, int | float)
            return add(f"arith.constant {_literal(node.detail, dtype)} : {dtype}")
        if node.op == "holds":
            return self._holds(node.guards)
        if node.op == "index":
            return add(f"arith.index_cast {self._index(node.offset)} : index to {dtype}")
        if node.op == "load":
            return self._load(node)
        op, _, predicate = node.op.partition(" ")
        operands = ", ".join(filter(None, [predicate, *map(self.value, node.args)]))
        source = node.args[-1].dtype
        return add(f"{op} {operands} : {source}" + f" to {dtype}" * op.startswith(_CASTS))

    def _load(self, node: Node) -> str:
        add, (table, kind) = self._text.add, self._tables[node.buffer]
        offset = self._index(node.offset) if "x" in kind else ""
        if not (node.guards and offset):
            return add(f"tensor.extract {table}[{offset}] : {kind}")
        inside = self._holds(node.guards)
        offset = add(f"arith.select {inside}, {offset}, {self._text.index(0)} : index")
        element = add(f"tensor.extract {table}[{offset}] : {kind}")
        zero = add(f"arith.constant {_literal(0, node.dtype)} : {node.dtype}")
        return add(f"arith.select {inside}, {element}, {zero} : {node.dtype}")
