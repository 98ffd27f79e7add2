"""The state of a sweep's dashboard. Each point has that of an analysis, and takes its edits."""

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from iree_insight.derived import derived
from iree_insight.errors import InsightError
from iree_insight.program.storage import Stored
from iree_insight.sweeps.points import SweepResult
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.view import Task, ViewState
from iree_insight.ui.model import keeping
from iree_insight.ui.model.dashboard import VIEW, analysis_dashboard
from iree_insight.ui.model.state import State as PointState


@dataclass(frozen=True, kw_only=True)
class State(ViewState):
    """`edited` has the state of each point that has been edited. The sweep's own figures stay."""

    swept: SweepResult
    edited: Mapping[int, PointState] = field(default_factory=dict)

    @property
    def chosen(self) -> int:
        named = self.selection.get("point", "")
        valid = named in map(str, range(len(self.swept.points)))
        return int(named) if valid else next(iter(best_first(self.swept)), 0)

    def point(self, index: int) -> PointState | None:
        """The point's state, with this dashboard's selection. None if it did not compile."""
        if self.swept.points[index].invocation is None:
            return None
        own = self.edited.get(index) or _as_swept(self.swept, index)
        return replace(own, selection=self.selection, live=self.live)

    def due_edit(self, tab: str) -> Json | None:
        point = self.point(self.chosen)
        edit = point and VIEW.due_edit(point, tab)
        return edit | {"point": self.chosen} if edit else None

    def idle(self) -> Self:
        return replace(self, edited={index: one.idle() for index, one in self.edited.items()})

    def with_point(self, index: int, point: PointState) -> "State":
        return replace(self, edited={**self.edited, index: replace(point, selection={})})


@derived
def best_first(swept: SweepResult) -> list[int]:
    """The points that compiled: the winner, then the Pareto front, then the rest."""
    compiled = (index for index, point in enumerate(swept.points) if point.invocation)
    return sorted(compiled, key=lambda index: (index != swept.winner, index not in swept.pareto))


@derived
def _as_swept(swept: SweepResult, index: int) -> PointState:
    invocation = swept.points[index].invocation
    assert invocation is not None
    return analysis_dashboard(invocation).state


def _compiled(state: State, index: int) -> PointState:
    point = state.point(index) if index in range(len(state.swept.points)) else None
    if point is None:
        raise InsightError(f"The sweep has no analysis of point {index}.")
    return point


def task_key(index: int, key: str) -> str:
    return f"{index} {key}"


def edit_point(state: State, edit: Json) -> State | Task[State]:
    """Gives an analysis's edit to the point that it names, or else to the chosen one."""
    index = edit.get("point", state.chosen)
    outcome = VIEW.edits[edit["edit"]](_compiled(state, index), edit)
    if not isinstance(outcome, Task):
        return state.with_point(index, outcome)

    def lifted(change: Callable[[PointState], PointState]) -> Callable[[State], State]:
        def apply(now: State) -> State:
            # A point that was reset while its task ran stays as it was swept.
            if index not in now.edited:
                return now
            return now.with_point(index, change(_compiled(now, index)))

        return apply

    def run(cancelled: threading.Event) -> Callable[[State], State]:
        return lifted(outcome.run(cancelled))

    key, label = task_key(index, outcome.key), outcome.label and f"Point {index}: {outcome.label}"
    started = state.with_point(index, outcome.state)
    return Task(
        started,
        key,
        label,
        run,
        outcome.dimmed,
        outcome.delay_s,
        lifted(outcome.abandon),
        outcome.queued,
        outcome.keeps_result,
    )


def reset_point(state: State, edit: Json) -> State:
    return replace(state, edited={k: v for k, v in state.edited.items() if k != state.chosen})


def differs(state: State, index: int) -> bool:
    """Whether the point's shapes or device are no longer those that the sweep's figures are for."""
    if index not in state.edited:
        return False
    now, swept = state.edited[index], _as_swept(state.swept, index)
    same_binding = now.invocation.binding == swept.invocation.binding
    return not same_binding or now.editing.now != swept.editing.now


def choices(first: State, state: State) -> Iterator[Json]:
    for index, point in sorted(state.edited.items()):
        for edit in VIEW.choices(_as_swept(state.swept, index), point):
            yield edit | {"point": index}


def outcomes(state: State) -> Iterator[Json]:
    for index, point in sorted(state.edited.items()):
        yield from (edit | {"point": index} for edit in VIEW.outcomes(point))


def pack(state: State) -> dict[int, keeping.SavedState]:
    points = state.swept.points
    return {i: keeping.pack(one, points[i].invocation) for i, one in state.edited.items()}


def unpack(state: State, file: Stored) -> State:
    for index, kept in file.decode(dict[int, keeping.SavedState]).items():
        state = state.with_point(index, keeping.restored(_compiled(state, index), kept, file))
    return state
