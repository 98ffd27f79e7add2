"""The noise rule, on simulated timings whose true ratio is known."""

import numpy as np
import pytest
from scipy import stats

from iree_insight.experiment.noise import Times, compare


def simulated(random, ratio, rounds, noise, disturbed=0.0):
    """A drift that both sides share, noise of their own, and rounds that a neighbour disturbs."""
    drift = random.uniform(1, 1.5, rounds)

    def side(scale):
        delays = np.where(random.random(rounds) < disturbed, random.uniform(1.2, 3, rounds), 1)
        return Times(tuple(scale * drift * delays * random.lognormal(0, noise, rounds)))

    return compare(side(ratio), side(1))


@pytest.mark.parametrize("rounds", [5, 7, 11])
@pytest.mark.parametrize(("noise", "disturbed"), [(0.01, 0), (0.1, 0), (0.03, 0.15), (0.2, 0.5)])
def test_a_module_is_seldom_called_faster_or_slower_than_itself(rounds, noise, disturbed):
    random = np.random.default_rng(0)
    verdicts = [simulated(random, 1, rounds, noise, disturbed) for _ in range(500)]
    assert sum(not one.is_within_noise for one in verdicts) <= 10


@pytest.mark.parametrize(("ratio", "verdict"), [(0.9, "faster"), (1.1, "slower")])
def test_a_real_difference_is_found_and_lies_in_its_interval(ratio, verdict):
    random = np.random.default_rng(0)
    found = [simulated(random, ratio, 11, 0.02) for _ in range(200)]
    assert sum(one.verdict == verdict for one in found) >= 196
    assert sum(one.low <= ratio <= one.high for one in found) >= 196


def test_one_disturbed_round_hides_no_gain():
    new = Times((0.8, 0.81, 0.79, 3.0, 0.8, 0.82, 0.8))
    assert compare(new, Times((1.0,) * 7)).verdict == "faster"


def test_the_interval_is_that_of_a_paired_t_test_where_nothing_is_trimmed():
    new, old = (0.80, 0.84, 0.79, 0.86, 0.81), (1.0, 1.02, 0.97, 1.05, 1.04)
    expected = stats.ttest_rel(np.log(new), np.log(old)).confidence_interval(0.99)
    assert compare(Times(new), Times(old))[1:] == pytest.approx(np.exp(expected))


@pytest.mark.parametrize("new", [(0.99,) * 11, (0.5,)], ids=["a steady 1%", "one round"])
def test_what_cannot_be_told_is_within_the_noise(new):
    assert str(compare(Times(new), Times((1.0,) * len(new)))) == "within the noise"


def test_times_of_other_rounds_give_no_verdict():
    """A leader whose latest turn failed still has its earlier times."""
    assert compare(Times((1.0,) * 5), Times((2.0,) * 11)).is_within_noise
