"""`iree-insight tune`."""

import contextlib
import tempfile
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

import click

from iree_insight.cli.options import (
    FILE,
    FORMAT,
    SAVE,
    RunOptions,
    check_outputs,
    input_options,
    run_options,
)
from iree_insight.errors import InsightError, printable

if TYPE_CHECKING:
    from iree_insight.analysis.opening import Options
    from iree_insight.analysis.tuning import Tuning
    from iree_insight.tuning.report import Report


@click.command("tune")
@click.argument("source", metavar="INPUT", type=FILE)
@click.option(
    "--budget",
    default=600.0,
    metavar="SECONDS",
    show_default=True,
    help="The time to spend. With 0, the database's choices are built, checked and timed.",
)
@click.option(
    "--database", type=FILE, metavar="FILE", help="Tuning records to start from and to add to."
)
@click.option("--max-bytes", metavar="SIZE", help="The most memory that the process may need.")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Where to write the tuned model.",
)
@click.option("--report", type=FILE, metavar="FILE", help="Also write an HTML report.")
@FORMAT
@SAVE
@run_options
@input_options
def command(
    source: Path,
    budget: float,
    database: Path | None,
    max_bytes: str | None,
    output: Path,
    report: Path | None,
    format: str,
    save: Path | None,
    running: RunOptions,
    options: "Options",
) -> None:
    """Make a model faster, and write a folder that runs it."""
    from iree_insight.analysis.tuning import tune
    from iree_insight.cli.output import print_frame
    from iree_insight.experiment.bundle import RUN_FILES
    from iree_insight.model.parameters import OWN_ARCHIVE
    from iree_insight.output_folder import TUNED, require_writable
    from iree_insight.toolchain.flag_file import FLAGS_FILE
    from iree_insight.tuning.database import FILE as RECORDS
    from iree_insight.tuning.folder import GUARD, MODULE, SOURCE

    check_outputs([source], report, save, database)
    own_weights = [OWN_ARCHIVE] if source.suffix.lower() == ".pt2" else []
    require_writable(
        output, TUNED, [SOURCE, MODULE, FLAGS_FILE, GUARD, RECORDS, *RUN_FILES, *own_weights]
    )
    result = tune(
        source,
        pin=options.pin,
        dims=options.dims,
        function=options.function,
        device=options.recipe(source).device,
        flags=options.flags,
        budget_s=budget,
        database=database,
        max_bytes=max_bytes,
        parameters=options.parameters,
        compiler=options.compiler,
        rewrites=options.rewrites,
        **running,
    )
    _write(result, output, save, report)
    if format == "table":
        _print(result._tuned.report, output)
        return
    print_frame(result.steps, format)
    for note in result._tuned.report.notes:
        click.echo(printable(note), err=True)


def _write(result: "Tuning", folder: Path, save: Path | None, report: Path | None) -> None:
    """Each output is tried. If any fails, the result is kept where it can be."""
    outputs = (result.save, save), (result.to_html, report), (result.write, folder)
    errors = {}
    for write, path in outputs:
        try:
            if path:
                write(path)
        except InsightError as error:
            errors[path] = str(error)
    if errors:
        kept = save if save and save not in errors else _rescued(result)
        advice = f"The tuning is kept. Write it with ii.load({str(kept)!r}).write(FOLDER)."
        if kept is None:
            _print(result._tuned.report, folder)
            advice = "The tuning cannot be saved anywhere. A second run resumes it from the cache."
        raise InsightError("\n".join([*errors.values(), advice]))


def _rescued(result: "Tuning") -> Path | None:
    from iree_insight.toolchain import cache

    name = f"tuning-{uuid.uuid4().hex[:8]}.insight"
    for folder in (Path(tempfile.gettempdir()), cache.folder(), Path()):
        with contextlib.suppress(InsightError):
            return result.save(folder.absolute() / name)
    return None


def _print(report: "Report", folder: Path) -> None:
    from iree_insight.cli.output import console, plain, table
    from iree_insight.experiment.bundle_text import README, RUN
    from iree_insight.units import format_seconds

    out = console(wrap=False)
    shown = table("Kernel", "Change", "A call", "Speedup", right=("A call", "Speedup"))
    for step in report.steps:
        speedup = report.speedup_at(step.measured_s)
        shown.add_row(
            plain(step.symbol or "whole model"),
            plain(step.change),
            "–" if step.measured_s is None else format_seconds(step.measured_s),
            "–" if speedup is None or report.is_within_noise else f"{speedup:.2f}×",
        )
    out.print(shown if report.steps else "Nothing that was tried is better than the untuned model.")
    if report.steps and report.before_s and report.after_s:
        times = f"{format_seconds(report.before_s)} → {format_seconds(report.after_s)}"
        gain = "within the noise" if report.is_within_noise else f"{report.speedup:.2f}× as fast"
        out.print(plain(f"\nA call on {report.setting}: {times}, {gain}."))
    elif report.before_s:
        out.print(plain(f"A call on {report.setting} takes {format_seconds(report.before_s)}."))
    for note in report.notes:
        out.print(plain(note), soft_wrap=True)
    usage = f"In {folder}, call it with model.py, or run it with: {RUN}"
    out.print(plain(f"{usage}\n{README} says how to build it again."), soft_wrap=True)
