"""What an edit of one property may do to an estimate, on seeded random devices."""

import math
import random

import pytest

import iree_insight as ii
from iree_insight.cost import roofline
from iree_insight.cost.demand import demand_of, together
from iree_insight.device.choose import assumed_keys, choose, completed
from iree_insight.device.presets import PRESETS
from iree_insight.device.properties import PROPERTIES
from tests.cost.programs import SOURCE

BANDWIDTH = "MEMORY_BANDWIDTH_IN_GB_PER_S"
SLIDERS = [known for known in PROPERTIES.values() if known.usual]
# A width, a block or a tile can be too large as well as too small.
ORDERED = [known for known in SLIDERS if not known.flag]
STARTS = [
    ii.DeviceDesc(0, "CPU"),
    ii.DeviceDesc(0, "GPU"),
    ii.DeviceDesc(0, "SPECIAL"),
    ii.DeviceDesc(0, "CPU", TARGET_CPU="znver3"),
    ii.DeviceDesc(0, "CPU", TARGET_CPU="cortex-a76"),
    *(preset.device for preset in PRESETS.values()),
]


@pytest.fixture(scope="module")
def calls():
    analysis = ii.analyze(SOURCE)
    adds = [analysis.at(function="add", shapes=[(10**power,)]) for power in range(2, 9)]
    twice = analysis.at(function="twice", shapes=[(50_000,), (900_000,)])
    return [analysis, analysis.at(function="concat"), twice, *adds]


@pytest.fixture(scope="module")
def seconds(calls):
    demand = together([demand_of(call._invocation.execution) for call in calls])
    return lambda device: roofline.times(demand, roofline.machine_of(device)).predicted


def any_value(rng, known):
    value = math.exp(rng.uniform(*map(math.log, known.usual)))
    return value if known.kind == "float" else round(value / known.step) * known.step


def is_a_delay(key):
    return key.endswith(("_IN_NS", "_IN_CYCLES"))


def devices(rng):
    for start in STARTS:
        for share in (0, 0.2, 0.5, 0.8):
            chosen = (known for known in SLIDERS if rng.random() < share)
            yield start.replace(**{known.key: any_value(rng, known) for known in chosen})


def test_stating_an_assumed_figure_changes_no_time_and_no_other_figure(seconds):
    for device in devices(random.Random(1)):
        whole, assumed = completed(device)
        for key in assumed:
            stated = device.replace(**{key: whole[key]})
            assert completed(stated) == (whole, assumed - {key}), (device, key)
            assert (seconds(stated) == seconds(device)).all(), (device, key)


def test_a_better_figure_is_never_slower(seconds):
    rng = random.Random(2)
    for device in devices(rng):
        for known in ORDERED:
            now = completed(device)[0].get(known.key, known.low)
            values = sorted([now, any_value(rng, known)], reverse=is_a_delay(known.key))
            worse, better = (seconds(device.replace(**{known.key: one})) for one in values)
            assert (better <= worse * (1 + 1e-9)).all(), (device, known.key, values)


def test_more_bandwidth_than_was_assumed_is_no_slower_in_an_estimate(calls):
    bare = ii.DeviceDesc(0, "CPU")
    for call in calls:
        before, after = (
            call.estimate(bare, codegen=False),
            call.estimate(bare.replace(**{BANDWIDTH: 25}), codegen=False),
        )
        assert after["predicted_s"].sum() <= before["predicted_s"].sum()
        assert {*before.attrs["assumed"]} - {*after.attrs["assumed"]} == {BANDWIDTH}
    # The last call streams 800 MB, which no cache holds.
    assert after["roof_s"].item() == pytest.approx(8e8 / 25e9)


@pytest.mark.parametrize("name", ["host", *PRESETS])
def test_an_edit_leaves_the_other_assumed_marks(name):
    rng, device = random.Random(3), choose(name)
    edits = [("Description", "mine"), *((one.key, any_value(rng, one)) for one in SLIDERS)]
    for key, value in edits:
        assert assumed_keys(device.replace(**{key: value})) - {key} == assumed_keys(device) - {key}
