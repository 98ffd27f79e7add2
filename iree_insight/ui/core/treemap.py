"""A treemap of sized things by layer. However many there are, it draws a bounded number."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Unpack

from iree_insight.ui.core.blocks import ORIGIN_ID, Choice
from iree_insight.ui.core.figures import GREY, chart, hover, label
from iree_insight.ui.core.schema import Block, Placing
from iree_insight.units import format_bytes, format_exact_bytes, plural

MAX_LEAVES = 400


@dataclass(frozen=True)
class Leaf:
    name: str
    layer: str
    bytes: int
    colour: str
    detail: str
    choice: Choice


@dataclass
class _Layer:
    path: str
    largest: Leaf
    children: dict[str, "_Layer"] = field(default_factory=dict)
    leaves: list[Leaf] = field(default_factory=list)
    merged: list[Leaf] = field(default_factory=list)
    colours: Counter[str] = field(default_factory=Counter)
    count: int = 0

    @property
    def bytes(self) -> int:
        return self.colours.total()


def _tree(leaves: Sequence[Leaf]) -> _Layer:
    """The largest leaves make the layers; each other one joins the deepest layer that holds it."""
    ranked = sorted(leaves, key=lambda leaf: (-leaf.bytes, leaf.layer))
    root = _Layer("", ranked[0])
    for rank, leaf in enumerate(ranked):
        chain = [root]
        parts = leaf.layer.split("/")
        for depth, part in enumerate(parts, 1):
            children = chain[-1].children
            if part not in children:
                if rank >= MAX_LEAVES:
                    break
                children[part] = _Layer("/".join(parts[:depth]), leaf)
            chain.append(children[part])
        (chain[-1].leaves if rank < MAX_LEAVES else chain[-1].merged).append(leaf)
        for layer in chain:
            layer.colours[leaf.colour] += leaf.bytes
            layer.count += 1
    return root


def treemap(
    id: str,
    leaves: Sequence[Leaf],
    *,
    noun: str,
    legend: Mapping[str, str],
    titles: Mapping[str, str] | None = None,
    **placing: Unpack[Placing],
) -> Block:
    """A click on a layer selects it and clears the leaves' facets. Needs one leaf or more.

    The views cut each label, and add as many of its lines in `meta` as its cell has room for.
    A layer is shown under its entry in `titles`, if it has one.
    """
    root = _tree(leaves)
    total = root.bytes
    cleared = dict.fromkeys(root.largest.choice)
    cells: list[tuple[str, list[str], int, str, str]] = []
    choices: list[Choice] = []
    layers: list[str] = []

    def add(
        parent: str, text: list[str], size: int, colour: str, tip: list[str], choice: Choice
    ) -> str:
        share = f"{format_exact_bytes(size)}, {size / total:.1%} of all"
        cells.append((parent, text, size, colour, hover(tip[0], share, *tip[1:])))
        choices.append(choice)
        return str(len(cells) - 1)

    def add_leaf(leaf: Leaf, parent: str) -> None:
        text = [label(leaf.name, 80), format_bytes(leaf.bytes), label(leaf.detail)]
        tip = [leaf.name, leaf.detail, (titles or {}).get(leaf.layer, leaf.layer)]
        layers.append(leaf.layer)
        add(parent, text, leaf.bytes, leaf.colour, tip, {"layer": None, **leaf.choice})

    def visit(layer: _Layer, parent: str, above: str, depth: int) -> None:
        # A chain of layers that hold nothing else is one cell.
        while len(layer.children) == 1 and not layer.leaves and not layer.merged:
            [layer] = layer.children.values()
        if parent and layer.count == 1:
            add_leaf(layer.largest, parent)
            return
        title = (titles or {}).get(layer.path, layer.path)
        name = title.removeprefix(above).strip("/") if parent else f"All {noun}s"
        size = layer.bytes
        choice = {**cleared, "layer": layer.path if parent else None}
        if parent:
            choice |= {key: layer.largest.choice.get(key) for key in ("source", ORIGIN_ID)}
        colour = layer.colours.most_common(1)[0][0] if parent else GREY
        tip = [title if parent else name, plural(layer.count, noun)]
        text = [label(name, 80), format_bytes(size)]
        layers.append(layer.path)
        own = add(parent, text, size, _shade(colour, depth), tip, choice)
        inside: list[_Layer | Leaf] = [*layer.leaves]
        inside += [layer.children[name] for name in sorted(layer.children)]
        for one in sorted(inside, key=lambda one: -one.bytes):
            if isinstance(one, Leaf):
                add_leaf(one, own)
            else:
                visit(one, own, layer.path, depth + 1)
        if layer.merged:
            rest = plural(len(layer.merged), f"smaller {noun}")
            layers.append(layer.path)
            add(own, [rest], sum(leaf.bytes for leaf in layer.merged), GREY, [rest], choice)

    visit(root, "", "", 0)
    parents, labels, values, colours, tips = zip(*cells, strict=True)
    trace = {
        "type": "treemap",
        "ids": [str(index) for index in range(len(cells))],
        "parents": [*parents],
        "labels": [lines[0] for lines in labels],
        "meta": [lines[1:] for lines in labels],
        "values": [*values],
        "branchvalues": "total",
        "sort": False,
        "customdata": list(range(len(cells))),
        "hovertext": [*tips],
        "hoverinfo": "text",
        "textinfo": "label",
        "textfont": {"color": "#ffffff", "size": 11},
        "maxdepth": 4,
        "tiling": {"pad": 2},
        "pathbar": {"visible": True, "thickness": 20, "textfont": {"color": "#ffffff"}},
        "marker": {
            "colors": [*colours],
            "pad": {"t": 21, "l": 3, "r": 3, "b": 3},
            "cornerradius": 3,
        },
    }
    layout = {
        "margin": {"l": 0, "r": 0, "t": 22, "b": 0},
        "uniformtext": {"minsize": 9, "mode": "hide"},
    }
    block = chart(id, [trace], layout, height=330, choices=choices, legend=legend, **placing)
    block["cell_layers"] = layers
    return block


def _shade(colour: str, depth: int) -> str:
    """Layers are darker than what they hold, so that their title bars stand out."""
    share = min(0.54 + 0.13 * depth, 0.93) if depth else 0.7
    return "#" + bytes(int(channel * share) for channel in bytes.fromhex(colour[1:])).hex()
