"""Seeded random modules with parameters, constants, variables, initializers and two entry points.

Every tensor is a whole number of 64-byte lines, so the runtime rounds nothing.
"""

import random

import numpy as np

from tests.inputs import RELEASE

_WIDTHS = (16, 48, 80)


def tensor(rows, columns):
    return f"tensor<{rows}x{columns}xf32>"


class _Body:
    def __init__(self):
        self.lines = ["%zero = arith.constant 0.0 : f32", "%c0 = arith.constant 0 : index"]

    def emit(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def matmul(self, left, right, rows, inner, columns):
        kind = tensor(rows, columns)
        dynamic = (
            self.emit(f"tensor.dim {left}, %c0 : {tensor(rows, inner)}") if rows == "?" else ""
        )
        empty = self.emit(f"tensor.empty({dynamic}) : {kind}")
        zeros = self.emit(f"linalg.fill ins(%zero : f32) outs({empty} : {kind}) -> {kind}")
        return self.emit(
            f"linalg.matmul ins({left}, {right} : {tensor(rows, inner)}, {tensor(inner, columns)})"
            f" outs({zeros} : {kind}) -> {kind}"
        )


def _global(rng, name, width):
    """A square global of a random kind, and whether it is mutable."""
    kind = tensor(width, width)
    data = np.random.default_rng(rng.getrandbits(32)).random(width * width, np.float32)
    dense = f'dense<"0x{data.tobytes().hex()}">'
    parameter = f'#flow.parameter.named<"model"::"{name}">'
    form = rng.choice(("parameter", "parameter", "constant", "variable", "initializer"))
    if form == "initializer":
        body = _Body()
        source = body.emit(f"util.global.load @{name}_source : {kind}")
        value = source
        for _ in range(rng.randint(1, 3)):
            value = body.matmul(value, source, width, width, width)
        lines = "\n".join(body.lines)
        text = f"""util.global private @{name}_source = {parameter} : {kind}
            util.global private @{name} : {kind}
            util.initializer {{ {lines}
              util.global.store {value}, @{name} : {kind}
              util.return }}"""
        return text, False
    if form == "variable":
        # Before 3.14, equal fills share their storage, which IR at `stream` then counts once.
        fill = 0 if RELEASE >= (3, 14) else data[0]
        initial = rng.choice((f"dense<{fill:.6f}>", dense, parameter))
        return f"util.global private mutable @{name} = {initial} : {kind}", True
    value = dense if form == "constant" else parameter
    return f"util.global private @{name} = {value} : {kind}", False


def _function(rng, name, rows, width, globals):
    body, x, square = _Body(), "%x", tensor(width, width)
    for symbol, mutable in rng.sample(globals, rng.randint(2, len(globals))):
        weight = body.emit(f"util.global.load @{symbol} : {square}")
        if mutable or rng.random() < 0.3:  # IREE hoists this to start-up, unless it is mutable.
            weight = body.matmul(weight, weight, width, width, width)
        if mutable:
            body.lines.append(f"util.global.store {weight}, @{symbol} : {square}")
        x = body.matmul(x, weight, rows, width, width)
    kind, lines = tensor(rows, width), "\n".join(body.lines)
    second = rng.choice(("%x", "%other"))
    return f"""util.func public @{name}(%x: {kind}, %other: {kind}) -> ({kind}, {kind}) {{
      {lines}
      util.return {x}, {second} : {kind}, {kind} }}"""


def stateful_module(seed):
    """The text, and the width of its tensors. `prefill` takes any number of rows, `decode` four."""
    rng = random.Random(seed)
    width = rng.choice(_WIDTHS)
    texts, mutable = zip(
        *(_global(rng, f"g{i}", width) for i in range(rng.randint(3, 5))), strict=True
    )
    globals = [(f"g{index}", one) for index, one in enumerate(mutable)]
    functions = (_function(rng, *one, width, globals) for one in (("prefill", "?"), ("decode", 4)))
    return "\n".join((*texts, *functions)), width
