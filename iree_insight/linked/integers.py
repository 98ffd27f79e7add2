"""A sum of products of quantized values, in integers, with scales and zero points outside."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from iree_insight.linked.cpu import Cpu
from iree_insight.linked.expression import Node, apply, constant, evaluated_ahead, load, reduce
from iree_insight.linked.index import Loop, points, position
from iree_insight.linked.product import Product

_SIGNED, _UNSIGNED = ("arith.extsi", "arith.sitofp"), ("arith.extui", "arith.uitofp")
_LONGEST_SUM = 2**31 // 255**2


class _Quantized(NamedTuple):
    """`scales` times `steps`, which is a byte less its `zero` point, in 32 bits."""

    steps: Node
    is_signed: bool
    zero: Node
    scales: tuple[Node, ...] = ()


class IntegerForm(NamedTuple):
    """Operands for an `instruction` of `contraction.h`, and the way back from its sum."""

    instruction: str
    left: Node
    right: Node
    total: Callable[[Node], Node]


def integer_form(product: Product, cpu: Cpu) -> IntegerForm | None:
    """In bytes where the CPU has their dot product and the weights fit. Otherwise in 16 bits."""
    total, length = product.total, points(product.total.bound).constant
    left, right = (_quantized(one, total.bound) for one in (product.left, product.right))
    if not (left and right and right.steps.is_constant and length and length <= _LONGEST_SUM):
        return None

    def scaled(steps: Node) -> Node:
        if total.dtype != "f32":
            cast = "arith.extsi" if total.dtype == "i64" else "arith.trunci"
            return steps if total.dtype == "i32" else apply(cast, total.dtype, steps)
        value = apply("arith.sitofp", "f32", steps)
        for scale in (*left.scales, *right.scales):
            value = apply("arith.mulf", "f32", value, scale)
        return value

    if not (cpu.dot_bytes and right.zero.is_number(0 if right.is_signed else 128)):
        halves = (apply("arith.trunci", "i16", one.steps) for one in (left, right))
        return IntegerForm("Pairs", next(halves), next(halves), scaled)
    shift = 128 * (left.is_signed - (cpu.dot_bytes == "signed"))
    zero = apply("arith.addi", "i32", left.zero, constant(shift, "i32"))
    columns = [loop for loop in product.nest.loops if loop in right.steps.loops]
    sums = evaluated_ahead(columns, reduce("arith.addi", total.bound, right.steps))
    excess = apply("arith.muli", "i32", zero, load(sums, position(columns)))
    return IntegerForm(
        "Bytes",
        apply("arith.trunci", "i8", apply("arith.addi", "i32", left.steps, zero)),
        apply("arith.trunci", "i8", right.steps),
        lambda steps: scaled(apply("arith.subi", "i32", steps, excess)),
    )


def _quantized(node: Node, sums: Collection[Loop]) -> _Quantized | None:
    """Its scales and its zero point must be the same all through the sum."""
    if node.op in (*_SIGNED, *_UNSIGNED) and node.args[0].dtype == "i8":
        is_signed = node.op in _SIGNED
        steps = apply("arith.extsi" if is_signed else "arith.extui", "i32", node.args[0])
        return _Quantized(steps, is_signed, constant(0, "i32"))
    if node.op in _SIGNED:
        return _quantized(node.args[0], sums)
    if node.op == "arith.select" and node.args[2].is_number(0):
        inner = _quantized(node.args[1], sums)
        zero = constant(0, "i32")
        return inner and inner._replace(
            steps=apply(node.op, "i32", node.args[0], inner.steps, zero)
        )
    if node.op == "arith.mulf":
        for value, scale in (node.args, node.args[::-1]):
            if scale.loops.isdisjoint(sums) and (inner := _quantized(value, sums)):
                return inner._replace(scales=(*inner.scales, scale))
    if node.op in ("arith.subi", "arith.subf") and node.args[1].loops.isdisjoint(sums):
        inner = _quantized(node.args[0], sums)
        if not inner or inner.steps.op == "arith.select" or inner.scales:
            return None
        point = _zero_point(node.args[1], is_signed=inner.is_signed)
        if point and inner.zero.is_number(0):
            return inner._replace(steps=apply("arith.subi", "i32", inner.steps, point), zero=point)
    return None


def _zero_point(node: Node, *, is_signed: bool) -> Node | None:
    """In 32 bits, if it is certain to lie among the values of the byte."""
    while node.op == "arith.trunci" and node.dtype != "i8":
        node = node.args[0]
    if node.op == "constant":
        values = range(-128, 128) if is_signed else range(256)
        return constant(float(node.detail), "i32") if node.detail in values else None  # type: ignore[arg-type]
    byte = _quantized(node, ())
    is_byte = byte and byte.steps.op.startswith("arith.ext") and not byte.scales
    return byte.steps if byte and is_byte and byte.is_signed == is_signed else None
