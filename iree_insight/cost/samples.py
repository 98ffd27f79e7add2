"""Small functions, compiled together and timed here: what a calibration and its judge run on."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from iree_insight.device.description import DeviceDesc
from iree_insight.experiment import run as measure
from iree_insight.experiment.join import seconds_by_command
from iree_insight.model.codegen import read_grids
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Timing
from iree_insight.model.recipe import Recipe
from iree_insight.program.codegen import Configuration, KernelCode
from iree_insight.toolchain import process, runtime
from iree_insight.toolchain.kernels.listings import assembly_with_callees
from iree_insight.toolchain.kernels.module import compile_listed
from iree_insight.toolchain.request import make_request

_FEWEST_CALLS, _MOST_CALLS = 3, 200
_ROUND_S = 0.03


class Built(NamedTuple):
    """A module of functions, with the very code that it runs."""

    invocation: Invocation
    module: Path
    codes: tuple[KernelCode, ...]


@contextlib.contextmanager
def built(
    text: str, flags: Sequence[str], device: DeviceDesc, target: DeviceDesc | None = None
) -> Iterator[Built]:
    """The `device` gives the flags of code generation. With no `target`, the code is for here."""
    model = CompiledModel.compile(Recipe(make_request(text), tuple(flags)).with_device(target))
    kernels = model.program.kernels
    listed = compile_listed(text, measure.with_codegen_flags(model.request().flags, device))
    grids = read_grids([listed.grids.get(kernel.symbol) for kernel in kernels])
    listings = assembly_with_callees(listed.assembly, [kernel.symbol for kernel in kernels])
    codes = tuple(
        KernelCode(
            kernel.id,
            "llvm-cpu",
            Configuration(),
            grid=grid,
            assembly=listings.get(kernel.symbol, ""),
        )
        for kernel, grid in zip(kernels, grids, strict=True)
    )
    with process.scratch() as folder:
        (folder / "module.vmfb").write_bytes(listed.binary)
        yield Built(Invocation.of(model), folder / "module.vmfb", codes)


def fastest_times(runnables: Sequence[measure.Runnable], rounds: int) -> list[tuple[Timing, ...]]:
    """Each command's fastest call, which is the one that other work disturbed least.

    A disturbance can last for seconds, so the functions take turns.
    """
    found: list[dict[int, float]] = [{} for _ in runnables]
    for round in range(rounds):
        for index, runnable in enumerate(runnables):
            done, total = round * len(runnables) + index, rounds * len(runnables)
            process.report_count("timing kernels", done, total)
            found[index] = _faster(runnable, found[index])
    return [tuple(Timing(*entry, None) for entry in one.items()) for one in found]


def _faster(runnable: measure.Runnable, so_far: Mapping[int, float]) -> dict[int, float]:
    wanted = _ROUND_S / sum(so_far.values()) if any(so_far.values()) else 0
    calls = round(min(max(wanted, _FEWEST_CALLS), _MOST_CALLS))
    events = runtime.profile(runnable.call, calls)
    execution, in_order = runnable.invocation.execution, runnable.call.cores == 1
    seconds = seconds_by_command(execution, events, calls, in_order=in_order)
    return {i: float(min(*each, so_far.get(i, each[0]))) for i, each in seconds.items()}
