"""What a runner needs of a machine: to be given files, and to run IREE's tools on them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from iree_insight.derived import derived
from iree_insight.errors import InsightError
from iree_insight.toolchain.process import Finished


class MachineLost(InsightError):
    """The machine cannot be used, which is no fault of any module."""


class Command(NamedTuple):
    """A run of one of IREE's runtime tools. `results` names the files that it writes."""

    tool: str
    words: Sequence[str]
    results: Sequence[str] = ()
    timeout_s: float | None = None


class Hardware(NamedTuple):
    """`threads` counts logical processors. A size that the system does not tell is None."""

    name: str
    architecture: str
    threads: int
    memory_bytes: int | None


class Machine(ABC):
    """Commands name their files by plain names. Their results end up in `folder`, which is here."""

    url: str | None = None

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._names: dict[tuple[Path, int], str] = {}

    @property
    @abstractmethod
    def hardware(self) -> Hardware: ...

    @abstractmethod
    def run(self, commands: Sequence[Command], activity: str = "") -> list[Finished | None]:
        """Runs the commands one after another. None stands for one that ran out of time.

        On Linux they get the batch policy, under which a thread that wakes takes no core from
        another. IREE's caller otherwise displaces the worker that woke it, and then spins until
        that worker runs again, which can be a whole tick of the scheduler later.
        """

    @abstractmethod
    def _add(self, file: Path, name: str) -> None:
        """Makes the file available to the next commands."""

    @property
    def title(self) -> str:
        return self.url or "this machine"

    def name_of(self, file: Path) -> str:
        """The name by which a command finds this file. Each file is sent once."""
        key = file.absolute(), file.stat().st_ctime_ns
        if key not in self._names:
            self._names[key] = f"file{len(self._names)}{file.suffix.lower()}"
            self._add(key[0], self._names[key])
        return self._names[key]

    @property
    @derived
    def default_cores(self) -> int:
        """As many as IREE's runtime uses when it is left to itself."""
        text = self._ask("iree-run-module", "--dump_task_topologies")
        return sum(map(int, re.findall(r"(\d+) worker groups", text))) or 1

    @property
    @derived
    def features(self) -> frozenset[str]:
        """The CPU's instruction set extensions, by LLVM's names."""
        return frozenset(re.findall(r"^(\S+) +1$", self._ask("iree-cpuinfo"), re.M))

    @derived
    def has_device(self, driver: str) -> bool:
        return f"{driver}://" in self._ask("iree-run-module", f"--list_devices={driver}")

    def _ask(self, tool: str, *words: str) -> str:
        [finished] = self.run([Command(tool, words)])
        return finished.stdout if finished else ""
