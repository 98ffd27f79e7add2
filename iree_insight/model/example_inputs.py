"""The inputs that a PyTorch program was exported with. They are the user's data: none is saved."""

import msgspec
import numpy as np

from iree_insight.model.compiled import CompiledModel
from iree_insight.toolchain import cache
from iree_insight.toolchain.jobs import run_job

_JOB = "iree_insight.worker.jobs.torch_examples:read_examples"
_Examples = dict[int, tuple[str, tuple[int, ...], bytes]]


def example_inputs(model: CompiledModel, function: str = "main") -> dict[int, np.ndarray]:
    """By argument position. It lacks those that the source lacks, or that only code could read.

    Each has the shape that it was exported with, whatever is pinned or bound.
    """
    if model.program.provenance.format != "pt2" or function not in model.functions:
        return {}
    import ml_dtypes

    source = model.request().program(function)
    packed = cache.cached(source.key(_JOB), lambda: (run_job(_JOB, source, tool="PyTorch"), ()))
    return {
        position: np.frombuffer(bytearray(data), kind).reshape(shape)
        for position, (name, shape, data) in msgspec.msgpack.decode(packed, type=_Examples).items()
        if (kind := getattr(np, name, None) or getattr(ml_dtypes, name, None))
    }
