"""The options of a compiler, and which of them a compile has on already."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from iree_insight.toolchain import process
from iree_insight.toolchain.compilers import OtherCompiler, identity, program_of
from iree_insight.toolchain.flags import flag_name, grouped

_LEVEL = "iree-opt-level"
# The optimisation level from which IREE turns an option on by itself.
_ON_FROM = {
    "iree-opt-const-eval": "O0",
    "iree-opt-outer-dim-concat": "O1",
    "iree-dispatch-creation-enable-aggressive-fusion": "O2",
    "iree-opt-aggressively-propagate-transposes": "O3",
}
_DEFAULTS = {_LEVEL: "O0", "iree-stream-partitioning-favor": "min-peak-memory"}
_TRUTH = {"": "true", "1": "true", "True": "true", "0": "false", "False": "false"}


def installed_options(compiler: OtherCompiler | None = None) -> frozenset[str]:
    return _options_of(program_of(compiler), identity(compiler))


@functools.cache
def _options_of(program: Path, build: object) -> frozenset[str]:
    text = process.run([program, "--help-hidden"]).stdout
    return frozenset(re.findall(r"^\s+--([\w-]+)", text, flags=re.M))


def is_on(flag: str, flags: Sequence[str]) -> bool:
    """Whether a compile with `flags` does what `flag` asks for, by name, by level or by default."""
    given = _DEFAULTS | {flag_name(group[0]): _value(group) for group in grouped(flags)}
    name, wanted = flag_name(flag), _value((flag,))
    if name == _LEVEL:
        return given[name] >= wanted
    if name in given:
        return given[name] == wanted
    return name in _ON_FROM and wanted == "true" and given[_LEVEL] >= _ON_FROM[name]


def _value(group: tuple[str, ...]) -> str:
    value = " ".join(group[1:]) or group[0].partition("=")[2]
    return _TRUTH.get(value, value)
