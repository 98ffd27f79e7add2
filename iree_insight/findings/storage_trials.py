"""Tries storage formats: compiles each to the end, times it, and takes its outputs' error."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from iree_insight.errors import InsightError
from iree_insight.experiment.builder import Builder
from iree_insight.experiment.drivers import NotRunnable
from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.noise import TimeRatio, Times, compare
from iree_insight.experiment.record import Record
from iree_insight.experiment.runner import Runner
from iree_insight.experiment.workload import Inputs, Unbound, Workload
from iree_insight.findings.trials import confirmed_rounds
from iree_insight.frames.summary import amounts
from iree_insight.model.candidate import Candidate
from iree_insight.model.invocation import Invocation
from iree_insight.model.narrowing import require_a_source
from iree_insight.model.trial import Trial
from iree_insight.program.narrowing import FORMATS, Storage
from iree_insight.toolchain import process
from iree_insight.verify.outputs import output_errors
from iree_insight.verify.subject import Subject

_WEIGHTS = ("constant_bytes", "parameter_bytes")


class Tried(NamedTuple):
    """What a trial found of one format. `note` says why a figure is missing."""

    total_bytes: int | None = None
    required_bytes: int | None = None
    call_s: float | None = None
    time: TimeRatio | None = None
    output_error: float | None = None
    note: str | None = None


def _candidate(format: str) -> Candidate:
    return Candidate(rewrites=(Storage(format).rewrite,))


def tried_formats(invocation: Invocation) -> dict[str, Tried]:
    """The trials at hand for these shapes. This runs nothing."""
    found = {}
    for format in FORMATS:
        if trial := invocation.model.trials.find(invocation.binding, _candidate(format)):
            after = {key: new for key, (_, new) in trial.figures.items()}
            sizes = [size for key in _WEIGHTS if (size := after.get(key)) is not None]
            old, new = map(Times, trial.rounds) if trial.rounds else (None, None)
            found[format] = Tried(
                sum(sizes) if len(sizes) == len(_WEIGHTS) else None,
                after.get("required_bytes"),
                new.seconds if new else None,
                compare(new, old) if new and old else None,
                trial.errors[1] if trial.errors else None,
                trial.error or trial.untimed or trial.unchecked or None,
            )
    return found


def try_formats(
    invocation: Invocation, formats: Iterable[str], runner: Runner, inputs: Inputs | None = None
) -> None:
    """Adds to the model's trials. A call that cannot run here still gets its sizes."""
    require_a_source(invocation.program)
    with process.scratch() as folder:
        builder, own = Builder(folder), Record(invocation=invocation)
        records = builder.analyse(invocation, [*map(_candidate, formats)])
        trials = {one: _with_sizes(invocation, one) for one in records}
        try:
            devices = runner.devices_for(invocation, invocation.model.recipe.device)
            workload = Workload.of(invocation, inputs)
        except (NotRunnable, Unbound) as error:
            obstacle = f"{error.reason}."
        else:
            builder.finish([own, *records])
            experiment = None if own.error else Experiment.start(runner, workload, own, folder)
            obstacle = "" if experiment else f"the model does not run as it is. {own.error}"
            if experiment:
                for one, rounds in confirmed_rounds(experiment.time, own, records).items():
                    setting = {"cores": devices.cores, "machine": runner.machine.hardware.name}
                    trials[one] = replace(trials[one], rounds=rounds, **setting)
                sound = [one for one in records if not one.error]
                trials |= _with_errors(runner, workload, sound, trials, folder)
    for record, trial in trials.items():
        if record.error:
            trial = replace(trial, error=str(record.error))
        elif obstacle:
            trial = replace(trial, untimed=f"It was not run: {obstacle}")
        invocation.model.trials.add(trial)


def _with_sizes(base: Invocation, record: Record) -> Trial:
    trial = Trial(base.binding, record.candidate)
    if record.invocation is None:
        return trial
    before, after = amounts(base.execution), amounts(record.analysed.execution)
    figures = {key: (before[key].value, after[key].value) for key in _WEIGHTS}
    figures["required_bytes"] = Record(invocation=base).required_bytes, record.required_bytes
    return replace(trial, figures=figures)


def _with_errors(
    runner: Runner,
    workload: Workload,
    records: Sequence[Record],
    trials: dict[Record, Trial],
    folder: Path,
) -> dict[Record, Trial]:
    """Against the outputs of the model as it is."""
    subjects = [
        Subject(runner, dataclasses.replace(workload, invocation=one.analysed), folder)
        for one in records
    ]
    try:
        if any(one.has_stand_ins for one in subjects):
            raise InsightError(
                "The outputs' error needs the real weights. Give them as parameters."
            )
        errors = output_errors(subjects, workload.invocation, folder)[1] if subjects else []
    except InsightError as error:
        return {one: replace(trials[one], unchecked=str(error)) for one in records}
    return {
        one: replace(trials[one], error=str(found))
        if isinstance(found, InsightError)
        else replace(trials[one], reference="the model as it is", errors=(0.0, found.error))
        for one, found in zip(records, errors, strict=True)
    }
