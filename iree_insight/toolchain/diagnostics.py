"""What a run of the bare `iree-compile` says went wrong."""

import re
import signal
from typing import NamedTuple

from iree_insight.errors import InsightError
from iree_insight.toolchain.process import Finished

_LONGEST = 300
_DIAGNOSTIC = re.compile(
    r"^(?P<place>(?:(?!: (?:error|note|warning|remark): ).)*: )?"
    r"(?P<severity>error|note|warning|remark): (?P<location>loc\(.*?\): )?(?P<message>.*)$",
    re.M,
)
# IREE follows an error in a kernel with these, which say nothing of their own.
_CONSEQUENCES = ("failed to run translation", "failed to serialize", "failed to run configuration")
_PRINTED_IR = r':? +%\w+(:\d+)? = ".*|: "[\w.]+"\(.*|#hal\.(executable|device)\.target<.*|\bloc\(.*'


class CompileError(NamedTuple):
    """`message` is the start of the compiler's own words. `places` has its notes' places too."""

    message: str
    places: str = ""

    @property
    def kind(self) -> str:
        """The same for errors that differ only in sizes, types and symbols."""
        return re.sub(r"!?[\w.]+<\S*>|@[\w$]+|-?\d+", "_", self.message)


def errors_of(returncode: int, stderr: str) -> list[CompileError]:
    """A crash is one error, whatever was printed before it."""
    if returncode < 0:
        name = signal.strsignal(-returncode) or f"signal {-returncode}"
        reason = re.search(r"(?:LLVM ERROR: |Assertion |UNREACHABLE ).*", stderr)
        return [CompileError(f"crashed ({name}){f': {reason[0]}' if reason else ''}"[:_LONGEST])]
    found: list[CompileError] = []
    for match in _DIAGNOSTIC.finditer(stderr):
        place = (match["place"] or "") + (match["location"] or "")
        if match["severity"] == "error":
            message = re.sub(_PRINTED_IR, "", match["message"]).strip()
            found.append(CompileError(message[:_LONGEST], place))
        elif match["severity"] == "note" and found:
            found[-1] = found[-1]._replace(places=found[-1].places + place)
    own = [error for error in found if not error.message.startswith(_CONSEQUENCES)]
    last_words = stderr.strip().partition("\n")[0][:_LONGEST] or f"exit status {returncode}"
    return own or found[:1] or [CompileError(last_words)]


def missing_float_function(log: str) -> str | None:
    """On a CPU, LLVM turns some f16 ops into calls of C functions that IREE does not link."""
    found = re.search(r"undefined symbol: (fm(?:ax|in)f)\b", log)
    return found and found[1]


def refusal_of_flags(finished: Finished) -> InsightError | None:
    """The error of LLVM's option parser, which ends the compiler before it reads its input."""
    found = re.match(
        r"\S*iree-compile\S*: (?:Unknown|for the|Too many|Not enough).*", finished.stderr
    )
    return found and InsightError(found[0].partition("  Try:")[0][:_LONGEST], log=finished.stderr)
