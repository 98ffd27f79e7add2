"""The finished `.vmfb` of a compile."""

from pathlib import Path

import msgspec

from iree_insight.model.codegen import executables_of
from iree_insight.model.compile import compiling
from iree_insight.model.compiled import CompiledModel
from iree_insight.toolchain import cache
from iree_insight.toolchain.flags import merged
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.request import Request


def module_flags(model: CompiledModel) -> tuple[str, ...]:
    """The compile's flags, and those of its device that only code generation reads."""
    return merged(model.recipe.codegen_flags, model.program.provenance.flags)


def module_request(model: CompiledModel) -> Request:
    return msgspec.structs.replace(model.request(), flags=module_flags(model))


def tuned_executables(model: CompiledModel) -> dict[str, str]:
    """The text of each executable that has other tiles than IREE's, by its name."""
    if not (tilings := model.recipe.source.tilings):
        return {}
    variants = executables_of(model, model.recipe.codegen_flags).variants
    return {one.name: one.text for one in variants if one.name in tilings}


def build_module(model: CompiledModel, output: Path) -> None:
    """Finish the compile, and leave the `.vmfb` in `output`, which must not exist yet."""
    request = module_request(model)

    def make() -> list[str]:
        payload = request, tuned_executables(model), str(output)
        with compiling(request):
            reads = run_job("iree_insight.worker.jobs.module:write_module", payload)
        return msgspec.msgpack.decode(reads, type=list[str])

    cache.cached_file(request.key("module"), output, make, base=request.folder)
