"""Expressions of dimensions, such as the name `past + 1` or the guard `batch % 4 == 0`.

They come from files, so each is parsed and then worked out here. None is ever run as Python.
"""

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

_LONGEST = 4000
_LARGEST_POWER_BITS = 4096


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, float) or isinstance(exponent, float):
        return math.pow(base, exponent)
    bits = max(base.numerator.bit_length(), base.denominator.bit_length())
    if bits * abs(exponent) > _LARGEST_POWER_BITS:
        raise OverflowError
    return base**exponent


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_OF_MATH = "floor ceil trunc sqrt exp log log2 sin cos tan asin acos atan sinh cosh tanh"
# As SymPy and `torch.export` print them.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _OF_MATH.split()},
    "ceiling": math.ceil,
    "min": min,
    "max": max,
    "mod": operator.mod,
    "abs": abs,
    "float": float,
    "round": lambda value, digits=None: round(value if digits is None else float(value), digits),
}
_FAULTS = (KeyError, TypeError, ValueError, ArithmeticError, RecursionError)


@functools.lru_cache(maxsize=4096)
def variables(name: str) -> frozenset[str]:
    """The names in an expression. A plain name has none."""
    nodes = [] if (tree := parsed(name)) is None else [*ast.walk(tree)]
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    return frozenset(n.id for n in nodes if isinstance(n, ast.Name) and n not in called)


def evaluate(name: str, sizes: Mapping[str, int]) -> int | None:
    """None unless `name` is an expression, and these sizes make a size of it."""
    value = exact_value(name, sizes)
    is_whole = value is not None and value.denominator == 1
    return int(value or 0) if is_whole and 0 <= (value or 0) < 2**63 else None


def exact_value(text: str, sizes: Mapping[str, int]) -> Fraction | None:
    """As SymPy has it, where a quotient is not rounded."""
    try:
        return Fraction(_value(parsed(text), sizes, Fraction))
    except _FAULTS:
        return None


def holds(condition: str, sizes: Mapping[str, int]) -> bool | None:
    """As Python has it. It is None if a size is missing, and False if it cannot be worked out."""
    if not all(name in sizes for name in variables(condition)):
        return None
    try:
        return bool(_value(parsed(condition), sizes, int))
    except _FAULTS:
        return False


def substituted(text: str, replacements: Mapping[str, object]) -> str:
    """The expression with some of its names replaced by numbers or other expressions."""

    class Substitution(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.parse(str(replacements.get(node.id, node.id)), mode="eval").body

    return ast.unparse(Substitution().visit(ast.parse(text, mode="eval")))


@functools.lru_cache(maxsize=4096)
def parsed(text: str) -> ast.expr | None:
    """None for a plain name, and for what is no expression. The tree is shared: only read it."""
    if text.isidentifier() or len(text) > _LONGEST:
        return None
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _value(node: ast.expr | None, sizes: Mapping[str, int], whole: type) -> Any:
    """`whole` is the type that whole numbers are worked with."""
    match node:
        case ast.Name(name):
            return whole(sizes[name])
        case ast.Constant(int(number)):
            return whole(number)
        case ast.Constant(float(real)):
            return real
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_value(left, sizes, whole), _value(right, sizes, whole))
        case ast.Compare(left, relations, rights):
            values = [_value(one, sizes, whole) for one in (left, *rights)]
            pairs = zip(relations, values, values[1:], strict=False)
            return all(_OPERATORS[type(relation)](a, b) for relation, a, b in pairs)
        case ast.UnaryOp(op, operand):
            return _OPERATORS[type(op)](_value(operand, sizes, whole))
        case ast.BoolOp(op, operands):
            combine = all if isinstance(op, ast.And) else any
            return combine(_value(one, sizes, whole) for one in operands)
        case ast.IfExp(test, then, otherwise):
            return _value(then if _value(test, sizes, whole) else otherwise, sizes, whole)
        case ast.Call(ast.Name(name), arguments, []):
            result = _FUNCTIONS[name.lower()](*(_value(one, sizes, whole) for one in arguments))
            return whole(result) if isinstance(result, int) else result
    raise TypeError(node)
