"""The jobs that compile a source again, only as far as it takes to find the wanted tensors."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec
import numpy as np
from iree.compiler import ir

from iree_insight.errors import InsightError
from iree_insight.program.arrays import Array, decode, numpy_dtype
from iree_insight.program.values import Facts, Wanted
from iree_insight.toolchain.jobs import announce
from iree_insight.toolchain.request import Request
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.pipeline import Hook, Observer, Point, run_pipeline
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.constants import packed_digest, packed_parts
from iree_insight.worker.readers.initializers import SourceInitializers
from iree_insight.worker.readers.value_statistics import describe
from iree_insight.worker.readers.weights import content

_HOLDER = re.compile(r"\.global$|const|literal|torch\.operator")


def read_tensors(payload: tuple[Request, tuple[Wanted, ...]], folder: Path) -> bytes:
    """The elements of each tensor as numpy holds them, or the text of an error."""
    request, tensors = payload
    compiler, found = _find(request, folder, tensors)
    read: list[bytes | str] = []
    for wanted in tensors:
        try:
            read.append(_values(compiler, wanted, found[wanted.digest]).tobytes())
        except InsightError as error:
            read.append(str(error))
    return msgspec.msgpack.encode(read)


def describe_tensors(payload: tuple[Request, tuple[Wanted, ...]], folder: Path) -> bytes:
    """`Facts` for each tensor; None where it has no data, or numpy lacks its type."""
    request, tensors = payload
    compiler, found = _find(request, folder, tensors)
    announce("reading the values")
    facts: list[Facts | None] = []
    for wanted in tensors:
        try:
            facts.append(describe(_values(compiler, wanted, found[wanted.digest]), wanted.type))
        except InsightError:
            facts.append(None)
    return msgspec.msgpack.encode(facts)


class _TensorFinder(Observer):
    """Looks for tensors by digest at each point, and ends the compile once it has them all.

    An attribute stays valid after the compile has dropped the op that held it.
    """

    def __init__(self, tensors: tuple[Wanted, ...]) -> None:
        self.missing = {tensor.digest for tensor in tensors}
        self.found: dict[str, ir.Attribute] = {}

    def hooks(self) -> Mapping[Point, Hook]:
        return {
            Point.SOURCE: self._at_source,
            Point.GLOBAL_OPTIMIZATION: self._after_const_eval,
            Point.FLOW: self._search,
            Point.STREAM: self._at_stream,
        }

    def is_done(self) -> bool:
        return not self.missing

    def _at_source(self, module: ir.Operation) -> None:
        self._initializers = SourceInitializers(self.compiler)
        self._search(module)

    def _after_const_eval(self, module: ir.Operation) -> None:
        self._search(module)
        if self.missing and self._initializers.symbols:
            _, values = self._initializers.evaluate(self._initializers.symbols)
            self._keep((mlir.digest(value), value) for value in values.values())

    def _at_stream(self, module: ir.Operation) -> None:
        self._keep((packed_digest(n), value) for n, value in enumerate(_packed(module)))

    def _search(self, module: ir.Operation) -> None:
        self._keep(_constants(self.compiler, module))

    def _keep(self, candidates: Iterable[tuple[str | None, ir.Attribute]]) -> None:
        for digest, value in candidates:
            if digest and digest.startswith("scalar:") and digest not in self.missing:
                digest = f"scalar:{value}"  # As older files have it.
            if digest is not None and digest in self.missing:
                self.found[digest] = value
                self.missing.remove(digest)
                if not self.missing:
                    return


def _find(
    request: Request, folder: Path, tensors: tuple[Wanted, ...]
) -> tuple[Compiler, dict[str, ir.Attribute]]:
    finder = _TensorFinder(tensors)
    compiler = run_pipeline(request, folder, finder)
    if finder.missing:
        raise InsightError(
            f"Compiling {request.name} no longer gives the tensors that were analysed. "
            "Its data or the compiler has changed: analyse the model again."
        )
    return compiler, finder.found


def _constants(
    compiler: Compiler, module: ir.Operation
) -> Iterator[tuple[str | None, ir.Attribute]]:
    for op in mlir.descendants(module):
        if _HOLDER.search(op.name) and (value := mlir.stored_value(op)) is not None:
            if not mlir.holds_elements(value):
                yield mlir.digest(value), value
            elif tensor := mlir.tensor_type(value.type):
                yield content(compiler, value, tensor)[0], value


def _packed(module: ir.Operation) -> Iterator[ir.Attribute]:
    for op in mlir.descendants(module, "util.buffer.constant"):
        value = mlir.stored_value(op)
        if parts := packed_parts(op):
            values = [value] if mlir.holds_elements(value) else mlir.composite_values(value)
            yield from (v for v, (_, padding) in zip(values, parts, strict=True) if not padding)


def _values(compiler: Compiler, wanted: Wanted, value: ir.Attribute) -> Array:
    if not mlir.holds_elements(value):
        return np.array([value.value]).astype(numpy_dtype(wanted.type.dtype))
    data: bytes | memoryview | None
    if isinstance(value, ir.DenseElementsAttr):
        data = mlir.raw_data(value)
    elif compiler.onnx and value in compiler.onnx.contents:
        data = compiler.onnx.contents[value]
    elif (data := mlir.resource_data(value)) is None:
        raise InsightError(f"{compiler.request.name} was saved without its data.")
    return decode(data, wanted.type, splat=mlir.is_splat(value))
