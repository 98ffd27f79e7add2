"""Replaces the data in a reproducer's attributes by made-up values, and keeps its ops' settings."""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np
from iree.compiler import ir

from iree_insight.toolchain import elision
from iree_insight.worker.readers import mlir

MOST_SIZES, MOST_SCALES = 64, 8
_MOST_PLAIN, _LONGEST_STRING = 16, 64
_INDEX_TYPES = {"i64": np.int64, "i32": np.int32, "index": np.int64}
# The operands of these ops are sizes, after the first. Those of the second kind all are.
_TAKES_SIZES = re.compile(
    r"reshape|view|slice|pad|split|expand|tile|resize|upsample|topk|onehot|col2im|dft|stft|crop"
    r"|trilu|unpool|affinegrid|broadcast_in_dim"
)
_TAKES_ONLY_SIZES = re.compile(r"ofshape|\.range$|window$|iota")
_TAKES_SCALES = re.compile(r"resize|upsample")
# The lists among the attributes of ONNX's standard ops.
_LISTED_SETTING = re.compile(
    r"axes|pads|strides|dilations|perm|\w*shape|output_padding|split|starts|ends|scales"
    r"|activations|scan_\w+"
)


def is_listed_setting(name: str) -> bool:
    return bool(_LISTED_SETTING.fullmatch(name.removeprefix("torch.onnx.")))


def is_setting(op: str, position: int, element_type: str, count: int) -> bool:
    """Whether a constant at this position of the op holds sizes or scales."""
    op = op.lower()
    if element_type in _INDEX_TYPES:
        takes_sizes = _TAKES_ONLY_SIZES.search(op) or (position and _TAKES_SIZES.search(op))
        return bool(takes_sizes) and count <= MOST_SIZES
    return bool(position and _TAKES_SCALES.search(op)) and count <= MOST_SCALES


def are_plain_indices(values: Sequence[int], sizes: Collection[int]) -> bool:
    """Whether these few integers are small, as axes are, or sizes that the types show anyway."""
    return len(values) <= _MOST_PLAIN and all(v in sizes or elision.is_plain(v) for v in values)


def is_long(text: str | bytes) -> bool:
    """A string longer than any mode's name may be a vocabulary, or a serialised model."""
    return len(text) > _LONGEST_STRING


class StandIns:
    """`sizes` are the dimensions that the reproducer's types show."""

    def __init__(self, sizes: Collection[int]) -> None:
        self._sizes = sizes

    def is_weight(self, constant: ir.Operation) -> bool:
        """Whether it is a tensor of data, with more than one value."""
        value = mlir.stored_value(constant)
        if not mlir.holds_elements(value) or mlir.is_splat(value):
            return False
        return math.prod(value.type.shape) > 1 and not self._stays(value, constant)

    def replace_in(self, op: ir.Operation) -> None:
        # The attributes of an op that IREE knows are checked, and other integers would not verify.
        is_opaque = op.name == "torch.operator" or not op.context.is_registered_operation(op.name)
        for named in [op.attributes[index] for index in range(len(op.attributes))]:
            name, value = named.name, mlir.downcast(named.attr)
            if name in mlir.VALUE_ATTRIBUTES and mlir.holds_elements(value):
                op.attributes[name] = self._elements(value, self._stays(value, op))
            elif name in mlir.VALUE_ATTRIBUTES:
                op.attributes[name] = self._other(value, op.name != "torch.constant.int")
            elif not (is_listed_setting(name) or self._is_setting(name, value)):
                is_free = is_opaque or name == "backend_config" or "." in name
                is_count = isinstance(value, ir.IntegerAttr) and not name.endswith("value_int")
                op.attributes[name] = self._other(value, is_free and not is_count)

    def _is_setting(self, name: str, value: ir.Attribute) -> bool:
        if name == "name" or not mlir.holds_elements(value):
            return name == "name"
        is_index = _element_type(value) in _INDEX_TYPES
        return is_index and bool(elision.SETTING.fullmatch(name))

    def _stays(self, value: ir.Attribute, constant: ir.Operation | None = None) -> bool:
        kind, count = _element_type(value), math.prod(value.type.shape)
        uses = [use for result in constant.results for use in result.uses] if constant else []
        if uses and all(
            is_setting(mlir.label(use.owner.operation), use.operand_number, kind, count)
            for use in uses
        ):
            return True
        if count > _MOST_PLAIN and not mlir.is_splat(value):
            return False
        if kind in _INDEX_TYPES:
            values = np.frombuffer(_data(value), _INDEX_TYPES[kind]).tolist()
            return are_plain_indices(values, self._sizes)
        printed = str(_inline(value))
        return elision.elided(printed) == printed

    def _elements(self, value: ir.Attribute, stays: bool) -> ir.Attribute:
        if stays:
            return _inline(value)
        kind = _element_type(value)
        literal = elision.stand_in(kind) if re.match(r"u?i|[bt]?f|complex", kind) else '""'
        return ir.Attribute.parse(f"dense<{literal}> : {value.type}")

    def _other(self, value: ir.Attribute, is_free: bool) -> ir.Attribute:
        """Where `is_free`, integers and strings are data too."""
        if mlir.holds_elements(value):
            return self._elements(value, self._stays(value))
        if isinstance(value, ir.DictAttr):
            items = (value[index] for index in range(len(value)))
            return ir.DictAttr.get(
                {one.name: self._other(mlir.downcast(one.attr), is_free) for one in items}
            )
        if isinstance(value, ir.ArrayAttr):
            members = enumerate(map(mlir.downcast, value))
            return ir.ArrayAttr.get([self._item(one, at, is_free) for at, one in members])
        if isinstance(value, ir.FloatAttr):
            return value if elision.is_plain(value.value) else self._item(value, 0, is_free)
        if isinstance(value, ir.IntegerAttr) and not isinstance(value, ir.BoolAttr):
            stays = str(value.type) == "index" or are_plain_indices([value.value], self._sizes)
            return value if stays else self._item(value, 0, is_free)
        if isinstance(value, ir.StringAttr):
            return ir.StringAttr.get("") if is_free and is_long(value.value_bytes) else value
        printed = str(value)
        if listed := re.match(r"array<(\w+):", printed):
            if is_free or "f" in listed[1]:
                values = ", ".join(elision.stand_in(listed[1], at) for at in range(len(value)))
                return ir.Attribute.parse(f"{listed[0]} {values}>")
        elif printed.startswith("sparse<"):
            return self._elements(value, False)
        elif re.search(r"dense\w*<", printed):  # A dialect's own attribute, with tensors inside.
            return ir.Attribute.parse(elision.with_stand_ins(printed))
        return value

    def _item(self, value: ir.Attribute, position: int, is_free: bool) -> ir.Attribute:
        is_integer = isinstance(value, ir.IntegerAttr) and not isinstance(value, ir.BoolAttr)
        if isinstance(value, ir.FloatAttr) or (is_free and is_integer):
            literal = elision.stand_in(str(value.type), position)
            return ir.Attribute.parse(f"{literal} : {value.type}")
        if isinstance(value, ir.StringAttr | ir.IntegerAttr):
            is_data = is_free and isinstance(value, ir.StringAttr)
            return ir.StringAttr.get(str(position)) if is_data else value
        return self._other(value, is_free)


def _element_type(value: ir.Attribute) -> str:
    return str(ir.ShapedType(value.type).element_type).removeprefix("s")


def _data(value: ir.Attribute) -> bytes:
    if isinstance(value, ir.DenseResourceElementsAttr):
        return mlir.resource_data(value) or b""
    return bytes(mlir.raw_data(value))


def _inline(value: ir.Attribute) -> ir.Attribute:
    """A small resource as numbers, which a reader can see."""
    if not isinstance(value, ir.DenseResourceElementsAttr) or not (data := _data(value)):
        return value
    if _element_type(value) == "i1":
        truths = [str(bool(byte)).lower() for byte in data]
        return ir.Attribute.parse(f"dense<{truths[0]}> : {value.type}")
    return ir.Attribute.parse(f'dense<"0x{data.hex()}"> : {value.type}')
