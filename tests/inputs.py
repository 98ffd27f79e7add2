"""The tests' inputs, and the real tools that their answers are checked against."""

import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from iree_insight.toolchain.programs import iree_program

_WRAPPED = ("iree-compile", "iree-opt", "iree-run-module", "iree-benchmark-module", "iree-profile")
CASES = Path(__file__).parent / "cases"
RELEASE = tuple(map(int, metadata.version("iree-base-compiler").split(".")[:2]))
"""The installed IREE's. docs/reference/compilers.md lists how the older one differs."""
PIN = {"batch_size": 1, "sequence_length": 128}
HOST_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


def download(repository, file):
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, file))
    except Exception as error:
        pytest.skip(f"The model hub did not give {repository}: {error}")


def program(name):
    """A program beside this Python or on PATH. The test skips if there is none."""
    return (
        shutil.which(name, path=Path(sys.executable).parent)
        or shutil.which(name)
        or pytest.skip(f"{name} is not installed")
    )


def other_compiler(release):
    """The `iree-compile` of a release that `.ci/run` has installed. The test skips without it."""
    folder = Path(__file__).parents[1] / ".other-iree" / release
    found = folder / "iree/compiler/_mlir_libs/iree-compile"
    if not found.exists():
        pytest.skip(
            f"It needs: pip install --no-deps --target {folder} iree-base-compiler=={release}"
        )
    return found


def run(name, *arguments, check=True, **options):
    """IREE's programs run without their wrappers, each of which would start a Python."""
    command = [iree_program(name) if name in _WRAPPED else program(name), *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert not check or finished.returncode == 0, finished.stderr
    return finished
