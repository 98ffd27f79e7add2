"""Writes the Python of "Copy as Python". Whatever came from a user goes in as a literal."""

import ast
import keyword
import numbers
import os
import pprint
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from iree_insight.device.description import DeviceDesc, SystemDesc
from iree_insight.toolchain.request import Request

if TYPE_CHECKING:
    from iree_insight.ui.core.handler import Handler

_WIDTH = 88
_LONGEST_SOURCE_BYTES = 1 << 20
_VARIABLES = {"analysis": "a", "matrix": "m", "comparison": "c", "sweep": "s", "tuning": "t"}


class Code(str):
    """Text that is Python already."""


def call(function: str, /, *arguments: object, **options: object) -> Code:
    """An option that is None is left out. One that has no literal becomes a variable."""
    parts = [_literal(one, "source") for one in arguments]
    given = {name: _literal(one, name) for name, one in options.items() if one is not None}
    for name, text in given.items():
        plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        parts.append(f"{name}={text}" if plain else f"**{{{name!r}: {text}}}")
    return Code(function + _bracketed("(", parts, ")"))


def source_of(request: Request) -> object:
    """A path or a text. A model that was given as an object, or is long, becomes a variable."""
    if request.others or request.function != "main":
        paths = {function: one.path for function, one in request.programs.items()}
        return paths if all(paths.values()) else Code("source")
    content = request.content
    if content is None:
        return str(request.folder) if request.is_dumps else request.path
    is_text = request.format == "mlir" and not content.startswith(b"ML\xefR")
    if is_text and len(content) <= _LONGEST_SOURCE_BYTES:
        return content.decode(errors="replace")
    return Code("source")


def compiler_of(request: Request) -> object:
    """One that only a saved file has named is left for the user to give, as a variable."""
    compiler = request.compiler
    if compiler is None or not compiler.path:
        return None
    return compiler.path if compiler.given else Code("compiler")


def of_dashboard(kind: str, expression: str, handler: "Handler[Any]") -> str:
    """The result, and then its widget with the part of the state that a result does not hold."""
    name, state = _VARIABLES[kind], handler.snapshot()
    lines = [f"{name} = {expression}"]
    if kind == "analysis":
        if (taken := handler.state.invocation.measurement) is not None:
            lines.append(call(f"{name}.measure", profile=taken.profile))
        state["outcomes"] = [e for e in state.get("outcomes", []) if e["edit"] != "measurement"]
    lines.append(f"w = {name}.widget()")
    # An expression names one device at most, so a whole description is set as a trait.
    edits = state.get("choices", [])
    state["choices"] = [one for one in edits if one["edit"] != "description" or "point" in one]
    rest = {key: value for key, value in state.items() if value}
    # A file opens with the edits that were saved in it, and an empty state undoes those.
    if rest or expression.startswith("ii.load("):
        lines.append(f"w.state = {_literal(rest, 'state')}")
    system = handler.trait("system") if "system" in handler.trait_names() else None
    if system is not None and (kind == "matrix" or len(system.devices) > 1):
        lines.append(f"w.system = {_literal(system, 'system')}")
        if len(system.devices) > 1:
            lines.append(f"w.device = w.system[{handler.trait('device').id}]")
    body = "\n".join([*lines, "w"])
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    missing = sorted(used - {"ii", "w", name})
    notes = "".join(f"# First set `{one}` to the object that you gave.\n" for one in missing)
    return f"import iree_insight as ii\n\n{notes}{body}\n"


def _literal(value: Any, otherwise: str) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, DeviceDesc):
        heading = [value.id, value.type, *filter(None, [value.description])]
        return call("ii.DeviceDesc", *heading, **value.properties)
    if isinstance(value, SystemDesc):
        return call("ii.SystemDesc", value.devices)
    if isinstance(value, str | os.PathLike):
        text = str(os.fspath(value))
        return pprint.pformat(text, width=10**6 if "\n" not in text else _WIDTH)
    if value is None or isinstance(value, bool):
        return repr(value)
    if isinstance(value, numbers.Real):
        return repr(int(value) if isinstance(value, numbers.Integral) else float(value))
    if isinstance(value, Mapping):
        texts = {_literal(k, otherwise): _literal(v, otherwise) for k, v in value.items()}
        pairs = [f"{key}: {text}" for key, text in texts.items()]
        return otherwise if otherwise in texts.values() else _bracketed("{", pairs, "}")
    if isinstance(value, list | tuple | range | set):
        items = [_literal(one, otherwise) for one in value]
        return otherwise if otherwise in items else _bracketed("[", items, "]")
    return otherwise


def _bracketed(opening: str, parts: list[str], closing: str) -> str:
    line = ", ".join(parts)
    if len(line) <= _WIDTH - 20 and "\n" not in line:
        return opening + line + closing
    rows = "".join("    " + part.replace("\n", "\n    ") + ",\n" for part in parts)
    return f"{opening}\n{rows}{closing}"
