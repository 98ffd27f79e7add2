"""One of IREE's modules, compiled with probes that hand out each dispatch's results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from iree import runtime

from iree_insight.errors import InsightError
from iree_insight.program.arrays import Array, decode, stored_bytes
from iree_insight.program.references import ProbedModule, Result, Step, node_key
from iree_insight.program.types import TensorType, element_bits
from iree_insight.worker.jobs.archives import load_archive
from iree_insight.worker.probes import INDEX_PROBE, MODULE, TENSOR_PROBE
from iree_insight.worker.references.reference import Reference, Visit

# A HAL element type is a numerical type in its top byte, and a width in its lowest.
_NUMERICAL_TYPES = {"i": 0x10, "si": 0x11, "ui": 0x12, "f": 0x21, "bf": 0x22}
_NAMED_TYPES = {
    "i1": "BOOL_8",
    "index": "INT_64",
    "complex<f32>": "COMPLEX_64",
    "complex<f64>": "COMPLEX_128",
    "f8E5M2": "FLOAT_8_E5M2",
    "f8E4M3FN": "FLOAT_8_E4M3_FN",
    "f8E5M2FNUZ": "FLOAT_8_E5M2_FNUZ",
    "f8E4M3FNUZ": "FLOAT_8_E4M3_FNUZ",
}


class ProbedReference(Reference):
    title = "IREE"

    def __init__(self, module: ProbedModule, parameters: Mapping[str, Sequence[str]]) -> None:
        self._module, self._parameters = module, parameters
        self._config = runtime.Config(module.driver)
        self._device: Any = self._config.device
        self._visit: Visit = lambda step, read: None
        self._state: dict[str, Array] = {}

    def run(self, calls: int) -> list[list[Result]]:
        raise InsightError("A probed module is only walked. The one that ships is what is run.")

    def call(self) -> object:
        return self.run(1)

    def walk(self, visit: Visit) -> list[Result]:
        self._visit, self._state = visit, {}
        instance, arguments = self._config.vm_instance, runtime.VmVariantList(len(self.inputs))
        for dtype, values in zip(self._module.arguments, self.inputs, strict=True):
            if dtype:
                arguments.push_ref(self._view(values, dtype))
            else:
                (arguments.push_float if values.dtype.kind == "f" else arguments.push_int)(
                    values.item()
                )
        model, results = (
            runtime.VmModule.mmap(instance, self._module.path),
            runtime.VmVariantList(1),
        )
        modules = [*self._config.default_vm_modules, self._weights(), self._probes(), model]
        try:
            context = runtime.VmContext(instance, modules)
            context.invoke(model.lookup_function(self._module.function), arguments, results)
        except (RuntimeError, ValueError, IndexError) as error:
            raise InsightError(
                f"The module with probes failed to run: {str(error)[:300]}"
            ) from None
        outputs = [self._result(results.get_variant(n)) for n in range(len(results))]
        found: list[Result] = [(f"output {n}", "output", one) for n, one in enumerate(outputs)]
        return found + [(name, "state", one) for name, one in self._state.items()]

    def _weights(self) -> Any:
        providers = []
        for scope, paths in self._parameters.items():
            index = runtime.ParameterIndex()
            for path in paths:
                load_archive(index, path)
            providers.append(index.create_provider(scope=scope))
        return runtime.create_io_parameters_module(self._config.vm_instance, *providers)

    def _probes(self) -> Any:
        interface = runtime.PyModuleInterface(MODULE, lambda _: self)
        interface.export(TENSOR_PROBE, "0Ir_r", ProbedReference.on_tensor)
        interface.export(INDEX_PROBE, "0II_v", ProbedReference.on_index)
        return interface.create()

    def on_tensor(self, number: int, reference: Any) -> Any:
        probe, view = self._module.probes[number], reference.deref(runtime.HalBufferView)
        if probe.role == "state":
            self._state[probe.name] = self._read(view, probe.dtype)
            return reference
        step = Step(probe.name, tuple(map(node_key, probe.nodes)), tuple(view.shape), number)
        forced = self._visit(step, lambda: self._read(view, probe.dtype))
        return reference if forced is None else self._view(forced, probe.dtype).ref

    def on_index(self, number: int, value: int) -> None:
        self._visit(Step(self._module.probes[number].name, (), (), number), lambda: np.array(value))

    def _result(self, value: Any) -> Array:
        if not isinstance(value, runtime.VmRef):
            return np.asarray(value)
        view = value.deref(runtime.HalBufferView)
        return self._read(view, _dtype(int(view.element_type)))

    def _view(self, values: Array, dtype: str) -> Any:
        data = stored_bytes(values, dtype)
        buffer = self._device.allocator.allocate_buffer_copy(
            runtime.MemoryType.DEVICE_LOCAL,
            runtime.BufferUsage.DEFAULT,
            self._device,
            data if data.size else np.zeros(1, np.uint8),
        )
        return runtime.HalBufferView(buffer, list(values.shape), _element_type(dtype))

    def _read(self, view: Any, dtype: str) -> Array:
        """Through a buffer that the host can map, since a GPU's own may not be."""
        tensor, size = TensorType(dtype, tuple(view.shape)), view.get_buffer().byte_length()
        data = np.zeros(0, np.uint8)
        if tensor.bytes:
            staging = self._device.allocator.allocate_buffer(
                runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE,
                runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED,
                size,
            )
            done = self._device.create_semaphore(0)
            self._device.queue_copy(view.get_buffer(), staging, [], [(done, 1)])
            runtime.HalFence.create_at(done, 1).wait()
            data = staging.map().asarray([size], np.dtype(np.uint8))[: tensor.bytes].copy()
        return decode(data.data, tensor, splat=False).reshape(view.shape)


def _element_type(dtype: str) -> int:
    if dtype in _NAMED_TYPES:
        return int(getattr(runtime.HalElementType, _NAMED_TYPES[dtype]))
    return _NUMERICAL_TYPES[dtype.rstrip("0123456789")] << 24 | (element_bits(dtype) or 0)


def _dtype(element_type: int) -> str:
    for kind, number in _NUMERICAL_TYPES.items():
        if number == element_type >> 24:
            return f"{kind.removeprefix('s')}{element_type & 0xFF}"
    return next(dtype for dtype in _NAMED_TYPES if _element_type(dtype) == element_type)
