"""From a request to its `Program`, through the cache."""

import contextlib
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace

from iree_insight.errors import InsightError
from iree_insight.program.checkpoint import Checkpoint, Reading
from iree_insight.program.schema import Program, Provenance
from iree_insight.toolchain import cache
from iree_insight.toolchain.diagnostics import missing_float_function
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.request import Request

# How the worker's messages begin where the fault lies with the model's ops, and not with its file.
_OF_THE_MODEL = (
    "IREE cannot compile",
    "IREE cannot import",
    "IREE crashed",
    "Cannot import",
    "Cannot raise",
)


class CompileFailed(InsightError):
    """The importer or the compiler stopped at something in the model, which may have more such."""

    request: Request


@contextlib.contextmanager
def compiling(request: Request) -> Iterator[None]:
    try:
        yield
    except InsightError as error:
        if not str(error).startswith(_OF_THE_MODEL):
            raise
        message = str(error)
        if name := missing_float_function(error.log):
            message += (
                f"\nThe linker lacks {name}, which arithmetic in f16 calls. To do that arithmetic "
                'in f32, compile with rewrites=["wide-arithmetic"], or --rewrite wide-arithmetic.'
            )
        failed = CompileFailed(message, log=error.log, file=error.file, line=error.line)
        failed.request = request
        raise failed from None


class _Head(msgspec.Struct):
    provenance: Provenance


def read_program(request: Request) -> bytes:
    """The packed `Reading`, from a compile on this machine with no cache."""
    return run_job("iree_insight.worker.jobs.program:read_program", request)


def compile_program(request: Request, read: Callable[[Request], bytes] = read_program) -> Program:
    """`read` does the work where the cache does not have it."""

    untiled = replace(request, tilings={})  # They act after the phases that are read.

    def make() -> tuple[bytes, tuple[str, ...]]:
        with compiling(untiled):
            reading = msgspec.msgpack.decode(read(untiled), type=Reading)
        made = msgspec.msgpack.decode(reading.program, type=_Head).provenance
        if reading.checkpoint:
            kept = msgspec.msgpack.encode(reading.checkpoint)
            cache.cached(_checkpoint_key(untiled, made), lambda: (kept, ()))
        return bytes(reading.program), made.data_files

    packed = cache.retried(lambda: cache.cached(untiled.key("program"), make, base=request.folder))
    program = msgspec.msgpack.decode(packed, type=Program)
    # The same content may have been compiled from another place.
    others = program.provenance.others
    here = replace(
        program.provenance,
        others={
            one.function: replace(others[one.function], path=one.path) for one in request.others
        },
        name=request.name,
        path=request.path,
        flags=request.flags,
        rewrites=request.rewrites,
        tilings=request.tilings,
    )
    return replace(program, provenance=here)


def checkpoint_of(request: Request, made: Provenance) -> Checkpoint | None:
    """None if the cache has lost it, or if the program was compiled with other flags."""
    kept = cache.find(_checkpoint_key(request, made))
    return msgspec.msgpack.decode(kept, type=Checkpoint) if kept else None


def _checkpoint_key(request: Request, made: Provenance) -> str:
    """The digests are those that the compile took, so a later change of a file cannot match."""
    return replace(request, tilings={}).key(("checkpoint", made.sha256, made.digests))
