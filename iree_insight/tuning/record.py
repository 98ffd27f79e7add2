"""What a tuning found, as plain data that is stored as it is."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd
from msgspec import Struct

from iree_insight.frames.tables import frame
from iree_insight.model import saved
from iree_insight.model.invocation import Invocation

Outcome = Literal["kept", "not kept", "pruned", "ignored", "fails", "other outputs", "too large"]


class _Record(Struct, frozen=True, omit_defaults=True):
    pass


class Step(_Record, frozen=True):
    """A change that was kept. `measured_s` is a call's time once it is made."""

    change: str
    symbol: str | None = None
    measured_s: float | None = None
    required_bytes: int | None = None


class Candidate(_Record, frozen=True):
    """A change that was tried. With a `symbol`, `measured_s` is one dispatch on its own."""

    change: str
    symbol: str | None
    outcome: Outcome
    measured_s: float | None = None
    spills: int | None = None
    error: str | None = None


class KernelChange(_Record, frozen=True):
    """A kernel of the tuned module, with IREE's configuration and with the one that it has now."""

    symbol: str
    tiles_before: str | None = None
    tiles_after: str | None = None
    before_s: float | None = None
    after_s: float | None = None
    spills_before: int | None = None
    spills_after: int | None = None


class Report(_Record, frozen=True):
    """The times are None where nothing was measured. `notes` say what a reader must know."""

    steps: tuple[Step, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    kernels: tuple[KernelChange, ...] = ()
    before_s: float | None = None
    after_s: float | None = None
    before_spread_s: float | None = None
    after_spread_s: float | None = None
    elapsed_s: float = 0
    notes: tuple[str, ...] = ()

    @property
    def speedup(self) -> float | None:
        return self.speedup_at(self.after_s)

    def speedup_at(self, seconds: float | None) -> float | None:
        return self.before_s / seconds if self.before_s and seconds else None


@dataclass(frozen=True, eq=False)
class Tuned:
    baseline: Invocation
    best: Invocation
    report: Report


class Saved(_Record, frozen=True):
    baseline: saved.Saved
    best: saved.Saved
    report: Report


def pack(tuned: Tuned) -> Saved:
    return Saved(saved.pack(tuned.baseline), saved.pack(tuned.best), tuned.report)


def unpack(stored: Saved, path: Path) -> Tuned:
    baseline, best = (saved.unpack(one, path) for one in (stored.baseline, stored.best))
    return Tuned(baseline, best, stored.report)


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
