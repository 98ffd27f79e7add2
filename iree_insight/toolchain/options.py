"""The options of a compiler, and which of them a compile has on already."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from iree_insight.toolchain import process
from iree_insight.toolchain.compilers import OtherCompiler, identity, program_of
from iree_insight.toolchain.flags import flag_name, grouped

_LEVEL = "iree-opt-level"
_GLOBAL_LEVEL = "iree-global-optimization-opt-level"
_DISPATCH_LEVEL = "iree-dispatch-creation-opt-level"
_GROWTH_LIMIT = "iree-opt-const-expr-max-size-increase-threshold"
_HOISTING = "iree-opt-const-expr-hoisting"
# The level from which IREE turns an option on by itself. A pipeline's own overrules `_LEVEL`.
_ON_FROM = {
    "iree-opt-outer-dim-concat": (_GLOBAL_LEVEL, "O1"),
    "iree-dispatch-creation-enable-aggressive-fusion": (_DISPATCH_LEVEL, "O2"),
    "iree-opt-aggressively-propagate-transposes": (_GLOBAL_LEVEL, "O3"),
}
# Other options that turn the same thing on.
_ON_WITH = {
    "iree-opt-data-tiling": ("iree-dispatch-creation-data-tiling", "iree-global-opt-data-tiling")
}
# Those of the options that we propose, unless they are off by default.
_DEFAULTS = {
    _LEVEL: "O0",
    _GROWTH_LIMIT: str(1 << 20),
    _HOISTING: "true",
    "iree-flow-inline-constants-max-byte-length": "256",
    "iree-input-demote-f64-to-f32": "true",
    "iree-llvmcpu-debug-symbols": "true",
    "iree-opt-const-eval": "true",
}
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
    if name == _GROWTH_LIMIT and wanted.isdigit() and given[name].isdigit():
        return given[_HOISTING] == "false" or int(given[name]) <= int(wanted)
    if any(given.get(other) == "true" for other in _ON_WITH.get(name, ())):
        return wanted == "true"
    if name in given or name not in _ON_FROM:
        return given.get(name, "false") == wanted
    pipeline, least = _ON_FROM[name]
    return (given.get(pipeline, given[_LEVEL]) >= least) == (wanted == "true")


def _value(group: tuple[str, ...]) -> str:
    value = " ".join(group[1:]) or group[0].partition("=")[2]
    is_number = _DEFAULTS.get(flag_name(group[0]), "").isdigit()
    return value if is_number else _TRUTH.get(value, value)
