"""A symbol's name in MLIR's text."""


def escaped(name: str) -> str:
    """As MLIR prints it between quotes, so that any name stays text."""
    return "".join(map(_escaped_byte, name.encode()))


def _escaped_byte(byte: int) -> str:
    if (character := chr(byte)) == "\\":
        return 2 * character
    return character if " " <= character <= "~" and character != '"' else f"\\{byte:02X}"
