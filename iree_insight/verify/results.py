"""What `verify` and `benchmark` found. It is saved with the analysis, and holds no tensor."""

from typing import Literal, NoReturn

import pandas as pd
from msgspec import Struct

from iree_insight.errors import InsightError
from iree_insight.experiment.noise import TimeRatio, Times, compare
from iree_insight.frames.sources import sources_of
from iree_insight.frames.tables import frame
from iree_insight.model.attachments import AttachmentKind
from iree_insight.model.invocation import Invocation
from iree_insight.program.references import Kind
from iree_insight.program.schema import Program
from iree_insight.units import format_seconds, plural

Status = Literal["agrees", "diverges", "inherited", "unmatched"]
Cause = Literal[
    "NaN",
    "infinity",
    "overflow",
    "lost precision",
    "reordered",
    "few wrong elements",
    "other values",
    "rounding",
]
_TENSOR_COLUMNS = {
    "name": str,
    "kind": str,
    "command_id": int,
    "layer": str,
    "source": str,
    "dtype": str,
    "shape": list,
    "status": str,
    "error": float,
    "own_error": float,
    "nans": int,
    "cause": str,
    "detail": str,
}
_LAYER_COLUMNS = {
    "layer": str,
    "ops": str,
    "iree_s": float,
    "reference_s": float,
    "ratio": float,
    "lost_s": float,
    "command_ids": list,
}


class Compared(Struct, omit_defaults=True):
    """One tensor. `nans` counts its NaNs and infinities, and `detail` is in full sentences."""

    name: str
    kind: Kind
    command_id: int | None
    dtype: str
    shape: tuple[int, ...]
    status: Status
    nans: int = 0
    error: float | None = None
    own_error: float | None = None
    cause: Cause | None = None
    detail: str = ""


class Verification(Struct, frozen=True, omit_defaults=True):
    """`reason` says what the output check found, and `untraced` why no layer was compared."""

    reference: str
    passed: bool
    tolerance: float
    tensors: tuple[Compared, ...]
    reason: str = ""
    untraced: str = ""

    @property
    def culprit(self) -> Compared | None:
        """The first tensor that diverges, or else the first whose cause explains a failure."""
        diverging = (one for one in self.tensors if one.status == "diverges")
        explained = (one for one in self.tensors if one.cause and not self.passed)
        return next(diverging, None) or next(explained, None)

    @property
    def headline(self) -> str:
        if self.passed:
            return f"The answers agree with {self.reference}."
        results = [one for one in self.tensors if one.kind != "intermediate"]
        if {one.status for one in results} <= {"agrees", "unmatched"}:
            return f"The answers cannot be checked against {self.reference}."
        return f"The answers differ from {self.reference}."

    def sentences(self, program: Program) -> list[str]:
        """What follows the `headline`."""
        found = [self.reason, self.untraced]
        if (one := self.culprit) is not None:
            where = one.name if one.command_id is None else place_of(program, one.command_id)
            lead = "The first to diverge is" if one.status == "diverges" else "See"
            found.append(f"{lead} {where}. {one.detail}")
        between = [one for one in self.tensors if one.kind == "intermediate"]
        if matched := sum(one.status != "unmatched" for one in between):
            diverging = sum(one.status == "diverges" for one in between)
            found.append(
                f"Of {plural(len(between), 'tensor')} in between, the reference has a partner for "
                f"{matched:,}, and an error arises in {diverging or 'none'}."
            )
        return [*filter(None, found)]


class Layer(Struct, frozen=True, omit_defaults=True):
    """The least group of ops that both sides keep apart. A time is None where it is unknown."""

    layer: str
    ops: tuple[str, ...]
    iree_s: float | None
    reference_s: float | None
    commands: tuple[int, ...] = ()

    @property
    def lost_s(self) -> float | None:
        if self.iree_s is None or self.reference_s is None:
            return None
        return self.iree_s - self.reference_s

    @property
    def ratio(self) -> float | None:
        return self.iree_s / self.reference_s if self.iree_s and self.reference_s else None


class Benchmark(Struct, frozen=True, omit_defaults=True):
    """The seconds of a call in each round, and the layers, with the most time lost first."""

    reference: str
    rounds: tuple[float, ...]
    reference_rounds: tuple[float, ...]
    layers: tuple[Layer, ...]
    machine: str
    cores: int | None = None

    @property
    def call_s(self) -> float:
        return Times(self.rounds).seconds

    @property
    def reference_call_s(self) -> float:
        return Times(self.reference_rounds).seconds

    @property
    def ratio(self) -> TimeRatio:
        return compare(Times(self.rounds), Times(self.reference_rounds))

    @property
    def headline(self) -> str:
        cores = f" on {plural(self.cores, 'core')}" if self.cores else ""
        return (
            f"A call takes {format_seconds(self.call_s)}{cores}, and "
            f"{format_seconds(self.reference_call_s)} in {self.reference}: {self.ratio}."
        )


def _only_from_a_run(model: object, argument: object) -> NoReturn:
    raise InsightError("First call verify() or benchmark().")


VERIFICATION = AttachmentKind("verification", 1, Verification, _only_from_a_run)
BENCHMARK = AttachmentKind("benchmark", 1, Benchmark, _only_from_a_run)


def call_key(invocation: Invocation) -> object:
    """The same for equal bindings, in whatever order they were made."""
    binding = invocation.binding
    return binding.function, sorted(binding.dims.items()), sorted(binding.values.items())


def keep(invocation: Invocation, result: Verification | Benchmark) -> None:
    """It takes the place of the last one for this binding."""
    if isinstance(result, Verification):
        invocation.model.attachments.put(VERIFICATION, call_key(invocation), result)
    else:
        invocation.model.attachments.put(BENCHMARK, call_key(invocation), result)


def verification_of(invocation: Invocation) -> Verification | None:
    """The latest one for this binding."""
    return invocation.model.attachments.find(VERIFICATION, call_key(invocation))


def benchmark_of(invocation: Invocation) -> Benchmark | None:
    """The latest one for this binding."""
    return invocation.model.attachments.find(BENCHMARK, call_key(invocation))


def place_of(program: Program, command_id: int) -> str:
    command = program.commands[command_id]
    return f"command {command_id} ({sources_of(program).labels[command.origin] or command.symbol})"


def verification_frame(program: Program, result: Verification) -> pd.DataFrame:
    sources, rows = sources_of(program), []
    for one in result.tensors:
        command = None if one.command_id is None else program.commands[one.command_id]
        place = (sources.layers[command.origin], sources.nodes(command)) if command else (None,) * 2
        rows.append(
            (
                *(one.name, one.kind, one.command_id, *place, one.dtype, list(one.shape)),
                *(one.status, one.error, one.own_error, one.nans, one.cause, one.detail or None),
            )
        )
    table = frame(_TENSOR_COLUMNS, rows)
    summary = " ".join([result.headline, *result.sentences(program)])
    table.attrs.update(
        passed=result.passed,
        reference=result.reference,
        tolerance=result.tolerance,
        summary=summary,
    )
    return table


def benchmark_frame(result: Benchmark) -> pd.DataFrame:
    rows = [
        (
            *(one.layer, ", ".join(one.ops), one.iree_s, one.reference_s),
            *(one.ratio, one.lost_s, list(one.commands)),
        )
        for one in result.layers
    ]
    table, ratio = frame(_LAYER_COLUMNS, rows), result.ratio
    table.attrs.update(
        call_s=result.call_s,
        reference_call_s=result.reference_call_s,
        ratio_low=ratio.low,
        ratio_high=ratio.high,
        reference=result.reference,
        cores=result.cores,
        summary=result.headline,
    )
    return table
