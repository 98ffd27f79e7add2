"""One page for a kernel, beside the selection in the Kernels and Commands tabs.

A live dashboard is sent only the selected kernel's page. A report has every page once, in the
Kernels tab, and the views read each command's neighbours from its Graph tab.
"""

from collections import defaultdict

from iree_insight.cost.estimate import Roofs, roofs
from iree_insight.frames.codegen import first_dispatches
from iree_insight.model.codegen import known_kernel_codes, stages_of
from iree_insight.ui.core import blocks
from iree_insight.ui.core.blocks import Json
from iree_insight.ui.core.schema import Block, IrBlock, KernelBlock, KernelPage, RooflinePoint
from iree_insight.ui.core.table import cell_text
from iree_insight.ui.device.costs import Cost, costs_of, rate_text, three_digits
from iree_insight.ui.model import breakdown, codegen
from iree_insight.ui.model.graph import neighbourhood
from iree_insight.ui.model.state import State
from iree_insight.units import format_bytes, format_seconds, plural

_CAUSES = {
    "compute": "arithmetic",
    "shuffle": "moving lanes about",
    "divide": "division",
    "issue": "the number of its instructions",
    "latency": "a chain of instructions that wait for each other",
    "overhead": "the overhead of a dispatch",
}
_WITH_ASSEMBLY = ("llvm-cpu", "rocm", "cuda", "vulkan-spirv")
_MOSTLY_SCALAR = 0.5
_MOSTLY_IDLE_LANES = 0.5
_CODE_FACTS = {
    "backend": "Back end",
    **{column.key: column.label for column in codegen.COLUMNS},
    "workgroup_size": "Workgroup",
    "stack_bytes": "Stack",
    "vector_bits": "Widest vector, in bits",
}


def needs(state: State) -> object:
    invocation, shown = state.invocation, _selected(state)
    page = shown and (state.selected_command, state.editing.device, invocation.measurement)
    return invocation, len(invocation.model.attachments), shown, page


def details(state: State, *, carries_pages: bool) -> list[Block]:
    """The blocks that follow a tab's table. One tab of a report `carries_pages` for both."""
    model, kernels = state.invocation.model, state.invocation.program.kernels
    if not kernels:
        return [blocks.source()]
    shown = _selected(state) if state.live else [*range(len(kernels) if carries_pages else 0)]
    pages = _pages(state, shown) if shown else []
    selected, groups = state.selected_command, (page["commands"] for page in pages)
    around = {next((id for id in ids if id == selected), ids[0]) for ids in groups if ids}
    stages = {kernels[at].id: codegen.known_stages(model, kernels[at]) for at in shown}
    counted = [
        one
        for page in pages
        for one in breakdown.breakdowns(
            state.invocation,
            [id for id in page["commands"] if id in around or not state.live],
            traces=not state.live,
        )
    ]
    is_due = state.live and around and not counted and _can_count(state, pages[0]["id"])
    ir: IrBlock = {
        "kind": "ir",
        "id": "ir",
        "texts": [(id, stage, text) for id, own in stages.items() for stage, text in own.items()],
        "breakdowns": counted,
        "due": f"{around} {state.invocation.binding}" if is_due else None,
    }
    page: KernelBlock = {
        "kind": "kernel",
        "id": "kernel",
        "beside": 2,
        "pages": pages,
        "graph": neighbourhood(state, around) if state.live and pages else None,
    }
    return [ir, blocks.source(beside=2), page]


def _can_count(state: State, kernel: str) -> bool:
    """Once a kernel's assembly is generated, the cache has all that its breakdown needs."""
    model = state.invocation.model
    code = next((one for one in known_kernel_codes(model) or () if one.kernel == kernel), None)
    if code is None or code.error or model.attachments.is_from_file:
        return False
    return code.compile_s is not None and code.backend in _WITH_ASSEMBLY


def _selected(state: State) -> list[int]:
    """The kernels that have the selected name, or else the selected command's."""
    program = state.invocation.program
    if symbol := state.selection.get("kernel"):
        return [at for at, kernel in enumerate(program.kernels) if kernel.symbol == symbol]
    id = state.selected_command
    kernel = None if id is None else program.commands[id].kernel
    return [] if kernel is None else [kernel]


def _pages(state: State, shown: list[int]) -> list[KernelPage]:
    invocation, device = state.invocation, state.editing.device
    program, execution = invocation.program, invocation.execution
    costs, codes = costs_of(invocation, device), codegen.rows_by_kernel(invocation)
    by_symbol, limits = {row.name: row for row in costs.rows}, roofs(device)
    call_s, firsts = costs.predicted_s, first_dispatches(execution)
    dispatches = defaultdict(list)
    for id, command in enumerate(program.commands):
        dispatches[command.kernel].append(id)
    pages: list[KernelPage] = []
    for at in shown:
        kernel = program.kernels[at]
        first = firsts.get(kernel.id)
        cost, own = by_symbol.get(kernel.symbol), codes.get(kernel.id, [])
        is_called = any(
            execution.run_phase(program.commands[id].function) == "call"
            and execution.commands[id].executions.value != 0
            for id in dispatches[at]
        )
        pages.append(
            {
                "id": kernel.id,
                "row": at,
                "symbol": kernel.symbol,
                "commands": sorted(dispatches[at], key=lambda id: id != first),
                "stages": [*stages_of(kernel)],
                "ops": ", ".join(dict.fromkeys(one.op for one in kernel.tensor_ops)),
                "limit": limit(cost, own[0] if own else {}, is_called=is_called),
                "refused": bool(own and own[0]["error"]),
                "time": _time_facts(cost, call_s, costs.unknown) if cost else [],
                "point": _point(cost, limits) if cost else None,
                "code": [_code_facts(row) for row in own],
            }
        )
    return pages


def limit(cost: Cost | None, code: Json, *, is_called: bool) -> str:
    """What limits a kernel, in one sentence. `code` is its row of `codegen()`, if it has one."""
    if code.get("error"):
        return f"IREE cannot compile this kernel: {code['error']}"
    faults = []
    share, lanes = code.get("vector_share"), code.get("lane_use")
    if share is not None and share < _MOSTLY_SCALAR:
        some = f"only {share:.0%} of its arithmetic is in vectors"
        faults.append(some if share >= 0.005 else "its arithmetic is scalar")
    elif lanes is not None and lanes < _MOSTLY_IDLE_LANES:
        faults.append(f"it fills only {lanes:.0%} of the vector lanes")
    if code.get("spills"):
        faults.append("it spills registers")
    if cost is None and is_called:
        said = "What limits it is unknown, since its sizes or its runs are not known"
    elif cost is None:
        said = "It takes none of this call's time"
    else:
        basis = "a rough estimate" if cost.is_rough else "the estimate"
        said = f"By {basis}, {_CAUSES.get(cost.bound, f'{cost.bound} bandwidth')} limits it"
    return f"{said}; in the generated code, {' and '.join(faults)}." if faults else f"{said}."


def _time_facts(cost: Cost, call_s: float, unknown: int) -> list[tuple[str, str]]:
    whole = "the call's known time" if unknown else "the call"
    estimated = f"{format_seconds(cost.predicted_s)} in {plural(cost.runs, 'run')}"
    label = "Rough estimate" if cost.is_rough else "Estimated"
    facts = [(label, f"{estimated}, {cost.predicted_s / call_s:.1%} of {whole}")]
    if cost.from_code:
        facts += [("Likely range", cost.interval), ("Time goes to", cost.terms)]
    if cost.measured_s is not None:
        facts.append(("Measured", format_seconds(cost.measured_s)))
    facts.append(("At its roof", format_seconds(cost.roof_s)))
    return facts


def _point(cost: Cost, limits: Roofs) -> RooflinePoint | None:
    """Under the roof of the level that bounds it, or else of the slowest that allows `roof_s`."""
    if not (cost.flops and cost.bytes and cost.seconds):
        return None
    rates = limits.bandwidths
    needed = cost.bytes / min(cost.seconds, cost.roof_s or cost.seconds)
    enough = [level for level in rates if rates[level] >= needed * (1 - 1e-9)]
    level = cost.bound if cost.bound in rates else min(enough or rates, key=rates.__getitem__)
    dtype = cost.dtype if cost.dtype and cost.dtype in limits.peaks else "f32"
    intensity, rate = cost.flops / cost.bytes, cost.flops / cost.seconds
    how = "Estimated" if cost.measured_s is None else "Measured"
    return {
        "intensity": intensity,
        "rate": rate,
        "peak": limits.peaks[dtype],
        "bandwidth": rates[level],
        "peak_label": f"{dtype} {rate_text(limits.peaks[dtype], 'OP')}",
        "bandwidth_label": f"{level} {rate_text(rates[level], 'B')}",
        "label": f"{how}: {rate_text(rate, 'OP')} at {three_digits(intensity)} operations a byte",
    }


def _code_facts(row: Json) -> list[tuple[str, str]]:
    def text(key: str) -> str:
        value = row[key]
        if key == "spills" and row["backend"] == "cuda":
            return f"{format_bytes(value)} of stores"
        if key.endswith("_bytes"):
            return format_bytes(value)
        return f"{value:.0%}" if key in ("vector_share", "lane_use") else cell_text(value)

    return [(label, text(key)) for key, label in _CODE_FACTS.items() if row[key] is not None]
