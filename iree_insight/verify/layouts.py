"""How the elements of one of IREE's tensors line up with those of the reference's."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from iree_insight.experiment.check import as_real, is_float, root_mean_square
from iree_insight.program.arrays import Array

Shape = tuple[int, ...]
_SAMPLES, _MOST_AXES, _MOST_WINDOWS = 128, 5, 100
_WIDEST_BORDER = 8


class Layout(NamedTuple):
    """Each side's axes go in an `order`, after those of size 1 are dropped.

    IREE's tiles are then `merged`, and a `window` leaves its padding out. The two are then read
    element by element. `by_rank` pairs the smallest with the smallest, and so on, in any order.
    """

    order: Shape | None = None
    their_order: Shape | None = None
    merged: Shape | None = None
    window: tuple[tuple[int, int], ...] | None = None
    by_rank: bool = False

    @property
    def moves_elements(self) -> bool:
        return self.by_rank or self.order is not None or self.their_order is not None

    def ours(self, values: Array) -> Array:
        view = values.squeeze().transpose(self.order) if self.order else values.squeeze()
        view = view.reshape(self.merged) if self.merged else view
        return view[tuple(slice(*ends) for ends in self.window)] if self.window else view

    def theirs(self, values: Array) -> Array:
        return (
            values.squeeze().transpose(self.their_order) if self.their_order else values.squeeze()
        )

    def arranged(self, values: Array, like: Array) -> Array:
        """IREE's values in the places of the reference's. Their type keeps its width."""
        values = signed_like(values, like)
        found = np.empty(like.shape, values.dtype)
        if self.by_rank:
            own = values.reshape(-1)
            found.reshape(-1)[_ranks(like)] = own[_ranks(own)]
        else:
            place = self.theirs(found)
            place[...] = self.ours(values).reshape(place.shape)
        return found


PLAIN, BY_RANK = Layout(), Layout(by_rank=True)


def signed_like(values: Array, like: Array) -> Array:
    """IREE's integers have no sign."""
    are_integers = {values.dtype.kind, like.dtype.kind} <= {"i", "u"}
    return values.view(like.dtype) if are_integers and values.itemsize == like.itemsize else values


def _ranks(values: Array) -> Array:
    flat = values.reshape(-1)
    return np.argsort(flat.astype(np.float32) if flat.itemsize < 4 else flat)


def fits(ours: Shape, theirs: Shape) -> bool:
    return next(layouts(ours, theirs), None) is not None


def layouts(ours: Shape, theirs: Shape) -> Iterator[Layout]:
    """The simplest first."""
    ours, theirs = (tuple(size for size in shape if size != 1) for shape in (ours, theirs))
    if math.prod(ours) == math.prod(theirs):
        yield PLAIN
        yield from (Layout(order) for order in _orders(len(ours)))
        yield from (Layout(their_order=order) for order in _orders(len(theirs)) if ours != theirs)
    elif math.prod(ours) > math.prod(theirs) > 1:
        yield from itertools.islice(_padded(ours, theirs), _MOST_WINDOWS)


def _orders(rank: int) -> Iterator[Shape]:
    """All but the one that moves nothing."""
    return itertools.islice(
        itertools.permutations(range(rank)), 1, None if rank <= _MOST_AXES else 1
    )


def _padded(ours: Shape, theirs: Shape) -> Iterator[Layout]:
    """A border round the tensor, its place in a concatenation, or whole tiles of a matrix."""
    if len(ours) == len(theirs):
        for order in (None, *_orders(len(theirs))):
            shape = tuple(theirs[axis] for axis in order) if order else theirs
            for starts in itertools.product(*map(_starts, ours, shape)):
                window = tuple((at, at + size) for at, size in zip(starts, shape, strict=True))
                yield Layout(their_order=order, window=window)
    elif len(ours) == len(theirs) + 2 and len(theirs) >= 2:
        *batch, rows, columns, height, width = range(len(ours))
        for order in ((rows, height, columns, width), (columns, width, rows, height)):
            sizes = [ours[axis] for axis in order]
            merged = (*ours[:-4], sizes[0] * sizes[1], sizes[2] * sizes[3])
            if all(own >= size for own, size in zip(merged, theirs, strict=True)):
                window = tuple((0, size) for size in theirs)
                yield Layout((*batch, *order), merged=merged, window=window)


def _starts(whole: int, part: int) -> list[int]:
    if (spare := whole - part) < 0:
        return []
    others = range(spare + 1) if spare <= _WIDEST_BORDER else range(0, spare, part)
    return [*dict.fromkeys([spare // 2, 0, spare, *others])]


def nearest_layouts(ours: Array, theirs: Array, enough: float) -> list[tuple[float, Layout]]:
    """Each layout with its distance, the nearest first. A sample of the elements tells it.

    A distance runs from 0 to 1, and the search ends at one that is near `enough`.
    """
    ours, found = signed_like(ours, theirs), []
    places = np.random.default_rng(0).integers(0, theirs.size, _SAMPLES)
    for layout in layouts(ours.shape, theirs.shape):
        own, other = _sample(layout.ours(ours), places), _sample(layout.theirs(theirs), places)
        found.append((_distance(own, other), layout))
        if found[-1][0] <= enough and len(np.unique(other)) > 2:
            break
    return sorted(found, key=lambda one: one[0])


def _sample(view: Array, places: Array) -> Array:
    view = np.atleast_1d(view)
    return as_real(view[np.unravel_index(places, view.shape)])


def _distance(ours: Array, theirs: Array) -> float:
    """No element counts for more than 1, so a few wild ones do not hide the right layout."""
    if ours.shape != theirs.shape:  # One side is complex.
        return 1
    finite = theirs[np.isfinite(theirs)]
    with np.errstate(all="ignore"):
        scale = root_mean_square(finite) if finite.size else 0
        each = np.fmin(np.abs(ours - theirs) / (np.abs(theirs) + scale), 1)
    return float(np.where((ours == theirs) | np.isnan(ours) & np.isnan(theirs), 0, each).mean())


def norm(values: Array) -> float:
    """That of the finite values. No layout changes it, nor padding with zeros or infinities."""
    if values.dtype.kind == "u":
        values = values.view(f"i{values.itemsize}")
    real = values.reshape(-1) if values.dtype == np.float32 else as_real(values)
    with np.errstate(all="ignore"):
        if not math.isfinite(total := np.square(real).sum(dtype=np.float64)):
            total = np.square(as_real(real[np.isfinite(real)])).sum()
    return math.sqrt(total)


def count_nans(values: Array) -> int:
    """Infinities count too."""
    return int(np.count_nonzero(~np.isfinite(values))) if is_float(values) else 0
