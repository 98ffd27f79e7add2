"""This machine, with the tools of the installed runtime."""

import os
import shutil
import sys
from collections.abc import Sequence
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
                with process.supervised(timeout_s=command.timeout_s):
                    argv: list[str | Path] = [programs[command.tool], *command.words]
                    found.append(process.run(argv, cwd=self.folder))
            except process.TimedOut:
                found.append(None)
        return found
