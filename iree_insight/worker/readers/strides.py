"""How thinly each kernel spreads what it writes."""

import math

from iree.compiler import ir
from msgspec.structs import replace

from iree_insight.program.schema import Kernel
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.extents import STORE


def with_write_steps(module: ir.Operation, kernels: list[Kernel]) -> list[Kernel]:
    """A stride that is known only at run time is negative here, and counts as 1."""
    steps: dict[tuple[str, str], int] = {}
    for executable in (op for op in mlir.children(module) if op.name == "stream.executable"):
        for store in mlir.descendants(executable, STORE):
            step = math.prod(max(one, 1) for one in store.attributes["static_strides"])
            key = mlir.text(executable, "sym_name"), mlir.text(store.parent.operation, "sym_name")
            steps[key] = max(step, steps.get(key, 1))
    return [replace(one, write_step=steps.get((one.executable, one.symbol), 1)) for one in kernels]
