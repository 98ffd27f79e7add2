"""`iree-insight stats`."""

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

_FRAMES = (
    *("summary", "stock", "unknowns", "constants", "const_eval", "bridge", "variables"),
    *("commands", "executables", "allocations", "syncs", "layers", "devices", "resident"),
    *("findings", "estimate", "measure", "codegen", "edges", "history", "trials"),
    *("value_stats", "storage_options", "verification", "layer_times"),
)


@click.command("stats")
@click.argument("source", metavar="INPUT", type=FILE)
@click.option("--frame", type=click.Choice(_FRAMES), help="Print this frame, not the overview.")
@FORMAT
@click.option(
    "--stock",
    type=click.Choice(["pretty", "csv", "json"]),
    help="Print the text of IREE's own statistics pass, unchanged.",
)
@click.option("--codegen", is_flag=True, help="Generate the kernels' code, and describe it too.")
@click.option(
    "--trials",
    is_flag=True,
    help="Try the findings' candidates, or the formats of --frame storage_options.",
)
@click.option(
    "--profile", type=FILE, metavar="FILE", help="Read the times from this .ireeprof of the call."
)
@SAVE
@run_options
@input_options
def command(
    source: Path,
    frame: str | None,
    format: str,
    stock: str | None,
    codegen: bool,
    trials: bool,
    profile: Path | None,
    save: Path | None,
    running: RunOptions,
    options: "Options",
) -> None:
    """Print a model's figures, or one of its frames."""
    import pandas as pd

    from iree_insight.analysis.opening import open_model
    from iree_insight.cli.output import print_data, print_frame
    from iree_insight.cli.overview import print_overview
    from iree_insight.frames.stock import text

    if stock and (frame or format != "table"):
        raise click.UsageError("--stock prints IREE's own text: leave out --frame and --format.")
    check_outputs([source, *filter(None, [profile])], save)
    analysis = open_model(source, options, running["inputs"])
    tries, measures = trials or frame == "trials", profile or frame == "measure"
    if measures or (not tries and any(one is not None for one in running.values())):
        analysis.measure(profile=profile, **running)
        frame = "measurement" if frame == "measure" else frame
    if codegen:
        analysis.codegen()
    tried = None
    if tries and frame == "storage_options":
        analysis.storage_options(measure=True, **running)
    elif tries:
        tried = analysis.trials(**running)
    data: Any = tried if frame == "trials" else getattr(analysis, frame or "summary")
    data = data() if callable(data) else data
    if data is None:
        raise InsightError(f"{source} has no {frame}. Save one with `verify` or `benchmark`.")
    if save:
        analysis.save(save)
    if stock:
        print_data(text(analysis._invocation.program, stock))
    elif frame is None and format == "table":
        print_overview(analysis._invocation)
    else:
        if isinstance(data, pd.Series):
            data = data.rename_axis("key").reset_index(name="value")
        print_frame(data, format)
