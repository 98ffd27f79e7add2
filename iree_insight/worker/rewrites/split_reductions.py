"""A long reduction with few results in two steps, so that several cores can share the first."""

import math
from collections.abc import Iterator

from iree.compiler import ir

from iree_insight.worker.builder import Text, is_static, tensor_text
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.work import indexing_maps, loops_of
from iree_insight.worker.rewrites.rewrite import Rewrite

_SHORTEST, _MOST_RESULTS, _MOST_PARTS = 1 << 17, 3, 64
# Each op that may be regrouped, with the bits of its identity in f32.
_IDENTITIES = {"arith.addf": "0x00000000"}
_IDENTITIES |= dict.fromkeys(("arith.maximumf", "arith.maxnumf"), "0xFF800000")
_IDENTITIES |= dict.fromkeys(("arith.minimumf", "arith.minnumf"), "0x7F800000")


def _split_reductions(compiler: Compiler) -> Iterator[ir.Operation]:
    for name in ("linalg.generic", "linalg.reduce"):
        for op in mlir.descendants(compiler.module, name):
            if (new := _split(op)) is not None:
                op.results[0].replace_all_uses_with(new)
                yield op


def _split(op: ir.Operation) -> ir.Value | None:
    if len(op.operands) != 2 or not all(map(is_static, op.operands)):
        return None
    (data, initial), maps = op.operands, indexing_maps(op) or []
    *body, _ = mlir.children(op)
    shape, count = data.type.shape, math.prod(initial.type.shape)
    if len(body) != 1 or body[0].name not in _IDENTITIES or str(data.type.element_type) != "f32":
        return None
    is_plain = {*body[0].operands} == {*op.regions[0].blocks[0].arguments} and maps[
        0
    ].is_permutation
    if not is_plain or count > _MOST_RESULTS or math.prod(shape) < _SHORTEST * count:
        return None
    loops, kept = loops_of(maps[0]), loops_of(maps[1])
    parts, axis = max(
        (parts, -axis)
        for axis, size in enumerate(shape)
        for parts in range(1, _MOST_PARTS + 1)
        if loops[axis] not in kept and size % parts == 0
    )
    if parts == 1:
        return None
    axis, text, combiner = -axis, Text(), body[0].name
    split = [*shape[:axis], parts, shape[axis] // parts, *shape[axis + 1 :]]
    groups = [[n, n + 1] if n == axis else [n + (n > axis)] for n in range(len(shape))]
    kind = tensor_text(split, "f32")
    name = f"{text.given(data)} {groups} output_shape {split} : {data.type} into {kind}"
    whole = text.add(f"tensor.expand_shape {name}"), kind, [*loops[:axis], "part", *loops[axis:]]
    kind = tensor_text([*(shape[loops.index(loop)] for loop in kept), parts], "f32")
    identity = text.add(f"arith.constant {_IDENTITIES[combiner]} : f32")
    empty = text.add(f"tensor.empty() : {kind}")
    start = text.add(f"linalg.fill ins({identity} : f32) outs({empty} : {kind}) -> {kind}")
    axes = [r.position if isinstance(r, ir.AffineDimExpr) else None for r in maps[1].results]
    for result in ((start, kind, [*kept, "part"]), (text.given(initial), str(initial.type), axes)):
        with text.generic([whole], result) as (term, total):
            text.lines.append(f"linalg.yield {text.add(f'{combiner} {term}, {total} : f32')} : f32")
        whole = text.last, result[1], result[2]
    return text.insert(op)[0]


REWRITE = Rewrite("split-reductions", _split_reductions)
