"""Frames of what the module stores, and of what const-eval made it from."""

from collections import Counter

import pandas as pd

from iree_insight.derived import derived
from iree_insight.frames.sources import SOURCE_COLUMNS, sources_of
from iree_insight.frames.tables import frame
from iree_insight.interpret import work
from iree_insight.program.schema import Constant, Expression, Input, Program
from iree_insight.program.types import TensorType

PADDING_LAYER = "(padding)"
_CONSTANT_COLUMNS = {
    "name": str,
    "kind": str,
    "dtype": str,
    "shape": tuple,
    "bytes": int,
    "growth_bytes": int,
    "splat": bool,
    "layer": str,
    **SOURCE_COLUMNS,
}
_EXPRESSION_COLUMNS = {
    "name": str,
    "status": str,
    "reason": str,
    "inputs": str,
    "ops": str,
    "input_dtype": str,
    "dtype": str,
    "shape": tuple,
    "input_bytes": int,
    "bytes": int,
    "growth_bytes": int,
    "splat": bool,
    "consumers": str,
    "layer": str,
    **SOURCE_COLUMNS,
}


def _stored(tensor: TensorType, splat: bool) -> int | None:
    return 0 if splat else tensor.bytes


def _own_bytes(expression: Expression) -> int | None:
    return 0 if expression.splat else expression.bytes


def input_bytes(expression: Expression) -> int | None:
    return work.total(_stored(source.type, source.splat) for source in expression.inputs)


def growth(expression: Expression) -> int | None:
    made, given = _own_bytes(expression), input_bytes(expression)
    return None if made is None or given is None else made - given


def main_input(expression: Expression) -> Input | None:
    """The largest input, which the result stands in for."""
    return max(expression.inputs, key=lambda i: (not i.splat, i.type.bytes or 0), default=None)


def is_rearranged(expression: Expression) -> bool:
    """Whether it only moves elements about, as a transpose or a slice does."""
    return not any(op.startswith(("arith.", "math.", "linalg.mat")) for op in expression.ops)


class ConstantIndex:
    """The names of a program's constants and expressions, and the weights that they came from.

    Names are unique, and an expression has the same name as the constant that it became.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self._taken: Counter[str] = Counter()
        plain = {
            index: self._unique(self._plain_name(c))
            for index, c in enumerate(program.constants)
            if c.expression is None
        }
        self.expression_names = [self._unique(self._name(e)) for e in program.expressions]
        first: set[int] = set()
        self.constant_names = []
        for index, constant in enumerate(program.constants):
            name = (
                plain[index]
                if constant.expression is None
                else self.expression_names[constant.expression]
            )
            self.constant_names.append(self._unique(name) if constant.expression in first else name)
            if constant.expression is not None:
                first.add(constant.expression)

    def _unique(self, name: str) -> str:
        self._taken[name] += 1
        return name if self._taken[name] == 1 else self._unique(f"{name} #{self._taken[name]}")

    def _plain_name(self, constant: Constant) -> str:
        weight = None if constant.weight is None else self.program.weights[constant.weight]
        return constant.symbol if weight is None or weight.narrowed else weight.name

    def _name(self, expression: Expression) -> str:
        weight = self.root(expression)
        if weight is None or not expression.symbol.startswith("__hoisted"):
            return expression.symbol
        how = "folded" if expression.folded else "at start-up"
        return f"{self.program.weights[weight].name} ({how})"

    def root(self, expression: Expression) -> int | None:
        """The source weight at the start of the chain of main inputs."""
        source = main_input(expression)
        while source is not None and source.expression is not None:
            source = main_input(self.program.expressions[source.expression])
        return None if source is None else source.weight

    def weight_of(self, constant: Constant) -> int | None:
        if constant.expression is None:
            return constant.weight
        return self.root(self.program.expressions[constant.expression])

    def layer(self, origin: int, weight: int | None) -> str:
        own = self.program.origins[origin].layer
        return sources_of(self.program).layers[
            origin if own or weight is None else self.program.weights[weight].origin
        ]


@derived
def constant_index(program: Program) -> ConstantIndex:
    return ConstantIndex(program)


@derived
def constant_frame(program: Program) -> pd.DataFrame:
    """The largest constant comes first."""
    index, sources, rows = constant_index(program), sources_of(program), []
    for name, constant in zip(index.constant_names, program.constants, strict=True):
        made = None if constant.expression is None else program.expressions[constant.expression]
        origin = made.origin if made else constant.origin
        if constant.weight is not None:
            origin = program.weights[constant.weight].origin or origin
        padding = constant.kind == "padding"
        rows.append(
            (
                *(name, constant.kind),
                *((constant.type.dtype, constant.type.shape) if constant.type else (None, None)),
                *(constant.bytes, growth(made) if made else 0, constant.splat),
                PADDING_LAYER if padding else index.layer(origin, index.weight_of(constant)),
                *sources.cells(origin),
            )
        )
    return frame(_CONSTANT_COLUMNS, sorted(rows, key=lambda row: -int(row[4] or 0)))


@derived
def const_eval_frame(program: Program) -> pd.DataFrame:
    index, sources, rows = constant_index(program), sources_of(program), []
    for name, made in zip(index.expression_names, program.expressions, strict=True):
        main = main_input(made)
        inputs = (
            source.name if source.expression is None else index.expression_names[source.expression]
            for source in sorted(made.inputs, key=lambda source: source is not main)
        )
        consumers = filter(None, (sources.labels[origin] for origin in made.consumers))
        rows.append(
            (
                *(name, "folded" if made.folded else "runtime", made.reason),
                *(", ".join(inputs), " → ".join(made.ops), main and main.type.dtype),
                *(made.type.dtype, made.type.shape, input_bytes(made)),
                *(_own_bytes(made), growth(made), made.splat),
                "; ".join(consumers),
                index.layer(made.origin, index.root(made)),
                *sources.cells(made.origin),
            )
        )
    return frame(_EXPRESSION_COLUMNS, rows)
