"""The host program at the `stream` phase: functions, and the commands and allocations in them."""

import re
from collections.abc import Iterable
from typing import Literal

from iree.compiler import ir
from msgspec.structs import replace

from iree_insight.program import schema as p
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.fusion import Fusions
from iree_insight.worker.readers.numbering import Numbering, constant_string, literal, scalar
from iree_insight.worker.readers.origins import Origins

INITIALIZER = "(initializer)"
_CALLS = ("util.call", "func.call")
_PARAMETER_READS = tuple(f"stream.cmd.parameter.{verb}" for verb in ("load", "read", "gather"))
_ACCESS = {1: "r", 2: "w"}
_GROUPS = ("stream.cmd.concurrent", "stream.cmd.serial")
# Ops whose origin no message ever shows. Skipping them saves most of the location reading.
_WITHOUT_ORIGIN = (
    "arith.",
    "util.align",
    "util.assume",
    "stream.timepoint.",
    "stream.resource.subview",
)


def plain_name(function: str) -> str:
    """The name without `$async`, since `f` and `f$async` are one function to the user."""
    return function.removesuffix("$async")


class Host:
    """Reads every function. One that both start-up and a call reach is read once for each."""

    def __init__(
        self, module: ir.Operation, origins: Origins, kernels: dict[str, int], fusions: Fusions
    ) -> None:
        self.fusions = fusions
        self.origins = origins
        self.kernels = kernels
        self.default_device = mlir.device_name(mlir.attribute(module, "stream.affinity.default"))
        self.submissions: list[p.Submission] = []
        self.commands: list[p.Command] = []
        self.allocations: list[p.Allocation] = []
        self.syncs: list[p.Sync] = []
        self.stores: list[tuple[str, p.RunPhase, int | float | None]] = []

        top = list(mlir.children(module))
        bodies = {
            mlir.text(op, "sym_name"): op
            for op in top
            if op.name in mlir.FUNCTIONS and len(op.regions[0].blocks)
        }
        initializers = [op for op in top if op.name == "util.initializer"]
        self.public = {
            name: op
            for name, op in bodies.items()
            if mlir.text(op, "sym_visibility") in ("", "public")
        }
        at_start = _reachable(initializers, bodies)
        plan: list[tuple[str, p.RunPhase, ir.Operation]] = [
            *((INITIALIZER, "init", op) for op in initializers),
            *((name, "init", op) for name, op in bodies.items() if name in at_start),
        ]
        called = _reachable(self.public.values(), bodies) | set(self.public)
        plan += [(n, "call", op) for n, op in bodies.items() if n in called or n not in at_start]
        self.index = {(name, run_phase): i for i, (name, run_phase, _) in enumerate(plan)}
        self.initializers = tuple(range(len(initializers)))
        self.functions = tuple(
            _FunctionReader(self, index, run_phase).read(name, op)
            for index, (name, run_phase, op) in enumerate(plan)
        )
        self.globals = self._globals(module, [op for op in top if op.name == "util.global"])

    def _globals(self, module: ir.Operation, ops: list[ir.Operation]) -> dict[str, p.Global]:
        initial = {mlir.text(op, "sym_name"): scalar(mlir.stored_value(op)) for op in ops}
        at_start = initial | {
            name: value for name, run_phase, value in self.stores if run_phase == "init"
        }
        changing = {
            name
            for name, run_phase, value in self.stores
            if run_phase == "call" and (value is None or value != at_start.get(name))
        }
        escaping = {
            mlir.text(op, "global") for op in mlir.descendants(module, "util.global.address")
        }
        return {
            name: p.Global(None if name in escaping else value, name not in changing | escaping)
            for name, value in initial.items()
        }


def _reachable(roots: Iterable[ir.Operation], bodies: dict[str, ir.Operation]) -> set[str]:
    found: set[str] = set()
    pending = list(roots)
    while pending:
        for call in mlir.descendants(pending.pop(), "util.call"):
            name = mlir.text(call, "callee")
            if name in bodies and name not in found:
                found.add(name)
                pending.append(bodies[name])
    return found


class _FunctionReader:
    def __init__(self, host: Host, index: int, run_phase: p.RunPhase) -> None:
        self.host = host
        self.index = index
        self.run_phase = run_phase
        self.number = Numbering()
        self.fallbacks: set[ir.Block] = set()

    def read(self, name: str, function: ir.Operation) -> p.Function:
        blocks = list(function.regions[0].blocks)
        position = {block: index for index, block in enumerate(blocks)}
        read = tuple(self._block(block, position) for block in blocks)
        self._forget_patterns(function)
        return p.Function(plain_name(name), self.run_phase, tuple(self.number.literals), read)

    def _forget_patterns(self, function: ir.Operation) -> None:
        """What a buffer is filled with may be a weight that is a splat, and no figure needs it."""
        for pattern in {op.operands[4] for op in mlir.descendants(function, "stream.cmd.fill")}:
            if all(user.name == "stream.cmd.fill" for user in mlir.users(pattern)):
                self.number.literals[self.number(pattern)] = None

    def _block(self, block: ir.Block, position: dict[ir.Block, int]) -> p.Block:
        args = self.number.all(block.arguments)
        *body, last = (op.operation for op in block.operations)
        ops = self._ops(body)
        successors = list(last.successors)
        operands = iter(self.number.all(last.operands))
        # A branch's own operands come first, then those of each successor in turn.
        own = len(last.operands) - sum(len(target.arguments) for target in successors)
        selector = tuple(next(operands) for _ in range(own))
        edges = tuple(
            p.Edge(position[target], tuple(next(operands) for _ in target.arguments))
            for target in successors
        )
        if last.name == "cf.cond_br":
            condition = mlir.producer(last.operands[0])
            if condition is not None and condition.name == "stream.resource.try_map":
                self.fallbacks.add(successors[1])
        cases = mlir.attribute(last, "case_values")
        exit = p.Op(last.name, selector, origin=self.host.origins.of(last) if edges else 0)
        return p.Block(
            args, ops, exit, edges, () if cases is None else tuple(ir.DenseIntElementsAttr(cases))
        )

    def _ops(self, ops: Iterable[ir.Operation]) -> tuple[p.Op, ...]:
        found: list[p.Op] = []
        for op in ops:
            if op.name == "stream.cmd.execute":
                self._submission(op, found)
            elif (read := self._op(op)) is not None:
                found.append(read)
        return tuple(found)

    def _op(self, op: ir.Operation) -> p.Op | None:
        host, name = self.host, op.name
        read = self.number.op(op, 0 if name.startswith(_WITHOUT_ORIGIN) else host.origins.of(op))
        if read is None or name.startswith("arith."):
            return read
        if name in ("stream.resource.alloca", "stream.resource.alloc"):
            lifetime = re.search(r"<(.*)>", mlir.spelling(op.results[0].type))
            host.allocations.append(
                p.Allocation(
                    self.index,
                    lifetime[1] if lifetime else "unknown",
                    read.args[0],
                    name.endswith("alloca"),
                    self._device(op),
                    read.origin,
                    op.block in self.fallbacks,
                )
            )
            return replace(read, site=len(host.allocations) - 1)
        if name == "stream.timepoint.await":
            waited = mlir.producer(op.operands[len(op.operands) - 1])
            device = host.default_device if waited is None else self._device(waited)
            host.syncs.append(p.Sync(self.index, *self._sync_cause(op), device))
            return replace(read, site=len(host.syncs) - 1)
        if name in _CALLS:
            callee = mlir.text(op, "callee")
            return replace(
                read, name="call", text=callee, site=host.index.get((callee, self.run_phase), -1)
            )
        if name in ("util.global.load", "util.global.store"):
            if name.endswith("store"):
                source = mlir.producer(op.operands[0])
                value = None if source is None else literal(source)
                host.stores.append((mlir.text(op, "global"), self.run_phase, value))
            return replace(read, text=mlir.text(op, "global"))
        if name == "hal.buffer_view.dim":
            return replace(read, site=op.attributes["index"].value)
        if name in ("cf.assert", "hal.buffer_view.assert"):
            return replace(read, text=mlir.text(op, "msg") or mlir.text(op, "message"))
        if name == "stream.resource.try_map":
            return replace(read, text=self._device(op) or "")
        if name == "stream.tensor.import":
            return replace(read, device=self._device(op))
        if name in _PARAMETER_READS:
            keys = tuple(map(constant_string, mlir.segments(op)[1]))
            return replace(read, device=self._device(op), keys=keys)
        if name == "stream.tensor.export":
            return replace(read, args=(read.args[0], *self._shape(op)))
        return replace(read, body=self._ops(mlir.children(op))) if len(op.regions) else read

    def _shape(self, export: ir.Operation) -> list[int]:
        tensor = mlir.tensor_type(export.attributes["source_encoding"].value)
        dynamic = iter(self.number.all(export.operands)[1:])
        sizes = tensor.shape if tensor else ()
        return [next(dynamic) if size is None else self.number.fresh(size) for size in sizes]

    def _device(self, op: ir.Operation) -> str | None:
        return mlir.device_name(mlir.attribute(op, "affinity")) or self.host.default_device

    def _sync_cause(
        self, wait: ir.Operation
    ) -> tuple[Literal["startup", "readback", "result", "call", "other"], int]:
        origins = self.host.origins
        uses = [user for result in wait.results for user in mlir.users(result)]
        for user in uses:  # Grows while it is read, to see through views and exports.
            if user.name in ("stream.resource.subview", "stream.tensor.export"):
                uses += mlir.users(user.results[0])
        first = {user.name: user for user in reversed(uses)}
        if "stream.resource.load" in first:
            return "readback", origins.of(first["stream.resource.load"])
        if self.run_phase == "init":
            return "startup", origins.of(wait)
        if "util.call" in first:
            return "call", origins.of(first["util.call"])
        return "result" if "util.return" in first else "other", origins.of(wait)

    def _submission(self, execute: ir.Operation, found: list[p.Op]) -> None:
        host = self.host
        captures = execute.regions[0].blocks[0].arguments
        self.number.numbers.update(zip(captures, self.number.all(execute.operands), strict=False))
        first = len(host.commands)
        self._commands(execute, 0, found)
        origin = host.commands[first].origin if len(host.commands) > first else 0
        found.append(p.Op(execute.name, site=len(host.submissions), origin=origin))
        host.submissions.append(
            p.Submission(self.index, first, len(host.commands), self._device(execute), origin)
        )

    def _commands(self, parent: ir.Operation, depth: int, found: list[p.Op]) -> None:
        for op in mlir.children(parent):
            if op.name in _GROUPS:
                self._commands(op, depth + 1, found)
            elif (command := self._command(op, depth)) is not None:
                self.host.commands.append(replace(command, nodes=self.host.fusions.of(op)))
            elif op.name != "stream.yield":
                found += self._ops([op])

    def _command(self, op: ir.Operation, depth: int) -> p.Command | None:
        host, number = self.host, self.number
        kind = op.name.removeprefix("stream.cmd.")
        if kind not in ("dispatch", "copy", "fill", "collective", "call"):
            return None
        site = (self.index, len(host.submissions), depth)
        origin = host.origins.of(op)
        if kind == "fill":
            target, _, offset, length, _ = number.all(op.operands)
            return p.Command("fill", *site, (p.Range(target, offset, length, "w"),), origin)
        if kind == "copy":
            source, _, start, target, _, offset, length = number.all(op.operands)
            both = (p.Range(source, start, length, "r"), p.Range(target, offset, length, "w"))
            return p.Command("copy", *site, both, origin)
        groups = mlir.segments(op)
        if kind == "call":
            operands, _, offsets, lengths, _ = groups
            modes = op.attributes["resource_operand_accesses"]
            held = [mlir.spelling(value.type).startswith("!stream.resource") for value in operands]
            ranges = self._ranges(
                [value for value, is_held in zip(operands, held, strict=True) if is_held],
                offsets,
                lengths,
                modes,
            )
            return p.Command("call", *site, ranges, origin, mlir.text(op, "callee"))
        resources, _, offsets, lengths = groups[-4:]
        ranges = self._ranges(resources, offsets, lengths, op.attributes["resource_accesses"])
        if kind == "collective":
            symbol = re.search(r"<(\w+)", str(op.attributes["op"]))
            return p.Command("collective", *site, ranges, origin, symbol[1] if symbol else None)
        path = op.attributes["entry_points"][0].value
        kernel = host.kernels.get(f"{path[0]}::{path[-1]}")
        workload, scalars = number.all(groups[0]), number.all(groups[1])
        return p.Command("dispatch", *site, ranges, origin, path[-1], kernel, workload, scalars)

    def _ranges(
        self,
        resources: list[ir.Value],
        offsets: list[ir.Value],
        lengths: list[ir.Value],
        modes: Iterable[ir.Attribute],
    ) -> tuple[p.Range, ...]:
        number = self.number
        return tuple(
            p.Range(number(resource), number(offset), number(length), _ACCESS.get(mode.value, "rw"))
            for resource, offset, length, mode in zip(
                resources, offsets, lengths, modes, strict=False
            )
        )
