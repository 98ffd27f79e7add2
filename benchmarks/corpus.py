"""Analyse other people's programs, and tally what goes wrong.

    python -m benchmarks.corpus iree/tests/e2e/{linalg,linalg_ext_ops,regression}

Each argument is a `.mlir` file or a folder of them. For every program that `iree-compile` takes to
`stream`, the analysis must not raise, `stock` must equal IREE's figures, and the rows of each
frame must add up to the summary. Exits with 1 if any does not.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import iree_insight as ii
from iree_insight.frames.metrics import PROCESS
from iree_insight.toolchain.flags import complete

FRAMES = (
    *("summary", "stock", "unknowns", "constants", "const_eval", "bridge", "variables"),
    *("commands", "executables", "allocations", "syncs", "layers", "devices", "resident"),
)
_STOCK_KEYS = {
    "constant-count": "constants",
    "constant-size": "constant_size",
    "variable-count": "variables",
    "variable-size": "variable_size",
    "await-count": "awaits",
    "submission-count": "submissions",
    "transient-memory-size": "transient_size",
    "fill-count": "fills",
    "copy-count": "copies",
    "dispatch-count": "dispatches",
    "call-count": "async_calls",
    "executable-count": "executables",
}


def iree_statistics(path: Path) -> dict[str, int] | None:
    """What `iree-compile` itself says; None if it refuses the program."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "statistics.json"
        command = [
            *(Path(sys.executable).parent / "iree-compile", path, *complete(())),
            *("--compile-to=stream", "-o", Path(folder) / "stream.mlir"),
            "--iree-scheduling-dump-statistics-format=json",
            f"--iree-scheduling-dump-statistics-file={report}",
        ]
        if subprocess.run(command, capture_output=True).returncode:
            return None
        groups = json.loads(report.read_text())["stream-aggregate"]
    return {_STOCK_KEYS[key]: value for group in groups.values() for key, value in group.items()}


def disagreements(a: ii.Analysis) -> Iterator[str]:
    """Each total of the summary that the rows of some frame do not add up to."""
    frames = {name: getattr(a, name) for name in FRAMES}
    summary, constants, commands = frames["summary"], frames["constants"], frames["commands"]
    allocations, syncs, layers = frames["allocations"], frames["syncs"], frames["layers"]

    def run(command: str, phase: str = "call") -> pd.DataFrame:
        return commands[(commands.command == command) & (commands.phase == phase)]

    parts = [
        ("constant_bytes", constants.bytes[constants.kind != "parameter"]),
        ("constant_bytes", layers.constant_bytes),
        ("parameter_bytes", constants.bytes[constants.kind == "parameter"]),
        ("variable_bytes", frames["variables"].bytes),
        ("allocated_bytes", allocations.total_bytes[allocations.phase == "call"]),
        ("init_allocated_bytes", allocations.total_bytes[allocations.phase == "init"]),
        ("dispatches", run("dispatch").executions),
        ("dispatches", frames["executables"].dispatches),
        ("dispatches", layers.dispatches),
        ("dispatches", frames["devices"].dispatches),
        ("init_dispatches", run("dispatch", "init").executions),
        ("copies", run("copy").executions),
        ("copy_bytes", run("copy").total_bytes),
        ("copy_bytes", layers.copy_bytes),
        ("fills", run("fill").executions),
        ("fill_bytes", run("fill").total_bytes),
        ("syncs", syncs.executions[syncs.phase == "call"]),
    ]
    # Work in another module has no rows, so those that there are add up to the lower bound.
    unknowns = frames["unknowns"]
    elsewhere = unknowns[unknowns.reason.str.contains("in another module")]
    bounds = dict(zip(elsewhere.key, elsewhere.lower_bound, strict=True))
    for key, rows in parts:
        total = rows.sum(skipna=False)
        if str(total) not in (str(summary[key]), str(bounds.get(key))):
            yield f"{a.function}: {key} is {summary[key]}, and the rows add up to {total}"
    if set(summary.index[summary.isna()]) != set(unknowns.key).difference(PROCESS):
        yield f"{a.function}: unknowns does not list what the summary lacks"


def check(path: Path) -> tuple[str, str]:
    """The outcome for one program, and its details."""
    expected = iree_statistics(path)
    if expected is None:
        return "IREE refuses it", ""
    try:
        a = ii.analyze(path)
        problems = [p for name in a.functions or [None] for p in disagreements(a.at(function=name))]
    except Exception as error:
        return "we raise", f"{type(error).__name__}: {error}"
    if wrong := [f"{k}: {a.stock[k]}, not {v}" for k, v in expected.items() if a.stock[k] != v]:
        return "stock differs", "; ".join(wrong)
    if problems:
        return "totals differ", "; ".join(problems)
    return "passes", f"{len(a.functions)} functions"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("paths", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    tally = Counter[str]()
    for given in parser.parse_args().paths:
        for path in sorted(given.glob("*.mlir")) if given.is_dir() else [given]:
            outcome, details = check(path)
            tally[outcome] += 1
            print(f"{outcome:16} {path}  {details}", flush=True)
    print(", ".join(f"{outcome}: {count}" for outcome, count in tally.most_common()))
    return int(bool(set(tally) - {"passes", "IREE refuses it"}))


if __name__ == "__main__":
    sys.exit(main())
