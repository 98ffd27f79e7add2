"""One tensor by name, and the frames about all tensors' values."""

import difflib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pandas as pd
from msgspec.structs import replace

from iree_insight.errors import InsightError
from iree_insight.frames.constants import ConstantIndex, constant_index, is_rearranged
from iree_insight.frames.tables import frame
from iree_insight.model import parameter_values
from iree_insight.model.attachments import AttachmentKind
from iree_insight.model.compiled import CompiledModel
from iree_insight.program.schema import Constant, Expression, Weight
from iree_insight.program.types import TensorType, element_bits
from iree_insight.program.values import Facts, Wanted
from iree_insight.toolchain.jobs import run_job

if TYPE_CHECKING:
    from iree_insight.program.arrays import Array

_CACHED_BYTES = 16 << 20
_SMALL_BYTES = 64 << 10
_READ_TENSORS = "iree_insight.worker.jobs.values:read_tensors"
_ELEMENTS = AttachmentKind.of_job("tensor elements", 1, list[Any], _READ_TENSORS, saved=False)
_FACTS = AttachmentKind.of_job(
    "value statistics", 1, list[Facts | None], "iree_insight.worker.jobs.values:describe_tensors"
)
_Tensor = Constant | Expression | Weight


def true_type(stored: ConstantIndex, tensor: _Tensor) -> TensorType | None:
    """IREE's integers have no sign. The weight that a tensor holds may have had one."""
    program, kind = stored.program, tensor.type
    if isinstance(tensor, Constant) and tensor.expression is not None:
        tensor = program.expressions[tensor.expression]
    if isinstance(tensor, Expression):
        index = stored.root(tensor) if is_rearranged(tensor) else None
    else:
        index = tensor.weight if isinstance(tensor, Constant) else None
    if kind and index is not None and program.weights[index].type.dtype == f"u{kind.dtype}":
        return replace(kind, dtype=f"u{kind.dtype}")
    return kind


def _named(stored: ConstantIndex) -> Iterator[tuple[str, _Tensor]]:
    program = stored.program
    yield from zip(stored.expression_names, program.expressions, strict=True)
    yield from zip(stored.constant_names, program.constants, strict=True)
    yield from ((weight.name, weight) for weight in program.weights)


def _obstacle(tensor: _Tensor) -> str | None:
    if isinstance(tensor, Expression) and not tensor.folded:
        return f"is computed at start-up, not by the compiler: {tensor.reason}"
    if isinstance(tensor, Constant) and tensor.kind == "padding":
        return "is the room between tensors, not a tensor"
    if getattr(tensor, "parameter", False) or getattr(tensor, "kind", "") == "parameter":
        return (
            "is a parameter: its values are in an archive. Give that to `analyze` as `parameters`"
        )
    return None if tensor.digest else "has no values in the module"


def array(model: CompiledModel, name: str) -> "Array":
    from iree_insight.program.arrays import numpy_dtype

    stored = constant_index(model.program)
    tensor = next((tensor for known, tensor in _named(stored) if known == name), None)
    if tensor is None:
        close = difflib.get_close_matches(str(name), dict(_named(stored)), cutoff=0.5)
        hint = f"Did you mean {' or '.join(map(repr, close))}? " if close else ""
        raise InsightError(
            f"{model.title} has no constant {name!r}. {hint}"
            "The names are in `constants` and `const_eval`."
        )
    kind, obstacle = true_type(stored, tensor), _obstacle(tensor)
    if parameter := parameter_values.wanted(model, tensor, kind):
        return parameter_values.array(model, parameter)
    if obstacle or kind is None or kind.bytes is None:
        raise InsightError(f"{name} {obstacle or 'has no static size'}.")
    values = np.empty([size or 0 for size in kind.shape], numpy_dtype(kind.dtype))
    if values.size:
        wanted, small = Wanted(tensor.digest or "", kind), _small_tensors(stored)
        batch = small if wanted in small else [wanted]
        if kind.bytes <= _CACHED_BYTES:
            data = model.attachment(_ELEMENTS, batch)[batch.index(wanted)]
        else:  # A copy of so large a tensor would crowd the compiles out of the cache.
            [data] = msgspec.msgpack.decode(run_job(_READ_TENSORS, (model.request(), batch)))
        if isinstance(data, str):
            raise InsightError(f"Cannot read {name}: {data}")
        values.reshape(-1)[:] = np.frombuffer(data, values.dtype)  # A splat has one element.
    return values


def _small_tensors(stored: ConstantIndex) -> list[Wanted]:
    """These are fetched together, so that a look at one after another costs one compile."""
    found: dict[Wanted, None] = {}
    room = _CACHED_BYTES
    for _, tensor in _named(stored):
        kind = true_type(stored, tensor)
        if kind and not _obstacle(tensor) and 0 < (size := kind.bytes or 0) <= _SMALL_BYTES < room:
            found[Wanted(tensor.digest or "", kind)] = None
            room -= size
    return list(found)


def tensor_facts(
    model: CompiledModel,
) -> list[tuple[str, Constant, TensorType | None, Facts | None]]:
    """For each row of `constants`, in that order."""
    stored = constant_index(model.program)
    rows = [
        (name, constant, true_type(stored, constant))
        for name, constant in zip(stored.constant_names, model.program.constants, strict=True)
    ]
    rows.sort(key=lambda row: -(row[1].bytes or 0))
    wanted = {
        name: Wanted(constant.digest or "", kind)
        for name, constant, kind in rows
        if kind and kind.elements and not _obstacle(constant)
    }
    facts: list[Facts | None] = []
    if wanted:
        facts = model.attachment(_FACTS, [*wanted.values()])
    parameters = {
        name: parameter
        for name, constant, kind in rows
        if (parameter := parameter_values.wanted(model, constant, kind))
    }
    known = dict(zip(wanted, facts, strict=True))
    known |= zip(parameters, parameter_values.facts(model, [*parameters.values()]), strict=True)
    return [(*row, known.get(row[0])) for row in rows]


def statistics(model: CompiledModel) -> pd.DataFrame:
    columns = {
        "name": str,
        "dtype": str,
        "bytes": int,
        "min": float,
        "max": float,
        "zero_share": float,
        "non_finite": int,
        "duplicate_of": str,
        "narrowest_dtype": str,
        "narrowest_bytes": int,
    }
    first: dict[str, str] = {}
    rows = []
    for name, constant, kind, facts in tensor_facts(model):
        row: list[Any] = [name, kind and kind.dtype, constant.bytes]
        if kind and facts:
            original = first.setdefault(facts.content, name)
            packed = -(-(kind.elements or 0) * (element_bits(facts.narrowest) or 0) // 8)
            row += [facts.least, facts.most, facts.zeros, facts.non_finite]
            row += [None if original == name else original, facts.narrowest]
            row += [0 if constant.splat else packed]
        if constant.kind != "padding":
            rows.append(row + [None] * (len(columns) - len(row)))
    return frame(columns, rows)
