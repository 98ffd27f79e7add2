"""Takes the weights out of text that may be shared: MLIR, source lines and a compiler's errors.

Nothing in the text tells a weight from another constant, since a bias of one element is a scalar
like any other. So every constant goes, except a plain one and a setting such as a stride.
"""

import math
import re
from collections.abc import Callable, Sequence

ELIDED = "__elided__"
_LARGEST_PLAIN_INTEGER = 32
_LARGEST_FLOATS = 1e38, 65504  # From near the end of f32's range, and the end of f16's.

_FLOAT = r"-?\d+\.\d*(?:[eE][-+]?\d+)?"
_INTEGER, _INTEGER_TYPE = re.compile(r"-?\d+"), re.compile(r"[su]?i\d+|index")
_START = r"(?<![\w.%#@$-])"
# The attributes whose elements say how an op works. `data` is a microkernel's bitcode.
SETTING = re.compile(
    r"strides|(\w+_)?dilations?|padding|permutation|\w*dimensions|window_\w+|slice_sizes"
    r"|\w+_indices|\w+_padding_\w+|case_values|data"
)
# The `data` of a linked kernel's object file is no setting, since the layer's scalars are in it.
_AFTER_KERNEL_PATH = re.compile(r'(?<=kernel_[0-9a-f]{16}\.o", )')
_NAME = rf"(?:{_START}(?P<name>[A-Za-z_][\w.]*+) = )?"
# A literal may go on over several lines, or have been cut off in the middle.
_ELEMENTS = re.compile(
    _NAME + r"\b(?P<form>dense|sparse|dense_resource)<"
    r'(?P<values>(?:"[^"\n]*+"?|[^>"\n]++|\n(?=\s*+(?:[-\[\]\d>("]|//)))*+)'
    r"(?P<end>>(?: : (?:tensor|vector)<(?P<shape>(?:\[?\d+\]?x)*)(?P<type>\w+))?)?"
)
_SCALAR = re.compile(
    rf"{_NAME}{_START}(?P<value>{_FLOAT}|0x[0-9A-Fa-f]+|-?\d+)"
    r"(?= : (?P<type>b?f\d\w*|[su]?i\d+)\b)"
)
_UNTYPED_FLOATS = re.compile(
    rf"{_START}(?:{_FLOAT}(?:, *{_FLOAT})+|-?\d+\.\d{{4,}}(?:[eE][-+]?\d+)?)(?![\w.])"
)
# MLIR names a constant after its value.
_VALUE_NAME = re.compile(rf"%(?:c|cst|float)(?P<value>{_FLOAT}|-?\d+(?=_[su]?i\d))[\w.-]*")
_BLOB = re.compile(r'^(?P<key> *"?(?P<name>[^\s"]+)"?: "0x)(?P<data>[0-9A-Fa-f]{8,})', re.M)
_BYTES = re.compile(r'(?<="0x)[0-9A-Fa-f]{8,}')
_NOT_FINITE = re.compile(r"0x[7F][0-9A-F]{1,3}(0*|F*)")


def is_plain(value: float) -> bool:
    """Whether it is a number that code is written with, such as 0, 6, 255, 0.125 or 1e-5."""
    size = abs(value)
    if not 0 < size < _LARGEST_FLOATS[0] or size == _LARGEST_FLOATS[1]:
        return True
    if size == (whole := int(size)):
        is_mask = not whole & (whole - 1) or not whole & (whole + 1)
        if is_mask or whole <= _LARGEST_PLAIN_INTEGER:
            return True
    has_one_digit = math.isclose(size, float(f"{size:.0e}"), rel_tol=1e-7)
    return has_one_digit or math.frexp(size)[0] == 0.5


def elided(text: str) -> str:
    """The text with `ELIDED` for each weight. It has as many lines as before."""

    def elements(found: re.Match[str]) -> str:
        if found["form"] == "dense_resource":
            return f"dense_resource<{found['values']}"
        return f"{found['form']}<{ELIDED}" + "\n" * found["values"].count("\n")

    def floats(found: re.Match[str]) -> str:
        return found[0] if _is_plain_literal(found[0]) else ELIDED

    text = _replaced(text, elements, lambda _literal, _type: ELIDED)
    return _UNTYPED_FLOATS.sub(floats, _BYTES.sub(ELIDED, text))


def with_stand_ins(text: str) -> str:
    """Printed MLIR with made-up values for its weights, so that it still compiles and runs.

    A tensor that was no splat does not become one, since IREE would generate other code for it.
    Nor may an integer become a 1 or its neighbour's equal, which would fold a division or a clamp.
    So the integers keep their signs and their order, and nothing else.
    """
    sizes: set[int] = set()

    def noted(literal: str, _type: str) -> str:
        sizes.update([abs(int(literal))] if _INTEGER.fullmatch(literal) else ())
        return literal

    _replaced(text, lambda found: noted(found["values"], ""), noted)
    ranks = {size: rank for rank, size in enumerate(sorted(sizes), _LARGEST_PLAIN_INTEGER + 1)}

    def scalar(literal: str, kind: str) -> str:
        if not (_INTEGER.fullmatch(literal) and _INTEGER_TYPE.fullmatch(kind)):
            return stand_in(kind)
        return str(int(math.copysign(ranks[abs(int(literal))], int(literal))))

    def elements(found: re.Match[str]) -> str:
        kind = found["type"] or "f32"
        shape = [int(size) for size in re.findall(r"\d+", found["shape"] or "")]
        is_splat = found["form"] == "dense" and not found["values"].startswith(("[", '"'))
        if is_splat or not shape:
            return f"dense<{scalar(found['values'], kind)}"
        return f"dense<{_nested([stand_in(kind, n) for n in range(math.prod(shape))], shape)}"

    def blob(found: re.Match[str]) -> str:
        if re.search(rf'dense_resource<"?{re.escape(found["name"])}"?>', replaced):
            return found[0]
        return found["key"] + found["data"][:8]  # The first four bytes are its alignment.

    replaced = _replaced(text, elements, scalar)
    return _BLOB.sub(blob, replaced)


def stand_in(element_type: str, position: int = 0) -> str:
    """A literal that is harmless as a factor, a divisor or an index, and unlike its neighbour."""
    if element_type == "i1":
        return ("true", "false")[position % 2]
    if _INTEGER_TYPE.fullmatch(element_type):
        return str(1 + position % 2 if element_type not in ("i2", "si2") else 1)
    number = ("0.75", "1.5")[position % 2]
    return f"({number}, {number})" if element_type.startswith("complex") else number


def _replaced(
    text: str, elements: Callable[[re.Match[str]], str], scalar: Callable[[str, str], str]
) -> str:
    """`elements` gives a literal up to its closing bracket. `scalar` gets a literal and a type."""
    names: dict[str, str] = {}

    def tensor(found: re.Match[str]) -> str:
        is_setting = SETTING.fullmatch(found["name"] or "") or found["type"] == "index"
        is_setting = is_setting and not _AFTER_KERNEL_PATH.match(text, found.start())
        if is_setting or not found["values"] or _is_plain_literal(found["values"]):
            return found[0]
        return text[found.start() : found.start("form")] + elements(found) + (found["end"] or "")

    def number(found: re.Match[str]) -> str:
        is_setting = "f" not in found["type"] and found["name"] not in (None, "value")
        if is_setting or _is_plain_literal(found["value"]):
            return found[0]
        return found[0].removesuffix(found["value"]) + scalar(found["value"], found["type"])

    def name(found: re.Match[str]) -> str:
        if _is_plain_literal(found["value"]):
            return found[0]
        return names.setdefault(found[0], f"%elided{len(names)}")

    return _VALUE_NAME.sub(name, _SCALAR.sub(number, _ELEMENTS.sub(tensor, text)))


def _is_plain_literal(literal: str) -> bool:
    if literal in ("true", "false", ELIDED) or _NOT_FINITE.fullmatch(literal):
        return True
    if literal.startswith("("):
        return all(map(_is_plain_literal, literal.strip("()").split(",")))
    try:
        return is_plain(int(literal) if literal.lstrip("-").isdecimal() else float(literal))
    except ValueError:
        return False


def _nested(values: list[str], shape: Sequence[int]) -> str:
    for size in reversed(shape):
        rows = range(0, len(values), size)
        values = [f"[{', '.join(values[start : start + size])}]" for start in rows]
    return values[0]
