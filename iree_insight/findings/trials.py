"""Tries findings' candidates: compiles each to the end, checks its outputs, and times it.

Every compile ends before the first timing starts, and the modules take turns with the one that the
user has.
"""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from iree_insight.errors import InsightError
from iree_insight.experiment import run as measure
from iree_insight.experiment.races import TOLERANCE, agree, race
from iree_insight.findings import Ranked, found_by_rule, ranked
from iree_insight.findings.candidates import ENCODER_FILE, changed, names_the_encoder
from iree_insight.findings.verdicts import FIGURES, is_cause
from iree_insight.frames.commands import executable_frame, known
from iree_insight.frames.summary import headline_amounts
from iree_insight.frames.tables import frame
from iree_insight.interpret import work
from iree_insight.model.compile import compile_module
from iree_insight.model.invocation import Invocation
from iree_insight.model.trial import Change, Remainder, Trial
from iree_insight.toolchain import cache, process, runtime
from iree_insight.toolchain.flags import flag_name
from iree_insight.toolchain.options import installed_options
from iree_insight.toolchain.parallel import in_parallel, local_width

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
}


@dataclass
class _Built:
    """A trial under way. It has a `module` if it compiled to the end."""

    trial: Trial
    invocation: Invocation | None = None
    module: Path | None = None


def trial_frame(rows: Sequence[Ranked]) -> pd.DataFrame:
    """The trials at hand, each finding's best first. This runs nothing."""
    cells = [
        (
            *(row.rule, list(trial.change.flags), list(trial.change.without), verdict.name),
            *map(trial.delta, _DELTAS),
            *(verdict.time_ratio, trial.rounds is not None, trial.outputs_agree, fixes),
            verdict.effects,
            trial.left[row.rule].what if row.rule in trial.left else None,
            trial.error,
        )
        for row in rows
        for _, trial, verdict, fixes in row.advice.tried
    ]
    return frame(_COLUMNS, cells)


def try_findings(
    invocation: Invocation, timing: bool | None = None, rules: Collection[str] | None = None
) -> None:
    """Adds to the model's trials. A `timing` of None times whatever this machine can run."""
    rows = ranked(invocation)
    obstacle = _NOT_ASKED if timing is False else _obstacle(invocation)
    if timing and obstacle:
        raise InsightError(f"The trials cannot be timed: {obstacle}")
    changes = _due([row for row in rows if not rules or row.rule in rules], obstacle)
    if not changes:
        return
    invocation.model.request()  # A source that is gone is no fault of a candidate's.
    with process.scratch() as folder:
        tasks = {
            change: partial(_build, invocation, rows, change, folder / f"{position}.vmfb")
            for position, change in enumerate(changes)
        }
        own = folder / "own.vmfb"
        tasks[Change()] = partial(_finish_own, invocation, own)
        results = in_parallel("compiling candidates", tasks, local_width())
        if isinstance(refusal := results.pop(Change()), InsightError):
            obstacle = obstacle or f"the model does not compile as it is. {refusal}"
        built = [
            _Built(Trial(invocation.binding, change, error=str(result)))
            if isinstance(result, InsightError)
            else result
            for change, result in results.items()
        ]
        alike = _by_module(built)
        for one in alike.pop(cache.file_digest(own), ()):
            one.trial, one.module = replace(one.trial, same_module=True), None
        if alike and not obstacle:
            obstacle = _run(invocation, own, [first for first, *_ in alike.values()])
        for first, *others in alike.values():
            for one in others:
                one.trial = replace(first.trial, change=one.trial.change)
        for one in built:
            untimed = obstacle if one.module else ""
            invocation.model.trials.add(replace(one.trial, untimed=untimed))


def _by_module(built: Sequence[_Built]) -> dict[object, list[_Built]]:
    """Changes that give the same module share one run, and so one verdict."""
    alike: dict[object, list[_Built]] = {}
    for one in built:
        if one.module:
            alike.setdefault(cache.file_digest(one.module), []).append(one)
    return alike


@contextlib.contextmanager
def recompiled(invocation: Invocation, change: Change) -> Iterator[Invocation]:
    """The compile with a change. A file that its flags would write goes to scratch space."""
    with process.scratch() as folder:
        flags = (
            f"{ENCODER_FILE}={folder / 'encoder.mlirbc'}" if names_the_encoder(flag) else flag
            for flag in change.flags
        )
        recipe = changed(invocation.model.recipe, replace(change, flags=tuple(flags)))
        yield invocation.recompile(recipe)


def _due(rows: Sequence[Ranked], obstacle: str) -> list[Change]:
    """What has not been tried, and what was not timed but can be now."""
    due = [one.change for row in rows for one in row.advice.untried]
    if not obstacle:
        due += [one.trial.change for row in rows for one in row.advice.tried if one.trial.untimed]
    return [*dict.fromkeys(due)]


def _obstacle(invocation: Invocation) -> str:
    """Why this machine cannot run the call, if it cannot."""
    if any(not target.is_cpu for target in invocation.program.targets):
        return "only CPU code is run here."
    try:
        measure.require_runnable(measure.bound_to_inputs(invocation, None))
    except InsightError as error:
        reason = str(error).partition(". ")[0].rstrip(".")
        return f"{reason[0].lower()}{reason[1:]}."
    return ""


def _finish(invocation: Invocation, module: Path) -> None:
    compile_module(measure.module_request(invocation, invocation.model.recipe.device), module)


def _finish_own(invocation: Invocation, module: Path) -> _Built:
    _finish(invocation, module)
    return _Built(Trial(invocation.binding, Change()), invocation, module)


def _build(base: Invocation, rows: Sequence[Ranked], change: Change, module: Path) -> _Built:
    trial = Trial(base.binding, change)
    if not set(map(flag_name, change.flags)) <= installed_options(
        base.model.recipe.source.compiler
    ):
        return _Built(replace(trial, relevant=False))
    with recompiled(base, change) as tried:
        before, after = _figures(base), _figures(tried)
        trial = replace(
            trial,
            figures={key: (before[key], after[key]) for key in FIGURES},
            left={k: Remainder(one.what, one.bytes) for k, one in found_by_rule(tried).items()},
        )
        # The findings on time show their cause only in a run.
        if change.without and not any(
            row.finding.seconds or is_cause(row.rule, row.finding, trial) for row in rows
        ):
            return _Built(replace(trial, relevant=False))
        try:
            _finish(tried, module)
        except InsightError as error:
            return _Built(_failed(trial, error))
    return _Built(trial, tried, module)


def _figures(invocation: Invocation) -> dict[str, int | None]:
    execution = invocation.execution
    figures = {key: amount.value for key, amount in headline_amounts(execution).items()}
    return figures | {"flops": work.total(known(executable_frame(execution)["flops"]))}


def _failed(trial: Trial, error: InsightError) -> Trial:
    return replace(trial, error=str(error))


def _run(base: Invocation, own: Path, built: Sequence[_Built]) -> str:
    """Checks and times each. Returns why not, if the user's own module does not run."""
    device = base.model.recipe.device
    with contextlib.ExitStack() as stack:
        process.report("checking outputs")
        try:
            first = stack.enter_context(measure.prepared(base, device, module=own)).call
            expected = runtime.outputs(first)
        except InsightError as error:
            return f"the model does not run on made-up inputs. {error}"
        calls, running = [first], []
        for one in built:
            assert one.invocation is not None
            try:
                # The user's archives lack what an encoder writes, so that module gets stand-ins.
                other = _parameters(one.invocation) != _parameters(base)
                prepared = measure.prepared(
                    one.invocation, device, parameters=() if other else None, module=one.module
                )
                call = stack.enter_context(prepared).call
                if other:
                    runtime.outputs(call)
                elif agree(runtime.outputs(call := _on_inputs_of(first, call)), expected):
                    one.trial = replace(one.trial, outputs_agree=True)
                else:
                    one.trial = replace(one.trial, outputs_agree=False)
                    raise InsightError(f"The outputs differ by more than {TOLERANCE:.0%}.")
            except InsightError as error:
                one.trial = _failed(one.trial, error)
                continue
            calls.append(call)
            running.append(one)
        if running:
            old, *times = race(calls)
            for one, new in zip(running, times, strict=True):
                one.trial = replace(one.trial, rounds=(old.rounds, new.rounds))
    return ""


def _on_inputs_of(first: runtime.Call, call: runtime.Call) -> runtime.Call:
    """Made-up inputs depend on a program's kernels, so two compiles could get different ones."""
    return runtime.Call(call.module, call.function, first.arguments, call.cores)


def _parameters(invocation: Invocation) -> set[tuple[str, str]]:
    constants = invocation.program.constants
    return {(one.scope, one.symbol) for one in constants if one.kind == "parameter"}
