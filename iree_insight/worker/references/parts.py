"""The values on the way to a composite op's result, which IREE may give dispatches of their own.

A framework shows only the result, so these are worked out from the op's operands, on request.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from iree_insight.program.arrays import Array

Read = Callable[[], Array]


class Operand(NamedTuple):
    shape: tuple[int, ...]
    read: Read

    def floats(self) -> Array:
        values = self.read()
        return values if values.dtype == np.float64 else values.astype(np.float32)


class Part(NamedTuple):
    name: str
    shape: tuple[int, ...]
    read: Read


def of_normalization(x: Operand, rows: int) -> Iterator[Part]:
    """Each of the `rows` is a run of elements with its own mean and variance."""

    def runs() -> Array:
        return x.floats().reshape(rows, -1)

    def centred() -> Array:
        return runs() - runs().mean(axis=1, keepdims=True)  # type: ignore[no-any-return]

    yield Part("sum", (rows,), lambda: runs().sum(axis=1))
    yield Part("mean", (rows,), lambda: runs().mean(axis=1))
    yield Part("deviation", x.shape, lambda: centred().reshape(x.shape))
    yield Part("sum of squared deviations", (rows,), lambda: np.square(centred()).sum(axis=1))
    yield Part("variance", (rows,), lambda: runs().var(axis=1))
    yield Part("sum of squares", (rows,), lambda: np.square(runs()).sum(axis=1))


def of_mean(x: Operand, result: Operand) -> Iterator[Part]:
    count = math.prod(x.shape) // max(math.prod(result.shape), 1)
    yield Part("sum", result.shape, lambda: result.floats() * count)


def of_softmax(x: Operand, axis: int) -> Iterator[Part]:
    def powers() -> Array:
        return np.exp(x.floats() - x.floats().max(axis, keepdims=True))  # type: ignore[no-any-return]

    rest = tuple(size for n, size in enumerate(x.shape) if n != axis % len(x.shape))
    yield Part("largest", rest, lambda: x.floats().max(axis))
    yield Part("exponentials", x.shape, powers)
    yield Part("sum", rest, lambda: powers().sum(axis))


def of_product(result: Operand, bias: Operand, axis: int) -> Iterator[Part]:
    """A matmul or a convolution. A bias of one dimension runs along `axis`."""
    after = (1,) * (len(result.shape) - 1 - axis % len(result.shape))
    shape = bias.shape + after if len(bias.shape) == 1 else bias.shape
    yield Part("product", result.shape, lambda: result.floats() - bias.floats().reshape(shape))
    yield Part(
        "bias", result.shape, lambda: np.broadcast_to(bias.read().reshape(shape), result.shape)
    )


def of_quantization(x: Operand) -> Iterator[Part]:
    yield Part("smallest", (), lambda: np.asarray(x.read().min()))
    yield Part("largest", (), lambda: np.asarray(x.read().max()))


def of_zero_point(name: str, x: Operand, zero: Operand) -> Iterator[Part]:
    yield Part(
        f"{name} less its zero point", x.shape, lambda: x.read().astype(np.int32) - zero.read()
    )
