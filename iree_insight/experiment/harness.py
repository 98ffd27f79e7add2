"""A module that runs one dispatch on its own, at the bound shapes, on made-up data."""

import re
from collections.abc import Sequence
from typing import NamedTuple, cast

from iree_insight.errors import InsightError
from iree_insight.experiment.runner import Argument, Call
from iree_insight.interpret import work
from iree_insight.interpret.execution import Execution
from iree_insight.interpret.scalars import kernel_values
from iree_insight.interpret.values import Value, unknown_from
from iree_insight.program.schema import Kernel
from iree_insight.program.symbols import escaped
from iree_insight.toolchain import flags

FUNCTION = "main"
FLAGS = ("--compile-from=stream",)  # The earlier phases would drop the scheduled command.
# These act on the model before its dispatches are formed, and may name its weights, or they write
# files on this machine.
_NOT_FOR_A_DISPATCH = re.compile(
    r"iree-(parameter-|opt-(im|ex)port-|opt-splat-|preprocessing-|input-|hal-dump-|flow-dump-)|mlir-"
)
_RESOURCE = "!stream.resource<external>"
_ACCESS = {"r": "ro", "w": "wo", "rw": "rw"}
_FILLER = 0x3C  # Repeated, it is a small and normal number in every floating-point type.


class Harness(NamedTuple):
    """`text` compiles with `compile_flags`. `buffers` are `main`'s, as (bytes, filler byte)."""

    text: str
    buffers: list[tuple[int, int]]

    @property
    def call(self) -> Call:
        return Call(FUNCTION, [Argument(f"{size}xi8={filler}") for size, filler in self.buffers])


def harness(execution: Execution, command_id: int, executable: str) -> Harness:
    """`executable` is the text of the command's executable, as `executables_of` gives it.

    Each binding is a buffer of its own, with the tensors at the offsets that the dispatch uses.
    """
    command, seen = execution.program.commands[command_id], execution.sample(command_id)
    assert command.kernel is not None
    kernel = execution.program.kernels[command.kernel]
    lengths = _lengths(kernel, seen.operands, [length for _, _, length in seen.ranges])
    if any(type(value) is not int for value in (*seen.workload, *seen.operands, *lengths)):
        if execution.commands[command_id].executions.value == 0:
            raise InsightError(
                f"Cannot run {kernel.symbol} alone: this call does not run it, so it has no "
                "operands. Choose the function and the arguments that do, with at(...), or with "
                "--function and --at."
            )
        cause = unknown_from(*seen.workload, *seen.operands, *lengths)
        raise InsightError(f"Cannot run {kernel.symbol} alone: an operand {cause.reason}.")
    variant = re.findall(r"hal\.executable\.variant public (@\S+)", executable)[0]
    path = f'@"{escaped(kernel.executable)}"::{variant}::@"{escaped(kernel.symbol)}"'
    sized = [f"{_RESOURCE}{{%size{n}}}" for n in range(len(lengths))]
    result = max(n for n, part in enumerate(command.ranges) if "w" in part.access)
    lines = [
        "%zero = arith.constant 0 : index",
        *(f"%work{n} = arith.constant {size} : index" for n, size in enumerate(seen.workload)),
        *(f"%operand{n} = arith.constant {value} : i32" for n, value in enumerate(seen.operands)),
        *(f"%size{n} = arith.constant {length} : index" for n, length in enumerate(lengths)),
        *(
            f"%buffer{n} = stream.tensor.import %view{n} : !hal.buffer_view"
            f" -> tensor<{length}xi8> in {sized[n]}"
            for n, length in enumerate(lengths)
        ),
        "%done = stream.cmd.execute with("
        + ", ".join(f"%buffer{n} as %binding{n}: {kind}" for n, kind in enumerate(sized))
        + ") {",
        f"  stream.cmd.dispatch {path}{_workload(len(seen.workload))}"
        f"{_operands(len(seen.operands))} {{",
        ",\n    ".join(
            f"    {_ACCESS[part.access]} %binding{n}[%zero for %size{n}] : {sized[n]}"
            for n, part in enumerate(command.ranges)
        ),
        "  }",
        "} => !stream.timepoint",
        f"%ready = stream.timepoint.await %done => %buffer{result} : {sized[result]}",
        f"%result = stream.tensor.export %ready : tensor<{lengths[result]}xi8> in {sized[result]}"
        " -> !hal.buffer_view",
        "util.return %result : !hal.buffer_view",
    ]
    views = ", ".join(f"%view{n}: !hal.buffer_view" for n in range(len(lengths)))
    body = "".join(f"    {line}\n" for line in lines)
    function = f"  util.func public @{FUNCTION}({views}) -> !hal.buffer_view {{\n{body}  }}\n"
    opening, _, closing = executable.rpartition("}")
    buffers = [(cast(int, length), _filler(kernel, n)) for n, length in enumerate(lengths)]
    return Harness(f"{opening}{function}}}{closing}", buffers)


def compile_flags(given: Sequence[str]) -> tuple[str, ...]:
    return (*without_whole_model_flags(given), *FLAGS)


def without_whole_model_flags(given: Sequence[str]) -> tuple[str, ...]:
    """Those of a model's flags that apply to one dispatch."""
    dropped = [one for one in given if _NOT_FOR_A_DISPATCH.match(flags.flag_name(one))]
    return flags.merged(given, dropped)[: -len(dropped) or None]


def _workload(count: int) -> str:
    return f"[{', '.join(f'%work{n}' for n in range(count))}]" if count else ""


def _operands(count: int) -> str:
    names = ", ".join(f"%operand{n}" for n in range(count))
    return f"({names} : {', '.join(['i32'] * count)})" if count else ""


def _lengths(kernel: Kernel, operands: list[Value], bound: list[Value]) -> list[Value]:
    """A binding can be all of the model's constants, so it is cut after its last tensor.

    A data-tiled tensor is larger than its type says, so its binding stays whole.
    """
    if kernel.opaque or any(op.encoded or "encod" in op.op for op in kernel.tensor_ops):
        return bound
    values = kernel_values(kernel, dict(enumerate(operands)))
    ends: dict[int, list[Value]] = {}
    for access in kernel.accesses:
        size, offset = (
            work.byte_size(access, work.count(access.extent, values)),
            values[access.offset],
        )
        known = size is not None and type(offset) is int
        ends.setdefault(access.binding, []).append(offset + size if known else None)
    return [
        max(*ends[n], 1) if n in ends and None not in ends[n] else whole
        for n, whole in enumerate(bound)
    ]


def _filler(kernel: Kernel, binding: int) -> int:
    """Integers that may be indices must be 0."""
    indexes = kernel.opaque or any(
        op.kind in ("gather", "scatter", "other") for op in kernel.tensor_ops
    )
    types = [access.type.dtype for access in kernel.accesses if access.binding == binding]
    return 0 if indexes and not all(t.startswith(("f", "bf")) for t in types or "?") else _FILLER
