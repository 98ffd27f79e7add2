"""What passes between the caller and a reference, which runs in a child process."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct

from iree_insight.program.schema import Origin
from iree_insight.toolchain.request import Request

if TYPE_CHECKING:
    from iree_insight.program.arrays import Array

Kind = Literal["output", "state", "intermediate"]
Result = tuple[str, Kind, "Array"]
"""An output or a piece of state, with its name. The outputs come first, in order."""


class Probe(Struct, frozen=True):
    """A place where a probed module hands a value out. Its number is its position in their list.

    It follows a dispatch, precedes a store to the variable `name`, or precedes the dispatch whose
    operands are wanted. `sources` are the nearest probes of the values that the dispatch reads.
    """

    role: Literal["result", "state", "operand"]
    dtype: str
    name: str
    dispatch: int | None = None
    nodes: tuple[Origin, ...] = ()
    sources: tuple[int, ...] = ()
    is_scalar: bool = False


class Probed(Struct, frozen=True):
    """`dispatch` is a module that runs the one dispatch whose operands were asked for."""

    probes: tuple[Probe, ...]
    dispatch: str = ""


class ProbedModule(Struct, frozen=True):
    """A probed `.vmfb`, with what runs it. `arguments` has each type, or None for a number."""

    path: str
    probes: tuple[Probe, ...]
    function: str
    arguments: tuple[str | None, ...]
    driver: str


class Setup(Struct, frozen=True):
    """How to open a reference: a framework's `source`, or IREE's `module`."""

    framework: Literal["onnx", "torch", "openvino", "iree"]
    source: Request | None = None
    module: ProbedModule | None = None
    parameters: dict[str, list[str]] = {}
    cores: int | None = None
    function: str = "main"


class Step(NamedTuple):
    """A tensor that a reference computes. `nodes` are the keys of the nodes that give it.

    A `constant` one depends on no input and no state. A `part` lies on the way to its node's
    result, so it cannot be replaced.
    """

    name: str
    nodes: tuple[str, ...]
    shape: tuple[int, ...]
    probe: int | None = None
    role: Literal["result", "constant", "part"] = "result"


class Timed(NamedTuple):
    """One op of a reference, with its seconds in a call. It may only change a tensor's layout."""

    op: str
    nodes: tuple[str, ...]
    seconds: float
    is_layout: bool = False
    layer: str | None = None


def node_key(node: Origin) -> str:
    """What both sides call a node: its name, or else its line and its module."""
    return node.names[0] if node.names else node.id


def argument_key(position: int) -> str:
    """What both sides call an argument that they write, since their own names may differ."""
    return f"argument {position}"
