"""Writes api.md from the docstrings of the public names: `python -m docs.api`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import iree_insight as ii
from iree_insight import demo

PAGE = Path(__file__).parent / "reference/api.md"
_INTRODUCTION = """# API reference

This page is made from the docstrings by `python -m docs.api`. [Frames and columns](frames.md) has
what the frames hold. The examples start from:

```py
import iree_insight as ii
from iree_insight import demo
```
"""


def public() -> Iterator[tuple[str, Any]]:
    """Each public function, then each class followed by its members."""
    top = {name: getattr(ii, name) for name in ii.__all__ if callable(getattr(ii, name))}
    yield from ((f"ii.{name}", one) for name, one in top.items() if not inspect.isclass(one))
    yield "demo.source", demo.source
    for name, owner in top.items():
        if inspect.isclass(owner):
            yield f"ii.{name}", owner
            ours = [base for base in owner.__mro__ if base.__module__.startswith("iree_insight")]
            for member in sorted({key for base in ours for key in vars(base) if key[0] != "_"}):
                found = getattr(owner, member)
                if inspect.isroutine(found) or isinstance(found, property):
                    yield f"{name}.{member}", found


def sections(value: Any) -> dict[str, str]:
    """A docstring by its Google-style headings. The opening text is under ""."""
    text = inspect.getdoc(value) or ""
    opening, *rest = re.split(r"^(Args|Returns|Raises|Example):$", text, flags=re.M)
    bodies = (textwrap.dedent(body).strip() for body in rest[1::2])
    return {"": opening.strip(), **dict(zip(rest[::2], bodies, strict=True))}


def _signature(value: Any) -> str:
    found = inspect.signature(value)
    bare = [one.replace(annotation=one.empty) for one in found.parameters.values()]
    kept = [one for one in bare if one.name != "self"]
    return str(found.replace(parameters=kept, return_annotation=found.empty))


def _entry(name: str, value: Any) -> Iterator[str]:
    yield f"{'##' if name.startswith(('ii.', 'demo.')) else '###'} `{name}`"
    if inspect.isroutine(value):
        yield f"`{name.rpartition('.')[2]}{_signature(value)}`"
    for heading, body in sections(value).items():
        if heading == "Args":
            yield re.sub(r"^([\w*]+):", r"- `\1`:", body, flags=re.M)
        elif heading == "Example":
            yield f"```py\n{body}\n```"
        elif body:
            yield f"**{heading}:** {textwrap.dedent(body)}" if heading else body


def page() -> str:
    parts = (part for name, value in public() for part in _entry(name, value))
    return "\n\n".join([_INTRODUCTION.strip(), *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
