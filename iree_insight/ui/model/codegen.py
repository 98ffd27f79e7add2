"""Code generation in the dashboard: the header's line, the kernels' columns, the fetches."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace

import pandas as pd

from iree_insight.cost.breakdown import breakdown_of
from iree_insight.cost.generated import generated_codes
from iree_insight.device.flags import codegen_flags
from iree_insight.errors import InsightError
from iree_insight.frames.codegen import NOT_TRIED, codegen_frame, first_dispatches
from iree_insight.model import codegen as fetched
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.model.located_code import known_located_code
from iree_insight.program.codegen import ALL_STAGES, Stage
from iree_insight.program.schema import Kernel
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.schema import Block
from iree_insight.ui.core.table import ABSENT, Column
from iree_insight.ui.core.view import Task
from iree_insight.ui.device import tasks
from iree_insight.ui.model import breakdown
from iree_insight.ui.model.state import State
from iree_insight.units import plural

_REFUSALS_NAMED = 3
COLUMNS = (
    Column("code_bytes", "Code", "bytes", missing=ABSENT, bar=True),
    Column("spills", "Spills", "count", missing=ABSENT),
    Column("vector_share", "In vectors", "percent", missing=ABSENT),
    Column("lane_use", "Lane use", "percent", missing=ABSENT),
    Column("registers", "Registers", "count", missing=ABSENT),
    Column("shared_bytes", "Shared", "bytes", missing=ABSENT),
    Column("occupancy", "Occupancy", "count", missing=ABSENT),
    Column("mma", "Matrix instruction", "code", missing=ABSENT),
    Column("pipeline", "Pipeline", "code", missing=ABSENT),
    Column("tile_sizes", "Tiles", "code", missing=ABSENT),
)


def is_tried(state: State) -> bool:
    return fetched.known_kernel_codes(state.invocation.model) is not None


def is_due(state: State) -> bool:
    """Whether code is missing that is generated unasked. Viewing a file runs no compiler."""
    first = state.first.model
    is_followed = state.device_edited and fetched.known_kernel_codes(first) is not None
    return (is_followed or not first.attachments.is_from_file) and lacks_code(state)


def lacks_code(state: State) -> bool:
    if not state.invocation.program.kernels or tasks.is_for_another_target(state):
        return False
    return not is_tried(state) or bool(tasks.without_code(state))


def due_edit(state: State, _tab: str) -> Json | None:
    """The handler tries an edit once, so it names the compile and the settings that it is for."""
    if not is_due(state):
        return None
    code_of = state.invocation.model.attachments, codegen_flags(state.editing.device)
    return {"edit": "codegen", "unasked": code_of}


def status(state: State) -> list[Block]:
    """Says why no code is on its way, or which kernels code generation refused."""
    invocation = state.invocation
    codes = fetched.known_kernel_codes(invocation.model)
    if not state.live and codes is None and invocation.program.kernels:
        return [blocks.note("codegen", NOT_TRIED, "quiet")]
    if state.live and lacks_code(state) and (state.no_code or not is_due(state)):
        text = state.no_code or "This file holds no generated code, so its estimates are rough."
        line = blocks.note("codegen", text, "quiet")
        line["button"] = blocks.control("button", "Estimate from the code", edit="codegen")
        return [line]
    refused = [one for one in codes or () if one.error]
    if not refused:
        return []
    named = codegen_frame(invocation.execution, refused[:_REFUSALS_NAMED])
    total = plural(len({one.kernel for one in codes or ()}), "kernel")
    count = len({one.kernel for one in refused})
    lines = [f"IREE cannot compile this model: it refuses {count:,} of {total}."]
    lines += [f"{row['symbol']}: {row['error']}" for row in blocks.records(named)]
    if refused[_REFUSALS_NAMED:]:
        lines.append("The Time tab lists the rest.")
    return [blocks.note("codegen", "\n".join(lines), "error")]


def rows_by_kernel(invocation: Invocation) -> dict[str, list[Json]]:
    """The rows of `codegen()` for each kernel's id: one for each back end, refusals first."""
    known = fetched.known_kernel_codes(invocation.model)
    if not known:
        return {}
    codes = sorted(known, key=lambda one: not one.error)
    rows = blocks.records(codegen_frame(invocation.execution, codes))
    found: dict[str, list[Json]] = {}
    for one, row in zip(codes, rows, strict=True):
        found.setdefault(one.kernel, []).append(row)
    return found


def with_columns(invocation: Invocation, kernels: pd.DataFrame) -> tuple[list[Json], list[Column]]:
    """The rows of `executables` with their code's facts, and the columns that tell anything."""
    codes, rows = rows_by_kernel(invocation), blocks.records(kernels)
    columns = [Column("error", "Refused", missing=ABSENT), *COLUMNS]
    for kernel, row in zip(invocation.program.kernels, rows, strict=True):
        own = codes.get(kernel.id, [{}])[0]
        row.update({column.key: own.get(column.key) for column in columns})
    return rows, [one for one in columns if any(row[one.key] is not None for row in rows)]


def known_stages(model: CompiledModel, kernel: Kernel) -> dict[Stage, str]:
    if not len(model.attachments):
        return {}
    texts = ((stage, fetched.known_kernel_ir(model, kernel, stage)) for stage in ALL_STAGES)
    return {stage: text for stage, text in texts if text is not None}


def generate(state: State, edit: Json) -> State | Task[State]:
    """That of the compile itself, and that of the device's settings where they differ."""
    if is_tried(state) and not tasks.without_code(state):
        return state

    def stopped(why: str) -> Callable[[State], State]:
        return lambda now: replace(now, no_code=why)

    def run(_cancelled: threading.Event) -> Callable[[State], State]:
        try:
            fetched.kernel_codes(state.invocation.model)
            for invocation, device in tasks.without_code(state):
                generated_codes(invocation, device)
        except InsightError as error:
            if "unasked" not in edit:
                raise
            return stopped(f"The code cannot be generated, so estimates are rough. {error}")
        return stopped("")

    # Rough times that follow better ones only stand in until the new code is there.
    had_code = fetched.known_kernel_codes(state.first.model) is not None
    return Task(
        replace(state, no_code=""),
        "codegen",
        "Generating the code",
        run,
        dimmed=tasks.OF_THE_PROGRAM if had_code else (),
        abandon=stopped("Code generation was stopped, so estimates are rough."),
        queued=True,
    )


def fetch_ir(state: State, edit: Json) -> State | Task[State]:
    """The edit's name is a kernel's id, and its value is a stage."""
    model, id, stage = state.invocation.model, edit.get("name"), str(edit.get("value"))
    kernel = next((one for one in model.program.kernels if one.id == id), None)
    if kernel is None:
        raise InsightError(f"{model.title} has no kernel {id!r:.80}.")
    if stage == breakdown.STAGE:
        return _count(state, kernel)
    if stage in known_stages(model, kernel):
        return state
    label = f"Fetching the {stage} text of {kernel.symbol}"
    return _task(state, f"ir {id} {stage}", label, lambda: fetched.stage_text(model, kernel, stage))


def _count(state: State, kernel: Kernel) -> State | Task[State]:
    """The breakdown of the selected command, if that has this kernel, or else of its first."""
    invocation, id = state.invocation, state.selected_command
    position = invocation.program.kernels.index(kernel)
    if id is None or invocation.program.commands[id].kernel != position:
        id = first_dispatches(invocation.execution).get(kernel.id)
    if id is None:
        raise InsightError(f"No command dispatches {kernel.symbol}.")
    key, label = f"ir {kernel.id} {breakdown.STAGE}", f"Counting the instructions of command {id}"
    return _task(state, key, label, lambda: breakdown_of(invocation, id))


def outcomes(state: State) -> Iterator[Json]:
    """The edits that fetch again what is at hand, which the cache makes quick."""
    model = state.invocation.model
    if is_tried(state):
        yield {"edit": "codegen"}
    for kernel in model.program.kernels:
        for stage in known_stages(model, kernel):
            yield {"edit": "ir", "name": kernel.id, "value": stage}
        if len(model.attachments) and known_located_code(model, kernel):
            yield {"edit": "ir", "name": kernel.id, "value": breakdown.STAGE}


def _task(state: State, key: str, label: str, fetch: Callable[[], object]) -> Task[State]:
    """What is fetched is attached to the model, so the state itself stays the same."""

    def run(_cancelled: threading.Event) -> Callable[[State], State]:
        fetch()
        return lambda now: now

    return Task(state, key, label, run)
