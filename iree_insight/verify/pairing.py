"""Finds the tensor of the reference that each trace stands for, and the trace's own error.

The reference runs op by op, and goes on with IREE's values wherever a trace is paired. Both sides
then have the same inputs for each layer, so what is left of a difference is that layer's own.

Equal values prove a pair. A wrong tensor equals nothing, so for it a pair is assumed from the names
of its nodes, and kept only if the run with that assumption bears it out.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from iree_insight.experiment.check import Precision, error_of, fault_of, is_float, is_varied
from iree_insight.program.arrays import Array
from iree_insight.program.references import Result, Step
from iree_insight.toolchain import process
from iree_insight.verify import layouts
from iree_insight.verify.causes import Difference, difference_of
from iree_insight.verify.child import Child
from iree_insight.verify.layouts import BY_RANK, PLAIN, Layout, count_nans
from iree_insight.verify.traces import Trace

_MOST_RUNS, _MOST_GUESSES, _LAYOUTS_TRIED = 60, 3, 3
# A share of the tolerance. Values this close are the same, whatever their nodes are called.
_SAME = 0.1
_FEWEST_TO_PROVE = 16
_RESEMBLES = 0.25


class Partner(NamedTuple):
    """`step` numbers a step of the reference. A negative one counts the inputs from their end."""

    step: int
    layout: Layout


class Pair(NamedTuple):
    """One with a `difference` diverges."""

    partner: Partner
    own_error: float
    difference: Difference | None = None


class Drift(NamedTuple):
    """A pair's error when the reference runs on its own, and whether that then `has_nans`."""

    error: float
    is_allowed: bool
    has_nans: bool


@dataclass
class Run:
    """`guesses` has the distance of each trace from the partners that did not match it."""

    pairs: dict[Trace, Pair] = field(default_factory=dict)
    guesses: dict[Trace, dict[Partner, float]] = field(default_factory=lambda: defaultdict(dict))
    results: Sequence[Result] = ()
    gives_the_outputs: bool = False

    def clears(self, trace: Trace) -> bool:
        return trace in self.pairs and self.pairs[trace].difference is None


class Pairing:
    """`agrees` tells whether some results of the reference are the module's."""

    def __init__(
        self,
        traces: Sequence[Trace],
        reference: Child,
        inputs: Sequence[Array],
        precision: Precision,
        agrees: Callable[[Sequence[Result]], bool],
    ) -> None:
        self._traces = [one for one in traces if one.size]
        self._reference, self._inputs = reference, inputs
        self._precision, self._agrees = precision, agrees
        self._norms = np.array([one.norm for one in self._traces])
        self.steps, _ = reference.walk(lambda *_: None, ())
        related, steps = _related(self._traces, self.steps), [*enumerate(self.steps)]
        parts = {number for number, step in steps if step.role == "part"}
        self._related = {trace: numbers - parts for trace, numbers in related.items()}
        self._parts = {trace: numbers & parts for trace, numbers in related.items()}
        self._wanted = {n for n, step in steps if step.role == "result"}.union(*related.values())
        self._runs = 0

    def find(self) -> Run:
        """Assumes a pair for one suspect after another, in the order computed."""
        assumed: dict[Trace, Partner] = {}
        run, tried = self._run(assumed), set[tuple[Trace, Partner]]()
        for suspect in (*self._traces, None):
            for trace, partner in self._hypotheses(suspect, run):
                if self._runs >= _MOST_RUNS or trace in assumed or (trace, partner) in tried:
                    continue
                tried.add((trace, partner))
                new = self._run(assumed | {trace: partner})
                if self._bears_out(trace, suspect, run, new):
                    assumed[trace], run = partner, new
                    assumed, run = self._with_siblings(trace, assumed, run)
                    break
        return run

    def _with_siblings(
        self, wrong: Trace, assumed: dict[Trace, Partner], run: Run
    ) -> tuple[dict[Trace, Partner], Run]:
        """A model repeats its layers, so the same kernel is likely wrong again further on.

        One run tries all of those. Each must agree itself, or have a consumer that then does.
        """
        layout = assumed[wrong].layout
        alike = (one for one in self._traces if one.probe.name == wrong.probe.name)
        last = {one: Partner(max(self._related[one], default=-1), layout) for one in alike}
        siblings = {
            one: partner
            for one, partner in last.items()
            if one not in run.pairs
            and partner in run.guesses[one]
            and self._completes(one, partner)
        }
        while len(siblings) > 1 and self._runs < _MOST_RUNS:
            new = self._run(assumed | siblings)
            sound = [one for one in siblings if any(map(new.clears, (one, *one.consumers)))]
            if len(sound) == len(siblings):
                return assumed | siblings, new
            siblings = {one: siblings[one] for one in sound}
        return assumed, run

    def errors(self, run: Run) -> tuple[dict[Trace, Drift], list[Result]]:
        """Lets the reference run on its own, and gives its results too."""
        by_step, found = defaultdict(list), {}
        for trace, pair in run.pairs.items():
            by_step[pair.partner.step].append(trace)

        def visit(number: int, step: Step | None, theirs: Array) -> None:
            for trace in by_step[number]:
                if theirs.shape == self._shape(number):
                    ours = run.pairs[trace].partner.layout.arranged(trace.values, theirs)
                    found[trace] = Drift(*self._judged(ours, theirs), count_nans(theirs) > 0)

        for number, values in enumerate(self._inputs, -len(self._inputs)):
            visit(number, None, values)
        return found, self._reference.walk(visit, {*by_step})[1]

    def _shape(self, number: int) -> tuple[int, ...]:
        return self.steps[number].shape if number >= 0 else self._inputs[number].shape

    def _judged(
        self, ours: Array, theirs: Array, scores: Sequence[Array] = ()
    ) -> tuple[float, bool]:
        if ours.dtype.kind == "c" and theirs.dtype.kind != "c":
            return math.inf, False
        error = error_of(ours, theirs.astype(ours.dtype) if ours.dtype.kind == "c" else theirs)
        if is_float(ours) or is_float(theirs):
            return error.typical, error.is_within(self._precision.tolerance_for(ours, theirs))
        return error.typical, not fault_of(ours, theirs, self._precision, scores)

    def _run(self, assumed: Mapping[Trace, Partner]) -> Run:
        self._runs += 1
        process.report("comparing the layers")
        run, settled, scores = Run(), set[Trace](), list[Array]()

        def visit(number: int, step: Step | None, theirs: Array) -> Array | None:
            """After the first pair, a copy of that trace is compared with the trace itself."""
            if not theirs.size or theirs.shape != self._shape(number):
                return None
            if step and step.role == "part":
                self._pair_part(number, theirs, run, settled)
                return None
            forced = None
            for trace in self._candidates(number, theirs, settled):
                if trace in assumed and assumed[trace].step != number:
                    continue
                current = theirs if forced is None else forced
                found = self._compare(trace, number, current, assumed.get(trace), run, scores)
                if found is None:
                    continue
                pair, ours = found
                is_certain = trace in assumed or self._is_certain(trace, pair, ours, current)
                old = run.pairs.get(trace, pair)
                if old.partner.step in self._parts[trace] and trace not in assumed:
                    is_certain = is_certain and pair.own_error <= old.own_error
                if is_certain or pair.own_error <= old.own_error:
                    run.pairs[trace] = pair
                if is_certain:
                    settled.add(trace)
                    with np.errstate(all="ignore"):
                        forced = ours.astype(theirs.dtype) if forced is None else forced
            if is_float(theirs):
                scores[:] = [*scores[-2:], theirs if forced is None else forced]
            return forced

        for number, values in enumerate(self._inputs, -len(self._inputs)):
            visit(number, None, values)
        _, run.results = self._reference.walk(visit, self._wanted)
        run.gives_the_outputs = self._agrees(run.results)
        return run

    def _pair_part(self, number: int, theirs: Array, run: Run, settled: set[Trace]) -> None:
        """It is not settled by that, since its node's result may yet match it more closely."""
        for trace in (one for one in self._traces if number in self._parts[one]):
            found = (
                None if trace in settled else self._compare(trace, number, theirs, None, run, ())
            )
            if found and found[0].own_error <= run.pairs.get(trace, found[0]).own_error:
                run.pairs[trace] = found[0]

    def _candidates(self, number: int, theirs: Array, settled: set[Trace]) -> Iterator[Trace]:
        """Those that hold the step's node, and those whose values could be the step's."""
        norm, reach = layouts.norm(theirs), _SAME * self._precision.tolerance_for(theirs)
        alike = np.abs(self._norms - norm) <= reach * norm
        for trace, is_alike in zip(self._traces, alike & (norm > 0), strict=True):
            if (is_alike or number in self._related[trace]) and trace not in settled:
                yield trace

    def _compare(
        self,
        trace: Trace,
        number: int,
        theirs: Array,
        assumed: Partner | None,
        run: Run,
        scores: Sequence[Array],
    ) -> tuple[Pair, Array] | None:
        """The pair, if it is one, and IREE's values in the reference's layout."""
        values, is_related = trace.values, number in self._related[trace]
        tolerance = self._precision.tolerance_for(values, theirs)
        if assumed:
            ours = assumed.layout.arranged(values, theirs)
            error, agrees = self._judged(ours, theirs, scores)
            return Pair(assumed, error, None if agrees else difference_of(ours, theirs)), ours
        nearest = layouts.nearest_layouts(values, theirs, tolerance)
        reach = 3 * tolerance if is_float(theirs) else 1
        near = [layout for distance, layout in nearest[:_LAYOUTS_TRIED] if distance <= reach]
        is_shuffled = is_related and nearest and nearest[0][0] > _RESEMBLES
        if is_shuffled and values.size == theirs.size >= _FEWEST_TO_PROVE:
            is_alike = math.isclose(trace.norm, layouts.norm(theirs), rel_tol=_SAME * tolerance)
            near += [BY_RANK] if is_alike else []
        for layout in near:
            ours = layout.arranged(values, theirs)
            error, agrees = self._judged(ours, theirs, scores)
            needs_proof = layout.by_rank or not (is_related or number in self._parts[trace])
            if agrees and (not needs_proof or self._are_the_same(error, ours, theirs)):
                return Pair(Partner(number, layout), error), ours
        if is_related and nearest:
            distance, layout = nearest[0]
            plain = next((one for one in nearest if one[1] == PLAIN), nearest[0])
            distance, layout = (distance, layout) if 2 * distance < plain[0] else plain
            run.guesses[trace][Partner(number, layout)] = distance
            run.guesses[trace].setdefault(Partner(number, plain[1]), plain[0])
        return None

    def _are_the_same(self, error: float, ours: Array, theirs: Array) -> bool:
        """A few numbers, or one repeated, can be alike by chance."""
        is_few = theirs.size < _FEWEST_TO_PROVE
        allowed = 1e-6 if is_few else _SAME * self._precision.tolerance_for(ours, theirs)
        return error <= allowed and is_varied(theirs)

    def _is_certain(self, trace: Trace, pair: Pair, ours: Array, theirs: Array) -> bool:
        """Otherwise a later node of the same dispatch may add a little, and be the true partner."""
        is_last = pair.partner.step >= max(self._related[trace], default=0)
        return is_last or self._are_the_same(pair.own_error, ours, theirs)

    def _hypotheses(self, suspect: Trace | None, run: Run) -> Iterator[tuple[Trace, Partner]]:
        """A pair further up may be the wrong one. The suspect None stands for the outputs."""
        if suspect is None:
            sinks = [one for one in self._traces if not one.consumers]
            yield from () if run.gives_the_outputs else self._doubtful(sinks, run)
        elif suspect not in run.pairs and (guesses := run.guesses[suspect]):
            best = sorted(guesses, key=lambda one: (round(guesses[one], 1), -one.step))
            if not _is_vouched_for(suspect, run):
                yield from self._doubtful(suspect.sources, run)
                yield from ((suspect, partner) for partner in best[:_MOST_GUESSES])
            elif guesses[best[0]] < _RESEMBLES and self._completes(suspect, best[0]):
                yield suspect, best[0]

    def _doubtful(self, traces: Sequence[Trace], run: Run) -> Iterator[tuple[Trace, Partner]]:
        """A trace that matched too early lacks an op, and one in another order may be shuffled."""
        seen, waiting = set(traces), list(traces)
        for trace in waiting:
            pair, steps = run.pairs.get(trace), self._related[trace]
            if pair and steps and not pair.difference:
                last = Partner(max(steps), pair.partner.layout)
                shape = self._shape(last.step)
                if last.step > pair.partner.step and shape == self._shape(pair.partner.step):
                    yield trace, last
                if last.layout.moves_elements and trace.size == math.prod(shape):
                    yield trace, Partner(last.step, PLAIN)
            # A copy, or a step on the way, may only pass on what its source did.
            earlier = (run.pairs[one].partner.step for one in trace.sources if one in run.pairs)
            if not pair or pair.partner.step in earlier:
                waiting += [one for one in trace.sources if one not in seen]
                seen.update(trace.sources)

    def _completes(self, trace: Trace, partner: Partner) -> bool:
        """Whether no later dispatch has a part in the partner's node."""
        nodes = set(self.steps[partner.step].nodes)
        is_last = partner.step == max(self._related[trace])
        return is_last and all(nodes.isdisjoint(one.step.nodes) for one in trace.consumers)

    def _bears_out(self, trace: Trace, suspect: Trace | None, old: Run, new: Run) -> bool:
        """More must agree than before. For the suspect itself, no less may be enough."""
        if trace not in new.pairs:
            return False
        others = [one for one in self._traces if one is not trace]
        gain = sum(map(new.clears, others)) - sum(map(old.clears, others))
        gain += new.gives_the_outputs - old.gives_the_outputs
        pair = new.pairs[trace]
        if gain or trace is not suspect:
            return gain > 0
        is_no_worse = all(
            new.pairs[one].own_error <= 2 * old.pairs[one].own_error
            for one in trace.consumers
            if new.clears(one) and old.clears(one)
        )
        if not (is_no_worse and self._completes(trace, pair.partner)):
            return False
        return not _is_vouched_for(trace, old) or not self._is_cancellation(trace, pair)

    def _is_cancellation(self, trace: Trace, pair: Pair) -> bool:
        """Whether the error is large only because the result is small beside what it came from."""
        sizes = (one.norm / math.sqrt(one.size) for one in trace.sources if one.norm)
        error = pair.own_error * trace.norm / math.sqrt(trace.size)
        return error < self._precision.tolerance_for(trace.values) * min(sizes, default=0)


def _related(traces: Sequence[Trace], steps: Sequence[Step]) -> dict[Trace, set[int]]:
    """The steps that each trace might stand for, by their nodes and their shapes."""
    by_node = defaultdict(list)
    for number, step in enumerate(steps):
        for node in step.nodes:
            by_node[node].append(number)
    return {
        trace: {
            number
            for node in trace.step.nodes
            for number in by_node[node]
            if layouts.fits(trace.step.shape, steps[number].shape)
        }
        for trace in traces
    }


def _is_vouched_for(trace: Trace, run: Run) -> bool:
    """Whether all that was made of it agrees, though the reference went on without it."""
    seen, waiting = {trace}, [trace]
    for one in waiting:
        if not (one.consumers or run.gives_the_outputs):
            return False
        more = [next_ for next_ in one.consumers if not run.clears(next_) and next_ not in seen]
        seen.update(more)
        waiting += more
    return all(one is trace or not run.guesses[one] or _shares_a_node(one) for one in waiting)


def _shares_a_node(trace: Trace) -> bool:
    """Whether it is only a step on the way to a node's result."""
    return any(not set(trace.step.nodes).isdisjoint(one.step.nodes) for one in trace.consumers)
