"""The storage figures that some saved files hold, which are of one scale for each tensor.

They are shown only where the model is gone, so that today's figures cannot be worked out.
"""

from collections.abc import Iterator

from iree_insight.model.compiled import CompiledModel
from iree_insight.model.values import tensor_facts

_INT4_GROUP = 32
METHODS = {
    "f16": "rounded to nearest",
    "bf16": "rounded to nearest",
    "f8": "f8E4M3FN, with one f32 scale a tensor",
    "int4": f"−7 to 7, with one f16 scale for each {_INT4_GROUP} elements",
    "int8": "−127 to 127, with one f32 scale a tensor",
}

Figures = tuple[bool, int | None, float | None, float | None]
"""Whether a tensor is converted, its new bytes, and its largest error, absolute and relative."""


def stored_figures(model: CompiledModel, format: str) -> Iterator[Figures]:
    """For each row of `constants`. A tensor of floats is converted if it would shrink."""
    for _, constant, kind, facts in tensor_facts(model):
        count = kind.elements if kind and kind.dtype.startswith(("f", "bf")) else None
        if not count or (new := _bytes(format, count)) >= (constant.bytes or 0):
            yield False, constant.bytes, 0.0, 0.0
        elif facts and format in facts.errors:
            yield True, new, facts.errors[format], facts.errors[format] / (facts.magnitude or 1)
        else:
            yield True, new, None, None


def _bytes(format: str, count: int) -> int:
    if format == "int4":
        return -(-count // 2) + 2 * -(-count // _INT4_GROUP)
    return count + 4 if format in ("f8", "int8") else 2 * count
