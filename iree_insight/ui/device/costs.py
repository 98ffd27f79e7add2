"""An estimate and a measurement, added up for each kernel."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from iree_insight.cost.code.price import TERMS
from iree_insight.cost.estimate import best_estimate
from iree_insight.cost.settings import other_settings
from iree_insight.cost.validation import FROM_CODE, ROUGH
from iree_insight.device.description import DeviceDesc
from iree_insight.frames.commands import command_frame
from iree_insight.model.invocation import Invocation
from iree_insight.ui.core.blocks import Choice, cells, records, source_choice
from iree_insight.ui.core.figures import BLUE, BROWN, GREY, OLIVE, ORANGE, PINK, PURPLE, RED, TEAL
from iree_insight.units import format_seconds

_COLOURS = (BLUE, ORANGE, TEAL, PURPLE, PINK, OLIVE, RED, BROWN)


@dataclass
class Cost:
    """All executions of one kernel in a call, or all copies, or all fills."""

    name: str
    kind: str
    dtype: str | None
    source: str | None
    origin_id: str | None
    is_kernel: bool
    runs: int = 0
    flops: float = 0
    bytes: float = 0
    predicted_s: float = 0
    low_s: float = 0
    high_s: float = 0
    from_code: bool = False
    unvalidated: str | None = None
    roof_s: float = 0
    measured_s: float | None = None
    spread_s: float | None = None
    seconds_by_bound: dict[str, float] = field(default_factory=dict)

    @property
    def bound(self) -> str:
        return max(self.seconds_by_bound, key=self.seconds_by_bound.__getitem__)

    @property
    def is_rough(self) -> bool:
        """A copy or a fill has no code, so its formula is part of either estimate."""
        return self.is_kernel and not self.from_code

    @property
    def method(self) -> str:
        return FROM_CODE if self.from_code else ROUGH

    @property
    def interval(self) -> str:
        return f"{format_seconds(self.low_s)} to {format_seconds(self.high_s)}"

    @property
    def terms(self) -> str:
        return shares_text(self.seconds_by_bound, most=2)

    @property
    def largest_term(self) -> str:
        return shares_text(self.seconds_by_bound, most=1)

    @property
    def seconds(self) -> float:
        """The measured time if there is one, and else the predicted time."""
        return self.predicted_s if self.measured_s is None else self.measured_s

    @property
    def lost_s(self) -> float:
        return max(self.seconds - self.roof_s, 0)

    @property
    def short_name(self) -> str:
        """The name, without the function that IREE puts before every kernel's number."""
        name = re.sub(r"^.*?dispatch_(\d+)_?", r"dispatch_\1 ", self.name)
        return name if len(name) <= 36 else name[:35] + "…"

    @property
    def choice(self) -> Choice:
        if not self.is_kernel:
            return {"kernel": None}
        return {"kernel": self.name, **source_choice(self.source, self.origin_id)}


@dataclass(frozen=True)
class Costs:
    """`unknown` counts the commands that have no estimate. They are in none of the `rows`."""

    rows: list[Cost]
    unknown: int
    colours: dict[str, str]

    @property
    def predicted_s(self) -> float:
        return sum(row.predicted_s for row in self.rows)

    @property
    def from_code(self) -> bool:
        """Whether most of the time is priced from generated code."""
        return 2 * sum(row.predicted_s for row in self.rows if row.from_code) > self.predicted_s

    @property
    def is_rough(self) -> bool:
        return any(row.is_rough for row in self.rows)

    @property
    def can_rank(self) -> bool:
        """Whether each kernel's time is measured or priced from its code."""
        return not any(row.is_rough and row.measured_s is None for row in self.rows)


def costs_of(invocation: Invocation, device: DeviceDesc) -> Costs:
    """A measurement that was taken with other settings is left out."""
    measurement = invocation.measurement
    if measurement and other_settings(invocation, measurement, device):
        measurement = None
    timings = {timing.command_id: timing for timing in measurement.timings} if measurement else {}
    commands = command_frame(invocation.execution)
    sources, origin_ids = cells(commands["source"]), cells(commands["origin_id"])
    found: dict[str, Cost] = {}
    unknown = int(bool(invocation.execution.unseen("call").commands))
    for row in records(best_estimate(invocation, device)):
        unknown += row["predicted_s"] is None
        if not row["predicted_s"]:
            continue
        name, id = row["symbol"] or row["command"], row["command_id"]
        if name not in found:
            is_kernel = row["symbol"] is not None
            found[name] = Cost(
                name, row["kind"] or "other", row["dtype"], sources[id], origin_ids[id], is_kernel
            )
        cost = found[name]
        cost.runs += row["executions"]
        cost.flops += row["flops"] or 0
        cost.bytes += row["bytes"] or 0
        cost.predicted_s += row["predicted_s"]
        # Traced code has a time even where its work has no rule. Then no loss is known.
        cost.roof_s += row["predicted_s"] if row["roof_s"] is None else row["roof_s"]
        cost.low_s += row["low_s"]
        cost.high_s += row["high_s"]
        cost.from_code = row["method"] == FROM_CODE
        cost.unvalidated = cost.unvalidated or row["unvalidated"]
        terms = {term: row.get(f"{term.lower()}_s") for term in TERMS}
        for term, part in (terms if cost.from_code else {row["bound"]: row["predicted_s"]}).items():
            cost.seconds_by_bound[term] = cost.seconds_by_bound.get(term, 0) + (part or 0)
        if (timing := timings.get(id)) and timing.measured_s is not None:
            cost.measured_s = (cost.measured_s or 0) + timing.measured_s
            cost.spread_s = (cost.spread_s or 0) + (timing.spread_s or 0)
    return Costs(list(found.values()), unknown, _colours(list(found.values())))


def _colours(rows: list[Cost]) -> dict[str, str]:
    """Gives each kind a colour, in the order of its FLOPs, which no edit of the device changes."""
    work = Counter[str]()
    for row in rows:
        work[row.kind] += int(row.flops)
    ranked = [kind for kind, _ in work.most_common()]
    return dict.fromkeys(ranked, GREY) | dict(zip(ranked, _COLOURS, strict=False))


def shares_text(seconds: Mapping[str, float], most: int = 3) -> str:
    """The largest parts of a time."""
    total, ranked = sum(seconds.values()), sorted(seconds, key=lambda name: -seconds[name])
    shares = ((seconds[name] / total, name) for name in ranked[:most])
    return ", ".join(f"{share:.0%} {name}" for share, name in shares if share >= 0.005)


def change_text(ratio: float) -> str:
    return f"{ratio - 1:+,.1%}".replace("-", "−")


def rate_text(per_second: float, unit: str) -> str:
    for scale, prefix in ((1e15, "P"), (1e12, "T"), (1e9, "G")):
        if per_second >= scale:
            return f"{three_digits(per_second / scale)} {prefix}{unit}/s"
    return f"{three_digits(per_second / 1e6)} M{unit}/s"


def three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
