"""Run one of our own functions in a process of its own, so that MLIR never loads in the caller.

A job is `function(payload, folder) -> bytes`, named as "module:function". Its first parameter's
annotation is the payload's schema. `folder` is scratch space that the caller removes.
"""

import importlib
import inspect
import os
import sys
import traceback
from pathlib import Path
from typing import NoReturn

import msgspec

from iree_insight.errors import InsightError
from iree_insight.toolchain import process, within_job
from iree_insight.toolchain.elision import elided
from iree_insight.toolchain.refusals import refused_flag

# What a fork server imports. None may start a thread, as onnxruntime does: a fork would lack it.
_IREE_MODULES = (
    "iree_insight.worker.jobs.program",
    "iree_insight.worker.jobs.archives",
    "iree_insight.worker.jobs.reference",
    "iree_insight.worker.importers.onnx_model",
    "iree_insight.worker.references.onnx_runtime",
)
_TORCH_MODULES = ("iree_insight.worker.importers.torch_loading",)


class _Failure(msgspec.Struct):
    message: str
    log: str = ""
    file: str | None = None
    line: int | None = None


def run_job(job: str, payload: object, *, tool: str = "IREE") -> bytes:
    with process.scratch() as folder:
        try:
            (folder / "payload").write_bytes(msgspec.msgpack.encode(payload))
        except OSError as error:
            raise InsightError(f"Cannot write to {folder}: {error.strerror}.") from None
        entries = [*filter(None, sys.path), str(Path(__file__).parents[2])]
        search = dict.fromkeys(str(Path(entry).absolute()) for entry in entries)
        finished = process.run(
            [sys.executable, "-P", "-m", __name__, job, folder],
            forked=(_TORCH_MODULES if tool == "PyTorch" else _IREE_MODULES, (job, str(folder))),
            env={
                "PYTHONPATH": os.pathsep.join(search),
                within_job.CALLERS_PATH: os.environ.get("PYTHONPATH", ""),
                "TMPDIR": str(folder),
                "OPENBLAS_NUM_THREADS": "1",
            },
        )
        parts = payload if isinstance(payload, tuple) else (payload,)
        flags = [flag for part in parts for flag in getattr(part, "flags", ())]
        if fault := refused_flag(finished.stderr, flags) or finished.crash_error(tool):
            fault.log = elided(fault.log)
            raise fault
        if (folder / "result").exists():
            return (folder / "result").read_bytes()
        if (folder / "failure").exists():
            failure = msgspec.msgpack.decode((folder / "failure").read_bytes(), type=_Failure)
            # An error quotes ops and source lines, and a sweep or a notebook saves it.
            message, log = elided(failure.message), elided(finished.stderr + failure.log)
            raise InsightError(message, log=log, file=failure.file, line=failure.line)
        raise _exit_error(finished, tool)


def _exit_error(finished: process.Finished, tool: str) -> InsightError:
    """LLVM's option parser and its fatal errors end the process by themselves."""
    last_lines = [
        line.split("  Try:")[0][:300] for line in finished.stderr.strip().splitlines()[-4:]
    ]
    message = (
        "\n".join(last_lines) or f"{tool} exited with status {finished.returncode} and no result."
    )
    return InsightError(elided(message), log=elided(finished.stdout + finished.stderr))


def announce(activity: str) -> None:
    """From inside a job: report the activity that starts now."""
    print(f"{process.PROGRESS_MARK}{activity}", flush=True)


def main(job: str, scratch: str) -> NoReturn:
    """In the job's own process: run it, and leave its result or its failure in the folder."""
    folder = Path(scratch)
    try:
        module, name = job.split(":")
        function = getattr(importlib.import_module(module), name)
        schema = next(iter(inspect.signature(function).parameters.values())).annotation
        payload = msgspec.msgpack.decode((folder / "payload").read_bytes(), type=schema)
        (folder / "draft").write_bytes(function(payload, folder))
        (folder / "draft").replace(folder / "result")
    except Exception as error:
        (folder / "draft").write_bytes(msgspec.msgpack.encode(_explain(error)))
        (folder / "draft").replace(folder / "failure")
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # Tearing a large MLIR context down takes longer than reading it.


def _explain(error: Exception) -> _Failure:
    if isinstance(error, InsightError):
        return _Failure(str(error), error.log, error.file, error.line)
    if isinstance(error, MemoryError):
        message = "The compiler ran out of memory."
    elif isinstance(error, ImportError):
        message = f"{error}. `iree-insight doctor` lists what is missing."
    elif isinstance(error, OSError):
        message = f"{error}."
    else:
        message = f"Internal error in iree-insight: {type(error).__name__}: {str(error)[:300]}"
    return _Failure(message, traceback.format_exc())


if __name__ == "__main__":
    main(*sys.argv[1:])
