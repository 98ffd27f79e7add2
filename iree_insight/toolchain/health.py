"""What is installed and whether it runs."""

import os
import platform
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from iree_insight._version import __version__
from iree_insight.errors import InsightError
from iree_insight.toolchain import cache, process
from iree_insight.toolchain.compilers import DISTRIBUTION, find_compiler, version_of
from iree_insight.toolchain.llvm.bitstream import remark_tool
from iree_insight.toolchain.llvm.clang import find_clang
from iree_insight.toolchain.programs import iree_program
from iree_insight.toolchain.versions import installed

# Each distribution, whether it is required, and what it is for.
_DISTRIBUTIONS = (
    ("onnx", True, "ONNX models"),
    ("pandas", True, "frames"),
    ("plotly", True, "charts"),
    ("anywidget", True, "the notebook dashboard"),
    ("onnxruntime", False, "verify and benchmark against ONNX Runtime"),
    ("torch", False, "PyTorch programs"),
    ("jupyterlab", False, "notebooks"),
    ("nvidia-cuda-nvcc-cu12", False, "the registers and spills of NVIDIA kernels"),
    ("distributed", False, "sweeps on a Dask cluster"),
)
# The releases that are tested as the installed IREE. docs/reference/compilers.md has the detail.
_TESTED = ("3.13.0", "3.14.0")
# The builds that our tests give as another compiler, by the version that each reports.
_TESTED_AS_OTHER = ("3.10.0rc20260107", "3.13.0rc20261016", "3.14.0rc20261115")


class Check(NamedTuple):
    name: str
    ok: bool
    detail: str
    required: bool = True
    tested: bool = True


def checks(compiler: str | None = None) -> list[Check]:
    return [
        Check("iree-insight", True, __version__),
        Check("Python", True, f"{platform.python_version()} ({sys.executable})"),
        _iree("iree-base-compiler", "iree-compile", "--version"),
        _iree("iree-base-runtime", "iree-run-module", "--list_drivers"),
        *([] if compiler is None else [_other(compiler)]),
        _runs("ziglang", lambda: [*find_clang().command, "--version"]),
        *(_present(*distribution) for distribution in _DISTRIBUTIONS),
        _remark_tool(),
        _cache(),
    ]


def _iree(name: str, program: str, flag: str) -> Check:
    check = _runs(name, lambda: [iree_program(program), flag])
    version, compiler = installed(name), installed(DISTRIBUTION)
    if not check.ok:
        return check
    caveat = "" if version in _TESTED else f"our tests have been run on {', '.join(_TESTED)}"
    if version != compiler:
        caveat = f"the compiler is {compiler}, and it may refuse that one's modules"
    detail = "; ".join(filter(None, (check.detail, caveat)))
    return check._replace(detail=detail, tested=version in _TESTED and version == compiler)


def _other(compiler: str) -> Check:
    try:
        version = version_of(find_compiler(compiler))
    except InsightError as error:
        return Check("--compiler", False, str(error))
    if version.startswith(_TESTED_AS_OTHER):
        return Check("--compiler", True, version)
    return Check(
        "--compiler", True, f"{version}; what we cannot read of it is unknown", tested=False
    )


def _present(name: str, required: bool, purpose: str) -> Check:
    version = installed(name)
    return Check(name, bool(version), version or f"for {purpose}: pip install {name}", required)


def _runs(name: str, command: Callable[[], list[str | Path]]) -> Check:
    version = installed(name)
    if version is None:
        return Check(name, False, f"pip install {name}")
    try:
        finished = process.run(command())
    except InsightError as error:
        return Check(name, False, str(error))
    if finished.returncode:
        return Check(name, False, f"{version} does not run: {finished.stderr.strip()[-300:]}")
    llvm = re.search(r"(?:LLVM|clang) version (\S+)", finished.stdout)
    return Check(name, True, version + (f" (LLVM {llvm[1]})" if llvm else ""))


def _remark_tool() -> Check:
    path = remark_tool()
    return Check("llvm-remarkutil", bool(path), path or "only for bitstream remarks", False)


def _cache() -> Check:
    folder = cache.folder().absolute()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    detail = str(folder) if writable else f"{folder} is not writable, so each call compiles again"
    return Check("cache", writable, detail, False)
