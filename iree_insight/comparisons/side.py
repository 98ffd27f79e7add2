"""One side of a comparison: its figures, and the items that they are the sums of."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple, Protocol

from iree_insight.device.description import DeviceDesc
from iree_insight.frames.sources import Excerpt


class Total(NamedTuple):
    """A `value` of None has a `reason`, and then `least` is a lower bound."""

    value: int | None
    least: int = 0
    reason: str = ""


class Place(NamedTuple):
    """Where an item comes from. `label` is for people, and may hold a line number.

    `exact` is the place with no line number, and `stem` with no counter or size either. `content`
    stands for the weights that the item is or reads. `origin_id` finds the excerpt in its side.
    """

    label: str | None = None
    layer: str | None = None
    exact: str | None = None
    stem: str | None = None
    content: Hashable = None
    origin_id: str | None = None


@dataclass(eq=False, slots=True)
class Item:
    """A constant, a command or whatever else has a share in the figures. None is unknown.

    Three keys describe it ever more closely: `kind`, then `form`, which has all but the sizes, and
    `identity`. Two items are equal if their identities and effects are. A dispatch's `code` is that
    of its kernel, and `arithmetic` counts the kernel's operations at one point of its loops.
    """

    what: str
    name: str
    text: str
    effects: Mapping[str, int | None]
    _: KW_ONLY
    place: Place = field(default_factory=Place)
    kind: Hashable = None
    form: Hashable = None
    size: Hashable = None
    code: Hashable = None
    moved_bytes: int = 0
    arithmetic: int | None = None
    identity: Hashable = field(init=False)

    def __post_init__(self) -> None:
        self.form = self.kind, self.form
        self.identity = self.form, self.size, self.code


class Estimate(NamedTuple):
    """The `seconds` of a call, by kind of work."""

    seconds: Mapping[str, float]
    is_rough: bool


class Estimates(Protocol):
    """Those of a call on one side's device. An estimate is None where it is unknown."""

    @property
    def has_code(self) -> bool: ...

    def generate_code(self) -> None: ...

    def rough(self) -> Estimate | None: ...

    def best(self) -> Estimate | None:
        """From the code if it is at hand. This never runs a compiler."""


@dataclass(frozen=True)
class Side:
    """Items are matched only within a group, whose order is the program's.

    `neighbours` gives, for each command, those that read its results and then those whose results
    it reads.
    """

    title: str
    facts: Mapping[str, str]
    totals: Mapping[str, Total]
    groups: Mapping[str, Sequence[Item]]
    excerpt: Callable[[str], Excerpt | None]
    kernels: Sequence[Item] = ()
    estimates: Estimates | None = None
    neighbours: Callable[[], Mapping[Item, Sequence[Item]]] = dict
    overall: Mapping[str, Total] = field(default_factory=dict)
    flags: Sequence[str] = ()
    device: DeviceDesc | None = None

    @property
    def figures(self) -> dict[str, Total]:
        """The `totals`, which are sums over the items, and the `overall` ones, which are not."""
        return {**self.overall, **self.totals}
