"""The output check, on tensors whose difference is known."""

import ml_dtypes
import numpy as np
import pytest

from iree_insight.experiment.check import Precision, Tensor, check

VALUES = np.random.default_rng(0).normal(size=(600, 400))
QUANTIZES = Precision(quantizes=True)


def verdict(actual, expected, precision=Precision(), inputs=()):  # noqa: B008
    sides = (
        [Tensor(f"result {n}", np.asarray(one)) for n, one in enumerate(side)]
        for side in (actual, expected)
    )
    return check(*sides, precision, inputs).verdict


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", ml_dtypes.bfloat16, "c8"])
def test_the_tolerance_follows_from_the_type(dtype):
    expected, step = VALUES.astype(dtype), float(ml_dtypes.finfo(dtype).eps)
    assert verdict([(VALUES * (1 + 2 * step)).astype(dtype)], [expected]) == "agrees"
    assert verdict([(VALUES * (1 + step**0.5)).astype(dtype)], [expected]) == "differs"


def test_a_narrower_type_inside_the_model_widens_the_tolerance():
    actual, expected = VALUES.astype("f2").astype("f4"), VALUES.astype("f4")
    assert verdict([actual], [expected]) == "differs"
    assert verdict([actual], [expected], Precision(epsilon=2**-10)) == "agrees"


@pytest.mark.parametrize("wrong", [0.01, np.nan, np.inf, 1j])
def test_the_last_of_many_values_counts(wrong):
    expected = VALUES.astype("c8" if wrong == 1j else "f4")
    actual = expected.copy()
    actual[-1, -1] += wrong
    assert verdict([actual], [expected]) == "differs"


@pytest.mark.parametrize(
    "outputs",
    [
        [],
        [np.full(9, np.nan)],
        [np.zeros(9)],
        [np.full(9, 7)],
        [np.array([np.inf, -np.inf, 1])],
        [np.full(9, np.nan), np.arange(9)],
        [np.zeros(0)],
        [np.float32(0)],
    ],
)
def test_outputs_that_show_nothing_are_unchecked(outputs):
    assert verdict(outputs, outputs) == "unchecked"


def test_a_single_number_and_a_few_nans_can_agree():
    assert verdict([np.float32(2.5)], [np.float32(2.5)]) == "agrees"
    assert verdict([[1, 2, np.nan]], [[1, 2, np.nan]]) == "agrees"
    assert verdict([[1, np.nan, 2]], [[1, 2, np.nan]]) == "differs"


@pytest.mark.parametrize("fill", [-1e4, -1e9, -3.4e38, float("-inf")])
def test_a_masks_fill_hides_no_wrong_output(fill):
    expected = [np.float32([2.0, -5.0, fill])]
    assert verdict([np.float32([2.0001, -5.0, fill])], expected) == "agrees"
    assert verdict([np.float32([2.1, -5.0, fill])], expected) == "differs"
    assert verdict([np.float32([2.0, -5.0, 0.0])], expected) == "differs"


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        ([30_001, 12], [30_000, 12]),
        ([2**62 + 1, 0], [2**62, 0]),
        ([True, True], [True, False]),
        (np.array([3, -8], ml_dtypes.int4), np.array([1, -8], ml_dtypes.int4)),
        ([[1, 2]], [1, 2]),
    ],
)
def test_integers_are_exact(actual, expected):
    assert verdict([actual], [expected], QUANTIZES) == "differs"
    assert verdict([expected], [expected]) == "agrees"


def test_a_quantized_value_may_be_one_step_off():
    expected = np.arange(120, 136).astype("i1")  # IREE's bytes have no sign, so 128 follows 127.

    def moved(where, steps):
        return [np.where(where, expected + np.int8(steps), expected)]

    assert verdict(moved(expected == 127, 1), [expected], QUANTIZES) == "agrees"
    assert verdict(moved(expected == 127, 1), [expected]) == "differs"
    assert verdict(moved(expected == 127, 2), [expected], QUANTIZES) == "differs"
    assert verdict(moved(True, 1), [expected], QUANTIZES) == "differs"


def test_an_ordering_may_differ_in_its_ties_alone():
    scores = np.float32([[1, 9, 4, 9, 4], [5, 1, 2, 3, 4]])
    best = [1, 0]
    assert verdict([[3, 0], scores], [best, scores]) == "agrees"
    assert verdict([[3, 0]], [best], inputs=[scores]) == "agrees"
    assert verdict([[3, 0]], [best]) == "differs"
    assert verdict([[2, 0]], [best], inputs=[scores]) == "differs"
    top, chosen = [[1, 3, 2], [0, 4, 3]], np.float32([[9, 9, 4], [5, 4, 3]])
    assert verdict([[[3, 1, 4], [0, 4, 3]]], [top], inputs=[scores]) == "agrees"
    assert verdict([[[1, 1, 2], [0, 4, 3]]], [top], inputs=[scores]) == "differs"
    assert verdict([chosen, [[3, 1, 2], [0, 4, 3]]], [chosen, top]) == "agrees"
    assert verdict([chosen, [[1, 3, 2], [4, 0, 3]]], [chosen, top]) == "differs"


@pytest.mark.parametrize("fill", [-1e9, -3.4e38, float("-inf")])
def test_a_masks_fill_makes_no_ties(fill):
    scores = np.float32([[1, 9, 4, 9, fill], [5, 1, 2, 3, fill]])
    assert verdict([[3, 0], scores], [[1, 0], scores]) == "agrees"
    assert verdict([[2, 0], scores], [[1, 0], scores]) == "differs"


@pytest.mark.parametrize("mask", [[1, 1, 1, 1, 1], [1, 1, 1, 1, 0]])
def test_a_mask_among_the_inputs_excuses_no_wrong_index(mask):
    assert verdict([[3, 0]], [[1, 0]], inputs=[np.float32([mask, mask])]) == "differs"
