"""`iree-insight compare`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from iree_insight.analysis.options import TARGET, VECTOR_WIDTH
from iree_insight.cli.options import (
    FILE,
    RunOptions,
    check_outputs,
    input_options,
    note_files,
    run_options,
)

if TYPE_CHECKING:
    from iree_insight.analysis.opening import Options
    from iree_insight.analysis.result import Result
    from iree_insight.comparisons.difference import Difference
    from iree_insight.comparisons.gate import Limit, Verdict
    from iree_insight.comparisons.words import Line

_SUFFIXES = (".html", ".md", ".insight")
_LINES_SHOWN = 12


@click.command("compare")
@click.argument("base", type=FILE)
@click.argument("new", type=FILE)
@click.option(
    "--max",
    "limits",
    multiple=True,
    metavar="KEY=LIMIT",
    help="Exit 1 if a figure passes its limit or is unknown: dispatches=+0, peak_bytes=+5% or "
    "constant_bytes=90MiB. call_s=+10% and output_error=0.001 run both sides.",
)
@click.option("--format", type=click.Choice(["table", "markdown", "csv", "json"]), default="table")
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=FILE,
    metavar="FILE",
    help="Also write a .html, .md or .insight file.",
)
@click.option("--base-flags", multiple=True, metavar="FLAGS", help="Compiler flags for BASE alone.")
@click.option("--new-flags", multiple=True, metavar="FLAGS", help="Compiler flags for NEW alone.")
@click.option("--base-compiler", metavar="PROGRAM", help="The iree-compile for BASE alone.")
@click.option("--new-compiler", metavar="PROGRAM", help="The iree-compile for NEW alone.")
@click.option("--new-device", metavar="FILE_OR_PRESET", help="Another device for NEW.")
@TARGET
@VECTOR_WIDTH
@run_options
@input_options
def command(
    base: Path,
    new: Path,
    limits: tuple[str, ...],
    format: str,
    outputs: tuple[Path, ...],
    base_flags: tuple[str, ...],
    new_flags: tuple[str, ...],
    base_compiler: str | None,
    new_compiler: str | None,
    new_device: str | None,
    running: RunOptions,
    options: "Options",
    **lowering: Any,
) -> None:
    """Explain what changed from BASE to NEW, and gate on it.

    Each is a source or a .insight file. Flags after "--" go to whichever is a source.
    """
    from iree_insight.analysis.comparison import Comparison
    from iree_insight.analysis.model import Analysis
    from iree_insight.cli.output import print_data, print_frame
    from iree_insight.comparisons.gate import RUN_KEYS, judge, parse_limit
    from iree_insight.comparisons.markdown import markdown
    from iree_insight.files import write_atomically
    from iree_insight.frames.metrics import CODE

    parsed = [parse_limit(text) for text in limits]
    for output in outputs:
        if output.suffix.lower() not in _SUFFIXES:
            raise click.UsageError(f"{output} must end in one of {', '.join(_SUFFIXES)}.")
    note_files(base_compiler, new_compiler, new_device)
    check_outputs([base, new], *outputs)
    options = replace(options, **lowering)
    for_new = replace(options, device=new_device, device_id=None) if new_device else options
    sides = (
        _open(base, new, options, base_flags, base_compiler),
        _open(new, base, for_new, new_flags, new_compiler),
    )
    if any(limit.key in CODE for limit in parsed):
        for side in sides:
            if isinstance(side, Analysis):
                side.codegen()
    comparison = Comparison(*sides)
    difference = comparison._difference
    verdicts = [judge(difference, limit) for limit in parsed if limit.key not in RUN_KEYS]
    if by_running := [limit for limit in parsed if limit.key in RUN_KEYS]:
        verdicts += _judged_by_running(sides, by_running, running)
    for output in outputs:
        if output.suffix.lower() == ".md":
            write_atomically(output, markdown(difference, verdicts).encode(errors="replace"))
        else:
            (comparison.to_html if output.suffix.lower() == ".html" else comparison.save)(output)
    if format == "table":
        _print_overview(difference)
    elif format == "markdown":
        print_data(markdown(difference, verdicts))
    else:
        print_frame(comparison.changes, format)
    _print_verdicts(verdicts, err=format != "table")
    if not all(verdict.passed for verdict in verdicts):
        click.get_current_context().exit(1)


def _judged_by_running(
    sides: Sequence["Result"], limits: Sequence["Limit"], running: RunOptions
) -> list["Verdict"]:
    from iree_insight.analysis import progress
    from iree_insight.analysis.model import Analysis
    from iree_insight.comparisons.run_gate import judge_by_running

    calls = [side._invocation for side in sides if isinstance(side, Analysis)]
    if len(calls) < len(sides):
        raise click.UsageError(f"{limits[0].key} applies to models, which can be run.")
    with progress.shown("Running both sides"):
        return judge_by_running(calls[0], calls[1], limits, **running)


def _open(
    path: Path, other: Path, options: "Options", own: Sequence[str], compiler: str | None
) -> "Result":
    from iree_insight.analysis.opening import open_input
    from iree_insight.toolchain.flags import merged, split_flags

    is_saved, other_is_saved = (one.suffix.lower() == ".insight" for one in (path, other))
    shared = () if is_saved and not other_is_saved else options.flags
    flags = merged(shared, [flag for text in own for flag in split_flags(text)])
    compiler = compiler or (None if is_saved and not other_is_saved else options.compiler)
    rewrites = () if is_saved else options.rewrites
    return open_input(path, replace(options, flags=flags, compiler=compiler, rewrites=rewrites))


def _print_overview(difference: "Difference") -> None:
    from iree_insight.cli.output import console, plain, table
    from iree_insight.comparisons import words

    out = console(wrap=False)
    out.print(plain(f"{difference.a.title} → {difference.b.title}"), style="bold")
    for label, a, b in words.differing_facts(difference):
        if label != "Input":
            out.print(plain(f"{label}: {a or 'none'} → {b or 'none'}"))
    shown = table("", "Base", "New", "Change", "%", right=("Base", "New", "Change", "%"))
    for one in words.figures(difference):
        row = one.label, one.a, one.b, one.change, one.percent
        shown.add_row(*row, style="" if one.delta else "dim")
    for time in words.times(difference):
        if time.a != time.b or difference.devices_differ:
            shown.add_row(time.label, time.a, time.b, time.change, time.percent)
    out.print("", shown, "", sep="\n")
    for text in (*words.unknowns(difference), words.verdict(difference)):
        out.print(plain(text))
    for text in _listed([words.line(group) for group in difference.groups]):
        out.print(plain(text))


def _print_verdicts(verdicts: Sequence["Verdict"], *, err: bool) -> None:
    from iree_insight.cli.output import plain

    for verdict in verdicts:
        head = f"\n{'passed' if verdict.passed else 'FAILED'} --max {verdict.limit.text}"
        for text in (f"{head}: {verdict.message}", *_listed(verdict.responsible)):
            click.echo(plain(text).plain, err=err)


def _listed(lines: Sequence["Line"]) -> list[str]:
    texts = []
    for one in lines[:_LINES_SHOWN]:
        effect = f" ({one.effect})" if one.effect else ""
        texts.append(f"  {one.change}{effect}: {' → '.join(filter(None, (one.a, one.b)))}")
        texts += [f"    {' at '.join(place)}" for place in one.places]
        if one.size > len(one.places) > 1:
            texts.append("    …")
    if hidden := sum(one.size for one in lines[_LINES_SHOWN:]):
        texts.append(f"  and {hidden:,} more, which --format csv lists")
    return texts
