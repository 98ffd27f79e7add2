"""The least groups of ops that two differently fused programs both keep apart."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile

from iree_insight.frames.sources import NO_LAYER, sources_of
from iree_insight.model.measurement import Timing
from iree_insight.program.references import Timed, node_key
from iree_insight.program.schema import Program
from iree_insight.verify.results import Layer

LAYOUT, FOLDED, OVERHEAD, WHOLE = "(layout changes)", "(folded away)", "(overhead)", "(whole call)"
_LAYOUT_KINDS = {"transpose", "pack", "unpack", "fill"}
# IREE copies a cheap op into each dispatch that reads it, which must not make one group of them.
_CHEAP_SHARE = 0.005


def commands_as_ops(program: Program, timings: Iterable[Timing]) -> dict[int, Timed]:
    """Each command whose time is known, by its id."""
    layers, found = sources_of(program).layers, {}
    for index, seconds, _ in timings:
        command = program.commands[index]
        kernel = None if command.kernel is None else program.kernels[command.kernel]
        is_layout = kernel is None or (
            not (
                kernel.opaque
                or any(op.flops != 0 or op.kind == "gather" for op in kernel.tensor_ops)
            )
            and (not kernel.scalar_ops or {op.kind for op in kernel.tensor_ops} <= _LAYOUT_KINDS)
        )
        if seconds is not None:
            op, nodes = kernel.kind if kernel else command.command, map(node_key, command.nodes)
            found[index] = Timed(op, tuple(nodes), seconds, is_layout, layers[command.origin])
    return found


def layers_of(
    ours: Mapping[int, Timed], theirs: Sequence[Timed], call_s: float, reference_call_s: float
) -> tuple[Layer, ...]:
    """The most time lost first. What the profilers leave of a call is its overhead."""
    if not theirs:
        return (Layer(WHOLE, (), call_s, reference_call_s, tuple(ours)),)
    computing = {index: op for index, op in ours.items() if not op.is_layout}
    groups, unclaimed = _groups(computing, [op for op in theirs if not op.is_layout])
    found = [_layer(None, {i: ours[i] for i in commands}, ops) for commands, ops in groups]
    moving = {index: op for index, op in ours.items() if op.is_layout}
    found.append(_layer(LAYOUT, moving, [op for op in theirs if op.is_layout]))
    found += [_layer(FOLDED, {}, unclaimed)] if unclaimed else []
    own_s, their_s = (sum(op.seconds for op in side) for side in (ours.values(), theirs))
    found.append(Layer(OVERHEAD, (), max(call_s - own_s, 0), max(reference_call_s - their_s, 0)))
    return tuple(sorted(found, key=lambda one: -(one.lost_s or 0)))


def _groups(
    ours: Mapping[int, Timed], theirs: Sequence[Timed]
) -> tuple[list[tuple[list[int], list[Timed]]], list[Timed]]:
    """Commands and ops that share a node are in one group. Also gives the ops that are in none."""
    from scipy.cluster.hierarchy import DisjointSet  # It is slow to import.

    holders = defaultdict(set)
    for number, op in enumerate(theirs):
        for node in op.nodes:
            holders[node].add(number)
    cheap_s = _CHEAP_SHARE * sum(op.seconds for op in theirs)
    sets, first_reader, waiting = DisjointSet(ours), dict[int, int](), list[int]()
    for index, command in ours.items():
        shared = sorted({number for node in command.nodes for number in holders[node]})
        linked = [number for number in shared if theirs[number].seconds > cheap_s]
        for number in linked or sorted(shared, key=lambda n: theirs[n].seconds)[-1:]:
            sets.merge(index, first_reader.setdefault(number, index))
        # The reference names a fused op after its last node, so one with no link goes forward.
        for earlier in waiting if shared else ():
            sets.merge(index, earlier)
        waiting = [] if shared else [*waiting, index]
    for index, command in ours.items():
        for number in (number for node in command.nodes for number in holders[node]):
            first_reader.setdefault(number, index)
    ops = defaultdict(list)
    for number, index in sorted(first_reader.items()):
        ops[sets[index]].append(theirs[number])
    groups = [(sorted(members), ops[sets[min(members)]]) for members in sets.subsets()]
    return groups, [op for number, op in enumerate(theirs) if number not in first_reader]


def _layer(name: str | None, ours: Mapping[int, Timed], theirs: Sequence[Timed]) -> Layer:
    """A group with no op of the reference is one whose time there cannot be told."""
    by_time = sorted(theirs or ours.values(), key=lambda op: -op.seconds)
    own_s, their_s = (sum(op.seconds for op in side) for side in (ours.values(), theirs))
    ops = tuple(dict.fromkeys(op.op for op in by_time))
    known_s = their_s if theirs or name else None
    return Layer(name or _name([*by_time, *ours.values()]), ops, own_s, known_s, tuple(ours))


def _name(ops: Sequence[Timed]) -> str:
    """The layer that holds the ops which take the time, or else that of the slowest."""
    named = [op for op in ops if op.layer and op.layer != NO_LAYER]
    if not named:
        return next((op.nodes[0] for op in ops if op.nodes and not op.layer), NO_LAYER)
    paths = [str(op.layer).split("/") for op in named if op.seconds >= named[0].seconds / 5]
    agreed = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
    return "/".join(parts[0] for parts in agreed) or str(named[0].layer)
