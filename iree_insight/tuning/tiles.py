"""Tilings worth trying for a kernel. They follow from its loops and the target's registers."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from iree_insight.model.tiling import Levels, Sizes, Tiling
from iree_insight.program.codegen import Executable, RootOp

_DISTRIBUTION, _PARALLEL, _REDUCTION = "distribution", "vector_common_parallel", "vector_reduction"
_ROWS_A_WORKGROUP = 256
_UNROLLS = (4, 1, 2, 8)
_VECTORS = (1, 2, 4, 8)  # LLVM splits a row of any other width through the stack.
_LARGEST_SIZE = 4096


class RegisterTile(NamedTuple):
    """A block of `rows` × `vectors` accumulators, and how many terms a step adds to them."""

    rows: int
    vectors: int
    unroll: int


class Contraction(NamedTuple):
    """The loops that matter in a matmul or a convolution: of its rows, its columns and its sum."""

    root: RootOp
    row: int | None
    column: int
    depth: int
    lanes: int
    registers: int


def contraction_of(executable: Executable, tiling: Tiling) -> Contraction | None:
    """None for any other kernel, and for one with a second reduction, whose tiles must agree."""
    root = executable.root
    others = (dict(one) for n, one in enumerate(tiling.ops) if n != tiling.root)
    if root is None or not root.multiplies or "mmt4d" in root.name or len(root.operands) < 3:
        return None
    *inputs, result = root.operands
    summed = [loop for loop in range(len(root.loops)) if loop not in result]
    if not (summed and result and executable.register_bits) or any(_REDUCTION in o for o in others):
        return None
    column = result[-1]
    # The rows are a loop over which the operand with the columns is used again.
    weights = min(
        (one for one in inputs if column in one),
        key=lambda one: len({*one} & {*result}),
        default=(),
    )
    rows = [
        loop for loop in result if loop not in weights and loop != column and root.loops[loop] != 1
    ]
    few = "+avx512f" not in executable.text and "x86_64" in executable.text
    return Contraction(
        root,
        rows[-1] if rows else None,
        column,
        max(summed, key=lambda loop: (root.loops[loop] or math.inf, loop)),
        max(executable.register_bits // root.bits, 1),
        16 if few else 32,
    )


def register_tiles(one: Contraction) -> list[RegisterTile]:
    """Those that fit the registers. The best have the most multiply-adds for each load."""
    loops = one.root.loops
    rows = None if one.row is None else loops[one.row]
    columns, depth = loops[one.column], loops[one.depth]

    def worth(tile: RegisterTile) -> float:
        width = tile.vectors * one.lanes
        filled = _filled(rows, tile.rows) * _filled(columns, width)
        accumulators = tile.rows * tile.vectors
        # Fewer than eight accumulators leave the multiply-add units waiting on each other.
        rate = min(accumulators / 8, 1) * min(accumulators / (tile.rows + tile.vectors), 2.5)
        return (
            rate
            * filled**4
            * (1 - 0.04 * _UNROLLS.index(tile.unroll) if tile.unroll in _UNROLLS else 0.95)
        )

    unrolls = [n for n in _UNROLLS if depth is None or depth % n == 0]
    unrolls += [depth] if depth and depth <= 16 and depth not in unrolls else []
    tiles = [
        RegisterTile(*sizes)
        for sizes in itertools.product([1] if one.row is None else range(1, 17), _VECTORS, unrolls)
        if (sizes[0] + 1) * sizes[1] <= one.registers
        and sizes[0] <= (rows or sizes[0])
        and (sizes[1] - 1) * one.lanes < (columns or math.inf)
    ]
    return sorted(tiles, key=worth, reverse=True)


def _filled(size: int | None, tile: int) -> float:
    """The share of whole tiles that a loop fills. One of unknown size suits powers of two."""
    size = size or 256
    return 1 if size % tile == 0 else 0.9 * size / (math.ceil(size / tile) * tile)


def tiled(one: Contraction, default: Tiling, tile: RegisterTile) -> Tiling:
    """A workgroup takes one panel of columns through many rows, so the panel stays in cache."""
    loops, result = one.root.loops, one.root.operands[-1]
    parallel = [1 if loop in result else 0 for loop in range(len(loops))]
    reduction = [1 - size for size in parallel]
    distribution = [0 if loops[loop] == 1 else size for loop, size in enumerate(parallel)]
    width = min(tile.vectors * one.lanes, loops[one.column] or _LARGEST_SIZE)
    parallel[one.column] = distribution[one.column] = width
    reduction[one.depth] = tile.unroll
    if one.row is not None:
        parallel[one.row], room = tile.rows, _ROWS_A_WORKGROUP
        weights = [o for o in one.root.operands[:-1] if one.column in o and one.row not in o]
        for loop in reversed(
            [n for n in result if n != one.column and all(n not in o for o in weights)]
        ):
            if loops[loop] != 1:
                distribution[loop] = _largest_tile(loops[loop], parallel[loop], room)
                room = max(room // distribution[loop], 1)
    own: Levels = tuple(
        (name, tuple(sizes))
        for name, sizes in (
            (_DISTRIBUTION, distribution),
            (_PARALLEL, parallel),
            (_REDUCTION, reduction),
        )
    )
    before = _of_result(default.levels.get(_PARALLEL, ()), result)
    after = ((_PARALLEL, _of_result(tuple(parallel), result)),)
    others = (after if levels == ((_PARALLEL, before),) else () for levels in default.ops)
    return Tiling(
        tuple(own if n == default.root else o for n, o in enumerate(others)), default.root
    )


def _of_result(sizes: Sizes, result: Sequence[int]) -> Sizes:
    return tuple(size for loop, size in enumerate(sizes) if loop in result)


def _largest_tile(size: int | None, unit: int, room: int) -> int:
    """A multiple of `unit` that is at most `room`, and divides the size if any does."""
    multiples = range(max(room // unit, 1) * unit, 0, -unit)
    return next((n for n in multiples if size and size % n == 0), min(multiples[0], size or room))


def neighbours(tiling: Tiling, root: RootOp | None) -> Iterator[Tiling]:
    """The tiling with one size changed, in the root and wherever another op has the same."""
    levels = tiling.levels
    for factor in (4, 0.25, 2, 0.5, 8, 0.125):
        for name in sorted(levels, key=lambda name: (name == _DISTRIBUTION, name != _REDUCTION)):
            for loop, size in reversed(list(enumerate(levels[name]))):
                extent = root.loops[loop] if root and loop < len(root.loops) else None
                if size and (new := _nearest(size * factor, extent)) != size:
                    yield _resized(tiling, name, loop, new)


def _nearest(size: float, extent: int | None) -> int:
    """The divisor of the extent that is nearest to this size."""
    if extent is None:
        return min(max(round(size), 1), _LARGEST_SIZE)
    divisors = (n for n in range(1, min(extent, _LARGEST_SIZE) + 1) if extent % n == 0)
    return min(divisors, key=lambda n: abs(math.log(n / size)))


def _resized(tiling: Tiling, name: str, loop: int, new: int) -> Tiling:
    old = tiling.levels[name][loop]
    alike = {name, "vector_inner_parallel"} if name == _REDUCTION else {name}
    if name in ("workgroup", "subgroup"):  # Their ratio is the number of subgroups, which is fixed.
        alike = {"workgroup", "subgroup"}

    def changed(level: str, sizes: Sizes) -> Sizes:
        if loop >= len(sizes) or not sizes[loop]:
            return sizes
        size = sizes[loop]
        if level in alike and (size == old or level in ("workgroup", "subgroup")):
            size = max(size * new // old, 1)
        elif level == _DISTRIBUTION and name == _PARALLEL and size % new:
            size = new * max(size // new, 1)
        return (*sizes[:loop], size, *sizes[loop + 1 :])

    ops = tuple(tuple((level, changed(level, sizes)) for level, sizes in op) for op in tiling.ops)
    return Tiling(ops, tiling.root)


def smaller(tiling: Tiling) -> Iterator[Tiling]:
    """Ever smaller workgroups, for a kernel whose temporaries overflow the stack."""
    for name in (_DISTRIBUTION, _PARALLEL):
        while sizes := tiling.levels.get(name):
            least = tiling.levels.get(_PARALLEL) if name == _DISTRIBUTION else None
            spare = [size / max(least[n] if least else 1, 1) for n, size in enumerate(sizes)]
            if max(spare) < 2:
                break
            for loop in (n for n, ratio in enumerate(spare) if ratio >= 2):
                tiling = _resized(tiling, name, loop, sizes[loop] // (4 if spare[loop] >= 4 else 2))
            yield tiling
