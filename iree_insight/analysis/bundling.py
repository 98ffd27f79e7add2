"""The method of an analysis that takes it to another machine."""

import warnings
from pathlib import Path

from iree_insight.analysis import progress
from iree_insight.files import PathLike
from iree_insight.model.invocation import Invocation


class BundleMethods:
    _invocation: Invocation

    def bundle(self, folder: PathLike, command_id: int | None = None) -> Path:
        """Write what runs the model, or one dispatch, on another machine with IREE's own tools.

        In the folder, `iree-run-module --flagfile=run.flags` runs it at the bound shapes, on
        made-up inputs. Its `README.txt` also has the commands that time it and record a profile.

        Args:
            folder: It is made if need be. Only the files of an earlier bundle are replaced.
            command_id: A dispatch, from `commands`. Its bundle has its source and flags, and no
                weights. If IREE cannot compile it, a warning says so, and the bundle has the
                error in place of the module.

        Returns:
            The folder.

        Raises:
            InsightError: A dimension is unbound, the model does not compile, or a file of yours
                is in the way.

        Example:
            a = ii.analyze(demo.source()).at(dims={"sequence_length": 128})
            a.bundle("first-dispatch", command_id=0)
        """
        from iree_insight.experiment.bundle import write_bundle

        with progress.shown(self._invocation.model.title):
            written, error = write_bundle(self._invocation, folder, command_id)
        if error:
            warnings.warn(f"The bundle in {written} has no module. {error}", stacklevel=2)
        return written
