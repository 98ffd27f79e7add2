"""Which `iree-compile` runs: the installed one, or another that the user has named."""

import functools
import os
import re
import shutil
from pathlib import Path

import msgspec

from iree_insight.errors import InsightError
from iree_insight.files import PathLike, as_path
from iree_insight.toolchain import process, stored_flags, versions, within_job
from iree_insight.toolchain.programs import iree_program

DISTRIBUTION = "iree-base-compiler"
_NAME = "iree-compile"
# Where a build folder and an environment keep the program, and where that finds its library.
_PROGRAM_FOLDERS = (".", "tools", "bin", "Scripts")
_LIBRARY_FOLDERS = (".", "../lib", "../lib64")


class OtherCompiler(msgspec.Struct, frozen=True):
    """One that is not `given` was only named by a saved file, and is never run.

    Nor does any compiler run while a saved file's flags are `refused`: see `stored_flags.py`.
    """

    path: str
    given: bool
    refused: str | None = None


def find_compiler(compiler: PathLike | None) -> OtherCompiler | None:
    """From a path, a name on PATH, or the folder of a build or an environment."""
    if compiler is None:
        return None
    path = as_path(compiler)
    is_name = isinstance(compiler, str) and compiler == path.name and not path.is_dir()
    places = [path.absolute() / folder / _NAME for folder in _PROGRAM_FOLDERS]
    candidates = places if path.is_dir() else [compiler if is_name else path.absolute()]
    found = next(filter(None, (shutil.which(os.fspath(one)) for one in candidates)), None)
    if found is None:
        fault = "it is not on PATH" if is_name else "there is no such file"
        if path.exists() and not is_name:
            fault = f"it holds no {_NAME}" if path.is_dir() else "it is not executable"
        raise InsightError(f"Cannot use the compiler {compiler}: {fault}.")
    other = OtherCompiler(str(Path(found).absolute()), given=True)
    version_of(other)
    return other


def program_of(other: OtherCompiler | None) -> Path:
    if other is None:
        return iree_program(_NAME)
    if other.refused:
        raise stored_flags.refusal(other.refused)
    if not other.given:
        raise InsightError(
            f"This needs the compiler that the analysis was made with, {other.path[:300]}. A "
            "program that a saved file names is not run unless you give it again, with "
            "load(path, compiler=...) or --compiler."
        )
    return Path(other.path)


def version_of(other: OtherCompiler | None) -> str:
    if other is None:
        return versions.installed(DISTRIBUTION) or "missing"
    return _reported_version(program := program_of(other), _stamps(program))


def identity(other: OtherCompiler | None) -> object:
    """For a cache key. It changes when a source build is rebuilt, though its version does not."""
    return version_of(other), other and (other.path, _stamps(program_of(other)))


def _stamps(program: Path) -> tuple[tuple[int, int], ...]:
    """The program is a stub in most builds, and the compiler is a library beside it."""
    home = program.resolve().parent
    libraries = (file for one in _LIBRARY_FOLDERS for file in (home / one).glob("*IREECompiler*"))
    try:
        found = [file.stat() for file in (program, *sorted(libraries)) if file.exists()]
    except OSError as error:
        raise InsightError(f"Cannot use the compiler {program}: {error.strerror}.") from None
    return tuple((status.st_size, status.st_mtime_ns) for status in found)


@functools.cache
def _reported_version(program: Path, stamps: object) -> str:
    finished = process.run([program, "--version"], env=within_job.callers_environment())
    found = re.search(
        r"IREE compiler version (.+?)(?: @ (\w{1,10})\w*)?\s*$", finished.stdout, re.M
    )
    if finished.returncode or found is None:
        said = (finished.stderr or finished.stdout).strip().splitlines()[-1:] or ["nothing"]
        raise InsightError(
            f"{program} is not an iree-compile that runs. For --version, it says: {said[0][:200]}",
            log=finished.stdout + finished.stderr,
        )
    return f"{found[1]} @ {found[2]}" if found[2] else found[1]
