"""The command line: one module a command, each with a `command` and no heavy import at its top.

Exit status 0 is success, 1 a failed gate, and 2 bad input or a failed compile.
"""

import importlib
import io
import sys
from typing import Any

import click

from iree_insight._version import __version__
from iree_insight.errors import InsightError, printable
from iree_insight.input_guard import guarding

_COMMANDS = (
    "demo",
    "stats",
    "triage",
    "verify",
    "benchmark",
    "ir",
    "bundle",
    "matrix",
    "report",
    "compare",
    "sweep",
    "tune",
    "calibrate",
    "doctor",
    "cache",
)
_HIDDEN = ("serve",)  # For the VS Code extension.
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*_COMMANDS, *_HIDDEN):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with guarding():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except OSError as error:  # Such as standard output on a full disk.
            click.echo(printable(f"error: {error}"), err=True)
            sys.stdout = io.StringIO()  # Or Python tries to flush it again as it exits.
            ctx.exit(2)
        except InsightError as error:
            if error.log and ctx.params["log"]:
                click.echo(printable(error.log.rstrip()), err=True)
            click.echo(f"error: {error}", err=True)
            if error.log and not ctx.params["log"]:
                click.echo("For the full log, run it as: iree-insight --log ...", err=True)
            ctx.exit(2)
        except KeyboardInterrupt:  # click's own status for this is 1, which means a failed gate.
            ctx.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="iree-insight %(version)s")
@click.option("--log", is_flag=True, help="If a compile fails, print the compiler's whole output.")
def main(log: bool) -> None:
    """See where an IREE module's bytes, dispatches and copies come from.

    Compiler flags follow "--". The exit status is 0 for success, 1 for a failed gate, and 2 for
    bad input or a failed compile.
    """
