"""Other configurations for the kernels that IREE's own choice cannot compile."""

import itertools
import re
from collections.abc import Iterator

from iree_insight.experiment.run import with_codegen_flags
from iree_insight.model.codegen import executables_of
from iree_insight.model.compiled import CompiledModel
from iree_insight.program.codegen import Executable
from iree_insight.toolchain.kernels.compile import compile_executable
from iree_insight.tuning.candidates import smaller
from iree_insight.tuning.tilings import tiling_of, with_tiling

_MOST_TRIES = 6


def configured(model: CompiledModel) -> tuple[Executable, ...]:
    """The executables as they reach code generation, with any substitute in place."""
    return executables_of(model, with_codegen_flags((), model.recipe.device)).variants


def finishing_flags(model: CompiledModel) -> tuple[str, ...]:
    return with_codegen_flags(model.program.provenance.flags, model.recipe.device)


def repairs(model: CompiledModel, log: str) -> dict[str, str]:
    """By executable. `log` is that of the compile which failed, and it names the kernels."""
    return dict(_repairs(model, {*re.findall(r"[\w$.]+", log)}))


def _repairs(model: CompiledModel, named: set[str]) -> Iterator[tuple[str, str]]:
    flags, executables = finishing_flags(model), configured(model)
    suspects = [one for one in executables if named.intersection(one.symbols)] or executables
    for one in suspects:
        tiling = tiling_of(one.text)
        if tiling is None or not compile_executable(one.text, one.backend, flags).error:
            continue
        for other in itertools.islice(smaller(tiling), _MOST_TRIES):
            text = with_tiling(one.text, other)
            if not compile_executable(text, one.backend, flags).error:
                yield one.name, text
                break
