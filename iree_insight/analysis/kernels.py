"""The methods of an analysis that follow a dispatch into its generated code."""

import pandas as pd

from iree_insight.analysis import progress
from iree_insight.cost.breakdown import breakdown_of
from iree_insight.frames.codegen import codegen_frame
from iree_insight.frames.tables import public
from iree_insight.model.codegen import kernel_codes, kernel_ir
from iree_insight.model.invocation import Invocation


class KernelMethods:
    """Each compiles further in child processes, unless its answer is cached or was saved."""

    _invocation: Invocation

    def codegen(self) -> pd.DataFrame:
        """Generate each kernel's code, and describe it. The target's hardware is not needed.

        Returns:
            A row for each kernel: its pipeline, tiles, code size, spills, vector use and, on a
            GPU, its registers and shared memory. What a back end does not tell is `pd.NA`. A
            kernel that IREE cannot compile has its `error`.

        Example:
            ii.analyze(demo.source()).codegen()[["symbol", "tile_sizes", "spills"]]
        """
        invocation = self._invocation
        with progress.shown(invocation.model.title):
            return public(codegen_frame(invocation.execution, kernel_codes(invocation.model)))

    def breakdown(self, command_id: int) -> pd.DataFrame:
        """Count the instructions that one run of a dispatch executes, by the op they came from.

        Args:
            command_id: A dispatch, from `commands`.

        Returns:
            A row for each op of the kernel's body, with its node of the model, and for each kind
            of overhead: loops, addresses, spills and calls. The counts are at the bound shapes,
            over all workgroups. Where the code cannot be followed, as on a GPU, they are `pd.NA`.
            Unless `attrs["exact"]` is true, `attrs["reason"]` says why not.

        Raises:
            InsightError: The command is no dispatch, or its kernel does not compile.

        Example:
            ii.analyze(demo.source()).at(dims={"sequence_length": 128}).breakdown(0)
        """
        with progress.shown(self._invocation.model.title):
            return breakdown_of(self._invocation, command_id).frame()

    def ir(self, command_id: int, stage: str = "dispatch") -> str:
        """Give the text of a dispatch's kernel at one stage of its compile.

        Args:
            command_id: A dispatch, from `commands`.
            stage: "dispatch" as it was formed, "configured" with its tile sizes, "vectorized",
                "llvm" for the optimised LLVM IR, or "asm". A linked kernel has "cpp" too.

        Returns:
            The text. For NVIDIA the assembly is PTX, and for Vulkan it is SPIR-V. It has
            the small weights that IREE inlined, which files and reports leave out.

        Raises:
            InsightError: The command is no dispatch, or its compile never reaches that stage.

        Example:
            print(ii.analyze(demo.source()).ir(0, "asm"))
        """
        model = self._invocation.model
        with progress.shown(model.title):
            return kernel_ir(model, command_id, stage)
