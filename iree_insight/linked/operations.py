"""The C++ of each scalar op that a kernel can hold. `templates/vectors.h` has the functions."""

import math

TYPES = {"i1": "int", "i8": "signed char", "i16": "short", "i32": "int", "i64": "long"}
TYPES |= {"f32": "float", "f16": "short", "bf16": "short"}

HIGH_BYTE = "high byte"
"""A signed byte times 2^24, as a float."""
_INFIX = {"add": "+", "sub": "-", "mul": "*"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"lt": ">=", "le": ">", "gt": "<=", "ge": "<"}
_FUNCTIONS = {
    HIGH_BYTE: "from_high_byte",
    "arith.maximumf": "maximum",
    "arith.minimumf": "minimum",
    "arith.select": "select",
    "arith.maxnumf": "larger",
    "arith.minnumf": "smaller",
    "arith.maxsi": "larger",
    "arith.minsi": "smaller",
    "math.exp": "exponential",
    "math.tanh": "hyperbolic_tangent",
    "math.erf": "error_function",
    "math.log": "logarithm",
    "math.sqrt": "square_root",
    "math.absf": "__builtin_elementwise_abs",
    "math.floor": "round_down",
    "math.ceil": "round_up",
    "math.roundeven": "round_to_even",
}
_FORMS = {
    **{f"arith.{op}{kind}": f"$0 {sign} $1" for op, sign in _INFIX.items() for kind in "fi"},
    "arith.divf": "$0 / $1",
    "arith.negf": "-$0",
    "math.rsqrt": "1.0f / square_root($0)",
    "arith.andi": "$0 & $1",
    "arith.ori": "$0 | $1",
    "arith.xori": "$0 ^ $1",
    "arith.shli": "$0 << $1",
    "arith.shrsi": "$0 >> $1",
    "arith.shrui": "convert<$T>(as_unsigned($0) >> as_unsigned($1))",
    **{f"arith.cmpf o{name}": f"mask($0 {sign} $1)" for name, sign in _COMPARISONS.items()},
    **{f"arith.cmpf u{name}": f"~mask($0 {sign} $1)" for name, sign in _OPPOSITES.items()},
    "arith.cmpf one": "mask($0 < $1) | mask($0 > $1)",
    "arith.cmpf une": "mask($0 != $1)",
    "arith.cmpf uno": "mask($0 != $0) | mask($1 != $1)",
    **{f"arith.cmpi s{name}": f"mask($0 {_COMPARISONS[name]} $1)" for name in _OPPOSITES},
    "arith.cmpi eq": "mask($0 == $1)",
    "arith.cmpi ne": "mask($0 != $1)",
    **dict.fromkeys(("arith.extsi", "arith.trunci", "arith.sitofp"), "convert<$T>($0)"),
    **dict.fromkeys(("arith.extui", "arith.uitofp"), "convert<$T>(as_unsigned($0))"),
    **dict.fromkeys(("arith.fptosi", "arith.fptoui"), "convert<$T>(convert<int>($0))"),
    **{op: f"{name}($*)" for op, name in _FUNCTIONS.items()},
}
_LOGICAL = ("arith.andi", "arith.ori", "arith.xori", "arith.select", "arith.cmpf", "arith.cmpi")

IDENTITIES: dict[str, float] = {"arith.addf": 0, "arith.addi": 0, "arith.ori": 0, "arith.andi": -1}
IDENTITIES |= {"arith.maximumf": -math.inf, "arith.maxnumf": -math.inf}
IDENTITIES |= {"arith.minimumf": math.inf, "arith.minnumf": math.inf}
"""Of each op that a reduction may combine its terms with."""
ROUNDING = ("math.floor", "math.ceil", "math.roundeven", "arith.fptosi", "arith.fptoui")


def form_of(op: str, dtype: str, source: str) -> str | None:
    """With `$0` for the first argument, which is of type `source`. None if there is no such C++.

    A boolean is held as 0 or -1, and a 16-bit float as its bits.
    """
    if op == "arith.extf" and dtype == "f32":
        return f"from_{source}($0)"
    if op != "arith.select" and not {dtype, source}.isdisjoint(("f16", "bf16")):
        return None
    if source == "i1" and op in ("arith.extui", "arith.uitofp"):
        return "convert<$T>($0 & 1)"
    if dtype == "i1" and not op.startswith(_LOGICAL):
        return None
    if op == "arith.fptosi" and dtype == "i64":
        return "convert<$T>($0)"
    return None if op == "arith.fptoui" and dtype in ("i32", "i64") else _FORMS.get(op)


def call(op: str, dtype: str, source: str, *arguments: str) -> str:
    form = form_of(op, dtype, source)
    assert form is not None
    form = form.replace("$T", TYPES[dtype]).replace("$*", ", ".join(arguments))
    for position, argument in enumerate(arguments):
        form = form.replace(f"${position}", argument)
    return form


def literal(number: float, dtype: str) -> str:
    if dtype != "f32":
        whole = -int(bool(number)) if dtype == "i1" else int(number)
        return f"({TYPES[dtype]}){whole}l"
    if math.isfinite(number):
        return f"{float(number)!r}f"
    return '__builtin_nanf("")' if math.isnan(number) else f"{'-' * (number < 0)}__builtin_inff()"
