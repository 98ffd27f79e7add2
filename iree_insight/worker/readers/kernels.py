"""Each executable's exports: their work, and what they really read and write.

A dispatch binds whole slabs, so the bytes come from the tensor types in the kernel's body.
"""

import re

import xxhash
from iree.compiler import ir

from iree_insight.program.schema import Access, Count, Kernel, Op
from iree_insight.worker.readers import mlir, work
from iree_insight.worker.readers.extents import CASTS, LOAD, STORE, SUBSPAN, Extents, product
from iree_insight.worker.readers.linked import read_linked
from iree_insight.worker.readers.origins import Origins

# A kernel takes the first of these kinds that one of its ops has.
KINDS = (
    *("attention", "conv", "matmul", "softmax", "other", "pooling", "reduction", "scatter"),
    *("gather", "pack", "unpack", "transpose", "elementwise", "fill"),
)
_VIEWS = ("tensor.expand_shape", "tensor.collapse_shape", "tensor.cast")
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"| loc\(|[()]|(?:(?! loc\()[^"()])+')

Fingerprints = dict[str, tuple[str, str]]


def _bodies(executable: ir.Operation) -> dict[str, ir.Operation]:
    modules = (op for op in mlir.children(executable) if op.name == "builtin.module")
    functions = (op for module in modules for op in mlir.children(module))
    return {mlir.text(op, "sym_name"): op for op in functions if op.name in mlir.FUNCTIONS}


def read_fingerprints(module: ir.Operation) -> Fingerprints:
    """Two hashes of each kernel's body: as it is, and with its constants blanked.

    They are taken at `flow`, where a body does not yet hold offsets that depend on other kernels.
    """
    executables = (op for op in mlir.children(module) if op.name == "flow.executable")
    return {name: _fingerprints(body) for op in executables for name, body in _bodies(op).items()}


def _without_locations(text: str) -> str:
    """Remove locations, which every print has once const-eval's snapshot has asked for them."""
    kept, depth = [], 0
    for token in _TOKEN.findall(text):
        if depth or token == " loc(":
            depth += (token in (" loc(", "(")) - (token == ")")
        else:
            kept.append(token)
    return "".join(kept)


def _fingerprints(function: ir.Operation) -> tuple[str, str]:
    body = _without_locations(function.get_asm(use_local_scope=True, assume_verified=True))
    body = re.sub(r"@[^(]+", "", body, count=1)
    blanked = re.sub(r"arith\.constant .*? :|%c[\w-]+", "", body)
    return xxhash.xxh3_64_hexdigest(body.encode()), xxhash.xxh3_64_hexdigest(blanked.encode())


def read_kernels(
    module: ir.Operation, origins: Origins, fingerprints: Fingerprints
) -> list[Kernel]:
    found = []
    for executable in mlir.children(module):
        owner = mlir.text(executable, "sym_name") if ".executable" in executable.name else None
        if owner is None:
            continue
        visible = executable.name == "stream.executable"
        bodies = _bodies(executable) if visible else {}
        parts = mlir.children(executable) if visible else mlir.descendants(executable)
        exports = {mlir.text(op, "sym_name"): op for op in parts if op.name.endswith(".export")}
        for symbol, export in exports.items():
            name = mlir.text(export, "function_ref")
            body = bodies.get(name)
            if body is None or not len(body.regions[0].blocks):
                found.append(Kernel(symbol, owner, "other", origins.of(export), opaque=True))
            else:
                hashes = fingerprints.get(name) or _fingerprints(body)
                found.append(_kernel(symbol, owner, body, origins.of(export), hashes))
    return found


def _kernel(
    symbol: str, owner: str, function: ir.Operation, origin: int, fingerprints: tuple[str, str]
) -> Kernel:
    extents = Extents()
    arguments = list(function.regions[0].blocks[0].arguments)
    bindings = [value for value in arguments if mlir.spelling(value.type) == "!stream.binding"]
    params = extents.number.all(value for value in arguments if value not in bindings)
    body = list(mlir.children(function))
    linked = read_linked(body, bindings, extents)
    tensor_ops = tuple(found for op in body for found in work.tensor_ops_of(op, extents))
    tensor_ops, accesses = (linked.tensor_ops, [*linked.accesses]) if linked else (tensor_ops, [])
    opaque = len(function.regions[0].blocks) > 1
    for subspan in (op for op in body if op.name == SUBSPAN and not linked):
        view = subspan.results[0]
        tensor, users = mlir.tensor_type(view.type), mlir.users(view)
        if tensor and all(u.name in (LOAD, STORE) and u.parent == function for u in users):
            uses = [
                (True, _written(u, extents))
                if u.name == STORE
                else (False, _read(u.result, extents))
                for u in users
            ]
        else:  # Loads under control flow, or of memrefs, run an unknown number of times.
            opaque, uses = True, [("<readonly:" not in mlir.spelling(view.type), None)]
        for write, touched in uses:
            if tensor and touched != Count(0):
                binding = bindings.index(subspan.operands[0])
                offset, extent = extents.need(subspan.operands[1]), extents.elements(view)
                accesses.append(Access(binding, offset, write, tensor, extent, touched))
    opaque |= bool(bindings) and not accesses
    counts = [count for op in tensor_ops for count in (*op.parallel, *op.reduction)]
    counts += [count for access in accesses for count in (access.extent, access.touched)]
    sized = _sources({value for count in counts if count for value in count.values}, extents.ops)
    kinds = {op.kind for op in tensor_ops} | ({linked.layer.kind} if linked else set())
    kind = next((kind for kind in KINDS if kind in kinds), "slow_memcpy")
    return Kernel(
        symbol,
        owner,
        "slow_memcpy" if "slow_memcpy" in symbol else kind,
        origin,
        params,
        tuple(index for index, value in enumerate(params) if value in sized),
        tuple(extents.number.literals),
        tuple(extents.ops),
        tensor_ops,
        tuple(accesses),
        *fingerprints,
        opaque,
        linked.layer.scalar_ops if linked else _scalar_ops(function),
        linked and linked.layer.key,
        linked and linked.layer.implementation,
        product_share=linked.layer.product_share if linked else 1,
    )


def _scalar_ops(function: ir.Operation) -> tuple[str, ...]:
    generics = mlir.descendants(function, "linalg.generic")
    names = (op.name for generic in generics for op in mlir.children(generic))
    return tuple(dict.fromkeys(name for name in names if not name.startswith("linalg.")))


def _sources(values: set[int], ops: list[Op]) -> set[int]:
    for op in reversed(ops):
        if values.intersection(op.results):
            values.update(op.args)
    return values


def _written(store: ir.Operation, extents: Extents) -> Count | None:
    source = mlir.producer(store.operands[0])
    if source is not None and source.name == "iree_linalg_ext.scatter":
        original = mlir.producer(source.operands[len(source.operands) - 1])
        if original is not None and original.name == LOAD:  # In place: only the updates.
            return extents.elements(source.operands[0])
    return extents.elements(store.operands[0])


def _read(value: ir.Value, extents: Extents) -> Count | None:
    """The elements that the users of a loaded tensor read. The trace caps it at the tensor."""
    parts = [_read_by(use.owner.operation, use.operand_number, extents) for use in value.uses]
    parts = [part for part in parts if part != Count(0)]
    if len(parts) > 1 and all(part and part.values == parts[0].values for part in parts):  # type: ignore[union-attr]
        whole = extents.elements(value)
        if whole not in parts:
            return Count(sum(part.factor for part in parts if part), parts[0].values)  # type: ignore[union-attr]
    return extents.elements(value) if len(parts) > 1 else parts[0] if parts else Count(0)


def _read_by(user: ir.Operation, position: int, extents: Extents) -> Count | None:
    name = user.name
    if name == "tensor.dim":
        return Count(0)
    if name in _VIEWS or name.startswith(CASTS):
        return _read(user.results[0], extents)
    if name == "tensor.extract":
        return _gathered(user, extents)
    if position == 0 and name in ("tensor.extract_slice", "iree_linalg_ext.gather"):
        return extents.elements(user.results[0])
    if name == "iree_linalg_ext.scatter" and position == len(user.operands) - 1:
        combines = any(True for _ in user.regions[0].blocks[0].arguments[1].uses)
        return extents.elements(user.operands[0]) if combines else Count(0)
    if work.indexing_maps(user) is not None:
        arguments = user.regions[0].blocks[0].arguments
        if position < len(arguments) and not any(True for _ in arguments[position].uses):
            return Count(0)  # An output that is only overwritten.
    return extents.elements(user.operands[position])


def _gathered(extract: ir.Operation, extents: Extents) -> Count | None:
    """One element for each point of the loops that the indices depend on."""
    parent = extract.parent.operation
    maps = work.indexing_maps(parent)
    if maps is None:
        return Count(1) if parent.name in mlir.FUNCTIONS else extents.elements(extract.operands[0])
    block = parent.regions[0].blocks[0]
    loops: set[int] = set()
    pending, seen = list(extract.operands)[1:], set[ir.Value]()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        source = mlir.producer(value)
        if source is None and value.owner == block:
            loops.update(work.loops_of(maps[value.arg_number]))
        elif source is not None and source.name == "linalg.index":
            loops.add(source.attributes["dim"].value)
        elif source is not None and source.block == block:
            pending += source.operands
    ranges = work.loop_ranges(list(parent.operands), maps, extents)
    return product(ranges[loop] for loop in loops)
