"""What a tuning found, as plain data that is stored as it is."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd
from msgspec import Struct

from iree_insight.errors import InsightError
from iree_insight.experiment.noise import TimeRatio
from iree_insight.experiment.record import Record
from iree_insight.frames.tables import frame
from iree_insight.model import saved
from iree_insight.model.invocation import Invocation
from iree_insight.toolchain.flags import HOST_CPU_FLAG
from iree_insight.toolchain.stored_flags import refused_for_iree
from iree_insight.tuning.budget import Progress
from iree_insight.tuning.database import Entry
from iree_insight.units import plural

Outcome = Literal[
    "kept", "not kept", "pruned", "ignored", "fails", "other outputs", "too large", "no match"
]


class _Stored(Struct, frozen=True, omit_defaults=True):
    pass


class Step(_Stored, frozen=True):
    """A change that was kept. `measured_s` is a call's time once it is made."""

    change: str
    symbol: str | None = None
    measured_s: float | None = None
    required_bytes: int | None = None


class Attempt(_Stored, frozen=True):
    """A change that was tried. With a `symbol`, `measured_s` is one dispatch on its own."""

    change: str
    symbol: str | None
    outcome: Outcome
    measured_s: float | None = None
    spills: int | None = None
    error: str | None = None

    @classmethod
    def of(cls, record: Record, change: str, symbol: str | None, outcome: Outcome) -> "Attempt":
        seconds = record.profiled.seconds if record.profile and symbol is None else None
        reason = record.check.reason if record.check else ""
        return cls(change, symbol, outcome, seconds, error=str(record.error or reason) or None)


def fault_of(record: Record) -> Outcome | None:
    """Why a module that was built and checked cannot be kept, whatever its time."""
    if record.error:
        return "fails"
    return None if record.check and record.check.verdict == "agrees" else "other outputs"


class KernelChange(_Stored, frozen=True):
    """A kernel of the tuned module, with IREE's configuration and with the one that it has now."""

    symbol: str
    tiles_before: str | None = None
    tiles_after: str | None = None
    before_s: float | None = None
    after_s: float | None = None
    spills_before: int | None = None
    spills_after: int | None = None


class Report(_Stored, frozen=True):
    """The times are None where nothing was measured. `notes` say what a reader must know.

    `cpu_flags` name the CPU that "host" stood for. Some files do not have them. `records` are
    those of the tuning database that give the same module again.
    """

    steps: tuple[Step, ...] = ()
    candidates: tuple[Attempt, ...] = ()
    kernels: tuple[KernelChange, ...] = ()
    before_s: float | None = None
    after_s: float | None = None
    before_spread_s: float | None = None
    after_spread_s: float | None = None
    elapsed_s: float = 0
    notes: tuple[str, ...] = ()
    speedup_interval: tuple[float, float] | None = None
    cores: int | None = None
    machine: str | None = None
    cpu_flags: tuple[str, ...] | None = None
    history: tuple[Progress, ...] = ()
    records: tuple[Entry, ...] = ()

    @property
    def speedup(self) -> float | None:
        return self.speedup_at(self.after_s)

    @property
    def is_within_noise(self) -> bool:
        """A module that was chosen because it fits in memory need not differ in time."""
        if not (self.speedup and self.speedup_interval):
            return False
        return TimeRatio(self.speedup, *self.speedup_interval).is_within_noise

    @property
    def setting(self) -> str:
        """What the times were taken on, if that is known."""
        cores = plural(self.cores, "core") if self.cores else ""
        return " of ".join(filter(None, (cores, self.machine)))

    def speedup_at(self, seconds: float | None) -> float | None:
        return self.before_s / seconds if self.before_s and seconds else None


@dataclass(frozen=True, eq=False)
class Tuned:
    baseline: Invocation
    best: Invocation
    report: Report

    @property
    def cpu_flags(self) -> tuple[str, ...]:
        """Where the report lacks them, the program still has the CPU's name and its triple."""
        if self.report.cpu_flags is not None:
            return self.report.cpu_flags
        program = self.best.program
        target = next((one for one in program.targets if one.is_cpu), None)
        if target is None or HOST_CPU_FLAG not in program.provenance.flags:
            return ()
        named = {"triple": target.triple, "cpu": target.arch}
        return tuple(f"--iree-llvmcpu-target-{key}={name}" for key, name in named.items() if name)


class Saved(_Stored, frozen=True):
    baseline: saved.Saved
    best: saved.Saved
    report: Report


def pack(tuned: Tuned) -> Saved:
    return Saved(saved.pack(tuned.baseline), saved.pack(tuned.best), tuned.report)


def unpack(stored: Saved, path: Path) -> Tuned:
    baseline, best = (saved.unpack(one, path) for one in (stored.baseline, stored.best))
    tuned = Tuned(baseline, best, stored.report)
    if refused := refused_for_iree(tuned.cpu_flags):  # `write` compiles with them.
        raise InsightError(f"{path} is damaged: {refused[:200]} does not name a CPU.")
    return tuned


def step_frame(report: Report) -> pd.DataFrame:
    columns = {"change": str, "symbol": str, "measured_s": float, "speedup": float}
    rows = [
        (s.change, s.symbol, s.measured_s, report.speedup_at(s.measured_s), s.required_bytes)
        for s in report.steps
    ]
    return frame(columns | {"required_bytes": int}, rows)


def candidate_frame(report: Report) -> pd.DataFrame:
    columns = {"change": str, "symbol": str, "outcome": str, "measured_s": float, "spills": int}
    rows = [
        (c.change, c.symbol, c.outcome, c.measured_s, c.spills, c.error) for c in report.candidates
    ]
    return frame(columns | {"error": str}, rows)
