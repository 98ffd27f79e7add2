"""The jobs of `device.checks`. Each returns its result and the data files that it read."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
from iree.compiler import ir
from iree.compiler.passmanager import PassManager

from iree_insight.device.checks import Access, Canonicalized
from iree_insight.errors import InsightError
from iree_insight.toolchain.jobs import announce
from iree_insight.toolchain.request import Request
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.locations import Place
from iree_insight.worker.pipeline import Hook, Observer, Point, run_pipeline
from iree_insight.worker.readers import mlir

_INDEX_BITS = 64
_CANONICALIZE = "any(canonicalize{{max-iterations={} max-num-rewrites={} test-convergence=true}})"


class _Check(Observer):
    """Runs a function on the source, and so needs no phase of the pipeline."""

    def __init__(self, check: Callable[[Compiler], object]) -> None:
        self._check = check
        self.result: object = None

    def hooks(self) -> Mapping[Point, Hook]:
        return {Point.SOURCE: self._at_source}

    def _at_source(self, module: ir.Operation) -> None:
        self.result = self._check(self.compiler)


def _run(request: Request, folder: Path, check: Callable[[Compiler], object]) -> bytes:
    observer = _Check(check)
    compiler = run_pipeline(request, folder, observer)
    return msgspec.msgpack.encode((msgspec.msgpack.encode(observer.result), compiler.data_files))


def canonicalize(payload: tuple[Request, int, int], folder: Path) -> bytes:
    request, iterations, rewrites = payload
    return _run(request, folder, lambda compiler: _canonicalized(compiler, iterations, rewrites))


def _canonicalized(compiler: Compiler, iterations: int, rewrites: int) -> Canonicalized:
    if compiler.request.is_foreign:
        raise InsightError("Only the installed IREE's canonicalizer can be run with limits.")
    before = _counts(compiler.module)
    announce("canonicalizing")
    converged = _converges(compiler, iterations, rewrites)
    after = _counts(compiler.module)
    if 0 in (iterations, rewrites):  # MLIR calls a run converged that was allowed no change.
        converged = _converges(compiler, 1, 1)
    return Canonicalized(before, after, converged)


def _converges(compiler: Compiler, iterations: int, rewrites: int) -> bool:
    passes = PassManager.parse(_CANONICALIZE.format(iterations, rewrites), compiler.context)
    try:
        passes.run(compiler.module)
    except ir.MLIRError as error:
        # Where it only fails to converge, the pass gives no diagnostic and keeps its rewrites.
        if error.error_diagnostics:
            cause = error.error_diagnostics[0].message[:300]
            message = f"The canonicalizer failed on {compiler.request.name}: {cause}"
            raise InsightError(message, log=str(error)) from None
        return False
    return True


def _counts(module: ir.Operation) -> dict[str, int]:
    return Counter(map(_name, mlir.descendants(module)))


def _name(op: ir.Operation) -> str:
    """The importer wraps every ONNX node in one op, whose own name says nothing."""
    return str(op.attributes["name"].value if op.name == "torch.operator" else op.name)


def buffer_accesses(payload: tuple[Request], folder: Path) -> bytes:
    return _run(payload[0], folder, _accesses)


def _accesses(compiler: Compiler) -> list[Access]:
    ops = mlir.descendants(compiler.module)
    return [_access(op, compiler) for op in ops if op.name.startswith("amdgpu.raw_buffer_")]


def _access(op: ir.Operation, compiler: Compiler) -> Access:
    moved = (op.results if op.name == "amdgpu.raw_buffer_load" else op.operands)[0].type
    place = next((one for one in compiler.places.of(op.location) if one.line), Place())
    owner = op.parent
    while owner is not None and "function_type" not in owner.attributes:
        owner = owner.parent
    named = owner is not None and "sym_name" in owner.attributes
    return Access(
        op.name,
        str(moved),
        _bits(moved),
        owner.attributes["sym_name"].value if named else None,
        "" if place.file == compiler.parsed_file else place.file or None,
        place.line or None,
        place.column or None,
    )


def _bits(type: ir.Type) -> int:
    if isinstance(type, ir.VectorType):
        return int(math.prod(type.shape)) * _bits(type.element_type)
    if isinstance(type, ir.ComplexType):
        return 2 * _bits(type.element_type)
    return int(getattr(type, "width", _INDEX_BITS))
