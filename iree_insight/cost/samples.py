"""Small functions, compiled together and timed here: what a calibration and its judge run on."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from iree_insight.device.description import DeviceDesc
from iree_insight.device.flags import codegen_flags
from iree_insight.errors import InsightError
from iree_insight.experiment.join import seconds_by_command
from iree_insight.experiment.runner import Module, Run, Runner, Turn
from iree_insight.experiment.workload import Workload
from iree_insight.model.codegen import read_loops
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Timing
from iree_insight.model.recipe import Recipe
from iree_insight.program.codegen import Configuration, KernelCode
from iree_insight.toolchain import process
from iree_insight.toolchain.flags import merged
from iree_insight.toolchain.kernels.listings import assembly_with_callees
from iree_insight.toolchain.kernels.module import compile_listed
from iree_insight.toolchain.request import make_request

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
    listed = compile_listed(text, merged(codegen_flags(device), model.request().flags))
    _, grids = read_loops([], [listed.grids.get(kernel.symbol) for kernel in kernels])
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


def fastest_times(
    runner: Runner, samples: Sequence[tuple[Workload, Built]], device: DeviceDesc, rounds: int
) -> list[tuple[Timing, ...] | InsightError]:
    """Each command's fastest call, which is the one that other work disturbed least."""
    with process.scratch() as folder:
        runs = [
            Run(
                Module(built.module, runner.devices_for(workload.invocation, device)),
                workload.call(workload.inputs(), Path(tempfile.mkdtemp(dir=folder))),
            )
            for workload, built in samples
        ]
        found = runner.take_turns(runs, rounds * _ROUND_S, rounds=rounds, profiled=True)
    return [
        turns if isinstance(turns, InsightError) else _fastest(workload, turns)
        for (workload, _), turns in zip(samples, found, strict=True)
    ]


def _fastest(workload: Workload, turns: Sequence[Turn]) -> tuple[Timing, ...] | InsightError:
    execution = workload.invocation.execution
    try:
        rounds = [seconds_by_command(execution, turn.events, turn.calls) for turn in turns]
    except InsightError as error:
        return error
    return tuple(Timing(i, float(np.min([one[i] for one in rounds])), None) for i in rounds[0])
