"""One implementation of a layer, as a C++ function."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import xxhash

from iree_insight.linked.cpu import Cpu
from iree_insight.linked.executable import Signature
from iree_insight.linked.expression import Buffer
from iree_insight.linked.index import Size
from iree_insight.linked.printer import Code, storage_type
from iree_insight.linked.rivals import Implementation

_MOST_WORKGROUPS, _MOST_WITH_SCRATCH = 64, 16
# Fewer operations than this take less time than it takes to hand them to another core.
_LEAST_WORK = 1 << 15


@dataclass(frozen=True)
class Kernel:
    """It takes the `sizes`, and then the `inputs`. It gives the `outputs`, then any `scratch`."""

    function: str
    source: str
    sizes: tuple[Size, ...]
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    scratch: Buffer | None
    workgroups: int
    product_share: float

    @property
    def results(self) -> tuple[Buffer, ...]:
        return (*self.outputs, self.scratch) if self.scratch else self.outputs

    @property
    def signature(self) -> Signature:
        dtypes = tuple(one.dtype for one in (*self.inputs, *self.results))
        return Signature(self.function, len(self.sizes), dtypes, self.workgroups)


def write_kernel(
    implementation: Implementation,
    outputs: Sequence[Buffer],
    sizes: Sequence[Size],
    work: int,
    cpu: Cpu,
    key: str,
) -> Kernel:
    """`sizes` come first among its own. `work` is about the number of its operations."""
    code = Code(cpu)
    code.sizes = dict.fromkeys(sizes)
    items = implementation(code.body)
    has_scratch = code.scratch_bytes != 0
    most = min(_MOST_WITH_SCRATCH if has_scratch else _MOST_WORKGROUPS, work // _LEAST_WORK)
    workgroups = max(min(most, items.constant or most), 1)
    count, stride = code.body.index(items), code.body.index(code.scratch_bytes)
    inputs = tuple(one for one in code.buffers.values() if one not in outputs)
    scratch = Buffer("scratch", "i8", code.scratch_bytes * workgroups) if has_scratch else None
    buffers = [*inputs, *outputs, *filter(None, [scratch])]
    parameters = [f"long {size.key}" for size in code.sizes]
    for buffer in buffers:
        kind = "const " * (buffer in inputs) + storage_type(buffer.dtype)
        parameters.append(f"{kind} *__restrict {buffer.name}, long {buffer.name}_start")
    lines = [f"{buffer.name} += {buffer.name}_start;" for buffer in buffers]
    lines += [f"scratch += workgroup * {stride};"] if scratch else []
    lines += [
        f"const long first = {count} * workgroup / {workgroups};",
        f"const long last = {count} * (workgroup + 1) / {workgroups};",
        *code.body.lines,
    ]
    signature = ",\n    ".join([*parameters, "long workgroup"])
    text = _renumbered(f"(\n    {signature}) {{\n" + "".join(f"  {one}\n" for one in lines) + "}\n")
    function = "kernel_" + xxhash.xxh3_64_hexdigest((key + text).encode())
    source = f'#include "kernels.h"\n\nextern "C" void {function}{text}'
    sizes, results = tuple(code.sizes), tuple(outputs)
    return Kernel(function, source, sizes, inputs, results, scratch, workgroups, code.product_share)


def _renumbered(text: str) -> str:
    """Names count from 0 in each kernel, so that layers which are alike have one source."""
    numbers: dict[str, dict[str, int]] = {"tensor": {}, "size": {}}

    def renamed(match: re.Match[str]) -> str:
        own = numbers[match[1]]
        return f"{match[1]}{own.setdefault(match[2], len(own))}"

    return re.sub(r"\b(tensor|size)(\d+)", renamed, text)
