"""Guards: the conditions on sizes under which an exported program is the model that it came from.

A guard is an expression that `dimensions` can work out. It names a size by its dimension, by its
axis (`mask_dim0`), or by the scalar argument that it is.
"""

import ast
from collections.abc import Iterable, Mapping

from iree_insight.program import dimensions

Range = tuple[int | None, int | None]
# The export rules out 0 and 1 where it can only assume so, and torch lets them pass all the same.
_ASSUMED_LEAST = 2
_UNBOUNDED = 2**62


def axis_name(argument: str, axis: int) -> str:
    return f"{argument}_dim{axis}"


def of_symbols(sizes: Mapping[str, str], ranges: Mapping[str, Range]) -> list[str]:
    """The guards that follow from each size as an expression of symbols, and from their ranges."""
    guards: list[str] = []
    meanings: dict[str, str] = {}
    for name, size in sizes.items():
        if size.isidentifier() and size not in meanings:
            meanings[size] = name
            guards += _within(name, *ranges.get(size, (None, None)))
    for name, size in sizes.items():
        symbols = dimensions.variables(size)
        if symbols and symbols <= meanings.keys():
            guards.append(f"{name} == {dimensions.substituted(size, meanings)}")
        elif len(symbols) == 1 and (line := _line(size, symbol := min(symbols))):
            factor, offset = line
            shifted = f"({name} {'-' if offset > 0 else '+'} {abs(offset)})" if offset else name
            meanings[symbol] = f"{shifted} // {factor}"
            guards += [f"{shifted} % {factor} == 0"] if factor > 1 else []
            ends = ranges.get(symbol, (None, None))
            guards += _within(name, *(None if n is None else factor * n + offset for n in ends))
    return guards


def _line(size: str, symbol: str) -> tuple[int, int] | None:
    """The factor and the offset of a size such as `2 * batch + 1`."""
    offset, one, far = (dimensions.exact_value(size, {symbol: n}) for n in (0, 1, 1009))
    if offset is None or one is None or one <= offset or far != offset + 1009 * (one - offset):
        return None
    return (int(one - offset), int(offset)) if one.denominator == offset.denominator == 1 else None


def _within(name: str, least: int | None, most: int | None) -> list[str]:
    lower = [f"{name} >= {least}"] if least is not None and least > _ASSUMED_LEAST else []
    return lower + ([f"{name} <= {most}"] if most is not None and most < _UNBOUNDED else [])


def broken(guards: Iterable[str], sizes: Mapping[str, int]) -> str | None:
    """The first guard that these sizes break. One that needs another size too is not broken yet."""
    return next((guard for guard in guards if dimensions.holds(guard, sizes) is False), None)


def bounds(guards: Iterable[str], names: Iterable[str]) -> Range:
    """The range that the guards state outright for a size that all these names have."""
    lower, upper, named = [], [], set(names)
    for guard in guards:
        match dimensions.parsed(guard):
            case ast.Compare(ast.Name(name), [relation], [ast.Constant(int(n))]) if name in named:
                if isinstance(relation, ast.Eq | ast.GtE | ast.Gt):
                    lower.append(n + isinstance(relation, ast.Gt))
                if isinstance(relation, ast.Eq | ast.LtE | ast.Lt):
                    upper.append(n - isinstance(relation, ast.Lt))
    return max(lower, default=None), min(upper, default=None)


def definition(guard: str) -> tuple[str, str] | None:
    """The name and the expression, where a guard gives one size in terms of others."""
    match dimensions.parsed(guard):
        case ast.Compare(ast.Name(name), [ast.Eq()], [right]):
            text = f"({ast.unparse(right)})"
            others = dimensions.variables(text)
            return (name, text) if others and name not in others else None
    return None


def literals(guards: Iterable[str]) -> set[int]:
    """The whole numbers in the guards. Where a guard starts to hold is mostly near one."""
    trees = filter(None, map(dimensions.parsed, guards))
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {node.value for node in nodes if type(node.value) is int}
