"""Weights in a narrower format, which each kernel widens as it reads them."""

from collections.abc import Iterator, Sequence

from iree.compiler import ir

from iree_insight.errors import InsightError
from iree_insight.program.narrowing import REWRITE as NAME
from iree_insight.program.narrowing import NarrowedParameter, Scheme, storage_of
from iree_insight.worker.builder import tensor_text
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.narrowing.encoding import encode
from iree_insight.worker.narrowing.matrices import Matrix, matrices_of
from iree_insight.worker.narrowing.widening import Narrowed, widen
from iree_insight.worker.readers import mlir
from iree_insight.worker.rewrites.rewrite import Rewrite


def _narrow_weights(compiler: Compiler) -> Iterator[ir.Operation]:
    storage = storage_of(compiler.request.rewrites)
    assert storage is not None
    kept = _kept(compiler, storage.keep)
    symbols, replaced = ir.SymbolTable(compiler.module), set[ir.Operation]()
    for matrix in matrices_of(compiler):
        if kept.isdisjoint(matrix.digests) and (scheme := matrix.scheme(storage.format)):
            weight = Narrowed(scheme, [*_store(compiler, matrix, scheme, symbols)])
            for read in matrix.reads:
                widen(read, weight)
            replaced.update(op for op in matrix.holders if op.name == "util.global")
            yield matrix.holders[0]
    for op in replaced:
        op.attributes["sym_visibility"] = ir.StringAttr.get("private")
    compiler.run_passes("resolve-shaped-type-result-dims,canonicalize,cse,symbol-dce")


def _kept(compiler: Compiler, names: Sequence[str]) -> set[str | None]:
    """The digests of the weights with these names."""
    if unknown := {*names} - {weight.name for weight in compiler.weights}:
        raise InsightError(f"{compiler.request.name} has no weight {min(unknown)!r} to keep.")
    return {weight.digest for weight in compiler.weights if weight.name in names}


def _store(
    compiler: Compiler, matrix: Matrix, scheme: Scheme, symbols: ir.SymbolTable
) -> Iterator[str]:
    """Adds a global for each part, and yields its symbol."""
    parts = scheme.parts(matrix.parameter[1] if matrix.parameter else matrix.name)
    if matrix.data is None and not matrix.parameter:
        raise InsightError(
            f"{compiler.request.name} was saved without the values of {matrix.name}."
        )
    data = None if matrix.data is None else encode(matrix.name, matrix.data, scheme)
    if matrix.parameter:
        compiler.narrowed.append(NarrowedParameter(*matrix.parameter, scheme))
    for part, (name, tensor) in enumerate(parts.items()):
        kind = ir.Type.parse(tensor_text([size or 0 for size in tensor.shape], tensor.dtype))
        if data is not None:
            value = ir.DenseElementsAttr.get(data[part].reshape(-1).view("u1"), type=kind)
        else:
            scope = matrix.parameter and matrix.parameter[0]
            key = "::".join(str(ir.StringAttr.get(one)) for one in (scope, name) if one)
            value = ir.Attribute.parse(f"#flow.parameter.named<{key}> : {kind}")
        attributes = {
            "sym_name": ir.StringAttr.get(name),
            "sym_visibility": ir.StringAttr.get("private"),
            "type": ir.TypeAttr.get(kind),
            "initial_value": value,
            # An inlined constant would be stored again for each shape that it is read in.
            "inlining_policy": ir.Attribute.parse("#util.inline.never"),
        }
        op = ir.Operation.create(
            "util.global", attributes=attributes, loc=matrix.reads[0].op.location, ip=False
        )
        ir.InsertionPoint.at_block_begin(compiler.module.regions[0].blocks[0]).insert(op)
        symbols.insert(op)
        symbol = mlir.text(op, "sym_name")
        compiler.parts_of_weights[symbol] = matrix.digests
        yield symbol


REWRITE = Rewrite(NAME, _narrow_weights)
