"""Where IREE's runtime tools run. To add a kind of machine, write a `Machine` and open it here."""

import contextlib
from collections.abc import Iterator

from iree_insight.experiment.machines.local import LocalMachine
from iree_insight.experiment.machines.machine import Machine
from iree_insight.experiment.machines.ssh import connected
from iree_insight.toolchain import process


@contextlib.contextmanager
def open_machine(on: str | None) -> Iterator[Machine]:
    """This machine, or the one at a URL. Nothing is left on either when the block ends."""
    with process.scratch() as folder:
        if on is None:
            yield LocalMachine(folder)
        else:
            with connected(on, folder) as machine:
                yield machine
