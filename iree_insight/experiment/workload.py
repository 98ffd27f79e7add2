"""What must be fast and right: a call of an entry point, with its shapes and its inputs."""

import contextlib
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from iree_insight.errors import InsightError
from iree_insight.experiment import made_up
from iree_insight.experiment.check import is_float
from iree_insight.experiment.runner import Argument, Call
from iree_insight.files import PathLike, require_file
from iree_insight.frames.summary import amounts
from iree_insight.model.invocation import Invocation
from iree_insight.output_folder import require_room_for
from iree_insight.program import schema
from iree_insight.program.arrays import Array, is_integer, numpy_dtype, stored_bytes
from iree_insight.program.types import TensorType, element_bits
from iree_insight.toolchain.archives import Parameters

Inputs = Sequence[Any] | Mapping[str, Any] | PathLike
# The sizes that another entry point is tried at, where the workload's own do not bind it.
_TRIAL_SIZES = (5, 8, 1, 64)


class Unbound(InsightError):
    """A call lacks a size or a value. `reason` says which, as a clause that names no remedy."""

    def __init__(self, names: Sequence[str]) -> None:
        wanted = f"run needs a value for {', '.join(names)}"
        super().__init__(f"A {wanted}. Bind it with at(...) or --at, pin it, or give inputs.")
        self.reason = f"a {wanted}"


@dataclass(frozen=True, eq=False)
class Workload:
    """`invocation` is wholly bound. `given` has the user's inputs by position, and the others are
    made up. `parameters` take the place of the model's own weight files. Among several calls, its
    time counts `weight` times."""

    invocation: Invocation
    given: Mapping[int, Array] = field(default_factory=dict)
    parameters: Parameters | None = None
    weight: float = 1

    @classmethod
    def of(
        cls,
        invocation: Invocation,
        inputs: Inputs | None = None,
        parameters: Parameters | None = None,
    ) -> "Workload":
        """The inputs bind the shapes and values. Raises if any is then still unbound."""
        entry = invocation.execution.entry
        if entry is None:
            raise InsightError(f"{invocation.model.title} has no public function to run.")
        given = _by_position(entry, inputs)
        return cls(_bound_to(invocation, entry, given), given, parameters)

    @property
    def entry(self) -> schema.Entry:
        entry = self.invocation.execution.entry
        assert entry is not None
        return entry

    @property
    def makes_up_inputs(self) -> bool:
        return any(
            n not in self.given for n, one in enumerate(self.entry.arguments) if one.is_tensor
        )

    @property
    def has_state(self) -> bool:
        return self.invocation.program.has_state

    @property
    def types(self) -> list[TensorType]:
        """Each argument's, at the bound sizes."""
        dims, found = self.invocation.binding.dims, []
        for argument in self.entry.arguments:
            if argument.type is None:
                raise InsightError(
                    f"Cannot make up {argument.name}: it is no tensor and no number."
                )
            axes = zip(argument.dims, argument.type.shape, strict=False)
            shape = tuple(dims[name] if name else size or 0 for name, size in axes)
            found.append(TensorType(argument.type.dtype, shape))
        return found

    def require_room(self, folder: Path) -> None:
        """Ask before the inputs are made, since they may be larger than memory too."""
        require_room_for(folder, sum(one.bytes or 0 for one in self.types))

    def inputs(self, style: made_up.Style = made_up.PLAIN) -> list[Array]:
        """A value for each argument."""
        values, maker = self.invocation.binding.values, made_up.InputMaker(self.invocation, style)
        found = []
        for position, (argument, kind) in enumerate(
            zip(self.entry.arguments, self.types, strict=True)
        ):
            if position in self.given:
                found.append(_converted(self.given[position], argument.name, kind.dtype))
            elif position in values or not argument.is_tensor:
                found.append(np.asarray(values.get(position, 1)).astype(numpy_dtype(kind.dtype)))
            else:
                found.append(maker.tensor(position, kind))
        return found

    def call(self, inputs: Sequence[Array], folder: Path, dtypes: Sequence[str] = ()) -> Call:
        """Writes each tensor to a file in the folder. `dtypes` are those of another compile."""
        arguments = []
        for position, (kind, values) in enumerate(zip(self.types, inputs, strict=True)):
            if dtypes and dtypes[position] != kind.dtype:
                kind = TensorType(dtypes[position], kind.shape)
                values = values.astype(numpy_dtype(kind.dtype))
            if not self.entry.arguments[position].is_tensor:
                arguments.append(Argument(str(self.invocation.binding.values.get(position, 1))))
                continue
            arguments.append(tensor_argument(values, kind.dtype, folder / f"input{position}.bin"))
        return Call(self.entry.name, arguments)

    def other_entry_points(self) -> dict[str, "Workload | None"]:
        """A call of each other public function. None is one for which no arguments are found."""
        functions = (name for name in self.invocation.model.functions if name != self.entry.name)
        return {name: self._call_of(name) for name in functions}

    def _call_of(self, function: str) -> "Workload | None":
        """A dimension keeps the size that one of its name has here."""
        other = self.invocation.at(function=function)
        entry = other.execution.entry
        if entry is None or any(one.type is None for one in entry.arguments):
            return None
        scalars = [one.name for one in entry.arguments if _is_whole_number(one)]
        shared = self.invocation.binding.dims
        for size in _TRIAL_SIZES:
            dims = {name: shared.get(name, size) for name in other.free_dims}
            with contextlib.suppress(InsightError):
                return Workload.of(other.at(dims=dims | dict.fromkeys(scalars, 1)))
        return None


def tensor_argument(values: Array, dtype: str, file: Path) -> Argument:
    """Writes the tensor to the file."""
    stored_bytes(values, dtype).tofile(file)
    kind = str(TensorType(dtype, values.shape))
    return Argument(re.sub(r"complex<f(\d+)>$", lambda part: f"cf{2 * int(part[1])}", kind), file)


def _is_scalar(argument: schema.Argument) -> bool:
    return argument.type is not None and not argument.type.shape


def _is_whole_number(argument: schema.Argument) -> bool:
    return _is_scalar(argument) and argument.type is not None and is_integer(argument.type.dtype)


def read_arrays(path: PathLike) -> dict[str, Array] | list[Array]:
    """Those of an `.npz`: by name, or by position if `numpy.savez` named them itself."""
    file = require_file(path)
    try:
        archive = np.load(file, allow_pickle=False)
        if isinstance(archive, np.ndarray):
            return [archive]
        with archive:
            arrays: dict[str, Array] = dict(archive)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise InsightError(
            f"{file} is not an .npz of plain arrays. Write one with numpy.savez."
        ) from None
    positional = [f"arr_{position}" for position in range(len(arrays))]
    return [arrays[name] for name in positional] if {*arrays} == {*positional} else arrays


def _by_position(entry: schema.Entry, inputs: Inputs | None) -> dict[int, Array]:
    """The inputs that the user gave. One that is left out, or None, will be made up."""
    names = [argument.name for argument in entry.arguments]
    if inputs is None:
        return {}
    if isinstance(inputs, str | os.PathLike):
        inputs = read_arrays(inputs)
    if isinstance(inputs, Mapping):
        if unknown := [name for name in inputs if name not in names]:
            raise InsightError(f"There is no input {unknown[0]!r}. The inputs are: {names}.")
        inputs = [inputs.get(name) for name in names]
    if not isinstance(inputs, list | tuple) or len(inputs) != len(names):
        raise InsightError(f"inputs must be a list with one value for each of {names}, or a dict.")
    try:
        return {i: np.asarray(value) for i, value in enumerate(inputs) if value is not None}
    except (TypeError, ValueError, RuntimeError) as error:
        raise InsightError(f"An input is not an array: {error}") from None


def _bound_to(
    invocation: Invocation, entry: schema.Entry, given: Mapping[int, Array]
) -> Invocation:
    tensors = [i for i, argument in enumerate(entry.arguments) if argument.is_tensor]
    shapes = [given[i].shape if i in given else None for i in tensors]
    values = {
        i: value.item() if value.size == 1 else value.tolist()
        for i, value in given.items()
        if _is_scalar(entry.arguments[i])
    }
    invocation = invocation.at(shapes=shapes).at(values=values)
    unknowns = (
        amount.unknown for amount in amounts(invocation.execution).values() if amount.unknown
    )
    missing = {name for name, size in invocation.dims.items() if size is None}
    missing |= {name for unknown in unknowns for name in unknown.names}
    if missing:
        raise Unbound(sorted(missing))
    return invocation


def _converted(array: Array, name: str, dtype: str) -> Array:
    wanted = numpy_dtype(dtype)
    if array.dtype.kind == "V" and array.dtype.name.startswith("void"):
        if array.dtype.itemsize == wanted.itemsize:  # That is how an .npz holds bf16.
            return array.view(wanted)
    elif is_integer(dtype):
        if array.dtype.kind not in "OSU" and not is_float(array):
            _require_range(array, name, dtype)
            return array.astype(wanted)
    elif array.dtype.kind not in ("OSU" if wanted.kind == "c" else "OSUc"):
        return array.astype(wanted)
    raise InsightError(f"{name} is of type {dtype}, and its input of {array.dtype}.")


def _require_range(array: Array, name: str, dtype: str) -> None:
    """IREE's integers have no sign, so a value may be given as signed or as unsigned."""
    bits = element_bits(dtype) or 64
    for value in map(int, (array.min(), array.max()) if array.size else ()):
        if not -(2 ** (bits - 1)) <= value < 2**bits:
            raise InsightError(f"{name} is of type {dtype}, which cannot hold its input's {value}.")
