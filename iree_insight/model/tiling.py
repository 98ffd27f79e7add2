"""A kernel's configuration, read from its configured executable, and the text with other tiles."""

import re
from typing import NamedTuple

from iree_insight.program.codegen import Configuration
from iree_insight.program.symbols import escaped

_CONFIG = re.compile(r"lowering_config = #(\w+)\.lowering_config<((?:[^<>]|<[^<>]*>)*)>")
_LEVEL = re.compile(r"(\w+) = \[([\d, ]+)\]")
# Only the root op of a kernel says how it is distributed.
_ROOT_LEVEL = re.compile(r"\b(distribution|workgroup|tile_sizes) = ")

Sizes = tuple[int, ...]
# The sizes of one op by level, as pairs so that they can be hashed.
Levels = tuple[tuple[str, Sizes], ...]


class Tiling(NamedTuple):
    """The levels of each op that has a configuration, in the order of the text.

    An op with no levels loses its configuration, and IREE tiles it along with the root.
    """

    ops: tuple[Levels, ...]
    root: int

    @property
    def levels(self) -> dict[str, Sizes]:
        return dict(self.ops[self.root])

    @property
    def text(self) -> str:
        """What `tiling_of` reads back. Unlike an executable's text, it holds no weights."""
        return "\n".join(map(_attribute, self.ops))

    def __str__(self) -> str:
        return _spelled(self.ops[self.root])


def configuration_of(executable: str, symbol: str) -> Configuration:
    function = re.search(
        rf'func\.func @"?{re.escape(escaped(symbol))}"?\(.*?(?=func\.func |\Z)', executable, re.S
    )
    text = _with_aliases_inlined(function[0] if function else "", executable)
    header = text.partition("\n")[0]
    pipeline = re.search(r"pipeline = (?:#[\w.]+<)?(\w+)", header)
    size = re.search(r"workgroup_size = \[(.*?)\]", header)
    roots = [config for config in _configs(text) if _ROOT_LEVEL.search(config)]
    return Configuration(
        pipeline[1] if pipeline else None,
        roots[-1] if roots else None,
        tuple(map(int, size[1].split(","))) if size else None,
    )


def tiling_of(executable: str) -> Tiling | None:
    """None for an executable that has no single root, or whose sizes are nested or scalable."""
    configs = _configs(_with_aliases_inlined(executable, executable))
    ops = tuple(
        tuple(
            (name, tuple(map(int, sizes.split(","))))
            for name, sizes in _LEVEL.findall(config)
            if name != "promote_operands"
        )
        for config in configs
    )
    roots = [n for n, config in enumerate(configs) if _ROOT_LEVEL.search(config)]
    nested = any(re.search(r"\[[^\]]*\[", config) for config in configs)
    return Tiling(ops, roots[0]) if len(roots) == 1 and not nested else None


def with_tiling(executable: str, tiling: Tiling) -> str:
    """A tiling of fewer ops than the executable configures is one of its root alone."""
    definitions = re.compile(r"^#config\d* = .*\n", re.M)
    text = _with_aliases_inlined(definitions.sub("", executable), executable)
    own = _configs(text)
    root_alone = (tiling.ops[tiling.root] if _ROOT_LEVEL.search(one) else () for one in own)
    ops = iter(tiling.ops) if len(tiling.ops) == len(own) else root_alone

    def replaced(config: re.Match[str]) -> str:
        if not (levels := next(ops)):
            return "\0"
        if config[1] == "iree_cpu":
            return _attribute(levels)
        # A GPU's configuration has more than sizes, so they are replaced where they stand.
        sizes = dict(levels)
        return _LEVEL.sub(
            lambda one: f"{one[1]} = {list(sizes[one[1]])}" if one[1] in sizes else one[0],
            config[0],
        )

    return re.sub(r"(?:attrs = +)?\{\0\}|\0, |, \0", "", _CONFIG.sub(replaced, text))


def _spelled(levels: Levels) -> str:
    return ", ".join(f"{name} = {list(sizes)}" for name, sizes in levels)


def _attribute(levels: Levels) -> str:
    return f"lowering_config = #iree_cpu.lowering_config<{_spelled(levels)}>"


def _configs(text: str) -> list[str]:
    """What stands between the angle brackets of each `lowering_config`, which may nest one deep."""
    return [found[2].removeprefix("{").removesuffix("}") for found in _CONFIG.finditer(text)]


def _with_aliases_inlined(text: str, executable: str) -> str:
    aliases = dict(re.findall(r"^(#(?:config|translation)\d*) = (.*)$", executable, re.M))
    return re.sub(
        r"(?<== )#(?:config|translation)\d*\b", lambda name: aliases.get(name[0], name[0]), text
    )
