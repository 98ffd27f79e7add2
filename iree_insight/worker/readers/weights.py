"""The source model's weights, and which of them a later constant came from.

Names do not survive the compile. A constant is recognised by its content, or else by its element
count and the place that uses it, which is the location that IREE gives it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from iree.compiler import ir
from msgspec.structs import replace

from iree_insight.program.schema import Weight
from iree_insight.program.types import TensorType
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.locations import Place
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.origins import Origins, layer_of_weight

_GLOBALS = ("util.global", "ml_program.global")
_CONSTANT = re.compile(r"const|literal|torch\.operator")
_REACH = 3  # How many reshapes, casts and transposes may fold into a weight.
_FAR = 99
_WIDE_TYPES = {"f64": (np.float64, np.float32), "i64": (np.int64, np.int32)}


def host_ops(module: ir.Operation) -> Iterator[ir.Operation]:
    """Every op outside the executables."""
    for op in mlir.children(module):
        if ".executable" not in op.name:
            yield op
            yield from mlir.descendants(op)


def _is_source(op: ir.Operation) -> bool:
    return len(op.results) == 1 and not len(op.operands)


def _with_torchs_sign(tensor: TensorType, values: list[ir.Value]) -> TensorType:
    """A global has no sign. The cast that hands it to PyTorch's ops tells an unsigned one."""
    users = (user for value in values for user in mlir.users(value))
    casts = (user.results[0] for user in users if user.name == "torch_c.from_builtin_tensor")
    unsigned = f"u{tensor.dtype}"
    is_unsigned = any(mlir.spelling(cast.type).endswith(f",{unsigned}>") for cast in casts)
    return replace(tensor, dtype=unsigned) if is_unsigned else tensor


def content(compiler: Compiler, value: ir.Attribute, tensor: TensorType) -> tuple[str | None, bool]:
    """A source tensor's digest and whether it is uniform, as they are once IREE has imported it."""
    data = compiler.onnx.contents.get(value) if compiler.onnx else None
    if not data or not tensor.elements:
        return mlir.digest(value), mlir.is_splat(value)
    width = len(data) // tensor.elements
    if data[width:] == data[:-width]:
        return mlir.content_digest(data[:width], tensor.elements), True
    return mlir.content_digest(data), False


def _needs_64_bits(compiler: Compiler, value: ir.Attribute, dtype: str) -> bool:
    """Whether 32 bits would move a value by a half or more, or lose it altogether."""
    if dtype not in _WIDE_TYPES:
        return False
    data = compiler.onnx.contents.get(value) if compiler.onnx else None
    if data is None and isinstance(value, ir.DenseElementsAttr):
        data = mlir.raw_data(value)
    elif data is None and isinstance(value, ir.DenseResourceElementsAttr):
        data = memoryview(mlir.resource_data(value) or b"")
    wide, narrow = _WIDE_TYPES[dtype]
    values = np.frombuffer(data or b"", wide)
    # The ends of a type's range stand for "no limit", and mean the same in fewer bits.
    values = values[np.abs(values.astype(float)) < (2.0**62 if wide is np.int64 else 1e308)]
    with np.errstate(all="ignore"):
        narrowed = values.astype(narrow).astype(wide)
        is_moved = np.abs(narrowed - values) >= 0.5
    is_exact_enough = np.isfinite(narrowed) & (np.abs(values) > 1e19)
    return bool((is_moved & ~is_exact_enough | (narrowed == 0) & (values != 0)).any())


class Weights:
    """The table of weights. It must be made while the module is still the source."""

    def __init__(self, compiler: Compiler, origins: Origins) -> None:
        self._compiler = compiler
        self._origins = origins
        self.table: list[Weight] = []
        self._reach: list[dict[Place, int]] = []
        self._near: dict[Place, list[int]] = defaultdict(list)
        self.by_symbol: dict[str, int] = {}
        self._by_digest: dict[str, list[int]] = defaultdict(list)
        self._by_size: dict[int | None, list[int]] = defaultdict(list)
        self._by_first_row: dict[tuple[str, bytes], tuple[int, np.ndarray]] = {}
        self._claimed: set[int] = set()
        self.surviving: set[str | None] = set()
        # Then a parameter may turn into a constant like any other.
        self._imports = any("parameter-import" in flag for flag in compiler.request.flags)
        found, loads = [], defaultdict(list)
        for op in host_ops(compiler.module):
            name = op.name
            if name in _GLOBALS or (_CONSTANT.search(name) and _is_source(op)):
                found.append(op)
            if "global" in name and "load" in name and mlir.attribute(op, "global") is not None:
                loads[str(op.attributes["global"]).lstrip("@").strip('"')].append(op.results[0])
        for op in found:
            value = mlir.stored_value(op)
            if mlir.holds_elements(value) or mlir.parameter_name(value):
                symbol = mlir.text(op, "sym_name")
                self._add(op, value, symbol, loads[symbol] if symbol else list(op.results))

    def _add(
        self, op: ir.Operation, value: ir.Attribute, symbol: str, results: list[ir.Value]
    ) -> None:
        kind = op.attributes["type"].value if symbol else op.results[0].type
        tensor = mlir.tensor_type(kind)
        if tensor is None or tensor.bytes is None:
            return
        tensor = _with_torchs_sign(tensor, results)
        onnx, own = self._compiler.onnx, self._compiler.places.of(op.location)
        reach = self._places_reached(results, tensor)
        parameter = mlir.parameter_name(value)
        name = parameter[1] if parameter else symbol or self._name(own, value, tensor)
        name = name.removeprefix("__auto.")
        digest, splat = content(self._compiler, value, tensor)
        if parameter:
            digest = f"parameter:{'::'.join(parameter)}"
        if splat and onnx is None and (not symbol or mlir.attribute(op, "is_mutable") is not None):
            return  # In MLIR, that is how one writes an accumulator's zeros.
        direct = [place for place, distance in reach.items() if distance == 1]
        places = direct if onnx is not None or not own else own
        origin = self._origins.at(places or own, layer_of_weight(name))
        index = len(self.table)
        weight = Weight(name, tensor, origin, digest, splat, bool(parameter), bool(reach))
        is_wide = _needs_64_bits(self._compiler, value, tensor.dtype)
        twin = None if splat else self._transpose_of(value, tensor)
        self.table.append(replace(weight, needs_64_bits=is_wide, transpose_of=twin))
        self._reach.append(reach | dict.fromkeys(own, 0))
        for place in self._reach[-1]:
            self._near[place].append(index)
        if symbol:
            self.by_symbol[symbol] = index
        if digest:
            self._by_digest[digest].append(index)
        if not parameter or self._imports:
            self._by_size[tensor.elements].append(index)

    def _transpose_of(self, value: ir.Attribute, tensor: TensorType) -> int | None:
        """An exporter that folds constants stores a tied table both ways."""
        data = self._compiler.onnx.contents.get(value) if self._compiler.onnx else None
        shape = [size for size in tensor.shape if size and size > 1]
        if not data or not tensor.elements or len(shape) != 2:
            return None
        width = len(data) // tensor.elements
        if width > 8:
            return None
        matrix = np.frombuffer(data, f"u{width}").reshape(shape)
        index, other = self._by_first_row.get((tensor.dtype, matrix[:, 0].tobytes()), (None, None))
        self._by_first_row.setdefault(
            (tensor.dtype, matrix[0].tobytes()), (len(self.table), matrix)
        )
        return index if other is not None and np.array_equal(other, matrix.T) else None

    def _name(self, places: Iterable[Place], value: ir.Attribute, tensor: TensorType) -> str:
        place = next(iter(places), Place())
        if self._compiler.onnx is not None:
            return place.name
        assigned = re.match(r"\s*(%[\w$.-]+) =", self._origins.line(place)) if place.line else None
        written = assigned[1] if assigned else None
        return mlir.resource_name(value) or place.name or written or f"constant {tensor}"

    def _places_reached(self, values: list[ir.Value], tensor: TensorType) -> dict[Place, int]:
        reach: dict[Place, int] = {}
        for distance in range(1, _REACH + 1):
            users = [user for value in values for user in mlir.users(value)]
            for user in users:
                for place in self._compiler.places.of(user.location) or (Place(),):
                    reach.setdefault(place, distance)
            values = [
                result
                for user in users
                for result in user.results
                if (kind := mlir.tensor_type(result.type)) and kind.elements == tensor.elements
            ]
        return reach

    def identify(
        self, value: ir.Attribute, tensor: TensorType, places: Iterable[Place], symbol: str = ""
    ) -> int | None:
        """The weight that a constant holds, if there is evidence for one."""
        parameter = mlir.parameter_name(value)
        digest = f"parameter:{'::'.join(parameter)}" if parameter else mlir.digest(value)
        splat = mlir.is_splat(value)
        distances: dict[int, int] = {}
        for place in places:
            for index in self._near.get(place, ()):
                distances[index] = min(self._reach[index][place], distances.get(index, _FAR))

        def could_be(indices: Iterable[int]) -> list[int]:
            weights = ((index, self.table[index]) for index in indices)
            return [
                i
                for i, weight in weights
                if weight.splat == splat and (self._imports or not weight.parameter)
            ]

        def rank(index: int) -> tuple[object, ...]:
            known = self.table[index].type
            unlike = (known.bits != tensor.bits, distances.get(index, _FAR))
            # A constant with other content is most likely made from a weight that is gone.
            stays = (
                digest != self.table[index].digest and self.table[index].digest in self.surviving
            )
            # A slice is most likely of the smallest weight that can hold it.
            spare = (known.elements or 0) - (tensor.elements or 0)
            misfit = known.shape != tensor.shape, spare < 0, stays, abs(spare)
            return (*unlike, *misfit, index in self._claimed)

        same_size = could_be(self._by_size.get(tensor.elements, ()))
        free = [index for index in same_size if index not in self._claimed]
        if symbol in self.by_symbol:
            pool = [self.by_symbol[symbol]]
        elif narrowed := self._compiler.parts_of_weights.get(symbol):
            pool = self._by_digest.get(narrowed[0], [])[:1]
            for index in (index for one in narrowed for index in self._by_digest.get(one, ())):
                self.table[index] = replace(self.table[index], narrowed=True)
        elif splat:
            pool = [index for index in same_size if distances.get(index, _FAR) <= 1]
        else:
            pool = self._by_digest.get(digest or "", [])
            if not pool and not parameter:
                pool = (
                    [index for index in same_size if index in distances]
                    or (free if len(free) == 1 else [])
                    or [i for i in could_be(distances) if self.table[i].type.bits == tensor.bits]
                )
        best = min(pool, key=rank, default=None)
        if best is not None:
            self._claimed.add(best)
        return best
