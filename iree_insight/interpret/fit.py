"""The largest size of some dimensions at which a process stays within a memory budget."""

import fnmatch
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from iree_insight.errors import InsightError
from iree_insight.interpret import process_memory
from iree_insight.interpret.allowed_sizes import LARGEST_DIMENSION, AllowedSizes
from iree_insight.interpret.binding import (
    Binding,
    atom_of,
    dimension_names,
    find_entry,
    followers,
    rebind,
)
from iree_insight.interpret.execution import Execution, symbolic_execution
from iree_insight.program.dimensions import variables
from iree_insight.program.schema import Program
from iree_insight.units import format_bytes

_NAMES_SHOWN = 3


class Fit(NamedTuple):
    """`size` is None if even the smallest does not fit. `note` says the outcome in words."""

    dims: tuple[str, ...]
    size: int | None
    note: str


def growing_together(
    program: Program, function: str | None, selection: str | Iterable[str]
) -> tuple[str, ...]:
    """The dimensions that these names or patterns select, and those asserted to equal them."""
    given = [selection] if isinstance(selection, str) else selection
    wanted = list(given) if isinstance(given, Iterable) else []
    if not (wanted and all(isinstance(one, str) for one in wanted)):
        raise InsightError(f"Give a dimension's name, a pattern or a list, not {selection!r:.80}.")
    names, chosen = dimension_names(find_entry(program, function)), set[str]()
    for one in wanted:
        matches = [one] if one in names else [n for n in names if fnmatch.fnmatchcase(n, one)]
        if not matches:
            rebind(program, Binding(function), dims={one: None})  # It raises, with the choices.
            raise InsightError("The module has no public function to bind.")
        chosen.update(map(atom_of, matches))
    ties = symbolic_execution(program, function).trace.call.ties
    while more := {name for tie in ties if tie & chosen for name in tie} - chosen:
        chosen |= more
    following = followers(program, find_entry(program, function))
    chosen -= {atom_of(name) for name, rule in following.items() if variables(rule) & chosen}
    return tuple(name for name in names if atom_of(name) in chosen)


def execution_at(program: Program, binding: Binding, dims: Sequence[str], size: int) -> Execution:
    changed = rebind(program, binding, dims=dict.fromkeys(dims, size))
    return Execution(program, changed.function, changed)


def dims_text(dims: Sequence[str]) -> str:
    if len(dims) > _NAMES_SHOWN:
        return f"{dims[0]} and {len(dims) - 1} more dimensions"
    return " = ".join(dims)


def largest_fit(program: Program, binding: Binding, dims: tuple[str, ...], budget: int) -> Fit:
    """Doubles the size, then bisects. It assumes that memory grows with the dimensions.

    A size that the guards rule out stands for the next one that they allow.
    """
    allowed = AllowedSizes(program, binding, dims)
    needs: dict[int, int] = {}
    names = dims_text(dims)

    def accepted(size: int) -> bool:
        execution = execution_at(program, binding, dims, size)
        if execution.trace.trap:
            return False
        amount = process_memory.required(execution)
        if amount.unknown is not None and amount.least <= budget:
            free = set(dimension_names(execution.entry)) & amount.unknown.names
            advice = " Bind the other dimensions first, or list them too." if free else ""
            raise InsightError(
                f"Cannot tell what fits: the memory {amount.unknown.reason}.{advice}"
            )
        needs[size] = amount.least
        return True

    def fits(size: int) -> bool:
        return accepted(size) and needs[size] <= budget

    starts = {*(binding.dims.get(dim) or 1 for dim in dims), *(1 << power for power in range(31))}
    candidates = filter(None, map(allowed.first, sorted(starts | allowed.landmarks)))
    low = next(filter(accepted, candidates), 0)
    if not low:
        trap = execution_at(program, binding, dims, allowed.least).trace.trap
        raise InsightError(
            f"Cannot tell what fits: the program refuses every {names} that was tried."
            + (f" At {allowed.least:,}: {trap.message}" if trap else "")
        )
    if needs[low] > budget:
        smallest = execution_at(program, binding, dims, low)
        return Fit(dims, None, f"Nothing fits: {obstacle(smallest, budget, f'{names} = {low}')}")
    while (size := allowed.first(2 * low)) and fits(size):
        low = size
    high = min(2 * low, LARGEST_DIMENSION + 1)
    while high - low > 1:
        middle = (low + high) // 2
        size = allowed.first(middle, high)
        low, high = (size, high) if size and fits(size) else (low, middle)
    note = f"{names} = {low:,} is the largest that fits in {format_bytes(budget)}."
    is_over = any(size > low for size in needs)
    beyond = allowed.most if allowed.most < LARGEST_DIMENSION else low
    if not is_over and (guard := allowed.broken_by(beyond + 1)):
        return Fit(dims, low, f"{note} The program was exported only for {guard}.")
    if not is_over or (high not in needs and not allowed.is_limited):
        note += " The search stopped there, as no larger size was accepted."
    note += (
        " This judges memory alone: the model may have a lower limit of its own, such as its "
        "position table."
    )
    return Fit(dims, low, note)


def obstacle(execution: Execution, budget: int, shapes: str = "") -> str:
    """What takes this execution over the budget, and by how much. It starts in lower case."""
    water = process_memory.high_water(execution, "init")
    subject = "start-up alone needs"
    if water.amount.least <= budget:
        water = process_memory.high_water(execution, "call")
        subject = f"a call with {shapes} already needs" if shapes else "a call needs"
    parts = ", ".join(
        f"{process_memory.KINDS[kind][0]} {format_bytes(size)}"
        for kind, size in process_memory.bytes_by_kind(water).items()
    )
    least, needed = "at least " if water.amount.unknown else "", water.amount.least
    return (
        f"{subject} {least}{format_bytes(needed)}: {parts}. That is {least}"
        f"{format_bytes(needed - budget)} over the budget of {format_bytes(budget)}."
    )
