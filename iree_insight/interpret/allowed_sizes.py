"""The sizes that an export's guards allow for some dimensions, with the others as bound."""

import math
from collections.abc import Iterable, Sequence

from iree_insight.interpret.binding import (
    Binding,
    find_entry,
    followers,
    named_sizes,
    rebind,
    size_names,
)
from iree_insight.program import dimensions, guards
from iree_insight.program.schema import Program

LARGEST_DIMENSION = 2**31 - 1
_LEAST_REACH, _MOST_REACH = 1 << 10, 1 << 16


class AllowedSizes:
    """All of `dims` take the size. This traces nothing, so the program may still refuse one."""

    def __init__(self, program: Program, binding: Binding, dims: Sequence[str]) -> None:
        entry = find_entry(program, binding.function)
        self._dims = dims
        others = rebind(program, binding, dims=dict.fromkeys(dims))
        moving = set(dims)
        self._following = {}
        for name, expression in followers(program, entry).items():
            if name not in moving and dimensions.variables(expression) & moving:
                self._following[name] = expression
        names = size_names(entry)
        self._aliases = {a: dim for a, dim in names.items() if dim in moving | {*self._following}}
        every = entry.guards if entry else ()
        self._guards = [one for one in every if dimensions.variables(one) & self._aliases.keys()]
        self._fixed = program.provenance.pin | named_sizes(entry, others)
        least, most = guards.bounds(self._guards, (a for a, d in names.items() if d in moving))
        self.least = max(least or 1, 1)
        self.most = LARGEST_DIMENSION if most is None else min(most, LARGEST_DIMENSION)
        self.landmarks = guards.literals(self._guards)

    @property
    def is_limited(self) -> bool:
        return bool(self._guards)

    def broken_by(self, size: int) -> str | None:
        found: dict[str, int | None] = dict.fromkeys(self._dims, size)
        sizes = self._fixed | dict.fromkeys(self._dims, size)
        found |= {name: dimensions.evaluate(one, sizes) for name, one in self._following.items()}
        sizes |= {a: n for a, dim in self._aliases.items() if (n := found[dim]) is not None}
        return guards.broken(self._guards, sizes)

    def first(self, start: int, stop: int = LARGEST_DIMENSION + 1) -> int | None:
        """The smallest from `start` on and below `stop`.

        A guard may be any condition, so sizes are tried one by one. The reach covers the gap to
        the next square, and to the next multiple of a number in the guards.
        """
        start = max(start, self.least)
        moduli = [n for n in self.landmarks if n <= _MOST_REACH and n != self.most]
        reach = max(_LEAST_REACH, 2 * math.isqrt(start), *moduli) + 1
        sizes = range(start, min(stop, self.most + 1, start + reach))
        return next((size for size in sizes if not self.broken_by(size)), None)

    def smallest(self) -> int | None:
        starts = sorted({1, *self.landmarks, *self._fixed.values()})
        return next(filter(None, map(self.first, starts)), None)

    def near(self, sizes: Iterable[int]) -> list[int]:
        """Each size, or else the next that is allowed, and the largest that the guards state."""
        starts = sorted(sizes)
        if not self.is_limited:
            return starts
        stops = [*starts[1:], 2 * starts[-1]]
        found = {self.first(start, stop) for start, stop in zip(starts, stops, strict=True)}
        if self.most < stops[-1]:
            last = range(self.most, max(self.least - 1, self.most - _LEAST_REACH), -1)
            found.add(next((size for size in last if not self.broken_by(size)), None))
        return sorted(filter(None, found)) or [*filter(None, [self.smallest()])]


def smallest_sizes(program: Program, binding: Binding, dims: Iterable[str]) -> dict[str, int]:
    """A size for each of these dimensions in turn, which is 1 unless the guards rule that out."""
    entry = find_entry(program, binding.function)
    found = dict.fromkeys(dims, 1)
    for name in found if entry and entry.guards else ():
        found[name] = AllowedSizes(program, binding, [name]).smallest() or 1
        binding = rebind(program, binding, dims={name: found[name]})
    return found
