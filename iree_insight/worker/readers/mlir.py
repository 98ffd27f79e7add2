"""Small questions about MLIR objects, and the few attributes that only have a printed form."""

import binascii
import contextlib
import functools
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, TypeGuard

import xxhash
from iree.compiler import ir

from iree_insight.program.types import TensorType, element_bits, parse_type
from iree_insight.worker import compat

DYNAMIC = -(2**63)
FUNCTIONS = ("util.func", "func.func")
VALUE_ATTRIBUTES = ("value", "initial_value", "values", "torch.onnx.value")
_NUMBER = re.compile(r"__dump\d+$")
_QUOTED = r'"((?:[^"\\]|\\.)*)"'


def children(op: ir.Operation) -> Iterator[ir.Operation]:
    for region in op.regions:
        for block in region.blocks:
            for child in block.operations:
                yield child.operation


def descendants(op: ir.Operation, name: str | None = None) -> list[ir.Operation]:
    """Everything nested in `op`, in text order. Asking for the ops of one name is much faster."""
    found: list[ir.Operation] = []

    def visit(child: ir.Operation) -> ir.WalkResult:
        found.append(child)
        return ir.WalkResult.ADVANCE

    op.walk(visit, ir.WalkOrder.PRE_ORDER, compat.op_class(name) if name else None)
    return found[1:] if found and found[0] == op else found


def producer(value: ir.Value) -> ir.Operation | None:
    owner = value.owner
    return None if isinstance(owner, ir.Block) else owner.operation


def users(value: ir.Value) -> list[ir.Operation]:
    """In the order that the uses were made, which is mostly text order."""
    return [use.owner.operation for use in value.uses][::-1]


def attribute(op: ir.Operation, name: str) -> ir.Attribute | None:
    attributes = op.attributes
    return attributes[name] if name in attributes else None  # noqa: SIM401


def text(op: ir.Operation, name: str) -> str:
    """A string or symbol attribute; "" where the op has none."""
    found = attribute(op, name)
    return "" if found is None else str(found.value)


def label(op: ir.Operation) -> str:
    """The importers wrap an op that has no class of its own in one whose name says nothing."""
    return text(op, "name") if op.name == "torch.operator" else str(op.name)


def segments(op: ir.Operation) -> list[list[ir.Value]]:
    """The operands of an op that has several variadic groups."""
    operands = iter(op.operands)
    return [[next(operands) for _ in range(n)] for n in op.attributes["operandSegmentSizes"]]


@functools.cache
def spelling(type: ir.Type) -> str:
    return str(type)


@functools.cache
def tensor_type(type: ir.Type) -> TensorType | None:
    """A tensor, a scalar, or the tensor inside a kernel's binding."""
    bound = re.fullmatch(r"!\w+\.dispatch\.tensor<\w+:(.*)>", spelling(type), re.S)
    return parse_type(bound[1] if bound else spelling(type))


def is_tensor(type: ir.Type) -> bool:
    return spelling(type).startswith(("tensor<", "!torch.vtensor<", "!torch.tensor<"))


def stored_value(op: ir.Operation) -> ir.Attribute | None:
    """The value of a constant op or a global, in any input dialect."""
    found = next((a for name in VALUE_ATTRIBUTES if (a := attribute(op, name)) is not None), None)
    return downcast(found)


def downcast(value: ir.Attribute | None) -> ir.Attribute | None:
    if type(value) is ir.Attribute:  # The bindings do not downcast a resource by themselves.
        with contextlib.suppress(ValueError):
            return ir.DenseResourceElementsAttr(value)
    return value


def holds_elements(value: ir.Attribute | None) -> TypeGuard[ir.Attribute]:
    return isinstance(value, ir.DenseElementsAttr | ir.DenseResourceElementsAttr)


def is_splat(value: ir.Attribute) -> bool:
    return isinstance(value, ir.DenseElementsAttr) and bool(value.is_splat)


def raw_data(value: ir.DenseElementsAttr) -> memoryview:
    """The elements in place, each in whole bytes; one element for a splat."""
    tensor = tensor_type(value.type)
    bits = tensor and element_bits(tensor.dtype)
    count = 1 if value.is_splat else len(value)
    if not bits or not count:
        return memoryview(b"")
    return compat.dense_bytes(value, count * -(-bits // 8))


def _printed_alone(value: ir.Attribute) -> bytes:
    """An empty module with this attribute. Unlike the attribute's own text, it has the blobs."""
    with value.context, ir.Location.unknown():
        holder = ir.Module.create()
        holder.operation.attributes["iree.data"] = value
    return bytes(holder.operation.get_asm(binary=True, assume_verified=True))


def print_portably(module: ir.Operation, stream: BinaryIO) -> None:
    """For another release of IREE. An older one refuses our bytecode, and some custom forms."""
    module.print(file=stream, binary=True, enable_debug_info=True, print_generic_op_form=True)


def resource_data(value: ir.DenseResourceElementsAttr) -> bytes | None:
    """The blob behind a resource, which the bindings give only in print. None if it was elided."""
    printed = _printed_alone(value)
    start = printed.rfind(b'"0x')
    # The first four bytes are the blob's alignment.
    return None if start < 0 else binascii.unhexlify(printed[start + 11 : printed.rindex(b'"')])


def resource_name(value: ir.Attribute) -> str | None:
    if not isinstance(value, ir.DenseResourceElementsAttr):
        return None
    name = re.match(r'dense_resource<"?(.*?)"?> :', str(value))
    return _NUMBER.sub("", name[1]) if name and name[1] != "__elided__" else None


def with_numbered_resources(lines: Iterable[str], number: int) -> Iterator[str]:
    """Printed IR with a suffix on each resource's name, which `resource_name` leaves out."""
    suffix, in_section = f"__dump{number}", False
    for line in lines:
        in_section = in_section or line.startswith("{-#")
        if in_section:
            yield re.sub(r'^( *"?[^ ]*?)("?: "0x)', rf"\1{suffix}\2", line, count=1)
        elif "dense_resource<" in line:
            yield re.sub(r'(dense_resource<(?!__elided__)"?.*?)("?> :)', rf"\1{suffix}\2", line)
        else:
            yield line


def content_digest(data: memoryview, repeats: int = 1) -> str:
    hashed = xxhash.xxh3_64_hexdigest(data)
    return f"{hashed}*{repeats}" if repeats > 1 else hashed


def digest(value: ir.Attribute) -> str | None:
    """Equal for equal content, whatever the shape. A resource is known by its name alone."""
    if isinstance(value, ir.DenseElementsAttr):
        return content_digest(raw_data(value), len(value) if value.is_splat else 1)
    if isinstance(value, ir.IntegerAttr | ir.BoolAttr | ir.FloatAttr):
        return f"scalar:{xxhash.xxh3_64_hexdigest(str(value).encode())}"
    name = resource_name(value)
    return name and f"resource:{name}"


def parameter_name(value: ir.Attribute | None) -> tuple[str, str] | None:
    """The scope and key of `#flow.parameter.named<"scope"::"key">`."""
    if value is None or holds_elements(value):
        return None
    named = re.match(rf"#\w+\.parameter\.named<(?:{_QUOTED}::)?{_QUOTED}", str(value))
    return (_unescape(named[1] or ""), _unescape(named[2])) if named else None


def _unescape(quoted: str) -> str:
    def byte(match: re.Match[bytes]) -> bytes:
        return bytes.fromhex(match[1].decode()) if len(match[1]) == 2 else match[1]

    return re.sub(rb"\\([0-9A-F]{2}|.)", byte, quoted.encode()).decode(errors="replace")


def composite_parts(printed: str) -> list[tuple[TensorType, bool]]:
    """Each part of a printed `#util.composite`, and whether it is padding."""
    parts = re.findall(r"^\s*(dense\w*<.*) : ((tensor|vector)<.*>),$", printed, re.M)
    typed = (
        (parse_type(kind), (value, form) == ("dense<0>", "vector")) for value, kind, form in parts
    )
    return [(tensor, padding) for tensor, padding in typed if tensor is not None]


def composite_values(composite: ir.Attribute) -> list[ir.Attribute]:
    """The parts of a `#util.composite`, which is printed, and parsed again as a plain list."""
    printed = re.sub(rb"#util\.composite<\d+xi8, \[", b"[", _printed_alone(composite))
    module = ir.Module.parse(printed.replace(b",\n]>", b"]"), composite.context)
    return [downcast(part) for part in module.operation.attributes["iree.data"]]


def device_name(affinity: ir.Attribute | None) -> str | None:
    """The device globals that an affinity names; several where the runtime picks among them."""
    names = re.findall(r'@"?([^\s",>\]]+)', str(affinity)) if affinity is not None else []
    return "|".join(dict.fromkeys(name.removeprefix("__") for name in names)) or None


def targets_of(printed: str) -> list[tuple[str, str | None, str | None]]:
    """The backend, architecture and triple of each executable target in a printed device."""
    found = []
    for part in printed.split("#hal.executable.target<")[1:]:
        arch = re.search(r'\b(?:cpu|arch) = "([^"]*)"', part)
        triple = re.search(r'\btarget_triple = "([^"]*)"', part)
        found.append((part.split('"')[1], arch[1] if arch else None, triple[1] if triple else None))
    return found
