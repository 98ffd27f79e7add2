"""Compiles the generated kernels, many to a module, and leaves out those that IREE refuses."""

import contextlib
import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

import iree_insight as ii
from benchmarks.kernels import Kernel
from iree_insight.cost import samples
from iree_insight.experiment.workload import Workload

TILING = "--iree-opt-data-tiling"
_KERNELS_A_MODULE = 20


class Case(NamedTuple):
    kernel: Kernel
    workload: Workload
    built: samples.Built


def multiplies(kernel: Kernel) -> bool:
    """Whether data tiling can change it: it has a convolution or a product of two tensors."""
    return bool(re.search(r"linalg\.conv|arith\.mul[fi] (%x0, %x1|%s0, %s1)[^}]*%o", kernel.text))


@contextlib.contextmanager
def prepared(
    kernels: Sequence[Kernel], flags: Sequence[str], device: ii.DeviceDesc
) -> Iterator[list[Case]]:
    """The kernels that IREE can compile, ready to run."""
    cases = []
    with contextlib.ExitStack() as stack:
        for kept, built in modules(stack, kernels, flags, device):
            for kernel in kept:
                call = built.invocation.at(function=kernel.name).at(shapes=kernel.shapes)
                cases.append(Case(kernel, Workload.of(call, inputs_of(kernel)), built))
        yield cases


def inputs_of(kernel: Kernel) -> list[np.ndarray | None]:
    """Indices that cover their table. The runner makes up the rest."""
    random = np.random.default_rng(0)
    return [
        random.integers(0, kernel.indices[i], shape) if i in kernel.indices else None
        for i, shape in enumerate(kernel.shapes)
    ]


def modules(
    stack: contextlib.ExitStack,
    kernels: Sequence[Kernel],
    flags: Sequence[str],
    device: ii.DeviceDesc,
) -> Iterator[tuple[list[Kernel], samples.Built]]:
    """A kernel that IREE refuses is named and left out. A crash is found by halving."""
    # IREE often cannot link these, and one such kernel would fail a whole module.
    alone = [k for k in kernels if re.search(r"(softmax|attention).*f16", k.text)]
    rest = [kernel for kernel in kernels if kernel not in alone]
    starts = range(0, len(rest), _KERNELS_A_MODULE)
    pending = [rest[start : start + _KERNELS_A_MODULE] for start in starts] + [[k] for k in alone]
    while pending:
        if not (group := pending.pop(0)):
            continue
        try:
            text = "\n".join(kernel.text for kernel in group)
            yield group, stack.enter_context(samples.built(text, flags, device))
        except ii.InsightError as error:
            place = re.search(r":([1-9]\d*):\d+: error", error.log or "")
            if place or len(group) == 1:
                refused = group.pop(int(place[1]) - 1 if place else 0)
                print(f"IREE refuses {refused.name}: {str(error)[:100]}", file=sys.stderr)
                pending.insert(0, group)
            else:
                pending[:0] = group[: len(group) // 2], group[len(group) // 2 :]
