"""What a rewrite is."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from iree.compiler import ir


class Rewrite(NamedTuple):
    """A change to the IR that keeps a model's meaning, up to rounding.

    It runs on `linalg`, after input conversion. `apply` changes the module, and yields each op that
    it matched. The catalogue in `experiment/` says what each rewrite does, under the same `name`.
    """

    name: str
    apply: Callable[[ir.Operation], Iterable[ir.Operation]]

    def run(self, module: ir.Operation) -> int:
        """Returns the number of places that it matched."""
        with module.context:
            return sum(1 for _ in self.apply(module))
