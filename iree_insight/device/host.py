"""What the operating system says about this machine. What it does not say is left out."""

import contextlib
import functools
import os
import platform
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from iree_insight.errors import InsightError
from iree_insight.toolchain import process

# The widths that IREE takes for these features, so that describing the host changes no compile.
_VECTOR_BITS = {"avx512f": 512, "avx": 256, "sse2": 128, "asimd": 128, "neon": 128}
_MOST_WORKERS = 64


@functools.cache
def detect() -> tuple[str, Mapping[str, int]]:
    """The CPU's name and its properties."""
    name, found = from_sysctl(_sysctl()) if sys.platform == "darwin" else from_linux(Path("/"))
    properties = {"NUM_CORES": os.cpu_count() or 1, **found}
    with contextlib.suppress(AttributeError, ValueError, OSError):
        pages = os.sysconf("SC_PHYS_PAGES")
        properties["MEMORY_SIZE_IN_BYTES"] = pages * os.sysconf("SC_PAGE_SIZE")
    known = {key: value for key, value in properties.items() if value > 0}
    return name or platform.processor() or platform.machine(), known


@functools.cache
def default_cores() -> int:
    """As many as IREE's runtime uses here when it is left to itself. This starts no process."""
    allowed = getattr(os, "sched_getaffinity", None)
    cores = allowed and cores_of_one_node(Path("/"), allowed(0))
    return min(cores or detect()[1]["NUM_CORES"], _MOST_WORKERS)


def cores_of_one_node(root: Path, allowed: Iterable[int]) -> int:
    """The physical cores of the allowed CPUs, in the NUMA node that has the most of them."""
    by_node = defaultdict(set)
    for cpu in (root / f"sys/devices/system/cpu/cpu{number}" for number in allowed):
        node = next((link.name for link in cpu.glob("node[0-9]*")), None)
        by_node[node].add(_text(cpu / "topology/thread_siblings_list") or cpu.name)
    return max(map(len, by_node.values()), default=0)


def from_linux(root: Path) -> tuple[str, dict[str, int]]:
    info = _fields(_text(root / "proc/cpuinfo").partition("\n\n")[0])
    found = _vector_width(info.get("flags") or info.get("Features", ""))
    cpus = root / "sys/devices/system/cpu"
    cores = {_text(path) for path in cpus.glob("cpu[0-9]*/topology/thread_siblings_list")}
    if cores:
        found["NUM_CORES"] = len(cores)
    last_level: dict[str, int] = {}
    for cache in sorted(cpus.glob("cpu[0-9]*/cache/index*")):
        level, size = _text(cache / "level"), re.fullmatch(r"(\d+)K", _text(cache / "size"))
        if not size or _text(cache / "type") == "Instruction":
            continue
        if level == "3":  # A chiplet or a socket has an L3 of its own, and the device has them all.
            last_level[_text(cache / "shared_cpu_list")] = int(size[1]) * 1024
        elif level in ("1", "2"):
            found.setdefault(f"L{level}_CACHE_SIZE_IN_BYTES", int(size[1]) * 1024)
    if last_level:
        found["L3_CACHE_SIZE_IN_BYTES"] = sum(last_level.values())
    return info.get("model name", ""), found


def from_sysctl(text: str) -> tuple[str, dict[str, int]]:
    """On Apple silicon, the performance cores."""
    info = _fields(text)

    def number(name: str) -> int:
        value = info.get(f"hw.perflevel0.{name}") or info.get(f"hw.{name}", "")
        return int(value) if value.isdigit() else 0

    optional = {key.removeprefix("hw.optional.") for key, value in info.items() if value == "1"}
    found = _vector_width(" ".join(optional).replace("avx1_0", "avx")) | {
        "NUM_CORES": number("physicalcpu"),
        "L1_CACHE_SIZE_IN_BYTES": number("l1dcachesize"),
        "L2_CACHE_SIZE_IN_BYTES": number("l2cachesize") // (number("cpusperl2") or 1),
        "L3_CACHE_SIZE_IN_BYTES": number("l3cachesize"),
    }
    return info.get("machdep.cpu.brand_string", ""), {key: n for key, n in found.items() if n}


def _vector_width(features: str) -> dict[str, int]:
    widths = [_VECTOR_BITS[name] for name in features.split() if name in _VECTOR_BITS]
    return {"MAX_VECTOR_WIDTH": max(widths)} if widths else {}


def _fields(text: str) -> dict[str, str]:
    parts = (line.partition(":") for line in text.splitlines())
    return {key.strip(): value.strip() for key, _, value in parts}


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _sysctl() -> str:
    try:
        return process.run(["/usr/sbin/sysctl", "hw", "machdep.cpu"]).stdout
    except InsightError:
        return ""
