"""Runs the bare `iree-compile` on a module, and tells in which phase it failed and how."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import xxhash

from iree_insight.errors import InsightError
from iree_insight.toolchain import within_job
from iree_insight.toolchain.diagnostics import CompileError, errors_of, refusal_of_flags
from iree_insight.toolchain.flags import flag_name, grouped
from iree_insight.toolchain.jobs import announce
from iree_insight.toolchain.process import is_transient
from iree_insight.toolchain.refusals import refused_flag

PHASES = (
    *("input", "abi", "preprocessing", "global-optimization", "dispatch-creation", "flow"),
    *("stream", "executable-sources", "executable-configurations", "executable-targets"),
    *("hal", "vm", "end"),
)
_ELIDE = ("--mlir-elide-elementsattrs-if-larger=1", "--mlir-elide-resource-strings-if-larger=1")
# A part of a model must not overwrite the files that the user's flags ask for.
_WRITES = re.compile("dump|output-file|parameter-(archive-)?export|parameter-splat|mlir-print")


class Failure(NamedTuple):
    phase: str
    error: CompileError

    def is_like(self, other: "Failure") -> bool:
        return (self.phase, self.error.kind) == (other.phase, other.error.kind)


class Attempts:
    """One compiler with one set of flags. It compiles equal modules once."""

    def __init__(self, program: Path, flags: Sequence[str], folder: Path) -> None:
        self.program, self.folder = program, folder
        groups = (group for group in grouped(flags) if not _WRITES.search(flag_name(group[0])))
        self.flags = tuple(word for group in groups for word in group)
        self.activity, self.found = "", 0  # For the progress line.
        self._known: dict[tuple[str, str], list[Failure]] = {}

    def failures(self, module: bytes, through: str = "end") -> list[Failure]:
        key = xxhash.xxh3_128_hexdigest(module), through
        if key not in self._known:
            self._known[key] = self._compile(module, through)
        return self._known[key]

    def _compile(self, module: bytes, through: str) -> list[Failure]:
        source, dumps = self.folder / "attempt.mlir", self.folder / "phases"
        source.write_bytes(module)
        shutil.rmtree(dumps, ignore_errors=True)

        def phase() -> str:
            """The compiler dumps each phase as it ends, so the next is the one it is in."""
            done = {file.suffixes[-2][1:] for file in dumps.glob("*.mlir")}
            return PHASES[max((i + 1 for i, name in enumerate(PHASES) if name in done), default=0)]

        ours = f"--compile-to={through}", f"--dump-compilation-phases-to={dumps}", *_ELIDE
        finished = within_job.run(
            [self.program, source, *self.flags, *ours],
            meanwhile=lambda: announce(f"{self.activity}, in the phase {phase()}"),
        )
        if finished.returncode == 0:
            return []
        # What the machine caused, as a kill or a full disk does, is no blocker of the model's.
        if (crash := finished.crash_error("IREE")) and is_transient(str(crash)):
            raise crash
        if lines := [*filter(is_transient, finished.stderr.splitlines())]:
            raise InsightError(f"IREE could not finish: {lines[0][:300]}", log=finished.stderr)
        if refusal := refusal_of_flags(finished) or refused_flag(finished.stderr, self.flags):
            raise refusal
        errors = errors_of(finished.returncode, finished.stderr)
        return [Failure(phase(), error) for error in errors]
