"""Rewrites of a model's IR. To add one, write it in a file of its own and list it here."""

from iree_insight.errors import InsightError
from iree_insight.toolchain.jobs import announce
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.rewrites import (
    channels_last,
    hoist_layouts,
    narrow_integers,
    wide_arithmetic,
)

REWRITES = {
    one.REWRITE.name: one.REWRITE
    for one in (channels_last, narrow_integers, hoist_layouts, wide_arithmetic)
}


def rewrite(compiler: Compiler) -> None:
    """Applies the request's rewrites, and leaves the count of each one's matches in `matches`."""
    announce("rewriting the model")
    compiler.current()
    compiler.run_passes("util.func(convert-elementwise-to-linalg)")
    for name in compiler.request.rewrites:
        if name not in REWRITES:
            raise InsightError(
                f"This release has no rewrite named {name[:80]!r}. It has {', '.join(REWRITES)}."
            )
        compiler.matches[name] = REWRITES[name].run(compiler.current())
    with compiler.context:
        hoist_layouts.keep_broadcasts_in_the_call(compiler.module)
    compiler.run_passes(hoist_layouts.HOISTING)
    compiler.rewritten()
