"""Rules about the answers: where precision can be lost, and what `verify` found."""

from iree_insight.experiment import catalogue
from iree_insight.findings.finding import Case, Finding
from iree_insight.model.invocation import Invocation
from iree_insight.units import plural
from iree_insight.verify import hazards
from iree_insight.verify.results import verification_of

_FOR_A_DEMOTED = {"f64": catalogue.KEEP_F64, "f32": catalogue.WIDE_ARITHMETIC}


def wrong_answers(invocation: Invocation) -> Finding | None:
    result, commands = verification_of(invocation), invocation.program.commands
    wrong = [one for one in result.tensors if one.status == "diverges"] if result else []
    if result is None or result.passed or not wrong:
        return None
    return Finding(
        "The answers differ",
        f"The answers differ from {result.reference}, and an error arises in "
        f"{plural(len(wrong), 'place')}. The first is a case of {wrong[0].cause}. "
        + wrong[0].detail.removesuffix("."),
        "verify() writes that dispatch with its real inputs, for IREE's own tools to run.",
        [
            Case(f"{one.name}: {one.cause}")
            if one.command_id is None
            else Case.at(commands[one.command_id], f"{one.name}: {one.cause}")
            for one in wrong
        ],
        aim="answers",
    )


def narrow_sums(invocation: Invocation) -> Finding | None:
    commands = invocation.program.commands
    if not (found := hazards.narrow_sums(invocation.execution)):
        return None
    worst_first = sorted(found.items(), key=lambda pair: not pair[1].can_overflow)
    return Finding(
        "Sums in a narrow type",
        f"{plural(len(found), 'dispatch')} {'keep' if len(found) > 1 else 'keeps'} a sum in a type "
        f"that it can exhaust: {worst_first[0][1].danger}",
        "In the model, accumulate in f32.",
        [Case.at(commands[index], one.description) for index, one in worst_first],
        candidates=[catalogue.WIDE_ARITHMETIC],
        aim="answers",
    )


def demoted_values(invocation: Invocation) -> Finding | None:
    if not (found := hazards.demotions(invocation.execution)):
        return None
    types = " and ".join(sorted({one.dtype for one in found}))
    return Finding(
        "Demoted values",
        f"IREE demotes {types}, which changes the answers: {found[0].danger}",
        "Keep the wider type, or convert the model and its inputs yourself.",
        [Case(one.danger, one.origin) for one in found],
        candidates=[fix for dtype, fix in _FOR_A_DEMOTED.items() if dtype in types],
        aim="answers",
    )
