"""Compiles and times the generated kernels, for each instruction set, with and without tiling."""

import contextlib
import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

import iree_insight as ii
from benchmarks.kernels import Kernel
from iree_insight.cost import samples
from iree_insight.experiment import run as measure
from iree_insight.program.codegen import KernelCode

TILING = "--iree-opt-data-tiling"
_KERNELS_A_MODULE = 20


class Case(NamedTuple):
    kernel: Kernel
    runnable: measure.Runnable
    codes: tuple[KernelCode, ...]


def multiplies(kernel: Kernel) -> bool:
    """Whether data tiling can change it: it has a convolution or a product of two tensors."""
    return bool(re.search(r"linalg\.conv|arith\.mul[fi] (%x0, %x1|%s0, %s1)[^}]*%o", kernel.text))


@contextlib.contextmanager
def prepared(
    kernels: Sequence[Kernel], flags: Sequence[str], device: ii.DeviceDesc
) -> Iterator[list[Case]]:
    """The kernels that IREE can compile, ready to run."""
    cases, random = [], np.random.default_rng(0)
    with contextlib.ExitStack() as stack:
        for kept, module in modules(stack, kernels, flags, device):
            for kernel in kept:
                call = module.invocation.at(function=kernel.name).at(shapes=kernel.shapes)
                inputs = [
                    random.integers(0, kernel.indices[i], shape) if i in kernel.indices else None
                    for i, shape in enumerate(kernel.shapes)
                ]
                runnable = measure.prepared(call, device, inputs=inputs, module=module.module)
                cases.append(Case(kernel, stack.enter_context(runnable), module.codes))
        yield cases


def runs(case: Case) -> bool:
    """IREE drops the dispatch of a few scatters, which then have no time to compare with."""
    try:
        measure.timed(case.runnable, 2)
    except ii.InsightError as error:
        print(f"{case.kernel.name} does not run: {str(error)[:100]}", file=sys.stderr)
        return False
    return True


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
