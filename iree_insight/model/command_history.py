"""One command, followed backwards through the passes by its location.

While the command is one op, that op is followed. Before the pass that made it, it is the ops that
come from the same places in the model as the ops that were fused into it.
"""

import difflib
import functools
import itertools
import re
import textwrap
import zlib
from collections.abc import Collection, Iterator

from iree_insight.errors import InsightError
from iree_insight.model import printed_ir
from iree_insight.model.printed_ir import PrintedOp
from iree_insight.program.history import Change, Snapshot, Snapshots, initializer_name
from iree_insight.program.schema import Program
from iree_insight.toolchain import process
from iree_insight.toolchain.elision import elided

_FORMS = {
    "dispatch": r"dispatch(\.region|\.workgroups)?",
    "copy": "copy|clone|slice|update|transfer",
    "fill": "fill|splat",
    "collective": r"collective(\.\w+)?",
    "call": "call",
}
# CSE merges these across the whole function, so their locations say nothing about one command.
_SHARED = re.compile(r".*(constant|literal|\.empty$|\.dim$|linalg\.fill|global\.load|return$)")
_MOST_OPS = 100


def changes_of(compile: Snapshots, program: Program, command_id: int) -> tuple[Change, ...]:
    found = [*_Follower(compile, program, command_id).backwards()]
    weightless = {text: _without_weights(text) for text in set(found)}
    texts = [weightless[text] for text in reversed(found)]
    steps = (snapshot.step for snapshot in compile.snapshots[1:])
    return tuple(
        Change(step.step, step.pass_name, step.phase, before, after)
        for step, (before, after) in zip(steps, itertools.pairwise(texts), strict=True)
        if before != after
    )


def _without_weights(text: str) -> str:
    """A scheduled dispatch's operands stay, since they are offsets and sizes."""
    start = text.find("\n") + 1 if text.startswith("stream.cmd.dispatch") else 0
    return text[:start] + elided(text[start:])


class _Follower:
    """A pass leaves most functions as they were, so what was found in a text is remembered."""

    def __init__(self, compile: Snapshots, program: Program, command_id: int) -> None:
        self._compile, self._program, self._id = compile, program, command_id
        kind = program.commands[command_id].command
        self._form = re.compile(rf"(flow|stream)\.((tensor|async|cmd)\.)?({_FORMS[kind]})")
        self._places: set[str] = set()
        self._ops_in = functools.lru_cache(1)(lambda text: [*printed_ir.ops_of(self._text(text))])
        self._candidates: dict[str, dict[int, list[PrintedOp]]] = {}
        self._sources_in = functools.cache(self._sources_in_text)
        self._normalized = functools.lru_cache(4)(printed_ir.normalized)

    def backwards(self) -> Iterator[str]:
        """The command's text in each snapshot, from the last to the first."""
        op: PrintedOp | None = self._at_the_end()
        peers: list[PrintedOp] = []
        for snapshot in reversed(self._compile.snapshots):
            process.check_cancelled()
            texts, later = snapshot.functions.values(), op if peers else None
            if op is not None:
                op, peers = self._earlier(op, peers, self._near(op.location, texts))
            if op is None:
                yield self._sources([one for text in texts for one in self._sources_in(text)])
                continue
            if op != later:
                self._note_places(op)
            yield self._normalized(op.text) + self._kernel(op, snapshot)

    def _text(self, index: int) -> str:
        return zlib.decompress(self._compile.texts[index]).decode()

    def _at_the_end(self) -> PrintedOp:
        program, command = self._program, self._program.commands[self._id]
        name = program.functions[command.function].name
        if command.function in program.initializers:
            name = initializer_name(program.initializers.index(command.function))
        position = sum(
            (one.function, one.command) == (command.function, command.command)
            for one in program.commands[: self._id]
        )
        functions = self._compile.snapshots[-1].functions
        text = functions.get(f"{name}$async", functions.get(name))
        ops = [] if text is None else self._ops_in(text)
        alike = [op for op in ops if op.name == f"stream.cmd.{command.command}"]
        if position >= len(alike):
            raise InsightError(f"Command {self._id} is not in the IR that the passes printed.")
        return alike[position]

    def _near(self, location: str, texts: Collection[int]) -> list[PrintedOp]:
        """The ops of the command's kind that have this location, or a part of it."""
        known, own = self._candidates.setdefault(location, {}), printed_ir.places(location)
        for text in set(texts).difference(known):
            known[text] = [
                one
                for one in self._ops_in(text)
                if self._form.fullmatch(one.name)
                and (one.location == location or _meet(printed_ir.places(one.location), own))
            ]
        return [*itertools.chain.from_iterable(map(known.__getitem__, texts))]

    def _earlier(
        self, op: PrintedOp, peers: list[PrintedOp], near: list[PrintedOp]
    ) -> tuple[PrintedOp | None, list[PrintedOp]]:
        """The op one pass earlier, and its peers there: the ops of its kind at its location."""
        found = [one for one in near if one.location == op.location] or near
        if len(found) < 2:
            return (found[0] if found else None), found
        if not peers and op in found:
            return op, found
        # Scheduling reorders ops, and by then each names its kernel.
        named = [one for one in found if _callee(one) and _callee(one) == _callee(op)]
        before = [one for one in peers if _callee(one) == _callee(op)]
        for old, new in ((named, before), (found, peers)):
            if len(old) == len(new) and op in new:
                return old[new.index(op)], found
        words = printed_ir.normalized(op.text).split()

        def likeness(one: PrintedOp) -> float:
            other = printed_ir.normalized(one.text).split()
            return difflib.SequenceMatcher(None, words, other).quick_ratio()

        return max(named or found, key=likeness), found

    def _note_places(self, op: PrintedOp) -> None:
        self._places |= printed_ir.places(op.location)
        for inner in printed_ir.ops_of(op.text.partition("{\n")[2]):
            if inner.name.startswith(("linalg", "iree_linalg_ext")):
                self._places |= _places_in(inner)

    def _sources_in_text(self, text: int) -> list[PrintedOp]:
        """Asked only before the command was made, when its places are all known."""
        return [op for op in self._ops_in(text) if _meet(_places_in(op), self._places)]

    def _sources(self, found: list[PrintedOp]) -> str:
        text = "\n".join(textwrap.dedent(op.text) for op in found[:_MOST_OPS])
        more = f"\n// and {len(found) - _MOST_OPS:,} more ops" if len(found) > _MOST_OPS else ""
        return self._normalized(text) + more

    def _kernel(self, op: PrintedOp, snapshot: Snapshot) -> str:
        text = snapshot.executables.get(_callee(op))
        return "" if text is None else f"\n\n{self._normalized(self._text(text))}"


def _callee(op: PrintedOp) -> str:
    found = re.search(r'@"?([^\s":]+)"?::@', op.text.partition("\n")[0])
    return found[1] if found else ""


def _places_in(op: PrintedOp) -> set[str]:
    """Elementwise fusion keeps one location for the op, and the others on the ops of its body."""
    if _SHARED.match(op.name):
        return set()
    lines = (line for line in op.text.split("\n") if line.endswith(")"))
    return {place for line in lines for place in printed_ir.places(printed_ir.location_of(line))}


def _meet(earlier: set[str], later: set[str]) -> bool:
    """Inlining wraps a location in that of its call."""
    calls = [one for one in later if one.startswith("callsite(")]
    return not earlier.isdisjoint(later) or any(
        f"callsite({place} at " in call for call in calls for place in earlier
    )
