"""Which phase of IREE's pipeline a source has already been through."""

from iree.compiler import ir

from iree_insight.errors import InsightError
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.weights import host_ops

_PAST_STREAM = ("vm.module", "hal.command_buffer.", "hal.device.queue.")
_SCHEDULED = (
    *("stream.cmd.", "stream.resource."),
    *("stream.tensor.import", "stream.tensor.export", "stream.tensor.trace"),
)
_UNSCHEDULED = ("stream.async.", "stream.tensor.", "flow.", "hal.tensor.", "linalg.", "tensor.")
# At `flow`, all arithmetic on tensors is inside executables, and only these ops hold tensors.
_HOLD_TENSORS = (
    *("flow.", "hal.tensor.", "util.", "scf.", "cf.", "stream.", "check."),
    *("arith.constant", "arith.select", "tensor.dim", "tensor.rank"),
)
_BEFORE_FLOW = ("flow.dispatch.region", "flow.dispatch.workgroups", "func.")


def phase_of(module: ir.Operation, name: str) -> str:
    """The last phase that the module went through: `start`, `flow` or `stream`."""
    top = list(mlir.children(module))
    lowered = any(
        op.name in ("stream.executable", "hal.executable", "vm.module")
        or (op.name == "util.global" and str(op.attributes["type"]).startswith(("!hal", "!stream")))
        for op in top
    )
    if not lowered and any(op.name == "func.func" for op in top):
        return "start"
    ops = list(host_ops(module))
    names = {op.name for op in ops}
    if any(op.startswith(_PAST_STREAM) for op in names):
        raise InsightError(
            f"{name} is past the stream phase, where commands and sizes can still be read. "
            "Give its source, or the output of --compile-to=stream."
        )
    scheduled = {op for op in names if op.startswith(_SCHEDULED)}
    if scheduled and not any(op.startswith(_UNSCHEDULED) for op in names - scheduled):
        return "stream"
    # Device assignment and the ABI come before `flow`: IR that lacks them needs every phase.
    placed = mlir.attribute(module, "stream.affinity.default") is not None
    wrapped = not any(
        "tensor<" in str(op.attributes["function_type"])
        for op in top
        if op.name == "util.func" and mlir.text(op, "sym_visibility") != "private"
    )
    formed = any(op.name == "flow.executable" for op in top) or any(
        op.startswith("flow.tensor.") for op in names
    )
    return "flow" if placed and wrapped and formed and not any(map(_is_early, ops)) else "start"


def _is_early(op: ir.Operation) -> bool:
    """Whether a phase up to `flow` has yet to lower this op."""
    if op.name.startswith(_BEFORE_FLOW):
        return True
    return not op.name.startswith(_HOLD_TENSORS) and any(
        mlir.is_tensor(value.type) for value in (*op.operands, *op.results)
    )
