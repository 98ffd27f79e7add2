"""`iree-insight matrix`."""

from pathlib import Path
from typing import Any

import click

from iree_insight.analysis.options import (
    CLANG,
    CONTRACT,
    DEVICE,
    FLAGS,
    LAYOUT,
    TARGET,
    VECTOR_WIDTH,
)
from iree_insight.cli.options import DEVICE_ID, FILE, FORMAT, SAVE, check_outputs, compiler_flags

_FRAMES = ("expressions", "ops", "functions", "findings", "widths")


@click.command("matrix")
@click.argument("source", metavar="INPUT", type=FILE)
@TARGET
@VECTOR_WIDTH
@CONTRACT
@LAYOUT
@DEVICE
@DEVICE_ID
@CLANG
@click.option("--trees", is_flag=True, help="Also print each expression with its nodes' costs.")
@click.option("--frame", type=click.Choice(_FRAMES), help="Print this frame, not the overview.")
@click.option("--assembly", metavar="FUNCTION", help="Print this function's assembly instead.")
@FORMAT
@SAVE
@FLAGS
def command(
    source: Path,
    device: str | None,
    device_id: int | None,
    clang: str | None,
    trees: bool,
    frame: str | None,
    assembly: str | None,
    format: str,
    save: Path | None,
    flags: tuple[str, ...],
    **settings: Any,
) -> None:
    """Count what LLVM makes of the matrix expressions in C, C++, IR or a build's records."""
    from iree_insight.analysis.loading import load
    from iree_insight.analysis.matrix import MatrixAnalysis, matrix_remarks
    from iree_insight.cli.matrix_overview import print_matrix
    from iree_insight.cli.output import plain, plain_code, print_frame
    from iree_insight.errors import InsightError

    check_outputs([source], save)
    if device or device_id is not None:
        from iree_insight.device.choose import choose

        settings["device"] = choose(device, device_id)
    if source.suffix.lower() != ".insight":
        result = matrix_remarks(source, flags=compiler_flags(flags), clang=clang, **settings)
    elif clang:
        raise InsightError(f"{source} is compiled already, so --clang cannot change it.")
    elif isinstance(saved := load(source, flags=compiler_flags(flags)), MatrixAnalysis):
        result = saved.at(**settings)
    else:
        raise InsightError(f"{source} is not a saved matrix analysis.")
    if save:
        result.save(save)
    if assembly is not None:
        click.echo(plain_code(result.assembly(assembly)), nl=False)
        return
    if frame is None and format == "table":
        print_matrix(result._session, trees=trees)
        return
    print_frame(getattr(result, frame or "expressions"), format)
    for note in result.notes:
        click.echo(f"note: {plain(note)}", err=True)
