"""A candidate kernel, compiled and timed on its own. Both are cached, so a search resumes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from iree_insight.errors import InsightError
from iree_insight.experiment import harness
from iree_insight.model.configuration import configuration_of
from iree_insight.toolchain import cache, process, versions
from iree_insight.toolchain.compilers import OtherCompiler, identity, program_of
from iree_insight.toolchain.flags import named_files
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.kernels.compile import SPILL_REMARKS, failure_text
from iree_insight.toolchain.kernels.remarks import stacks

_COMPILE_LIMIT_S, _RUN_LIMIT_S = 30, 20
_JOB = "iree_insight.worker.jobs.heats:time_heats"
_TRANSLATE = "iree-hal-translate-all-executables"


class Built(msgspec.Struct, frozen=True):
    """`tile_sizes` are those that the compiler really used, read back from it."""

    module: bytes = b""
    tile_sizes: str | None = None
    spills: int | None = None
    error: str | None = None


def build(
    text: str, symbol: str, flags: Sequence[str], compiler: OtherCompiler | None = None
) -> Built:
    """`text` is a harness. An executor can run this anywhere. A hang is an `error` too."""

    def make() -> tuple[bytes, tuple[str, ...]]:
        built = _build(text, symbol, flags, program_of(compiler))
        return cache.unless_transient(msgspec.msgpack.encode(built), built.error)

    tools = versions.of_compile(), identity(compiler), versions.host_cpu()
    code = cache.code_digest("tuning/alone.py")
    key = cache.key("candidate", text, flags, tools, code, others=named_files(flags))
    return msgspec.msgpack.decode(cache.cached(key, make), type=Built)


def _build(text: str, symbol: str, flags: Sequence[str], program: Path) -> Built:
    with process.scratch() as folder:
        (folder / "kernel.mlir").write_text(text, "utf-8")
        ours = [
            *SPILL_REMARKS,
            "--mlir-disable-threading",
            "--mlir-print-local-scope",
        ]
        ours += [f"--mlir-print-ir-before={_TRANSLATE}", "--iree-llvmcpu-debug-symbols=false"]
        command = [folder / "kernel.mlir", *flags, *ours, "-o", folder / "kernel.vmfb"]
        try:
            with process.supervised(timeout_s=_COMPILE_LIMIT_S):
                finished = process.run([program, *map(str, command)])
        except InsightError as error:
            return Built(error=str(error))
        if finished.returncode:
            return Built(error=failure_text(finished))
        remarks = "\n".join(re.findall(r"^remark: .*", finished.stderr, re.M))
        stack = stacks(remarks).get(symbol)
        return Built(
            (folder / "kernel.vmfb").read_bytes(),
            configuration_of(finished.stderr, symbol).tile_sizes,
            None if stack is None else stack.spills,
        )


class Heat(NamedTuple):
    """Rival builds of one kernel, and the buffers that they run on."""

    modules: list[bytes]
    buffers: list[tuple[int, int]]


def time_heats(heats: Sequence[Heat], cores: int) -> list[list[float]]:
    """Each module's seconds: the first one's fastest call, times the median ratio to that one.

    The rivals take turns call by call. A neighbour on a shared core can slow it by half for a
    second at a time, so times that were taken one after another cannot be compared.
    """

    def make() -> tuple[bytes, tuple[str, ...]]:
        with process.supervised(timeout_s=_RUN_LIMIT_S):
            return run_job(_JOB, (heats, harness.FUNCTION, cores), tool="The kernel"), ()

    key = cache.key("heats", heats, cores, versions.host_cpu())
    found = msgspec.msgpack.decode(cache.cached(key, make), type=list[list[list[float]]])
    return [
        (turns[:, 0].min() * np.median(turns / turns[:, :1], axis=0)).tolist()
        for turns in map(np.array, found)
    ]
