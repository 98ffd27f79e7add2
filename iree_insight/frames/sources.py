"""Origins as people read them: a label for the `source` column, a layer, and the text behind it."""

import shlex
from collections import Counter
from pathlib import PurePath
from typing import NamedTuple

from iree_insight.derived import derived
from iree_insight.program.schema import TOP_LAYER, Command, Origin, Program

NO_LAYER = "(no layer)"
# The frames that users get leave out `origin_id`.
SOURCE_COLUMNS = {"source": str, "origin_id": str}
_NAMES_SHOWN = 3


class Excerpt(NamedTuple):
    """Source lines from `first_line` on, or descriptions of ONNX nodes (then `line` is None)."""

    file: str | None
    line: int | None
    first_line: int
    text: str


class Sources:
    """`ids`, `labels` and `layers` are indexed by origin. A label is for people: join on the id."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._files = _distinct_names({self._path(origin) for origin in program.origins})
        self.ids = [origin.id for origin in program.origins]
        self.labels = [self.label(origin) for origin in program.origins]
        self.layers = [origin.layer or NO_LAYER for origin in program.origins]
        self._by_id = dict(zip(self.ids, program.origins, strict=True))
        self._adopt_layers_of_weights()

    def _adopt_layers_of_weights(self) -> None:
        """A dispatch that has only a line belongs to the layer whose weights it reads."""
        program = self._program
        claims: dict[int, set[str]] = {}
        readers = [(c.consumers, [c.weight]) for c in program.constants]
        readers += [(e.consumers, [i.weight for i in e.inputs]) for e in program.expressions]
        for consumers, weights in readers:
            origins = (program.weights[index].origin for index in weights if index is not None)
            layers = {layer for origin in origins if (layer := program.origins[origin].layer)}
            for consumer in consumers:
                claims.setdefault(consumer, set()).update(layers)
        for origin, layers in claims.items():
            if len(layers) == 1 and self.layers[origin] == NO_LAYER:
                self.layers[origin] = layers.pop()

    def label(self, origin: Origin) -> str | None:
        path = self._path(origin)
        line = None if origin.line is None else f"{self._files.get(path, path.name)}:{origin.line}"
        if origin.names:
            hidden = max(len(origin.names) - _NAMES_SHOWN, 0) + origin.more
            names = ", ".join(origin.names[:_NAMES_SHOWN])
            names += f" and {hidden} more" if hidden else ""
            # JAX names an op after its primitive, which alone does not say where it is.
            return f"{line} in {names}" if line and path.suffix == ".py" else names
        if self._program.provenance.format != "pt2" or origin.layer in (None, TOP_LAYER):
            return line
        # One line serves every instance of a module, so the path tells them apart.
        return " in ".join(
            filter(None, (line, self.layer_title(str(origin.layer)).replace("/", ".")))
        )

    def layer_title(self, layer: str) -> str:
        """A member of a `Sequential` or a list has only a number, so it is shown with its class."""
        kind = self._program.layer_classes.get(layer)
        return f"{layer} ({kind})" if kind and layer.rpartition(".")[2].isdecimal() else layer

    def layer_titles(self) -> dict[str, str]:
        """Those that say more than their layers do."""
        titles = {layer: self.layer_title(layer) for layer in self._program.layer_classes}
        return {layer: title for layer, title in titles.items() if title != layer}

    def nodes(self, command: Command) -> str | None:
        """All that was fused into a command, or what its origin names if that was not recorded."""
        origin = self._program.origins[command.origin]
        labels = [self.label(node) or "" for node in command.nodes] or origin.names
        return ", ".join(labels) or self.labels[command.origin]

    def _path(self, origin: Origin) -> PurePath:
        return PurePath(origin.file or self._program.provenance.name)

    def cells(self, origin: int) -> tuple[str | None, str | None]:
        """An origin's values for `SOURCE_COLUMNS`."""
        label = self.labels[origin]
        return label, label and self.ids[origin]

    def excerpt(self, origin_id: str) -> Excerpt | None:
        program, origin = self._program, self._by_id.get(origin_id)
        if origin is None:
            return None
        nodes = [f"{n}\n  {program.node_texts[n]}" for n in origin.names if n in program.node_texts]
        if nodes:
            return Excerpt(None, None, 1, "\n".join(nodes))
        if origin.file is None or origin.line is None:
            return None
        lines = program.line_texts.get(origin.file, {})
        shown = [n for n in range(origin.line - 3, origin.line + 4) if n in lines]
        file = origin.file or program.provenance.path or program.provenance.name
        text = "\n".join(lines[number] for number in shown)
        return Excerpt(file, origin.line, shown[0] if shown else origin.line, text)


@derived
def sources_of(program: Program) -> Sources:
    return Sources(program)


def _distinct_names(paths: set[PurePath]) -> dict[PurePath, str]:
    """Each file's name, with as many of its folders as tell it from the others."""
    endings = Counter(path.parts[start:] for path in paths for start in range(len(path.parts)))

    def shortest(path: PurePath) -> str:
        tails = (path.parts[start:] for start in reversed(range(len(path.parts))))
        return PurePath(*next((t for t in tails if endings[t] == 1), path.parts)).as_posix()

    return {path: shortest(path) for path in paths}


@derived
def provenance_facts(program: Program) -> dict[str, str]:
    """What was compiled, and how, by the label that each fact is shown under."""
    made = program.provenance
    targets = (f"{t.backend} ({t.arch})" if t.arch else t.backend for t in program.targets)
    facts = {
        "Input": made.name,
        "SHA-256": made.sha256,
        "Pinned": ", ".join(f"{name}={size}" for name, size in made.pin.items()),
        "Target": ", ".join(dict.fromkeys(targets)),
        "Flags": shlex.join(made.flags),
        "Decomposed": ", ".join(made.decomposed),
        "Rewrites": ", ".join(made.rewrites),
        "Tuned kernels": ", ".join(made.tilings),
        "Compiler": made.compiler or "",
        "Versions": ", ".join(f"{name} {version}" for name, version in made.versions.items()),
        "Not read": " ".join(made.unread.values()),
    }
    return {label: text for label, text in facts.items() if text}
