"""Child processes that report progress, can be cancelled, and never outlive the call."""

import contextlib
import errno
import os
import queue
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from iree_insight.errors import InsightError
from iree_insight.toolchain.forking import Fork, fork
from iree_insight.toolchain.process_group import Group, process_group
from iree_insight.toolchain.watchdog import removed_at_death

PROGRESS_MARK = "\x1eprogress "
_POLL_S = 0.05
_BAR_WIDTH = 20
_FULL_BELOW_BYTES = 1 << 16
_NO_SPACE = (os.strerror(errno.ENOSPC), "quota exceeded")
# Windows has no signals. A process that crashes there exits with a status from here on.
_FIRST_WINDOWS_CRASH = 0x80000000
_WINDOWS_ILLEGAL_INSTRUCTION = 0xC000001D
_WINDOWS_CRASHES = {
    0xC0000005: "Access violation",
    _WINDOWS_ILLEGAL_INSTRUCTION: "Illegal instruction",
    0xC0000094: "Division by zero",
    0xC00000FD: "Stack overflow",
    0xC0000409: "Aborted",
}
_Child = subprocess.Popen[bytes] | Fork


class Cancelled(BaseException):
    """The caller withdrew the work. Like an interrupt, it passes every handler of errors."""


class TimedOut(InsightError):
    """A child took longer than its limit, and was ended."""


class FolderFull(InsightError):
    """The temporary folder has no room, which is no fault of the input."""


@dataclass(frozen=True)
class _Supervision:
    progress: Callable[[str], None] | None = None
    cancel: threading.Event | None = None
    timeout_s: float | None = None


_UNSUPERVISED = _Supervision()
_supervision = ContextVar("supervision", default=_UNSUPERVISED)


@contextlib.contextmanager
def supervised(
    *,
    progress: Callable[[str], None] | None = None,
    cancel: threading.Event | None = None,
    timeout_s: float | None = None,
) -> Iterator[None]:
    """Watch every child that this thread starts in the block. Unset arguments are inherited."""
    outer = _supervision.get()
    token = _supervision.set(
        replace(
            outer,
            progress=progress or outer.progress,
            cancel=cancel or outer.cancel,
            timeout_s=outer.timeout_s if timeout_s is None else timeout_s,
        )
    )
    try:
        yield
    finally:
        _supervision.reset(token)


@contextlib.contextmanager
def uncancelled() -> Iterator[None]:
    """For cleaning up, which must be done even when the work was withdrawn."""
    with supervised(cancel=threading.Event()):
        yield


def has_progress_listener() -> bool:
    return _supervision.get().progress is not None


def report(activity: str) -> None:
    """Tell whoever supervises this thread what is going on."""
    if listener := _supervision.get().progress:
        listener(activity)


class Count(str):
    """How far a long `activity` is, with a bar that any listener can show as text."""

    activity: str
    share: float


def report_count(activity: str, done: int, total: int) -> None:
    filled = _BAR_WIDTH * done // max(total, 1)
    count = Count(f"{activity} {'█' * filled}{'░' * (_BAR_WIDTH - filled)} {done}/{total}")
    count.activity, count.share = activity, done / max(total, 1)
    report(count)


def check_cancelled() -> None:
    cancel = _supervision.get().cancel
    if cancel is not None and cancel.is_set():
        raise Cancelled


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder that is gone afterwards, whatever happened."""
    with contextlib.ExitStack() as stack:
        try:
            made = tempfile.TemporaryDirectory(prefix="iree-insight-", ignore_cleanup_errors=True)
            folder = Path(stack.enter_context(made))
            stack.enter_context(removed_at_death(folder))
        except OSError as error:
            raise InsightError(f"Cannot make a temporary folder: {error}.") from None
        stack.callback(made.cleanup)  # A large folder takes a while, so its watchdog ends last.
        try:
            yield folder
        except (InsightError, OSError) as error:
            if not isinstance(error, FolderFull):
                require_room(folder, f"{error}\n{getattr(error, 'log', '')}")
            raise
        require_room(folder)  # Some tools cut their output short and still succeed.


def require_room(folder: Path, log: str = "") -> None:
    """A tool that cannot write often removes what it wrote, so its words count too."""
    usage = shutil.disk_usage(folder.parent)
    here = str(folder) in log or "IO failure on output stream" in log  # LLVM names no file.
    said = here and any(sign in log for sign in _NO_SPACE)
    if said or usage.free < _FULL_BELOW_BYTES < usage.total:
        advice = "Make room there, or set TMPDIR to another folder."
        raise FolderFull(f"The temporary folder {folder.parent} is full. {advice}", log=log)


def is_transient(message: str | None) -> bool:
    """Whether this error of a tool's came from the machine's state, and may not come again."""
    signs = (" was killed", " ran out of memory", "(Terminated", "(Interrupt", *_NO_SPACE)
    return any(sign in (message or "") for sign in signs)


@dataclass(frozen=True)
class Finished:
    """A child's outcome. `activity` is the last progress that it reported."""

    returncode: int
    stdout: str
    stderr: str
    activity: str

    @property
    def met_illegal_instruction(self) -> bool:
        return self.returncode in (-signal.SIGILL, _WINDOWS_ILLEGAL_INSTRUCTION)

    def crash_error(self, tool: str) -> InsightError | None:
        """The error for a child that crashed or that a signal ended, else None."""
        code = self.returncode
        if code < 0:
            name = signal.strsignal(-code) or f"signal {-code}"
        elif code >= _FIRST_WINDOWS_CRASH:
            name = _WINDOWS_CRASHES.get(code, f"status {code:#x}")
        else:
            return None
        during = f" during this step: {self.activity}" if self.activity else ""
        if any(sign in self.stderr for sign in ("out of memory", "bad_alloc")):
            message = f"{tool} ran out of memory{during}."
        elif name.startswith("Killed"):
            message = f"{tool} was killed{during}. The usual cause is running out of memory."
        else:
            errors = [line[:300] for line in self.stderr.splitlines() if "error" in line.lower()]
            message = "\n".join([f"{tool} crashed ({name}){during}.", *errors[:2]])
        return InsightError(message, log=self.stderr)


def run(
    argv: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: Path | None = None,
    stdout: Path | None = None,
    forked: tuple[tuple[str, ...], Sequence[str]] | None = None,
) -> Finished:
    """Run a program to its end, with no shell. An interrupt ends it and all that it started.

    `stdin` and `stdout` are files for it to read and to write. A job gives its server's modules
    and its own arguments as `forked`, and `argv` then runs only where there is no server.
    """
    check_cancelled()
    check = _checker()
    environment = {**os.environ, **(env or {})}
    with contextlib.ExitStack() as stack:
        try:
            group = stack.enter_context(process_group())
            child: _Child | None = (
                fork(*forked, environment, group.id, check, stack) if forked else None
            )
            child = child or stack.enter_context(
                group.start(
                    [os.fspath(word) for word in argv],
                    stdin=stack.enter_context(stdin.open("rb")) if stdin else subprocess.DEVNULL,
                    stdout=stack.enter_context(stdout.open("wb")) if stdout else subprocess.PIPE,
                    stderr=subprocess.PIPE,  # A file would lose output in silence on a full disk.
                    env=environment,
                    cwd=cwd,
                )
            )
        except (OSError, ValueError) as error:
            raise InsightError(f"Cannot run {argv[0]}: {error}.") from None
        stack.callback(child.wait)
        stack.callback(group.kill)
        lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        stderr: list[bytes] = []
        drain = threading.Thread(target=_drain, args=(child.stderr, stderr), daemon=True)
        drain.start()
        threading.Thread(target=_pump, args=(child, lines), daemon=True).start()
        printed, activity = _follow(child, group, lines, check)
        group.kill()
        drain.join()
    return Finished(child.wait(), printed, b"".join(stderr).decode(errors="replace"), activity)


def _drain(stream: IO[bytes], chunks: list[bytes]) -> None:
    with contextlib.suppress(ValueError):
        chunks.append(stream.read())


def _pump(child: _Child, lines: queue.SimpleQueue[str | None]) -> None:
    if child.stdout is None:
        child.wait()
    with contextlib.suppress(ValueError):  # The pipe is closed under us on an interrupt.
        for line in child.stdout or ():
            lines.put(line.decode(errors="replace"))
    lines.put(None)


def _checker() -> Callable[..., None]:
    """A function that raises once the work is cancelled, or has taken too long from now on."""
    limit_s, started = timeout_s(), time.monotonic()

    def check(activity: str = "") -> None:
        check_cancelled()
        if limit_s is not None and time.monotonic() - started > limit_s:
            during = f" during this step: {activity}" if activity else ""
            raise TimedOut(f"Timed out after {limit_s:g} s{during}.")

    return check


def _follow(
    child: _Child, group: Group, lines: queue.SimpleQueue[str | None], check: Callable[[str], None]
) -> tuple[str, str]:
    output: list[str] = []
    activity = ""
    while True:
        check(activity)
        try:
            line = lines.get(timeout=_POLL_S)
        except queue.Empty:
            if child.poll() is not None:
                group.kill()  # Something that it started still holds the pipe.
            continue
        if line is None:
            child.wait()
            return "".join(output), activity
        if line.startswith(PROGRESS_MARK):
            activity = line.removeprefix(PROGRESS_MARK).strip()
            report(activity)
        else:
            output.append(line)


def timeout_s() -> float | None:
    """How long a child of this thread may take."""
    return _supervision.get().timeout_s or _configured_timeout_s()


def _configured_timeout_s() -> float | None:
    text = os.environ.get("IREE_INSIGHT_TIMEOUT")
    if not text:
        return None
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise InsightError(f"IREE_INSIGHT_TIMEOUT must be a positive number of seconds, not {text!r}.")
