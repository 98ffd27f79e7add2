"""Tries findings' candidates: compiles each to the end, checks its outputs, and times it."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from iree_insight.errors import InsightError
from iree_insight.experiment.builder import Builder
from iree_insight.experiment.catalogue import ENCODER_FILE, names_the_encoder
from iree_insight.experiment.check import Check
from iree_insight.experiment.drivers import NotRunnable
from iree_insight.experiment.experiment import Experiment
from iree_insight.experiment.noise import TimeRatio, Times, compare
from iree_insight.experiment.record import Record
from iree_insight.experiment.runner import Runner
from iree_insight.experiment.workload import Inputs, Unbound, Workload
from iree_insight.findings import Ranked, found_by_rule, ranked
from iree_insight.findings.answers import wrong_answers
from iree_insight.findings.verdicts import FIGURES, MODULE_BYTES, is_cause
from iree_insight.frames.commands import executable_frame, known
from iree_insight.frames.summary import headline_amounts
from iree_insight.frames.tables import frame
from iree_insight.interpret import work
from iree_insight.model.candidate import Candidate
from iree_insight.model.invocation import Invocation
from iree_insight.model.trial import Remainder, Trial
from iree_insight.toolchain import cache, process
from iree_insight.toolchain.flags import flag_name
from iree_insight.toolchain.options import installed_options
from iree_insight.verify.drift import each_layer_is_right
from iree_insight.verify.outputs import in_full_precision, output_errors
from iree_insight.verify.references import other_subject
from iree_insight.verify.subject import Subject

Rounds = tuple[tuple[float, ...], tuple[float, ...]]
"""The seconds of a call in each round, before and after."""
_NOT_ASKED = "timing was turned off."
_DELTAS = ("dispatches", "constant_bytes", "required_bytes")
_COLUMNS = {
    "rule": str,
    "flags": list,
    "without": list,
    "verdict": str,
    **{f"{key}_delta": int for key in _DELTAS},
    "time_ratio": float,
    "measured": bool,
    "outputs_agree": bool,
    "fixes": bool,
    "effects": str,
    "remains": str,
    "error": str,
    "time_ratio_low": float,
    "time_ratio_high": float,
    "rewrites": list,
    "output_error": float,
    f"{MODULE_BYTES}_delta": int,
}


def trial_frame(rows: Sequence[Ranked]) -> pd.DataFrame:
    """The trials at hand, each finding's best first. This runs nothing."""
    cells = [
        (
            *(row.rule, list(trial.candidate.flags), list(trial.candidate.without), verdict.name),
            *map(trial.delta, _DELTAS),
            *(verdict.time_ratio, trial.rounds is not None, trial.outputs_agree, fixes),
            verdict.effects,
            trial.left[row.rule].what if row.rule in trial.left else None,
            trial.error,
            *((verdict.time.low, verdict.time.high) if verdict.time else (None, None)),
            *(list(trial.candidate.rewrites), trial.errors and trial.errors[1]),
            trial.delta(MODULE_BYTES),
        )
        for row in rows
        for _, trial, verdict, fixes in row.advice.tried
    ]
    return frame(_COLUMNS, cells)


def try_findings(
    invocation: Invocation,
    runner: Runner | None,
    *,
    rules: Collection[str] | None = None,
    inputs: Inputs | None = None,
    must_time: bool = False,
) -> None:
    """Adds to the model's trials. They are timed if there is a runner and it can run the call."""
    rows = ranked(invocation)
    workload, setting, obstacle = None, None, _NOT_ASKED
    if runner:
        try:
            devices = runner.devices_for(invocation, invocation.model.recipe.device)
            workload, obstacle = Workload.of(invocation, inputs), ""
            setting = devices.cores, runner.machine.hardware.name
        except (NotRunnable, Unbound) as error:
            if must_time:
                raise InsightError(f"The trials cannot be timed. {error}") from None
            obstacle = f"{error.reason}."
    chosen = [row for row in rows if not rules or row.rule in rules]
    if not (candidates := _due(chosen, setting, again=inputs is not None)):
        return
    with process.scratch() as folder:
        builder, own = Builder(folder), Record(invocation=invocation)
        trials = _analysed(builder, invocation, rows, candidates)
        built = [record for record, trial in trials.items() if trial.relevant]
        builder.finish([own, *built])
        if own.error and not obstacle:
            obstacle = f"the model does not compile as it is. {own.error}"
        # Candidates that give the same module share one run, and so one verdict.
        digests = {one: one.module and cache.file_digest(one.module) for one in (own, *built)}
        firsts = {digest: one for one, digest in reversed(digests.items()) if digest}
        distinct = [one for one in built if one in firsts.values()]
        mending = [one for one in distinct if _is_for_the_answers(trials[one], rows)]
        rounds: dict[Record, Rounds] = {}
        if runner and workload and distinct and not obstacle:
            rounds = _run(runner, workload, own, distinct, mending, folder)
            obstacle = f"the model does not run on these inputs. {own.error}" if own.error else ""
        if runner and workload and (mending := [one for one in mending if not one.error]):
            trials |= _verified(Subject(runner, workload, folder), {r: trials[r] for r in mending})
        for record, trial in trials.items():
            twin = firsts.get(digests.get(record) or "", record)
            trial = _concluded(trial, twin, own, rounds.get(twin), obstacle)
            if setting and trial.rounds:
                trial = replace(trial, cores=setting[0], machine=setting[1])
            invocation.model.trials.add(trial)


@contextlib.contextmanager
def recompiled(invocation: Invocation, candidate: Candidate) -> Iterator[Invocation]:
    with process.scratch() as folder:
        recipe = _writing_into(folder, candidate).applied_to(invocation.model.recipe)
        yield invocation.recompile(recipe)


def _writing_into(folder: Path, candidate: Candidate) -> Candidate:
    """A file that the candidate's flags would write goes to scratch space."""
    encoder = f"{ENCODER_FILE}={folder / 'encoder.mlirbc'}"
    flags = tuple(encoder if names_the_encoder(flag) else flag for flag in candidate.flags)
    return replace(candidate, flags=flags)


def _due(
    rows: Sequence[Ranked], setting: tuple[int | None, str] | None, *, again: bool
) -> list[Candidate]:
    """What has not been tried, and what can now be timed with these cores on this machine."""
    due = [one.candidate for row in rows for one in row.advice.untried]
    for trial in (one.trial for row in rows for one in row.advice.tried) if setting else ():
        is_outdated = trial.rounds and (trial.cores, trial.machine) != setting
        if trial.untimed or is_outdated or again:
            due.append(trial.candidate)
    return [*dict.fromkeys(due)]


def _analysed(
    builder: Builder, base: Invocation, rows: Sequence[Ranked], candidates: Sequence[Candidate]
) -> dict[Record, Trial]:
    """Each candidate's record, and its trial with all that its program tells."""
    options = installed_options(base.model.request().compiler)
    known_flags = [one for one in candidates if options.issuperset(map(flag_name, one.flags))]
    records = builder.analyse(base, [_writing_into(builder.folder, one) for one in known_flags])
    found = {
        Record(one): Trial(base.binding, one, relevant=False)
        for one in candidates
        if one not in known_flags
    }
    for candidate, record in zip(known_flags, records, strict=True):
        trial = Trial(base.binding, candidate)
        found[record] = (
            _with_figures(trial, base, record.analysed, rows) if record.invocation else trial
        )
    return found


def _with_figures(
    trial: Trial, base: Invocation, tried: Invocation, rows: Sequence[Ranked]
) -> Trial:
    before, after = _figures(base), _figures(tried)
    trial = replace(
        trial,
        figures={key: (before[key], after[key]) for key in FIGURES},
        left={rule: Remainder(one.what, one.bytes) for rule, one in found_by_rule(tried).items()},
    )
    # The findings on time show their cause only in a run.
    is_innocent = trial.candidate.without and not any(
        row.finding.seconds or is_cause(row.rule, row.finding, trial) for row in rows
    )
    # A candidate's earlier rewrites only prepare for its last.
    matches = all(tried.program.provenance.matches.get(n) for n in trial.candidate.rewrites[-1:])
    return replace(trial, relevant=matches and not is_innocent)


def _figures(invocation: Invocation) -> dict[str, int | None]:
    execution = invocation.execution
    figures = {key: amount.value for key, amount in headline_amounts(execution).items()}
    return figures | {"flops": work.total(known(executable_frame(execution)["flops"]))}


def _is_for_the_answers(trial: Trial, rows: Sequence[Ranked]) -> bool:
    """Whether a finding on precision proposes it, or goes away without the flag left out."""
    return any(
        trial.candidate in (one.candidate for one in row.finding.candidates)
        or (trial.candidate.without and row.rule not in trial.left)
        for row in rows
        if row.finding.aim == "answers" and row.rule != wrong_answers.__name__
    )


def _run(
    runner: Runner,
    workload: Workload,
    own: Record,
    records: Sequence[Record],
    mending: Sequence[Record],
    folder: Path,
) -> dict[Record, Rounds]:
    """Checks and times each. Those that are `mending` the answers are not held to them."""
    experiment = Experiment.start(runner, workload, own, folder)
    if experiment:
        experiment.each_layer_is_right = each_layer_is_right
        experiment.check([one for one in records if one not in mending])
        if names := ", ".join(experiment.unchecked_functions):
            for one in (one for one in records if one.check and one.check.verdict == "agrees"):
                one.check = Check("unchecked", f"No call of {names} could be made or checked.")
        sound = [one for one in records if not (one.error or one.differs)]
        return confirmed_rounds(experiment.time, own, sound)
    return {}


def confirmed_rounds(
    time: Callable[[list[Record]], None], own: Record, records: Sequence[Record]
) -> dict[Record, Rounds]:
    """A gain is timed a second time, and the lesser one counts, so that no lucky run makes one."""

    def timed(rivals: Sequence[Record]) -> dict[Record, Rounds]:
        if rivals:
            time([own, *rivals])
        return {
            one: (own.times.rounds, one.times.rounds) for one in rivals if own.times and one.times
        }

    def ratio(rounds: Rounds) -> TimeRatio:
        return compare(Times(rounds[1]), Times(rounds[0]))

    found = timed(records)
    for record, again in timed([one for one in found if ratio(found[one]).is_faster]).items():
        found[record] = max(found[record], again, key=lambda rounds: ratio(rounds).high)
    return found


def _verified(own: Subject, trials: Mapping[Record, Trial]) -> dict[Record, Trial]:
    """Each with the outputs' error before and after, against the model's framework."""
    base = own.workload.invocation
    try:
        others = [other_subject(own, record.analysed, own.folder) for record in trials]
        given = in_full_precision(base) if base.program.provenance.format == "mlir" else None
        title, (before, *after) = output_errors([own, *others], given, own.folder)
    except InsightError as error:
        return {record: replace(trial, unchecked=str(error)) for record, trial in trials.items()}
    old = None if isinstance(before, InsightError) else before.error
    name = "a compile in full precision" if given else title
    return {
        record: replace(trial, error=str(new))
        if isinstance(new, InsightError)
        else replace(trial, reference=name, errors=(old, new.error), outputs_agree=new.agrees)
        for (record, trial), new in zip(trials.items(), after, strict=True)
    }


def _concluded(
    trial: Trial, record: Record, own: Record, rounds: Rounds | None, obstacle: str
) -> Trial:
    if own.module and record.module:
        sizes = own.module.stat().st_size, record.module.stat().st_size
        trial = replace(trial, figures=trial.figures | {MODULE_BYTES: sizes})
    if record is own:
        return replace(trial, same_module=True)
    if record.error:
        return replace(trial, error=str(record.error))
    if record.check and record.differs:
        return replace(
            trial, error=f"The outputs differ. {record.check.reason}", outputs_agree=False
        )
    if rounds is None:
        return replace(trial, untimed=obstacle if record.module else "")
    trial = replace(trial, rounds=rounds)
    if record.check is None:
        return trial
    agrees = record.check.verdict == "agrees" or None
    return replace(trial, outputs_agree=agrees, unchecked=record.check.reason)
