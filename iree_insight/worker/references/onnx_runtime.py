"""An ONNX model in ONNX Runtime, or in `onnx`'s own evaluator where that is missing or fails."""

import contextlib
import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from iree_insight.errors import InsightError
from iree_insight.program.references import Result, Step, Timed
from iree_insight.toolchain import versions
from iree_insight.toolchain.request import Request
from iree_insight.worker.importers.onnx_functions import inline_functions
from iree_insight.worker.importers.onnx_model import load_model, name_nodes, named_inputs
from iree_insight.worker.importers.onnx_nodes import all_nodes, failure
from iree_insight.worker.readers.origins import layer_of_node
from iree_insight.worker.references import parts
from iree_insight.worker.references.reference import Reference, Visit, require_inputs, visit_parts

_NEWEST_IR_VERSION = 10
_LAYOUT_OPS = ("ReorderInput", "ReorderOutput", "Transpose", "Reshape", "Squeeze", "Unsqueeze")
# What the runtime adds to the name of a tensor, to name the node that now gives it in blocks.
_BLOCKED = ("_bn_nchwc", "_nchwc")

Session = Any
"""Either kind has `run(None, feed)`."""


class OnnxReference(Reference):
    def __init__(self, source: Request, cores: int | None, folder: Path) -> None:
        model = load_model(source)
        self._model = inline_functions(model, source.name) if model.functions else model
        name_nodes(self._model)
        self._source, self._cores, self._folder = source, cores, folder
        self._names = [name for name, _ in named_inputs(self._model.graph)]
        self._has_runtime = versions.is_importable("onnxruntime")
        self.title = "ONNX Runtime" if self._has_runtime else "ONNX's reference evaluator"
        self._whole: Session | None = None
        self._nodes: dict[bytes, Session] = {}

    def run(self, calls: int) -> list[list[Result]]:
        """A model that the runtime refuses as a whole may still run node by node."""
        if self._has_runtime:
            with contextlib.suppress(Exception):  # The runtime's errors share no base class.
                session = self._session(self._model, exact=True)
                return [self._results(session.run(None, self._feed()))] * calls
        return [self.walk(lambda step, read: None)] * calls

    def call(self) -> object:
        self._whole = self._whole or self._timed_session()
        return self._whole.run(None, self._feed())

    def walk(self, visit: Visit) -> list[Result]:
        graph, values = self._model.graph, self._feed()
        weights = {one.name: one for one in graph.initializer}
        reads = [_reads(node) for node in graph.node]
        uses = Counter(name for names in (*reads, [o.name for o in graph.output]) for name in names)
        varying = set(values)

        def value_of(name: str) -> Any:
            if name in values:
                return values[name]
            return numpy_helper.to_array(weights[name], str(self._source.folder))

        for node, names in zip(graph.node, reads, strict=True):
            operands = {name: value_of(name) for name in names}
            results = self._run_node(node, operands)
            varies = node.op_type not in ("Shape", "Size") and not varying.isdisjoint(names)
            varying.update(node.output if varies else ())
            for name, value in zip(filter(None, node.output), results, strict=False):
                values[name] = value
                if isinstance(value, np.ndarray) and value.dtype.kind not in "OUS":
                    step = Step(name, (node.name,), value.shape)
                    if name == node.output[0]:
                        visit_parts(visit, step, _parts(node, operands, value))
                    forced = visit(
                        step if varies else step._replace(role="constant"), _giving(value)
                    )
                    values[name] = value if forced is None else forced
            uses.subtract(names)
            for name in (name for name in (*names, *node.output) if not uses[name]):
                values.pop(name, None)
        return self._results([value_of(one.name) for one in graph.output])

    def profile(self, calls: int) -> list[Timed]:
        optimized = self._folder / "optimized.onnx"
        session = self._timed_session(optimized)
        for _ in range(calls + 1):
            session.run(None, self._feed())
        durations = defaultdict(list)
        for event in json.loads(Path(session.end_profiling()).read_text("utf-8")):
            if event.get("cat") == "Node" and event["name"].endswith("_kernel_time"):
                durations[event["name"].removesuffix("_kernel_time")].append(event["dur"] / 1e6)
        producers = {out: node.name for node in self._model.graph.node for out in node.output}
        names, found = set(producers.values()), []
        for node in onnx.load(optimized, load_external_data=False).graph.node:
            if seconds := durations[node.name][1:]:
                nodes = _stands_for(node, producers, names)
                layer = "/".join(layer_of_node(nodes[0])) if nodes else None
                is_layout = node.op_type in _LAYOUT_OPS
                timed = Timed(node.op_type, nodes, statistics.median(seconds), is_layout, layer)
                found.append(timed)
        return found

    def _feed(self) -> dict[str, Any]:
        """IREE's integers have no sign, so each input gets the type that the model declares."""
        require_inputs(self._source.name, len(self._names), self.inputs)
        declared = {one.name: one.type.tensor_type.elem_type for one in self._model.graph.input}
        return {
            name: values.astype(helper.tensor_dtype_to_np_dtype(declared[name]), copy=False)
            for name, values in zip(self._names, self.inputs, strict=True)
        }

    def _results(self, values: Sequence[Any]) -> list[Result]:
        pairs = zip(self._model.graph.output, values, strict=True)
        return [(output.name, "output", np.asarray(value)) for output, value in pairs]

    def _timed_session(self, optimized: Path | None = None) -> Session:
        if not self._has_runtime:
            raise InsightError("Timing an ONNX model needs pip install 'iree-insight[onnxruntime]'")
        try:
            return self._session(self._model, optimized=optimized)
        except Exception as error:
            raise failure(f"ONNX Runtime cannot load {self._source.name}", error) from None

    def _session(
        self, model: onnx.ModelProto, *, exact: bool = False, optimized: Path | None = None
    ) -> Session:
        """With `optimized`, it is profiled, and the graph that it runs is written there."""
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1 if exact else self._cores or 0
        settings = {
            "model_external_initializers_file_folder_path": str(self._source.folder),
            "force_spinning_stop": "1",  # Its threads would spin on through IREE's turn.
        }
        if exact:  # Its fastest int8 kernels saturate on a CPU with no dot-product instructions.
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            settings["x64quantprecision"] = "1"
        if optimized:
            options.enable_profiling, options.optimized_model_filepath = True, str(optimized)
            options.profile_file_prefix = str(self._folder / "profile")
            settings["optimized_model_external_initializers_file_name"] = "optimized.data"
        for key, value in settings.items():
            options.add_session_config_entry(f"session.{key}", value)
        for name, size in self._source.pin.items():
            options.add_free_dimension_override_by_name(name, size)
        providers = ["CPUExecutionProvider"]
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers)

    def _run_node(self, node: onnx.NodeProto, feed: Mapping[str, Any]) -> Sequence[Any]:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            return [numpy_helper.to_array(node.attribute[0].t, str(self._source.folder))]
        model, feed = self._alone(node, feed)
        if self._has_runtime and not _may_saturate(node):
            with contextlib.suppress(Exception):
                if (key := model.SerializeToString()) not in self._nodes:
                    self._nodes[key] = self._session(model, exact=True)
                return list(self._nodes[key].run(None, feed))
        try:
            with np.errstate(all="ignore"):
                found = ReferenceEvaluator(model).run(None, dict(feed))
        except Exception as error:  # The evaluator raises whatever numpy does.
            raise failure(f"{self.title} cannot run the node {node.name!r}", error) from None
        return [one if isinstance(one, list) else np.asarray(one) for one in found]

    def _alone(
        self, node: onnx.NodeProto, feed: Mapping[str, Any]
    ) -> tuple[onnx.ModelProto, Mapping[str, Any]]:
        """A model of one node. Its tensors are numbered, so that alike nodes share a session."""
        copy = onnx.NodeProto()
        copy.CopyFrom(node)
        if not any(one.HasField("g") for one in node.attribute):  # A subgraph reads them by name.
            numbered = {name: f"t{n}" for n, name in enumerate([*feed, *node.output]) if name}
            copy.input[:], copy.output[:] = (
                [numbered.get(name, "") for name in names] for names in (node.input, node.output)
            )
            copy.name, copy.doc_string = "", ""
            copy.ClearField("metadata_props")
            feed = {numbered[name]: value for name, value in feed.items()}
        outputs = [helper.make_empty_tensor_value_info(name) for name in copy.output if name]
        graph = helper.make_graph([copy], "node", [*map(_declared, feed, feed.values())], outputs)
        version = min(self._model.ir_version, _NEWEST_IR_VERSION)
        opsets = self._model.opset_import
        return helper.make_model(graph, opset_imports=opsets, ir_version=version), feed


def _giving(value: np.ndarray) -> Callable[[], np.ndarray]:
    return lambda: value


def _parts(
    node: onnx.NodeProto, operands: Mapping[str, Any], value: np.ndarray
) -> Iterable[parts.Part]:
    def operand(values: Any) -> parts.Operand | None:
        return parts.Operand(values.shape, _giving(values)) if hasattr(values, "shape") else None

    given = {one.name: one.i for one in node.attribute}
    result = parts.Operand(value.shape, _giving(value))
    match node.op_type, [operand(operands.get(name)) for name in node.input]:
        case _ if not (value.size and value.ndim):
            return ()
        case "LayerNormalization" | "RMSNormalization", [parts.Operand() as x, *_]:
            return parts.of_normalization(x, math.prod(x.shape[: given.get("axis", -1)]))
        case "InstanceNormalization", [parts.Operand() as x, *_]:
            return parts.of_normalization(x, math.prod(x.shape[:2]))
        case "ReduceMean" | "GlobalAveragePool", [parts.Operand() as x, *_]:
            return parts.of_mean(x, result)
        case "Softmax" | "LogSoftmax", [parts.Operand() as x]:
            return parts.of_softmax(x, given.get("axis", -1))
        case "Gemm" | "Conv" | "ConvTranspose", [_, _, parts.Operand() as bias]:
            return parts.of_product(result, bias, 1)
        case "DynamicQuantizeLinear", [parts.Operand() as x]:
            return parts.of_quantization(x)
        case "MatMulInteger", [a, b, *zeros]:
            return [
                part
                for name, x, zero in zip("AB", (a, b), zeros, strict=False)
                if x and zero and zero.shape in ((), (1,), x.shape[-1:])
                for part in parts.of_zero_point(name, x, zero)
            ]
    return ()


def _may_saturate(node: onnx.NodeProto) -> bool:
    """On a CPU with no dot-product instructions, the runtime sums pairs of these in 16 bits."""
    return node.op_type in ("MatMulInteger", "QLinearMatMul")


def _reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs read from outside."""
    names = [*node.input]
    for graph in (one.g for one in node.attribute if one.HasField("g")):
        own = {one.name for one in (*graph.input, *graph.initializer)}
        own |= {name for inner in all_nodes(graph) for name in inner.output}
        inner_reads = (name for inner in graph.node for name in _reads(inner))
        names += [
            name for name in (*inner_reads, *(o.name for o in graph.output)) if name not in own
        ]
    return [*dict.fromkeys(filter(None, names))]


def _declared(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        element = helper.np_dtype_to_tensor_dtype(value[0].dtype if value else np.dtype("f"))
        return helper.make_tensor_sequence_value_info(name, element, None)
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, element, [None] * value.ndim)


def _stands_for(
    node: onnx.NodeProto, producers: Mapping[str, str], names: set[str]
) -> tuple[str, ...]:
    """The model's nodes that an optimised one is known to hold, by its own name and its results'.

    The runtime names a fused node after one of its parts, with more added.
    """
    if node.op_type.startswith("Reorder"):
        return ()
    tensors = [node.name.removesuffix(end) for end in _BLOCKED if node.name.endswith(end)]
    ends = (n for n in range(len(node.name), 0, -1) if node.name[n : n + 1] in ("", "/", "_"))
    named = next((node.name[:n] for n in ends if node.name[:n] in names), None)
    given = [producers[name] for name in (*tensors, *node.output) if name in producers]
    return tuple(dict.fromkeys(given if tensors or not named else [named, *given]))
