"""What IREE takes a CPU to be: "host" in flags that mean the same anywhere, and its features."""

import re

from iree_insight.errors import InsightError
from iree_insight.toolchain import cache, process, versions
from iree_insight.toolchain.compilers import identity, program_of
from iree_insight.toolchain.flags import flag_name, grouped, is_about_the_target
from iree_insight.toolchain.kernels.compile import failure_text
from iree_insight.toolchain.request import Request

_PREFIX = "iree-llvmcpu-target-"
# Each of those flags, by the key that holds its value in IREE's description of a target.
_KEYS = {"target_triple": "triple", "cpu": "cpu", "cpu_features": "cpu-features"}


def named_cpu_flags(request: Request) -> tuple[str, ...]:
    """The triple, the CPU and its features. It is empty if the flags leave nothing to the host."""
    target = [group for group in grouped(request.flags) if is_about_the_target(group[0])]
    values = (g[-1].rpartition("=")[2] for g in target if flag_name(g[0]).startswith(_PREFIX))
    if "host" not in values:
        return ()
    printed = _described(request)
    found = {name: re.search(rf'\b{key} = "([^"]+)"', printed) for key, name in _KEYS.items()}
    return tuple(f"--{_PREFIX}{name}={value[1]}" for name, value in found.items() if value)


def cpu_features(request: Request) -> list[str]:
    """LLVM's name for each feature that the flags let the generated code use."""
    listed = re.search(r'\bcpu_features = "([^"]*)"', _described(request))
    # A CPU's usual features come first, and a later word may take one back.
    signs = {word[1:]: word[:1] for word in listed[1].split(",")} if listed else {}
    return sorted(name for name, sign in signs.items() if sign == "+")


def _described(request: Request) -> str:
    """An empty module, with the target that IREE makes of the flags."""
    target = (group for group in grouped(request.flags) if is_about_the_target(group[0]))
    flags = [word for group in target for word in group]

    def make() -> tuple[bytes, tuple[str, ...]]:
        with process.scratch() as folder:
            (source := folder / "empty.mlir").write_text("func.func @empty() { return }", "utf-8")
            finished = process.run(
                [program_of(request.compiler), source, *flags, "--compile-to=stream"]
            )
        if finished.returncode:
            raise InsightError(failure_text(finished), log=finished.stderr)
        return finished.stdout.encode(), ()

    tools = request.versions(), identity(request.compiler), versions.host_cpu()
    return cache.cached(cache.key("host", flags, tools), make).decode()
