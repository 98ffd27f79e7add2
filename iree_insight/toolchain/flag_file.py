"""`flags.txt`, which `iree-compile @flags.txt` reads, in a folder that can be moved."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from iree_insight.errors import InsightError
from iree_insight.toolchain.flag_paths import named_folders, named_paths, with_paths

FLAGS_FILE = "flags.txt"


def write_flag_file(given: Sequence[str], folder: Path, own: Sequence[str] = ()) -> None:
    """`own` are further flags, which name files in the folder already."""
    write_lines(folder / FLAGS_FILE, map(_quoted, [*_with_local_files(given, folder), *own]))


def _with_local_files(given: Sequence[str], folder: Path) -> list[str]:
    """Copies each file or folder that the flags read, and names the copy instead."""
    folders, copies = named_folders(given), dict[Path, str]()
    for path in named_paths(given):
        name = re.sub(r"[^\w.-]", "_", f"file{len(copies)}-{path.name}")
        if path in folders:
            (folder / name).mkdir(exist_ok=True)
            for file in folders[path]:
                copy = folder / name / file.relative_to(path)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        elif os.path.isfile(path):  # noqa: PTH113 `Path.is_file` raises for an overlong name.
            shutil.copyfile(path, folder / name)
        else:
            continue
        copies[path] = name
    return with_paths(given, copies)


def _quoted(flag: str) -> str:
    """As LLVM reads a word of an `@FILE`."""
    return flag if shlex.quote(flag) == flag else '"' + re.sub(r'(["\\])', r"\\\1", flag) + '"'


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8", "replace", newline="\n")


def write_runtime_flags(path: Path, flags: Sequence[str]) -> None:
    """The runtime's `--flagfile` has a flag a line, and no quoting."""
    if broken := next((flag for flag in flags if "\n" in flag or "\r" in flag), None):
        raise InsightError(f"IREE's tools cannot take a name with a line break: {broken!r:.200}.")
    write_lines(path, flags)
