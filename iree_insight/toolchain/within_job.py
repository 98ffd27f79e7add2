"""Running a program from inside a job, in the job's process group, so that it ends with the job."""

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from iree_insight.errors import InsightError
from iree_insight.toolchain.process import Finished

_POLL_S = 0.5
CALLERS_PATH = "IREE_INSIGHT_CALLERS_PYTHONPATH"


def callers_environment() -> dict[str, str]:
    """A job has our packages on its path. Another environment's wrapper would import our IREE."""
    return {"PYTHONPATH": os.environ[CALLERS_PATH]} if CALLERS_PATH in os.environ else {}


def run(
    argv: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    meanwhile: Callable[[], None] = lambda: None,
) -> Finished:
    """Its standard output is dropped. `meanwhile` is called now and then until it has ended."""
    try:
        child = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            close_fds=False,  # It inherits the job's `watchdog.held_by_tools`.
            # After a crash, LLVM would spend seconds on looking up the stack's symbols.
            env={
                **os.environ,
                "LLVM_DISABLE_SYMBOLIZATION": "1",
                **callers_environment(),
                **(env or {}),
            },
        )
    except (OSError, ValueError) as error:
        raise InsightError(f"Cannot run {argv[0]}: {error}.") from None
    while True:
        try:
            stderr = child.communicate(timeout=_POLL_S)[1]
            return Finished(child.returncode, "", stderr.decode(errors="replace"), "")
        except subprocess.TimeoutExpired:
            meanwhile()
