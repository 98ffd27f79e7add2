"""What a module is judged against: a framework, another compile, a function or saved outputs."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from iree_insight.errors import InsightError, one_line
from iree_insight.experiment.workload import Workload, read_arrays
from iree_insight.model.invocation import Invocation
from iree_insight.program.arrays import Array
from iree_insight.program.references import Result, Setup
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.request import make_request
from iree_insight.verify.child import Child, open_child
from iree_insight.verify.subject import Subject


class Reference(NamedTuple):
    """`run` gives the results of some calls in a row. `walk` opens it to be run op by op.

    A function and saved outputs give one call alone, since their state cannot be reset.
    """

    title: Callable[[], str]
    run: Callable[[Sequence[Array], int], list[list[Result]]]
    walk: Callable[[Sequence[Array]], contextlib.AbstractContextManager[Child]] | None = None
    subject: Subject | None = None

    @property
    def shows_state(self) -> bool:
        return self.walk is not None


@contextlib.contextmanager
def open_reference(subject: Subject, given: object, folder: Path) -> Iterator[Reference]:
    if isinstance(given, Invocation):
        other = other_subject(subject, given, folder)
        yield _another_compile(other, title_of(other, subject))
    elif given is None or is_model(given):
        with open_child(framework_setup(subject, given)) as child:

            def run(inputs: Sequence[Array], calls: int) -> list[list[Result]]:
                child.give(inputs)
                return child.run(calls)

            @contextlib.contextmanager
            def walk(inputs: Sequence[Array]) -> Iterator[Child]:
                child.give(inputs)
                yield child

            yield Reference(lambda: child.title, run, walk)
    else:
        _require_real_weights(subject)
        yield _function(given, subject) if callable(given) else _saved_outputs(given, subject)


def other_subject(subject: Subject, other: Invocation, folder: Path) -> Subject:
    """The same call of another compile."""
    own = subject.workload
    if own.entry.name in other.model.functions:
        other = other.at(function=own.entry.name)
    theirs = other.execution.entry
    if theirs is not None and len(theirs.arguments) != len(own.entry.arguments):
        raise InsightError(
            f"{other.model.title} and {subject.model.title} take different numbers of arguments."
        )
    parameters = None if other.model.recipe.archives else own.parameters
    return Subject(subject.runner, Workload.of(other, own.inputs(), parameters), folder)


def framework_setup(subject: Subject, source: object = None, cores: int | None = None) -> Setup:
    """For the model's own framework, or for that of another `source`."""
    request = subject.model.request() if source is None else make_request(source)
    if request.format == "mlir":
        raise InsightError(
            f"{request.name} is MLIR, which has no framework to run it in. Give a reference: "
            "another analysis, the ONNX or PyTorch model that it came from, or for `verify`, a "
            "function or saved outputs."
        )
    if request.format == "onnx":
        _require_real_weights(subject)
        return Setup("onnx", request, cores=cores)
    function = subject.workload.entry.name
    is_replaced = subject.has_stand_ins or subject.model.recipe.archives
    weights = subject.source_weight_paths if is_replaced else {}
    return Setup("torch", request, parameters=weights, cores=cores, function=function)


def title_of(other: Subject, own: Subject) -> str:
    return "the other compile" if own.model.title == other.model.title else other.model.title


def _require_real_weights(subject: Subject) -> None:
    if subject.has_stand_ins:
        raise InsightError(
            f"{subject.model.title} has external parameters, and the reference has their real "
            "values. Give their files with parameters= or --parameters."
        )


def is_model(given: object) -> bool:
    if isinstance(given, str | os.PathLike):
        return Path(given).suffix.lower() in (".onnx", ".pt2")
    if isinstance(given, Mapping):
        return bool(given) and all(map(is_model, given.values()))
    return type(given).__name__ in ("ModelProto", "ExportedProgram")


def _another_compile(other: Subject, title: str) -> Reference:
    @contextlib.contextmanager
    def walk(inputs: Sequence[Array]) -> Iterator[Child]:
        with other.traced(other.converted(inputs), replacing=True) as (child, _):
            yield child

    return Reference(
        lambda: title, lambda inputs, calls: other.run(other.converted(inputs), calls), walk, other
    )


def _function(function: Callable[..., object], subject: Subject) -> Reference:
    """It is the user's own, so it runs here. A PyTorch module is given tensors."""
    torch, name = sys.modules.get("torch"), getattr(function, "__name__", type(function).__name__)
    title = "the function" if name == "<lambda>" else name

    def argument(values: Array, is_tensor: bool) -> Any:
        if not is_tensor:
            return values.item()
        if torch and isinstance(function, torch.nn.Module):
            data = torch.from_numpy(values.reshape(-1).view(np.uint8).copy())
            return data.view(getattr(torch, values.dtype.name)).reshape(values.shape)
        return values.copy()

    def run(inputs: Sequence[Array], calls: int) -> list[list[Result]]:
        kinds = (one.is_tensor for one in subject.workload.entry.arguments)
        arguments = [*map(argument, inputs, kinds)]
        try:
            outputs = function(*arguments)
        except Exception as error:  # It is the user's code, and may take other made-up inputs.
            cause = one_line(f"{type(error).__name__}: {error}")
            raise InsightError(f"The reference, {title}, raised {cause:.300}") from error
        return [_outputs(outputs)]

    return Reference(lambda: title, run)


def _saved_outputs(given: object, subject: Subject) -> Reference:
    if subject.workload.makes_up_inputs:
        raise InsightError(
            "Saved outputs can only be checked on the inputs that gave them. Give all of those too."
        )
    saved = read_arrays(given) if isinstance(given, str | os.PathLike) else given
    if isinstance(saved, Mapping) and subject.model.program.provenance.format == "onnx":
        packed = run_job("iree_insight.worker.jobs.reference:output_names", subject.model.request())
        if {*saved} == {*(names := msgspec.msgpack.decode(packed, type=list[str]))}:
            saved = {name: saved[name] for name in names}
    outputs = _outputs(saved)
    return Reference(lambda: "the saved outputs", lambda inputs, calls: [outputs])


def _outputs(value: Any, name: str = "") -> list[Result]:
    """Nested outputs, flattened as an export flattens them."""
    if isinstance(value, Mapping):
        return [one for key, part in value.items() for one in _outputs(part, str(key))]
    if isinstance(value, list | tuple):
        return [one for part in value for one in _outputs(part)]
    if value is None:
        return []
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if "bfloat16" in str(value.dtype) else value
    if (array := np.asarray(value)).dtype.kind in "OSU":
        raise InsightError(
            f"The reference gives a {type(value).__name__}, and arrays are needed. A reference is "
            "an analysis, an ONNX or PyTorch model, a function, arrays, or an .npz of them."
        )
    return [(name, "output", array)]
