"""The errors that we raise. A message is a few lines; the tool's whole output is in `log`."""


def printable(text: str) -> str:
    """The text with all that could restyle or drive a terminal spelt out, such as `\\x1b`."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    """Like `printable`, with line breaks spelt out too, so that a name cannot start a line."""
    return printable(text).replace("\n", r"\n")


class InsightError(Exception):
    """Base of every error that iree-insight raises.

    `log` holds the full output of the tool that failed, if one did. `file` and `line` give the
    place in the user's source, where it is known.
    """

    def __init__(
        self, message: str, *, log: str = "", file: str | None = None, line: int | None = None
    ) -> None:
        super().__init__(printable(message))
        self.log = log
        self.file = file
        self.line = line

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback through our internals.
        hint = ["The full log is in this error's `log` attribute."] if self.log else []
        return [f"InsightError: {self}", *hint]
