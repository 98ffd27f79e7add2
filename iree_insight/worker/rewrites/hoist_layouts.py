"""Weights laid out ahead of time.

IREE fuses a weight's transpose into the op that reads it, which then walks the weight with a
stride. Hoisting the constant expressions before that happens has const-eval store the result. The
hoisting follows any rewrite, since the others leave such transposes behind.
"""

from collections.abc import Iterator

from iree.compiler import ir

from iree_insight.worker.builder import emit
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.work import indexing_maps
from iree_insight.worker.rewrites.rewrite import Rewrite

HOISTING = "canonicalize,cse,iree-util-hoist-into-globals"
_WEIGHTS = ("arith.constant", "util.global.load", "flow.tensor.constant")
_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.cast")


def _transposes_of_weights(compiler: Compiler) -> Iterator[ir.Operation]:
    for op in mlir.descendants(compiler.module):
        maps = indexing_maps(op) if op.name == "linalg.generic" else None
        permutes = maps and len(maps) == 2 and maps[0] != maps[1] and maps[0].is_permutation
        if (op.name == "linalg.transpose" or permutes) and _is_weight(op.operands[0]):
            yield op


def _is_weight(value: ir.Value) -> bool:
    while (source := mlir.producer(value)) is not None and source.name in _RESHAPES:
        value = source.operands[0]
    return source is not None and source.name in _WEIGHTS


def keep_broadcasts_in_the_call(module: ir.Operation) -> None:
    """IREE leaves a generic broadcast in the call. A named one it would hoist, and so store each
    convolution's bias at the size of its result."""
    for op in mlir.descendants(module, "linalg.broadcast"):
        if not op.results:
            continue
        given, initial = op.operands
        element, rank = initial.type.element_type, initial.type.rank
        maps = ", ".join(f"affine_map<{one}>" for one in indexing_maps(op) or ())
        iterators = ", ".join(['"parallel"'] * rank)
        generic = (
            f"%new = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}"
            f" ins(%in0 : {given.type}) outs(%in1 : {initial.type})"
            f" {{ ^bb0(%value: {element}, %old: {element}): linalg.yield %value : {element} }}"
            f" -> {initial.type}"
        )
        op.results[0].replace_all_uses_with(emit(op, generic, given, initial))


REWRITE = Rewrite("hoist-layouts", _transposes_of_weights)
