"""`iree-insight verify`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from iree_insight.cli.options import (
    FILE,
    FORMAT,
    INPUTS,
    ON,
    SAVE,
    check_outputs,
    input_options,
    open_reference,
    reference_options,
)

if TYPE_CHECKING:
    from iree_insight.analysis.opening import Options

_ROWS_SHOWN = 20
_COLUMNS = ["name", "command_id", "layer", "status", "error", "own_error", "nans", "cause"]


@click.command("verify")
@click.argument("source", metavar="INPUT", type=FILE)
@click.option(
    "--reference",
    type=FILE,
    metavar="FILE",
    help="A model, a .insight file or an .npz of outputs. By default it is INPUT's own framework.",
)
@reference_options
@click.option("--tolerance", type=float, metavar="N", help="The error that a tensor may have.")
@click.option(
    "--reproducer", type=FILE, metavar="FOLDER", help="Write the diverging dispatch here."
)
@FORMAT
@SAVE
@INPUTS
@ON
@input_options
def command(
    source: Path,
    reference: Path | None,
    reference_flags: tuple[str, ...],
    reference_compiler: str | None,
    tolerance: float | None,
    reproducer: Path | None,
    format: str,
    save: Path | None,
    inputs: Path | None,
    on: str | None,
    options: "Options",
) -> None:
    """Check a model's answers against its framework's. Exit 1 unless they agree."""
    from iree_insight.analysis.opening import open_model
    from iree_insight.cli.output import console, plain, print_frame

    check_outputs([source, *filter(None, [reference, inputs])], save)
    analysis = open_model(source, options, inputs)
    other = open_reference(source, reference, reference_flags, reference_compiler, options)
    rows = analysis.verify(
        inputs, reference=other, tolerance=tolerance, on=on, reproducer=reproducer or True
    )
    if save:
        analysis.save(save)
    if format == "table":
        console().print(plain(rows.attrs["summary"]), end="\n\n", soft_wrap=True)
        notable = (rows["kind"] != "intermediate") | rows["cause"].notna()
        print_frame(rows.loc[notable, _COLUMNS].head(_ROWS_SHOWN), format)
    else:
        print_frame(rows, format)
        click.echo(plain(rows.attrs["summary"]).plain, err=True)
    if not rows.attrs["passed"]:
        click.get_current_context().exit(1)
