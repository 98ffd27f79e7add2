"""What gets past a blocker. Each remedy is compiled to the end before it is named."""

import contextlib
from collections.abc import Collection, Mapping, Sequence

from iree_insight.errors import InsightError
from iree_insight.program import dimensions
from iree_insight.toolchain.flags import complete, grouped, is_about_the_target
from iree_insight.worker.triage.attempts import PHASES, Attempts
from iree_insight.worker.triage.extract import Weights, extract
from iree_insight.worker.triage.graph import Graph, near
from iree_insight.worker.triage.search import CONTEXT_STEPS, Finding

_TARGETS = {
    "the host CPU": (),
    "AMD gfx942": ("--iree-rocm-target=gfx942",),
    "NVIDIA sm_80": ("--iree-cuda-target=sm_80",),
    "Vulkan rdna3": ("--iree-vulkan-target=rdna3",),
}
_BATCH, _LENGTH = 1, 64


def other_targets(finding: Finding, attempts: Attempts) -> str | None:
    """The phases before `preprocessing` do not know the target."""
    if finding.reproducer is None or finding.failure.phase in PHASES[:2]:
        return None
    groups = (group for group in grouped(attempts.flags) if not is_about_the_target(group[0]))
    rest = [word for group in groups for word in group]
    passing = []
    for name, target in _TARGETS.items():
        other = Attempts(attempts.program, complete([*target, *rest]), attempts.folder)
        other.activity = f"trying {name}"
        with contextlib.suppress(InsightError):  # Another compiler may lack that back end.
            if set(other.flags) != set(attempts.flags) and not other.failures(finding.reproducer):
                passing.append(name)
    return f"The reproducer compiles for {', '.join(passing)}." if passing else None


def trial_pin(inputs: Sequence[tuple[str, Sequence[str | None]]]) -> dict[str, int]:
    """A size for each dynamic dimension of the model's inputs. An expression gets its value."""
    pin = {
        name: _BATCH if axis == 0 and len(names) > 1 else _LENGTH
        for _, names in inputs
        for axis, name in enumerate(names)
        if name
    }
    return {name: dimensions.evaluate(name, pin) or size for name, size in pin.items()}


def with_pin(
    finding: Finding,
    pin: Mapping[str, int],
    pinned: Graph,
    blocked: Collection[tuple[str, str | None]],
    attempts: Attempts,
) -> str | None:
    """Each of the finding's ops must compile in the pinned model, with the ops around it."""
    keys = {node.key for node in finding.nodes}
    nodes = [node for node in pinned.nodes if node.key in keys]
    among = {node for node in pinned.nodes if node.key not in blocked}
    parts = (near(near([one], among, 1), among, CONTEXT_STEPS, way="up") for one in nodes)
    parts = ([node for node in part if node.parent is part[-1].parent] for part in parts)
    modules = (extract(pinned, part, Weights.SMALL_ONES_KEPT) for part in parts)
    if not nodes or any(map(attempts.failures, modules)):
        return None
    return f"It compiles with the pin {', '.join(f'{n}={size}' for n, size in pin.items())}."
