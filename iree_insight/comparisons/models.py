"""An invocation as one side of a comparison."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import chain, takewhile

from iree_insight.comparisons.estimates import CallEstimates
from iree_insight.comparisons.generated_code import with_code
from iree_insight.comparisons.side import Item, Place, Side, Total
from iree_insight.cost.devices import device_for
from iree_insight.frames.codegen import first_dispatches
from iree_insight.frames.commands import allocation_frame, command_frame, known
from iree_insight.frames.constants import constant_index
from iree_insight.frames.metrics import PROCESS
from iree_insight.frames.sources import NO_LAYER, provenance_facts, sources_of
from iree_insight.frames.summary import amounts
from iree_insight.interpret import memory
from iree_insight.interpret.dataflow import dataflow
from iree_insight.interpret.execution import Amount, combined, length
from iree_insight.interpret.process_memory import resident
from iree_insight.interpret.values import Resource
from iree_insight.model.codegen import known_kernel_codes
from iree_insight.model.invocation import Invocation
from iree_insight.program.schema import Constant, Kernel, Program, Submission, Sync
from iree_insight.units import format_bytes

_COUNTS = {"dispatch": "dispatches", "copy": "copies", "fill": "fills", "collective": "collectives"}
_NUMBERING = re.compile(r".*?(?:_dispatch|_encoding)_\d+_?")
_REDUNDANT = re.compile(r"_dispatch_tensor_store$|_to_\w+x\w+$")
_NUMBERED_VALUE = re.compile(r"%(?:arg|cst_?)?\d*\b|\s*loc\(.*|#map\d*|\s*//.*|dense\w*<[^>]{40}.*")
_COUNTER = re.compile(r"[_.:#]*\d+$")
_SIZES = re.compile(r"(?<=[<x\[, ])\d+")


def sides(a: Invocation, b: Invocation) -> tuple[Side, Side]:
    """Kernels' printed forms are comparable only from one compiler, read at one phase.

    At `stream`, stored tensors have lost their types, so against a source only their bytes count.
    """
    made = {
        (str(one.versions), one.phase == "stream")
        for one in (a.program.provenance, b.program.provenance)
    }
    typed = len({at_stream for _, at_stream in made}) == 1
    digests = _digest_kinds(a.program)
    by_values = "packed" not in digests and digests == _digest_kinds(b.program)
    first, second = (
        _Reader(invocation, by_code=len(made) == 1, typed=typed, by_values=by_values).side()
        for invocation in (a, b)
    )
    old, new = known_kernel_codes(a.model), known_kernel_codes(b.model)
    if old is not None and new is not None:
        kept = {one.code for one in first.kernels} & {one.code for one in second.kernels}
        return with_code(first, a.program, old, kept), with_code(second, b.program, new, kept)
    return first, second


def _digest_kinds(program: Program) -> set[str]:
    """Those of its constants' digests that stand for a name or a position, not for the values."""
    kinds = {(constant.digest or "").partition(":")[0] for constant in program.constants}
    return kinds & {"packed", "resource"}


class _Reader:
    def __init__(
        self, invocation: Invocation, *, by_code: bool, typed: bool, by_values: bool
    ) -> None:
        self.typed, self.by_values = typed, by_values
        self.invocation, self.program, self.execution = (
            invocation,
            invocation.program,
            invocation.execution,
        )
        self.commands: dict[int, Item] = {}
        self.place = cache(self._place)
        self.weights_read: dict[int, set[str]] = defaultdict(set)
        for constant in self.program.constants:
            if content := self._content(constant):
                for consumer in constant.consumers:
                    self.weights_read[consumer].add(content)
        self.kernels = [self._kernel(kernel, by_code) for kernel in self.program.kernels]

    def side(self) -> Side:
        invocation = self.invocation
        totals = {key: _total(amount) for key, amount in amounts(self.execution).items()}
        process = resident(self.execution)
        groups = defaultdict(list)
        parts = self._constants(), self._variables(), self._commands(), self._allocations()
        for group, item in chain(*parts, self._waits()):
            groups[group].append(item)
        bindings = {
            **invocation.dims,
            **{f"argument {i}": v for i, v in invocation.binding.values.items()},
        }
        shapes = ", ".join(f"{name}={'?' if n is None else n}" for name, n in bindings.items())
        return Side(
            invocation.model.title,
            provenance_facts(invocation.program)
            | {"Function": invocation.function or "", "Bound to": shapes},
            totals,
            groups,
            sources_of(invocation.program).excerpt,
            self.kernels,
            CallEstimates(invocation),
            cache(self._neighbours),
            {key: _total(process[key]) for key in PROCESS},
            invocation.program.provenance.flags,
            device_for(invocation),
        )

    def _neighbours(self) -> dict[Item, list[Item]]:
        found: dict[Item, list[Item]] = defaultdict(list)
        edges = [
            (self.commands[tensor.writer], self.commands[reader])
            for tensor in dataflow(self.execution).written
            for reader in sorted(tensor.readers)
            if tensor.writer in self.commands and reader in self.commands
        ]
        # Where sizes depend on the data, commands in a row from one op still belong together.
        latest: dict[int, Item] = {}
        for index, item in self.commands.items():
            if origin := self.program.commands[index].origin:
                edges += [(latest[origin], item)] if origin in latest else []
                latest[origin] = item
        for item, other in (*edges, *(edge[::-1] for edge in edges)):
            found[item].append(other)
        return found

    def _place(self, index: int) -> Place:
        origin, sources = self.program.origins[index], sources_of(self.invocation.program)
        exact, stem = "|".join(origin.names), "|".join(_COUNTER.sub("", n) for n in origin.names)
        if not exact and origin.file is not None and origin.line is not None:
            line = self.program.line_texts.get(origin.file, {}).get(origin.line, "")
            exact = _NUMBERED_VALUE.sub("", line).strip()
            stem = _SIZES.sub("", exact)
        if not origin.names and origin.layer:  # One line serves every instance of a module.
            exact, stem = f"{origin.layer}|{exact}", f"{origin.layer}|{stem}"
        content = frozenset(self.weights_read.get(index, ()) if index else ())
        return Place(
            sources.labels[index], sources.layers[index], exact, stem, content, sources.ids[index]
        )

    def _content(self, constant: Constant) -> str | None:
        """Of the source weight, which stays the same however the compiler stores it."""
        index = constant_index(self.invocation.program).weight_of(constant)
        weight = None if index is None else self.program.weights[index]
        if weight is None:
            return constant.digest
        return f"{constant.scope}::{weight.name}" if weight.parameter else weight.digest

    def _kernel(self, kernel: Kernel, by_code: bool) -> Item:
        tensor_ops = tuple((op.op, op.dtype, op.flops, op.encoded) for op in kernel.tensor_ops)
        tensors = tuple((access.write, access.type) for access in kernel.accesses)
        text = _NUMBERING.sub("", kernel.symbol, count=1) or kernel.kind
        text = _REDUNDANT.sub("", text)
        if any(op.encoded for op in kernel.tensor_ops) and kernel.kind not in ("pack", "unpack"):
            text += " (data-tiled)"
        first = first_dispatches(self.execution).get(kernel.id)
        origin = 0 if first is None else self.program.commands[first].origin
        return Item(
            "kernel",
            kernel.symbol,
            text,
            {"executables": 1},
            place=self.place(origin or kernel.origin),
            kind=kernel.kind,
            form=str(tensor_ops),
            size=str(tensors),
            code=(by_code and kernel.fingerprint) or str((text, tensor_ops, tensors)),
            arithmetic=sum(op.flops or 0 for op in kernel.tensor_ops),
        )

    def _constants(self) -> Iterator[tuple[str, Item]]:
        """A splat takes no bytes, and shows in the kernels that use it."""
        program, stored = self.program, constant_index(self.invocation.program)
        for name, constant in zip(stored.constant_names, program.constants, strict=True):
            if constant.kind == "padding" or constant.bytes == 0:
                continue
            weight = stored.weight_of(constant)
            given = None if weight is None else program.weights[weight]
            place = self.place((given.origin if given else 0) or constant.origin)
            what = "parameter" if constant.kind == "parameter" else "constant"
            if what == "parameter" or program.provenance.format != "mlir":  # It has a real name.
                exact = given.name if given else name
                place = place._replace(exact=exact, stem=_COUNTER.sub("", exact))
            tensor = constant.type if self.typed else None
            item = Item(
                what,
                name,
                str(constant.type or _size_text(constant.bytes)),
                {f"{what}_bytes": constant.bytes},
                place=place._replace(content=self._content(constant)),
                kind=what,
                form=tensor and (tensor.dtype, len(tensor.shape)),
                size=(tensor, constant.bytes),
                code=constant.digest if self.by_values else None,
            )
            yield "constants", item
        if size := memory.stored_bytes(program, "padding").least:
            effects = {"constant_bytes": size}
            yield "padding", Item("padding", "(padding)", format_bytes(size), effects, size=size)

    def _variables(self) -> Iterator[tuple[str, Item]]:
        sizes = memory.variable_sizes(self.execution)
        if sizes and not self.typed:  # The `stream` phase may pack several into one.
            total = combined(sizes).value
            effects = {"variable_bytes": total}
            yield "variables", Item("variable", "(all)", _size_text(total), effects, size=total)
            return
        for variable, size in zip(self.program.variables, sizes, strict=True):
            place = self.place(variable.origin)._replace(content=variable.name)
            text = str(variable.type or _size_text(size.value))
            effects = {"variable_bytes": size.value}
            yield (
                "variables",
                Item("variable", variable.name, text, effects, place=place, size=text),
            )

    def _commands(self) -> Iterator[tuple[str, Item]]:
        table, execution = command_frame(self.invocation.execution), self.execution
        formulas, moved = table["workload_expr"].fillna("").tolist(), known(table["total_bytes"])
        for index, site in enumerate(self.program.commands):
            runs = execution.commands[index]
            phase, times = execution.run_phase(site.function), runs.executions.value
            if times == 0 or (phase == "init" and site.command != "dispatch"):
                continue
            effects: dict[str, int | None] = {}
            if site.command in _COUNTS:
                effects["init_dispatches" if phase == "init" else _COUNTS[site.command]] = times
            kernel = None if site.kernel is None else self.kernels[site.kernel]
            text = kernel.text if kernel else site.symbol or ""
            if site.command in ("copy", "fill"):
                effects[f"{site.command}_bytes"] = runs.total(length).value
                text = _size_text(runs.largest(length))
            self.commands[index] = Item(
                site.command,
                site.symbol or site.command,
                text + _repeats(times) + (" at start-up" if phase == "init" else ""),
                effects,
                place=self.place(site.origin),
                kind=(site.command, kernel.kind if kernel else site.symbol),
                form=kernel and kernel.form,
                size=(kernel and kernel.size, moved[index] or formulas[index], times),
                code=kernel and kernel.code,
                moved_bytes=moved[index] or 0,
                arithmetic=kernel.arithmetic if kernel else None,
            )
            yield f"{phase} commands", self.commands[index]

    def _allocations(self) -> Iterator[tuple[str, Item]]:
        execution, peak = self.execution, memory.peak(self.execution)
        alive: Counter[int] = Counter()
        for life in peak.alive:
            alive[life.site] += life.size
        table, users = allocation_frame(self.invocation.execution), self._layers_of_buffers()
        for index, formula in zip(
            table["allocation_id"], table["size_expr"].fillna(""), strict=True
        ):
            site, runs = self.program.allocations[index], execution.allocations[index]
            phase, times = execution.run_phase(site.function), runs.executions.value
            if times == 0:
                continue
            size = runs.total(length).value
            effects, when = {"init_allocated_bytes": size}, " at start-up"
            if phase == "call":
                at_peak = None if peak.amount.unknown else alive[index]
                effects = {"allocated_bytes": size, "peak_bytes": at_peak}
                when = " at the peak" if at_peak else ""
            item = Item(
                "allocation",
                f"{site.lifetime} buffer",
                _size_text(runs.largest(length)) + _repeats(times) + when,
                effects,
                place=_among(self.place(site.origin), users[index]),
                kind=site.lifetime,
                size=(formula if size is None else size, times),
            )
            yield f"{phase} allocations", item

    def _layers_of_buffers(self) -> dict[int, set[str]]:
        """For each allocation, the layers whose commands bind it."""
        found, layers = defaultdict(set), sources_of(self.program).layers
        for index in self.commands:
            for resource, *_ in self.execution.sample(index).ranges:
                for buffer in resource.buffers if isinstance(resource, Resource) else ():
                    found[buffer.site].add(layers[self.program.commands[index].origin])
        return found

    def _waits(self) -> Iterator[tuple[str, Item]]:
        program, execution = self.program, self.execution
        sites: list[Sync | Submission] = [*program.syncs, *program.submissions]
        for site, runs in zip(sites, (*execution.syncs, *execution.submissions), strict=True):
            what, times = type(site).__name__.lower(), runs.executions.value
            if times != 0 and execution.run_phase(site.function) == "call":
                text, place = what + _repeats(times), self.place(site.origin)
                yield what, Item(what, what, text, {f"{what}s": times}, place=place, size=times)


def _among(place: Place, layers: set[str]) -> Place:
    """IREE gives a buffer the location of one of its tensors, though several layers may share it.

    It then belongs to the layer that holds them all, and a source in any other layer is dropped.
    """
    if len(layers) < 2:
        return place
    levels = zip(*(layer.split("/") for layer in layers), strict=False)
    shared = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    layer = "/".join(shared) or NO_LAYER
    return (
        place if layer == place.layer else place._replace(label=None, origin_id=None, layer=layer)
    )


def _total(amount: Amount) -> Total:
    return Total(amount.value, amount.least, amount.unknown.reason if amount.unknown else "")


def _size_text(size: int | None) -> str:
    return "unknown size" if size is None else format_bytes(size)


def _repeats(times: int | None) -> str:
    return "" if times == 1 else f" × {'?' if times is None else format(times, ',')}"
