"""`iree-insight ir`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from iree_insight.cli.options import FILE, input_options
from iree_insight.program.codegen import ALL_STAGES

if TYPE_CHECKING:
    from iree_insight.analysis.opening import Options


@click.command("ir")
@click.argument("source", metavar="INPUT", type=FILE)
@click.argument("command_id", type=int)
@click.option("--stage", type=click.Choice(ALL_STAGES), default="dispatch", show_default=True)
@input_options
def command(source: Path, command_id: int, stage: str, options: "Options") -> None:
    """Print a dispatch's IR or assembly. The ids are in: stats --frame commands."""
    from iree_insight.analysis.opening import open_model
    from iree_insight.cli.output import plain_code

    click.echo(plain_code(open_model(source, options).ir(command_id, stage)), nl=False)
