"""Seeded random programs: loops, branches and calls over a tensor with a dynamic dimension.

Each public function takes a `?x8` tensor, an 8×8 weight and an i32. The programs use few distinct
kernels, so that a module of many of them compiles quickly.

IREE cannot carry a dynamic shape through `scf.for`. So there are two kinds:
in one the tensor that is carried grows, and `scf` is lowered to branches first; in the other it
is 8×8, and only the temporaries are dynamic.
"""

import random

from tests.inputs import run

ROWS = "tensor<?x8xf32>"
WEIGHT = "tensor<8x8xf32>"
_ARITHMETIC = ("addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui")
_BY_CONSTANT = ("divsi", "divui", "remsi", "remui", "ceildivsi", "shli", "shrsi", "shrui")
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


class _Writer:
    def __init__(self, rng, carried, callees):
        self.rng = rng
        self.carried = carried
        self.callees = callees
        self.lines = []

    def emit(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def constant(self, value, kind="i32"):
        return self.emit(f"arith.constant {value} : {kind}")

    def rows(self, h):
        return self.emit(f"tensor.dim {h}, %c0 : {ROWS}")

    def integer(self, known, depth=2):
        """An i32 expression in the values that are in scope. It may overflow."""
        rng = self.rng
        if depth == 0:
            return rng.choice(known)
        left = self.integer(known, depth - 1)
        if rng.random() < 0.5:
            right, op = self.constant(rng.randint(1, 7)), rng.choice(_BY_CONSTANT)
        else:
            odd = self.constant(rng.choice((-5, 3, 1103515245, 2**31 - 1)))
            right, op = rng.choice((odd, *known)), rng.choice(_ARITHMETIC)
        return self.emit(f"arith.{op} {left}, {right} : i32")

    def below(self, known, limit):
        small = self.emit(f"arith.remui {self.integer(known)}, {self.constant(limit)} : i32")
        return self.emit(f"arith.index_cast {small} : i32 to index")

    def block(self, h, known, depth):
        leaves = [self.matmul, self.grow] if self.carried == ROWS else [self.square, self.project]
        nests = [self.loop, self.loop, self.branch, self.halving] if depth else []
        for _ in range(self.rng.randint(1, 2) + (depth == 2)):
            h = self.rng.choice(leaves + nests + [self.call] * bool(self.callees))(h, known, depth)
        return h

    def region(self, h, known, depth, *others):
        inner = self.block(h, known, depth - 1)
        self.lines.append(
            f"scf.yield {', '.join((inner, *others))} : {self.carried}{', i32' * len(others)}"
        )

    def zeros(self, rows):
        empty = self.emit(f"tensor.empty({rows}) : {ROWS}")
        return self.emit(f"linalg.fill ins(%zero : f32) outs({empty} : {ROWS}) -> {ROWS}")

    def matmul(self, h, known, depth, by="%w"):
        out = self.zeros(self.rows(h))
        return self.emit(
            f"linalg.matmul ins({h}, {by} : {ROWS}, {WEIGHT}) outs({out} : {ROWS}) -> {ROWS}"
        )

    def grow(self, h, known, depth):
        """Add a few rows of zeros."""
        more = self.zeros(self.emit(f"arith.addi {self.below(known, 3)}, %c1 : index"))
        return self.emit(f"tensor.concat dim(0) {h}, {more} : ({ROWS}, {ROWS}) -> {ROWS}")

    def square(self, h, known, depth, by=None):
        return self.emit(
            f"linalg.matmul ins({h}, {by or h} : {WEIGHT}, {WEIGHT})"
            f" outs(%zeros : {WEIGHT}) -> {WEIGHT}"
        )

    def project(self, h, known, depth):
        """yᵀ·y, where y is some rows of x times h."""
        wanted = self.emit(f"arith.addi {self.below(known, 9)}, %c1 : index")
        rows = self.emit(f"arith.minui {wanted}, {self.rows('%x')} : index")
        part = self.emit(f"tensor.extract_slice %x[0, 0] [{rows}, 8] [1, 1] : {ROWS} to {ROWS}")
        y = self.matmul(part, known, depth, h)
        maps = ", ".join(f"affine_map<(i, j, k) -> ({m})>" for m in ("k, i", "k, j", "i, j"))
        return self.emit(
            f"linalg.contract indexing_maps = [{maps}] ins({y}, {y} : {ROWS}, {ROWS})"
            f" outs(%zeros : {WEIGHT}) -> {WEIGHT}"
        )

    def call(self, h, known, depth):
        callee, n = self.rng.choice(self.callees), self.integer(known)
        rows = self.rows(h if self.carried == ROWS else "%x")
        by = self.emit(f"util.call @{callee}({rows}, {n}) : (index, i32) -> {WEIGHT}")
        return (self.matmul if self.carried == ROWS else self.square)(h, known, depth, by)

    def loop(self, h, known, depth):
        # Outer loops may be long enough for the trace to skip passes.
        end = self.below(known, self.rng.choice((5, 150) if depth == 2 else (4,)))
        step, tag = self.constant(self.rng.randint(1, 2), "index"), len(self.lines)
        result = self.emit(
            f"scf.for %i{tag} = %c0 to {end} step {step}"
            f" iter_args(%h{tag} = {h}) -> {self.carried} {{"
        )
        counter = self.emit(f"arith.index_cast %i{tag} : index to i32")
        self.region(f"%h{tag}", [*known, counter, counter], depth)
        self.lines.append("}")
        return result

    def branch(self, h, known, depth):
        left, right = self.integer(known), self.integer(known, 1)
        test = self.emit(f"arith.cmpi {self.rng.choice(_PREDICATES)}, {left}, {right} : i32")
        result = self.emit(f"scf.if {test} -> {self.carried} {{")
        self.region(h, known, depth)
        self.lines.append("} else {")
        self.region(h, known, depth)
        self.lines.append("}")
        return result

    def switch(self, known):
        result = self.emit(f"scf.index_switch {self.below(known, 3)} -> i32")
        for label in ("case 0", "case 2", "default"):
            self.lines.append(f"{label} {{")
            self.lines.append(f"scf.yield {self.integer(known, 1)} : i32 }}")
        return result

    def halving(self, h, known, depth):
        """A while loop that halves a number until it is 0."""
        start = self.emit(f"arith.andi {self.integer(known)}, {self.constant(15)} : i32")
        tag = len(self.lines)
        self.lines.append(
            f"%r{tag}:2 = scf.while (%a{tag} = {h}, %k{tag} = {start})"
            f" : ({self.carried}, i32) -> ({self.carried}, i32) {{"
        )
        more = self.emit(f"arith.cmpi ne, %k{tag}, {self.constant(0)} : i32")
        self.lines.append(f"scf.condition({more}) %a{tag}, %k{tag} : {self.carried}, i32")
        self.lines.append(f"}} do {{ ^bb0(%b{tag}: {self.carried}, %m{tag}: i32):")
        half = self.emit(f"arith.shrui %m{tag}, {self.constant(1)} : i32")
        self.region(f"%b{tag}", [*known, half], depth, half)
        self.lines.append("}")
        return f"%r{tag}#0"


def _function(header, writer, depth, *setup):
    rows = writer.emit(f"arith.index_cast {writer.rows('%x')} : index to i32")
    known = ["%n", rows, writer.switch(["%n", rows])]
    result = writer.block("%x" if writer.carried == ROWS else "%w", known, depth)
    lines = (
        f"util.func {header} {{",
        *("%c0 = arith.constant 0 : index", "%c1 = arith.constant 1 : index"),
        "%zero = arith.constant 0.0 : f32",
        f"%zeros = arith.constant dense<0.0> : {WEIGHT}",
        *setup,
        *writer.lines,
        f"util.return {result} : {writer.carried}",
        "}\n",
    )
    return "\n".join(lines)


def _callee(name, writer, depth):
    """It makes its own tensors: IREE fails on most calls that pass one from inside a loop."""
    return _function(
        f"private @{name}(%rows: index, %n: i32) -> {WEIGHT}"
        " attributes {inlining_policy = #util.inline.never}",
        *(writer, depth, "%value = arith.sitofp %n : i32 to f32"),
        f"%x = flow.tensor.splat %value : {ROWS}{{%rows}}",
        f"%w = flow.tensor.splat %value : {WEIGHT}",
    )


def random_module(seed, functions, *, growing):
    """The public functions are `f0`, `f1`, and so on."""
    rng, carried = random.Random(seed), ROWS if growing else WEIGHT
    text = _callee("leaf", _Writer(rng, WEIGHT, []), 1)
    text += _callee("middle", _Writer(rng, WEIGHT, ["leaf"] * 2), 0)
    for index in range(functions):
        header = f"public @f{index}(%x: {ROWS}, %w: {WEIGHT}, %n: i32) -> {carried}"
        text += _function(header, _Writer(rng, carried, ["leaf", "middle"]), 2)
    return run("iree-opt", "--convert-scf-to-cf", input=text).stdout if growing else text


def counting_module(seed, functions):
    """Each function loops `n` times, and dispatches on the passes that a random test picks."""
    rng, text = random.Random(seed), ""
    for index in range(functions):
        writer = _Writer(rng, WEIGHT, [])
        writer.lines += [
            f"util.func public @f{index}(%w: {WEIGHT}, %n: i32) -> {WEIGHT} {{",
            *("%c0 = arith.constant 0 : i32", "%c1 = arith.constant 1 : i32"),
            f"%zeros = arith.constant dense<0.0> : {WEIGHT}",
            f"%r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%h = %w, %k = %c1)"
            f" -> ({WEIGHT}, i32) : i32 {{",
        ]
        known = ["%i", "%i", "%k", "%n", writer.constant(rng.choice((0, 2, 300, -70)))]
        left, right = (
            writer.integer(known[:3], rng.randint(0, 2)),
            writer.integer(known, rng.randint(0, 1)),
        )
        test = writer.emit(f"arith.cmpi {rng.choice(_PREDICATES)}, {left}, {right} : i32")
        result = writer.emit(f"scf.if {test} -> {WEIGHT} {{")
        squared = writer.square("%h", known, 0)
        writer.lines.append(f"scf.yield {squared} : {WEIGHT} }} else {{ scf.yield %h : {WEIGHT} }}")
        carried = writer.integer(["%k", "%k", "%i"], 1)
        writer.lines.append(f"scf.yield {result}, {carried} : {WEIGHT}, i32 }}")
        text += "\n".join((*writer.lines, f"util.return %r#0 : {WEIGHT} }}\n"))
    return text
