"""How much arithmetic each tensor op of a kernel does. An op with no rule has unknown work.

Every arithmetic op, comparison and math function on the data counts 1, so a multiply-add is 2.
Casts, selects and index arithmetic count 0. To teach a new op, add a row to `RULES`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from iree.compiler import ir

from iree_insight.program.schema import Count, TensorOp
from iree_insight.worker import compat
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.extents import CASTS, LOAD, STORE, SUBSPAN, Extents

Rule = Callable[[ir.Operation, Extents], list[TensorOp]]

_FREE = (
    *("arith.constant", "arith.ext", "arith.trunc", "arith.index_cast", "arith.bitcast"),
    *("arith.sitofp", "arith.uitofp", "arith.fpto", "arith.select", "arith.scaling_"),
    *("linalg.index", "linalg.yield", "iree_linalg_ext.index", "iree_linalg_ext.yield"),
    *("tensor.extract", "tensor.dim", "tensor.yield", "affine.", "util.", "cf.assert"),
    *("complex.create", "complex.re", "complex.im", "complex.constant", "complex.bitcast"),
)
_CHEAP_MATH = (
    *("math.abs", "math.ceil", "math.floor", "math.round", "math.copysign", "math.fma"),
    *("math.sqrt", "math.rsqrt"),
)
_SLOW_ARITH = ("arith.divs", "arith.divu", "arith.rem", "arith.ceildiv", "arith.floordiv")
_COMPOUND = {"math.fma": 2, "complex.add": 2, "complex.sub": 2, "complex.mul": 6, "complex.div": 11}
_SOFTMAX_FLOPS, _SOFTMAX_SPECIAL = 5, 1  # max, subtract, exp, add, divide
# These describe or select data and do nothing to it.
_NO_WORK = frozenset(
    {
        *(LOAD, STORE, SUBSPAN, "tensor.empty", "tensor.dim", "tensor.extract", "tensor.cast"),
        *("tensor.expand_shape", "tensor.collapse_shape", "tensor.extract_slice", "tensor.bitcast"),
        *("iree_tensor_ext.bitcast", "arith.constant", "util.optimization_barrier"),
    }
)


def tensor_ops_of(op: ir.Operation, extents: Extents) -> list[TensorOp]:
    on_tensors = any(mlir.is_tensor(value.type) for value in (*op.results, *op.operands))
    works = on_tensors or len(op.regions) or op.name == "func.call"
    if op.name in _NO_WORK or op.name.startswith(CASTS) or not works:
        return []
    if op.name in RULES:
        return RULES[op.name](op, extents)
    if (maps := indexing_maps(op)) is not None:
        return [structured(op, loop_ranges(list(op.operands), maps, extents))]
    return [TensorOp(op.name, "other", _dtype(op.operands, op.results), None)]


def indexing_maps(op: ir.Operation) -> list[ir.AffineMap] | None:
    """One map for each operand of a structured `linalg` op; None for any other op."""
    if not op.name.startswith("linalg.") or not len(op.regions):
        return None
    maps = compat.linalg_indexing_maps(op)
    return None if maps is None else [entry.value for entry in maps]


def loops_of(map: ir.AffineMap) -> tuple[int, ...]:
    def within(expression: ir.AffineExpr) -> list[int]:
        if isinstance(expression, ir.AffineDimExpr):
            return [expression.position]
        if isinstance(expression, ir.AffineBinaryExpr):
            return within(expression.lhs) + within(expression.rhs)
        return []

    return tuple(loop for result in map.results for loop in within(result))


def loop_ranges(
    operands: Sequence[ir.Value], maps: Sequence[ir.AffineMap], extents: Extents
) -> list[Count | None]:
    ranges: list[Count | None] = [None] * (maps[0].n_dims if maps else 0)
    for operand, map in zip(operands, maps, strict=False):
        for axis, result in enumerate(map.results):
            if isinstance(result, ir.AffineDimExpr) and ranges[result.position] is None:
                ranges[result.position] = extents.dimension(operand, axis)
    return ranges


def _dtype(*groups: Iterable[ir.Value]) -> str:
    """The element type of the first tensor."""
    tensors = (value for group in groups for value in group if mlir.is_tensor(value.type))
    return next((kind.dtype for value in tensors if (kind := mlir.tensor_type(value.type))), "")


def operations_of(name: str) -> int | None:
    """How many operations a scalar op counts as; None for one that has no rule."""
    if name.startswith(_FREE):
        return 0
    return _COMPOUND.get(name, 1) if name.startswith(("arith.", "math.", "complex.")) else None


def _body_cost(op: ir.Operation) -> tuple[int | None, int]:
    """The operations at one point of the op's loops, and how many of them are slow ones."""
    flops = special = 0
    body = list(mlir.children(op))
    # An op works on the data if a value that is not an index flows from it to the result.
    live = set(body[-1].operands) if body else set()
    for inner in reversed(body[:-1]):
        name = inner.name
        if not any(r in live and mlir.spelling(r.type) != "index" for r in inner.results):
            continue
        live.update(inner.operands)
        if (count := operations_of(name)) is None:
            return None, 0
        flops += count
        special += name.startswith(("math.", *_SLOW_ARITH)) and not name.startswith(_CHEAP_MATH)
    return flops, special


def structured(op: ir.Operation, ranges: Sequence[Count | None]) -> TensorOp:
    maps = indexing_maps(op) or []
    used = [loops_of(map) for map in maps]
    outputs = max(len(op.results), 1)
    kept = {loop for loops in used[-outputs:] for loop in loops}
    # Loops are renumbered so that the parallel ones come first.
    order = sorted(range(len(ranges)), key=lambda loop: loop not in kept)
    flops, special = _body_cost(op)
    kind = _structured_kind(op, maps, len(kept) < len(ranges), flops)
    return TensorOp(
        op.name,
        kind,
        _dtype(op.operands, op.results),
        flops,
        tuple(ranges[loop] for loop in order if loop in kept),
        tuple(ranges[loop] for loop in order if loop not in kept),
        special,
        tuple(tuple(order.index(loop) for loop in loops) for loops in used),
        _dtype(op.results),
        "mmt4d" in op.name or any(map(_is_encoded, op.operands)),
        any(_strides(list(map.results)[-1]) for map in maps[:-outputs] if len(map.results))
        or any(map(_is_strided_view, list(op.operands)[:-outputs])),
        _sums(op) if len(kept) < len(ranges) else "",
        _window_strides(maps[0], kept) if kind in ("conv", "pooling") else (),
    )


def _window_strides(image: ir.AffineMap, parallel: set[int]) -> tuple[int, ...]:
    """Such an axis is indexed by `position * stride + offset * dilation`."""

    def stride(term: ir.AffineExpr) -> int:
        if not isinstance(term, ir.AffineMulExpr) or not isinstance(term.lhs, ir.AffineDimExpr):
            return 1
        is_stride = term.lhs.position in parallel and isinstance(term.rhs, ir.AffineConstantExpr)
        return int(term.rhs.value) if is_stride else 1

    sums = (axis for axis in image.results if isinstance(axis, ir.AffineAddExpr))
    return tuple(stride(axis.lhs) * stride(axis.rhs) for axis in sums)


def _sums(op: ir.Operation) -> Literal["", "values", "squares"]:
    """What is added to the result at each step. An op before this one may do the squaring."""
    arguments = [*op.regions[0].blocks[0].arguments]
    totals = arguments[len(arguments) - len(op.results) :]
    added = [
        term
        for inner in mlir.children(op)
        if inner.name == "arith.addf" and any(value in totals for value in inner.operands)
        for term in inner.operands
        if term not in totals
    ]
    for term in added:
        source = mlir.producer(op.operands[arguments.index(term)]) if term in arguments else None
        if source is not None and source.name == "linalg.generic":
            term = [*mlir.children(source)][-1].operands[0]
        if (made := mlir.producer(term)) is not None and _is_a_square(made):
            return "squares"
    return "values" if added else ""


def _is_a_square(op: ir.Operation) -> bool:
    is_product = op.name == "arith.mulf" and op.operands[0] == op.operands[1]
    return is_product or op.name in ("math.powf", "math.fpowi")


def _is_encoded(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType) and value.type.encoding is not None


def _is_strided_view(value: ir.Value) -> bool:
    source = mlir.producer(value)
    if source is not None and source.name in ("tensor.collapse_shape", "tensor.expand_shape"):
        return _is_strided_view(source.operands[0])
    steps = None if source is None else mlir.attribute(source, "static_strides")
    return steps is not None and len(steps) > 0 and bool(steps[len(steps) - 1] > 1)


def _strides(index: ir.AffineExpr) -> bool:
    if isinstance(index, ir.AffineMulExpr):
        return isinstance(index.rhs, ir.AffineConstantExpr) and bool(index.rhs.value > 1)
    return isinstance(index, ir.AffineAddExpr) and (_strides(index.lhs) or _strides(index.rhs))


def _structured_kind(
    op: ir.Operation, maps: list[ir.AffineMap], reduces: bool, flops: int | None
) -> str:
    body = {inner.name for inner in mlir.children(op)}
    if reduces:
        multiplies = bool(body & {"arith.mulf", "arith.muli", "complex.mul"})
        windowed = any(isinstance(r, ir.AffineBinaryExpr) for map in maps for r in map.results)
        if windowed:
            return "conv" if multiplies else "pooling"
        return "matmul" if multiplies and _contracts(maps, len(op.results)) else "reduction"
    if "tensor.extract" in body:
        return "gather"
    if flops != 0 or body - {"linalg.yield"}:
        return "elementwise"
    inputs = [loops_of(map) for map in maps[:-1]]
    if not any(inputs):
        return "fill"
    output = loops_of(maps[-1])
    in_order = tuple(loop for loop in output if loop in inputs[0]) == inputs[0]
    return "elementwise" if in_order else "transpose"


def _contracts(maps: list[ir.AffineMap], results: int) -> bool:
    """Whether two inputs share a summed loop, and one of them is reused across the result."""
    kept = set(loops_of(maps[-1]))
    summed = [loops for map in maps[: -max(results, 1)] if (loops := set(loops_of(map))) - kept]
    return len(summed) > 1 and (not kept or any(kept - loops for loops in summed))


def _per_element(kind: str, flops: int | None = 0, special: int = 0, of: int | None = None) -> Rule:
    """Work for each element of operand `of`, or of the result. `flops=None` reads the body."""

    def rule(op: ir.Operation, extents: Extents) -> list[TensorOp]:
        cost, slow = _body_cost(op) if flops is None else (flops, special)
        shape = extents.shape(op.results[0] if of is None else op.operands[of])
        return [
            TensorOp(op.name, kind, _dtype(op.operands, op.results), cost, tuple(shape), (), slow)
        ]

    return rule


def _attention(op: ir.Operation, extents: Extents) -> list[TensorOp]:
    """Q·Kᵀ, a softmax over the scores, then their product with V."""
    maps = [entry.value for entry in op.attributes["indexing_maps"]]
    ranges = loop_ranges(list(op.operands), maps, extents)
    query, key, value = (set(loops_of(map)) for map in maps[:3])
    kept = set(loops_of(maps[-len(op.results)]))
    head = (query & key) - value
    scores = (query | key) - head

    def step(flops: int, parallel: set[int], reduction: set[int], special: int = 0) -> TensorOp:
        outer, inner = (tuple(ranges[i] for i in sorted(loops)) for loops in (parallel, reduction))
        return TensorOp(
            op.name, "attention", _dtype(op.operands, op.results), flops, outer, inner, special
        )

    return [
        step(2, scores, head),
        step(_SOFTMAX_FLOPS, scores, set(), _SOFTMAX_SPECIAL),
        step(2, kept, scores - kept),
    ]


def _stepped(
    op: ir.Operation, kind: str, flops: int | None, *loops: Count | None
) -> list[TensorOp]:
    return [TensorOp(op.name, kind, _dtype(op.operands, op.results), flops, loops)]


def _along(op: ir.Operation, value: ir.Value, extents: Extents) -> Count | None:
    """The size of the dimension that the op works along."""
    return extents.dimension(value, op.attributes["dimension"].value)


def _sort(op: ir.Operation, extents: Extents) -> list[TensorOp]:
    """IREE sorts by bubbling: along n elements it makes n passes of n - 1 comparisons."""
    data = op.operands[0]
    length, others = _along(op, data, extents), extents.shape(data)
    others[op.attributes["dimension"].value] = extents.less_one(length)
    return _stepped(op, "other", _body_cost(op)[0], *others, length)


def _top_k(op: ir.Operation, extents: Extents) -> list[TensorOp]:
    """Each element is compared with each of the k that are kept."""
    kept = _along(op, op.results[0], extents)
    return _stepped(op, "other", _body_cost(op)[0], *extents.shape(op.operands[0]), kept)


def _fft_stage(op: ir.Operation, extents: Extents) -> list[TensorOp]:
    """One radix-2 stage: for two elements, a complex product and two complex sums."""
    return _stepped(op, "other", (6 + 2 * 2) // 2, *extents.shape(op.results[0]))


def _winograd(op: ir.Operation, extents: Extents) -> list[TensorOp]:
    """Two small matrix products for each tile, which is in the result but for the output's."""
    made, window = (op.attributes[name].value for name in ("output_tile_size", "kernel_size"))
    size = made + window - 1
    kind = op.name.rpartition(".")[2].removesuffix("_transform")
    before, after = {"input": (size, size), "filter": (window, size), "output": (size, made)}[kind]
    tiles = extents.shape(op.operands[0] if kind == "output" else op.results[0])[2:]
    return _stepped(op, "other", 2 * after * before * (before + after), *tiles)


RULES: dict[str, Rule] = {
    "linalg.softmax": _per_element("softmax", _SOFTMAX_FLOPS, _SOFTMAX_SPECIAL, of=0),
    "linalg.pack": _per_element("pack"),
    "linalg.unpack": _per_element("unpack"),
    "iree_encoding.set_encoding": _per_element("pack"),
    "iree_encoding.unset_encoding": _per_element("unpack"),
    "iree_linalg_ext.attention": _attention,
    "iree_linalg_ext.online_attention": _attention,
    "iree_linalg_ext.gather": _per_element("gather"),
    "iree_linalg_ext.map_load": _per_element("gather"),
    "iree_linalg_ext.im2col": _per_element("gather"),
    "iree_linalg_ext.scatter": _per_element("scatter", None, of=0),
    "iree_linalg_ext.map_store": _per_element("scatter", of=0),
    "iree_linalg_ext.scan": _per_element("reduction", None, of=0),
    "iree_linalg_ext.arg_compare": _per_element("reduction", None, of=0),
    "iree_linalg_ext.sort": _sort,
    "iree_linalg_ext.topk": _top_k,
    "iree_linalg_ext.topk_v2": _top_k,
    "iree_linalg_ext.fft": _fft_stage,
    "iree_linalg_ext.winograd.input_transform": _winograd,
    "iree_linalg_ext.winograd.filter_transform": _winograd,
    "iree_linalg_ext.winograd.output_transform": _winograd,
    "tensor.generate": _per_element("elementwise", None),
    "tensor.pad": _per_element("elementwise"),
    "tensor.concat": _per_element("elementwise"),
    "tensor.insert_slice": _per_element("elementwise", of=0),
    "tensor.insert": _per_element("elementwise", of=0),
    "tensor.from_elements": _per_element("fill"),
    "tensor.splat": _per_element("fill"),
}
