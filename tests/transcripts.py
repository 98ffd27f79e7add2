"""Runs the examples of a page of the manual, and holds the output that it shows to the real one.

| Fence | Is |
|---|---|
| `python` | run |
| `console`, `pycon` | run, and its output is compared. A line `[...]` stands for lines left out |
| any, after `<!-- file: NAME -->` | written to that file |
| `sh`, `py` | not run, since it needs what only the reader has |

After `<!-- varies -->`, the output depends on the machine, and only the exit status is checked.
"""

import contextlib
import io
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

from click.testing import CliRunner

from iree_insight.cli import main

FENCE = re.compile(r"^(?:<!-- (.*) -->\n)?```(\w+)\n((?s:.*?))^```", re.M)
STEP = re.compile(r"^(?:\$|>>>) ((?:.*\\\n)*.*)\n((?:(?!\$ |>>> ).*\n)*)", re.M)
GAP, WIDTH = "[...]", 100


def fences(page, language):
    return [body for _, kind, body in FENCE.findall(page.read_text("utf-8")) if kind == language]


def words_of(command):
    return shlex.split(command.replace("\\\n", " "), comments=True)


class Reader:
    """Someone who types a page's examples in order, in the current folder."""

    def __init__(self):
        self.names, self.status = {}, 0

    def console(self, command):
        if command == "echo $?":
            status, self.status = self.status, 0
            return f"{status}\n"
        assert self.status == 0, "The page does not show that the last command failed."
        program, *words = words_of(command)
        if program == "python":
            return subprocess.check_output([sys.executable, *words], text=True)
        assert program == "iree-insight"
        done = CliRunner().invoke(main, words, env={"COLUMNS": str(WIDTH)}, catch_exceptions=False)
        assert done.exit_code in (0, 1), done.output
        self.status = done.exit_code
        return done.stdout

    def pycon(self, statement):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(statement + "\n", "<page>", "single"), self.names)
        return printed.getvalue()


def _lines(output):
    """Prose is wrapped to the page's width, and tables are not."""
    for line in map(str.rstrip, output.splitlines()):
        is_prose = len(line) > WIDTH and not re.search(r"\S {3}|─", line)
        yield from textwrap.wrap(line, WIDTH, break_on_hyphens=False) if is_prose else [line]


def _opening(line):
    return re.sub(r"[\d.]+", "0", line).split()[:2]


def excerpt(output, shown):
    """The parts of the real output that open as the shown ones do, and are as long."""
    lines = [*_lines(output)]
    if GAP not in shown:
        return "".join(f"{line}\n" for line in lines)
    parts = []
    for part in (part.splitlines() for part in shown.split(f"{GAP}\n")):
        starts = [n for n, line in enumerate(lines) if part and _opening(line) == _opening(part[0])]
        assert starts or not part, f"No line opens as {part[0]!r} does, in:\n{output}"
        lines = lines[starts[0] if part else 0 :]
        parts.append("".join(f"{line}\n" for line in lines[: len(part)]))
        lines = lines[len(part) :]
    return f"{GAP}\n".join(parts)


def replayed(page, *, update=False, exact=True):
    """The page with its real output. Output that varies is replaced only to `update` the page."""
    reader = Reader()

    def replay_fence(fence):
        note, language, body = fence[1] or "", fence[2], fence[3]

        def replay_step(step):
            command, shown = step.groups()
            output = getattr(reader, language)(command)
            if not update and (note == "varies" or not exact):
                assert output or not shown, f"{command} printed nothing."
                return step[0]
            return step[0].removesuffix(shown) + excerpt(output, shown)

        if note.startswith("file: "):
            Path(note.removeprefix("file: ")).write_text(body, "utf-8")
        elif language == "python":
            exec(body, reader.names)
        elif language in ("console", "pycon"):
            return fence[0].replace(body, STEP.sub(replay_step, body))
        return fence[0]

    text = FENCE.sub(replay_fence, page.read_text("utf-8"))
    assert reader.status == 0, "The page does not show that its last command failed."
    return text
