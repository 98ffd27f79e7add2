"""One workload on one runner: candidates are checked against a baseline, and timed with it."""

import functools
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from iree_insight.errors import InsightError
from iree_insight.experiment import weights
from iree_insight.experiment.check import (
    MOST_DRIFT,
    Check,
    Precision,
    Tensor,
    check,
    is_all_nan,
    precision_of,
    rank_outputs,
    why_uninformative,
)
from iree_insight.experiment.drivers import NotRunnable
from iree_insight.experiment.made_up import STYLES, Style
from iree_insight.experiment.noise import Times, weighted_sum
from iree_insight.experiment.record import Profile, Record
from iree_insight.experiment.runner import TIMING_S, Call, Module, Parameters, Run, Runner, Turn
from iree_insight.experiment.workload import Workload
from iree_insight.interpret.sums import sums
from iree_insight.program.arrays import Array
from iree_insight.toolchain import process

T = TypeVar("T")
_OTHER_PARAMETERS = "It reads other parameters than the model does."


@dataclass(eq=False)
class _Step:
    """A call of the sequence. Its files are written once for each set of argument types."""

    workload: Workload
    inputs: list[Array]
    calls: dict[tuple[str, ...], Call] = field(default_factory=dict)


class Experiment:
    """Made by `start`, from a `baseline` that has its module.

    `expected` are that module's outputs for a sequence of calls: the workload's, then one of each
    other entry point, and if the model has state, the workload's again. `unchecked` says why they
    prove nothing, if so. `unchecked_functions` are the entry points that fail or give only NaN.
    `calls` are the workload and any others that are timed. A time is their weighted sum.
    A quantized model's outputs may drift past the tolerance if `each_layer_is_right`.
    """

    def __init__(self, runner: Runner, workload: Workload, baseline: Record, folder: Path) -> None:
        self.runner, self.workload, self.baseline = runner, workload, baseline
        self.precision = precision_of(baseline.analysed.program)
        self._steps: list[_Step] = []
        self._timed: list[_Step] = []
        self.each_layer_is_right: Callable[[Experiment, Record], bool] | None = None
        self.expected: list[Tensor] = []
        self.unchecked, self.unchecked_functions = "", list[str]()
        self._folder, self._weights = folder, dict[frozenset[object], Parameters]()

    @classmethod
    def start(
        cls,
        runner: Runner,
        workload: Workload,
        baseline: Record,
        folder: Path,
        others: Sequence[Workload] = (),
    ) -> "Experiment | None":
        """None if the baseline does not run. That then has the error."""
        for one in (workload, *others):
            one.require_room(folder)
        experiment = cls(runner, workload, baseline, folder)
        process.report("running the model")
        if (module := experiment._module(baseline)) and (style := experiment._find_inputs(module)):
            experiment._add_timed_calls(module, style, others)
            experiment._add_further_calls(module, style)
            baseline.check = experiment._checked(experiment.expected)
            return experiment
        return None

    @property
    def calls(self) -> list[Workload]:
        return [step.workload for step in self._timed]

    def check(self, records: Iterable[Record]) -> None:
        """Gives each its `check`, or its `error` if it does not run."""
        for record in (one for one in records if not one.error):
            process.report("checking the outputs")
            if (module := self._module(record)) is None:
                continue
            outputs = self.runner.outputs(module, [self._call(one, record) for one in self._steps])
            if isinstance(outputs, InsightError):
                record.error = outputs
            elif module.parameters is not self.module(self.baseline).parameters:
                record.check = Check("unchecked", _OTHER_PARAMETERS)
            else:
                record.check = self._checked(outputs, self._precision_for(record))
                if record.differs and self._has_only_drifted(record, outputs):
                    record.check = self._checked(self.expected)

    def time(self, records: Iterable[Record], seconds: float = TIMING_S) -> None:
        """Gives each the `times` of its whole call, all from the same rounds."""
        for record, times in self._each(records, lambda runs: self.runner.time(runs, seconds)):
            record.times = weighted_sum(times)

    def profile(self, records: Iterable[Record], seconds: float = TIMING_S) -> None:
        """Gives each its `profile`, all from the same rounds."""
        take_turns = functools.partial(self.runner.take_turns, seconds=seconds, profiled=True)
        for record, calls in self._each(records, take_turns):
            parts = defaultdict(list)
            for turns, weight in calls:
                for key, times in profile_of(turns).items():
                    parts[key].append((times, weight))
            record.profile = {key: weighted_sum(own) for key, own in parts.items()}

    def module(self, record: Record) -> Module:
        """A candidate with a parameter encoder reads what no file has yet, so it gets stand-ins."""
        invocation = record.analysed
        assert record.module is not None
        devices = self.runner.devices_for(invocation, invocation.model.recipe.device)
        keys = weights.keys_of(invocation.program)
        if keys <= (own := weights.keys_of(self.baseline.analysed.program)):
            invocation, keys = self.baseline.analysed, own
        if keys not in self._weights:
            first = weights.source_keys_of(self.baseline.analysed.program)
            is_served = weights.source_keys_of(invocation.program) <= first
            given = self.workload.parameters if is_served else ()
            files = weights.weight_files(invocation.model, given, self._new_folder(), varied=True)
            self._weights[keys] = files
        return Module(record.module, devices, self._weights[keys])

    def _module(self, record: Record) -> Module | None:
        try:
            return self.module(record)
        except NotRunnable as error:
            record.error = error
            return None

    def _each(
        self, records: Iterable[Record], run: Callable[[list[Run]], Sequence[T | InsightError]]
    ) -> Iterator[tuple[Record, list[tuple[T, float]]]]:
        """Each record that ran, with the result and the weight of each timed call."""
        modules = {one: m for one in records if not one.error and (m := self._module(one))}
        runs = [Run(m, self._call(step, one)) for one, m in modules.items() for step in self._timed]
        results = iter(run(runs))
        for record in modules:
            own = [(next(results), step.workload.weight) for step in self._timed]
            record.error = next((one for one, _ in own if isinstance(one, InsightError)), None)
            if not record.error:
                yield record, [(one, n) for one, n in own if not isinstance(one, InsightError)]

    def _call(self, step: _Step, record: Record) -> Call:
        """A flag can change the types that a function takes, as one that demotes f32 does."""
        own = step.workload.entry
        entries = (one for one in record.analysed.program.entries if one.name == own.name)
        dtypes = tuple(one.type.dtype for one in next(entries, own).arguments if one.type)
        if len(dtypes) != len(own.arguments):
            dtypes = ()
        if dtypes not in step.calls:
            step.calls[dtypes] = step.workload.call(step.inputs, self._new_folder(), dtypes)
        return step.calls[dtypes]

    def _has_only_drifted(self, record: Record, outputs: Sequence[Tensor]) -> bool:
        if not (self.precision.quantizes and self.each_layer_is_right):
            return False
        loose = self.precision._replace(tolerance=MOST_DRIFT)
        is_near = check(outputs, self.expected, loose, self._steps[0].inputs).verdict != "differs"
        return is_near and self.each_layer_is_right(self, record)

    def _precision_for(self, record: Record) -> Precision:
        """A long sum excuses another order of adding, but not narrower arithmetic."""
        if precision_of(record.analysed.program) != self.precision:
            return self.precision
        found = sums(self.workload.invocation.execution)
        longest = max((one.terms or 0 for _, one in found if one.dtype == "f32"), default=0)
        return self.precision._replace(longest_sum=longest)

    def _checked(self, outputs: Sequence[Tensor], precision: Precision | None = None) -> Check:
        """What another entry point gives is no reason to trust the workload's own call."""
        precision = precision or self.precision
        differing = check(outputs, self.expected, precision, self._steps[0].inputs)
        if differing.verdict == "differs":
            return differing
        return Check("unchecked", self.unchecked) if self.unchecked else Check("agrees")

    def _find_inputs(self, module: Module) -> Style | None:
        """Takes the first style of made-up inputs on which the outputs vary and hold no NaN.

        With none such, it takes the first that comes nearest.
        """
        chosen, failure, least_faults = None, None, 3
        for style in STYLES if self.workload.makes_up_inputs else STYLES[:1]:
            step = _Step(self.workload, self.workload.inputs(style))
            outputs = self.runner.outputs(module, [self._call(step, self.baseline)])
            if isinstance(outputs, InsightError):
                failure = outputs
                continue
            faults, reason = rank_outputs(outputs)
            if faults < least_faults:
                chosen, least_faults, self.unchecked = style, faults, reason
                self._steps, self.expected = [step], outputs
            if not faults:
                break
        self.baseline.error = None if chosen else failure
        return chosen

    def _add_timed_calls(self, module: Module, style: Style, others: Sequence[Workload]) -> None:
        for one in others:
            if not self._extend_in_any_style(module, one, style):
                raise InsightError(
                    f"The call of {one.entry.name} fails or gives only NaN. Give it inputs on "
                    "which it runs."
                )
        self._timed = [*self._steps]

    def _extend_in_any_style(self, module: Module, workload: Workload, first: Style) -> bool:
        styles = dict.fromkeys((first, *STYLES)) if workload.makes_up_inputs else [first]
        return any(self._extend(module, [_Step(workload, workload.inputs(s))]) for s in styles)

    def _add_further_calls(self, module: Module, style: Style) -> None:
        """They run together if they can. Otherwise each gets the first style that suits it."""
        others = self.workload.other_entry_points()
        for timed in self.calls:
            others.pop(timed.entry.name, None)
        workloads = [one for one in others.values() if one]
        steps = [_Step(one, one.inputs(style)) for one in workloads]
        again = self._steps[:1] if self.workload.has_state else []
        if (steps or again) and not self._extend(module, [*steps, *again]):
            for one in workloads:
                self._extend_in_any_style(module, one, style)
            if again:
                self._extend(module, again, may_be_nan=True)
        called = {step.workload.entry.name for step in self._steps}
        self.unchecked_functions = [function for function in others if function not in called]
        if self.workload.has_state and self.unchecked:  # A call may show only in what it leaves.
            self.unchecked = why_uninformative(self.expected)

    def _extend(self, module: Module, steps: Sequence[_Step], *, may_be_nan: bool = False) -> bool:
        steps = [*self._steps, *steps]
        outputs = self.runner.outputs(module, [self._call(one, self.baseline) for one in steps])
        if isinstance(outputs, InsightError):
            return False
        if not may_be_nan and any(is_all_nan(one.values) for one in outputs[len(self.expected) :]):
            return False
        self._steps, self.expected = steps, outputs
        return True

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))


def profile_of(turns: Sequence[Turn]) -> Profile:
    rounds = [_seconds_by_kernel(turn) for turn in turns]
    return {key: Times(tuple(one.get(key, 0) for one in rounds)) for key in rounds[0]}


def _seconds_by_kernel(turn: Turn) -> dict[str, float]:
    """Noise only adds time, so each dispatch counts with its fastest call."""
    durations = defaultdict(list)
    for event in turn.events:
        if event.op != "execute":  # That one spans the commands inside it.
            durations[event.key or event.op].append(event.duration_ns / 1e9)
    return {
        key: float(np.reshape(each, (turn.calls, -1)).min(axis=0).sum())
        if len(each) % turn.calls == 0
        else sum(each) / turn.calls
        for key, each in durations.items()
    }
