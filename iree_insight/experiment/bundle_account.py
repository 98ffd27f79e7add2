"""What a bundle's README can say of an analysis: its times, and the command that builds it."""

import json
from collections.abc import Mapping, Sequence

from iree_insight.experiment.bundle_text import Account
from iree_insight.model.invocation import Invocation
from iree_insight.model.measurement import Measurement
from iree_insight.model.module import module_flags
from iree_insight.units import format_seconds, plural

_COMMANDS_SHOWN = 5


def own_measurement(invocation: Invocation) -> Measurement | None:
    """The latest one, unless another device's flags made it one of another module."""
    found = invocation.measurement
    return found if found and found.flags == invocation.model.recipe.codegen_flags else None


def account_of(invocation: Invocation, verified: Sequence[str]) -> Account:
    model, made = invocation.model, invocation.program.provenance
    bound = {name: size for name, size in invocation.dims.items() if size is not None}
    if entry := invocation.execution.entry:
        values = invocation.binding.values.items()
        bound |= {entry.arguments[n].name: v for n, v in values if isinstance(v, int)}
    options = [
        *(f"--pin={name}={size}" for name, size in made.pin.items()),
        *([f"--function={invocation.function}"] if len(model.functions) > 1 else []),
        *(f"--at={name}={size}" for name, size in bound.items()),
        *(f"--rewrite={name}" for name in made.rewrites),
    ]
    command = ["iree-insight", "bundle", model.title, *options, "-o", "NEW", "--"]
    command, dashes = [*command, *module_flags(model)], "--"
    if model.recipe.source.others or model.recipe.source.function != "main":
        command, dashes = ["python", "-c", _script(invocation, bound)], ""
    note = "It needs the source, which is not in this folder"
    note += f", and its weights as {dashes}parameters." if model.recipe.archives else "."
    note += f" For another CPU, give {dashes}device in place of the target's flags."
    if made.tilings or made.implementations:
        note += " The tuned kernels are not built again so. The folder of a tuning has them."
    account = Account(command, note, verified=verified)
    if (found := own_measurement(invocation)) is None:
        return account
    return account._replace(measured=[_measured(found)], times=_times(invocation, found))


def _script(invocation: Invocation, bound: Mapping[str, int]) -> str:
    """The command line takes no dict of programs. JSON's quotes need no escape in a shell's."""
    model, made = invocation.model, invocation.program.provenance
    files = {function: one.name for function, one in model.recipe.source.programs.items()}
    if len({*files.values()}) < len(files):  # They lay in different folders.
        files = {function: f"{function}.pt2" for function in files}
    options = {"pin": made.pin, "flags": module_flags(model), "rewrites": made.rewrites}
    given = "".join(f", {name}={json.dumps(value)}" for name, value in options.items() if value)
    at = f"function={json.dumps(invocation.function)}, dims={json.dumps(bound)}"
    analysis = f"ii.analyze({json.dumps(files)}{given}).at({at})"
    return f'import iree_insight as ii; {analysis}.bundle("NEW")'


def _measured(found: Measurement) -> str:
    cores = plural(found.cores, "core") if found.cores else ""
    setting = " of ".join(filter(None, (cores, found.machine))) or "a machine that is not recorded"
    if found.call_s is None:
        return f"Each command was timed on {setting}, and the whole call was not."
    return f"A whole call took {format_seconds(found.call_s)} on {setting}."


def _times(invocation: Invocation, found: Measurement) -> list[tuple[str, str]]:
    """The longest commands, the others, and the overhead. They add up to the call."""
    known = [(one.measured_s, one.command_id) for one in found.timings if one.measured_s]
    known.sort(reverse=True)
    sites, others = invocation.program.commands, known[_COMMANDS_SHOWN:]
    rows = [(sites[n].symbol or sites[n].command, s) for s, n in known[:_COMMANDS_SHOWN]]
    if others:
        rows.append((plural(len(others), "other command"), sum(s for s, _ in others)))
    if (overhead_s := found.overhead_s) is not None:
        rows.append(("overhead" if overhead_s >= 0 else "overhead, less the overlap", overhead_s))
    return [(name, "−" * (s < 0) + format_seconds(abs(s))) for name, s in rows]
