"""The outcome of a sweep: its points, their frame, its winner, and its stored form."""

import math
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

import msgspec
import pandas as pd

from iree_insight.cost.devices import device_for
from iree_insight.cost.estimate import best_estimate, method_of, total_s
from iree_insight.cost.generated import known_codes
from iree_insight.cost.validation import ROUGH
from iree_insight.derived import derived
from iree_insight.device.description import parse
from iree_insight.errors import InsightError
from iree_insight.experiment.noise import LEAST_DIFFERENCE, TimeRatio, Times, compare
from iree_insight.frames import tables
from iree_insight.frames.metrics import SUMMARY
from iree_insight.frames.sources import provenance_facts
from iree_insight.frames.summary import amounts
from iree_insight.interpret.binding import Binding
from iree_insight.interpret.process_memory import resident
from iree_insight.model import saved
from iree_insight.model.invocation import Invocation
from iree_insight.model.module import module_flags
from iree_insight.program.codegen import MachineCode

Setting = str | int | float | bool | None


class Outcome(msgspec.Struct, frozen=True, omit_defaults=True):
    """`baseline` is the first point with the same shapes that worked.

    `rounds` has a call's seconds in each round. `unchecked` says why the outputs prove nothing.
    """

    settings: dict[str, Setting]
    error: str | None = None
    log: str = ""
    baseline: int | None = None
    measured_s: float | None = None
    spread_s: float | None = None
    outputs_differ: bool | None = None
    rounds: tuple[float, ...] = ()
    unchecked: str = ""


@dataclass(frozen=True)
class Point:
    """There is no `invocation` if the compile failed before the `stream` phase."""

    outcome: Outcome
    invocation: Invocation | None = None

    @property
    def label(self) -> str:
        parts = (
            str(value) if axis in ("flags", "device") else f"{axis}={value}"
            for axis, value in self.outcome.settings.items()
            if value not in ("", None)
        )
        return " ".join(parts) or "default"

    @property
    def refusal(self) -> str | None:
        """Why IREE generated no code for a kernel, if it was asked to."""
        codes = self.invocation and known_codes(self.invocation, device_for(self.invocation))
        errors = (one.error for one in codes or () if one.code == MachineCode())
        return next(filter(None, errors), None)

    @property
    @derived
    def _estimate(self) -> tuple[float | None, str | None]:
        if self.invocation is None or (self.outcome.error and self.refusal):
            return None, None
        frame = best_estimate(self.invocation, device_for(self.invocation))
        return total_s(frame), method_of(frame)

    @property
    def predicted_s(self) -> float | None:
        return self._estimate[0]

    @property
    def method(self) -> str | None:
        """Whether `predicted_s` is from the generated code, or rough."""
        return self._estimate[1]

    @property
    def is_rough(self) -> bool:
        return self.method == ROUGH and self.predicted_s is not None

    @property
    def flags(self) -> tuple[str, ...]:
        """All the flags of the whole compile."""
        return module_flags(self.invocation.model) if self.invocation else ()

    def having(self, **changes: object) -> "Point":
        return replace(self, outcome=msgspec.structs.replace(self.outcome, **changes))


@dataclass(frozen=True)
class SweepResult:
    title: str
    points: Sequence[Point]
    measured: bool

    def seconds(self, point: Point) -> float | None:
        """The time that a point is judged by. A rough estimate is no such time."""
        if point.outcome.error or (not self.measured and point.is_rough):
            return None
        return point.outcome.measured_s if self.measured else point.predicted_s

    def speedup(self, point: Point) -> float | None:
        if point.outcome.baseline is None:
            return None
        before, after = self.seconds(self.points[point.outcome.baseline]), self.seconds(point)
        return before / after if before and after else None

    def time_ratio(self, one: int, other: int | None) -> TimeRatio | None:
        """The first point's time over the second's. Estimates have no noise."""
        if other is None:
            return None
        ours, theirs = self.points[one], self.points[other]
        new, old = self.seconds(ours), self.seconds(theirs)
        if not (new and old):
            return None
        if not self.measured:
            return TimeRatio(new / old, new / old, new / old)
        return compare(_times(ours.outcome, 1), _times(theirs.outcome, -1))

    def beats(self, one: int, other: int) -> bool:
        ratio = self.time_ratio(one, other)
        return ratio is not None and ratio.is_faster

    def speedup_text(self, index: int) -> str | None:
        """A measured difference inside the noise is not given as a figure."""
        point = self.points[index]
        if (ratio := self.time_ratio(index, point.outcome.baseline)) is None:
            return None
        is_figure = ratio.is_faster or ratio.is_slower or not self.measured
        return (
            f"{1 / ratio.ratio:.2f}×"
            if is_figure or index == point.outcome.baseline
            else str(ratio)
        )

    @property
    @derived
    def _contenders(self) -> dict[int, int]:
        """Each point with a time and the right outputs, and its baseline."""
        return {
            index: point.outcome.baseline or 0
            for index, point in enumerate(self.points)
            if self.speedup(point)
            and not point.outcome.outputs_differ
            and (index == point.outcome.baseline or not point.outcome.unchecked)
        }

    @property
    @derived
    def winner(self) -> int | None:
        """The point that gains most over its baseline, beyond the noise and with the same outputs.

        If none does, the first baseline wins, unless a measured point is within the noise of it.
        """
        contenders = self._contenders
        gaining = [index for index, baseline in contenders.items() if self.beats(index, baseline)]
        if gaining:
            return max(gaining, key=lambda index: self.speedup(self.points[index]) or 0)
        first = next(iter(contenders.values()), None)
        return None if first is None or (self.measured and self._level_with(first)) else first

    def _level_with(self, one: int) -> list[int]:
        return [
            index
            for index, baseline in self._contenders.items()
            if index != one and baseline == self._contenders[one] and not self.beats(one, index)
        ]

    @property
    def has_gain(self) -> bool:
        """Whether the winner is another point than its baseline."""
        return self.winner is not None and self._contenders[self.winner] != self.winner

    @property
    def fallback(self) -> int | None:
        """The point to use: the winner, or else the first baseline."""
        baselines = (
            *self._contenders.values(),
            *(self.points[i].outcome.baseline for i in self.rough),
        )
        return next(iter(baselines), None) if self.winner is None else self.winner

    @property
    def rough(self) -> list[int]:
        """The points that are not ranked, since all that they have is a rough estimate."""
        points = () if self.measured else self.points
        return [at for at, one in enumerate(points) if one.is_rough and not one.outcome.error]

    @property
    def conclusion(self) -> str:
        """Why no point is named, or which points the winner does not clearly beat."""
        if not (rough := self.rough):
            return self._conclusion
        if not self._contenders:
            return "No point can win, as the estimates are rough: the code could not be priced."
        left_out = f"The estimate of {_named(rough)} is rough, and is not ranked."
        return f"{self._conclusion} {left_out}".strip()

    @property
    def _conclusion(self) -> str:
        if self.fallback is None:
            return "No point has a known time."
        if not self.has_gain:
            if unchecked := self.points[self.fallback].outcome.unchecked:
                return f"No point can win, as the outputs check nothing. {unchecked} Give inputs."
            margin = "the noise" if self.measured else f"{LEAST_DIFFERENCE:.0%}"
            return f"No point beats its baseline by more than {margin}."
        level = self._level_with(self.fallback) if self.measured else []
        return f"It is within the noise of {_named(level)}." if level else ""

    @property
    @derived
    def pareto(self) -> frozenset[int]:
        """The points that no other with the same shapes beats in both time and memory.

        A measured time is shorter only by the noise rule.
        """
        groups = defaultdict(list)
        for index, point in enumerate(self.points):
            seconds, size = self.seconds(point), required_bytes(point)
            if seconds is not None and size is not None and not point.outcome.outputs_differ:
                groups[point.outcome.baseline].append((size, seconds, index))

        def is_faster(one: tuple[int, float, int], other: tuple[int, float, int]) -> bool:
            return one[1] < other[1] and (not self.measured or self.beats(one[2], other[2]))

        return frozenset(
            one[2]
            for group in groups.values()
            for one in group
            if not any(
                not is_faster(one, other) if other[0] < one[0] else is_faster(other, one)
                for other in group
                if other[0] <= one[0]
            )
        )

    @property
    @derived
    def frame(self) -> pd.DataFrame:
        figures = {"predicted_s": float, "measured_s": float, "spread_s": float, "speedup": float}
        marks = {"outputs_differ": bool, "pareto": bool, "error": str, "method": str}
        sizes = dict.fromkeys((*SUMMARY, "resident_bytes", "required_bytes"), int)
        rows = [
            (
                *(index, point.label, list(point.flags)),
                *(
                    point.invocation and amounts(point.invocation.execution)[key].value
                    for key in SUMMARY
                ),
                *(_of_process(point, "resident_bytes"), required_bytes(point)),
                *(point.predicted_s, point.outcome.measured_s),
                *(point.outcome.spread_s, self.speedup(point), point.outcome.outputs_differ),
                *(index in self.pareto, point.outcome.error, point.method),
            )
            for index, point in enumerate(self.points)
        ]
        frame = tables.frame(
            {"point": int, "label": str, "flags": list} | sizes | figures | marks, rows
        )
        axes = dict.fromkeys(axis for point in self.points for axis in point.outcome.settings)
        for place, axis in enumerate(axis for axis in axes if axis not in frame):
            values = [point.outcome.settings.get(axis) for point in self.points]
            frame.insert(2 + place, axis, pd.Series(values, dtype=object).convert_dtypes())
        return frame

    def command(self, index: int) -> str:
        """The `iree-compile` line of a point. Any other source is imported to MLIR first."""
        point = self.points[index]
        if point.invocation is None:
            raise InsightError(f"Point {index} did not compile: {point.outcome.error}")
        made = point.invocation.program.provenance
        stem = PurePath(made.name).stem
        stem = f"./{stem}" if stem.startswith("-") else stem
        source = f"{stem}.mlir" if made.format != "mlir" else made.path or made.name
        return shlex.join(["iree-compile", source, *point.flags, "-o", f"{stem}.vmfb"])

    def preparation(self, index: int) -> str:
        """What must be done before `command`, if anything."""
        invocation = self.points[index].invocation
        if invocation is None or (made := invocation.program.provenance).format == "mlir":
            return ""
        pinned = provenance_facts(invocation.program).get("Pinned")
        fixing = f", with {pinned} fixed in its inputs" if pinned else ""
        tool = "iree-import-onnx (opset 17 or later)" if made.format == "onnx" else "iree-turbine"
        return f"First import {made.name} with {tool}{fixing}."


def _named(points: Sequence[int]) -> str:
    return f"point{'s' if points[1:] else ''} {', '.join(map(str, points))}"


def _times(outcome: Outcome, direction: int) -> Times:
    """Some files hold only a point's median and spread, so rounds are made that have those.

    They run in opposite directions for the two points of a pair, so that no noise cancels.
    """
    if outcome.rounds:
        return Times(outcome.rounds)
    median = outcome.measured_s or 0
    share = direction * (outcome.spread_s or 0) / median
    return Times(tuple(median * math.exp(step * share) for step in (-1, -0.5, 0, 0.5, 1)))


def required_bytes(point: Point) -> int | None:
    return _of_process(point, "required_bytes")


def _of_process(point: Point, key: str) -> int | None:
    return resident(point.invocation.execution)[key].value if point.invocation else None


class _SavedPoint(msgspec.Struct, frozen=True, omit_defaults=True):
    outcome: Outcome
    compile: int | None = None
    binding: Binding = Binding()
    device_json: str | None = None


class Saved(msgspec.Struct, frozen=True):
    """Points that share a compile share its entry in `compiles`."""

    title: str
    measured: bool
    compiles: tuple[saved.Saved, ...]
    points: tuple[_SavedPoint, ...]


def pack(swept: SweepResult) -> Saved:
    compiles: dict[int, Invocation] = {}
    points = []
    for point in swept.points:
        if (invocation := point.invocation) is None:
            points.append(_SavedPoint(point.outcome))
            continue
        compiles.setdefault(id(invocation.program), invocation)
        device = (
            None
            if invocation.model.recipe.device is None
            else invocation.model.recipe.device.to_json()
        )
        place = list(compiles).index(id(invocation.program))
        points.append(_SavedPoint(point.outcome, place, invocation.binding, device))
    return Saved(
        swept.title, swept.measured, tuple(map(saved.pack, compiles.values())), tuple(points)
    )


def unpack(body: Saved, path: Path) -> SweepResult:
    compiles: Mapping[int | None, Invocation] = {
        index: saved.unpack(each, path) for index, each in enumerate(body.compiles)
    }
    points = []
    for point in body.points:
        if (point.outcome.baseline or 0) not in range(len(body.points)):
            raise InsightError(f"{path} is damaged: a point's baseline is not in it.")
        if invocation := compiles.get(point.compile):
            recipe = replace(invocation.model.recipe, system=None, device_id=None)
            device = parse(point.device_json) if point.device_json else None
            invocation = invocation.with_recipe(recipe.with_device(device)).with_binding(
                point.binding
            )
        points.append(Point(point.outcome, invocation))
    return SweepResult(body.title, points, body.measured)
