"""The methods of an analysis that need the weights themselves, and so the compiler again."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd

from iree_insight.analysis import progress
from iree_insight.cost.devices import device_for
from iree_insight.model import values
from iree_insight.model.invocation import Invocation
from iree_insight.model.module_size import module_size
from iree_insight.model.narrowing import narrowed_recipe

if TYPE_CHECKING:
    from iree_insight.analysis.model import Analysis
    from iree_insight.program.arrays import Array


class WeightMethods:
    """Each compiles again in a child process, unless its answer is cached or was saved.

    The source must then be as it was when it was analysed, or they raise `InsightError`.
    """

    _invocation: Invocation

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

    def with_weights(self, format: str, keep: str | Iterable[str] = ()) -> "Analysis":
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
        from iree_insight.analysis.model import Analysis

        invocation = self._invocation
        recipe = narrowed_recipe(invocation.model, format, keep)
        with progress.shown(invocation.model.title):
            return Analysis(invocation.recompile(recipe))

    def storage_options(self) -> pd.DataFrame:
        """Work out what storing the weights as f16, bf16, f8, int4 or int8 would save and lose.

        Returns:
            A row for each format, with the total of constants and parameters, and the worst error
            of any tensor. `required_bytes` and `predicted_s` are estimates for the bound shapes and
            `device`. `stored_as` gives the tensors behind a row.

        Example:
            ii.analyze(demo.source()).storage_options()
        """
        from iree_insight.cost.storage import storage_effects

        invocation = self._invocation
        with progress.shown(invocation.model.title):
            options = values.storage_options(invocation.model)
        effects = storage_effects(invocation.execution, device_for(invocation), options["format"])
        return options.join(effects)

    def stored_as(self, format: str) -> pd.DataFrame:
        """Work out each tensor's size and error in one storage format.

        Args:
            format: "f16", "bf16", "f8", "int4" or "int8".

        Returns:
            A row for each row of `constants`. Only floating-point tensors that would shrink are
            converted. `relative_error` is `max_error` over the tensor's largest magnitude.

        Example:
            ii.analyze(demo.source()).stored_as("f16")
        """
        with progress.shown(self._invocation.model.title):
            return values.stored_as(self._invocation.model, format)

    def module_size(self) -> pd.DataFrame:
        """Finish the compile, and split the `.vmfb` into its parts.

        Returns:
            A row for each part. Their `bytes` add up to the size of the file.

        Example:
            ii.analyze(demo.source()).module_size()
        """
        with progress.shown(self._invocation.model.title):
            return module_size(self._invocation.model)
