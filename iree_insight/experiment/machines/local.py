"""This machine, with the tools of the installed runtime."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from iree_insight.device.description import DeviceDesc
from iree_insight.experiment.machines.machine import Command, Hardware, Machine
from iree_insight.toolchain import process
from iree_insight.toolchain.architectures import host_architecture
from iree_insight.toolchain.programs import iree_program


class LocalMachine(Machine):
    @property
    def hardware(self) -> Hardware:
        host = DeviceDesc.host()
        memory = host.get("MEMORY_SIZE_IN_BYTES")
        return Hardware(host.description, host_architecture(), os.cpu_count() or 1, memory)

    def _add(self, file: Path, name: str) -> None:
        """IREE's flags have no quoting, so a path with `=` in it could not be given as it is."""
        if sys.platform == "win32":  # A link needs a privilege there.
            shutil.copyfile(file, self.folder / name)
        else:
            (self.folder / name).symlink_to(file)

    def run(self, commands: Sequence[Command], activity: str = "") -> list[process.Finished | None]:
        found: list[process.Finished | None] = []
        programs = {tool: iree_program(tool) for tool in {one.tool for one in commands}}
        for done, command in enumerate(commands):
            if activity:
                process.report_count(activity, done, len(commands))
            try:
                with process.supervised(timeout_s=command.timeout_s), _batch_policy():
                    argv: list[str | Path] = [programs[command.tool], *command.words]
                    found.append(process.run(argv, cwd=self.folder))
            except process.TimedOut:
                found.append(None)
        return found


@contextlib.contextmanager
def _batch_policy() -> Iterator[None]:
    """What this thread starts in the block inherits the policy. `Machine.run` says why."""
    with contextlib.ExitStack() as stack:
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            with contextlib.suppress(OSError):  # A sandbox may refuse it.
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield
