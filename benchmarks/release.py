"""Every frame of a released revision against that of the working tree, on the same programs.

    python -m benchmarks.release [--revision 4718bb2] [--small] [--only TEXT]

Each side runs in a child process with an empty cache, so that it compiles everything itself. The
exit status is 1 if a released column is gone or differs. New frames, columns and keys do not count.
"""

import argparse
import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import iree_insight as ii
from benchmarks.shared import PIN, minilm
from tests.compatibility.frames import differences, plain, tables

ROOT = Path(__file__).parents[1]
RELEASE = "4718bb2"
Tables = dict[str, Any]

_MATRIX_TARGETS = ("x86_64-linux-gnu:x86-64-v3", "aarch64-linux-gnu")
_SIZE, _SCALAR = 24, 6
_MOST_ARGUMENTS = 8


def _attempt(name: str, make: Callable[[], Tables]) -> Tables:
    """A refusal is a result too: both sides must refuse, in whatever words."""
    try:
        return {f"{name}{key}": table for key, table in make().items()}
    except ii.InsightError:
        return {f"{name}refusal": plain(True)}


def _figures(analysis: ii.Analysis) -> Tables:
    return tables(analysis) | {"estimate": plain(analysis.estimate("cortex-a76", codegen=False))}


def _bound(analysis: ii.Analysis) -> Tables:
    """With a size for each dimension, and a value for each argument that takes one."""
    sizes = {name: PIN.get(name, _SIZE) for name in analysis.dims}
    bound = analysis.at(dims=sizes)
    for position in range(_MOST_ARGUMENTS):
        with contextlib.suppress(ii.InsightError):
            bound = bound.at(values={position: _SCALAR})
    return _figures(bound)


def _weights(analysis: ii.Analysis) -> Tables:
    return {
        "value_stats": plain(analysis.value_stats()),
        "storage_options": plain(analysis.storage_options()),
        "stored_as": plain(analysis.stored_as("int4")),
    }


def _model(source: Path, pin: dict[str, int] | None = None) -> Tables:
    analysis = ii.analyze(source, pin=pin)
    found = _attempt("", functools.partial(_weights, analysis))
    for function in analysis.functions:
        entry = analysis.at(function=function)
        found |= _attempt(f"@{function} ", functools.partial(_figures, entry))
        found |= _attempt(f"@{function}, bound ", functools.partial(_bound, entry))
    return found


def _matrix(source: Path, target: str) -> Tables:
    return tables(ii.matrix_remarks(source, target=target))


def _comparison(base: Path, new: Path, pin: dict[str, int] | None = None) -> Tables:
    comparison = ii.compare(ii.analyze(base, pin=pin), ii.analyze(new, pin=pin))
    return {"summary": plain(comparison.summary), "changes": plain(comparison.changes)}


def _cases(small: bool) -> Iterator[tuple[str, Callable[[], Tables]]]:
    files = {str(file.relative_to(ROOT)): file for file in sorted(ROOT.glob("tests/**/*.*"))}
    for name, file in files.items():
        if file.suffix == ".mlir" and "samples" not in file.parts:
            yield name, functools.partial(_model, file)
        elif file.suffix in (".c", ".ll"):
            for target in _MATRIX_TARGETS:
                yield f"{name} for {target}", functools.partial(_matrix, file, target)
    if small:
        return
    models = {"MiniLM": minilm(), "quantized MiniLM": minilm(quantized=True)}
    for name, model in models.items():
        yield f"{name}, pinned", functools.partial(_model, model, PIN)
        yield f"{name}, dynamic", functools.partial(_model, model)
    yield "MiniLM against quantized", functools.partial(_comparison, *models.values(), PIN)


def _record(options: argparse.Namespace) -> None:
    """Runs the cases in a child, and writes their tables to its folder."""
    if Path(ii.__file__).parents[1] != options.package:
        sys.exit(f"The child imported {ii.__file__}, which is not in {options.package}.")
    cases = ((name, make) for name, make in _cases(options.small) if options.only in name)
    found = {name: _attempt("", make) for name, make in cases}
    Path("frames.json").write_text(json.dumps(found), "utf-8")


def _run(package: Path, folder: Path) -> dict[str, Tables]:
    folder.mkdir()
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, (package, ROOT))),
        "IREE_INSIGHT_CACHE": str(folder / "cache"),
    }
    command = [sys.executable, "-m", "benchmarks.release", *sys.argv[1:], "--package", package]
    subprocess.run(command, cwd=folder, env=environment, check=True)
    return json.loads((folder / "frames.json").read_text("utf-8"))


def _unpack(revision: str, folder: Path) -> None:
    archive = folder.with_suffix(".tar")
    command = ["git", "archive", f"--output={archive}", revision, "iree_insight"]
    if subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(f"git cannot give the revision {revision}. A shallow clone may lack it.")
    shutil.unpack_archive(archive, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--revision", default=RELEASE, help="the git revision to compare with")
    parser.add_argument("--small", action="store_true", help="leave out the MiniLMs")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="the cases with this in their name"
    )
    parser.add_argument("--package", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.package:
        _record(options)
        return
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(2) as threads:
        folder = Path(name)
        _unpack(options.revision, folder / "release")
        released, now = threads.map(_run, (folder / "release", ROOT), (folder / "a", folder / "b"))
    if not released:
        sys.exit(f"No case has {options.only!r} in its name.")
    differing = 0
    for case, before in released.items():
        found = list(differences(before, now[case]))
        differing += bool(found)
        verdict = "refused by both" if "refusal" in before else f"{len(before)} tables equal"
        print(f"{case}: {'DIFFERS' if found else verdict}", *found, sep="\n    ")
    print(f"{differing} of {len(released)} cases differ from {options.revision}.")
    sys.exit(1 if differing else 0)


if __name__ == "__main__":
    main()
