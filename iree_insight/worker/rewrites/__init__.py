"""Rewrites of a model's IR. To add one, write it in a file of its own and list it here."""

import importlib
from collections.abc import Sequence

from iree_insight.errors import InsightError
from iree_insight.toolchain.jobs import announce
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.rewrites import hoist_layouts
from iree_insight.worker.rewrites.rewrite import Rewrite

# Each is in the file of its name, and is imported when it is used.
NAMES = (
    *("wide-arithmetic", "decompose-attention", "split-reductions", "narrow-integers"),
    *("channels-last", "hoist-layouts", "linked-kernels"),
)


def named(name: str) -> Rewrite:
    found: Rewrite = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").REWRITE
    return found


def rewrite(compiler: Compiler) -> None:
    """Applies the request's rewrites, and hoists the constant expressions that they leave."""
    apply_rewrites(compiler, compiler.request.rewrites)
    with compiler.context:
        hoist_layouts.keep_broadcasts_in_the_call(compiler.module)
    compiler.run_passes(hoist_layouts.HOISTING)
    compiler.rewritten()


def apply_rewrites(compiler: Compiler, names: Sequence[str]) -> None:
    """Leaves the count of each one's matches in the compiler's `matches`."""
    announce("rewriting the model")
    if unknown := [name for name in names if name not in NAMES]:
        raise InsightError(
            f"This release has no rewrite named {unknown[0][:80]!r}. It has {', '.join(NAMES)}."
        )
    compiler.current()
    compiler.run_passes("util.func(convert-elementwise-to-linalg)")
    for name in names:
        compiler.matches[name] = named(name).run(compiler)
