"""The public names, and the sections of their docstrings."""

import inspect
import re
import textwrap

import iree_insight as ii
from iree_insight import demo


def _public():
    yield "demo.source", demo.source
    for name in ii.__all__:
        if callable(owner := getattr(ii, name)):
            yield name, owner
        if inspect.isclass(owner):
            ours = [base for base in owner.__mro__ if base.__module__.startswith("iree_insight")]
            for member in sorted({key for base in ours for key in vars(base) if key[0] != "_"}):
                found = getattr(owner, member)
                if inspect.isroutine(found) or isinstance(found, property):
                    yield f"{name}.{member}", found


PUBLIC = dict(_public())


def sections_of(value):
    _, *rest = re.split(r"^(Args|Returns|Raises|Example):$", inspect.getdoc(value), flags=re.M)
    return dict(zip(rest[::2], map(textwrap.dedent, rest[1::2]), strict=True))
