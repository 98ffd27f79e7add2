"""The public surface as a set of facts, and its snapshot in `surface.txt`.

`python -m tests.compatibility.surface` adds the new facts to the snapshot. It removes one only
where `CHANGELOG.md` has its upgrade step, marked with `<!-- lets go: FACT -->`.
Facts are worded so that a compatible change only adds some, and any other change loses one.
"""

import re
import sys
from pathlib import Path

from tests.compatibility import interfaces, python_api

SNAPSHOT = Path(__file__).with_name("surface.txt")
CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"
UPDATE = "python -m tests.compatibility.surface"


def facts():
    results = python_api.results()
    return {
        *python_api.names(),
        *python_api.frames(results),
        *python_api.widgets(results),
        *interfaces.magics(),
        *interfaces.commands(),
        *interfaces.exit_statuses(results["Analysis"]),
        *interfaces.environment(),
        *interfaces.devices(results["Analysis"]),
        *interfaces.extension(),
    }


def recorded(snapshot=SNAPSHOT):
    return set(snapshot.read_text("utf-8").splitlines())


def let_go():
    """A mark counts only after the text of a step."""
    steps = re.findall(r"^[^<\n]*\w.*", CHANGELOG.read_text("utf-8"), re.M)
    return {fact for step in steps for fact in re.findall(r"<!-- lets go: (.*?) -->", step)}


def check(found, snapshot=SNAPSHOT):
    """Raises `AssertionError` unless these are the facts of the snapshot."""
    known, problems = recorded(snapshot), []
    if lost := sorted(known - found - let_go()):
        problems += [
            "Programs rely on these, and they are gone or changed. Bring them back, or give "
            "each one's upgrade step in CHANGELOG.md:",
            *lost,
        ]
    if new := sorted(found - known):
        problems += [f"These are new. If they are meant to be public, run `{UPDATE}`:", *new]
    if problems:
        raise AssertionError("\n".join(problems))


def update(found, snapshot=SNAPSHOT):
    lines = sorted(recorded(snapshot) - let_go() | found)
    snapshot.write_text("".join(f"{line}\n" for line in lines), "utf-8")


if __name__ == "__main__":
    current = facts()
    print(f"New facts: {len(current - recorded())}")
    update(current)
    try:
        check(current)
    except AssertionError as error:
        sys.exit(str(error))
