"""Convolutions and pooling with the channels innermost, and all that lies between them too.

A CPU then fills its vectors with output channels, whatever the image's width or the stride. IREE's
own pass converts each convolution alone, and leaves transposes that it fuses into the wrong ops.
"""

from collections.abc import Iterator

from iree.compiler import ir

from iree_insight.worker.builder import emit, is_static, tensor_text, transpose
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.work import indexing_maps
from iree_insight.worker.rewrites.rewrite import Rewrite

_TO_LAST, _TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
# Each op with its channels-last twin, and the order that the twin takes its filter in.
_WINDOWED = {
    "linalg.conv_2d_nchw_fchw": ("linalg.conv_2d_nhwc_hwcf", (2, 3, 1, 0)),
    "linalg.depthwise_conv_2d_nchw_chw": ("linalg.depthwise_conv_2d_nhwc_hwc", (1, 2, 0)),
    "linalg.pooling_nchw_max": ("linalg.pooling_nhwc_max", None),
    "linalg.pooling_nchw_sum": ("linalg.pooling_nhwc_sum", None),
}
_INITIAL = ("tensor.empty", "linalg.fill", "linalg.broadcast")


def _to_channels_last(compiler: Compiler) -> Iterator[ir.Operation]:
    converter = _Converter()
    for op in mlir.descendants(compiler.module):
        tensors = [v for v in (*op.operands, *op.results) if mlir.is_tensor(v.type)]
        if len(op.results) == 1 and all(map(is_static, tensors)):
            converter.visit(op)
            if op.name in _WINDOWED:
                yield op


def _permuted(value: ir.Value) -> ir.Type:
    shape = [value.type.shape[axis] for axis in _TO_LAST]
    return ir.Type.parse(tensor_text(shape, value.type.element_type))


class _Converter:
    """Each converted result is transposed back, and `_last` maps that to its channels-last form.

    A transpose that only converted ops would read is then dead, and is dropped.
    """

    def __init__(self) -> None:
        self._last: dict[ir.Value, ir.Value] = {}

    def visit(self, op: ir.Operation) -> None:
        follows = any(value in self._last for value in op.operands)
        new = None
        if op.name in _WINDOWED:
            new = self._windowed(op)
        elif follows and op.name == "tensor.pad":
            new = self._pad(op)
        elif follows and op.name == "linalg.generic":
            new = self._elementwise(op)
        if new is not None:
            back = transpose(op, new, _TO_FIRST)
            op.results[0].replace_all_uses_with(back)
            self._last[back] = new

    def _converted(self, value: ir.Value, before: ir.Operation) -> ir.Value:
        if value in self._last:
            return self._last[value]
        source, kind = mlir.producer(value), _permuted(value)
        if source is None or source.name not in _INITIAL:
            return transpose(before, value, _TO_LAST)
        empty = f"%empty = tensor.empty() : {kind}"
        if source.name == "tensor.empty":
            return emit(before, empty)
        given = source.operands[0]
        if source.name == "linalg.fill":
            fill = f"linalg.fill ins(%in0 : {given.type}) outs(%empty : {kind}) -> {kind}"
            return emit(before, f"{empty}\n%new = {fill}", given)
        if list(source.attributes["dimensions"]) != [0, 2, 3]:
            return transpose(before, value, _TO_LAST)
        spread = f"linalg.broadcast ins(%in0 : {given.type}) outs(%empty : {kind})"
        return emit(before, f"{empty}\n%new = {spread} dimensions = [0, 1, 2]", given)

    def _windowed(self, op: ir.Operation) -> ir.Value:
        name, order = _WINDOWED[op.name]
        image, window, initial = op.operands
        is_first = image not in self._last
        image, initial = self._converted(image, op), self._converted(initial, op)
        if is_first:  # IREE would fuse the transpose into the op, and then not vectorise it.
            image = emit(op, f"%new = util.optimization_barrier %in0 : {image.type}", image)
        window = window if order is None else transpose(op, window, order)
        attributes = {key: mlir.attribute(op, key) for key in ("dilations", "strides")}
        if name == "linalg.conv_2d_nhwc_hwcf" and list(window.type.shape[:2]) == [1, 1]:
            # IREE vectorises a strided 1×1 convolution poorly, and a slice with a matmul well.
            image = _strided(op, image, initial, attributes.pop("strides"))
        spelled = ", ".join(f"{key} = {one}" for key, one in attributes.items() if one is not None)
        return emit(
            op,
            f"%new = {name} {{{spelled}}} ins(%in0, %in1 : {image.type}, {window.type})"
            f" outs(%in2 : {initial.type}) -> {initial.type}",
            image,
            window,
            initial,
        )

    def _pad(self, op: ir.Operation) -> ir.Value | None:
        if len(op.operands) > 1 or any(
            True for a in op.regions[0].blocks[0].arguments for _ in a.uses
        ):
            return None
        new = op.clone(ip=ir.InsertionPoint(op)).operation
        new.operands[0] = self._last[op.operands[0]]
        for side in ("static_low", "static_high"):
            amounts = list(op.attributes[side])
            new.attributes[side] = ir.DenseI64ArrayAttr.get([amounts[axis] for axis in _TO_LAST])
        new.results[0].set_type(_permuted(op.results[0]))
        return new.results[0]

    def _elementwise(self, op: ir.Operation) -> ir.Value | None:
        """The loops are renumbered, so an operand that is broadcast can stay as it is."""
        maps, identity = indexing_maps(op) or [], ir.AffineMap.get_identity(4)
        if maps[-1] != identity or mlir.descendants(op, "linalg.index"):
            return None
        renumbered = [ir.AffineDimExpr.get(position) for position in _TO_FIRST]
        new, new_maps = op.clone(ip=ir.InsertionPoint(op)).operation, []
        for position, (value, map) in enumerate(zip(op.operands, maps, strict=True)):
            results = [r.compose(ir.AffineMap.get(4, 0, renumbered)) for r in map.results]
            if value in self._last or map == identity:
                new.operands[position] = self._converted(value, new)
                results = [results[axis] for axis in _TO_LAST]
            new_maps.append(ir.AffineMapAttr.get(ir.AffineMap.get(4, 0, results)))
        new.attributes["indexing_maps"] = ir.ArrayAttr.get(new_maps)
        new.results[0].set_type(_permuted(op.results[0]))
        return new.results[0]


def _strided(
    before: ir.Operation, image: ir.Value, result: ir.Value, strides: ir.Attribute | None
) -> ir.Value:
    steps = [1, 1] if strides is None else list(ir.DenseIntElementsAttr(strides))
    if steps == [1, 1]:
        return image
    sizes = [*result.type.shape[:3], image.type.shape[3]]
    return emit(
        before,
        f"%new = tensor.extract_slice %in0[0, 0, 0, 0] {sizes} {[1, *steps, 1]}"
        f" : {image.type} to {tensor_text(sizes, image.type.element_type)}",
        image,
    )


REWRITE = Rewrite("channels-last", _to_channels_last)
