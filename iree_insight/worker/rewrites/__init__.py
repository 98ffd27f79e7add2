"""Rewrites of a model's IR. To add one, write it in a file of its own and list it here."""

import importlib
from collections.abc import Sequence

from iree_insight.errors import InsightError
from iree_insight.program import linked, narrowing
from iree_insight.toolchain.jobs import announce
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.narrowing.fusion import fuse_widenings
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
        fuse_widenings(compiler.module)
        hoist_layouts.keep_broadcasts_in_the_call(compiler.module)
    # Narrowing leaves no such expression, and a weight that it keeps is to stay as it was.
    only_narrows = all(map(narrowing.is_storage, compiler.request.rewrites))
    compiler.run_passes("canonicalize,cse" if only_narrows else hoist_layouts.HOISTING)
    compiler.rewritten()


def apply_rewrites(compiler: Compiler, names: Sequence[str]) -> None:
    """Leaves the count of each one's matches in the compiler's `matches`."""
    announce("rewriting the model")
    if unknown := [name for name in names if not (name in NAMES or narrowing.is_storage(name))]:
        raise InsightError(
            f"This release has no rewrite named {unknown[0][:80]!r}. It has {', '.join(NAMES)}."
        )
    compiler.current()
    compiler.run_passes("util.func(convert-elementwise-to-linalg)")
    # Weights are narrowed once no rewrite will transpose them, and before kernels are linked.
    end = names.index(linked.REWRITE) if linked.REWRITE in names else len(names)
    for name in (*sorted(names[:end], key=narrowing.is_storage), *names[end:]):
        compiler.matches[name] = named(name.partition("=")[0]).run(compiler)
