"""Index arithmetic: polynomials in loops and sizes, with floor division.

A remainder is written `x - d * (x // d)`, so the offset of a tensor that was reshaped and then
flattened again becomes linear by plain addition.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from iree_insight.derived import derived

# What a size that is known only in a call counts as, where layouts and costs are compared.
_NOMINAL_SIZE = 100

F = TypeVar("F", bound=Callable[..., Any])


def _remembered(function: F) -> F:
    """A model's layers repeat the same few sums thousands of times."""
    return cast(F, functools.lru_cache(1 << 16, typed=True)(function))


@dataclass(frozen=True)
class Loop:
    """A variable that takes each value from 0 to below its `extent`."""

    name: str
    extent: "Index"

    @property
    @derived
    def key(self) -> str:
        return f"{self.name}<{self.extent.key}"

    @property
    def index(self) -> "Index":
        return Index.of(0 if self.extent == 1 else self)


@dataclass(frozen=True)
class Size:
    """A number that is not negative. It is an argument of the kernel, unless it `is_local`."""

    key: str
    is_local: bool = False


@dataclass(frozen=True)
class Quotient:
    dividend: "Index"
    divisor: "Index"

    @property
    @derived
    def key(self) -> str:
        return f"({self.dividend.key})/({self.divisor.key})"


class Computed:
    """An integer that the kernel computes from data. `expression.Node` is one."""

    key: str
    loops: frozenset[Loop]


Atom = Loop | Size | Quotient | Computed
Monomial = tuple[Atom, ...]
Substitution = Mapping[Loop, "Index"]


class Index:
    """A sum of `terms`, each a product of atoms with its coefficient. Equal sums are equal."""

    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        sums: dict[Monomial, int] = defaultdict(int)
        for atoms, coefficient in terms:
            sums[tuple(sorted(atoms, key=lambda atom: atom.key))] += coefficient
        named = {"*".join(a.key for a in atoms): (atoms, n) for atoms, n in sums.items() if n}
        self.terms = tuple(named[name] for name in sorted(named))
        self.key = "+".join(f"{named[name][1]}*{name}" for name in sorted(named))

    @staticmethod
    @_remembered
    def of(value: "Index | Atom | int") -> "Index":
        if isinstance(value, Index):
            return value
        return Index([((), value)] if isinstance(value, int) else [((value,), 1)])

    def __eq__(self, other: object) -> bool:
        return self.key == other.key if isinstance(other, Index) else self.constant == other

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"Index({self.key})"

    @_remembered
    def __add__(self, other: "Index | int") -> "Index":
        return Index((*self.terms, *Index.of(other).terms))

    @_remembered
    def __sub__(self, other: "Index | int") -> "Index":
        return self + Index.of(other) * -1

    @_remembered
    def __mul__(self, other: "Index | int") -> "Index":
        theirs = Index.of(other).terms
        return Index(((*a, *b), m * n) for a, m in self.terms for b, n in theirs)

    def __mod__(self, other: "Index | int") -> "Index":
        return self - self // other * other

    @_remembered
    def __floordiv__(self, other: "Index | int") -> "Index":
        divisor = Index.of(other)
        whole, rest = self._divided(divisor)
        if rest == 0 or (rest.is_not_negative and (divisor - 1 - rest).is_not_negative):
            return whole
        if isinstance(inner := rest.atom, Quotient):
            return whole + inner.dividend // (inner.divisor * divisor)
        for factor in sorted({n for atoms, n in rest.terms if atoms and n > 1}, reverse=True):
            smaller = divisor.exactly_over(Index.of(factor))
            if smaller not in (None, 1) and not (part := rest // factor).quotients - rest.quotients:
                assert smaller is not None
                return whole + part // smaller
        return whole + Index.of(Quotient(rest, divisor))

    def _divided(self, divisor: "Index") -> tuple["Index", "Index"]:
        """The terms that are multiples of the divisor, divided by it, and the others."""
        if self == divisor:
            return Index.of(1), ZERO
        if len(divisor.terms) != 1:
            return ZERO, self
        [(factors, scale)], whole, rest = divisor.terms, [], []
        for atoms, coefficient in self.terms:
            left = _without(atoms, factors)
            if not (atoms or factors):
                whole.append((atoms, coefficient // scale))
                rest.append((atoms, coefficient % scale))
            elif left is not None and coefficient % scale == 0:
                whole.append((left, coefficient // scale))
            else:
                rest.append((atoms, coefficient))
        return Index(whole), Index(rest)

    def exactly_over(self, divisor: "Index") -> "Index | None":
        whole, rest = self._divided(divisor)
        return whole if rest == 0 else None

    def ceil_over(self, divisor: int) -> "Index":
        return (self + (divisor - 1)) // divisor

    @property
    def constant(self) -> int | None:
        if any(atoms for atoms, _ in self.terms):
            return None
        return sum(coefficient for _, coefficient in self.terms)

    @property
    def atom(self) -> Atom | None:
        """The atom that this is, if it is just one."""
        match self.terms:
            case [([atom], 1)]:
                return atom
        return None

    def atoms(self) -> Iterator[Atom]:
        """With those inside its quotients."""
        for atom in (atom for atoms, _ in self.terms for atom in atoms):
            yield atom
            if isinstance(atom, Quotient):
                yield from (*atom.dividend.atoms(), *atom.divisor.atoms())

    @property
    @derived
    def loops(self) -> frozenset[Loop]:
        own = frozenset(atom for atom in self.atoms() if isinstance(atom, Loop))
        return own.union(*(atom.loops for atom in self.atoms() if isinstance(atom, Computed)))

    @property
    @derived
    def quotients(self) -> frozenset[Quotient]:
        """Those that change with a loop."""
        return frozenset(a for a in self.atoms() if isinstance(a, Quotient) and a.dividend.loops)

    @property
    @_remembered
    def is_not_negative(self) -> bool:
        """Whether that is certain, for every value of its loops."""
        least = ZERO
        for atoms, coefficient in self.terms:
            ends = [_end_of(atom, upper=coefficient < 0) for atom in atoms]
            if any(end is None for end in ends):
                return False
            least += product(end for end in ends if end is not None) * coefficient
        return all(coefficient > 0 for _, coefficient in least.terms)

    def stride(self, loop: Loop) -> "Index | None":
        """What a step of the loop adds, or None if that varies."""
        own = ((_without(atoms, (loop,)), n) for atoms, n in self.terms)
        step = Index((atoms, n) for atoms, n in own if atoms is not None)
        return None if step.loops or loop in (self - step * loop.index).loops else step

    def nominal_stride(self, loop: Loop) -> float:
        """About how far a step of the loop moves this offset."""
        total = 0.0
        for atoms, coefficient in self.terms:
            for atom in (one for one in atoms if loop in Index.of(one).loops):
                step = 1.0
                if isinstance(atom, Quotient):
                    step = atom.dividend.nominal_stride(loop) / atom.divisor.nominal
                total += step * Index([(_without(atoms, (atom,)) or (), coefficient)]).nominal
        return abs(total)

    @property
    def nominal(self) -> int:
        return self.value(lambda _: _NOMINAL_SIZE)

    def value(self, of: Callable[[Atom], int]) -> int:
        def number(atom: Atom) -> int:
            if isinstance(atom, Quotient):
                return atom.dividend.value(of) // max(atom.divisor.value(of), 1)
            return of(atom)

        return sum(n * math.prod(map(number, atoms)) for atoms, n in self.terms)

    def mapped(self, change: Callable[[Atom], "Index"]) -> "Index":
        """With each atom but a quotient changed, and simplified again."""

        def changed(atom: Atom) -> Index:
            if isinstance(atom, Quotient):
                return atom.dividend.mapped(change) // atom.divisor.mapped(change)
            return change(atom)

        parts = (product(map(changed, atoms)) * n for atoms, n in self.terms)
        return Index(term for part in parts for term in part.terms)

    def substituted(self, values: Substitution) -> "Index":
        """A computed value stays as it is."""
        if self.loops.isdisjoint(values):
            return self
        return self.mapped(
            lambda atom: (
                values[atom] if isinstance(atom, Loop) and atom in values else Index.of(atom)
            )
        )


ZERO = Index()


def _without(atoms: Monomial, factors: Monomial) -> Monomial | None:
    left = list(atoms)
    for factor in factors:
        if factor not in left:
            return None
        left.remove(factor)
    return tuple(left)


def _end_of(atom: Atom, *, upper: bool) -> Index | None:
    """The least or the greatest value of an atom, in sizes alone, if it cannot be negative."""
    if isinstance(atom, Loop):
        return atom.extent - 1 if upper else ZERO
    if isinstance(atom, Size):
        return Index.of(atom)
    if not (isinstance(atom, Quotient) and atom.dividend.is_not_negative):
        return None
    if not atom.dividend.loops:
        return Index.of(atom)
    if not upper:
        return ZERO
    ends = [
        [_end_of(one, upper=coefficient > 0) for one in atoms] + [Index.of(coefficient)]
        for atoms, coefficient in atom.dividend.terms
    ]
    if any(end is None for term in ends for end in term):
        return None
    greatest = sum((product(end for end in term if end is not None) for term in ends), ZERO)
    whole = (greatest + 1).exactly_over(atom.divisor)
    return greatest // atom.divisor if whole is None else whole - 1


def product(factors: Iterable[Index]) -> Index:
    total = Index.of(1)
    for factor in factors:
        total *= factor
    return total


def points(loops: Iterable[Loop]) -> Index:
    return product(loop.extent for loop in loops)


def linear(indices: Sequence[Index], sizes: Sequence[Index]) -> Index:
    """The offset of an element in a row-major array."""
    offset = ZERO
    for index, size in zip(indices, sizes, strict=True):
        offset = offset * size + index
    return offset


def position(loops: Sequence[Loop]) -> Index:
    """How many points of these nested loops come before the present one."""
    return linear([loop.index for loop in loops], [loop.extent for loop in loops])


def digits(offset: Index, sizes: Sequence[Index]) -> list[Index]:
    """The inverse of `linear`."""
    found = []
    for size in reversed(sizes[1:]):
        offset, digit = offset // size, offset % size
        found.append(digit)
    return [offset, *reversed(found)] if sizes else []


def flattened(loops: Sequence[Loop], offset: Index) -> dict[Loop, Index]:
    """Each loop's value at this `position`."""
    return dict(zip(loops, digits(offset, [loop.extent for loop in loops]), strict=True))
