"""`iree-insight bundle`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from iree_insight.cli.options import FILE, input_options
from iree_insight.input_guard import note_input

if TYPE_CHECKING:
    from iree_insight.analysis.opening import Options


@click.command("bundle")
@click.argument("source", metavar="INPUT", type=FILE)
@click.option("-o", "--output", type=FILE, metavar="FOLDER", required=True)
@click.option("--command-id", type=int, metavar="ID", help="Only this dispatch, with no weights.")
@click.option("--inputs", type=FILE, metavar="FILE.npz", help="Real inputs to put in the folder.")
@input_options
def command(
    source: Path, output: Path, command_id: int | None, inputs: Path | None, options: "Options"
) -> None:
    """Write what runs a model, or one dispatch, on another machine with IREE's runtime."""
    from iree_insight.analysis.bundling import write_bundle
    from iree_insight.analysis.opening import open_model
    from iree_insight.cli.output import plain_code

    note_input(*filter(None, [inputs]))
    folder, _ = write_bundle(open_model(source, options)._invocation, output, command_id, inputs)
    click.echo(
        plain_code(f"Wrote {folder}\n\n{(folder / 'README.txt').read_text('utf-8')}"), nl=False
    )
