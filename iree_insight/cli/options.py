"""The options that say how an input is compiled and bound, shared by the commands."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import click

from iree_insight.analysis.options import (
    AT,
    COMPILER,
    DEVICE,
    FLAGS,
    FUNCTION,
    PARAMETERS,
    REWRITE,
    WEIGHTS,
    parse_size,
)
from iree_insight.errors import InsightError
from iree_insight.files import as_path, real_path
from iree_insight.input_guard import note_input, require_not_input
from iree_insight.program.narrowing import Storage
from iree_insight.toolchain.flag_paths import named_files
from iree_insight.toolchain.flags import expanded

if TYPE_CHECKING:
    from iree_insight.analysis.opening import Options

FILE = click.Path(path_type=Path, readable=False)

DEVICE_ID = click.option(
    "--device-id", type=int, metavar="ID", help="Its device; the lowest by default."
)
SAVE = click.option("--save", type=FILE, metavar="FILE", help="Also write a .insight file.")
FORMAT = click.option("--format", type=click.Choice(["table", "csv", "json"]), default="table")
_PIN = click.option(
    "--pin", multiple=True, metavar="NAME=N", help="Fix a dimension before the compile."
)
INPUTS = click.option(
    "--inputs", type=FILE, metavar="FILE.npz", help="By default they are made up."
)
ON = click.option("--on", metavar="URL", help="Run on another machine: ssh://[user@]host[:port].")
_CORES = click.option(
    "--cores", type=int, metavar="N", help="The CPU cores to run on; all by default."
)
_RUN_OPTIONS = (INPUTS, _CORES, ON)
_DECORATORS = (_PIN, AT, FUNCTION, DEVICE, DEVICE_ID, COMPILER, PARAMETERS, REWRITE, WEIGHTS, FLAGS)


def input_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the shared options, which `command` takes as one `opening.Options` named `options`."""

    @functools.wraps(command)
    def with_options(
        pin: tuple[str, ...],
        at: tuple[str, ...],
        flags: tuple[str, ...],
        **rest: Any,
    ) -> None:
        from iree_insight.analysis.opening import Options

        names = ("function", "device", "device_id", "compiler", "parameters", "rewrites")
        as_given = {name: rest.pop(name) for name in names}
        if format := rest.pop("weights"):
            as_given["rewrites"] = (*as_given["rewrites"], Storage(format).rewrite)
        options = Options(pin=_sizes(pin), dims=_sizes(at), flags=compiler_flags(flags), **as_given)
        weights = (file for files in (as_given["parameters"] or {}).values() for file in files)
        note_files(options.device, options.compiler, *weights)
        command(options=options, **rest)

    for decorator in reversed(_DECORATORS):
        decorator(with_options)
    return with_options


class RunOptions(TypedDict):
    inputs: Path | None
    cores: int | None
    on: str | None


def run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of a command that runs a model, which it takes as `running`."""

    @functools.wraps(command)
    def with_options(inputs: Path | None, cores: int | None, on: str | None, **rest: Any) -> None:
        note_input(*filter(None, [inputs]))
        command(running=RunOptions(inputs=inputs, cores=cores, on=on), **rest)

    for decorator in reversed(_RUN_OPTIONS):
        decorator(with_options)
    return with_options


def reference_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that make the reference another compile."""
    text = "Compare with another compile, which has these flags in place of INPUT's."
    click.option("--reference-compiler", metavar="PROGRAM", help="Likewise, this iree-compile.")(
        command
    )
    return click.option("--reference-flags", multiple=True, metavar="FLAGS", help=text)(command)


def open_reference(
    source: Path, file: Path | None, flags: Sequence[str], compiler: str | None, options: "Options"
) -> object:
    """An ONNX or PyTorch model runs in its framework, unless it is given flags or a compiler."""
    from iree_insight.analysis.opening import open_model
    from iree_insight.toolchain.flags import split_flags

    is_for_a_framework = file is None or file.suffix.lower() in (".onnx", ".pt2", ".npz")
    if is_for_a_framework and not (flags or compiler):
        return file
    own = tuple(flag for text in flags for flag in split_flags(text))
    note_files(compiler)
    return open_model(file or source, replace(options, flags=own, compiler=compiler, rewrites=()))


def compiler_flags(words: tuple[str, ...]) -> tuple[str, ...]:
    if words and not words[0].startswith(("-", "@")):
        raise click.UsageError(f"Unexpected argument {words[0]!r}. Compiler flags follow '--'.")
    flags = expanded(words)
    note_input(*named_files(flags))
    return flags


def note_files(*names: str | None) -> None:
    """Protects the values of options that may name a file, before anything is read."""
    note_input(*(as_path(name) for name in names if name))


def check_outputs(sources: list[Path], *outputs: Path | None) -> None:
    """Refuse, before any slow work, an output that has no folder or would replace an input."""
    note_input(*sources)
    given = [*filter(None, outputs)]
    for position, output in enumerate(given):
        if not output.absolute().parent.is_dir():
            raise InsightError(f"Cannot write {output}: there is no folder {output.parent}.")
        if real_path(output) in map(real_path, given[:position]):
            raise InsightError(f"{output} is given for two outputs.")
        require_not_input(output)


def _sizes(texts: Iterable[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for name, size in map(parse_size, texts):
        if found.setdefault(name, size) != size:
            raise InsightError(f"{name} is given as both {found[name]} and {size}.")
    return found
