"""An ONNX model in OpenVINO, on the CPU and held to f32. It gives the time of a whole call."""

import sys

import numpy as np

from iree_insight.errors import InsightError
from iree_insight.program.references import Result
from iree_insight.toolchain import versions
from iree_insight.toolchain.request import Request
from iree_insight.worker.importers.onnx_nodes import failure
from iree_insight.worker.references.reference import Reference


class OpenVinoReference(Reference):
    title = "OpenVINO"

    def __init__(self, source: Request, cores: int | None) -> None:
        if not versions.is_importable("openvino"):
            raise InsightError("This needs OpenVINO: pip install --no-deps openvino")
        # Its package reports each import to its maker if this module can be found.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        self._core, self._source, self._request = openvino.Core(), source, None
        self._settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": cores or 0}

    def run(self, calls: int) -> list[list[Result]]:
        results = self.call().items()
        return [[(port.any_name, "output", np.array(value)) for port, value in results]] * calls

    def call(self) -> dict:  # type: ignore[type-arg]
        if self._request is None:
            try:
                model = self._core.read_model(self._source.path or self._source.content)
                model.reshape({n: list(one.shape) for n, one in enumerate(self.inputs)})
                compiled = self._core.compile_model(model, "CPU", self._settings)
            except RuntimeError as error:
                raise failure(f"OpenVINO cannot load {self._source.name}", error) from None
            self._request = compiled.create_infer_request()
        assert self._request is not None
        return self._request.infer([*self.inputs], share_inputs=True, share_outputs=True)
