"""Whether a measurement was taken with a device's settings, so that the two can be compared."""

from iree_insight.cost.devices import implied_device
from iree_insight.device.choose import completed
from iree_insight.device.device import DeviceDesc, edited
from iree_insight.device.flags import no_effect, target_flags
from iree_insight.device.properties import PROPERTIES
from iree_insight.device.text import value_text
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Measurement
from iree_insight.toolchain.flags import flag_name
from iree_insight.units import plural


def other_settings(invocation: Invocation, taken: Measurement, device: DeviceDesc) -> list[str]:
    """A phrase for each setting of the measurement that is not the device's.

    A setting that the measurement did not record is taken to agree.
    """
    on_cpu = all(target.is_cpu for target in invocation.program.targets)
    if (device.type == "GPU") == on_cpu:
        return ["a CPU, not a GPU" if on_cpu else "a GPU, not a CPU"]
    found = []
    for key, (then, now) in differing(invocation, taken, device).items():
        known = PROPERTIES[key]
        if key == "NUM_CORES":
            found.append(f"{plural(then, 'core')}, not {now:,}")
        else:
            found.append(
                f"{known.label.lower()} {value_text(key, then)}, not {value_text(key, now)}"
            )
    if taken.machine not in (None, device.description, DeviceDesc.host().description):
        found.append(f"another machine, {taken.machine}")
    return found


def differing(
    invocation: Invocation, taken: Measurement, device: DeviceDesc
) -> dict[str, tuple[int, int]]:
    """The measurement's value and the device's, by property. A flag at its default is no change."""
    pairs = {}
    if taken.cores is not None:
        pairs["NUM_CORES"] = taken.cores, completed(device)[0]["NUM_CORES"]
    if taken.flags is not None:
        given = {flag_name(flag): flag.partition("=")[2] for flag in taken.flags}
        for key, known in PROPERTIES.items():
            if known.flag and not no_effect(device, key, invocation.model.recipe.flags):
                default = known.default or _own_width(invocation, device)
                then = int(given[known.flag]) * known.step if known.flag in given else default
                pairs[key] = then, device.get(key, default)
    return {key: (then, now) for key, (then, now) in pairs.items() if then != now}


def _own_width(invocation: Invocation, device: DeviceDesc) -> int:
    """The vector width that IREE takes when no flag sets one."""
    key = "MAX_VECTOR_WIDTH"
    named = target_flags(device) and device.get("TARGET_CPU") != "host"
    plain = edited(device, {key: None}) if named else implied_device(invocation)
    return int(completed(plain)[0][key])
