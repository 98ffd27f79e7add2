"""The estimated time of a call, for one side of a comparison."""

from collections.abc import Sequence

from iree_insight.comparisons.side import Estimate
from iree_insight.cost.devices import device_for
from iree_insight.cost.estimate import estimate, rough_dispatches, total_s
from iree_insight.cost.generated import generated_codes, known_codes
from iree_insight.derived import derived
from iree_insight.model.invocation import Invocation
from iree_insight.program.codegen import KernelCode


class CallEstimates:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation, self._device = invocation, device_for(invocation)

    @property
    def has_code(self) -> bool:
        return known_codes(self._invocation, self._device) is not None

    def generate_code(self) -> None:
        generated_codes(self._invocation, self._device)

    @derived
    def rough(self) -> Estimate | None:
        return self._estimate(None)

    def best(self) -> Estimate | None:
        return self._from_code() if self.has_code else self.rough()

    @derived
    def _from_code(self) -> Estimate | None:
        return self._estimate(known_codes(self._invocation, self._device))

    def _estimate(self, codes: Sequence[KernelCode] | None) -> Estimate | None:
        frame = estimate(self._invocation, self._device, codes)
        if total_s(frame) is None:
            return None
        sums = frame.groupby("kind")["predicted_s"].sum()
        seconds = {str(kind): float(part) for kind, part in sums.items()}
        return Estimate(seconds, bool(rough_dispatches(frame)))
