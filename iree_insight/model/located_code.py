"""The attachment that leads each instruction of a kernel back to an op of its body."""

from collections.abc import Hashable, Sequence

from iree_insight.errors import InsightError
from iree_insight.linked.source import Ops
from iree_insight.model import codegen
from iree_insight.model.attachments import AttachmentKind
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.linked_code import linked_kernel
from iree_insight.program.breakdown import LinkedCall, LocatedCode, SourceOp
from iree_insight.program.codegen import BodyOp, Executable
from iree_insight.program.schema import Kernel, Origin
from iree_insight.toolchain.kernels.immediates import elided_assembly
from iree_insight.toolchain.kernels.listings import assembly_function, assembly_with_callees
from iree_insight.toolchain.kernels.locations import Line, located_lines, mnemonic_of
from iree_insight.toolchain.kernels.remarks import frames
from iree_insight.toolchain.kernels.spills import commented_spills, slot_spills


def located_code(model: CompiledModel, kernel: Kernel) -> LocatedCode:
    """This also fetches the text that its ops are in."""
    return model.attachment(_LOCATED, (kernel.id, model.recipe.codegen_flags))


def known_located_code(model: CompiledModel, kernel: Kernel) -> LocatedCode | None:
    return model.attachments.find(_LOCATED, (kernel.id, model.recipe.codegen_flags))


def _locate(model: CompiledModel, argument: tuple[str, codegen.Flags]) -> LocatedCode:
    kernel = next(one for one in model.program.kernels if one.id == argument[0])
    executable = codegen.executable_of(model, kernel, argument[1])
    if kernel.layer_key:
        found = _of_linked(model, executable)
    else:
        found = _of_generated(model, kernel, executable, argument[1])
    if found.stage:
        codegen.stage_text(model, kernel, found.stage)
    return found


def _of_linked(model: CompiledModel, executable: Executable) -> LocatedCode:
    """The C++ does not tell which of the layer's nodes an op is for."""
    linked = linked_kernel(model, executable)
    lines, source = linked.lines(), Ops(linked.whole_source)
    places = [
        source.at(line.function, line.frames) if mnemonic_of(line.text) else None for line in lines
    ]
    numbers: dict[str, set[int]] = {}
    for name, number in filter(None, places):
        numbers.setdefault(name, set()).add(number)
    names = [*numbers]
    return LocatedCode(
        linked.text("asm", weights=False),
        tuple(SourceOp(name, tuple(sorted(own - {0}))) for name, own in numbers.items()),
        tuple(None if place is None else names.index(place[0]) for place in places),
        tuple(commented_spills(lines)),
        "cpp",
        executable.backend,
        linked=LinkedCall(len(linked.signature.dtypes), linked.signature.workgroups),
    )


def _of_generated(
    model: CompiledModel, kernel: Kernel, executable: Executable, added: codegen.Flags
) -> LocatedCode:
    compiled = codegen.compiled_executable(model, added, executable)
    if compiled.error:
        raise InsightError(
            f"IREE cannot compile {kernel.symbol}: {compiled.error}", log=compiled.log
        )
    lines = _lines(compiled.assembly, kernel.symbol)
    if not lines:
        raise InsightError(f"The {executable.backend} back end gives no assembly.")
    texts = [line.text for line in lines]
    if codegen.holds_weights(executable.text):  # The functions that it calls are a library's.
        is_cpu = executable.backend == "llvm-cpu"
        own = sum(line.function == lines[0].function or not is_cpu for line in lines)
        texts[:own] = elided_assembly("\n".join(texts[:own])).split("\n")
    ops, node_count = _source_ops(model, kernel, executable)
    positions = {op.lines[0]: position for position, op in enumerate(ops)}
    return LocatedCode(
        "".join(f"{text}\n" for text in texts),
        ops,
        tuple(positions.get(line.frames[0][0]) if line.frames else None for line in lines),
        tuple(slot_spills(lines, compiled.assembly, frames(compiled.remarks))),
        "configured" if executable.configured else None,
        executable.backend,
        node_count,
        codegen.read_loops([], [compiled.grids.get(kernel.symbol)])[1][0],
    )


def _lines(listing: str, symbol: str) -> list[Line]:
    functions = assembly_with_callees(listing, [symbol], debug=True).get(symbol)
    return located_lines(functions or assembly_function(listing, symbol) or "")


def _source_ops(
    model: CompiledModel, kernel: Kernel, executable: Executable
) -> tuple[tuple[SourceOp, ...], int]:
    """Equal kernels are merged, and the one that stays has the places of one of its commands."""
    program, body = model.program, executable.body
    position = program.kernels.index(kernel)
    named = {key for op in body for key in _keys(op)}
    nodes = max(
        ([*map(_key, one.nodes)] for one in program.commands if one.kernel == position),
        key=lambda keys: len(named.intersection(keys)),
        default=[],
    )
    last = executable.text.count("\n")
    ops = (
        SourceOp(
            op.name,
            (last - op.lines_below,),
            tuple(at for at, node in enumerate(nodes) if node in _keys(op)),
        )
        for op in body
    )
    return tuple(ops), len(nodes)


def _key(node: Origin) -> Hashable:
    """A compile that goes on from a checkpoint knows the input file by another name."""
    return node.names or (node.line, node.layer)


def _keys(op: BodyOp) -> Sequence[Hashable]:
    return [_key(node) for node in op.nodes]


_LOCATED = AttachmentKind("located code", 1, LocatedCode, _locate)
