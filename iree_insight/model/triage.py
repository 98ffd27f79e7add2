"""From a request to all that stops its compile, and the reproducers as files."""

import re
import shlex
import tempfile
from pathlib import Path

import msgspec

from iree_insight.files import PathLike
from iree_insight.output_folder import REPRODUCERS, output_folder
from iree_insight.program.triage import Reproducer, Triage
from iree_insight.toolchain import cache
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.request import Request


def find_blockers(request: Request) -> Triage:
    def make() -> tuple[bytes, tuple[str, ...]]:
        packed = run_job("iree_insight.worker.jobs.triage:triage", request)
        return packed, msgspec.msgpack.decode(packed, type=Triage).data_files

    purpose = "triage", request.name, cache.code_digest("toolchain/diagnostics.py")
    packed = cache.retried(lambda: cache.cached(request.key(purpose), make, base=request.folder))
    return msgspec.msgpack.decode(packed, type=Triage)


def file_names(found: Triage) -> list[str | None]:
    """The name of each blocker's reproducer."""
    return [
        None
        if one.reproducer is None
        else f"{number}-{re.sub(r'[^A-Za-z0-9_.]', '_', one.op or one.stage)[:80]}"
        f"{one.reproducer.suffix}"
        for number, one in enumerate(found.blockers, 1)
    ]


def command_line(reproducer: Reproducer, file: str | Path) -> str:
    return shlex.join([reproducer.tool, str(file), *reproducer.arguments])


def file_content(reproducer: Reproducer, name: str, message: str) -> bytes:
    """A text reproducer begins with how to run it and what then happens."""
    if reproducer.suffix != ".mlir":
        return reproducer.content
    lines = command_line(reproducer, name), f"Expected: {message}"
    comment = "".join(f"// {' '.join(line.splitlines())}\n" for line in lines)
    return comment.encode() + reproducer.content


def write_reproducers(found: Triage, folder: PathLike | None) -> list[Path | None]:
    """Each blocker's file. Without a folder, a new temporary one is made and left in place."""
    names = file_names(found)
    if folder is None and not any(names):
        return [None] * len(names)
    chosen = tempfile.mkdtemp(prefix="iree-reproducers-") if folder is None else folder
    with output_folder(chosen, REPRODUCERS) as (draft, target):
        for name, one in zip(names, found.blockers, strict=True):
            if name and one.reproducer:
                (draft / name).write_bytes(file_content(one.reproducer, name, one.message))
    return [target.absolute() / name if name else None for name in names]
