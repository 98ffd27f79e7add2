"""Each executable of a module on its own, as text."""

import re

from iree.compiler import ir

from iree_insight.program.codegen import BodyOp, Executable, RootOp
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.extents import Extents
from iree_insight.worker.readers.origins import Origins
from iree_insight.worker.readers.work import indexing_maps, loop_ranges, loops_of


def alone(*ops: ir.Operation) -> ir.Module:
    """A new module with copies of these ops, which print with their aliases and nothing else."""
    with ops[0].context, ir.Location.unknown():
        module = ir.Module.create()
        for op in ops:
            op.clone(ip=ir.InsertionPoint(module.body))
    return module


def printed(module: ir.Module) -> str:
    return str(module.operation.get_asm(assume_verified=True))


def executables_in(module: ir.Operation) -> list[ir.Operation]:
    return [op for op in mlir.children(module) if op.name.endswith(".executable")]


def read_dispatches(module: ir.Operation) -> dict[str, str]:
    """The text of each executable at `flow` or `stream`."""
    return {mlir.text(op, "sym_name"): printed(alone(op)) for op in executables_in(module)}


def read_variants(module: ir.Operation, origins: Origins, *, configured: bool) -> list[Executable]:
    found = []
    for executable in (op for op in mlir.children(module) if op.name == "hal.executable"):
        for position in range(len(_variants(executable))):
            copy = alone(executable)
            own = copy.body.operations[0].operation
            own.attributes["sym_visibility"] = ir.StringAttr.get("public", module.context)
            variants = _variants(own)
            variant = variants.pop(position)
            for other in variants:
                other.erase()
            target = str(variant.attributes["target"])
            width = re.search(r"native_vector_size = (\d+)", target)
            found.append(
                Executable(
                    mlir.text(own, "sym_name"),
                    target.split('"')[1],
                    text := printed(copy),
                    configured,
                    tuple(
                        mlir.text(op, "sym_name")
                        for op in mlir.descendants(variant, "hal.executable.export")
                    ),
                    8 * int(width[1]) if width else None,
                    _root(variant),
                    _body(copy, text, origins),
                )
            )
    return found


def _body(module: ir.Module, text: str, origins: Origins) -> tuple[BodyOp, ...]:
    """The debug locations of the generated code are lines of the text, as parsing it gives them."""

    def ops(one: ir.Module) -> list[ir.Operation]:
        functions = mlir.descendants(one.operation, "func.func")
        return [op for function in functions for op in mlir.descendants(function)]

    try:
        parsed = ir.Module.parse(text, module.context)
    except ir.MLIRError:
        return ()
    last, found = text.count("\n"), {}
    for op, twin in zip(ops(module), ops(parsed), strict=True):
        # The ops inside a named op are not printed, and have its line.
        if isinstance(twin.location, ir.FileLineColLoc) and twin.location.start_line not in found:
            line = twin.location.start_line
            found[line] = BodyOp(op.name, last - line, origins.each([op]))
    return tuple(found.values())


def _variants(executable: ir.Operation) -> list[ir.Operation]:
    return [op for op in mlir.children(executable) if op.name == "hal.executable.variant"]


def _root(variant: ir.Operation) -> RootOp | None:
    """Of the ops that have a configuration, only the root's says how it is distributed."""
    roots = [
        op
        for op in mlir.descendants(variant)
        if "distribution = " in str(mlir.attribute(op, "lowering_config"))
    ]
    if len(roots) != 1 or not (maps := indexing_maps(op := roots[0])) or len(op.results) != 1:
        return None
    ranges = loop_ranges(list(op.operands), maps, Extents())
    result = mlir.tensor_type(op.results[0].type)
    return RootOp(
        op.name,
        tuple(one.factor if one and not one.values else None for one in ranges),
        tuple(map(loops_of, maps)),
        (result and result.bits) or 32,
        any(inner.name in ("arith.mulf", "arith.muli") for inner in mlir.children(op)),
    )
