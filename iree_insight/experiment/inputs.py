"""The arguments and parameters of a measured call: the user's, or else made up."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from iree_insight.errors import InsightError
from iree_insight.frames.summary import amounts
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.invocation import Invocation
from iree_insight.model.parameters import files_by_scope, scopes_of, write_own_archive
from iree_insight.program.arrays import is_integer, numpy_dtype
from iree_insight.program.schema import Argument, Constant, Entry, Program
from iree_insight.program.types import element_bits
from iree_insight.toolchain.archives import Parameters
from iree_insight.toolchain.jobs import run_job

Inputs = Sequence[Any] | Mapping[str, Any]
STAND_INS = "stand-ins"


def by_position(entry: Entry, inputs: Inputs | None) -> dict[int, Any]:
    """The inputs that the user gave. One that is left out, or None, will be made up."""
    names = [argument.name for argument in entry.arguments]
    if inputs is None:
        return {}
    if isinstance(inputs, Mapping):
        if unknown := [name for name in inputs if name not in names]:
            raise InsightError(f"There is no input {unknown[0]!r}. The inputs are: {names}.")
        inputs = [inputs.get(name) for name in names]
    if not isinstance(inputs, list | tuple) or len(inputs) != len(names):
        raise InsightError(f"inputs must be a list with one value for each of {names}, or a dict.")
    try:
        return {i: np.asarray(value) for i, value in enumerate(inputs) if value is not None}
    except (TypeError, ValueError) as error:
        raise InsightError(f"An input is not an array: {error}") from None


def bound_to(invocation: Invocation, entry: Entry, given: Mapping[int, Any]) -> Invocation:
    """The invocation with the shapes and values of these inputs, which must bind everything."""
    tensors = {i for i, argument in enumerate(entry.arguments) if argument.is_tensor}
    shapes = [np.shape(given[i]) if i in given else None for i in sorted(tensors)]
    scalars = {
        i for i, argument in enumerate(entry.arguments) if argument.type and not argument.type.shape
    }
    values = {
        i: value.item() if value.size == 1 else value.tolist()
        for i, value in given.items()
        if i in scalars
    }
    invocation = invocation.at(shapes=shapes).at(values=values)
    unknowns = (
        amount.unknown for amount in amounts(invocation.execution).values() if amount.unknown
    )
    missing = {name for name, size in invocation.dims.items() if size is None}
    missing |= {name for unknown in unknowns for name in unknown.names}
    if missing:
        raise InsightError(
            f"A run needs a value for {', '.join(sorted(missing))}. Bind it with at(...) or --at, "
            "or give inputs."
        )
    return invocation


def input_flags(
    invocation: Invocation,
    entry: Entry,
    given: Mapping[int, Any],
    folder: Path,
    *,
    varied: bool = False,
) -> list[str]:
    """With `varied`, a tensor of indices is made up of 0 and 1, so that its rows differ."""
    random = np.random.default_rng(0)
    flags = []
    for position, argument in enumerate(entry.arguments):
        if argument.type is None:
            raise InsightError(f"Cannot make up {argument.name}: it is no tensor and no number.")
        if not argument.is_tensor:
            flags.append(f"--input={invocation.binding.values.get(position, 1)}")
            continue
        axes = zip(argument.dims, argument.type.shape, strict=True)
        shape = [invocation.binding.dims[name] if name else size or 0 for name, size in axes]
        dtype = argument.type.dtype
        if position in given:
            values = _converted(given[position], argument, dtype)
        elif position in invocation.binding.values:
            values = np.asarray(invocation.binding.values[position]).astype(numpy_dtype(dtype))
        else:
            values = _made_up(argument, dtype, shape, invocation.program, random)
            if varied and values.size > 1 and not values.any():
                values = random.integers(0, 2, shape).astype(values.dtype)
        file = folder / f"input{position}.bin"
        _stored(values, dtype).tofile(file)
        spelled = re.sub(r"^complex<f(\d+)>$", lambda part: f"cf{2 * int(part[1])}", dtype)
        flags.append(f"--input={'x'.join([*map(str, shape), spelled])}=@{file}")
    return flags


def _converted(value: Any, argument: Argument, dtype: str) -> np.ndarray:
    array, wanted = np.asarray(value), numpy_dtype(dtype)
    if array.dtype.kind in "OSU" or (is_integer(dtype) and array.dtype.kind in "fc"):
        raise InsightError(f"{argument.name} is of type {dtype}, and its input of {array.dtype}.")
    return array.astype(wanted)


def _made_up(
    argument: Argument, dtype: str, shape: list[int], program: Program, random: np.random.Generator
) -> np.ndarray:
    """Floats are positive, for logarithms and roots. Integers are 0 if they might be indices."""
    wanted = numpy_dtype(dtype)
    if not is_integer(dtype):
        return random.uniform(0.25, 1, shape).astype(wanted)
    if dtype == "i1" or re.search("mask|len", argument.name, re.I):
        return np.ones(shape, wanted)
    indexes = any(sync.cause == "readback" for sync in program.syncs) or any(
        kernel.opaque or any(op.kind in ("gather", "scatter", "other") for op in kernel.tensor_ops)
        for kernel in program.kernels
    )
    return np.zeros(shape, wanted) if indexes else random.integers(1, 4, shape).astype(wanted)


def _stored(values: np.ndarray, dtype: str) -> np.ndarray:
    """The bytes as IREE holds them: 2- and 4-bit elements are packed, the first one lowest."""
    raw = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    bits = element_bits(dtype) or 0
    if bits not in (2, 4):
        return raw
    each = np.unpackbits(raw[:, None], axis=1, count=bits, bitorder="little")
    return np.packbits(each, bitorder="little")


def parameter_flags(model: CompiledModel, parameters: Parameters | None, folder: Path) -> list[str]:
    """These archives, or else the model's, or the source's own weights, or else stand-ins."""
    files = files_by_scope(model, parameters)
    if not files and parameters is None:
        files = write_own_archive(model, folder)
    stand_ins = {}
    for index, (scope, constants) in enumerate(scopes_of(model.program).items()):
        if scope not in files:
            files[scope] = [file := str(folder / f"{STAND_INS}{index}.irpa")]
            stand_ins[file] = [(c.symbol, c.bytes or 0, _filler(c)) for c in constants]
    if stand_ins:
        run_job("iree_insight.worker.jobs.archives:write_splat_archives", stand_ins)
    return [
        f"--parameters={scope}={file}" if scope else f"--parameters={file}"
        for scope, paths in files.items()
        for file in paths
    ]


def _filler(constant: Constant) -> int:
    """A byte that repeats into a small, normal number. Wide integers may be indices: they get 0."""
    dtype = constant.type.dtype if constant.type else "f32"
    if not dtype.startswith(("f", "bf", "complex")):
        return 1 if (element_bits(dtype) or 0) <= 8 else 0
    return (
        {8: 0x10, 16: 0x20, 64: 0x3F}.get(element_bits(dtype) or 0, 0x3C)
        if dtype != "bf16"
        else 0x3C
    )
