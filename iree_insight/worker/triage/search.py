"""Finds a graph's blockers: compile it, reduce a failure to a few nodes, cut those out, repeat.

An op is blamed only for a failure that the model around it had, since many an op fails alone that
compiles once its operands have been folded.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

from iree_insight.toolchain.jobs import announce
from iree_insight.worker.triage.attempts import PHASES, Attempts, Failure
from iree_insight.worker.triage.extract import Weights, extract, with_inline_producers
from iree_insight.worker.triage.graph import Graph, Node, near

_RADII = (0, 1, 2, 4, 8)
CONTEXT_STEPS = 4
_WEIGHTLESS = Weights.ARGUMENTS, Weights.SPLATS
_ANY_MODEL = b"""func.func @any_model(%x: tensor<8xf32>) -> tensor<8xf32> {
  %sum = arith.addf %x, %x : tensor<8xf32>
  return %sum : tensor<8xf32>
}
"""


@dataclass
class Finding:
    """One kind of failure. `nodes` has each node that has it, and is empty if none is at fault."""

    failure: Failure
    reproducer: bytes | None
    nodes: list[Node] = field(default_factory=list)
    note: str | None = None


class Search:
    """`skipped` has the nodes that could not be tried without a blocker's result."""

    def __init__(self, graph: Graph, attempts: Attempts, through: str | None = "end") -> None:
        self.graph, self.attempts, self.through = graph, attempts, through
        self.findings: list[Finding] = []
        self.cut: set[Node] = set()
        self.skipped: set[Node] = set()
        self._examined: dict[Node, bool] = {}

    def whole(self) -> None:
        self._announce("compiling the model")
        failures = self._failures(None)
        if not failures:
            return
        bodies = self.graph.entry_bodies()
        for body in bodies:
            self.examine(body, failures if len(bodies) == 1 else None)
        if not self.findings:
            self._blame_the_module(failures[0])

    def examine(self, body: Sequence[Node], failures: list[Failure] | None = None) -> None:
        """Goes on until what is left of one block compiles."""
        while left := [node for node in body if node not in self.cut and node not in self.skipped]:
            self._announce("compiling the rest" if self.cut else "compiling the model")
            known, failures = failures is not None, failures or self._failures(left)
            if not failures:
                return
            if not self._is_the_target(failures[0]):
                before = len(self.cut)
                for failure in failures:
                    self._reduce(left, failure, thorough=len(self.cut) == before)
                if len(self.cut) == before and not known:
                    note = "It does not fail this way in every run, so the search ended here."
                    self._add(Finding(failures[0], None, note=note))
                    return
            failures = None

    def _add(self, finding: Finding) -> Finding:
        self.findings.append(finding)
        self.attempts.found += 1
        return finding

    def _announce(self, activity: str) -> None:
        self.attempts.activity = f"{self.attempts.found} found, {activity}"
        announce(self.attempts.activity)

    def _failures(self, nodes: Sequence[Node] | None) -> list[Failure]:
        if self.through is None:
            return []
        return self.attempts.failures(extract(self.graph, nodes, Weights.KEPT), self.through)

    def _like(
        self, failure: Failure, nodes: Sequence[Node] | None, weights: Weights = Weights.KEPT
    ) -> Failure | None:
        """The failure of these nodes, if they fail in this same way."""
        found = self.attempts.failures(extract(self.graph, nodes, weights), failure.phase)
        return next((one for one in found if one.is_like(failure)), None)

    def _is_the_target(self, failure: Failure) -> bool:
        """If any model would fail so, the search goes on through the phases before."""
        found = self.attempts.failures(_ANY_MODEL, failure.phase)
        if not found or (found[0].phase == failure.phase and not found[0].is_like(failure)):
            return False
        index = PHASES.index(found[0].phase)
        self.through = PHASES[index - 1] if index else None
        note = "Any model fails with these flags, so this phase and the later ones were not tried."
        self._add(Finding(found[0], _ANY_MODEL, note=note))
        return True

    def _reduce(self, body: Sequence[Node], failure: Failure, *, thorough: bool) -> None:
        """Without `thorough`, a failure that is not found near its place is left for next time."""
        left = [node for node in body if node not in self.cut and node not in self.skipped]
        among = set(left)
        named = [node for node in self.graph.named_in(failure.error.places) if node in among]
        if named:
            self._announce(f"reducing a failure of {named[0].label}")
        else:
            self._announce("looking for the op that fails")
        parts = [near(named, among, radius) for radius in _RADII if named]
        parts += [left] if thorough and left else []
        failing = next((part for part in parts if self._like(failure, part)), None)
        if failing is None:
            return
        nodes = with_inline_producers(self.graph, self._minimal(failing, failure))
        culprit = self._culprit([node for node in nodes if node in among], failure)
        if not self._has_blockers_inside(culprit):
            finding = self._finding(culprit, nodes, failure)
            for twin in self._twins(culprit, nodes, among, failure):
                finding.nodes.append(twin)
                self._cut(twin)
        self._cut(culprit)

    def _minimal(self, nodes: list[Node], failure: Failure) -> list[Node]:
        """Delta debugging: drops ever smaller runs of nodes while the failure stays."""
        size = len(nodes)
        while size > 1:
            size, start = (min(size, len(nodes)) + 1) // 2, 0
            while start < len(nodes):
                rest = nodes[:start] + nodes[start + size :]
                if rest and self._like(failure, rest):
                    nodes = rest
                else:
                    start += size
        return nodes

    def _culprit(self, nodes: list[Node], failure: Failure) -> Node:
        """An op whose result has no type breaks its users. Otherwise most errors name the op."""
        here = self._like(failure, nodes) or failure
        named = [node for node in self.graph.named_in(here.error.places) if node in nodes]
        alone = (node for node in nodes if len(nodes) > 1 and self._alone(node, failure.phase))
        return next(chain(filter(self.graph.has_untyped_result, nodes), named, alone), nodes[-1])

    def _alone(self, node: Node, through: str) -> list[Failure]:
        return self.attempts.failures(extract(self.graph, [node], Weights.KEPT), through)

    def _has_blockers_inside(self, node: Node) -> bool:
        """Examines the bodies of a loop, a branch or a call, each once."""
        for body in filter(None, node.bodies):
            if body[0] not in self._examined:
                self._examined[body[0]] = False  # A function may call itself.
                self.examine(body)
                self._examined[body[0]] = not self.cut.isdisjoint(body)
        return any(self._examined[body[0]] for body in node.bodies if body)

    def _finding(self, culprit: Node, nodes: list[Node], failure: Failure) -> Finding:
        note = None
        if self.graph.has_untyped_result(culprit):
            note = "ONNX cannot infer the type or the rank of its result, which IREE needs."
            alone = self._alone(culprit, "input")
            nodes, failure = ([culprit], alone[0]) if alone else (nodes, failure)
        for finding in self.findings:
            same_op = any(node.label == culprit.label for node in finding.nodes)
            if same_op and finding.failure.is_like(failure):
                finding.nodes.append(culprit)
                return finding
        finding = self._add(self._reproduced(nodes, failure))
        finding.nodes.append(culprit)
        finding.note = finding.note or note
        return finding

    def _reproduced(self, nodes: list[Node] | None, failure: Failure) -> Finding:
        for weights in _WEIGHTLESS:
            if again := self._like(failure, nodes, weights):
                return Finding(again, extract(self.graph, nodes, weights))
        return Finding(failure, None, note="It fails only with the model's own weights.")

    def _twins(
        self, culprit: Node, nodes: list[Node], among: set[Node], failure: Failure
    ) -> list[Node]:
        """The other ops of its name that fail in the same way. This saves a round for each."""
        self._announce(f"trying each {culprit.label}")
        barer = *_WEIGHTLESS, Weights.SMALL_ONES_KEPT
        weights = next((one for one in barer if self._like(failure, nodes, one)), Weights.KEPT)
        labels = {node.label for node in nodes}
        same = {node for node in among if node.label == culprit.label}
        alike = {node for node in among - same if node.label in labels}
        return [
            node
            for node in sorted(same - {culprit}, key=lambda node: node.id)
            if not self.graph.has_untyped_result(node)
            and not any(value in self.graph.untyped for value in node.operands)
            and self._like(failure, part := near([node], alike, len(nodes) - 1), weights)
            and self._like(failure, near(part, among - same, CONTEXT_STEPS, way="up"), weights)
        ]

    def _cut(self, node: Node) -> None:
        """Its results become arguments. Whatever needs one that cannot be passed is skipped."""
        self.cut.add(node)
        if self.graph.has_untyped_result(node):
            self.skipped.update(near([node], set(self.graph.nodes), None, way="down")[1:])
        pending = [node]
        while pending:
            maker = pending.pop()
            inline = {value for value in maker.op.results if not self.graph.can_be_passed(value)}
            users = [one for one in maker.consumers if not inline.isdisjoint(one.operands)]
            pending += [user for user in users if user not in self.skipped]
            self.skipped.update(users)

    def _blame_the_module(self, failure: Failure) -> None:
        """No part of a function fails so: the cause is a signature, a global or the module."""
        if not self._is_the_target(failure):
            finding = self._add(self._reproduced(None, failure))
            finding.note = (
                finding.note or "No part fails by itself, so the reproducer is the whole."
            )
