"""Fitting a description to one measurement of the user's own."""

from iree_insight.cost.code.fit import fit_code
from iree_insight.cost.code.price import RATE_KEYS
from iree_insight.cost.fit import Timed, fit
from iree_insight.cost.generated import codes_if_possible
from iree_insight.cost.settings import differing
from iree_insight.device.device import DeviceDesc, edited
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Measurement


def refitted(invocation: Invocation, taken: Measurement, device: DeviceDesc) -> DeviceDesc:
    """The device with its rates fitted at the measurement's settings. It keeps its own settings.

    The estimate from the generated code has the first say on the figures that both estimates read.
    """
    changed = differing(invocation, taken, device)
    as_measured = edited(device, {key: then for key, (then, _) in changed.items()})
    codes = codes_if_possible(invocation, as_measured) if device.type != "GPU" else None
    timed = [Timed(invocation.with_binding(taken.binding).execution, taken.timings, codes or ())]
    from_code = fit_code(as_measured, timed, RATE_KEYS, by_time=True)
    fitted = fit(from_code, timed, fixed=RATE_KEYS if codes else (), by_time=True)
    return edited(fitted, {key: device.get(key) for key in changed})
