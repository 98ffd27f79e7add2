"""Probes in a module at the `flow` phase: calls that hand a value to whoever runs it.

The dispatches are formed by then, so the kernels stay as they are in the module that ships.
"""

from collections.abc import Sequence

from iree.compiler import ir

from iree_insight.program.references import Probe
from iree_insight.program.schema import Origin
from iree_insight.worker.builder import emit
from iree_insight.worker.readers import mlir

MODULE, TENSOR_PROBE, INDEX_PROBE = "probes", "tensor", "index"
_VIEW = "!hal.buffer_view"
# A probe's number has 64 bits: IREE's Python modules crash on a reference that follows an i32.
_DECLARATIONS = f"""
util.func private @{MODULE}.{TENSOR_PROBE}(%probe: i64, %tensor: {_VIEW}) -> {_VIEW}
util.func private @{MODULE}.{INDEX_PROBE}(%probe: i64, %index: i64)
"""


class Prober:
    """With `replacing`, the module goes on with whatever tensor a probe gives back."""

    def __init__(self, module: ir.Operation, *, replacing: bool) -> None:
        self.probes: list[Probe] = []
        self._replacing = replacing
        self._numbers: dict[ir.Value, int] = {}
        self._behind: dict[ir.Value, frozenset[int]] = {}
        self._declared = ir.Module.parse(_DECLARATIONS)
        for declaration in self._declared.body.operations:
            declaration.operation.clone(ip=ir.InsertionPoint(module.regions[0].blocks[0]))

    def after_dispatch(
        self, dispatch: ir.Operation, number: int, symbol: str, nodes: tuple[Origin, ...]
    ) -> None:
        sources = tuple(sorted(self._probes_behind(dispatch.operands)))
        anchor = _next_after(dispatch)
        for position, result in enumerate(dispatch.results):
            if kind := mlir.is_tensor(result.type) and mlir.tensor_type(result.type):
                name = f"{symbol} #{position}" if len(dispatch.results) > 1 else symbol
                probe = Probe("result", kind.dtype, name, number, nodes, sources)
                uses = [(use.owner.operation, use.operand_number) for use in result.uses]
                given_back = self._tensor(anchor, result, probe)
                self._numbers[result] = self._numbers[given_back] = len(self.probes) - 1
                for user, operand in uses if self._replacing else ():
                    user.operands[operand] = given_back

    def before_store(self, store: ir.Operation) -> None:
        value = store.operands[0]
        if kind := mlir.is_tensor(value.type) and mlir.tensor_type(value.type):
            name = mlir.text(store, "global").removeprefix("__auto.")
            self._tensor(store, value, Probe("state", kind.dtype, name))

    def before_dispatch(self, dispatch: ir.Operation, operands: Sequence[ir.Value]) -> None:
        for position, value in enumerate(operands):
            kind = mlir.tensor_type(value.type)
            assert kind is not None
            is_tensor = mlir.is_tensor(value.type)
            probe = Probe("operand", kind.dtype, f"input{position}", is_scalar=not is_tensor)
            (self._tensor if is_tensor else self._integer)(dispatch, value, probe)

    def _tensor(self, before: ir.Operation, value: ir.Value, probe: Probe) -> ir.Value:
        """A data-tiled tensor is handed out in its plain layout."""
        kind = value.type
        plain = ir.RankedTensorType.get(kind.shape, kind.element_type, loc=before.location)
        dynamic = [axis for axis in range(kind.rank) if kind.is_dynamic_dim(axis)]
        sizes = f"{{{', '.join(f'%size{axis}' for axis in dynamic)}}}" if dynamic else ""
        own, bare = f"{kind}{sizes}", f"{plain}{sizes}"
        is_encoded = kind != plain
        lines = [
            *(f"%axis{axis} = arith.constant {axis} : index" for axis in dynamic),
            *(f"%size{axis} = tensor.dim %in0, %axis{axis} : {kind}" for axis in dynamic),
            *([f"%plain = flow.tensor.encode %in0 : {own} -> {bare}"] if is_encoded else []),
            f"%view = hal.tensor.export {'%plain' if is_encoded else '%in0'} : {bare} -> {_VIEW}",
            f"%probe = arith.constant {len(self.probes)} : i64",
            f"%out = util.call @{MODULE}.{TENSOR_PROBE}(%probe, %view) : (i64, {_VIEW}) -> {_VIEW}",
        ]
        if self._replacing:
            lines.append(f"%new = hal.tensor.import %out : {_VIEW} -> {bare}")
            lines += [f"%tiled = flow.tensor.encode %new : {bare} -> {own}"] if is_encoded else []
        self.probes.append(probe)
        return emit(before, "\n".join(lines), value, declarations=_DECLARATIONS)

    def _integer(self, before: ir.Operation, value: ir.Value, probe: Probe) -> None:
        cast = {"index": "arith.index_cast", "i64": "arith.bitcast"}.get(probe.dtype, "arith.extsi")
        lines = [
            f"%wide = {cast} %in0 : {value.type} to i64",
            f"%probe = arith.constant {len(self.probes)} : i64",
            f"util.call @{MODULE}.{INDEX_PROBE}(%probe, %wide) : (i64, i64) -> ()",
            "%none = arith.constant 0 : i32",
        ]
        self.probes.append(probe)
        emit(before, "\n".join(lines), value, declarations=_DECLARATIONS)

    def _probes_behind(self, values: Sequence[ir.Value]) -> frozenset[int]:
        """The nearest ones, through reshapes, slices and updates."""
        found: set[int] = set()
        for value in (one for one in values if mlir.is_tensor(one.type)):
            if value not in self._behind:
                source = mlir.producer(value)
                if value in self._numbers:
                    self._behind[value] = frozenset({self._numbers[value]})
                else:
                    self._behind[value] = self._probes_behind(source.operands if source else ())
            found |= self._behind[value]
        return frozenset(found)


def _next_after(op: ir.Operation) -> ir.Operation:
    """An op at the place after this one, before which more can be inserted."""
    return ir.Operation.create(
        "arith.constant",
        [kind := ir.IndexType.get()],
        attributes={"value": ir.IntegerAttr.get(kind, 0)},
        loc=op.location,
        ip=ir.InsertionPoint.after(op),
    )
