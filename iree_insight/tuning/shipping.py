"""The folder of a tuning: a bundle, with the files that build its module again and its records."""

from collections.abc import Sequence
from pathlib import Path

from iree_insight.errors import InsightError
from iree_insight.experiment.bundle import timed_devices, write_run_files
from iree_insight.experiment.bundle_text import Account
from iree_insight.experiment.workload import Inputs, Workload
from iree_insight.files import PathLike
from iree_insight.model.invocation import Invocation
from iree_insight.output_folder import TUNED, output_folder
from iree_insight.tuning.database import FILE, lines_of
from iree_insight.tuning.folder import COMMAND, MODULE, build_bare, write_files
from iree_insight.tuning.report import Report, Tuned
from iree_insight.units import format_seconds

_REBUILD_NOTE = (
    "That gives the same module on any machine. For new weights, run iree-insight tune on the new "
    f"model with --database {FILE} --budget 0, which needs no search. For another CPU, tune there."
)


def write_tuned(
    tuned: Tuned, folder: PathLike, inputs: Inputs | None, verified: Sequence[str]
) -> Path:
    """`verified` says, in sentences, how its answers compare with a reference's."""
    best, report = tuned.best, tuned.report
    account = Account(
        ["iree-compile", *COMMAND], _REBUILD_NOTE, _measured(report), _checked(report, verified)
    )
    with output_folder(folder, TUNED) as (draft, target):
        write_files(best.model, tuned.cpu_flags, draft)
        (draft / FILE).write_bytes(lines_of(report.records))
        devices = timed_devices(best, report.cores, report.machine)
        run = _call(best, inputs)
        write_run_files(run, MODULE, devices, account, draft, target, tuned.cpu_flags)
        build_bare(tuned.cpu_flags, best.model, draft / MODULE)
    return target


def _call(best: Invocation, inputs: Inputs | None) -> Workload | Invocation:
    """A tuning that timed nothing needed no call, so there may be none to write."""
    try:
        return Workload.of(best, inputs)
    except InsightError:
        if inputs is not None:
            raise
        return best


def _measured(report: Report) -> list[str]:
    if not (report.before_s and report.after_s):
        return ["Nothing. This module has not been timed.", *report.notes]
    where = f" on {report.setting}" if report.setting else ""
    found = [f"A whole call took {format_seconds(report.after_s)}{where}."]
    if report.steps:
        found.append(f"Untuned, it took {format_seconds(report.before_s)}.")
        found += ["The difference is within the noise."] * report.is_within_noise
    return [*found, *report.notes]


def _checked(report: Report, verified: Sequence[str]) -> list[str]:
    is_checked = bool(report.steps and report.after_s)
    found = ["Its outputs agreed with those of the untuned module."] * is_checked
    unverified = "It was not compared with the model's own framework, which verify does."
    return [*found, *(verified or [unverified])]
