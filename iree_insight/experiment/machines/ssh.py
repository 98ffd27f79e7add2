"""Another machine, through the system's `ssh`, so that the user's keys and configuration apply.

Each batch of commands is one connection: an archive of new files and a script goes in, and an
archive of results comes out. The machine needs `sh`, `tar` and IREE's runtime tools.
"""

import contextlib
import io
import math
import re
import secrets
import shlex
import shutil
import tarfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from iree_insight.derived import derived
from iree_insight.errors import InsightError
from iree_insight.experiment.machines.machine import Command, Hardware, Machine, MachineLost
from iree_insight.toolchain import process, versions
from iree_insight.toolchain.architectures import architecture_of
from iree_insight.toolchain.watchdog import run_at_death

_URL = re.compile(r"ssh://((?:\w[\w.@+-]*@)?)(\w[\w.-]*|\[[\da-fA-F:.]+\])(?::(\d{1,5}))?/?")
# A prompt would wait unseen, and a connection that died in silence would wait for ever.
_OPTIONS = (
    *("BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=5", "ServerAliveCountMax=4"),
    *("RemoteCommand=none", "RequestTTY=no", "ClearAllForwardings=yes"),
)
_TOOLS = ("iree-run-module", "iree-benchmark-module")
_RETRY_AFTER_S = (0.5, 1, 2, 4, 8, 15, 30)
_CONNECTION_FAILED, _FOLDER_GONE, _TIMED_OUT, _SIGNALLED = 255, 97, 124, 128
_CLEAN_UP_LIMIT_S = 20
# `pip install --user` puts the tools in a folder that a shell without a login does not search.
_PATH = 'PATH="$PATH:$HOME/.local/bin"'
# Once the connection is gone the write fails, and what still runs for it is ended.
_HEARTBEAT = (
    "(trap '' PIPE; while echo >&2; do sleep 1 2>/dev/null; done; kill 0) >/dev/null & beat=$!"
)
_HARDWARE = (
    "echo architecture: $(uname -m); echo threads: $(getconf _NPROCESSORS_ONLN); "
    "grep -hE '^(model name|MemTotal)' /proc/cpuinfo /proc/meminfo; "
    f'for tool in {" ".join(_TOOLS)} tar; do command -v $tool || echo "missing: $tool"; done'
)


@contextlib.contextmanager
def connected(url: object, folder: Path) -> Iterator["SshMachine"]:
    parts = _URL.fullmatch(url) if isinstance(url, str) else None
    if parts is None:
        raise InsightError(f"on must be of the form ssh://[user@]host[:port], not {url!r:.80}.")
    machine = SshMachine(parts, folder)
    machine.hardware  # noqa: B018  A machine that cannot be used says so before any long work.
    removal = machine.ssh(f"rm -rf {machine.workspace}")
    with run_at_death(removal):
        try:
            yield machine
        finally:
            limited = process.supervised(timeout_s=_CLEAN_UP_LIMIT_S)
            with process.uncancelled(), limited, contextlib.suppress(InsightError):
                process.run(removal)


class SshMachine(Machine):
    """`workspace` is our folder there, as a word of its shell."""

    def __init__(self, url: re.Match[str], folder: Path) -> None:
        super().__init__(folder)
        self.url = url[0]
        self.workspace = f'"${{TMPDIR:-/tmp}}/iree-insight-{secrets.token_hex(8)}"'
        self._destination = [*(["-p", url[3]] if url[3] else []), "--", url[1] + url[2].strip("[]")]
        self._files: dict[str, Path] = {}
        self._sent: set[str] | None = None

    def ssh(self, script: str) -> list[str]:
        """The login shell there may be of any kind, so it only starts `sh`."""
        options = [word for option in _OPTIONS for word in ("-o", option)]
        return ["ssh", *options, *self._destination, f"sh -c {shlex.quote(f'{_PATH}; {script}')}"]

    @property
    @derived
    def hardware(self) -> Hardware:
        finished = process.run(self.ssh(_HARDWARE))
        if finished.returncode:
            raise self._lost(finished)
        if missing := re.findall(r"^missing: (.*)", finished.stdout, re.M):
            release = versions.installed("iree-base-runtime")
            raise MachineLost(
                f"{self.url} lacks {' and '.join(missing)}. IREE's tools come with `pip install "
                f"iree-base-runtime=={release}`, and must be on the PATH of a command that ssh "
                "starts, or in ~/.local/bin."
            )
        facts = dict(re.findall(r"^(\w[\w ]*?)\s*:\s*(.*)", finished.stdout, re.M))
        architecture = architecture_of(facts.get("architecture", "").lower())
        memory = facts.get("MemTotal", "").removesuffix(" kB")
        return Hardware(
            f"{facts.get('model name', architecture)} at {self.url}",
            architecture,
            int(facts.get("threads") or 1),
            int(memory) * 1024 if memory else None,
        )

    def _add(self, file: Path, name: str) -> None:
        self._files[name] = file

    def run(self, commands: Sequence[Command], activity: str = "") -> list[process.Finished | None]:
        """A dropped connection is made again, and the whole batch is then repeated."""
        wanted = {name for one in commands for word in one.words for name in word.split("=")}
        needed = [name for name in self._files if wanted & {name, f"@{name}"}]
        gone = [name for name, file in self._files.items() if not file.exists()]
        self._files = {name: file for name, file in self._files.items() if name not in gone}
        for pause_s in (*_RETRY_AFTER_S, None):
            process.report(f"{activity or 'running'} on {self.url}")
            finished = self._exchange(_script(commands, gone), needed)
            if not finished.returncode:
                return self._receive(commands)
            if finished.returncode == _FOLDER_GONE:
                self._sent = None
            elif pause_s is None or 0 < finished.returncode < _CONNECTION_FAILED:
                break
            else:
                process.report(f"connecting to {self.url} again")
                _pause(pause_s)
        raise self._lost(finished)

    def _exchange(self, script: str, needed: Sequence[str]) -> process.Finished:
        new = [name for name in needed if name not in (self._sent or ())]
        with tarfile.open(self.folder / "out.tar", "w", dereference=True) as archive:
            for name in new:
                archive.add(self._files[name], name)
            entry = tarfile.TarInfo("batch.sh")
            entry.size = len(text := script.encode())
            archive.addfile(entry, io.BytesIO(text))
        make = f"mkdir -m 700 {self.workspace}; " if self._sent is None else ""
        enter = f"{make}cd {self.workspace} || exit {_FOLDER_GONE}"
        with process.supervised(timeout_s=math.inf):  # Each command has a limit of its own.
            finished = process.run(
                self.ssh(f"{enter}; tar xmof - && exec sh batch.sh"),
                stdin=self.folder / "out.tar",
                stdout=self.folder / "in.tar",
            )
        if not finished.returncode:
            self._sent = {*(self._sent or ()), *new}
        return finished

    def _receive(self, commands: Sequence[Command]) -> list[process.Finished | None]:
        """Only the files that were asked for are taken from the archive."""
        try:
            with tarfile.open(self.folder / "in.tar") as archive:
                files = {one.name: archive.extractfile(one) for one in archive if one.isfile()}
                for name in (name for one in commands for name in one.results):
                    if stream := files.get(f"results/{name}"):
                        with (self.folder / name).open("wb") as copy:
                            shutil.copyfileobj(stream, copy)

                def text(name: str) -> str:
                    stream = files[f"results/{name}"]
                    return stream.read().decode(errors="replace") if stream else ""

                return [
                    _finished(int(text(f"{n}.status")), text(f"{n}.out"), text(f"{n}.err"))
                    for n in range(len(commands))
                ]
        except (tarfile.TarError, KeyError, ValueError):
            raise MachineLost(
                f"What {self.url} sent back is not the archive of results. Its disk may be full, "
                "or a start-up file of its shell may print to standard output."
            ) from None

    def _lost(self, finished: process.Finished) -> MachineLost:
        cause = finished.stderr.strip().rpartition("\n")[2][:300]
        cause = cause or f"ssh ended with status {finished.returncode}."
        return MachineLost(f"Cannot run on {self.url}: {cause}", log=finished.stderr)


def _script(commands: Sequence[Command], gone: Sequence[str]) -> str:
    """`gone` are files that were removed here, so that they need no room there either."""
    lines = [
        _HEARTBEAT,
        "chrt -b -p 0 $$ >/dev/null 2>&1",
        f"rm -rf results {shlex.join(gone)}; mkdir results",
        'within() { command -v timeout >/dev/null || { shift; "$@"; return; }; timeout "$@"; }',
    ]
    for n, one in enumerate(commands):
        limit_s = one.timeout_s or process.timeout_s()
        limit = ["within", str(math.ceil(limit_s))] if limit_s else []
        run = shlex.join([*limit, one.tool, *one.words])
        lines.append(f"{run} >results/{n}.out 2>results/{n}.err; echo $? >results/{n}.status")
        if one.results:
            lines.append(f"mv {shlex.join(one.results)} results 2>/dev/null")
    return "\n".join([*lines, "kill $beat", "exec tar cf - results", ""])


def _finished(status: int, stdout: str, stderr: str) -> process.Finished | None:
    code = _SIGNALLED - status if status > _SIGNALLED else status
    return None if status == _TIMED_OUT else process.Finished(code, stdout, stderr, "")


def _pause(seconds: float) -> None:
    for _ in range(math.ceil(seconds * 10)):
        process.check_cancelled()
        time.sleep(0.1)
