"""The bridge from the source model's weight bytes to the module's constant bytes.

Each weight is followed to the stored tensors that came from it, and each difference is booked
to one step. A stored tensor that no weight or expression explains is the remainder.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from iree_insight.derived import derived
from iree_insight.frames.constants import ConstantIndex, constant_index
from iree_insight.frames.tables import frame
from iree_insight.program.schema import Constant, Program, Weight

SOURCE, MODULE, REMAINDER = "source weights", "module constants", "remainder"
STEPS = {
    "dropped": "unused, cut off, or consumed by the compiler, as shapes and axes are",
    "deduplicated": "equal to another weight, and stored once",
    "turned into splats": "one value throughout, which needs no storage",
    "inlined into kernels": "small enough to become part of the code",
    "folded into others": "merged by const-eval into a tensor that stands for another weight",
    "moved to parameters": "exported to a parameter archive",
    "narrowed": "stored in a smaller element type, with any scales",
    "widened": "stored in a larger element type",
    "broadcast": "stored with more elements, by broadcasting or padding",
    "kept twice": "stored again, in another layout or type",
    "computed": "made by const-eval, as a mask, a position table or a weight's sums are",
    "taken from parameters": "imported from a parameter archive",
    "padding": "alignment between tensors",
    REMAINDER: "stored tensors that could not be traced to a weight",
}


PARAMETERS, LOADED = "parameters", "loaded and made"
STARTUP_STEPS = {
    "copied at start-up": "a parameter again, in another layout or type",
    "computed at start-up": "made by an initializer from no parameter",
}
TOTALS = (SOURCE, MODULE, PARAMETERS, LOADED)
_COLUMNS = {"step": str, "bytes": int, "running_bytes": int, "tensors": int, "meaning": str}


class Move(NamedTuple):
    """One weight's share of one step. `constant` indexes the stored tensor, if there is one."""

    step: str
    name: str
    bytes: int
    weight: int | None = None
    constant: int | None = None


def _is_packed(program: Program) -> bool:
    """A source that is at the `stream` phase has no weights but its packed constants."""
    return program.provenance.phase == "stream"


@derived
def moves(stored: ConstantIndex) -> list[Move]:
    program = stored.program
    derived_from: dict[int, list[int]] = defaultdict(list)
    found = []
    for index, constant in enumerate(program.constants):
        weight, name = stored.weight_of(constant), stored.constant_names[index]
        if constant.kind == "parameter" or not constant.bytes:
            continue
        if constant.kind == "embedded" and _is_packed(program):
            continue
        if weight is not None and not program.weights[weight].parameter:
            derived_from[weight].append(index)
            continue
        step = "padding" if constant.kind == "padding" else REMAINDER
        if weight is not None:
            step = "taken from parameters"
        elif constant.expression is not None and all(
            source.splat or source.expression is not None or source.type.elements == 1
            for source in program.expressions[constant.expression].inputs
        ):
            step = "computed"
        found.append(Move(step, name, constant.bytes, weight, index))
    absent = _AbsentWeights(stored, set(derived_from))
    for index, given in enumerate(program.weights):
        if given.parameter or _is_packed(program):
            continue
        if index not in derived_from:
            found.append(Move(absent.of(index, given), given.name, -(given.type.bytes or 0), index))
        for position, step, change in _stored_as(program, given, derived_from.get(index, [])):
            name = given.name if step == "turned into splats" else stored.constant_names[position]
            found.append(Move(step, name, change, index, position))
    return [move for move in found if move.bytes]


def _stored_as(
    program: Program, weight: Weight, positions: list[int]
) -> Iterator[tuple[int, str, int]]:
    """The steps to each of a weight's stored tensors. Slices that add up to it store it once."""
    whole = weight.type.bytes or 0
    if weight.narrowed:
        for rank, at in enumerate(positions):
            yield at, "narrowed", (program.constants[at].bytes or 0) - whole * (not rank)
        return
    covered = {at: min(whole, _resized(weight, program.constants[at])) for at in positions}
    unstored = whole

    def order(at: int) -> tuple[bool, bool]:
        return covered[at] < whole, program.constants[at].expression is not None

    for rank, at in enumerate(sorted(positions, key=order)):
        constant = program.constants[at]
        made = None if constant.expression is None else program.expressions[constant.expression]
        adds = made is not None and any(op.startswith("arith.add") for op in made.ops)
        if weight.splat and made is not None:
            yield at, "turned into splats", 0 if rank else -whole
            yield at, "computed", constant.bytes or 0
        elif adds and covered[at] < whole and not unstored:
            yield at, "computed", constant.bytes or 0
        else:
            if not rank:
                yield at, "dropped", min(sum(covered.values()) - whole, 0)
            yield at, "kept twice", max(covered[at] - unstored, 0)
            unstored = max(unstored - covered[at], 0)
            yield from ((at, *change) for change in _changes(weight, constant))


def _resized(weight: Weight, constant: Constant) -> int:
    """The constant's bytes if it had the weight's element type."""
    elements = (constant.type.elements if constant.type else None) or 0
    return (elements * (weight.type.bits or 0) + 7) // 8


def _changes(weight: Weight, constant: Constant) -> Iterator[tuple[str, int]]:
    before, after = weight.type.bytes or 0, constant.bytes or 0
    resized = _resized(weight, constant)
    if before < resized and after < resized:  # More elements, but narrower, as in unpacking.
        yield "broadcast" if after > before else "narrowed", after - before
        return
    yield "broadcast", max(resized - before, 0)
    yield "widened" if after > resized else "narrowed", after - resized


class _AbsentWeights:
    """Says, for a weight that has no stored tensor, which step of the bridge removed it."""

    def __init__(self, stored: ConstantIndex, kept: set[int]) -> None:
        program = stored.program
        self._kept_contents = {program.weights[index].digest for index in kept} - {None}
        self._exported = {stored.weight_of(c) for c in program.constants if c.kind == "parameter"}
        self._folded: dict[int | None, str] = {}
        copies = {c.digest for c in program.constants if c.bytes} - {None}
        for made in program.expressions:
            for source in made.inputs if made.folded else ():
                self._folded.setdefault(source.weight, "folded into others")
        for made in program.expressions:
            if made.splat:
                self._folded[stored.root(made)] = "turned into splats"
            elif made.inlined:
                self._folded[stored.root(made)] = "inlined into kernels"
            elif made.folded and made.digest in copies:
                self._folded[stored.root(made)] = "deduplicated"

    def of(self, index: int, weight: Weight) -> str:
        if not weight.used:
            return "dropped"
        if index in self._exported:
            return "moved to parameters"
        if weight.inlined:
            return "inlined into kernels"
        if weight.splat:
            return "inlined into kernels" if weight.type.elements == 1 else "turned into splats"
        if weight.digest in self._kept_contents or weight.narrowed:
            return "deduplicated"
        return self._folded.get(index, "dropped")


@derived
def bridge_frame(program: Program) -> pd.DataFrame:
    """The first and last rows are totals. Those between are changes, and add up exactly."""
    stored = constant_index(program)
    weights = [weight.type.bytes or 0 for weight in program.weights if not weight.parameter]
    if _is_packed(program):
        weights = [c.bytes or 0 for c in program.constants if c.kind == "embedded"]
    rows = [(SOURCE, sum(weights), sum(weights), len(weights), "tensors held in the source model")]
    rows += _steps(STEPS, moves(stored), sum(weights))
    sizes = [c.bytes or 0 for c in program.constants if c.kind != "parameter"]
    tensors = sum(1 for c in program.constants if c.kind == "embedded" and c.bytes)
    rows.append((MODULE, sum(sizes), sum(sizes), tensors, "tensor data embedded in the module"))
    return frame(_COLUMNS, rows)


def _steps(
    meanings: dict[str, str], found: list[Move], running: int
) -> Iterator[tuple[str, int, int, int, str]]:
    for step, meaning in meanings.items():
        changes = [move.bytes for move in found if move.step == step]
        if changes or step == REMAINDER:
            running += sum(changes)
            yield step, sum(changes), running, len(changes), meaning


def startup_moves(stored: ConstantIndex) -> list[Move]:
    """The tensors of known size that initializers make at run time."""
    program, (copied, computed), found = stored.program, STARTUP_STEPS, []
    for name, made in zip(stored.expression_names, program.expressions, strict=True):
        if not made.folded and made.bytes:
            root = stored.root(made)
            step = copied if root is not None and program.weights[root].parameter else computed
            found.append(Move(step, name, made.bytes, root))
    return found


def startup(stored: ConstantIndex) -> pd.DataFrame:
    """A frame like the bridge's, from the external parameters to all that start-up makes."""
    sizes = [c.bytes or 0 for c in stored.program.constants if c.kind == "parameter"]
    found = startup_moves(stored)
    total = sum(sizes) + sum(move.bytes for move in found)
    rows = [
        (PARAMETERS, sum(sizes), sum(sizes), len(sizes), "weights loaded from archives"),
        *_steps(STARTUP_STEPS, found, sum(sizes)),
        (LOADED, total, total, len(sizes) + len(found), "some of it may be freed after start-up"),
    ]
    return frame(_COLUMNS, rows)
