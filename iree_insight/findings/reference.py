"""The rule about time that rests on `benchmark`."""

from iree_insight.findings.finding import Case, Finding
from iree_insight.findings.speed import TUNE, candidates_for
from iree_insight.frames.sources import sources_of
from iree_insight.model.invocation import Invocation
from iree_insight.units import format_seconds, plural
from iree_insight.verify.results import Layer, benchmark_of

_LEAST_RATIO, _LEAST_SHARE = 1.5, 0.01


def slower_than_reference(invocation: Invocation) -> Finding | None:
    result, program = benchmark_of(invocation), invocation.program
    if result is None or not result.ratio.is_slower:
        return None
    slow = [
        one
        for one in result.layers
        if one.commands
        and (one.ratio or 0) >= _LEAST_RATIO
        and (one.lost_s or 0) >= _LEAST_SHARE * result.call_s
    ]
    if not slow:
        return None

    def times(layer: Layer) -> str:
        return f"takes {layer.ratio:,.{0 if (layer.ratio or 0) >= 10 else 1}f} times as long"

    title = sources_of(program).layer_title
    commands = [index for one in slow for index in one.commands]
    lost_s = sum(one.lost_s or 0 for one in slow)
    others = f", and {plural(len(slow) - 1, 'other layer')} also lose time" if slow[2:] else ""
    return Finding(
        f"Slower than {result.reference}",
        f"{title(slow[0].layer)} {times(slow[0])} as in {result.reference}{others}: "
        f"{format_seconds(lost_s)} of the call's {format_seconds(result.call_s)} is at stake",
        TUNE,
        [
            Case.at(
                program.commands[one.commands[0]],
                f"{title(one.layer)} {times(one)}",
                None,
                one.lost_s,
            )
            for one in slow
        ],
        commands=commands,
        candidates=candidates_for(invocation, commands),
        aim="speed",
        seconds=lost_s,
    )
