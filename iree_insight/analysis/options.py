"""The one definition of each option that the command line and the cell magics share."""

import os

import click

from iree_insight.errors import InsightError
from iree_insight.program.narrowing import FORMATS
from iree_insight.units import plain_number

FUNCTION = click.option(
    "--function", metavar="NAME", help="The entry point; the first one by default."
)
AT = click.option(
    "--at",
    multiple=True,
    metavar="NAME=N",
    help="Bind a dynamic dimension or a scalar argument after the compile.",
)
DEVICE = click.option("--device", metavar="FILE_OR_PRESET", help="A device description.")
COMPILER = click.option(
    "--compiler", metavar="PROGRAM", help="Use this iree-compile, not the installed one."
)
PARAMETERS = click.option(
    "--parameters",
    multiple=True,
    metavar="[SCOPE=]FILE",
    callback=lambda context, option, texts: _by_scope(texts),
    help="The weights of external parameters: a .irpa, .safetensors or .gguf file, or the "
    "index of shards.",
)
REWRITE = click.option(
    "--rewrite",
    "rewrites",
    multiple=True,
    metavar="NAME",
    help="Rewrite the model before the compile, as with wide-arithmetic.",
)
WEIGHTS = click.option(
    "--weights",
    type=click.Choice([*FORMATS]),
    help="Store the weights in this format, which kernels widen as they read.",
)
TARGET = click.option(
    "--target", metavar="TRIPLE[:CPU]", help="The target of matrix code; the host CPU by default."
)
VECTOR_WIDTH = click.option(
    "--vector-width",
    type=int,
    metavar="BITS",
    help="The registers of matrix code: a power of two, 64 to 2048.",
)
CONTRACT = click.option(
    "--contract",
    type=click.Choice(["on", "off"]),
    callback=lambda context, option, value: None if value is None else value == "on",
    help="Fused multiply-adds.",
)
LAYOUT = click.option("--layout", type=click.Choice(["column-major", "row-major"]))
CLANG = click.option("--clang", metavar="PROGRAM", help="Use this clang, not the bundled one.")
FLAGS = click.argument("flags", nargs=-1, type=click.UNPROCESSED, metavar="[-- FLAGS]")


def _by_scope(texts: tuple[str, ...]) -> dict[str | None, list[str]] | None:
    """A file's name may hold an equals sign too, so one that exists is taken whole."""
    found: dict[str | None, list[str]] = {}
    for text in texts:
        scope, equals, file = text.partition("=")
        scoped = equals and not _is_file(text) and (_is_file(file) or os.sep not in scope)
        found.setdefault(scope if scoped else None, []).append(file if scoped else text)
    return found or None


def _is_file(text: str) -> bool:
    """Unlike `Path`'s methods, these raise for no text at all."""
    return os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113


def parse_size(text: str) -> tuple[str, int]:
    """`batch_size=1` as a name and a size."""
    name, _, size = text.rpartition("=")
    if name.strip() and "," in size:
        raise InsightError(
            f"{text!r} is ambiguous: a comma could group digits or separate sizes. Give one size "
            "with no comma. To try several sizes, use `sweep` with --grid."
        )
    try:
        if name.strip():
            return name.strip(), int(plain_number(size))
    except ValueError:
        pass
    raise InsightError(f"{text!r} is not of the form NAME=N, as in batch_size=1.")
