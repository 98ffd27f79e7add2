"""NVIDIA's assembler, which says what a kernel takes of a GPU. It needs none to be present."""

import re
import shutil
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import msgspec

from iree_insight.toolchain import cache, process
from iree_insight.toolchain.kernels.objects import symbol_sizes

DISTRIBUTION = "nvidia-cuda-nvcc-cu12"


class Assembled(NamedTuple):
    """`report` is what `ptxas -v` prints."""

    report: str
    symbol_sizes: dict[str, int]
    error: str | None


def find_ptxas() -> Path | None:
    """That of the `nvidia` extra, else the one on PATH."""
    try:
        files = metadata.files(DISTRIBUTION) or []
    except metadata.PackageNotFoundError:
        files = []
    found = next((str(f.locate()) for f in files if f.stem == "ptxas"), None) or shutil.which(
        "ptxas"
    )
    return Path(found) if found else None


def assemble(ptx: str) -> Assembled | None:
    """None where there is no `ptxas`."""
    if (program := find_ptxas()) is None:
        return None

    def run() -> tuple[bytes, tuple[str, ...]]:
        target = re.findall(r"^\.target (\w+)", ptx, re.M)[0]
        with process.scratch() as folder:
            (folder / "kernel.ptx").write_text(ptx, "utf-8")
            finished = process.run(
                [program, "-v", "-arch", target, "kernel.ptx", "-o", "out"], cwd=folder
            )
            if finished.returncode:
                result = Assembled("", {}, _cause(finished))
            else:
                result = Assembled(
                    finished.stderr, symbol_sizes((folder / "out").read_bytes()), None
                )
        return cache.unless_transient(msgspec.msgpack.encode(result), result.error)

    status, ours = program.stat(), cache.code_digest("toolchain/kernels/*.py")
    key = cache.key("ptxas", ptx, str(program), status.st_size, status.st_mtime_ns, ours)
    return msgspec.msgpack.decode(cache.cached(key, run), type=Assembled)


def _cause(finished: process.Finished) -> str:
    """Its first error. The last line says only that there were errors."""
    if crash := finished.crash_error("ptxas"):
        return str(crash)
    said = finished.stderr + finished.stdout
    first = re.search(r"\b(?:error|fatal) *: *(.+)", said)
    lines = said.strip().splitlines() or [f"it ended with the status {finished.returncode}"]
    return f"ptxas: {first[1] if first else lines[-1]}"[:300]
