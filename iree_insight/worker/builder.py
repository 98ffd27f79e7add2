"""New ops from text, which needs none of the dialects' Python modules."""

import contextlib
import itertools
from collections.abc import Hashable, Iterator, Sequence

from iree.compiler import ir

from iree_insight.worker.readers import mlir

Operand = tuple[str, str, Sequence[Hashable]]
"""A name, a type, and a label for the loop that walks each axis. None stands for index 0."""


def tensor_text(shape: Sequence[int], element: object) -> str:
    return f"tensor<{''.join('?x' if size < 0 else f'{size}x' for size in shape)}{element}>"


def is_static(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType) and bool(value.type.has_static_shape)


def relocate(op: ir.Operation, location: ir.Location) -> None:
    for one in (op, *mlir.descendants(op)):
        one.location = location
        for block in (block for region in one.regions for block in region.blocks):
            for argument in block.arguments:
                argument.set_location(location)


class Text:
    """Ops that are still to be parsed. `last` names the result of the last one."""

    def __init__(self, *operands: ir.Value) -> None:
        self.lines: list[str] = []
        self.last = ""
        self._operands, self._numbers = [*operands], itertools.count()

    def given(self, value: ir.Value) -> str:
        """The name of a value that exists already."""
        if value not in self._operands:
            self._operands.append(value)
        return f"%in{self._operands.index(value)}"

    def add(self, op: str, *, results: int = 1) -> str:
        self.last = f"%v{next(self._numbers)}"
        self.lines.append(f"{self.last}:{results} = {op}")
        return self.last

    def index(self, number: int) -> str:
        return self.add(f"arith.constant {number} : index")

    def dimension(self, value: ir.Value, axis: int) -> str:
        return self.add(f"tensor.dim {self.given(value)}, {self.index(axis)} : {value.type}")

    def sizes(self, value: ir.Value) -> list[str]:
        """Of its dynamic axes."""
        return [self.dimension(value, n) for n, size in enumerate(value.type.shape) if size < 0]

    @contextlib.contextmanager
    def generic(self, inputs: Sequence[Operand], result: Operand) -> Iterator[list[str]]:
        """The block adds the body, given its arguments. Loops that the result lacks are reduced."""
        operands = [*inputs, result]
        labels = [one for _, _, walk in (result, *inputs) for one in walk if one is not None]
        dims = {label: f"d{n}" for n, label in enumerate(dict.fromkeys(labels))}
        walks = (", ".join(dims.get(label, "0") for label in walk) for _, _, walk in operands)
        maps = ", ".join(f"affine_map<({', '.join(dims.values())}) -> ({one})>" for one in walks)
        kinds = ", ".join('"parallel"' if label in result[2] else '"reduction"' for label in dims)
        given = ", ".join(one[0] for one in inputs) + " : " + ", ".join(one[1] for one in inputs)
        name = self.add(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
            + f" ins({given})" * bool(inputs)
            + f" outs({result[0]} : {result[1]}) {{"
        )
        arguments = [f"%a{next(self._numbers)}" for _ in operands]
        types = (ir.Type.parse(kind) for _, kind, _ in operands)
        elements = (getattr(kind, "element_type", kind) for kind in types)
        self.lines.append(f"^bb0({', '.join(map('{}: {}'.format, arguments, elements))}):")
        yield arguments
        self.lines.append(f"}} -> {result[1]}")
        self.last = name

    def insert(
        self, before: ir.Operation, *, declarations: str = "", location: ir.Location | None = None
    ) -> list[ir.Value]:
        """Gives the last op's results. `declarations` are of the symbols that the ops name."""
        arguments = ", ".join(f"%in{n}: {value.type}" for n, value in enumerate(self._operands))
        body = "\n".join(self.lines)
        module = ir.Module.parse(f"func.func @f({arguments}) {{\n{body}\nreturn\n}}{declarations}")
        block = module.body.operations[0].regions[0].blocks[0]
        for argument, value in zip(block.arguments, self._operands, strict=True):
            argument.replace_all_uses_with(value)
        ops = [view.operation for view in block.operations][:-1]
        for op in ops:
            relocate(op, location or before.location)
            op.move_before(before)
        return [*ops[-1].results]


def emit(before: ir.Operation, body: str, *operands: ir.Value, declarations: str = "") -> ir.Value:
    """Insert the ops of `body`, whose operands are `%in0`, `%in1`, …; give the last result."""
    text = Text(*operands)
    text.lines.append(body)
    return text.insert(before, declarations=declarations)[0]


def transpose(before: ir.Operation, value: ir.Value, order: Sequence[int]) -> ir.Value:
    kind = tensor_text([value.type.shape[axis] for axis in order], value.type.element_type)
    return emit(
        before,
        f"%empty = tensor.empty() : {kind}\n"
        f"%new = linalg.transpose ins(%in0 : {value.type}) outs(%empty : {kind})"
        f" permutation = {list(order)}",
        value,
    )
