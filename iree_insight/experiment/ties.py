"""Whether two tensors of indices, as from an argmax, a top-k or a sort, differ only in ties.

That can be told only from the values that were ordered, so it takes a tensor that is shown to hold
them: the expected indices must really order it.
"""

import numpy as np

from iree_insight.program.arrays import Array


def differ_only_in_ties(actual: Array, expected: Array, scores: Array, slack: float) -> bool:
    """`scores` may be the values that the indices choose among, or those that they chose.

    Two of them are tied if they are no further apart than `slack`.
    """
    if scores.dtype.kind == "c" or not scores.size:
        return False
    scores = scores.astype(np.float64)
    if len(np.unique(scores)) <= 2:  # That is a mask, among whose places any index would do.
        return False
    for axis in range(scores.ndim):
        rest = scores.shape[:axis] + scores.shape[axis + 1 :]
        ours, theirs = (
            np.expand_dims(one, axis) if one.shape == rest else one for one in (actual, expected)
        )
        if theirs.ndim != scores.ndim or theirs.shape[:axis] + theirs.shape[axis + 1 :] != rest:
            continue
        ours, theirs, values = (np.moveaxis(one, axis, -1) for one in (ours, theirs, scores))
        ours, theirs = ours.astype(np.int64), theirs.astype(np.int64)
        if _choose_alike(ours, theirs, values, slack) or _swap_ties(ours, theirs, values, slack):
            return True
    return False


def _choose_alike(ours: Array, theirs: Array, values: Array, slack: float) -> bool:
    """Whether both pick the largest or the smallest of `values`, in order, and none twice."""
    if any(one.min() < 0 or one.max() >= values.shape[-1] for one in (ours, theirs)):
        return False
    if theirs.shape[-1] > values.shape[-1] or not np.diff(np.sort(ours)).all():
        return False
    picked = [np.take_along_axis(values, one, -1) for one in (ours, theirs)]
    ascending = np.sort(values)
    return any(
        all(np.allclose(one, order[..., : theirs.shape[-1]], 0, slack) for one in picked)
        for order in (ascending, ascending[..., ::-1])
    )


def _swap_ties(ours: Array, theirs: Array, values: Array, slack: float) -> bool:
    """Whether `values` are in order, and each run of equal ones has the same indices in both."""
    if values.shape != theirs.shape:
        return False
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.diff(values))
    if not ((gaps <= slack).all() or (gaps >= -slack).all()):
        return False
    runs = np.cumsum(np.abs(np.concatenate([gaps[..., :1] * 0, gaps], -1)) > slack, -1)
    if runs.shape != theirs.shape or not runs.any():  # Constant values show no ordering.
        return False
    ours, theirs = (np.take_along_axis(one, np.lexsort((one, runs)), -1) for one in (ours, theirs))
    return np.array_equal(ours, theirs)
