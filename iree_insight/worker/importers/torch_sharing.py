"""Which tensors of several PyTorch programs are one tensor of the module, and under which key."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import torch
import xxhash
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from iree_insight.worker.importers.torch_file import StoredTensor, TorchFile
from iree_insight.worker.torch_compat import is_fake

_HELD = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


class Functional(NamedTuple):
    """A program with no in-place ops. `stored` has its tensors that stay in the file."""

    program: ExportedProgram
    file: TorchFile
    stored: Mapping[str, StoredTensor]

    @property
    def changed(self) -> set[str]:
        return set(self.program.graph_signature.buffers_to_mutate.values())


class _Content(NamedTuple):
    """`digest` is None for a tensor that was exported with no data."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    digest: str | None
    varies: bool = False


def global_keys(programs: Mapping[str, Functional]) -> dict[str, dict[str, str]]:
    """By entry point, and by each tensor's name in that program: the key of its global.

    Tensors with one name and the same values are one, and so are tied weights. A weight that a
    later program has under another name is recognised by its values, unless they could be chance.
    Where a name stands for different values, the later one gets its entry point as a prefix.
    """
    tied = {function: _tied_names(one) for function, one in programs.items()}
    if len(programs) == 1:
        return {
            function: {name: names[0] for names in groups for name in names}
            for function, groups in tied.items()
        }
    changed = {name for one in programs.values() for name in one.changed}
    reserved = {name for groups in tied.values() for names in groups for name in names}
    by_name: dict[tuple[str, _Content], str] = {}
    by_values: dict[_Content, set[str]] = defaultdict(set)
    found: dict[str, dict[str, str]] = {}
    for function, one in programs.items():
        taken = {key for keys in found.values() for key in keys.values()}
        contents = {names: _content(one, names[0]) for names in tied[function]}
        alike, keys = [*contents.values()], found.setdefault(function, {})
        for names, content in contents.items():
            is_weight = names[0] in one.stored and changed.isdisjoint(names)
            same = [by_name[name, content] for name in names if (name, content) in by_name]
            if not same and is_weight and content.varies and alike.count(content) == 1:
                same = [*by_values[content]] if len(by_values[content]) == 1 else []
            key = same[0] if same else names[0]
            while not same and (key in taken or (key != names[0] and key in reserved)):
                key = f"{function}.{key}"
            taken.add(key)
            keys |= dict.fromkeys(names, key)
            for name in names:
                by_name.setdefault((name, content), key)
            if is_weight:
                by_values[content].add(key)
    return found


def _tied_names(one: Functional) -> list[tuple[str, ...]]:
    """The names of each distinct tensor. One that a call changes is tied to no other."""
    groups: dict[StoredTensor | str, list[str]] = defaultdict(list)
    changed = one.changed
    for spec in one.program.graph_signature.input_specs:
        if spec.kind in _HELD:
            place = None if spec.target in changed else one.stored.get(spec.target)
            groups[place or spec.target].append(spec.target)
    return [tuple(names) for names in groups.values()]


def _content(one: Functional, name: str) -> _Content:
    held = one.program.state_dict if name in one.program.state_dict else one.program.constants
    tensor = held[name]
    if name in one.stored:
        data = one.file.elements(one.stored[name])
    elif is_fake(tensor):
        return _Content(tensor.dtype, tuple(tensor.shape), None)
    else:
        data = tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
    varies = not data.startswith(memoryview(data)[tensor.dtype.itemsize :])
    return _Content(tensor.dtype, tuple(tensor.shape), xxhash.xxh3_128_hexdigest(data), varies)
