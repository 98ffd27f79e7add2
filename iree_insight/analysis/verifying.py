"""The methods of an analysis that set it beside a reference."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from iree_insight.analysis import progress
from iree_insight.errors import InsightError
from iree_insight.files import PathLike
from iree_insight.model.invocation import Invocation

if TYPE_CHECKING:
    from iree_insight.experiment.workload import Inputs
    from iree_insight.ui.core.widget import Dashboard
    from iree_insight.verify.subject import Subject


class VerifyMethods:
    _invocation: Invocation
    _widget: "Dashboard | None"

    @property
    def verification(self) -> pd.DataFrame | None:
        """The frame of the latest `verify` for these shapes, the dashboard's too, or None."""
        from iree_insight.verify.results import verification_frame, verification_of

        found = verification_of(self._invocation)
        return None if found is None else verification_frame(self._invocation.program, found)

    @property
    def layer_times(self) -> pd.DataFrame | None:
        """The frame of the latest `benchmark` for these shapes, the dashboard's too, or None."""
        from iree_insight.verify.results import benchmark_frame, benchmark_of

        found = benchmark_of(self._invocation)
        return None if found is None else benchmark_frame(found)

    def verify(
        self,
        inputs: "Inputs | None" = None,
        *,
        reference: object = None,
        tolerance: float | None = None,
        on: str | None = None,
        reproducer: PathLike | bool = True,
    ) -> pd.DataFrame:
        """Check that the module gives the reference's answers, and find where a difference arises.

        The result is saved and exported with the analysis, as figures and never as tensors.

        Args:
            inputs: As for `measure`.
            reference: By default the model's own framework: ONNX Runtime or eager PyTorch. It may
                be another analysis, an ONNX or PyTorch model, a function of the inputs, or the
                saved outputs of `inputs`, as arrays or an `.npz`.
            tolerance: The error that a tensor may have, in place of the one that follows from the
                model's types.
            on: Another machine to run the module on, as for `measure`.
            reproducer: A folder for the first diverging dispatch and its real inputs, which are
                your data. By default it is a private temporary folder, and False writes none.

        Returns:
            A row for each tensor, in the order computed. Its `status` is "agrees", "diverges" where
            an error arises, "inherited", or "unmatched". `own_error` is what is left of `error`
            when both sides get the same inputs for that layer. In the frame's `attrs`, "passed" is
            the verdict on the outputs and the state, "summary" gives it in words, and "reproducer"
            is the folder, if one was written.

        Raises:
            InsightError: A dimension is unbound, either side cannot run, or the source is MLIR and
                there is no `reference`.

        Example:
            a = ii.analyze(demo.source()).at(dims={"sequence_length": 16})
            print(a.verify().attrs["summary"])
        """
        from iree_insight.output_folder import DIVERGENCE, require_writable
        from iree_insight.verify.reproducer import write_reproducer
        from iree_insight.verify.results import keep, verification_frame
        from iree_insight.verify.verification import verify

        is_number = isinstance(tolerance, int | float) and not isinstance(tolerance, bool)
        if tolerance is not None and not (is_number and 0 <= tolerance < math.inf):
            raise InsightError(f"tolerance must be a number of at least 0, not {tolerance!r:.80}.")
        chosen = None if isinstance(reproducer, bool) else reproducer
        if chosen is not None:
            require_writable(chosen, DIVERGENCE)
        with self._subject(inputs, None, on) as (subject, folder):
            result, values, diverging = verify(subject, _unwrapped(reference), tolerance, folder)
            invocation = subject.workload.invocation
            keep(invocation, result)
            table = verification_frame(invocation.program, result)
            table.attrs["reproducer"] = None
            try:
                if diverging and reproducer is not False:
                    written = write_reproducer(subject, diverging, values, result, chosen)
                    table.attrs["reproducer"] = str(written)
                    table.attrs["summary"] += f" {written} holds that dispatch, with your data."
            except InsightError as error:
                table.attrs["summary"] += f" There is no reproducer. {error}"
        return table

    def benchmark(
        self,
        inputs: "Inputs | None" = None,
        *,
        against: object = None,
        cores: int | None = None,
        on: str | None = None,
    ) -> pd.DataFrame:
        """Time the call in turns with a reference's, on the same cores and inputs, and by layer.

        The result is saved and exported with the analysis, and `findings` uses it.

        Args:
            inputs: As for `measure`.
            against: By default the model's own framework: ONNX Runtime or eager PyTorch. It may be
                "openvino", which gives only the whole call, another analysis, or an ONNX or
                PyTorch model.
            cores: As for `measure`.
            on: Another machine to run on, as for `measure`. Only an analysis can run there too.

        Returns:
            A row for each layer, or least group of layers that both sides keep apart, with the
            most time lost first. Layout changes and overhead have rows of their own. The frame's
            `attrs` has "call_s" and "reference_call_s", from runs with no profiler, and "summary".

        Raises:
            InsightError: A dimension is unbound, either side cannot run, or the source is MLIR and
                there is nothing to time it `against`.

        Example:
            a = ii.analyze(demo.source()).at(dims={"sequence_length": 16})
            a.benchmark(cores=1).head()
        """
        from iree_insight.verify.benchmark import benchmark
        from iree_insight.verify.results import benchmark_frame, keep

        with self._subject(inputs, cores, on) as (subject, folder):
            result = benchmark(subject, _unwrapped(against), folder)
            keep(subject.workload.invocation, result)
        return benchmark_frame(result)

    @contextlib.contextmanager
    def _subject(
        self, inputs: "Inputs | None", cores: int | None, on: str | None
    ) -> Iterator[tuple["Subject", Path]]:
        from iree_insight.experiment.runner import open_runner
        from iree_insight.experiment.workload import Workload
        from iree_insight.toolchain.process import scratch
        from iree_insight.verify.subject import Subject

        title = self._invocation.model.title
        with progress.shown(title), open_runner(on, cores) as runner, scratch() as folder:
            yield Subject(runner, Workload.of(self._invocation, inputs), folder), folder
        if self._widget is not None:
            self._widget._handler.handle({"edit": "open"})


def _unwrapped(reference: object) -> object:
    return reference._invocation if isinstance(reference, VerifyMethods) else reference
