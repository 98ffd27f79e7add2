"""Prints loops and expressions as C++. Each value goes into the outermost loop that it can."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from iree_insight.linked import operations
from iree_insight.linked.cpu import Cpu
from iree_insight.linked.expression import BYTES, Buffer, Guards, Node, undecided, variable
from iree_insight.linked.index import Atom, Index, Loop, Quotient, Size, flattened
from iree_insight.linked.nest import Store
from iree_insight.linked.operations import TYPES

_CACHE_LINE = 64


class Code:
    """One kernel while it is printed: what it takes, and the scratch bytes of one workgroup.

    `product_share` is the part of the layer's multiplications that its algorithm really does.
    """

    def __init__(self, cpu: Cpu) -> None:
        self.cpu, self.scratch_bytes, self.product_share = cpu, Index(), 1.0
        self.buffers: dict[str, Buffer] = {}
        self.local_names: set[str] = set()
        self.sizes: dict[Size, None] = {}
        self.body = Scope(self, None)
        self._numbers = itertools.count()

    def name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def scratch(self, dtype: str, count: Index) -> Buffer:
        buffer = Buffer(self.name("scratch"), dtype, count)
        self.in_scratch(buffer)
        return buffer

    def in_scratch(self, buffer: Buffer) -> None:
        """Gives the buffer a place in the workgroup's own memory."""
        kind, offset = storage_type(buffer.dtype), self.body.index(self.scratch_bytes)
        self.body.lines.insert(0, f"{kind} *const {buffer.name} = ({kind} *)(scratch + {offset});")
        self.local_names.add(buffer.name)
        lines = (buffer.count * BYTES[buffer.dtype]).ceil_over(_CACHE_LINE)
        self.scratch_bytes += lines * _CACHE_LINE


def storage_type(dtype: str) -> str:
    return TYPES["i8" if dtype == "i1" else dtype]


class Vector(NamedTuple):
    """A `loop` that takes `lanes` steps at once, of which the C++ variable `count` are in range."""

    loop: Loop
    lanes: int

    @property
    def number(self) -> Loop:
        return Loop(f"{self.loop.name}v", self.loop.extent.ceil_over(self.lanes))

    @property
    def lane(self) -> Loop:
        return Loop("lane", Index.of(self.lanes))

    def by_lane(self, index: Index) -> Index:
        return index.substituted({self.loop: self.number.index * self.lanes + self.lane.index})

    def varies(self, index: Index) -> bool:
        """Asked of what `by_lane` gave, where only a computed value still has the loop itself."""
        return not index.loops.isdisjoint((self.lane, self.loop))


class Scope:
    """A C++ block. No value is moved out of one that binds no loop, as a stage's does."""

    def __init__(
        self,
        code: Code,
        parent: "Scope | None",
        loops: Sequence[Loop] = (),
        vector: Vector | None = None,
    ) -> None:
        self.code, self._parent, self._loops = code, parent, frozenset(loops)
        self.vector: Vector | None = vector or (parent.vector if parent else None)
        self.lines: list[str] = []
        self._names: dict[Node, str] = {}

    def add(self, *lines: str) -> None:
        self.lines += lines

    @contextlib.contextmanager
    def block(
        self,
        opening: str = "",
        loops: Sequence[Loop] = (),
        vector: Vector | None = None,
        closing: str = "",
    ) -> Iterator["Scope"]:
        inner = Scope(self.code, self, loops, vector)
        yield inner
        self.add(f"{opening} {{".lstrip(), *(f"  {line}" for line in inner.lines), f"}}{closing}")

    def loop(
        self, loop: Loop, first: str = "0", last: str = ""
    ) -> contextlib.AbstractContextManager["Scope"]:
        name, last = loop.name, last or self.index(loop.extent)
        return self.block(f"for (long {name} = {first}; {name} < {last}; {name}++)", [loop])

    @contextlib.contextmanager
    def loops(self, loops: Sequence[Loop]) -> Iterator["Scope"]:
        with contextlib.ExitStack() as stack:
            scope = self
            for loop in loops:
                scope = stack.enter_context(scope.loop(loop))
            yield scope

    def vectors(
        self, vector: Vector, first: str = "0", last: str = ""
    ) -> contextlib.AbstractContextManager["Scope"]:
        """`first` and `last` count whole vectors."""
        extent, last = self.index(vector.loop.extent), last or self.index(vector.number.extent)
        is_whole = str(vector.loop.extent % vector.lanes == 0).lower()
        opening = (
            f"each_vector<{vector.lanes}, {is_whole}>({first}, {last}, {extent}, "
            f"[&](long {vector.number.name}, long count) INLINE"
        )
        return self.block(opening, [vector.loop], vector, ");")

    def declare(self, loops: Sequence[Loop], position: Loop) -> None:
        """Gives these nested loops their values, in the block of the loop that counts them."""
        self._loops = self._loops.union(loops)
        for loop, value in flattened(loops, position.index).items():
            self.add(f"const long {loop.name} = {self.index(value)};")

    def variable(self, name: str, dtype: str, loops: Iterable[Loop]) -> Node:
        """One that this block declares, so that nothing which uses it is moved out."""
        self._loops |= {here := Loop(name, Index.of(2))}
        return variable(name, dtype, [*loops, here])

    def index(self, index: Index) -> str:
        terms = (
            " * ".join([*map(self._atom, atoms), *([f"{n}l"] if n != 1 or not atoms else [])])
            for atoms, n in index.terms
        )
        return f"({' + '.join(terms) or 0})" if len(index.terms) != 1 else next(terms)

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Quotient):
            name = "quotient" if atom.dividend.is_not_negative else "floor_quotient"
            return f"{name}({self.index(atom.dividend)}, {self.index(atom.divisor)})"
        if isinstance(atom, Node):
            return f"{self.value(atom)}[{'lane' if self.width(atom) > 1 else 0}]"
        if isinstance(atom, Size) and not atom.is_local:
            self.code.sizes[atom] = None
        return atom.name if isinstance(atom, Loop) else atom.key

    def condition(self, guards: Guards) -> str:
        return " & ".join(f"({self.index(guard)} >= 0)" for guard in guards) or "true"

    def pointer(self, buffer: Buffer, offset: Index) -> str:
        if buffer.name not in self.code.local_names:
            self.code.buffers.setdefault(buffer.name, buffer)
        return f"({buffer.name} + {self.index(offset)})"

    def width(self, node: Node) -> int:
        return self.vector.lanes if self.vector and self.vector.loop in node.loops else 1

    def value(self, node: Node, width: int = 1) -> str:
        """The name of a vector that holds it, and has at least this `width`."""
        home = self
        while home._parent and home._loops and home._loops.isdisjoint(node.loops):
            home = home._parent
        if node.op == "variable":
            home._names[node] = str(node.detail)
        elif node not in home._names:
            text, home._names[node] = home._text(node), self.code.name("v")
            home.add(f"const auto {home._names[node]} = {text};")
        name = home._names[node]
        return f"splat<{width}>({name})" if width > self.width(node) else name

    def _text(self, node: Node) -> str:
        width = self.width(node)
        if node.op == "constant":
            assert isinstance(node.detail, int | float)
            return f"scalar({operations.literal(node.detail, node.dtype)})"
        if node.op == "load":
            return (
                f"mask(({self._load(node)} & 1) != 0)" if node.dtype == "i1" else self._load(node)
            )
        if node.op == "index":
            offset = self.index(self._by_lane(node.offset))
            return self._gather(node, f"({TYPES[node.dtype]})({offset})")
        if node.op == "holds":
            same, varying = self._guards(node.guards)
            truth = f"-int({self.condition((*same, *varying))})"
            return self._gather(node, truth) if varying else f"splat<{width}>(scalar({truth}))"
        arguments = (self.value(one, width) for one in node.args)
        return operations.call(node.op, node.dtype, node.args[0].dtype, *arguments)

    def _load(self, node: Node) -> str:
        width, offset = self.width(node), self._by_lane(node.offset)
        same, varying = self._guards(node.guards)
        start = self._start(offset) if width > 1 else None

        def address(at: Index, guards: Guards) -> str:
            pointer = self.pointer(node.buffer, at)
            return f"guarded({self.condition(guards)}, {pointer})" if guards else pointer

        if not (varying or (self.vector and self.vector.varies(offset))):
            return f"splat<{width}>(scalar(*{address(offset, same)}))"
        if start is not None and not varying:
            return f"load<{width}>({address(start, same)}, count)"
        lanes = self._gather(node, f"*{address(offset, (*same, *varying))}")
        assert self.vector is not None
        lane = self.vector.lane
        if start is None or any(guard.stride(lane) is None for guard in varying):
            return lanes
        ends = (Index(), Index.of(Size("count", is_local=True)) - 1)
        inside = tuple(guard.substituted({lane: end}) for guard in varying for end in ends)
        return f"{self.condition(inside)} ? load<{width}>({address(start, same)}, count) : {lanes}"

    def prefetch(self, load: Node) -> None:
        """The cache lines that its lanes span, which may lie outside its buffer."""
        assert self.vector is not None
        offset, lane = self._by_lane(load.offset), self.vector.lane
        start, step = offset.substituted({lane: Index()}), int(offset.nominal_stride(lane))
        for past in range(0, self.vector.lanes * step, _CACHE_LINE // BYTES[load.dtype]):
            self.add(f"__builtin_prefetch({self.pointer(load.buffer, start + past)});")

    def store(self, store: Store) -> None:
        if (guards := undecided(store.guards)) is None:
            return
        width = self.vector.lanes if self.vector else 1
        value, offset = self.value(store.value, width), self._by_lane(store.offset)
        same, varying = self._guards(guards)
        if width == 1:
            line = f"*{self.pointer(store.buffer, offset)} = {value}[0];"
        elif not varying and (start := self._start(offset)) is not None:
            line = f"store({self.pointer(store.buffer, start)}, {value}, count);"
        else:
            line = (
                f"for (long lane = 0; lane < count; lane++) if ({self.condition(varying)}) "
                f"*{self.pointer(store.buffer, offset)} = {value}[lane];"
            )
        self.add(f"if ({self.condition(same)}) {line}" if same else line)

    def _by_lane(self, index: Index) -> Index:
        return self.vector.by_lane(index) if self.vector else index

    def _start(self, offset: Index) -> Index | None:
        """The offset of the first lane, if the others follow it in memory."""
        assert self.vector is not None
        start = offset - self.vector.lane.index
        return None if self.vector.varies(start) else start

    def _guards(self, guards: Guards) -> tuple[Guards, Guards]:
        """Those that are the same in every lane, and the others."""
        if (vector := self.vector) is None:
            return guards, ()
        same, varying = [], []
        for guard in map(vector.by_lane, guards):
            if not vector.varies(guard):
                same.append(guard)
            elif not vector.varies(whole := guard // vector.lanes):
                same.append(whole)
            else:
                varying.append(guard)
        return tuple(same), tuple(varying)

    def _gather(self, node: Node, element: str) -> str:
        if (width := self.width(node)) == 1:
            return f"scalar({element})"
        return f"gather<{width}>(count, [&](long lane) INLINE {{ return {element}; }})"
