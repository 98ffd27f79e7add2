"""The job that compiles a source to a `.vmfb` with probes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from iree.compiler import ir

from iree_insight.errors import InsightError
from iree_insight.program.references import Probed
from iree_insight.toolchain.flags import write_configurations
from iree_insight.toolchain.request import Request
from iree_insight.worker.pipeline import Hook, Observer, Point, run_pipeline
from iree_insight.worker.probes import Prober
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.executables import alone, executables_in, printed
from iree_insight.worker.readers.fusion import Fusions
from iree_insight.worker.readers.layers import infer_layers
from iree_insight.worker.readers.origins import Origins


def write_probed_module(
    payload: tuple[Request, dict[str, str], str, bool, int | None], folder: Path
) -> bytes:
    """The payload has the tuned executables, the path to write, whether probes replace tensors,
    and the number of a dispatch whose operands are wanted too."""
    request, substitutes, output, replacing, wanted = payload
    observer = _Observer(Path(output), write_configurations(substitutes, folder), replacing, wanted)
    run_pipeline(request, folder, observer)
    if observer.probed is None:
        raise InsightError(f"{request.name} is past the phase at which its tensors can be traced.")
    return msgspec.msgpack.encode(observer.probed)


class _Observer(Observer):
    def __init__(
        self, output: Path, flags: Sequence[str], replacing: bool, wanted: int | None
    ) -> None:
        self._output, self._flags, self._replacing, self._wanted = output, flags, replacing, wanted
        self.probed: Probed | None = None

    def flags(self) -> Sequence[str]:
        return self._flags

    def hooks(self) -> Mapping[Point, Hook]:
        return {
            Point.SOURCE: self._at_source,
            Point.DISPATCH_CREATION: lambda module: self._fusions.read(module),
            Point.FLOW: self._add_probes,
            Point.END: lambda _: self.compiler.write_module(self._output),
        }

    def _at_source(self, module: ir.Operation) -> None:
        """The nodes are read as the `Program`'s are, so that the two can be joined."""
        compiler = self.compiler
        is_source_ir = compiler.request.format == "mlir" and compiler.phase == "start"
        if is_source_ir and infer_layers(module, compiler.parsed_file):
            compiler.rewritten()
        self._fusions = Fusions(Origins(compiler), by_place=compiler.request.is_foreign)

    def _add_probes(self, module: ir.Operation) -> None:
        functions = [op for op in mlir.children(module) if op.name in mlir.FUNCTIONS]
        dispatches = [op for one in functions for op in mlir.descendants(one, "flow.dispatch")]
        text = ""
        with module.context, ir.Location.unknown():
            prober = Prober(module, replacing=self._replacing)
            for number, dispatch in enumerate(dispatches):
                executable, *_, symbol = dispatch.attributes["entry_points"][0].value
                if number == self._wanted:
                    operands = [*dict.fromkeys(dispatch.operands)]
                    if text := _on_its_own(dispatch, operands, module, executable):
                        prober.before_dispatch(dispatch, operands)
                prober.after_dispatch(dispatch, number, symbol, self._fusions.of(dispatch))
            for function in functions:
                for store in mlir.descendants(function, "util.global.store"):
                    prober.before_store(store)
        self.compiler.rewritten()
        self.probed = Probed(tuple(prober.probes), text)


def _on_its_own(
    dispatch: ir.Operation, operands: Sequence[ir.Value], module: ir.Operation, executable: str
) -> str:
    """A module whose `main` takes these operands and runs the dispatch.

    It is empty if they cannot be passed to a function: data-tiled tensors, and floats.
    """
    kinds = [value.type for value in (*operands, *dispatch.results)]
    if any(getattr(kind, "encoding", None) or isinstance(kind, ir.FloatType) for kind in kinds):
        return ""
    [own] = (op for op in executables_in(module) if mlir.text(op, "sym_name") == executable)
    copy = alone(own)
    signature = ir.FunctionType.get(kinds[: len(operands)], kinds[len(operands) :])
    attributes = {
        "sym_name": ir.StringAttr.get("main"),
        "function_type": ir.TypeAttr.get(signature),
    }
    place = ir.InsertionPoint(copy.body)
    function = ir.Operation.create("func.func", attributes=attributes, regions=1, ip=place)
    block = function.regions[0].blocks.append(*signature.inputs)
    with ir.InsertionPoint(block) as inside:
        call = dispatch.clone(ip=inside).operation
        for position, value in enumerate(dispatch.operands):
            call.operands[position] = block.arguments[operands.index(value)]
        ir.Operation.create("func.return", operands=list(call.results))
    return printed(copy)
