"""The table of origins: each row's way back to an ONNX node, a weight or a source line."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from iree.compiler import ir

from iree_insight.program.schema import TOP_LAYER, Origin
from iree_insight.toolchain.elision import elided
from iree_insight.worker.compiler import Compiler
from iree_insight.worker.locations import Place, layer_of_module

_NAMES_KEPT = 8
_CONTEXT_LINES = 3
_LINE_CHARACTERS = 200
# A location can name any file, and reports get shared: quote only what is plainly model source.
_QUOTED_SUFFIXES = (".py", ".mlir")


def layer_of_node(name: str) -> list[str]:
    """`/encoder/layer.0/attention/MatMul` is in `encoder/layer.0/attention`."""
    return [part for part in name.split("/")[:-1] if part]


def layer_of_weight(name: str) -> str | None:
    """`model.layers.0.mlp.weight` is in `model/layers.0/mlp`."""
    if name.startswith("torch_tensor_"):  # The FX importer's name for a tensor that has none.
        return None
    return layer_of_module(name.strip("/")).rpartition("/")[0] or None


class Origins:
    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._index: dict[Origin, int] = {Origin(): 0}
        self._lines: dict[str, list[str]] = {}

    def of(self, op: ir.Operation) -> int:
        return self.at(self._compiler.places.of(op.location))

    def at(self, places: Sequence[Place], layer: str | None = None) -> int:
        names = [*dict.fromkeys(place.name for place in places if place.name)]
        located = next((place for place in places if place.line), None)
        paths = [path for name in names if (path := layer_of_node(name))]
        if marked := [place.layer for place in places if place.layer]:
            inner = [one for one in marked if one != TOP_LAYER] or marked
            paths = [] if layer else [one.split("/") for one in inner]
        if paths:
            agreed = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
            layer = "/".join([parts[0] for parts in agreed] or paths[0])
        origin = Origin(
            tuple(names[:_NAMES_KEPT]),
            max(len(names) - _NAMES_KEPT, 0),
            located and self._file(located.file),
            located and located.line,
            layer,
        )
        return self._index.setdefault(origin, len(self._index))

    def each(self, ops: Iterable[ir.Operation]) -> tuple[Origin, ...]:
        """An origin for every node of these ops, or for every line if they name no node.

        These stay out of the table.
        """
        places = dict.fromkeys(p for op in ops for p in self._compiler.places.of(op.location))
        found = [Origin((place.name,)) for place in places if place.name] or [
            Origin(file=self._file(place.file), line=place.line, layer=place.layer or None)
            for place in places
            if place.line
        ]
        return tuple(dict.fromkeys(found))

    def table(self) -> tuple[Origin, ...]:
        return tuple(self._index)

    def line(self, place: Place) -> str:
        lines = self._read(self._file(place.file))
        return lines[place.line - 1] if 0 < place.line <= len(lines) else ""

    def node_texts(self) -> dict[str, str]:
        known = self._compiler.onnx.descriptions if self._compiler.onnx else {}
        return {name: known[name] for o in self._index for name in o.names if name in known}

    def line_texts(self) -> dict[str, dict[int, str]]:
        """The lines around every origin, by file."""
        texts: dict[str, dict[int, str]] = {}
        for origin in self._index:
            if origin.file is not None and origin.line and (lines := self._read(origin.file)):
                first = max(origin.line - _CONTEXT_LINES, 1)
                around = lines[first - 1 : origin.line + _CONTEXT_LINES]
                texts.setdefault(origin.file, {}).update(enumerate(around, first))
        return texts

    def _file(self, name: str) -> str:
        return "" if name == self._compiler.parsed_file else name

    def _read(self, file: str) -> list[str]:
        if file not in self._lines:
            path = Path(file or self._compiler.parsed_file)
            try:
                if (file and path.suffix not in _QUOTED_SUFFIXES) or not path.is_file():
                    raise FileNotFoundError(file)
                with path.open("rb") as stream:
                    self._lines[file] = _shortened(stream)
            except (OSError, ValueError):
                self._lines[file] = []
        return self._lines[file]


def _shortened(lines: Iterable[bytes]) -> list[str]:
    """Without weights. A literal may fill many lines, so all of them are read."""
    starts = [
        line[:_LINE_CHARACTERS].decode(errors="replace").rstrip()
        + ("…" if len(line) > _LINE_CHARACTERS + 2 else "")
        for line in lines
    ]
    return elided("\n".join(starts)).split("\n") if starts else []
