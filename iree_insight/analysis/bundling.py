"""The method of an analysis that takes it to another machine."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from iree_insight.analysis import progress
from iree_insight.errors import InsightError
from iree_insight.files import PathLike
from iree_insight.model.invocation import Invocation

if TYPE_CHECKING:
    from iree_insight.experiment.workload import Inputs


def write_bundle(
    invocation: Invocation, folder: PathLike, command_id: int | None, inputs: "Inputs | None"
) -> tuple[Path, str | None]:
    """Gives the folder, and the error of a dispatch that does not compile."""
    from iree_insight.experiment.bundle import write_dispatch_bundle, write_model_bundle

    if command_id is None:
        return write_model_bundle(invocation, folder, inputs, verdicts_on(invocation)), None
    if inputs is not None:
        raise InsightError(
            "The bundle of a dispatch holds none of your data, so it takes no inputs."
        )
    return write_dispatch_bundle(invocation, folder, command_id)


def verdicts_on(invocation: Invocation) -> list[str]:
    """What `verify` found, if it was run."""
    from iree_insight.verify.results import verification_of

    found = verification_of(invocation)
    return [found.headline, *filter(None, [found.reason])] if found else []


class BundleMethods:
    _invocation: Invocation

    def bundle(
        self, folder: PathLike, command_id: int | None = None, *, inputs: "Inputs | None" = None
    ) -> Path:
        """Write what runs the model, or one dispatch, on another machine with IREE's runtime alone.

        In the folder, `iree-run-module --flagfile=run.flags` runs it at the bound shapes, and
        `from model import Model` calls it from Python. Both use the cores of the latest `measure`.
        Its `README.txt` says what was measured and verified, and how to time and profile it.

        Args:
            folder: It is made if need be. Only the files of an earlier bundle are replaced.
            command_id: A dispatch, from `commands`. Its bundle has its source and flags, and no
                weights. If IREE cannot compile it, a warning says so, and the bundle has the
                error in place of the module.
            inputs: As for `measure`. They are written into the folder for `run.flags`. Those left
                out are made up.

        Returns:
            The folder.

        Raises:
            InsightError: A dimension is unbound, the model does not compile, or a file of yours
                is in the way.

        Example:
            a = ii.analyze(demo.source()).at(dims={"sequence_length": 128})
            a.bundle("first-dispatch", command_id=0)
        """
        with progress.shown(self._invocation.model.title):
            written, error = write_bundle(self._invocation, folder, command_id, inputs)
        if error:
            warnings.warn(f"The bundle in {written} has no module. {error}", stacklevel=2)
        return written
