"""An analysis at a glance, in the terminal: our figures beside IREE's."""

import shlex

from iree_insight.cli.output import console, plain, print_frame, table
from iree_insight.cost.devices import device_for
from iree_insight.cost.estimate import best_estimate, rough_dispatches, total_s
from iree_insight.findings import ranked
from iree_insight.frames import stock
from iree_insight.frames.codegen import NOT_TRIED, codegen_frame
from iree_insight.frames.metrics import METRICS
from iree_insight.frames.sources import provenance_facts, sources_of
from iree_insight.frames.summary import headline_amounts, unknown_frame
from iree_insight.interpret.execution import Amount
from iree_insight.interpret.process_memory import ASSUMPTIONS, highest
from iree_insight.model.codegen import known_kernel_codes
from iree_insight.model.invocation import Invocation
from iree_insight.units import format_seconds
from iree_insight.verify.results import benchmark_of, verification_of

_SLOWEST_SHOWN = 10


def print_overview(invocation: Invocation) -> None:
    out = console()
    dims = ", ".join(f"{name}={'?' if n is None else n}" for name, n in invocation.dims.items())
    facts = [
        invocation.function,
        *map(provenance_facts(invocation.program).get, ("Target", "Pinned")),
        dims,
    ]
    out.print(plain(invocation.model.title), style="bold")
    out.print(plain(" · ".join(filter(None, facts))), end="\n\n")

    theirs = stock.figures(invocation.program)
    shown = table("", "As executed", "IREE reports", right=("As executed", "IREE reports"))
    for key, amount in headline_amounts(invocation.execution).items():
        reported = ""
        if (stock_key := METRICS[key].stock_key) and stock_key in theirs:
            minimum = "minimum " if stock.is_minimum(invocation.program, stock_key) else ""
            reported = minimum + METRICS[key].exact_and_rounded(theirs[stock_key])
        shown.add_row(METRICS[key].label, _amount(key, amount), reported)
    out.print(shown)
    for unread in invocation.program.provenance.unread.values():
        out.print(plain(f"\n{unread}"))
    when = "during start-up" if highest(invocation.execution)[0] == "init" else "in a call"
    out.print(plain(f"\nThe process needs the most {when}. {ASSUMPTIONS}"), style="dim")

    for reason, rows in unknown_frame(invocation.execution).groupby("reason", sort=False):
        labels = ", ".join(METRICS[key].label.lower() for key in rows["key"])
        out.print(plain(f"\nUnknown ({labels}): {reason}"))
    if None in invocation.dims.values():
        unbound = " ".join(
            f"--at {name}=N" for name, size in invocation.dims.items() if size is None
        )
        out.print(plain(f"Bind the dynamic dimensions with {unbound}, or use --pin."))

    _print_time(invocation)
    if verified := verification_of(invocation):
        said = [verified.headline, *verified.sentences(invocation.program)]
        out.print(plain(f"\n{' '.join(said)}"))
    _print_generated_code(invocation)
    _print_measurement(invocation)
    _print_findings(invocation)


def _print_time(invocation: Invocation) -> None:
    """That of a benchmark, or else the estimate, unless the commands were measured."""
    if timed := benchmark_of(invocation):
        console().print(plain(f"\n{timed.headline}"), style="bold", soft_wrap=True)
    elif invocation.program.kernels and invocation.measurement is None:
        estimate = best_estimate(invocation, device_for(invocation))
        if predicted_s := total_s(estimate):
            seconds = format_seconds(predicted_s)
            text = f"takes about {seconds}, by the estimate from its generated code"
            if rough_dispatches(estimate):
                text = f"takes very roughly {seconds}, by its ops' shapes alone"
            console().print(f"\nA call {text}. `iree-insight benchmark` times it.")


def _print_measurement(invocation: Invocation) -> None:
    """The commands that took longest."""
    if (taken := invocation.measurement) is None:
        return
    program, times = invocation.program, {one.command_id: one.measured_s for one in taken.timings}
    known = {index: seconds for index, seconds in times.items() if seconds is not None}
    total = sum(known.values())
    shown = table("#", "Command", "Measured", "Share", "Source", right=("#", "Measured", "Share"))
    for index in sorted(known, key=lambda index: -known[index])[:_SLOWEST_SHOWN]:
        command = program.commands[index]
        shown.add_row(
            str(index),
            plain(command.symbol or command.command),
            format_seconds(known[index]),
            f"{known[index] / (total or 1):.0%}",
            plain(sources_of(program).labels[command.origin] or ""),
        )
    least = "at least " if len(known) < len(times) else ""
    console().print(f"\nA call's commands took {least}{format_seconds(total)}", style="bold")
    console().print(shown)
    if taken.call_s is not None and (overhead_s := taken.overhead_s) is not None:
        rest = f"With {format_seconds(overhead_s)} of overhead" if overhead_s >= 0 else "Unprofiled"
        console().print(f"{rest}, the whole call took {format_seconds(taken.call_s)}.")


def _print_findings(invocation: Invocation) -> None:
    out, rows = console(), ranked(invocation)
    if rows:
        out.print("\nFindings", style="bold")
    for number, row in enumerate(rows, 1):
        out.print(plain(f"{number}. {row.message}"))
        for _, trial, verdict, _ in row.advice.tried:
            line = f"   {verdict.name}: {trial.candidate.label}. {verdict.effects}"
            out.print(plain(line), soft_wrap=True)
        for _, candidate in row.advice.untried:
            words = [*(f"--rewrite={name}" for name in candidate.rewrites), *candidate.flags]
            if words:
                out.print(plain(f"   Candidate: {shlex.join(words)}"), soft_wrap=True)
    if any(row.advice.untried for row in rows):
        out.print("stats --trials tries the candidates.", style="dim")
    if invocation.program.kernels and invocation.measurement is None:
        hint = "The call has not been timed: stats --frame measure times each kernel."
        out.print(hint, style="dim")


def _print_generated_code(invocation: Invocation) -> None:
    out, codes = console(), known_kernel_codes(invocation.model)
    if codes is None:
        if invocation.program.kernels:
            out.print(plain(f"\n{NOT_TRIED} stats --codegen tries it."))
        return
    rows = codegen_frame(invocation.execution, codes)
    keys = [
        "symbol",
        "pipeline",
        "code_bytes",
        "spills",
        "vector_share",
        "registers",
        "shared_bytes",
        "mma",
    ]
    out.print("\nGenerated code", style="bold")
    print_frame(rows[[key for key in keys if rows[key].notna().any()]], "table")
    for symbol, error in rows[["symbol", "error"]].dropna().itertuples(index=False):
        out.print(plain(f"IREE cannot compile {symbol}: {error}"), style="bold")


def _amount(key: str, amount: Amount) -> str:
    if amount.value is not None:
        return METRICS[key].exact_and_rounded(amount.value)
    return f"minimum {METRICS[key].exact_and_rounded(amount.least)}" if amount.least else "unknown"
