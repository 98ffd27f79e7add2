"""The memory that a process would need with the weights stored in a narrower format."""

from collections.abc import Iterable

from iree_insight.frames.constants import constant_index
from iree_insight.interpret import memory
from iree_insight.interpret.process_memory import holdings, required, step_count
from iree_insight.model.invocation import Invocation
from iree_insight.model.storage import converted, narrowable


def required_with(invocation: Invocation, format: str) -> int | None:
    """An estimate from the program as it is. What start-up makes of a weight shrinks with that."""
    execution, program = invocation.execution, invocation.program
    rows, weights = converted(invocation.model, format), narrowable(invocation.model)
    if required(execution).value is None or weights is None:
        return None
    sizes = {"embedded": list[tuple[int, float]](), "parameter": [], "made": []}
    by_key = {}
    for index, row in rows.items():
        constant, size = program.constants[index], (row.bytes or 0, row.new_bytes or 0)
        sizes["parameter" if constant.kind == "parameter" else "embedded"].append(size)
        by_key[constant.symbol] = _share([size])
    for made in (one for one in program.expressions if not one.folded):
        root = constant_index(program).root(made)
        scheme = weights[root].schemes.get(format) if root is not None and root in weights else None
        share = scheme.bytes / (scheme.type.bytes or 1) if scheme else 1
        sizes["made"].append((made.bytes or 0, (made.bytes or 0) * share))
    kinds = {"constant": "embedded", "parameter": "parameter", "init_kept": "made"}
    by_kind = {kind: _share(sizes[group]) for kind, group in kinds.items()}
    narrowed = []
    for one in holdings(execution):
        share = by_kind.get(one.kind, 1)
        share = by_key.get(one.name, share) if one.kind == "parameter" else share
        narrowed.append(one._replace(size=round(one.size * share)))
    return max(memory.live_bytes(narrowed, step_count(execution)))


def _share(sizes: Iterable[tuple[int, float]]) -> float:
    """The share of these tensors' bytes that is left, given each one's old and new size."""
    known = [(old, new) for old, new in sizes if old]
    return sum(new for _, new in known) / sum(old for old, _ in known) if known else 1
