"""The value of one element of a layer's result, as a graph of scalar operations.

An operation has the name of its MLIR op. Equal expressions are equal, so common parts are shared.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import xxhash

from iree_insight.linked.index import Atom, Computed, Index, Loop, Size, Substitution, points

Guards = tuple[Index, ...]
"""They hold where none of them is negative."""

BYTES = {"i1": 1, "i8": 1, "i16": 2, "f16": 2, "bf16": 2, "i32": 4, "f32": 4, "i64": 8}
_CASTS_OF_CONSTANTS = {"arith.sitofp": float, "arith.extsi": int, "arith.trunci": int}


class Formula(NamedTuple):
    """A constant with one element for each point of its loops, which the compile evaluates."""

    loops: tuple[Loop, ...]
    value: "Node"


@dataclass(frozen=True, eq=False)
class Buffer:
    """`count` elements. A constant that is not the model's own has its `content`."""

    name: str
    dtype: str
    count: Index
    is_constant: bool = False
    content: Formula | tuple[float, ...] | None = None


class Node(Computed):
    """Besides MLIR's ops, `op` is one of these.

    - `constant`: the number in `detail`.
    - `load`: the element of the buffer `detail` at `offset`, or 0 where its `guards` do not hold.
    - `index`: its `offset` as a number.
    - `holds`: whether its `guards` do.
    - `reduce`: its arguments at each point of the `bound` loops, combined by the op `detail`.
    - `variable`: the C++ variable `detail`, which changes with the loops in `offset`.
    """

    def __init__(
        self,
        op: str,
        dtype: str,
        args: Sequence["Node"] = (),
        *,
        detail: Buffer | str | float = "",
        offset: Index | None = None,
        guards: Guards = (),
        bound: Sequence[Loop] = (),
    ) -> None:
        self.op, self.dtype, self.args, self.detail = op, dtype, tuple(args), detail
        self.offset, self.guards, self.bound = offset or Index(), guards, tuple(bound)
        parts: list[Node | Index] = [*args, self.offset, *guards]
        name = detail.name if isinstance(detail, Buffer) else repr(detail)
        keys = (op, dtype, name, *(one.key for one in parts), *(loop.key for loop in bound))
        self.key = xxhash.xxh3_64_hexdigest("|".join(keys).encode())
        self.loops = frozenset[Loop]().union(*(one.loops for one in parts)).difference(bound)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def buffer(self) -> Buffer:
        assert isinstance(self.detail, Buffer)
        return self.detail

    @property
    def indices(self) -> tuple[Index, ...]:
        return self.offset, *self.guards

    @property
    def operands(self) -> list["Node"]:
        """Its arguments, and the computed values in its indices."""
        atoms = (atom for index in self.indices for atom in index.atoms())
        return [*self.args, *(atom for atom in atoms if isinstance(atom, Node))]

    @property
    def is_constant(self) -> bool:
        """Whether the compile can evaluate it."""
        return not any(
            one.op == "variable"
            or (one.op == "load" and not one.buffer.is_constant)
            or any(isinstance(atom, Size) for index in one.indices for atom in index.atoms())
            or any(loop.extent.constant is None for loop in (*one.loops, *one.bound))
            for one in walk([self])
        )

    def is_number(self, number: float) -> bool:
        return self.op == "constant" and self.detail == number

    def substituted(self, values: Substitution) -> "Node":
        return Rebuilder(values)(self)


def constant(number: float, dtype: str) -> Node:
    return Node("constant", dtype, detail=float(number) if dtype == "f32" else int(number))


def undecided(guards: Iterable[Index]) -> Guards | None:
    """Those that hold at some points only. None if one of them never holds."""
    left = tuple(dict.fromkeys(one for one in guards if not one.is_not_negative))
    return None if any((one * -1 - 1).is_not_negative for one in left) else left


def load(buffer: Buffer, offset: Index, guards: Guards = (), *, needed_where: Guards = ()) -> Node:
    """It is 0 outside its `guards`. Outside `needed_where` it may be anything, but must be safe."""
    if offset.is_not_negative and (buffer.count - 1 - offset).is_not_negative:
        needed_where = tuple(one for one in needed_where if one.loops & offset.loops)
    if (left := undecided((*guards, *needed_where))) is None:
        return constant(0, buffer.dtype)
    return Node("load", buffer.dtype, detail=buffer, offset=offset, guards=left)


def holds(guards: Guards) -> Node:
    left = undecided(guards)
    return Node("holds", "i1", guards=left) if left else constant(left is not None, "i1")


def apply(op: str, dtype: str, *args: Node) -> Node:
    first = args[0]
    if op in _CASTS_OF_CONSTANTS and first.op == "constant" and "i1" not in (first.dtype, dtype):
        assert isinstance(first.detail, int)
        half = 1 << 8 * BYTES[dtype] - 1
        number = (first.detail + half) % (2 * half) - half if op == "arith.trunci" else first.detail
        return constant(_CASTS_OF_CONSTANTS[op](number), dtype)
    if op in ("arith.subi", "arith.addi") and args[1].is_number(0):
        return first
    if op == "arith.select":
        _, chosen, other = args
        if first.op == "constant" or chosen == other:
            return chosen if first.detail else other
        gives_zero = chosen.op == "load" and {*first.guards} <= {*chosen.guards}
        if first.op == "holds" and gives_zero and other.is_number(0):
            return chosen
    return Node(op, dtype, args)


def where(guards: Guards, inside: Node, outside: Node) -> Node:
    return apply("arith.select", inside.dtype, holds(guards), inside, outside)


def reduce(op: str, bound: Sequence[Loop], *terms: Node) -> Node:
    return Node("reduce", terms[0].dtype, terms, detail=op, bound=bound)


def variable(name: str, dtype: str, loops: Iterable[Loop]) -> Node:
    return Node("variable", dtype, detail=name, offset=sum((one.index for one in loops), Index()))


def walk(roots: Iterable[Node], stops: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Each node once. What lies below a node that `stops` is not visited through it."""
    pending, seen = [*roots][::-1], set[Node]()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            yield node
            pending += [] if stops and stops(node) else node.operands[::-1]


def find(op: str, roots: Iterable[Node]) -> list[Node]:
    return [node for node in walk(roots) if node.op == op]


def widest_load(roots: Iterable[Node]) -> Node | None:
    """The load that most loops move, whose layout therefore matters most."""
    return max(
        find("load", roots),
        key=lambda one: (len(one.offset.loops), not one.buffer.is_constant),
        default=None,
    )


class Rebuilder:
    """Gives an expression with other `values` for its loops, and with some nodes `replaced`.

    Its value is needed only where the `guards` hold, and its loads stay in their buffers elsewhere.
    """

    def __init__(
        self,
        values: Substitution | None = None,
        replaced: Mapping[Node, Node] | None = None,
        guards: Guards = (),
    ) -> None:
        self._values, self._done, self._guards = values or {}, dict(replaced or {}), guards

    def __call__(self, node: Node) -> Node:
        if node not in self._done:
            self._done[node] = self._rebuilt(node)
        return self._done[node]

    def index(self, index: Index) -> Index:
        def changed(atom: Atom) -> Index:
            if isinstance(atom, Loop):
                return self._values.get(atom, atom.index)
            return Index.of(self(atom) if isinstance(atom, Node) else atom)

        is_computed = any(isinstance(atom, Node) for atom in index.atoms())
        return index.mapped(changed) if is_computed else index.substituted(self._values)

    def _rebuilt(self, node: Node) -> Node:
        args, offset = [*map(self, node.args)], self.index(node.offset)
        guards = tuple(map(self.index, node.guards))
        match node.op:
            case "constant":
                return node
            case "load":
                return load(node.buffer, offset, guards, needed_where=self._guards)
            case "holds":
                return holds(guards)
            case "index" | "variable":
                return Node(node.op, node.dtype, detail=node.detail, offset=offset)
            case "reduce":
                parts = (self.index(loop.index).loops for loop in node.bound)
                loops = (loop for part in parts for loop in sorted(part, key=lambda one: one.key))
                return reduce(str(node.detail), [*dict.fromkeys(loops)], *args)
        return apply(node.op, node.dtype, *args)


def evaluated_ahead(loops: Sequence[Loop], value: Node) -> Buffer:
    """The buffer of a `Formula`. Equal formulas have one name."""
    digest = xxhash.xxh3_64_intdigest("|".join([value.key, *(one.key for one in loops)]).encode())
    return Buffer(f"tensor{digest}", value.dtype, points(loops), True, Formula(tuple(loops), value))
