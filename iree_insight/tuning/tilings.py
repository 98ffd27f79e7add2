"""A configured executable's tile sizes as a value, and the executable with other ones."""

import re
from typing import NamedTuple

from iree_insight.model.configuration import with_aliases_inlined

_CONFIG = re.compile(r"lowering_config = #(\w+)\.lowering_config<((?:[^<>]|<[^<>]*>)*)>")
_LEVEL = re.compile(r"(\w+) = \[([\d, ]+)\]")
_ROOT_LEVELS = ("distribution", "workgroup")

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

    def __str__(self) -> str:
        return ", ".join(f"{name} = {list(sizes)}" for name, sizes in self.ops[self.root])


def tiling_of(executable: str) -> Tiling | None:
    """None for an executable that has no single root, or whose sizes are scalable."""
    configs = [match[2] for match in _CONFIG.finditer(with_aliases_inlined(executable, executable))]
    ops = tuple(
        tuple(
            (name, tuple(map(int, sizes.split(","))))
            for name, sizes in _LEVEL.findall(config)
            if name != "promote_operands"
        )
        for config in configs
    )
    roots = [n for n, levels in enumerate(ops) if any(name in _ROOT_LEVELS for name, _ in levels)]
    scalable = any(re.search(r"\[[^\]]*\[", config) for config in configs)
    return Tiling(ops, roots[0]) if len(roots) == 1 and not scalable else None


def with_tiling(executable: str, tiling: Tiling) -> str:
    definitions = re.compile(r"^#config\d* = .*\n", re.M)
    text = with_aliases_inlined(definitions.sub("", executable), executable)
    ops = iter(tiling.ops)

    def replaced(config: re.Match[str]) -> str:
        levels = dict(next(ops))
        if not levels:
            return "\0"
        if config[1] == "iree_cpu":
            spelled = ", ".join(f"{name} = {list(sizes)}" for name, sizes in levels.items())
            return f"lowering_config = #iree_cpu.lowering_config<{spelled}>"
        # A GPU's configuration has more than sizes, so they are replaced where they stand.
        return _LEVEL.sub(
            lambda one: f"{one[1]} = {list(levels[one[1]])}" if one[1] in levels else one[0],
            config[0],
        )

    text = _CONFIG.sub(replaced, text)
    return re.sub(r"(?:attrs = +)?\{\0\}|\0, |, \0", "", text)
