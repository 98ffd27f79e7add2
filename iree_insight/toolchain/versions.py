"""What is installed, found without importing it."""

import functools
import platform
from importlib import metadata, util
from pathlib import Path

from iree_insight._version import __version__


@functools.cache
def installed(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def is_importable(package: str) -> bool:
    """Several distributions may give one package, as for a GPU."""
    return util.find_spec(package) is not None


def of_compile(*distributions: str) -> dict[str, str]:
    """The versions that a result depends on."""
    found = {name: installed(name) or "missing" for name in distributions}
    return {"iree-insight": __version__, **found}


@functools.cache
def host_cpu() -> str:
    """Text that differs between CPUs for which "host" compiles differently."""
    try:
        with Path("/proc/cpuinfo").open() as stream:
            first = stream.read(8192).partition("\n\n")[0].splitlines()
    except OSError:
        return f"{platform.machine()} {platform.node()}"
    identifying = ("model", "flags", "Features", "CPU part", "isa")
    return "\n".join(line for line in first if line.startswith(identifying))
