"""New ops from text, which needs none of the dialects' Python modules."""

from collections.abc import Sequence

from iree.compiler import ir


def tensor_text(shape: Sequence[int], element: object) -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def is_static(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType) and bool(value.type.has_static_shape)


def emit(before: ir.Operation, body: str, *operands: ir.Value, declarations: str = "") -> ir.Value:
    """Insert the ops of `body`, whose operands are `%in0`, `%in1`, …; give the last result.

    `declarations` are those of the functions that it calls.
    """
    arguments = ", ".join(f"%in{n}: {value.type}" for n, value in enumerate(operands))
    module = ir.Module.parse(f"func.func @f({arguments}) {{\n{body}\nreturn\n}}{declarations}")
    block = module.body.operations[0].regions[0].blocks[0]
    for argument, value in zip(block.arguments, operands, strict=True):
        argument.replace_all_uses_with(value)
    ops = [view.operation for view in block.operations][:-1]
    for op in ops:
        op.location = before.location
        op.move_before(before)
    return ops[-1].results[0]


def transpose(before: ir.Operation, value: ir.Value, order: Sequence[int]) -> ir.Value:
    kind = tensor_text([value.type.shape[axis] for axis in order], value.type.element_type)
    return emit(
        before,
        f"%empty = tensor.empty() : {kind}\n"
        f"%new = linalg.transpose ins(%in0 : {value.type}) outs(%empty : {kind})"
        f" permutation = {list(order)}",
        value,
    )
