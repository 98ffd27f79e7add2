"""`iree-insight benchmark`."""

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
    open_reference,
    reference_options,
    run_options,
)

if TYPE_CHECKING:
    from iree_insight.analysis.opening import Options
    from iree_insight.verify.results import Benchmark

_ROWS_SHOWN = 15


@click.command("benchmark")
@click.argument("source", metavar="INPUT", type=FILE)
@click.option(
    "--against",
    metavar="NAME_OR_FILE",
    help="openvino, a model or a .insight file. By default it is INPUT's own framework.",
)
@reference_options
@FORMAT
@SAVE
@run_options
@input_options
def command(
    source: Path,
    against: str | None,
    reference_flags: tuple[str, ...],
    reference_compiler: str | None,
    format: str,
    save: Path | None,
    running: RunOptions,
    options: "Options",
) -> None:
    """Time a model beside its framework, and show which layers lose the time."""
    from iree_insight.analysis.opening import open_model
    from iree_insight.cli.output import plain, print_frame
    from iree_insight.frames.sources import sources_of
    from iree_insight.verify.results import benchmark_of

    file = Path(against) if against and Path(against).suffix else None
    check_outputs([source, *filter(None, [file])], save)
    analysis = open_model(source, options, running["inputs"])
    other = open_reference(source, file, reference_flags, reference_compiler, options)
    rows = analysis.benchmark(against=other or against, **running)
    if save:
        analysis.save(save)
    if format == "table" and (result := benchmark_of(analysis._invocation)):
        _print(result, sources_of(analysis._invocation.program).layer_titles())
    else:
        print_frame(rows, format)
        click.echo(plain(rows.attrs["summary"]).plain, err=True)


def _print(result: "Benchmark", titles: dict[str, str]) -> None:
    from iree_insight.cli.output import console, plain, table
    from iree_insight.units import format_seconds

    headings = "IREE", "Reference", "Ratio"
    shown = table("Layer", "Ops", *headings, right=headings)
    for one in result.layers[:_ROWS_SHOWN]:
        times = ("?" if s is None else format_seconds(s) for s in (one.iree_s, one.reference_s))
        ratio = f"{one.ratio:,.1f}×" if one.ratio else "–"
        shown.add_row(
            plain(titles.get(one.layer, one.layer)), plain(", ".join(one.ops[:3])), *times, ratio
        )
    console().print(plain(result.headline), end="\n\n", soft_wrap=True)
    console(wrap=False).print(shown)
    if hidden := len(result.layers[_ROWS_SHOWN:]):
        console().print(f"and {hidden:,} more, which --format csv lists", style="dim")
