"""The methods of an analysis that need the weights themselves, and so the compiler again."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

import pandas as pd

from iree_insight.analysis import progress
from iree_insight.model import storage, values
from iree_insight.model.invocation import Invocation
from iree_insight.model.module_size import module_size
from iree_insight.model.narrowing import narrowed_recipe
from iree_insight.program.narrowing import FORMATS, checked_format

if TYPE_CHECKING:
    from iree_insight.experiment.workload import Inputs
    from iree_insight.program.arrays import Array
    from iree_insight.ui.core.widget import Dashboard


class WeightMethods:
    """Each compiles again in a child process, unless its answer is cached or was saved.

    The source must then be as it was when it was analysed, or they raise `InsightError`.
    """

    _invocation: Invocation
    _widget: "Dashboard | None"

    def _derived(self, invocation: Invocation) -> Self:
        raise NotImplementedError

    def constant(self, name: str) -> "Array":
        """Read one tensor's values.

        Args:
            name: A name from `constants` or `const_eval`, or that of a weight in the source model.

        Returns:
            A numpy array of the tensor's true dtype, through ml_dtypes where numpy lacks it.

        Raises:
            InsightError: The name is that of a parameter with no weight file, or of an expression
                left for run time.

        Example:
            a = ii.analyze(demo.source())
            a.constant("embeddings.token.weight").std()
        """
        with progress.shown(self._invocation.model.title):
            return values.array(self._invocation.model, name)

    def value_stats(self) -> pd.DataFrame:
        """Describe the values of each tensor in `constants`.

        Returns:
            A row for each tensor: its range, its share of zeros, the tensor that it duplicates, and
            the narrowest type that loses nothing. Those of a parameter with no weight file are NA.

        Example:
            ii.analyze(demo.source()).value_stats()
        """
        with progress.shown(self._invocation.model.title):
            return values.statistics(self._invocation.model)

    def with_weights(self, format: str, keep: str | Iterable[str] = ()) -> Self:
        """Compile the model with its weights stored in a narrower format.

        The weights of matmuls, convolutions and lookup tables stay narrow in the file and in
        memory. Kernels widen them as they read, so the arithmetic keeps the model's own type.

        Args:
            format: "f16", "bf16", "f8", "int4" or "int8".
            keep: Layers or weights to leave as they are, by name or by a pattern such as
                `"*/mlp/down"`. A layer stands for those below it too.

        Returns:
            A new analysis, with this one's flags, device, entry point and shapes.

        Raises:
            InsightError: A name in `keep` matches no weight, or the format cannot hold a weight.

        Example:
            a = ii.analyze(demo.source())
            a.with_weights("int8", keep="embeddings").summary
        """
        invocation = self._invocation
        recipe = narrowed_recipe(invocation.model, format, keep)
        with progress.shown(invocation.model.title):
            return self._derived(invocation.recompile(recipe))

    def storage_options(
        self,
        measure: bool | str | Iterable[str] = False,
        *,
        inputs: "Inputs | None" = None,
        cores: int | None = None,
        on: str | None = None,
    ) -> pd.DataFrame:
        """Work out what `with_weights` would save and lose in each format, and try it.

        Args:
            measure: The formats to try, or True for all. Each is compiled to the end, and runs
                beside the model as it is. The results are saved and exported with the analysis.
            inputs: As for `measure`. The outputs' error is taken on them.
            cores: As for `measure`.
            on: As for `measure`.

        Returns:
            A row for each format, with the total of constants and parameters, the memory needed,
            and the worst error of any weight. `stored_as` gives the tensors behind a row. A row
            that was `tried` has the compile's own sizes, `call_s`, `time_ratio` and `output_error`.
            Until then it says nothing of speed or of the outputs.

        Example:
            a = ii.analyze(demo.source()).at(dims={"sequence_length": 1})
            a.storage_options("int8")[["format", "total_mib", "time_ratio", "output_error"]]
        """
        from iree_insight.experiment.runner import open_runner
        from iree_insight.experiment.workload import Workload
        from iree_insight.findings.storage_options import storage_frame
        from iree_insight.findings.storage_trials import try_formats

        if isinstance(measure, bool):
            measure = FORMATS if measure else ()
        names = (
            [measure] if isinstance(measure, str) or not isinstance(measure, Iterable) else measure
        )
        formats, invocation = dict.fromkeys(map(checked_format, names)), self._invocation
        if inputs is not None:
            invocation = Workload.of(invocation, inputs).invocation
        with progress.shown(invocation.model.title):
            if formats:
                with open_runner(on, cores) as runner:
                    try_formats(invocation, formats, runner, inputs)
            options = storage_frame(invocation)
        if formats and self._widget is not None:
            self._widget._handler.handle({"edit": "open"})
        return options

    def stored_as(self, format: str) -> pd.DataFrame:
        """Work out each tensor's size and error in one storage format.

        Args:
            format: "f16", "bf16", "f8", "int4" or "int8".

        Returns:
            A row for each row of `constants`. Those that `with_weights` narrows are
            `converted`. `relative_error` is `max_error` over the tensor's largest magnitude.

        Example:
            ii.analyze(demo.source()).stored_as("f16")
        """
        with progress.shown(self._invocation.model.title):
            return storage.stored_as(self._invocation.model, format)

    def module_size(self) -> pd.DataFrame:
        """Finish the compile, and split the `.vmfb` into its parts.

        Returns:
            A row for each part. Their `bytes` add up to the size of the file.

        Example:
            ii.analyze(demo.source()).module_size()
        """
        with progress.shown(self._invocation.model.title):
            return module_size(self._invocation.model)
