"""The values of external parameters, from the user's archives or from the source's own weights."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from iree_insight.model.attachments import AttachmentKind
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.parameters import (
    archives_for,
    checked_archives,
    narrowed_parts,
    needs_narrowing,
)
from iree_insight.program.schema import Constant, Expression, Weight
from iree_insight.program.types import TensorType
from iree_insight.program.values import Facts, WantedParameter
from iree_insight.toolchain import cache
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.request import Request

if TYPE_CHECKING:
    from iree_insight.program.arrays import Array


def wanted(
    model: CompiledModel, tensor: Constant | Expression | Weight, kind: TensorType | None
) -> WantedParameter | None:
    """None unless the tensor is a parameter, and some file is known to hold it."""
    if isinstance(tensor, Constant) and tensor.kind == "parameter":
        scope, key, is_the_sources = tensor.scope, tensor.symbol, tensor.weight is not None
    elif isinstance(tensor, Weight) and tensor.parameter:
        scope, _, key = (tensor.digest or "").removeprefix("parameter:").partition("::")
        is_the_sources = True
    else:
        return None
    archives = archives_for(scope, model.recipe.archives)
    is_held = archives or (is_the_sources and model.program.provenance.holds_weights)
    if not (is_held and kind and kind.elements):
        return None
    origin = narrowed_parts(model.program).get((scope, key))
    is_made = origin and (not archives or needs_narrowing(model.program, scope, archives))
    return WantedParameter(key, kind, archives, origin if is_made else None)


def array(model: CompiledModel, parameter: WantedParameter) -> "Array":
    from iree_insight.program.arrays import numpy_dtype

    payload = _source(model, [parameter]), parameter
    data = bytearray(run_job("iree_insight.worker.jobs.archives:read_parameter", payload))
    shape = [size or 0 for size in parameter.type.shape]
    return np.frombuffer(data, numpy_dtype(parameter.type.dtype)).reshape(shape)


def facts(model: CompiledModel, parameters: list[WantedParameter]) -> list[Facts | None]:
    return model.attachment(_FACTS, parameters) if parameters else []


def _source(model: CompiledModel, parameters: Sequence[WantedParameter]) -> Request | None:
    """The source, if it must be read. The archives are checked, as they may have changed."""
    checked_archives(model)
    return None if all(one.archives for one in parameters) else model.request()


def _described(model: CompiledModel, parameters: list[WantedParameter]) -> list[Facts | None]:
    source, job = (
        _source(model, parameters),
        "iree_insight.worker.jobs.archives:describe_parameters",
    )
    purpose = job, parameters, cache.code_digest("worker/**/*.py", "program/*.py")
    key = source.key(purpose) if source else cache.key(purpose)
    packed = cache.cached(key, lambda: (run_job(job, (source, parameters)), ()))
    return msgspec.msgpack.decode(packed, type=list[Facts | None])


_FACTS = AttachmentKind("parameter statistics", 1, list[Facts | None], _described)
