"""The rules that judge a trial and a sweep, on times that are given."""

import pytest

from iree_insight.experiment.noise import Times, compare
from iree_insight.experiment.record import Record
from iree_insight.findings.finding import Finding
from iree_insight.findings.trials import confirmed_rounds
from iree_insight.findings.verdicts import verdict
from iree_insight.interpret.binding import Binding
from iree_insight.model.candidate import Candidate
from iree_insight.model.trial import Trial
from iree_insight.sweeps.points import Outcome, Point, SweepResult

STEADY = (1.0,) * 5
SAVES = {"required_bytes": (1000, 500)}
GROWS = {"required_bytes": (1000, 2000)}
FEWER = {"dispatches": (4, 3)}


@pytest.mark.parametrize(
    ("aim", "figures", "times", "expected"),
    [
        ("speed", SAVES | FEWER, (2.8,) * 5, "worse"),
        ("memory", SAVES, (2.8,) * 5, "trade-off"),
        ("memory", SAVES, STEADY, "helps"),
        ("memory", SAVES, (0.7, 0.9, 1.2, 1.3, 1.4), "trade-off"),
        ("memory", GROWS, STEADY, "worse"),
        ("speed", {}, (0.5,) * 5, "helps"),
        ("speed", GROWS, (0.5,) * 5, "trade-off"),
        ("speed", FEWER, (0.99,) * 5, "no effect"),
        ("speed", {}, (0.6, 0.8, 0.9, 1.2, 1.3), "no effect"),
        ("speed", SAVES | FEWER, None, "trade-off"),
        ("speed", FEWER, None, "trade-off"),
        ("speed", {}, None, "no effect"),
        ("memory", SAVES | FEWER, None, "helps"),
        ("memory", SAVES | {"dispatches": (3, 4)}, None, "trade-off"),
        ("memory", {"required_bytes": (1000, None)}, None, "no effect"),
    ],
)
def test_the_verdict(aim, figures, times, expected):
    rounds = times and (STEADY, times)
    trial = Trial(Binding(), Candidate(("--flag",)), figures=figures, rounds=rounds)
    found = verdict(Finding("", "", "", [], aim=aim), trial)
    assert found.name == expected
    assert found.time_ratio == (times and sorted(times)[2])
    assert ("Not timed" in found.effects) == (times is None)


@pytest.mark.parametrize(
    ("times", "winner", "words"),
    [
        ([(10, 1), (9, 1)], None, "more than the noise"),
        ([(10, 0), (9.9, 0)], None, "more than the noise"),
        ([(10, 1), (20, 1)], 0, "more than the noise"),
        ([(10, 1), (5, 1), (4, 6)], 1, "within the noise of point 2"),
        ([(10, 1), (7, 0.1), (5, 0.1)], 2, ""),
    ],
)
def test_a_sweep_names_no_winner_inside_the_noise(times, winner, words):
    points = [Point(Outcome({}, baseline=0, measured_s=s, spread_s=spread)) for s, spread in times]
    swept = SweepResult("", points, measured=True)
    assert (swept.winner, swept.has_gain) == (winner, bool(winner))
    assert words in swept.conclusion
    assert bool(words) == bool(swept.conclusion)


@pytest.mark.parametrize(
    ("runs", "is_faster"), [([0.78, 1.0], False), ([0.78, 0.8], True), ([1.0], False)]
)
def test_a_gain_counts_only_if_a_second_timing_shows_it_too(runs, is_faster):
    own, rival, left = Record(), Record(), list(runs)

    def time(records):
        own.times, rival.times = Times(STEADY), Times((left.pop(0),) * 5)

    before, after = confirmed_rounds(time, own, [rival])[rival]
    assert compare(Times(after), Times(before)).is_faster == is_faster
    assert (after[0], left) == (max(runs), [])
