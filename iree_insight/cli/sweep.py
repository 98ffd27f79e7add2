"""`iree-insight sweep`."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from iree_insight.errors import InsightError

if TYPE_CHECKING:
    from iree_insight.analysis.opening import Options
    from iree_insight.sweeps.points import SweepResult


@click.command("sweep")
@click.argument("source", metavar="INPUT", type=FILE)
@click.option(
    "--grid",
    "axes",
    multiple=True,
    metavar="AXIS=A,B,…",
    help="The values of a dimension, a device property or a flag.",
)
@click.option("--try", "tries", multiple=True, metavar="FLAGS", help="A set of flags to try.")
@click.option("--measure", is_flag=True, help="Also run each point, and time it.")
@FORMAT
@click.option("-o", "--output", type=FILE, metavar="FILE", help="Also write an HTML report.")
@SAVE
@run_options
@input_options
def command(
    source: Path,
    axes: tuple[str, ...],
    tries: tuple[str, ...],
    measure: bool,
    format: str,
    output: Path | None,
    save: Path | None,
    running: RunOptions,
    options: "Options",
) -> None:
    """Compare flags, device properties and shapes. With no grid, try flags that suit the target."""
    from iree_insight.analysis.sweeps import sweep
    from iree_insight.cli.output import print_frame

    check_outputs([source], output, save)
    grid: dict[str, list[Any]] = {}
    for name, values in [*map(_axis, axes), *([("flags", ["", *tries])] if tries else [])]:
        grid.setdefault(name, []).extend(values)
    result = sweep(
        source,
        grid or None,
        pin=options.pin,
        device=options.recipe(source).device,
        flags=options.flags,
        function=options.function,
        dims=options.dims,
        measure=measure,
        parameters=options.parameters,
        compiler=options.compiler,
        rewrites=options.rewrites,
        **running,
    )
    if format == "table":
        _print(result._swept)
    else:
        print_frame(result.points, format)
    if output:
        result.to_html(output)
    if save:
        result.save(save)
    outcomes = [point.outcome for point in result._swept.points]
    if all(outcome.error for outcome in outcomes):
        raise InsightError(f"Every point failed. {outcomes[0].error}", log=outcomes[0].log)


def _axis(text: str) -> tuple[str, list[Any]]:
    name, _, values = text.partition("=")
    if not (name and values):
        raise InsightError(f"{text!r} is not of the form AXIS=A,B, as in batch_size=1,8.")
    return name, [_value(value) for value in values.split(",")]


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _print(swept: "SweepResult") -> None:
    from iree_insight.cli.output import console, plain, table
    from iree_insight.frames.summary import amounts
    from iree_insight.sweeps.points import required_bytes
    from iree_insight.units import format_bytes, format_seconds

    figures = ("Dispatches", "Memory", "Measured" if swept.measured else "Estimate", "Speedup")
    shown = table("#", "Point", *figures, "", right=("#", *figures))
    rough = set(swept.rough)
    for index, point in enumerate(swept.points):
        outcome, size = point.outcome, required_bytes(point)
        count = point.invocation and amounts(point.invocation.execution)["dispatches"].value
        is_rough = index in rough
        seconds = point.predicted_s if is_rough else swept.seconds(point)
        marks = {
            "failed": outcome.error,
            "outputs differ": outcome.outputs_differ,
            "rough": is_rough,
            "best": swept.has_gain and index == swept.winner,
        }
        spread = "" if outcome.spread_s is None else f" ± {format_seconds(outcome.spread_s / 2)}"
        shown.add_row(
            str(index),
            plain(point.label),
            "–" if count is None else f"{count:,}",
            "–" if size is None else format_bytes(size),
            "–" if seconds is None else format_seconds(seconds) + spread,
            swept.speedup_text(index) or "–",
            next((mark for mark, holds in marks.items() if holds), ""),
        )
    out = console(wrap=False)
    out.print(shown)
    for index, point in enumerate(swept.points):
        if point.outcome.error:
            out.print(plain(f"\nPoint {index}: {point.outcome.error}"))
    if (chosen := swept.fallback) is not None:
        by_estimate = "That is by estimate: add" if swept.winner is not None else "Add"
        basis = "" if swept.measured else f"{by_estimate} --measure to run the points."
        best = f"The best is point {chosen}." if swept.has_gain else ""
        sentences = (best, swept.conclusion, basis, swept.preparation(chosen))
        out.print(plain(f"\n{' '.join(filter(None, sentences))}"))
        out.print(plain(swept.command(chosen)), soft_wrap=True)
    elif unbound := next(
        (p.invocation for p in swept.points if p.invocation and None in p.invocation.dims.values()),
        None,
    ):
        wanted = [f"--at {shlex.quote(name)}=N" for name, n in unbound.dims.items() if n is None]
        out.print(plain(f"\nNo time is known. Bind the dimensions with {' '.join(wanted)}"))
