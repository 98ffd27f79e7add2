"""The job that holds a reference open, and answers its caller's requests.

It first sends the reference's title. A request is then a name and its arguments.
"""

from collections.abc import Callable, Container
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import msgspec

from iree_insight.program.arrays import Array
from iree_insight.program.references import Result, Setup, Step
from iree_insight.toolchain.conversation import Address, connect
from iree_insight.toolchain.request import Request
from iree_insight.worker.references.reference import Reference


def serve(payload: tuple[Setup, Address], folder: Path) -> bytes:
    setup, address = payload
    with connect(address) as caller:
        try:
            reference = _open(setup, folder)
            caller.send(reference.title)
            while True:
                match caller.recv():
                    case "inputs", inputs:
                        reference.inputs = inputs
                        caller.send(None)
                    case "walk", wanted:
                        caller.send((None, _walk(reference, caller, wanted)))
                    case name, calls:
                        answer = {"run": reference.run, "time": reference.time}
                        caller.send(answer.get(name, reference.profile)(calls))
        except EOFError:
            return b""


def output_names(source: Request, folder: Path) -> bytes:
    """Those of an ONNX model, in order."""
    from iree_insight.worker.importers.onnx_model import load_model

    return msgspec.msgpack.encode([output.name for output in load_model(source).graph.output])


def _walk(
    reference: Reference, caller: "Connection[Any, Any]", wanted: Container[int] | None
) -> list[Result]:
    """Sends each step, with its values if its number is wanted, and gets their replacement."""
    count = 0

    def visit(step: Step, read: Callable[[], Array]) -> Array | None:
        nonlocal count
        caller.send((step, read() if wanted is None or count in wanted else None))
        count += 1
        replacement: Array | None = caller.recv()
        return replacement

    return reference.walk(visit)


def _open(setup: Setup, folder: Path) -> Reference:
    """Each framework is imported only when it is asked for."""
    if setup.module:
        from iree_insight.worker.references.probed_module import ProbedReference

        return ProbedReference(setup.module, setup.parameters)
    assert setup.source is not None
    if setup.framework == "torch":
        from iree_insight.worker.references.eager_torch import TorchReference

        archives = [path for paths in setup.parameters.values() for path in paths]
        return TorchReference(setup.source, setup.function, archives, setup.cores)
    if setup.framework == "openvino":
        from iree_insight.worker.references.open_vino import OpenVinoReference

        return OpenVinoReference(setup.source, setup.cores)
    from iree_insight.worker.references.onnx_runtime import OnnxReference

    return OnnxReference(setup.source, setup.cores, folder)
