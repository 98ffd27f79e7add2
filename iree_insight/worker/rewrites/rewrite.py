"""What a rewrite is."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from iree.compiler import ir

from iree_insight.worker.compiler import Compiler


class Rewrite(NamedTuple):
    """A change to the IR that keeps a model's meaning, up to rounding.

    It runs on `linalg`, after input conversion. `apply` changes the compiler's module, and yields
    each op that it matched. The catalogue in `experiment/` says what each rewrite does.
    """

    name: str
    apply: Callable[[Compiler], Iterable[ir.Operation]]

    def run(self, compiler: Compiler) -> int:
        """Returns the number of places that it matched."""
        with compiler.context:
            return sum(1 for _ in self.apply(compiler))
