"""The job that lists all that stops a compile."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from iree.compiler import ir
from msgspec.structs import replace

from iree_insight.errors import InsightError
from iree_insight.program.triage import Blocker, Reproducer, Triage
from iree_insight.toolchain.compilers import program_of
from iree_insight.toolchain.elision import elided
from iree_insight.toolchain.jobs import announce
from iree_insight.toolchain.request import Request
from iree_insight.worker.triage import remedies
from iree_insight.worker.triage.attempts import Attempts
from iree_insight.worker.triage.search import Finding, Search
from iree_insight.worker.triage.sources import MlirSource, NoModule

if TYPE_CHECKING:
    from iree_insight.worker.triage.onnx_source import OnnxSource


def triage(request: Request, folder: Path) -> bytes:
    if request.is_dumps:
        raise InsightError("Triage needs the model's source, and not the dumps of a compile.")
    attempts = Attempts(program_of(request.compiler), request.flags, folder)
    found = (_of_onnx if request.format == "onnx" else _of_mlir)(request, attempts)
    if request.compiler:
        found = replace(
            found, blockers=tuple(_run_by(one, request.compiler.path) for one in found.blockers)
        )
    return msgspec.msgpack.encode(found)


def _run_by(blocker: Blocker, program: str) -> Blocker:
    if blocker.reproducer is None or blocker.stage == "import":
        return blocker
    return replace(blocker, reproducer=replace(blocker.reproducer, tool=program))


def _of_mlir(request: Request, attempts: Attempts) -> Triage:
    # Another release may take a file that ours cannot parse, or not take it as ours prints it.
    as_it_is = request.compiler is not None and request.format == "mlir"
    try:
        source = MlirSource(request, attempts.folder)
    except NoModule as error:
        if not as_it_is:
            return Triage((error.blocker,))
        note = f"The installed IREE cannot parse the file to search it: {error.blocker.message}"
        first = attempts.failures(_content(request))[:1]
        return Triage(
            tuple(
                Blocker(None, one.phase, elided(one.error.message), (None,), note=note)
                for one in first
            )
        )
    if as_it_is and not attempts.failures(_content(request)):
        return Triage()
    search = Search(source.graph, attempts)
    search.whole()
    with_pin = _pin_remedy(source, [search], attempts)
    blockers = tuple(_blocker(one, attempts, with_pin(one)) for one in search.findings)
    return Triage(blockers, len(search.skipped - search.cut))


def _content(request: Request) -> bytes:
    return Path(request.path).read_bytes() if request.path else request.content or b""


def _pin_remedy(
    source: "MlirSource | OnnxSource", searches: Sequence[Search], attempts: Attempts
) -> Callable[[Finding], str | None]:
    blocked = {node.key for search in searches for node in search.cut}
    pin = remedies.trial_pin(source.inputs) if blocked else {}
    if not pin or (pinned := source.pinned(pin)) is None:
        return lambda finding: None
    announce("trying a pin")
    return lambda finding: remedies.with_pin(finding, pin, pinned, blocked, attempts)


def _of_onnx(request: Request, attempts: Attempts) -> Triage:
    from iree_insight.worker.triage.onnx_source import OnnxSource

    context = ir.Context()
    source = OnnxSource(request, context, attempts.folder)
    searches = [Search(source.graph(), attempts)]
    searches[0].whole()
    # What follows an op whose result has no type is tried with the type that suits it best.
    while untyped := [
        one for one in searches[-1].cut if searches[-1].graph.has_untyped_result(one)
    ]:
        last = searches[-1]
        due = {node.key for node in last.skipped - last.cut}
        if not due or not source.cut(untyped):
            break
        last.skipped.clear()
        searches.append(search := Search(source.graph(), attempts, last.through))
        search.examine([node for node in search.graph.entry_bodies()[0] if node.key in due])

    with_pin = _pin_remedy(source, searches, attempts)
    blockers = source.refused + [
        _blocker(one, attempts, with_pin(one), source.assumption(one.nodes))
        for search in searches
        for one in search.findings
    ]
    unexamined = sum(len(search.skipped - search.cut) for search in searches)
    return Triage(tuple(_merged(blockers)), unexamined, source.data_files)


def _blocker(
    finding: Finding, attempts: Attempts, remedy: str | None = None, note: str | None = None
) -> Blocker:
    nodes = sorted(finding.nodes, key=lambda node: node.id)
    arguments = *attempts.flags, "-o", "reproducer.vmfb"
    content = finding.reproducer
    return Blocker(
        nodes[0].label if nodes else None,
        finding.failure.phase,
        finding.failure.error.message if content else elided(finding.failure.error.message),
        tuple(node.source for node in nodes) or (None,),
        Reproducer(".mlir", content, "iree-compile", arguments) if content else None,
        " ".join(filter(None, [remedy, remedies.other_targets(finding, attempts)])) or None,
        " ".join(filter(None, [finding.note, note])) or None,
    )


def _merged(blockers: Sequence[Blocker]) -> list[Blocker]:
    """Two searches may have met the same kind of failure."""
    kinds: dict[tuple[str | None, str, str], Blocker] = {}
    for one in blockers:
        first = kinds.setdefault(kind := (one.op, one.stage, one.message), one)
        if first is not one:
            remedy = first.remedy if first.remedy == one.remedy else None
            kinds[kind] = replace(first, sources=first.sources + one.sources, remedy=remedy)
    return [*kinds.values()]
