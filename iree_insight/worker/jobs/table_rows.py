"""The job that finds which integer arguments are indices, and how large those may be."""

import bisect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
from iree.compiler import ir

from iree_insight.toolchain.request import Request
from iree_insight.worker.compiler import Unreadable
from iree_insight.worker.pipeline import Hook, Observer, Point, run_pipeline
from iree_insight.worker.readers import mlir
from iree_insight.worker.readers.host import plain_name
from iree_insight.worker.readers.ranges import Ranges, integer_bits, sources_of

_MOST_ROWS = 1 << 31
_CALLS = ("util.call", "func.call")
_INDEXED = ("iree_linalg_ext.gather", "iree_linalg_ext.scatter")


class _Lookup(NamedTuple):
    """An index, and how many values it may take. None is a count that is not known."""

    at: ir.Value
    rows: int | None


def table_rows(payload: tuple[Request, None], folder: Path) -> bytes:
    """By function and position. A function that cannot be read is left out.

    It reads the model without its rewrites, since a linked kernel would hide its lookups.
    """
    run_pipeline(msgspec.structs.replace(payload[0], rewrites=()), folder, observer := _Observer())
    return msgspec.msgpack.encode(observer.found)


class _Observer(Observer):
    def __init__(self) -> None:
        self.found: dict[str, dict[int, int | None]] = {}

    def hooks(self) -> Mapping[Point, Hook]:
        return {Point.PREPROCESSING: self._read}

    def unreadable(self, point: Point, error: Unreadable) -> None:
        """All integers are then taken to be indices of unknown tables."""

    def _read(self, module: ir.Operation) -> None:
        for function in (op for op in mlir.children(module) if op.name in mlir.FUNCTIONS):
            if arguments := dict(_integer_arguments(function)):
                name = plain_name(mlir.text(function, "sym_name"))
                self.found[name] = _rows_by_position(arguments, [*_lookups(function)])


def _integer_arguments(function: ir.Operation) -> Iterator[tuple[ir.Value, int]]:
    for op in mlir.descendants(function, "hal.tensor.import"):
        view, tensor = op.operands[0], op.results[0]
        if integer_bits(tensor) and mlir.producer(view) is None:
            yield tensor, view.arg_number


def _lookups(function: ir.Operation) -> Iterator[_Lookup]:
    """What goes into a call or a loop is out of sight, so it counts as an index of any table."""
    for op in mlir.descendants(function):
        if op.name == "tensor.extract":
            table, *indices = op.operands
            yield from map(_Lookup, indices, _sizes(table))
        elif op.name in _INDEXED:
            table = op.operands[0 if op.name.endswith("gather") else len(op.operands) - 1]
            sizes = [_sizes(table)[axis] for axis in op.attributes["dimension_map"]]
            yield _Lookup(op.operands[1], None if None in sizes else min(filter(None, sizes)))
        elif op.name.endswith("_slice") or op.name in _CALLS or op.name.startswith("scf."):
            scalars_only = op.name.endswith("_slice")
            for one in op.operands:
                if integer_bits(one) and not (scalars_only and mlir.is_tensor(one.type)):
                    yield _Lookup(one, None)


def _sizes(tensor: ir.Value) -> list[int | None]:
    return [None if size == mlir.DYNAMIC else size for size in tensor.type.shape]


def _rows_by_position(
    arguments: Mapping[ir.Value, int], lookups: list[_Lookup]
) -> dict[int, int | None]:
    behind = [(one, _arguments_behind(one.at, arguments)) for one in lookups]
    found: dict[int, int | None] = {}
    for argument, position in arguments.items():
        if own := [(one, sources) for one, sources in behind if argument in sources]:
            found[position] = _most_rows(own) or None
    return found


def _most_rows(lookups: list[tuple[_Lookup, set[ir.Value]]]) -> int:
    """The most values that the arguments behind these indices can all take, from 0 on."""

    def overruns(rows: int) -> bool:
        ranges = Ranges({one: (0, rows - 1) for _, sources in lookups for one in sources})
        spans = ((ranges.of(one.at), one.rows or 0) for one, _ in lookups)
        return any(low < 0 or high >= limit for (low, high), limit in spans)

    largest = max(one.rows or 0 for one, _ in lookups)
    return bisect.bisect_left(range(1, min(largest, _MOST_ROWS) + 1), True, key=overruns)


def _arguments_behind(value: ir.Value, arguments: Mapping[ir.Value, int]) -> set[ir.Value]:
    seen, pending = {value}, [value]
    while pending:
        if (one := pending.pop()) not in arguments:
            op = mlir.producer(one)
            sources = () if op and op.name == "tensor.dim" else sources_of(one)
            new = {source for source in sources if integer_bits(source)} - seen
            seen |= new
            pending += new
    return seen & arguments.keys()
