"""Puts a dispatch of each layer's kernel in the place of the layer's ops."""

import functools
from collections.abc import Iterator, Sequence

import msgspec
from iree.compiler import ir

from iree_insight.errors import InsightError
from iree_insight.linked.executable import executable_text
from iree_insight.linked.expression import BYTES, Buffer
from iree_insight.linked.index import Index
from iree_insight.linked.kernel import Kernel
from iree_insight.program.linked import ATTRIBUTE, LinkedLayer
from iree_insight.toolchain.jobs import announce
from iree_insight.toolchain.parallel import in_parallel, local_width
from iree_insight.worker.builder import Text, relocate
from iree_insight.worker.linking.description import Description
from iree_insight.worker.linking.formulas import write_constant
from iree_insight.worker.linking.layers import Layer
from iree_insight.worker.linking.planning import Plan
from iree_insight.worker.linking.reading import Place


class Linker:
    """A result is also given its old shape and order again. That is dropped if no op reads it."""

    def __init__(self, module: ir.Operation, plan: Plan) -> None:
        self._module, self._plan, self._model = module, plan, plan.model
        self._executables: dict[str, str] = {}
        self._constants: dict[tuple[str, ir.Block], ir.Value] = {}
        self.largest_constant_bytes = 0

    def link(self) -> Iterator[ir.Operation]:
        kernels = self._plan.kernels
        announce("compiling our kernels")
        compile = self._model.cpu.compile
        tasks = {
            one.function: functools.partial(compile, one.source) for _, _, one in kernels.values()
        }
        objects = in_parallel("compiling our kernels", tasks, local_width())
        replacements = []
        for layer, (name, implementation, kernel) in kernels.items():
            if isinstance(compiled := objects[kernel.function], InsightError):
                raise compiled
            places = [op.location for op in (layer.anchor, *layer.ops)]
            location = ir.Location.fused([*dict.fromkeys(places)])
            if name not in self._executables:
                description = Description(layer, self._model).of(kernel, implementation)
                self._add_executable(name, kernel, description, compiled, location)
            self._dispatch(layer, name, kernel, location)
            for value, place in layer.results.items() if layer.ops else ():
                replacements.append((value, self._row_major(value, place, layer.anchor)))
            yield layer.anchor
        for old, new in replacements:
            old.replace_all_uses_with(new)

    def _add_executable(
        self, name: str, kernel: Kernel, described: LinkedLayer, compiled: bytes, at: ir.Location
    ) -> None:
        attribute = f"{ATTRIBUTE} = {ir.StringAttr.get(msgspec.json.encode(described).decode())}"
        text = executable_text(name, kernel.signature, self._model.cpu, compiled, attribute)
        parsed = ir.Module.parse(text)
        executable = parsed.body.operations[0].operation
        relocate(executable, at)
        executable.move_before(self._module.regions[0].blocks[0].operations[0])
        self._executables[name] = text

    def _value(self, buffer: Buffer, before: ir.Operation) -> ir.Value:
        """Equal constants of one block are made once."""
        if buffer.content is None:
            return self._model.values[buffer]
        if (key := (buffer.name, before.block)) not in self._constants:
            text, size = Text(), buffer.count.nominal * BYTES[buffer.dtype]
            self.largest_constant_bytes = max(self.largest_constant_bytes, size)
            write_constant(buffer, text, lambda one: self._value(one, before))
            [self._constants[key]] = text.insert(before)
        return self._constants[key]

    def _shaped(self, sizes: Sequence[Index], dtype: str, text: Text) -> tuple[str, list[str]]:
        """A tensor's type, and its dynamic sizes."""
        dynamic = [self._model.shapes.written(one, text) for one in sizes if one.constant is None]
        shape = "".join("?x" if one.constant is None else f"{one.constant}x" for one in sizes)
        return f"tensor<{shape}{dtype}>", dynamic

    def _dispatch(self, layer: Layer, name: str, kernel: Kernel, location: ir.Location) -> None:
        text, executable = Text(), self._executables[name]
        sizes = [self._model.shapes.written(Index.of(size), text) for size in kernel.sizes]
        inputs = [self._value(buffer, layer.anchor) for buffer in kernel.inputs]
        shapes = {
            p.buffer: [loop.extent for loop in p.layout.order] for p in layer.results.values()
        }
        results = [
            _with_sizes(*self._shaped(shapes.get(one, [one.count]), one.dtype, text))
            for one in kernel.results
        ]
        types = [
            *["index"] * len(sizes),
            *(_with_sizes(str(v.type), text.sizes(v)) for v in inputs),
        ]
        operands = ", ".join([*sizes, *map(text.given, inputs)])
        workload = f"[{', '.join(sizes)}]" if sizes else ""
        text.add(
            f"flow.dispatch @{name}::@{name}{workload}({operands})"
            f" : ({', '.join(types)}) -> ({', '.join(results)})",
            results=len(results),
        )
        values = text.insert(layer.anchor, declarations=executable, location=location)
        self._model.values.update(zip(kernel.outputs, values, strict=False))

    def _row_major(self, old: ir.Value, place: Place, before: ir.Operation) -> ir.Value:
        text, stored, dtype = Text(), self._model.values[place.buffer], place.buffer.dtype
        name, kind, sizes = text.given(stored), str(stored.type), text.sizes(stored)
        loops = [loop for axis in place.layout.axes for loop in axis]
        if (*loops,) != place.layout.order:
            new, sizes = self._shaped([loop.extent for loop in loops], dtype, text)
            empty = text.add(f"tensor.empty({', '.join(sizes)}) : {new}")
            name = text.add(
                f"linalg.transpose ins({name} : {kind}) outs({empty} : {new})"
                f" permutation = {[place.layout.order.index(loop) for loop in loops]}"
            )
            kind = new
        pairs = zip(old.type.shape, self._model.shapes.of(old), strict=True)
        dynamic = [self._model.shapes.written(size, text) for static, size in pairs if static < 0]
        types = f"{_with_sizes(kind, sizes)} -> {_with_sizes(str(old.type), dynamic)}"
        text.add(f"flow.tensor.reshape {name} : {types}")
        return text.insert(before)[0]


def _with_sizes(kind: str, sizes: Sequence[str]) -> str:
    return f"{kind}{{{', '.join(sizes)}}}" if sizes else kind
