"""The state of an analysis's dashboard."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from iree_insight.cost.devices import system_for
from iree_insight.derived import recently_derived
from iree_insight.device.checks import Access, Canonicalized, Limits
from iree_insight.device.description import SystemDesc
from iree_insight.interpret.binding import Binding
from iree_insight.model.invocation import Invocation
from iree_insight.tuning.budget import Budget
from iree_insight.tuning.report import Tuned
from iree_insight.ui.device.editing import DeviceState


class BindingKey(NamedTuple):
    """A binding in hashable form, as the argument of a cached function."""

    function: str | None
    dims: frozenset[tuple[str, int]]
    values: frozenset[tuple[int, int | float]]

    @classmethod
    def of(cls, binding: Binding) -> "BindingKey":
        return cls(
            binding.function, frozenset(binding.dims.items()), frozenset(binding.values.items())
        )

    def binding(self) -> Binding:
        return Binding(self.function, dict(self.dims), dict(self.values))


@dataclass(frozen=True)
class Tuner:
    """`running` is the budget of a search under way, which gathers its curve as it goes.

    `tuned` is the latest result. `folder` is what the user typed, and `written` where it went.
    """

    budget_s: int = 300
    running: Budget | None = None
    tuned: Tuned | None = None
    folder: str = ""
    written: str = ""


@dataclass(frozen=True, kw_only=True)
class State(DeviceState):
    """`dimension` is the one that the memory curve and the budget vary.

    It follows the slider that moved last, unless `dimension_chosen`. `first` is the compile that
    the dashboard began with. `checks` names those that the user has asked for.
    `trials` has, by rule, the compile that a finding's flags were tried on and the one they gave.
    `left` has the binding that each other function was left with, unless that is empty.

    While a shape's slider moves, `before_drag` is the invocation that it began from. `no_code` is
    why code generation stopped, and `device_edited` says that the user has edited the device
    since the dashboard opened.
    """

    invocation: Invocation
    first: Invocation
    dimension: str | None = None
    dimension_chosen: bool = False
    budget_bytes: int | None = None
    checks: frozenset[str] = frozenset()
    canonical: tuple[Limits, Canonicalized] | None = None
    accesses: list[Access] | None = None
    trials: Mapping[str, tuple[Invocation, Invocation]] = field(default_factory=dict)
    left: tuple[Binding, ...] = ()
    before_drag: Invocation | None = None
    no_code: str = ""
    device_edited: bool = False
    tuner: Tuner = field(default_factory=Tuner)

    @property
    def budget(self) -> int | None:
        """The budget that the user typed, or else the device's memory."""
        typed = self.budget_bytes
        return self.editing.device.get("MEMORY_SIZE_IN_BYTES") if typed is None else typed

    @property
    def selected_command(self) -> int | None:
        text = self.selection.get("command", "")
        known = text.isdecimal() and int(text) < len(self.invocation.program.commands)
        return int(text) if known else None

    @property
    def on_screen(self) -> Invocation:
        """The invocation, with the device that its times are drawn for."""
        return _with_device(self.invocation, *self.editing.now)

    @property
    def sliding(self) -> bool:
        return self.live and self.before_drag is not None

    @property
    def at_rest(self) -> "State":
        """For what is too costly to follow a drag, and catches up once the slider rests."""
        if not (self.live and self.before_drag):
            return self
        return replace(self, invocation=self.before_drag, before_drag=None)

    @property
    def unbound(self) -> list[str]:
        return [name for name, size in self.invocation.dims.items() if size is None]

    def idle(self) -> Self:
        return replace(self, before_drag=None, tuner=replace(self.tuner, running=None))

    def recompiled(self, invocation: Invocation) -> "State":
        """This state with another compile of the source, at the current function and shapes."""
        return replace(self, invocation=invocation.with_binding(self.invocation.binding))


@recently_derived
def _with_device(invocation: Invocation, system: SystemDesc, id: int) -> Invocation:
    if (system, id) == system_for(invocation):
        return invocation
    return invocation.with_recipe(invocation.model.recipe.estimated_for(system, id))
