"""`iree-insight bundle`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from iree_insight.cli.options import FILE, input_options

if TYPE_CHECKING:
    from iree_insight.analysis.opening import Options


@click.command("bundle")
@click.argument("source", metavar="INPUT", type=FILE)
@click.option("-o", "--output", type=FILE, metavar="FOLDER", required=True)
@click.option("--command-id", type=int, metavar="ID", help="Only this dispatch, with no weights.")
@input_options
def command(source: Path, output: Path, command_id: int | None, options: "Options") -> None:
    """Write what runs a model, or one dispatch, on another machine with IREE's own tools."""
    from iree_insight.analysis.opening import open_model
    from iree_insight.cli.output import plain_code
    from iree_insight.experiment.bundle import write_bundle

    folder, _ = write_bundle(open_model(source, options)._invocation, output, command_id)
    click.echo(
        plain_code(f"Wrote {folder}\n\n{(folder / 'README.txt').read_text('utf-8')}"), nl=False
    )
