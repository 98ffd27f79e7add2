"""Attention as two matmuls with a softmax between them. As one op, IREE runs it slowly on a CPU."""

from collections.abc import Iterator, Sequence

from iree.compiler import ir

from iree_insight.worker.builder import Operand, Text, tensor_text
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.work import loops_of
from iree_insight.worker.rewrites.rewrite import Rewrite

_ATTENTION = "iree_linalg_ext.attention"
_LOWEST, _NEGATIVE_INFINITY = "0xFF7FFFFF", "0xFF800000"


def _decompose(compiler: Compiler) -> Iterator[ir.Operation]:
    """IREE's own decomposition takes those in other types, and those that modify their scores."""
    for op in mlir.descendants(compiler.module, _ATTENTION):
        maps = [entry.value for entry in op.attributes["indexing_maps"]]
        types = {str(getattr(one.type, "element_type", one.type)) for one in op.operands}
        is_plain = len([*mlir.children(op)]) == 1 and all(m.is_projected_permutation for m in maps)
        yield op
        if is_plain and types <= {"f32", "i1"}:
            op.results[0].replace_all_uses_with(_decomposed(op, [*map(loops_of, maps)]))
            op.erase()
    if mlir.descendants(compiler.module, _ATTENTION):
        decomposing = f"iree-linalg-ext-decompose-aggregated-ops{{filter-ops={_ATTENTION}}}"
        compiler.run_passes(f"util.func({decomposing})")


def _decomposed(op: ir.Operation, walks: Sequence[Sequence[int]]) -> ir.Value:
    """A row that is wholly masked gives zeros, as the one op does."""
    text, pairs = Text(), [*zip(op.operands, walks, strict=True)]
    query, key, value, scale, *mask, result = ((text.given(v), str(v.type), w) for v, w in pairs)
    axes = {loop: (one, axis) for one, walk in pairs for axis, loop in enumerate(walk)}
    rows = [loop for loop in result[2] if loop in query[2]]
    scores = [*rows, *(loop for loop in value[2] if loop not in result[2])]

    def step(inputs: Sequence[Operand], loops: Sequence[int], start: str, *body: str) -> Operand:
        """Each line of the body is an op of `$0`, `$1`, … and of `$`, the line before."""
        places = [axes[loop] for loop in loops]
        shape = [one.type.shape[axis] for one, axis in places]
        sizes = [text.dimension(*place) for place, n in zip(places, shape, strict=True) if n < 0]
        kind = tensor_text(shape, "f32")
        name = text.add(f"tensor.empty({', '.join(sizes)}) : {kind}")
        if start:
            name = text.add(
                f"linalg.fill ins({number(start)} : f32) outs({name} : {kind}) -> {kind}"
            )
        with text.generic(inputs, (name, kind, loops)) as arguments:
            last = ""
            for line in body:
                for position, argument in enumerate(arguments):
                    line = line.replace(f"${position}", argument)
                last = text.add(f"{line.replace('$', last)} : f32")
            text.lines.append(f"linalg.yield {last} : f32")
        return text.last, kind, loops

    def number(literal: str) -> str:
        return text.add(f"arith.constant {literal} : f32")

    product = "arith.mulf $0, $1", "arith.addf $2, $"
    logits = step([query, key], scores, "0.0", *product)
    logits = step([logits, scale], scores, "", "arith.mulf $0, $1")
    if mask and mask[0][1].endswith("i1>"):
        logits = step(
            [logits, *mask], scores, "", f"arith.select $1, $0, {number(_NEGATIVE_INFINITY)}"
        )
    elif mask:
        logits = step([logits, *mask], scores, "", "arith.addf $0, $1")
    largest = step([logits], rows, _LOWEST, "arith.maximumf $0, $1")
    weights = step([logits, largest], scores, "", "arith.subf $0, $1", "math.exp $")
    total = step([weights], rows, "0.0", "arith.addf $0, $1")
    total = step([total], rows, "", f"arith.maximumf $0, {number('1.0')}")
    weights = step([weights, total], scores, "", "arith.divf $0, $1")
    mixed = step([weights, value], result[2], "0.0", *product)
    text.add(f"tensor.cast {mixed[0]} : {mixed[1]} to {op.results[0].type}")
    return text.insert(op)[0]


REWRITE = Rewrite("decompose-attention", _decompose)
