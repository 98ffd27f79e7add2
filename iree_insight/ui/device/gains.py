"""The few properties that move a model's time, and what a twice better value would gain."""

from iree_insight.cost.generated import known_codes
from iree_insight.cost.terms import terms_of
from iree_insight.derived import recently_derived
from iree_insight.device.choose import completed
from iree_insight.device.description import DeviceDesc
from iree_insight.device.device import edited
from iree_insight.device.properties import PROPERTIES, Property
from iree_insight.model.invocation import Invocation

_MOST, _LEAST_GAIN = 5, 0.005
_WAITS = ("ns", "cycles")
# A flag gives other code, whose time only a compile tells. An efficiency is no part of a device.
_FIGURES = [
    known
    for known in PROPERTIES.values()
    if known.usual and not known.flag and known.group != "Efficiency"
]


def leading_properties(
    invocation: Invocation, unedited: DeviceDesc, device: DeviceDesc
) -> dict[str, str]:
    """Each key with its gain in words. They are chosen before the edits, so no row moves."""
    found = {}
    for key in _ranked(invocation, unedited, known_codes(invocation, unedited) is not None):
        known = PROPERTIES[key]
        gain, verb = _gain(invocation, device, known), "Halving" if _is_wait(known) else "Doubling"
        saves = f"{gain:.0%} of the time" if gain >= _LEAST_GAIN else "nothing more"
        found[key] = f"{verb} it saves {saves}"
    return found


@recently_derived
def _ranked(invocation: Invocation, device: DeviceDesc, _has_code: bool) -> list[str]:
    gains = {known.key: _gain(invocation, device, known) for known in _FIGURES}
    ranked = sorted(gains, key=lambda key: -gains[key])
    return [key for key in ranked[:_MOST] if gains[key] >= _LEAST_GAIN]


def _is_wait(known: Property) -> bool:
    return known.unit in _WAITS


def _gain(invocation: Invocation, device: DeviceDesc, known: Property) -> float:
    """The share of the time that is saved. It is 0 where the time or the value is unknown."""
    has_code = known_codes(invocation, device) is not None
    value, before = completed(device)[0].get(known.key), _seconds(invocation, device, has_code)
    if not value or not before > 0:
        return 0
    better = max(value / 2, known.low) if _is_wait(known) else min(2 * value, known.high)
    return 1 - _seconds(invocation, edited(device, {known.key: better}), has_code) / before


@recently_derived
def _seconds(invocation: Invocation, device: DeviceDesc, _has_code: bool) -> float:
    codes = known_codes(invocation, device)
    return float(terms_of(invocation.execution, device, codes).seconds.sum())
