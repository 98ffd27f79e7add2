"""A PyTorch export, run eagerly: its own graph, with none of the import's decompositions."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.fx import Interpreter, Node

from iree_insight.errors import InsightError
from iree_insight.program.arrays import Array
from iree_insight.program.references import Result, Step, Timed, argument_key, node_key
from iree_insight.toolchain.request import Request
from iree_insight.worker.importers.torch_file import TorchFile
from iree_insight.worker.importers.torch_loading import load, read_tensor
from iree_insight.worker.importers.torch_mlir import origins_of_nodes
from iree_insight.worker.importers.torch_model import import_torch
from iree_insight.worker.jobs.archives import parameter_bytes
from iree_insight.worker.references import parts
from iree_insight.worker.references.reference import Reference, Visit, require_inputs, visit_parts
from iree_insight.worker.torch_compat import is_fake, version_of

_LAYOUT_OPS = ("view", "reshape", "permute", "transpose", "t", "contiguous", "expand", "unsqueeze")
_LABEL = "node "


class TorchReference(Reference):
    """The program of one entry point. `archives` hold weights to use in place of its own."""

    title = "PyTorch"

    def __init__(
        self, source: Request, function: str, archives: Sequence[str], cores: int | None
    ) -> None:
        if cores:
            torch.set_num_threads(cores)
        torch.set_grad_enabled(False)
        self._file, self._archives = TorchFile(source.program(function)), archives
        self._shared_keys = import_torch(source).entries[function].keys if source.others else {}
        self._program, self._stored, _ = load(self._file)
        self._origins = origins_of_nodes(self._program)
        self._inputs = [
            spec.arg.name
            for spec in self._program.graph_signature.input_specs
            if spec.kind is InputKind.USER_INPUT and not isinstance(spec.arg, ConstantArgument)
        ]
        self._arguments: dict[str, Any] = {}
        self._versions: dict[str, int] = {}
        self._given: list[tuple[torch.Tensor, Array]] = []

    def run(self, calls: int) -> list[list[Result]]:
        self._reset()
        found: list[list[Result]] = []
        for _ in range(calls):
            for tensor, given in self._given:  # The call before may have written to it.
                if version_of(tensor) and found:
                    tensor.copy_(_tensor(given, tensor.dtype))
            found.append(self._results(self.call()))
        return found

    def call(self) -> Sequence[Any]:
        if not self._arguments:
            self._reset()
        try:
            found: Sequence[Any] = self._program.graph_module(*self._arguments.values())
        except (RuntimeError, IndexError) as error:
            raise _cannot_run(self._file.name, error) from None
        return found

    def walk(self, visit: Visit) -> list[Result]:
        self._reset()
        specs = self._program.graph_signature.input_specs
        varying = {one.arg.name for one in specs if one.kind is not InputKind.PARAMETER}

        def run(node: Node, arguments: Sequence[Any], compute: Callable[[], Any]) -> Any:
            value = compute()
            varies = not varying.isdisjoint(one.name for one in node.all_input_nodes)
            varying.update([node.name] if varies else [])
            if not isinstance(value, torch.Tensor):
                return value
            step = Step(node.name, self._keys(node), tuple(value.shape))
            step = step if varies else step._replace(role="constant")
            visit_parts(visit, step, _parts(_op_name(node), arguments, value))
            if (forced := visit(step, lambda: _array(value))) is None:
                return value
            writes = getattr(getattr(node.target, "_schema", None), "is_mutable", False)
            return (value if writes else value.clone()).copy_(_tensor(forced, value.dtype))

        return self._results(self._interpret(run))

    def profile(self, calls: int) -> list[Timed]:
        def run(node: Node, arguments: Sequence[Any], compute: Callable[[], Any]) -> Any:
            with torch.autograd.profiler.record_function(_LABEL + node.name):
                return compute()

        self.call()
        with torch.autograd.profiler.profile() as profiler:
            for _ in range(calls):
                self._interpret(run)
        durations = defaultdict(list)
        for event in profiler.function_events:
            if event.name.startswith(_LABEL):  # Its own time is the interpreter's.
                inside_us = sum(child.cpu_time_total for child in event.cpu_children)
                durations[event.name.removeprefix(_LABEL)].append(inside_us / 1e6)
        found = []
        for node in (node for node in self._program.graph.nodes if durations[node.name]):
            op = _op_name(node)
            layer = next((one.layer for one in self._origins[node.name]), None)
            seconds = statistics.median(durations[node.name])
            found.append(Timed(op, self._keys(node), seconds, op in _LAYOUT_OPS, layer))
        return found

    def _interpret(
        self, run: Callable[[Node, Sequence[Any], Callable[[], Any]], Any]
    ) -> Sequence[Any]:
        class Stepper(Interpreter):  # type: ignore[misc]
            def run_node(self, node: Node) -> Any:
                compute = super().run_node
                if node.op != "call_function":
                    return compute(node)
                return run(node, self.fetch_args_kwargs_from_env(node)[0], lambda: compute(node))

        stepper = Stepper(self._program.graph_module)
        try:
            found: Sequence[Any] = stepper.run(
                *self._arguments.values(), enable_io_processing=False
            )
        except (RuntimeError, IndexError) as error:
            raise _cannot_run(self._file.name, error) from None
        return found

    def _keys(self, node: Node) -> tuple[str, ...]:
        return tuple(map(node_key, self._origins[node.name]))

    def _reset(self) -> None:
        """Gives the graph's arguments their first values. Only a written weight is read again."""
        require_inputs(self._file.name, len(self._inputs), self.inputs)
        nodes = {node.name: node for node in self._program.graph.find_nodes(op="placeholder")}
        inputs, written, self._given = iter(self.inputs), self._written(), []
        for spec in self._program.graph_signature.input_specs:
            name, example = spec.arg.name, nodes[spec.arg.name].meta.get("val")
            if isinstance(spec.arg, ConstantArgument):
                self._arguments[name] = spec.arg.value
            elif spec.kind is InputKind.USER_INPUT:
                given = next(inputs)
                is_tensor = isinstance(example, torch.Tensor)
                self._arguments[name] = _tensor(given, example.dtype) if is_tensor else given.item()
                self._given += [(self._arguments[name], given)] if is_tensor else []
            elif name not in self._arguments or name in written:
                self._arguments[name] = self._weight(spec.target, example)
        tensors = (item for item in self._arguments.items() if isinstance(item[1], torch.Tensor))
        self._versions = {name: version_of(tensor) for name, tensor in tensors}

    def _written(self) -> set[str]:
        return {
            name for name, n in self._versions.items() if version_of(self._arguments[name]) != n
        }

    def _weight(self, target: str, example: torch.Tensor) -> torch.Tensor:
        """Tied weights are in an archive under the first of their names."""
        place = self._stored.get(target)
        names = [name for name, other in self._stored.items() if other == place] or [target]
        found = (parameter_bytes(self._archives, self._shared_keys.get(one, one)) for one in names)
        if (data := next((one for one in found if one is not None), None)) is not None:
            return torch.frombuffer(bytearray(data), dtype=example.dtype).reshape(example.shape)
        if place:
            return read_tensor(self._file, place, example.dtype)
        held: Mapping[str, torch.Tensor] = {**self._program.state_dict, **self._program.constants}
        if is_fake(held[target]):  # IREE loads no parameter that it has no use for.
            return torch.zeros(example.shape, dtype=example.dtype)
        return held[target].detach().clone()

    def _results(self, values: Sequence[Any]) -> list[Result]:
        """A graph either writes its state in place, or returns the new values."""
        signature = self._program.graph_signature
        targets = {spec.arg.name: spec.target or spec.arg.name for spec in signature.input_specs}
        arguments = {target: self._arguments[name] for name, target in targets.items()}
        outputs = []
        for spec, value in zip(signature.output_specs, values, strict=True):
            if spec.kind is not OutputKind.USER_OUTPUT:
                if spec.target in arguments:
                    arguments[spec.target].copy_(value)
            elif value is not None:
                outputs.append(_array(torch.as_tensor(value)))
        targets = {name: self._shared_keys.get(one, one) for name, one in targets.items()}
        targets |= {name: argument_key(n) for n, name in enumerate(self._inputs)}
        state = {targets[name]: _array(self._arguments[name]) for name in sorted(self._written())}
        found: list[Result] = [(f"output {n}", "output", one) for n, one in enumerate(outputs)]
        return found + [(name, "state", one) for name, one in state.items()]


def _op_name(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def _parts(op: str, arguments: Sequence[Any], result: torch.Tensor) -> Iterable[parts.Part]:
    def operand(tensor: torch.Tensor) -> parts.Operand:
        return parts.Operand(tuple(tensor.shape), lambda: _array(tensor))

    if not result.numel() or not result.dim():
        return ()
    match op, arguments:
        case "layer_norm" | "rms_norm", (x, shape, *_):
            return parts.of_normalization(operand(x), x.numel() // math.prod(shape))
        case "group_norm", (x, groups, *_):
            return parts.of_normalization(operand(x), x.shape[0] * groups)
        case "instance_norm", (x, *_):
            return parts.of_normalization(operand(x), math.prod(x.shape[:2]))
        case "mean" | "adaptive_avg_pool2d", (x, *_):
            return parts.of_mean(operand(x), operand(result))
        case "softmax" | "_softmax" | "log_softmax" | "_log_softmax", (x, axis, *_):
            return parts.of_softmax(operand(x), axis)
        case ("linear", (_, _, torch.Tensor() as bias)) | ("addmm", (bias, *_)):
            return parts.of_product(operand(result), operand(bias), -1)
        case _, (_, _, torch.Tensor() as bias, *_) if op.startswith("conv"):
            return parts.of_product(operand(result), operand(bias), 1)
    return ()


def _cannot_run(name: str, error: Exception) -> InsightError:
    cause = str(error).strip().partition("\n")[0][:300]
    return InsightError(f"PyTorch cannot run {name} on these inputs: {cause}", log=str(error))


def _numpy_dtype(dtype: torch.dtype) -> "np.dtype[Any]":
    name = str(dtype).removeprefix("torch.")
    found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name, name))
    return found


def _array(tensor: torch.Tensor) -> Array:
    """A copy. numpy and torch share only the common types, so it goes through bytes."""
    data = tensor.detach().resolve_conj().contiguous().reshape(-1).view(torch.uint8).numpy()
    found: Array = data.view(_numpy_dtype(tensor.dtype)).reshape(tensor.shape).copy()
    return found


def _tensor(array: Array, dtype: torch.dtype) -> torch.Tensor:
    data = np.array(array, order="C").astype(_numpy_dtype(dtype)).reshape(-1).view(np.uint8)
    return torch.from_numpy(data).view(dtype).reshape(array.shape).clone()
