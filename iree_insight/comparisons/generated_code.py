"""A side's generated code, as one more group of items and the two figures that they add up to."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

from iree_insight.comparisons.side import Item, Side, Total
from iree_insight.frames.metrics import CODE
from iree_insight.program.codegen import KernelCode
from iree_insight.program.schema import Program


def with_code(
    side: Side, program: Program, codes: Sequence[KernelCode], kept: Collection[Hashable]
) -> Side:
    """A kernel whose code is `kept` on both sides is known by that, whichever layers now run it."""
    kernels = {
        one.id: replace(item, place=item.place._replace(content=item.code))
        if item.code in kept
        else item
        for one, item in zip(program.kernels, side.kernels, strict=True)
    }
    items = [_item(one, kernels.get(one.kernel)) for one in codes]
    totals = {key: _total(key, items, codes) for key in CODE}
    return replace(side, totals={**side.totals, **totals}, groups={**side.groups, "code": items})


def _item(one: KernelCode, kernel: Item | None) -> Item:
    """It is matched as its kernel is. IREE makes some kernels only after `stream`."""
    symbol, chosen = one.kernel.rpartition("::")[2], one.configuration
    kernel = kernel or Item("kernel", symbol, symbol, {})
    how = [chosen.pipeline, chosen.tile_sizes, "refused by IREE" if one.error else None]
    return replace(
        kernel,
        what="compiled kernel",
        text=f"{kernel.text}: {', '.join(filter(None, how)) or one.backend}",
        effects={key: getattr(one.code, key) for key in CODE},
        code=(kernel.code, chosen, bool(one.error)),
        arithmetic=None,
    )


def _total(key: str, items: Sequence[Item], codes: Sequence[KernelCode]) -> Total:
    parts = [item.effects[key] for item in items]
    least = sum(filter(None, parts))
    for item, one in zip(items, codes, strict=True):
        if item.effects[key] is None:
            refused = f"IREE cannot compile {item.name}: {one.error}"
            silent = f"the {one.backend} back end does not tell it"
            return Total(None, least, refused if one.error else silent)
    return Total(least, least)
