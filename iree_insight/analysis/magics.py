"""The cell magics. Their line holds the command line's options, then the compiler's flags."""

from collections.abc import Callable
from typing import Any

import click

from iree_insight.analysis import options
from iree_insight.errors import InsightError
from iree_insight.program.narrowing import Storage
from iree_insight.toolchain.flags import split_words


def register(shell: Any) -> None:
    shell.register_magic_function(iree_insight, "cell")
    shell.register_magic_function(matrix_remarks, "cell")


def iree_insight(line: str, cell: str) -> object:
    """Analyse the cell as MLIR, and show the dashboard.

        %%iree_insight [--function NAME] [--at NAME=N]... [--device PRESET]
            [--compiler PROGRAM] [--parameters [SCOPE=]FILE]... [--weights FORMAT] [-- FLAGS]

    The analysis is the cell's value, so the next cell finds it in `_`.
    """
    from iree_insight.analysis.model import analyze

    compiling = options.DEVICE, options.COMPILER, options.PARAMETERS, options.WEIGHTS
    given = parse_line(line, options.FUNCTION, options.AT, *compiling)
    dims = dict(map(options.parse_size, given["at"]))
    analysis = analyze(
        cell + "\n",
        rewrites=[Storage(given["weights"]).rewrite] if given["weights"] else [],
        **{key: given[key] for key in ("device", "flags", "compiler", "parameters")},
    )
    return analysis.at(function=given["function"], dims=dims)


def matrix_remarks(line: str, cell: str) -> object:
    """Lower the cell as C, C++ or LLVM IR, and show the dashboard.

        %%matrix_remarks [--target TRIPLE[:CPU]] [--vector-width BITS] [--device PRESET]
            [--contract on|off] [--layout LAYOUT] [--clang PROGRAM] [FLAGS]

    The analysis is the cell's value, so the next cell finds it in `_`.
    """
    from iree_insight.analysis import matrix

    machine = options.TARGET, options.VECTOR_WIDTH, options.DEVICE
    given = parse_line(line, *machine, options.CONTRACT, options.LAYOUT, options.CLANG)
    return matrix.matrix_remarks(cell + "\n", **given)


def parse_line(line: str, *accepted: Callable[[click.Command], object]) -> dict[str, Any]:
    """The value of each accepted option by name. All other words are the compiler's `flags`."""
    command = click.Command(None, add_help_option=False)
    for add_to in (*accepted, options.FLAGS):
        add_to(command)
    try:
        return command.make_context(None, split_words(line), ignore_unknown_options=True).params
    except ValueError as error:
        raise InsightError(f"Cannot read the magic's line: {error}.") from None
    except click.BadOptionUsage as error:
        raise InsightError(f"{error.option_name} needs a value.") from None
    except click.UsageError as error:
        raise InsightError(error.format_message()) from None
