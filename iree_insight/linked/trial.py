"""A module that runs many rival kernels one after another, on made-up data."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from iree_insight.linked.cpu import Cpu
from iree_insight.linked.executable import Signature, executable_text

Sizes = tuple[int, ...]
"""The values of a kernel's sizes in one call."""


class Rival(Struct, frozen=True):
    """`buffers` has the bytes of each, of which so many are `inputs`."""

    name: str
    source: str
    signature: Signature
    buffers: list[int]
    inputs: int


class Rivals(Struct, frozen=True):
    """Those of each layer, by the symbol of the kernel that it has now."""

    cpu: Cpu
    layers: dict[str, list[Rival]]


class Entry(NamedTuple):
    """A rival in a trial. It has its sizes in each call that runs it, by the call's function."""

    symbol: str
    layer: str
    rival: Rival
    compiled: bytes
    sizes: Mapping[str, Sizes]


class Trial(NamedTuple):
    """Each of its functions takes the same buffers, which have these `sizes` in bytes."""

    text: str
    sizes: list[int]


def trial_of(entries: Sequence[Entry], functions: Sequence[str], cpu: Cpu) -> Trial:
    """The rivals of a layer share its inputs. All write the same buffers, so no two overlap."""
    sizes: dict[tuple[str, int], int] = {}

    def slots(entry: Entry) -> list[tuple[str, int]]:
        count, inputs = len(entry.rival.buffers), entry.rival.inputs
        return [(entry.layer, n) if n < inputs else ("", n - inputs) for n in range(count)]

    for entry in entries:
        for slot, size in zip(slots(entry), entry.rival.buffers, strict=True):
            sizes[slot] = max(sizes.get(slot, 1), size)
    types = {slot: f"tensor<{size}xi8>" for slot, size in sizes.items()}
    written = [slot for slot in sizes if not slot[0]]

    def function(name: str) -> str:
        values = {slot: f"%buffer{n}" for n, slot in enumerate(sizes)}
        arguments = (f"{values[slot]}: {types[slot]}" for slot in sizes)
        lines = [f"util.func public @{name}({', '.join(arguments)})"]
        lines.append(f"-> ({', '.join(types[slot] for slot in written)}) {{")
        for number, entry in enumerate(one for one in entries if name in one.sizes):
            own = {f"%size{number}_{n}": size for n, size in enumerate(entry.sizes[name])}
            lines += [f"{size} = arith.constant {value} : index" for size, value in own.items()]
            used, results = slots(entry), slots(entry)[entry.rival.inputs :]
            workload = f"[{', '.join(own)}]" if own else ""
            lines.append(
                f"%result{number}:{len(results)} = flow.dispatch @{entry.symbol}::@{entry.symbol}"
                f"{workload}({', '.join([*own, *(values[slot] for slot in used)])})"
                f" : ({', '.join(['index'] * len(own) + [types[slot] for slot in used])})"
                f" -> ({', '.join(values[slot] for slot in results)})"
            )
            values |= {slot: f"%result{number}#{n}" for n, slot in enumerate(results)}
        returned = (", ".join(table[slot] for slot in written) for table in (values, types))
        return "\n".join([*lines, f"util.return {' : '.join(returned)}", "}\n"])

    executables = (executable_text(e.symbol, e.rival.signature, cpu, e.compiled) for e in entries)
    return Trial("".join([*executables, *map(function, functions)]), [*sizes.values()])
